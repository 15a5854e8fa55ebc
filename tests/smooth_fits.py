"""Fits with smooths to simulated rows, one of each kind that a display must handle."""

from functools import cache

import numpy as np
import pandas as pd

import linkfit as lf


@cache
def rows(n=400):
    rng = np.random.default_rng(1)
    x, z, w, noise = rng.uniform(0, 1, (4, n))
    g, ward = np.resize(["a", "b", "c"], n), np.arange(n) % 20
    eta = 1.2 * np.sin(np.pi * x) + 0.5 * (g == "b") + 0.6 * w - 0.8
    count = rng.poisson(np.exp(eta + 1))
    return pd.DataFrame(
        {
            **{"x": x, "z": z, "w": w, "noise": noise, "g": g, "ward": ward},
            "y": eta + rng.normal(0, 0.3, n),
            "grouped": eta + rng.normal(size=20)[ward] + rng.normal(0, 0.3, n),
            "ill": (2 * eta + rng.logistic(size=n) > 0).astype(int),
            "count": count,
            "zeros": count * (rng.uniform(size=n) > 0.3),
            "share": rng.beta(10 * np.exp(eta), 10),
            "grade": np.digitize(2 * eta + rng.logistic(size=n), [0, 1.5]),
        }
    )


MAKERS = {
    "lm": lambda d: lf.lm("y ~ g + w + s(x) + s(noise)", d),
    "alone": lambda d: lf.lm("y ~ 0 + s(x)", d),
    "logistic": lambda d: lf.glm("ill ~ g + s(x)", d, "binomial"),
    "by": lambda d: lf.glm("count ~ g + s(x, by=g)", d, "poisson"),
    "varying": lambda d: lf.lm("y ~ s(x) + s(z, by=w)", d),
    "surface": lambda d: lf.lm("y ~ g + te(x, noise)", d),
    "mixed": lambda d: lf.lm("grouped ~ g + s(x) + (1 | ward)", d),
    "ordinal": lambda d: lf.ordinal("grade ~ s(x)", d),
    "multinomial": lambda d: lf.multinomial("grade ~ w + s(x)", d),
    "hurdle": lambda d: lf.hurdle("zeros ~ g + s(x) | s(z)", d),
    "beta": lambda d: lf.beta("share ~ w + s(x)", d),
}


@cache
def fit_of(name):
    return MAKERS[name](rows())
