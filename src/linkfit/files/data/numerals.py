"""Numbers as people write them: 1,234.5, 1.234,5, (12), 12%, €12."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

_CURRENCY = r"(?:[A-Z]{1,2})?\$|[€£¥₹₩₽₺₪฿₫₴₦₱円元]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|kr\.?|zł|Kč"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_CURRENCY})? ?(?P<inner>[-+(])?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]{0,400}[0-9.])?)(?P<power>[eE][-+]?[0-9]{1,4})?"
    rf" ?(?P<after>%|{_CURRENCY})?(?P<close>[-)])?"
)
_PLAIN = re.compile(
    r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)", re.I
)
# A lone letter against the digits is more often a code, as in 12B, and 2nd is a rank.
_MEASURE = re.compile(
    r"(.*[0-9]) ?(?!(?:st|nd|rd|th)$|(?<! )[A-Za-fi-jn-rt-z]$)((?:°|[^\W\d_])[^\s0-9]{0,9})"
)
_TYPOGRAPHY = str.maketrans("−–‒’", "---'")
# Groups of three, or of two and then three as in India.
_GROUPED = r"[1-9]\d{{0,2}}(?:[{0}' ]\d{{3}})+|[1-9]\d?(?:[{0}]\d\d)+[{0}]\d{{3}}|\d*"
_DIGITS = {
    ".": re.compile(rf"(?:{_GROUPED.format(',')})(?:\.\d*)?"),
    ",": re.compile(rf"(?:{_GROUPED.format('.')})(?:,\d*)?"),
}
_BARE = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


class Numeral(NamedTuple):
    """A cell's value under each decimal mark, None where it is no number under that mark."""

    point: float | None
    comma: float | None
    unit: str = ""

    def under(self, mark: str) -> float | None:
        return self.point if mark == "." else self.comma


class Marks(NamedTuple):
    """What the rest of a file says about a cell such as 1.234."""

    shared: str | None  # its one decimal mark
    point_is_usual: bool  # it is comma-separated, with no sign of a decimal comma


NO_NUMBER = Numeral(None, None)


def numeral(cell: str | float) -> Numeral:
    """Read a stripped cell both ways. A workbook's own numbers arrive as floats."""
    if not isinstance(cell, str):
        return Numeral(cell, cell)
    if _PLAIN.fullmatch(cell):
        if "." not in cell:
            return Numeral(float(cell), float(cell))
        if cell[-4:-3] != ".":
            return Numeral(float(cell), None)
    if not cell.isascii():
        # Not NFKC throughout, which would make 102 of 10².
        cell = "".join(map(_narrowed, cell)).translate(_TYPOGRAPHY)
    parts = _DRESSED.fullmatch(cell)
    return _undressed(parts) if parts else NO_NUMBER


def measure(cell: str | float) -> Numeral:
    """A numeral, which may be followed by any unit: 12 kg, 37°C."""
    if (plain := numeral(cell)) != NO_NUMBER or not (parts := _MEASURE.fullmatch(str(cell))):
        return plain
    size = numeral(parts[1])
    return size if size == NO_NUMBER else size._replace(unit=size.unit + parts[2])


def is_number(cell: str | float) -> bool:
    return numeral(cell) != NO_NUMBER


def marks_shown(numerals: Iterable[Numeral]) -> list[str]:
    """The decimal mark of each numeral that makes sense under only one."""
    return [
        "." if comma is None else ","
        for point, comma, _ in numerals
        if (point is None) != (comma is None)
    ]


def _narrowed(character: str) -> str:
    wide = unicodedata.east_asian_width(character) == "F" or character.isspace()
    return unicodedata.normalize("NFKC", character) if wide else character


def _undressed(parts: re.Match[str]) -> Numeral:
    signs = "".join(filter(None, parts.group("open", "sign", "inner", "close")))
    if signs not in ("", "+", "-", "()") or (parts["before"] and parts["after"]):
        return NO_NUMBER
    unit = parts["before"] or parts["after"] or ""
    sign = "" if signs in ("", "+") else "-"
    # Shifting the exponent rounds once, so that 1.1% is exactly the float 0.011.
    power = int((parts["power"] or "e0")[1:]) - 2 * (unit == "%")
    point, comma = (
        float(f"{sign}{parts['digits'].translate(_BARE[mark])}e{power}")
        if _DIGITS[mark].fullmatch(parts["digits"])
        else None
        for mark in ".,"
    )
    if parts["power"] and point is not None and comma is not None:  # 1.234e5 groups nothing
        point, comma = (None, comma) if "," in parts["digits"] else (point, None)
    return NO_NUMBER if point is None and comma is None else Numeral(point, comma, unit)
