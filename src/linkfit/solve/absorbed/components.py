"""The redundant levels that the connected components of each two factors show.

Adding a constant to one factor's levels in a component, and taking it from the other's, changes no
row. With two factors there is no other redundancy (Abowd, Creecy and Kramarz 2002).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.absorbed.graph import LevelGraph


@dataclass(frozen=True)
class Redundancy:
    """Each pivot is a level that can be held at zero, because its direction changes no row."""

    pivots: tuple[Ints, ...]  # in sets, whose directions are zero at the pivots of earlier ones
    builders: tuple[Callable[[], Any], ...]  # Each makes one set's directions, if they are wanted.
    is_complete: bool  # It is proved that there are no others.

    @cached_property
    def levels(self) -> Ints:
        return np.concatenate(self.pivots)

    @cached_property
    def directions(self) -> Any:
        """Return a CSR array with a column for each pivot, which is 1 there and 0 at the others."""
        found = self.builders[0]()
        for pivots, build in zip(self.pivots[1:], self.builders[1:], strict=True):
            new = build()
            found = sparse.hstack([found - new @ found[pivots], new], "csr")
        return found

    def among(self, width: int, first: int) -> Any:
        """Return the `directions` among more coefficients, of which the levels start at `first`."""
        own = self.directions
        starts = np.pad(own.indptr, (first, width - first - own.shape[0]), "edge")
        return sparse.csr_array((own.data, own.indices, starts), (width, own.shape[1]))

    def including(self, pivots: Ints, build: Callable[[], Any]) -> "Redundancy":
        if not len(pivots):
            return self
        return Redundancy((*self.pivots, pivots), (*self.builders, build), self.is_complete)


def by_components(graph: LevelGraph, free: Mask, preference: Floats | None = None) -> Redundancy:
    """Find redundancies among the `free` levels. A pivot is the first of the most preferred."""
    empty, count = np.flatnonzero(free & ~graph.occurs), len(graph.sizes)
    is_complete = count <= 2 or (graph.later_factors_are_tied() and _held_apart(graph, free))
    found = Redundancy((empty,), (partial(_units, empty, graph.width),), is_complete)
    free = free.copy()
    for j, k in list(combinations(range(count), 2))[: count - 1 if is_complete else None]:
        labels, own = graph.components(j, k), graph.spans[k]
        is_open = np.ones(graph.rest + 1, bool)
        is_open[labels[~free]] = is_open[-1] = False
        levels = own.start + np.flatnonzero(is_open[labels[own]])
        if preference is not None:
            levels = levels[np.argsort(-preference[levels], kind="stable")]
        pivots = levels[np.unique(labels[levels], return_index=True)[1]]
        free[pivots] = False
        found = found.including(pivots, partial(_shifts, labels, pivots, own.start))
    return found


def _held_apart(graph: LevelGraph, free: Mask) -> bool:
    """Say whether each pair with the widest factor can be judged alone, given the held levels.

    A held level of the widest factor would leave a constant free to pass between two others.
    """
    return bool(free[: graph.sizes[0]].all(where=graph.occurs[: graph.sizes[0]]))


def _units(levels: Ints, width: int) -> Any:
    cells = np.ones(len(levels)), (levels, np.arange(len(levels)))
    return sparse.csr_array(cells, (width, len(levels)))


def _shifts(labels: Ints, pivots: Ints, second: int) -> Any:
    """Raise the later factor's levels, which start at `second`, in each pivot's component."""
    column_of = np.full(len(labels) + 1, -1)
    column_of[labels[pivots]] = np.arange(len(pivots))
    levels = np.flatnonzero(column_of[labels] >= 0)
    cells = np.where(levels < second, -1.0, 1.0), (levels, column_of[labels[levels]])
    return sparse.csr_array(cells, (len(labels), len(pivots)))
