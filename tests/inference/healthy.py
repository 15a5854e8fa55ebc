"""Simulated data that each model fits correctly. Run this file for check()'s false-alarm rates."""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import expit

import linkfit as lf

TERMS = "a + b + g"


def _tweedie(rng, eta):
    return rng.gamma(rng.poisson(2 * np.exp(eta / 2)), np.exp(eta / 2) / 2)


def _negbin(rng, eta):
    return rng.poisson(rng.gamma(2, np.exp(1 + eta) / 2))


def _softmax(rng, eta):
    return np.argmax(np.outer([0, 1, -1], eta) + rng.gumbel(size=(3, len(eta))), axis=0)


def _ranks(rng, eta):
    return np.digitize(eta + rng.logistic(size=len(eta)), [-1, 0, 1])


def _inflated(rng, eta):
    return rng.poisson(np.exp(1 + eta)) * (rng.random(len(eta)) < 0.65)


# By name: the responses for a linear predictor, the fitter and its keywords.
MODELS = {
    "gaussian": (lambda rng, eta: rng.normal(eta), lf.lm, {}),
    "binomial": (lambda rng, eta: rng.binomial(1, expit(eta)), lf.glm, {"family": "binomial"}),
    "grouped": (lambda rng, eta: rng.binomial(8, expit(eta)), lf.glm, {"family": "binomial"}),
    "poisson": (lambda rng, eta: rng.poisson(np.exp(1 + eta)), lf.glm, {"family": "poisson"}),
    "rare": (lambda rng, eta: rng.poisson(np.exp(3 * eta - 3)), lf.glm, {"family": "poisson"}),
    "negbin": (_negbin, lf.glm, {"family": "negbin"}),
    "gamma": (
        lambda rng, eta: rng.gamma(2, np.exp(eta)),
        lf.glm,
        {"family": "gamma", "link": "log"},
    ),
    "inverse_gaussian": (
        lambda rng, eta: rng.wald(np.exp(eta), 3),
        lf.glm,
        {"family": "inverse_gaussian", "link": "log"},
    ),
    "tweedie": (_tweedie, lf.glm, {"family": lf.Tweedie(1.5)}),
    "multinomial": (_softmax, lf.multinomial, {}),
    "ordinal": (_ranks, lf.ordinal, {}),
    "zeroinfl": (_inflated, lf.zeroinfl, {}),
    "hurdle": (_inflated, lf.hurdle, {}),
}


# Random terms, each with the rows of a unit and the standard deviation of its intercept.
GROUPED = {
    "pairs": ("(1 | unit)", 2, 0.7),
    "wide": ("(1 | unit)", 5, 1.5),
    "slopes": ("(a | unit)", 20, 0.7),
    "crossed": ("(1 | unit) + (1 | item)", 10, 0.7),
}


def simulate(name, rows, seed=0, grouped=None):
    rng = np.random.default_rng(seed)
    a, b, g = *rng.normal(size=(2, rows)), rng.integers(3, size=rows)
    eta, groups = 0.5 * a - 0.3 * b + 0.3 * (g == 1), {}
    if grouped:
        (_, size, deviation), (level, slope, own) = GROUPED[grouped], rng.normal(size=(3, rows))
        unit, item = np.divmod(np.arange(rows), size)
        more = {"slopes": slope[unit] * a, "crossed": own[item]}.get(grouped, 0)
        effects = deviation * level[unit] + 0.3 * more
        eta, groups = eta + effects / (3 if name == "rare" else 1), {"unit": unit, "item": item}
    y = MODELS[name][0](rng, eta)
    return pd.DataFrame({"y": y, "a": a, "b": b, "g": np.array(list("pqr"))[g], **groups})


def fit(name, data, terms=TERMS, **options):
    _, fitter, keywords = MODELS[name]
    response = "cbind(y, 8 - y)" if name == "grouped" else "y"
    zero_part = " | a" if name in ("zeroinfl", "hurdle") else ""
    return fitter(f"{response} ~ {terms}{zero_part}", data, **keywords, **options)


def alarms(name, rows, repeats, grouped=None):
    """How many of the data sets drew each finding."""
    found, terms = Counter(), f"{TERMS} + {GROUPED[grouped][0]}" if grouped else TERMS
    for seed in range(repeats):
        try:
            found.update(set(fit(name, simulate(name, rows, seed, grouped), terms).check().codes))
        except (lf.SeparationError, lf.ConvergenceError):
            found["no fit"] += 1
    return dict(found)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lf.LinkfitWarning)
    for grouped in sys.argv[3:] or [None]:  # These are keys of GROUPED.
        for model in [name for name in MODELS if not (grouped and name == "multinomial")]:
            found = alarms(model, int(sys.argv[1]), int(sys.argv[2]), grouped)
            print(f"{model:18}", grouped or "", found, flush=True)
