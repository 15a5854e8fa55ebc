"""A frame is a snapshot of the user's data, read by column or in blocks of columns."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import compress, count, groupby
from operator import sub
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkfit.arrays import Floats, Mask
from linkfit.errors import DataError, listing, nearest
from linkfit.frames.columns import Column, Factor, as_factor, as_numbers
from linkfit.frames.convert import (
    as_column,
    exact_factor,
    is_plain_numeric,
    is_scalar,
    repeated,
    without_spare_categories,
)
from linkfit.frames.fingerprint import fingerprint, first_edited
from linkfit.frames.sources import ColumnSource, source_of

_UNREAD, _FINITE, _NONFINITE = range(3)


class Run(NamedTuple):
    """A run is one factor, or neighbouring numeric columns with `names[j]` in `values[j]`."""

    names: tuple[str, ...]
    values: NDArray[Any] | Factor
    missing: Mask | None = None
    infinite: Mask | None = None

    @property
    def column(self) -> Column:
        return self.values if isinstance(self.values, Factor) else self.values[0]


def union(masks: Iterable[Mask | None]) -> Mask | None:
    """Mark the rows in any of the masks, where None is no rows. The result may be one of them."""
    total = None
    for mask in masks:
        if mask is not None:
            total = mask if total is None else total | mask
    return total


def unknown_column(name: str, names: list[str]) -> str:
    """Write the message for a name that is not among the columns."""
    hint = nearest(name, names) or f" The columns are {listing(names, 10)}."
    return f"The data have no column '{name:.100}'.{hint}"


class Frame(ABC):
    """A frame has named columns of equal length, and caches what has been read."""

    def __init__(self, names: list[str], n: int) -> None:
        self.names, self.n = names, n
        self.memo: dict[Any, Any] = {}  # It caches runs, factors and evaluated expressions.

    @staticmethod
    def of(data: Any) -> "Frame":
        """Wrap a pandas or polars frame, an Arrow table, or a dict of columns."""
        return data if isinstance(data, Frame) else _Stored(source_of(data))

    @staticmethod
    def of_new(data: Any) -> "Frame":
        """Wrap rows from which no levels will be learned, so that unused ones need no reading."""
        return data if isinstance(data, Frame) else _New(source_of(data))

    @property
    @abstractmethod
    def index(self) -> Any:
        """Return the pandas index, or None."""

    @abstractmethod
    def verify(self) -> None:
        """Raise a DataError if an array that was read in place has since been edited."""

    @abstractmethod
    def row_label(self, i: int) -> str:
        """Name a row as the user knows it, such as "row 7": by its index label, else from 0."""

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
        """Return the named columns, in order, in as few runs as need no copying."""
        found = self.memo.get(names)
        if found is None:
            found = self.memo[names] = list(self._read(names))
        return found

    def column(self, name: str) -> Column:
        """Return a factor, or numbers of their own type with NaN if missing. Do not write to it."""
        return self.runs((name,))[0].column

    def numbers(self, name: str) -> Floats:
        """Return a column in float64. Do not write to it."""
        return as_numbers(self.column(name), name, self.row_label)

    def factor(self, name: str) -> Factor:
        """Return any column as a factor, in which long integers and decimals keep their digits."""
        key = (Factor, name)
        if key not in self.memo:
            exact = self.exact_factor(name)
            self.memo[key] = as_factor(self.column(name)) if exact is None else exact
        return self.memo[key]

    def exact_factor(self, name: str) -> Factor | None:
        """Return the factor of a column whose numbers `column` may have rounded, or else None."""
        return None

    def assign(self, columns: Mapping[str, Any]) -> "Frame":
        """Return this frame with columns replaced or added, each a scalar, array or factor."""
        return _Assigned(self, columns)

    def take(self, index: Any) -> "Frame":
        """Select some rows, by positions, a mask or a slice."""
        return _Taken(self, index)

    def only(self, names: Collection[str]) -> "Frame":
        """Return a frame with these columns and no others, for a pickle to hold."""
        return self

    def without_labels(self) -> "Frame":
        """Return this frame with rows named by position, since a label may identify a person."""
        return _Unlabelled(self)


def grouping(frame: Frame, name: str, values: Any = None) -> Factor:
    """Group a frame's rows by a column, or by `values`, of which there is one per row."""
    return (frame if values is None else frame.assign({name: values})).factor(name)


def _inspected(names: tuple[str, ...], values: NDArray[Any] | Factor) -> Run:
    """Make a run, and find its missing and infinite rows."""
    if isinstance(values, Factor):
        codes = values.codes
        any_missing = len(codes) and (codes[0] if codes.strides == (0,) else codes.min()) < 0
        return Run(names, values, codes < 0 if any_missing else None)
    if values.dtype.kind != "f":
        return Run(names, values)
    finite = np.isfinite(values[:, :1] if values.strides[1] == 0 else values)
    if finite.all():
        return Run(names, values)
    return _with_masks(names, values, np.flatnonzero(~finite.all(axis=1)))


def _with_masks(names: tuple[str, ...], matrix: NDArray[Any], nonfinite: Iterable[Any]) -> Run:
    missing, infinite = np.zeros((2, matrix.shape[1]), bool)
    for j in nonfinite:
        missing |= np.isnan(matrix[j])
        infinite |= np.isinf(matrix[j])
    return Run(names, matrix, *(mask if mask.any() else None for mask in (missing, infinite)))


def _as_run(column: Column) -> NDArray[Any] | Factor:
    return column if isinstance(column, Factor) else column[None]


class _Stored(Frame):
    def __init__(self, source: ColumnSource, lacking: Collection[str] = ()) -> None:
        super().__init__(source.names, source.n)
        self._source = source
        self._lacking = lacking  # A pickle left these columns out.
        self._converted: dict[int, NDArray[Any] | Factor] = {}  # The keys are positions.
        # Each says whether a column is unread, all finite or not.
        self._states = bytearray(len(self.names))
        self._fingerprints: list[tuple[tuple[str, ...], Floats]] = []

    @property
    def index(self) -> Any:
        return self._source.labels

    def row_label(self, i: int) -> str:
        return f"row {i if self.index is None else self.index[i : i + 1].tolist()[0]}"

    def exact_factor(self, name: str) -> Factor | None:
        key, column = (exact_factor, name), self.column(name)
        was_converted = not isinstance(column, Factor) and self.positions[name] in self._converted
        if was_converted and key not in self.memo:
            self.memo[key] = exact_factor(self._source.column(self.positions[name]), column)
        return self.memo.get(key)

    def only(self, names: Collection[str]) -> Frame:
        positions = [j for j, name in enumerate(self.names) if name in names]
        lacking = {*self._lacking, *self.names}.difference(names)
        frame = _Stored(self._source.only(positions), lacking)
        for checked, sums in list(self._fingerprints):
            kept = [name in names for name in checked]
            frame._fingerprints.append((tuple(compress(checked, kept)), sums[kept]))
        return frame

    def verify(self) -> None:
        for checked, before in list(self._fingerprints):
            for at, names, values in self._fetch(checked):
                sums = before[at : at + len(names)]
                if (edited := first_edited(_as_matrix(values), sums)) is not None:
                    raise DataError(
                        f"Column '{names[edited]}' was edited or reordered in place after the fit, "
                        "which reads large data where they lie. Fit again, or fit to a copy."
                    )

    def _read(self, names: tuple[str, ...]) -> Iterator[Run]:
        inspect = _inspected if self._source.copied else self._fingerprinted
        return (inspect(some, values) for _, some, values in self._fetch(names))

    def _fetch(
        self, names: tuple[str, ...]
    ) -> Iterator[tuple[int, tuple[str, ...], NDArray[Any] | Factor]]:
        """Yield each run's place among the names, its own names, and its values."""
        positions, at = self._locate(names), 0
        if len(names) == 1 and positions[0] in self._converted:
            yield 0, names, self._converted[positions[0]]
            return
        # Among neighbouring columns, the position less the count so far is constant.
        for shift, neighbours in groupby(map(sub, positions, count())):
            for block in self._source.blocks(at + shift, at + shift + len(list(neighbours))):
                values = block if is_plain_numeric(block) else self._convert(positions[at], block)
                width = 1 if isinstance(values, Factor) else len(values)
                yield at, names[at : at + width], values
                at += width

    def _convert(self, position: int, values: Any) -> NDArray[Any] | Factor:
        if position not in self._converted:
            self._converted[position] = _as_run(as_column(values, self.names[position]))
        return self._converted[position]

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
            if (name := str(error.args[0])) in self._lacking:
                raise DataError(
                    f"'{name}' was left out when the fit was pickled, because the model does not "
                    "use it. Fit again, or pass its values to a keyword that takes them."
                ) from None
            raise DataError(unknown_column(name, self.names)) from None

    def _fingerprinted(self, names: tuple[str, ...], values: NDArray[Any] | Factor) -> Run:
        first = self.positions[names[0]]
        states, span = self._states, slice(first, first + len(names))
        if _UNREAD in states[span]:
            sums, nonfinite = fingerprint(_as_matrix(values))
            self._fingerprints.append((names, sums))
            states[span] = (nonfinite + np.uint8(_FINITE)).tobytes()
        if isinstance(values, Factor):
            return _inspected(names, values)
        if _NONFINITE not in states[span]:
            return Run(names, values)
        return _with_masks(
            names, values, (j for j, s in enumerate(states[span]) if s == _NONFINITE)
        )


class _New(_Stored):
    def _convert(self, position: int, values: Any) -> NDArray[Any] | Factor:
        return super()._convert(position, without_spare_categories(values))


def _as_matrix(values: NDArray[Any] | Factor) -> NDArray[Any]:
    return values.codes[None] if isinstance(values, Factor) else values


class Derived(Frame):
    """A derived frame reads another. By default it has the same rows and columns."""

    def __init__(self, parent: Frame, names: list[str] | None = None, n: int | None = None) -> None:
        super().__init__(parent.names if names is None else names, parent.n if n is None else n)
        self._parent = parent

    @property
    def index(self) -> Any:
        return self._parent.index

    def verify(self) -> None:
        self._parent.verify()

    def row_label(self, i: int) -> str:
        return self._parent.row_label(i)

    def exact_factor(self, name: str) -> Factor | None:
        return self._parent.exact_factor(name)

    def _read(self, names: tuple[str, ...]) -> Iterator[Run]:
        return iter(self._parent.runs(names))


class _Unlabelled(Derived):
    @property
    def index(self) -> None:
        return None

    def row_label(self, i: int) -> str:
        return f"position {i}"


class _Assigned(Derived):
    def __init__(self, parent: Frame, columns: Mapping[str, Any]) -> None:
        super().__init__(parent, parent.names + [name for name in columns if name not in parent])
        self._given = dict(columns)
        self._columns: dict[str, Column] = {}
        for name, given in columns.items():
            column = repeated(given, self.n, name) if is_scalar(given) else as_column(given, name)
            if len(column) != self.n:
                raise DataError(
                    f"'{name}' has {len(column):,} values, but the data have {self.n:,} rows. "
                    "Give one value, or one per row."
                )
            if isinstance(given, pd.Series) and self.index is not None:
                require_same_order(name, given.index, self.index)
            self._columns[name] = column

    def factor(self, name: str) -> Factor:
        return super().factor(name) if name in self._columns else self._parent.factor(name)

    def exact_factor(self, name: str) -> Factor | None:
        if name not in self._columns:
            return self._parent.exact_factor(name)
        given = self._given[name]
        return None if is_scalar(given) else exact_factor(given, self._columns[name])

    def only(self, names: Collection[str]) -> Frame:
        own = {name: column for name, column in self._columns.items() if name in names}
        return _Assigned(self._parent.only(names), own)

    def _read(self, names: tuple[str, ...]) -> Iterator[Run]:
        for assigned, group in groupby(names, self._columns.__contains__):
            if assigned:
                yield from (_inspected((name,), _as_run(self._columns[name])) for name in group)
            else:
                yield from self._parent.runs(tuple(group))


def require_same_order(name: str, theirs: pd.Index, ours: pd.Index) -> None:
    """A Series goes with the rows by position, so its labels must not suggest another match."""
    if not ours.equals(theirs) and ours.isin(theirs).all():
        raise DataError(
            f"The Series given for '{name}' has the data's row labels in another order, so it "
            "could be matched by label or by position. Pass .loc[data.index] for the first or "
            ".to_numpy() for the second."
        )


class _Taken(Derived):
    def __init__(self, parent: Frame, index: Any) -> None:
        if isinstance(index, slice):
            n = len(range(parent.n)[index])
        else:
            index = np.array(index)
            index = np.flatnonzero(index) if index.dtype == bool else index.astype(np.intp)
            n = len(index)
        super().__init__(parent, n=n)
        self._rows = index

    @property
    def index(self) -> Any:
        return None if self._parent.index is None else self._parent.index[self._rows]

    def row_label(self, i: int) -> str:
        rows = self._rows
        return self._parent.row_label(
            (range(self._parent.n)[rows] if isinstance(rows, slice) else rows)[i]
        )

    def exact_factor(self, name: str) -> Factor | None:
        exact = self._parent.exact_factor(name)
        return None if exact is None else exact.take(self._rows)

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
