"""A pilot on a sample, and a search in memory for a small Dask frame, change no answer."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from partitioned import passes, split

import linkfit as lf
from linkfit.models.smooth import problem

MODELS = {
    "gamma": lambda d: lf.glm("amount ~ s(x) + z", d, "gamma", "log"),
    "negbin": lambda d: lf.glm("spread ~ s(x) + z", d, "negbin"),
    "poisson as negbin": lambda d: lf.glm("steady ~ s(x) + z", d, "negbin"),
    "zeroinfl": lambda d: lf.zeroinfl("zeros ~ s(x) + z | 1", d, "negbin"),
    "mixed": lambda d: lf.glm("spread ~ s(x) + (1 | g)", d, "poisson"),
}


@cache
def rows(n):
    rng = np.random.default_rng(0)
    x, z = rng.random((2, n))
    mean = np.exp(1 + 0.7 * np.sin(6 * x) + 0.3 * z)
    amount = rng.gamma(2, mean / 2)
    spread = rng.poisson(amount)
    columns = {"amount": amount, "spread": spread, "steady": rng.binomial(50, mean / 50)}
    columns |= {"zeros": spread * (rng.random(n) > 0.3), "g": (10 * z).astype(int)}
    return pd.DataFrame(columns | {"x": x, "z": z})


@pytest.mark.filterwarnings("ignore:'steady' varies no more")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("n", [300, 21_000])
def test_few_passes_reach_the_optimum_of_a_search_without_a_sample(name, n, monkeypatch):
    found = MODELS[name](split(rows(n), (0, 0.3, 1)))
    assert passes(found) <= 16
    monkeypatch.setattr(problem, "_LEAST_SAMPLE", n)
    expected = MODELS[name](rows(n))
    assert_allclose(found.predict(rows(50)), expected.predict(rows(50)), 1e-4)
    assert_allclose(found.se, expected.se, 1e-4)
    assert_allclose([found.edf, found.aic], [expected.edf, expected.aic], atol=2e-3)


def test_separation_in_a_small_dask_frame_is_as_in_memory():
    data = rows(300).assign(spread=lambda d: d.spread * (d.g != 3))
    with pytest.warns(lf.LinkfitWarning, match="Separation"):
        fits = [lf.glm("spread ~ s(x) + C(g)", d, "poisson") for d in (split(data), data)]
    assert_allclose(fits[0].coef, fits[1].coef, 1e-5)
    assert fits[0].check().codes == fits[1].check().codes
