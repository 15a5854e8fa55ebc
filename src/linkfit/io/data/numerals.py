"""Numbers as people write them: 1,234.5, 1.234,5, (12), 12%, €12."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

import numpy as np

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


class Numeral(NamedTuple):
    """A cell in plain digits under each decimal mark, or None where it is no number under it."""

    point: str | None
    comma: str | None
    unit: str = ""


class Marks(NamedTuple):
    """What the rest of a file says about a cell such as 1.234."""

    shared: str | None = None  # The file shows this one decimal mark.
    point_is_usual: bool = True  # It is comma-separated, with no sign of a decimal comma.


NO_NUMBER = Numeral(None, None)


class Numbers:
    """Numerals read under one decimal mark: the one `given`, their own, or else the file's."""

    def __init__(self, numerals: list[Numeral], given: str | None, marks: Marks) -> None:
        shown = [mark for mark, _ in Counter(_marks_shown(numerals)).most_common(1)]
        self.numerals, self.mark = numerals, given or (shown[0] if shown else marks.shared)
        self.digits = [each.comma if self.mark == "," else each.point for each in numerals]
        self.floats = np.array([float(digits or "nan") for digits in self.digits], np.float64)

    def are_rounded(self) -> bool:
        """Tell whether floats change a whole number, or make one of two decimals."""
        long = {Decimal(digits) for digits in self.digits if digits and len(digits) > 15}
        whole = (number for number in long if number.as_tuple().exponent == 0)
        return len(set(map(float, long))) < len(long) or any(n != float(n) for n in whole)


def numeral(cell: str | float) -> Numeral:
    """Read a stripped cell both ways. A workbook's own numbers arrive as floats."""
    if not isinstance(cell, str):
        return Numeral(digits := repr(cell), digits)
    if cell[-4:-3] != "." and _PLAIN.fullmatch(cell):
        return Numeral(cell, None if "." in cell else cell)
    if not (parts := _DRESSED.fullmatch(cell if cell.isascii() else cell.translate(_TYPED))):
        return NO_NUMBER
    signs = "".join(filter(None, parts.group("open", "sign", "inner", "close")))
    if signs not in ("", "+", "-", "()") or (parts["before"] and parts["after"]):
        return NO_NUMBER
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
    return Numeral(point, comma, unit) if point or comma else NO_NUMBER


def measure(cell: str | float) -> Numeral:
    """Read a numeral that may be followed by any unit: 12 kg, 37°C."""
    if (plain := numeral(cell)) != NO_NUMBER or not (parts := _MEASURE.fullmatch(str(cell))):
        return plain
    size = numeral(parts[1])
    return size if size == NO_NUMBER else size._replace(unit=size.unit + parts[2])


def is_number(cell: str | float) -> bool:
    return numeral(cell) != NO_NUMBER


def file_marks(cells: Iterable[str | float], sep: str | None) -> Marks:
    """Gather what the first cells of a file show about its decimal mark."""
    shown = set(_marks_shown(map(numeral, set(cells))))
    # Between commas, "1,2" is as often a list as a number, so it settles no other column.
    trusted = len(shown) == 1 and sep not in shown
    return Marks(min(shown) if trusted else None, sep == "," and "," not in shown)


def _marks_shown(numerals: Iterable[Numeral]) -> list[str]:
    return ["." if point else "," for point, comma, _ in numerals if bool(point) != bool(comma)]
