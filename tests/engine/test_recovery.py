"""Each model finds the parameters that simulated its data, within four standard errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from parity.datasets import load
from scipy import optimize, stats
from scipy.special import expit
from simulated import covariates

import linkfit as lf
from linkfit.solve.optimum import solve


@pytest.fixture
def sample():
    data, rng = covariates(20_000, seed=11)
    return data, data["x"].to_numpy(), rng


def assert_recovers(fit, truth):
    assert_allclose((fit.coef - truth) / fit.se, 0, atol=4)


def test_negbin(sample):
    data, x, rng = sample
    y = rng.poisson(rng.gamma(1.7, np.exp(1 + 0.5 * x) / 1.7))
    fit = lf.glm("y ~ x", data.assign(y=y), "negbin")
    assert_recovers(fit, [1, 0.5])
    assert abs(fit.theta - 1.7) < 4 * fit.theta_se < 0.2


@pytest.mark.parametrize("power", [1.2, 1.7])
def test_tweedie_with_weights(sample, power):
    data, x, rng = sample
    mu, weights = np.exp(1 + 0.5 * x), rng.uniform(0.5, 3, len(x))
    claims = rng.poisson(weights * mu ** (2 - power) / (2.5 * (2 - power)))
    y = rng.gamma(
        claims * (2 - power) / (power - 1), 2.5 / weights * (power - 1) * mu ** (power - 1)
    )
    fit = lf.glm("y ~ x", data.assign(y=y), "tweedie", weights=weights)
    assert_recovers(fit, [1, 0.5])
    assert_allclose(fit.power, power, atol=0.01)
    assert_allclose(fit.dispersion, 2.5, rtol=0.05)


def test_tweedie_power_at_its_limit(sample):
    data, x, rng = sample
    data = data.assign(y=rng.wald(np.exp(x), 2))[:500]
    with pytest.warns(lf.LinkfitWarning, match="gamma"):
        fit = lf.glm("y ~ x", data, "tweedie")
    assert_allclose(fit.coef, lf.glm("y ~ x", data, "gamma", "log").coef, rtol=1e-8)


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_zero_models(sample, family):
    data, x, rng = sample
    mu = np.exp(0.5 + 0.5 * x)
    law = stats.poisson(mu) if family == "poisson" else stats.nbinom(2, 2 / (2 + mu))
    chosen = rng.random(len(x)) < expit(-0.5 + x)
    inflated = lf.zeroinfl("y ~ x", data.assign(y=law.rvs(random_state=rng) * ~chosen), family)
    truncated = law.ppf(rng.uniform(law.pmf(0), 1))
    hurdle = lf.hurdle("y ~ x", data.assign(y=truncated * chosen), family)
    for fit in (inflated, hurdle):
        assert_recovers(fit, [0.5, 0.5, -0.5, 1])
        assert family == "poisson" or abs(fit.theta - 2) < 4 * fit.theta_se


@pytest.mark.parametrize("seed", range(6))
def test_zero_inflation_finds_the_highest_peak(seed):
    data, rng = covariates(300, seed)
    x = data["x"].to_numpy()
    y = rng.poisson(np.exp(1.5 * x)) * (rng.random(300) > expit(-0.5 - 1.5 * x))

    def loss(b):
        excess = expit(b[2] + b[3] * x)
        p = (1 - excess) * stats.poisson.pmf(y, np.exp(b[0] + b[1] * x)) + excess * (y == 0)
        return -np.log(p + 1e-300).sum()

    best = min(optimize.minimize(loss, start).fun for start in rng.normal(0, 1, (4, 4)))
    assert_allclose(lf.zeroinfl("y ~ x", data.assign(y=y)).loglik, -best, rtol=1e-8)


def test_multinomial(sample):
    data, x, rng = sample
    utility = np.array([0 * x, 0.3 + x, -0.4 - 0.5 * x]) + rng.gumbel(size=(3, len(x)))
    assert_recovers(lf.multinomial("y ~ x", data.assign(y=utility.argmax(0))), [0.3, 1, -0.4, -0.5])


@pytest.mark.parametrize(
    ("link", "law"),
    [
        ("logit", stats.logistic),
        ("probit", stats.norm),
        ("cloglog", stats.gumbel_l),
        ("cauchit", stats.cauchy),
    ],
)
def test_ordinal_with_a_slope_per_cut(sample, link, law):
    data, x, rng = sample
    latent = 0.3 * data["z"].to_numpy() + law.ppf(rng.random(len(x)))
    y = (latent > -1 - 0.2 * x) * 1 + (latent > 1 - 0.9 * x)
    fit = lf.ordinal("y ~ x + z", data.assign(y=y), link, nonparallel=["x"])
    assert list(fit.coef.index) == ["z", "0|1:x", "1|2:x", "0|1", "1|2"]
    assert_recovers(fit, [0.3, 0.2, 0.9, -1, 1])


def test_firth_adds_a_half_to_each_cell_of_a_table():
    table = {"hits": [0, 7], "misses": [9, 2], "treated": [0, 1]}
    fit = lf.glm("cbind(hits, misses) ~ treated", table, "binomial", method="firth")
    assert_allclose(fit.coef, np.log([0.5 / 9.5, (7.5 / 2.5) / (0.5 / 9.5)]), rtol=1e-7)


def test_firth_fits_a_resample_that_lacks_a_level():
    data, rng = covariates(80, seed=0)
    data = data.assign(y=rng.random(80) < 0.4, rare=np.arange(80) == 0)
    fit = lf.glm("y ~ x + rare", data, "binomial", method="firth")
    resample = solve(fit._fitted.training.problem.reweight(1.0 - data["rare"].to_numpy()))
    without = lf.glm("y ~ x", data[1:], "binomial", method="firth")
    assert_allclose(resample.estimate.raw, [*without.coef, np.nan], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
@pytest.mark.parametrize(
    ("source", "formula", "family", "at_least"),
    [  # logLik(pscl::zeroinfl(formula, data, dist = family))
        ("datasets::esoph", "ncases ~ agegp + alcgp", "negbin", -127.953),
        ("datasets::esoph", "ncases ~ agegp + tobgp", "negbin", -128.711),
        ("datasets::esoph", "ncontrols ~ agegp + alcgp", "poisson", -391.002),
        ("MASS::birthwt", "ptl ~ age + lwt + smoke", "negbin", -91.859),
    ],
)
def test_rugged_zero_inflated_likelihoods(source, formula, family, at_least):
    data = load(source)
    as_text = data.astype(dict.fromkeys(data.select_dtypes("category"), str))  # other base levels
    for frame in (data, as_text):
        assert lf.zeroinfl(formula, frame, family).loglik > at_least - 1e-3


@pytest.mark.parametrize(("n", "outlier"), [(200, 99), (8000, 99_999)])
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_firth_is_not_trapped_by_a_row_of_high_leverage(n, outlier, link):
    rng = np.random.default_rng(1)
    x = rng.normal(size=n)
    y = rng.random(n) < expit(x)
    x[0], y[0] = outlier, True
    firth, plain = (
        lf.glm("y ~ x", {"x": x, "y": y}, "binomial", link, how) for how in ("firth", "ml")
    )
    assert_allclose(firth.coef["x"], plain.coef["x"], rtol=0.05)


def test_slight_overdispersion_of_huge_counts():
    rng = np.random.default_rng(0)
    y = rng.poisson(1e9 * rng.gamma(2e7, 1 / 2e7, 500))
    assert_allclose(lf.glm("y ~ 1", {"y": y}, "negbin").theta, 2e7, rtol=0.2)
