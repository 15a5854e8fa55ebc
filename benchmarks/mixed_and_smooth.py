"""Time fits with random effects and with smooths on simulated data, beside lme4 and mgcv.

Run `python benchmarks/mixed_and_smooth.py [--no-r] [CASE ...]`. Times are in seconds on the clock,
up to standard errors: linkfit's best of three, and R's only call. The gap is the largest between
the two linear predictors on the first rows, as a share of their spread. RACE_R lists Rscript
programs, separated by colons, and the first is used.

`--growth` instead shows how time and memory grow with the number of groups. Time is the
processor's, at the best of three, and memory is the most that a fit allocates.
"""

import argparse
import os
import subprocess
import tempfile
import time
import timeit
import tracemalloc
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import linkfit as lf


class Case(NamedTuple):
    rows: int
    levels: tuple[int, int]  # of `a` and of `b`
    family: str
    terms: str
    fitter: str  # R's, with any further arguments


LINES = "x0 + x1 + x2 + x3 + x4"
CURVES = " + ".join(f"s(x{j}, bs='cr')" for j in range(5))
TENSOR = "te(x0, x1, k=8) + s(x2, bs='cr') + s(x3, bs='cr') + s(x4, bs='cr') + b"
LMER, BAM = "lme4::lmer({})", "mgcv::bam({}, family, discrete = TRUE, nthreads = 2)"
CASES = {
    "small_slopes": Case(2000, (100, 1), "gaussian", f"{LINES} + (x0 | a)", LMER),
    "slopes": Case(500_000, (20_000, 1), "gaussian", f"{LINES} + (x0 | a)", LMER),
    "crossed": Case(100_000, (3000, 1000), "gaussian", f"{LINES} + (1 | a) + (1 | b)", LMER),
    "quadrature": Case(
        50_000, (5000, 1), "binomial", f"{LINES} + (1 | a)", "lme4::glmer({}, family, nAGQ = 11)"
    ),
    "small_curves": Case(
        2000, (1, 1), "gaussian", CURVES, "mgcv::gam({}, family = family, method = 'REML')"
    ),
    "curves": Case(1_000_000, (1, 1), "binomial", CURVES, BAM),
    "tensor": Case(200_000, (1, 20), "poisson", TENSOR, BAM),
}
GROWING = {"one grouping": "(1 | a)", "nested": "(1 | a) + (1 | b) + (1 | c)"}
FIRST_ROWS = 200
IN_R = """
d <- read.csv('{file}', colClasses = c(a = 'factor', b = 'factor'))
family <- {family}()
for (name in c('lme4', 'mgcv')) loadNamespace(name)
took <- system.time({{ fit <- {call}; vcov(fit) }})
cat(took[[3]], predict(fit, d[seq_len({rows}), ]))
"""


def simulated(case):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (5, case.rows))
    a, b = (rng.integers(count, size=case.rows) for count in case.levels)
    eta = 0.3 * (np.sin(x * np.arange(1, 6)[:, None] / 2) if "s(" in case.terms else x).sum(axis=0)
    for codes, count in zip((a, b), case.levels, strict=True):
        eta += rng.normal(0, 0.5, count)[codes]
    if "(x0 | a)" in case.terms:
        eta += rng.normal(0, 0.3, case.levels[0])[a] * x[0]
    draw = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
    }
    data = pd.DataFrame(x.T).add_prefix("x")
    return data.assign(a=pd.Categorical(a), b=pd.Categorical(b), y=draw[case.family]())


def in_r(case, data):
    """Return R's time and its first linear predictors."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(file := Path(folder, "rows.csv"), index=False, float_format="%.8g")
        call = case.fitter.format(f"y ~ {case.terms}, data = d")
        script = IN_R.format(file=file, family=case.family, call=call, rows=FIRST_ROWS)
        program = os.environ.get("RACE_R", "Rscript").split(os.pathsep)[0]
        done = subprocess.run([program, "-e", script], capture_output=True, text=True, check=True)
    took, *eta = map(float, done.stdout.split())
    return took, np.array(eta)


def measured(case, with_r):
    data = simulated(case)

    def fit():
        return lf.glm(f"y ~ {case.terms}", data, case.family)

    eta = fit().predict(data[:FIRST_ROWS], scale="link")
    ours = min(timeit.repeat(lambda: fit().se, number=1, repeat=3))
    theirs, their_eta = in_r(case, data) if with_r else (np.nan, eta)
    gap = np.abs(eta - their_eta).max() / eta.std()
    return f"{case.rows:>10,}{ours:10.4f}{theirs:10.3f}{theirs / ours:10.1f}{gap:10.1g}"


def cost(family, terms, groups):
    """Return a fit's seconds and megabytes. Groups have 3 rows, and nest by 10 and by 1,000."""
    rng, a = np.random.default_rng(0), np.arange(3 * groups) // 3
    data = pd.DataFrame({"a": a, "b": a // 10, "c": a // 1000, "x": rng.normal(size=len(a))})
    eta = data.x / 4 + sum(rng.normal(0, 0.4, groups)[data[name]] for name in "abc")
    data["y"] = rng.normal(eta) if family == "gaussian" else rng.poisson(np.exp(eta))

    def fit():
        lf.glm(f"y ~ x + {terms}", data, family).table()

    seconds = min(timeit.repeat(fit, timer=time.process_time, number=1, repeat=3))
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak / 1e6])


def growth():
    print(" " * 22 + "".join(f"{h:>10}" for h in ("groups", "seconds", "MB", "times", "times")))
    for family, (name, terms) in product(("gaussian", "poisson"), GROWING.items()):
        before = np.nan
        for groups in (10_000, 100_000, 1_000_000):
            now = cost(family, terms, groups)
            ratios = "".join(f"{ratio:10.1f}" for ratio in now / before)
            print(f"{family:<9}{name:<13}{groups:10,}{now[0]:10.3f}{now[1]:10.0f}{ratios}")
            before = now


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=list(CASES))
    parser.add_argument("--no-r", action="store_true")
    parser.add_argument("--growth", action="store_true")
    given = parser.parse_args()
    if given.growth:
        growth()
        return
    print(" " * 14 + "".join(f"{h:>10}" for h in ("rows", "linkfit", "R", "speed-up", "gap")))
    for name in given.cases:
        print(f"{name:<14}{measured(CASES[name], not given.no_r)}", flush=True)


if __name__ == "__main__":
    main()
