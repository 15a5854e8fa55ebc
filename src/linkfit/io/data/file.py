"""An opened file gives its names at once, and converts a column only when it is asked for."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from linkfit.arrays import as_list
from linkfit.errors import DataError, LinkfitError
from linkfit.frames.frame import unknown_column
from linkfit.io.data.cells import filled, tidy
from linkfit.io.data.columns import Column, finished
from linkfit.io.data.layout import Layout
from linkfit.io.data.numerals import is_number
from linkfit.io.data.options import Names, ReadOptions
from linkfit.io.data.totals import find_total

Levels = Mapping[str, Collection[object]]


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


class DataFile(ABC):
    """`rows` are the rows' numbers in the file, and `notes` say what was assumed or left out."""

    def __init__(self, header: dict[Any, str], rows: pd.Index, options: ReadOptions) -> None:
        """`header` has the cell above each column, under the key by which the column is stored."""
        self.rows, self.notes, self.warnings = rows, list[str](), list[str]()
        self._header, self._options = header, options
        lines = {key: str(tidy(cell)).splitlines() for key, cell in header.items()}
        taken = set(names := [" ".join(name) or f"V{key + 1}" for key, name in lines.items()])
        # All bearers of a repeated name are numbered, so that none passes for it.
        for name in [name for name, count in Counter(names).items() if count > 1]:
            free = (new for k in range(1, 2 * len(names)) if (new := f"{name}.{k}") not in taken)
            names = [next(free) if other == name else other for other in names]
            self.warnings.append(f"Several columns are named '{name}', so they were numbered.")
        self.names, self._keys = names, dict(zip(names, header, strict=True))
        self._find([*options.text, *options.numeric, *options.missing_in])

    def __len__(self) -> int:
        return len(self.rows)

    def frame(self, columns: Names | None = None, levels: Levels | None = None) -> pd.DataFrame:
        """Convert the named columns. One that has text among a model's `levels` is read as text."""
        keys = self._keys if columns is None else self._find(columns)
        worded = {k: v for k, v in (levels or {}).items() if any(isinstance(x, str) for x in v)}
        return pd.DataFrame(self._converted(keys, worded), pd.RangeIndex(len(self)), copy=False)

    def cells(self) -> pd.DataFrame:
        """Return every cell as text, under the file's own header, row for row with `frame`."""
        written = self._written(list(self._header)).loc[self.rows]
        return written.set_axis(list(self._header.values()), axis=1).reset_index(drop=True)

    @abstractmethod
    def _converted(self, keys: dict[str, Any], levels: Levels) -> dict[str, Any]: ...

    @abstractmethod
    def _written(self, keys: list[Any]) -> pd.DataFrame: ...

    def _find(self, names: Names) -> dict[str, Any]:
        try:
            return {name: self._keys[name] for name in map(str, as_list(names))}
        except KeyError as error:
            raise DataError(unknown_column(error.args[0], self.names)) from None


class Sheet(DataFile):
    """In text files and workbooks, a column of `body` holds cells to convert, or plain numbers."""

    def __init__(self, layout: Layout, body: pd.DataFrame, options: ReadOptions) -> None:
        used = (k for k in body if layout.header[k].strip() or filled(body[k].unique()))
        super().__init__({k: layout.header[k] for k in used}, body.index, options)
        self.notes, self._body, self._columns = layout.notes, body, dict[str, Column]()
        numbers = list(self._numbers()) if len(body) > 2 and options.footer != 0 else []
        if numbers and (total := find_total(body, numbers)):
            self.rows, self._body, self._columns = body.index.drop(total), body.drop(total), {}
            self.warnings.append(f"Row {total}, a total, was left out. Set footer to 0 to keep it.")

    def _converted(self, keys: dict[str, Any], levels: Levels) -> dict[str, Any]:
        worded = [keys[name] for name in {*levels, *self._options.text} & {*keys}]
        if parsed := sorted(key for key in worded if self._body[key].dtype.kind in "if"):
            self._body[parsed] = self._written(parsed).loc[self.rows]
        return {
            name: finished(self._body[key].to_numpy(copy=True), self._options.of(name))
            if self._body[key].dtype.kind in "if"
            else self._column(name).converted(levels.get(name, ()))
            for name, key in keys.items()
        }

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
