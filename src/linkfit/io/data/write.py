"""Write a file's cells and predictions as a CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from linkfit.io.data.numerals import is_number

# A cell that looks escaped already is escaped again, so that reading gives every cell back.
_RUNS = re.compile(r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])")
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')  # A spreadsheet may be set to split on ; or tabs.


def csv_lines(cells: pd.DataFrame, added: Mapping[str, np.ndarray]) -> Iterator[str]:
    """Yield the header and the rows. An added name that the file has gets a suffix, such as .1."""
    names = list(cells.columns)
    for name in added:
        spellings = [name, *(f"{name}.{k}" for k in range(1, len(names) + 1))]
        names.append(next(spelling for spelling in spellings if spelling not in names))
    yield ",".join(map(_field, names)) + "\n"
    columns = [map(_field, column.to_numpy()) for _, column in cells.items()]
    columns += [map(_field if v.dtype.kind == "U" else _number, v) for v in added.values()]
    yield from (",".join(row) + "\n" for row in zip(*columns, strict=True))


def added_places(header: list[str]) -> range:
    """Find the columns that `csv_lines` added, if it wrote the file that has this header."""
    names = re.compile(r"prediction(\.\d+)?|link_.+")
    first = (k for k, name in enumerate(header) if names.fullmatch(name))
    return range(next(first, len(header)), len(header))


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _would_run(cell[1:]) else cell


def _would_run(cell: str) -> bool:
    return bool(_RUNS.match(cell)) and not is_number(cell.strip())


def _field(cell: str) -> str:
    cell = "'" + cell if _would_run(cell) else cell
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def _number(value: float) -> str:
    return repr(float(value)) if value == value else ""
