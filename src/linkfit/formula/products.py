"""The pieces of one term: a product of dense columns and factors, the first changing fastest."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Ints
from linkfit.design.pieces import DenseColumns, Indicators, Piece, Sparse
from linkfit.errors import DataError

MAX_CELLS = 1 << 29  # 4 GB of float64
_ALWAYS_ALLOWED = 32  # columns that a term may fill however many rows there are


def require_cells(label: str, width: int, n: int) -> None:
    if width > _ALWAYS_ALLOWED and width * n > MAX_CELLS:
        raise DataError(
            f"'{label}' needs {width:,} dense columns of {n:,} rows, {width * n / 2**27:,.0f} GB; "
            f"the limit is {MAX_CELLS / 2**27:.0f} GB. Use fewer columns or treatment contrasts."
        )


def multiply(label: str, parts: Sequence[DenseColumns | Indicators], n: int) -> list[Piece]:
    if len(parts) == 1:
        return [parts[0]]
    panels = [part for part in parts if isinstance(part, DenseColumns)]
    require_cells(label, math.prod(panel.width for panel in panels), n)
    with np.errstate(all="ignore"):
        dense = reduce(_crossed, (panel.values for panel in panels)) if panels else None
    if len(panels) == len(parts) and dense is not None:
        return [DenseColumns(dense)]
    # Where each row's one cell of the factors lies, and how far from it each dense column does.
    cell, present = np.zeros(n, np.int32), np.ones(n, bool)
    shifts, stride, cells = np.zeros(1, np.int32), 1, 1
    for part in parts:
        if isinstance(part, Indicators):
            column = part.column_of[part.codes]
            cell += stride * column
            present &= column >= 0
            cells *= part.width
        else:
            shifts = np.add.outer(stride * np.arange(part.width), shifts).ravel()
        stride *= part.width
    if dense is not None and (shifts != cells * np.arange(len(shifts))).any():
        return [_interleaved(cell, present, shifts, dense, stride)]
    cell[~present] = -1
    column_of = np.append(np.arange(cells), -1)
    return [Indicators(cell, column_of, cells, row) for row in ([None] if dense is None else dense)]


def _crossed(fast: NDArray[Any], slow: NDArray[Any]) -> NDArray[Any]:
    return np.multiply(slow[:, None], fast, dtype=np.float64).reshape(len(slow) * len(fast), -1)


def _interleaved(cell: Ints, present: Any, shifts: Ints, dense: NDArray[Any], width: int) -> Sparse:
    """A basis before a factor: each level's columns lie together, so a row has several."""
    from scipy.sparse import csr_array

    values = np.ascontiguousarray(dense.T[present], np.float64).ravel()
    columns = (cell[present, None] + shifts).ravel()
    starts = len(shifts) * np.append(0, np.cumsum(present))
    return Sparse(csr_array((values, columns, starts), shape=(len(cell), width)))
