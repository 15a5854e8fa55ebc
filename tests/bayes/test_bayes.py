"""What users pass to `bayes`, and what they get. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import linkfit as lf


def simulated(n=300):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice(list("abc"), n)})
    eta = 0.5 * data.x + 0.4 * (data.g == "b")
    data["hit"] = rng.binomial(1, special.expit(eta))
    data["count"] = rng.negative_binomial(3, 3 / (3 + np.exp(1 + eta)))
    data["size"] = rng.gamma(5, np.exp(eta) / 5)
    return data.assign(y=eta + rng.normal(size=n), k=rng.integers(1, 4, n))


DATA = simulated()


def assert_near(fit, other, sds=0.15):
    assert np.abs((fit.coef - other.coef) / other.se).max() < sds
    assert_allclose(fit.se, other.se, rtol=0.1)


@pytest.mark.parametrize(
    ("response", "family", "link", "extras"),
    [
        ("y", "gaussian", None, ["dispersion"]),
        ("hit", "binomial", "probit", []),
        ("count", "poisson", "identity", []),
        ("count", "negbin", None, ["theta"]),
        ("count", lf.NegativeBinomial(3), None, []),
        ("size", "gamma", "log", ["dispersion"]),
    ],
)
def test_default_priors_are_weak(response, family, link, extras):
    fit = lf.bayes(f"{response} ~ x + g", DATA, family, link, seed=0)
    assert list(fit.draws) == list(fit.ess.index) == [*fit.coef.index, *extras]
    assert fit.ess.min() > 1000 and fit.rhat.max() < 1.01
    assert_allclose(fit.coef, fit.draws[fit.coef.index].mean())
    assert_allclose(fit.vcov, fit.draws[fit.coef.index].cov())
    best = lf.glm(f"{response} ~ x + g", DATA, family, link)
    assert np.abs((fit.coef - best.coef) / best.se).max() < 0.3


def test_default_priors_follow_units_and_origins():
    plain = lf.bayes("y ~ x + g", DATA, seed=0).draws
    moved = DATA.assign(x=1e8 + 1000 * DATA.x, y=5e3 + DATA.y / 1000)
    draws = lf.bayes("y ~ x + g", moved, seed=0).draws
    assert abs(draws.x.mean() * 1e6 - plain.x.mean()) < 0.1 * plain.x.std()
    assert draws.dispersion.mean() * 1e6 == pytest.approx(plain.dispersion.mean(), rel=0.01)


@pytest.mark.parametrize("terms", ["year + I(year^2)", "year * g", "g + year - 1"])
def test_default_priors_leave_collinear_terms_to_the_data(terms):
    data = DATA.assign(year=2000 + DATA.x, y=DATA.y + DATA.x**2 / 2 + DATA.x * (DATA.g == "c"))
    assert_near(lf.bayes(f"y ~ {terms}", data, seed=0), lf.lm(f"y ~ {terms}", data), 0.25)


def test_freq_and_trials_are_repeated_rows():
    rows = DATA.loc[DATA.index.repeat(DATA.k)]
    repeated = lf.bayes("hit ~ x + g", rows, "binomial", seed=0)
    assert_near(lf.bayes("hit ~ x + g", DATA, "binomial", freq="k", seed=1), repeated)
    trials = DATA.assign(hits=DATA.hit * DATA.k, misses=(1 - DATA.hit) * DATA.k)
    assert_near(lf.bayes("cbind(hits, misses) ~ x + g", trials, "binomial", seed=2), repeated)


def test_a_family_of_ones_own():
    class Normal(lf.Family):
        def variance(self, mu):
            return np.ones_like(mu)

        def unit_deviance(self, y, mu):
            return (y - mu) ** 2

    class WithDensity(Normal):
        def saturated_loglik(self, y, weights, dispersion):
            return -0.5 * np.log(2 * np.pi * dispersion / weights)

    with pytest.raises(lf.DataError, match="saturated_loglik"):
        lf.bayes("y ~ x", DATA, Normal())
    assert_near(lf.bayes("y ~ x", DATA, WithDensity(), seed=0), lf.bayes("y ~ x", DATA, seed=1))


def test_priors_by_coefficient_come_before_those_by_term():
    prior = {
        "g[T.c]": lf.Normal(-2, 1e-3),
        "g": lf.Normal(1, 1e-3),
        "Intercept": lf.Normal(3, 1e-3),
    }
    fit = lf.bayes("y ~ x + g", DATA, prior=prior, seed=0)
    assert_allclose(fit.coef.drop("x"), [3, 1, -2], atol=1e-3)
    assert fit.se["x"] > 0.05


def test_aliased_columns_share_their_effect():
    with pytest.warns(lf.LinkfitWarning, match="'twin'"):
        fit = lf.bayes("y ~ x + twin", DATA.assign(twin=DATA.x), prior=lf.Normal(0, 2), seed=0)
    total, alone = fit.draws.x + fit.draws.twin, lf.lm("y ~ x", DATA)
    assert total.mean() == pytest.approx(alone.coef["x"], abs=0.1 * alone.se["x"])
    assert (fit.draws.x - fit.draws.twin).std() == pytest.approx(np.sqrt(8), rel=0.05)


def test_a_seed_gives_the_same_draws_on_any_threads():
    data = simulated(40_000)
    one, three, other = (
        lf.bayes("hit ~ x + g", data, "binomial", draws=400, seed=seed, threads=threads).draws
        for seed, threads in ((1, 1), (1, 3), (2, 1))
    )
    assert one.equals(three) and not one.equals(other)


@pytest.mark.parametrize("draws", [40, 333, 1001])
def test_any_number_of_draws(draws):
    fit = lf.bayes("y ~ x", DATA, draws=draws, seed=0)
    assert len(fit.draws) == draws and np.isfinite(fit.rhat).all()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_export_to_arviz():
    arviz = pytest.importorskip("arviz")
    fit = lf.bayes("y ~ x + g", DATA, seed=0)
    exported = fit.to_arviz()
    assert exported.posterior["g[T.b]"].shape == (4, 1000)
    assert float(arviz.ess(exported)["x"]) == pytest.approx(fit.ess["x"], rel=0.03)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_takes_any_names():
    arviz = pytest.importorskip("arviz")
    names = ["km/h", "km÷h", "chain", "chain_", "draw", "sample", ".", "posterior", "体重 (kg)"]
    rng = np.random.default_rng(0)
    fit = lf.bayes("y ~ .", {name: rng.normal(size=60) for name in ["y", *names]}, seed=0)
    exported = fit.to_arviz()
    spelt = list(exported.posterior.data_vars)
    assert spelt[1:6] == ["km÷h_", "km÷h", "chain__", "chain_", "draw_"]
    assert_allclose([exported.posterior[name].mean() for name in spelt], fit.draws.mean())
    assert len(arviz.summary(exported)) == len(arviz.extract(exported).data_vars) == len(spelt)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"family": "quasipoisson"}, "negbin"),
        ({"family": "quasibinomial"}, "'binomial'"),
        ({"family": lf.Tweedie(2.5)}, "no likelihood"),
        ({"sampling_weights": "k"}, "freq="),
        ({"prior": 2.5}, "Normal"),
        ({"prior": {"gg": lf.Normal()}}, "Did you mean 'g'"),
        ({"prior": {"x": (0, 1)}}, "'x'"),
        ({"prior": {"Intercept": lf.Normal()}, "intercept_prior": lf.Normal()}, "two priors"),
        ({"family": "poisson", "dispersion_prior": lf.Normal()}, "no dispersion"),
        *(({"draws": draws}, "draws=") for draws in (0, 2.5, 10**9)),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_arguments(given, words):
    with pytest.raises(lf.DataError, match=words):
        lf.bayes("hit ~ x + g", DATA, **given)


@pytest.mark.parametrize("given", [(0, 0, 1), (3, np.nan, 1), (3, 0, 0), (3, 0, [1, 2])])
def test_bad_priors(given):
    with pytest.raises(lf.DataError, match="prior's"):
        lf.StudentT(*given)


def test_an_exact_fit_has_no_posterior():
    with pytest.raises(lf.ConvergenceError, match="exactly"):
        lf.bayes("y ~ x", DATA.assign(y=2 * DATA.x), seed=0)
