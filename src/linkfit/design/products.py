"""Dense products over a block's rows, in forms that let other threads run meanwhile."""

from collections.abc import Collection
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from linkfit.arrays import Floats

# NumPy's matmul keeps the GIL, however long the sum, unless it returns this many cells.
_RELEASE = 512
_LONG = 40_000  # Keeping the GIL matters from this many multiplications.
_SYRK_WIDTH = 12  # Below this width the square root costs more than the symmetric product saves.
# BLAS works on tiles of this many bytes of columns. Filling the last with zeros makes the symmetric
# product of 31 columns a quarter faster, and of 51 an eighth.
_TILE_BYTES = 32
_SCALED_CELLS = 2**17  # This many scaled cells stay in cache until BLAS reads them.
_LEAST_ROWS = 2048  # With fewer rows at a time, BLAS cannot reach its speed.
_PAIRED_CELLS = 2**18  # This many products of columns are held at once.
_MOST_PAIRED = 64  # More columns have too many products for the cache.


def over_rows(left: Floats, right: Floats) -> Floats:
    """Return left right', as a sum of shorter products if that lets NumPy release the GIL."""
    cells, n = len(left) * len(right), left.shape[1]
    if not cells * n >= _LONG or cells >= _RELEASE or n < 4 * _RELEASE // cells:
        return left @ right.T
    count = -(-_RELEASE // cells)
    end = n // count * count
    a, b = (side[:, :end].reshape(len(side), count, -1) for side in (left, right))
    total = np.add.reduce(a.transpose(1, 0, 2) @ b.transpose(1, 2, 0))
    return total if end == n else total + left[:, end:] @ right[:, end:].T


def dense_product(left: Floats, right: Floats, w: Floats, float32: bool = False) -> Floats:
    """Return left W right'. `float32` allows single precision, which is enough for a step."""
    if left is right and len(left) >= _SYRK_WIDTH:
        low, high = w.min(), w.max()
        if low == high == 1 and not float32:
            return _square(left)
        if low >= 0 or high <= 0:
            product = _symmetric(left, np.sqrt(np.abs(w)), np.float32 if float32 else np.float64)
            return product if low >= 0 else -product
    return over_rows(left * w, right) if len(left) < len(right) else over_rows(left, right * w)


def dense_products(columns: Floats, weights: Collection[Floats], float32: bool) -> list[Floats]:
    """Return columns W columns' for each of several weights, as a multinomial's Hessian needs.

    Where the weights are many, the columns are multiplied in pairs once for all. That is 1.7 times
    as fast for 21 columns and 6 classes, and 5 times for 6 columns and 10 classes.
    """
    width, n = columns.shape
    if len(weights) < max(width / 2, 6) or not 0 < width <= _MOST_PAIRED:
        return [dense_product(columns, columns, w, float32) for w in weights]
    dtype = np.float32 if float32 else columns.dtype
    columns, stacked = columns.astype(dtype, copy=False), _tiled(len(weights), n, dtype)
    np.stack(list(weights), out=stacked[: len(weights)])
    first, second = np.triu_indices(width)
    tall = max(_PAIRED_CELLS // len(first), 1024)
    pairs, sums = np.empty((len(first), min(tall, n)), dtype), np.zeros((len(stacked), len(first)))
    for start in range(0, n, tall):
        tile, at = columns[:, start : start + tall], 0
        own = pairs[:, : tile.shape[1]]
        for j in range(width):
            np.multiply(tile[j], tile[j:], out=own[at : at + width - j])
            at += width - j
        sums += over_rows(own, stacked[:, start : start + tall]).T
    out = np.empty((len(weights), width, width))
    out[:, first, second] = out[:, second, first] = sums[: len(weights)]
    return list(out)


def _symmetric(columns: Floats, scale: Floats, dtype: type) -> Floats:
    """Return the cross-products of the scaled columns, which are made a few rows at a time."""
    width, n = columns.shape
    count = max(min(n * width // _SCALED_CELLS, n // _LEAST_ROWS), 1)
    tall, total = -(-n // count), None
    room = _tiled(width, tall, dtype, "F" if columns.flags.f_contiguous else "C", spare=1)
    for start in range(0, n, tall):
        rows, scaled = slice(start, start + tall), room[:width, : n - start]
        if dtype is np.float32:  # Casting inside the product is slower.
            scaled[:] = columns[:, rows]
            scaled *= scale[rows].astype(dtype)
        else:
            np.multiply(columns[:, rows], scale[rows], out=scaled)
        room[:, n - start :] = 0
        product = _square(room)
        total = product if total is None else total + product
    assert total is not None
    return total[:width, :width]


def _square(columns: Floats) -> Floats:
    """Return the columns' cross-products. An odd column out is quicker on its own."""
    if not columns.flags.forc:
        return over_rows(columns, columns)
    if len(columns) % 2 == 0 or not columns.flags.c_contiguous:
        return np.dot(columns, columns.T)  # Unlike matmul, it always releases the GIL.
    out = np.empty((len(columns), len(columns)), columns.dtype)
    out[1:, 1:] = _square(columns[1:])
    out[0] = out[:, 0] = np.dot(columns, columns[0])
    return out


def _tiled(
    width: int, n: int, dtype: DTypeLike, order: Literal["C", "F"] = "C", spare: int = 0
) -> Floats:
    """Make room for `width` columns, and for zeros to fill a last tile of more than `spare`."""
    tile = _TILE_BYTES // np.dtype(dtype).itemsize
    room = np.empty((width + (-width % tile if width % tile > spare else 0), n), dtype, order)
    room[width:] = 0
    return room
