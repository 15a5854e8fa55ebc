"""The smooth part of a path's objective, the mean loss, on whichever copy of the rows is fastest."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.solve.elastic import passes
from linkfit.solve.elastic.columns import copied
from linkfit.solve.elastic.gram import GramQuadratic
from linkfit.solve.elastic.quadratic import Quadratic
from linkfit.solve.rows import Rows, Table

if TYPE_CHECKING:
    from linkfit.solve.elastic.direct import Stored

GRAM_CELLS = 2**24
COPY_CELLS = 2**28  # larger dense designs are read where they lie
_ALL_COLUMNS = 32  # screening saves nothing among so few


class Point(NamedTuple):
    coef: Floats
    loss: float
    score: Floats  # minus the gradient


class Objective:
    def __init__(self, likelihood: Likelihood, rows: Rows, weight: float, *, copy: bool) -> None:
        """`copy` says that there will be enough passes to repay a copy of the dense columns."""
        self.likelihood, self.weight, self.given = likelihood, weight, rows
        self.storage, self.predictors = rows.head.designs[0].storage, len(rows.head.designs)
        self.copy = copy and rows.n * len(self.storage.dense) <= COPY_CELLS
        self.dtype: type = np.float64
        self.passes = 0

    @property
    def can_be_single(self) -> bool:
        return self.copy and isinstance(self.given, Table) and self.storage.slots is None

    def use(self, dtype: type) -> None:
        self.dtype = dtype
        for name in ("rows", "_stored"):
            self.__dict__.pop(name, None)

    @cached_property
    def rows(self) -> Rows:
        if self.copy and isinstance(self.given, Table):
            return copied(self.given, self.dtype)
        return self.given

    def evaluate(self, coefs: list[Floats]) -> list[Point]:
        """In one pass. The loss is infinite where some row is out of range."""
        self.passes += 1
        losses, scores = passes.evaluate(self.rows, self.likelihood, np.array(coefs))
        losses = np.where(np.isfinite(losses + scores.sum(axis=1)), losses / self.weight, np.inf)
        return list(map(Point, coefs, losses.tolist(), scores / self.weight))

    def quadratic(self, coef: Floats, wanted: Mask) -> Quadratic:
        """The Hessian at `coef` among the wanted coefficients, and any others that come free."""
        self.passes += 1
        storage, chosen = self.storage, wanted.reshape(self.predictors, -1).copy()
        n_dense = len(storage.dense)
        if n_dense <= _ALL_COLUMNS or chosen[:, storage.dense].mean() > 0.85:
            chosen[:] = True
        elif storage.slots is not None:
            chosen[:, storage.slots.column[storage.slots.column < storage.width]] = True
        size, dense = int(chosen.sum()), int(chosen[:, storage.dense].sum())
        body = size - (storage.lead.stop - storage.lead.start)
        if size * body > GRAM_CELLS or body > max(4 * self.rows.n * self.predictors, 1000):
            return self._direct(coef, wanted)
        columns = [np.flatnonzero(own) for own in chosen]
        hessian = passes.gram(self.rows, self.likelihood, coef, columns, self.dtype is np.float32)
        cost = 2 + dense**2 / (4 * (n_dense + 100) * self.predictors)
        return GramQuadratic(hessian, np.flatnonzero(chosen), self.weight, self.dtype, cost)

    def _direct(self, coef: Floats, wanted: Mask) -> Quadratic:
        from linkfit.solve.elastic.direct import DirectQuadratic

        weights = passes.curvature_weights(self.rows, self.likelihood, coef)
        return DirectQuadratic(self._stored, np.flatnonzero(wanted), weights, self.weight)

    @cached_property
    def _stored(self) -> "Stored":
        from linkfit.solve.elastic.direct import Stored

        return Stored(self.rows.sample(self.rows.n).designs[0])
