"""Plots of mixed fits draw the fit's own numbers, and say what stands for the random effects."""

import numpy as np
import pandas as pd
import pytest
from every_fit import MAKERS, fit_of, rows
from matplotlib.figure import Figure

import linkfit as lf
from linkfit.present.plots.kinds import KINDS


def note(figure):
    return figure.axes[0].texts[-1].get_text()


def bars(ax):
    return np.array(ax.collections[0].get_segments())[:, :, 0]


def test_a_caterpillar_has_each_level_in_order_with_its_interval():
    own = fit_of("mixed").random["ward"]
    for term, ax in zip(own.modes, fit_of("mixed").plot("random").axes, strict=True):
        modes = own.modes[term].sort_values(ascending=False)
        assert ax.get_title("left") == f"ward: {term}"
        assert [text.get_text() for text in ax.get_yticklabels()] == list(modes.index)
        np.testing.assert_allclose(ax.lines[-1].get_xdata(), modes)
        np.testing.assert_allclose(bars(ax)[:, 1], modes + 1.959964 * own.se[term][modes.index])


def test_a_caterpillar_of_many_levels_is_thinned_and_keeps_its_ends():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(5000), 2)
    fit = lf.lm("y ~ (1 | g)", {"g": g, "y": rng.normal(size=5000)[g] + rng.normal(size=10_000)})
    (ax,), modes = fit.plot("random").axes, fit.random["g"].modes["Intercept"]
    drawn = ax.lines[-1].get_xdata()
    assert len(drawn) < 600 and len(bars(ax)) == 200
    assert (drawn[0], drawn[-1]) == (modes.max(), modes.min())


def test_panels_are_chosen_by_grouping_and_term():
    fit, ax = fit_of("mixed_negbin"), Figure().subplots()
    assert len(fit.plot("random", "ward").axes) == 2
    fit.plot("random", ax, keep=["x"], labels={"ward": "Ward"})
    assert ax.get_title("left") == "Ward: x"
    with pytest.raises(lf.DataError, match="ax= holds one"):
        fit.plot("random", ax)
    with pytest.raises(lf.DataError, match="Did you mean 'ward'"):
        fit.plot("random", "wards")
    with pytest.raises(lf.DataError, match="needs a random term"):
        fit_of("lm").plot("random")


@pytest.mark.parametrize(("random", "words"), [(None, "averaged"), ("zero", "typical")])
def test_effects_are_the_means_and_say_which(random, words):
    fit = fit_of("mixed_logistic")
    for data in (None, rows().drop(columns="ward").head(100)):
        figure = fit.plot("effect", "g", data=data, random=random)
        means = fit.means("g", data=data, random=random)
        np.testing.assert_allclose(bars(figure.axes[0]), means[["lower", "upper"]])
        assert words in note(figure)


def test_ratios_are_the_contrasts():
    for name, kind, words in [
        ("mixed_logistic", "odds_ratio", "within a group"),
        ("mixed_negbin", "ratio", "averaged"),
    ]:
        figure = fit_of(name).plot("effect", "g", versus="north")
        table = fit_of(name).contrasts("g", "north", kind)
        np.testing.assert_allclose(bars(figure.axes[0])[1:], table[["lower", "upper"]])
        assert words in note(figure)


@pytest.mark.parametrize("random", ["fitted", "zero", "average"])
def test_a_roc_curve_is_that_of_the_predictions_asked_for(random):
    fit, data = fit_of("mixed_logistic"), rows()
    auc = lf.metrics.auc(data.cured, fit.predict(random=random), weights=data.times)
    for given in (None, data):
        line = fit.plot("roc", data=given, random=random).axes[0].lines[0]
        assert line.get_label() == f"AUC {auc:.3f}"


def test_new_groups_have_a_calibration_and_no_rootogram():
    fit, new = fit_of("mixed_negbin"), pd.concat([rows(), rows().assign(ward="new")])
    assert fit.plot("calibration", data=new).axes[0].has_data()
    with pytest.raises(lf.DataError, match="did not see"):
        fit.plot("rootogram", data=new)


@pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
@pytest.mark.parametrize("name", [name for name in MAKERS if name.startswith("mixed")])
def test_every_kind_is_drawn_or_refused(name):
    fit = fit_of(name)
    for kind, about in KINDS.items():
        if about.suits(fit._fitted) and not (kind == "lift" and fit.formula.startswith("pain")):
            assert fit.plot(kind).axes[0].has_data()
        else:
            with pytest.raises(lf.DataError, match="needs"):
                fit.plot(kind)
