"""Tables have a row for each level, or data row, and columns in sets of `LANES`."""


import numpy as np

from linkfit.arrays import Floats

LANES = 8  # So many numbers fill a cache line.


def new_table(rows: int, columns: int) -> Floats:
    """Return zeros with at least these columns. Each row starts on a cache line."""
    columns = -(-columns // LANES) * LANES
    cells = np.zeros(rows * columns + LANES)
    start = -cells.ctypes.data // cells.itemsize % LANES
    return cells[start : start + rows * columns].reshape(rows, columns)


def as_table(values: Floats) -> Floats:
    """Copy a matrix, or a vector as one column, into a table."""
    values = values if values.ndim == 2 else values[:, None]
    table = new_table(*values.shape)
    table[:, : values.shape[1]] = values
    return table
