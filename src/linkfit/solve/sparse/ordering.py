"""Approximate minimum degree (Amestoy, Davis and Duff 1996), which keeps a Cholesky factor sparse.

The graph is held as cliques. Eliminating a node joins the cliques that hold it into a new one,
which is also the pattern of its column in the factor.
"""

import heapq

import numpy as np

from linkfit.arrays import Ints
from linkfit.design.jit import kernel

# LAPACK does some 100 flops while a sparse update does one, and a column costs its length squared.
# So a column that fills more than a tenth of the remaining rows is cheaper dense.
_DENSE_SHARE = 10
_HUB = 10  # A node in many times more cliques than usual is left to the end, and never scanned.


@kernel
def minimum_degree(
    starts: Ints, members: Ints, count: int, most_work: float
) -> tuple[Ints, Ints, Ints]:
    """Eliminate nodes until the rest is nearly dense, or the factor would cost `most_work` flops.

    Clique e is `members[starts[e]:starts[e + 1]]`. Return the eliminated nodes in order, and the
    cliques with one more for each of them.
    """
    given = len(starts) - 1
    starts = np.concatenate((starts, np.zeros(count, np.int64)))
    members = np.concatenate((members, np.empty(count, np.int64)))
    first, lengths, cliques = _cliques_of_nodes(starts[: given + 1], members, count)
    is_hub = lengths > _HUB * max(np.sqrt(count), lengths.mean())
    sizes = np.zeros(given + count, np.int64)  # Hubs do not count, and an absorbed clique has -1.
    for e in range(given):
        for at in range(starts[e], starts[e + 1]):
            sizes[e] += not is_hub[members[at]]
    degrees = np.zeros(count, np.int64)
    for i in range(count):
        for at in range(first[i], first[i] + lengths[i]):
            degrees[i] += sizes[cliques[at]] - 1
    heap = [(degrees[i], i) for i in range(count) if not is_hub[i]]
    heapq.heapify(heap)

    order, done, work = np.empty(count, np.int64), 0, 0.0
    seen, measured = np.full(count, -1), np.full(given + count, -1)
    outside = np.zeros(given + count, np.int64)
    while len(heap) and work < most_work:
        degree, pivot = heapq.heappop(heap)
        if degree != degrees[pivot]:  # The entry is out of date.
            if degree < degrees[pivot]:
                heapq.heappush(heap, (degrees[pivot], pivot))
            continue
        new = given + done
        if starts[new] + count > len(members):
            members = np.concatenate((members, np.empty(len(members), np.int64)))
        end, seen[pivot], degrees[pivot] = starts[new], new, -1
        for e in cliques[first[pivot] : first[pivot] + lengths[pivot]]:
            if sizes[e] >= 0:
                sizes[e] = -1
                for i in members[starts[e] : starts[e + 1]]:
                    if seen[i] != new:
                        seen[i], members[end] = new, i
                        sizes[new] += not is_hub[i]
                        end += 1
        if (end - starts[new] + 1) * _DENSE_SHARE > count - done:
            break
        order[done], starts[new + 1] = pivot, end
        done, work = done + 1, work + (end - starts[new]) ** 2

        neighbours = members[starts[new] : end]
        for i in neighbours:
            for e in cliques[first[i] : first[i] + lengths[i] * (not is_hub[i])]:
                outside[e] = (outside[e] if measured[e] == new else sizes[e]) - 1
                measured[e] = new
        for i in neighbours:
            if is_hub[i]:
                continue
            kept, degree = first[i], sizes[new] - 1
            for e in cliques[first[i] : first[i] + lengths[i]]:
                # A clique within the new one is dropped, unless it has hubs, which go uncounted.
                if outside[e] > 0 or (outside[e] == 0 and starts[e + 1] - starts[e] > sizes[e]):
                    cliques[kept], kept, degree = e, kept + 1, degree + outside[e]
            cliques[kept], lengths[i] = new, kept + 1 - first[i]
            if degree < degrees[i]:
                heapq.heappush(heap, (degree, i))
            degrees[i] = degree
    return order[:done], starts[: given + done + 1], members[: starts[given + done]]


@kernel
def _cliques_of_nodes(starts: Ints, members: Ints, count: int) -> tuple[Ints, Ints, Ints]:
    """Transpose the cliques, leaving out those of one node, which join nothing."""
    lengths = np.zeros(count, np.int64)
    for e in range(len(starts) - 1):
        if starts[e + 1] - starts[e] > 1:
            for at in range(starts[e], starts[e + 1]):
                lengths[members[at]] += 1
    first, cliques = np.cumsum(lengths) - lengths, np.empty(lengths.sum(), np.int64)
    ends = first.copy()
    for e in range(len(starts) - 1):
        if starts[e + 1] - starts[e] > 1:
            for at in range(starts[e], starts[e + 1]):
                cliques[ends[members[at]]] = e
                ends[members[at]] += 1
    return first, lengths, cliques
