"""Sums over the rows and cells of absorbed factors, compiled.

Level g of the widest factor has the cells `starts[g]:starts[g + 1]`. Cell e has the levels
`others[e]` of the other factors, which are numbered together from 0. Indices are unsigned, which
spares numba its check for negative ones.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats, Ints
from linkfit.design.absorbed.lanes import load, plus, prefetch, store, zeros
from linkfit.design.absorbed.tables import LANES
from linkfit.design.jit import kernel

Index = NDArray[Any]
Sizes = tuple[int, ...]  # The compiler knows a tuple's length, and unrolls loops over the factors.
ONE = np.uint64(1)
AHEAD = np.uint64(24)  # A level's row is fetched this many rows or cells before it is needed.


@kernel
def interleave(columns: Floats, weights: Floats, table: Floats, first: int) -> None:
    """Write the weighted columns into a table, from its column `first`."""
    for start in range(0, len(weights), 256):  # So many rows of the table stay in cache.
        for j in range(len(columns)):
            at = np.uint64(first + j)
            for i in range(np.uint64(start), np.uint64(min(start + 256, len(weights)))):
                table[i, at] = weights[i] * columns[j, i]


@kernel
def scatter(codes: Index, rows: Floats, out: Floats) -> None:
    """Add each row to the table's row of its level."""
    for c in range(0, out.shape[1], LANES):
        for i in range(np.uint64(len(codes))):
            prefetch(out, codes[min(i + AHEAD, np.uint64(len(codes)) - ONE)], c)
            store(out, codes[i], c, plus(load(out, codes[i], c), 1.0, load(rows, i, c)))


@kernel
def sort_rows(sizes: Sizes, codes: Index) -> tuple[Index, Index, Index]:
    """Sort by the first factor, by counting. Return `starts`, `others` and each row's place."""
    count, n = sizes[0], codes.shape[1]
    starts = np.zeros(count + 2, np.uint32)
    for i in range(n):
        starts[codes[0, i] + np.uint64(2)] += 1
    for g in range(count):
        starts[g + 2] += starts[g + 1]
    others, places = np.empty((n, len(codes) - 1), np.uint32), np.empty(n, np.uint32)
    for i in range(n):
        places[i] = starts[codes[0, i] + ONE]
        starts[codes[0, i] + ONE] += 1
    for i in range(n):
        for k in range(len(sizes) - 1):
            others[places[i], k] = codes[k + 1, i] - count
    return starts[:-1], others, places


@kernel
def merge_rows(sizes: Sizes, starts: Index, others: Index, places: Index) -> Floats:
    """Join rows of the same levels into cells, in place, and return the cells' sizes.

    A row is compared only with the last cell that shares its first two levels.
    """
    counts, cells = np.empty(len(others)), np.empty(len(others), np.uint32)
    latest, end = np.zeros(sum(sizes) - sizes[0], np.uint32), np.uint64(0)
    for g in range(len(starts) - 1):
        start, stop, first = starts[g], starts[g + 1], end
        starts[g] = first
        for i in range(start, stop):
            cell = np.uint64(latest[others[i, 0]])  # It is one more than the cell's number.
            is_same = cell > first
            for k in range(1, len(sizes) - 1):
                is_same = is_same and others[cell - ONE, k] == others[i, k]
            if is_same:
                counts[cell - ONE] += 1
                cells[i] = cell - ONE
            else:
                for k in range(len(sizes) - 1):
                    others[end, k] = others[i, k]
                counts[end], cells[i] = 1, end
                end += ONE
                latest[others[i, 0]] = end
    starts[-1] = end
    for i in range(len(places)):
        places[i] = cells[places[i]]
    return counts[:end]


@kernel
def diagonals(
    sizes: Sizes, starts: Index, others: Index, weights: Floats, totals: Floats, out: Floats
) -> None:
    """Add up the weights of each level, into `totals` for the widest factor.

    For any other, `out` gets that and then the part that eliminating the widest takes away.
    """
    within = np.zeros(len(out))
    for g in range(len(totals)):
        total = totals[g]
        for e in range(starts[g], starts[g + 1]):
            total += weights[e]
            for k in range(len(sizes) - 1):
                within[others[e, k]] += weights[e]
        totals[g], scale = total, 1 / total if total else 0.0
        for e in range(starts[g], starts[g + 1]):
            for k in range(len(sizes) - 1):
                level = others[e, k]
                weight, within[level] = within[level], 0.0
                out[level, 0] += weight
                out[level, 1] += weight * weight * scale


@kernel
def sweep(
    sizes: Sizes,
    starts: Index,
    others: Index,
    weights: Floats,
    inverses: Floats,
    right: Floats | None,
    given: Floats | None,
    solved: Floats | None,
    image: Floats | None,
    columns: int,
) -> None:
    """Solve for each level of the widest factor, `given` the other levels and the `right` side.

    Write that to `solved`, and add to `image` the other levels' rows of the matrix times both.
    An argument that is None is zero, or is not wanted.
    """
    last = np.uint64(len(others)) - ONE
    for c in range(0, columns, LANES):
        for g in range(len(inverses)):
            total = zeros() if right is None else load(right, g, c)
            if given is not None:
                for e in range(starts[g], starts[g + 1]):
                    cell = zeros()
                    if len(sizes) > 1:
                        prefetch(given, others[min(e + AHEAD, last), 0], c)
                    for k in range(len(sizes) - 1):
                        cell = plus(cell, 1.0, load(given, others[e, k], c))
                    total = plus(total, -weights[e], cell)
            total = plus(zeros(), inverses[g], total)
            if solved is not None:
                store(solved, g, c, total)
            if image is not None:
                for e in range(starts[g], starts[g + 1]):
                    cell, weight = total, weights[e]
                    if len(sizes) > 1:
                        prefetch(image, others[min(e + AHEAD, last), 0], c)
                    if given is not None:
                        for k in range(len(sizes) - 1):
                            cell = plus(cell, 1.0, load(given, others[e, k], c))
                    for k in range(len(sizes) - 1):
                        level = others[e, k]
                        store(image, level, c, plus(load(image, level, c), weight, cell))


@kernel
def _root(parents: Ints, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _join(parents: Ints, first: Any, second: Any) -> bool:
    first, second = _root(parents, first), _root(parents, second)
    parents[max(first, second)] = min(first, second)
    return first != second


@kernel
def components(starts: Index, others: Index, j: int, k: int, count: int, levels: int) -> Ints:
    """Give each of `count` other levels the lowest that cells connect it with, by union-find.

    Only columns j and k of `others` count, where j = -1 is the widest factor. The search ends
    once their `levels` are all connected.
    """
    parents = np.arange(count)
    for g in range(len(starts) - 1):
        for e in range(starts[g], starts[g + 1]):
            near = others[starts[g], k] if j < 0 else others[e, j]
            levels -= _join(parents, np.int64(near), np.int64(others[e, k]))
        if levels <= 1:
            break
    for level in range(count):
        parents[level] = parents[parents[level]]
    return parents


@kernel
def ties(starts: Index, others: Index, count: int, most: int) -> int:
    """Count the independent pairs of cells that differ only in one factor after the second.

    The search ends at `most` of them.
    """
    parents, latest, found = np.arange(count), np.full(count, -1), 0
    for g in range(len(starts) - 1):
        for e in range(starts[g], starts[g + 1]):
            before, latest[others[e, 0]] = latest[others[e, 0]], e
            if before >= starts[g]:
                differing = which = 0
                for k in range(1, others.shape[1]):
                    if others[before, k] != others[e, k]:
                        differing, which = differing + 1, k
                if differing == 1:
                    ends = np.int64(others[before, which]), np.int64(others[e, which])
                    found += _join(parents, *ends)
        if found == most:
            break
    return found
