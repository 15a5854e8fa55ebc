"""A pickle holds no column that the model does not use, and still does what a fit does."""

import copy
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linkfit as lf
from linkfit.sklearn import GLMRegressor

SALARY = 98765.4321


def people(n=60):
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.random((n, 5)), columns=["x", "salary", "z", "w", "y"])
    numbers.loc[:, "salary"] = SALARY  # in place, so that it shares an array with the others
    words = {
        "ssn": np.char.add("secret-", (np.arange(n) % 9).astype(str)),
        "g": ["a", "b"] * (n // 2),
    }
    return numbers.assign(**words).astype({"ssn": "category", "g": "category"})


def assert_private(result):
    for protocol in (4, 5):
        held = pickle.dumps(result, protocol)
        assert b"secret" not in held and np.float64(SALARY).tobytes() not in held
    return pickle.loads(held)


LIBRARIES = {
    "pandas": lambda rows: rows,
    "dict": lambda rows: {name: column.to_numpy() for name, column in rows.items()},
    "polars": pl.from_pandas,
    "arrow": pa.table,
}


@pytest.mark.parametrize("n", [60, 100_000])
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_fit_keeps_its_own_columns_alone(library, n):
    rows = people(n)
    fit = lf.lm("y ~ . - ssn - salary - w", LIBRARIES[library](rows), weights=rows.w.to_numpy())
    clustered = fit.robust(cluster="ssn")
    fit.actual_expected(by="salary")
    assert_private(clustered)
    loaded = assert_private(fit)
    assert_array_equal(loaded.residuals(), fit.residuals())
    assert_allclose(loaded.effects(), fit.effects())
    assert_allclose(loaded.robust(cluster=rows.ssn).se, clustered.se)
    with pytest.raises(lf.DataError, match="'ssn' was left out when the fit was pickled"):
        assert_private(loaded).robust(cluster="ssn")
    for same in (fit, copy.copy(fit), copy.deepcopy(fit)):
        assert_array_equal(same.robust(cluster="ssn").se, clustered.se)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
@pytest.mark.parametrize("terms", ["(1 | site)", "(z | site) + (1 | g)"])
def test_a_mixed_fit_keeps_its_own_columns_alone(terms, family):
    rows = people(200).assign(site=np.arange(200) % 10)
    rows.loc[:, "y"] += rows.site * (1 + rows.z) / 5
    link = "log" if family == "gamma" else None
    fit = lf.glm(f"y ~ x + {terms}", rows, family, link)
    loaded = assert_private(fit)
    assert_array_equal(loaded.interval(), fit.interval())
    assert_allclose(loaded.drop1(), fit.drop1())
    assert loaded.check() == fit.check() and copy.deepcopy(fit).icc().equals(fit.icc())
    assert assert_private(lf.pool([fit, fit])).coef.equals(fit.coef)
    assert assert_private(fit.random["site"]).se.equals(fit.random["site"].se)

    fit = lf.glm(f"y ~ x + {terms}", dd.from_pandas(rows, 3), family, link, quadrature=1)
    loaded = assert_private(fit)
    assert loaded.icc().equals(fit.icc()) and str(loaded) == str(fit)
    assert_array_equal(loaded.interval(rows), fit.interval(rows))


def test_paths_estimators_and_other_results():
    rows = people()
    path = lf.path("y ~ x + z + g", rows, cv="ssn", weights="w")
    assert_array_equal(assert_private(path).at(0.01).predict(), path.at(0.01).predict())
    fit = lf.ordinal("round(3 * y) ~ x + z", rows)
    estimator = GLMRegressor().fit(rows[["x", "g"]], rows.y)
    others = fit.summary(), fit.check(), fit.brant(), lf.table({"a": fit}), estimator.result_
    for result in (path.at(0.01), estimator, lf.bayes("y ~ x", rows, draws=400, seed=1), *others):
        assert_private(result)


def test_a_fit_to_a_dask_frame_is_pickled_without_its_rows():
    data = dd.from_pandas(people(), 3)
    fit = lf.glm("y ~ x + g", data, "gamma")
    loaded = assert_private(fit)
    assert str(loaded) == str(fit)
    assert_array_equal(loaded.predict(people()), fit.predict(people()))
    path = lf.path("y ~ x + z", data)
    assert assert_private(path).coefs.equals(path.coefs)
    for call in (loaded.robust, lambda: assert_private(path).at(0.01)):
        with pytest.raises(lf.DataError, match="needs the rows"):
            call()


def test_an_edit_before_pickling_is_still_noticed():
    columns = {name: np.random.default_rng(k).random(200_000) for k, name in enumerate("yxz")}
    fit = lf.lm("y ~ x", columns)
    columns["x"][7] = 2
    with pytest.raises(lf.DataError, match="'x' was edited"):
        pickle.loads(pickle.dumps(fit)).predict()


@pytest.mark.parametrize("factors", ["ssn", "ssn + g"])
def test_a_pooled_fit_holds_no_rows_of_its_absorbed_factors(factors):
    fits = [lf.lm(f"y ~ x | {factors}", people(n)) for n in (600, 20_000)]
    few, many = (pickle.dumps(lf.pool([fit, fit])) for fit in fits)
    assert len(many) < 1.1 * len(few)
    assert_allclose(pickle.loads(many).se, fits[1].se)
