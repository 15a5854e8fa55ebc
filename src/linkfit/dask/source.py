"""A Dask frame as a graph of tasks, whose partitions are checked in every pass."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from linkfit.dask.fingerprints import Fingerprint, changed_error, fingerprint, total
from linkfit.dask.frames import Partition
from linkfit.dask.parts import LeftBehind, Marked, Parts
from linkfit.errors import DataError
from linkfit.frames.frame import unknown_column

Fingerprinter = Callable[[Partition], Fingerprint]


class Graph(NamedTuple):
    tasks: dict[Any, Any]
    keys: list[Any]  # of the partitions

    @staticmethod
    def of(data: Any) -> "Graph":
        # Simplifying reads only the wanted columns. Optimising would also join partitions.
        simple = data.simplify()
        return Graph(dict(simple.__dask_graph__()), simple.__dask_keys__())

    def mixes_partitions(self) -> bool:
        """Whether some partition is not made from a single input that no other one shares."""
        from dask.optimization import cull

        seen: set[Any] = set()
        for key in self.keys:
            inputs = [k for k, needed in cull(self.tasks, key)[1].items() if set(needed) <= {k}]
            if len(inputs) != 1 or inputs[0] in seen:
                return True
            seen.update(inputs)
        return False

    def is_computed(self) -> bool:
        """Whether the partitions exist already, as after `from_pandas` or `persist`."""
        from dask.core import istask
        from dask.task_spec import Alias

        return not any(istask(t) and not isinstance(t, Alias) for t in self.tasks.values())


@dataclass(frozen=True)
class DaskSource:
    """A Dask frame, and the columns that a model reads from it."""

    data: Any
    columns: tuple[str, ...]
    threads: int
    graph: Graph
    # After a sort, merge or shuffle, which rows share a partition depends on the columns that are
    # read, and their order, and so the last digits of any sums over them, on chance.
    is_mixed: bool
    is_in_memory: bool
    fingerprints: Mapping[int, Fingerprint] | None = None  # by partition, as it was first read
    passes: list[int] = field(default_factory=list)

    @staticmethod
    def of(data: Any, columns: tuple[str, ...], threads: int) -> "DaskSource":
        graph = Graph.of(projected(data, columns))
        if graph.mixes_partitions():
            return DaskSource(data, columns, threads, graph, is_mixed=True, is_in_memory=False)
        whole = Graph.of(data)  # picking the columns of partitions in memory would only copy them
        in_memory = whole.is_computed()
        return DaskSource(data, columns, threads, whole if in_memory else graph, False, in_memory)

    def __reduce__(self) -> tuple[Any, ...]:
        return LeftBehind, ()

    def partitions(self, also: Iterable[str] = ()) -> Parts[Partition]:
        """Those that have rows, with the model's columns and `also` these."""
        graph, wanted = self.graph, {*self.columns, *also}
        if len(wanted) > len(self.columns):
            wider = projected(self.data, wanted)
            graph = graph if self.is_in_memory else Graph.of(wider)
        keys = {number: (key,) for number, key in enumerate(graph.keys)}
        if self.fingerprints is None:
            return Parts(graph.tasks, keys, partial(_opened, None), self.threads, self.passes)
        make, check = partial(_opened, self.fingerprinter), partial(_compare, self.fingerprints)
        return Parts(graph.tasks, keys, make, self.threads, self.passes, check)

    @property
    def fingerprinter(self) -> Fingerprinter:
        return partial(fingerprint, names=self.columns, rounding=self.is_mixed)


def projected(data: Any, wanted: Iterable[str]) -> Any:
    """The Dask frame with these columns alone."""
    names, wanted = list(map(str, data.columns)), set(wanted)
    for name in sorted(wanted - set(names)):
        raise DataError(unknown_column(name, names))
    return data[[label for label in data.columns if str(label) in wanted]]


def _opened(take_print: Fingerprinter | None, number: int, data: pd.DataFrame) -> Marked:
    if not len(data):
        return Marked(None, {})
    partition = Partition(data, number)
    return Marked(partition, {} if take_print is None else {number: take_print(partition)})


def _compare(before: Mapping[int, Fingerprint], now: Mapping[int, Fingerprint]) -> None:
    """Rows may move between partitions, so only the totals must agree."""
    if not now or not total(before.values()).matches(total(now.values())):
        kept = {k for k in before.keys() & now.keys() if before[k].rows == now[k].rows}
        raise changed_error(min({*before, *now} - kept))
