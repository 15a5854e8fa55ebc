"""From the arrays and series of other libraries to numbers or a factor."""

import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkfit.errors import DataError
from linkfit.formula.columns import Column, Factor, plain, ranked_factor, sorted_factor

_DATES = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    np.datetime64,
    np.timedelta64,
    pd.Period,
)


def is_plain_numeric(values: Any) -> bool:
    """Whether this is a NumPy array that the kernels can read as it is."""
    return (
        type(values) is np.ndarray and values.dtype.char in "dfbhilqBHILQ" and values.dtype.isnative
    )


def is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def as_column(values: Any, name: str) -> Column:
    """Numbers, in place where possible and with NaN for missing, or a factor."""
    if isinstance(values, Factor):
        return values
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, pd.Categorical):
        return _from_categorical(values, name)
    if isinstance(values, np.ndarray):
        return _from_numpy(values, name)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return _from_extension(values, name)
    if isinstance(values, list | tuple | range):
        return _from_objects(np.fromiter(values, object, len(values)), name)
    return _from_other_library(values, name)


def repeated(value: Any, n: int, name: str) -> Column:
    """One value as a column of n rows, which takes no memory."""
    column = as_column([value], name)
    if isinstance(column, Factor):
        return Factor(np.broadcast_to(column.codes, n), column.levels, dates=column.dates)
    return np.broadcast_to(column, n)


def _from_numpy(values: NDArray[Any], name: str) -> Column:
    if values.ndim != 1:
        raise DataError(
            f"'{name}' has shape {values.shape}, but a column has one dimension. "
            "Give each column its own name."
        )
    if is_plain_numeric(values):
        return values
    if isinstance(values, np.ma.MaskedArray):
        return as_column(values.tolist(), name)
    if values.dtype.kind == "b":
        return Factor(values.view(np.int8), (False, True))
    if values.dtype.kind in "fiu":
        return np.asarray(values, np.float64)
    if values.dtype.kind in "cV":
        raise DataError(f"'{name}' has type {values.dtype}. Use real numbers, text or categories.")
    return _from_objects(values if values.dtype.kind in "OmM" else values.astype(object), name)


def _from_categorical(values: Any, name: str) -> Factor:
    levels = tuple(map(plain, values.categories.tolist()))
    if len(set(levels)) < len(levels):
        raise DataError(f"Two categories of '{name}' are spelt the same. Rename one of them.")
    return Factor(values.codes, levels, True, bool(values.ordered))


def _from_extension(values: Any, name: str) -> Column:
    kind = values.dtype.kind
    if isinstance(values.dtype, pd.SparseDtype):
        return _from_numpy(np.asarray(values), name)
    if kind in "iu" and not values.isna().any():
        return values.to_numpy(dtype=f"{kind}8", copy=True)
    if kind in "fiu":
        return values.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    if hasattr(getattr(values.dtype, "pyarrow_dtype", None), "index_type"):  # a dictionary
        return as_column(values.__arrow_array__().to_pandas(), name)
    return _from_objects(values, name)


def _from_objects(values: Any, name: str) -> Column:
    """Decide by the distinct values, so that only hashing is done once per row."""
    try:
        codes, found = pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise DataError(
            f"'{name}' holds lists or other containers. Give each cell one number or label."
        ) from error
    if isinstance(found.dtype, pd.StringDtype) and len(found):
        return ranked_factor(codes, found)
    distinct = list(found) if found.dtype.kind in "mM" else found.tolist()
    kinds = set(map(type, distinct))
    if kinds == {str}:
        return ranked_factor(codes, found)
    if any(issubclass(kind, _DATES) for kind in kinds):
        return sorted_factor(codes, [_spell_date(value) for value in distinct], dates=True)
    if kinds and kinds <= {bool, np.bool_}:
        return Factor(np.array([*distinct, -1], np.int8)[codes], (False, True))
    if any(issubclass(kind, complex) for kind in kinds):
        raise DataError(f"'{name}' holds complex numbers. Use real numbers, text or categories.")
    if all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        return _from_numbers(codes, distinct, kinds, name)
    return sorted_factor(codes, [plain(value) for value in distinct])


def _from_numbers(codes: Any, distinct: list[Any], kinds: set[type], name: str) -> NDArray[Any]:
    if kinds == {int} and codes.min() >= 0 and max(map(abs, distinct)) < 2**63:
        return np.array(distinct, np.int64)[codes]  # long identifiers stay distinct
    try:
        return np.array([*distinct, np.nan], np.float64)[codes]
    except OverflowError as error:
        raise DataError(f"'{name}' holds a number too large for float64. Rescale it.") from error


def _spell_date(value: Any) -> str:
    """The same text for the same moment, whichever library held it."""
    if isinstance(value, datetime.date | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    return str(value)


def _from_other_library(values: Any, name: str) -> Column:
    import narwhals as nw

    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and series.implementation.is_polars():
        return _from_polars(series, name)
    if hasattr(values, "to_pandas"):  # Arrow, whose dictionaries become categoricals
        return as_column(values.to_pandas(), name)
    if hasattr(values, "__array__") and not is_scalar(values):
        return _from_numpy(np.asarray(values), name)
    raise DataError(f"'{name}' is a {type(values).__name__}. Give an array, list or series.")


def _from_polars(series: Any, name: str) -> Column:
    import narwhals as nw

    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        # Only an Enum has an order: a polars Categorical lists its values as it met them.
        declared, text = isinstance(dtype, nw.Enum), series.cast(nw.String)
        known = getattr(dtype, "categories", None) or sorted(text.unique().drop_nulls().to_list())
        codes = text.cast(nw.Enum(known)).to_native().to_physical()
        signed = nw.from_native(codes, series_only=True).cast(nw.Int32).fill_null(-1)
        return Factor(signed.to_numpy(), tuple(known), declared, declared)
    if dtype in (nw.Decimal, nw.Int128):
        series = series.cast(nw.Float64)
    return _from_numpy(series.to_numpy(), name)
