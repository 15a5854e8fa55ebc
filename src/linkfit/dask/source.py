"""A Dask frame becomes delayed partitions, which every pass checks for changes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from linkfit.dask.fingerprints import Fingerprint, changed_error, fingerprint, total
from linkfit.dask.frames import Partition
from linkfit.dask.partitions import Fingerprinted, NotPickled, Partitions
from linkfit.errors import DataError
from linkfit.frames.frame import unknown_column

Fingerprinter = Callable[[Partition], Fingerprint]


@dataclass(frozen=True)
class DaskSource:
    """This is a Dask frame, with the columns that a model reads from it."""

    data: Any
    columns: tuple[str, ...]
    threads: int
    delayed: list[Any]  # There is one for each partition.
    # After a sort, merge or shuffle, the columns that are read decide which rows share a partition.
    # Chance decides their order, and so the last digits of any sum over them.
    is_mixed: bool
    is_in_memory: bool
    fingerprints: Mapping[int, Fingerprint] | None = None  # The first pass took these.
    passes: list[int] = field(default_factory=list)

    @staticmethod
    def of(data: Any, columns: tuple[str, ...], threads: int) -> "DaskSource":
        delayed = _to_delayed(projected(data, columns))
        if _are_mixed(delayed):
            return DaskSource(data, columns, threads, delayed, is_mixed=True, is_in_memory=False)
        whole = _to_delayed(data)  # Selecting columns of partitions in memory would only copy them.
        in_memory = _are_computed(whole)
        return DaskSource(data, columns, threads, whole if in_memory else delayed, False, in_memory)

    def __reduce__(self) -> tuple[Any, ...]:
        return NotPickled, ()

    def partitions(self, also: Iterable[str] = ()) -> Partitions[Partition]:
        """Return the partitions that have rows, with the model's columns and `also` these."""
        delayed, wanted = self.delayed, {*self.columns, *also}
        if len(wanted) > len(self.columns):
            wider = projected(self.data, wanted)
            delayed = delayed if self.is_in_memory else _to_delayed(wider)
        inputs = {number: (partition,) for number, partition in enumerate(delayed)}
        if self.fingerprints is None:
            return Partitions(inputs, partial(_opened, None), self.threads, self.passes)
        make, check = partial(_opened, self.fingerprinter), partial(_compare, self.fingerprints)
        return Partitions(inputs, make, self.threads, self.passes, check)

    @property
    def fingerprinter(self) -> Fingerprinter:
        return partial(fingerprint, names=self.columns, rounding=self.is_mixed)


def projected(data: Any, wanted: Iterable[str]) -> Any:
    """Select these columns of a Dask frame."""
    names, wanted = list(map(str, data.columns)), set(wanted)
    for name in sorted(wanted - set(names)):
        raise DataError(unknown_column(name, names))
    return data[[label for label in data.columns if str(label) in wanted]]


def _to_delayed(data: Any) -> list[Any]:
    """Simplify the frame's query, so that only its columns are read, but keep its partitions.

    Full optimisation would join small partitions, in a way that depends on the columns. Messages
    would then name the wrong partition, and two fits to one frame could not be compared.
    """
    return data.simplify().to_delayed(optimize_graph=False)


def _are_mixed(partitions: list[Any]) -> bool:
    """Tell whether some partition is made from several inputs, or shares its input with another."""
    from dask.optimization import cull

    graph, seen = dict(partitions[0].dask), set[Any]()
    for partition in partitions:
        dependencies = cull(graph, partition.key)[1]
        inputs = [key for key, needed in dependencies.items() if set(needed) <= {key}]
        if len(inputs) != 1 or inputs[0] in seen:
            return True
        seen.update(inputs)
    return False


def _are_computed(partitions: list[Any]) -> bool:
    """Tell whether the partitions exist already, as after `from_pandas` or `persist`."""
    from dask import istask
    from dask.task_spec import Alias

    graph = dict(partitions[0].dask)
    return not any(istask(node) and not isinstance(node, Alias) for node in graph.values())


def _opened(fingerprinter: Fingerprinter | None, number: int, data: pd.DataFrame) -> Fingerprinted:
    if not len(data):
        return Fingerprinted(None, {})
    partition = Partition(data, number)
    fingerprints = {} if fingerprinter is None else {number: fingerprinter(partition)}
    return Fingerprinted(partition, fingerprints)


def _compare(before: Mapping[int, Fingerprint], now: Mapping[int, Fingerprint]) -> None:
    """Rows may move between partitions, so only the totals must agree."""
    if not now or not total(before.values()).matches(total(now.values())):
        kept = {k for k in before.keys() & now.keys() if before[k].rows == now[k].rows}
        raise changed_error(min({*before, *now} - kept))
