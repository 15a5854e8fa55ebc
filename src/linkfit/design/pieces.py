"""The kinds of column that a design is made of. Each refers to its data and copies nothing."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from linkfit.arrays import Ints


@dataclass(frozen=True)
class Intercept:
    """A column of ones."""

    width = 1


@dataclass(frozen=True)
class Panel:
    """Dense columns: `values[j]` is column j. Any real dtype and any strides."""

    values: NDArray[Any]

    @property
    def width(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class Indicators:
    """Columns of which each row has at most one: row i has `column_of[codes[i]]`, or none if -1.

    The entry is 1, or `values[i]` where a factor multiplies a number. A code of -1 reads the last
    element of `column_of`.
    """

    codes: Ints
    column_of: Ints
    width: int
    values: NDArray[Any] | None = None


@dataclass(frozen=True)
class Sparse:
    """The columns of a SciPy CSR array in canonical form."""

    matrix: Any

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])


Piece = Intercept | Panel | Indicators | Sparse
