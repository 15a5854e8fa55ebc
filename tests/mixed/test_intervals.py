"""Prediction errors against Henderson's equations, averages against integrals, and profiles."""

import numpy as np
import pandas as pd
import pytest
from grouped import dense_loglik, fixed_columns, grouped, random_columns
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import linkfit as lf

CUTOFF = stats.chi2.ppf(0.95, 1)


def test_prediction_errors_are_those_of_hendersons_equations():
    """They add what the variances' own errors do to the modes, which is small in many groups."""
    rng, rows = np.random.default_rng(0), np.arange(900)
    data = pd.DataFrame({"g": rows // 6, "h": rows // 12 + rng.integers(3, size=900)})
    data["x"] = rng.normal(size=900)
    data["y"] = rng.normal(size=150)[data.g] + rng.normal(size=150)[data.g] * data.x
    data["y"] += rng.normal(size=77)[data.h] + rng.normal(size=900)
    fit = lf.lm("y ~ x + (x | g) + (1 | h)", data)
    # The last three rows join levels that share no row, nor any entry of the sparse factor.
    new = pd.concat([data[::300], pd.DataFrame({"g": [0, 140, 70], "h": [60, 3, 9], "x": 1.5})])
    z, effects = random_columns(fit, data)
    both = np.hstack([fixed_columns(data), z])
    precision = both.T @ both / fit.sigma**2
    precision[2:, 2:] += np.linalg.inv(effects)
    wanted = np.hstack([fixed_columns(new), random_columns(fit, new)[0]])
    weights = np.linalg.solve(precision, wanted.T).T
    found, known = fit.interval(new), np.vecdot(weights, wanted)
    assert_allclose(found.estimate, weights @ both.T @ data.y / fit.sigma**2, rtol=1e-7)
    assert ((found.se**2 > known) & (found.se**2 < 1.08 * known)).all()

    slopes = fit._fitted.random.slopes.value
    slopes.modes[:, len(slopes.covariance[0]) :] = 0  # This takes the variances as known.
    assert_allclose(fit.interval(new).se ** 2, known, rtol=1e-7)


def test_a_new_groups_prediction_has_all_three_variances():
    data = grouped()
    fit, new = lf.lm("y ~ x + (x | g)", data), pd.DataFrame({"x": [-1.0, 2.0]})
    x, found = fixed_columns(new), fit.interval(new, "prediction", random="average")
    variance = np.vecdot(x @ (fit.vcov + fit.random["g"].cov).to_numpy(), x) + fit.sigma**2
    t = (found.upper - found.estimate) / np.sqrt(variance)
    assert ((t > stats.norm.ppf(0.975)) & (t < stats.t.ppf(0.975, 23))).all()


def averaged(function, deviation):
    def integrand(u):
        return function(deviation * u) * stats.norm.pdf(u)

    return integrate.quad_vec(integrand, -12, 12, epsabs=1e-13, epsrel=1e-12)[0]


@pytest.mark.parametrize(
    ("response", "family", "link", "mean"),
    [
        ("event", "binomial", "logit", special.expit),
        ("event", "binomial", "probit", special.ndtr),
        ("event", "binomial", "cloglog", lambda eta: -np.expm1(-np.exp(eta))),
        ("count", "poisson", "log", np.exp),
    ],
)
def test_averaged_predictions_are_integrals(response, family, link, mean):
    fit = lf.glm(f"{response} ~ x + (x | g) + (1 | h)", grouped(), family, link)
    new = pd.DataFrame({"x": [-3.0, 0.0, 1.0, 4.0], "g": 2, "h": 99})
    x, of_h = fixed_columns(new), fit.random["h"].sd.iloc[0]
    eta, of_g = x @ fit.coef.to_numpy(), np.vecdot(x @ fit.random["g"].cov.to_numpy(), x)
    expected = averaged(lambda b: mean(eta + b), np.sqrt(of_g + of_h**2))
    assert_allclose(fit.predict(new, random="average"), expected, rtol=1e-7)
    eta = eta + x @ fit.random["g"].modes.iloc[2].to_numpy()
    expected = averaged(lambda b: mean(eta + b), of_h)
    assert_allclose(fit.predict(new, unseen="average"), expected, rtol=1e-7)


def test_averaged_classes_and_two_parts_are_integrals():
    data = grouped()
    fit = lf.ordinal("grade ~ x + (1 | g)", data)
    bounds = fit.coef.to_numpy()[1:] - fit.coef["x"] * data.x[0]
    below = averaged(lambda b: special.expit(bounds - b), fit.random["g"].sd.iloc[0])
    assert_allclose(fit.predict(data[:1], random="average")[0], np.diff([0, *below, 1]), rtol=1e-7)

    fit = lf.hurdle("count ~ x + (1 | g) | x + (1 | g)", data)
    count, zero = fit.coef.to_numpy().reshape(2, 2) @ [1, data.x[0]]
    sd = {name: own.sd.iloc[0] for name, own in fit.random.items()}
    positive = averaged(lambda b: 1 / special.exprel(-np.exp(count + b)), sd["g"])
    expected = positive * averaged(lambda b: special.expit(zero + b), sd["zero: g"])
    assert fit.predict(data[:1], random="average")[0] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("reml", [True, False])
def test_profile_limits_are_where_a_dense_profile_meets_the_cutoff(reml):
    data = grouped(groups=10)
    data["y"] += np.random.default_rng(0).normal(size=10)[data.g] * (1 + data.x / 2)
    fit, x = lf.lm("y ~ x + (x | g)", data, reml=reml), fixed_columns(data)
    same, table = np.equal.outer(*[data.g.to_numpy()] * 2), fit.components(ci="profile")

    def loss(free, j, value):
        first, second, corr, sigma = np.insert(free, j, value)
        cov = np.outer([first, second], [first, second]) * [[1, corr], [corr, 1]]
        return -dense_loglik(x, data.y, same * (x @ cov @ x.T) + sigma**2 * np.eye(len(x)), reml)[0]

    for j, limits in enumerate(table[["lower", "upper"]].to_numpy()):
        bounds = np.delete([(0, 9), (0, 9), (-1, 1), (0.1, 9)], j, axis=0)
        for limit in limits[np.abs(limits) != 1]:
            start = np.delete(table.estimate, j)
            found = optimize.minimize(loss, start, (j, limit), "L-BFGS-B", bounds=bounds)
            assert 2 * (found.fun + fit.loglik) == pytest.approx(CUTOFF, abs=1e-3)


@pytest.mark.parametrize("quadrature", [None, 1])
def test_a_coefficients_profile_limit_is_where_an_offset_meets_the_cutoff(quadrature):
    data, options = grouped(groups=12), {"family": "binomial", "quadrature": quadrature}
    fit = lf.glm("event ~ x + (1 | g)", data, **options)
    for limit in fit.table(ci="profile").loc["x", ["lower", "upper"]]:
        fixed = lf.glm("event ~ 1 + (1 | g)", data, offset=limit * data.x, **options)
        assert 2 * (fit.loglik - fixed.loglik) == pytest.approx(CUTOFF, abs=1e-4)


def test_an_ordinal_cut_can_be_profiled_past_its_neighbour():
    data = grouped(groups=4).assign(grade=lambda d: np.digitize(d.y, d.y.quantile([0.4, 0.5])))
    table = lf.ordinal("grade ~ 1 + (1 | g)", data, quadrature=1).table(ci="profile")
    assert table.lower.iloc[0] < table.lower.iloc[1] < table.estimate.iloc[0]
    assert table.upper.iloc[1] > table.upper.iloc[0] > table.estimate.iloc[1]
