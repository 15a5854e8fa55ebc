import warnings

import numpy as np
import pandas as pd
import pytest
from inference.from_r import DATA, MODELS, R, fit
from numpy.testing import assert_allclose

import linkfit as lf


def test_terms_against_r():
    assert_allclose(fit("negbin").drop1().statistic, R["negbin_drop1"], 1e-6)
    assert_allclose(fit("negbin").anova().statistic, R["negbin_anova"], 1e-6)
    assert_allclose(fit("ordinal").anova().statistic, R["ordinal_anova"], 1e-6)
    zinb = fit("zinb").drop1()
    assert list(zinb.index) == [("count", "x"), ("count", "g"), ("zero", "z")]
    assert_allclose(zinb.statistic, R["zinb_drop1"], 1e-5)
    robust = fit("lm").robust()
    assert_allclose(robust.drop1().statistic, R["wald_terms"], 1e-8)
    assert_allclose(robust.f_test().statistic, R["wald_overall"], 1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_drop1_is_compare(name):
    model, table = fit(name), fit(name).drop1()
    for k, rest in enumerate(["g", "x"]):
        test = lf.compare(fit(name, rest), model)
        want = [np.ravel(test.df)[0], test.statistic, test.p]
        assert_allclose(table.iloc[k][["df", "statistic", "p"]], want, 1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_after_robust_the_last_term_has_its_wald_test(name):
    model = fit(name, "g + x").robust()
    last = [key for key in model.coef.index if np.ravel(key)[-1] == model.drop1().index[-1]]
    texts = [key if isinstance(key, str) else f"{key[0]}:{key[1]}" for key in last] or ["zero:z"]
    for table in (model.drop1(), model.anova()):
        assert_allclose(table.p.iloc[-1], model.test(texts).p, 1e-8)


def test_robust_anova_tests_each_smaller_models_coefficient_with_the_full_residuals():
    model, x = fit("lm"), DATA.x - DATA.x.mean()
    variance = np.sum((x * (DATA.y - model.predict())) ** 2) / (x @ x) ** 2
    want = fit("lm", "x").coef["x"] ** 2 / variance
    assert_allclose(model.robust("HC0").anova().statistic["x"], want)


def test_aliasing_changes_the_degrees_of_freedom():
    with pytest.warns(lf.LinkfitWarning, match="Aliased"):
        model = fit("lm", "b + x + g", DATA.assign(b=1.0 * (DATA.g == "b")))
    assert_allclose(model.anova().statistic, R["aliased_anova"], 1e-8)
    assert model.drop1().df.tolist() == [0, 1, 1]
    assert np.isnan(model.estimate("g[T.b]").estimate)
    assert_allclose(model.estimate("b + g[T.b]").estimate, fit("lm").coef["g[T.b]"])
    assert_allclose(model.estimate("b"), model.table().loc["b"])


def test_separation():
    with pytest.warns(lf.LinkfitWarning, match="Separation"):
        model = lf.glm("rare ~ x + C(g, ref='c')", DATA, "binomial")
    assert_allclose(model.drop1().statistic, R["separated_drop1"], 1e-7)
    want = lf.glm("rare ~ x + g", DATA[DATA.g != "c"], "binomial").table(exp=True).loc["g[T.b]"]
    assert_allclose(model.estimate("g[T.b] - g[T.a]", exp=True), want, 1e-7)
    assert_allclose(model.test("g[T.b] = g[T.a]").p, want.p, 1e-7)
    assert model.estimate("g[T.b]").estimate == np.inf
    with pytest.raises(lf.DataError, match="drop1"):
        model.test("g[T.b] = 0")


@pytest.mark.parametrize("name", ["lm", "trials", "negbin"])
def test_without_an_intercept_every_column_can_go(name):
    model = fit(name, "0 + g + x")
    want = lf.compare(fit(name, "0 + x"), model).statistic
    assert_allclose(model.drop1().statistic["g"], want, 1e-6)
    assert model.anova().df.tolist() == [3, 1]
    assert_allclose(model.anova().deviance.sum(), model.null_deviance - model.deviance, 1e-8)


def test_drop1_leaves_the_margins_of_interactions_and_no_terms_is_no_rows():
    assert list(fit("trials", "x * g + z").drop1().index) == ["z", "x:g"]
    for model in (fit("lm", "1"), fit("trials", "1"), fit("trials", "1").robust()):
        assert model.drop1().empty and model.anova().empty


def test_too_few_clusters_have_no_joint_test():
    model = fit("lm").robust(cluster="hit")
    with pytest.warns(lf.LinkfitWarning, match="2 clusters can test at most 1"):
        assert np.isnan(model.test("x, g[T.b]").p)
    assert "no_joint_test" in model.check().codes
    with pytest.warns(lf.LinkfitWarning, match="'g' has no test"):
        assert np.isnan(model.drop1().p["g"])


def test_names_may_hold_anything():
    levels = {"a": "a", "b": "x, y = 2]", "c": "1 - (東)"}
    data = DATA.assign(g=DATA.g.map(levels)).rename(columns={"z": "x z"})
    model = fit("lm", "x * C(g, ref='a') + `x z` + I(x^2)", data)
    coef, names = model.coef, model.coef.index
    for name in names:
        assert_allclose(model.estimate(name), model.table().loc[name])
    weights = np.arange(len(names)) - 2.5
    text = " + ".join(f"{w}*{name}" for w, name in zip(weights, names, strict=True))
    want = [weights @ coef, np.sqrt(weights @ model.vcov @ weights)]
    assert_allclose(model.estimate(text)[:2], want)
    got = model.estimate("-(x - 2 * `x z`) / 4e0 + 1").estimate
    assert_allclose(got, 1 - (coef["x"] - 2 * coef["x z"]) / 4)
    assert_allclose(model.test("x = x z = 1").p, model.test(["x == 1", "x z - 1"]).p)
    assert model.estimate(["x", "x z"]).shape == (2, 6)


@pytest.mark.parametrize("name", ["T", "pi", "2", "1e3", "-x", "(", ".", "a\\b", "a`b", "x - x"])
def test_a_name_that_reads_as_syntax_is_still_a_name(name):
    model = lf.lm("w ~ .", DATA[["w", "x", "z"]].rename(columns={"z": name}))
    x, other = model.coef.iloc[1:]
    name = model.coef.index[-1]
    assert_allclose(model.estimate(f"3 * ({name}) -x").estimate, 3 * other - x)


def test_groups_and_cuts_are_names_too():
    classes, ranks = fit("multinomial"), fit("ordinal")
    assert_allclose(classes.estimate("2:x - 1:x"), fit("multinomial", base=1).estimate("2:x"), 1e-6)
    assert_allclose(ranks.estimate("2 * 0|1").estimate, 2 * ranks.coef["0|1"])
    assert_allclose(fit("zinb").estimate("zero:z"), fit("zinb").table().loc["zero", "z"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("g[b] = 0", r"Did you mean 'g\[T.b\]'"),
        ("x * x = 0", "not linear"),
        ("x / 0", "other than zero"),
        ("x = 1, 2 * x = 3", "contradicts"),
        ("x - x", "no coefficient"),
        ("x =", "at its end"),
        ("", "at its end"),
        ("(x", "must pair up"),
        ("x) + (x", "must pair up"),
        ("x^2", r"no coefficient 'x\^2'"),
        ("x 2", "at '2'"),
        ("1e999 * x", "too large"),
        ("(" * 5000 + "x", "deep"),
        ("__import__('os')", "no coefficient"),
        (3, "Give text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_hypotheses(text, words):
    with pytest.raises(lf.DataError, match=words):
        fit("lm").test(text)


def test_reference_rows_and_counts():
    model = lf.glm("count ~ x + g", DATA, "poisson", exposure="w", freq="year")
    table = model.table(exp=True, reference=True)
    assert list(table.index) == ["Intercept", "x", "g[T.a]", "g[T.b]", "g[T.c]"]
    assert table.estimate["g[T.a]"] == 1
    pd.testing.assert_frame_equal(table.drop("g[T.a]").iloc[:, 2:8], model.table(exp=True))
    want = DATA.assign(rows=1)[["rows", "count", "w"]].mul(DATA.year, axis=0).groupby(DATA.g).sum()
    assert_allclose(table.iloc[2:, 8:].astype(float), want)
    base = DATA[DATA.g == "a"]
    assert fit("trials").table(reference=True).events["g[T.a]"] == base.wins.sum()
    assert fit("multinomial").table(reference=True).events[2, "g[T.a]"] == sum(base.grade == 2)
    assert fit("ordinal", nonparallel="g").table(reference=True).rows["1|2:g[T.a]"] == len(base)
    assert len(fit("lm", "0 + g").table(reference=True)) == 3


def test_a_posterior_has_quantiles_and_no_tests():
    model = lf.bayes("hit ~ x + g", DATA, "binomial", draws=1000, seed=0)
    table, draws = model.table(0.8), model.draws
    assert_allclose(table[["estimate", "se"]].T, [draws.mean(), draws.std()])
    assert_allclose(table[["lower", "upper"]].T, draws.quantile([0.1, 0.9]))
    assert table[["statistic", "p"]].isna().all(axis=None)
    upper = np.exp((draws.Intercept + draws.x).quantile(0.975))
    assert_allclose(model.estimate("Intercept + x", exp=True).upper, upper)
    for call in (model.drop1, model.anova, model.robust, lambda: model.table(ci="profile")):
        with pytest.raises(lf.DataError, match=r"Bayesian|posterior"):
            call()


def test_a_penalised_fit_has_estimates_alone():
    model = lf.path("y ~ x + g", DATA, lambdas=[0.1]).at(0.1)
    assert model.table().dropna(axis=1, how="all").columns.tolist() == ["estimate"]
    assert_allclose(model.estimate("2 * x").estimate, 2 * model.coef["x"])
    for call in (model.drop1, model.robust, lambda: model.test("x")):
        with pytest.raises(lf.DataError, match="penalised"):
            call()


def test_brant_counts_freq_and_skips_aliases():
    want = fit("ordinal", data=DATA.loc[DATA.index.repeat(DATA.year)]).brant()
    with pytest.warns(lf.LinkfitWarning, match="Aliased"):
        got = fit("ordinal", "x + I(2 * x) + g", freq="year").brant()
    assert_allclose([got.statistic, got.df], [want.statistic, 3], 1e-7)
    pd.testing.assert_frame_equal(got.by_term, want.by_term)
    assert list(fit("ordinal", nonparallel="x").brant().by_term.index) == ["g"]


def test_brant_refuses_what_it_cannot_test():
    with pytest.raises(lf.DataError, match="three classes"):
        lf.ordinal("hit ~ x", DATA).brant()
    capped = DATA.assign(grade=np.minimum(DATA.grade, np.where(DATA.g == "c", 1, 2)))
    with pytest.raises(lf.DataError, match=r"'1\|2'.*g\[T.c\]"):
        fit("ordinal", data=capped).brant()


@pytest.mark.parametrize("cluster", [None, "site"])
def test_the_robust_test_of_a_wide_factor_is_its_quadratic_form(cluster):
    rng, n = np.random.default_rng(0), 8000
    x, g, site = rng.normal(5, 1, n), rng.integers(100, size=n), rng.integers(2000, size=n)
    data = {"y": x * rng.normal(size=n), "x": x, "g": g, "site": site}
    found = lf.lm("y ~ x + C(g)", data).robust(cluster=cluster)
    values, matrix = found.coef.to_numpy()[2:], found.vcov.to_numpy()[2:, 2:]
    statistic = values @ np.linalg.solve(matrix, values) / 99
    if cluster:  # Hotelling's T-squared allows for the noise in so large a covariance.
        statistic *= 1 - 98 / (len(set(site)) - 1)
    assert_allclose(found.drop1()["statistic"].iloc[1], statistic, rtol=1e-9)


@pytest.mark.parametrize("terms", ["1", "1 + I(0 * x)", "1 | g"])
def test_a_model_without_slopes_has_no_f_test(terms):
    data = {"y": [1, 3, 2, 5, 4, 7], "x": [1, 2, 3, 4, 5, 6], "g": list("aaabbb")}
    with warnings.catch_warnings(action="ignore", category=lf.LinkfitWarning):
        fit = lf.lm(f"y ~ {terms}", data)
    assert "slopes" not in str(fit)
    with pytest.raises(lf.DataError, match="the model has none"):
        fit.f_test()
