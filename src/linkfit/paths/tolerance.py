"""How near to the optimum a point must be, and how much of that rounding uses up."""

import math

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.errors import ConvergenceError
from linkfit.paths.objective import Point
from linkfit.paths.problem import PathProblem
from linkfit.paths.quadratic import Quadratic

KKT_ERROR = 0.01  # A large path promises KKT residuals within this share of lambda.
_AIM = 0.008  # The solver aims this much lower, to leave room for the two shares below.
# An intercept's residual and rounding may add these shares of the aim.
_LEAK, _ROUNDING = 0.1, 0.15
_EXACT = 1e-11  # An exact fit's KKT residual is within this share of a row's score.
# A large path also promises coefficients to 1% of the largest. Their error is estimated with a
# Hessian that may be old, so the aim is lower.
_COEF_AIM, _COEF_EXACT = 0.003, 1e-6
_STEEPEST = 1e4  # A curvature that has grown this much is at a link's edge.
_EPSILON: dict[type, float] = {np.float32: 2.0**-23, np.float64: 2.0**-52}


class Tolerance:
    """It sets the KKT residuals that a solution may have, and the aim for its coefficients."""

    def __init__(self, elastic: PathProblem, *, exact: bool) -> None:
        free, size, penalised = elastic.free, elastic.size, elastic.penalised
        factors = np.tile(elastic.factors, elastic.predictors)
        per_lambda = np.minimum(factors, 1) * elastic.unit * max(elastic.l1_ratio, 1e-3)
        strictest = (per_lambda / size)[penalised].min(initial=1.0)
        # An intercept's residual passes to off-centre columns, and to a softmax's base.
        mean = np.tile(elastic.moments.mean, elastic.predictors)
        off_centre = (np.abs(mean) / size)[penalised].max(initial=_LEAK)
        strictest *= _LEAK / off_centre / max(elastic.predictors - 1, 1)
        per_lambda = np.where(penalised, per_lambda, strictest * size)
        self.per_lambda = np.where(free, per_lambda * (1e-7 if exact else _AIM), np.inf)
        # However large lambda is, the score at the origin must be mostly balanced.
        score = (np.abs(elastic.origin.score) / size)[penalised].max(initial=0.0)
        most = _EXACT * elastic.noise if exact else _AIM * score
        self.most = np.where(free, size * most, np.inf)
        self.curvature, self.steepest = elastic.curvature, _STEEPEST * elastic.curvature
        self.extent = np.hypot(size, mean)  # each column's root mean square
        self.exact, self.coef_aim = exact, _COEF_EXACT if exact else _COEF_AIM
        # Where all slopes are next to zero, an error this small is only rounding.
        self.least_error = max(10 * _EXACT * elastic.noise / elastic.curvature, 1e-300)

    def follow(self, model: Quadratic) -> None:
        """Take the curvature from a new Hessian, since rounding grows with it.

        At a link's edge it is infinite, which must not excuse every residual.
        """
        curvatures = model.diagonal / self.extent[model.columns] ** 2
        largest = float(curvatures[np.isfinite(curvatures)].max(initial=0.0))
        self.curvature = min(largest, self.steepest)

    def allowed(self, lam: float, point: Point, columns: Ints) -> Floats:
        """Return the KKT residual that each coefficient may have, infinite if it is fixed."""
        promised = np.minimum(lam * self.per_lambda[columns], self.most[columns])
        return np.maximum(promised, self.floor(point, columns))

    def floor(self, point: Point, columns: Ints) -> Floats:
        """Return the smallest KKT residuals that double precision can be relied on to reach."""
        return 32 * self.rounding(np.float64, point, columns)

    def rounding(self, dtype: type, point: Point, columns: Ints) -> Floats:
        """Return about the largest rounding error in each column's score."""
        row_score = math.sqrt(2 * abs(point.loss) * self.curvature)
        magnitude = row_score + self.curvature * self._predictor(point)
        return max(_EPSILON[dtype] * magnitude, 1e-300) * self.extent[columns]

    def require_float32_suffices(self, rounding: Floats, allowed: Floats) -> None:
        """Raise if single precision would use more than its share of the allowed residuals."""
        if self.curvature >= self.steepest or (rounding > _ROUNDING * allowed).any():
            raise ConvergenceError("Single precision is too coarse from here on.")

    def loss_rounding(self, dtype: type, point: Point) -> float:
        """Return about the largest rounding error in the loss."""
        loss = abs(point.loss)
        carried = math.sqrt(2 * loss * self.curvature) * self._predictor(point)
        return (2 * _EPSILON[dtype] + 1e-13) * (carried + loss) + 1e-300

    def _predictor(self, point: Point) -> float:
        """Return the size of the terms that are added up in a row's linear predictor."""
        terms = point.coef[point.support] * self.extent[point.support]
        return math.sqrt(terms @ terms)
