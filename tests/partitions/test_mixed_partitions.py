"""Random effects on a Dask frame, whose groups are spread over partitions or confined to some."""

from functools import cache
from itertools import product

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from partitioned import (
    MIXED,
    assert_same_mixed_fit,
    assert_same_table,
    grouped_frame,
    passes,
    split,
)

import linkfit as lf

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
CUTS = (0, 0, 0.2, 0.6, 1)


@cache
def both(name):
    return MIXED[name](split(grouped_frame(), CUTS)), MIXED[name](grouped_frame())


@pytest.mark.parametrize("name", MIXED)
def test_the_fit_is_the_one_in_memory(name):
    found, expected = both(name)
    assert_same_mixed_fit(found, expected)
    assert found.check() == expected.check()


@pytest.mark.parametrize("name", ["slopes", "nested", "negbin", "ordinal"])
def test_results_per_row(name):
    found, expected = both(name)
    rows = grouped_frame().dropna()
    rows = rows.assign(unit=np.where(rows.index % 7, rows.unit, -1))
    for random in ("fitted", "zero", "average"):
        own = found.predict(random=random).compute()
        assert_allclose(own, expected.predict(random=random), rtol=1e-6, atol=1e-8)
        options = {"random": random, "unseen": "average"}
        own = found.interval(split(rows, CUTS), **options).compute()
        assert_allclose(own, expected.interval(rows, **options), rtol=1e-5, atol=1e-8)
    for kind in ("response", "pearson"):
        assert_allclose(found.residuals(kind).compute(), expected.residuals(kind), atol=1e-6)


def test_only_the_columns_that_a_prediction_needs_are_asked_for():
    found, expected = both("slopes")
    for (columns, random), kind in product(
        [(["x", "h", "w"], "zero"), (["x", "h", "w", "z"], "average")], ("confidence", "prediction")
    ):
        rows = grouped_frame()[columns]
        own = found.interval(split(rows), kind, random=random).compute()
        assert_allclose(own, expected.interval(rows, kind, random=random), rtol=1e-5)
    with pytest.raises(lf.DataError, match=r"no column 'unit'.*random='average'"):
        found.predict(split(rows))


@pytest.mark.parametrize("name", ["slopes", "logit"])
def test_effects_and_tests(name):
    found, expected = both(name)
    for call in (
        lambda fit: fit.effects(),
        lambda fit: fit.means("h", over="balanced"),
        lambda fit: fit.contrasts("h"),
        lambda fit: fit.drop1(),
        lambda fit: fit.vif(),
        lambda fit: fit.icc(),
        lambda fit: fit.pseudo_r2(),
    ):
        assert_allclose(call(found), call(expected), rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("small", ["x + h", "x + h + (1 | unit)", "x + (z | unit)"])
def test_compare_and_rank(small):
    data = split(grouped_frame().dropna(), CUTS), grouped_frame().dropna()
    found, expected = (
        {"small": lf.lm(f"y ~ {small}", d), "big": lf.lm("y ~ x + h + (z | unit)", d)} for d in data
    )
    assert_same_table(lf.rank(found), lf.rank(expected))
    found, expected = lf.compare(**found), lf.compare(**expected)
    assert (found.name, found.df) == (expected.name, expected.df)
    assert found.statistic == pytest.approx(expected.statistic, rel=1e-7)


def test_draws_of_new_groups_are_refused():
    found, expected = both("negbin")
    data = split(grouped_frame())
    assert found.simulate(2, seed=1).compute().isna().equals(expected.simulate(2, seed=1).isna())
    for call in (
        lambda: found.simulate(random="average"),
        lambda: expected.simulate(data=data, random="average"),
        lambda: expected.simulate(data=data, unseen="average"),
    ):
        with pytest.raises(lf.DataError, match="new group"):
            call()


def test_quadrature_is_refused():
    with pytest.raises(lf.DataError, match="quadrature=1"):
        lf.glm("event ~ x + (1 | unit)", split(grouped_frame()), "binomial")


def test_categories_that_each_partition_learns_for_itself():
    data = dd.from_pandas(grouped_frame(), 4).astype({"site": "category", "unit": "category"})
    assert_same_mixed_fit(MIXED["nested"](data), both("nested")[1])


def test_the_search_of_a_linear_model_makes_no_passes():
    assert passes(MIXED["slopes"](split(grouped_frame(), CUTS))) <= 6
