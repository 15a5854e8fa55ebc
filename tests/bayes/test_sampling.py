"""The samplers' parts: gradients, interpolation and diagnostics."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, special, stats

import linkfit as lf
from linkfit.api.fitters import bayesian
from linkfit.mcmc import diagnostics, sample
from linkfit.mcmc.hamiltonian import NoUTurn
from linkfit.mcmc.interpolation import TOLERANCE, PiecewiseChebyshev
from linkfit.mcmc.reparameterize import Target


class CaughtError(Exception):
    pass


@np.errstate(all="ignore")
@pytest.mark.parametrize("intercept_prior", [None, lf.Cauchy(0, 5)])
@pytest.mark.parametrize(
    ("family", "link"),
    [
        *[("gaussian", None), ("binomial", None), ("poisson", None), ("gamma", None)],
        *[("negbin", "log"), ("negbin", "sqrt"), ("tweedie", "log"), ("tweedie", "identity")],
    ],
)
def test_the_gradient_is_that_of_the_density(family, link, intercept_prior, monkeypatch):
    def catch(*given):
        raise CaughtError(*given)

    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(3, 1, 50), "g": rng.choice(list("abc"), 50)})
    whole = {"binomial": rng.integers(0, 2, 50), "poisson": rng.poisson(3, 50)}
    data["y"] = (whole | {"negbin": rng.geometric(0.2, 50) - 1}).get(family, rng.gamma(2, 2, 50))
    data.loc[: 5 if family == "tweedie" else -1, "y"] = 0
    monkeypatch.setattr(bayesian, "sample", catch)
    with pytest.raises(CaughtError) as caught:
        options = {"freq": rng.integers(1, 3, 50), "offset": rng.uniform(0, 0.05, 50)}
        lf.bayes("y ~ x + g", data, family, link, lf.StudentT(3), intercept_prior, **options)
    density, modes = caught.value.args[:2]
    check_gradient(Target.around(density, modes.modes[0], np.arange(density.width) % 2 == 1), rng)
    if density.model.dispersed:
        check_gradient(Target.non_centred(density, modes.modes[0]), rng)


def check_gradient(target, rng):
    z, steps = rng.normal(size=target.width) / 2, 1e-4 * np.eye(target.width)
    slopes = (target.log_density(z + steps) - target.log_density(z - steps)) / 2e-4
    assert_allclose(target.with_gradient(z)[1], slopes, atol=1e-4)
    assert_allclose(target.from_point(target.to_points(z)), z)
    rise = target.with_gradient(z)[0] - target.with_gradient(-z)[0]
    assert_allclose(rise, target.log_density(np.array([z, -z])) @ [1, -1], atol=1e-4)


@pytest.mark.parametrize("width", [1, 2])
def test_interpolation_is_accurate_and_spares_calls(width):
    calls = []

    def function(point):
        calls.append(point)
        return 100 * np.exp(point[0]) * np.sin(9 * point[-1])

    points = np.random.default_rng(1).uniform(-1, 1, (20_000, width))
    found = PiecewiseChebyshev(function)(points)
    assert_allclose(found, 100 * np.exp(points[:, 0]) * np.sin(9 * points[:, -1]), atol=TOLERANCE)
    assert len(calls) < len(points) ** (width / 2) * (2 if width == 1 else 0.75)


def test_interpolation_gives_way_where_the_function_is_not_smooth():
    points = np.random.default_rng(2).uniform(0, 1, (3000, 1))
    found = PiecewiseChebyshev(lambda point: abs(point[0] - 0.3))(points)
    assert_allclose(found, np.abs(points[:, 0] - 0.3), atol=TOLERANCE)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_diagnostics_agree_with_arviz():
    arviz = pytest.importorskip("arviz")
    noise = np.random.default_rng(3).standard_t(3, (4, 1000, 3))
    chains = signal.lfilter([1], [1, -0.6], noise, axis=1).round(1)
    chains[0, :, 1] += 0.5
    chains[0, :, 2] *= 2
    columns = chains.transpose(2, 0, 1)
    assert_allclose(diagnostics.r_hat(chains), [arviz.rhat(c) for c in columns])
    assert_allclose(diagnostics.effective_size(chains), [arviz.ess(c) for c in columns], rtol=0.02)


@pytest.mark.parametrize("k", [-0.3, 0.2, 0.9])
def test_pareto_k_recovers_a_known_tail(k):
    weights = stats.genpareto.rvs(k, size=400_000, random_state=4)
    assert diagnostics.pareto_k(weights) == pytest.approx(k, abs=0.1)


def test_chains_that_do_not_mix_are_refused(monkeypatch):
    class Stuck:
        name, thinning, most_thinning = NoUTurn.name, 1, 2

        def __init__(self, target, starts, acceptance, rng):
            self.target, self.rng = target, rng

        def run(self, count, thinning, advance):
            z = self.rng.normal(size=(4, count, self.target.width))
            return z + np.arange(4)[:, None, None]

        def fault(self, longer=1.0):
            return None

    monkeypatch.setattr(sample, "LEAST_EFFICIENCY", 2.0)
    monkeypatch.setattr(sample, "NoUTurn", Stuck)
    with pytest.raises(lf.ConvergenceError, match=r"'Intercept' has an effective sample.*R-hat"):
        lf.bayes("y ~ 1", {"y": [1, 2, 3]}, "poisson", seed=0)


def simulated(family, rows, columns):
    rng = np.random.default_rng(5)
    data = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    eta = data.to_numpy() @ rng.normal(size=columns) / np.sqrt(4 * columns)
    responses = {
        "gaussian": rng.normal(eta),
        "binomial": rng.binomial(1, special.expit(eta)),
        "poisson": rng.poisson(np.exp(eta)),
        "gamma": rng.gamma(2, np.exp(eta)),
        "negbin": rng.poisson(rng.gamma(2, np.exp(eta))),
        "tweedie": rng.gamma(rng.poisson(np.exp(eta)), 1.0),
    }
    return data.assign(y=responses[family], g=rng.choice(list("abcd"), rows))


@pytest.mark.parametrize(
    ("family", "link", "rows", "columns"),
    [
        *[("gaussian", None, 100, 4), ("gaussian", None, 3000, 10), ("gamma", "log", 300, 4)],
        *[("binomial", None, 3000, 20), ("binomial", "probit", 300, 4), ("poisson", None, 300, 4)],
        *[("negbin", None, 300, 4), ("tweedie", None, 300, 2)],
    ],
)
def test_ordinary_models_need_only_the_cheapest_sampler(family, link, rows, columns, monkeypatch):
    """The fallbacks give right draws too, so nothing else would show that the first one broke."""
    evaluated, evaluate = [], Target.log_density

    def counted(target, z):
        evaluated.append(len(z))
        return evaluate(target, z)

    for fallback in ("fit_mixture", "NoUTurn"):
        monkeypatch.setattr(sample, fallback, lambda *_: pytest.fail("One t was not enough."))
    monkeypatch.setattr(Target, "log_density", counted)
    fit = lf.bayes("y ~ .", simulated(family, rows, columns), family, link, seed=5)
    assert fit.sampler == "independence sampler"
    assert sum(evaluated) < 20 * fit.ess.min()


def test_a_funnel_needs_no_gradients(monkeypatch):
    monkeypatch.setattr(sample, "NoUTurn", lambda *_: pytest.fail("No proposal was good enough."))
    assert lf.bayes("y ~ .", simulated("gaussian", 27, 22), seed=5).ess.min() > 1000


def test_a_posterior_at_the_edge_of_a_links_range_needs_no_gradients(monkeypatch):
    monkeypatch.setattr(sample, "NoUTurn", lambda *_: pytest.fail("No proposal was good enough."))
    data = simulated("binomial", 200, 15)
    assert lf.bayes("y ~ .", data, "binomial", "log", draws=1000, seed=5).ess.min() > 400
