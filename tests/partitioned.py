"""Simulated data, in memory and as an awkward Dask frame, for the tests of fits on Dask."""

from functools import cache
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose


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
