"""The rows behind a fit, and the ways to visit them. Memory is the case of one partition."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats, Ints, Mask
from linkfit.frames import Frame
from linkfit.models.mixed.problem import MixedProblem, MixedSolution
from linkfit.solve.dataset import Dataset, InMemoryData, add
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem

T = TypeVar("T")
S = TypeVar("S", bound=np.generic)


@dataclass(frozen=True)
class Training:
    """The responses, weights and offsets are copies. The columns may be the user's own.

    Code that goes through `fold`, `fold_beside` and `map_rows` works on a Dask frame too. Each
    hands its function one partition at a time, as a `Training` in memory.
    """

    in_memory: ClassVar[bool] = True

    frame: Frame
    complete: Mask | None  # the rows of any subset that have no missing value, if not all
    used: Mask | None  # those of them with weight, which are the problem's rows
    problem: Problem  # It has all used rows; `solution.problem` is its finite part.
    solution: Solution
    clusters: Mapping[str, Any] = field(default_factory=dict)  # as `robust()` was given them
    strata: Mapping[str, Any] = field(default_factory=dict)
    # With random effects, `problem` has their modes as offsets, and these integrate them out.
    mixed: tuple[MixedProblem, MixedSolution] | None = None
    factor: Floats | None = None  # It is a root of the effects' covariance, for these covariates.

    @cached_property
    def rows(self) -> Ints | None:
        return None if self.used is None else np.flatnonzero(self.used)

    @property
    def data(self) -> InMemoryData:
        """The problem's rows, which must be in memory."""
        assert isinstance(self.problem.rows, InMemoryData)
        return self.problem.rows

    def kept(self, values: NDArray[S]) -> NDArray[S]:
        """Keep those of the values per input row that belong to used rows."""
        return values if self.used is None else values[self.used]

    def spread(self, values: Floats) -> Floats:
        """Put values per used row, on the last axis, among NaN for the other input rows."""
        if self.used is None:
            return values
        out = np.full((*values.shape[:-1], len(self.used)), np.nan)
        out[..., self.used] = values
        return out

    @property
    def example(self) -> "Training":
        """Some or all of the rows, in memory, with every level of every factor."""
        return self

    def require_in_memory(self, what: str) -> None:
        """Refuse what is not offered for a Dask frame."""

    def fold(
        self,
        visit: Callable[["Training"], T],
        merge: Callable[[T, T], T] = add,
        also: Sequence[str] = (),
    ) -> T:
        """Merge what `visit` makes of each partition. It may read the columns in `also`."""
        return visit(self)

    def fold_frames(
        self,
        visit: Callable[[Frame], T],
        merge: Callable[[T, T], T] = add,
        also: Sequence[str] = (),
    ) -> T:
        """Do as `fold` with each partition's frame, even if the fit uses none of its rows."""
        return visit(self.frame)

    def fold_beside(self, other: "Training", visit: Callable[["Training", "Training"], T]) -> T:
        """Add up what `visit` makes of each partition and of the same one of another fit."""
        other.require_in_memory("Comparing it with a fit to rows in memory")
        return visit(self, other)

    def map_rows(
        self,
        make: Callable[..., InMemoryData],
        other: "Training | None" = None,
        also: Sequence[str] = (),
    ) -> Dataset:
        """Return the rows that `make` makes of each partition, and of the same one of `other`."""
        return make(self) if other is None else make(self, other)
