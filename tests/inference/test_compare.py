import numpy as np
import pytest
from inference.from_r import DATA, R, fit
from numpy.testing import assert_allclose
from rich.cells import cell_len
from scipy import stats

import linkfit as lf


def test_poisson_is_on_the_boundary_of_negbin():
    test = lf.compare(lf.glm("count ~ x + g", DATA, "poisson"), fit("negbin"))
    want = R["boundary"][0]
    assert_allclose([test.statistic, test.df, test.p], [want, 1, stats.chi2.sf(want, 1) / 2], 1e-6)
    test = lf.compare(fit("zeroinfl", "x"), fit("zinb"))
    assert_allclose(test.p, stats.chi2.sf(test.statistic, [2, 3]).mean())
    test = lf.compare(lf.glm("count ~ x + g", DATA, lf.NegativeBinomial(1)), fit("negbin"))
    assert_allclose(test.p, stats.chi2.sf(test.statistic, 1))


def test_nesting_is_of_spans_not_names():
    assert lf.compare(fit("lm", "x"), fit("lm", "bs(x, df=5)")).df[0] == 4
    assert lf.compare(fit("ordinal", "year"), fit("ordinal", "C(year)")).df == 2
    assert lf.compare(fit("multinomial", "x", base=2), fit("multinomial")).df == 4
    held = lf.compare(fit("lm", "g + offset(x)"), fit("lm"))
    assert_allclose(held.p, fit("lm").test("x = 1").p)
    freed = lf.compare(fit("ordinal"), fit("ordinal", nonparallel="x"))
    assert_allclose(freed.statistic, R["nonparallel"], 1e-5)


def test_tweedie_fits_meet_at_the_larger_ones_power():
    data = DATA.assign(paid=DATA["count"] * DATA.cost)
    small, big = (lf.glm(f"paid ~ {terms}", data, "tweedie") for terms in ("x", "x + g"))
    assert_allclose(lf.compare(small, big).statistic, big.anova().statistic["g"], 1e-7)


@pytest.mark.parametrize(
    ("small", "big", "words"),
    [
        (lambda: fit("lm", "z"), "lm", "'z'"),
        (lambda: fit("lm", "x + g + z"), "lm", "smaller model first"),
        (lambda: fit("lm", "x", DATA.assign(x=DATA.x + (DATA.index == 0))), "lm", "not nested"),
        (lambda: fit("lm", "g + x"), "lm", "same model"),
        (lambda: fit("lm", "x", DATA[1:]), "lm", "different rows"),
        (lambda: fit("lm", "x", DATA[::-1]), "lm", "order"),
        (lambda: lf.lm("cost ~ x", DATA), "lm", "different responses"),
        (lambda: fit("lm", "x", weights="w"), "lm", "weights"),
        (lambda: fit("lm", "x", freq="year"), "lm", "freq"),
        (lambda: fit("lm", "x", offset="z"), "lm", "offsets"),
        (lambda: fit("lm", "x", sigma=np.diag(DATA.w)), "lm", "sigma"),
        (lambda: fit("lm", "x").robust(), "lm", "Wald"),
        (lambda: fit("trials", "x", link="probit"), "trials", "probit"),
        (lambda: fit("hurdle", "x"), "zeroinfl", "hurdle"),
        (lambda: fit("zinb", "1"), "zeroinfl", "negbin"),
        (lambda: fit("ordinal", "x", nonparallel="x"), "ordinal", "not nested"),
        (lambda: fit("firth", "scale(x)"), "firth", "by name"),
        (lambda: lf.glm("hit ~ x", DATA, "binomial"), "firth", "Firth"),
        (lambda: "y ~ x", "lm", "not a fit"),
    ],
)
def test_what_cannot_be_compared(small, big, words):
    with pytest.raises(lf.DataError, match=words):
        lf.compare(small(), fit(big))


def test_loaded_fits_keep_their_wald_tests_but_cannot_be_compared(tmp_path):
    model = fit("lm").robust(cluster=["firm", "year", "hit"])
    model.save(tmp_path / "robust.json")
    fit("lm").save(tmp_path / "plain.json")
    assert_allclose(lf.load(tmp_path / "robust.json").estimate("x + 1"), model.estimate("x + 1"))
    loaded = lf.load(tmp_path / "plain.json")
    assert_allclose(loaded.anova(), fit("lm").anova())
    with pytest.raises(lf.DataError, match="saved model"):
        lf.compare(fit("lm", "x"), loaded)


def test_rank():
    models = {"quasi": lf.glm("count ~ x", DATA, "quasipoisson")}
    models |= {name: fit(name) for name in ("hurdle", "negbin", "zinb")}
    table = lf.rank(models)
    assert table.index[-1] == "quasi" and table.aic[:3].is_monotonic_increasing
    assert_allclose(table[["aic", "bic"]], [(models[k].aic, models[k].bic) for k in table.index])
    assert_allclose([table.weight.sum(), table.delta_aic.iloc[0]], [1, 0])
    assert len(lf.rank({"ols": fit("lm"), "gls": fit("lm", sigma=np.diag(DATA.w))})) == 2
    with pytest.raises(lf.DataError, match="'a' and 'b' have different responses"):
        lf.rank({"a": fit("lm"), "b": fit("gamma")})
    with pytest.raises(lf.DataError, match="by name"):
        lf.rank([fit("lm")])
    with pytest.raises(lf.DataError, match="No model has an AIC"):
        lf.rank({"quasi": models["quasi"], "ridge": lf.glm("count ~ x", DATA, "poisson", ridge=1)})


def test_side_by_side_aligns_and_escapes():
    data = DATA.assign(g=DATA.g.map({"a": "0a", "b": "東京\n", "c": "<i>&_%\\"}))
    model = fit("lm", data=data)
    table = lf.table({"模型": fit("lm", "x"), "<b>": model})
    lines = str(table).splitlines()
    assert {cell_len(line) for line in lines[:-1]} == {len(lines[1])}
    assert f"{model.coef['x']:.4f}" in lines[4] and f"({model.se['x']:.4f}"[:-1] in lines[5]
    assert "&lt;i&gt;&amp;" in table.to_html() and "<b>" not in table.to_html()
    assert r"\textless{}i\textgreater{}\&\_\%\textbackslash{}" in table.to_latex()
    ratios = lf.table({"zeros": fit("zinb"), "counts": fit("negbin")}, exp=True)
    assert "zero: z" in str(ratios) and "95% intervals" in str(ratios)


@pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("count", {"family": "tweedie", "sampling_weights": "w"}),
        ("count", {"family": "negbin", "sampling_weights": "w"}),
        ("I(count + 0.5)", {"family": "negbin"}),
        ("I(count + 0.5)", {"family": "poisson", "ridge": 0.1}),
    ],
)
def test_a_pseudo_likelihood_gives_no_criterion_and_no_error_of_theta(response, options):
    model = lf.glm(f"{response} ~ x", DATA, **options)
    assert np.isnan([model.loglik, model.aic, model.bic]).all()
    assert model.theta_se is None or (np.isfinite(model.theta) and np.isnan(model.theta_se))
    assert "(se " not in str(model)
    with pytest.raises(lf.DataError, match="needs a likelihood"):
        model.pseudo_r2()
