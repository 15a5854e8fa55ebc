"""Tell what one cell holds: nothing, a missing-value marker, a date, a duration or a word."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

from linkfit.errors import DataError
from linkfit.io.data.numerals import Reading, is_number
from linkfit.io.data.options import ReadOptions

Cell = str | float
Row = list[Any]

_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
_ALWAYS = {"NA", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "NULL", "null", r"\N", "."} | _ERRORS
# Each of these can be a real level, as "-" is beside "+".
_AMONG_NUMBERS = {"-", "--", "–", "—", "?", "..", "...", "na", "n.a.", "N.A.", "N/a", "NAN", "Null"}
_REGIONS = {"EU", "EMEA", "APAC", "APJ", "LATAM", "MEA", "MENA", "ANZ", "ROW"}
# These stand for a workbook's cells whose values are not in the file.
NOT_CALCULATED, MERGED = GAPS = "(not calculated)", "(merged)"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(?P<year>(?:[12]\d)?\d\d)"
_TIME = r"(?:(?:T|,? )\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m|Z|UTC|[-+]\d\d:?(?:\d\d)?)?)?"
# 1.2.10 and 10-11-12 are more often codes, so a short year needs slashes or the form 01.02.10.
_YEAR_LAST = rf"(?=.*[12]\d\d\d|\d+/|\d\d\.\d\d\.)([0-3]?\d)([-/.])([0-3]?\d)\2{_YEAR}"
_YEAR_FIRST = r"(?P<year>[12]\d\d\d|0001|9999)([-/.])[01]?\d\2[0-3]?\d"
_MONTH_NAMED = rf"(?:\d\d?[- ]?{_MONTH}[- ]?|{_MONTH} \d\d?,? ){_YEAR}"
_DATES = [re.compile(form + _TIME, re.I) for form in (_YEAR_LAST, _YEAR_FIRST, _MONTH_NAMED)]
_CLOCK = re.compile(
    r"(?:(-?\d{1,4}) days?,? \+?)?(-?)(\d{1,5}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?"
)
_MONTHS = rf"{_MONTH}[- /']?{_YEAR}|\d\d?[- ]{_MONTH}|[12]\d{{3}}[-/][01]\d|[01]?\d/[12]\d{{3}}"
PARTIAL_TIME = re.compile(rf"-?\d+:[0-5]\d(?:[:. ap].*)?|{_MONTHS}", re.I)


def as_utf8(raw: bytes, encoding: str | None, place: str | None = None) -> bytes:
    """Return text in UTF-8. Bytes that are not text are refused, with `place` or their row."""
    try:
        if (at := (text := raw.decode(encoding or "utf-8")).find("\0")) < 0:
            return (text.encode() if encoding else raw).removeprefix("\ufeff".encode())
        row, problem = text.count("\n", 0, at), "holds a NUL byte, so it is damaged or is not"
    except UnicodeError as error:
        row, problem = raw[: getattr(error, "start", 0)].count(b"\n"), "is not"
    except (LookupError, TypeError):
        raise DataError(f"Python knows no text encoding {encoding!r}.") from None
    raise DataError(
        f"{place or f'Row {row + 1}'} {problem} text in {encoding or 'UTF-8'}. If the file has "
        'another encoding, set encoding to it: "cp1252", "cp932", "gb18030" or "utf-16", say.'
    )


def tidy(cell: Cell) -> Cell:
    """Remove invisible differences: outer and no-break spaces, and accents stored apart."""
    if not isinstance(cell, str) or cell.isascii():
        return cell.strip() if isinstance(cell, str) else cell
    cell = cell.replace("\xa0", " ").replace("\u202f", " ")
    return unicodedata.normalize("NFC", cell).strip().strip("\ufeff\u200b\u200e\u200f").strip()


def filled(row: Iterable[Cell]) -> Row:
    """Return the cells that are not empty, tidied."""
    return [cell for cell in map(tidy, row) if cell != ""]


def as_text(cell: object) -> str:
    """Write a cell with every digit, and a whole float without its point."""
    return repr(cell).removesuffix(".0") if type(cell) is float else str(cell)


def is_value(cell: Cell) -> bool:
    """Tell whether a cell is a number or a date, as a column's name seldom is."""
    return is_number(cell) or date_parts(str(cell)) is not None


def markers(options: ReadOptions, among_numbers: bool) -> set[str]:
    """Return the cells that mean a missing value."""
    usual = _ALWAYS | _AMONG_NUMBERS if among_numbers else _ALWAYS
    return (usual - options.keep) | options.missing | {""}


def na_is_a_level(name: str, cells: Collection[str], options: ReadOptions) -> bool:
    """Tell whether NA is North America, as beside APAC. Refuse it where it may be Namibia."""
    if "NA" not in cells or "NA" in options.keep | options.missing:
        return False
    others = set(cells) - markers(options, among_numbers=False)
    codes = [cell for cell in others if cell in _REGIONS or re.fullmatch("[A-Z]{2}", cell)]
    if others - _REGIONS and (others & _REGIONS or 2 * len(codes) > len(others)):
        raise DataError(
            f"Column '{name}' holds 'NA' among codes such as '{min(codes)}'. Set keep to "
            '"NA" if it is a code too, or missing to "NA" if it means no value.'
        )
    return bool(codes) and others <= _REGIONS


def date_parts(cell: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(cell) for pattern in _DATES)), None)


def date_reading(date: re.Match[str], century: int) -> Reading:
    """Write a date in full with its day first and second. Short years count from `century`."""
    year, (start, end) = date["year"], date.span("year")
    year = year if len(year) > 2 else str(century + (int(year) - century) % 100)
    if date.re is not _DATES[0]:
        return (whole := date.string[:start] + year + date.string[end:]), whole, ""
    a, b, time = date[1].zfill(2), date[3].zfill(2), date.string[end:]
    return f"{year}-{b}-{a}{time}" * (b <= "12"), f"{year}-{a}-{b}{time}" * (a <= "12"), ""


def seconds(cell: str) -> float | None:
    """Read a duration, or a time since midnight. 4:05 is neither, as it may count minutes."""
    parts = _CLOCK.fullmatch(cell.lower())
    if not parts or not (parts[5] or parts[6] or (len(parts[3]) == 2 and parts[3] < "24")):
        return None
    days, minus, hours, minutes, rest, half = parts.groups("")
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    size = 3600 * hour + 60 * int(minutes) + float(rest or 0)
    return 86_400 * int(days or 0) + (-size if minus else size)
