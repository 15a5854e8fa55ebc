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
ONE, TWO, THREE, FOUR, FIVE = np.arange(1, 6, dtype=np.uint64)


@kernel
def translate(codes: Index, slot_of: Index, out: Index) -> None:
    for i in range(len(codes)):
        out[i] = slot_of[codes[i]]


@kernel
def add_taken(codes: Index, values: Floats | None, coef: Floats, out: Floats) -> None:
    """Do as `gather` for one entry a row, at twice its speed."""
    for i in range(len(out)):
        out[i] += coef[codes[i]] if values is None else coef[codes[i]] * values[i]


@kernel
def add_at(codes: Index, values: Floats | None, r: Floats, out: Floats) -> None:
    """Do as `scatter` for one entry a row, at twice its speed."""
    for i in range(len(r)):
        out[codes[i]] += r[i] if values is None else r[i] * values[i]


@kernel
def locate(
    starts: Index,
    slots: Index,
    first: int,
    clusters: Index,
    bounds: Index,
    stored: Index,
    out: Index,
) -> None:
    """Find each entry's slot, plus `first`, in its cluster's sorted run of `stored` slots."""
    at = 0
    for i in range(len(clusters)):
        low, stop = bounds[clusters[i]], bounds[clusters[i] + 1]
        for e in range(starts[i], starts[i + 1]):
            slot = first + np.int64(slots[e])
            high = min(stop - 1, low + slot - stored[low])
            if stored[high] == slot:  # no slot in between is absent
                low = high
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if stored[middle] < slot else (low, middle)
            out[at] = low
            at += 1


@kernel
def sampled(bounds: Index, stored: Index, left: Floats, right: Floats, out: Floats) -> None:
    """Compute only those cells of left right' that a compressed-row pattern holds."""
    for g in range(len(left)):
        for e in range(bounds[g], bounds[g + 1]):
            total, slot = 0.0, stored[e]
            for j in range(left.shape[1]):
                total += left[g, j] * right[slot, j]
            out[e] = total


@kernel
def gather(starts: Index, slots: Index, values: Floats | None, coef: Floats, out: Floats) -> None:
    """Add X coef to `out`."""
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
    """Add X coefs to `out`, which has a row per row of X."""
    for i in range(len(out)):
        for e in range(starts[i], starts[i + 1]):
            slot, value = slots[e], 1.0 if values is None else values[e]
            for j in range(out.shape[1]):
                out[i, j] += value * coefs[slot, j]


@kernel
def scatter(starts: Index, slots: Index, values: Floats | None, r: Floats, out: Floats) -> None:
    """Add X' r to `out`."""
    for i in range(len(r)):
        amount = r[i]
        for e in range(starts[i], starts[i + 1]):
            out[slots[e]] += amount if values is None else amount * values[e]


@kernel
def scatter_rows(
    starts: Index, slots: Index, values: Floats | None, w: Floats, dense: Floats, out: Floats
) -> None:
    """Add X' W dense' to `out`."""
    last = len(dense) - 1
    for j in range(0, len(dense), 6):  # unrolled, since LLVM cannot know how few the columns are
        at, more = np.uint64(j), last - j
        for i in range(len(w)):
            x0, x1, x2 = dense[j, i], dense[min(j + 1, last), i], dense[min(j + 2, last), i]
            x3, x4 = dense[min(j + 3, last), i], dense[min(j + 4, last), i]
            x5, e, stop = dense[min(j + 5, last), i], starts[i], starts[i + 1]
            while e < stop:
                slot, amount = slots[e], w[i] if values is None else w[i] * values[e]
                out[slot, at] += amount * x0
                if more >= 1:
                    out[slot, at + ONE] += amount * x1
                if more >= 2:
                    out[slot, at + TWO] += amount * x2
                if more >= 3:
                    out[slot, at + THREE] += amount * x3
                if more >= 4:
                    out[slot, at + FOUR] += amount * x4
                if more >= 5:
                    out[slot, at + FIVE] += amount * x5
                e += ONE


@kernel
def gram(
    starts: Index, slots: Index, values: Floats | None, w: Floats, diagonal: Floats, upper: Floats
) -> None:
    """Add X' W X to its diagonal and its strict upper triangle, less the eliminated columns."""
    width, cells = np.uint64(upper.shape[1]), upper.reshape(-1)
    eliminated = np.uint64(len(diagonal)) - width
    for i in range(len(w)):
        e, stop = starts[i], starts[i + 1]
        while e < stop:
            slot = np.uint64(slots[e])
            amount = w[i] if values is None else w[i] * values[e]
            diagonal[slot] += amount if values is None else amount * values[e]
            row = slot * width - eliminated
            e += ONE
            f = e
            while f < stop:
                cells[row + np.uint64(slots[f])] += amount if values is None else amount * values[f]
                f += ONE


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
    """Add X' W Z to `out`."""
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
    """Add diag(X A X') to `out`, with A laid out as `gram` leaves it."""
    eliminated = np.uint64(len(diagonal) - upper.shape[1])
    for i in range(len(out)):
        total, stop = 0.0, starts[i + 1]
        for e in range(starts[i], stop):
            slot, value = slots[e], 1.0 if values is None else values[e]
            inner, f = 0.0, e + ONE
            while f < stop:
                cell = upper[slot, slots[f] - eliminated]
                inner += cell if values is None else cell * values[f]
                f += ONE
            total += value * (value * diagonal[slot] + 2 * inner)
        out[i] += total
