"""Each partition has a lazy value, and a pass maps over those and reduces them in a tree."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from linkfit.dask.scheduler import compute, current_client, free_memory, tasks
from linkfit.errors import DataError
from linkfit.progress import progress
from linkfit.solve.dataset import add

T = TypeVar("T")
U = TypeVar("U")
FAN_IN = 8  # One task merges this many results, as in Dask's own reductions.
ROOM = 0.4  # Persisted values may fill this share of a cluster's free memory.


class NotPickled:
    """A pickle holds this in place of a graph, which may contain any of the user's data."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise DataError(
            "This needs the rows of a Dask frame, which a pickle does not hold. Fit it again."
        )


class Fingerprinted(NamedTuple):
    """A value travels with the fingerprints of the partitions that it was computed from."""

    value: Any
    fingerprints: Any


@dataclass(frozen=True)
class _Sized:
    """This tells the scheduler what a persisted value costs to hold and to move."""

    value: Fingerprinted
    size: int

    def __sizeof__(self) -> int:
        return self.size


def _accept(fingerprints: Any) -> None:
    """Values that cannot change need no check."""


@dataclass(frozen=True)
class Partitions(Generic[T]):
    """Partition i has the value `make(i, *inputs[i])`, where the inputs are `dask.delayed`.

    A pass skips any value or result that is None.
    """

    inputs: dict[int, tuple[Any, ...]]
    make: Callable[..., Fingerprinted]
    threads: int  # Dask's local scheduler uses this many.
    passes: list[int]  # Every pass over one Dask frame appends its number of partitions here.
    check: Callable[[Any], None] = _accept  # It raises if a pass finds other fingerprints.

    def __reduce__(self) -> tuple[Any, ...]:
        return NotPickled, ()

    def map(self, change: Callable[[T], U | None]) -> "Partitions[U]":
        make = partial(_then, self.make, change)
        return Partitions(self.inputs, make, self.threads, self.passes, self.check)

    def only(self, numbers: Iterable[int]) -> "Partitions[T]":
        """Select some partitions. They go unchecked, because the check needs them all."""
        return replace(self, inputs={k: self.inputs[k] for k in numbers}, check=_accept)

    def beside(self, other: "Partitions[U]") -> "Partitions[tuple[T | None, U | None]]":
        """Pair each value with the other's value for the same partition."""
        first = len(next(iter(self.inputs.values())))
        inputs = {number: own + other.inputs[number] for number, own in self.inputs.items()}
        make = partial(_pair, self.make, other.make, first)
        check = partial(_check_both, self.check, other.check)
        return Partitions(inputs, make, self.threads, self.passes, check)

    def fold(self, visit: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        """Visit every value in one pass, and merge the results in a fixed order."""
        level = leaves = self._tasks("visit", partial(_then, self.make, visit))
        while len(level) > 1:
            groups = [level[at : at + FAN_IN] for at in range(0, len(level), FAN_IN)]
            level = tasks("merge", partial(_merged, merge), groups)
        self.passes.append(len(leaves))
        with progress(f"Pass {len(self.passes)} over the data", len(leaves)) as advance:
            result, fingerprints = compute(level[0], leaves, self.threads, advance)
        self.check(fingerprints)
        return result

    def persist(self, size: int, locally: bool) -> "Persisted[T]":
        """Keep the values on a cluster that has room for `size` bytes, or here if `locally`."""
        import dask

        client = current_client()
        if not (locally if client is None else size <= ROOM * free_memory(client)):
            return Persisted(self)
        values = self._tasks("rows", partial(_sized, self.make, size // len(self.inputs)))
        options = {"num_workers": self.threads} if client is None else {}
        held = dask.persist(*values, optimize_graph=False, **options)
        inputs = {number: (value,) for number, value in zip(self.inputs, held, strict=True)}
        return Persisted(self, replace(self, inputs=inputs, make=_unwrapped), client)

    def _tasks(self, label: str, make: Callable[..., Any]) -> list[Any]:
        return tasks(label, make, [(number, *own) for number, own in self.inputs.items()])


@dataclass(frozen=True)
class Persisted(Generic[T]):
    """These values may be held in memory, and are computed again once their cluster has gone."""

    streamed: Partitions[T]
    held: Partitions[T] | None = None
    client: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Persisted, (self.streamed,)

    @property
    def partitions(self) -> Partitions[T]:
        if self.held is not None and current_client() is self.client:
            return self.held
        return self.streamed


def _then(
    make: Callable[..., Fingerprinted], change: Callable[[Any], Any], *inputs: Any
) -> Fingerprinted:
    value, fingerprints = make(*inputs)
    return Fingerprinted(None if value is None else change(value), fingerprints)


def _pair(one: Any, two: Any, first: int, number: int, *inputs: Any) -> Fingerprinted:
    a, b = one(number, *inputs[:first]), two(number, *inputs[first:])
    return Fingerprinted((a.value, b.value), (a.fingerprints, b.fingerprints))


def _check_both(one: Callable[[Any], None], two: Callable[[Any], None], fingerprints: Any) -> None:
    one(fingerprints[0])
    two(fingerprints[1])


def _sized(make: Callable[..., Fingerprinted], size: int, *inputs: Any) -> _Sized:
    return _Sized(make(*inputs), size)


def _unwrapped(number: int, held: _Sized) -> Fingerprinted:
    return held.value


def _merged(merge: Callable[[Any, Any], Any], *results: Fingerprinted) -> Fingerprinted:
    found = [result.value for result in results if result.value is not None]
    # A merge may add in place, but a task that is run again must find its inputs as they were.
    value = reduce(merge, found[1:], deepcopy(found[0])) if found else None
    return Fingerprinted(value, reduce(add, [result.fingerprints for result in results]))
