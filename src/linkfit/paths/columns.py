"""What a path needs of a design's columns: their spread, a subset of them, a faster copy."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.block import DesignBlock, Storage
from linkfit.design.design import Design
from linkfit.design.sparse_rows import ColumnMap, SparseRows
from linkfit.solve.dataset import Dataset, InMemoryData

_CANCELLED = 1e-5  # a variance this far below the mean square has lost digits
_CONSTANT = 1e-13  # and one this far below is only rounding
_TINY = 1e-280  # stands in for a sum of squares that underflowed
_TILE_CELLS = 2**16
_Tile = tuple[slice, slice, Any, Floats]  # its columns, rows and values, and what to subtract


class Moments(NamedTuple):
    weight: float  # of all rows
    mean: Floats  # of the working columns
    usable: Mask  # squares and products of the column neither overflow nor vanish
    spread: Floats  # the standard deviation, with the total weight as divisor; 0 if constant


def centred(rows: Dataset, intercept: bool) -> tuple[Dataset, Moments]:
    """Measure the columns, and centre the dense ones if an intercept can take the shift."""
    design = rows.head.designs[0]
    dense, centre = design.storage.dense, design.centre
    weight, sums, squares = rows.fold(partial(_power_sums, centre))
    mean, square = sums / weight, squares / weight
    usable = (squares == 0) | ((square > 1e-200) & (square < 1e200))
    variance, middle = square - mean**2, centre.copy()
    middle[dense[intercept:]] += mean[dense[intercept:]]
    if (variance < _CANCELLED * square)[dense[intercept:]].any():
        _, sums, squares = rows.fold(partial(_power_sums, middle))
        square = squares / weight
        variance = square - (sums / weight) ** 2
    spread = np.sqrt(np.where(variance > _CONSTANT * square, variance, 0.0))
    # A column that has no centre may be a dummy, and a larger design could not give it one.
    middle[centre == 0] = 0
    if not intercept:
        return rows, Moments(weight, mean, usable, spread)
    moments = Moments(weight, mean - (middle - centre), usable, spread)
    return rows.map(partial(_centred_on, middle)), moments


def _centred_on(centre: Floats, table: InMemoryData) -> InMemoryData:
    def moved(design: Design) -> Design:
        shift = (centre - design.centre)[design.storage.dense, None]
        whole = None if design.whole is None else design.whole - shift
        return replace(design, centre=centre, whole=whole)

    return table.each_design(moved)


def _power_sums(centre: Floats, table: InMemoryData) -> tuple[float, Floats, Floats]:
    """Return the total weight, and each column's weighted sum and sum of squares about `centre`."""
    design = table.designs[0]
    weights = np.ones(table.n) if table.weights is None else table.weights
    dense, slots = design.storage.dense, design.storage.slots
    own = np.zeros((2, len(dense)))
    for columns, span, values, middle in _tiles(design, centre):
        tile = values - middle
        own[0, columns] += tile @ weights[span]
        squares = np.vecdot(tile, tile if table.weights is None else tile * weights[span])
        if not squares.all():  # a column that underflows must not pass for a constant
            squares[(squares == 0) & (values != middle).any(axis=1)] = _TINY
        own[1, columns] += squares
    sums = np.zeros((2, design.width))
    if slots is not None:
        block = DesignBlock(
            Storage(design.width, dense[:0], slots), np.zeros((0, table.n)), design.entries
        )
        sums[:] = block.rmatvec(weights), block.applied(np.square).rmatvec(weights)
    sums[:, dense] = own
    return weights.sum(), sums[0], sums[1]


def _tiles(design: Design, centre: Floats) -> Iterator[_Tile]:
    """Yield the dense columns in rectangles that fit the cache."""
    dense, n = design.storage.dense, design.n
    sources, rows, middle = design.sources, design.rows, centre[dense, None]
    if design.whole is not None:
        sources, rows = ((slice(0, len(dense)), design.whole),), None
        middle = middle - design.centre[dense, None]
    for place, values in sources:
        if values is None:
            yield place, slice(0, n), np.ones((1, n)), middle[place]
            continue
        by_row = abs(values.strides[0]) < abs(values.strides[1])
        tall = max(_TILE_CELLS // max(len(values), 1), 64) if by_row else _TILE_CELLS // 4
        wide = max(_TILE_CELLS // max(min(tall, n), 1), 1)
        for start, j in product(range(0, n, tall), range(0, len(values), wide)):
            span, panel = slice(start, start + tall), values[j : j + wide]
            columns = slice(place.start + j, place.start + j + len(panel))
            if rows is None:
                tile = panel[:, span]
            elif by_row or not panel.flags.c_contiguous:
                tile = panel[:, rows[span]]
            else:
                tile = panel.take(rows[span], axis=1)
            yield columns, span, tile, middle[columns]


def only(columns: Ints, table: InMemoryData) -> InMemoryData:
    """Return the table with just these columns, which must be sorted, in every predictor."""
    return table.each_design(partial(_subset, columns))


def _subset(columns: Ints, design: Design) -> Design:
    place = np.full(design.width + 1, len(columns))
    place[columns] = np.arange(len(columns))
    kept = place[design.storage.dense] < len(columns)
    slots, entries = design.storage.slots, design.entries
    if slots is not None and entries is not None:
        slots, entries = _some_slots(slots, entries, place)
    storage = Storage(len(columns), place[design.storage.dense[kept]], slots)
    whole = None if design.whole is None else design.whole[kept]
    sources = tuple(_some_sources(design, kept))
    return Design(storage, design.n, design.centre[columns], sources, entries, design.rows, whole)


def _some_sources(design: Design, kept: Mask) -> list[tuple[slice, Any]]:
    """Return the kept columns as runs of neighbours, which are views and not copies."""
    found, at = [], 0
    for place, values in design.sources:
        edges = np.flatnonzero(np.diff(kept[place], prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            run = None if values is None else values[start:stop]
            found.append((slice(at, at + stop - start), run))
            at += stop - start
    return found


def _some_slots(slots: ColumnMap, entries: SparseRows, place: Ints) -> tuple[Any, Any]:
    """Return the slots and entries of the factor and sparse columns that have a `place`."""
    kept = place[slots.column] < place[-1]
    if not kept.any():
        return None, None
    intact = [
        f for f in (*slots.factors, slice(0, slots.eliminated)) if kept[f][:-1].all() and f.stop
    ]
    for factor in intact:
        kept[factor] = True  # with its spare slot
    number = np.concatenate([[0], np.cumsum(kept)])
    factors = tuple(slice(number[f.start], number[f.stop]) for f in slots.factors if f in intact)
    eliminated = slots.eliminated if slice(0, slots.eliminated) in intact else 0
    span = slice(int(entries.starts[0]), int(entries.starts[-1]))
    chosen = kept[entries.slots[span]]
    starts = np.concatenate([[0], np.cumsum(chosen)])[entries.starts - entries.starts[0]]
    numbers = number.astype(entries.slots.dtype)[entries.slots[span][chosen]]
    values = None if entries.values is None else entries.values[span][chosen]
    return (
        ColumnMap(place[slots.column[kept]], factors, eliminated),
        SparseRows(starts.astype(np.uint64), numbers, values),
    )


def copied(table: InMemoryData, dtype: type) -> InMemoryData:
    """Return the table with its dense columns gathered and centred, at the given precision."""
    return table.each_design(partial(_copied, dtype))


def _copied(dtype: type, design: Design) -> Design:
    if design.whole is not None:
        return replace(design, whole=design.whole.astype(dtype, copy=False))
    whole: Any = np.empty((len(design.storage.dense), design.n), dtype)
    for columns, span, values, middle in _tiles(design, design.centre):
        np.subtract(values, middle, out=whole[columns, span], casting="same_kind")
    return Design(design.storage, design.n, design.centre, (), design.entries, None, whole)
