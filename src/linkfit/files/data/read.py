"""`read`: a data frame from a file, whatever its format."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from linkfit.errors import DataError, listing
from linkfit.files.data.delimited import open_delimited
from linkfit.files.data.options import Names, Options, as_strings, decimal_mark, separator, whole
from linkfit.files.data.table import Table
from linkfit.files.data.typed import STATS_READERS, open_parquet, open_stats
from linkfit.files.data.workbook import open_workbook

MOST_UNPACKED = 4 * 2**30
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)


def read(
    path: str | os.PathLike[str],
    *,
    columns: Names | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    footer: int | None = None,
    skip: int | Iterable[int] = (),
    fill: bool = False,
    missing: Names | float | Iterable[float] = (),
    keep: Names = (),
    text: Names = (),
    numeric: Names = (),
    dayfirst: bool | None = None,
) -> pd.DataFrame:
    """Read a CSV/TSV, Excel, Parquet, Stata, SPSS or SAS file as a pandas frame.

    The layout and the columns' types come from the file. Where it can be read two ways, a
    `DataError` names the cells and the keyword that settles it. Rows are numbered from 1.

    columns: convert, check and return only these.
    sep, decimal, thousands, encoding: how the text is written.
    sheet: a workbook's sheet, by name or position.
    header: the row of column names; False if there is none.
    footer: how many last rows to leave out.
    skip: other rows to leave out.
    fill: take short rows to lack their last cells.
    missing: cells that mean no value, besides the usual markers.
    keep: usual markers that are real values here, such as "NA".
    text, numeric: columns to read as text, or as numbers.
    dayfirst: whether 01/02/2024 is in February.
    """
    return open_table(
        path,
        sep=sep,
        decimal=decimal,
        thousands=thousands,
        encoding=encoding,
        sheet=sheet,
        header=header,
        footer=footer,
        skip=skip,
        fill=fill,
        missing=missing,
        keep=keep,
        text=text,
        numeric=numeric,
        dayfirst=dayfirst,
    ).frame(columns)


def open_table(path: str | os.PathLike[str], **keywords: Any) -> Table:
    """Read the file once, leaving its columns unchecked until they are asked for.

    Takes `read`'s keywords but for `columns`; None stands for a keyword's default.
    """
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"read needs the path of a file, not a {type(path).__name__}.")
    options = options_of(keywords)
    path = Path(path).expanduser()
    if path.suffix.lower() in STATS_READERS:
        return open_stats(path, options)
    if path.suffix.lower() in (".parquet", ".pq") and path.exists():
        return open_parquet(path, options)
    try:
        raw = _unpacked(path.read_bytes())
    except (OSError, *_DAMAGE) as error:
        raise DataError(
            f"Cannot read '{path}': {getattr(error, 'strerror', '') or error}."
        ) from None
    if not raw or raw.isspace():
        raise DataError(f"'{path}' is empty.")
    if raw.startswith(b"PAR1") and raw.endswith(b"PAR1"):
        return open_parquet(path, options)
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return open_workbook(raw, options)
    return open_delimited(raw, options)


def options_of(keywords: dict[str, Any]) -> Options:
    given = {key: value for key, value in keywords.items() if value is not None}
    given["decimal"] = decimal_mark(given.get("decimal"), given.pop("thousands", None))
    if "sep" in given:
        given["sep"] = separator(given["sep"])
    if "header" in given:
        given["header"] = 0 if given["header"] is False else whole("header", given["header"], 1)
    if "footer" in given:
        given["footer"] = whole("footer", given["footer"], 0)
    skip = given.get("skip", ())
    given["skip"] = frozenset(
        whole("skip", n, 1) for n in (skip if isinstance(skip, Iterable) else [skip])
    )
    for key in ("missing", "keep", "text", "numeric"):
        given[key] = frozenset(item.strip() for item in as_strings(given.get(key, ())))
    return Options(**given)


def _unpacked(raw: bytes) -> bytes:
    """The content of a compressed file; any other file as it is."""
    if raw.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(raw))
        _check_size(sum(member.file_size for member in archive.infolist()))
        if _WORKBOOK_PARTS & set(archive.namelist()):
            return raw
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise DataError(f"The archive holds {len(names)} files: {listing(names)}. Unpack one.")
        return archive.read(names[0])
    for magic, unpacker in _UNPACKERS.items():
        if raw.startswith(magic):
            stream, content = unpacker(io.BytesIO(raw)), io.BytesIO()
            while content.write(stream.read(2**24)):
                _check_size(content.tell())
            return content.getvalue()
    return raw


def _check_size(size: int) -> None:
    if size > MOST_UNPACKED:
        raise DataError(f"The file unpacks to over {MOST_UNPACKED >> 30} GiB. Unpack it first.")
