"""Fingerprints are sums over rows that show whether a Dask frame still has the same data.

Being sums, they do not depend on the order of the rows or on how those are partitioned.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError
from linkfit.frames import Column, Factor, Frame
from linkfit.frames.columns import has_long_numbers

Hashes = NDArray[np.uint64]
_BLOCK = 2**15  # This many rows are hashed at once, few enough to stay in cache.
# This is 2**64 over the golden ratio, as in Fibonacci hashing.
_ODD = np.uint64(0x9E3779B97F4A7C15)
_MISSING = np.float64(np.nan).view(np.uint64)
# Floats may move by this share of their size when the sums behind them change order.
_ROUNDING = {"float64": 1e-11, "float32": 1e-6}
# Such rounding seldom reaches these leading bits of a value: seven digits, or three in float32.
_LEADING_BITS, _LEADING_SINGLE_BITS = 24, 10
_BUCKETS = 512  # With so many, a sketch estimates a count to about 6%.


class Fingerprint(NamedTuple):
    """The parts after `rows` have an entry per column, or none if no rounding is allowed for."""

    rows: Hashes  # This is one sum, of a hash of all the values in each row.
    columns: Hashes  # Each entry sums the hashes of a column's values.
    sums: Floats  # These are the sums of the values, and of their absolute values.
    tolerance: Floats  # Rounding may move those sums this far.
    # These sketch each column and, last, the rows: with all their bits, and with the leading ones.
    sketches: Ints

    def matches(self, other: "Fingerprint") -> bool:
        """Tell whether the rows are the same, apart from rounding in some columns."""
        if self.rows == other.rows:
            return True
        if not (moved := self.columns != other.columns).any():
            return False
        sums_agree = np.abs(self.sums - other.sums) < self.tolerance
        # Rounding leaves the leading bits of most values that it touches, and an edit does not.
        touched, edited = np.square(self.sketches - other.sketches, dtype=float).sum(axis=2).T
        is_slight = 2 * edited < touched
        return bool(sums_agree[:, moved].all() and is_slight[np.append(moved, True)].all())


def fingerprint(frame: Frame, names: Sequence[str], rounding: bool = False) -> Fingerprint:
    """Sum over some columns. `rounding` allows for floats that Dask computes in a chance order."""
    rows, count = np.zeros(frame.n, np.uint64), len(names) * rounding
    columns, sums, tolerance = np.zeros(count, np.uint64), np.zeros((2, count)), np.zeros(count)
    leading_rows, sketches = np.zeros(frame.n * rounding, np.uint64), []
    for j, name in enumerate(names):
        bits = _bits(column := frame.column(name))
        _mix(rows, bits)
        if rounding:
            if not isinstance(column, Factor) and column.dtype.name in _ROUNDING:
                finite = column[np.isfinite(column)]
                sums[:, j] = finite.sum(dtype=float), np.abs(finite).sum(dtype=float)
                tolerance[j] = _ROUNDING[column.dtype.name] * sums[1, j]
            _mix(leading_rows, leading := _leading(column, bits, tolerance[j] / frame.n))
            columns[j] = (hashes := _stirred(bits.copy())).sum()
            sketches.append([_sketch(hashes), _sketch(_stirred(leading))])
    rows = _stirred(rows)
    if rounding:
        sketches.append([_sketch(rows), _sketch(_stirred(leading_rows))])
    return Fingerprint(
        rows.sum(keepdims=True), columns, sums, tolerance, np.array(sketches, np.int64)
    )


def total(fingerprints: Iterable[Fingerprint]) -> Fingerprint:
    """Add up the fingerprints of several partitions."""
    return Fingerprint(*(np.sum(part, axis=0) for part in zip(*fingerprints, strict=True)))


def _bits(column: Column) -> Hashes:
    """Give each value 64 bits that do not depend on its type, which partitions may not share."""
    if isinstance(column, Factor):
        hashes = [crc32(repr(level).encode()) for level in column.levels]
        return column.lookup(hashes, _MISSING, np.uint64)
    numbers = column.astype(np.float64, copy=False)
    bits = numbers.view(np.uint64)
    if column.dtype.kind == "f":
        missing = np.isnan(numbers)
        return np.where(missing, _MISSING, bits) if missing.any() else bits
    if has_long_numbers(column):  # The digits that rounding took from them count too.
        return bits + (column - numbers.astype(column.dtype)).astype(np.uint64)
    return bits


def _leading(column: Column, bits: Hashes, negligible: float) -> Hashes:
    """Keep the leading bits of numbers. Those that rounding may have made of zero become zero."""
    if isinstance(column, Factor):
        return bits.copy()
    kept = _LEADING_SINGLE_BITS if column.dtype == np.float32 else _LEADING_BITS
    dropped = np.uint64(np.finfo(np.float64).nmant - kept)
    # The odd shift keeps round numbers away from the edges at which the leading bits change.
    leading = (bits + (_ODD >> (np.uint64(64) - dropped))) >> dropped
    leading[np.abs(column) <= negligible] = 0
    return leading


def _mix(hashes: Hashes, bits: Hashes) -> None:
    """Stir a column into each row's hash, in place."""
    for start in range(0, len(hashes), _BLOCK):
        some = hashes[start : start + _BLOCK]
        some ^= bits[start : start + _BLOCK]
        some *= _ODD
        some ^= some >> np.uint64(32)  # A product carries only upwards.


def _stirred(hashes: Hashes) -> Hashes:
    """Stir twice more, in place, so that changes in the last bits cannot cancel in a sum."""
    for _ in range(2):
        _mix(hashes, np.broadcast_to(_ODD, len(hashes)))
    return hashes


def _sketch(hashes: Hashes) -> Ints:
    """Count each hash in two buckets, so that one collision cannot hide a change.

    The squared distance between two such sketches is about proportional to the number of values
    that differ, whether that is one or millions.
    """
    counts = np.zeros(_BUCKETS, np.int64)
    for start in range(0, len(hashes), _BLOCK):
        halves = hashes[start : start + _BLOCK].view(np.uint32)
        counts += np.bincount(halves & np.uint32(_BUCKETS - 1), minlength=_BUCKETS)
    return counts


def changed_error(number: int) -> DataError:
    return DataError(
        f"Partition {number} of the Dask frame has changed since it was first read: its file was "
        "rewritten, or it is random. Fit again, or write the frame to Parquet first."
    )
