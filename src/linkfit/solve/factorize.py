"""From a Hessian to its inverse, as accurately as a QR decomposition of the design would give.

A Cholesky factor of X'WX is enough when the columns are well conditioned. When they are not, the
weak directions are orthogonalised against the strong ones on the rows themselves, a pass at a
time (Cholesky QR). What then remains no larger than rounding is a null direction.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.gram import ArrowheadMatrix
from linkfit.solve.covariance import Covariance
from linkfit.threads import each

INFLATION = 1e6  # Up to this variance inflation, X'WX alone still gives nine digits.
NULL_RESIDUAL = 1e-11  # A combination of columns is zero if it is below this share of their size.
STORED_DIGITS = 4e-15  # A number that went through a 15-digit file has this much rounding.
_PANEL = 192  # One thread takes this many columns of a large product at a time.
_SPARSE_SHARE = 1 / 8  # A product skips the zeros if no more than this share of cells is filled.


class RankRevealing(NamedTuple):
    """It holds the inverse of a semidefinite Hessian, and the Hessian's null directions."""

    inverse: Covariance
    empty: Ints  # free columns with no curvature at all
    null: Floats  # the other directions without curvature, one per column

    @property
    def singular(self) -> bool:
        return bool(len(self.empty) or self.null.shape[1])


class Factorization(ABC):
    """A factorization inverts a Hessian that is positive definite among the free columns."""

    @abstractmethod
    def solve(self, vector: Floats) -> Floats: ...

    @abstractmethod
    def variances(self) -> Floats:
        """Return the diagonal of the inverse, or a lower bound where that would be costly."""

    @abstractmethod
    def inverse(self) -> Covariance: ...

    @abstractmethod
    def logdet(self) -> float: ...


@dataclass(slots=True)
class InverseRoot(Factorization):
    """This factorization holds a root of the inverse itself, so a solve is a product."""

    covariance: Covariance

    def solve(self, vector: Floats) -> Floats:
        return self.covariance @ vector

    def variances(self) -> Floats:
        return self.covariance.variances()

    def inverse(self) -> Covariance:
        return self.covariance

    def logdet(self) -> float:
        root, diagonal = self.covariance.root, self.covariance.diagonal
        diagonal = np.zeros(len(root)) if diagonal is None else diagonal
        square = root[root.any(axis=1) & (diagonal == 0)]
        return float(-2 * np.linalg.slogdet(square)[1] - np.log(diagonal[diagonal > 0]).sum())


@dataclass(slots=True)
class BlockCholesky(Factorization):
    """Block Cholesky eliminates a wide factor first. A solve is far cheaper than the inverse."""

    reduced: "Schur"
    root: Floats  # of the Schur complement's inverse; upper triangular

    def solve(self, vector: Floats) -> Floats:
        eliminated, columns = self.reduced.eliminated, self.reduced.columns
        scale, cross = self.reduced.scale[:, 0], self.reduced.cross
        own, out = scale * vector[eliminated], np.zeros(len(vector))
        out[columns] = self.root @ ((vector[columns] - own @ cross) @ self.root)
        out[eliminated] = scale * (own - cross @ out[columns])
        return out

    def variances(self) -> Floats:
        """Return the inverse's diagonal, where an eliminated level's ignores all other columns."""
        out = np.zeros(self.reduced.width)
        out[self.reduced.eliminated] = self.reduced.scale[:, 0] ** 2
        out[self.reduced.columns] = Covariance(self.root).variances()
        return out

    def inverse(self) -> Covariance:
        return Covariance(self.reduced.lift(self.root, upper=True), self.reduced.diagonal)

    def logdet(self) -> float:
        pivots = np.append(self.root.diagonal(), self.reduced.scale)
        return float(-2 * np.log(pivots[pivots > 0]).sum())


def cholesky(
    hessian: ArrowheadMatrix, free: Mask | None, inflation: float = INFLATION, threads: int = 1
) -> Factorization | None:
    """Factorise among the free columns, or return None unless definite and well conditioned."""
    eliminated = hessian.eliminated_diagonal
    if len(eliminated):
        own = eliminated if free is None else eliminated[free[hessian.eliminated]]
        if (own < 0).any() or not (hessian.may_be_singular or own.all()):
            return None
    reduced = (
        None if free is None and not len(eliminated) else schur_complement(hessian, free, threads)
    )
    if (root := _inverse_root(hessian.body if reduced is None else reduced.matrix)) is None:
        return None
    found = InverseRoot(Covariance(root)) if reduced is None else reduced.factorization(root)
    worst = np.maximum.reduce(found.variances() * hessian.diagonal(), initial=0.0)
    return found if worst <= inflation else None


def is_indefinite(hessian: ArrowheadMatrix, free: Mask | None) -> bool:
    """Say whether some curvature is too negative to be rounding, so that no care can help."""
    raised = hessian * 1.0
    raised.add_to_diagonal(np.abs(hessian.diagonal()) / INFLATION)
    return cholesky(raised, free, np.inf) is None


def orthogonalize(
    hessian: ArrowheadMatrix,
    free: Mask | None,
    project: Callable[[Floats], tuple[Floats, Floats]],
    offsets: Floats,
    inflation: float = INFLATION,
    null_residual: float = NULL_RESIDUAL,
    threads: int = 1,
) -> RankRevealing:
    """Factorise a positive semidefinite Hessian, however ill conditioned.

    `project(N)` gives H N and N'HN from the rows. `offsets` is the norm of what centring took
    from each column, which sets the rounding that the column arrived with.
    """
    norms = np.sqrt(np.maximum(hessian.diagonal(), 0))
    free = np.ones(len(norms), bool) if free is None else free
    is_empty = free & ~(norms > 0)
    is_empty[hessian.eliminated] &= not hessian.may_be_singular
    reduced = schur_complement(hessian, free & (norms > 0), threads)
    noise = null_residual * norms + STORED_DIGITS * offsets

    root, weak = _split(reduced.matrix, norms[reduced.columns], inflation)
    inverse, weak = reduced.covariance(reduced.lift(root)), reduced.lift(weak)
    null = [weak[:, :0]]
    while weak.shape[1]:
        product, inner = project(weak)
        correction = inverse @ product
        weak, inner = weak - correction, inner - product.T @ correction
        sizes = np.sqrt(np.maximum(inner.diagonal(), 0))
        real = sizes > noise @ np.abs(weak)
        null.append(weak[:, ~real])
        root, still_weak = _split(inner[np.ix_(real, real)], sizes[real], inflation)
        inverse = replace(inverse, root=np.hstack([inverse.root, weak[:, real] @ root]))
        weak = weak[:, real] @ still_weak
    return RankRevealing(inverse, np.flatnonzero(is_empty), np.hstack(null))


class Schur:
    """The Schur complement is the free columns' Hessian once the wide factor is eliminated."""

    def __init__(self, hessian: ArrowheadMatrix, free: Mask | None, threads: int = 1) -> None:
        self.width, self.eliminated, self.threads = len(hessian.body), hessian.eliminated, threads
        free = np.ones(self.width, bool) if free is None else free
        kept = free[hessian.rest]
        self.columns = hessian.rest[kept]
        body = hessian.body if kept.all() else hessian.body.compress(kept, axis=1)
        self.matrix = body[self.columns]
        self.diagonal: Floats | None = None
        if len(hessian.eliminated_diagonal):
            self.diagonal = np.zeros(self.width)
            np.divide(
                1,
                hessian.eliminated_diagonal,
                out=self.diagonal[self.eliminated],
                where=free[self.eliminated],
            )
            self.scale = np.sqrt(self.diagonal[self.eliminated, None])
            self.cross = _scaled_rows(body[self.eliminated], self.scale)
            self._by_panels(self._reduce, len(self.matrix))

    def lift(self, directions: Floats, upper: bool = False) -> Floats:
        """Extend directions to the eliminated levels, so that they are H-orthogonal to those."""
        out = np.zeros((self.width, directions.shape[1]))
        out[self.columns] = directions

        def fill(panel: slice) -> None:
            used = slice(panel.stop if upper else None)
            out[self.eliminated, panel] = (
                self.cross[:, used] @ directions[used, panel] * -self.scale
            )

        if self.diagonal is not None:
            self._by_panels(fill, directions.shape[1])
        return out

    def covariance(self, root: Floats) -> Covariance:
        """Add the eliminated block's inverse to what a lifted root has."""
        return Covariance(root, self.diagonal)

    def factorization(self, root: Floats) -> Factorization:
        """Complete the factorization, given the triangular root of `matrix`'s inverse."""
        if self.diagonal is None:
            return InverseRoot(Covariance(self.lift(root)))
        return BlockCholesky(self, root)

    def _reduce(self, panel: slice) -> None:
        own, before = self.cross[:, panel], slice(panel.start)
        dense = own.toarray("C") if sparse.issparse(own) else own
        self.matrix[panel, panel] -= own.T @ dense
        self.matrix[panel, before] -= dense.T @ self.cross[:, before]
        self.matrix[before, panel] = self.matrix[panel, before].T

    def _by_panels(self, work: Callable[[slice], None], columns: int) -> None:
        panels = [slice(at, at + _PANEL) for at in reversed(range(0, columns, _PANEL))]
        each(work, panels, self.threads)


@singledispatch
def schur_complement(hessian: ArrowheadMatrix, free: Mask | None, threads: int) -> Schur:
    """Eliminate the Hessian's widest block. A Hessian of absorbed levels registers its own way."""
    return Schur(hessian, free, threads)


def _scaled_rows(block: Floats, scale: Floats) -> Any:
    """Scale a block's rows. Where two wide factors cross, few cells are filled, so it is sparse."""
    if block.shape[1] > 2 * _PANEL:
        filled = block != 0
        if np.count_nonzero(filled) <= _SPARSE_SHARE * block.size:
            rows, columns = at = np.divmod(np.flatnonzero(filled), block.shape[1])
            return sparse.csc_array((block[rows, columns] * scale[rows, 0], at), block.shape)
    return block * scale


def _inverse_root(matrix: Floats) -> Floats | None:
    if not len(matrix):
        return matrix
    upper, failed = lapack.dpotrf(matrix.T)
    return None if failed else lapack.dtrtri(upper, overwrite_c=True)[0]


def _split(matrix: Floats, norms: Floats, inflation: float) -> tuple[Floats, Floats]:
    """Split the columns by pivoted Cholesky into well-conditioned ones and the rest.

    Return a root of the former's inverse, and the latter's residuals on them.
    """
    size = len(matrix)
    if not size:
        return matrix, matrix
    scaled = matrix / norms / norms[:, None]
    upper, order, rank, _ = lapack.dpstrf(scaled, tol=10 / inflation)
    if not scaled.diagonal().max() > 10 / inflation:  # LAPACK takes a first pivot however small
        rank, order = 0, np.arange(1, size + 1)
    strong, weak = order[:rank] - 1, order[rank:] - 1
    root, residuals = np.zeros((size, rank)), np.zeros((size, size - rank))
    if rank:
        root[strong] = lapack.dtrtri(np.triu(upper[:rank, :rank]))[0]
    residuals[weak] = np.eye(size - rank)
    residuals -= root @ (root.T @ scaled[:, weak])
    return root / norms[:, None], residuals / norms[:, None]
