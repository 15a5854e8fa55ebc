"""Summaries and tables give a smooth one row, and never its basis columns."""

import pytest
from smooth_fits import MAKERS, fit_of, rows

import linkfit as lf


@pytest.mark.parametrize("name", MAKERS)
def test_a_summary_has_the_ordinary_coefficients_and_each_smooth(name):
    fit = fit_of(name)
    summary = fit.summary()
    assert "dditive" in summary.title and summary.title.endswith("by REML")
    listed = [row.label for section in summary.sections for row in section.rows]
    assert listed == list(fit.coef.index.get_level_values(-1))
    assert [row.label for row in summary.smooths.rows] == list(fit.smooths.index)
    for row, (edf, _, p) in zip(summary.smooths.rows, fit.smooths.to_numpy(), strict=True):
        assert float(row.cells[0]) == pytest.approx(edf, abs=0.005)
        assert float(row.cells[2].lstrip("<")) == pytest.approx(p, rel=0.05, abs=1e-300)
    assert dict(summary.statistics)["Total edf"].startswith(f"{fit.edf:.2f}")
    for text in (str(summary), summary._repr_html_(), str(lf.table([fit]))):
        assert (
            ")[1]" not in text and "restricted" not in text and "s(x" in text.replace("te(", "s(")
        )


def test_a_table_has_a_row_per_smooth_with_its_stars_or_p():
    fit, plain = fit_of("lm"), lf.lm("y ~ x + z", rows())
    edf, p = fit.smooths["edf"], fit.smooths["p"]
    table = lf.table({"a": fit, "b": plain}, stars=True, labels={"s(x)": "Dose"}).to_frame()
    assert table.loc["Dose"].tolist() == [f"edf {edf['s(x)']:.2f}***", ""]
    assert list(table.index).index("z") < list(table.index).index("Dose")
    kept = lf.table({"a": fit}, keep=["noise"], stats=[]).to_frame()["a"]
    assert kept.tolist()[:2] == [f"edf {edf['s(noise)']:.2f}", f"(p {p['s(noise)']:#.3g})"]


def test_a_table_of_ratios_keeps_a_curve_for_each_level():
    fit = fit_of("by")
    assert set(fit.smooths.index) < set(lf.table([fit], exp=True).to_frame().index)


def test_pooled_fits_name_their_smooths_and_quote_no_single_test():
    pooled = lf.pool([lf.hurdle("zeros ~ s(x) + g | w", rows()[k::2]) for k in range(2)])
    summary = pooled.summary()
    assert dict(summary.facts)["Smooths"].startswith("s(x);")
    fmi = [float(row.cells[5]) for section in summary.sections for row in section.rows]
    assert fmi == pytest.approx(pooled.table()["fmi"].tolist(), abs=0.005)
    assert lf.table({"a": pooled}).to_frame().loc["count: s(x)", "a"] == "yes"
