"""Records become standard JSON, which has no NumPy arrays, no NaN and no infinity."""

import math
from typing import Any, TypeVar

import msgspec
import numpy as np

from linkfit.arrays import Floats
from linkfit.io.saved.envelope import require_room

T = TypeVar("T")
LARGEST = 1e300  # The square of anything larger could not be a variance.


def to_json(value: Any) -> Any:
    """Turn a record into dicts, lists, strings and finite numbers."""
    if isinstance(value, msgspec.Struct):
        config, fields = value.__struct_config__, msgspec.structs.fields(value)
        tag = {} if config.tag is None else {config.tag_field: config.tag}
        entries = {field.encode_name: getattr(value, field.name) for field in fields}
        return tag | to_json(entries)
    if isinstance(value, dict):
        return {key: to_json(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(to_json, value))
    if isinstance(value, np.ndarray):
        require_room(value)  # As a list, an array takes four times its own memory.
        return value.tolist() if np.isfinite(value).all() else to_json(value.tolist())
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def from_json(record: Any, kind: type[T], strict: bool = False) -> T:
    """Check a record against its type. A fault is a ValueError that names the entry.

    Without `strict`, the words for numbers that are not finite are read as those numbers.
    """
    try:
        return msgspec.convert(record, kind, strict=strict, dec_hook=_array)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def ensure(holds: object, entry: str) -> None:
    """Refuse an entry that has the right type, but contradicts the rest of its record."""
    if not holds:
        raise ValueError(f"its '{entry}' does not fit the rest")


def require_whole_characters(*labels: object) -> None:
    """JSON can spell half a character, which pandas refuses. That raises a ValueError here."""
    "".join(map(str, labels)).encode()


def _array(kind: Any, values: Any) -> Floats:
    if not isinstance(values, list):
        raise TypeError("Expected `array`")
    return np.array(values, np.float64)
