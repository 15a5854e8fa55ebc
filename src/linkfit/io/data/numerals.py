"""Read numbers as people write them, such as 1,234.5, 1.234,5, (12), 12% and €12."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from linkfit.io.data.options import ReadOptions

_CURRENCY = r"(?:[A-Z]{1,2})?\$|[€£¥₹₩₽₺₪฿₫₴₦₱円元]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|kr\.?|zł|Kč"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_CURRENCY})? ?(?P<inner>[-+(])?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]{0,400}[0-9.])?)(?P<power>[eE][-+]?[0-9]{1,4})?"
    rf" ?(?P<after>%|{_CURRENCY})?(?P<close>[-)])?"
)
_PLAIN = re.compile(r"(?ai)[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,4})?|inf|infinity)")
# A lone letter against the digits is more often a code, as in 12B, and 2nd is a rank.
_UNIT = r"(?!(?:st|nd|rd|th)$|(?<! )[A-Za-fi-jn-rt-z]$)((?:°|[^\W\d_])[^\s0-9]{0,9})"
_MEASURE = re.compile(rf"(.*[0-9]) ?{_UNIT}")
# Unicode's normal form NFKC would do this too, but would also make 102 of 10².
_TYPED = str.maketrans(
    "−–‒’\u2009\u3000０１２３４５６７８９．，－＋％＄￥", "---'  0123456789.,-+%$¥"
)
# Digits are grouped in threes, or in twos and then three as in India.
_GROUPED = r"[1-9]\d{{0,2}}(?:[{0}' ]\d{{3}})+|[1-9]\d?(?:[{0}]\d\d)+[{0}]\d{{3}}|\d*"
_DIGITS = {m: re.compile(rf"(?:{_GROUPED.format(g)})(?:[{m}]\d*)?") for m, g in (".,", ",.")}
_BARE = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


class Readings(NamedTuple):
    """A cell's standard form under two conventions, or None where one of them does not fit."""

    first: str | None  # The decimal mark is a point, or the day comes first.
    second: str | None  # The decimal mark is a comma, or the month comes first.
    unit: str = ""


UNREADABLE = Readings(None, None)


class Interpretation:
    """Cells are read under one of two conventions: the given one, their own, or the usual one."""

    def __init__(self, readings: list[Readings], names: Any, given: Any, usual: Any) -> None:
        self.convention = [*_shown(readings, names), usual][0] if given is None else given
        self.cells = [each[self.convention == names[1]] for each in readings]
        self.two_ways = np.array([bool(a and b and a != b) for a, b, _ in readings], bool)
        self.units = np.array([each.unit for each in readings])


def numeral(cell: str | float) -> Readings:
    """Read a cell under each decimal mark. A workbook's own numbers arrive as floats."""
    if not isinstance(cell, str):
        return Readings(digits := repr(cell), digits)
    if cell[-4:-3] != "." and _PLAIN.fullmatch(cell):
        return Readings(cell, None if "." in cell else cell)
    if not (parts := _DRESSED.fullmatch(cell if cell.isascii() else cell.translate(_TYPED))):
        return UNREADABLE
    signs = "".join(filter(None, parts.group("open", "sign", "inner", "close")))
    if signs not in ("", "+", "-", "()") or (parts["before"] and parts["after"]):
        return UNREADABLE
    unit, digits = parts["before"] or parts["after"] or "", parts["digits"]
    # Shifting the exponent rounds once, so that 1.1% is exactly the float 0.011.
    power = int((parts["power"] or "e0")[1:]) - 2 * (unit == "%")
    sign, ending = "" if signs in ("", "+") else "-", f"e{power}" if power else ""
    point, comma = (
        sign + digits.translate(_BARE[mark]) + ending if _DIGITS[mark].fullmatch(digits) else None
        for mark in ".,"
    )
    if parts["power"] and point and comma:  # The mark in 1.234e5 does not group thousands.
        point, comma = (None, comma) if "," in digits else (point, None)
    return Readings(point, comma, unit) if point or comma else UNREADABLE


def measure(cell: str | float) -> Readings:
    """Read a numeral that may be followed by any unit, such as 12 kg or 37°C."""
    if (plain := numeral(cell)) != UNREADABLE or not (parts := _MEASURE.fullmatch(str(cell))):
        return plain
    size = numeral(parts[1])
    return size if size == UNREADABLE else size._replace(unit=size.unit + parts[2])


def is_number(cell: str | float) -> bool:
    return numeral(cell) != UNREADABLE


def are_rounded(numerals: Iterable[str | None]) -> bool:
    """Tell whether floats would change a whole number, or merge two decimals."""
    long = {Decimal(digits) for digits in numerals if digits and len(digits) > 15}
    whole = (number for number in long if number.as_tuple().exponent == 0)
    return len(set(map(float, long))) < len(long) or any(n != float(n) for n in whole)


def with_file_marks(options: ReadOptions, cells: set[Any], sep: str | None) -> ReadOptions:
    """Add what the first cells of a file show about its decimal mark."""
    shown = _shown(map(numeral, cells), ".,")
    # Between commas, "1,2" is as often a list as a number, so it settles no other column.
    usual = shown[0] if len(shown) == 1 and sep not in shown else None
    doubtful = "," if sep == "," and "," not in shown else ".,"
    return options._replace(usual_decimal=usual, doubtful_marks=doubtful)


def _shown(cells: Iterable[Readings], names: Any) -> list[Any]:
    """Name the conventions that some cell fits alone, starting with the commoner one."""
    shown = Counter(names[not first] for first, second, _ in cells if bool(first) != bool(second))
    return [name for name, _ in shown.most_common()]
