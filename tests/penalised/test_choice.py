"""`lambda_min` and `lambda_1se` come from a true minimum of the held-out deviance, or fail."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.sklearn import GLMRegressorCV

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(200, 6)), RNG.normal(size=200)
FOLDS = {"cv": 4, "seed": 1}


def frame(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def assert_chooses_nothing(path, reason):
    for name in ("lambda_min", "lambda_1se"):
        with pytest.raises(lf.DataError, match=reason):
            getattr(path, name)
    assert "No lambda is chosen" in repr(path) and "lambda_min" not in repr(path)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_the_default_grid_goes_on_while_the_curve_falls(l1_ratio):
    data = frame(X, X.sum(axis=1) + 1e-4 * NOISE)
    path = lf.path("y ~ .", data, l1_ratio=l1_ratio, **FOLDS)
    assert path.cv_mean.min() < 1.3e-8 < path.cv_mean[:100].min() / 2
    whole = lf.path("y ~ .", data, l1_ratio=l1_ratio, lambdas=path.lambdas, **FOLDS)
    assert_allclose(path.coefs, whole.coefs, atol=1e-9)
    assert_allclose([path.cv_mean, path.cv_se], [whole.cv_mean, whole.cv_se], rtol=1e-5)
    assert (path.lambda_min, path.lambda_1se) == (whole.lambda_min, whole.lambda_1se)


def test_a_wide_path_goes_on_too():
    x = np.random.default_rng(1).normal(size=(60, 300))
    path = lf.path("y ~ .", frame(x, x[:, :3].sum(axis=1) + 1e-3 * NOISE[:60]), **FOLDS)
    assert path.lambdas[-1] < path.lambda_min < path.lambdas[99] and path.cv_mean.min() < 1e-5


def test_a_curve_that_has_levelled_off_keeps_its_hundred_lambdas():
    path = lf.path("y ~ .", frame(X, X.sum(axis=1) + NOISE), **FOLDS)
    assert len(path.lambdas) == 100 and path.lambda_min <= path.lambda_1se


@pytest.mark.parametrize("l1_ratio", [1, 0])
def test_the_grid_reaches_a_useful_column_in_tiny_units(l1_ratio):
    x, y = X * [1e5, 1, 1, 1, 1, 1e-4], X[:, 0] + X[:, 5] + 0.3 * NOISE
    model = GLMRegressorCV(l1_ratio=l1_ratio).fit(x, y)
    assert_allclose(model.coef_[5], 1e4, rtol=0.1)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_perfect_fit_ends_with_a_choice(family):
    x = X + np.sign(X)
    y = x.sum(axis=1) if family == "gaussian" else 1 * (x[:, 0] > 0)
    path = lf.path("y ~ .", frame(x, y), family, **FOLDS)
    assert len(path.lambdas) <= 200
    assert_allclose(path.at(path.lambda_min).predict(), y, atol=0.01)


def test_given_lambdas_that_stop_too_soon_choose_nothing():
    data = frame(X, X.sum(axis=1) + NOISE)
    path = lf.path("y ~ .", data, lambdas=[1, 0.5], **FOLDS)
    assert_chooses_nothing(path, "Give smaller lambdas")
    assert len(path.cv_mean) == len(path.coefs) == 2 and path.plot("cv").axes
    assert lf.path("y ~ .", data, lambdas=[1, 0.001], **FOLDS).lambda_min == 0.001
    assert GLMRegressorCV(alphas=[1, 0.5]).fit(X, data["y"]).alpha_ == 0.5


def test_a_curve_that_the_links_range_cuts_short_chooses_nothing():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1))
    data = frame(x, rng.gamma(3, np.exp(0.8 * x[:, 0]) / 3))
    path = lf.path("y ~ .", data, "gamma", cv=3, seed=1)
    assert np.isinf(path.cv_mean[path.cv_mean.argmin() + 1])
    assert_chooses_nothing(path, "link that cannot leave the range")
    given = lf.path("y ~ .", data, "gamma", lambdas=path.lambdas[:40], cv=3, seed=1)
    assert_chooses_nothing(given, "link that cannot leave the range")
    assert lf.path("y ~ .", data, "gamma", "log", cv=3, seed=1).lambda_min < 0.1


def test_a_path_that_stops_early_chooses_nothing():
    x = np.linspace(0, 1, 400)[:, None]
    y = 1 * (np.random.default_rng(0).random(400) < np.exp(4 * (x[:, 0] - 0.7)))
    with pytest.warns(lf.LinkfitWarning, match="stops after"):
        path = lf.path("y ~ .", frame(x, y), "binomial", "log", **FOLDS)
    assert_chooses_nothing(path, "link that cannot leave the range")
