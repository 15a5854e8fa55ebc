"""Where the columns of a pandas frame, a dict or another library's table lie in memory."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import as_strided

from linkfit.errors import DataError
from linkfit.formula.convert import is_plain_numeric, is_scalar, repeated

SMALL_CELLS = 1 << 19  # 4 MB of float64: up to here the data are copied


class Source(NamedTuple):
    """Column j is row `rows[j]` of `blocks[homes[j]]` if that is a stack, else the block itself."""

    names: list[str]
    n: int
    labels: Any
    blocks: list[Any]
    homes: list[int]
    rows: list[int]
    copied: bool
    anchor: Any = None  # while it lives, copy-on-write pandas copies before it edits


def is_stack(block: Any) -> bool:
    return getattr(block, "ndim", 1) == 2


def source_of(data: Any) -> Source:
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


def _from_pandas(data: Any) -> Source:
    names = list(map(str, np.asarray(data.columns).tolist()))
    small = len(data) * len(names) <= SMALL_CELLS
    anchor = None if small else data.copy(deep=False)
    # The public route builds a Series per column, which costs more than a small fit.
    manager: Any = getattr(data, "_mgr", None)
    if hasattr(manager, "blklocs"):
        blocks = [block.values for block in manager.blocks]
        homes, rows = manager.blknos.tolist(), manager.blklocs.tolist()
    else:
        blocks = [column.array for _, column in data.items()]
        homes, rows = list(range(len(names))), [0] * len(names)
    if small:
        blocks = [block.copy() for block in blocks]
    return Source(names, len(data), data.index, blocks, homes, rows, small, anchor)


def _from_row(row: pd.Series) -> Source:
    """One row of a frame, as `frame.iloc[0]` gives it."""
    if (
        row.index.inferred_type not in ("string", "mixed", "mixed-integer")
        or not row.index.is_unique
    ):
        raise DataError(
            "A Series is read as one row, so its index must hold the columns' names, once each. "
            "If it is a column, pass series.to_frame()."
        )
    return _from_mapping(dict(row.items()))


def _from_mapping(data: Mapping[Any, Any]) -> Source:
    names = list(map(str, data))
    columns = [_held(name, values) for name, values in zip(names, data.values(), strict=True)]
    n = _common_length(names, columns)
    small = n * len(names) <= SMALL_CELLS
    index = _common_index(names, columns)
    blocks: list[Any] = []
    homes: list[int] = []
    rows: list[int] = []
    while (start := len(homes)) < len(names):
        block, width = _stacked(columns, start)
        if is_scalar(block):
            block = repeated(block, n, names[start])
        elif isinstance(block, pd.Series):
            block = block.copy(deep=small)
        elif small and hasattr(block, "copy"):
            block = block.copy()
        homes += [len(blocks)] * width
        rows += range(width)
        blocks.append(block)
    return Source(names, n, index, blocks, homes, rows, small)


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


def _stacked(columns: list[Any], start: int) -> tuple[Any, int]:
    """The longest run of evenly spaced views of one array as a stack, and its width."""
    first = columns[start]
    if not is_plain_numeric(first):
        return first, 1
    width, step = 1, 0
    while first.base is not None and start + width < len(columns):
        other = columns[start + width]
        alike = is_plain_numeric(other) and other.base is first.base
        if not alike or (other.dtype, other.strides) != (first.dtype, first.strides):
            break
        distance = other.ctypes.data - first.ctypes.data
        if width > 1 and distance != width * step:
            break
        width, step = width + 1, distance // width
    if width == 1:
        return first[None], 1
    return as_strided(first, (width, len(first)), (step, *first.strides), writeable=False), width


def _from_other_library(data: Any) -> Source:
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
    names, blocks = table.columns, [column.to_native() for column in table.iter_columns()]
    homes = list(range(len(names)))
    return Source(list(names), len(table), None, blocks, homes, [0] * len(names), False)
