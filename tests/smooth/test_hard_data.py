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
