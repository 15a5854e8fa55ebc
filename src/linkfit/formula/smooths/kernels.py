"""A piecewise cubic's columns on many rows. Row j of a table is the piece after j knots."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats
from linkfit.design.jit import kernel

_CELLS_PER_KNOT = 8


@kernel
def locate(knots: Floats, x: Floats, pieces: NDArray[Any], steps: Floats) -> None:
    """Count the knots up to each value, and measure its distance from the last of them.

    An even grid of cells leaves each value a few knots to search among. All the rows then take each
    halving together, so that no branch can be mispredicted.
    """
    first, unit, last = knots[0], 1 / (knots[-1] - knots[0]), _CELLS_PER_KNOT * float(len(knots))
    before = np.zeros(int(last) + 2, np.uint32)
    for knot in knots[1:]:
        before[np.uint32((knot - first) * unit * last) + 1] += 1
    size = int(before.max()) + 1
    for cell in range(1, len(before)):
        before[cell] = min(before[cell - 1] + before[cell], len(knots) - size)
    for i in range(len(x)):
        place = (x[i] - first) * unit * last
        pieces[i] = before[np.uint32(min(place, last) if place > 0 else 0.0)]
    while size > 1:
        half = np.uint32(size // 2)
        for i in range(len(x)):
            pieces[i] += half * np.uint32(knots[pieces[i] + half] <= x[i])
        size -= size // 2
    for i in range(len(x)):
        steps[i] = (x[i] - knots[pieces[i]]) * unit
        pieces[i] += np.uint32(steps[i] >= 0)


@kernel
def evaluate(table: Floats, pieces: NDArray[Any], steps: Floats, out: Floats) -> None:
    """The table is (column, piece, power)."""
    for j in range(len(out)):
        own, column = table[j], out[j]
        for i in range(len(steps)):
            k, t = pieces[i], steps[i]
            column[i] = own[k, 0] + t * (own[k, 1] + t * (own[k, 2] + t * own[k, 3]))


@kernel
def cross(slow: Floats, fast: Floats, means: Floats, out: Floats) -> None:
    """Write the last products of each column of `slow` with each of `fast`, less their means."""
    for j in range(len(out)):
        a, b = divmod(len(slow) * len(fast) - len(out) + j, len(fast))
        left, right, column, mean = slow[a], fast[b], out[j], means[j]
        for i in range(len(column)):
            column[i] = left[i] * right[i] - mean


@kernel
def add_powers(pieces: NDArray[Any], steps: Floats, weights: Floats | None, out: Floats) -> None:
    """Add up each piece's powers of the steps, from which every column's sum follows."""
    for i in range(len(steps)):
        term = 1.0 if weights is None else weights[i]
        for power in range(4):
            out[pieces[i], power] += term
            term *= steps[i]
