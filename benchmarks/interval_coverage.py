"""How often 95% intervals cover the truth, on simulated data that meet their assumptions.

Run `python benchmarks/interval_coverage.py`. It exits 1 if a coverage is outside 93% to 97%.
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.special import expit

import linkfit as lf

REPEATS = 2000  # the standard error of a coverage is half a point
LEAST, MOST = 0.93, 0.97


def covers(interval, truth):
    return np.mean((interval["lower"] <= truth) & (truth <= interval["upper"]))


def logistic(rng):
    x, treated = rng.normal(size=300), rng.random(300) < 0.5

    def risk(treated):
        return expit(-0.5 + 0.7 * x + 0.6 * treated)

    data = {"x": x, "treated": treated, "y": rng.random(300) < risk(treated)}
    fit = lf.glm("y ~ x + treated", data, "binomial")
    yield "Wald, logistic", covers(fit.table().loc["x"], 0.7)
    yield "profile, logistic", covers(fit.table(ci="profile").loc["x"], 0.7)
    yield "confidence, logistic", covers(fit.interval({"x": [1], "treated": [False]}), expit(0.2))
    effects, ratio = fit.effects(), fit.effects("treated", "ratio")
    slope = 0.7 * np.mean(risk(treated) * (1 - risk(treated)))
    yield "effects, mean slope", covers(effects.iloc[0], slope)
    yield "effects, risk difference", covers(effects.iloc[1], np.mean(risk(1) - risk(0)))
    yield "effects, risk ratio", covers(ratio, risk(1).mean() / risk(0).mean())
    yield "means, logistic", covers(fit.means("treated").iloc[1], risk(1).mean())


def unequal_variances(rng):
    x = rng.normal(size=200)
    data = {"x": x, "y": 1 + 0.5 * x + (0.5 + np.abs(x)) * rng.normal(size=200)}
    yield "robust (HC3), linear", covers(lf.lm("y ~ x", data).robust().table().loc["x"], 0.5)


def clusters(rng):
    firm = np.arange(1000) // 5
    x, error = rng.normal(size=(2, 200))[:, firm] + rng.normal(size=(2, 1000))
    fit = lf.lm("y ~ x", {"x": x, "y": 1 + 0.5 * x + error, "firm": firm})
    yield "clustered, linear", covers(fit.robust(cluster="firm").table().loc["x"], 0.5)


def new_responses(rng):
    """Few rows, and new ones outside their range, so that the coefficients' error matters."""
    x = np.concatenate([rng.uniform(-1, 1, 30), rng.uniform(-3, 3, 10)])
    mean = np.exp(5 + 0.5 * x)
    responses = {
        "gaussian": mean + 20 * rng.normal(size=40),
        "poisson": rng.poisson(mean),
        "gamma": rng.gamma(5, mean / 5),
    }
    for family, y in responses.items():
        data = pd.DataFrame({"x": x, "y": y})
        found = lf.glm("y ~ x", data[:30], family, "log").interval(data[30:], "prediction")
        yield f"prediction, {family} with a log link", covers(found, y[30:])
    data = pd.DataFrame({"x": x, "y": x + rng.normal(size=40)})
    found = lf.lm("y ~ x", data[:30]).interval(data[30:], "prediction")
    yield "prediction, linear", covers(found, data["y"][30:])


def main():
    outside = 0
    for seed, study in enumerate([logistic, unequal_variances, clusters, new_responses]):
        rng, covered = np.random.default_rng(seed), defaultdict(list)
        for _ in range(REPEATS):
            for name, hit in study(rng):
                covered[name].append(hit)
        for name, hits in covered.items():
            outside += not LEAST <= np.mean(hits) <= MOST
            print(f"{name:<40}{np.mean(hits):.1%}", flush=True)
    return int(outside > 0)


if __name__ == "__main__":
    sys.exit(main())
