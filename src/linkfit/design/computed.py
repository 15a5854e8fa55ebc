"""Dense columns that are functions of a few others, and are computed a block at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Ints


@dataclass(frozen=True)
class Computed:
    """It is sliced as a (column, row) array is, and computed only when it is asked for as one."""

    function: Callable[[Sequence[Floats], Floats], None]  # It writes all its columns into an array.
    variables: Sequence[Floats]
    width: int  # of the function
    columns: range  # those that are kept

    ndim, dtype = 2, np.dtype(np.float64)

    @staticmethod
    def of(function: Any, variables: Sequence[Floats], width: int) -> "Computed":
        return Computed(function, variables, width, range(width))

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.variables[0])

    def __getitem__(self, index: slice | tuple[slice, slice | Ints]) -> "Computed":
        columns, rows = index if isinstance(index, tuple) else (index, slice(None))
        variables = [values[rows] for values in self.variables]
        return Computed(self.function, variables, self.width, self.columns[columns])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        self.write(out := np.empty(self.shape))
        return out

    def write(self, out: Floats) -> None:
        whole = out if len(self) == self.width else np.empty((self.width, out.shape[1]))
        self.function(self.variables, whole)
        if whole is not out:
            out[:] = whole[self.columns]

    def times(self, by: Floats) -> "Computed":
        """Multiply every column by one more variable."""
        return replace(self, function=_Scaled(self.function), variables=[*self.variables, by])


@dataclass(frozen=True)
class _Scaled:
    function: Callable[[Sequence[Floats], Floats], None]

    def __call__(self, variables: Sequence[Floats], out: Floats) -> None:
        self.function(variables[:-1], out)
        out *= variables[-1]
