"""Many files, or the row groups of a large one, as shards that are each read by `read`'s rules."""

import glob
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linkfit.errors import DataError, listing
from linkfit.extras import require
from linkfit.files.data.read import open_table, options_of
from linkfit.files.data.table import Table
from linkfit.files.data.typed import Typed

SHARD_ROWS = 2**19  # row groups are joined until they have this many
_PARQUET = {".parquet", ".pq", ".parq"}
_TEXT = {".csv", ".tsv"}


@dataclass(frozen=True)
class Shard:
    """A whole file, or some row groups of a Parquet file."""

    path: Path
    groups: tuple[int, ...] | None = None
    first: int = 0  # the file's rows before them
    rows: int = 0  # theirs
    keys: dict[str, Any] = field(default_factory=dict)  # from folders named like year=2024

    def open(self, keywords: dict[str, Any], columns: Collection[str] | None = None) -> Table:
        """`keywords` are `read`'s. It is enough if the table has the `columns`."""
        if self.groups is None:
            return open_table(self.path, **keywords)
        options, file = options_of(keywords), _parquet(self.path)
        wanted = None if columns is None else {*columns, *options.text, *options.numeric}
        names = [name for name in file.schema_arrow.names if wanted is None or name in wanted]
        try:
            frame = file.read_row_groups(self.groups, names, use_pandas_metadata=True).to_pandas()
        except (require("pyarrow", "parquet").ArrowException, OSError) as error:
            raise DataError(f"It cannot be read as Parquet: {error}") from None
        frame = frame.reset_index(drop=not any(frame.index.names)).assign(**self.keys)
        return Typed(frame, {}, options, self.first)


def is_many(path: Path) -> bool:
    """Whether this is a folder, or a pattern such as 'parts/*.csv'."""
    path = path.expanduser()
    return path.is_dir() or (not path.exists() and glob.has_magic(str(path)))


def files_of(path: Path) -> list[Path]:
    """A folder's Parquet or CSV files, with those of its subfolders, or what a pattern matches."""
    path = path.expanduser().absolute()
    if not is_many(path):
        return [path]
    if not path.is_dir():
        found = glob.glob(str(path), recursive=True)  # noqa: PTH207
        files = sorted(file for file in map(Path, found) if not file.is_dir())
    else:
        # Writers such as Spark leave their bookkeeping under names that start with . or _
        shown = (
            f for f in path.rglob("*") if not any(p[0] in "._" for p in f.relative_to(path).parts)
        )
        files = sorted(f for f in shown if f.is_file() and (_PARQUET | _TEXT) & _suffixes(f))
        if len({_is_parquet(file) for file in files}) > 1:
            raise DataError(
                f"'{path}' holds both Parquet and CSV files. Choose one kind with a pattern in "
                f"quotes, such as '{path / '*.parquet'}'."
            )
    if not files:
        raise DataError(f"No Parquet or CSV file is in, or matches, '{path}'. Check the path.")
    return files


def shards_of(files: Sequence[Path], base: Path) -> list[Shard]:
    """`base` is the folder or pattern, below which a folder named key=value gives a column."""
    shards = []
    for file, keys in zip(files, _folder_keys(files, base), strict=True):
        shards += _row_groups(file, keys) if _is_parquet(file) else [Shard(file)]
    return shards


def require_same_names(first: Sequence[str], names: Sequence[str], path: Path) -> None:
    if odd := sorted(set(first) ^ set(names)):
        raise DataError(
            f"'{path}' and the first file do not have the same columns: only one has "
            f"{listing(odd)}. Give a pattern that matches files of one kind."
        )


def _suffixes(file: Path) -> set[str]:
    return {suffix.lower() for suffix in file.suffixes[-2:]}


def _is_parquet(file: Path) -> bool:
    return file.suffix.lower() in _PARQUET


def _parquet(path: Path) -> Any:
    try:
        return require("pyarrow.parquet", "parquet").ParquetFile(path)
    except (require("pyarrow", "parquet").ArrowException, OSError) as error:
        raise DataError(f"'{path}' cannot be read as Parquet: {error}") from None


def _row_groups(file: Path, keys: dict[str, Any]) -> list[Shard]:
    about, shards, groups, first, rows = _parquet(file).metadata, [], list[int](), 0, 0
    for group in range(about.num_row_groups):
        groups, rows = [*groups, group], rows + about.row_group(group).num_rows
        if rows - first >= SHARD_ROWS or group == about.num_row_groups - 1:
            shards.append(Shard(file, tuple(groups), first, rows - first, keys))
            groups, first = [], rows
    return shards or [Shard(file, (), keys=keys)]


def _folder_keys(files: Sequence[Path], base: Path) -> list[dict[str, Any]]:
    if not all(map(_is_parquet, files)) or not any("=" in str(file.parent) for file in files):
        return [{}] * len(files)
    dataset, base = require("pyarrow.dataset", "parquet"), base.expanduser().absolute()
    while not base.is_dir():
        base = base.parent
    _parquet(files[0])  # names the file if it is damaged
    settings = {"format": "parquet", "partitioning": "hive", "partition_base_dir": str(base)}
    fragments = dataset.dataset(list(map(str, files)), **settings).get_fragments()
    return [dataset.get_partition_keys(fragment.partition_expression) for fragment in fragments]
