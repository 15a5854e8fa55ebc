"""Aliased columns, ill-conditioned ones, and shapes that leave nothing to estimate."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated import FORMULA, MODELS, dataset

import linkfit as lf


def assert_only_adds_nan(fit, without, names):
    extra = fit.coef.drop(without.coef.index)
    assert set(extra.index.get_level_values(-1)) == set(names)
    assert extra.isna().all()
    assert_allclose(fit.coef[without.coef.index], without.coef, rtol=1e-6, atol=1e-8)
    assert_allclose(fit.se[without.coef.index], without.se, rtol=1e-7)
    assert fit.df_resid == without.df_resid
    assert_allclose(fit.predict(), without.predict(), rtol=1e-6)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("large", [False, True])
def test_every_model_drops_the_later_column(name, large, as_if_large):
    kind, fitter = MODELS[name]
    data = dataset(kind, 600, seed=5)
    data = data.assign(
        both=0.3 * data["g"].cat.codes - data["z"], flat=0.1, none=0, own=(data["g"] != "g0001") * 1
    )
    if large:
        as_if_large()
    with pytest.warns(lf.LinkfitWarning, match="both"):
        fit = fitter(FORMULA + " + both + flat + none + own", data)
    assert_only_adds_nan(fit, fitter(FORMULA, data), ["both", "flat", "none", "own"])


@pytest.mark.parametrize(("unit", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e8)])
def test_the_decision_does_not_depend_on_units(unit, shift):
    data = dataset("gaussian").assign(x=lambda d: d["x"] * unit + shift)
    data["sum"] = data["x"] / unit + data["z"]
    with pytest.warns(lf.LinkfitWarning, match="sum"):
        assert_only_adds_nan(lf.lm("y ~ x + z + sum", data), lf.lm("y ~ x + z", data), ["sum"])
    data["sum"] += np.random.default_rng(0).normal(0, 1e-4 if shift else 1e-8, len(data))
    assert lf.lm("y ~ x + z + sum", data).se.notna().all()


@pytest.mark.parametrize("name", ["logit", "ordinal", "nonparallel", "multinomial", "hurdle"])
def test_ill_conditioned_is_not_aliased(name):
    kind, fitter = MODELS[name]
    data = dataset(kind, 600, seed=5).assign(u=np.random.default_rng(0).normal(size=600))
    data["v"] = np.sin(data["u"] * 9)
    near = fitter("y ~ x + z + u + sum", data.assign(sum=data["z"] + data["u"] + 1e-7 * data["v"]))
    assert_allclose(near.predict(), fitter("y ~ x + z + u + v", data).predict(), rtol=1e-6)


def test_a_wide_factor_after_columns_that_it_contains():
    data = dataset("poisson", 30_000, levels=200)
    data = data.assign(
        region=pd.Categorical(data["g"].cat.codes // 50), size=data["g"].cat.codes ** 2.0
    )
    with pytest.warns(lf.LinkfitWarning, match="Aliased"):
        fit = lf.glm("y ~ x + region + size + g", data, "poisson")
    dropped = [f"g[T.g{k:04}]" for k in (99, 149, 198, 199)]
    assert list(fit.coef.index[fit.coef.isna()]) == dropped
    assert_allclose(fit.predict(), lf.glm("y ~ x + g", data, "poisson").predict(), rtol=1e-7)


@pytest.mark.filterwarnings("ignore:Aliased")
def test_a_row_that_breaks_the_relation_is_not_guessed():
    fit = lf.lm("y ~ x + z + sum", dataset("gaussian").assign(sum=lambda d: d["x"] + d["z"]))
    with pytest.warns(lf.LinkfitWarning, match="row 1"):
        predicted = fit.predict({"x": [1, 1], "z": [2, 2], "sum": [3, 4]})
    assert list(np.isnan(predicted)) == [False, True]


def exact_least_squares(x, y):
    rows = [[Fraction(v) for v in row] for row in np.c_[x, y].tolist()]
    p = x.shape[1]
    system = [[sum(r[a] * r[b] for r in rows) for b in range(p + 1)] for a in range(p)]
    for k in range(p):
        system[k] = [v / system[k][k] for v in system[k]]
        for a in set(range(p)) - {k}:
            system[a] = [v - system[a][k] * u for v, u in zip(system[a], system[k], strict=True)]
    return [float(row[-1]) for row in system]


@pytest.mark.parametrize("large", [False, True])
def test_raw_powers_against_exact_arithmetic(large, as_if_large):
    rng = np.random.default_rng(0)
    t = rng.integers(30, 90, 80) * 1.0
    y = np.sin(t / 9) + rng.normal(0, 0.01, 80)
    if large:
        as_if_large()
    fit = lf.lm("y ~ poly(t, 8, raw=TRUE)", {"t": t, "y": y})
    assert_allclose(fit.coef, exact_least_squares(t[:, None] ** np.arange(9), y), rtol=1e-7)


def test_calendar_years_beside_a_wide_factor():
    data = dataset("poisson", 30_000, levels=100)
    data["year"] = 2010 + np.round(10 * data["x"])
    raw = lf.glm("y ~ year + I(year^2) + I(year^3) + g", data, "poisson")
    tame = lf.glm("y ~ poly(year, 3) + g", data, "poisson")
    assert_allclose(
        raw.table()["statistic"].iloc[3:], tame.table()["statistic"].iloc[3:], rtol=1e-6
    )
    assert_allclose(raw.predict(), tame.predict(), rtol=1e-8)


def test_more_columns_than_rows():
    data = pd.DataFrame(np.random.default_rng(0).random((5, 9))).add_prefix("x")
    with pytest.warns(lf.LinkfitWarning) as caught:
        fit = lf.lm("x0 ~ .", data)
    assert "as many coefficients as rows" in str(caught[-1].message)
    assert list(fit.coef.isna()) == [False] * 5 + [True] * 4
    assert fit.se.isna().all()
    assert_allclose(fit.predict(), data["x0"])


def test_no_columns_at_all():
    data = dataset("poisson")
    fit = lf.glm("y ~ 0", data, "poisson", offset="x")
    assert fit.coef.empty
    assert_allclose(fit.deviance, fit.null_deviance)
    assert_allclose(fit.predict(), np.exp(data["x"]))
