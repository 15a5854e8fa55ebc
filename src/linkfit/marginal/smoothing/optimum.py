"""The search for the REML optimum: on working models at first, and then on the criterion itself."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Self

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.errors import ConvergenceError, DataError, listing
from linkfit.marginal.criterion import MixedPoint
from linkfit.marginal.search import SearchPoint, inverted, minimise
from linkfit.marginal.smoothing.criterion import WorkingPoint

_START_STEPS = 3
_WORKING_ROUNDS = 5
_NEAR = 30  # Within so many tolerances, the next working model will be the last.
_SHORT = 0.5  # A working model holds for a step this long in the auxiliary parameters.
_MOST_STEPS = 60
_CANCELLED = 1e4  # A least-squares loss that has fallen so many times is expanded again.
# Random effects of so many standard errors leave under five digits of a sum of squares, or of a
# deviance, which has fewer to begin with.
_MOST_LINEAR_DEVIATION, _MOST_DEVIATION = 3e5, 2e4
# These values of t run from a line to a curve that is free, even beside one very far value.
_SCANNED = np.concatenate([[0.03], np.arange(0.3, 9, 0.3), np.arange(9, 24, 0.6)])
_RIVAL = 1.0  # A dip in a scan is followed if it comes this near the best, in log-likelihood.
_LEVEL = 1.5  # So are the ends of a stretch that stays this near, if the rows are few.
_FEW_ROWS = 5000
_RELATED = 0.7  # Two curves can stand in for each other if some of their columns correlate so.


class ExactPoint(SearchPoint):
    """A working model that was made at its own optimum has the exact criterion and gradient."""

    def __init__(self, start: WorkingPoint) -> None:
        self.params, found = start.params, _inner_optimum(start)
        self.is_exact = start.is_exact and start.smoothing.problem.likelihood.quadratic
        self.is_valid, self.working = found is not None, found.with_drift() if found else start

    def moved(self, step: Floats, tolerance: float = 0.0) -> Self:
        return type(self)(self.working.moved(step))

    @property
    def value(self) -> float:
        return self.working.value if self.is_valid else np.inf

    @property
    def gradient(self) -> Floats:
        return self.working.gradient if self.is_valid else np.full(len(self.params), np.nan)

    @property
    def curvature(self) -> Floats:
        return self.working.curvature

    @property
    def radius(self) -> Floats:
        return self.working.radius

    @property
    def noise(self) -> float:
        return self.working.noise + self.working.tolerance

    @property
    def is_sound(self) -> bool:
        return self.is_valid and not _without_residuals(self.working, self.params)


def _is_at_optimum(point: WorkingPoint) -> bool:
    problem, model = point.smoothing.problem, point.model
    if problem.likelihood.quadratic:
        return model.loss <= _CANCELLED * point.penalised_loss
    # The expansion in a log dispersion is good to 1e-10 per row within this.
    is_near = np.abs(point.params[: len(model.auxiliary)] - model.auxiliary).max(initial=0) < 1e-4
    return bool(is_near) and point.distance <= point.tolerance


def _inner_optimum(point: WorkingPoint) -> WorkingPoint | None:
    """Find the coefficients by Newton's method, or return None if they have no optimum here."""
    is_observed = True
    for _ in range(_MOST_STEPS):
        if not point.is_valid or (is_observed and _is_at_optimum(point)):
            return point if point.is_valid else None
        if (ahead := _stepped(point, point.step)) is None:
            return None
        point, is_observed = ahead
    return None


def _stepped(point: WorkingPoint, step: Floats) -> tuple[WorkingPoint, bool] | None:
    """Remake the working model after step halving, and say if it has the observed Hessian."""
    smoothing, model, auxiliary = point.smoothing, point.model, point.params[: point.own.start]
    before = model.loss + point.penalty(model.position)
    if smoothing.has_ancillary and auxiliary[0] != model.auxiliary[0]:
        before = np.inf
    for _ in range(_MOST_STEPS):
        there = smoothing.expand(model.position + step, auxiliary)
        if there and there.loss + point.penalty(there.position) <= before + 1e-11 * abs(before):
            there = there._replace(drift=model.drift, drift_at=model.drift_at)
            if (ahead := point.on(there)).is_valid:
                return ahead, True
            there = smoothing.expand(there.position, auxiliary, "expected")
            return there and (point.on(there), False)
        step = step / (2 if there else 8)
    return None


def maximise_reml(start: WorkingPoint) -> WorkingPoint:
    """Return the best optimum. Its working model is made there, and has the drift."""
    try:
        best = _local_optimum(approached(start))
    except ConvergenceError as error:
        if names := _without_residuals(start, error._coef):
            raise DataError(
                f"The random effects by {listing(names)} leave next to no residual, so there is no "
                "noise by which to choose how smooth a curve is. Check that the response varies "
                "within the groups, or model the groups' means."
            ) from None
        raise
    for _ in start.t:  # Each round settles at least one smooth.
        rivals = _local_optima(_rivals(best))
        if (better := next((r for r in rivals if r.value < best.value - 1e-4), None)) is None:
            break
        best = better
    return best


def _without_residuals(point: WorkingPoint, params: Floats) -> list[str]:
    """Name the groupings that leave next to no residual, at these parameters."""
    if not isinstance(point, MixedPoint) or point.smoothing.normaliser is None:
        return []
    most = (
        _MOST_LINEAR_DEVIATION if point.smoothing.problem.likelihood.quadratic else _MOST_DEVIATION
    )
    sizes = np.abs(point.parameters.standard(params[-len(point.theta) :]))
    pairs = zip(point.structure.groupings, point.structure.columns, strict=True)
    return [grouping.name for grouping, own in pairs if sizes[own].max() > most]


def approached(point: WorkingPoint, rounds: int = _WORKING_ROUNDS) -> WorkingPoint:
    """Go near the optimum on working models, which spares most of the passes."""
    if isinstance(point, MixedPoint):
        for _ in range(_START_STEPS):
            point = min(point, point.moved(point.start_step()), key=lambda one: one.value)
    if point.smoothing.problem.likelihood.quadratic:
        return point
    earlier = None
    for _ in range(rounds):
        try:
            best = _working_optimum(point)
            if best.distance <= _NEAR * best.tolerance:  # The last step then allows for the drift.
                best = _working_optimum(best.with_drift())
        except ConvergenceError:
            break
        if _is_at_optimum(best):
            return best
        ahead = _stepped(best, best.step if earlier is None else _third_order_step(best, earlier))
        if ahead is None or not ahead[1] or not np.isfinite(ahead[0].value):
            break
        point, earlier = ahead[0], best
    return point


def _third_order_step(point: WorkingPoint, earlier: WorkingPoint) -> Floats:
    """Correct Newton's step as Chebyshev did, taking third derivatives from the last two Hessians.

    If the last step changed a curvature by a share m, then this one falls short by m^2 / 4. That
    is much in the sparse tail of a curve, and allowing for it saves a pass more often than not.
    """

    def shares(step: Floats) -> Floats:
        return point.unscaled(point.solve(point.scaled(point.times(step) - earlier.times(step))))

    more = shares(shares(point.step)) / 4
    is_slight = abs(more @ point.times(more)) < point.distance * point.dispersion / 4
    return point.step + more * is_slight  # A large correction is not to be trusted.


def _working_optimum(point: WorkingPoint) -> WorkingPoint:
    if not np.isfinite(point.value):
        raise point.failure()
    best, step = minimise(point, _safe_to_move(point), 1e-4)
    return min(best, best.moved(step), key=lambda one: one.value)


def _safe_to_move(point: WorkingPoint) -> Mask:
    """Hold an ancillary parameter far from its optimum, and a dispersion that has no minimum."""
    free, count = np.ones(len(point.params), bool), point.own.start
    if point.smoothing.has_ancillary:
        inverse = inverted(point.curvature, np.arange(len(free)) < count)
        if inverse.descent is not None or np.abs(inverse.step(point)).max() > _SHORT:
            free[:count] = point.model.normaliser.hessian.diagonal() >= 0
            free[0] = False
    return free


def _local_optimum(start: WorkingPoint) -> WorkingPoint:
    point, step = minimise(ExactPoint(start), np.ones(len(start.params), bool), start.tolerance)
    last = min(point.working.moved(step), point.working, key=lambda one: one.value)
    return _inner_optimum(last) or point.working  # So short a step leaves the drift as it was.


def _local_optima(starts: Iterable[WorkingPoint]) -> Iterator[WorkingPoint]:
    for start in starts:
        with suppress(ConvergenceError):
            yield _local_optimum(start)


def _is_separable(point: WorkingPoint) -> bool:
    """Say whether a scan of each parameter alone tells all, as for unrelated curves in lm()."""
    if not point.is_exact or not point.smoothing.problem.likelihood.quadratic:
        return False
    owns, gram = 1.0 * (point.parts > 0), point.model.gram_among(point.smoothing.penalised)
    scale = np.sqrt(gram.diagonal()) + 1e-300
    are_apart = owns.T @ (1 - np.eye(len(owns))) @ owns > 0
    return bool((np.abs(gram / scale / scale[:, None])[are_apart] < _RELATED).all())


def _rivals(best: WorkingPoint) -> Iterator[WorkingPoint]:
    """Yield the working model's other dips along each smoothing parameter, which are few.

    Along one parameter, the criterion has a closed form in the eigenvalues of its penalty.
    """
    penalised = best.smoothing.penalised
    coef, precision = best.optimum[penalised], best.precision[penalised]
    is_in_doubt = best.smoothing.problem.rows.n <= _FEW_ROWS and not _is_separable(best)
    for j, (part, t) in enumerate(zip(best.parts, np.abs(best.t), strict=True)):
        root = np.sqrt(part[own := np.flatnonzero(part)])
        sizes, axes = np.linalg.eigh(best.covariance[own][:, own] * root * root[:, None])
        along, drift = root * coef[own] @ axes, root * best.adjoint[penalised][own] @ axes
        squares = along * (along / best.dispersion - 2 * drift)
        grid = np.sort(np.append(_SCANNED[np.abs(_SCANNED - t) > 0.1], t))
        more = (np.sinh(t) / np.sinh(grid))[:, None] ** 2 - 1
        grown = 1 + more * sizes
        prior = np.log1p(more * (part[own] / precision[own])).sum(axis=1)
        heights = ((np.log(grown) + more * squares / grown).sum(axis=1) - prior) / 2
        sides = np.pad(heights, 1, constant_values=np.inf)
        dips = (heights < sides[:-2]) & (heights < sides[2:]) & (heights < _RIVAL) & (grid != t)
        # Where the scan is nearly level, the other parameters or the weights may open a dip.
        level = grid[heights < _LEVEL]
        ends = [end for end in (level[0], level[-1]) if abs(end - t) > 1 and is_in_doubt]
        for there in [*grid[dips], *ends]:
            step = np.zeros(len(best.params))
            step[best.own.start + j] = there - best.params[best.own.start + j]
            yield best.moved(step)
