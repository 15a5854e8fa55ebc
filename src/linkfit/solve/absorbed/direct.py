"""The sparse Cholesky factor of the levels' Hessian, for data that are barely connected."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.absorbed.graph import LevelGraph
from linkfit.design.groups import add_to_groups
from linkfit.solve.sparse.cholesky import Pattern, SparseCholesky, TooDenseError

_DENSE_SPEED = 30  # LAPACK does this many flops in the time of one of a sparse factor's.


@dataclass(frozen=True)
class LevelPattern:
    """Where the factor stores the diagonal, and the cells of each two factors."""

    pattern: Pattern
    diagonal: Ints
    pairs: list[tuple[Ints, Ints, Any]]  # both levels of each cell, and its place

    @staticmethod
    def of(graph: LevelGraph, budget: float) -> "LevelPattern | None":
        """Return the pattern, or None if factorising would take over `budget` flops."""
        known, tried = graph.memo.get(LevelPattern, (None, 0.0))
        if known is None and budget > 4 * tried:
            graph.memo[LevelPattern] = (known := _analysed(graph, budget)), budget
        return known

    def factorize(self, weights: Floats, diagonal: Floats, free: Mask) -> SparseCholesky | None:
        """Factorise among the free levels. Any other has the row of an identity matrix."""
        values = np.zeros(self.pattern.size)
        values[self.diagonal] = np.where(free, diagonal, 1.0)
        for left, right, places in self.pairs:
            add_to_groups(places, weights * (free.take(left) & free.take(right)), None, values)
        return self.pattern.factorize(values)


def _analysed(graph: LevelGraph, budget: float) -> LevelPattern | None:
    others, levels = graph.others, np.arange(graph.width)
    starts = graph.starts.astype(np.int64) * others.shape[1]
    cells = np.ones(others.size, bool), others.ravel().astype(np.int64), starts
    # Transposing twice sorts each row by counting, which is faster than sorting it in place.
    (met := sparse.csr_array(cells, (graph.sizes[0], graph.rest)).tocsc()).sum_duplicates()
    met = met.tocsr()
    starts, neighbours = met.indptr.astype(np.int64), met.indices.astype(np.int64)
    if np.square(np.diff(starts), dtype=float).sum() / 2 > budget + len(neighbours) * 16:
        return None
    most_dense = int((3 * _DENSE_SPEED * budget) ** (1 / 3))
    try:
        pattern = Pattern.of(starts, neighbours, np.ones_like(levels), levels, budget, most_dense)
    except TooDenseError:
        return None
    pairs = [(a, b, pattern.places(a, b)) for a, b in combinations(graph.cell_levels(), 2)]
    return LevelPattern(pattern, pattern.places(levels, levels), pairs)
