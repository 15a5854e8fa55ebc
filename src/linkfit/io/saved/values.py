"""Numbers and arrays as standard JSON, and their strict reading. A fault is a ValueError."""

from typing import Any, TypeVar

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.io.saved.envelope import require_room

T = TypeVar("T")
_WORDS = {"NaN": np.nan, "Infinity": np.inf, "-Infinity": -np.inf}


def write_number(value: float) -> float | str:
    """JSON has no literals for numbers that are not finite, so they become strings."""
    if np.isfinite(value):
        return float(value)
    return "NaN" if np.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def write_array(values: Floats) -> list[Any]:
    require_room(values)  # As a list, an array takes four times its own memory.
    return _listed(values)


def _listed(values: Floats) -> list[Any]:
    if np.isfinite(values).all():
        return values.tolist()
    return [_listed(v) if values.ndim > 1 else write_number(v) for v in values]


def write_sparse(matrix: Any) -> dict[str, Any]:
    """Row by row, in the order of storage, on which the rounding of a product depends."""
    cells = matrix.tocsr().tocoo()
    return {
        "shape": [int(size) for size in cells.shape],
        "rows": cells.row.tolist(),
        "columns": cells.col.tolist(),
        "values": cells.data.astype(float).tolist(),
    }


class Fields:
    """A JSON object, whose entries are checked as they are taken."""

    def __init__(self, record: Any, path: str) -> None:
        if not isinstance(record, dict):
            raise ValueError(f"'{path}' is not an object")
        self.record, self.path = record, path

    def ensure(self, holds: object, key: str, what: str = "does not fit the rest") -> None:
        if not holds:
            raise ValueError(f"'{self.path}.{key:.60}' {what}")

    def __getitem__(self, key: str) -> Any:
        self.ensure(key in self.record, key, "is absent")
        return self.record[key]

    def has(self, key: str) -> bool:
        """Whether an entry that may be null is not."""
        return self[key] is not None

    def take(self, key: str, kind: type[T]) -> T:
        self.ensure(type(self[key]) is kind, key, "has the wrong type")
        return self[key]

    def choice(self, key: str, choices: Any) -> Any:
        self.ensure(self.take(key, str) in choices, key, "is not known")
        return self[key]

    def count(self, key: str, least: int = 0, most: int = 2**63 - 1) -> int:
        self.ensure(least <= self.take(key, int) <= most, key, "is out of range")
        return self[key]

    def fields(self, key: str) -> "Fields":
        return Fields(self[key], f"{self.path}.{key}")

    def each(self, key: str) -> list["Fields"]:
        return [
            Fields(one, f"{self.path}.{key}[{i}]") for i, one in enumerate(self.take(key, list))
        ]

    def listed(self, key: str, *kinds: type) -> list[Any]:
        self.ensure(set(map(type, self.take(key, list))) <= set(kinds), key, "has the wrong type")
        return self[key]

    def number(self, key: str, least: float = -np.inf) -> float:
        """A number that may be NaN or infinite."""
        value = float(self._numbers(key, [self[key]])[0])
        self.ensure(not value < least, key, "is out of range")
        return value

    def vector(self, key: str, size: int, finite: bool = True) -> Floats:
        values = self._numbers(key, self.take(key, list))
        self.ensure(len(values) == size, key, f"should hold {size:,} numbers")
        self.ensure(not finite or np.isfinite(values).all(), key, "is not finite")
        return values

    def matrix(self, key: str, rows: int | None = None, columns: int | None = None) -> Floats:
        lists = self.listed(key, list)
        columns = max(map(len, lists), default=0) if columns is None else columns
        even = rows in (None, len(lists)) and all(len(row) == columns for row in lists)
        self.ensure(even, key, "has the wrong shape")
        return np.array([self._numbers(key, row) for row in lists]).reshape(len(lists), columns)

    def positions(self, key: str, size: int, distinct: bool = True) -> Ints:
        """Places among `size`, counted from 0."""
        places = self.listed(key, int)
        self.ensure(all(0 <= place < size for place in places), key, "is out of range")
        self.ensure(not distinct or places == sorted(set(places)), key, "is not increasing")
        return np.array(places, np.intp)

    def sparse(self, key: str) -> Any:
        from scipy import sparse

        own = self.fields(key)
        shape, values = own.listed("shape", int), own.vector("values", len(own.take("rows", list)))
        own.ensure(len(shape) == 2 and all(0 <= size < 2**24 for size in shape), "shape")
        rows, columns = (
            own.positions(axis, size, distinct=False)
            for axis, size in zip(("rows", "columns"), shape, strict=True)
        )
        own.ensure((np.diff(rows) >= 0).all() and len(columns) == len(rows), "rows")
        starts = np.searchsorted(rows, np.arange(shape[0] + 1))
        return sparse.csr_array((values, columns, starts), shape=tuple(shape))

    def _numbers(self, key: str, values: list[Any]) -> Floats:
        if not set(map(type, values)) <= {float, int}:
            values = [_WORDS.get(value) if isinstance(value, str) else value for value in values]
            self.ensure(set(map(type, values)) <= {float, int}, key, "is not a number")
        return np.array(values, np.float64)
