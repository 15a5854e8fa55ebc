"""One fit of every kind, on seeded simulated data, for the tests of summaries and saved models."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

import linkfit as lf


@cache
def rows(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x, z, years = rng.normal(size=n), rng.uniform(1, 5, n), rng.uniform(0.5, 2, n)
    g = rng.permutation(np.resize(["north", "south", "東京"], n))
    eta = 0.5 * x - 0.1 * z + 0.4 * (g == "south")
    hits, count = rng.binomial(5, 1 / (1 + np.exp(-eta))), rng.poisson(3 * years * np.exp(eta))
    spread = rng.poisson(rng.gamma(2, 2 * np.exp(eta)))
    ill = eta + rng.logistic(size=n) > 0
    plain = pd.DataFrame(
        {
            "x": x,
            "z": z,
            "twice": 2 * x,
            "far": z + 1e8,
            "holed": np.where(np.arange(n) % 50 == 7, np.nan, z),
            "g": g,
            "k": rng.permutation(np.arange(n) % 4),
            "site": [f"s{i % 100:02}" for i in range(n)],
            "years": years,
            "times": rng.integers(1, 4, n),
            "amount": rng.gamma(8, np.exp(eta)),
            "cost": rng.gamma(2 * count, 1.0) * 10,
            "ill": np.where(ill, "case", "control"),
            "never_south": (ill & (g != "south")).astype(int),
            "never_north": (ill & (g != "north")).astype(int),
            "hits": hits,
            "misses": 5 - hits,
            "count": count,
            "spread": spread,
            "zeros": spread * (rng.logistic(size=n) > x - 1),
            "grade": np.array(GRADES)[np.digitize(eta + rng.logistic(size=n), [-0.7, 0.7])],
        }
    )
    return plain.assign(**_grouped(eta, x, rng))


def _grouped(eta, x, rng):
    """Give responses whose intercept and slope vary by ward, with raters who cross the wards."""
    n, same = len(x), np.random.default_rng(0)  # All data sets have the same groups.
    ward, rater = np.arange(n) % 20, np.arange(n) % 7
    level, slope, leniency = same.normal(size=(3, 20))
    eta = eta + 0.8 * level[ward] + 0.5 * slope[ward] * x + 0.5 * leniency[rater]
    visits = rng.poisson(rng.gamma(3, np.exp(eta)))
    return {
        "ward": [f"w{k:02}" for k in ward],
        "rater": rater,
        "shift": np.arange(n) // 20 % 3,
        "pain": 5 + eta + rng.normal(size=n),
        "cured": (eta + rng.logistic(size=n) > 0).astype(int),
        "visits": visits,
        "returns": visits * (rng.logistic(size=n) > level[ward] - 1),
        "bill": rng.gamma(4, np.exp(eta)),
        "stage": np.digitize(eta + rng.logistic(size=n), [-1, 1]),
    }


GRADES = ["low", "mid", "high"]
ILL = {"family": "binomial", "event": "case"}
MAKERS = {
    "lm": lambda d: lf.lm("amount ~ x + holed + g", d, weights="years"),
    "gls": lambda d: lf.lm("amount ~ x + g", d, sigma=np.eye(len(d)) + 0.1),
    "bases": lambda d: lf.lm("log(amount) ~ bs(x, df=4) + poly(z, 2) + ns(years, 3):g", d),
    "contrasts": lambda d: lf.lm('amount ~ C(k, "sum") + scale(x) * C(g, ref="south")', d),
    "far": lambda d: lf.glm("amount ~ far + x", d, "gamma", "log"),
    "no_intercept": lambda d: lf.lm("amount ~ g + x - 1", d),
    "wide": lambda d: lf.glm("count ~ x + site", rows(6000), "quasipoisson"),
    "aliased": lambda d: lf.glm("count ~ x + twice + g", d, "poisson", exposure="years"),
    "logistic": lambda d: lf.glm("ill ~ x + z + g", d, freq="times", **ILL),
    "trials": lambda d: lf.glm("cbind(hits, misses) ~ x + offset(z / 9)", d, "binomial", "probit"),
    "separated": lambda d: lf.glm("never_south ~ x + g", d, "binomial"),
    "separated_base": lambda d: lf.glm("never_north ~ x + twice + g", d, "binomial"),
    "firth": lambda d: lf.glm("never_south ~ x + g", d, "binomial", method="firth"),
    "negbin": lambda d: lf.glm("spread ~ x + g", d, "negbin"),
    "negbin_fixed": lambda d: lf.glm("spread ~ x", d, lf.NegativeBinomial(2)),
    "negbin_poisson": lambda d: lf.glm("hits ~ x", d, "negbin"),
    "tweedie": lambda d: lf.glm("cost ~ x + g", d, "tweedie"),
    "summed": lambda d: lf.glm("cost ~ x + g", d, lf.Tweedie(1.5), exposure="years"),
    "fractional": lambda d: lf.glm("amount ~ x + holed", d, "poisson"),
    "nested": lambda d: lf.lm("amount ~ x + g + site", rows(6000)).robust(cluster="site"),
    "multinomial": lambda d: lf.multinomial("grade ~ x + g", d, base="mid"),
    "ordinal": lambda d: lf.ordinal("grade ~ x + g", d, order=GRADES),
    "nonparallel": lambda d: lf.ordinal("grade ~ x + g", d, "probit", GRADES, nonparallel=["g"]),
    "zeroinfl": lambda d: lf.zeroinfl("zeros ~ x + g | x", d, "negbin", exposure="years"),
    "hurdle": lambda d: lf.hurdle("zeros ~ x + g | x", d),
    "beta": lambda d: lf.beta("I(amount / 80) ~ x + g | z", d, freq="times"),
    "robust": lambda d: lf.lm("amount ~ x + g", d).robust(),
    "clustered": lambda d: lf.glm("ill ~ x + g", d, **ILL).robust(cluster="site"),
    "wide_robust": lambda d: lf.lm("amount ~ x + site", rows(6000)).robust(),
    "survey": lambda d: lf.glm("ill ~ x + g", d, sampling_weights="years", **ILL),
    "ridge": lambda d: lf.glm("ill ~ x + g", d, ridge=0.05, **ILL),
    "lasso": lambda d: lf.path("amount ~ x + z + site", d, lambdas=[0.5]).at(0.5),
    "shrunken_factor": lambda d: lf.path(
        "count ~ x + g", d, "poisson", l1_ratio=0, lambdas=[0.1], penalize=["g"]
    ).at(0.1),
    "lasso_multinomial": lambda d: lf.path("grade ~ x + g", d, "multinomial", lambdas=[0.01]).at(
        0.01
    ),
    "bayes": lambda d: lf.bayes("ill ~ x + g", d, draws=400, seed=1, **ILL),
    "bayes_gaussian": lambda d: lf.bayes("amount ~ x", d, draws=400, seed=1),
    "bayes_negbin": lambda d: lf.bayes("spread ~ x", d, "negbin", draws=400, seed=1),
    "mixed": lambda d: lf.lm("pain ~ x + holed + g + (x | ward)", d, weights="years"),
    "mixed_crossed": lambda d: lf.lm(
        "pain ~ x + twice + (scale(x) || ward) + (1 | rater) + (1 | ward:shift)", d, reml=False
    ),
    "mixed_singular": lambda d: lf.lm("amount ~ x + g + (1 | k)", d),
    "mixed_logistic": lambda d: lf.glm("cured ~ x + g + (1 | ward)", d, "binomial", freq="times"),
    "mixed_separated": lambda d: lf.glm("never_south ~ x + g + (1 | ward)", d, "binomial"),
    "mixed_negbin": lambda d: lf.glm(
        "visits ~ x + g + (x | ward) + (1 | rater)", d, "negbin", exposure="years"
    ),
    "mixed_gamma": lambda d: lf.glm("bill ~ x + (1 | ward/shift)", d, "gamma", "log"),
    "mixed_ordinal": lambda d: lf.ordinal("stage ~ x + g + (1 | ward)", d),
    "mixed_hurdle": lambda d: lf.hurdle("returns ~ x + (1 | ward) | x + (1 | ward)", d),
    "absorbed": lambda d: lf.lm("pain ~ x + holed + g | ward + rater", d, weights="years"),
    "absorbed_clustered": lambda d: lf.glm(
        "visits ~ x + g | ward:shift + rater", d, "poisson", exposure="years"
    ).robust(cluster="ward"),
    "absorbed_separated": lambda d: lf.glm("cured ~ x + g | site", d, "binomial"),
    "absorbed_event": lambda d: lf.lm("pain ~ g + i(rater, x, ref=3) | ward + rater", d),
    "absorbed_alone": lambda d: lf.glm("visits ~ 1 | ward + rater", d, "negbin"),
    "smooth": lambda d: lf.lm("amount ~ x + s(x) + s(holed, bs='cc') + g", d, weights="years"),
    "smooth_by": lambda d: lf.glm("spread ~ g + s(x, by=g, k=5) + s(log(z), k=5)", d, "negbin"),
    "smooth_tensor": lambda d: lf.glm("count ~ g + te(x, z, k=4)", d, "poisson", exposure="years"),
    "smooth_surface": lambda d: lf.glm("ill ~ g + s(x, z, k=8)", d, **ILL),
    "smooth_classes": lambda d: lf.multinomial("grade ~ g + s(x, k=5)", d),
    "smooth_mixed": lambda d: lf.glm("visits ~ g + s(x) + (1 | ward)", d, "poisson"),
}


@cache
def fit_of(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.LinkfitWarning)
        return MAKERS[name](rows())
