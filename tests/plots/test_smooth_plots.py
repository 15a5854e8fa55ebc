"""Plots of smooths draw the fit's own curves, and only where there are data."""

import numpy as np
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from smooth_fits import MAKERS, fit_of, rows

import linkfit as lf
from linkfit.present.plots.kinds import KINDS


def rugs(ax):
    return [line.get_xdata() for line in ax.lines if line.get_marker() == "|"]


def test_a_curve_is_the_fits_own_with_its_band_and_a_rug():
    fit = fit_of("logistic")
    (ax,) = fit.plot("smooth").axes
    x, y = ax.lines[-1].get_data()
    curve = fit.smooth("s(x)", {"x": x})
    np.testing.assert_allclose(y, curve["estimate"])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose([band.min(), band.max()], [curve.lower.min(), curve.upper.max()])
    assert np.isin(rugs(ax)[0], rows().x).all()


def test_levels_share_a_panel_and_stop_with_their_rows():
    data = rows().query("g != 'b' or x < 0.5")
    fit = lf.lm("y ~ g + s(x, by=g)", data)
    (ax,) = fit.plot("smooth").axes
    ends = {line.get_label(): max(line.get_xdata()) for line in ax.lines}
    assert ends["b"] < 0.52 and ends["a"] > 0.95 and rugs(ax)[1].max() < 0.5
    assert fit.plot("smooth", "s(x):g[b]").axes[0].get_title("left") == "s(x):g[b]"


def test_a_surface_is_blank_far_from_the_rows():
    (ax,) = lf.lm("y ~ s(x, w)", rows().query("x + w < 1")).plot("smooth").axes
    filled = next(one for one in ax.collections if isinstance(one, ContourSet))
    reach = np.vstack([path.vertices for path in filled.get_paths()]).sum(axis=1).max()
    assert 1 < reach < 1 + 2**0.5 * (1 / 8 + 1 / 40)  # The grid's cells are a fortieth wide.


def test_a_loaded_fit_has_the_same_curves_and_no_rug(tmp_path):
    fit = lf.lm("y ~ s(log(x)) + te(z, w)", rows())
    fit.save(tmp_path / "m.json")
    loaded, own = lf.load(tmp_path / "m.json").plot().axes, fit.plot().axes
    np.testing.assert_allclose(loaded[0].lines[-1].get_data(), own[0].lines[-1].get_data())
    assert len(loaded) == 2 and not rugs(loaded[0])
    low, high = own[0].lines[-1].get_xdata()[[0, -1]]
    assert low - 1e-9 <= rugs(own[0])[0].min() < rugs(own[0])[0].max() <= high + 1e-9


def test_what_cannot_be_drawn_is_refused_with_a_remedy():
    fit = fit_of("lm")
    assert len(fit.plot("smooth", Figure().subplots(), variable="x").axes) == 1
    with pytest.raises(lf.DataError, match="ax= holds one"):
        fit.plot("smooth", Figure().subplots())
    with pytest.raises(lf.DataError, match="Did you mean 'noise'"):
        fit.plot("smooth", "nois")
    with pytest.raises(lf.DataError, match="needs a smooth"):
        lf.lm("y ~ x", rows()).plot("smooth")
    with pytest.raises(lf.DataError, match="more variables than a plot can show"):
        lf.lm("y ~ te(x, z, w, k=3)", rows()).plot("smooth")
    with pytest.raises(lf.DataError, match=r"Use plot\('smooth'\)"):
        fit.plot("forest", keep=["s(x)"])


def test_a_forest_has_no_basis_columns():
    names = [text.get_text() for text in fit_of("lm").plot("forest").axes[0].get_yticklabels()]
    assert names == ["g[T.b]", "g[T.c]", "w"]


@pytest.mark.parametrize("name", sorted(MAKERS.keys() - {"alone", "varying", "lm"}))
def test_every_kind_that_suits_is_drawn(name):
    fit = fit_of(name)
    suited = [kind for kind, own in KINDS.items() if own.suits(fit._fitted)]
    assert "smooth" in suited
    for kind in set(suited) - {"lift"} if name in ("mixed", "surface") else suited:  # y < 0
        assert fit.plot(kind).axes[0].has_data()
