"""Beta regression beyond the parity cases. All data are simulated."""

import numpy as np
import pytest
from every_fit import fit_of
from numpy.testing import assert_allclose
from scipy import special, stats

import linkfit as lf


def test_scores_and_residuals_are_those_of_the_beta_distribution():
    rng = np.random.default_rng(0)
    y = rng.beta(2, 5, 200)
    fit = lf.beta("y ~ 1", {"y": y})
    a, b, *_ = stats.beta.fit(y, floc=0, fscale=1)
    assert_allclose(fit.coef, [np.log(a / b), np.log(a + b)], 1e-6)
    assert_allclose(fit.residuals(), special.ndtri(stats.beta.cdf(y, a, b)), atol=1e-5)
    assert_allclose(fit.score()["log_loss"], -stats.beta.logpdf(y, a, b).mean())


def test_prediction_intervals_cover_the_draws():
    fit = fit_of("beta")
    limits, draws = fit.interval(kind="prediction"), fit.simulate(50, seed=1)
    inside = draws.ge(limits.lower, axis=0) & draws.le(limits.upper, axis=0)
    assert 0.94 < inside.to_numpy().mean() < 0.96


def test_a_level_whose_shares_are_alike_has_no_precision():
    g = np.arange(60) % 3
    y = np.where(g == 0, 0.3, np.random.default_rng(0).random(60))
    with pytest.raises(lf.ConvergenceError, match="precision has no finite estimate"):
        lf.beta("y ~ C(g) | C(g)", {"y": y, "g": g})
