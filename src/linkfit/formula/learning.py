"""Stateful transforms learn through these protocols, whether rows are in memory or on Dask."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from linkfit.arrays import Floats
from linkfit.frames.columns import Factor, Level
from linkfit.frames.frame import Frame


class ColumnSample(Protocol):
    """A sample is a numeric expression on the used rows, each counted as often as its frequency."""

    label: str

    def count(self) -> float: ...

    def mean(self) -> float: ...

    def total(self, of: Callable[[Floats], Floats]) -> float:
        """Sum a function of the values."""

    def span(self) -> tuple[float, float]:
        """Return the least and the greatest value."""

    def quantiles(self, shares: Floats, low: float = -np.inf, high: float = np.inf) -> Floats:
        """Return R's default quantiles of the values between `low` and `high`."""

    def has_distinct(self, count: int) -> bool:
        """Tell whether there are at least this many different values."""

    # The sample of a smooth has a row for each of its variables.

    def distinct(self, variables: slice) -> Floats:
        """Return the different points of one or two variables in order, as (variable, point)."""

    def sums(self, of: Callable[[Floats, Floats | None], Floats]) -> Floats:
        """Add up a function that is given some rows' values and frequencies."""


class StatefulTransform(NamedTuple):
    """A stateful transform, such as `scale(x)`, learns from the values of one expression."""

    label: str
    read: Callable[[Frame], Floats]
    learn: Callable[[ColumnSample], Any]


class TrainingRows(Protocol):
    """These are the training rows. Each `read` works on any frame that holds some of them."""

    @property
    def head(self) -> Frame:
        """Return some or all of the rows, which show what kind each column is."""

    def levels(self, read: Callable[[Frame], Factor], learned: bool) -> list[Level]:
        """List the levels of the used rows in order. A `learned` factor has a stateful call."""

    def learn(self, stateful: Sequence[StatefulTransform]) -> list[Any]:
        """Learn the states of independent transforms, and refuse a value that is not finite."""
