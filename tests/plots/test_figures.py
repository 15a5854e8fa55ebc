"""What every figure promises: plain text, no global state, and a clear refusal."""

import io
import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pytest
from every_fit import fit_of, rows
from matplotlib.figure import Figure
from matplotlib.text import Text

import linkfit as lf
from linkfit.present.plots import style

ALWAYS = {"residuals", "qq", "forest", "effect", "calibration"}
SUITED = {
    "gls": {"lift"},
    "logistic": {"influence", "roc", "pr", "lift"},
    "wide": {"influence", "lift"},
    "tweedie": {"influence", "lift"},
    "multinomial": {"influence", "roc", "pr"},
    "zeroinfl": {"influence", "rootogram", "lift"},
    "shrunken_factor": {"rootogram", "lift"},
    "bayes": {"roc", "pr", "lift"},
}
KINDS = ALWAYS.union(*SUITED.values())


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.parametrize("name", SUITED)
def test_a_kind_is_drawn_or_refused_with_those_that_suit(name):
    fit, suited = fit_of(name), ALWAYS | SUITED[name]
    for kind in suited:
        assert fit.plot(kind).axes[0].has_data()
    for kind in KINDS - suited:
        with pytest.raises(lf.DataError, match="Choose from") as refusal:
            fit.plot(kind)
        offered = str(refusal.value).partition("Choose from")[2]
        assert {other for other in KINDS if f"'{other}'" in offered} == suited


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "rocc"}, "Did you mean 'roc'"),
        ({"kind": "cv"}, "linkfit.path"),
        ({"kind": "effect", "variable": "zz"}, "Did you mean 'z'"),
        ({"kind": "roc", "variable": "x"}, "goes with plot"),
        ({"kind": "influence", "data": {}}, "leave out data="),
        ({"kind": "effect", "ax": ["x"]}, "variable="),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(lf.DataError, match=message):
        fit_of("logistic").plot(**arguments)


def test_a_loaded_fit_draws_on_given_rows_and_says_when_it_needs_them(tmp_path):
    fit_of("firth").save(tmp_path / "model.json")
    loaded = lf.load(tmp_path / "model.json")
    with pytest.raises(lf.DataError, match="data="):
        loaded.plot("roc")
    for kind in ("roc", "calibration", "effect"):
        own = fit_of("firth").plot(kind).axes[0].lines[0].get_xydata()
        np.testing.assert_allclose(
            loaded.plot(kind, data=rows()).axes[0].lines[0].get_xydata(), own
        )


def test_a_given_axes_is_used_and_its_figure_keeps_its_size():
    figure = Figure(figsize=(7, 5))
    left, right = figure.subplots(1, 2)
    assert fit_of("lm").plot("forest", ax=right) is figure
    assert right.has_data()
    assert not left.has_data()
    assert tuple(figure.get_size_inches()) == (7, 5)


def test_plots_leave_rcparams_and_pyplot_alone_and_still_display(tmp_path):
    script = """
import sys, matplotlib, linkfit as lf
before = dict(dict.items(matplotlib.rcParams))
fit = lf.lm("y ~ x", {"y": [1, 3, 2, 5, 4], "x": [1, 2, 3, 4, 5]})
figure = fit.plot("residuals")
assert figure._repr_png_().startswith(b"\\x89PNG")
fit.report(sys.argv[1])
assert dict(dict.items(matplotlib.rcParams)) == before
assert "matplotlib.pyplot" not in sys.modules
matplotlib.use("agg")
figure.show()
assert sys.modules["matplotlib.pyplot"].gcf() is figure
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "r.html"], check=True)


def test_dollars_and_underscores_are_text():
    names = {"low": r"$\no$", "mid": "_child", "high": "_high"}
    data = rows().assign(grade=rows().grade.map(names), g=rows().g.map(lambda g: f"${g[0]}^^$"))
    data = data[data.g.map(str.isascii)].rename(columns={"x": "$x__$"})
    figure = lf.multinomial("grade ~ `$x__$` + g", data).plot("effect")
    with matplotlib.rc_context({"axes.formatter.use_mathtext": True}):
        figure.savefig(io.BytesIO())  # none of these would parse as mathematics
    assert {*names.values(), "$x__$", "$n^^$"} <= set(texts(figure))


@pytest.mark.skipif(not style._fallback_fonts(), reason="no CJK font is installed")
def test_japanese_and_chinese_labels_find_their_glyphs():
    data = rows().rename(columns={"amount": "金額", "g": "地区"})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        lf.lm("金額 ~ 地区", data).plot("effect").savefig(io.BytesIO())


def test_long_labels_are_cut_in_the_middle():
    assert style.label("region[T." + "a" * 90 + "z]", 20) == "region[T.…aaaaaaaaz]"
    assert style.label("東" * 50, 12) == "東東…東東東"
    assert style.label("two\nlines") == r"two\nlines"


def test_the_forest_names_what_has_no_finite_estimate():
    shown = texts(fit_of("separated_base").plot("forest"))
    assert shown.count("diverges →") == 2
    assert shown.count("aliased") == 1


@pytest.mark.parametrize("formula", ["amount ~ 1", "twice ~ x", "I(0 * x + 1) ~ x"])
def test_fits_with_nothing_to_show_still_draw(formula):
    fit = lf.lm(formula, rows())
    for kind in ("residuals", "influence", "forest", "calibration"):
        assert fit.plot(kind).axes[0].has_data()


def test_residuals_with_no_spread_have_no_quantile_plot():
    with pytest.raises(lf.DataError, match="fits 'y' exactly"):
        lf.lm("y ~ x", {"x": [1, 2, 3], "y": [0, 0, 0]}).plot("qq")


@pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
@pytest.mark.parametrize("fitter", [lf.lm, lf.ordinal, lf.multinomial, lf.hurdle])
def test_curves_that_the_fit_does_not_determine_are_drawn_empty(fitter, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    fit = fitter("y ~ x + twin", {"y": rng.integers(0, 3, 80), "x": x, "twin": 2 * x})
    figure = fit.plot("effect", variable="x")
    assert np.isnan(figure.axes[0].lines[0].get_ydata()).all()
    figure.savefig(tmp_path / "effect.png")
    fit.report(tmp_path / "report.html")
    assert "does not determine this effect" in (tmp_path / "report.html").read_text()
