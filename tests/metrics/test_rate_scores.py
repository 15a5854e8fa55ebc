"""Gini, Lorenz and lift, against brute force and identities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from linkfit import metrics


@pytest.fixture
def policies():
    """Simulated claims, with the five distinct rates that a model of one factor would predict."""
    rng = np.random.default_rng(0)
    rate = rng.choice([0.11, 0.23, 0.37, 0.71, 1.3], 400)
    years = rng.uniform(0.1, 3, 400)
    return rng.poisson(rate * years), rate, years


def pairwise_gini(y, rate, years):
    return y @ np.sign(rate[:, None] - rate) @ years / (y.sum() * years.sum())


def test_gini_compares_every_claim_with_every_year(policies):
    y, rate, years = policies
    assert len(np.unique(rate * years / years)) > 5  # rounding splits the ties
    raw = metrics.gini(y, rate * years, exposure=years, normalize=False)
    assert raw == pytest.approx(pairwise_gini(y, rate, years), rel=1e-12)
    normalized = metrics.gini(y, rate * years, exposure=years)
    assert normalized == pytest.approx(raw / pairwise_gini(y, y / years, years), rel=1e-12)


def test_gini_is_twice_the_area_above_the_lorenz_curve(policies):
    y, rate, years = policies
    curve = metrics.lorenz_curve(y, rate * years, exposure=years)
    assert len(curve) == 6
    area = np.trapezoid(curve["observed"], curve["exposure"])
    assert 1 - 2 * area == pytest.approx(pairwise_gini(y, rate, years))


def test_gini_of_a_binary_outcome_follows_from_auc(policies):
    y, rate, w = policies
    want = 2 * metrics.auc(y > 0, rate, w) - 1
    assert metrics.gini(y > 0, rate, weights=w) == pytest.approx(want)


def test_exposure_alone_earns_no_gini(policies):
    y, _, years = policies
    assert metrics.gini(y, 0.3 * years, exposure=years) == pytest.approx(0, abs=1e-12)
    assert metrics.gini(y, y, exposure=years) == pytest.approx(1)


def test_rates_weighted_by_exposure_score_like_totals(policies):
    y, rate, years = policies
    for score in (metrics.gini, metrics.lift):
        totals = score(y, rate * years, exposure=years)
        assert_allclose(score(y / years, rate, weights=years), totals)


def test_lift_ranks_by_rate_and_bins_by_exposure():
    table = metrics.lift([3, 1, 2, 2], [2, 1, 1.5, 1], bins=2, exposure=[4, 1, 1, 2])
    assert table.to_dict("list") == {
        "min": [0.5, 1],
        "max": [0.5, 1.5],
        "exposure": [6, 2],
        "predicted": [0.5, 1.25],
        "observed": [5 / 6, 1.5],
        "lift": [5 / 6, 1.5],
        "gain": [1, 3 / 8],
    }
