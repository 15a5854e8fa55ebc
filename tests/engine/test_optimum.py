"""Every family and link reaches the optimum that a plain dense Newton's method finds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from simulated import FAMILIES, FORMULA, PAIRS, assert_same, dataset, matrix, plain_newton

import linkfit as lf


def assert_exact(fit, data, family, link, **options):
    start = fit.coef * (1 + 1e-3)
    coef, se = plain_newton(matrix(data), data["y"].to_numpy(), family, link, start, **options)
    assert_allclose((fit.coef - coef) / se, 0, atol=1e-7)
    assert_allclose(fit.se, se, rtol=1e-8)


@pytest.mark.parametrize(("family", "link"), PAIRS)
def test_small(family, link):
    data = dataset(family)
    assert_exact(lf.glm(FORMULA, data, FAMILIES[family][0], link), data, family, link)


@pytest.mark.parametrize(("family", "link"), [p for p in PAIRS if "quasi" not in p[0]])
def test_large_and_sorted(family, link):
    data = dataset(family, 40_000, seed=1, levels=6).sort_values(["y", "g"])
    assert_exact(lf.glm(FORMULA, data, FAMILIES[family][0], link), data, family, link)


@pytest.mark.parametrize(
    ("family", "link"), [("poisson", "log"), ("gamma", "log"), ("gaussian", "identity")]
)
def test_wide_factor_with_weights_and_offset(family, link):
    data = dataset(family, 20_000, seed=2, levels=80)
    weights, offset = np.random.default_rng(0).uniform(0.5, 2, (2, len(data)))
    fit = lf.glm(FORMULA, data, family, link, weights=weights, offset=offset)
    assert_exact(fit, data, family, link, weights=weights, offset=offset)


def test_rare_events_among_many_columns():
    rng = np.random.default_rng(3)
    x = rng.standard_normal((60_000, 40))
    y = rng.random(len(x)) < stats.logistic.cdf(x[:, 0] - 7)
    fit = lf.glm("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y), "binomial")
    coef, se = plain_newton(np.c_[np.ones(len(x)), x], y, "binomial", "logit", fit.coef * 1.001)
    assert_allclose((fit.coef - coef) / se, 0, atol=1e-7)
    assert_allclose(fit.se, se, rtol=1e-8)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_a_level_far_from_the_rest(family):
    """The first Newton step overshoots that level by thousands."""
    rng = np.random.default_rng(4)
    g = np.repeat(["a", "b", "c"], [30_000, 30_000, 12])
    mean = np.select([g == "a", g == "b"], [2e-4, 2e-2], 0.5 if family == "binomial" else 5e3)
    draw = {"binomial": lambda m: rng.random(len(m)) < m, "poisson": rng.poisson}
    data = pd.DataFrame({"g": g, "y": draw.get(family, rng.exponential)(mean) * 1.0})
    fit = lf.glm("y ~ g", data, family, "logit" if family == "binomial" else "log")
    assert_allclose(fit.predict(), data.groupby("g")["y"].transform("mean"), rtol=1e-9)


@pytest.mark.parametrize("size", [1e-9, 1e12])
def test_responses_of_any_size(size):
    data = dataset("poisson")
    scaled = lf.glm(FORMULA, data.assign(y=data["y"] * size), "quasipoisson")
    fit = lf.glm(FORMULA, data, "quasipoisson")
    assert_allclose(scaled.coef - [np.log(size), 0, 0, 0, 0], fit.coef, rtol=1e-9)
    assert_allclose(scaled.se, fit.se, rtol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "quasipoisson", "gamma"])
def test_a_perfect_fit_converges(family):
    data = dataset(family).assign(y=lambda d: np.exp(20 + d["x"] - d["z"]))
    assert_allclose(lf.glm(FORMULA, data, family, "log").coef, [20, 1, -1, 0, 0], atol=1e-9)


@pytest.mark.parametrize(("family", "link"), [("poisson", "identity"), ("gamma", "inverse")])
@pytest.mark.parametrize("formula", ["y ~ x + z + g", "y ~ 0 + I(x + 2) + z"])
def test_finds_a_valid_start_despite_an_offset(family, link, formula):
    data = dataset(family).assign(o=lambda d: -20 * d["z"])
    fit, plain = (lf.glm(formula, data, family, link, offset=o) for o in ("o", None))
    assert_allclose(fit.predict(), plain.predict(), rtol=1e-8)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize(("family", "link"), [("binomial", "log"), ("poisson", "identity")])
def test_edge_is_reported_exactly_when_the_optimum_is_on_it(family, link, seed):
    from scipy.optimize import minimize

    rng = np.random.default_rng(seed)
    x = np.c_[np.ones(60), rng.random((60, 2))]
    if family == "binomial":
        y, side, start = rng.random(60) < np.exp(x @ [-1.6, 1.1, 0.4]), -1, [-1, 0, 0]
    else:
        y, side, start = rng.poisson(x @ [0.1, 2, 1]), 1, [1, 0, 0]

    def loss(b):
        eta = side * np.maximum(side * x @ b, 1e-12)
        return -np.sum(
            np.where(y, eta, np.log(-np.expm1(eta))) if side < 0 else y * np.log(eta) - eta
        )

    inside = {"type": "ineq", "fun": lambda b: side * x @ b}
    best = minimize(loss, start, method="SLSQP", constraints=inside, tol=1e-13).x
    data = {"y": y, "a": x[:, 1], "b": x[:, 2]}
    if (side * x @ best).min() < 1e-6:
        with pytest.raises(lf.ConvergenceError, match="edge"):
            lf.glm("y ~ a + b", data, family, link)
    else:
        assert_allclose(lf.glm("y ~ a + b", data, family, link).coef, best, atol=1e-4)


def test_own_family_and_link():
    class Counts(lf.Family):
        default_link, support, estimates_dispersion = "log", lf.Support(0), False

        def variance(self, mu):
            return mu

        def unit_deviance(self, y, mu):
            return 2 * (y * np.log(np.maximum(y, 1) / mu) - y + mu)

    class Root(lf.Link):
        positive = True
        link, mean = staticmethod(np.sqrt), staticmethod(np.square)

        def slope(self, eta):
            return 2 * eta

    data = dataset("poisson")
    assert_same(lf.glm(FORMULA, data, Counts(), Root()), lf.glm(FORMULA, data, "poisson", "sqrt"))
    assert np.isnan(lf.glm(FORMULA, data, Counts()).aic)


def test_own_formulas_that_disagree_are_refused():
    class Steep(lf.Link):
        link, mean = staticmethod(np.log), staticmethod(np.exp)

        def slope(self, eta):
            return 2 * np.exp(eta)

    class Mixed(lf.Tweedie):
        def variance(self, mu):
            return mu**2

    with pytest.raises(lf.DataError, match=r"Steep\.slope"):
        lf.glm(FORMULA, dataset("poisson"), "poisson", Steep())
    with pytest.raises(lf.DataError, match=r"Mixed\.unit_deviance"):
        lf.glm(FORMULA, dataset("poisson"), Mixed(1.5))


@pytest.mark.parametrize("link", ["log", None])
def test_a_plateau_is_not_taken_for_the_optimum(link):
    data = {"y": np.array([1, 2, 3, 2, 3, 4, 5e12, 6e12, 7e12]), "g": list("aaabbbccc")}
    try:
        fit = lf.glm("y ~ g", data, "inverse_gaussian", link)
    except lf.ConvergenceError:
        assert link is None  # 1 / mean^2 spans 24 digits, which no coefficients can hold
    else:
        assert_allclose(fit.predict()[::3], [2, 3, 6e12], rtol=1e-4)
