"""Derivatives against finite differences, fused kernels against the general one, and densities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from simulated import FAMILIES, PAIRS

import linkfit as lf
from linkfit.families.family import as_family
from linkfit.families.links import LINKS
from linkfit.likelihoods.beta import Beta
from linkfit.likelihoods.counts import NegativeBinomialLikelihood
from linkfit.likelihoods.glm import GLM, chain_rule
from linkfit.likelihoods.multinomial import Multinomial
from linkfit.likelihoods.ordinal import Ordinal
from linkfit.likelihoods.tweedie import TweedieLikelihood
from linkfit.likelihoods.zeros import Hurdle, ZeroInflated

RNG = np.random.default_rng(0)
COUNTS = np.array([0, 0, 1, 1, 2, 3, 7, 40, 2.5, 5000])
CLASSES = np.arange(10) % 4 * 1.0


def varying(rows=1):
    return RNG.uniform(0.2, 1.5, (rows, 10))


def constant(*values):
    return np.repeat(np.array(values, float)[:, None], 10, axis=1)


def glm_case(family, link):
    model = GLM(as_family(FAMILIES[family][0]), LINKS[link])
    y = np.linspace(0, 1, 10) if "binomial" in family else COUNTS[:10] % 11 + (not model.has_limits)
    return model, y, model.link.link(varying() / 2)


CASES = {f"{family}-{link}": glm_case(family, link) for family, link in PAIRS}
for name in ("log", "sqrt"):
    CASES[f"theta-{name}"] = (
        NegativeBinomialLikelihood(LINKS[name]),
        COUNTS,
        np.r_[varying(), constant(0.4)],
    )
    CASES[f"power-{name}"] = (
        TweedieLikelihood(LINKS[name]),
        COUNTS % 97,
        np.r_[varying(2), constant(0.3)],
    )
for name in ("logit", "probit", "cloglog", "cauchit"):
    CASES[f"ordinal-{name}"] = (
        Ordinal(4, LINKS[name]),
        CLASSES,
        np.r_[varying(), constant(-1, 0.5, 2)],
    )
    CASES[f"beta-{name}"] = Beta(LINKS[name]), np.linspace(0.01, 0.98, 10), varying(2) * [[1], [3]]
CASES["nonparallel"] = (
    Ordinal(4, LINKS["logit"], True),
    CLASSES,
    np.r_[varying(4), constant(-2, 0, 2)],
)
CASES["multinomial"] = Multinomial(4, 1), CLASSES, varying(3)
for model in (ZeroInflated, Hurdle):
    CASES[model.__name__] = model(False), COUNTS, varying(2)
    CASES[model.__name__ + "-negbin"] = model(True), COUNTS, np.r_[varying(2), constant(0.4)]


@pytest.mark.parametrize("name", CASES)
def test_derivatives(name):
    model, y, eta = CASES[name]
    with np.errstate(all="ignore"):
        found = model.derivatives(y, eta, "observed")
        slopes = model.mean_slopes(eta)
        for a, step in enumerate(1e-5 * np.eye(len(eta))[:, :, None]):
            up, down = (model.derivatives(y, eta + s, None) for s in (step, -step))
            assert_allclose(found.score[a], (down.loss - up.loss) / 2e-5, rtol=1e-5, atol=1e-6)
            for b in range(a, len(eta)):
                bend = (down.score[b] - up.score[b]) / 2e-5
                assert_allclose(found.curvature.get((a, b), 0), bend, rtol=1e-5, atol=1e-6)
            change = (model.mean(eta + step) - model.mean(eta - step)) / 2e-5
            assert_allclose(slopes[:, a], change, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(("family", "link"), PAIRS)
@pytest.mark.parametrize("curvature", ["observed", "expected"])
def test_fused_kernels(family, link, curvature):
    model, y, eta = CASES[f"{family}-{link}"]
    fused, general = (
        model.kernel(model, y, eta[0], curvature),
        chain_rule(model, y, eta[0], curvature),
    )
    assert_allclose(fused, general, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("name", ["binomial-logit", "poisson-log", "gamma-log", "multinomial"])
@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 2, 10)])
@pytest.mark.parametrize("largest", [2, 200])
def test_total_losses_are_the_sums_of_the_rows(name, weights, largest):
    model, y, eta = CASES[name]
    points = [eta / np.abs(eta).max() * scale for scale in (1, -largest, largest)]
    expected = [np.average(model.derivatives(y, at, None).loss, weights=weights) for at in points]
    found = model.total_losses(y, np.stack(points, axis=1), weights)
    assert_allclose(found / (10 if weights is None else weights.sum()), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("link", "law"),
    [
        ("logit", stats.logistic),
        ("probit", stats.norm),
        ("cloglog", stats.gumbel_l),
        ("cauchit", stats.cauchy),
    ],
)
def test_tails_are_not_clamped(link, law):
    eta = np.array([-300.0, -45, -6, 0, 6, 45, 300])
    with np.errstate(all="ignore"):
        # Near 1, older SciPy rounds a probability before taking its log.
        lower = np.where(eta > 0, np.log1p(-law.sf(eta)), law.logcdf(eta))
        expected = lower, law.logsf(eta)
        assert_allclose(LINKS[link].log_tails(eta), expected, rtol=1e-10, atol=1e-300)


@pytest.mark.parametrize(("power", "dispersion"), [(1.1, 1), (1.5, 2), (1.5, 0.002), (1.9, 0.4)])
def test_the_tweedie_density_has_mass_one_and_the_right_mean(power, dispersion):
    family, mu = lf.Tweedie(power), 3.0

    def density(y):
        y = np.atleast_1d(y).astype(float)
        saturated = family.saturated_loglik(y, np.ones(len(y)), dispersion)
        return np.exp(saturated - family.unit_deviance(y, mu) / (2 * dispersion))

    log_y = np.linspace(-25, 5, 20_001)
    y = np.exp(log_y)
    assert_allclose(density(0)[0] + integrate.trapezoid(density(y) * y, log_y), 1, rtol=1e-8)
    assert_allclose(integrate.trapezoid(density(y) * y * y, log_y), mu, rtol=1e-8)
