"""An opened file gives its names at once, and converts a column only when it is asked for."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from linkfit.errors import DataError, LinkfitError, listing, nearest
from linkfit.io.data.cells import filled, tidy
from linkfit.io.data.columns import Column, finished
from linkfit.io.data.layout import Layout
from linkfit.io.data.numerals import is_number
from linkfit.io.data.options import Names, ReadOptions, as_list
from linkfit.io.data.totals import find_total

Levels = Mapping[str, Collection[object]]
Reread = Callable[[list[int]], pd.DataFrame]


@contextmanager
def unreadable(path: Path, remedy: str = "") -> Iterator[None]:
    """Blame the file for any error of the library that reads it, as those errors share no base."""
    try:
        yield
    except (LinkfitError, MemoryError):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read '{path}' ({reason}). {remedy}".strip()) from None


class Table(ABC):
    """`rows` are the rows' numbers in the file, and `notes` say what was assumed or left out."""

    def __init__(self, header: dict[Any, str], rows: pd.Index, options: ReadOptions) -> None:
        """`header` has the cell above each column, under the key by which the column is stored."""
        self.rows, self.notes, self.warnings = rows, list[str](), list[str]()
        self._header, self._options = header, options
        self._keys = dict(zip(self._distinct_names(), header, strict=True))
        self.names = list(self._keys)
        self._require([*options.text, *options.numeric, *options.missing_in])

    def __len__(self) -> int:
        return len(self.rows)

    def frame(self, columns: Names | None = None, levels: Levels | None = None) -> pd.DataFrame:
        """Convert the named columns. One that has text among a model's `levels` is read as text."""
        self._require(names := self.names if columns is None else list(map(str, as_list(columns))))
        worded = {k: v for k, v in (levels or {}).items() if any(isinstance(x, str) for x in v)}
        return pd.DataFrame(self._converted(names, worded), pd.RangeIndex(len(self)), copy=False)

    def cells(self) -> pd.DataFrame:
        """Return every cell as text, under the file's own header, row for row with `frame`."""
        return self._written().set_axis(list(self._header.values()), axis=1).reset_index(drop=True)

    @abstractmethod
    def _converted(self, names: list[str], levels: Levels) -> dict[str, Any]: ...

    @abstractmethod
    def _written(self) -> pd.DataFrame: ...

    def _require(self, names: list[str]) -> None:
        for name in (name for name in names if name not in self._keys):
            known = f"{nearest(name, self.names)} Its columns are {listing(self.names, 12)}."
            raise DataError(f"The file has no column '{name}'.{known}")

    def _distinct_names(self) -> list[str]:
        """Name a blank V3, and number all bearers of a repeated name so that none passes for it."""
        lines = {key: str(tidy(cell)).splitlines() for key, cell in self._header.items()}
        taken = set(names := [" ".join(name) or f"V{key + 1}" for key, name in lines.items()])
        for name in [name for name, count in Counter(names).items() if count > 1]:
            free = (new for k in range(1, 2 * len(names)) if (new := f"{name}.{k}") not in taken)
            names = [next(free) if other == name else other for other in names]
            self.warnings.append(f"Several columns are named '{name}', so they were numbered.")
        return names


class Sheet(Table):
    """The cells of a text file or a workbook must show their own types.

    A column of `body` holds cells, or numbers whose cells `reread` gives by the columns' places.
    """

    def __init__(self, layout: Layout, body: pd.DataFrame, reread: Reread, options: ReadOptions):
        used = (k for k in body if layout.header[k].strip() or filled(body[k].unique()))
        super().__init__({k: layout.header[k] for k in used}, body.index, options)
        self.notes, self._body, self._reread = layout.notes, body, reread
        self._columns = dict[str, Column]()
        numbers = list(self._numbers()) if len(body) > 2 and options.footer != 0 else []
        if numbers and (total := find_total(body, numbers, self._labels())):
            self.rows, self._body, self._columns = body.index.drop(total), body.drop(total), {}
            self.warnings.append(f"Row {total}, a total, was left out. Set footer to 0 to keep it.")

    def _converted(self, names: list[str], levels: Levels) -> dict[str, Any]:
        worded = [self._keys[name] for name in {*levels, *self._options.text} & set(names)]
        if parsed := sorted(key for key in worded if self._body[key].dtype.kind in "if"):
            self._body[parsed] = self._reread(parsed).loc[self.rows]
        return {
            name: finished(column.to_numpy(copy=True), self._options.of(name))
            if (column := self._body[self._keys[name]]).dtype.kind in "if"
            else self._column(name).converted(levels.get(name, ()))
            for name in names
        }

    def _written(self) -> pd.DataFrame:
        return self._reread(list(self._header)).loc[self.rows]

    def _column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = Column(name, self._body[self._keys[name]], self._options.of(name))
        return self._columns[name]

    def _numbers(self) -> Iterator[Any]:
        """Yield the columns that hold numbers, asked for or not, with NaN for any other cell."""
        for name, key in self._keys.items():
            if (cells := self._body[key]).dtype.kind in "if":
                yield finished(cells.to_numpy(), self._options.of(name))
            elif any(map(is_number, filled(cells.head(50)))) and self._column(name).holds_numbers():
                yield self._column(name).floats[self._column(name).codes]

    def _labels(self) -> Iterator[Any]:
        """Yield the codes of the columns of text that repeats, which may label groups of rows."""
        for name, key in self._keys.items():
            first = self._body[key].head(1000)
            if first.dtype.kind == "O" and first.duplicated().mean() > 0.3:
                yield self._column(name).codes
