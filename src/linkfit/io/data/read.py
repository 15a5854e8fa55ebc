"""`read`: a data frame from a file or a folder, whatever the format."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from linkfit.errors import DataError, listing, warn
from linkfit.io.data.delimited import open_delimited
from linkfit.io.data.options import Names, ReadOptions, options_of
from linkfit.io.data.table import Table, unreadable
from linkfit.io.data.typed import PARQUET, STATS, ParquetTable, StatsTable
from linkfit.io.data.workbook import ZIP, open_workbook

Missing = Names | float | Iterable[float]
MOST_UNPACKED = 4 * 2**30
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


def read(
    path: str | os.PathLike[str],
    *,
    columns: Names | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    thousands: Literal[",", ".", " ", "'"] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    footer: int | None = None,
    skip: int | Iterable[int] = (),
    fill: bool = False,
    row_names: bool = False,
    missing: Missing | Mapping[str, Missing] = (),
    keep: Names = (),
    text: Names = (),
    numeric: Names = (),
    dayfirst: bool | None = None,
    century: int | None = None,
) -> pd.DataFrame:
    r"""Read a CSV/TSV, Excel, Parquet, Stata, SPSS or SAS file, or a folder, as a pandas frame.

    The layout and the columns' types come from the file. Where it can be read two ways, a
    `DataError` names the cells and the keyword that settles it. Rows are numbered from 1.

    Parameters
    ----------
    path : str or path
        The file, or a folder or pattern of Parquet or CSV files.
    columns : str or list of str, optional
        The only columns to convert, check and return.
    sep : str, optional
        What separates the cells: one character, "tab" or "space".
    decimal : {".", ","}, optional
        The decimal mark.
    thousands : {",", ".", " ", "'"}, optional
        The mark between thousands. A comma or a point implies the other as `decimal`.
    encoding : str, optional
        Python's name for the text's encoding, if it is not UTF-8.
    sheet : str or int, optional
        A workbook's sheet, by name or position.
    header : int, optional
        The row of column names, or False if there is none.
    footer : int, optional
        How many last rows to leave out. Zero keeps all, even rows that look like totals.
    skip : int or list of int
        Other rows to leave out.
    fill : bool
        Whether short rows lack their last cells.
    row_names : bool
        Whether each row starts with a name, for which the header has no cell.
    missing : str, number, list or dict
        The cells that mean no value, besides the usual markers; or a dict of them by column.
    keep : str or list of str
        The usual markers that are real values here, such as "NA".
    text, numeric : str or list of str
        The columns to read as text, or as numbers.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February.
    century : int, optional
        The first of the hundred years in which two-digit years lie, such as 1950.

    Returns
    -------
    DataFrame
        The data.

    Examples
    --------
    >>> import linkfit as lf
    >>> import pathlib
    >>> _ = pathlib.Path("claims.csv").write_text("policy;cost\n007;1.200,50\n008;pending")
    >>> lf.read("claims.csv", missing="pending")
      policy    cost
    0    007  1200.5
    1    008     NaN
    """
    keywords = {key: value for key, value in locals().items() if key not in ("path", "columns")}
    from linkfit.io.data.folder import Folder, is_many

    if not isinstance(path, str | os.PathLike):
        raise DataError(f"read needs the path of a file, not a {type(path).__name__}.")
    path, options = Path(path), options_of(**keywords)
    table = Folder(path, options) if is_many(path) else open_table(path, options)
    frame = table.frame(columns)
    for message in table.warnings:
        warn(message)
    return frame


def open_table(path: Path, options: ReadOptions) -> Table:
    """Open one file. Its columns are not checked until they are asked for."""
    if (suffix := (path := path.expanduser()).suffix.lower()) in (*STATS, *PARQUET):
        return StatsTable(path, options) if suffix in STATS else ParquetTable(path, options)
    with unreadable(path):
        raw = _unpacked(path.read_bytes())
    if not raw or raw.isspace():
        raise DataError(f"'{path}' is empty.")
    if raw.startswith(b"PAR1") and raw.endswith(b"PAR1"):
        return ParquetTable(path, options)
    is_workbook = raw.startswith((ZIP, b"\xd0\xcf\x11\xe0"))
    return open_workbook(raw, path, options) if is_workbook else open_delimited(raw, options)


def _unpacked(raw: bytes) -> bytes:
    """Return the content of a compressed file, and any other file as it is."""
    if raw.startswith(ZIP):
        archive = zipfile.ZipFile(io.BytesIO(raw))
        _check_size(sum(member.file_size for member in archive.infolist()))
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if {"[Content_Types].xml", "xl/workbook.xml", "content.xml"} & set(names):
            return raw
        if len(names) != 1:
            raise DataError(f"The archive holds {len(names)} files: {listing(names)}. Unpack one.")
        return archive.read(names[0])
    for unpacker in (opener for magic, opener in _UNPACKERS.items() if raw.startswith(magic)):
        stream, content = unpacker(io.BytesIO(raw)), io.BytesIO()
        while content.write(stream.read(2**24)):
            _check_size(content.tell())
        return content.getvalue()
    return raw


def _check_size(size: int) -> None:
    if size > MOST_UNPACKED:
        raise DataError(f"The file unpacks to over {MOST_UNPACKED >> 30} GiB. Unpack it first.")
