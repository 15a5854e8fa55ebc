"""Dense columns are read where they lie, in the user's arrays of any type and any strides."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.computed import Computed

CENTRE_SAMPLE = 16  # This many rows choose a centre, which need only be roughly central.
_TILE_CELLS = 2**16  # A tile this large stays in cache while it is centred and squared.

# A source is the place of some columns among the dense ones, and their data (None for ones).
Source = tuple[slice, Any]


def write_centred(values: Any, rows: slice | Ints, centre: Floats, out: Floats) -> None:
    if isinstance(values, Computed):
        values[:, rows].write(out)
        if centre.any():
            out -= centre
    elif isinstance(rows, slice) or _is_by_row(values):
        np.subtract(values[:, rows], centre, out=out)
    else:  # A few columns at a time stay in cache, and a wide sample is not held twice.
        wide = max(_TILE_CELLS // max(len(rows), 1), 1)
        for some in (slice(j, j + wide) for j in range(0, len(values), wide)):
            np.subtract(gather(values[some], rows), centre[some], out=out[some])


def _is_by_row(values: NDArray[Any]) -> bool:
    return abs(values.strides[0]) < abs(values.strides[1])


def gather(values: Any, rows: slice | Ints) -> Any:
    """Return some rows of the columns, reading memory in the order in which it lies."""
    if isinstance(values, Computed):
        return values[:, rows]
    if isinstance(rows, slice) or not len(rows) or _is_by_row(values):
        return values[:, rows]
    # Fancy indexing would walk across the columns, missing the cache at every cell.
    out = np.empty((len(values), len(rows)), values.dtype)
    for column, target in zip(values, out, strict=True):
        if column.flags.c_contiguous:
            column.take(rows, out=target, mode="clip")
        else:
            target[:] = column[rows]
    return out


def tiles(
    sources: Sequence[Source], rows: Ints | None, n: int
) -> Iterator[tuple[slice, slice, NDArray[Any]]]:
    """Yield the columns in rectangles that fit the cache: their columns, rows and values."""
    for place, values in sources:
        if values is None:
            yield place, slice(0, n), np.ones((1, n))
            continue
        if isinstance(values, Computed):
            tall = max(_TILE_CELLS // len(values), 64)
            for span in (slice(start, start + tall) for start in range(0, n, tall)):
                yield place, span, np.asarray(values[:, span if rows is None else rows[span]])
            continue
        by_row = _is_by_row(values)
        tall = max(_TILE_CELLS // max(len(values), 1), 64) if by_row else _TILE_CELLS // 4
        wide = max(_TILE_CELLS // max(min(tall, n), 1), 1)
        for start, j in product(range(0, n, tall), range(0, len(values), wide)):
            span, panel = slice(start, start + tall), values[j : j + wide]
            if rows is None:
                tile = panel[:, span]
            elif by_row or not panel.flags.c_contiguous:
                tile = panel[:, rows[span]]
            else:
                tile = panel.take(rows[span], axis=1)
            yield slice(place.start + j, place.start + j + len(panel)), span, tile


def select_sources(sources: Sequence[Source], kept: Mask) -> tuple[Source, ...]:
    """Return the kept columns as runs of neighbours, which are views and not copies."""
    found, at = [], 0
    for place, values in sources:
        edges = np.flatnonzero(np.diff(kept[place], prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            run = None if values is None else values[start:stop]
            found.append((slice(at, at + stop - start), run))
            at += stop - start
    return tuple(found)


def is_stored_by_row(sources: Sequence[Source]) -> bool:
    """Say whether the columns are one wide array in C order, which is cheaper to copy as it is."""
    arrays = [values for _, values in sources if values is not None]
    is_wide = len(arrays) == 1 and len(arrays[0]) >= 16 and isinstance(arrays[0], np.ndarray)
    return is_wide and arrays[0].strides[0] == arrays[0].itemsize


def is_viewable(sources: Sequence[Source], centre: Floats) -> bool:
    """Say whether BLAS can read the sources in a few calls, and centring afterwards is accurate."""
    arrays = [(place, values) for place, values in sources if values is not None]
    for place, values in arrays:
        if isinstance(values, Computed):
            return False
        # The sample is transposed, so that NumPy does not loop over thousands of short rows.
        sample = values[:, :: max(values.shape[1] // 8, 1)].T.copy()
        if values.dtype != np.float64 or 8 not in values.strides or min(values.strides) < 0:
            return False
        if not (np.abs(centre[place]) <= 16 * np.ptp(sample, axis=0)).all():
            return False
    return 0 < len(arrays) <= max(len(centre) // 4, 1)


def sample_median(values: NDArray[Any], rows: Ints | None) -> Floats:
    """Return the median of a sample of each column, to serve as its centre.

    Any central point removes the cancellation. This one subtracts exactly from whole numbers and
    constants, and leaves the zeros of a rare dummy alone.
    """
    if isinstance(values, Computed):  # A smooth's basis is near enough to centred already.
        return np.zeros(len(values))
    n = values.shape[1] if rows is None else len(rows)
    every = slice(None, None, max(n // CENTRE_SAMPLE, 1))
    sample = np.sort(values[:, every if rows is None else rows[every]])
    return sample[:, sample.shape[1] // 2]
