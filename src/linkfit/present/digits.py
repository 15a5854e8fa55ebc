"""Numbers and users' text, as a reader should see them."""

import math
import re
import unicodedata
from collections.abc import Sequence

from linkfit.errors import and_more

_DIGITS, _MOST_DIGITS = 4, 10
# Control codes, line separators, lone surrogates, and the marks that reverse the text's direction.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def number(value: float, spread: float = math.nan) -> str:
    """Show four significant digits, or as many more as show two digits of `spread`."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else f"{value:g}"
    if value == 0:
        return "0"
    size, digits = math.floor(math.log10(abs(value))), _DIGITS
    if 0 < spread < math.inf:
        digits = min(max(size - math.floor(math.log10(spread)) + 2, _DIGITS), _MOST_DIGITS)
    if -4 <= size < 9:
        return f"{value:,.{max(digits - 1 - size, 0)}f}"
    return f"{value:.{digits - 1}e}"


def fixed(value: float) -> str:
    """Show two decimals, for a statistic that is judged by its differences."""
    return f"{value:,.2f}" if 0.1 <= abs(value) < 1e9 else number(value)


def df_text(df: float) -> str:
    """Format degrees of freedom. Effective ones are seldom whole."""
    return f"{df:,.1f}".removesuffix(".0")


def statistic_text(value: float) -> str:
    """Format a z or t statistic, which has no units."""
    return f"{value:z.2f}" if abs(value) < 1e6 else number(value)


def p_value(p: float) -> str:
    """Show three significant digits of a p-value, or two of a tiny one."""
    if p < 1e-300:
        return "<1e-300"
    return "NaN" if math.isnan(p) else f"{p:.1e}" if p < 1e-4 else f"{p:#.3g}"


def limit_heads(level: float) -> tuple[str, str]:
    """Head the columns of an interval's limits, as in 2.5% and 97.5%."""
    return f"{50 - 50 * level:.6g}%", f"{50 + 50 * level:.6g}%"


def first_few(items: Sequence[str], most: int) -> str:
    """List up to `most` items without quotes, and count the rest."""
    return ", ".join(items[:most]) + and_more(len(items) - most)


def printable(text: str) -> str:
    """Escape the characters that a terminal would obey."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def width(text: str) -> int:
    """Count the cells that printable text takes in a terminal."""
    return len(text) if text.isascii() else sum(map(_cells, unicodedata.normalize("NFC", text)))


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
