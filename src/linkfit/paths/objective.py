"""The smooth part of the objective, the mean loss, on whichever copy of the rows is fastest."""

import math
from functools import cached_property
from operator import methodcaller
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import DataError
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.paths import hessians
from linkfit.paths.gram import GramQuadratic
from linkfit.paths.quadratic import Quadratic
from linkfit.solve import many
from linkfit.solve.dataset import Dataset, InMemoryData

if TYPE_CHECKING:
    from linkfit.paths.column_loss import ColumnLoss

GRAM_CELLS = 2**24  # A working set with a larger Gram matrix is handled without one.
COPY_CELLS = 2**28  # Dense designs larger than this are read where they lie.
_SMALL = 48  # A small problem with a working set up to this size need not wait for numba.
_LARGE_CELLS = 2**18  # From this many rows x columns, a problem is no longer small.


class Point(NamedTuple):
    """A point holds coefficients, with the mean loss and its score there."""

    coef: Floats
    loss: float
    score: Floats  # the negative gradient
    support: Ints  # the coefficients that are not zero

    @staticmethod
    def of(coef: Floats, loss: float, score: Floats) -> "Point":
        """Make a point, whose loss is infinite if some row is out of range."""
        loss = loss if math.isfinite(loss + score.sum()) else np.inf
        return Point(coef, loss, score, (coef != 0).nonzero()[0])


class Objective:
    """It evaluates the mean loss, and makes quadratic models of it on a working set."""

    def __init__(self, likelihood: Likelihood, rows: Dataset, weight: float, *, copy: bool) -> None:
        """`copy` says that there will be enough passes to repay a copy of the dense columns."""
        self.likelihood, self.weight, self.given = likelihood, weight, rows
        self.design, self.predictors = rows.head.designs[0], len(rows.head.designs)
        self.copy = copy and rows.n * len(self.design.dense_columns) <= COPY_CELLS
        self.dtype: type = np.float64
        self.passes = 0
        self.small = _SMALL if rows.n * self.design.width <= _LARGE_CELLS else 0

    @property
    def allows_float32(self) -> bool:
        return self.copy and isinstance(self.given, InMemoryData) and self.design.is_dense

    def use(self, dtype: type) -> None:
        """Change the precision of the copy of the dense columns."""
        self.dtype = dtype
        for name in ("rows", "_by_column"):
            self.__dict__.pop(name, None)

    @cached_property
    def rows(self) -> Dataset:
        if self.copy and isinstance(self.given, InMemoryData):
            return self.given.each_design(methodcaller("astype", self.dtype))
        return self.given

    def evaluate(self, coefs: list[Floats]) -> list[Point]:
        """Evaluate all in one pass."""
        self.passes += 1
        losses, scores = many.evaluate(self.rows, self.likelihood, np.array(coefs))
        scores *= 1 / self.weight
        return list(map(Point.of, coefs, (losses / self.weight).tolist(), scores))

    def evaluate_by_column(self, coef: Floats, intercepts: Ints) -> Point:
        """Evaluate from the columns that iterative models use, after improving the `intercepts`."""
        self.passes += 1
        return Point.of(*self._by_column.evaluate(coef, intercepts))

    def quadratic(self, coef: Floats, wanted: Mask) -> Quadratic:
        """Return the Hessian at `coef` among the wanted coefficients, and any that cost nothing."""
        self.passes += 1
        dense, chosen = (
            self.design.dense_columns,
            np.ones((self.predictors, self.design.width), bool),
        )
        of_dense = wanted.reshape(self.predictors, -1)[:, dense]
        if of_dense.sum() < 0.9 * of_dense.size:
            chosen[:, dense] = of_dense
        columns = np.flatnonzero(chosen)
        if not self._has_room(len(columns)):
            return self._direct(coef, wanted)
        if self._is_plain:
            body = hessians.border(self.rows, self.likelihood, coef, columns, columns[:0])
            body *= 1 / self.weight
            return self._with_gram(columns, body, body.diagonal())
        own = list(map(np.flatnonzero, chosen))
        hessian = hessians.among(self.rows, self.likelihood, coef, own, self.dtype is np.float32)
        order = np.r_[hessian.rest, hessian.eliminated]
        body = np.ascontiguousarray(hessian.body[order].T / self.weight, self.dtype)
        return self._with_gram(columns[order], body, hessian.diagonal()[order] / self.weight)

    def widened(self, model: Quadratic, coef: Floats, wanted: Mask) -> Quadratic | None:
        """Add columns to a Hessian that was made at `coef`, unless a new one is cheaper."""
        if not (self._is_plain and isinstance(model, GramQuadratic)):
            return None
        kept, lacking = np.flatnonzero(wanted[model.columns]), wanted.copy()
        lacking[model.columns] = False
        new, body = np.flatnonzero(lacking), model.body
        if len(kept) < 0.75 * len(body):
            old, body = model.columns[kept], body[kept].take(kept, axis=1)
        else:
            old = model.columns
        size = len(old) + len(new)
        if 2 * len(new) > len(old) or not self._has_room(size):
            return None
        self.passes += 1
        wider = np.empty((size, size), body.dtype)
        wider[: len(old), : len(old)] = body
        wider[len(old) :] = (
            hessians.border(self.rows, self.likelihood, coef, new, old) / self.weight
        )
        wider[: len(old), len(old) :] = wider[len(old) :, : len(old)].T
        widened = self._with_gram(np.append(old, new), wider, wider.diagonal())
        widened.inherit_factor(model)
        return widened

    @property
    def _is_plain(self) -> bool:
        return self.predictors == 1 and self.design.is_dense

    def _has_room(self, size: int) -> bool:
        """Return whether a Gram matrix this wide is affordable, and cheaper than the rows."""
        body = size - (self.design.eliminated.stop - self.design.eliminated.start)
        return size * body <= GRAM_CELLS and body <= max(4 * self.rows.n * self.predictors, 1000)

    def _with_gram(self, columns: Ints, body: Floats, diagonal: Floats) -> GramQuadratic:
        n_dense = len(self.design.dense_columns)
        dense = min(len(columns), n_dense * self.predictors)
        cost = 6 + self.predictors + dense**2 / (10 * (n_dense + 100) * self.predictors)
        return GramQuadratic(columns, body, diagonal.astype(np.float64), cost, self.small)

    def _direct(self, coef: Floats, wanted: Mask) -> Quadratic:
        if self.predictors > 1 and self.predictors**2 * self.rows.n > COPY_CELLS:
            raise DataError(
                f"{self.predictors} classes in {self.rows.n:,} rows are too many for a fit with "
                f"{wanted.sum():,} coefficients in play. Merge classes, or use a stronger lasso."
            )
        return self._by_column.quadratic(coef, wanted)

    @cached_property
    def _by_column(self) -> "ColumnLoss":
        from linkfit.paths.column_loss import ColumnLoss

        return ColumnLoss(self.likelihood, self.rows.sample(self.rows.n), self.weight)
