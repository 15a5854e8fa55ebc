"""A snapshot of the user's data, read column by column or in panels."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats, Mask
from linkfit.errors import DataError, listing, nearest
from linkfit.formula.columns import Column, Factor, as_factor, as_numbers
from linkfit.formula.convert import as_column, is_plain_numeric, is_scalar, repeated
from linkfit.formula.sources import Source, is_stack, source_of
from linkfit.formula.sweep import fingerprint, first_edited

_UNREAD, _FINITE, _HOLED = range(3)


class Run(NamedTuple):
    """Neighbouring numeric columns as one panel (`values[j]` is `names[j]`), or one factor."""

    names: tuple[str, ...]
    values: NDArray[Any] | Factor
    missing: Mask | None = None
    infinite: Mask | None = None

    @property
    def column(self) -> Column:
        return self.values if isinstance(self.values, Factor) else self.values[0]


def union(masks: Iterable[Mask | None]) -> Mask | None:
    """The rows in any of the masks, where None is no rows. The result may be one of them."""
    total = None
    for mask in masks:
        if mask is not None:
            total = mask if total is None else total | mask
    return total


def unknown_column(name: str, names: list[str]) -> str:
    """The message for a name that is not among the columns."""
    hint = nearest(name, names) or f" The columns are {listing(names, 10)}."
    return f"The data have no column '{name:.100}'.{hint}"


class Frame(ABC):
    """Named columns of equal length. What has been read is remembered."""

    def __init__(self, names: list[str], n: int) -> None:
        self.names, self.n = names, n
        self.memo: dict[Any, Any] = {}  # runs, factors and evaluated expressions

    @staticmethod
    def of(data: Any) -> "Frame":
        """A pandas or polars frame, an Arrow table, or a dict of columns."""
        return data if isinstance(data, Frame) else _Stored(source_of(data))

    @property
    @abstractmethod
    def index(self) -> Any:
        """The pandas index, or None."""

    @abstractmethod
    def verify(self) -> None:
        """Raise a DataError if an array that was read in place has since been edited."""

    @abstractmethod
    def row_label(self, i: int) -> str:
        """A row as the user knows it, such as "row 7": by its index label, else from 0."""

    @abstractmethod
    def _read(self, names: tuple[str, ...]) -> Iterator[Run]: ...

    @cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    def __contains__(self, name: object) -> bool:
        return name in self.positions

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "memo": {}}

    def runs(self, names: tuple[str, ...]) -> list[Run]:
        """The named columns, in order, in as few panels as need no copying."""
        found = self.memo.get(names)
        if found is None:
            found = self.memo[names] = list(self._read(names))
        return found

    def column(self, name: str) -> Column:
        """Numbers in their own type, NaN where missing, or a factor. Do not write to it."""
        return self.runs((name,))[0].column

    def numbers(self, name: str) -> Floats:
        """A column in float64. Do not write to it."""
        return as_numbers(self.column(name), name, self.row_label)

    def factor(self, name: str) -> Factor:
        """Any column as a factor."""
        key = (Factor, name)
        if key not in self.memo:
            self.memo[key] = as_factor(self.column(name))
        return self.memo[key]

    def assign(self, columns: Mapping[str, Any]) -> "Frame":
        """This frame with some columns replaced or added, each a scalar, an array or a factor."""
        return _Assigned(self, columns)

    def take(self, index: Any) -> "Frame":
        """Some rows, by positions, a mask or a slice."""
        return _Taken(self, index)


def _inspected(names: tuple[str, ...], values: NDArray[Any] | Factor) -> Run:
    """A run with its missing and infinite rows found."""
    if isinstance(values, Factor):
        codes = values.codes
        holed = len(codes) and (codes[0] if codes.strides == (0,) else codes.min()) < 0
        return Run(names, values, codes < 0 if holed else None)
    if values.dtype.kind != "f":
        return Run(names, values)
    finite = np.isfinite(values[:, :1] if values.strides[1] == 0 else values)
    if finite.all():
        return Run(names, values)
    return _with_holes(names, values, np.flatnonzero(~finite.all(axis=1)))


def _with_holes(names: tuple[str, ...], panel: NDArray[Any], holed: Iterable[Any]) -> Run:
    missing, infinite = np.zeros((2, panel.shape[1]), bool)
    for j in holed:
        missing |= np.isnan(panel[j])
        infinite |= np.isinf(panel[j])
    return Run(names, panel, *(mask if mask.any() else None for mask in (missing, infinite)))


def _as_run(column: Column) -> NDArray[Any] | Factor:
    return column if isinstance(column, Factor) else column[None]


class _Stored(Frame):
    def __init__(self, source: Source) -> None:
        super().__init__(source.names, source.n)
        self._source = source
        self._converted: dict[int, NDArray[Any] | Factor] = {}  # by position
        self._states: dict[Any, bytearray] = {}  # what the sweep found in each row of a stack
        self._prints: list[tuple[tuple[str, ...], Floats]] = []

    @property
    def index(self) -> Any:
        return self._source.labels

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_source": self._source._replace(anchor=None)}

    def row_label(self, i: int) -> str:
        return f"row {i if self.index is None else self.index[i : i + 1].tolist()[0]}"

    def verify(self) -> None:
        for names, before in list(self._prints):
            _, _, values = self._fetch(self.positions[names[0]], len(names))
            panel = values.codes[None] if isinstance(values, Factor) else values
            if (edited := first_edited(panel, before)) is not None:
                raise DataError(
                    f"Column '{names[edited]}' was edited or reordered in place after the fit, "
                    "which reads large data where they lie. Fit again, or fit to a copy."
                )

    def _read(self, names: tuple[str, ...]) -> Iterator[Run]:
        positions = self._locate(names)
        homes, rows, blocks = self._source.homes, self._source.rows, self._source.blocks
        start, count = 0, len(names)
        while start < count:
            first, stop = positions[start], start + 1
            home, shift = homes[first], rows[first] - start
            if is_plain_numeric(blocks[home]):
                while stop < count and homes[at := positions[stop]] == home:
                    if rows[at] != shift + stop:
                        break
                    stop += 1
            yield self._swept(names[start:stop], *self._fetch(first, stop - start))
            start = stop

    def _locate(self, names: tuple[str, ...]) -> list[int]:
        if len(self.positions) < len(self.names):
            counts = Counter(self.names)
            if twice := [name for name in names if counts[name] > 1]:
                raise DataError(
                    f"The data have duplicate columns named {listing(dict.fromkeys(twice))}. "
                    "Rename or drop the extra ones."
                )
        try:
            return list(map(self.positions.__getitem__, names))
        except KeyError as error:
            raise DataError(unknown_column(str(error.args[0]), self.names)) from None

    def _fetch(self, position: int, width: int) -> tuple[Any, int, NDArray[Any] | Factor]:
        """A key for the stack that holds some columns, their first row in it, and their values."""
        home, row = self._source.homes[position], self._source.rows[position]
        block = self._source.blocks[home]
        if is_plain_numeric(block) and block.ndim == 2:
            return home, row, block[row : row + width]
        if position not in self._converted:
            column = as_column(block[row] if is_stack(block) else block, self.names[position])
            self._converted[position] = _as_run(column)
        return (position,), 0, self._converted[position]

    def _swept(
        self, names: tuple[str, ...], stack: Any, row: int, values: NDArray[Any] | Factor
    ) -> Run:
        if self._source.copied:
            return _inspected(names, values)
        if stack not in self._states:
            size = len(self._source.blocks[stack]) if isinstance(stack, int) else 1
            self._states[stack] = bytearray(size)
        states, span = self._states[stack], slice(row, row + len(names))
        if _UNREAD in states[span]:
            sums, holed = fingerprint(values.codes[None] if isinstance(values, Factor) else values)
            self._prints.append((names, sums))
            states[span] = (holed + np.uint8(_FINITE)).tobytes()
        if isinstance(values, Factor):
            return _inspected(names, values)
        if _HOLED not in states[span]:
            return Run(names, values)
        return _with_holes(names, values, (j for j, s in enumerate(states[span]) if s == _HOLED))


class _Derived(Frame):
    def __init__(self, parent: Frame, names: list[str], n: int) -> None:
        super().__init__(names, n)
        self._parent = parent

    def verify(self) -> None:
        self._parent.verify()


class _Assigned(_Derived):
    def __init__(self, parent: Frame, columns: Mapping[str, Any]) -> None:
        added = [name for name in columns if name not in parent]
        super().__init__(parent, parent.names + added, parent.n)
        self._columns: dict[str, Column] = {}
        for name, given in columns.items():
            column = repeated(given, self.n, name) if is_scalar(given) else as_column(given, name)
            if len(column) != self.n:
                raise DataError(
                    f"'{name}' has {len(column):,} values, but the data have {self.n:,} rows. "
                    "Give one value, or one per row."
                )
            self._columns[name] = column

    @property
    def index(self) -> Any:
        return self._parent.index

    def row_label(self, i: int) -> str:
        return self._parent.row_label(i)

    def factor(self, name: str) -> Factor:
        return super().factor(name) if name in self._columns else self._parent.factor(name)

    def _read(self, names: tuple[str, ...]) -> Iterator[Run]:
        for assigned, group in groupby(names, self._columns.__contains__):
            if assigned:
                yield from (_inspected((name,), _as_run(self._columns[name])) for name in group)
            else:
                yield from self._parent.runs(tuple(group))


class _Taken(_Derived):
    def __init__(self, parent: Frame, index: Any) -> None:
        if isinstance(index, slice):
            n = len(range(parent.n)[index])
        else:
            index = np.array(index)
            index = np.flatnonzero(index) if index.dtype == bool else index.astype(np.intp)
            n = len(index)
        super().__init__(parent, parent.names, n)
        self._rows = index

    @property
    def index(self) -> Any:
        return None if self._parent.index is None else self._parent.index[self._rows]

    def row_label(self, i: int) -> str:
        rows = self._rows
        return self._parent.row_label(
            (range(self._parent.n)[rows] if isinstance(rows, slice) else rows)[i]
        )

    def _read(self, names: tuple[str, ...]) -> Iterator[Run]:
        rows = self._rows
        for run in self._parent.runs(names):
            values = run.values
            masks = (None if mask is None else mask[rows] for mask in (run.missing, run.infinite))
            yield Run(
                run.names,
                values.take(rows) if isinstance(values, Factor) else values[:, rows],
                *(mask if mask is not None and mask.any() else None for mask in masks),
            )
