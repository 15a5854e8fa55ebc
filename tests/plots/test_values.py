"""What is drawn is what the tables say, however many rows or levels there are."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from every_fit import fit_of, rows
from numpy.testing import assert_allclose
from scipy import stats

import linkfit as lf
from linkfit import metrics


def points(ax):
    """Of the markers that no line joins."""
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_linestyle() == "None"])


def named(ax, label):
    return next(line for line in ax.lines if line.get_label() == label)


@cache
def many():
    rng, n = np.random.default_rng(1), 60_000
    x, z, shop = rng.normal(size=n), rng.normal(size=n), rng.integers(0, 200, n)
    y = x + shop / 100 + rng.normal(size=n)
    y[123] = 40
    counts = rng.poisson(np.exp(0.5 * x + 0.2 * z))
    return pd.DataFrame({"x": x, "z": z, "shop": shop, "y": y, "counts": counts})


def test_residuals_of_a_linear_model_are_its_own():
    fit = lf.lm("amount ~ x + holed", rows())
    expected = np.column_stack([fit.predict(), fit.residuals("response")])
    assert_allclose(points(fit.plot("residuals").axes[0]), expected[rows().holed.notna()])


def test_quantiles_of_counted_rows_are_those_of_repeated_rows():
    data = rows().loc[rows().index.repeat(rows().times)]
    counted = points(lf.lm("amount ~ x", rows(), freq="times").plot("qq").axes[0])
    repeated = points(lf.lm("amount ~ x", data).plot("qq").axes[0])
    assert_allclose(stats.norm.cdf(repeated[:, 0]), (np.arange(len(data)) + 0.5) / len(data))
    assert_allclose(np.interp(counted[:, 0], *repeated.T), counted[:, 1], atol=1e-9)


def test_a_table_of_counts_has_normal_quantile_residuals():
    rng = np.random.default_rng(2)
    x = rng.integers(0, 3, 600)
    data = pd.DataFrame({"x": x, "y": 1 * (x + rng.logistic(size=600) > 1)})
    fit = lf.glm("y ~ x", data.value_counts().reset_index(), "binomial", freq="count")
    normal, found = points(fit.plot("qq").axes[0]).T
    assert np.abs(normal - found)[np.abs(normal) < 1.5].max() < 0.2


def test_the_forest_shows_the_tables_ratios():
    fit = fit_of("logistic")
    ax, table = fit.plot("forest").axes[0], fit.table(exp=True).drop("Intercept")
    assert [label.get_text() for label in ax.get_yticklabels()] == list(table.index)
    assert_allclose(points(ax)[:, 0], table["estimate"])
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], table[["lower", "upper"]])


def test_effects_are_average_predictions():
    fit = fit_of("negbin")
    grid, curve = fit.plot("effect", variable="x").axes[0].lines[0].get_data()
    assert_allclose(curve[::6], [fit.predict(rows().assign(x=x)).mean() for x in grid[::6]])
    ax = fit.plot("effect", variable="g").axes[0]
    levels = [label.get_text() for label in ax.get_yticklabels()]
    assert_allclose(points(ax)[:, 0], [fit.predict(rows().assign(g=g)).mean() for g in levels])


def test_each_class_keeps_its_own_curve():
    fit = fit_of("ordinal")
    grid, curve = named(fit.plot("effect", variable="x").axes[0], "high").get_data()
    assert_allclose(curve[-1], fit.predict(rows().assign(x=grid[-1]))[:, 2].mean())


def test_curves_of_a_binary_model_agree_with_the_scores():
    fit = fit_of("logistic")
    y, p, weights = rows().ill == "case", fit.predict(), rows().times
    ax = fit.plot("roc").axes[0]
    line = named(ax, f"AUC {metrics.auc(y, p, weights):.3f}")
    assert_allclose(line.get_xydata(), metrics.roc_curve(y, p, weights)[["fpr", "tpr"]])
    named(
        fit.plot("pr").axes[0], f"Average precision {metrics.average_precision(y, p, weights):.3f}"
    )
    table = metrics.calibration(y, p, weights=weights)
    assert_allclose(points(fit.plot("calibration").axes[0]), table[["predicted", "observed"]])


def test_bands_do_not_depend_on_the_scale_of_survey_weights():
    def bars(scale):
        weights = rows().years * scale
        fit = lf.glm("ill ~ x", rows(), "binomial", event="case", sampling_weights=weights)
        return fit.plot("calibration").axes[0].collections[0].get_segments()

    assert_allclose(bars(1), bars(1000))


def test_lift_ranks_by_rate():
    data = rows()
    fit = lf.glm("count ~ x", data, "poisson", exposure="years")
    table = metrics.lift(data["count"], fit.predict(), exposure=data.years)
    ax = fit.plot("lift").axes[0]
    assert_allclose(named(ax, "Observed").get_ydata(), table["observed"])
    middles = np.array(ax.collections[0].get_segments())[..., 1].mean(axis=1)
    assert_allclose(middles, table["observed"])


@pytest.mark.parametrize("size", [500, 60_000])
def test_the_rootogram_sets_counts_against_their_probabilities(size):
    data = many()[:size]
    fit = lf.glm("counts ~ x + z", data, "poisson")
    ax = fit.plot("rootogram").axes[0]
    counts, roots = named(ax, "Expected").get_data()
    expected = stats.poisson.pmf(counts[:-1, None], fit.predict()).sum(axis=1)
    assert_allclose(roots**2, [*expected, size - expected.sum()], rtol=2e-4)
    heights = np.array([bar.get_height() for bar in ax.containers[0]])
    assert_allclose(heights**2, np.bincount(np.minimum(data.counts, int(counts[-1]))))


def test_many_rows_are_thinned_but_keep_their_extremes():
    fit = lf.lm("y ~ x + C(shop)", many())
    residuals = fit.residuals("response")
    drawn = points(fit.plot("residuals").axes[0])
    assert len(drawn) < 3200
    assert_allclose([drawn[:, 1].min(), drawn[:, 1].max()], [residuals.min(), residuals.max()])
    drawn = points(fit.plot("qq").axes[0])
    assert len(drawn) <= 1501
    assert_allclose(drawn[:, 1].max(), residuals.max() / fit.sigma)
    assert fit.plot("influence").axes[0].texts[0].get_text() == "row 123"


def test_many_levels_are_ranked_and_do_not_crowd_out_other_terms():
    fit = lf.lm("y ~ z + C(shop)", many())
    names = [label.get_text() for label in fit.plot("forest").axes[0].get_yticklabels()]
    assert len(names) == 24
    assert names[0] == "z"
    ax = fit.plot("effect", variable="shop").axes[0]
    assert len(points(ax)) == 200
    assert f"shop[T.{ax.get_yticklabels()[0].get_text()}]" == fit.coef.filter(like="shop").idxmax()


def test_a_curve_over_many_rows_is_close_to_the_exact_average():
    fit = lf.glm("counts ~ x + z", many(), "poisson")
    grid, curve = fit.plot("effect", variable="x").axes[0].lines[0].get_data()
    assert_allclose(curve[-1], fit.predict(many().assign(x=grid[-1])).mean(), rtol=5e-3)


def test_a_path_shows_its_coefficients_and_its_chosen_penalties():
    path = lf.path("amount ~ x + z + g", rows(), lambdas=[1, 0.3, 0.1, 0], cv=3, seed=0)
    assert_allclose(named(path.plot("path").axes[0], "x").get_ydata(), path.coefs["x"])
    figure = path.plot("cv")
    figure.draw_without_rendering()
    assert_allclose(figure.axes[0].lines[0].get_ydata(), path.cv_mean)
    assert named(figure.axes[0], "lambda_min").get_xdata()[0] == path.lambda_min


def test_a_tweedie_of_power_two_has_the_quantile_plot_of_the_gamma_that_it_is():
    tweedie, gamma = (
        points(lf.glm("amount ~ x", rows(), family, "log").plot("qq").axes[0])
        for family in (lf.Tweedie(2), "gamma")
    )
    assert_allclose(tweedie, gamma, atol=1e-6)


def test_the_forest_draws_the_chosen_terms_in_order():
    fit = fit_of("logistic")
    labels = {"g": "Region", "x": "Dose"}
    ax = fit.plot("forest", keep=["g", "x"], labels=labels).axes[0]
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names == ["Region: south", "Region: 東京", "Dose"]
    assert_allclose(points(ax)[:, 0], np.exp(fit.coef[["g[T.south]", "g[T.東京]", "x"]]))


def test_the_forest_keeps_a_long_names_level_and_no_spline_as_a_ratio():
    fit = lf.glm("count ~ ns(x, 2) + cut(z, c(0, 2, 3, 4, 10))", rows(), "poisson")
    names = [label.get_text() for label in fit.plot("forest").axes[0].get_yticklabels()]
    assert names == ["z: (2,3]", "z: (3,4]", "z: (4,10]"]
    ax = fit.plot("forest", keep="x").axes[0]
    assert_allclose(points(ax)[:, 0], fit.coef.filter(like="ns("))


@pytest.mark.parametrize("column", ["k", "z", "holed"])
def test_calibration_by_a_column_is_actual_against_expected(column):
    fit = lf.glm("count ~ x", rows(), "poisson", exposure="years", freq="times")
    ax, bars = fit.plot("calibration", variable=column).axes
    table = fit.actual_expected(by=column)
    assert_allclose(named(ax, "Observed").get_ydata(), table.actual / table.exposure)
    assert_allclose(named(ax, "Predicted").get_ydata(), table.expected / table.exposure)
    assert_allclose([bar.get_height() for bar in bars.patches], table.exposure)


def test_zeros_have_their_own_bar_among_wide_ones():
    data = rows().assign(days=rows().zeros * 9 + (rows().k == 1))
    fit = lf.glm("days ~ x", data, "negbin")
    ax = fit.plot("rootogram").axes[0]
    heights = np.array([bar.get_height() for bar in ax.containers[0]]) ** 2
    assert "bars of" in ax.get_xlabel()
    assert_allclose([heights[0], heights.sum()], [(data.days == 0).sum(), len(data)])
    zero = ax.containers[0][0]
    expected = stats.nbinom.pmf(0, fit.theta, fit.theta / (fit.theta + fit.predict())).sum()
    assert_allclose((zero.get_y() + zero.get_height()) ** 2, expected)


def test_an_interaction_plot_shows_each_groups_means():
    fit = lf.glm("count ~ g * C(k) + x", rows(), "poisson")
    ax, table = fit.plot("effect", "g", by="k").axes[0], fit.means("g", by="k")
    for group in range(4):
        assert_allclose(named(ax, str(group)).get_ydata(), table.loc[group, "estimate"])


@pytest.mark.parametrize(
    ("family", "response", "kind"),
    [
        ("binomial", "I(hits > 2)", "odds_ratio"),
        ("poisson", "count", "ratio"),
        ("gaussian", "amount", "difference"),
    ],
)
def test_a_curve_against_one_value_shows_its_contrasts(family, response, kind):
    fit = lf.glm(f"{response} ~ ns(z, 3) + x", rows(), family)
    ax = fit.plot("effect", variable="z", versus=2).axes[0]
    z, drawn = ax.lines[0].get_data()
    assert_allclose(drawn[z != 2], fit.contrasts("z", 2, kind, at={"z": z})["estimate"])
    assert drawn[z == 2] == (kind != "difference")
    assert ax.get_yscale() == ("linear" if kind == "difference" else "log")


def test_each_class_has_a_panel_of_groups():
    fit = fit_of("ordinal")
    figure, table = fit.plot("effect", "g", by="k"), fit.means("g", by="k")
    for grade, ax in zip(["low", "mid", "high"], figure.axes, strict=True):
        assert_allclose(named(ax, "k = 2").get_ydata(), table["estimate"].xs((2, grade)))


@pytest.mark.parametrize(
    ("kind", "given", "says"),
    [
        ("effect", {"by": "g"}, "Give variable="),
        ("effect", {"variable": "x", "by": "site"}, "100 values"),
        ("effect", {"variable": "g", "by": "g"}, "other than 'g'"),
        ("effect", {"variable": "g", "versus": "east"}, "'east'"),
        ("forest", {"versus": 1}, "goes with plot"),
    ],
)
def test_comparisons_that_cannot_be_drawn(kind, given, says):
    with pytest.raises(lf.DataError, match=says):
        fit_of("logistic").plot(kind, **given)
