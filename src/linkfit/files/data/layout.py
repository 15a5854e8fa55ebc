"""Finding the table among a sheet's rows: its header, its body and what surrounds them."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median_high

import pandas as pd

from linkfit.errors import DataError, warn
from linkfit.files.data.cells import Row, as_text, is_value, markers, tidy
from linkfit.files.data.options import Options

TOTAL_WORDS = (
    "totals?|sum|totale|totaal|summe|gesamt|insgesamt|suma|итого|всего|合計|総計|合计|总计|합계"
)
_TOTAL = re.compile(
    rf"(?:grand |overall )?(?:{TOTAL_WORDS}|(?P<average>mean|average))"
    r"(?: ?:| \(.*\)| général| general)?",
    re.I,
)
_REMARK = re.compile(r"[#*†©(`]|(?:sources?|notes?|exported|generated|printed)\b|.*: ", re.I)


@dataclass(frozen=True)
class Layout:
    """The header's cells and the row it is in (from 1; 0 if there is none)."""

    header: list[str]
    row: int

    def notes(self) -> list[str]:
        return [f"names from row {self.row}"] if self.row > 1 else []


def head_length(width: int) -> int:
    """How many rows are enough to show a file's habits."""
    return min(max(10_000 // max(width, 1), 20), 1000)


def find_header(rows: list[Row], options: Options) -> Layout:
    """The header, past any titles, from the first rows of a sheet."""
    if options.header == 0:
        return Layout([""] * max(map(len, rows), default=0), 0)
    if options.header is not None:
        if options.header > len(rows) or is_blank(rows[options.header - 1]):
            raise DataError(f"Row {options.header} is empty. Set header to the row of names.")
        number = options.header
    else:
        number = _guess_header(rows, options)
    return Layout(list(map(as_text, rows[number - 1])), number)


def body(rows: list[Row], layout: Layout, options: Options, notes: list[str]) -> dict[int, Row]:
    """The data rows by number, without blank rows and footers."""
    numbered = enumerate(rows[layout.row :], layout.row + 1)
    kept = {n: row for n, row in numbered if n not in options.skip and not is_blank(row)}
    count = footer_length(kept) if options.footer is None else options.footer
    for number in list(kept)[max(len(kept) - count, 0) :]:
        filled = _filled(kept.pop(number))
        notes.append(f"row {number} ('{filled[0]!s:.30}') left out as a footer")
        if options.footer is None and any(map(is_value, filled)):
            warn(
                f"Row {number} ('{filled[0]!s:.30}') was left out as a total or note. "
                "Set footer to the number of last rows to leave out, or to 0 for none."
            )
    return kept


def footer_length(rows: dict[int, Row]) -> int:
    """How many of the last rows are notes or totals."""
    numbers = list(rows)
    last = numbers[max(len(numbers) - 20, 1) :]
    typical = median_high([len(_filled(rows[number])) for number in numbers[:50]] or [0])
    gap = max((number for number in last if number - 1 not in rows), default=math.inf)
    footers = takewhile(lambda n: _is_footer(n, rows, typical, n >= gap), reversed(last))
    return len(list(footers))


def as_frame(rows: dict[int, Row], width: int) -> pd.DataFrame:
    """Rows cut or padded to one width, indexed by their numbers."""
    even = [padded(row, width) for row in rows.values()]
    return pd.DataFrame(even, index=list(rows), columns=range(width), dtype=object)


def padded(row: Row, width: int) -> Row:
    return row if len(row) == width else (row + [""] * width)[:width]


def is_blank(row: Row) -> bool:
    return not any(tidy(cell) != "" for cell in row)


def _filled(row: Row) -> Row:
    return [cell for cell in map(tidy, row) if cell != ""]


def _is_footer(number: int, rows: dict[int, Row], typical: int, after_gap: bool) -> bool:
    row, first = list(map(tidy, rows[number])), next(iter(rows.values()))
    words = {at: str(cell) for at, cell in enumerate(row) if cell != "" and not is_value(cell)}
    if not words:
        return False
    at, label = next(iter(words.items()))
    size = len(_filled(row))
    misplaced = len(row) < len(first) or any(map(is_value, map(tidy, first[at : at + 1])))
    if all(totals := [_TOTAL.fullmatch(word) for word in words.values()]):
        # "average" is also a rating, so it needs a second sign.
        odd = misplaced or size < typical or not any(total and total["average"] for total in totals)
    elif size == 1 < typical:
        odd = after_gap or bool(_REMARK.match(label)) or (misplaced and " " in label)
    else:
        odd = after_gap and 2 * size <= typical and label == _filled(row)[0]
    # A label that another row bears too is a level, as "total" is beside "partial".
    cell = rows[number][at : at + 1]
    return odd and sum(other[at : at + 1] == cell for other in rows.values()) == 1


def _guess_header(rows: list[Row], options: Options) -> int:
    absent = markers(options, among_numbers=True)
    top = {n: row for n, row in enumerate(rows[:200], 1) if n not in options.skip}
    top = {n: list(map(tidy, row)) for n, row in top.items() if not is_blank(row)}
    if not top:
        raise DataError("The file holds no table: its first rows are empty.")
    start = next((n for n, row in top.items() if not str(row[0]).startswith("#")), None)
    if start and not any(map(is_value, top[start])):  # else the last "#" row may hold the names
        top = {n: row for n, row in top.items() if n >= start}
    size = {n: len(_filled(row)) for n, row in top.items()}
    values = {n: {at for at, cell in enumerate(row) if is_value(cell)} for n, row in top.items()}
    words = {
        n: {at for at, cell in enumerate(row) if cell not in absent} - values[n]
        for n, row in top.items()
    }
    numeric = {
        at
        for at in set().union(*values.values())
        if sum(at in each for each in values.values()) >= sum(at in each for each in words.values())
    }
    # Rows with no number in them, and words where the other rows have numbers.
    wordy = {n: len(words[n] & numeric) for n in top if not values[n] and words[n] & numeric}

    typical = median_high(size.values())
    enough = max(typical // 2 + 1, min(typical, 2))
    found = next(n for n in top if size[n] >= enough or (size[n] == typical - 1 and not top[n][0]))
    for n in wordy:
        set_apart = n - 1 not in top and size[n] == size[found] and top[n] != top[found]
        if found < n <= found + 12 and (size[n] > size[found] or set_apart):
            found = n

    if not words[found] & numeric and values[found] and not _counts_up(top[found], values[found]):
        raise DataError(
            f"Row {found} looks like data, not column names. Set header to the row of names "
            f"({found}, if these are names), or to False if the file has none."
        )
    if wordy.get(found + 1, 0) > 1:
        raise DataError(
            f"Rows {found} and {found + 1} both look like headings. Set header to {found + 1} if "
            f"that row has the column names, or skip to {found + 1} if it has units or labels."
        )
    return found


def _counts_up(row: Row, places: set[int]) -> bool:
    """Whether its numbers are names: evenly spaced years, or pandas' 0, 1, 2."""
    names = [as_text(row[at]) for at in sorted(places)]
    if all(re.fullmatch(r"(?:1[89]|20)\d\d", name) for name in names):
        steps = {int(after) - int(before) for before, after in pairwise(names)}
        return len(steps) == 1 and steps != {0}
    return len(names) > 2 and names == [str(k) for k in range(len(names))]
