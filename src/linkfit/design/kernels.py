"""Gathers and scatters over a block's entries: the columns that are mostly zero.

Row i owns `slots[starts[i]:starts[i + 1]]`, in increasing order; `values` is None when all are
one. Indices are unsigned, which spares numba its check for negative ones.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats
from linkfit.design.jit import kernel

Index = NDArray[Any]
ONE = np.uint64(1)


@kernel
def translate(codes: Index, slot_of: Index, out: Index) -> None:
    for i in range(len(codes)):
        out[i] = slot_of[codes[i]]


@kernel
def gather(starts: Index, slots: Index, values: Floats | None, coef: Floats, out: Floats) -> None:
    """out += X coef"""
    for i in range(len(out)):
        total = out[i]
        e, stop = starts[i], starts[i + 1]
        while e < stop:  # a `for` would be vectorised, which is slower for a handful of entries
            total += coef[slots[e]] if values is None else coef[slots[e]] * values[e]
            e += ONE
        out[i] = total


@kernel
def gather_rows(
    starts: Index, slots: Index, values: Floats | None, coefs: Floats, out: Floats
) -> None:
    """out += X coefs, with a row of `out` per row of X"""
    for i in range(len(out)):
        for e in range(starts[i], starts[i + 1]):
            slot, value = slots[e], 1.0 if values is None else values[e]
            for j in range(out.shape[1]):
                out[i, j] += value * coefs[slot, j]


@kernel
def scatter(starts: Index, slots: Index, values: Floats | None, r: Floats, out: Floats) -> None:
    """out += X' r"""
    for i in range(len(r)):
        amount = r[i]
        for e in range(starts[i], starts[i + 1]):
            out[slots[e]] += amount if values is None else amount * values[e]


@kernel
def scatter_rows(
    starts: Index, slots: Index, values: Floats | None, w: Floats, dense: Floats, out: Floats
) -> None:
    """out += X' W dense'"""
    row = np.empty(len(dense))
    for i in range(len(w)):
        for j in range(len(row)):
            row[j] = w[i] * dense[j, i]
        for e in range(starts[i], starts[i + 1]):
            slot, value = slots[e], 1.0 if values is None else values[e]
            for j in range(len(row)):
                out[slot, j] += value * row[j]


@kernel
def gram(
    starts: Index, slots: Index, values: Floats | None, w: Floats, diagonal: Floats, upper: Floats
) -> None:
    """Add X' W X to its diagonal and its strict upper triangle, which lacks the lead's columns."""
    lead = np.uint64(len(diagonal) - upper.shape[1])
    for i in range(len(w)):
        stop = starts[i + 1]
        for e in range(starts[i], stop):
            slot = slots[e]
            amount = w[i] if values is None else w[i] * values[e]
            diagonal[slot] += amount if values is None else amount * values[e]
            for f in range(e + ONE, stop):
                upper[slot, slots[f] - lead] += amount if values is None else amount * values[f]


@kernel
def cross(
    starts: Index,
    slots: Index,
    values: Floats | None,
    other_starts: Index,
    other_slots: Index,
    other_values: Floats | None,
    w: Floats,
    out: Floats,
) -> None:
    """out += X' W Z"""
    for i in range(len(w)):
        for e in range(starts[i], starts[i + 1]):
            slot, amount = slots[e], w[i] if values is None else w[i] * values[e]
            for f in range(other_starts[i], other_starts[i + 1]):
                out[slot, other_slots[f]] += (
                    amount if other_values is None else amount * other_values[f]
                )


@kernel
def quadratic(
    starts: Index, slots: Index, values: Floats | None, diagonal: Floats, upper: Floats, out: Floats
) -> None:
    """out += diag(X A X'), with A laid out as `gram` leaves it"""
    lead = np.uint64(len(diagonal) - upper.shape[1])
    for i in range(len(out)):
        total, stop = 0.0, starts[i + 1]
        for e in range(starts[i], stop):
            slot, value = slots[e], 1.0 if values is None else values[e]
            inner, f = 0.0, e + ONE
            while f < stop:
                cell = upper[slot, slots[f] - lead]
                inner += cell if values is None else cell * values[f]
                f += ONE
            total += value * (value * diagonal[slot] + 2 * inner)
        out[i] += total
