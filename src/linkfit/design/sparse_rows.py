"""Factor and sparse columns, stored by row as the slots that each row fills."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from linkfit.arrays import Floats, Ints
from linkfit.design.pieces import Indicators, Sparse

ELIMINATED_LEVELS = 64  # From this width, eliminating a factor's diagonal block pays.


@cache
def kernels() -> ModuleType:
    """Import the compiled kernels on first need, so that small fits never load numba."""
    from linkfit.design import kernels

    return kernels


class SparseRows(NamedTuple):
    """Factor and sparse columns are kept as compressed rows, which `kernels` describes."""

    starts: NDArray[np.uint64]
    slots: NDArray[Any]
    values: Floats | None

    @staticmethod
    def stacked(parts: Sequence["SparseRows"]) -> "SparseRows":
        """Put rows one under another. No part may hold cells of other rows than its own."""
        counts = np.concatenate([np.diff(part.starts) for part in parts])
        starts = np.concatenate([np.zeros(1, np.uint64), np.cumsum(counts)])
        values = [part.values for part in parts if part.values is not None]
        slots = np.concatenate([part.slots for part in parts])
        return SparseRows(starts, slots, np.concatenate(values) if values else None)

    def between(self, start: int, stop: int) -> "SparseRows":
        return SparseRows(self.starts[start : stop + 1], self.slots, self.values)

    def take(self, rows: Ints) -> "SparseRows":
        first = self.starts[rows].astype(np.int64)
        counts = self.starts[rows + 1].astype(np.int64) - first
        starts = np.concatenate([[0], np.cumsum(counts)])
        at = np.arange(starts[-1]) + np.repeat(first - starts[:-1], counts)
        values = None if self.values is None else self.values[at]
        return SparseRows(starts.astype(np.uint64), self.slots[at], values)

    def to_csr(self, n_slots: int) -> Any:
        first, last = int(self.starts[0]), int(self.starts[-1])
        values = np.ones(last - first) if self.values is None else self.values[first:last]
        parts = (
            values,
            self.slots[first:last].astype(np.int64),
            self.starts.astype(np.int64) - first,
        )
        return sparse.csr_array(parts, shape=(len(self.starts) - 1, n_slots))


@dataclass(frozen=True)
class ColumnMap:
    """It says which column of the design each slot stands for.

    A factor has a slot per column and a spare one for its base level, so that every row has the
    same number of entries and the kernels never branch.
    """

    column: Ints  # the design's width, one past its last column, for a spare slot
    factors: tuple[slice, ...]  # the slots of each factor that is not multiplied by a number
    eliminated: int  # this many slots at the start belong to one wide factor, or 0

    def __len__(self) -> int:
        return len(self.column)

    @property
    def levels(self) -> Ints:
        """List the slots of `factors`, end to end."""
        return np.r_[(slice(0, 0), *self.factors)]

    def spread(self, coef: Floats) -> Floats:
        """Reorder values from columns to slots, with zero in the spare slots."""
        return np.concatenate([coef, np.zeros((1, *coef.shape[1:]))])[self.column]


def pack(
    pieces: Sequence[tuple[int, Indicators | Sparse]], width: int
) -> tuple[ColumnMap, SparseRows]:
    """Join pieces, each given with its first column."""
    # The widest factor goes first: then a row's products with it all land in one matrix row.
    factors = [(at, piece) for at, piece in pieces if isinstance(piece, Indicators)]
    factors.sort(key=lambda item: -item[1].width)
    matrices = [(at, piece) for at, piece in pieces if isinstance(piece, Sparse)]
    columns = [np.append(at + np.arange(piece.width), width) for at, piece in factors]
    bounds = np.cumsum([0, *map(len, columns)]).tolist()
    plain = [slice(*bounds[k : k + 2]) for k, (_, f) in enumerate(factors) if f.values is None]
    eliminated = bounds[1] if factors and factors[0][1].width >= ELIMINATED_LEVELS else 0
    columns += [at + np.arange(piece.width) for at, piece in matrices]
    slots = ColumnMap(np.concatenate(columns), tuple(plain), eliminated)

    parts = [piece.matrix for _, piece in matrices]
    if factors:
        entries = _pack_factors([piece for _, piece in factors], bounds)
        if not parts:
            return slots, entries
        parts.insert(0, entries.to_csr(bounds[-1]))
    joined = parts[0] if len(parts) == 1 else sparse.hstack(parts, format="csr")
    values = joined.data.astype(np.float64, copy=False)
    return slots, SparseRows(
        joined.indptr.astype(np.uint64), joined.indices.astype(np.uint32), values
    )


def select_slots(
    slots: ColumnMap, entries: SparseRows, place: Ints
) -> tuple[ColumnMap | None, SparseRows | None]:
    """Keep the columns that have a new `place`. Its last element is that of all the others."""
    kept = place[slots.column] < place[-1]
    if not kept.any():
        return None, None
    intact = [
        f for f in (*slots.factors, slice(0, slots.eliminated)) if kept[f][:-1].all() and f.stop
    ]
    for factor in intact:
        kept[factor] = True  # It keeps its spare slot.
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


def _pack_factors(factors: Sequence[Indicators], bounds: Sequence[int]) -> SparseRows:
    n, k = len(factors[0].codes), len(factors)
    slots = np.empty((n, k), np.uint16 if bounds[-1] <= 2**16 else np.uint32)
    values = None if all(factor.values is None for factor in factors) else np.ones((n, k))
    for j, factor in enumerate(factors):
        slot_of = bounds[j] + np.where(factor.column_of < 0, factor.width, factor.column_of)
        kernels().translate(factor.codes, slot_of.astype(slots.dtype), slots[:, j])
        if values is not None and factor.values is not None:
            values[:, j] = factor.values
    starts = np.arange(0, n * k + 1, k, dtype=np.uint64)
    return SparseRows(starts, slots.ravel(), None if values is None else values.ravel())
