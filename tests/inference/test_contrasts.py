"""Contrasts against identities, for every model. The parity cases compare them with emmeans."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from every_fit import GRADES, MAKERS, fit_of, rows
from numpy.testing import assert_allclose
from parity.datasets import load
from scipy import special, stats

import linkfit as lf
from linkfit.inference.effects import margins
from linkfit.uncertainty import studentized_range
from linkfit.uncertainty.results import chi_square_test
from linkfit.uncertainty.wald import Wald

WITHOUT_G = {
    *("bases", "contrasts", "far", "wide", "trials", "negbin_fixed"),
    *("negbin_poisson", "fractional", "wide_robust", "lasso", "bayes_gaussian", "bayes_negbin"),
    *("mixed_crossed", "mixed_gamma", "mixed_hurdle", "absorbed_alone"),
}
WITH_G = [name for name in MAKERS if "separated" not in name and name not in WITHOUT_G]


@pytest.mark.parametrize("name", WITH_G)
@pytest.mark.parametrize("kind", ["difference", "ratio"])
def test_contrasts_with_the_base_level_are_its_effects(name, kind):
    fit = fit_of(name)
    assert_allclose(fit.contrasts("g", "north", kind), fit.effects("g", kind), 1e-7, 1e-12)


@pytest.mark.parametrize("over", ["data", "balanced"])
@pytest.mark.parametrize(
    "name",
    [
        n
        for n in WITH_G
        if n not in ("no_intercept", "shrunken_factor", "smooth_by", "absorbed_event")
    ],
)
def test_contrasts_of_the_link_are_an_additive_models_coefficients(name, over):
    fit = fit_of(name)
    found, table = fit.contrasts("g", "north", "link", over=over), fit.table()
    expected = table[table.index.get_level_values(-1).str.contains("g[T.", regex=False)]
    assert_allclose(found[: len(expected)], expected[found.columns], 1e-7, 1e-12)
    assert not found["estimate"][len(expected) :].any()  # The zero part does not read g.


@pytest.mark.parametrize("fitter", [lf.ordinal, lf.multinomial])
def test_the_interaction_of_links_is_the_terms_wald_test(fitter):
    fit = fitter("times ~ x + g * C(k)", rows())
    found = fit.contrasts("g", kind="odds_ratio", by="k")
    assert_allclose(found["p_interaction"], fit.test("g:C(k)").p)


@pytest.mark.parametrize("kind", ["difference", "ratio", "odds_ratio"])
def test_curves_of_more_points_than_coefficients_are_compared_on_the_links_scale(kind):
    fit = lf.glm("I(ill == 'case') ~ ns(z, 2) * g + x", rows(), "binomial")
    found = fit.contrasts("z", 2, kind, by="g")
    assert_allclose(found["p_interaction"], fit.test("ns(z, 2):g").p)
    assert ("link's scale" in repr(found)) == (kind != "odds_ratio")


@pytest.mark.parametrize(("name", "by"), [("robust", "k"), ("logistic", "k"), ("ordinal", "k")])
def test_a_model_without_an_interaction_tests_none(name, by):
    found = fit_of(name).contrasts("g", by=by)
    assert found["p_interaction"].isna().all() and "no interaction" in repr(found)


def test_each_setting_of_at_has_its_own_family_and_interaction():
    fit = lf.glm("I(ill == 'case') ~ g * C(k) + x", rows(), "binomial")
    both = fit.contrasts("g", by="k", at={"x": [-1, 1]})
    assert both.index.names == ["k", "x", "g"]
    assert_allclose(both.xs(1, level="x"), fit.contrasts("g", by="k", at={"x": 1}))


def test_a_numbers_grid_is_round():
    assert fit_of("logistic").contrasts("z", 2).index[[0, 4]].tolist() == ["1.2 vs 2", "2.2 vs 2"]
    assert lf.lm("x ~ k", rows()).contrasts("k", 1).index.tolist() == ["0 vs 1", "2 vs 1", "3 vs 1"]


def test_the_table_says_what_it_is():
    fit = fit_of("logistic")
    assert "Marginal ratios" in repr(fit.contrasts("g", kind="ratio").round(2))
    found = fit.contrasts("g", kind="odds_ratio", adjust="holm")
    assert "Conditional odds ratios" in str(found) and "Holm" in found._repr_html_()
    marked = lf.lm("x ~ g", rows().assign(**{"<b>": rows().k})).contrasts("g", by="<b>")
    assert "<b>" not in marked._repr_html_()


def test_a_contrast_is_finite_where_only_the_means_diverge():
    with pytest.warns(lf.LinkfitWarning, match="separation"):
        found = fit_of("separated").contrasts("g", kind="odds_ratio", adjust="none")
    assert found["estimate"].iloc[[0, 2]].tolist() == [0, np.inf]
    assert_allclose(found.iloc[1], fit_of("separated").table(exp=True).loc["g[T.東京]"])


@pytest.mark.parametrize("name", ["logistic", "survey", "multinomial", "hurdle", "bayes"])
@pytest.mark.parametrize("over", ["data", "balanced"])
def test_a_loaded_fit_takes_its_rows_as_data(name, over, tmp_path):
    fit_of(name).save(tmp_path / "fit.json")
    loaded = lf.load(tmp_path / "fit.json")
    with pytest.raises(lf.DataError, match="data="):
        loaded.contrasts("g")
    for method in ("contrasts", "means"):
        found = getattr(loaded, method)("g", over=over, data=rows())
        assert_allclose(found, getattr(fit_of(name), method)("g", over=over), 1e-9)


def test_other_rows_are_averaged_without_their_incomplete_ones():
    fit, new = fit_of("lm"), rows()[:60].drop(columns="amount")
    expected = np.nanmean(fit.predict(new.assign(g="south")))
    assert_allclose(fit.means("g", data=new).loc["south", "estimate"], expected)
    with pytest.warns(lf.LinkfitWarning, match="no column 'times'"):
        fit_of("logistic").effects(data=new.drop(columns="times"))


@pytest.mark.parametrize("kind", ["ratio", "link"])
@pytest.mark.parametrize(
    "fitter", [lf.ordinal, lambda *given: lf.glm(*given, "poisson", exposure="years")]
)
def test_splitting_rows_into_cells_changes_nothing(fitter, kind, monkeypatch):
    fit = fitter("hits ~ ns(z, 2) * g + x", rows())
    expected = fit.contrasts("z", 2, kind)
    monkeypatch.setattr(margins, "_ROWS_PER_CELL", 1)
    assert_allclose(fit.contrasts("z", 2, kind), expected, 1e-8, 1e-12)


@dataclass(frozen=True)
class OwnDegrees(Wald):
    def df_of(self, details):
        return 3 + 5 * np.count_nonzero(details, axis=1)

    def joint_test(self, name, quantities):
        return chi_square_test(name, self.joint_statistic(quantities), len(quantities.value), 4)


def test_every_test_takes_its_degrees_of_freedom_from_the_uncertainty():
    usual = lf.lm("amount ~ g * C(k)", rows())
    fit = type(usual)(replace(usual._fitted, uncertainty=OwnDegrees(usual._fitted.covariance)))
    found, df = fit.contrasts("g", at={"k": 0}), np.array([8, 8, 13])
    assert_allclose(found["p"], stats.studentized_range.sf(abs(found.statistic) * 2**0.5, 3, df))
    half = stats.studentized_range.ppf(0.95, 3, df) / 2**0.5 * found["se"]
    assert_allclose(found["upper"], found["estimate"] + half)
    p = stats.f.sf(usual.test("g:C(k)").statistic, 6, 4)
    assert_allclose(fit.contrasts("g", by="k")["p_interaction"], p)
    assert_allclose([fit.anova(kind)["p"].iloc[-1] for kind in (1, 2, 3)], p)


@pytest.mark.parametrize("k", [3, 200])
@pytest.mark.parametrize("df", [1, 7.5, 400, np.inf])
def test_the_studentized_range_is_scipys(k, df):
    q = np.array([0.5, 3, 5.5, 8])
    expected = stats.studentized_range.sf(q, k, df)
    assert_allclose(studentized_range.survival(q, k, df), expected, 1e-7, 1e-10)
    assert_allclose(stats.studentized_range.sf(studentized_range.quantile(0.9, k, df), k, df), 0.1)


def test_the_range_of_two_is_students_t_far_into_the_tail():
    q, df = np.meshgrid(np.geomspace(0.01, 40, 20), [1, 30, 3000, np.inf])
    assert_allclose(studentized_range.survival(q, 2, df), 2 * special.stdtr(df, -q / 2**0.5), 1e-8)


def test_quantiles_at_many_degrees_of_freedom():
    df = np.geomspace(2, 1e4, 300)
    cut = studentized_range.quantile(0.95, 20, np.append(df, np.nan))
    assert_allclose(studentized_range.survival(cut[:-1], 20, df), 0.05, 1e-6)
    assert np.isnan(cut[-1])


@pytest.mark.parametrize(
    ("name", "given", "says"),
    [
        ("lm", {"kind": "odds_ratio"}, "logit link"),
        ("hurdle", {"kind": "odds_ratio"}, "logit link"),
        ("lm", {"versus": "suoth"}, "'south'"),
        ("lm", {"versus": ["north", "south"]}, "one value"),
        ("lm", {"versus": "north", "adjust": "tukey"}, "holm"),
        ("lm", {"adjust": "sidak"}, "not known"),
        ("lm", {"by": "g"}, "both the variable"),
        ("lm", {"at": {"g": "north"}}, "nothing to compare"),
        ("lm", {"variable": "x"}, "Choose some"),
        ("lm", {"variable": "x", "versus": "low"}, "finite number"),
        ("lm", {"variable": ["g", "x"]}, "no variable"),
        ("lm", {"variable": "x", "at": {"x": range(1500)}}, "the limit is 500,000"),
        ("bayes", {"adjust": "holm"}, "Bayesian fit has none"),
        ("ridge", {"adjust": "tukey"}, "penalised fit has none"),
    ],
)
def test_refusals(name, given, says):
    with pytest.raises(lf.DataError, match=says):
        fit_of(name).contrasts(**{"variable": "g"} | given)


def test_means_still_takes_at_and_over_by_position():
    fit, at = fit_of("ordinal"), {"x": 1}
    assert_allclose(fit.means("g", at, "balanced"), fit.means("g", at=at, over="balanced"))
    assert list(fit.means("g", "k").loc[0].index.unique(0)) == GRADES


def nested_rows():
    """Block 1 has the plots 1 and 2, and block 2 has three. Their sizes differ."""
    data = load("datasets::warpbreaks")[3:].reset_index(drop=True)
    plots = np.repeat(["p1", "p2", "p3", "p4", "p5"], [6, 14, 9, 12, 10])
    within = pd.Series(plots).map({"p1": "a", "p2": "b", "p3": "a", "p4": "b", "p5": "c"})
    return data.assign(plot=plots, within=within, block=np.where(plots < "p3", "b1", "b2"))


@pytest.mark.filterwarnings("ignore:.*aliased")
@pytest.mark.parametrize(
    "terms", ["block / plot", "block / within", "block + plot", "plot + block"]
)
def test_balanced_means_of_a_nested_design_are_means_of_its_cells(terms):
    data = nested_rows()
    fit, cells = lf.lm(f"breaks ~ {terms}", data), data.groupby(["block", "plot"]).breaks
    found = fit.means("block", over="balanced")
    assert_allclose(found["estimate"], cells.mean().groupby("block").mean())
    variance = (1 / cells.size()).groupby("block").sum() / np.array([2, 3]) ** 2
    assert_allclose(found["se"], fit.sigma * np.sqrt(variance))
    difference = fit.contrasts("block", over="balanced").iloc[0]
    assert_allclose(difference["se"], fit.sigma * np.sqrt(variance.sum()))
    inner = "within" if "within" in terms else "plot"
    assert_allclose(fit.means(inner, by="block", over="balanced")["estimate"], cells.mean())
    assert len(fit.contrasts(inner, by="block", over="balanced")) == 1 + 3


@pytest.mark.filterwarnings("ignore:.*aliased")
def test_a_crossed_factor_is_averaged_over_plots_and_then_over_blocks():
    data = nested_rows().assign(side=np.resize(["left", "right"], 51))
    grid = data[["block", "plot"]].drop_duplicates().assign(side="left")
    for fit in (lf.lm("breaks ~ side + block / plot", data), lf.ordinal("tension ~ side", data)):
        expected = np.average(fit.predict(grid), axis=0, weights=[3, 3, 2, 2, 2])
        found = fit.means("side", over="balanced")["estimate"]
        assert_allclose(found[found.index.get_level_values("side") == "left"], expected)
