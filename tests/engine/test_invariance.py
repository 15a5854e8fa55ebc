"""What an answer must not depend on."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulated import FAMILIES, FORMULA, MODELS, PAIRS, assert_same, dataset
from threadpoolctl import threadpool_info

import linkfit as lf

FITTERS = MODELS | {
    f"{family}-{link}": (family, partial(lf.glm, family=FAMILIES[family][0], link=link))
    for family, link in PAIRS
}
every_fitter = pytest.mark.parametrize("name", FITTERS)
every_model = pytest.mark.parametrize("name", MODELS)


@cache
def case(name):
    kind, fitter = FITTERS[name]
    data = dataset(kind, 600, seed=5)
    return data, partial(fitter, FORMULA), fitter(FORMULA, data)


@every_fitter
def test_row_order_index_and_dtype(name):
    data, refit, fit = case(name)
    changed = data.sort_values(["y", "x"]).astype({"z": "int8", "g": str, "x": "Float64"})
    assert_same(refit(changed.set_axis(["same"] * len(data))), fit)


@every_fitter
def test_units_and_offsets_of_columns(name):
    data, refit, fit = case(name)
    moved = data.assign(x=data["x"] * 1e-9, z=data["z"] + 1e8)
    other = refit(moved)
    names = fit.coef.index.get_level_values(-1)
    for column, unit in (("x", 1e-9), ("z", 1)):
        own = names.str.endswith(column)
        assert_allclose(other.coef[own] * unit, fit.coef[own], atol=1e-7 * fit.se[own].min())
        assert_allclose(other.se[own] * unit, fit.se[own], rtol=1e-7)
    assert_allclose(other.predict(moved), fit.predict(), rtol=1e-7)


@every_fitter
def test_the_large_route(name, as_if_large):
    data, refit, fit = case(name)
    as_if_large()
    large = refit(data)
    assert_same(large, fit)
    assert_allclose(large.vcov, fit.vcov, atol=1e-7 * fit.se.min() ** 2, rtol=1e-7)
    assert_allclose(large.predict(), fit.predict(), rtol=1e-7)


@every_fitter
def test_freq_is_repeated_rows(name):
    data, refit, _ = case(name)
    counts = np.random.default_rng(0).integers(0, 4, len(data))
    fit, repeated = refit(data, freq=counts), refit(data.loc[data.index.repeat(counts)])
    assert_same(fit, repeated)
    for number in ("nobs", "df_resid", "loglik", "bic", "null_deviance", "dispersion"):
        assert_allclose(getattr(fit, number), getattr(repeated, number), rtol=1e-7)


@every_model
@pytest.mark.parametrize("large", [False, True])
def test_missing_rows_are_deleted_rows(name, large, as_if_large):
    data, refit, _ = case(name)
    holed = data.copy()
    holed.loc[::17, "x"], holed.loc[::23, "g"], holed.loc[::29, "y"] = np.nan, np.nan, np.nan
    expected = refit(holed.dropna())
    if large:
        as_if_large()
    fit, complete = refit(holed), holed.notna().all(axis=1).to_numpy()
    assert_same(fit, expected)
    assert fit.n_missing == (~complete).sum()
    assert np.isnan(fit.predict()[~complete]).all()
    assert_allclose(fit.predict()[complete], expected.predict(), rtol=1e-7)


@every_model
def test_an_offset_moves_its_coefficient(name):
    data, refit, fit = case(name)
    other = refit(data, offset=0.5 * data["z"])
    assert_allclose(other.deviance, fit.deviance, rtol=1e-8)
    assert_allclose(other.predict(), fit.predict(), rtol=1e-6)


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.table, lambda d: {k: d[k].to_list() for k in d}]
)
def test_frame_library(convert):
    data, refit, fit = case("logit")
    assert_same(refit(convert(data)), fit)
    assert_allclose(fit.predict(convert(data)), fit.predict(), rtol=1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * g + z",
        "y ~ 0 + g + x",
        "y ~ x + 0 + g",
        "y ~ ns(x, 3):g + C(z)",
        "y ~ g:C(z) + g + x",
    ],
)
@pytest.mark.parametrize("name", ["logit", "multinomial", "firth"])
def test_interactions_on_the_large_route(formula, name, as_if_large):
    data, fitter = dataset(MODELS[name][0], 1500), MODELS[name][1]
    fit = fitter(formula, data)
    as_if_large()
    assert_same(fitter(formula, data), fit)


@pytest.mark.parametrize("name", ["lm", "logit", "negbin", "ordinal", "firth"])
def test_threads_change_no_bit(name):
    kind, fitter = MODELS[name]
    data = dataset(kind, 120_000, levels=70)
    blas_before = [library["num_threads"] for library in threadpool_info()]
    alone = fitter(FORMULA, data, threads=1)
    with ThreadPoolExecutor(3) as pool:
        for fit in pool.map(lambda threads: fitter(FORMULA, data, threads=threads), [2, 5, None]):
            assert_array_equal(fit.coef, alone.coef)
            assert_array_equal(fit.se, alone.se)
    assert [library["num_threads"] for library in threadpool_info()] == blas_before


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian", "tweedie"])
def test_the_scale_of_precision_weights(family):
    data = dataset(family)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(data))
    fit, other = (lf.glm(FORMULA, data, family, "log", weights=weights * k) for k in (1, 1e-7))
    assert_allclose(other.coef, fit.coef, rtol=1e-7)
    assert_allclose(other.se, fit.se, rtol=1e-7)
    assert_allclose(other.loglik, fit.loglik, rtol=1e-9)
