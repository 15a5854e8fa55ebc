"""Read numbers as people write them, such as 1,234.5, 1.234,5, (12), 12% and €12."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from linkfit.io.data.options import ReadOptions

# A reading is a cell's standard form under each of two conventions, if it fits them, and its unit.
Reading = tuple[str, str, str]
UNREADABLE = "", "", ""

_CURRENCY = r"(?:[A-Z]{1,2})?\$|[€£¥₹₩₽₺₪฿₫₴₦₱円元]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|kr\.?|zł|Kč"
# A lone letter against the digits is more often a code, as in 12B, and 2nd is a rank.
_UNIT = r"(?!(?:st|nd|rd|th)$|(?<! )[A-Za-fi-jn-rt-z]$)(?:°|[^\W\d_])[^\s0-9]{0,9}"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_CURRENCY})? ?(?P<inner>[-+(])?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]{0,400}[0-9.])?)(?P<power>[eE][-+]?[0-9]{1,4})?"
    rf"(?: ?(?P<after>%|{_CURRENCY})?(?P<close>[-)])?|(?<=[0-9]) ?(?P<other>{_UNIT}))"
)
_PLAIN = re.compile(r"(?ai)[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,4})?|inf|infinity)")
# Unicode's normal form NFKC would do this too, but would also make 102 of 10².
_TYPED = str.maketrans(
    "−–‒’\u2009\u3000０１２３４５６７８９．，－＋％＄￥", "---'  0123456789.,-+%$¥"
)
# Digits are grouped in threes, or in twos and then three as in India.
_GROUPED = r"[1-9]\d{{0,2}}(?:[{0}' ]\d{{3}})+|[1-9]\d?(?:[{0}]\d\d)+[{0}]\d{{3}}|\d*"
_DIGITS = {m: re.compile(rf"(?:{_GROUPED.format(g)})(?:[{m}]\d*)?") for m, g in (".,", ",.")}
_BARE = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


class Readings:
    """Cells are read under one of two conventions: the given one, their own, or the usual one."""

    def __init__(self, each: Iterable[Reading], names: Any, given: Any = None, usual: Any = None):
        *forms, self.units = np.array(list(each), object).reshape(-1, 3).T
        fits = np.array(forms) != ""
        alone = (fits & ~fits[::-1]).sum(axis=1)  # Cells that fit only one convention show it.
        self.shown = [names[k] for k in np.argsort(-alone) if alone[k]]
        self.convention = [*self.shown, usual][0] if given is None else given
        self.cells = forms[bool(self.convention == names[1])]
        self.two_ways = fits.all(axis=0) & (forms[0] != forms[1])


def numeral(cell: str | float, any_unit: bool = False) -> Reading:
    """Read a cell with a decimal point, and with a comma. Units such as kg need `any_unit`."""
    if not isinstance(cell, str):  # A workbook's own numbers arrive as floats.
        return repr(cell), repr(cell), ""
    if cell[-4:-3] != "." and _PLAIN.fullmatch(cell):
        return cell, "" if "." in cell else cell, ""
    parts = _DRESSED.fullmatch(cell if cell.isascii() else cell.translate(_TYPED))
    if not parts or (parts["before"] and parts["after"]) or (parts["other"] and not any_unit):
        return UNREADABLE
    signs = "".join(filter(None, parts.group("open", "sign", "inner", "close")))
    unit, digits = "".join(filter(None, parts.group("before", "after", "other"))), parts["digits"]
    # Shifting the exponent rounds once, so that 1.1% is exactly the float 0.011.
    power = int((parts["power"] or "e0")[1:]) - 2 * (unit == "%")
    sign, ending = "" if signs in ("", "+") else "-", f"e{power}" if power else ""
    point, comma = (
        sign + digits.translate(_BARE[mark]) + ending if _DIGITS[mark].fullmatch(digits) else ""
        for mark in ".,"
    )
    if parts["power"] and point and comma:  # The mark in 1.234e5 does not group thousands.
        point, comma = ("", comma) if "," in digits else (point, "")
    return (point, comma, unit) if (point or comma) and signs in ("", *"+-", "()") else UNREADABLE


def is_number(cell: str | float) -> bool:
    return numeral(cell) != UNREADABLE


def are_rounded(numerals: Iterable[str]) -> bool:
    """Tell whether floats would change a whole number, or merge two decimals."""
    long = {Decimal(digits) for digits in numerals if len(digits) > 15}
    whole = (number for number in long if number.as_tuple().exponent == 0)
    return len(set(map(float, long))) < len(long) or any(n != float(n) for n in whole)


def with_file_marks(options: ReadOptions, cells: set[Any], sep: str | None) -> ReadOptions:
    """Add what the first cells of a file show about its decimal mark."""
    shown = Readings(map(numeral, cells), ".,").shown
    # Between commas, "1,2" is as often a list as a number, so it settles no other column.
    usual = shown[0] if len(shown) == 1 and sep not in shown else None
    doubtful = "," if sep == "," and "," not in shown else ".,"
    return options._replace(usual_decimal=usual, doubtful_marks=doubtful)
