"""A piecewise cubic's columns on many rows. Row j of a table is the piece after j knots."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats
from linkfit.design.jit import kernel


@kernel
def locate(knots: Floats, x: Floats, pieces: NDArray[Any], steps: Floats) -> None:
    """Count the knots up to each value, and measure its distance from the last of them.

    All the rows take each halving together, so that no branch can be mispredicted.
    """
    pieces[:] = 0
    size, unit = len(knots), 1 / (knots[-1] - knots[0])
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
def add_powers(pieces: NDArray[Any], steps: Floats, weights: Floats | None, out: Floats) -> None:
    """Add up each piece's powers of the steps, from which every column's sum follows."""
    for i in range(len(steps)):
        term = 1.0 if weights is None else weights[i]
        for power in range(4):
            out[pieces[i], power] += term
            term *= steps[i]
