"""The choices that settle how a file is read."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from linkfit.errors import DataError, require_choice

Names = str | Iterable[str]


@dataclass(frozen=True)
class Options:
    """`read`'s keywords; None leaves a choice to the file's own evidence."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header: int | None = None  # 0 (False): no row holds names
    footer: int | None = None
    skip: frozenset[int] = frozenset()
    fill: bool = False
    missing: frozenset[str] = frozenset()
    keep: frozenset[str] = frozenset()
    text: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()
    dayfirst: bool | None = None


def as_strings(given: object) -> list[str]:
    """One value or several, as a list of text."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [str(item) for item in given] if several else [str(given)]  # type: ignore[attr-defined]


def whole(keyword: str, value: object, least: int) -> int:
    """A row number or count, checked."""
    if not isinstance(value, Integral) or int(value) < least:
        raise DataError(
            f"{keyword} must be a whole number, {least} or more, not {value!r}. "
            "Rows are numbered from 1, as in a spreadsheet."
        )
    return int(value)


def separator(sep: str) -> str:
    """The character that `sep` names."""
    sep = {"tab": "\t", r"\t": "\t", "space": " ", r"\s+": " "}.get(str(sep), str(sep))
    if len(sep) != 1 or sep in '"\r\n':
        raise DataError(f'sep must be one character, "tab" or "space", not {sep!r}.')
    return sep


def decimal_mark(decimal: str | None, thousands: str | None) -> str | None:
    """The decimal mark that the two keywords name or imply."""
    if decimal is not None:
        require_choice("decimal", decimal, [".", ","])
    if thousands is None:
        return decimal
    require_choice("thousands", thousands, [",", ".", " ", "'"])
    if thousands == decimal:
        raise DataError(f'decimal and thousands cannot both be "{decimal}".')
    return decimal or {",": ".", ".": ","}.get(thousands)
