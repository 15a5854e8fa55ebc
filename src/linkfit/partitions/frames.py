"""The partitions of a Dask frame, each as a frame that knows where it lies."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError
from linkfit.formula import Factor, Frame
from linkfit.formula.frame import Run, unknown_column
from linkfit.partitions.parts import Parts


def refuse(what: str) -> NoReturn:
    """The one refusal of all that a Dask frame is not offered."""
    raise DataError(
        f"{what} needs all the rows in memory at once, so it is not offered for a Dask frame. Use "
        "data.compute() if they fit, or a sample such as data.sample(frac=0.01).compute()."
    )


class Partition(Frame):
    """One partition, which must have rows."""

    def __init__(self, data: pd.DataFrame, number: int) -> None:
        self.data, self.number, self._frame = data, number, Frame.of(data)
        super().__init__(self._frame.names, self._frame.n)

    @property
    def index(self) -> Any:
        return self.data.index

    def verify(self) -> None:
        """Nothing edits a partition while its task runs."""

    def row_label(self, i: int) -> str:
        return f"{self._frame.row_label(i)} of partition {self.number}"

    def _read(self, names: tuple[str, ...]) -> Iterator[Run]:
        return iter(self._frame.runs(names))

    def labelled(self, rows: Ints, names: tuple[str, ...]) -> pd.DataFrame:
        """A copy of some cells, under labels that say where the rows came from."""
        some = self.data.iloc[rows]
        labels = [f"{label} of partition {self.number}" for label in some.index.tolist()]
        return some.set_axis(labels).set_axis(self.names, axis=1)[list(names)]

    def signature(self, names: tuple[str, ...]) -> Floats:
        """Sums that show a change of the values, but not of their order."""
        sums = [np.array([self.n], float)]
        for run in self.runs(names):
            values = run.values.codes[None] if isinstance(run.values, Factor) else run.values
            holed = run.missing is not None or run.infinite is not None
            sums.append(values.sum(axis=1, dtype=float, where=not holed or np.isfinite(values)))
        return np.concatenate(sums)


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
    signatures: Mapping[int, Floats] | None = None  # of the partitions that have rows
    passes: list[int] = field(default_factory=list)

    def partitions(self, also: Iterable[str] = ()) -> Parts[Partition]:
        """Those that have rows, with the model's columns and `also` these."""
        if self.is_in_memory:  # where picking columns would copy them
            graph, keys = _graph_of(self.data)
            self.projected(also)
        else:
            graph, keys = _graph_of(self.projected(also))
        make: Callable[..., Any] = partial(_opened, self.columns, self.signatures)
        return Parts(
            graph, {k: (key,) for k, key in enumerate(keys)}, make, self.threads, self.passes
        )

    def projected(self, also: Iterable[str] = ()) -> Any:
        names, wanted = list(map(str, self.data.columns)), {*self.columns, *also}
        for name in sorted(wanted - set(names)):
            raise DataError(unknown_column(name, names))
        return self.data[[label for label in self.data.columns if str(label) in wanted]]

    @property
    def is_in_memory(self) -> bool:
        """Whether the partitions exist already, as after `from_pandas` or `persist`."""
        return type(self.data.expr).__name__ in ("FromPandas", "FromGraph")

    def signed(self, signatures: Mapping[int, Floats]) -> "Source":
        """The source, refusing from now on to give any other values."""
        return self if self.is_in_memory else replace(self, signatures=signatures)


def _graph_of(data: Any) -> tuple[dict[Any, Any], list[Any]]:
    import dask

    # Tuning joins partitions by how many columns are read, which would renumber them.
    with dask.config.set({"optimization.tune.active": False}):
        ready = data.optimize()
        return dict(ready.__dask_graph__()), list(ready.__dask_keys__())


def _opened(
    columns: tuple[str, ...], signatures: Mapping[int, Floats] | None, number: int, data: Any
) -> Partition | None:
    partition = Partition(data, number) if len(data) else None
    if signatures is not None:
        before = signatures.get(number, np.zeros(0))
        now = np.zeros(0) if partition is None else partition.signature(columns)
        if now.shape != before.shape or not np.allclose(now, before, 1e-9, 1e-9, equal_nan=True):
            raise DataError(
                f"Partition {number} of the Dask frame has changed since it was first read: its "
                "file was rewritten, or it is random. Fit again, or write the frame to Parquet."
            )
    return partition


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
