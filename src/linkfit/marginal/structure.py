"""Which random effects meet in some row, and the algebra of matrices with that pattern.

A vector of effects has the groupings one after another, each as (column, level). A symmetric matrix
such as Z'WZ is a vector of *entries*: for each pair of groupings, (column, column, cell), where a
*cell* is a pair of levels that share a row. A small matrix such as the Cholesky factor has a row
for each column of each grouping, and applies to every level alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, combinations
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints, spans_of
from linkfit.errors import DataError, listing
from linkfit.solve.dataset import Dataset, InMemoryData
from linkfit.solve.sparse.cholesky import Pattern, SparseCholesky, TooDenseError, kernels

_MOST_KRONECKER = 16  # Up to this many entries a cell, one product is quicker than two.


class GroupingLayout(NamedTuple):
    """A factor, and the columns whose coefficients vary at random between its levels."""

    name: str
    levels: int
    columns: Sequence[str]
    blocks: Sequence[range]  # The columns of one block are correlated.
    predictor: int = 0

    @property
    def width(self) -> int:
        return len(self.columns)


class Pair(NamedTuple):
    """Two groupings, or one with itself, and the levels of each in their cells."""

    first: int
    second: int
    left: Ints
    right: Ints


@dataclass(frozen=True)
class Structure:
    groupings: Sequence[GroupingLayout]
    crossings: Sequence[Ints]  # For each two groupings, a cell is left * levels + right, sorted.

    @staticmethod
    def of(groupings: Sequence[GroupingLayout], rows: Dataset) -> tuple["Structure", Dataset]:
        """Find the cells, and give each row its cell of each pair, after its levels."""
        if len(groupings) == 1:
            return Structure(groupings, ()), rows
        # The whole of a partition at once, since sorting its keys by chunks would gain nothing.
        cells = rows.fold(partial(_cells, groupings), _united, size=rows.n)
        structure = Structure(groupings, cells)
        return structure, rows.map(partial(_with_cells, structure.pairs, groupings))

    def __getstate__(self) -> dict[str, Any]:
        """A Dask worker needs little of what has been worked out."""
        return {"groupings": self.groupings, "crossings": self.crossings}

    @cached_property
    def pairs(self) -> list[Pair]:
        own = [np.arange(grouping.levels) for grouping in self.groupings]
        pairs = [Pair(k, k, levels, levels) for k, levels in enumerate(own)]
        for (a, b), cells in zip(_two_of(self.groupings), self.crossings, strict=True):
            pairs.append(Pair(a, b, *np.divmod(cells, self.groupings[b].levels)))
        return pairs

    @cached_property
    def columns(self) -> list[slice]:
        """The rows of a small matrix that belong to each grouping."""
        return spans_of([grouping.width for grouping in self.groupings])

    @property
    def width(self) -> int:
        return self.columns[-1].stop

    @property
    def levels(self) -> Floats:
        """The number of levels, for each row of a small matrix."""
        return np.array([own.levels for own in self.groupings for _ in own.columns], float)

    @property
    def correlations(self) -> Floats:
        """With how many others each row of a small matrix is correlated."""
        blocks = (block for own in self.groupings for block in own.blocks)
        return np.array([len(block) - 1 for block in blocks for _ in block], float)

    @cached_property
    def _effects(self) -> list[slice]:
        return spans_of([grouping.width * grouping.levels for grouping in self.groupings])

    @cached_property
    def _shapes(self) -> list[tuple[int, int, int]]:
        return [
            (self.groupings[a].width, self.groupings[b].width, len(left))
            for a, b, left, _ in self.pairs
        ]

    @cached_property
    def _entries(self) -> list[slice]:
        return spans_of([a * b * cells for a, b, cells in self._shapes])

    @property
    def effects(self) -> int:
        """The length of a vector of effects."""
        return self._effects[-1].stop

    @property
    def n_entries(self) -> int:
        return self._entries[-1].stop

    def by_grouping(self, effects: Floats) -> list[Floats]:
        """View a vector of effects, or a matrix of such columns, as (column, level, ...)."""
        return [
            effects[own].reshape(grouping.width, grouping.levels, *effects.shape[1:])
            for grouping, own in zip(self.groupings, self._effects, strict=True)
        ]

    def by_pair(self, entries: Floats) -> list[Floats]:
        """View a matrix's entries as (column, column, cell)."""
        return [entries[own].reshape(s) for own, s in zip(self._entries, self._shapes, strict=True)]

    def times(self, small: Floats, effects: Floats) -> Floats:
        """Multiply each level's effects by its grouping's block of a small matrix."""
        out = np.empty(effects.shape)
        for own, rows in zip(self.columns, self._effects, strict=True):
            shape = own.stop - own.start, -1
            np.dot(small[own, own], effects[rows].reshape(shape), out[rows].reshape(shape))
        return out

    def outer_sums(self, left: Floats, right: Floats) -> Floats:
        """Add up each level's `left right'` into a small matrix, over any columns too."""
        out = np.zeros((self.width, self.width))
        for own, rows in zip(self.columns, self._effects, strict=True):
            shape = own.stop - own.start, -1
            out[own, own] = left[rows].reshape(shape) @ right[rows].reshape(shape).T
        return out

    def congruent(self, entries: Floats, small: Floats) -> Floats:
        """Return the entries of small' A small."""
        out = np.empty(len(entries))
        for pair, own, (a, b, cells) in zip(self.pairs, self._entries, self._shapes, strict=True):
            left, right = self.columns[pair.first], self.columns[pair.second]
            if a * b > _MOST_KRONECKER:
                half = small[left, left].T @ entries[own].reshape(a, -1)
                shaped = half.reshape(a, b, cells), out[own].reshape(a, b, cells)
                np.matmul(small[right, right].T, *shaped)
                continue
            both = small[left, left].T[:, None, :, None] * small[right, right].T[:, None]
            shape = a * b, cells
            np.dot(both.reshape(a * b, -1), entries[own].reshape(shape), out[own].reshape(shape))
        return out

    def diagonal_sums(self, entries: Floats) -> Floats:
        """Add up each level's diagonal block into a small matrix."""
        out = np.zeros((self.width, self.width))
        for own, block in zip(self.columns, self.by_pair(entries), strict=False):
            out[own, own] = block.sum(axis=-1)
        return out

    def product_sums(self, first: Floats, second: Floats) -> Floats:
        """Do as `diagonal_sums` for the product of two matrices, without forming it."""
        out = np.zeros((self.width, self.width))
        for pair, a, b in zip(self.pairs, self.by_pair(first), self.by_pair(second), strict=True):
            left, right = self.columns[pair.first], self.columns[pair.second]
            out[left, left] += a.reshape(len(a), -1) @ b.reshape(len(b), -1).T
            if pair.first != pair.second:
                out[right, right] += (a @ b.transpose(0, 2, 1)).sum(axis=0)
        return out

    def product(self, entries: Floats, effects: Floats) -> Floats:
        """Multiply a matrix of effects by the symmetric matrix."""
        out, (rows, columns) = np.zeros(effects.shape), self._coordinates
        kernels().add_product(rows, columns, entries, effects, out)
        crossed = slice(self._entries[len(self.groupings) - 1].stop, None)
        kernels().add_product(columns[crossed], rows[crossed], entries[crossed], effects, out)
        return out

    def factorize(self, entries: Floats) -> SparseCholesky | None:
        """Factorise the matrix plus the identity, or return None if that is not definite."""
        values = np.zeros(self._pattern.size)
        values[self._places] = entries
        values[self._diagonal] += 1
        return self._pattern.factorize(values)

    def selected_inverse(self, factored: SparseCholesky) -> Floats:
        return factored.selected_inverse[self._places]

    def unknowns(self, grouping: int, levels: Ints) -> Ints:
        """Find the levels' places in a vector of effects, as (column, level)."""
        own = self._effects[grouping]
        return np.arange(own.start, own.stop, self.groupings[grouping].levels)[:, None] + levels

    @cached_property
    def _coordinates(self) -> tuple[Any, Any]:
        """The row and the column of each entry."""
        rows, columns = np.empty((2, self.n_entries), np.uint32)
        for pair, own, shape in zip(self.pairs, self._entries, self._shapes, strict=True):
            rows[own].reshape(shape)[:] = self.unknowns(pair.first, pair.left)[:, None]
            columns[own].reshape(shape)[:] = self.unknowns(pair.second, pair.right)
        return rows, columns

    @cached_property
    def _places(self) -> Ints:
        return self._pattern.places(*self._coordinates)

    @cached_property
    def _diagonal(self) -> Ints:
        return self._places[np.equal(*self._coordinates)]

    @cached_property
    def _pattern(self) -> Pattern:
        """Each level is a node, and those of the widest grouping come first."""
        ranked = _widest_first(self.groupings)
        counts = [self.groupings[k].levels for k in ranked]
        first = dict(zip(ranked, accumulate(counts, initial=0), strict=False))
        widths = np.repeat([self.groupings[k].width for k in ranked], counts)
        nodes = [
            first[k] + self.pairs[k].left for k, g in enumerate(self.groupings) for _ in g.columns
        ]
        touching = [p for p in self.pairs if p.first == ranked[0] != p.second]
        none = np.zeros(0, np.int64)
        owners = np.concatenate([none, *(p.left for p in touching)])
        others = np.concatenate([none, *(first[p.second] - counts[0] + p.right for p in touching)])
        starts = np.append(0, np.cumsum(np.bincount(owners, minlength=counts[0])))
        others = others[np.argsort(owners, kind="stable")]
        try:
            return Pattern.of(starts, others, widths, np.concatenate(nodes))
        except TooDenseError as error:
            names = listing([grouping.name for grouping in self.groupings])
            raise DataError(
                f"The groupings {names} cross too freely to be fitted together: {error}. Leave "
                "one out or merge its levels, or fit separate parts of the data."
            ) from None


def _widest_first(groupings: Sequence[GroupingLayout]) -> list[int]:
    return sorted(range(len(groupings)), key=lambda k: -groupings[k].levels * groupings[k].width)


def _two_of(groupings: Sequence[GroupingLayout]) -> list[tuple[int, int]]:
    return list(combinations(_widest_first(groupings), 2))


def _cells(groupings: Sequence[GroupingLayout], rows: InMemoryData) -> list[Ints]:
    assert rows.groups is not None
    return [
        _distinct(rows.groups[a] * np.int64(groupings[b].levels) + rows.groups[b])
        for a, b in _two_of(groupings)
    ]


def _distinct(keys: Ints) -> Ints:
    """Sorting is 2 to 18 times as fast here as the hash table of `numpy.unique`."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


def _united(first: list[Ints], second: list[Ints]) -> list[Ints]:
    return [_distinct(np.concatenate(both)) for both in zip(first, second, strict=True)]


def _with_cells(
    pairs: Sequence[Pair], groupings: Sequence[GroupingLayout], rows: InMemoryData
) -> InMemoryData:
    assert rows.groups is not None
    groups = np.empty((len(pairs), rows.n), np.uint32)
    for out, (a, b, left, right) in zip(groups, pairs, strict=True):
        if a == b:
            out[:] = rows.groups[a]
            continue
        starts = np.append(0, np.cumsum(np.bincount(left, minlength=groupings[a].levels)))
        out[:] = kernels().locate(starts, right.astype(np.uint32), 0, groups[a], groups[b])
    return replace(rows, groups=groups)
