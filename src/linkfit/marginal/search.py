"""Newton's method on a marginal likelihood, from exact gradients.

The Hessian is at first an approximation that secants correct. If that is slow to converge, and
whenever standard errors are wanted, it comes from differences of the gradient.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self, TypeVar

import numpy as np
from scipy.linalg import lapack

from linkfit.arrays import Floats, Mask
from linkfit.errors import ConvergenceError

_PATIENCE = 12  # After at least so many steps, the approximate Hessian is given up.
_MOST_STEPS = 150
_MOST_HALVINGS = 25
_MOST_BLOCKED = 5  # A step that is still out of range after so many cuts is against an edge.
_FLAT = 1e-12  # A curvature is at least this, once the Hessian's diagonal is scaled to 1.
_ROUNDING = 1e-6  # A decrement this small that has stopped falling is only rounding.


class BreakdownError(ConvergenceError):
    """The search has come to where its criterion means nothing. Another start may not."""


class SearchPoint(ABC):
    """A criterion at one value of its parameters. Derivatives wait until they are asked for."""

    params: Floats
    is_exact = False  # `curvature` is the Hessian itself.
    is_precise = False  # The gradient has nearly all its digits, so one-sided differences will do.
    trusted = 0  # Among so many first parameters, `curvature` stands for the Hessian.

    @property
    @abstractmethod
    def value(self) -> float:
        """The criterion, which is not finite where the parameters are out of range."""

    @property
    @abstractmethod
    def gradient(self) -> Floats: ...

    @property
    @abstractmethod
    def curvature(self) -> Floats:
        """An approximation to the Hessian."""

    @property
    @abstractmethod
    def radius(self) -> Floats:
        """How far each parameter may move in one step."""

    @property
    def noise(self) -> float:
        """How much of the value may be rounding."""
        return 1e-10 + 1e-13 * abs(self.value)

    @property
    def error(self) -> float:
        """The Newton decrement that an inner search has left."""
        return 0.0

    @abstractmethod
    def moved(self, step: Floats, tolerance: float = 0.0) -> Self:
        """Go to other parameters. An inner search may leave an `error` of `tolerance`."""

    @property
    def is_sound(self) -> bool:
        """Whether the criterion means enough here for a search to go on."""
        return True

    def failure(self) -> ConvergenceError:
        """Say why a search has ended here without an optimum."""
        return ConvergenceError(
            "The variances of the random effects or smooths did not converge: the likelihood is "
            "flat, or still rising. Leave out those terms that the data say least about.",
            self.params,
        )

    def probed(self, step: Floats) -> Floats:
        """Return the gradient after a very short step, to be differenced with this one."""
        return self.moved(step).gradient


P = TypeVar("P", bound=SearchPoint)


class Inverse(NamedTuple):
    """A root of a Hessian's inverse, once its eigenvalues are made positive."""

    root: Floats  # It has a row for every parameter, and a column for each free one.
    descent: Floats | None = None  # a direction of negative curvature, if there is any

    def step(self, point: SearchPoint) -> Floats:
        return -self.root @ (point.gradient @ self.root)


def minimise(point: P, free: Mask, tolerance: float) -> tuple[P, Floats]:
    """Return a point whose Newton decrement is within the tolerance, and its step."""
    correction, previous = np.zeros((len(free), len(free))), np.inf
    # Differences cost a gradient for each parameter, so as many cheap steps are tried first.
    is_slow, patience = False, max(_PATIENCE, int(free[point.trusted :].sum()))
    for count in range(_PATIENCE - patience, _MOST_STEPS):
        if not point.is_sound:
            break
        is_slow |= count >= _PATIENCE
        inverse = inverted(point.curvature + correction, free)
        inverse = inverse_hessian(point, free) if is_slow else inverse
        step = inverse.step(point)
        decrement = -float(step @ point.gradient)
        if not np.isfinite(decrement):
            break
        if point.error > max(decrement, tolerance) / 100 and count < _MOST_STEPS // 2:
            point = point.moved(0 * step, max(decrement, tolerance) / 1e4)
            continue
        is_stuck = is_slow and previous / 2 < decrement < max(_ROUNDING, point.noise)
        if decrement <= tolerance or is_stuck:
            # A variance of zero is always stationary, but need not be a minimum.
            descent = inverted(point.curvature, free).descent
            if descent is None or (lower := _line_search(point, descent, is_escape=True)) is None:
                return point, step
            point, correction = lower, 0 * correction
            continue
        if (lower := _line_search(point, step)) is None:
            if is_slow:
                break
            is_slow, correction = not correction.any(), 0 * correction
            continue
        if not point.is_exact and not is_slow:
            correction = _corrected(correction, point, lower, free)
        point, previous = lower, decrement
    raise point.failure()


def inverted(hessian: Floats, free: Mask | None = None) -> Inverse:
    """Invert a Hessian among the `free` parameters, which by default are all."""
    free = np.ones(len(hessian), bool) if free is None else free
    hessian, root = hessian[free][:, free], np.zeros((len(free), np.count_nonzero(free)))
    if not root.size or not np.isfinite(hessian).all():
        return Inverse(root * np.nan)
    upper, failed = lapack.dpotrf(hessian)
    if not failed:
        root[free] = lapack.dtrtri(upper)[0]
        return Inverse(root)
    sizes = np.abs(hessian.diagonal())
    scale = 1 / np.sqrt(sizes + _FLAT * sizes.max() + 1e-300)
    values, axes = np.linalg.eigh(hessian * scale * scale[:, None])
    root[free] = scale[:, None] * axes / np.sqrt(np.maximum(np.abs(values), _FLAT))
    return Inverse(root, root[:, 0])


def inverse_hessian(point: SearchPoint, free: Mask, floor: float = 0.0) -> Inverse:
    """Invert the Hessian itself, differencing the gradient over a share of a standard error.

    A `floor` is added to its curvatures, as a share of the usual, if some are only rounding.
    """
    guess = inverted(point.curvature, free)
    if point.is_exact:
        return guess
    directions = guess.root / np.maximum(np.abs(guess.root.T / point.radius).max(axis=1), 1)
    size = 1e-5 if point.is_precise else 1e-3

    def change(direction: Floats) -> Floats:
        ahead = point.probed(size * direction)
        if point.is_precise:
            return (ahead - point.gradient) / size
        return (ahead - point.probed(-size * direction)) / (2 * size)

    # A triangular root's first columns move only the first parameters.
    count = np.count_nonzero(~directions[point.trusted :].any(axis=0))
    first, rest = directions[:, :count], directions[:, count:].T
    changes = np.reshape(list(map(change, rest)), rest.shape) @ directions
    hessian = np.vstack(
        [np.hstack([first.T @ point.curvature @ first, changes[:, :count].T]), changes]
    )
    hessian = (hessian + hessian.T) / 2 + floor * np.eye(len(hessian))
    root, descent = inverted(hessian)
    return Inverse(directions @ root, None if descent is None else directions @ descent)


def _line_search(point: P, step: Floats, is_escape: bool = False) -> P | None:
    """Backtrack until the criterion falls. An escape from a saddle must fall beyond rounding."""
    step, blocked = step / max(np.abs(step / point.radius).max(), 1), 0
    for _ in range(_MOST_HALVINGS // 4 if is_escape else _MOST_HALVINGS):
        slope = -float(step @ point.gradient)
        there = point.moved(step, abs(slope) / 1e4)
        gain = point.value - there.value
        if gain > (point.noise if is_escape else 1e-4 * slope - point.noise):
            return there
        if (blocked := blocked + (not np.isfinite(gain))) == _MOST_BLOCKED:
            break
        is_known = np.isfinite(gain) and not is_escape
        step = step * (np.clip(slope / (2 * (slope - gain)), 0.1, 0.5) if is_known else 0.25)
    return None


def _corrected(correction: Floats, old: SearchPoint, new: SearchPoint, free: Mask) -> Floats:
    """Change the correction as little as makes the Hessian agree with a step's secant."""
    step, mean = new.params - old.params, (old.curvature + new.curvature) / 2
    miss = (new.gradient - old.gradient - (mean + correction) @ step) * free
    along = new.curvature @ step * free
    if not (length := float(along @ step)) > 0:
        return correction
    half = np.outer(miss - along * (miss @ step) / (2 * length), along / length)
    return correction + half + half.T
