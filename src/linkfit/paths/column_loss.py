"""The mean loss from stored columns, for working sets too large for a Gram matrix.

The linear predictors need only the nonzero coefficients' columns. With them at hand, a Hessian's
row weights and a better intercept cost no pass over the design.
"""

from functools import partial

import numpy as np
from scipy.linalg import lapack

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.by_column import ByColumn
from linkfit.likelihoods.likelihood import Curvature, Derivatives, Likelihood
from linkfit.paths import hessians, kernels
from linkfit.paths.direct import DirectQuadratic
from linkfit.solve.dataset import InMemoryData


class ColumnLoss:
    """It evaluates the mean loss, and makes its quadratic models, from a copy in column order."""

    def __init__(self, likelihood: Likelihood, data: InMemoryData, weight: float) -> None:
        self.likelihood, self.weight, self.predictors = likelihood, weight, len(data.designs)
        self.stored, self.rows = ByColumn(data.designs[0]), data.with_designs(()).block()
        # Coefficients are visited as their columns are stored, so that memory is read in order.
        place, predictor = np.divmod(np.arange(sum(data.widths)), self.predictors)
        self.order = predictor * self.stored.width + self.stored.order[place]
        self.place, self.predictor = place.astype(np.uint64), predictor.astype(np.uint64)
        self.everything = self.stored.arrays, self.place, self.predictor
        self.offsets = np.array([np.zeros(data.n) if own is None else own for own in data.offsets])
        # A Hessian is mostly wanted at the last point, so its linear predictors are kept.
        self._last_coef, self._last_eta = np.zeros(0), self.offsets

    def quadratic(self, coef: Floats, wanted: Mask) -> DirectQuadratic:
        """Return the Hessian at `coef` among the wanted coefficients."""
        eta = self._last_eta if coef is self._last_coef else self._eta(coef)
        weights = hessians.nonnegative_curvatures(
            self.likelihood, partial(self._derivatives, eta), self.rows
        )
        chosen = np.flatnonzero(wanted[self.order])
        among = *self.stored.packed(self.place[chosen]), self.predictor[chosen]
        return DirectQuadratic(self.order[chosen], among, weights, self.weight)

    def evaluate(self, coef: Floats, intercepts: Ints) -> tuple[Floats, float, Floats]:
        """Return `coef` with better `intercepts`, and the mean loss and its score there.

        A quadratic model's error adds up over all rows in an intercept's score, but over a few in
        a sparse column's. So the intercepts get a Newton step of their own, if it lowers the loss.
        """
        coef, eta = coef.copy(), self._eta(coef)
        found = self._derivatives(eta, "observed" if len(intercepts) else None)
        loss = self.rows.total(found.loss)
        if len(intercepts):
            free = intercepts // self.stored.width
            step = self._intercept_step(found, free)
            moved = self._derivatives(shifted := eta + step[:, None], None)
            if (moved_loss := self.rows.total(moved.loss)) < loss:
                coef[intercepts] += step[free]
                eta, found, loss = shifted, moved, moved_loss
        self._last_coef, self._last_eta = coef, eta
        score, by_row = np.empty(len(coef)), self.rows.weighted(np.array(found.score))
        score[self.order] = kernels.transposed(*self.everything, by_row) / self.weight
        return coef, float(loss) / self.weight, score

    def _intercept_step(self, found: Derivatives, free: Ints) -> Floats:
        """Return Newton's step in each predictor's intercept, which is zero unless it is `free`."""
        hessian, step = np.zeros((self.predictors,) * 2), np.zeros(self.predictors)
        for pair, values in found.curvature.items():
            hessian[pair] = self.rows.total(values)
        score = [self.rows.total(found.score[k]) for k in free]
        _, solved, failed = lapack.dposv(hessian[np.ix_(free, free)], score)
        step[free] = 0.0 if failed else solved
        return step

    def _eta(self, coef: Floats) -> Floats:
        return kernels.product(*self.everything, self.predictors, coef[self.order]) + self.offsets

    def _derivatives(self, eta: Floats, curvature: Curvature | None) -> Derivatives:
        return self.likelihood.derivatives(self.rows.y, eta, curvature, self.rows.separated)
