"""Decide what a column of cells holds, and convert it."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import cached_property
from itertools import islice, repeat
from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import DataError
from linkfit.frames.columns import has_long_numbers
from linkfit.io.data import cells
from linkfit.io.data.numerals import UNREADABLE, Readings, are_rounded, is_number, numeral
from linkfit.io.data.options import ReadOptions

_FEW_LEVELS = 10  # So many doses or bands, such as 10 mg and <5, are taken as categories.
_TRUTH = {"true": True, "false": False}


class Column:
    """A column is held as its distinct cells, so that each is looked at once."""

    def __init__(self, name: str, column: pd.Series, options: ReadOptions) -> None:
        self.name, self.options, self.rows = name, options, column.index
        (self.codes, distinct), absent = pd.factorize(column), cells.markers(options, True)
        self._stored = list(map(cells.tidy, distinct.tolist()))
        self.shown = [cell if type(cell) is str else cells.as_text(cell) for cell in self._stored]
        self.present = np.array([cell not in absent for cell in self.shown], dtype=bool)
        self.held = [cell for cell in self.shown if cell not in absent]
        self.sample = self.held[:: len(self.held) // 1000 + 1]

    def converted(self, levels: Collection[object] = ()) -> Any:
        """Return numbers, dates, durations, booleans or text. A model's `levels` ask for text."""
        self._refuse(
            [cell in cells.GAPS for cell in self.shown],
            "lacks values: {}. Unmerge such cells, and save formulas from a spreadsheet program; "
            "or set skip to those rows, or missing to the words shown.",
        )
        # A model spells dates and times in its own way, which the file's may not match as text.
        timed = any(cells.date_parts(x) or cells.seconds(x) for x in map(str, islice(levels, 2)))
        if self.name in self.options.text or (levels and (not timed or {*levels} & {*self.shown})):
            return self._text(levels)
        if self._mostly(cells.date_parts):
            return self._dates()
        if self.held and all(cells.seconds(cell) is not None for cell in self.held):
            seconds = np.array(list(map(cells.seconds, self.shown)), np.float64)
            return pd.to_timedelta(seconds.round(6), unit="s").array[self.codes]
        if self.held and all(cell.lower() in _TRUTH for cell in self.held):
            truth = pd.array([_TRUTH.get(cell.lower()) for cell in self.shown], "boolean")
            return truth.take(self.codes).astype(bool if self.present.all() else "boolean")
        numeric = self.name in self.options.numeric or not self.held
        if numeric or (self.holds_numbers() and not are_rounded(self._numbers.cells)):
            self._check_numbers()
            return finished(self.floats[self.codes], self.options)
        if len(self.held) > _FEW_LEVELS and not self.holds_numbers():
            self._check_categories()
        return self._text(())

    def holds_numbers(self) -> bool:
        """Tell whether most cells are numbers, and not codes padded with zeros as 007 is."""
        width = min(map(len, self.held), default=0) if all(map(str.isdecimal, self.held)) else 0
        padded = width > 1 and any(cell[0] == "0" and len(cell) == width for cell in self.held)
        return not padded and self._mostly(is_number)

    @cached_property
    def floats(self) -> Any:
        return np.array([float(digits or "nan") for digits in self._numbers.cells], np.float64)

    @cached_property
    def _numbers(self) -> Readings:
        readings = map(numeral, self._values(), repeat(self.name in self.options.numeric))
        return Readings(readings, ".,", self.options.decimal, self.options.usual_decimal)

    def _values(self) -> Any:
        return np.where(self.present, np.array(self._stored, dtype=object), "")

    def _mostly(self, is_of_kind: Callable[[str], object]) -> bool:
        """Tell if most rows are of the kind, or most distinct cells, as when "<0.1" fills rows."""
        if len(found := set(map(bool, map(is_of_kind, self.sample)))) < 2:
            return any(found)
        kind = self.present & [bool(is_of_kind(cell)) for cell in self.shown]
        rest, counts = self.present & ~kind, np.bincount(self.codes)
        return bool(counts[kind].sum() > counts[rest].sum() or kind.sum() > 2 * rest.sum())

    def _text(self, levels: Collection[object]) -> Any:
        absent = cells.markers(self.options, among_numbers=False) - {*levels} | self.options.missing
        if not levels and cells.na_is_a_level(self.name, self.shown, self.options):
            absent.remove("NA")
        return pd.Series([np.nan if c in absent else c for c in self.shown]).array[self.codes]

    def _check_numbers(self) -> None:
        """Refuse words among the numbers, a mark that can be read two ways, and mixed units."""
        mark, doubtful = self._numbers.convention, self.options.doubtful_marks
        kind = "numbers with a decimal comma" if mark == "," else "numbers"
        self._refuse_strays(np.isnan(self.floats), kind)
        if mark is not None:  # Beside 0.125, a cell such as 1,250 may be a slip of the finger.
            both = {".", ","} <= {cell[-4:-3] for cell in self.held if len(cell) < 9}
            doubtful = ".,".replace(mark, "") * (both and not self.options.decimal)
        marked = np.array([any(map(cell.count, doubtful)) for cell in self.shown], bool)
        complaint = 'can be read two ways: {}. Set decimal to "." or ",".'
        self._refuse(self._numbers.two_ways & marked, complaint)
        units, sized = self._numbers.units, self.present & (self.floats != 0)
        if "%" not in units:  # A bare amount among dollars is dollars; 5 among percents is unclear.
            sized &= units != ""
        for usual, _ in Counter(units[sized].tolist()).most_common(1):
            self._refuse(sized & (units != usual), "mixes units: {}. Write it all in one unit.")

    def _check_categories(self) -> None:
        """Refuse quantities written as text, which would pass for a factor with many levels."""
        most, remedy = 0.75 * len(self.sample), "; or set text to it if it holds categories."
        sizes = (numeral(cell.lstrip("<>=≤≥~≈ ").removesuffix("+"), True) for cell in self.sample)
        units = Counter(unit for point, comma, unit in sizes if point or comma)
        if len(units) <= 3 and units.total() > most:
            self._refuse(
                [not is_number(cell) for cell in self.shown],
                "holds numbers with units or bounds: {}. Write plain numbers; set numeric to the "
                "column to drop a unit that they share" + remedy,
            )
        if sum(bool(cells.PARTIAL_TIME.fullmatch(cell)) for cell in self.sample) > most:
            self._refuse(
                [cells.seconds(cell) is None for cell in self.shown],
                "holds times in part: {}. Write whole dates, or hours:minutes:seconds" + remedy,
            )

    def _dates(self) -> Any:
        found = [cells.date_parts(str(value)) for value in self._values()]
        self._refuse(
            [bool(date and len(date["year"]) == 2 and not self.options.century) for date in found],
            "holds dates with no century: {}. Set century to the first of the hundred years in "
            "which they lie, such as 1950.",
        )
        readings = (
            cells.date_reading(d, self.options.century or 0) if d else UNREADABLE for d in found
        )
        written = Readings(readings, (True, False), self.options.dayfirst)
        undotted = ["." not in cell[:3] for cell in self.shown]  # In 1.2.2024 the day comes first.
        self._refuse(
            written.two_ways & undotted & (written.convention is None),
            "can be read two ways: {}. Set dayfirst to say whether the day comes before the month.",
        )
        dates = pd.to_datetime(written.cells, format="mixed", utc=True, errors="coerce")
        self._refuse_strays(dates.isna(), "dates")
        return dates.tz_localize(None).as_unit("us").array[self.codes]

    def _refuse_strays(self, stray: Any, kind: str) -> None:
        self._refuse(
            stray,
            f"holds {kind}, except for {{}}. Correct the file; or set missing to cells that mean "
            "no value, skip to rows to leave out, or text to the column if it holds categories.",
        )

    def _refuse(self, chosen: Any, complaint: str) -> None:
        """If any present cells are chosen, raise the complaint with the first of them put in."""
        if (chosen := self.present & np.array(chosen, bool)).any():
            places = np.flatnonzero(chosen[self.codes])
            first = zip(self.codes[places[:5]], self.rows[places[:5]], strict=True)
            named = (f"{self.shown[code][:40]!r} in row {row}" for code, row in first)
            more = f" and {len(places) - 5:,} more" * (len(places) > 5)
            raise DataError(f"Column '{self.name}' {complaint.format(', '.join(named) + more)}")


def finished(values: Any, options: ReadOptions) -> Any:
    """Blank the numbers that `missing` names, and make integers of the rest if all are whole."""
    codes = [numeral(cell)[options.decimal == ","] for cell in options.missing]
    if codes and (coded := np.isin(values, [float(code) for code in codes if code])).any():
        return np.where(coded, np.nan, values)
    for part in (values[:100], values):  # Most float columns are settled by their first rows.
        if part.dtype.kind != "f" or (np.trunc(part) != part).any() or has_long_numbers(part):
            return values
    return values.astype(np.int64) if len(values) else values
