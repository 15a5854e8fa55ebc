"""Simulated data, in memory and as an awkward Dask frame, for the tests of fits on Dask."""

from functools import cache
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import linkfit as lf


@cache
def frame(n=2400):
    """Sorted by `g`, so that most partitions lack most levels. The first rows are incomplete."""
    rng = np.random.default_rng(0)
    x, z, g = rng.normal(size=n), rng.gamma(2, size=n), np.sort(rng.choice(list("abcde"), n))
    eta = 0.3 * x + 0.2 * (g == "b")
    y = eta + rng.normal(size=n)
    count = rng.poisson(np.exp(eta + 0.5) * rng.gamma(2, 0.5, n)) * (rng.random(n) > 0.3)
    event = (rng.random(n) < 1 / (1 + np.exp(-eta))).astype(int)
    columns = {
        "x": np.where((np.arange(n) < n // 4) | (np.arange(n) % 50 == 0), np.nan, x),
        "z": z,
        "far": 1e8 + z,
        "g": g,
        "h": pd.Categorical(rng.choice(["lo", "mid", "hi"], n), ["lo", "mid", "hi"]),
        "w": rng.uniform(0.5, 2, n),
        "f": rng.integers(0, 4, n),
        "firm": rng.integers(0, 80, n),
        "year": rng.choice(list("pqrstuv"), n),
        "y": y,
        "count": count,
        "amount": count * z,
        "event": event,
        "answer": np.where(event, "yes", "no"),
        "never_in_e": event * (g != "e"),
        "beyond": np.where(z > 5, 1, event),
        "grade": np.digitize(y, [-1, 0, 1]),
        "trials": count + 3,
        "share": count / (count + 3),
    }
    return pd.DataFrame(columns, index=np.arange(n) + 100)


@cache
def grouped_frame():
    """Units are spread over all rows, and a site's rows lie together. Some rows lack a unit."""
    data, rng = frame(1200), np.random.default_rng(1)
    unit, site = rng.integers(0, 30, len(data)), np.arange(len(data)) // 100
    level, slope, of_site = rng.normal(size=(3, 30))
    eta = 0.3 * data.x.fillna(0) + 0.6 * level[unit] + 0.2 * slope[unit] * (data.z - 2)
    eta += 0.5 * of_site[site] + 0.3 * rng.normal(size=(12, 30))[site, unit]
    return data.assign(
        unit=np.where(np.arange(len(data)) % 97, unit, np.nan),
        site=np.char.add("s", (11 - site).astype(str)),
        y=eta + rng.normal(size=len(data)),
        count=rng.poisson(rng.gamma(3, np.exp(eta) / 2)),
        amount=rng.gamma(3, np.exp(eta)),
        event=(eta + rng.logistic(size=len(data)) > 0).astype(int),
        grade=np.digitize(eta + rng.logistic(size=len(data)), [-1, 1]),
    )


MIXED = {
    "slopes": lambda d: lf.lm("y ~ x + h + (z | unit)", d, weights="w"),
    "nested": lambda d: lf.lm("y ~ x + (1 | site/unit)", d, freq="f", reml=False),
    "crossed": lambda d: lf.lm("y ~ x + (scale(z) || unit) + (1 | site) + (1 | g:h)", d),
    "far": lambda d: lf.lm("y ~ x + (far | unit) + (0 + h | site)", d),
    "logit": lambda d: lf.glm("event ~ x + h + (1 | unit)", d, "binomial", quadrature=1),
    "negbin": lambda d: lf.glm("count ~ x + (1 | unit) + (1 | site)", d, "negbin", exposure="w"),
    "gamma": lambda d: lf.glm("amount ~ x + (z | unit)", d, "gamma", "log"),
    "ordinal": lambda d: lf.ordinal("grade ~ x + (1 | site/unit)", d),
    "hurdle": lambda d: lf.hurdle("count ~ x + (1 | unit) | (1 | site)", d),
}


def assert_same_mixed_fit(found, expected):
    """The searches start from other sums, so they agree to their tolerance."""
    assert (found.nobs, found.n_missing) == (expected.nobs, expected.n_missing)
    assert_allclose(found.loglik, expected.loglik, rtol=1e-10)
    tables = [(found.table(), expected.table()), (found.components(), expected.components())]
    for name, own in expected.random.items():
        tables += [(found.random[name].modes, own.modes), (found.random[name].se, own.se)]
    for pair in tables:
        pd.testing.assert_frame_equal(*pair, rtol=1e-5, atol=1e-7)


def split(data, cuts=(0, 0, 0.2, 0.45, 0.45, 0.7, 1)):
    """By default two partitions are empty, and one has no complete row."""
    ends = [round(share * len(data)) for share in cuts]
    pieces = [data.iloc[a:b] for a, b in pairwise(ends)]
    return dd.from_map(lambda k: pieces[k], range(len(pieces)), meta=data.iloc[:0])


def assert_same_fit(found, expected):
    assert list(found.coef.index) == list(expected.coef.index)
    assert (found.nobs, found.n_missing) == (expected.nobs, expected.n_missing)
    assert_allclose(found.coef, expected.coef, rtol=1e-8, atol=1e-11)
    assert_allclose(found.se, expected.se, rtol=1e-8)
    assert_allclose(found.deviance, expected.deviance, rtol=1e-10)


def assert_same_table(found, expected):
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7, atol=1e-10)


def passes(fit):
    """How many passes the fit has made over its Dask frame so far."""
    return len(fit._fitted.training.source.passes)
