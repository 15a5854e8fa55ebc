"""All the redundant levels of absorbed factors: the null space of their indicator columns.

Three factors can be redundant together where no two are, as age, period and cohort are. What is
left of a random vector, once its fit by the factors is taken away, shows such directions.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg, sparse

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.absorbed.graph import LevelGraph
from linkfit.solve.absorbed.components import Redundancy, by_components
from linkfit.solve.absorbed.system import LevelSystem

MOST_CELLS = 2**26  # The random vectors may take this many cells, which is 0.5 GB.
_NULL = 1e-5  # Anything less that is left of a standard normal vector is the solver's error.
_ROUNDING = 1e-10


def redundant_levels(graph: LevelGraph) -> Redundancy:
    """Return the redundancy of all the rows, which is found once."""
    if Redundancy not in graph.memo:
        graph.memo[Redundancy] = null_space(graph, np.ones(graph.width, bool))
    return graph.memo[Redundancy]


def lost_levels(graph: LevelGraph, kept: Mask, free: Mask) -> Redundancy:
    """Return the further redundancy of keeping only some cells."""
    some, free = graph.where(kept), free.copy()
    # The levels with most rows left stay put, so that a direction moves few others.
    sizes = np.zeros(graph.width)
    sizes[graph.sizes[0] :] = np.bincount(
        some.others[:: 1 + len(kept) // 2**17].ravel(), None, graph.rest
    )
    whole = null_space(graph, free, sizes + some.occurs)
    free[whole.levels] = False
    # Random vectors would find again whatever is unknown of the whole graph's own redundancy.
    return (null_space if whole.is_complete else by_components)(some, free)


def null_space(graph: LevelGraph, free: Mask, preference: Floats | None = None) -> Redundancy:
    """Find the redundancy among the free levels, as far as `MOST_CELLS` allows."""
    found, count, rng = by_components(graph, free, preference), 1, np.random.default_rng(0)
    while not found.is_complete and count * graph.width <= MOST_CELLS:
        usable = free.copy()
        usable[found.levels] = False
        probes = rng.standard_normal((graph.width, count)) * usable[:, None]
        pivots, directions = _basis(null_part(graph, probes, usable), graph.sizes[0])
        if len(pivots):
            found = found.including(pivots, partial(sparse.csr_array.copy, directions))
        found, count = replace(found, is_complete=len(pivots) < count), max(8, 2 * count)
    return found


def null_part(graph: LevelGraph, vectors: Floats, free: Mask) -> Floats:
    """Take from each vector a fit of the rows' values that it gives, leaving a null direction."""
    system = LevelSystem(graph, graph.counts, free)
    for _ in range(2):  # The second fit takes away what the solver's error left.
        if np.abs(vectors).max(initial=0) > _NULL:
            vectors = vectors - system.solve(graph.product(graph.counts, vectors))
    return vectors


def _basis(vectors: Floats, first: int) -> tuple[Ints, sparse.csr_array]:
    """Choose a pivot for each independent vector, and mix them to be 1 at one pivot alone.

    The widest factor's `first` levels follow from the others, so none of them is a pivot.
    """
    axes, upper, order = linalg.qr(vectors[first:].T, mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(upper.diagonal()) > _NULL)
    mixed = linalg.solve_triangular(upper[:rank, :rank], (vectors @ axes[:, :rank]).T).T
    whole = np.rint(mixed)  # Nearly all are whole numbers, and most are zero.
    mixed = np.where(np.abs(mixed - whole) < _ROUNDING, whole, mixed)
    return first + order[:rank], sparse.csr_array(mixed)
