"""What a path needs of a design's columns: their spread, a subset of them, a faster copy."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.block import Storage
from linkfit.design.design import Design
from linkfit.design.entries import Entries, Slots
from linkfit.solve.rows import Batch, Rows, Table

_CANCELLED = 1e-5  # a variance this far below the mean square has lost digits
_CONSTANT = 1e-13
_COPY_CELLS = 2**16


class Moments(NamedTuple):
    weight: float  # of all rows
    mean: Floats  # of the working columns
    spread: Floats  # the standard deviation, with the total weight as divisor; 0 if constant


def moments(rows: Rows) -> Moments:
    """Of the first predictor's columns."""
    dense = rows.head.designs[0].storage.dense
    weight, sums, squares = rows.sum(partial(_power_sums, None))
    mean, square = sums / weight, squares / weight
    variance = square - mean**2
    if ((variance < _CANCELLED * square) & (np.abs(mean - 1) + square != 1))[dense].any():
        _, sums, squares = rows.sum(partial(_power_sums, mean[dense]))
        square[dense] = squares[dense] / weight
        variance[dense] = square[dense] - (sums[dense] / weight) ** 2
    return Moments(weight, mean, np.sqrt(np.where(variance > _CONSTANT * square, variance, 0.0)))


def _power_sums(shift: Floats | None, batch: Batch) -> tuple[float, Floats, Floats]:
    block = batch.blocks[0]
    if shift is not None:
        block = replace(block, dense=block.dense - shift[:, None])
    weights = batch.weighted(np.ones(len(batch.y)))
    if block.entries is None and batch.weights is None:
        squares = np.vecdot(block.dense, block.dense)
    else:
        squares = block.applied(np.square).rmatvec(weights)
    return weights.sum(), block.rmatvec(weights), squares


def only(columns: Ints, table: Table) -> Table:
    """The table with just these columns, which are in order, in every predictor."""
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
    """Runs of neighbouring columns, which are views."""
    found, at = [], 0
    for place, values in design.sources:
        edges = np.flatnonzero(np.diff(kept[place], prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            run = None if values is None else values[start:stop]
            found.append((slice(at, at + stop - start), run))
            at += stop - start
    return found


def _some_slots(slots: Slots, entries: Entries, place: Ints) -> tuple[Any, Any]:
    kept = place[slots.column] < place[-1]
    if not kept.any():
        return None, None
    intact = [f for f in (*slots.factors, slice(0, slots.lead)) if kept[f][:-1].all() and f.stop]
    for factor in intact:
        kept[factor] = True  # with its spare slot
    number = np.concatenate([[0], np.cumsum(kept)])
    factors = tuple(slice(number[f.start], number[f.stop]) for f in slots.factors if f in intact)
    lead = slots.lead if slice(0, slots.lead) in intact else 0
    span = slice(int(entries.starts[0]), int(entries.starts[-1]))
    chosen = kept[entries.slots[span]]
    starts = np.concatenate([[0], np.cumsum(chosen)])[entries.starts - entries.starts[0]]
    numbers = number.astype(entries.slots.dtype)[entries.slots[span][chosen]]
    values = None if entries.values is None else entries.values[span][chosen]
    return (
        Slots(place[slots.column[kept]], factors, lead),
        Entries(starts.astype(np.uint64), numbers, values),
    )


def copied(table: Table, dtype: type) -> Table:
    """The table with its dense columns gathered and centred once, at the given precision."""
    return table.each_design(partial(_copied, dtype))


def _copied(dtype: type, design: Design) -> Design:
    if design.whole is not None:
        return replace(design, whole=design.whole.astype(dtype, copy=False))
    whole: Any = np.empty((len(design.storage.dense), design.n), dtype)
    centre = design.centre[design.storage.dense, None]
    for place, values in design.sources:
        if values is None:
            whole[place] = 1
        else:
            _copy_panel(values, design.rows, centre[place], whole[place])
    return Design(design.storage, design.n, design.centre, (), design.entries, None, whole)


def _copy_panel(values: Any, rows: Ints | None, centre: Floats, out: Any) -> None:
    """In tiles that lie along the panel's memory."""
    width, n = out.shape
    by_row = abs(values.strides[0]) < abs(values.strides[1])
    tall = max(_COPY_CELLS // width, 64) if by_row else n
    wide = max(_COPY_CELLS // tall, 1)
    for start in range(0, n, tall):
        span = slice(start, start + tall)
        for j in range(0, width, wide):
            some = slice(j, j + wide)
            if rows is None:
                tile = values[some, span]
            else:
                tile = values[some, rows[span]] if by_row else values[some].take(rows, axis=1)
            np.subtract(tile, centre[some], out=out[some, span], casting="same_kind")
