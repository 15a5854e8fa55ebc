"""Which levels of the absorbed factors meet in a row.

A cell has one or more rows of the same levels. Cells are sorted by the widest factor, so that one
sweep over them eliminates it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from itertools import pairwise
from operator import iadd
from types import ModuleType
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Ints, Mask, spans_of
from linkfit.design.absorbed.tables import as_table, new_table
from linkfit.design.groups import Codes, add_to_groups
from linkfit.threads import in_order

_THREADED_CELLS = 2**17  # A sweep over fewer cells is too short to repay a thread.
_MOST_RUNS = 16


@cache
def kernels() -> ModuleType:
    """Import the compiled kernels, which load numba, on first need."""
    from linkfit.design.absorbed import kernels

    return kernels


def _few_rows_merge(sizes: tuple[int, ...], starts: Any, others: Any) -> bool:
    """Say whether the first of many sorted rows would make nearly as many cells."""
    if len(others) <= _THREADED_CELLS:
        return False
    few = starts[: np.searchsorted(starts, len(others) // 32, "right")].copy()
    rows, none = int(few[-1]), np.zeros(0, np.uint32)
    return len(kernels().merge_rows(sizes, few, others[:rows].copy(), none)) > 0.9 * rows


@dataclass(frozen=True, eq=False)
class LevelGraph:
    """`starts` and `others` are as `kernels` describes them. Build one with `LevelGraph.of`."""

    sizes: tuple[int, ...]  # the levels of each factor, the widest first
    starts: Any
    others: Any
    counts: Floats  # the rows of each cell
    cell_of_row: Codes | None = None
    memo: dict[Any, Any] = field(default_factory=dict)  # Solvers keep here what they find of it.

    @staticmethod
    def of(codes: Codes, sizes: tuple[int, ...]) -> "LevelGraph":
        """`codes` is (factor, row), and numbers the levels of all factors together."""
        if len(sizes) == 1:
            np.add.at(counts := np.zeros(sizes[0]), codes[0], 1.0)
            starts = np.append(0, np.cumsum(counts > 0)).astype(np.uint32)
            others = np.empty((starts[-1], 0), np.uint32)
            return LevelGraph(sizes, starts, others, counts[counts > 0], starts.take(codes[0]))
        starts, others, places = kernels().sort_rows(sizes, np.ascontiguousarray(codes))
        if _few_rows_merge(sizes, starts, others):
            return LevelGraph(sizes, starts, others, np.broadcast_to(1.0, len(others)), places)
        counts = kernels().merge_rows(sizes, starts, others, places)
        return LevelGraph(sizes, starts, others[: len(counts)].copy(), counts.copy(), places)

    @cached_property
    def spans(self) -> list[slice]:
        return spans_of(self.sizes)

    @property
    def width(self) -> int:
        return sum(self.sizes)

    @property
    def rest(self) -> int:
        """Count the levels of all factors but the widest."""
        return sum(self.sizes[1:])

    def by_cell(self, runs: Sequence[Floats]) -> Floats:
        """Add up values by cell, given all the rows' values in runs."""
        assert self.cell_of_row is not None
        out = np.zeros(len(self.counts))
        for rows, values in zip(spans_of([len(run) for run in runs]), runs, strict=True):
            add_to_groups(self.cell_of_row[rows], values, None, out)
        return out

    def cell_levels(self) -> Codes:
        """Return the cells' levels as `codes` has the rows'."""
        first = np.repeat(np.arange(self.sizes[0], dtype=np.uint32), np.diff(self.starts))
        return np.vstack([first, self.others.T + np.uint32(self.sizes[0])])

    def where(self, kept: Mask) -> "LevelGraph":
        """Keep only some cells. The result knows nothing of the rows."""
        if kept.all():
            return self
        before = np.zeros(len(kept) + 1, np.uint32)
        np.cumsum(kept, out=before[1:])
        others = self.others.compress(kept, axis=0)
        return LevelGraph(self.sizes, before[self.starts], others, self.counts[kept])

    def of_factors(self, chosen: Sequence[int]) -> "LevelGraph":
        """Return the graph of some factors, in their order, with each cell here as one row."""
        sizes = tuple(self.sizes[k] for k in chosen)
        shifts = [
            self.spans[k].start - own.start for k, own in zip(chosen, spans_of(sizes), strict=True)
        ]
        return LevelGraph.of(
            self.cell_levels()[list(chosen)] - np.array(shifts, np.uint32)[:, None], sizes
        )

    @cached_property
    def movers(self) -> tuple["LevelGraph", Mask]:
        """Keep the widest factor's levels that have several cells, and mark those cells.

        A level of one cell fits it alone, and so ties no others together.
        """
        sizes = np.diff(self.starts)
        kept, sizes = np.repeat(sizes > 1, sizes), sizes[sizes > 1]
        starts, others = np.append(0, np.cumsum(sizes)).astype(np.uint32), self.others[kept]
        return LevelGraph((len(sizes), *self.sizes[1:]), starts, others, self.counts[kept]), kept

    def diagonals(
        self, weights: Floats, ridge: Floats | None = None, threads: int = 1
    ) -> tuple[Floats, Floats]:
        """Return each level's weight plus its `ridge`, and what the widest factor shares of it.

        The second is for the other factors' levels alone.
        """
        total = np.zeros(self.width) if ridge is None else ridge.copy()

        def visit(run: slice) -> Floats:
            out = np.zeros((self.rest, 2))
            kernels().diagonals(*self._cells(run), weights, total[run], out)
            return out

        own, shared = self._total(visit, threads).T
        total[self.sizes[0] :] += own
        return total, shared

    def sweep(
        self,
        weights: Floats,
        inverses: Floats,
        right: Floats | None,
        given: Floats | None,
        solved: Floats | None = None,
        threads: int = 1,
    ) -> Floats:
        """Run `kernels.sweep`. Return the image, unless the widest factor is to be `solved`."""
        columns = next(table for table in (right, given) if table is not None).shape[1]

        def visit(run: slice) -> Floats:
            image = new_table(self.rest * (solved is None), columns)
            kernels().sweep(
                *(*self._cells(run), weights, inverses[run]),
                *(None if right is None else right[run], given),
                *((None, image) if solved is None else (solved[run], None)),
                columns,
            )
            return image

        return self._total(visit, threads)

    def _cells(self, run: slice) -> tuple[Any, ...]:
        return self.sizes, self.starts[run.start : run.stop + 1], self.others

    def _total(self, visit: Callable[[slice], Floats], threads: int) -> Floats:
        return reduce(iadd, in_order(visit, self._runs, threads if len(self._runs) > 1 else 1))

    def product(self, weights: Floats, vectors: Floats) -> Floats:
        """Multiply by the levels' weighted Gram matrix."""
        first, table = self.sizes[0], as_table(vectors)
        totals, ones, out = self.diagonals(weights)[0], np.ones(first), table.copy()
        # The widest factor's rows come first, then the others' product with it and with themselves.
        self.sweep(weights, -ones, -totals[:first, None] * table[:first], table[first:], out)
        out[first:] = self.sweep(weights, ones, table, None)
        out[first:] += self.sweep(weights, 0 * ones, None, table[first:])
        return out[:, : vectors.shape[1]]

    @cached_property
    def _runs(self) -> list[slice]:
        """Cut the widest factor's levels into runs of like cost, whatever the number of threads."""
        cells = len(self.counts)
        worth = min(cells // _THREADED_CELLS, max(cells // (64 * self.rest + 1), 2), _MOST_RUNS)
        count = 1 << max(worth.bit_length() - 1, 0)
        costs = self.starts + np.arange(len(self.starts), dtype=np.uint32) * np.uint64(4)
        cuts = np.searchsorted(costs, np.arange(1, count) * (int(costs[-1]) // count)).tolist()
        return [slice(*ends) for ends in pairwise([0, *cuts, self.sizes[0]])]

    @cached_property
    def occurs(self) -> Mask:
        """Mark the levels that have a row."""
        found = np.zeros(self.width, bool)
        first, others = found[: self.sizes[0]], found[self.sizes[0] :]
        first[:] = np.diff(self.starts) > 0
        start, stop = 0, 8 * self.rest
        while start < len(self.others) and not others.all():  # Usually every level shows early.
            others[self.others[start:stop].astype(np.intp)] = True
            start, stop = stop, 2 * stop
        return found

    def components(self, j: int, k: int) -> Ints:
        """Label the levels of factors j < k by their connected component, and others by -1.

        A level without a row has no label either.
        """
        first, spans, occurs = self.sizes[0], self.spans, self.occurs
        levels = sum(int(occurs[spans[own]].sum()) for own in (j, k) if own)
        roots = kernels().components(self.starts, self.others, j - 1, k - 1, self.rest, levels)
        labels = np.full(self.width, -1)
        for own in (spans[own] for own in (j, k) if own):
            labels[own] = roots[own.start - first : own.stop - first]
        if not j and len(self.counts):
            labels[:first] = roots[self.others[:, k - 1].take(self.starts[:-1], mode="clip")]
        return np.where(occurs, labels, -1)

    def later_factors_are_tied(self) -> bool:
        """Try to prove that no factor after the second has a redundant level but its first.

        That is so if pairs of cells which differ only in such a factor connect all its levels.
        """
        needed = int(self.occurs[self.spans[1].stop :].sum()) - (len(self.sizes) - 2)
        return needed <= 0 or needed == kernels().ties(self.starts, self.others, self.rest, needed)
