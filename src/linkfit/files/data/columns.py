"""Deciding what a column of cells holds, and converting it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Mask
from linkfit.errors import DataError, warn
from linkfit.files.data import cells
from linkfit.files.data.numerals import (
    NO_NUMBER,
    Marks,
    Numeral,
    is_number,
    marks_shown,
    measure,
    numeral,
)
from linkfit.files.data.options import Options

EXACT = 2**53  # whole numbers from here on do not all fit in a float
_REGIONS = {"EU", "EMEA", "APAC", "APJ", "LATAM", "MEA", "MENA", "ANZ", "ROW"}
_CONTINENTS = {"AF", "AN", "AS", "OC", "SA"}
_THREE_PLACES = re.compile(r"-?\d{1,3}([.,])\d{3}")
_FEW_LEVELS = 10  # so many doses or bands, such as 10 mg and <5, are taken as categories
_TRUTH = {"true": True, "false": False}


class Column:
    """A column as its distinct cells, so that each is looked at once."""

    def __init__(self, name: str, column: pd.Series, options: Options) -> None:
        codes, distinct = pd.factorize(column.fillna("") if column.hasnans else column)
        self.name, self.options, self.rows, self.codes = name, options, column.index, codes
        self.cells: list[Any] = [cells.tidy(cell) for cell in distinct.tolist()]
        self.counts = np.bincount(codes, minlength=len(self.cells))
        self.present = self._not_in(cells.markers(options, among_numbers=True))

    def converted(self, marks: Marks) -> Any:
        """Numbers, dates, booleans or text."""
        held = [cell for cell, present in zip(self.cells, self.present, strict=True) if present]
        sample = held[:: len(held) // 1000 + 1]
        forced = self.name in self.options.numeric
        if not held:
            return np.full(len(self.codes), np.nan)
        if not forced and are_codes(held):
            return self.text()
        if (plain := self._plain_numbers(held, marks)) is not None:
            return finished(plain[self.codes], self.options)
        if any(map(is_number, sample)) and not forced:
            numerals = [numeral(cell) for cell in self.cells]
            if self._mostly([each != NO_NUMBER for each in numerals]):
                return self._numbers(numerals, marks)
        dated = list(map(cells.is_date, sample))
        if all(dated) or (any(dated) and self._mostly(list(map(cells.is_date, self.cells)))):
            return self._dates()
        if all(str(cell).lower() in _TRUTH for cell in held):
            truth = pd.array([_TRUTH.get(str(cell).lower()) for cell in self.cells], "boolean")
            return truth.take(self.codes).astype(bool if self.present.all() else "boolean")
        if forced:
            return self._numbers(list(map(measure, self.cells)), marks)
        if len(held) > _FEW_LEVELS:
            self._check_categories(list(map(cells.as_text, sample)))
        return self.text()

    def text(self, levels: Collection[object] | None = None) -> Any:
        """The cells as text. With a model's `levels`, a marker that is one of them stays."""
        shown = list(map(cells.as_text, self.cells))
        absent = cells.markers(self.options, among_numbers=False)
        if levels is not None:
            absent -= set(levels)
        elif "NA" in absent - self.options.missing and "NA" in shown:
            absent -= self._region_code(set(shown) - absent)
        return pd.Series([np.nan if cell in absent else cell for cell in shown]).array[self.codes]

    def _check_categories(self, sample: list[str]) -> None:
        """Quantities written as text would pass for a factor with many levels."""
        sizes = [measure(cell.lstrip("<>=≤≥~≈ ").removesuffix("+")) for cell in sample]
        units = Counter(size.unit for size in sizes if size != NO_NUMBER)
        as_text = f'text to "{self.name}" if the column holds categories.'
        if len(units) <= 3 and units.total() > 0.75 * len(sample):
            worded = self.present & [not is_number(cell) for cell in self.cells]
            raise DataError(
                f"Column '{self.name}' holds numbers with units or bounds: "
                f"{self._named(worded, 3)}. Write them as plain numbers; or set numeric to "
                f'"{self.name}" to drop a unit that they share, or {as_text}'
            )
        if sum(bool(cells.CLOCK_OR_MONTH.fullmatch(c)) for c in sample) > 0.75 * len(sample):
            warn(
                f"Column '{self.name}' holds times or parts of dates, such as {sample[0]!r}. It "
                "was read as text, so a model takes each as a category of its own. For a trend, "
                f"write them as numbers; or set {as_text}"
            )

    def _region_code(self, others: set[str]) -> set[str]:
        """Beside EU and APAC, NA is North America."""
        if others & _REGIONS and others <= _REGIONS | _CONTINENTS:
            return {"NA"}
        if others & _REGIONS or (others and all(re.fullmatch("[A-Z]{2}", code) for code in others)):
            warn(
                f"'NA' in column '{self.name}' was read as missing, but the other cells are codes "
                'like it. Set keep to "NA" if it is a code too, or missing to "NA" if it is not.'
            )
        return set()

    def _not_in(self, markers: set[str]) -> Mask:
        return np.array([cell not in markers for cell in self.cells], dtype=bool)

    def _mostly(self, of_kind: Sequence[bool]) -> bool:
        """Most rows are of the kind, or most distinct cells, as when "<0.1" fills most rows."""
        kind = np.array(of_kind) & self.present
        rest = self.present & ~kind
        return bool(
            self.counts[kind].sum() > self.counts[rest].sum() or kind.sum() > 2 * rest.sum()
        )

    def _plain_numbers(self, held: list[Any], marks: Marks) -> Floats | None:
        """A short cut for the usual column, where `float` has the last word on every cell."""
        written = "".join(cell for cell in held if isinstance(cell, str))
        point = self.options.decimal or ("." if marks.point_is_usual else marks.shared)
        if not re.fullmatch(r"[-+0-9eE.]*" if point == "." else r"[-+0-9eE]*", written):
            return None
        values = np.full(len(self.cells), np.nan)
        try:
            values[self.present] = list(map(float, held))
        except ValueError:
            return None
        return values

    def _numbers(self, numerals: list[Numeral], marks: Marks) -> Any:
        numerals = [
            n if keep else NO_NUMBER for n, keep in zip(numerals, self.present, strict=True)
        ]
        shown = Counter(marks_shown(numerals))
        mark = self.options.decimal or (shown.most_common(1)[0][0] if shown else marks.shared)
        values = np.array([each.under(mark or ".") for each in numerals], dtype=np.float64)
        if (stray := self.present & np.isnan(values)).any():
            self._refuse_strays(stray, "numbers with a decimal comma" if mark == "," else "numbers")
        if mark is None:
            self._check_unambiguous(numerals, "," if marks.point_is_usual else ".,")
        elif self.options.decimal is None and self._has_both_marks():
            self._check_unambiguous(numerals, "," if mark == "." else ".")
        self._check_units(numerals, values)
        return finished(values[self.codes], self.options)

    def _has_both_marks(self) -> bool:
        """Beside 0.125, a cell such as 1,250 may as well be a slip of the finger."""
        found = (_THREE_PLACES.fullmatch(cell) for cell in self.cells if isinstance(cell, str))
        return len({match[1] for match in found if match}) > 1

    def _check_unambiguous(self, numerals: list[Numeral], unsettled: str) -> None:
        doubtful = [
            None not in (point, comma) and point != comma and any(m in cell for m in unsettled)
            for (point, comma, _), cell in zip(numerals, self.cells, strict=True)
        ]
        if any(doubtful):
            point, comma, _ = numerals[doubtful.index(True)]
            raise DataError(
                f"Column '{self.name}' can be read two ways: {self._named(np.array(doubtful), 3)}. "
                f'Set decimal to "." if the first is {point:g}, or to "," if it is {comma:g}.'
            )

    def _check_units(self, numerals: list[Numeral], values: Floats) -> None:
        units = np.array([each.unit for each in numerals])
        sized = self.present & (values != 0)
        if "%" not in units:  # a bare amount among dollars is dollars; 5 among percents is unclear
            sized &= units != ""
        if len(kinds := Counter(units[sized].tolist())) > 1:
            odd = sized & (units != kinds.most_common(1)[0][0])
            raise DataError(
                f"Column '{self.name}' mixes units: {self._named(odd, 3)}, against "
                f"{self._named(sized & ~odd, 1)}. Write all its cells in one unit."
            )

    def _dates(self) -> Any:
        written = pd.Series(list(map(cells.as_text, self.cells)), dtype=object)
        dates = pd.Series(pd.NaT, index=written.index, dtype="datetime64[us]")
        left = self.present.copy()
        for pattern in (cells.YEAR_FIRST, cells.YEAR_LAST, cells.MONTH_NAMED):
            chosen = np.array([bool(pattern.fullmatch(cell)) for cell in written.tolist()])
            if (chosen := chosen & left).any():
                dayfirst = pattern is cells.YEAR_LAST and self._day_is_first(written.tolist())
                parsed = pd.to_datetime(
                    written[chosen], format="mixed", dayfirst=dayfirst, utc=True, errors="coerce"
                )
                dates[chosen] = parsed.dt.tz_localize(None).astype(dates.dtype)
            if not (left := left & ~chosen).any():
                break
        if (stray := self.present & dates.isna().to_numpy()).any():
            self._refuse_strays(stray, "dates")
        return dates.array[self.codes]

    def _day_is_first(self, written: list[str]) -> bool:
        found = [
            m if keep else None
            for m, keep in zip(map(cells.YEAR_LAST.fullmatch, written), self.present, strict=True)
        ]
        first, second = np.array([(int(m[1]), int(m[3])) if m else (0, 0) for m in found]).T
        dayfirst = self.options.dayfirst
        if dayfirst is None:
            dotted = all(match[2] == "." for match in found if match)
            if max(first.max(), second.max()) <= 12 and (first != second).any() and not dotted:
                raise DataError(
                    f"The dates in column '{self.name}' can be read two ways: "
                    f"{self._named(first != second, 3)}. "
                    "Set dayfirst to say whether the day comes before the month."
                )
            dayfirst = (first > 12).sum() >= (second > 12).sum()
        if (stray := (second if dayfirst else first) > 12).any():
            self._refuse_strays(stray, f"dates with the {'day' if dayfirst else 'month'} first")
        return bool(dayfirst)

    def _refuse_strays(self, stray: Mask, kind: str) -> NoReturn:
        first = stray[self.codes].argmax()
        raise DataError(
            f"Column '{self.name}' holds {kind}, except for {self._named(stray, 5)}. Correct the "
            f'file; or set missing to "{self.cells[self.codes[first]]!s:.80}" if that means no '
            f'value, skip to {self.rows[first]} to leave the row out, or text to "{self.name}" if '
            "the column holds categories."
        )

    def _named(self, chosen: Mask, most: int) -> str:
        places = np.flatnonzero(chosen[self.codes])
        shown = (
            f"{cells.as_text(self.cells[self.codes[at]])[:40]!r} in row {self.rows[at]}"
            for at in places[:most]
        )
        more = f" and {len(places) - most:,} more" if len(places) > most else ""
        return ", ".join(shown) + more


def are_codes(held: Sequence[cells.Cell]) -> bool:
    """Whether these are identifiers: digits padded with zeros, or too many for a float."""
    written = []
    for cell in held:
        if not (cell := cells.as_text(cell)).isdecimal():
            return False
        written.append(cell)
    shortest = min(map(len, written), default=0)
    padded = shortest > 1 and any(cell[0] == "0" and len(cell) == shortest for cell in written)
    return padded or (shortest >= len(str(EXACT)) and max(map(float, written)) >= EXACT)


def finished(values: Any, options: Options) -> Any:
    """Numbers with the user's missing codes blanked, as integers if all are whole."""
    codes = [numeral(cell).under(options.decimal or ".") for cell in options.missing]
    if (coded := np.isin(values, [code for code in codes if code is not None])).any():
        return np.where(coded, np.nan, values)
    for part in (values[:100], values):  # most float columns are settled by their first rows
        if (
            values.dtype.kind != "f"
            or not ((np.abs(part) < EXACT) & (part == np.trunc(part))).all()
        ):
            return values
    return values.astype(np.int64)
