"""The arrays and series of other libraries are converted to numbers or a factor."""

import datetime
import sys
from dataclasses import replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkfit.errors import DataError
from linkfit.frames.columns import (
    Column,
    Factor,
    as_factor,
    has_long_numbers,
    plain,
    ranked_factor,
    recoded,
    sorted_factor,
)

_FEW_LEVELS = 100  # NumPy sorts this many strings in less time than a call to Arrow takes.
_MANY_CATEGORIES = 2000  # Listing so many takes longer than finding those that a few rows have.
_DATES = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    np.datetime64,
    np.timedelta64,
    pd.Period,
    pd.offsets.BaseOffset,
)


def is_plain_type(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.char in "dfbhilqBHILQ" and dtype.isnative


def is_plain_numeric(values: Any) -> bool:
    """Tell whether this is a NumPy array that the kernels can read as it is."""
    return type(values) is np.ndarray and is_plain_type(values.dtype)


def is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def as_column(values: Any, name: str) -> Column:
    """Convert values to a factor or to numbers, with NaN for missing and no copy if possible."""
    try:
        return _from_any(values, name)
    except DataError:
        raise
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise DataError(
            f"'{name}' cannot be read ({error!s:.200}). Convert it to numbers or to text."
        ) from error


def without_spare_categories(values: Any) -> Any:
    """Leave out the categories that no row has, if they are many and their order is of no use."""
    many = max(_MANY_CATEGORIES, 2 * len(values))
    if (pl := sys.modules.get("polars")) and isinstance(values, pl.Series):
        is_wide = values.dtype == pl.Enum and len(values.dtype.categories) > many
        return values.cast(pl.String) if is_wide else values
    held = values.array if isinstance(values, pd.Series) else values
    if not isinstance(held, pd.Categorical) or len(held.categories) <= many:
        return values
    kind = held.categories.inferred_type
    if kind != "string" and (kind != "integer" or held.ordered):
        return values
    # The first category stays, so that rows which are all missing keep their type.
    kept, codes = np.unique(np.append([-1, 0], held.codes), return_inverse=True)
    levels = tuple(map(plain, held.categories.take(kept[1:]).tolist()))
    return Factor(codes[2:] - 1, levels, True, bool(held.ordered))


def exact_factor(values: Any, column: Column) -> Factor | None:
    """Make a factor of the integers or decimals that `as_column` may have rounded in `column`."""
    if isinstance(column, Factor) or column.dtype.kind != "f" or not len(column):
        return None
    values = values.array if isinstance(values, pd.Series) else values
    present = int(np.isnan(column).argmin())
    (example,) = _python_objects(values[present : present + 1])
    if not isinstance(example, Decimal) and not has_long_numbers(column):
        return None
    codes, distinct = pd.factorize(_python_objects(values))
    order = distinct.argsort()
    return Factor(recoded(codes, order.argsort()), tuple(map(plain, distinct[order])))


def _python_objects(values: Any) -> NDArray[Any]:
    for method in ("to_pylist", "to_list", "tolist"):  # Arrow, polars and NumPy spell it so.
        if hasattr(values, method):
            values = getattr(values, method)()
    return np.fromiter(values, object, len(values))


def _as_labels(values: Any, name: str) -> Factor:
    exact = exact_factor(values, column := as_column(values, name))
    return as_factor(column) if exact is None else exact


def repeated(value: Any, n: int, name: str) -> Column:
    """Repeat one value as a column of n rows, which takes no memory."""
    if isinstance(value, Integral | Decimal) and type(whole := plain(value)) is int:
        column = as_column([whole], name) if abs(whole) < 2**63 else _as_labels([whole], name)
    else:
        column = as_column([value], name)
    if isinstance(column, Factor):
        return replace(column, codes=np.broadcast_to(column.codes, n))
    return np.broadcast_to(column, n)


def _from_any(values: Any, name: str) -> Column:
    if isinstance(values, Factor):
        return values
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, np.ndarray):
        return _from_numpy(values, name)
    if isinstance(values, pd.Categorical):
        return _from_categorical(values, name)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return _from_extension(values, name)
    if isinstance(values, list | tuple | range):
        return _from_objects(_python_objects(values), name)
    if (pl := sys.modules.get("polars")) and isinstance(values, pl.Series):
        return _from_polars(values, name)
    if (pa := sys.modules.get("pyarrow")) and isinstance(values, pa.Array | pa.ChunkedArray):
        return _from_arrow(values, name)
    if hasattr(values, "to_native"):  # This is a narwhals series.
        return as_column(values.to_native(), name)
    if hasattr(values, "to_pandas"):
        return as_column(values.to_pandas(), name)
    if hasattr(values, "__array__") and not is_scalar(values):
        return _from_numpy(np.asarray(values), name)
    raise DataError(f"'{name}' is a {type(values).__name__}. Give an array, list or series.")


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
    categories = values.categories
    levels = tuple(categories.tolist())
    if categories.inferred_type not in ("string", "integer") or categories.dtype == object:
        levels = tuple(map(plain, levels))
        if len(set(levels)) < len(levels):
            raise DataError(f"Two categories of '{name}' are spelt the same. Rename one of them.")
    return Factor(values.codes, levels, True, bool(values.ordered))


def _from_extension(values: Any, name: str) -> Column:
    if isinstance(values.dtype, pd.ArrowDtype):
        return _from_arrow(sys.modules["pyarrow"].array(values), name)
    if isinstance(values.dtype, pd.SparseDtype):
        return _from_numpy(np.asarray(values), name)
    kind = values.dtype.kind
    if kind in "iu" and not values.isna().any():
        return values.to_numpy(dtype=f"{kind}8", copy=True)
    if kind in "fiu":
        return values.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    return _from_objects(values, name)


def _containers_error(name: str) -> DataError:
    return DataError(
        f"'{name}' holds lists or other containers. Give each cell one number or label."
    )


def _from_objects(values: Any, name: str) -> Column:
    """Decide by the distinct values, so that only hashing is done once per row."""
    try:
        codes, found = pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise _containers_error(name) from error
    if isinstance(found.dtype, pd.StringDtype) and len(found):
        few = len(found) <= _FEW_LEVELS
        return ranked_factor(codes, np.asarray(found) if few else found)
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
        return np.array(distinct, np.int64)[codes]
    try:
        return np.array([*distinct, np.nan], np.float64)[codes]
    except OverflowError as error:
        raise DataError(f"'{name}' holds a number too large for float64. Rescale it.") from error


def _spell_date(value: Any) -> str:
    """Spell a date or duration in the same way, whichever library held it."""
    if isinstance(value, datetime.date | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    return str(value)


def _from_polars(series: Any, name: str) -> Column:
    pl, dtype = sys.modules["polars"], series.dtype
    if dtype.is_nested():
        raise _containers_error(name)
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        # Only an Enum has an order: a polars Categorical lists its values as it met them.
        declared, text = dtype == pl.Enum, series.cast(pl.String)
        known = (dtype.categories if declared else text.unique().drop_nulls().sort()).to_list()
        codes = text.cast(pl.Enum(known)).to_physical().cast(pl.Int32).fill_null(-1)
        return Factor(codes.to_numpy(), tuple(known), declared, declared)
    if dtype.is_decimal() or str(dtype).endswith("Int128"):  # NumPy has no such type.
        series = series.cast(pl.Float64)
    return _from_numpy(series.to_numpy(), name)


def _from_arrow(array: Any, name: str) -> Column:
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = array.type
    if pa.types.is_dictionary(kind):
        return _from_dictionary(getattr(array, "chunks", [array]), kind.ordered, name)
    if pa.types.is_run_end_encoded(kind):
        return _from_arrow(pc.run_end_decode(array), name)
    if pa.types.is_nested(kind):
        raise _containers_error(name)
    if pa.types.is_decimal(kind):  # Arrow's direct cast can miss the nearest float.
        array = array.cast(pa.string()).cast(pa.float64())
    return as_column(array.to_pandas(), name)


def _from_dictionary(chunks: list[Any], ordered: bool, name: str) -> Factor:
    """Unless it is `ordered`, a dictionary only compresses, and lists values as it met them.

    Each chunk has a dictionary of its own, in which a value may be null or come twice.
    """
    import pyarrow as pa

    dictionaries: list[Any] = []
    entries, start = [], 0  # An entry is a row's place in the dictionaries, laid end to end.
    for chunk in chunks:
        if not dictionaries or not chunk.dictionary.equals(dictionaries[-1]):
            start += len(dictionaries[-1]) if dictionaries else 0
            dictionaries.append(chunk.dictionary)
        entries.append(chunk.indices.cast(pa.int64()).fill_null(-1 - start).to_numpy() + start)
    values = _as_labels(pa.chunked_array(dictionaries), name)
    if ordered:
        values = _in_declared_order(values, list(map(len, dictionaries)), name)
    return replace(values, codes=recoded(np.concatenate(entries), values.codes))


def _in_declared_order(values: Factor, sizes: list[int], name: str) -> Factor:
    """Order the levels as the ordered dictionaries, which have these sizes, list them."""
    orders = [pd.unique(own[own >= 0]) for own in np.split(values.codes, np.cumsum(sizes)[:-1])]
    fullest = max(orders, key=len)
    rank = np.full(len(values.levels), -1)
    rank[fullest] = np.arange(len(fullest))
    if any((np.diff(rank[order], prepend=-1) <= 0).any() for order in orders):
        raise DataError(
            f"The chunks of '{name}' do not give its categories one order. Cast it to text, and "
            "list the levels with levels= or order=."
        )
    levels = tuple(values.levels[code] for code in fullest)
    return Factor(recoded(values.codes, rank), levels, declared=True, ordered=True)
