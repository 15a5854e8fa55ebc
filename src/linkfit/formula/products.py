"""An interaction multiplies dense columns and factors, with the first changing fastest."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Ints
from linkfit.design.computed import Computed
from linkfit.design.pieces import DenseColumns, Indicators, Piece, Sparse
from linkfit.errors import DataError

MAX_CELLS = 1 << 29  # This is 4 GB of float64.
_ALWAYS_ALLOWED = 32  # A term may fill this many columns, however many rows there are.


def require_cells(label: str, width: int, n: int) -> None:
    if width > _ALWAYS_ALLOWED and width * n > MAX_CELLS:
        raise DataError(
            f"'{label}' needs {width:,} dense columns of {n:,} rows, {width * n / 2**27:,.0f} GB; "
            f"the limit is {MAX_CELLS / 2**27:.0f} GB. Use fewer columns or treatment contrasts."
        )


def multiply(
    label: str, parts: Sequence[DenseColumns | Indicators | Sparse], n: int
) -> list[Piece]:
    if len(parts) == 1:
        return [parts[0]]
    if any(isinstance(part, Sparse) for part in parts):
        return [_sparse_product(label, parts, n)]
    matrices = [part for part in parts if isinstance(part, DenseColumns)]
    if len(matrices) == 2 and isinstance(smooth := matrices[0].values, Computed):
        return [DenseColumns(smooth.times(matrices[1].values[0]))]
    require_cells(label, math.prod(matrix.width for matrix in matrices), n)
    with np.errstate(all="ignore"):
        dense = reduce(_crossed, (np.asarray(m.values) for m in matrices)) if matrices else None
    if len(matrices) == len(parts) and dense is not None:
        return [DenseColumns(dense)]
    # A row lies in one `cell` of the factors, and each dense column is at a shift from that.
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


def _sparse_product(
    label: str, parts: Sequence[DenseColumns | Indicators | Sparse], n: int
) -> Sparse:
    """Multiply every entry of a row in one part by each of that row's entries in the others."""
    from scipy.sparse import csr_array

    rows, columns, values, width = np.arange(n), np.zeros(n, int), np.ones(n), 1
    for part in parts:
        own = _as_csr(part, n)
        require_cells(label, int(np.diff(own.indptr)[rows].sum()) // max(n, 1), n)
        own = own[rows]
        counts = np.diff(own.indptr)
        rows, columns = (
            rows.repeat(counts),
            columns.repeat(counts) + width * own.indices.astype(int),
        )
        with np.errstate(all="ignore"):
            values, width = values.repeat(counts) * own.data, width * part.width
    return Sparse(csr_array((values, (rows, columns)), shape=(n, width)))


def _as_csr(part: DenseColumns | Indicators | Sparse, n: int) -> Any:
    from scipy.sparse import csr_array

    if isinstance(part, Sparse):
        return part.matrix
    if isinstance(part, DenseColumns):
        return csr_array(np.asarray(part.values, np.float64).T)
    column = part.column_of[part.codes]
    present = column >= 0
    cells = np.ones(present.sum()), column[present], np.append(0, np.cumsum(present))
    return csr_array(cells, shape=(n, part.width))


def _interleaved(cell: Ints, present: Any, shifts: Ints, dense: NDArray[Any], width: int) -> Sparse:
    """Multiply a basis by a later factor, keeping each level's columns together as R does."""
    from scipy.sparse import csr_array

    values = np.ascontiguousarray(dense.T[present], np.float64).ravel()
    columns = (cell[present, None] + shifts).ravel()
    starts = len(shifts) * np.append(0, np.cumsum(present))
    return Sparse(csr_array((values, columns, starts), shape=(len(cell), width)))
