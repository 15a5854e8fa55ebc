"""The training rows of a fit to a Dask frame are visited one partition at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from linkfit.arrays import Mask
from linkfit.dask.dataset import Change, PartitionedData, changed, first_row
from linkfit.dask.frames import refuse
from linkfit.dask.partitions import Partitions, Persisted
from linkfit.dask.source import DaskSource
from linkfit.errors import DataError
from linkfit.frames import Frame
from linkfit.models.training import Training
from linkfit.solve.dataset import Dataset, InMemoryData, add
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem

T = TypeVar("T")


class Local(NamedTuple):
    """This is a partition as the fit first encoded it."""

    complete: Mask | None
    used: Mask | None
    table: InMemoryData


@dataclass(frozen=True)
class _Localiser:
    """This makes a partition's own `Training`, with the whole fit's estimate."""

    local: Callable[[Frame], Local]
    problem: Problem
    solution: Solution
    original: Sequence[Change]
    finite: Sequence[Change]

    def __call__(self, frame: Frame) -> Training:
        complete, used, table = self.local(frame)
        problem = replace(self.problem, rows=changed(self.original, table))
        finite = replace(self.solution.problem, rows=changed(self.finite, table))
        return Training(frame, complete, used, problem, replace(self.solution, problem=finite))


@dataclass(frozen=True, kw_only=True)
class PartitionedTraining(Training):
    """These rows stay in their partitions: `frame` cannot be read, nor the rows collected."""

    in_memory = False

    source: DaskSource
    few: Frame
    local: Callable[[Frame], Local]

    @property
    def localiser(self) -> Callable[[Frame], Training]:
        original, finite = self.problem.rows, self.solution.problem.rows
        assert isinstance(original, PartitionedData) and isinstance(finite, PartitionedData)
        solution = replace(self.solution, problem=replace(self.solution.problem, rows=finite.head))
        problem = replace(self.problem, rows=original.head)
        return _Localiser(self.local, problem, solution, original.changes, finite.changes)

    @property
    def example(self) -> Training:
        return self.localiser(self.few)

    def require_in_memory(self, what: str) -> None:
        refuse(what)

    def pieces(self, also: Sequence[str] = ()) -> Partitions[Training]:
        return self.source.partitions(also).map(self.localiser).map(_if_any_used)

    def fold(
        self,
        visit: Callable[[Training], T],
        merge: Callable[[T, T], T] = add,
        also: Sequence[str] = (),
    ) -> T:
        return self.pieces(also).fold(visit, merge)

    def map_rows(
        self,
        make: Callable[..., InMemoryData],
        other: Training | None = None,
        also: Sequence[str] = (),
    ) -> Dataset:
        if other is None:
            tables = self.pieces(also).map(make)
        else:
            tables = self._beside(other).map(partial(_of_pair, make))
        if other is None and not also:
            head = make(self.example)
        else:
            head = next(filter(None, (tables.only([k]).fold(first_row) for k in tables.inputs)))
        return PartitionedData(Persisted(tables), self.problem.rows.n, head)

    def fold_beside(self, other: Training, visit: Callable[[Training, Training], T]) -> T:
        return self._beside(other).fold(partial(_of_pair, visit))

    def _beside(self, other: Training) -> Partitions[tuple[Training | None, Training | None]]:
        if not isinstance(other, PartitionedTraining):
            raise _unlike_error()
        also: list[str] = []
        if self.source.is_mixed:  # Only the same columns are sure to come in the same order.
            ours, theirs = (set(map(str, fit.source.data.columns)) for fit in (self, other))
            also = sorted({*self.source.columns, *other.source.columns} & ours & theirs)
        first, second = self.pieces(also), other.pieces(also)
        if len(first.inputs) != len(second.inputs):
            raise _unlike_error()
        return first.beside(second)


def _if_any_used(piece: Training) -> Training | None:
    return piece if piece.problem.rows.n else None


def _of_pair(function: Callable[[Training, Training], T], pair: Any) -> Any:
    first, second = (0 if piece is None else piece.problem.rows.n for piece in pair)
    if first != second:
        raise _unlike_error()
    return function(*pair) if first else None


def _unlike_error() -> DataError:
    return DataError(
        "The models were not fitted to the same rows in the same partitions of a Dask frame, so "
        "they cannot be compared. Fit each to the same frame."
    )
