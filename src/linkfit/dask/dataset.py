"""A partitioned dataset has a table per partition, all with the same columns and centres."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import Any, NoReturn, TypeVar

import numpy as np

from linkfit.dask.frames import refuse
from linkfit.dask.partitions import Persisted
from linkfit.design.absorbed.codes import LevelCodes
from linkfit.design.absorbed.graph import LevelGraph
from linkfit.design.design import Design
from linkfit.solve.dataset import ROW_VECTORS, SAMPLE_RUN, Dataset, InMemoryData, RowBlock, add

T = TypeVar("T")
Change = Callable[[InMemoryData], InMemoryData]
LEAST_SAMPLE = 2**15  # A pass for a smaller sample would soon be repeated for a larger one.


@dataclass(frozen=True)
class PartitionedData(Dataset):
    pass_is_expensive = True
    tables: Persisted[InMemoryData]
    count: int
    few: InMemoryData  # These rows come from all over the data.
    changes: tuple[Change, ...] = ()
    # The samples are keyed by size, and have none of the changes.
    samples: dict[int, InMemoryData] = field(default_factory=dict)
    graphs: list[LevelGraph] = field(default_factory=list)  # No change alters the one graph.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "samples": {}, "graphs": []}

    @property
    def level_graph(self) -> LevelGraph:
        if not self.graphs:
            self.graphs.append(LevelCodes.stacked(self.fold(_levels, size=self.n)).graph)
        return self.graphs[0]

    @property
    def n(self) -> int:
        return self.count

    @property
    def head(self) -> InMemoryData:
        return self.few

    def fold(
        self, visit: Callable[[InMemoryData], T], merge: Callable[[T, T], T] = add, size: int = 0
    ) -> T:
        return self.tables.partitions.fold(
            partial(_folded, self.changes, visit, merge, size), merge
        )

    def collect(self, visit: Callable[[RowBlock], Any]) -> NoReturn:
        refuse("This")

    def map(self, change: Change) -> "PartitionedData":
        return replace(self, few=change(self.few), changes=(*self.changes, change))

    def sample(self, size: int) -> InMemoryData:
        if size <= self.few.n:
            return self.few
        if size > max(self.samples, default=0):
            taken = min(max(size, self.n // 16, LEAST_SAMPLE), max(size, 2**18))
            share = taken / self.n
            self.samples[taken] = joined(self.tables.partitions.fold(partial(_sampled, share)))
        return changed(self.changes, self.samples[max(self.samples)].sample(size))


def _levels(table: InMemoryData) -> list[LevelCodes]:
    assert table.levels is not None
    return [LevelCodes(table.levels.codes, table.levels.sizes)]


def changed(changes: Sequence[Change], table: InMemoryData) -> InMemoryData:
    for change in changes:
        table = change(table)
    return table


def _folded(
    changes: Sequence[Change],
    visit: Callable[[InMemoryData], T],
    merge: Callable[[T, T], T],
    size: int,
    table: InMemoryData,
) -> T:
    return changed(changes, table).fold(visit, merge, size)


def _sampled(share: float, table: InMemoryData) -> list[InMemoryData]:
    some = table.sample(max(round(share * table.n), SAMPLE_RUN))
    return [_copied(some, some.n)]


def first_row(table: InMemoryData) -> InMemoryData:
    return _copied(table, 1)


def _copied(table: InMemoryData, n: int) -> InMemoryData:
    """Copy the first rows, so that no reference to the others remains."""
    return table.take(np.arange(n)).each_design(Design.loaded)


def joined(tables: Sequence[InMemoryData]) -> InMemoryData:
    """Stack tables whose designs are loaded and hold no other rows."""
    first = tables[0]
    places = {id(design): k for k, design in enumerate(first.designs)}
    designs = first.each_design(
        lambda design: Design.stacked([table.designs[places[id(design)]] for table in tables])
    ).designs
    offsets = tuple(map(_end_to_end, zip(*(table.offsets for table in tables), strict=True)))
    vectors = {name: _end_to_end([getattr(one, name) for one in tables]) for name in ROW_VECTORS}
    return InMemoryData(designs, offsets=offsets, **vectors)


def _end_to_end(arrays: Sequence[Any]) -> Any:
    return None if arrays[0] is None else np.concatenate(arrays, axis=-1)


def row_bytes(table: InMemoryData) -> int:
    """Estimate how many bytes one row of such a table takes."""
    designs = {id(design): design for design in table.designs}.values()
    vectors = [*(getattr(table, name) for name in ROW_VECTORS), *table.offsets]
    cells = sum(prod(vector.shape[:-1]) for vector in vectors if vector is not None)
    return 8 * (cells + sum(design.cells_per_row for design in designs))
