"""A column holds numbers or a factor, and either can be converted to the other."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import compress
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import DataError

Level = bool | int | float | str
RowLabel = Callable[[int], str]

EXACT_INTEGERS = 2**53  # From here on, float64 cannot tell neighbouring integers apart.
_COUNTED_ROWS = 2**16  # So many rows are worth numbering through a table, and stay in cache.

_NUMERAL = re.compile(r"\s*[-+−]?[$€£¥]?[.,]?\d[\d,.' \xa0]*+(?:[eE][-+]?\d+)?\s*[%€]?\s*")
_TRUTH = {"true": 1, "false": 0}


class KnownLevels(tuple[Level, ...]):
    """A fit's levels keep their hash table, so that matching a few rows reads only a few levels."""

    @staticmethod
    def of(levels: Sequence[Level]) -> "KnownLevels":
        return levels if isinstance(levels, KnownLevels) else KnownLevels(levels)

    @cached_property
    def position(self) -> dict[Level, int]:
        return dict(zip(self, range(len(self)), strict=True))

    @cached_property
    def types(self) -> set[type]:
        return set(map(type, self))

    def __getstate__(self) -> None:
        """Leave the hash table out of a pickle."""


@dataclass(frozen=True, eq=False)
class Factor:
    """Row i has `levels[codes[i]]`, or is missing if its code is -1. Levels may be unused."""

    codes: Ints
    levels: tuple[Level, ...]
    declared: bool = False  # It is true if the user chose the order of the levels.
    ordered: bool = False
    dates: bool = False  # It is true if the levels spell dates or durations.
    # Matching a million levels is slow, so `occurring` leaves its answer for `places_among`.
    _matched: list[Any] = field(default_factory=list, repr=False)

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, index: Any) -> "Factor":
        return replace(self, codes=self.codes[index])

    def lookup(self, per_level: Sequence[Any], missing: Any, dtype: Any) -> NDArray[Any]:
        """Look up each row in a table that has one entry per level."""
        return np.array([*per_level, missing], dtype)[self.codes]

    def occurring(self, seen: Mask) -> list[Level]:
        """List the levels that are marked as seen."""
        if seen.all():
            return list(self.levels)
        found = tuple(compress(self.levels, seen.tolist()))
        self._matched[:] = self.levels, found, np.where(seen, np.cumsum(seen) - 1, -1)
        return list(found)

    def places_among(self, levels: tuple[Level, ...]) -> Ints:
        """Return the position of each of the factor's levels among others, or -1."""
        if self.levels == levels:
            return np.arange(len(levels))
        if self._matched[:2] == [self.levels, levels]:
            return self._matched[2]
        return np.array(match_levels(self.levels, levels), int)

    @property
    def is_text(self) -> bool:
        return any(isinstance(level, str) for level in self.levels)


Column = NDArray[Any] | Factor


def plain(value: Any) -> Level:
    """Convert a level to a type that JSON holds. Whole numbers are ints, so 5.0 is level 5."""
    if type(value) is str:
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**63 else float(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Decimal):
        return _decimal_level(value)
    if isinstance(value, Integral) and not isinstance(value, np.timedelta64):
        return int(value)
    if isinstance(value, Real) and not isinstance(value, np.timedelta64):
        # Going through its digits makes 0.1 in single precision level 0.1.
        return plain(float(str(value) if isinstance(value, np.float32) else value))
    return str(value)


def _decimal_level(value: Decimal) -> Level:
    """Convert a decimal to a number, or to text if it has more digits than a float can keep."""
    if not math.isfinite(rounded := float(value)):
        return rounded
    if value == value.to_integral_value():
        return int(value)
    return rounded if Decimal(repr(rounded)) == value else f"{value:f}".rstrip("0")


def has_long_numbers(numbers: Any) -> bool:
    """Tell whether any number is so large that float64 may have merged it with its neighbours."""
    high, low = (end.reduce(numbers, axis=None, initial=0) for end in (np.fmax, np.fmin))
    return bool(high >= EXACT_INTEGERS or low <= -EXACT_INTEGERS)


def sorted_factor(codes: Ints, values: Sequence[Level], dates: bool = False) -> Factor:
    """Make the factor whose rows are `values[codes]`, with sorted numbers before sorted text."""
    distinct = dict.fromkeys(values)
    words = sorted([value for value in distinct if isinstance(value, str)])
    levels = (*sorted([value for value in distinct if not isinstance(value, str)]), *words)
    rank = {level: i for i, level in enumerate(levels)}
    return Factor(recoded(codes, [rank[value] for value in values]), levels, dates=dates)


def ranked_factor(codes: Ints, distinct: Any) -> Factor:
    """Do as `sorted_factor` does, faster, for an array of distinct values of one type."""
    order = distinct.argsort()
    values, rank = np.asarray(distinct[order]), np.empty_like(order)
    rank[order] = np.arange(len(order))
    levels = values.tolist()
    if values.dtype.kind == "f":
        odd = (values == np.rint(values)) | (values.dtype != np.float64)
        for i in np.flatnonzero(odd).tolist():
            levels[i] = plain(values[i])
    return Factor(recoded(codes, rank), tuple(levels))


def recoded(codes: Ints, rank: Any) -> Ints:
    """Replace each code by its entry in `rank`, in the smallest type. Missing ones stay so."""
    return np.append(rank, -1).astype(np.min_scalar_type(-len(rank) - 1))[codes]


def as_factor(column: Column) -> Factor:
    """Convert any column to a factor."""
    if isinstance(column, Factor):
        return column
    if len(column) > 1 and column.strides == (0,):
        first = as_factor(column[:1])
        return Factor(np.broadcast_to(first.codes, len(column)), first.levels)
    if column.dtype.kind in "iu" and len(column) > _COUNTED_ROWS:
        low, high = int(column.min()), int(column.max())
        if high - low < len(column) and high < 2**63:
            return _counted_factor(column, low, high)
    return ranked_factor(*pd.factorize(column))


def _counted_factor(column: NDArray[Any], low: int, high: int) -> Factor:
    """Index a table by the integers themselves, which is several times faster than hashing."""
    seen, runs = np.zeros(high - low + 1, bool), range(0, len(column), _COUNTED_ROWS)

    def places(start: int) -> Ints:
        return np.subtract(
            column[start : start + _COUNTED_ROWS], low, dtype=np.intp, casting="unsafe"
        )

    for start in runs:
        seen[places(start)] = True
    levels = np.flatnonzero(seen)
    rank = (np.cumsum(seen) - 1).astype(np.min_scalar_type(-len(levels) - 1))
    codes = np.concatenate([rank.take(places(start)) for start in runs])
    return Factor(codes, tuple((levels + low).tolist()))


def as_numbers(column: Column, name: str, row_label: RowLabel = "row {}".format) -> Floats:
    """Convert a column to float64, perhaps as a view. Booleans are 0 and 1, and text is refused."""
    if not isinstance(column, Factor):
        return column.astype(np.float64, copy=False)
    if column.dates:
        raise dates_error(name)
    if column.is_text:
        raise DataError(
            f"'{name}' must hold numbers, but holds text: {_cells(column, row_label)}. "
            "Correct those cells or mark them missing, and convert it with pandas.to_numeric."
        )
    return column.lookup(column.levels, np.nan, np.float64)


def dates_error(name: str, may_be_factor: bool = False) -> DataError:
    levels = f", or write C({name}) for a level per value" * may_be_factor
    return DataError(
        f"'{name}' holds dates or durations, which have no unit of their own. Make a column of "
        f"numbers from it, such as days since a start{levels}."
    )


def refuse_disguised(factor: Factor, name: str, row_label: RowLabel) -> None:
    """Refuse, as a predictor, a column that is a factor only by an accident of its type."""
    if factor.dates:
        raise dates_error(name, may_be_factor=True)
    if factor.declared or not factor.is_text:
        return
    numeral = [_is_numeral(level) for level in factor.levels]
    if not any(numeral):
        return
    cells = np.count_nonzero(factor.lookup(numeral, False, bool))
    many = sum(numeral) > max(10, len(numeral) / 2)
    if many or cells > np.count_nonzero(factor.codes >= 0) / 2:
        what = "numbers stored as text" if all(numeral) else "mostly numbers, but also text"
        raise DataError(
            f"'{name}' holds {what}: {_cells(factor, row_label)}. Correct those cells or mark "
            f"them missing and convert it with pandas.to_numeric, or write C({name}) if its "
            "values are categories."
        )


def _is_numeral(level: Level) -> bool:
    return not isinstance(level, str) or _NUMERAL.fullmatch(level) is not None


def _cells(factor: Factor, row_label: RowLabel, most: int = 5) -> str:
    """Quote the first cells that hold words or, if there are none, numbers stored as text."""
    rows = np.flatnonzero(factor.lookup([not _is_numeral(v) for v in factor.levels], False, bool))
    if not len(rows):
        text = [isinstance(level, str) for level in factor.levels]
        rows = np.flatnonzero(factor.lookup(text, False, bool))
    shown = (f"'{factor.levels[factor.codes[i]]!s:.40}' in {row_label(i)}" for i in rows[:most])
    return ", ".join(shown) + (f" and {len(rows) - most:,} more" if len(rows) > most else "")


def match_levels(values: Sequence[Level], levels: Sequence[Level]) -> list[int]:
    """Return each value's position among the levels, or -1.

    Files lose types, so 5 matches "5" and "5" matches 5, where only one level could be meant.
    """
    known = KnownLevels.of(levels)
    position = known.position
    found = [position.get(value, -1) for value in values]
    if -1 not in found or {*map(type, values), *known.types} in ({str}, {int}):
        return found
    loose: dict[tuple[bool, float], int] = {}
    for i, level in enumerate(levels):
        key = (isinstance(level, str), _as_number(level))
        loose[key] = -1 if key in loose else i
    return [
        at if at >= 0 else loose.get((not isinstance(value, str), _as_number(value)), -1)
        for value, at in zip(values, found, strict=True)
    ]


def _as_number(level: Level) -> float:
    """Return the number that a level spells, or a NaN, which equals no other."""
    if not isinstance(level, str):
        return level
    if level.lower() in _TRUTH:
        return _TRUTH[level.lower()]
    try:
        return int(level) if level.removeprefix("-").isdecimal() else float(level)
    except ValueError:
        return -math.nan
