"""All that learning may ask about the training rows, wherever they lie."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from linkfit.arrays import Floats
from linkfit.frames.columns import Factor, Level
from linkfit.frames.frame import Frame


class ColumnSample(Protocol):
    """One numeric expression over the used rows, each counted as often as its frequency."""

    label: str

    def count(self) -> float: ...

    def mean(self) -> float: ...

    def total(self, of: Callable[[Floats], Floats]) -> float:
        """The sum of a function of the values."""

    def span(self) -> tuple[float, float]:
        """The least and the greatest value."""

    def quantiles(self, shares: Floats, low: float = -np.inf, high: float = np.inf) -> Floats:
        """R's default quantiles of the values between low and high."""

    def has_distinct(self, count: int) -> bool:
        """Whether there are at least this many different values."""


class StatefulTransform(NamedTuple):
    """What one call learns from the values of one expression."""

    label: str
    read: Callable[[Frame], Floats]
    learn: Callable[[ColumnSample], Any]


class TrainingRows(Protocol):
    """The training rows. Each `read` works on any frame that holds some of them."""

    @property
    def head(self) -> Frame:
        """Some or all of the rows, which show what kind each column is."""

    def levels(self, read: Callable[[Frame], Factor], learned: bool) -> list[Level]:
        """The levels that occur on used rows, in order. A `learned` factor rests on a lesson."""

    def learn(self, stateful: Sequence[StatefulTransform]) -> list[Any]:
        """The outcomes of independent lessons; a DataError if a value is not finite."""
