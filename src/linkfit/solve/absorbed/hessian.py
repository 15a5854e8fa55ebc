"""A Hessian with absorbed levels, and the Schur complement that eliminating them leaves.

That is X'WX less a product of the levels' sums, so no demeaned copy of the columns is made.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.absorbed.graph import LevelGraph
from linkfit.design.absorbed.sums import LevelSums
from linkfit.design.absorbed.tables import as_table
from linkfit.design.gram import ArrowheadMatrix
from linkfit.solve.absorbed.covariance import LevelCovariance, LevelInverse
from linkfit.solve.absorbed.system import LevelSystem
from linkfit.solve.covariance import Covariance
from linkfit.solve.factorize import Factorization, Schur, schur_complement


@dataclass
class AbsorbedHessian(ArrowheadMatrix):
    """The `eliminated` columns are the levels', and `body` has only the other rows and columns."""

    graph: LevelGraph
    weights: Floats  # by cell
    cross: Floats  # The table has the levels' rows of the other columns, and then their score.
    shared: Floats  # as `LevelGraph.diagonals` gives it
    ridge: Floats | None = None
    is_rough: bool = False

    may_be_singular = True

    @staticmethod
    def of(
        body: Floats,
        levels: slice,
        graph: LevelGraph,
        sums: LevelSums,
        is_rough: bool,
        threads: int,
    ) -> "AbsorbedHessian":
        weights = graph.counts if sums.weights is None else graph.by_cell(sums.weights)
        diagonal, shared = graph.diagonals(weights, None, threads)
        return AbsorbedHessian(
            body, levels, diagonal, graph, weights, sums.table, shared, None, is_rough
        )

    @property
    def width(self) -> int:
        return len(self.body) + self.graph.width

    @cached_property
    def rest(self) -> Ints:
        return np.r_[: self.eliminated.start, self.eliminated.stop : self.width]

    def diagonal(self) -> Floats:
        before, after = np.split(self.body.diagonal(), [self.eliminated.start])
        return np.concatenate([before, self.eliminated_diagonal, after])

    def add_to_diagonal(self, values: Floats) -> None:
        self.body[np.diag_indices_from(self.body)] += values[self.rest]
        self.ridge = values[self.eliminated] + (0 if self.ridge is None else self.ridge)
        self.eliminated_diagonal, self.shared = self.graph.diagonals(self.weights, self.ridge)

    def __add__(self, other: ArrowheadMatrix) -> "AbsorbedHessian":
        assert isinstance(other, AbsorbedHessian)
        ridge = None if self.ridge is None or other.ridge is None else self.ridge + other.ridge
        parts = self.weights + other.weights, self.cross + other.cross, ridge
        return self._with(self.body + other.body, *parts)

    def __mul__(self, factor: float) -> "AbsorbedHessian":
        ridge = None if self.ridge is None else self.ridge * factor
        return self._with(self.body * factor, self.weights * factor, self.cross * factor, ridge)

    def _with(
        self, body: Floats, weights: Floats, cross: Floats, ridge: Floats | None
    ) -> "AbsorbedHessian":
        diagonal, shared = self.graph.diagonals(weights, ridge)
        own = self.graph, weights, as_table(cross), shared, ridge, self.is_rough
        return AbsorbedHessian(body, self.eliminated, diagonal, *own)


class LevelSchur(Schur):
    """Its `matrix` is NaN if the levels' own block is not semidefinite."""

    def __init__(self, hessian: AbsorbedHessian, free: Mask | None, threads: int = 1) -> None:
        self.hessian, self.width, self.eliminated = hessian, hessian.width, hessian.eliminated
        free = np.ones(self.width, bool) if free is None else free
        self.kept = np.flatnonzero(free[hessian.rest])
        self.columns = hessian.rest[self.kept]
        self.system = LevelSystem(
            *(hessian.graph, hessian.weights, free[self.eliminated], hessian.ridge),
            *(hessian.is_rough, threads),
            diagonals=(hessian.eliminated_diagonal, hessian.shared),
        )
        # These are the columns' regressions on the levels, and then the levels' own Newton step.
        self.solved, residual = self.system.solve_table(hessian.cross)
        # With the residual's part, the error is of the order of its square.
        explained = hessian.cross.T @ self.solved
        self.explained = explained = explained + self.solved[hessian.graph.sizes[0] :].T @ residual
        self.is_definite = bool(np.isfinite(explained).all())
        own = np.ix_(self.kept, self.kept)
        self.matrix = hessian.body[own] - (explained[own] + explained[own].T) / 2

    def mixture(self, directions: Floats) -> Floats:
        """Return the weights of `solved`'s columns with which the levels offset these moves."""
        padded = np.zeros((self.solved.shape[1], *directions.shape[1:]))
        padded[self.kept] = -directions
        return padded

    def lift(self, directions: Floats, upper: bool = False) -> Floats:
        out = np.zeros((self.width, directions.shape[1]))
        out[self.columns] = directions
        np.matmul(self.solved, self.mixture(directions), out=out[self.eliminated])
        return out

    @cached_property
    def least_variances(self) -> Floats:
        out = np.zeros(self.width)
        out[self.eliminated] = self.system.inverses if self.is_definite else np.nan
        return out

    def covariance(self, root: Floats) -> Covariance:
        levels = LevelInverse(self.system, self.eliminated)
        return LevelCovariance(root, self.least_variances, levels=levels)

    def factorization(self, root: Floats) -> Factorization:
        return _LevelCholesky(self, root)


schur_complement.register(AbsorbedHessian, LevelSchur)


@dataclass(slots=True)
class _LevelCholesky(Factorization):
    reduced: LevelSchur
    root: Floats  # of the Schur complement's inverse

    def solve(self, vector: Floats) -> Floats:
        reduced, out = self.reduced, np.zeros(len(vector))
        own, last = vector[reduced.eliminated], len(reduced.hessian.body)
        is_score = np.array_equal(own, reduced.hessian.cross[:, last])  # That was solved for too.
        explained = reduced.explained[:, last] if is_score else own @ reduced.solved
        pulled = vector[reduced.columns] - explained[reduced.kept]
        out[reduced.columns] = slopes = self.root @ (pulled @ self.root)
        mixture = reduced.mixture(slopes)
        mixture[last] = is_score
        if not is_score:
            out[reduced.eliminated] = reduced.system.solve(own)
        out[reduced.eliminated] += reduced.solved @ mixture
        return out

    def variances(self) -> Floats:
        out = self.reduced.least_variances.copy()
        out[self.reduced.columns] = Covariance(self.root).variances()
        return out

    def inverse(self) -> Covariance:
        return self.reduced.covariance(self.reduced.lift(self.root))

    def logdet(self) -> float:
        raise NotImplementedError("Levels with a flat prior have no marginal likelihood.")
