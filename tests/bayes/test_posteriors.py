"""Draws against posteriors found by quadrature. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from quadrature import assert_matches, marginals, over_rows, stretched
from scipy import special, stats

import linkfit as lf
from linkfit.mcmc import sample

SEPARATED = pd.DataFrame({"x": [1.0, 1.5, 2, 2.5, 3.5, 4, 4.5, 5], "y": [0, 0, 0, 0, 1, 1, 1, 1]})


@pytest.fixture
def by_gradients(monkeypatch):
    """No proposal is good enough, so the no-U-turn sampler runs."""
    monkeypatch.setattr(sample, "LEAST_EFFICIENCY", 2.0)


def logistic(data, intercept, slope):
    return over_rows(
        lambda x, y: special.log_expit((2 * y - 1) * (intercept + slope * x)), data.x, data.y
    )


@pytest.mark.parametrize("n", [12, 3000])
def test_gaussian_with_a_nearly_flat_prior_is_the_conjugate_posterior(n):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n) + 50, "w": rng.uniform(0.5, 3, n)})
    data["y"] = 1 + data.x + rng.normal(size=n) / np.sqrt(data.w)
    flat = lf.Normal(0, 1e6)
    options = {"prior": flat, "intercept_prior": flat, "dispersion_prior": flat}
    fit = lf.bayes("y ~ x", data, weights="w", seed=0, **options)
    exact, levels = lf.lm("y ~ x", data, weights="w"), np.linspace(0.001, 0.999, 999)
    df = n - 3  # a flat prior on sigma costs a degree of freedom
    quantiles = {
        name: exact.coef[name] + exact.se[name] * np.sqrt((n - 2) / df) * stats.t.ppf(levels, df)
        for name in exact.coef.index
    }
    quantiles["dispersion"] = exact.rss / stats.chi2.isf(levels, df)
    assert_matches(fit, {name: (points, levels) for name, points in quantiles.items()})


@pytest.mark.parametrize(
    ("link", "mean"),
    [
        ("logit", special.expit),
        ("probit", special.ndtr),
        ("cloglog", lambda eta: -np.expm1(-np.exp(eta))),
        ("cauchit", stats.cauchy.cdf),
        ("log", lambda eta: np.where(eta < 0, np.exp(eta), np.nan)),
    ],
)
def test_separated_data_under_every_binomial_link(link, mean):
    options = {"prior": lf.Normal(0, 3), "intercept_prior": lf.Normal(0, 10)}
    fit = lf.bayes("y ~ x", SEPARATED, "binomial", link, seed=1, **options)

    def exact(a, b):
        def row(x, y):
            return np.log(mean(a + b * x) if y else 1 - mean(a + b * x))

        return over_rows(row, SEPARATED.x, SEPARATED.y) - (a / 10) ** 2 / 2 - (b / 3) ** 2 / 2

    axes = {"Intercept": stretched(-50, 5, 3, 500), "x": stretched(-2, 16, 0.5, 500)}
    assert_matches(fit, marginals(exact, **axes))


def check_a_cauchy_tail(draws):
    data = pd.DataFrame({"x": [0] * 10 + [1] * 6, "y": [0] * 7 + [1] * 9})
    options = {"prior": lf.Cauchy(0, 2.5), "intercept_prior": lf.Normal(0, 5)}
    with pytest.warns(lf.LinkfitWarning, match="'x'.*heavy tail"):
        fit = lf.bayes("y ~ x", data, "binomial", draws=draws, seed=2, **options)

    def exact(a, b):
        return logistic(data, a, b) - (a / 5) ** 2 / 2 + stats.cauchy.logpdf(b, 0, 2.5)

    axes = {"Intercept": np.linspace(-6, 4, 200), "x": stretched(-5, 1e7, 1, 800)}
    assert_matches(fit, marginals(exact, **axes))
    return fit


def test_a_posterior_with_a_cauchy_tail():
    check_a_cauchy_tail(20_000)


def test_a_cauchy_tail_by_gradients(by_gradients):
    assert check_a_cauchy_tail(1000).sampler == "no-U-turn sampler"


def test_a_tight_cauchy_prior_that_disagrees_with_the_data_has_two_peaks():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=60)})
    data["y"] = rng.binomial(1, special.expit(1.5 * data.x))
    options = {"prior": lf.Cauchy(0, 1e-4), "intercept_prior": lf.Normal(0, 5)}
    fit = lf.bayes("y ~ x", data, "binomial", seed=3, **options)

    def exact(a, b):
        return logistic(data, a, b) - (a / 5) ** 2 / 2 + stats.cauchy.logpdf(b, 0, 1e-4)

    axes = {"Intercept": np.linspace(-2, 2, 80), "x": stretched(-1, 6, 1e-4, 1500)}
    assert 0.05 < (fit.draws.x > 0.3).mean() < 0.95
    assert_matches(fit, marginals(exact, **axes))


@pytest.mark.parametrize(
    ("prior", "df", "level"),
    [(lf.Cauchy(0, 1), 1, 1e5), *((lf.Normal(0, 1), np.inf, level) for level in (8, 11, 30))],
)
def test_a_dispersion_can_absorb_a_disagreement_with_the_prior(prior, df, level):
    """One peak has the mean at the prior and a large sigma; the other has both at the data's."""
    y = level * (1 + np.random.default_rng(8).normal(size=20) / 25)
    options = {"intercept_prior": prior, "dispersion_prior": lf.Cauchy(0, level)}
    fit = lf.bayes("y ~ 1", {"y": y}, seed=8, **options)

    def exact(a, phi):
        spread = stats.cauchy.logpdf(np.sqrt(phi), 0, level) - np.log(phi) / 2
        squares = y.var() + (y.mean() - a) ** 2
        return stats.t.logpdf(a, df) + spread - len(y) * (squares / phi + np.log(phi)) / 2

    means = np.union1d(np.linspace(-5, 5, 300), np.linspace(0.1, 1.1 * level, 1500))
    axes = {"Intercept": means, "dispersion": level**2 * np.geomspace(1e-4, 10, 400)}
    assert_matches(fit, marginals(exact, **axes))


def test_more_coefficients_than_rows():
    rng = np.random.default_rng(9)
    x, y = rng.normal(size=(15, 25)), 3 * rng.normal(size=15)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    with pytest.warns(lf.LinkfitWarning, match="Aliased"):
        options = {"prior": lf.Normal(0, 1), "dispersion_prior": lf.Normal(0, 2)}
        fit = lf.bayes("y ~ . - 1", data, draws=1000, seed=9, **options)
    values, vectors = np.linalg.eigh(x @ x.T)
    turned = vectors.T @ y

    def exact(b, phi):
        """Given the dispersion, y and the first coefficient are jointly normal."""
        variances = values + phi[..., None]
        gain = vectors.T @ x[:, 0] / variances
        evidence = stats.norm.logpdf(turned, 0, np.sqrt(variances)).sum(-1)
        given = stats.norm.logpdf(b, gain @ turned, np.sqrt(1 - gain @ vectors.T @ x[:, 0]))
        return given + evidence - phi / 8 - np.log(phi) / 2

    axes = {"x0": np.linspace(-6, 6, 300), "dispersion": np.geomspace(1e-9, 200, 400)}
    assert_matches(fit, marginals(exact, **axes))


def gamma(y, mu, phi):
    return stats.gamma.logpdf(y, 1 / phi, scale=mu * phi)


def inverse_gaussian(y, mu, phi):
    return stats.invgauss.logpdf(y, mu * phi, scale=1 / phi)


def tweedie(y, mu, phi, power=1.5):
    """As a Poisson mixture of gammas."""
    rate = mu ** (2 - power) / (phi * (2 - power))
    shape, scale = (2 - power) / (power - 1), phi * (power - 1) * mu ** (power - 1)
    if y == 0:
        return -rate
    j = np.arange(1, 50).reshape(-1, *[1] * rate.ndim)
    poisson = j * np.log(rate) - rate - special.gammaln(j + 1)
    claims = j * shape * np.log(y / scale) - y / scale - special.gammaln(j * shape) - np.log(y)
    return special.logsumexp(poisson + claims, axis=0)


@pytest.mark.parametrize(
    ("family", "density"),
    [("gamma", gamma), ("inverse_gaussian", inverse_gaussian), (lf.Tweedie(1.5), tweedie)],
)
def test_dispersions_with_weights_freq_and_exposure(family, density):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"w": rng.uniform(0.5, 2, 8), "k": rng.integers(1, 4, 8)})
    data = data.assign(t=rng.uniform(1, 2, 8), y=rng.gamma(1.5, 1, 8))
    options = {"intercept_prior": lf.StudentT(5, 1, 1), "dispersion_prior": lf.Normal(0, 2)}
    options |= {"weights": "w", "freq": "k", "exposure": "t"}
    fit = lf.bayes("y ~ 1", data, family, "log", seed=4, **options)

    def exact(a, phi):
        def row(y, w, k, t):
            if family == "gaussian":
                return k * density(y, t * np.exp(a), phi / w)
            return k * density(y / t, np.exp(a), phi / (w * t))  # The response is a sum over t.

        prior = stats.t.logpdf(a, 5, 1, 1) - phi / 8 - np.log(phi) / 2
        return over_rows(row, data.y, data.w, data.k, data.t) + prior

    axes = {"Intercept": stretched(-2, 8, 0.3, 130), "dispersion": np.geomspace(0.08, 20, 100)}
    assert_matches(fit, marginals(exact, **axes))


@pytest.mark.parametrize(
    ("link", "mean", "theta"), [("log", np.exp, 1.0), ("sqrt", np.square, 1e6)]
)
def test_theta_also_when_the_counts_are_poisson(link, mean, theta):
    y = np.random.default_rng(5).negative_binomial(theta, theta / (theta + 4), 25)
    fit = lf.bayes("y ~ 1", {"y": y}, "negbin", link, intercept_prior=lf.Normal(0, 2), seed=5)

    def exact(a, theta):
        prior = -((a / 2) ** 2) / 2 + stats.t.logpdf(theta**-0.5, 3) - 1.5 * np.log(theta)
        return prior + over_rows(
            lambda y: stats.nbinom.logpmf(y, theta, 1 / (1 + mean(a) / theta)), y
        )

    axes = {"Intercept": np.linspace(0.01, 3, 150), "theta": np.geomspace(0.05, 1e9, 300)}
    assert_matches(fit, marginals(exact, **axes))
    assert fit.theta == fit.draws.theta.median()


def test_the_tweedie_power():
    rng = np.random.default_rng(6)
    y = rng.gamma(rng.poisson(1.2, 40), 1.0)
    options = {"intercept_prior": lf.Normal(0, 2), "dispersion_prior": lf.Normal(0, 2)}
    fit = lf.bayes("y ~ 1", {"y": y}, "tweedie", draws=1000, seed=6, **options)

    def exact(a, phi, power):
        prior = -((a / 2) ** 2) / 2 - phi / 8 - np.log(phi) / 2
        return prior + over_rows(lambda y: tweedie(y, np.exp(a), phi, power), y)

    axes = {"Intercept": np.linspace(-0.9, 1.2, 26), "dispersion": np.geomspace(0.7, 5, 26)}
    assert_matches(fit, marginals(exact, **axes, power=np.linspace(1.1, 1.85, 26)))


def test_a_wide_factor_kept_as_codes():
    """Without an intercept each level has a posterior of its own."""
    rng = np.random.default_rng(7)
    level = np.repeat(np.arange(120), 40)
    data = pd.DataFrame({"g": pd.Categorical(level), "y": rng.poisson(1 + level / 30)})
    fit = lf.bayes("y ~ g - 1", data, "poisson", prior=lf.Normal(0.5, 0.3), seed=7)
    for g in (0, 60, 119):
        total = data.y[level == g].sum()

        def exact(b, total=total):
            return total * b - 40 * np.exp(b) - ((b - 0.5) / 0.3) ** 2 / 2

        assert_matches(fit, marginals(exact, **{fit.coef.index[g]: np.linspace(-1, 3, 800)}))


def test_a_posterior_with_no_variance_has_a_median_and_no_standard_error():
    with pytest.warns(lf.LinkfitWarning):
        fit = lf.bayes("y ~ x", SEPARATED, "binomial", prior=lf.Cauchy(0, 2.5), seed=1)
    assert np.isnan(fit.se["x"])
    assert fit.coef["x"] == pytest.approx(fit.draws["x"].median())


def test_the_default_intercept_prior_bounds_a_slope_that_moves_the_mean_predictor():
    data = pd.DataFrame({"x": [0] * 10 + [1] * 6, "y": [0] * 7 + [1] * 9})
    fit = lf.bayes("y ~ x", data, "binomial", prior=lf.Cauchy(0, 2.5), seed=1)
    assert fit.draws["x"].max() < 100
    assert fit.se["x"] == pytest.approx(fit.draws["x"].std())
