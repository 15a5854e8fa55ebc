"""A Cholesky factorization that is sparse for as long as that pays, and dense from there on.

The unknowns belong to nodes, such as the levels of a factor. The nodes of the widest factor share
no row, so they go first. What remains is diagonal where factors nest, dense where they cross
freely, and sparse in between.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from types import ModuleType
from typing import Any

import numpy as np
from scipy.linalg import lapack

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError

MOST_DENSE = 12_000  # The dense part then takes 1.2 GB, 12 s to factorise and 24 s to invert.
MOST_WORK = 5e9  # The sparse part's flops then take some 10 s.
_FEW_NODES = 32  # So few are not worth ordering.
_SOLVED_CELLS = 2**24


@cache
def kernels() -> ModuleType:
    """Import the compiled kernels, which load numba, on first need."""
    from linkfit.solve.sparse import kernels

    return kernels


class TooDenseError(DataError):
    """The factor would be too large. A caller that knows the factors' names says more."""


@dataclass(frozen=True)
class Pattern:
    """Where the factor's entries lie, as `kernels` describes it."""

    order: Ints  # the unknown of each column
    starts: Ints
    rows: Any

    @staticmethod
    def of(
        starts: Ints,
        neighbours: Ints,
        widths: Ints,
        nodes: Ints,
        most_work: float = MOST_WORK,
        most_dense: int = MOST_DENSE,
    ) -> "Pattern":
        """Order the unknowns, given the node of each and the number that each node has.

        The first nodes share no entry. Node e of them touches `neighbours[starts[e]:starts[e+1]]`,
        which are counted from the first of the others. Those meet only beside such a node.
        """
        leading = len(starts) - 1
        count = len(widths) - leading
        eliminated: Ints = np.zeros(0, np.int64)
        if count > _FEW_NODES:
            from linkfit.solve.sparse.ordering import minimum_degree

            most = most_work / widths[leading:].mean() ** 3
            eliminated, starts, neighbours = minimum_degree(starts, neighbours, count, most)
        is_dense = np.ones(count, bool)
        is_dense[eliminated] = False
        dense, most_dense = int(widths[leading:] @ is_dense), min(most_dense, MOST_DENSE)
        if dense > most_dense:
            raise TooDenseError(
                f"they leave a dense system of {dense:,} unknowns, and the limit is {most_dense:,}"
            )
        sparse = np.concatenate([np.arange(leading), leading + eliminated])
        ranked = np.concatenate([sparse, leading + np.flatnonzero(is_dense)])
        first = np.empty(len(widths), np.int64)
        first[ranked] = np.cumsum(widths[ranked]) - widths[ranked]
        order = np.argsort(first[nodes], kind="stable")
        return Pattern(
            order, *kernels().expand(sparse, starts, leading + neighbours, first, widths)
        )

    @property
    def dense(self) -> int:
        """The number of dense columns."""
        return len(self.order) - len(self.starts) + 1

    @property
    def size(self) -> int:
        """The number of values that are stored."""
        return len(self.rows) + self.dense**2

    @cached_property
    def unknowns(self) -> Any:
        """The unknown of each sparse entry's row."""
        return self.order.astype(np.uint32)[self.rows]

    @cached_property
    def _columns(self) -> Any:
        columns = np.empty(len(self.order), np.uint32)
        columns[self.order] = np.arange(len(self.order))
        return columns

    def places(self, left: Ints, right: Ints) -> Ints:
        """Find where the entries of pairs of unknowns are stored, or give -1."""
        left, right = self._columns[left], self._columns[right]
        lower = np.minimum(left, right), np.maximum(left, right)
        return kernels().locate(self.starts, self.rows, self.dense, *lower)

    def dense_part(self, values: Floats) -> Floats:
        """View the dense columns as LAPACK wants them."""
        return values[len(self.rows) :].reshape(self.dense, self.dense).T

    def factorize(self, values: Floats) -> "SparseCholesky | None":
        """Factorise the stored values in place, or return None unless they are definite."""
        if not kernels().eliminate(self.starts, self.rows, self.dense, values):
            return None
        dense = self.dense_part(values)
        if self.dense and lapack.dpotrf(dense, lower=True, clean=False, overwrite_a=True)[1]:
            return None
        return SparseCholesky(self, values)


@dataclass(frozen=True)
class SparseCholesky:
    pattern: Pattern
    values: Floats

    def logdet(self) -> float:
        pivots = self.values[self.pattern.starts[:-1]], self._dense.diagonal()
        return 2 * float(np.log(np.concatenate(pivots)).sum())

    def solve(self, right: Floats) -> Floats:
        """Solve for a vector, or for each column of a matrix."""
        pattern, x = self.pattern, right.reshape(len(right), -1).copy()
        kernels().forward(pattern.starts, pattern.unknowns, self.values, x)
        if pattern.dense and x.size:
            last = pattern.order[-pattern.dense :]
            x[last] = lapack.dpotrs(self._dense, x[last], lower=True)[0]
        kernels().backward(pattern.starts, pattern.unknowns, self.values, x)
        return x.reshape(right.shape)

    @cached_property
    def selected_inverse(self) -> Floats:
        """The entries of the inverse that lie in the pattern, stored as the factor's are."""
        pattern, out = self.pattern, np.zeros(len(self.values))
        if pattern.dense:
            out[len(pattern.rows) :] = self.values[len(pattern.rows) :]
            lapack.dpotri(pattern.dense_part(out), lower=True, overwrite_c=True)
        kernels().invert(pattern.starts, pattern.rows, pattern.dense, self.values, out)
        return out

    def inverse_entries(self, left: Ints, right: Ints) -> Floats:
        """Return any entries of the inverse. Those outside the pattern cost a solve per column."""
        places, size = self.pattern.places(left, right), len(self.pattern.order)
        out, lacking = self.selected_inverse[places], np.flatnonzero(places < 0)
        if len(np.unique(left[lacking])) < len(np.unique(right[lacking])):
            left, right = right, left
        columns, which = np.unique(right[lacking], return_inverse=True)
        batch = max(_SOLVED_CELLS // size, 1)
        for start in range(0, len(columns), batch):
            solved = self.solve(1.0 * (np.arange(size)[:, None] == columns[start : start + batch]))
            own = (which >= start) & (which < start + batch)
            out[lacking[own]] = solved[left[lacking[own]], which[own] - start]
        return out

    @property
    def _dense(self) -> Floats:
        return self.pattern.dense_part(self.values)
