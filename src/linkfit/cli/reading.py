"""The commands read a file with the options of `linkfit.read`, and tell what was read."""

import re
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from linkfit.cli.console import in_flags, tell
from linkfit.dask.folders import open_folder
from linkfit.io.data.file import DataFile, Levels
from linkfit.io.data.folder import Folder, is_many
from linkfit.io.data.options import ReadOptions, options_of
from linkfit.io.data.read import open_file
from linkfit.present.digits import first_few

Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="A Dask scheduler, whose workers can read the same paths."),
]
_MOST_NOTES, _MOST_FACTORS = 5, 12
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class FileOptions:
    sep: Annotated[str | None, Option(help="The file's separator: a character, tab or space.")] = (
        None
    )
    decimal: Annotated[str | None, Option(metavar="MARK", help="Its decimal mark.")] = None
    thousands: Annotated[str | None, Option(metavar="MARK", help="Its thousands mark.")] = None
    encoding: Annotated[str | None, Option(help="Its encoding, if not UTF-8: cp1252, ...")] = None
    sheet: Annotated[str | None, Option(help="A workbook's sheet, by name or position.")] = None
    header: Annotated[
        int | None,
        Option(metavar="ROW", min=0, help="The row of column names; 0 if there is none."),
    ] = None
    footer: Annotated[int | None, Option(metavar="N", help="Leave out the last N rows.")] = None
    skip: Annotated[
        list[int] | None, Option(metavar="ROW", help="Leave out this row. Repeatable.")
    ] = None
    fill: Annotated[bool, Option("--fill", help="Short rows only lack their last cells.")] = False
    row_names: Annotated[
        bool, Option("--row-names", help="Each row starts with a name that has no heading.")
    ] = False
    missing: Annotated[
        list[str] | None, Option(metavar="CELL", help="A cell that means no value. Repeatable.")
    ] = None
    keep: Annotated[
        list[str] | None, Option(metavar="CELL", help="A marker, such as NA, that is a value here.")
    ] = None
    text: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Read a column as text. Repeatable.")
    ] = None
    numeric: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Read a column as numbers. Repeatable.")
    ] = None
    dayfirst: Annotated[
        bool | None,
        Option("--dayfirst/--monthfirst", help="How to read a date such as 01/02/2024."),
    ] = None
    century: Annotated[
        int | None,
        Option(metavar="YEAR", help="Two-digit years lie in the hundred years from this one."),
    ] = None

    @property
    def options(self) -> ReadOptions:
        return options_of(**vars(self) | {"header": False if self.header == 0 else self.header})


def opened(
    file: Path, reading: FileOptions, scheduler: str | None, threads: int | None = None
) -> AbstractContextManager[DataFile | Folder]:
    """One file is read at once. Several, or any on a cluster, are read shard by shard."""
    if scheduler is None and not is_many(file):
        return nullcontext(open_file(file, reading.options))
    return open_folder(file, reading.options, scheduler, threads)


def columns_or_numbers(options: Mapping[str, str], source: DataFile | Folder) -> dict[str, Any]:
    """Take each option's value as a column's name or else, if it looks like one, as a number."""
    return {
        keyword: float(given) if given not in source.names and _NUMBER.fullmatch(given) else given
        for keyword, given in options.items()
    }


def read_columns(source: DataFile, needed: Collection[str], levels: Levels | None = None) -> Any:
    """Read the needed columns, labelled by the file's row numbers for the sake of messages."""
    return source.frame(needed, levels).set_axis(source.rows)


def tell_read(
    path: Path, source: DataFile | Folder, levels: Mapping[str, Collection[object]] | None
) -> None:
    factors = [f"{name} ({len(found):,} levels)" for name, found in (levels or {}).items()]
    listed = "" if levels is None else f" Factors: {first_few(factors, _MOST_FACTORS) or 'none'}."
    told = list(source.notes)
    if len(told) > _MOST_NOTES:
        told[_MOST_NOTES:] = [f"{len(told) - _MOST_NOTES:,} more notes"]
    notes = f" ({'; '.join(told)})" if told else ""
    for message in source.warnings:
        tell(f"warning: {in_flags(message)}")
    tell(f"Read {len(source):,} rows from {path}{notes}.{listed}")
