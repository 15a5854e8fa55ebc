"""Time `contrasts()` on simulated data, beside the fit and beside R's emmeans.

Run `python benchmarks/contrasts.py [--rows N] [--no-r]`. Times are the best of three, in seconds of
CPU. emmeans averages over a balanced grid; its time covers the means, the pairs and their limits.
"""

import argparse
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import linkfit as lf

NUMBERS = " + ".join(f"x{j}" for j in range(1, 10))
# Each case has a formula, a family, the arguments of contrasts(), and emmeans' own.
CASES = {
    "linear, 5 levels": (f"y ~ g + x0 + {NUMBERS}", "gaussian", {"variable": "g"}, "'g'"),
    "linear, 5 x 2 levels": (f"y ~ g * a + x0 + {NUMBERS}", "gaussian", {"variable": "g"}, "'g'"),
    "logistic, 5 levels": (f"event ~ g + x0 + {NUMBERS}", "binomial", {"variable": "g"}, "'g'"),
    "logistic, 5 x 2 levels": (
        f"event ~ g * a + x0 + {NUMBERS}",
        "binomial",
        {"variable": "g"},
        "'g'",
    ),
    "logistic, subgroups": (
        f"event ~ g * a + x0 + {NUMBERS}",
        "binomial",
        {"variable": "a", "kind": "ratio", "by": "g"},
        "'a', by = 'g'",
    ),
    "logistic, subgroups' curves": (
        f"event ~ a * ns(x0, 4) + {NUMBERS}",
        "binomial",
        {"variable": "x0", "versus": 0, "kind": "ratio", "by": "a"},
        None,
    ),
    "logistic, odds-ratio curve": (
        f"event ~ g + ns(x0, 4) + {NUMBERS}",
        "binomial",
        {"variable": "x0", "versus": 0, "kind": "odds_ratio"},
        None,
    ),
    "logistic, ratio curve": (
        f"event ~ g + ns(x0, 4) + {NUMBERS}",
        "binomial",
        {"variable": "x0", "versus": 0, "kind": "ratio"},
        None,
    ),
}
MANY_LEVELS = ("y ~ g + x0", "gaussian", {"variable": "g"}, "'g'")
IN_R = """
d <- read.csv('{file}', stringsAsFactors = TRUE)
fit <- glm({formula}, {family}, d)
invisible(loadNamespace('emmeans'))
took <- system.time(summary(pairs(emmeans::emmeans(fit, {arguments})), infer = TRUE))
cat(sum(took[1:2]))
"""


def simulated(rows, levels):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({f"x{j}": rng.normal(size=rows) for j in range(10)})
    codes, treated = rng.integers(levels, size=rows), rng.integers(2, size=rows)
    eta = 0.3 * data.x0 + 0.2 * data.x1 + 0.5 * codes / levels + 0.3 * treated
    return data.assign(
        g=pd.Categorical.from_codes(codes, [f"g{k:03}" for k in range(levels)]),
        a=pd.Categorical.from_codes(treated, ["no", "yes"]),
        y=eta + rng.normal(size=rows),
        event=1 * (rng.random(rows) < expit(eta - 1)),
    )


def best(call):
    times = []
    for _ in range(3):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def by_emmeans(file, formula, family, arguments):
    script = IN_R.format(file=file, formula=formula, family=family, arguments=arguments)
    done = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True)
    return float(done.stdout)


def report(cases, data, with_r):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "rows.csv")
        if with_r:
            data.to_csv(file, index=False, float_format="%.6g")
        for name, (formula, family, arguments, theirs) in cases.items():
            fitter = partial(lf.glm, formula, data, family)
            compare = partial(fitter().contrasts, **arguments)
            times = [best(fitter), best(compare), best(partial(compare, over="balanced"))]
            times.append(by_emmeans(file, formula, family, theirs) if with_r and theirs else np.nan)
            print(f"{name:<28}{len(data):>10,}", *(f"{t:10.3f}" for t in times), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--no-r", action="store_true")
    given = parser.parse_args()
    print(f"{'':<28}{'rows':>10}", *(f"{h:>10}" for h in ("fit", "data", "balanced", "emmeans")))
    report(CASES, simulated(given.rows, 5), not given.no_r)
    report({"linear, pairs of 200 levels": MANY_LEVELS}, simulated(10_000, 200), not given.no_r)


if __name__ == "__main__":
    main()
