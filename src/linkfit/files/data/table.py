"""An opened file: its names at once, its columns converted and checked only when asked for."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any

import pandas as pd

from linkfit.errors import DataError, listing, nearest, warn
from linkfit.files.data.cells import Row, as_text, tidy
from linkfit.files.data.columns import Column, finished
from linkfit.files.data.layout import head_length, is_blank
from linkfit.files.data.numerals import Marks, marks_shown, numeral
from linkfit.files.data.options import Names, Options, as_strings
from linkfit.files.data.totals import refuse_last_total, refuse_subtotals

Levels = Mapping[str, Collection[object]]


class Table(ABC):
    """`names` are the frame's column names; `notes` say what was assumed or left out."""

    def __init__(
        self, header: list[str], body: pd.DataFrame, options: Options, notes: list[str]
    ) -> None:
        self.notes, self._header, self._body, self._options = notes, header, body, options
        self._places = dict(zip(_distinct_names(header, body.columns), body.columns, strict=True))
        self.names = list(self._places)
        self._require([*options.text, *options.numeric])

    def __len__(self) -> int:
        return len(self._body)

    @property
    def rows(self) -> pd.Index:
        """Each row's number in the file, from 1."""
        return self._body.index

    def frame(self, columns: Names | None = None, levels: Levels | None = None) -> pd.DataFrame:
        """The named columns, typed. A column whose `levels` are text is read as text."""
        names = self.names if columns is None else as_strings(columns)
        self._require(names)
        worded = {
            name: known
            for name, known in (levels or {}).items()
            if any(isinstance(level, str) for level in known)
        }
        columns_read = {name: self._column(name, worded.get(name)) for name in names}
        return pd.DataFrame(columns_read, index=pd.RangeIndex(len(self)), copy=False)

    def cells(self) -> pd.DataFrame:
        """Every cell as text, under the file's own header, row for row with `frame`."""
        written = self._written(list(self._body.columns))
        return written.set_axis(self._header, axis=1).reset_index(drop=True)

    @abstractmethod
    def _column(self, name: str, levels: Collection[object] | None) -> Any: ...

    @abstractmethod
    def _written(self, places: list[int]) -> pd.DataFrame: ...

    def _require(self, names: list[str]) -> None:
        for name in names:
            if name not in self._places:
                raise DataError(
                    f"The file has no column '{name}'.{nearest(name, self.names)} "
                    f"Its columns are {listing(self.names, 12)}."
                )


class Sheet(Table):
    """A table from a text file or a workbook, whose cells must show their own types.

    Where `body` has numbers parsed already, `reparse` gives those columns' text, and `marks` is
    what that text showed.
    """

    def __init__(
        self,
        header: list[str],
        body: pd.DataFrame,
        options: Options,
        notes: list[str],
        sep: str | None = None,
        marks: Marks | None = None,
        reparse: Callable[[list[int]], pd.DataFrame] | None = None,
    ) -> None:
        used = [at for at in body if header[at].strip() or not is_blank(body[at].dropna().unique())]
        super().__init__([header[at] for at in used], body[used], options, notes)
        self._sep, self._reparse = sep, reparse
        self._marks = marks or file_marks(
            body.head(head_length(len(header))).to_numpy().tolist(), sep
        )

    def frame(self, columns: Names | None = None, levels: Levels | None = None) -> pd.DataFrame:
        if self._options.footer is not None:
            return super().frame(columns, levels)
        refuse_subtotals(self._body, self._options.decimal or self._marks.shared or ".")
        frame = super().frame(columns, levels)
        refuse_last_total(frame, self.rows)
        return frame

    def _column(self, name: str, levels: Collection[object] | None) -> Any:
        at = self._places[name]
        if levels is not None or name in self._options.text:
            return Column(name, self._written([at])[at], self._options).text(levels)
        if self._body[at].dtype.kind in "if":
            return finished(self._body[at].to_numpy(copy=True), self._options)
        return Column(name, self._body[at], self._options).converted(self._marks)

    def _written(self, places: list[int]) -> pd.DataFrame:
        if self._reparse:
            return self._reparse(places)
        return self._body[places] if self._sep else self._body[places].map(as_text)


def file_marks(rows: list[Row], sep: str | None) -> Marks:
    """The evidence of a file's first rows on its decimal mark."""
    distinct = {cell for row in rows for cell in row if isinstance(cell, str)}
    shown = set(marks_shown(numeral(tidy(cell)) for cell in distinct))
    # Between commas, "1,2" is as often a list as a number, so it settles no other column.
    trusted = len(shown) == 1 and sep not in shown
    return Marks(min(shown) if trusted else None, sep == "," and "," not in shown)


def _distinct_names(header: list[str], places: Collection[int]) -> list[str]:
    """Blank names become V3; all bearers of a repeated name are numbered, so none passes for it."""
    tidied = (" ".join(str(tidy(cell)).splitlines()) for cell in header)
    names = [name or f"V{at + 1}" for name, at in zip(tidied, places, strict=True)]
    taken = set(names)
    for name in [name for name, count in Counter(names).items() if count > 1]:
        bearers = [at for at, other in enumerate(names) if other == name]
        free = (new for k in range(1, 2 * len(names) + 1) if (new := f"{name}.{k}") not in taken)
        for at in bearers:
            names[at] = next(free)
        warn(
            f"Several columns are named '{name}'; they are {listing([names[k] for k in bearers])}."
        )
    return names
