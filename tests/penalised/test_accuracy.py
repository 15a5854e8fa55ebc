"""Every row of a large path is within 1% of the exact coefficients, which an oracle finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from penalised import designs
from penalised.oracle import Oracle
from scipy import sparse

import linkfit as lf
from linkfit.paths import objective, path
from linkfit.paths.cholesky import Cholesky
from linkfit.sklearn import GLMClassifier

FAMILIES = {"gamma": ("gamma", "log"), "tweedie": (lf.Tweedie(1.5), None)}


@pytest.fixture
def every_path_is_large(monkeypatch):
    monkeypatch.setattr(path, "EXACT_CELLS", 0)


def worst_error(data, x, family, every=4, lambdas=None, **options):
    found = lf.path("y ~ .", data, *FAMILIES.get(family, (family,)), lambdas=lambdas, **options)
    assert found.kkt_error > 0 and len(found.lambdas) == (100 if lambdas is None else len(lambdas))
    oracle, rows = Oracle(x, data["y"].to_numpy(), family, **options), found.coefs.iloc[1::every]
    return max(map(oracle.error, rows.index, rows.to_numpy()))


def test_a_correlation_of_099():
    data, x = designs.simulate(designs.equicorrelated, 15_000, 40, 0.99, "binomial")
    assert worst_error(data, x, "binomial", every=8) < 0.01


@pytest.mark.usefixtures("every_path_is_large")
@pytest.mark.parametrize(
    ("design", "n", "p", "parameter", "family", "options"),
    [
        (designs.equicorrelated, 1000, 30, 0.9999, "gaussian", {}),
        (designs.equicorrelated, 60, 400, 0.9, "poisson", {}),
        (designs.chain, 150, 120, 0.9999, "binomial", {"l1_ratio": 0.9}),
        (designs.chain, 100, 400, 0.99, "gaussian", {}),
        (designs.chain, 1000, 12, 0.99, "multinomial", {}),
        (designs.chain, 80, 320, 0.9999, "gamma", {"l1_ratio": 0}),
        (designs.twins, 1000, 40, 1e-3, "tweedie", {}),
        (designs.twins, 1000, 60, 1e-6, "gamma", {}),
        (designs.powers, 1000, 24, 8, "binomial", {}),
        (designs.powers, 1000, 24, 12, "gamma", {"weights": np.arange(1, 1001.0)}),
        (designs.splines, 1000, 40, 0.9999, "poisson", {}),
        (designs.odd_units, 1000, 20, 0.99, "tweedie", {"standardize": False}),
        (designs.odd_units, 500, 10, 0.99, "multinomial", {"l1_ratio": 0.5}),
        (designs.factors, 2500, 160, 0.5, "gaussian", {"l1_ratio": 0.99}),
        (designs.factors, 2500, 160, 0.9, "poisson", {"l1_ratio": 0.9}),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_correlated_columns(design, n, p, parameter, family, options):
    data, x = designs.simulate(design, n, p, parameter, family)
    assert worst_error(data, x, family, **options) < 0.01


@pytest.mark.usefixtures("every_path_is_large")
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("gap", [1e-3, 3e-2, 1.0])
@pytest.mark.parametrize("single", [False, True])
def test_the_route_without_a_gram_matrix(monkeypatch, single, gap, family):
    monkeypatch.setattr(objective, "GRAM_CELLS", 0)
    monkeypatch.setattr(objective.Objective, "allows_float32", single)
    data, x = designs.simulate(designs.sparse_twins, 1000, 30, gap, family)
    assert worst_error(data, x, family) < 0.01


@pytest.mark.usefixtures("every_path_is_large")
@pytest.mark.parametrize("family", ["poisson", "gamma", "multinomial"])
def test_that_route_with_weights_and_both_kinds_of_column(monkeypatch, family):
    monkeypatch.setattr(objective, "GRAM_CELLS", 0)
    data, x = designs.simulate(designs.factors, 900, 30, 0.3, family)
    assert worst_error(data, x, family, l1_ratio=0.9, weights=np.linspace(0.2, 3, 900)) < 0.01


@pytest.mark.usefixtures("every_path_is_large")
@pytest.mark.parametrize("lambdas", [None, np.geomspace(0.1, 1e-5, 9)])
def test_separated_classes_whose_curvature_fades(lambdas):
    data, x = designs.simulate(designs.chain, 300, 20, 0.99, "binomial")
    data["y"] = 1.0 * (x[:, 0] - x[:, 5] > 0.1)
    assert worst_error(data, x, "binomial", every=1, lambdas=lambdas) < 0.01


@pytest.mark.usefixtures("every_path_is_large")
def test_copies_of_a_column_share_its_coefficient():
    data, _ = designs.simulate(designs.chain, 500, 40, 0.9, "binomial")
    alone = lf.path("y ~ .", data, "binomial")
    coefs = lf.path("y ~ .", data.assign(copy=data["x0"]), "binomial").coefs
    assert (coefs["x0"] * coefs["copy"] >= 0).all()
    coefs["x0"] += coefs.pop("copy")
    for k in range(5, 100, 10):
        exact = alone.at(alone.lambdas[k]).coef
        assert_allclose(coefs.iloc[k], exact, rtol=0, atol=0.01 * exact.abs().max())


def test_folds_of_a_large_path_are_accurate_too(monkeypatch):
    data, _ = designs.simulate(designs.equicorrelated, 600, 20, 0.9999, "gaussian")
    exact = lf.path("y ~ .", data, cv=3, seed=0)
    monkeypatch.setattr(path, "EXACT_CELLS", 0)
    large = lf.path("y ~ .", data, cv=3, seed=0)
    assert_allclose(large.cv_mean, exact.cv_mean, rtol=1e-5)
    assert large.lambda_1se == exact.lambda_1se


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_an_estimator_is_exact_on_near_copies(form):
    data, x = designs.simulate(designs.sparse_twins, 3000, 150, 1e-5, "binomial")
    model = GLMClassifier(alpha=1e-3, l1_ratio=1).fit(form(x), data["y"])
    oracle = Oracle(x, data["y"].to_numpy(), "binomial", standardize=False)
    assert oracle.error(1e-3, np.append(model.intercept_, model.coef_)) < 1e-5


def test_multinomial_intercepts_sum_to_zero():
    data, _ = designs.simulate(designs.odd_units, 200, 10, 0.5, "multinomial")
    found = lf.path("y ~ .", data, "multinomial", lambdas=[0.05, 0.01])
    assert_allclose(found.coefs.xs("Intercept", axis=1, level=1).sum(axis=1), 0, atol=1e-10)
    assert_allclose(found.at(0.01).coef, found.coefs.iloc[1], atol=1e-8)


def test_an_updated_cholesky_factor_solves_its_members_system():
    rng, factor = np.random.default_rng(0), Cholesky(np.float64)
    matrix = np.cov(rng.normal(size=(40, 100)))
    for _ in range(10):
        new = rng.permutation(np.setdiff1d(np.arange(40), factor.members))[:8]
        assert factor.append(new, matrix[np.ix_(new, np.append(factor.members, new))])
        factor.keep(rng.random(len(factor.members)) < 0.8)
        own = matrix[np.ix_(factor.members, factor.members)]
        assert_allclose(factor.solve(own), np.eye(len(own)), atol=1e-10)
