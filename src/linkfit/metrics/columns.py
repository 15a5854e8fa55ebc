"""Turn one argument of a score into checked numbers."""

import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Mask
from linkfit.errors import DataError, listing, nearest
from linkfit.frames.events import event_indicators

_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
LARGEST = 1e100  # Below this, sums of products of three columns cannot overflow.


def refuse_rows(bad: Mask, problem: str, remedy: str) -> None:
    """Raise a DataError that counts the bad rows and locates the first, if there are any."""
    if count := np.count_nonzero(bad):
        where = "1 row," if count == 1 else f"{count:,} rows, the first"
        raise DataError(f"{problem} in {where} at position {np.argmax(bad)}. {remedy}")


def read_setting(name: str, value: Any, low: float, high: float) -> float:
    """Require one number strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        span = f"above {low:g}" if math.isinf(high) else f"between {low:g} and {high:g}"
        raise DataError(f"{name} must be one number {span}; got {value!r:.40}.")
    return float(value)


def read_numbers(name: str, values: Any, rows: int | None = None) -> Floats:
    """Read finite numbers, as many as y has `rows`."""
    column = _as_series(name, values)
    if rows is not None and len(column) != rows:
        raise DataError(f"y has {rows:,} rows but {name} has {len(column):,}. Give one per row.")
    if not _is_numeric(column):
        raise DataError(f"{name} must hold numbers, but starts {listing(column.iloc[:3])}.")
    return _as_floats(name, column)


def read_outcomes(y: Any, event: object) -> Floats:
    """Read numbers as they are, and two labels as 1 for the event and 0 for the other."""
    column = _as_series("y", y)
    if event is None and _is_numeric(column):
        return _as_floats("y", column)
    if declared := isinstance(column.dtype, pd.CategoricalDtype):
        categorical = column.array
        if len(categorical.categories) > 2:
            categorical = categorical.remove_unused_categories()
        codes, labels = categorical.codes, list(categorical.categories)
    elif _is_numeric(column) or pd.api.types.infer_dtype(column) == "string":
        codes, found = column.factorize()
        labels = list(found)
    else:
        raise DataError(f"y must hold numbers or labels, but starts {listing(column.iloc[:3])}.")
    return np.array(_indicators(labels, declared, event), float)[codes]


def _indicators(labels: list[Any], declared: bool, event: object) -> list[int]:
    if event is None and (indicators := event_indicators(labels, declared)):
        return indicators
    if len(labels) > 2:
        raise DataError(
            f"y has {len(labels):,} labels ({listing(labels)}), and needs two. "
            f"To score one against the rest, pass y == {labels[0]!r}."
        )
    if event is None:
        raise DataError(
            f"y holds {listing(labels)}. Say which is the event, as in event={labels[0]!r}."
        )
    if not np.isscalar(event) or event not in labels:
        hint = nearest(event, map(str, labels))
        raise DataError(f"event={event!r} is not among y's labels, {listing(labels)}.{hint}")
    return [int(label == event) for label in labels]


def _as_series(name: str, values: Any) -> pd.Series:
    """Read one column, from whichever library, and refuse missing values."""
    import narwhals as nw

    native = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        column = pd.Series(values)
    elif isinstance(native, nw.Series) and isinstance(native.dtype, nw.Enum):
        column = pd.Series(pd.Categorical(native.to_numpy(), categories=native.dtype.categories))
    else:
        column = pd.Series(_as_vector(name, values), copy=False).infer_objects()
    if column.empty:
        raise DataError(f"{name} has no rows, so there is nothing to score.")
    refuse_rows(column.isna().to_numpy(), f"{name} is missing", "Leave such rows out first.")
    return column


def _as_vector(name: str, values: Any) -> Any:
    # A list is read as objects, so that the NaN in ["yes", NaN] does not become the label "nan".
    array = np.asanyarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array.reshape(-1)
    if array.ndim != 1:
        got = f"shape {array.shape}" if array.ndim else f"a {type(values).__name__}"
        raise DataError(
            f"{name} must be one column of values, but got {got}. Pass a list, array or Series; "
            "of a column per class, pass the event's."
        )
    return array


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in _NUMERIC


def _as_floats(name: str, column: pd.Series) -> Floats:
    numbers = column.to_numpy(dtype=np.float64)
    refuse_rows(
        np.abs(numbers) > LARGEST,
        f"{name} is infinite or beyond {LARGEST:g}",
        "Rescale it, or leave such rows out.",
    )
    return numbers
