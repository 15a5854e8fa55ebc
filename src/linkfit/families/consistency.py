"""Checks of a family's formulas: that it has a density, and that a user's own agree.

A slope that is off by a factor would otherwise give wrong standard errors without a sign.
"""

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.families.family import Family, Support
from linkfit.families.links import Link

_MEANS = np.array([0.15, 0.3, 0.45, 0.6, 0.85, 1.7, 4.0, 30.0])
_STEP = 1e-5  # A central difference with this relative step is far more accurate than the check.


def means_in(support: Support) -> Floats:
    """Return a few means, small and large, at which to try a family's formulas."""
    low, high, _ = support
    mu = (
        low + (high - low) * _MEANS
        if np.isfinite(high - low)
        else _MEANS + np.nan_to_num(low, neginf=0)
    )
    return mu[mu < high]


def has_density(family: Family) -> bool:
    """Say whether the family has a likelihood. A quasi family has only a variance."""
    if not family.estimates_dispersion:
        return True
    y = means_in(family.support)
    with np.errstate(all="ignore"):
        return not np.isnan(family.saturated_loglik(y, np.ones(len(y)), 1.0)).all()


def require_consistent(family: Family, link: Link) -> None:
    """Check the formulas against central differences, at means that both allow."""
    low, high, _ = family.support
    bounded, mu = np.isfinite(high - low), means_in(family.support)
    with np.errstate(all="ignore"):
        mu = mu[np.isfinite(link.link(mu))]
        eta, h = link.link(mu), _STEP * np.minimum(mu - low, np.minimum(high - mu, 1))
        own, kin = type(link).__name__, type(family).__name__
        _require(link.mean(eta), mu, f"{own}.mean is not the inverse of {own}.link")
        slope = 2 * h / (link.link(mu + h) - link.link(mu - h))
        _require(link.slope(eta), slope, f"{own}.slope is not the derivative of {own}.mean")
        y = np.roll(mu, 1) if bounded else np.ceil(np.roll(mu, 1))  # it may know only counts
        change = (family.unit_deviance(y, mu + h) - family.unit_deviance(y, mu - h)) / (2 * h)
        what = f"{kin}.unit_deviance does not have the derivative 2 (mu - y) / variance(mu)"
        _require(change, 2 * (mu - y) / family.variance(mu), what)
        scale = family.unit_deviance(y, mu)
        _require(family.unit_deviance(y, y) + scale, scale, f"{kin}.unit_deviance(y, y) is not 0")


def _require(found: Floats, expected: Floats, what: str) -> None:
    if not np.allclose(found, expected, rtol=1e-4, atol=0):
        raise DataError(f"{what}, so the fit would be wrong. Correct the formula.")
