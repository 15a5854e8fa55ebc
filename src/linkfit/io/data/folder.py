"""A folder or pattern of files is one table, read in shards: whole files, or some row groups."""

import glob
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pandas as pd

from linkfit.arrays import as_list
from linkfit.errors import DataError, counted
from linkfit.frames.stacking import stacked
from linkfit.io.data.cells import na_is_a_level
from linkfit.io.data.columns import Column
from linkfit.io.data.file import DataFile
from linkfit.io.data.options import Names, ReadOptions
from linkfit.io.data.read import open_file
from linkfit.io.data.typed import PARQUET, Parquet

SHARD_ROWS = 2**19  # Row groups are joined until they have about this many rows.
_DATA = re.compile(r"(?i).*\.(?:parquet|pq|parq|[ct]sv(?:\.(?:gz|bz2|xz|zip))?)")
# Writers such as Spark keep their books under names that start with . or _ and are no keys.
_NOT_DATA = re.compile(r"(?i)[._][^=]*|~\$.*|.*(?:~|\.(?:bak|backup|old|orig|tmp|crc))")
_NULL_KEY = frozenset(["__HIVE_DEFAULT_PARTITION__"])
_TABLE_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


class Shard(NamedTuple):
    path: Path
    options: ReadOptions
    part: tuple[Any, ...] = ()  # A Parquet file's shard has its row groups and keys.

    def visit(self, visitor: Callable[[DataFile], Any], names: list[str] | None = None) -> Any:
        """Return the visitor's result and the shard's length, notes and warnings."""
        try:
            source = open_file(self.path, self.options, *self.part)
            if names is not None and (odd := set(names) ^ set(source.names)):
                raise DataError(f"The files need the same columns, but some lack '{min(odd)}'.")
            return visitor(source), len(source), source.notes, source.warnings
        except DataError as error:
            place = "" if str(self.path) in str(error) else f"In '{self.path}': "
            raise DataError(f"{place}{error}") from None


class Folder:
    """The files act as one `DataFile`. `mapper` is like `map`, and may run the shards elsewhere."""

    def __init__(self, path: Path, options: ReadOptions, mapper: Callable[..., Any] = map) -> None:
        files, self._options, self._mapper = files_of(path), options, mapper
        whole, is_parquet = (Shard(f, options) for f in files), files[0].suffix.lower() in PARQUET
        self.shards = list(_parquet_shards(files, _base(path), options) if is_parquet else whole)
        self.names, self._length = self.shards[0].visit(lambda source: source.names)[0], 0
        self.notes, self.warnings = {counted(len(files), "file"): None}, dict[str, None]()

    def __len__(self) -> int:
        return self._length

    def frame(self, columns: Names | None = None) -> pd.DataFrame:
        names = self.names if columns is None else list(map(str, as_list(columns)))
        frames = list(self.each(self.reader(names), all_columns=columns is None))
        whole = stacked([frame for frame in frames if len(frame)] or frames)
        return whole.reset_index(drop=True).infer_objects()

    def each(self, visitor: Callable[[DataFile], Any], all_columns: bool = True) -> Iterator[Any]:
        """Yield what the visitor makes of each shard, in order."""
        visit = partial(Shard.visit, visitor=visitor, names=self.names if all_columns else None)
        self._length, visits = 0, zip(self.shards, self._mapper(visit, self.shards), strict=True)
        for shard, (result, length, notes, warnings) in visits:
            self._length, self.notes = self._length + length, self.notes | dict.fromkeys(notes)
            self.warnings |= dict.fromkeys(f"In '{shard.path}': {each}" for each in warnings)
            yield result

    def reader(self, names: list[str]) -> Callable[[DataFile], pd.DataFrame]:
        """Make a visitor that reads columns alike in every file: as text, if their types differ."""
        seen, levels = list(filter(None, self.each(partial(_survey, names), False))), {}
        for name in names if seen else ():
            kinds, words = (set().union(*own) for own in zip(*(s[name] for s in seen), strict=True))
            if "O" in kinds or len(kinds) > 1:
                keeps_na = na_is_a_level(name, words, self._options.of(name))
                levels[name] = ["NA" if keeps_na else "any text"]
        return partial(DataFile.frame, columns=names, levels=levels)


def is_many(path: Path) -> bool:
    """Tell whether this is a folder, or a pattern such as 'parts/*.csv'."""
    path = path.expanduser()
    return path.is_dir() or (not path.exists() and not {"*", "?"}.isdisjoint(str(path)))


def files_of(path: Path) -> list[Path]:
    """List the data files in a folder and below it, or those that a pattern matches, each once."""
    path, base = path.expanduser().absolute(), _base(path)
    if not is_many(path):
        return [path]
    pattern = glob.iglob(str(path).replace("[", "[[]"), recursive=True)  # noqa: PTH207
    found = _below(path, set()) if path.is_dir() else map(Path, pattern)
    found = (f for f in found if not any(map(_NOT_DATA.fullmatch, f.relative_to(base).parts)))
    # Where a link leads to a file that is listed already, the file's own path stands.
    by_link = sorted(found, key=lambda file: file == file.resolve())
    files = sorted({file.resolve(): file for file in by_link if not file.is_dir()}.values())
    for folder, kind in product({folder for f in files for folder in f.parents}, _TABLE_LOGS):
        if any(folder.glob(_TABLE_LOGS[kind])):
            raise DataError(f"'{folder}' is a table of {kind}, with deleted rows too. Export it.")
    if twins := {file.with_suffix("") for file in files} & set(files):
        raise DataError(f"'{min(twins)}' is there packed too. Give a pattern, such as '*.csv'.")
    if len({file.suffix.lower() in PARQUET for file in files}) > 1:
        raise DataError(f"'{path}' has both Parquet and CSV files. Give a pattern for one kind.")
    if not files:
        raise DataError(f"No Parquet or CSV file is in, or matches, '{path}'. Check the path.")
    return files


def _base(path: Path) -> Path:
    path = path.expanduser().absolute()
    return next(folder for folder in (path, *path.parents) if folder.is_dir())


def _below(folder: Path, above: set[Path]) -> Iterator[Path]:
    """Walk a folder and those that it links to, except a link that leads back up."""
    if folder.resolve() not in above:
        for entry in folder.iterdir():
            if entry.is_dir() and not _NOT_DATA.fullmatch(entry.name):
                yield from _below(entry, above | {folder.resolve()})
            elif _DATA.fullmatch(entry.name):
                yield entry


def _parquet_shards(files: list[Path], base: Path, options: ReadOptions) -> Iterator[Shard]:
    """Split files by row groups. Keys such as year=2024 are cells, unless pandas wrote text."""
    places = (file.relative_to(base).parent.as_posix() for file in files)
    cells = pd.DataFrame([dict(re.findall("([^/=]+)=([^/]*)", place)) for place in places])
    cells = cells.fillna("").map(unquote).rename(columns=unquote)
    types = Parquet(files[0], ReadOptions()).pandas_types
    text = frozenset(k for k in cells if types.get(k) in ("unicode", "object", "categorical"))
    keep = frozenset(cells.to_numpy().flat) - {"nan", "NaN"}
    typing = ReadOptions(decimal=".", missing=_NULL_KEY, keep=keep, text=text)
    keys = {name: Column(name, cells[name], typing).converted() for name in cells}
    for at, file in enumerate(files):
        about = Parquet(file, ReadOptions()).file.metadata
        groups, own = range(about.num_row_groups), {k: v[at : at + 1] for k, v in keys.items()}
        step = max(SHARD_ROWS * len(groups) // max(about.num_rows, 1), 1)
        for start in groups[::step] or [0]:
            yield Shard(file, options, (groups[start : start + step], own))


def _survey(names: list[str], source: DataFile) -> dict[str, tuple[set[str], set[str]]]:
    """Give each column's kind, if it has a value, and some of its words, with any NA among them."""
    if isinstance(source, Parquet):
        return {}
    seen = {}
    for name, column in source.frame(names).items():
        kind = {column.dtype.kind.replace("i", "f")} if column.notna().any() else set()
        words = set() if kind - {"O"} else set(source.frame(name, {name: ["NA"]})[name].dropna())
        seen[name] = kind, {*sorted(words)[:100], *words & {"NA"}}
    return seen
