"""Smooths on simulated data that strain the basis or the search."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf


def counts(seed, excess, n=800):
    rng = np.random.default_rng(seed)
    x, z = rng.random(n), rng.normal(size=n)
    y = rng.poisson(np.exp(0.6 * np.sin(6 * x) + 0.2 * z) * rng.gamma(2, 0.5, n))
    return pd.DataFrame(
        {"x": x, "z": z, "y": y * (rng.random(n) >= excess), "g": np.arange(n) % 20}
    )


@pytest.mark.parametrize("seed", [0, 2, 6, 9])
def test_theta_does_not_take_over_a_real_zero_part(seed):
    data = counts(seed, 0.3)
    smooth, spline = (lf.zeroinfl(f"y ~ z + {x} | 1", data, "negbin") for x in ("s(x)", "ns(x, 5)"))
    assert_allclose(smooth.coef["zero"], spline.coef["zero"], atol=0.2)


@pytest.mark.parametrize("more", ["", " + (1 | g)"])
def test_a_zero_part_that_vanishes_is_a_limit(more):
    data = counts(1, 0)
    data = data[(data.y > 0) | (data.index % 8 > 0)]
    with pytest.warns(lf.LinkfitWarning, match="no zero inflation"):
        fit = lf.zeroinfl(f"y ~ z + s(x){more} | 1", data, "negbin")
    plain = lf.glm(f"y ~ z + s(x){more}", data, "negbin")
    assert fit.coef["zero", "Intercept"] == -np.inf
    assert_allclose(fit.coef["count"], plain.coef, 1e-3)
    assert_allclose(fit.smooth("s(x)").estimate, plain.smooth("s(x)").estimate, atol=1e-4)


@pytest.mark.parametrize("shape", [(450, 20), (20, 450), (150, 150)])
def test_the_knots_of_a_grid_cover_it(shape):
    x, z = (own.ravel() for own in np.meshgrid(*(np.linspace(0, 1, size) for size in shape)))
    truth = np.sin(5 * x) * np.cos(5 * z)
    y = truth + np.random.default_rng(0).normal(0, 0.1, len(x))
    assert np.std(lf.lm("y ~ s(x, z)", {"x": x, "z": z, "y": y}).predict() - truth) < 0.03


@pytest.mark.parametrize("basis", ["tp", "cr"])
@pytest.mark.parametrize("far", [1e3, 1e4, -1e5, 999_999, 1e7])
def test_one_far_value_leaves_the_rest_of_the_curve(basis, far):
    rng = np.random.default_rng(0)
    truth = np.sin(6 * (x := rng.random(2000)))
    data = {"x": np.append(far, x[1:]), "y": truth + rng.normal(size=2000)}
    assert np.std((lf.lm(f"y ~ s(x, bs='{basis}')", data).predict() - truth)[1:]) < 0.06


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_grouping_that_is_a_fixed_factor_too_is_refused(family):
    with pytest.raises(lf.DataError, match="Keep one of the two"):
        lf.glm("y ~ C(g) + s(x) + (1 | g)", counts(0, 0), family)


def test_a_tiny_response_is_not_taken_for_an_exact_fit():
    data = counts(0, 0)
    fits = (lf.glm(f"I((y + 1) * {unit}) ~ s(x)", data, "gaussian", "log") for unit in (1, 1e-15))
    assert_allclose(*(fit.edf for fit in fits), 1e-3)


def with_first(value, n=1000):
    rng = np.random.default_rng(1)
    x, z = rng.random((2, n))
    truth = np.sin(5 * x) * np.cos(3 * z)
    y = truth + rng.normal(0, 0.3, n)
    return pd.DataFrame({"x": np.append(value, x[1:]), "z": z, "y": y}), truth


@pytest.mark.parametrize("terms", ["te(x, z)", "te(x, z, bs='tp')", "s(x) + s(z) + ti(x, z)"])
@pytest.mark.parametrize("far", [10, 1e3, -1e5, 1e7, 1e37])
def test_one_far_value_leaves_the_rest_of_a_surface(terms, far):
    data, truth = with_first(far)
    assert np.std((lf.lm(f"y ~ {terms}", data).predict() - truth)[1:]) < 0.06


def test_a_surface_is_whole_across_a_gap_that_was_cut(tmp_path):
    data, _ = with_first(1e6)
    fit = lf.lm("y ~ te(x, z)", data)
    assert_allclose(fit.smooth("te(x, z)").x.iloc[[0, -1]], [data.x.min(), 1e6])
    new = pd.DataFrame({"x": [0.5, 1.5, 5e5, 1e6 + 1], "z": 0.3})
    slopes = (fit.predict(new.assign(x=new.x + 1e-4)) - fit.predict(new)) / 1e-4
    found = [fit.effects("x", data=new[k : k + 1]).estimate.iloc[0] for k in range(4)]
    assert_allclose(found, slopes, 1e-2)
    fit.save(tmp_path / "fit.json")
    assert_allclose(lf.load(tmp_path / "fit.json").predict(new), fit.predict(new))


@pytest.mark.parametrize("apart", [1e5, 1e6, 1e8])
def test_two_clusters_have_their_curves_however_far_apart(apart):
    rng = np.random.default_rng(1)
    x, is_later = rng.random(1000), rng.random(1000) < 0.5
    y = np.sin(5 * x) + rng.normal(0, 0.3, 1000)
    fits = (lf.lm("y ~ s(x, bs='cr')", {"x": x + a * is_later, "y": y}) for a in (1e3, apart))
    assert_allclose(*(fit.predict() for fit in fits), atol=1e-3)


@pytest.mark.parametrize("side", [9, 21])
@pytest.mark.parametrize("k", [15, 40])
def test_a_square_grid_has_one_surface_at_any_origin(side, k):
    x, z = np.mgrid[:side, :side].reshape(2, -1) / side
    y = np.sin(5 * x) * np.cos(4 * z) + np.random.default_rng(0).normal(0, 0.3, len(x))
    fits = (lf.lm(f"y ~ s(x, z, k={k})", {"x": x + a, "z": z + a, "y": y}) for a in (0, 0.3))
    assert_allclose(*(fit.predict() for fit in fits), atol=1e-6)


def test_unlike_scales_are_not_taken_for_a_line():
    data, _ = with_first(0.5, 200)
    with pytest.raises(lf.FormulaError, match=r"'z' spreads .* as 'x'.* te\(x, z\)"):
        lf.lm("y ~ s(x, z)", data.assign(z=1e8 * data.z))
    with pytest.raises(lf.FormulaError, match="on a line"):
        lf.lm("y ~ s(x, z)", data.assign(z=3 * data.x + 1))


def test_dates_in_a_smooth_must_become_numbers():
    data = counts(0, 0, 50).assign(date=pd.date_range("2020", periods=50))
    with pytest.raises(lf.DataError, match=r"days since a start\.$"):
        lf.lm("y ~ s(date)", data)


@pytest.mark.parametrize(
    ("response", "family"), [("g", "gaussian"), ("g + x", "gaussian"), ("g + 1", "gamma")]
)
def test_groups_that_leave_no_residual_are_refused(response, family):
    with pytest.raises(lf.DataError, match="by 'g' leave next to no residual"):
        lf.glm(f"I({response}) ~ s(x) + (1 | g)", counts(0, 0, 200), family)


def test_curves_in_both_parts_survive_a_rival_that_has_no_optimum():
    data = counts(2, 0.1, 400)
    both, one = (lf.zeroinfl(f"y ~ z + s(x) | {zero}", data, "negbin") for zero in ("s(x)", "1"))
    assert np.std(both.predict() - one.predict()) < 0.1
