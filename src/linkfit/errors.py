"""What linkfit raises and warns. Every message names the column, level or row, and a remedy."""

import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import wraps
from inspect import signature
from itertools import islice
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar, cast, get_args

from linkfit.counterparts import LOOKALIKES, SYNONYMS

Function = TypeVar("Function", bound=Callable[..., Any])
_PACKAGE = str(Path(__file__).parent)
# A piece is a word, number or symbol. Spaces, dots, underscores and brackets only separate them.
_PIECE = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)?|[^\w\s.()\[\]]")
_SHORTEST_MISSPELT = 4  # Among shorter words, one letter changed makes another word.


class LinkfitError(Exception):
    """The base of every error that linkfit raises.

    Examples
    --------
    >>> import linkfit as lf
    >>> try:
    ...     lf.lm("y ~ x", {"y": [1, 2, 4], "x": [1, 2, 3]}).table(level=95)
    ... except lf.LinkfitError as error:
    ...     print(error)
    level=95 must be between 0 and 1, such as 0.95.
    """


class DataError(LinkfitError, ValueError):
    """The data, or an argument that goes with them, cannot be used as given.

    Examples
    --------
    >>> import linkfit as lf
    >>> lf.glm("y ~ x", {"y": [1, -2, 4], "x": [1, 2, 3]}, "poisson")
    Traceback (most recent call last):
        ...
    linkfit.errors.DataError: poisson needs a response at least 0, but 'y' is not in row 1. ...
    """


class FormulaError(LinkfitError, ValueError):
    """A formula does not parse, or names an unknown column or function.

    Examples
    --------
    >>> import linkfit as lf
    >>> lf.lm("y ~ wieght", {"y": [1, 2, 4], "weight": [1, 2, 3]})
    Traceback (most recent call last):
        ...
    linkfit.errors.FormulaError: The data have no column 'wieght'. Did you mean 'weight'?
    """


class SeparationError(LinkfitError):
    """The predictors determine the response completely, so no estimate is finite.

    Examples
    --------
    >>> import linkfit as lf
    >>> lf.glm("y ~ x", {"y": [0, 0, 1, 1], "x": [1, 2, 3, 4]}, "binomial")
    Traceback (most recent call last):
        ...
    linkfit.errors.SeparationError: The predictors separate the response completely, ...
    """


class ConvergenceError(LinkfitError):
    """The optimum was not reached, or lies on the edge of the link's range.

    Examples
    --------
    >>> import linkfit as lf
    >>> lf.glm("y ~ x", {"y": [0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 5]}, "binomial", "log")
    Traceback (most recent call last):
        ...
    linkfit.errors.ConvergenceError: The optimum is on the edge of the link's range: ...
    """

    def __init__(self, message: str, coef: Any = None) -> None:
        super().__init__(message)
        self._coef = coef  # This is where the solver ended, so that a model can say more.


class LinkfitWarning(UserWarning):
    """The answer is right, but not of the kind that the caller may expect.

    Examples
    --------
    >>> import linkfit as lf
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=lf.LinkfitWarning):
    ...     lf.lm("y ~ x + I(2 * x)", {"y": [1, 2, 4, 3], "x": [1, 2, 3, 4]})
    Traceback (most recent call last):
        ...
    linkfit.errors.LinkfitWarning: Aliased: 'I(2 * x)' can be made from earlier columns, ...
    """


def warn(message: str) -> None:
    """Issue a LinkfitWarning that points at the caller's line, not at ours."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, LinkfitWarning, stacklevel=level)


def listing(items: Collection[object], most: int = 5) -> str:
    """Quote the first few items, and count the rest."""
    return ", ".join(f"'{item}'" for item in islice(items, most)) + and_more(len(items) - most)


def and_more(count: int) -> str:
    """End a list with the count of the items that it leaves out, if there are any."""
    return f" and {count:,} more" if count > 0 else ""


def counted(count: float, one: str, many: str | None = None) -> str:
    """Write a number with the words that agree with it: "1 row", "2 rows", or else `many`."""
    return f"{count:,.0f} {one if count == 1 else many or one + 's'}"


def nearest(name: object, known: Iterable[str], foreign: Mapping[str, str] | None = None) -> str:
    """Return a sentence of help with an unknown name, or nothing.

    `foreign` has the answers to other packages' names, as in `counterparts`. Otherwise a known name
    is suggested only if it is the one that a slip of the fingers explains: a name that is merely
    similar usually means something else, and would fit another model without complaint.
    """
    typed = _pieces(name)
    for names, answer in (foreign or {}).items():
        if any("".join(typed) == "".join(_pieces(other)) for other in names.split()):
            return f" {answer}"
    options = {option: _pieces(option) for option in known}
    alike = [option for option, pieces in options.items() if "".join(pieces) == "".join(typed)]
    alike = alike or [option for option, pieces in options.items() if _one_slip(typed, pieces)]
    return f" Did you mean '{alike[0]}'?" if len(alike) == 1 else ""


def refuse_keywords(
    unknown: Iterable[str], known: Collection[str], foreign: Mapping[str, str]
) -> None:
    """Raise for any `unknown` keyword, with the hint that `nearest` gives."""
    for keyword in unknown:
        hint = nearest(keyword, known, foreign)
        raise TypeError(f"unexpected keyword argument '{keyword}'.{hint}")


def with_hints(foreign: Mapping[str, str]) -> Callable[[Function], Function]:
    """Make a function answer a keyword that it does not know as `nearest` does."""

    def decorate(function: Function) -> Function:
        known = signature(function).parameters

        @wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            refuse_keywords(kwargs.keys() - known.keys(), known, foreign)
            return function(*args, **kwargs)

        return cast(Function, checked)

    return decorate


def _pieces(name: object) -> list[str]:
    """Split a name into pieces, so that R's racewhite is spelt like race[T.white]."""
    return _PIECE.findall(str(name).replace("[T.", "[").casefold())


def _one_slip(typed: list[str], meant: list[str]) -> bool:
    """Say whether two names differ in one word alone, and by a typing error."""
    if len(typed) != len(meant):
        return False
    differing = [pair for pair in zip(typed, meant, strict=True) if pair[0] != pair[1]]
    if len(differing) != 1 or not "".join(differing[0]).isalpha():
        return False
    short, long = sorted(differing[0], key=len)
    at = next((i for i, letter in enumerate(short) if letter != long[i]), len(short))
    left, right = short[at:], long[at:]
    swapped = left[:2] == right[1::-1] and left[2:] == right[2:]
    doubled = left == right[1:] and long[at - 1 : at] == right[0]
    # The first letter is seldom wrong, and often all that tells words apart: loglog, cloglog.
    may_differ = at > 0 and len(long) >= _SHORTEST_MISSPELT
    return swapped or doubled or (may_differ and right[1:] in (left, left[1:]))


def require_choice(keyword: str, value: object, choices: Any) -> None:
    """Refuse a keyword's value unless it is among `choices`, a collection or a `Literal`."""
    choices = get_args(choices) or choices
    if isinstance(value, type):
        raise DataError(f"{keyword}= needs an instance, not a class: write {value.__name__}(...).")
    if not isinstance(value, str) or value not in choices:
        foreign = {SYNONYMS[ours]: f"Use '{ours}'." for ours in choices if ours in SYNONYMS}
        for ours in choices:
            foreign |= LOOKALIKES.get(ours, {})
        raise DataError(
            f"{keyword}={value!r} is not known.{nearest(value, choices, foreign)} "
            f"Choose from {listing(choices, len(choices))}."
        )
