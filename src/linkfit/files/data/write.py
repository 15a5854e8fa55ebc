"""Writing a file's cells and new columns as a CSV that is safe to open in a spreadsheet."""

import os
import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from linkfit.files.atomic import replacing
from linkfit.files.data.numerals import is_number

_RUNS = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
# Semicolons and tabs too, since a spreadsheet may be set to split on them.
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')
_BLOCK = 50_000


def write_csv(
    path: str | os.PathLike[str], cells: pd.DataFrame, added: Mapping[str, ArrayLike]
) -> None:
    """Write text `cells`, then the columns in `added`, atomically; "-" is standard output.

    Numbers keep every digit and NaN is an empty cell. An added name that the file already has
    gets a suffix: `prediction.1`.
    """
    with replacing(path) as stream:
        stream.write(header_line(cells, added))
        stream.writelines(row_lines(cells, added))


def header_line(cells: pd.DataFrame, added: Mapping[str, ArrayLike]) -> str:
    names = [str(name) for name in cells.columns]
    for name in added:
        spellings = [name, *(f"{name}.{k}" for k in range(1, len(names) + 1))]
        names.append(next(spelling for spelling in spellings if spelling not in names))
    return ",".join(map(_field, names)) + "\n"


def row_lines(cells: pd.DataFrame, added: Mapping[str, ArrayLike]) -> Iterator[str]:
    columns = [np.asarray(column) for column in added.values()]
    for start in range(0, len(cells), _BLOCK):
        rows = slice(start, start + _BLOCK)
        fields = [list(map(_field, column.tolist())) for _, column in cells.iloc[rows].items()]
        fields += [_added_fields(column[rows]) for column in columns]
        yield from (",".join(row) + "\n" for row in zip(*fields, strict=True))


def _added_fields(values: np.ndarray) -> list[str]:
    if values.dtype.kind == "U":
        return list(map(_field, values.tolist()))
    return [repr(x) if x == x else "" for x in values.astype(np.float64).tolist()]


def _field(cell: str) -> str:
    if _RUNS.match(cell) and not is_number(cell.strip()):
        cell = "'" + cell
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
