"""The samplers' parts: gradients, interpolation and diagnostics."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

import linkfit as lf
from linkfit.api.fitters import bayesian
from linkfit.mcmc import diagnostics, sample
from linkfit.mcmc.hamiltonian import NoUTurn
from linkfit.mcmc.reparameterize import Reparameterization
from linkfit.mcmc.tabulated import TOLERANCE, Tabulated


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
    check_gradient(
        Reparameterization.around(density, modes.peaks[0], np.arange(density.width) % 2 == 1), rng
    )
    if density.dispersed:
        check_gradient(Reparameterization.of_funnel(density, modes.peaks[0]), rng)


def check_gradient(reparameterization, rng):
    z, steps = rng.normal(size=len(reparameterization)) / 2, 1e-4 * np.eye(len(reparameterization))
    slopes = (
        reparameterization.log_density(z + steps) - reparameterization.log_density(z - steps)
    ) / 2e-4
    assert_allclose(reparameterization.with_gradient(z)[1], slopes, atol=1e-4)
    assert_allclose(reparameterization.locate(reparameterization.points(z)), z)
    rise = reparameterization.with_gradient(z)[0] - reparameterization.with_gradient(-z)[0]
    assert_allclose(rise, reparameterization.log_density(np.array([z, -z])) @ [1, -1], atol=1e-4)


@pytest.mark.parametrize("width", [1, 2])
def test_tabulation_is_accurate_and_spares_calls(width):
    calls = []

    def function(point):
        calls.append(point)
        return 100 * np.exp(point[0]) * np.sin(9 * point[-1])

    points = np.random.default_rng(1).uniform(-1, 1, (20_000, width))
    found = Tabulated(function)(points)
    assert_allclose(found, 100 * np.exp(points[:, 0]) * np.sin(9 * points[:, -1]), atol=TOLERANCE)
    assert len(calls) < len(points) ** (width / 2) * (2 if width == 1 else 0.75)


def test_tabulation_gives_way_where_the_function_is_not_smooth():
    points = np.random.default_rng(2).uniform(0, 1, (3000, 1))
    found = Tabulated(lambda point: abs(point[0] - 0.3))(points)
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

        def __init__(self, reparameterization, starts, acceptance, rng):
            self.reparameterization, self.rng = reparameterization, rng

        def run(self, count, thinning, advance):
            z = self.rng.normal(size=(4, count, len(self.reparameterization)))
            return z + np.arange(4)[:, None, None]

        def fault(self, longer=1.0):
            return None

    monkeypatch.setattr(sample, "USABLE", 2.0)
    monkeypatch.setattr(sample, "NoUTurn", Stuck)
    with pytest.raises(lf.ConvergenceError, match=r"'Intercept' has an effective sample.*R-hat"):
        lf.bayes("y ~ 1", {"y": [1, 2, 3]}, "poisson", seed=0)
