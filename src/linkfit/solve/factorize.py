"""From a Hessian to its inverse, as accurately as a QR decomposition of the design would give.

A Cholesky factor of X'WX is enough when the columns are well conditioned. When they are not, the
weak directions are orthogonalised against the strong ones on the rows themselves, a pass at a
time (Cholesky QR). What then remains no larger than rounding is a null direction.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.gram import Arrow
from linkfit.solve.covariance import Covariance

INFLATION = 1e6  # the largest variance inflation at which X'WX alone still gives nine digits
NULL_RESIDUAL = 1e-11  # of a combination's size, below which it counts as zero
STORED_DIGITS = 4e-15  # rounding in a number that went through a 15-digit file


class Factors(NamedTuple):
    inverse: Covariance
    empty: Ints  # free columns with no curvature at all
    null: Floats  # the other directions without curvature, one per column

    @property
    def singular(self) -> bool:
        return bool(len(self.empty) or self.null.shape[1])


def cholesky(hessian: Arrow, free: Mask | None, inflation: float = INFLATION) -> Covariance | None:
    """The inverse among the free columns, or None if it is not definite and well conditioned."""
    if free is None and not len(hessian.lead_diagonal):
        root = _inverse_root(hessian.body)
        inverse = None if root is None else Covariance(root)
    else:
        if (hessian.lead_diagonal[slice(None) if free is None else free[hessian.lead]] <= 0).any():
            return None
        reduced = _Schur(hessian, free)
        root = _inverse_root(reduced.matrix)
        inverse = None if root is None else Covariance(reduced.lift(root), reduced.diagonal)
    if inverse is None:
        return None
    worst = np.maximum.reduce(inverse.variances() * hessian.diagonal(), initial=0.0)
    return inverse if worst <= inflation else None


def orthogonalize(
    hessian: Arrow,
    free: Mask | None,
    project: Callable[[Floats], tuple[Floats, Floats]],
    offsets: Floats,
    inflation: float = INFLATION,
) -> Factors:
    """Factorise a positive semidefinite Hessian, however ill conditioned.

    `project(N)` gives H N and N'HN from the rows. `offsets` is the norm of what centring took
    from each column, which sets the rounding that the column arrived with.
    """
    norms = np.sqrt(np.maximum(hessian.diagonal(), 0))
    free = np.ones(len(norms), bool) if free is None else free
    empty = np.flatnonzero(free & ~(norms > 0))
    reduced = _Schur(hessian, free & (norms > 0))
    noise = NULL_RESIDUAL * norms + STORED_DIGITS * offsets

    root, weak = _split(reduced.matrix, norms[reduced.columns], inflation)
    inverse, weak = Covariance(reduced.lift(root), reduced.diagonal), reduced.lift(weak)
    null = [weak[:, :0]]
    while weak.shape[1]:
        pulled, inner = project(weak)
        correction = inverse @ pulled
        weak, inner = weak - correction, inner - pulled.T @ correction
        sizes = np.sqrt(np.maximum(inner.diagonal(), 0))
        real = sizes > noise @ np.abs(weak)
        null.append(weak[:, ~real])
        root, still_weak = _split(inner[np.ix_(real, real)], sizes[real], inflation)
        inverse = Covariance(np.hstack([inverse.root, weak[:, real] @ root]), inverse.diagonal)
        weak = weak[:, real] @ still_weak
    return Factors(inverse, empty, np.hstack(null))


class _Schur:
    """The free columns' Hessian once the lead has been eliminated."""

    def __init__(self, hessian: Arrow, free: Mask | None) -> None:
        self.width, self.lead = len(hessian.body), hessian.lead
        free = np.ones(self.width, bool) if free is None else free
        kept = free[hessian.rest]
        self.columns = hessian.rest[kept]
        body = hessian.body if kept.all() else hessian.body.compress(kept, axis=1)
        self.matrix = body[self.columns]
        self.diagonal: Floats | None = None
        if len(hessian.lead_diagonal):
            self.diagonal = np.zeros(self.width)
            np.divide(1, hessian.lead_diagonal, out=self.diagonal[self.lead], where=free[self.lead])
            self.scale = np.sqrt(self.diagonal[self.lead, None])
            self.cross = body[self.lead] * self.scale
            self.matrix -= self.cross.T @ self.cross

    def lift(self, directions: Floats) -> Floats:
        """Directions among the reduced columns, with the lead's part that makes them orthogonal."""
        out = np.zeros((self.width, directions.shape[1]))
        out[self.columns] = directions
        if self.diagonal is not None:
            np.matmul(self.cross, directions, out=out[self.lead])
            out[self.lead] *= -self.scale
        return out


def _inverse_root(matrix: Floats) -> Floats | None:
    if not len(matrix):
        return matrix
    upper, failed = lapack.dpotrf(matrix.T)
    return None if failed else lapack.dtrtri(upper, overwrite_c=True)[0]


def _split(matrix: Floats, norms: Floats, inflation: float) -> tuple[Floats, Floats]:
    """An inverse root for the well-conditioned columns, and the others' residuals on those."""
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
