"""The partitions of a Dask frame, each as a frame that knows where it lies."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import mul
from typing import Any, NoReturn
from zlib import crc32

import numpy as np
import pandas as pd

from linkfit.arrays import Ints
from linkfit.errors import DataError
from linkfit.formula import Factor, Frame
from linkfit.formula.frame import Derived, Run, unknown_column
from linkfit.partitions.parts import Parts

_UNCHECKED = -1


def refuse(what: str) -> NoReturn:
    """The one refusal of all that a Dask frame is not offered."""
    raise DataError(
        f"{what} needs all the rows in memory at once, so it is not offered for a Dask frame. Use "
        "data.compute() if they fit, or a sample such as data.sample(frac=0.01).compute()."
    )


class Partition(Derived):
    """One partition, which must have rows."""

    def __init__(self, data: pd.DataFrame, number: int) -> None:
        super().__init__(Frame.of(data))
        self.data, self.number = data, number

    def verify(self) -> None:
        """Nothing edits a partition while its task runs."""

    def row_label(self, i: int) -> str:
        return f"{super().row_label(i)} of partition {self.number}"

    def labelled(self, rows: Ints, names: tuple[str, ...]) -> pd.DataFrame:
        """A copy of some cells, under labels that say where the rows came from."""
        some = self.data.iloc[rows]
        labels = [f"{label} of partition {self.number}" for label in some.index.tolist()]
        return some.set_axis(labels).set_axis(self.names, axis=1)[list(names)]

    def checksum(self, names: tuple[str, ...]) -> int:
        """A sum over the rows, so that it shows a change of values but not of their order.

        It is of their bits in single precision, which a sum taken in another order leaves alone.
        """
        total = self.n
        for k, (run,) in enumerate(self.runs((name,)) for name in names):
            if isinstance(column := run.column, Factor):
                counts = np.bincount(column.codes.astype(np.intp) + 1)[1:].tolist()
                codes = (crc32(repr(level).encode()) for level in column.levels)
                total += (2 * k + 1) * sum(map(mul, counts, codes))
            else:
                present = column if run.missing is None else column[~run.missing]
                bits = present.astype(np.float32).view(np.uint32)
                total += (2 * k + 1) * int(bits.sum(dtype=np.uint64))
        return total % 2**64


class Elsewhere(Frame):
    """Stands for a whole Dask frame, so that no answer is ever read from a part of it."""

    def __init__(self, few: Frame, n: int) -> None:
        super().__init__(few.names, n)
        self._few = few

    @property
    def index(self) -> Any:
        refuse("This")

    def verify(self) -> None:
        """Each partition is checked when it is read."""

    def row_label(self, i: int) -> str:
        return self._few.row_label(i)

    def _read(self, names: tuple[str, ...]) -> Iterator[Run]:
        refuse("This")


@dataclass(frozen=True)
class Source:
    """A Dask frame, and the columns that a model reads from it."""

    data: Any
    columns: tuple[str, ...]
    threads: int
    checksums: Sequence[int] | None = None  # what each partition must still have
    passes: list[int] = field(default_factory=list)

    def partitions(self, also: Iterable[str] = ()) -> Parts[Partition]:
        """Those that have rows, with the model's columns and `also` these."""
        data = self.projected(also)
        with untuned():  # picking the columns of partitions in memory would only copy them
            ready = (self.data if self.is_in_memory else data).optimize()
            graph, keys = dict(ready.__dask_graph__()), ready.__dask_keys__()
        checksums = self.checksums or [_UNCHECKED] * len(keys)
        arguments = dict(enumerate(zip(keys, checksums, strict=True)))
        make: Callable[..., Any] = partial(_opened, self.columns)
        return Parts(graph, arguments, make, self.threads, self.passes)

    def projected(self, also: Iterable[str] = ()) -> Any:
        names, wanted = list(map(str, self.data.columns)), {*self.columns, *also}
        for name in sorted(wanted - set(names)):
            raise DataError(unknown_column(name, names))
        return self.data[[label for label in self.data.columns if str(label) in wanted]]

    @cached_property
    def is_in_memory(self) -> bool:
        """Whether the partitions exist already, as after `from_pandas` or `persist`."""
        from dask.core import istask

        kind = type(self.data.expr).__name__
        if kind != "FromGraph":
            return kind == "FromPandas"
        return not any(map(istask, dict(self.data.expr.operand("layer")).values()))


def untuned() -> Any:
    """A context in which Dask does not join partitions because few of their columns are read."""
    import dask

    return dask.config.set({"optimization.tune.active": False})


def _opened(columns: tuple[str, ...], number: int, data: Any, checksum: int) -> Partition | None:
    partition = Partition(data, number) if len(data) else None
    if checksum != _UNCHECKED and checksum != (partition.checksum(columns) if partition else 0):
        raise changed_error(number)
    return partition


def changed_error(number: int) -> DataError:
    return DataError(
        f"Partition {number} of the Dask frame has changed since it was first read: its file was "
        "rewritten, or it is random. Fit again, or write the frame to Parquet first."
    )


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The frames one under another. Categories that differ between them are joined."""
    frames = list(frames)
    for name in frames[0].columns:
        kinds = [frame[name].dtype for frame in frames]
        if all(isinstance(kind, pd.CategoricalDtype) for kind in kinds):
            levels = kinds[0].categories.tolist()
            for kind in kinds[1:]:
                levels = joined_levels(levels, kind.categories.tolist())
            frames = [_with_categories(frame, name, levels) for frame in frames]
    return pd.concat(frames)


def _with_categories(frame: pd.DataFrame, name: Any, levels: list[Any]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    frame[name] = frame[name].cat.set_categories(levels)
    return frame


def joined_levels(first: list[Any], second: list[Any]) -> list[Any]:
    """Levels in an order that both lists keep: sorted, if both are."""
    both = list(dict.fromkeys([*first, *second]))
    if len(both) == len(first):
        return first
    if len(both) == len(second):
        return second
    if all(levels == sorted(levels, key=_numbers_first) for levels in (first, second)):
        return sorted(both, key=_numbers_first)
    return both


def _numbers_first(level: Any) -> tuple[bool, Any]:
    return isinstance(level, str), level
