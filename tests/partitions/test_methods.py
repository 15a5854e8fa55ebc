"""What follows a fit to a Dask frame equals what follows the same fit in memory."""

import pickle
from functools import cache

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from partitioned import assert_same_fit, assert_same_table, frame, passes, split

import linkfit as lf

MODELS = {
    "lm": lambda d: lf.lm("y ~ x + g + h", d, weights="w", freq="f"),
    "wide": lambda d: lf.lm("y ~ x + C(firm)", d),
    "logit": lambda d: lf.glm("event ~ ns(z, 2) + x * h + g", d, "binomial", freq="f"),
    "poisson": lambda d: lf.glm("count ~ x + h", d, "poisson", exposure="z"),
    "negbin": lambda d: lf.glm("count ~ x + h", d, "negbin", exposure="z"),
    "ordinal": lambda d: lf.ordinal("grade ~ x + h", d),
    "hurdle": lambda d: lf.hurdle("count ~ x | h", d),
}


@cache
def both(name):
    return MODELS[name](split(frame())), MODELS[name](frame())


@pytest.mark.parametrize("name", MODELS)
def test_the_summary_and_findings(name):
    found, expected = both(name)
    assert str(found) == str(expected)
    assert found.check() == expected.check()


@pytest.mark.parametrize(
    ("name", "kind", "cluster"),
    [
        ("lm", None, None),
        ("lm", None, "g"),
        ("lm", "HC2", "firm"),
        ("wide", None, "firm"),
        ("wide", None, None),
        ("logit", "HC3", None),
        ("poisson", None, ["firm", "year"]),
        ("ordinal", None, "year"),
        ("hurdle", None, None),
    ],
)
@pytest.mark.filterwarnings("ignore:The robust standard error")
def test_robust_errors(name, kind, cluster):
    found, expected = (fit.robust(kind, cluster) for fit in both(name))
    assert_same_fit(found, expected)
    assert found._fitted.sandwich.label == expected._fitted.sandwich.label


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("lm", lambda fit: fit.anova()),
        ("lm", lambda fit: fit.vif()),
        ("logit", lambda fit: fit.anova(3)),
        ("logit", lambda fit: fit.contrasts("x", 0, "ratio", by="h")),
        ("logit", lambda fit: fit.contrasts("g", kind="odds_ratio", over="balanced")),
        ("ordinal", lambda fit: fit.contrasts("h", by="g")),
        ("poisson", lambda fit: fit.table(ci="profile", reference=True)),
        ("negbin", lambda fit: fit.drop1()),
        ("ordinal", lambda fit: fit.drop1()),
        ("ordinal", lambda fit: fit.brant().by_term),
        ("ordinal", lambda fit: fit.effects()),
        ("hurdle", lambda fit: fit.effects(kind="ratio")),
        ("logit", lambda fit: fit.effects()),
        ("logit", lambda fit: fit.effects("x", by=["g", "year"], at={"z": [1, 2]})),
        ("logit", lambda fit: fit.means("g", at={"h": ["lo", "hi"]})),
        ("logit", lambda fit: fit.means("h", over="balanced")),
        ("hurdle", lambda fit: fit.means("h", over="balanced")),
    ],
)
def test_tables(name, call):
    assert_same_table(*map(call, both(name)))


def test_effects_by_group_take_one_pass():
    fit = both("logit")[0]
    before = passes(fit)
    fit.effects(by="year")
    assert passes(fit) == before + 1


def test_means_under_separation():
    with pytest.warns(lf.LinkfitWarning, match="eparation"):
        found, expected = (
            lf.glm("never_in_e ~ x + g", data, "binomial").means("g")
            for data in (split(frame()), frame())
        )
    assert_same_table(found, expected)


def test_comparing_fits():
    found, expected = (
        lf.compare(a, b) for a, b in zip(*map(both, ["poisson", "negbin"]), strict=True)
    )
    assert_allclose([found.statistic, found.df], [expected.statistic, expected.df], rtol=1e-9)
    data = split(frame())
    small, big = lf.ordinal("grade ~ x", data), both("ordinal")[0]
    expected = lf.compare(lf.ordinal("grade ~ x", frame()), both("ordinal")[1])
    assert_allclose(lf.compare(small, big).statistic, expected.statistic, rtol=1e-7)
    assert list(lf.rank({"big": big, "small": small}).index) == ["small", "big"]


def test_models_that_are_nested_in_each_partition_alone_are_refused():
    data = frame().assign(k=np.arange(2400) // 1200)
    halves = split(data, (0, 0.5, 1))
    with pytest.raises(lf.DataError, match="not nested"):
        lf.compare(lf.lm("y ~ k", halves), lf.lm("y ~ z + w", halves))
    with pytest.raises(lf.DataError, match="different rows"):
        lf.compare(lf.lm("y ~ z", halves), lf.lm("y ~ z + x", halves))
    with pytest.raises(lf.DataError, match="different responses"):
        lf.compare(lf.lm("w ~ z", halves), lf.lm("y ~ z + k", halves))
    with pytest.raises(lf.DataError, match="same partitions"):
        lf.compare(lf.lm("y ~ z", split(data)), lf.lm("y ~ z + k", halves))


def assert_same_rows(lazy, expected):
    assert dask.is_dask_collection(lazy)
    found = lazy.compute()
    assert found.shape == expected.shape and found.index.equals(frame().index)
    assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", ["lm", "logit", "negbin", "ordinal", "hurdle"])
@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.predict(),
        lambda fit: fit.interval(),
        lambda fit: fit.residuals("pearson"),
        lambda fit: fit.influence(),
    ],
)
def test_results_per_row_are_lazy(name, call):
    found, expected = both(name)
    before = passes(found)
    lazy = call(found)
    assert passes(found) == before
    assert_same_rows(lazy, call(expected))


def test_other_results_per_row():
    found, expected = both("poisson")
    assert_same_rows(found.working_weights, expected.working_weights)
    assert_same_rows(*(fit.predict(scale="pmf", upto=4) for fit in (found, expected)))
    assert_same_rows(*(fit.interval(kind="prediction") for fit in both("lm")))


def test_any_fit_predicts_any_frame(tmp_path):
    found, expected = both("poisson")
    found.save(tmp_path / "model.json")
    loaded, new = lf.load(tmp_path / "model.json"), frame().drop(columns="count")
    assert str(loaded) == str(expected)
    assert_allclose(found.predict(new), expected.predict(new), rtol=1e-9)
    for fit in (found, expected, loaded, pickle.loads(pickle.dumps(expected))):
        assert_same_rows(fit.predict(split(new), exposure="w"), expected.predict(new, exposure="w"))
        assert_same_rows(fit.interval(data=split(new)), expected.interval(new))


def test_faults_in_the_arguments_show_at_once_and_in_rows_when_computed():
    fit, data = both("poisson")[1], split(frame())
    with pytest.raises(lf.DataError, match="no column 'h'"):
        fit.predict(data.drop(columns="h"))
    with pytest.raises(lf.DataError, match="scale='odds'"):
        fit.predict(data, "odds")
    lazy = fit.predict(data.assign(h="new"))
    with pytest.raises(lf.DataError, match=r"'h' has level 'new' in row \d+ of partition"):
        lazy.compute()


def test_results_can_be_set_beside_the_frame(tmp_path):
    for k in range(3):  # each file's index starts from zero
        frame().iloc[800 * k : 800 * k + 800].to_parquet(tmp_path / f"{k}.parquet", index=False)
    data = dd.read_parquet(tmp_path)
    fit = lf.lm("y ~ z", data)
    found = data.assign(p=fit.predict(data), r=fit.residuals())[["y", "p", "r"]].compute()
    assert_allclose(found.p + found.r, frame().y, atol=1e-12)


def test_draws_follow_the_seed_and_differ_between_partitions():
    twice = split(pd.concat([frame()] * 2), (0, 0.5, 1))
    fit = lf.glm("count ~ z", twice, "poisson")
    first, again, other = (fit.simulate(2, seed).compute() for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)
    assert not np.array_equal(first[:2400], first[2400:])
    assert not fit.simulate().compute()[:2400].equals(fit.simulate().compute()[:2400])
    lazy = fit.residuals("quantile")
    assert lazy.compute().equals(lazy.compute())


@pytest.mark.parametrize(
    ("fit", "options", "columns"),
    [
        (lambda d: lf.multinomial("h ~ z", d), {}, ["lo", "mid", "hi"]),
        (lambda d: lf.multinomial("h ~ z", d), {"scale": "link"}, ["mid", "hi"]),
        (lambda d: lf.hurdle("count ~ z", d), {"scale": "link"}, ["count", "zero"]),
        (lambda d: lf.hurdle("count ~ z", d), {"scale": "pmf", "upto": 2}, [0, 1, 2]),
        (lambda d: lf.ordinal("h ~ z + w", d, nonparallel="z"), {}, ["lo", "mid", "hi"]),
    ],
)
def test_several_predictions_per_row_are_named(fit, options, columns):
    fit = fit(frame())
    lazy = fit.predict(split(frame()), **options)
    assert list(lazy.columns) == list(lazy.compute().columns) == columns
    assert_same_rows(lazy, fit.predict(**options))


@pytest.mark.parametrize("cluster", [None, "firm"])
@pytest.mark.parametrize("freq", [None, "f"])
def test_a_domain_keeps_the_units_of_partitions_that_it_does_not_use(cluster, freq):
    def domain(data):
        options = {"sampling_weights": "w", "freq": freq, "subset": data.g != "e"}
        return lf.glm("event ~ ns(z, 2) + x + g", data, "binomial", **options)

    found, expected = domain(split(frame())), domain(frame())
    assert_same_fit(found, expected)
    assert_allclose(found.predict().compute(), expected.predict())
    for design in {"strata": "year"}, {"strata": "g"}, {"kind": "HC0"}:
        surveys = [fit.robust(cluster=cluster, **design) for fit in (found, expected)]
        assert_same_table(surveys[0].table(), surveys[1].table())
        assert str(surveys[0]) == str(surveys[1])


def test_a_wald_comparison():
    found, expected = (
        lf.compare(lf.lm("y ~ z", rows), lf.lm("y ~ ns(z, 3) + g", rows).robust())
        for rows in (split(frame()), frame())
    )
    assert_allclose(found.statistic, expected.statistic)


@pytest.mark.filterwarnings("ignore:.*aliased")
def test_balanced_means_of_nested_factors():
    rows = frame().assign(half=lambda d: d.g + (d.x > 0).astype(str))
    found, expected = (
        lf.lm("y ~ g / half", d).means("g", over="balanced") for d in (split(rows), rows)
    )
    assert_same_table(found, expected)
    assert found.notna().all(axis=None)
