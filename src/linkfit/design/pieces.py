"""The kinds of column that a design is made of. Each refers to its data and copies nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Ints


@dataclass(frozen=True)
class Intercept:
    """The intercept is a column of ones."""

    width = 1


@dataclass(frozen=True)
class DenseColumns:
    """Column j is `values[j]`: an array of any real dtype and any strides, or `Computed`."""

    values: Any

    @property
    def width(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class Indicators:
    """A row has at most one of these columns: row i has `column_of[codes[i]]`, or none if -1.

    The entry is 1, or `values[i]` where a factor multiplies a number. A code of -1 reads the last
    element of `column_of`.
    """

    codes: Ints
    column_of: Ints
    width: int
    values: NDArray[Any] | None = None


@dataclass(frozen=True)
class Sparse:
    """These columns are those of a SciPy CSR array in canonical form."""

    matrix: Any

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])


@dataclass(frozen=True)
class Absorbed:
    """These factors have a column for every level, the widest first, and end a design."""

    factors: tuple[Indicators, ...]

    @property
    def width(self) -> int:
        return sum(factor.width for factor in self.factors)


Piece = Intercept | DenseColumns | Indicators | Sparse | Absorbed


def select(pieces: Sequence[Piece], columns: Sequence[int]) -> list[Piece]:
    """Return the pieces of some columns, which must be in order and must not split a factor."""
    chosen: list[Piece] = []
    wanted, at = np.asarray(columns, dtype=int), 0
    for piece in pieces:
        own = wanted[(wanted >= at) & (wanted < at + piece.width)] - at
        at += piece.width
        if len(own) == piece.width:
            chosen.append(piece)
        elif len(own):
            assert isinstance(piece, DenseColumns)
            runs = np.split(own, np.flatnonzero(np.diff(own) > 1) + 1)
            chosen += [DenseColumns(piece.values[run[0] : run[-1] + 1]) for run in runs]
    return chosen
