"""The sparse columns of a Cholesky factor, compiled.

Column j has the rows `rows[starts[j]:starts[j + 1]]`, in order and so with its diagonal first. The
dense columns follow the sparse ones in `values`, as a square whose lower triangle is used.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats, Ints
from linkfit.design.jit import kernel

Index = NDArray[Any]  # Unsigned indices spare numba its check for negative ones.


@kernel
def _search(rows: Index, low: int, high: int, row: Any) -> int:
    """Find the first place in `low:high` whose row is not before `row`. It is often `low`."""
    if low < high and rows[low] >= row:
        return low
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return low


@kernel
def locate(starts: Ints, rows: Index, dense: int, columns: Index, wanted: Index) -> Ints:
    """Find where each entry is stored, or give -1. There are `dense` dense columns."""
    sparse, out = len(starts) - 1, np.empty(len(columns), np.int64)
    for i in range(len(out)):
        column, row = np.int64(columns[i]), np.int64(wanted[i])
        if column >= sparse:
            out[i] = starts[sparse] + (column - sparse) * dense + row - sparse
        else:
            at = _search(rows, starts[column], starts[column + 1], row)
            out[i] = at if at < starts[column + 1] and rows[at] == row else -1
    return out


@kernel
def expand(
    nodes: Ints, bounds: Ints, neighbours: Ints, first: Ints, widths: Ints
) -> tuple[Ints, Index]:
    """Turn the pattern of nodes into that of their columns, which begin at `first`."""
    columns = entries = 0
    for e, node in enumerate(nodes):
        below = 0
        for at in range(bounds[e], bounds[e + 1]):
            below += widths[neighbours[at]]
        columns += widths[node]
        entries += widths[node] * below + widths[node] * (widths[node] + 1) // 2
    starts, rows, end = np.zeros(columns + 1, np.int64), np.empty(entries, np.uint32), 0
    for e, node in enumerate(nodes):
        for column in range(first[node], first[node] + widths[node]):
            in_order = True
            for row in range(column, first[node] + widths[node]):
                rows[end], end = row, end + 1
            for at in range(bounds[e], bounds[e + 1]):
                other = neighbours[at]
                in_order &= first[other] > rows[end - 1]
                for row in range(first[other], first[other] + widths[other]):
                    rows[end], end = row, end + 1
            starts[column + 1] = end
            if not in_order:
                rows[starts[column] : end].sort()
    return starts, rows


@kernel
def eliminate(starts: Ints, rows: Index, dense: int, values: Floats) -> bool:
    """Factorise the sparse columns, and leave their Schur complement in the dense ones."""
    sparse = len(starts) - 1
    for j in range(sparse):
        start, stop = starts[j], starts[j + 1]
        if not values[start] > 0:
            return False
        scale = 1 / np.sqrt(values[start])
        for e in range(start, stop):
            values[e] *= scale
        for e in range(start + 1, stop):
            column, amount = np.int64(rows[e]), values[e]
            if column >= sparse:
                origin = starts[sparse] + (column - sparse) * dense - sparse
                for f in range(np.uint64(e), np.uint64(stop)):
                    values[np.uint64(origin + rows[f])] -= amount * values[f]
                continue
            at, end = starts[column], starts[column + 1]
            for g in range(e, stop):
                at = _search(rows, at, end, rows[g])
                values[at] -= amount * values[g]
                at += 1
    return True


@kernel
def invert(starts: Ints, rows: Index, dense: int, factor: Floats, out: Floats) -> None:
    """Extend the inverse from the dense columns to the sparse ones, by Takahashi's recurrence."""
    sparse = len(starts) - 1
    for j in range(sparse - 1, -1, -1):
        start, stop = starts[j], starts[j + 1]
        for e in range(start + 1, stop):
            column, amount = np.int64(rows[e]), factor[e]
            if column >= sparse:
                origin = starts[sparse] + (column - sparse) * dense - sparse
                total = out[origin + column] * amount
                for f in range(np.uint64(e + 1), np.uint64(stop)):
                    cell = out[np.uint64(origin + rows[f])]
                    total += cell * factor[f]
                    out[f] -= cell * amount
            else:
                at, end = starts[column], starts[column + 1]
                total = out[at] * amount
                for g in range(e + 1, stop):
                    at = _search(rows, at + 1, end, rows[g])
                    total += out[at] * factor[g]
                    out[g] -= out[at] * amount
            out[e] -= total
        diagonal = scale = 1 / factor[start]
        for e in range(start + 1, stop):
            out[e] *= scale
            diagonal -= out[e] * factor[e]
        out[start] = diagonal * scale


@kernel
def forward(starts: Ints, unknowns: Index, factor: Floats, x: Floats) -> None:
    """Substitute through the sparse columns. `unknowns` has the row of `x` for each entry."""
    for j in range(len(starts) - 1):
        own, scale = unknowns[starts[j]], 1 / factor[starts[j]]
        for c in range(x.shape[1]):
            x[own, c] *= scale
        for e in range(starts[j] + 1, starts[j + 1]):
            for c in range(x.shape[1]):
                x[unknowns[e], c] -= factor[e] * x[own, c]


@kernel
def backward(starts: Ints, unknowns: Index, factor: Floats, x: Floats) -> None:
    """Do as `forward` does, with the factor's transpose."""
    for j in range(len(starts) - 2, -1, -1):
        own, scale = unknowns[starts[j]], 1 / factor[starts[j]]
        for e in range(starts[j] + 1, starts[j + 1]):
            for c in range(x.shape[1]):
                x[own, c] -= factor[e] * x[unknowns[e], c]
        for c in range(x.shape[1]):
            x[own, c] *= scale


@kernel
def add_product(rows: Index, columns: Index, values: Floats, x: Floats, out: Floats) -> None:
    """Add the product of `x` and a matrix that is given as a list of its entries."""
    for e in range(len(values)):
        for c in range(x.shape[1]):
            out[rows[e], c] += values[e] * x[columns[e], c]
