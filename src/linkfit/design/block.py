"""A few thousand rows of a design, in cache, and the products that everything else is built on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.products import over_rows
from linkfit.design.sparse_rows import ColumnMap, SparseRows, kernels
from linkfit.threads import in_order

_WIDE = 32  # From this many dense columns it pays to look for coefficients that are all zero.
_FEW = 4  # Gathering the other columns pays when they are under one in this many.
_SINGLY = 3  # Up to this many vectors, factors are quicker one vector at a time.
_SLAB = 4096  # Threads share columns, this many at a time, where the rows are too few to share.


@dataclass(frozen=True)
class Storage:
    """It says where each column of a design is kept: among the dense ones, or in a slot.

    A slot is a column's index in the compressed rows that hold factors and sparse columns.
    """

    width: int
    dense: Ints
    slots: ColumnMap | None = None

    @cached_property
    def eliminated(self) -> slice:
        """Return the columns of the wide factor whose block of X'WX is diagonal, if any."""
        if self.slots is None or not self.slots.eliminated:
            return slice(0, 0)
        first = int(self.slots.column[0])
        return slice(first, first + self.slots.eliminated - 1)


@dataclass(slots=True)
class DesignBlock:
    """A block holds some rows of a design. `dense` has a row per dense column, already centred."""

    storage: Storage
    dense: Floats
    entries: SparseRows | None

    @property
    def width(self) -> int:
        return self.storage.width

    @property
    def is_dense(self) -> bool:
        return self.entries is None

    def matvec(self, coef: Floats) -> Floats:
        """Return X coef."""
        slots = self.storage.slots
        if slots is None or self.entries is None:
            return self._dense_matvec(coef)
        out = self._dense_matvec(coef[self.storage.dense])
        kernels().gather(*self.entries, slots.spread(coef), out)
        return out

    def matmul(self, coefs: Floats) -> Floats:
        """Return (X coefs)', at the precision of the dense columns."""
        slots, dense = self.storage.slots, self.dense
        if slots is None or self.entries is None:
            if len(coefs) >= _WIDE and len(used := np.flatnonzero(coefs.any(1))) * _FEW < len(
                coefs
            ):
                coefs, dense = coefs[used], dense[used]
            return coefs.T.astype(dense.dtype, copy=False) @ dense
        if 0 < coefs.shape[1] <= _SINGLY:
            return np.array([self.matvec(coef) for coef in coefs.T])
        out = self.dense.T @ coefs[self.storage.dense]
        kernels().gather_rows(*self.entries, np.ascontiguousarray(slots.spread(coefs)), out)
        return out.T

    def rmatvec(self, r: Floats) -> Floats:
        """Return X' r."""
        slots = self.storage.slots
        if slots is None or self.entries is None:
            return self._dense_rmatvec(r)
        by_slot = np.zeros(len(slots))
        kernels().scatter(*self.entries, r, by_slot)
        return self._by_column(slots, self._dense_rmatvec(r), by_slot)

    def rmatmul(self, rs: Floats, threads: int = 1) -> Floats:
        """Return X' rs', which has a column for each row of `rs`."""
        slots = self.storage.slots
        if slots is None or self.entries is None:
            return self._dense_rmatmul(rs.astype(self.dense.dtype, copy=False), threads)
        if 0 < len(rs) <= _SINGLY:
            return np.array([self.rmatvec(np.ascontiguousarray(r)) for r in rs]).T
        by_slot = np.zeros((len(slots), len(rs)))
        kernels().scatter_rows(*self.entries, np.ones(rs.shape[1]), rs, by_slot)
        return self._by_column(slots, over_rows(self.dense, rs), by_slot)

    def has_level(self, chosen: Mask) -> Mask:
        """Say which rows have a chosen level, of those that `Design.level_sums` lists."""
        slots = self.storage.slots
        assert slots is not None and self.entries is not None
        by_slot, hits = np.zeros(len(slots)), np.zeros(len(self.entries.starts) - 1)
        by_slot[slots.levels] = chosen
        kernels().gather(self.entries.starts, self.entries.slots, None, by_slot, hits)
        return hits > 0

    def between(self, start: int, stop: int) -> "DesignBlock":
        entries = None if self.entries is None else self.entries.between(start, stop)
        return DesignBlock(self.storage, self.dense[:, start:stop], entries)

    def uncentred(self, centre: Floats) -> "DesignBlock":
        dense = self.dense + centre[self.storage.dense, None]
        return DesignBlock(self.storage, dense, self.entries)

    def applied(self, function: Callable[[Floats], Floats]) -> "DesignBlock":
        """Return the block with `function`, which must keep 0 and 1, applied to every cell."""
        entries = self.entries
        if entries is not None and entries.values is not None:
            first, last = entries.starts[0], entries.starts[-1]
            values = function(entries.values[first:last])
            entries = SparseRows(entries.starts - first, entries.slots[first:last], values)
        return DesignBlock(self.storage, function(self.dense), entries)

    def times_sparse(self, coefs: Any) -> Any:
        """Return X coefs as a SciPy CSR array, given `coefs` as one."""
        of_dense = coefs[self.storage.dense]
        rows = np.flatnonzero(np.diff(of_dense.indptr))
        columns = np.flatnonzero(np.bincount(of_dense.indices))
        cells = self.dense[rows].T @ of_dense[rows][:, columns].toarray()
        starts = np.arange(len(cells) + 1) * len(columns)
        parts = cells.ravel(), np.tile(columns, len(cells)), starts
        out = sparse.csr_array(parts, (len(cells), coefs.shape[1]))
        out.eliminate_zeros()
        slots = self.storage.slots
        if slots is not None and self.entries is not None:
            padded = sparse.vstack([coefs, sparse.csr_array((1, coefs.shape[1]))], format="csr")
            out = out + self.entries.to_csr(len(slots)) @ padded[slots.column]
        return out

    def _dense_matvec(self, coef: Floats) -> Floats:
        # At the start only the intercept is not zero, and the other columns need not be read.
        if len(coef) == 1 or (len(coef) >= _WIDE and not coef[1:].any()):
            return coef[0] * self.dense[0]
        return coef @ self.dense

    def _dense_rmatvec(self, r: Floats) -> Floats:
        return self.dense @ r if len(r) < 1000 else over_rows(self.dense, r[None])[:, 0]

    def _dense_rmatmul(self, rs: Floats, threads: int) -> Floats:
        if len(self.dense) < 2 * _SLAB:
            return over_rows(rs, self.dense).T.astype(np.float64, copy=False)
        slabs = np.array_split(self.dense, 2 * (len(self.dense) // (2 * _SLAB)))
        parts = in_order(lambda slab: rs @ slab.T, slabs, threads)
        return np.concatenate(list(parts), axis=1, dtype=np.float64).T

    def _by_column(self, slots: ColumnMap, of_dense: Floats, by_slot: Floats) -> Floats:
        out = np.empty((self.storage.width + 1, *by_slot.shape[1:]))
        out[slots.column] = by_slot
        out[self.storage.dense] = of_dense
        return out[:-1]


class DenseSubset:
    """It selects some of a block's dense columns, and keeps the others, which cost no copy."""

    def __init__(self, block: DesignBlock, columns: Ints) -> None:
        storage, slots = block.storage, block.storage.slots
        place = np.full(storage.width + 1, len(columns))
        place[columns] = np.arange(len(columns))
        self.kept = np.flatnonzero(place[storage.dense] < len(columns))
        if slots is not None:
            slots = ColumnMap(place[slots.column], slots.factors, slots.eliminated)
        self.storage = Storage(len(columns), place[storage.dense[self.kept]], slots)

    def of(self, block: DesignBlock) -> DesignBlock:
        if len(self.kept) == len(block.dense):
            return block
        return DesignBlock(self.storage, block.dense[self.kept], block.entries)


class ViewBlock(DesignBlock):
    """This block reads dense columns where they lie, and offers only `matvec` and `rmatvec`.

    Centring is then a correction to the product, so the centres must be modest. Sparing the copy
    saves 30% of the CPU time of a logistic fit to 50,000 x 1,000, whose blocks outgrow the cache,
    and at most 5% with 50 columns or fewer.
    """

    __slots__ = ("centre", "views")

    def __init__(
        self,
        storage: Storage,
        views: Sequence[tuple[slice, Floats]],
        centre: Floats,
        entries: SparseRows | None,
    ) -> None:
        """A dense column that is in no view is the intercept, and has a centre of -1."""
        self.storage, self.views, self.centre, self.entries = storage, views, centre, entries

    def _dense_matvec(self, coef: Floats) -> Floats:
        out = np.full(self.views[0][1].shape[1], -(coef @ self.centre))
        for place, view in self.views:
            if coef[place].any():  # at the start none is, and the columns need not be read
                out += coef[place] @ view
        return out

    def _dense_rmatvec(self, r: Floats) -> Floats:
        out = self.centre * -np.add.reduce(r)
        for place, view in self.views:
            out[place] += over_rows(view, r[None])[:, 0]
        return out
