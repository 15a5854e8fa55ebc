"""A few thousand rows of a design, in cache, and the products that everything else is built on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints
from linkfit.design.products import over_rows
from linkfit.design.sparse_rows import ColumnMap, SparseRows, kernels


@dataclass(frozen=True)
class Storage:
    """Where each column of a design is kept: among the dense ones, or in a slot."""

    width: int
    dense: Ints
    slots: ColumnMap | None = None

    @cached_property
    def eliminated(self) -> slice:
        """The columns of the one wide factor, whose block of X'WX is diagonal. May be empty."""
        if self.slots is None or not self.slots.eliminated:
            return slice(0, 0)
        first = int(self.slots.column[0])
        return slice(first, first + self.slots.eliminated - 1)


@dataclass(slots=True)
class DesignBlock:
    """`dense` has a row per dense column, already centred. Coefficients are in column order."""

    storage: Storage
    dense: Floats
    entries: SparseRows | None

    def matvec(self, coef: Floats) -> Floats:
        """X coef"""
        slots = self.storage.slots
        if slots is None or self.entries is None:
            return self._dense_matvec(coef)
        out = self._dense_matvec(coef[self.storage.dense])
        kernels().gather(*self.entries, slots.spread(coef), out)
        return out

    def matmul(self, coefs: Floats) -> Floats:
        """(X coefs)': a row for each column of `coefs`."""
        slots = self.storage.slots
        if slots is None or self.entries is None:
            return coefs.T @ self.dense
        out = self.dense.T @ coefs[self.storage.dense]
        kernels().gather_rows(*self.entries, np.ascontiguousarray(slots.spread(coefs)), out)
        return out.T

    def rmatvec(self, r: Floats) -> Floats:
        """X' r"""
        slots = self.storage.slots
        if slots is None or self.entries is None:
            return self._dense_rmatvec(r)
        by_slot = np.zeros(len(slots))
        kernels().scatter(*self.entries, r, by_slot)
        return self._by_column(slots, self._dense_rmatvec(r), by_slot)

    def rmatmul(self, rs: Floats) -> Floats:
        """X' rs': a column for each row of `rs`."""
        slots = self.storage.slots
        if slots is None or self.entries is None:
            return over_rows(self.dense, rs)
        by_slot = np.zeros((len(slots), len(rs)))
        kernels().scatter_rows(*self.entries, np.ones(rs.shape[1]), rs, by_slot)
        return self._by_column(slots, over_rows(self.dense, rs), by_slot)

    def applied(self, function: Callable[[Floats], Floats]) -> "DesignBlock":
        """The block with a function, which keeps 0 and 1, applied to every cell."""
        entries = self.entries
        if entries is not None and entries.values is not None:
            first, last = entries.starts[0], entries.starts[-1]
            values = function(entries.values[first:last])
            entries = SparseRows(entries.starts - first, entries.slots[first:last], values)
        return DesignBlock(self.storage, function(self.dense), entries)

    def times_sparse(self, coefs: Any) -> Any:
        """X coefs, for a SciPy CSR array; the result is one too."""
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
        return coef[0] * self.dense[0] if len(coef) == 1 else coef @ self.dense

    def _dense_rmatvec(self, r: Floats) -> Floats:
        return self.dense @ r if len(r) < 1000 else over_rows(self.dense, r[None])[:, 0]

    def _by_column(self, slots: ColumnMap, of_dense: Floats, by_slot: Floats) -> Floats:
        out = np.empty((self.storage.width + 1, *by_slot.shape[1:]))
        out[slots.column] = by_slot
        out[self.storage.dense] = of_dense
        return out[:-1]


class ViewBlock(DesignBlock):
    """A block for `matvec` and `rmatvec` alone, which reads dense columns where they lie.

    Centring is then a correction to the product, so the centres must be modest.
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
