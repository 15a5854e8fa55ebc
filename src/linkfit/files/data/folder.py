"""A folder or pattern of files as one table on Dask, which is never in memory at once."""

import re
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from linkfit.errors import DataError, LinkfitError, LinkfitWarning, counted, warn
from linkfit.extras import require
from linkfit.files.data.shards import Shard, files_of, require_same_names, shards_of
from linkfit.files.data.table import Levels, Table
from linkfit.partitions.parts import Parts, slots

T = TypeVar("T")
_ONE_LISTENER = threading.Lock()  # catching warnings is process-wide
_ANY_TEXT = "any text"  # as a column's level, it has the column read as text


class _Visit(NamedTuple):
    result: Any
    rows: int
    notes: list[str]
    warnings: list[str]  # which on a cluster would otherwise stay in a worker's log


class _Seen(NamedTuple):
    """What a text file's own cells made of it."""

    kinds: dict[str, str]  # of the columns that have a value
    with_na: list[str]  # columns in which NA is a value, as it is beside EU


class Folder:
    """It has the `names`, `notes` and length of a `Table`, the last two once it has been read."""

    def __init__(self, path: Path, keywords: dict[str, Any], threads: int) -> None:
        require("dask.dataframe", "dask")
        self.files, self._keywords, self._threads = files_of(path), keywords, threads
        self._shards = shards_of(self.files, path)
        self._rows, self._notes = [shard.rows for shard in self._shards], dict[str, None]()

    def __len__(self) -> int:
        return sum(self._rows)

    @property
    def notes(self) -> list[str]:
        more = [f"{len(self._notes) - 3:,} more notes"] * (len(self._notes) > 3)
        return [counted(len(self.files), "file"), *list(self._notes)[:3], *more]

    @cached_property
    def names(self) -> list[str]:
        with _in_file(self._shards[0].path), warnings.catch_warnings(action="ignore"):
            return self._shards[0].open(self._keywords).names

    def frame(self, columns: Sequence[str]) -> Any:
        """A Dask frame with all the names, of which only `columns` may be read."""
        import dask.dataframe as dd

        # Parquet declares its types, so only text files must be seen before they can be read.
        typed = all(shard.groups is not None for shard in self._shards)
        levels = {} if typed else self._worded(columns)
        read = partial(_read, self._keywords, columns, levels)
        meta = pd.DataFrame(columns=self.names, dtype=float)
        return dd.from_map(read, self._shards, meta=meta, enforce_metadata=False)

    def each(self, visit: Callable[[Table], T]) -> Iterator[T]:
        """What `visit` makes of each shard, in order and a few at a time."""
        task = partial(_visited, self._keywords, self.names, visit)
        parts = Parts.of(self._shards, self._threads).map(task)
        step, told = 2 * slots(self._threads), set()
        for start in range(0, len(self._shards), step):
            numbers = range(start, min(start + step, len(self._shards)))
            for k, found in zip(numbers, parts.only(numbers).fold(lambda one: [one]), strict=True):
                self._rows[k], self._notes = found.rows, self._notes | dict.fromkeys(found.notes)
                for message in [message for message in found.warnings if message not in told]:
                    told.add(message)
                    warn(f"In '{self._shards[k].path}': {message}")
                    warnings.filterwarnings("ignore", re.escape(message))  # in later passes
                yield found.result

    def named(self, message: str) -> str:
        """A message of the fit's, with files in place of the numbers of partitions."""
        return re.sub(
            r"(?<=of )partition (\d+)",
            lambda found: f"'{self._shards[int(found[1])].path}'",
            message,
        )

    def _worded(self, columns: Sequence[str]) -> Levels:
        """The columns that every file must read as text, though its own cells may not show it."""
        kinds: dict[str, set[str]] = {name: set() for name in columns}
        with_na = set()
        for seen in self.each(partial(_seen, columns)):
            with_na.update(seen.with_na)
            for name, kind in seen.kinds.items():
                kinds[name].add(kind)
        mixed = {name: [_ANY_TEXT] for name, found in kinds.items() if len(found) > 1}
        return mixed | {name: ["NA"] for name in with_na}


@contextmanager
def _in_file(path: Path) -> Iterator[None]:
    try:
        yield
    except LinkfitError as error:
        raise error if str(path) in str(error) else DataError(f"In '{path}': {error}") from None


def _visited(
    keywords: dict[str, Any], names: list[str], visit: Callable[[Table], T], shard: Shard
) -> _Visit:
    with _ONE_LISTENER, warnings.catch_warnings(record=True) as told, _in_file(shard.path):
        warnings.simplefilter("always", LinkfitWarning)
        table = shard.open(keywords)
        require_same_names(names, table.names, shard.path)
        result = visit(table)
    messages = [str(one.message) for one in told if one.category is LinkfitWarning]
    return _Visit(result, len(table), table.notes, messages)


def _seen(columns: Sequence[str], table: Table) -> _Seen:
    kinds, with_na = {}, []
    for name, column in table.frame(columns).items():
        if column.notna().any():
            kinds[str(name)] = column.dtype.kind.replace("i", "f")
        if column.dtype.kind not in "fibM" and (column == "NA").any():
            with_na.append(str(name))
    return _Seen(kinds, with_na)


def _read(
    keywords: dict[str, Any], wanted: Sequence[str], levels: Levels, shard: Shard
) -> pd.DataFrame:
    with _in_file(shard.path):
        table = shard.open(keywords, wanted)
        return table.frame(wanted, levels).set_axis(table.rows)
