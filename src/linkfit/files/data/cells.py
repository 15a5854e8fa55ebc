"""What one cell holds: nothing, a missing-value marker, a date or a word."""

import re
import unicodedata
from typing import Any

from linkfit.files.data.numerals import is_number
from linkfit.files.data.options import Options

Cell = str | float
Row = list[Any]

_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
_ALWAYS = {"NA", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "NULL", "null", r"\N", "."} | _ERRORS
# Each of these can be a real level, as "-" is beside "+".
_AMONG_NUMBERS = {"-", "--", "–", "—", "?", "..", "...", "na", "n.a.", "N.A.", "N/a", "NAN", "Null"}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(?:(?:T|,? )\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m|Z|UTC|[-+]\d\d:?(?:\d\d)?)?)?"
YEAR_FIRST = re.compile(rf"(?:[12]\d\d\d|0001|9999)([-/.])[01]?\d\1[0-3]?\d{_TIME}", re.I)
# 1.2.10 and 10-11-12 are more often codes, so a short year needs slashes or 01.02.10.
YEAR_LAST = re.compile(
    rf"(?=.*[12]\d\d\d|\d+/|\d\d\.\d\d\.)([0-3]?\d)([-/.])([0-3]?\d)\2(?:[12]\d)?\d\d{_TIME}", re.I
)
MONTH_NAMED = re.compile(
    rf"(?:\d\d?[- ]?{_MONTH}[- ]?|{_MONTH} \d\d?,? )(?:[12]\d)?\d\d{_TIME}", re.I
)
CLOCK_OR_MONTH = re.compile(
    rf"\d+:\d\d(?::\d\d)?(?:\.\d+)?(?: ?[ap]m)?|{_MONTH}[- /']?(?:[12]\d)?\d\d|\d\d?[- ]{_MONTH}"
    r"|(?:19|20)\d\d[-/][01]\d|[01]?\d/(?:19|20)\d\d",
    re.I,
)


def tidy(cell: Cell) -> Cell:
    """Without invisible differences: outer and no-break spaces, and accents stored apart."""
    if not isinstance(cell, str):
        return cell
    if cell.isascii():
        return cell.strip()
    cell = cell.replace("\xa0", " ").replace("\u202f", " ")
    return unicodedata.normalize("NFC", cell).strip().strip("\ufeff\u200b\u200e\u200f").strip()


def as_text(cell: Cell) -> str:
    """A workbook's number as a spreadsheet shows it, with every digit; text as it is."""
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def markers(options: Options, among_numbers: bool) -> set[str]:
    """The cells that mean a missing value."""
    usual = _ALWAYS | _AMONG_NUMBERS if among_numbers else _ALWAYS
    return (usual - options.keep) | options.missing | {""}


def is_date(cell: Cell) -> bool:
    patterns = (YEAR_FIRST, YEAR_LAST, MONTH_NAMED)
    return isinstance(cell, str) and any(pattern.fullmatch(cell) for pattern in patterns)


def is_value(cell: Cell) -> bool:
    """Whether it is a number or a date, as a column's name seldom is."""
    return is_number(cell) or is_date(cell)
