"""Each marginal likelihood against direct computation, and its derivatives against differences."""

from dataclasses import replace

import numpy as np
import pytest
from grouped import dense_loglik, fixed_columns, grouped, random_columns
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import linkfit as lf
from linkfit.threads import numerics

TWO = "x + (x | g) + (1 | h)"
FITS = {
    "reml": lambda d, terms: lf.lm(f"y ~ {terms}", d, weights="w"),
    "ml": lambda d, terms: lf.lm(f"y ~ {terms}", d, reml=False),
    "logit": lambda d, terms, **k: lf.glm(f"event ~ {terms}", d, "binomial", **k),
    "cloglog": lambda d, terms, **k: lf.glm(f"event ~ {terms}", d, "binomial", "cloglog", **k),
    "poisson": lambda d, terms, **k: lf.glm(f"count ~ {terms}", d, "poisson", exposure="w", **k),
    "negbin": lambda d, terms, **k: lf.glm(f"spread ~ {terms}", d, "negbin", **k),
    "gamma": lambda d, terms, **k: lf.glm(f"amount ~ {terms}", d, "gamma", "log", weights="w", **k),
    "tweedie": lambda d, terms, **k: lf.glm(f"cost ~ {terms}", d, "tweedie", **k),
    "ordinal": lambda d, terms, **k: lf.ordinal(f"grade ~ {terms}", d, **k),
    "beta": lambda d, terms, **k: lf.beta(f"share ~ {terms} | x", d, **k),
    "zeroinfl": lambda d, terms, **k: lf.zeroinfl(f"inflated ~ {terms} | x", d, **k),
    "hurdle": lambda d, terms, **k: lf.hurdle(f"inflated ~ x | {terms}", d, **k),
}


def beside_the_optimum(fit):
    """Return the criterion as a function of its parameters, and a point that is not stationary."""
    optimum = fit._fitted.training.mixed[1].optimum
    params = optimum.final.params
    params = params + np.random.default_rng(0).uniform(0.05, 0.15, len(params))
    return lambda at: optimum.point_at(optimum.final.parameters, at), params


def differences(function, at, size=1e-4):
    steps = size * np.eye(len(at))
    return np.array([(function(at + step) - function(at - step)) / (2 * size) for step in steps])


def assert_exact_gradient(fit):
    point_at, params = beside_the_optimum(fit)
    with numerics():
        expected = differences(lambda at: point_at(at).value, params)
        assert_allclose(point_at(params).gradient, expected, rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize("name", FITS)
def test_gradient_with_slopes_and_crossed_groupings(name):
    assert_exact_gradient(FITS[name](grouped(groups=14), TWO))


@pytest.mark.parametrize("name", list(FITS)[2:])
def test_gradient_of_a_rule_that_is_far_from_exact(name):
    assert_exact_gradient(FITS[name](grouped(groups=14), "x + (0 + x | g)", quadrature=2))


def test_gradient_with_effects_in_both_parts():
    assert_exact_gradient(lf.hurdle("inflated ~ x + (1 | g) | x + (1 | h)", grouped()))


@pytest.mark.parametrize("name", ["logit", "negbin", "gamma", "tweedie", "ordinal"])
def test_louis_identity_gives_the_hessian(name):
    point_at, params = beside_the_optimum(FITS[name](grouped(), "x + (1 | g)"))
    point = replace(point_at(params), points=41)
    with numerics():
        expected = differences(lambda at: replace(point, params=at).gradient, params)
        assert_allclose(point.curvature, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("reml", [True, False])
def test_a_linear_fit_is_generalised_least_squares(reml):
    data = grouped()
    fit = lf.lm(f"y ~ {TWO}", data, reml=reml, weights="w", offset="z")
    z, effects = random_columns(fit, data)
    covariance = z @ effects @ z.T + np.diag(fit.sigma**2 / data.w)
    x = fixed_columns(data)
    loglik, coef = dense_loglik(x, data.y - data.z, covariance, reml)
    assert fit.loglik == pytest.approx(loglik, rel=1e-10)
    assert_allclose(fit.coef, coef, rtol=1e-8)
    assert_allclose(fit.vcov, np.linalg.inv(x.T @ np.linalg.solve(covariance, x)), rtol=1e-8)


class OwnInverseGaussian(lf.Family):
    name, default_link, support = "own", "log", lf.Support(0, np.inf, closed=False)

    def variance(self, mu):
        return mu**3

    def unit_deviance(self, y, mu):
        return (y - mu) ** 2 / (y * mu**2)

    def saturated_loglik(self, y, weights, dispersion):
        return -np.log(2 * np.pi * y**3 * dispersion / weights) / 2


def inverse_gaussian(y, mu, dispersion):
    return stats.invgauss.logpdf(y, mu * dispersion, scale=1 / dispersion)


@pytest.mark.parametrize(
    ("family", "log_density"),
    [
        ("inverse_gaussian", inverse_gaussian),
        (OwnInverseGaussian(), inverse_gaussian),
        ("gaussian", lambda y, mu, dispersion: stats.norm.logpdf(y, mu, np.sqrt(dispersion))),
    ],
)
def test_the_fit_maximises_the_integral_taken_on_a_grid(family, log_density):
    data, u = grouped(groups=12), np.linspace(-7, 7, 561)[:, None]
    data["amount"] = data.amount**0.3 * 10
    fit = lf.glm("amount ~ x + (1 | g)", data, family, "log", weights="w")
    y, x, w, starts = *data[["amount", "x", "w"]].to_numpy().T, np.unique(data.g, True)[1]

    def loglik(at):
        rows = log_density(y, np.exp(at[0] + at[1] * x + at[2] * u), np.exp(at[3]) / w)
        joint = np.add.reduceat(rows, starts, axis=1) + stats.norm.logpdf(u)
        return special.logsumexp(joint, axis=0, b=0.025).sum()

    estimate = np.array([*fit.coef, fit.random["g"].sd.iloc[0], np.log(fit.dispersion)])
    assert fit.loglik == pytest.approx(loglik(estimate), abs=1e-5)
    hessian = differences(lambda at: differences(loglik, at), estimate)
    errors = np.sqrt(np.linalg.inv(-hessian).diagonal())
    assert_allclose(differences(loglik, estimate) * errors, 0, atol=1e-3)
    assert_allclose(fit.se, errors[:2], rtol=1e-3)


def test_laplace_is_the_normal_approximation_at_the_modes():
    data = grouped(groups=12)
    fit = lf.glm(f"count ~ {TWO}", data, "poisson")
    z, effects = random_columns(fit, data)
    sizes, axes = np.linalg.eigh(effects)
    z, y = z @ axes * np.sqrt(sizes.clip(0)), data["count"].to_numpy()
    eta = fixed_columns(data) @ fit.coef.to_numpy()

    def hessian(u):
        return z.T * np.exp(eta + z @ u) @ z + np.eye(len(u))

    u = optimize.root(lambda u: u - (y - np.exp(eta + z @ u)) @ z, 0 * sizes, jac=hessian).x
    joint = stats.poisson.logpmf(y, np.exp(eta + z @ u)).sum() - u @ u / 2
    assert fit.loglik == pytest.approx(joint - np.linalg.slogdet(hessian(u))[1] / 2, abs=1e-6)
    assert_allclose(fit.predict(), np.exp(eta + z @ u), rtol=1e-6)
