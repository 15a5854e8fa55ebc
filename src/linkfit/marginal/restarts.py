"""Other starts, since a marginal likelihood can have more than one peak.

Rival peaks share the variation out differently: one has a variance at or near zero that another
does not. They arise where groups are few or very unequal, and some variance is poorly known.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NamedTuple

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.errors import ConvergenceError
from linkfit.marginal.parameters import Parameters
from linkfit.marginal.search import BreakdownError, P, SearchPoint, inverted, minimise

_MOST_PARAMETERS = 40  # A model with more variances and correlations gets one start.
_MOST_IN_TURN = 6  # With more variances than this, they are made small only all together.
_WELL_KNOWN = 5.0  # A standard deviation of so many of its standard errors is in no doubt.
_SMALL, _LARGE = 0.15, 4.0  # These starts are in standard errors of a level's effect.
_LOOSE = 1e-3  # A rival search stops at this Newton decrement, unless it is ahead.


class Peak(NamedTuple, Generic[P]):
    point: P
    step: Floats  # the last Newton step, not yet taken
    free: Mask  # The other parameters are at zero, on the boundary.


def highest(
    start: P, parameters: Parameters, climb: Callable[[P], Peak[P]], is_wary: bool = False
) -> Peak[P]:
    """Return the best of the peaks that `climb` reaches from this start and from others.

    A wary search ignores peaks at far larger variances than the first. Laplace's approximation has
    false ones there, at which it overstates the likelihood of groups that are all of one outcome.
    """
    everything, count = np.ones(len(start.params), bool), len(parameters.basis)
    try:
        peak = climb(start)
    except BreakdownError:
        peak = climb(_moved(start, parameters, np.full(len(parameters.scale), _SMALL)))
    if count > _MOST_PARAMETERS or not _is_in_doubt(peak.point, parameters):
        return peak
    first, length = peak.point, float(np.linalg.norm(peak.point.params[-count:]))
    large, most = (max(length, 1), 2 * max(length, 1)) if is_wary else (max(length, _LARGE), np.inf)
    for is_small in _choices(len(parameters.scale)):
        with suppress(ConvergenceError):
            other = _moved(first, parameters, np.where(is_small, _SMALL, large))
            rival, step = minimise(other, everything, _LOOSE)
            is_ahead = rival.value + rival.gradient @ step < peak.point.value - 2 * _LOOSE
            if is_ahead and np.linalg.norm(rival.params[-count:]) < most:
                peak = min(peak, climb(rival), key=lambda found: found.point.value)
    return peak


def _is_in_doubt(point: SearchPoint, parameters: Parameters) -> bool:
    root = inverted(point.curvature).root
    own = np.flatnonzero(parameters.is_diagonal) - len(parameters.basis)
    errors = np.linalg.norm(root[own], axis=1)
    return not (np.abs(point.params[own]) > _WELL_KNOWN * errors).all()


def _choices(size: int) -> list[Floats]:
    """Make all variances small, then each in turn beside large ones, and then none."""
    return [np.ones(size), *(np.eye(size) if 1 < size <= _MOST_IN_TURN else ()), np.zeros(size)]


def _moved(point: P, parameters: Parameters, deviations: Floats) -> P:
    """Go to uncorrelated effects with these standardised deviations."""
    step, theta = np.zeros(len(point.params)), parameters.of(np.diag(deviations))
    step[-len(theta) :] = theta - point.params[-len(theta) :]
    if not np.isfinite((there := point.moved(step, _LOOSE)).value):
        raise there.failure()
    return there
