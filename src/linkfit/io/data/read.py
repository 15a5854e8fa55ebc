"""Open a data file, whatever its format and however it is packed."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path
from typing import Any

from linkfit.errors import DataError, listing
from linkfit.io.data.delimited import Delimited
from linkfit.io.data.file import DataFile, unreadable
from linkfit.io.data.options import ReadOptions
from linkfit.io.data.typed import PARQUET, STATS, Parquet, StatsFile
from linkfit.io.data.workbook import ZIP, Workbook

MOST_UNPACKED = 4 * 2**30
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


def open_file(path: Path, options: ReadOptions, *part: Any) -> DataFile:
    """Open one file, or a `part` of a Parquet file. Columns are checked when they are asked for."""
    if (suffix := (path := path.expanduser()).suffix.lower()) in (*STATS, *PARQUET):
        return StatsFile(path, options) if suffix in STATS else Parquet(path, options, *part)
    with unreadable(path):
        raw = _unpacked(path.read_bytes())
    if raw.startswith(b"PAR1") and raw.endswith(b"PAR1"):
        return Parquet(path, options)
    is_workbook = raw.startswith((ZIP, b"\xd0\xcf\x11\xe0"))
    return Workbook(raw, path, options) if is_workbook else Delimited(raw, options)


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
