"""A value per partition, made on demand, and the one way to visit them all: a tree of tasks."""

import pickle
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar
from uuid import uuid4

from linkfit.errors import DataError
from linkfit.progress import progress
from linkfit.solve.dataset import add
from linkfit.threads import numerics

T = TypeVar("T")
U = TypeVar("U")
FAN_IN = 8
ROOM = 0.4  # the share of a cluster's memory that kept values may fill


def _scheduler() -> tuple[Callable[..., Any], Any]:
    """Dask's current `get`, and its client if it is a cluster's."""
    import dask.base
    import dask.threaded

    get = dask.base.get_scheduler() or dask.threaded.get
    return get, getattr(get, "__self__", None)


def slots(threads: int) -> int:
    """How many tasks can run at once."""
    client = _scheduler()[1]
    return threads if client is None else max(sum(client.nthreads().values()), 1)


class _Job:
    """A function as a task. It is pickled once, however many tasks there are."""

    def __init__(self, function: Callable[..., Any] | None, pickled: bytes = b"") -> None:
        self._function, self._pickled = function, pickled

    def __call__(self, *values: Any) -> Any:
        function = self._function or pickle.loads(self._pickled)
        with numerics():
            return function(*values)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        self._pickled = self._pickled or cloudpickle.dumps(self._function)
        return _Job, (None, self._pickled)


class LeftBehind:
    """What a pickle has in place of a graph, which is large and may hold any of the user's data."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise DataError(
            "This needs the rows of a Dask frame, which a pickle does not hold. Fit it again."
        )


class Marked(NamedTuple):
    """A partition's value, with marks of the data behind it. Marks add up over a pass."""

    value: Any
    marks: Any


@dataclass(frozen=True)
class _Weighed:
    """Tells the scheduler what a kept value costs to hold and to move."""

    value: Any
    size: int

    def __sizeof__(self) -> int:
        return self.size


def _accept(marks: Any) -> None:
    """The check of values that cannot change."""


@dataclass(frozen=True)
class Parts(Generic[T]):
    """Value i is that of `make(i, *keys[i])`, where a key of the graph stands for its result.

    A value or a result of None stands for nothing, and is passed over.
    """

    graph: dict[Any, Any]
    keys: dict[int, tuple[Any, ...]]
    make: Callable[..., Marked]
    threads: int  # for Dask's local scheduler
    passes: list[int]  # the partitions of each pass so far; shared by all that read one source
    check: Callable[[Any], None] = _accept  # raises if the marks of a whole pass are not right

    @staticmethod
    def of(values: Sequence[U], threads: int) -> "Parts[U]":
        name = _name("given")
        graph = {(name, k): value for k, value in enumerate(values)}
        return Parts(graph, {key[1]: (key,) for key in graph}, _given, threads, [])

    def __reduce__(self) -> tuple[Any, ...]:
        return LeftBehind, ()

    def map(self, change: Callable[[T], U | None]) -> "Parts[U]":
        make = partial(_then, self.make, change)
        return Parts(self.graph, self.keys, make, self.threads, self.passes, self.check)

    def only(self, numbers: Iterable[int]) -> "Parts[T]":
        """Some of the partitions, which are too few to be checked."""
        return replace(self, keys={number: self.keys[number] for number in numbers}, check=_accept)

    def beside(self, other: "Parts[U]") -> "Parts[tuple[T | None, U | None]]":
        """Pairs of values from two sets of the same partitions."""
        first = len(next(iter(self.keys.values())))
        keys = {number: own + other.keys[number] for number, own in self.keys.items()}
        make = partial(_pair, self.make, other.make, first)
        check = partial(_check_both, self.check, other.check)
        return Parts(self.graph | other.graph, keys, make, self.threads, self.passes, check)

    def fold(self, visit: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        """One pass. Results are merged in a fixed order."""
        graph, leaves = self._tasks("visit", partial(_then, self.make, visit))
        level, merger = leaves, _Job(partial(_merged, merge))
        while len(level) > 1:
            name = _name("merge")
            groups = [level[at : at + FAN_IN] for at in range(0, len(level), FAN_IN)]
            level = [(name, k) for k in range(len(groups))]
            graph |= {key: (merger, *group) for key, group in zip(level, groups, strict=True)}
        get, client = _scheduler()
        self.passes.append(len(leaves))
        with progress(f"Pass {len(self.passes)} over the data", len(leaves)) as advance:
            if client is None:
                result, marks = _run_here(get, graph, leaves, level[0], self.threads, advance)
            else:
                result, marks = _run_there(client, graph, leaves, level[0], advance)
        self.check(marks)
        return result

    def kept(self, size: int, free: bool) -> "Kept[T]":
        """Held by a cluster that has room for `size` bytes; without one, only if that is `free`."""
        get, client = _scheduler()
        if not (free if client is None else size <= _room(client)):
            return Kept(self, None, client)
        tasks, names = self._tasks("rows", partial(_weighed, self.make, size // len(self.keys)))
        options = {"num_workers": self.threads} if client is None else {"sync": False}
        graph = dict(zip(names, get(tasks, names, **options), strict=True))
        keys = {number: (name,) for number, name in zip(self.keys, names, strict=True)}
        return Kept(self, replace(self, graph=graph, keys=keys, make=_unweighed), client)

    def _tasks(self, what: str, make: Callable[..., Any]) -> tuple[dict[Any, Any], list[Any]]:
        name, job = _name(what), _Job(make)
        tasks = {(name, number): (job, number, *keys) for number, keys in self.keys.items()}
        return self.graph | tasks, list(tasks)


@dataclass(frozen=True)
class Kept(Generic[T]):
    """Values that may be held in memory. They are made again once their cluster has gone."""

    streamed: Parts[T]
    held: Parts[T] | None = None
    client: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Kept, (self.streamed,)

    @property
    def parts(self) -> Parts[T]:
        usable = self.held is not None and _scheduler()[1] is self.client
        return self.held if usable and self.held is not None else self.streamed


def _name(what: str) -> str:
    return f"linkfit-{what}-{uuid4().hex}"


def _given(number: int, value: Any) -> Marked:
    return Marked(value, {})


def _then(first: Callable[..., Marked], second: Callable[[Any], Any], *values: Any) -> Marked:
    value, marks = first(*values)
    return Marked(None if value is None else second(value), marks)


def _pair(one: Any, two: Any, first: int, number: int, *results: Any) -> Marked:
    a, b = one(number, *results[:first]), two(number, *results[first:])
    return Marked((a.value, b.value), (a.marks, b.marks))


def _check_both(one: Callable[[Any], None], two: Callable[[Any], None], marks: Any) -> None:
    one(marks[0])
    two(marks[1])


def _weighed(make: Callable[..., Marked], size: int, *values: Any) -> _Weighed:
    return _Weighed(make(*values), size)


def _unweighed(number: int, held: _Weighed) -> Marked:
    return held.value


def _merged(merge: Callable[[Any, Any], Any], *results: Marked) -> Marked:
    found = [result.value for result in results if result.value is not None]
    # A merge may add in place, but a task that is run again must find its inputs as they were.
    value = reduce(merge, found[1:], deepcopy(found[0])) if found else None
    return Marked(value, reduce(add, [result.marks for result in results]))


def _room(client: Any) -> float:
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    limit = sum(worker["memory_limit"] or float("inf") for worker in workers)
    return ROOM * (limit - sum(worker["metrics"]["managed_bytes"] for worker in workers))


def _run_here(
    get: Callable[..., Any],
    graph: dict[Any, Any],
    leaves: Sequence[Any],
    last: Any,
    threads: int,
    advance: Callable[[float], None],
) -> Any:
    from dask.optimization import cull

    counted = set(leaves)
    # Passed to this call alone: a Callback as a context would hear every thread's tasks.
    after_each_task = (None, None, None, lambda key, *_: advance(key in counted), None)
    return get(cull(graph, last)[0], last, num_workers=threads, callbacks=[after_each_task])


def _run_there(
    client: Any,
    graph: dict[Any, Any],
    leaves: Sequence[Any],
    last: Any,
    advance: Callable[[float], None],
) -> Any:
    from distributed import as_completed

    result, *visits = client.get(graph, [last, *leaves], sync=False)
    finished = as_completed(visits, loop=client.loop)
    del visits  # so that a partial result is freed once it has been merged
    for visit in finished:
        if visit.status == "error":
            result.cancel()
            visit.result()
        advance(1)
    return result.result()
