"""From a start to the maximum of a marginal likelihood, and to its parameters' uncertainty."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from linkfit.arrays import Floats, Mask
from linkfit.errors import ConvergenceError, DataError
from linkfit.marginal.criterion import MixedPoint
from linkfit.marginal.laplace import OUT_OF_RANGE, LaplacePoint
from linkfit.marginal.linear import LinearPoint
from linkfit.marginal.parameters import Parameters
from linkfit.marginal.quadrature import QuadraturePoint, SortedRows
from linkfit.marginal.restarts import Peak, highest
from linkfit.marginal.search import P, SearchPoint, inverse_hessian, inverted, minimise
from linkfit.marginal.structure import Structure
from linkfit.solve.dataset import InMemoryData

MOST_POINTS = 1000
# A model gets one start if it has more random effects than this, or if it is not linear and has
# more rows.
MOST_EFFECTS, MOST_ROWS = 2000, 20_000
_FIRST_POINTS, _CRUDE_POINTS = 7, 100
_NEAR_ZERO = 1e-3  # A column of the factor is tried at zero if it is within this squared distance.
_RIDGE_CURVATURE = 1e-6  # With less, errors along a level ridge would magnify rounding.
_MOST_CANCELLED = 1e11  # Beyond this, the residual sum of squares has under five digits.
_LOUIS_CONDITION = 3e3  # Beyond this condition number, X'WX has too few digits for errors.


class Slopes(NamedTuple):
    """How things move along each column of a root of all the parameters' covariance.

    The *first* columns move the coefficients alone. The *last* move the variances too.
    """

    modes: Floats  # (effect, column): b, as the spherical effects that make it
    factor: Floats  # (last, row, column)
    log_sigma: Floats  # by last column; it is zero except in a linear model
    covariance: Floats  # (last, first, first): the coefficients', relative to their root
    between: Floats  # by column of the factor: how many coefficients are told between its levels
    excess: Floats  # (first, first), or empty where it would change no test

    @property
    def first(self) -> int:
        return self.covariance.shape[-1]


@dataclass(frozen=True)
class Optimum(ABC):
    """The search ended at `point`, and one more Newton step led to `final`."""

    point: SearchPoint
    final: MixedPoint
    free: Mask  # The other parameters are at zero, on the boundary.
    loss: float
    coef_root: Floats  # of the covariance of the coefficients' parameters
    points: int

    @abstractmethod
    def slopes(self) -> Slopes: ...

    @abstractmethod
    def point_at(self, parameters: Parameters, params: Floats) -> SearchPoint:
        """Evaluate the same criterion anywhere, with the variances parameterised in any way."""

    @property
    def factor(self) -> Floats:
        """The Cholesky factor, with exact zeros on the boundary."""
        parameters = self.final.parameters
        return parameters.scale @ np.tensordot(self.final.theta, parameters.basis, 1)

    @property
    def effects(self) -> Floats:
        """The conditional modes of b."""
        return self.final.structure.times(self.factor, self.final.modes)

    def _slopes(self, last: Floats, log_sigma: Floats, covariance: Floats) -> Slopes:
        """Carry derivatives to the root's columns. `last` is the root's corner of the last ones."""
        final, first = self.final, len(self.coef_root)
        of_theta = last[-len(final.theta) :]
        modes = np.zeros((len(final.modes), first + last.shape[1]))
        modes[:, : self.coef_root.shape[1]] -= final.regression @ self.coef_root
        modes[:, first:] += final.mode_slopes @ of_theta
        factor = final.parameters.scale @ np.tensordot(of_theta.T, final.parameters.basis, 1)
        whitened = final.regression @ (root := self.coef_root[:, :first])
        between = final.structure.outer_sums(whitened, whitened).diagonal()
        covariance = np.tensordot(last.T, covariance, 1)
        return Slopes(modes, factor, log_sigma, covariance, between, final.excess(root, of_theta))


@dataclass(frozen=True)
class LinearOptimum(Optimum):
    """The coefficients and the variances are orthogonal, so each has a root of its own."""

    final: LinearPoint

    @cached_property
    def root(self) -> Floats:
        return _covariance_root(self.final, self.free, self.final.parameters)

    def slopes(self) -> Slopes:
        return self._slopes(self.root, self.root[0], self.final.covariance_slopes())

    def point_at(self, parameters: Parameters, params: Floats) -> SearchPoint:
        return LinearPoint(self.final.sums, parameters, self.final.reml, params)


@dataclass(frozen=True)
class GeneralOptimum(Optimum):
    final: LaplacePoint
    root: Floats  # It is upper triangular among the free parameters.

    def slopes(self) -> Slopes:
        first = len(self.coef_root)
        last, covariance = self.root[first:, first:], self.coef_root[:, :first]
        return self._slopes(last, 0 * last[0], self.final.information_slopes(covariance))

    def point_at(self, parameters: Parameters, params: Floats) -> SearchPoint:
        if isinstance(self.point, QuadraturePoint):
            return replace(self.point, parameters=parameters, params=params)
        return LaplacePoint(self.final.integrand, parameters, params, 0 * self.final.modes, 0.0)


def _covariance_root(point: SearchPoint, free: Mask, parameters: Parameters) -> Floats:
    return inverse_hessian(point, free, _RIDGE_CURVATURE * bool(parameters.confounded)).root


def tolerance_of(structure: Structure) -> float:
    """Return the Newton decrement from which one more step gives the variances over five digits.

    With more levels, a standard error is a smaller share of them, and the step is more accurate.
    """
    return min(2e-13 * min(grouping.levels for grouping in structure.groupings) ** 3, 1e-3)


def maximise_linear(start: LinearPoint) -> LinearOptimum:
    climb = partial(_to_boundary, start.parameters, tolerance_of(start.structure))
    is_small = start.structure.effects <= MOST_EFFECTS
    try:
        point, step, free = highest(start, start.parameters, climb) if is_small else climb(start)
    except ConvergenceError as error:
        _require_residuals(start.moved(error._coef - start.params))
        raise
    _require_residuals(point := point.moved(step))
    return LinearOptimum(point, point, free, point.value, point.root, 1)


def _require_residuals(point: LinearPoint) -> None:
    if not point.is_valid or point.cancelled.max() > _MOST_CANCELLED:
        raise DataError(
            "The random effects leave next to no residual, so its variance cannot be estimated. "
            "Check that the response varies within the groups, or model the groups' means."
        )


def with_rule(start: LaplacePoint, points: int | None) -> LaplacePoint | QuadraturePoint:
    """Take the same parameters to a quadrature rule. With None, that is the first to be tried."""
    if points == 1:
        return start
    integrand = start.integrand
    assert isinstance(integrand.rows, InMemoryData)
    root = integrand.root[integrand.root.any(axis=1)]
    condition = np.linalg.cond(root / np.linalg.norm(root, axis=1)[:, None]) if root.size else 1
    same = integrand, start.parameters, SortedRows.of(integrand.rows)
    is_exact = points is None and bool(condition < _LOUIS_CONDITION)
    return QuadraturePoint(*same, points or _FIRST_POINTS, start.params, start.modes, is_exact)


def maximise(start: LaplacePoint, points: int | None) -> GeneralOptimum:
    tolerance, integrand = tolerance_of(start.structure), start.integrand

    def climb(point: Any) -> Peak[Any]:
        point = point if points else _converged_rule(point, tolerance)
        return _to_boundary(start.parameters, tolerance, point)

    first, is_wary = with_rule(start, points), integrand.likelihood.has_limits
    is_small = start.structure.effects <= MOST_EFFECTS and integrand.rows.n <= MOST_ROWS
    point, _, free = highest(first, start.parameters, climb, is_wary) if is_small else climb(first)
    root = _covariance_root(point, free, start.parameters)
    if not np.isfinite(root).all():
        raise ConvergenceError(OUT_OF_RANGE)
    root[free] = linalg.rq(root[free], mode="r") if root.size else 0
    step = -root @ (point.gradient @ root)
    if isinstance(point, QuadraturePoint):
        final = LaplacePoint(integrand, start.parameters, point.params + step, point.modes, 0)
        used = point.points
    else:
        final, used = point.nudged(step), 1
    if not np.isfinite(final.value):  # This also makes the last pass, so that nothing else need.
        raise ConvergenceError("The modes of the random effects were not found. Use fewer terms.")
    loss = point.value + float(point.gradient @ step) / 2
    return GeneralOptimum(point, final, free, loss, root[: -len(final.theta)], used, root)


def _converged_rule(point: QuadraturePoint, tolerance: float) -> QuadraturePoint:
    """Add half as many points again, until that moves neither the optimum nor its value."""
    free = np.ones(len(point.params), bool)
    while point.points < MOST_POINTS:
        try:
            point, step = minimise(point, free, np.sqrt(tolerance) / 10)
        except ConvergenceError:  # A crude rule jumps where a group's mode does.
            if point.points > _CRUDE_POINTS or point.integrand.likelihood.bounded:
                raise
            point = replace(point, points=4 * point.points + 1)
            continue
        expected = point.value + point.gradient @ step / 2
        point = point.moved(step, points=min(point.points * 3 // 2 | 1, MOST_POINTS))
        decrement = -inverted(point.curvature, free).step(point) @ point.gradient
        is_same = abs(point.value - expected) < 1e-7 + 1e-8 * abs(expected) + point.noise
        if is_same and decrement < max(tolerance, point.integrand.noise):
            return point
    raise ConvergenceError(
        f"The integral over the random effect has not converged with {MOST_POINTS:,} points. "
        "Either the groups all but decide the response, so model them instead of the rows; or the "
        "link is one that the effects strain, so use the default. Or pass quadrature= to accept an "
        "approximation."
    )


def _to_boundary(parameters: Parameters, tolerance: float, point: P) -> Peak[P]:
    """Minimise, and fix at zero each column of the factor that is on its way there."""
    free = np.ones(len(point.params), bool)
    column = np.append(np.full(len(free) - len(parameters.column), -1), parameters.column)
    point, step = minimise(point, free, tolerance)
    for own in (column == j for j in reversed(range(len(parameters.scale)))):
        if np.abs(point.curvature.diagonal()[own]) @ point.params[own] ** 2 < _NEAR_ZERO:
            there = point.moved(np.where(own, -point.params, step))
            if there.value <= point.value + point.noise:
                free &= ~own
                point, step = minimise(there, free, tolerance)
    return Peak(point, step, free)
