"""A source finds the columns of a pandas frame, a dict or another library's table in memory."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import as_strided

from linkfit.errors import DataError
from linkfit.frames.convert import is_plain_numeric, is_plain_type, is_scalar, repeated

SMALL_CELLS = 1 << 19  # Data are copied up to this size, which is 4 MB of float64.
_FEW_COLUMNS = 8  # pandas hands over this many columns faster one by one than as a frame.
_FIRST_RANGE = 64  # Asking whether this many columns are one array costs no more than for two.


@dataclass(frozen=True, eq=False)
class ColumnSource(ABC):
    """These are the user's columns. Unless they were `copied`, their owner may still edit them."""

    names: list[str]
    n: int
    labels: Any  # This is the pandas index, or None.
    copied: bool

    @abstractmethod
    def column(self, position: int) -> Any:
        """Return a column as its own library holds it."""

    @abstractmethod
    def only(self, positions: list[int]) -> "ColumnSource":
        """Keep these columns, with no reference to the others."""

    def blocks(self, start: int, stop: int) -> Iterator[Any]:
        """Yield a range of columns. Plain numbers come as matrices, with a row for each column."""
        for kind, group in groupby(map(self.column, range(start, stop)), _plain_type):
            if kind is None:
                yield from group
            elif self.copied:
                yield np.array(list(group))
            else:
                yield from _views(list(group))


@dataclass(frozen=True, eq=False)
class _Columns(ColumnSource):
    columns: list[Any]

    def column(self, position: int) -> Any:
        return self.columns[position]

    def only(self, positions: list[int]) -> ColumnSource:
        names, columns = ([whole[j] for j in positions] for whole in (self.names, self.columns))
        return _Columns(names, self.n, self.labels, self.copied, columns)


@dataclass(frozen=True, eq=False)
class _Pandas(ColumnSource):
    """A Series costs ten microseconds, so a wide frame is asked for whole ranges of columns."""

    # This is our own frame, so that pandas copies on the user's writes. Its columns are numbered.
    data: pd.DataFrame

    def column(self, position: int) -> Any:
        return _values(self.data[position])

    def only(self, positions: list[int]) -> ColumnSource:
        some = self.data.take(positions, axis=1)
        some.columns, some.attrs = pd.RangeIndex(len(positions)), {}
        return _Pandas([self.names[j] for j in positions], self.n, self.labels, self.copied, some)

    def blocks(self, start: int, stop: int) -> Iterator[Any]:
        if stop - start <= _FEW_COLUMNS:
            yield from super().blocks(start, stop)
            return
        for kind, group in groupby(self._plain_types[start:stop]):
            end = start + len(list(group))
            if kind is None or end - start <= _FEW_COLUMNS:
                yield from super().blocks(start, end)
            elif self.copied:
                yield self.data.take(np.arange(start, end), axis=1).to_numpy().T
            else:
                yield from self._views(start, end)
            start = end

    @cached_property
    def _plain_types(self) -> list[str | None]:
        dtypes = self.data.dtypes.tolist()
        distinct = dict(zip(map(id, dtypes), dtypes, strict=True))  # Hashing a categorical is slow.
        codes = {key: kind.char for key, kind in distinct.items() if is_plain_type(kind)}
        return list(map(codes.get, map(id, dtypes)))

    @cached_property
    def _first_row(self) -> pd.DataFrame:
        return self.data.iloc[:1]

    def _views(self, start: int, stop: int) -> Iterator[Any]:
        """Yield columns of one type, in the longest ranges that pandas gives without a copy."""
        while start < stop:
            first = self.column(start)
            is_alone = getattr(first.base, "size", 0) <= first.size
            end = start + 1 if is_alone else self._end_of_view(first, start, stop)
            yield self.data.iloc[:, start:end].to_numpy().T if end > start + 1 else first[None]
            start = end

    def _end_of_view(self, first: Any, start: int, stop: int) -> int:
        def is_copy(end: int) -> bool:
            return not np.may_share_memory(self._first_row.iloc[:, start:end].to_numpy(), first)

        if start + 1 == stop or self.column(start + 1).base is not first.base:
            return start + 1
        known = start + 1
        while known < stop:  # The range doubles, so that a short one is cheap to find.
            end = min(max(2 * known - start, start + _FIRST_RANGE), stop)
            if is_copy(end):
                return known + bisect_left(range(known + 1, end), True, key=is_copy)
            known = end
        return stop


def _plain_type(column: Any) -> str | None:
    return column.dtype.char if is_plain_numeric(column) else None


def _views(columns: list[Any]) -> Iterator[Any]:
    """Yield the columns as matrices, each the longest run of evenly spaced views of one array."""
    start = 0
    while start < len(columns):
        first, width, step = columns[start], 1, 0
        while first.base is not None and start + width < len(columns):
            other = columns[start + width]
            if other.base is not first.base or other.strides != first.strides:
                break
            distance = other.ctypes.data - first.ctypes.data
            if width > 1 and distance != width * step:
                break
            width, step = width + 1, distance // width
        if width == 1:
            yield first[None]
        else:
            yield as_strided(first, (width, len(first)), (step, *first.strides), writeable=False)
        start += width


def source_of(data: Any) -> ColumnSource:
    if isinstance(data, pd.DataFrame):
        source = _from_pandas(data)
    elif isinstance(data, Mapping):
        source = _from_mapping(data)
    elif isinstance(data, pd.Series):
        source = _from_row(data)
    else:
        source = _from_other_library(data)
    if not source.names or not source.n:
        lacking = "rows" if source.names else "columns"
        raise DataError(f"The data are empty: they have no {lacking}. Check how they were made.")
    return source


def _from_pandas(data: pd.DataFrame) -> ColumnSource:
    names, n = list(map(str, np.asarray(data.columns).tolist())), len(data)
    small = n * len(names) <= SMALL_CELLS
    if small and len(names) <= _FEW_COLUMNS:
        return _Columns(names, n, data.index, True, [_values(c).copy() for _, c in data.items()])
    own = data.copy(deep=small)
    own.columns = pd.RangeIndex(len(names))
    return _Pandas(names, n, data.index, small, own)


def _values(series: pd.Series) -> Any:
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def _from_row(row: pd.Series) -> ColumnSource:
    """Read a Series as one row of a frame, as `frame.iloc[0]` gives it."""
    if (
        row.index.inferred_type not in ("string", "mixed", "mixed-integer")
        or not row.index.is_unique
    ):
        raise DataError(
            "A Series is read as one row, so its index must hold the columns' names, once each. "
            "If it is a column, pass series.to_frame()."
        )
    return _from_mapping(dict(row.items()))


def _from_mapping(data: Mapping[Any, Any]) -> ColumnSource:
    names = list(map(str, data))
    columns = [_held(name, values) for name, values in zip(names, data.values(), strict=True)]
    n = _common_length(names, columns)
    small = n * len(names) <= SMALL_CELLS
    kept = [_snapshot(name, column, n, small) for name, column in zip(names, columns, strict=True)]
    return _Columns(names, n, _common_index(names, columns), small, kept)


def _snapshot(name: str, column: Any, n: int, small: bool) -> Any:
    if is_scalar(column):
        return repeated(column, n, name)
    if isinstance(column, pd.Series):
        return column.copy(deep=small)
    return column.copy() if small and hasattr(column, "copy") else column


def _held(name: str, values: Any) -> Any:
    if getattr(values, "ndim", 1) > 1:
        raise DataError(
            f"'{name}' has shape {values.shape}, but a column has one dimension. "
            "Give each column its own name."
        )
    if isinstance(values, np.ndarray) and values.ndim == 0:
        return values[()]
    return tuple(values) if isinstance(values, list) else values


def _common_length(names: list[str], columns: list[Any]) -> int:
    lengths = {len(c): name for name, c in zip(names, columns, strict=True) if not is_scalar(c)}
    if len(lengths) > 1:
        (n, name), (m, other), *_ = lengths.items()
        raise DataError(
            f"The columns differ in length: '{name}' has {n:,} rows and '{other}' has {m:,}. "
            "Give every column one value per row."
        )
    return next(iter(lengths), 1)


def _common_index(names: list[str], columns: list[Any]) -> Any:
    series = [(n, c) for n, c in zip(names, columns, strict=True) if isinstance(c, pd.Series)]
    for name, column in series[1:]:
        if not column.index.equals(series[0][1].index):
            raise DataError(
                f"'{series[0][0]}' and '{name}' have different indexes, so their rows may not "
                "match. Align them with pandas.DataFrame(data)."
            )
    return series[0][1].index if series else None


def _from_other_library(data: Any) -> ColumnSource:
    import narwhals as nw

    try:
        table = nw.from_native(data, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"Two columns have the same name; rename one. {error}") from error
    if not isinstance(table, nw.DataFrame):
        remedy = " Call .collect() on it first." if hasattr(data, "collect") else ""
        if hasattr(data, "dask"):
            raise DataError("This needs the rows in memory, not in Dask. Call .compute() first.")
        raise DataError(
            "data must be a pandas or polars frame, an Arrow table or a dict of columns, "
            f"not {type(data).__name__}.{remedy}"
            + (" Read a file with linkfit.read(path)." if isinstance(data, str) else "")
        )
    # The table may wrap NumPy memory that its owner can still edit, so it counts as referenced.
    columns = [column.to_native() for column in table.iter_columns()]
    return _Columns(list(table.columns), len(table), None, False, columns)
