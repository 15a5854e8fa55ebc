"""How nearly the optimality (KKT) conditions must hold."""

import math

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.solve.elastic.elastic import Elastic
from linkfit.solve.elastic.objective import Point
from linkfit.solve.elastic.quadratic import Quadratic

KKT_ERROR = 0.01  # what a large path promises, as a share of lambda
_AIM = 0.008
_LEAK, _ROUNDING = 0.1, 0.15  # the shares of the aim that make up the rest
_EXACT = 1e-11
_EPSILON, _SINGLE = float(np.finfo(np.float64).eps), float(np.finfo(np.float32).eps)


class Tolerance:
    def __init__(self, elastic: Elastic, *, exact: bool) -> None:
        free, size = elastic.free, elastic.size
        factors = np.tile(elastic.factors, elastic.predictors)
        per_lambda = np.minimum(factors, 1) * elastic.unit * max(elastic.l1_ratio, 1e-3)
        penalised = free & (factors > 0)
        strictest = (per_lambda / size)[penalised].min(initial=1.0)
        # An intercept's residual passes to off-centre columns, and to a softmax's base.
        mean = np.tile(elastic.moments.mean, elastic.predictors)
        off_centre = (np.abs(mean) / size)[penalised].max(initial=_LEAK)
        strictest *= _LEAK / off_centre / max(elastic.predictors - 1, 1)
        per_lambda = np.where(penalised, per_lambda, strictest * size)
        self.per_lambda = np.where(free, per_lambda * (1e-7 if exact else _AIM), np.inf)
        # However large lambda is, the score that there was to begin with must be dealt with.
        score = (np.abs(elastic.origin.score) / size)[penalised].max(initial=0.0)
        self.most = np.where(
            free, size * (_EXACT * elastic.noise if exact else _AIM * score), np.inf
        )
        self.curvature, self.steepest = elastic.curvature, 1e4 * elastic.curvature
        self.extent = np.hypot(size, mean)

    def follow(self, model: Quadratic) -> None:
        """Rounding grows with the curvature. At a link's edge that is infinite, and no excuse."""
        curvatures = model.diagonal / self.extent[model.columns] ** 2
        largest = float(curvatures[np.isfinite(curvatures)].max(initial=0.0))
        self.curvature = min(largest, self.steepest)

    def allowed(self, lam: float, point: Point, columns: Ints | slice) -> Floats:
        """The residual that each coefficient may have; infinite for those that are held."""
        floor = max(32 * _EPSILON * self._magnitude(point), 1e-300) * self.extent[columns]
        return np.maximum(np.minimum(lam * self.per_lambda[columns], self.most[columns]), floor)

    def needs_float64(self, lam: float, point: Point) -> bool:
        """Whether single precision would use up the allowance for rounding."""
        if self.curvature >= self.steepest:
            return True
        rounding = _SINGLE * self._magnitude(point) * self.extent
        return bool((rounding > _ROUNDING * self.allowed(lam, point, slice(None))).any())

    def loss_rounding(self, dtype: type, point: Point) -> float:
        epsilon, loss = _EPSILON if dtype is np.float64 else _SINGLE, abs(point.loss)
        carried = math.sqrt(2 * loss * self.curvature) * self._predictor(point)
        return 2 * epsilon * (carried + loss) + 1e-13 * (carried + loss) + 1e-300

    def _predictor(self, point: Point) -> float:
        terms = point.coef[point.support] * self.extent[point.support]
        return math.sqrt(terms @ terms)

    def _magnitude(self, point: Point) -> float:
        """The size of what is rounded on the way to a row's score."""
        score = math.sqrt(2 * abs(point.loss) * self.curvature)
        return score + self.curvature * self._predictor(point)
