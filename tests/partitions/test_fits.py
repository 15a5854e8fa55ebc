"""A Dask frame gives the answer that its rows give in memory."""

import subprocess
import sys
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from partitioned import assert_same_fit, frame, passes, split

import linkfit as lf

BINOMIAL, POISSON = {"family": "binomial"}, {"family": "poisson"}
CASES = [
    (lf.lm, "y ~ x + g * h", {"weights": "w"}),
    (lf.lm, "y ~ 0 + g + far + C(firm)", {}),
    (lf.lm, "scale(y) ~ ns(x, 4) + poly(z, 3) + cut(w, 3) + I(w > median(w))", {"freq": "f"}),
    (lf.lm, "y ~ bs(scale(z), df=5) + C(h, ref='hi')", {}),
    (lf.lm, "ifelse(y > median(y), 1, 0) ~ ns(ifelse(z > 1, x, 0), 2) + I(x > 0 | w > 1)", {}),
    (lf.glm, "count ~ x + g + h", POISSON | {"exposure": "z"}),
    (lf.glm, "answer ~ x + g", BINOMIAL | {"sampling_weights": "w", "freq": "f"}),
    (lf.glm, "answer ~ x", BINOMIAL | {"event": "no", "link": "cauchit"}),
    (lf.glm, "I(y > 0) ~ x", BINOMIAL),
    (lf.glm, "cbind(count, f) ~ x + g", BINOMIAL),
    (lf.glm, "share ~ x", BINOMIAL | {"weights": "trials"}),
    (lf.glm, "never_in_e ~ x + g", BINOMIAL | {"method": "firth"}),
    (lf.glm, "count ~ x + g", {"family": "negbin"}),
    (lf.glm, "amount ~ x", {"family": "tweedie"}),
    (lf.glm, "z ~ x + h", {"family": "gamma"}),
    (lf.multinomial, "h ~ x + g", {"base": "mid"}),
    (lf.multinomial, "relevel(factor(g), 'c') ~ z", {}),
    (lf.ordinal, "grade ~ x + g", {}),
    (lf.ordinal, "h ~ x + z", {"nonparallel": "x"}),
    (lf.zeroinfl, "count ~ x + g | z", {}),
    (lf.beta, "I(z / (1 + z)) ~ x + g | h", {}),
    (lf.hurdle, "count ~ x + h", {"family": "negbin"}),
]


@pytest.mark.parametrize(("fitter", "formula", "options"), CASES, ids=[case[1] for case in CASES])
def test_every_fitter_gives_the_in_memory_answer(fitter, formula, options):
    found, expected = (fitter(formula, data, **options) for data in (split(frame()), frame()))
    assert_same_fit(found, expected)
    assert_allclose(found.aic, expected.aic, rtol=1e-10)
    assert (found.levels, found.classes) == (expected.levels, expected.classes)


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("never_in_e ~ x + g", "Separation"),
        ("beyond ~ x + pmax(z - 5, 0)", "Separation"),
        ("event ~ x + z + I(x + z)", "Aliased"),
    ],
)
def test_limits_are_the_same_and_are_told_once(formula, said):
    with pytest.warns(lf.LinkfitWarning):
        expected = lf.glm(formula, frame(), "binomial")
    with pytest.warns(lf.LinkfitWarning, match=said) as told:
        found = lf.glm(formula, split(frame()), "binomial")
    assert len(told) == 1
    assert_same_fit(found, expected)


def test_complete_separation_is_refused():
    with pytest.raises(lf.SeparationError):
        lf.glm("I(z > 2) ~ z", split(frame()), "binomial")


@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_paths(family):
    formula = ("h" if family == "multinomial" else "count") + " ~ x + z + g"
    grid = lf.path(formula, frame(), family).lambdas[[0, 10, 30]]
    found, expected = (
        lf.path(formula, data, family, lambdas=grid) for data in (split(frame()), frame())
    )
    assert_allclose(found.coefs, expected.coefs, atol=1e-6)
    assert_allclose(found.at(grid[1]).coef, expected.at(grid[1]).coef, atol=1e-8)


def test_ridge():
    found, expected = (
        lf.glm("event ~ x + g", data, "binomial", ridge=0.1) for data in (split(frame()), frame())
    )
    assert_allclose(found.coef, expected.coef, rtol=1e-8)


def test_unknown_categories_are_sorted_though_each_partition_has_its_own():
    data = frame().iloc[::-1]
    unknown = split(data).astype({"g": "category"})
    assert not unknown.g.cat.known
    assert_same_fit(lf.lm("y ~ g", unknown), lf.lm("y ~ g", data.astype({"g": "category"})))


def test_a_level_or_a_class_on_one_row():
    data = frame().assign(g=lambda d: d.g.mask(d.index == 1777, "Z"))
    assert_same_fit(lf.lm("y ~ g", split(data)), lf.lm("y ~ g", data))
    data = frame().assign(grade=lambda d: d.grade.mask(d.index == 1777, -1))
    assert_same_fit(lf.ordinal("grade ~ z", split(data)), lf.ordinal("grade ~ z", data))


def test_a_start_from_a_sample_and_few_passes():
    data = frame(40_000)
    found = lf.glm("count ~ x + g", dd.from_pandas(data, 20), "poisson", exposure="z")
    assert_same_fit(found, lf.glm("count ~ x + g", data, "poisson", exposure="z"))
    assert passes(found) <= 7


def test_terms_learn_in_shared_passes():
    one = lf.lm("y ~ scale(z)", split(frame()))
    three = lf.lm("y ~ scale(z) + scale(w) + scale(f)", split(frame()))
    assert passes(three) == passes(one)


@pytest.mark.parametrize("seed", range(4))
def test_knots_are_exact_quantiles_of_ties_and_long_tails(seed):
    rng = np.random.default_rng(seed)
    v = [rng.standard_cauchy(30_000) ** 5, rng.poisson(4, 30_000) * 1.0][seed % 2]
    data = pd.DataFrame({"v": v, "y": rng.normal(size=len(v)), "f": rng.integers(1, 3, len(v))})
    formula, freq = "y ~ I(v > quantile(v, 0.3721))", [None, "f"][seed // 2]
    states = [
        lf.lm(formula, rows, freq=freq)._fitted.encoding.encoders[0].learned.scope.states
        for rows in (split(data), data)
    ]
    assert_allclose(*([state.values for state in each.values()] for each in states), rtol=1e-15)


def test_keywords_take_a_dask_series_or_a_number():
    data = split(frame())
    found = lf.glm("count ~ x", data, "poisson", offset=np.log(data.z), freq=2)
    assert_same_fit(found, lf.glm("count ~ x", frame(), "poisson", exposure="z", freq=2))


def test_a_dot_and_threads():
    data = frame()[["y", "x", "h"]]
    one, two = (lf.lm("y ~ .", split(data), threads=threads) for threads in (1, 2))
    assert one.coef.equals(two.coef)
    assert_same_fit(one, lf.lm("y ~ .", data))


def test_a_function_of_each_row_works_and_one_of_the_column_is_refused():
    functions = {"cube": lambda v: v**3, "demean": lambda v: v - v.mean()}
    found = lf.lm("y ~ cube(z)", split(frame()), functions=functions)
    assert_same_fit(found, lf.lm("y ~ cube(z)", frame(), functions=functions))
    with pytest.raises(lf.DataError, match=r"demean\(z\).*depends on the other rows"):
        lf.lm("y ~ demean(z)", split(frame()), functions=functions)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("count", -1, "poisson.*'count' is not in row 1777 of partition 4\\. "),
        ("z", np.inf, "'z' is infinite in row 1777 of partition 4"),
        ("z", -1, r"'log\(z\)' is undefined \(NaN\) in row 1777 of partition 4"),
        ("w", -1, "weights 'w' is negative or infinite in row 1777 of partition 4"),
    ],
)
def test_errors_name_the_column_row_and_partition(column, value, message):
    data = frame().copy()
    data.loc[1777, column] = value
    with pytest.raises(lf.DataError, match=f"(?i){message}"):
        lf.glm("count ~ log(z)", split(data), "poisson", weights="w")


def test_one_fractional_count_is_warned_of_once():
    data = frame().astype({"count": float})
    data.loc[[1777, 2400], "count"] = 0.5
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        lf.glm("count ~ x", split(data), "poisson")
    assert ["whole numbers" in str(one.message) for one in told] == [True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d[d.z < 0], "no rows"),
        (lambda d: d.assign(x=np.nan), "most often in 'x'"),
        (lambda d: d.assign(w=0), "weight of zero"),
        (lambda d: d.assign(x=d.z.astype(str)), "numbers stored as text"),
    ],
)
def test_unusable_data(change, message):
    with pytest.raises(lf.DataError, match=message):
        lf.lm("y ~ x", change(split(frame())), weights="w")


@pytest.mark.parametrize(
    ("call", "what"),
    [
        (lambda d: lf.lm("y ~ x", d, sigma=np.eye(2400)), "sigma="),
        (lambda d: lf.path("y ~ x + z", d, cv=5), "cv="),
        (lambda d: lf.bayes("y ~ x", d), "bayes"),
        (lambda d: lf.lm("y ~ x", d).validate(), "validate"),
        (lambda d: lf.lm("y ~ x", d).score(), "score"),
        (lambda d: lf.lm("y ~ x", frame()).score(d), "score"),
        (lambda d: lf.lm("y ~ x", d).actual_expected(by="g"), "actual_expected"),
        (lambda d: lf.lm("y ~ x", d).robust(cluster=frame().firm), "cluster="),
        (lambda d: lf.glm("event ~ x", d, "binomial").gof(), "Hosmer"),
        (lambda d: lf.glm("count ~ x", d, "poisson").predict(scale="pmf"), "upto="),
        (lambda d: lf.lm("y ~ x", d).plot("residuals"), ""),
    ],
)
def test_what_is_not_offered_is_refused(call, what):
    with pytest.raises(lf.DataError, match=f"{what}.*not offered for a Dask frame"):
        call(split(frame()))


def test_an_array_of_weights_is_refused():
    with pytest.raises(lf.DataError, match="weights= takes a column's name or a Dask series"):
        lf.lm("y ~ x", split(frame()), weights=frame().w)


def test_a_fit_outlives_edits_to_the_frame_and_refuses_edited_files(tmp_path):
    for k in range(2):
        frame().iloc[k::2].to_parquet(tmp_path / f"{k}.parquet")
    data = dd.read_parquet(tmp_path)
    fit = lf.lm("y ~ x + z", data)
    data["z"] = 0.0
    assert_allclose(fit.robust().se, lf.lm("y ~ x + z", frame()).robust().se, rtol=1e-8)
    frame().iloc[1::2].assign(z=lambda d: d.z + 1).to_parquet(tmp_path / "1.parquet")
    with pytest.raises(lf.DataError, match=r"Partition 1 .* has changed"):
        fit.robust()


def test_a_fit_in_memory_does_not_import_dask():
    code = "import linkfit, sys; linkfit.lm('y ~ x', {'x': [1, 2, 4], 'y': [1, 3, 4]}).predict();"
    subprocess.run([sys.executable, "-c", code + "assert 'dask' not in sys.modules"], check=True)


def test_only_partitions_that_are_in_memory_already_are_kept_without_a_cluster():
    def is_kept(data):
        return lf.lm("y ~ z", data)._fitted.training.problem.rows.tables.held is not None

    lazy = dd.from_dask_array(da.random.default_rng(0).random((90, 2), chunks=30), ["y", "z"])
    assert not is_kept(lazy) and not is_kept(split(frame()))
    assert is_kept(lazy.persist()) and is_kept(dd.from_pandas(frame(), 3))


def test_a_series_is_no_frame():
    with pytest.raises(lf.DataError, match="to_frame"):
        lf.lm("y ~ 1", split(frame())["y"])
