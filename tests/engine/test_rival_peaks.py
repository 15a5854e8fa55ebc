"""A family and link whose likelihood is not concave get its highest peak, in any units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.families.family import FAMILIES
from linkfit.families.links import LINKS
from linkfit.likelihoods.glm import GLM


@pytest.mark.parametrize(
    ("family", "concave", "others"),
    [
        ("gaussian", "identity", "log sqrt"),
        ("binomial", "logit probit cloglog log identity", "cauchit"),
        ("poisson", "log identity sqrt", "inverse"),
        ("gamma", "log inverse", "identity sqrt"),
        ("inverse_gaussian", "inverse inverse_squared", "log identity"),
    ],
)
def test_concave_pairs_are_those_of_the_algebra(family, concave, others):
    assert all(GLM(FAMILIES[family], LINKS[link]).concave for link in concave.split())
    assert not any(GLM(FAMILIES[family], LINKS[link]).concave for link in others.split())


@pytest.mark.parametrize(("family", "bend"), [("gaussian", 3), ("inverse_gaussian", -2)])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_no_slope_on_a_grid_fits_better(family, bend, unit):
    """A V shape can be fitted by either arm. Given the slope, the intercept has a closed form."""
    slopes, rugged = np.linspace(-3, 3, 601)[:, None], 0
    for seed in range(20):
        x, noise = np.linspace(-2, 2, 21), np.random.default_rng(seed).normal(size=21)
        y, shape = unit * np.exp(bend * abs(x) + 0.3 * noise), np.exp(slopes * x)
        weights = shape**2 if family == "gaussian" else 1 / shape
        mu = shape * np.average(y / shape, axis=1, weights=weights)[:, None]
        profile = FAMILIES[family].unit_deviance(y, mu).sum(axis=1)
        rugged += np.sum(np.diff(np.sign(np.diff(profile))) > 0) > 1
        fit = lf.glm("y ~ x", pd.DataFrame({"x": x, "y": y}), family, "log")
        assert fit.deviance <= profile.min() * (1 + 1e-9)
    assert rugged >= 3


def test_the_peak_does_not_depend_on_the_units():
    for seed in range(10):
        x, z, noise = np.random.default_rng(seed).normal(size=(3, 30))
        data = pd.DataFrame({"x": x, "z": z, "y": np.exp(0.3 * x + noise)})
        fits = [lf.glm(f"I(y * {unit}) ~ x + z", data, "gamma", "identity") for unit in (1, 1e6)]
        assert_allclose(fits[0].coef * 1e6, fits[1].coef, rtol=1e-6)


@pytest.mark.parametrize("seed", [134, 225])
def test_a_peak_inside_does_not_hide_a_higher_edge(seed):
    """Here a random start finds a peak, and the usual one a higher point on the edge."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, 15))
    y = np.round(np.exp(1 + 1.5 * rng.normal(size=15))) * (rng.random(15) > 0.15)
    with pytest.raises(lf.ConvergenceError, match="edge"):
        lf.glm("y ~ x + z", {"x": x, "z": z, "y": y}, lf.NegativeBinomial(1), "identity")
