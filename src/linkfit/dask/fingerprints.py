"""Sums over rows that show whether a Dask frame still has the data that it first had.

Being sums, they do not depend on the order of the rows or on how those are partitioned.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.frames import Column, Factor, Frame
from linkfit.frames.columns import has_long_numbers

Hashes = NDArray[np.uint64]
_BLOCK = 2**15  # the rows that are hashed at once, few enough to stay in cache
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, as in Fibonacci hashing
_MISSING = np.float64(np.nan).view(np.uint64)
# How far, as a share of their size, floats may move when the sums behind them change order.
_ROUNDING = {"float64": 1e-11, "float32": 1e-6}


class Fingerprint(NamedTuple):
    """The parts after `rows` have an entry per column, or none if no rounding is allowed for."""

    rows: Hashes  # one sum, of a hash of all the values in each row
    columns: Hashes  # the sum of a hash of each value
    sums: Floats  # of the values, and of their sizes
    slack: Floats  # how far rounding may move those

    def matches(self, other: "Fingerprint") -> bool:
        """Whether the rows are the same, or differ as much as rounding in some columns explains."""
        if self.rows == other.rows:
            return True
        moved = self.columns != other.columns
        is_rounding = np.abs(self.sums - other.sums) < self.slack
        return bool(moved.any() and is_rounding[:, moved].all())


def fingerprint(frame: Frame, names: Sequence[str], rounding: bool = False) -> Fingerprint:
    """Of some columns. `rounding` allows for floats that Dask computes anew in another order."""
    rows, count = np.zeros(frame.n, np.uint64), len(names) * rounding
    columns, sums, slack = np.zeros(count, np.uint64), np.zeros((2, count)), np.zeros(count)
    for j, name in enumerate(names):
        bits = _bits(column := frame.column(name))
        _mix(rows, bits)
        if rounding:
            columns[j] = _sum_of(bits.copy())[0]
            if not isinstance(column, Factor) and column.dtype.name in _ROUNDING:
                finite = column[np.isfinite(column)]
                sums[:, j] = finite.sum(dtype=float), np.abs(finite).sum(dtype=float)
                slack[j] = _ROUNDING[column.dtype.name] * sums[1, j]
    return Fingerprint(_sum_of(rows), columns, sums, slack)


def total(prints: Iterable[Fingerprint]) -> Fingerprint:
    """The fingerprint of several partitions together."""
    return Fingerprint(*(np.sum(part, axis=0) for part in zip(*prints, strict=True)))


def _bits(column: Column) -> Hashes:
    """The same 64 bits for the same value, though its type may differ between partitions."""
    if isinstance(column, Factor):
        hashes = [crc32(repr(level).encode()) for level in column.levels]
        return column.lookup(hashes, _MISSING, np.uint64)
    numbers = column.astype(np.float64, copy=False)
    bits = numbers.view(np.uint64)
    if column.dtype.kind == "f":
        missing = np.isnan(numbers)
        return np.where(missing, _MISSING, bits) if missing.any() else bits
    if has_long_numbers(column):  # what rounding took from them counts too
        return bits + (column - numbers.astype(column.dtype)).astype(np.uint64)
    return bits


def _mix(hashes: Hashes, bits: Hashes) -> None:
    """Stir a column into each row's hash, in place."""
    for start in range(0, len(hashes), _BLOCK):
        some = hashes[start : start + _BLOCK]
        some ^= bits[start : start + _BLOCK]
        some *= _ODD
        some ^= some >> np.uint64(32)  # a product carries only upwards


def _sum_of(hashes: Hashes) -> Hashes:
    """Stirred twice more, so that changes in the last bits to enter cannot cancel in the sum."""
    for _ in range(2):
        _mix(hashes, np.broadcast_to(_ODD, len(hashes)))
    return hashes.sum(keepdims=True)


def changed_error(number: int) -> DataError:
    return DataError(
        f"Partition {number} of the Dask frame has changed since it was first read: its file was "
        "rewritten, or it is random. Fit again, or write the frame to Parquet first."
    )
