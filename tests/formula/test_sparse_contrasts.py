"""Sum contrasts of many levels are kept sparse, which changes no result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from partitioned import split

import linkfit as lf

FORMULAS = [
    "y ~ x + h + C(g, contr.sum)",
    "y ~ C(g, contr.sum) * x",
    "y ~ h * C(g, contr.sum) + x",
    "y ~ 0 + h + C(g, contr.sum) * poly(x, 2)",
]


def rows(last_share=0.0, n=12_000):
    rng = np.random.default_rng(0)
    g = np.where(rng.random(n) < last_share, 69, rng.integers(70, size=n))
    x, h = rng.normal(3, 1, n), rng.choice(["a", "b"], n)
    data = pd.DataFrame({"y": rng.poisson(np.exp(0.3 * x + np.sin(g))), "x": x, "h": h})
    return data.assign(g=pd.Categorical.from_codes(np.where(x > 6, -1, g), range(70)))


def is_sparse(fit):
    return any(c.is_sparse for c in fit._fitted.encoding.encoders[0].learned.codings.values())


@pytest.mark.parametrize("formula", FORMULAS)
def test_sparse_and_dense_agree(formula, monkeypatch):
    data = rows()
    sparse = lf.glm(formula, data, "poisson")
    monkeypatch.setattr("linkfit.formula.contrasts._SPARSE_LEVELS", 1000)
    dense = lf.glm(formula, data, "poisson")
    assert is_sparse(sparse) and not is_sparse(dense)
    pd.testing.assert_frame_equal(sparse.table(), dense.table(), rtol=1e-6)
    assert_allclose(sparse.robust().se, dense.robust().se, rtol=1e-7)
    assert_allclose(sparse.predict(data), dense.predict(data), rtol=1e-9)
    pd.testing.assert_frame_equal(sparse.effects("x"), dense.effects("x"), rtol=1e-6)


def test_a_large_last_level_keeps_the_columns_dense():
    assert not is_sparse(lf.lm(FORMULAS[0], rows(0.2)))


def test_a_saved_fit_and_partitions_that_are_unlike_give_the_same(tmp_path):
    data = rows().dropna().sort_values("g", ignore_index=True)
    fit = lf.lm(FORMULAS[0], data)
    assert_allclose(lf.lm(FORMULAS[0], split(data, (0, 0.5, 0.99, 1))).se, fit.se, rtol=1e-9)
    fit.save(tmp_path / "fit.json")
    assert_allclose(lf.load(tmp_path / "fit.json").predict(data), fit.predict(data), rtol=1e-12)
