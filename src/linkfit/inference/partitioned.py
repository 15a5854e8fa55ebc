"""The training rows of a fit to a Dask frame, which are met one partition at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from linkfit.arrays import Mask
from linkfit.errors import DataError
from linkfit.formula import Frame
from linkfit.inference.fitted import Training
from linkfit.partitions.frames import Source, refuse
from linkfit.partitions.parts import Kept, Parts
from linkfit.partitions.rows import Change, PartitionedRows, changed, first_row
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem
from linkfit.solve.rows import Rows, Table, add

T = TypeVar("T")


class Local(NamedTuple):
    """A partition, as the fit first encoded it."""

    complete: Mask | None
    used: Mask | None
    table: Table


@dataclass(frozen=True)
class _Localiser:
    """Makes a frame's own `Training`, with the whole fit's estimate."""

    local: Callable[[Frame], Local]
    problem: Problem
    solution: Solution
    posed: Sequence[Change]
    finite: Sequence[Change]

    def __call__(self, frame: Frame) -> Training:
        complete, used, table = self.local(frame)
        problem = replace(self.problem, rows=changed(self.posed, table))
        finite = replace(self.solution.problem, rows=changed(self.finite, table))
        return Training(frame, complete, used, problem, replace(self.solution, problem=finite))


@dataclass(frozen=True, kw_only=True)
class PartitionedTraining(Training):
    """Its `frame` refuses to be read, and its rows to be collected."""

    source: Source
    occupied: Mapping[int, int]  # the used rows of each partition that has any
    few: Frame
    local: Callable[[Frame], Local]

    @property
    def localiser(self) -> Callable[[Frame], Training]:
        posed, finite = self.problem.rows, self.solution.problem.rows
        assert isinstance(posed, PartitionedRows) and isinstance(finite, PartitionedRows)
        solution = replace(self.solution, problem=replace(self.solution.problem, rows=finite.head))
        problem = replace(self.problem, rows=posed.head)
        return _Localiser(self.local, problem, solution, posed.changes, finite.changes)

    @property
    def example(self) -> Training:
        return self.localiser(self.few)

    def require_in_memory(self, what: str) -> None:
        refuse(what)

    def pieces(self, also: Sequence[str] = ()) -> Parts[Training]:
        return self.source.partitions(also).only(self.occupied).map(self.localiser)

    def fold(
        self,
        visit: Callable[[Training], T],
        merge: Callable[[T, T], T] = add,
        also: Sequence[str] = (),
    ) -> T:
        return self.pieces(also).fold(visit, merge)

    def tables(
        self, make: Callable[..., Table], other: Training | None = None, also: Sequence[str] = ()
    ) -> Rows:
        if other is None:
            tables = self.pieces(also).map(make)
        else:
            tables = self._beside(other).map(partial(_of_pair, make))
        if other is None and not also:
            head = make(self.example)
        else:
            head = tables.only([min(self.occupied)]).fold(first_row)
        return PartitionedRows(Kept(tables), self.problem.rows.n, head)

    def fold_beside(self, other: Training, visit: Callable[[Training, Training], T]) -> T:
        return self._beside(other).fold(partial(_of_pair, visit))

    def _beside(self, other: Training) -> Parts[tuple[Training, Training]]:
        if not isinstance(other, PartitionedTraining) or self.occupied != other.occupied:
            raise DataError(
                "The models were not fitted to the same rows in the same partitions of a Dask "
                "frame, so they cannot be compared. Fit each to the same frame."
            )
        return self.pieces().beside(other.pieces())


def _of_pair(function: Callable[[Training, Training], T], pair: Any) -> T:
    return function(*pair)
