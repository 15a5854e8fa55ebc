"""The error in a point's coefficients, as the proximal Newton step from it estimates it.

Among correlated columns the loss is nearly flat in some directions, so small KKT residuals say
little about the coefficients. The step to the quadratic model's own optimum does, provided that
the model is minimised thoroughly enough to follow those directions.
"""

from collections.abc import Sequence

import numpy as np

from linkfit.arrays import Floats
from linkfit.paths.objective import Objective, Point
from linkfit.paths.problem import PathProblem
from linkfit.paths.quadratic import Quadratic
from linkfit.paths.tolerance import Tolerance

_UNSOLVED = 0.2  # This share of the allowed error may remain in a model's optimum.
_UNCANCELLED = 0.015  # This share of the rows' rounding can bias a score, and the rest cancels.
# In an exponential tail a Newton step moves a predictor by about one, however far the optimum is.
# So that such a step never passes for small, no standardised slope counts as larger than this.
_TAIL = 2.0
_FLAT = 3e-3  # A direction is flat if it has this share of its columns' own curvature.
COARSE = 3e-2  # Without a flat direction, this resolution hides at most twice the aim.
_TIED = 0.98  # A coefficient whose score is this share of its penalty may belong in the model.


class Accuracy:
    """Slopes are judged against the largest slope, both as they are and standardised.

    A raw intercept is judged against the largest raw coefficient. Vectors are in the order of the
    model's working set.
    """

    def __init__(self, elastic: PathProblem, tolerance: Tolerance, model: Quadratic) -> None:
        self.tolerance, self.model, self.net = tolerance, model, elastic.net.take(model.columns)
        self.free, self.penalised = elastic.free[model.columns], elastic.penalised[model.columns]
        predictor, column = np.divmod(model.columns, len(elastic.factors))
        is_intercept = column < len(elastic.problem.intercepts[0].columns)
        self.largest = _TAIL if elastic.problem.likelihood.has_limits else np.inf
        self.is_slope = self.free & ~is_intercept
        self.size = np.where(self.free, elastic.size[model.columns], 1.0)
        shift = (
            np.where(is_intercept, 1.0, -elastic.problem.centring.centres[0][column]) * self.free
        )
        count = elastic.predictors  # a softmax's intercepts are reported less their mean
        self.to_intercepts = (np.eye(count) - (count > 1) / count)[:, predictor] * shift
        # Independent errors in the standardised slopes reach an intercept magnified this much.
        self.magnification = max(float(np.linalg.norm(shift / self.size)), 1.0)
        # Imitating the intercept with other columns pays their ridge, so it has that curvature too.
        mean = elastic.moments.mean[column] * self.penalised
        least = (self.net.l2 / self.size**2)[self.penalised].min(initial=np.inf)
        shared = least / (1 + np.sum((mean / self.size) ** 2)) if least < np.inf else 0.0
        self.ridge = np.where(is_intercept, shared, self.net.l2)

    def error(self, coef: Floats, score: Floats, lam: float, point: Point) -> float:
        """Take the step in place, and return its length as a share of the error allowed."""
        start, (in_slopes, in_intercepts) = coef.copy(), self._allowed(coef)
        if self.refine(coef, score, lam, point) is None:
            return 2.0
        step = coef - start
        intercepts = np.abs(self.to_intercepts @ step).max() / in_intercepts
        return float(max((np.abs(step) * self.size / in_slopes).max(), intercepts))

    def refine(self, coef: Floats, score: Floats, lam: float, point: Point) -> Floats | None:
        """Move `coef` in place from near the model's optimum to it, flat directions included.

        Return the KKT residuals that are too small to matter there, or None on failure.
        """
        model, (in_slopes, in_intercepts) = self.model, self._allowed(coef)
        errors = np.minimum(in_slopes, in_intercepts / self.magnification) / self.size
        floor = np.where(self.free, self.tolerance.floor(point, model.columns), np.inf)
        net, own = self.net.times(lam), model.diagonal
        curvature = np.minimum(lam * self.ridge, own + net.l2) + model.resolution * own
        enough = np.maximum(_UNSOLVED * errors * curvature, floor)
        is_solved = model.minimise(coef, score, net, enough, near=True)
        if model.dtype != np.float32:
            return enough if is_solved else None
        # Single precision must also be able to tell the active columns apart, and those tied.
        rounding = self.tolerance.rounding(np.float32, point, model.columns)
        close = self.free & ((coef != 0) | (np.abs(score) + rounding >= net.l1))
        checked = close & self.penalised
        if is_solved and (rounding > errors * net.l2)[checked].any():
            curvature = model.least_curvature(close.nonzero()[0], net)
        enough = np.maximum(errors * curvature * is_solved, floor)
        self.tolerance.require_float32_suffices(_UNCANCELLED * rounding[checked], enough[checked])
        return enough

    def _allowed(self, coef: Floats) -> tuple[Floats, float]:
        """Return the error allowed in each standardised slope, and in a raw intercept."""
        aim, least = self.tolerance.coef_aim, self.tolerance.least_error
        slopes = np.abs(coef) * self.is_slope
        raw, standardised = slopes.max(), min((slopes * self.size).max(), self.largest)
        in_slopes = aim * np.minimum(standardised, raw * self.size) + least
        in_intercepts = aim * max(raw, np.abs(self.to_intercepts @ coef).max()) + least
        return np.where(self.is_slope, in_slopes, np.inf), float(in_intercepts)


def has_flat_direction(
    elastic: PathProblem, objective: Objective, solutions: Sequence[tuple[float, Point]]
) -> bool:
    """Say whether the columns that are active or tied in any solution are nearly dependent.

    A linear system with a random right-hand side magnifies whichever direction is flat. Fewer
    columns can only be more curved, so one system answers for all the solutions.
    """
    lam, last = solutions[-1]
    tied = [np.abs(point.score) >= _TIED * own * elastic.net.l1 for own, point in solutions]
    wanted = elastic.free & np.any(tied, axis=0)
    model = objective.quadratic(last.coef, wanted)
    active, ridge = np.flatnonzero(wanted[model.columns]), lam * elastic.net.l2[model.columns]
    root = np.sqrt(model.diagonal + ridge)
    target = root * np.random.default_rng(objective.passes).standard_normal(len(root))
    found = model.solve(active, ridge, target, _FLAT * root)
    is_solved = (np.abs(model.times(found) + ridge * found - target) <= _FLAT * root)[active].all()
    return not (is_solved and np.abs(found * root).max(initial=0.0) < 1 / _FLAT)
