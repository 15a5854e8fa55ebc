"""Approximate inverses of the Schur complement that eliminating the widest factor leaves."""

from functools import partial

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.design.absorbed.graph import LevelGraph
from linkfit.solve.absorbed.components import by_components
from linkfit.solve.absorbed.direct import LevelPattern
from linkfit.solve.absorbed.residuals import Preconditioner
from linkfit.solve.sparse.cholesky import SparseCholesky

# This share of the diagonal lets a singular matrix be factorised, and amplifies rounding little.
_RIDGE = 1e-7


def by_diagonal(total: Floats, shared: Floats | float, free: Mask) -> Preconditioner:
    """Divide by each level's `total` weight, less what it has `shared` with the widest factor."""
    own = total - shared
    inverses = np.divide(1, own, out=np.zeros(len(own)), where=free & (own > 1e-13 * total))
    return Preconditioner(partial(np.multiply, inverses[:, None]), 1e-11)


def by_factor(
    graph: LevelGraph, pattern: LevelPattern, weights: Floats, free: Mask, ridge: Floats | None
) -> Preconditioner:
    """Solve by a Cholesky factor, with the redundant levels held at zero.

    Where some of those may be unknown, a faint ridge makes the matrix definite.
    """
    diagonal, factor = graph.diagonals(weights, ridge)[0], None
    free = free & (diagonal > 0)
    if ridge is None:
        redundant = by_components(graph.where(weights != 0), free)
        free[redundant.levels] = False
        factor = pattern.factorize(weights, diagonal, free) if redundant.is_complete else None
    factor = factor or pattern.factorize(weights, diagonal * (1 + _RIDGE), free)
    return Preconditioner(partial(_solved, factor, free), 1e-7)


def _solved(factor: SparseCholesky | None, free: Mask, right: Floats) -> Floats:
    """Solve the whole system, with zeros on the right for the widest factor."""
    if factor is None:
        return right * np.nan
    whole, others = np.zeros((len(free), right.shape[1])), slice(len(free) - len(right), None)
    np.multiply(right, free[others, None], out=whole[others])
    return factor.solve(whole)[others]
