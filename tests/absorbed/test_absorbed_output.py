"""Summaries, tables, plots and the report of fits with absorbed factors or i()."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from every_fit import MAKERS, fit_of, rows
from numpy.testing import assert_allclose
from panels import panel

import linkfit as lf
from linkfit.present.plots.kinds import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
ABSORBED = [name for name in MAKERS if name.startswith("absorbed")]
EVENT = "y ~ x + i(year, treated, ref=2003) | worker + year"


def counts(fit):
    return fit.summary().absorbed.to_frame().astype(int)


def test_the_summary_counts_the_levels_as_pandas_does():
    data = panel(0, kept=0.45)
    fit = lf.glm("count ~ x | worker + firm", data, "poisson")
    found, workers = counts(fit), data.groupby("worker")["count"]
    assert found["levels"].to_dict() == data[["worker", "firm"]].nunique().to_dict()
    assert found.loc["worker", "singletons"] == (workers.size() == 1).sum() > 0
    assert found.loc["worker", "separated"] >= (workers.sum() == 0).sum() > 0
    dummies = pd.get_dummies(data[["worker", "firm"]].astype(str)).to_numpy(float)
    assert found["redundant"].sum() == dummies.shape[1] - np.linalg.matrix_rank(dummies)
    assert f"Singletons of worker: '{workers.size().idxmin()}'" in str(fit)


def test_a_count_that_may_be_short_says_so():
    fit = lf.lm("y ~ x | worker + year + age", panel(1))
    unsure = replace(fit._fitted, absorbed=fit._fitted.absorbed._replace(is_exact=False))
    assert "at least" not in str(fit) and "redundant (at least)" in str(type(fit)(unsure))


def test_only_columns_that_the_factors_explain_are_said_to_be():
    fit = lf.lm("y ~ x + I(2 * x) + age + I(x + market) + treated | worker + year", panel(0))
    assert fit.coef.isna().sum() == 4
    assert "They explain 2 columns: 'age', 'treated'." in str(fit)


def test_a_linear_summary_has_the_within_r2_and_a_centred_r2():
    fit = lf.lm("y ~ x + kind | worker", panel(0))
    assert f"Within R-squared  {fit.within_r2:.4f}" in str(fit)
    assert "about zero" not in str(fit) and "kind = a" in str(fit)
    assert "Within" not in str(lf.lm("y ~ 1 | worker", panel(0)))


def test_each_term_has_its_own_base_level():
    fit = lf.lm("y ~ C(year) + treated + i(year, treated, ref=2003)", panel(0))
    assert dict(fit.summary().facts)["Base levels"] == "year = 2000, year = 2003 in year:treated"


def test_a_table_has_a_row_for_each_factor_however_it_enters():
    sides = [
        "x + year | worker",
        "x | year:market + worker",
        "x + C(year) | market:year",
        "x | year",
    ]
    fits = [lf.lm(f"y ~ {side}", panel(0)) for side in [*sides, "x"]]
    table = lf.table(fits, labels={"worker": "Workers"}).to_frame()
    assert table.loc["Workers"].tolist() == ["yes", "yes", "no", "no", "no"]
    assert table.loc["year × market"].tolist() == ["no", "yes", "yes", "no", "no"]
    assert table.loc["year"].iloc[-1].tolist() == ["no", "no", "yes", "yes", "no"]
    assert table.loc["Within R-squared"].tolist() == [*(f"{f.within_r2:.3f}" for f in fits[:4]), ""]


def drawn(figure):
    """Return the dots of each series, and its bars."""
    ax = figure.axes[0]
    dots = [line.get_xydata() for line in ax.lines[1:]]
    return dots, [np.array([s for s in own.get_segments() if len(s)]) for own in ax.collections]


def test_the_event_plot_shows_the_table_with_the_reference_at_zero():
    fit = lf.lm(EVENT, panel(0)).robust(cluster="worker")
    (dots, reference), (bars,) = drawn(fit.plot("event"))
    table = fit.table().iloc[1:]
    assert dots[:, 0].tolist() == list(range(2000, 2008))
    assert_allclose(np.delete(dots[:, 1], 3), table["estimate"])
    assert_allclose(bars[:, :, 1], table[["lower", "upper"]])
    assert reference.tolist() == [[2003, 0]]


def test_the_event_plot_takes_any_periods_and_several_terms():
    data = panel(0).assign(
        since=lambda d: np.where(d.treated, d.year - 2004, -1000), arm=lambda d: d.worker % 3
    )
    fit = lf.lm("y ~ i(since, ref=-1) + i(kind, x, ref='b') | worker", data)
    assert [t.get_text() for t in fit.plot("event").axes[0].get_xticklabels()] == ["a", "b", "c"]
    (dots, reference), _ = drawn(fit.plot("event", "since"))
    assert dots[:, 0].tolist() == list(range(9)) and reference.tolist() == [[4, 0]]
    arms = lf.lm("y ~ i(year, C(arm), ref=2003) | worker + year", data).plot("event")
    assert [text.get_text() for text in arms.axes[0].get_legend().get_texts()] == ["1", "2"]
    with pytest.raises(lf.DataError, match=r"variable='year'.*'kind:x'"):
        fit.plot("event", "year")
    with pytest.raises(lf.DataError, match=r"needs a term such as i\("):
        fit_of("absorbed").plot("event")


def test_the_event_plot_says_which_periods_lack_a_result():
    data = panel(0).assign(treated=lambda d: 1 * (d.worker == 5))
    ax = lf.lm(EVENT, data).robust(cluster="worker").plot("event").axes[0]
    assert re.search(r"\d with no interval", ax.texts[-1].get_text())


@pytest.mark.parametrize("name", ABSORBED)
def test_every_plot_is_drawn_or_refused_with_a_reason(name):
    refused = {}
    for kind in KINDS:
        try:
            assert fit_of(name).plot(kind).axes[0].has_data()
        except lf.DataError as error:
            refused[kind] = str(error)
    assert not refused.keys() & {"residuals", "qq", "influence", "calibration"}
    assert all(re.search("needs|no coefficient", reason) for reason in refused.values())


def test_an_absorbed_variable_has_no_effect_plot():
    with pytest.raises(lf.DataError, match="'rater' is absorbed"):
        fit_of("absorbed_event").plot("effect", "rater")


def test_the_report_tells_an_event_study_by_its_plot(tmp_path):
    fit = lf.lm(EVENT, panel(0, kept=0.45))
    fit.save(tmp_path / "model.json")
    for one in (fit, lf.load(tmp_path / "model.json")):
        one.report(tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text(encoding="utf-8")
        assert "Across the levels of year" in page and "year × treated" in page
        assert "the 60 levels of worker" in page and "Absorbed factors" in page
        assert not re.search("Where treated is|Singletons of|is left out", page)


def test_a_model_of_levels_alone_has_a_report(tmp_path):
    lf.lm("pain ~ 1 | ward", rows()).report(tmp_path / "page.html")
    assert "the 20 levels of ward" in (tmp_path / "page.html").read_text(encoding="utf-8")
