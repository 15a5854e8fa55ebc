"""What linkfit raises and warns. Every message names the column, level or row, and a remedy."""

import difflib
import sys
import warnings
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path
from types import FrameType
from typing import Any

_PACKAGE = str(Path(__file__).parent)


class LinkfitError(Exception):
    """The base of every error that linkfit raises."""


class DataError(LinkfitError, ValueError):
    """The data, or an argument that goes with them, cannot be used as given."""


class FormulaError(LinkfitError, ValueError):
    """A formula does not parse, or names an unknown column or function."""


class SeparationError(LinkfitError):
    """The predictors determine the response completely, so no estimate is finite."""


class ConvergenceError(LinkfitError):
    """The optimum was not reached, or lies on the edge of the link's range."""

    def __init__(self, message: str, coef: Any = None) -> None:
        super().__init__(message)
        self._coef = coef  # where the solver ended, so that a model can say more


class LinkfitWarning(UserWarning):
    """The answer is right, but not of the kind that the caller may expect."""


def warn(message: str) -> None:
    """Issue a LinkfitWarning that points at the caller's line, not at ours."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, LinkfitWarning, stacklevel=level)


def listing(items: Collection[object], most: int = 5) -> str:
    """The first few items, quoted, and a count of the rest."""
    shown = ", ".join(f"'{item}'" for item in islice(items, most))
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


def counted(count: float, one: str, many: str | None = None) -> str:
    """A number with the words that agree with it: "1 row", "2 rows", or else `many`."""
    return f"{count:,.0f} {one if count == 1 else many or one + 's'}"


def nearest(name: object, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known name, or nothing."""
    by_case = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(str(name).casefold(), by_case, n=1)
    return f" Did you mean '{by_case[close[0]]}'?" if close else ""


def require_choice(keyword: str, value: object, choices: Collection[str]) -> None:
    """Refuse a keyword's value unless it is one of the choices."""
    if isinstance(value, type):
        raise DataError(f"{keyword}= needs an instance, not a class: write {value.__name__}(...).")
    if not isinstance(value, str) or value not in choices:
        raise DataError(
            f"{keyword}={value!r} is not known.{nearest(value, choices)} "
            f"Choose from {listing(choices, len(choices))}."
        )
