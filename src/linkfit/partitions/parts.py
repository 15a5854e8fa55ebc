"""A value per partition, made on demand, and the one way to visit them all: a tree of tasks."""

import io
import pickle
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Generic, TypeVar
from uuid import uuid4

from linkfit.progress import progress
from linkfit.solve.rows import add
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
    """A function as a task. It is pickled once, and never drags a graph along with it."""

    def __init__(self, function: Callable[..., Any] | None, pickled: bytes = b"") -> None:
        self._function, self._pickled = function, pickled

    def __call__(self, *values: Any) -> Any:
        function = self._function or pickle.loads(self._pickled)
        with numerics():
            return function(*values)

    def __reduce__(self) -> tuple[Any, ...]:
        self._pickled = self._pickled or _without_graphs(self._function)
        return _Job, (None, self._pickled)


def _without_graphs(function: Any) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, Parts):
                return type(None), ()
            return super().reducer_override(value)

    out = io.BytesIO()
    Pickler(out).dump(function)
    return out.getvalue()


@dataclass(frozen=True)
class _Weighed:
    """Tells the scheduler what a kept value costs to hold and to move."""

    value: Any
    size: int

    def __sizeof__(self) -> int:
        return self.size


@dataclass(frozen=True)
class Parts(Generic[T]):
    """Value i is `make(i, *keys[i])`, where a key of the graph stands for its task's result.

    A value or a result of None stands for nothing, and is passed over.
    """

    graph: dict[Any, Any]
    keys: dict[int, tuple[Any, ...]]
    make: Callable[..., T]
    threads: int  # for Dask's local scheduler
    passes: list[int]  # the partitions of each pass so far; shared by all that read one source

    @staticmethod
    def of(values: Sequence[U], threads: int) -> "Parts[U]":
        name = _name("given")
        graph = {(name, k): value for k, value in enumerate(values)}
        return Parts(graph, {key[1]: (key,) for key in graph}, _given, threads, [])

    def map(self, change: Callable[[T], U]) -> "Parts[U]":
        return self._making(partial(_then, self.make, change))

    def only(self, numbers: Iterable[int]) -> "Parts[T]":
        return replace(self, keys={number: self.keys[number] for number in numbers})

    def beside(self, other: "Parts[U]") -> "Parts[tuple[T, U]]":
        """Pairs of values from two sets of the same partitions."""
        first = len(next(iter(self.keys.values())))
        keys = {number: own + other.keys[number] for number, own in self.keys.items()}
        both = replace(self, graph=self.graph | other.graph, keys=keys)
        return both._making(partial(_pair, self.make, other.make, first))

    def fold(self, visit: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        """One pass. Results are merged in a fixed order."""
        graph, leaves = self.map(visit)._tasks("visit")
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
                return _run_here(get, graph, leaves, level[0], self.threads, advance)
            return _run_there(client, graph, leaves, level[0], advance)

    def kept(self, size: int, free: bool) -> "Kept[T]":
        """Held by a cluster that has room for `size` bytes; without one, only if that is `free`."""
        import dask
        from dask.delayed import Delayed

        get, client = _scheduler()
        if not (free if client is None else size <= _room(client)):
            return Kept(self, None, client)
        tasks, names = self.map(partial(_Weighed, size=size // len(self.keys)))._tasks("rows")
        weighed = [Delayed(name, tasks) for name in names]
        options = {"num_workers": self.threads, "scheduler": get} if client is None else {}
        held = dask.persist(*weighed, optimize_graph=False, **options)
        graph = {key: value for one in held for key, value in dict(one.dask).items()}
        keys = {number: (one.key,) for number, one in zip(self.keys, held, strict=True)}
        return Kept(self, replace(self, graph=graph, keys=keys, make=_unweighed), client)

    def _making(self, make: Callable[..., U]) -> "Parts[U]":
        return Parts(self.graph, self.keys, make, self.threads, self.passes)

    def _tasks(self, what: str) -> tuple[dict[Any, Any], list[Any]]:
        name, job = _name(what), _Job(self.make)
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


def _given(number: int, value: T) -> T:
    return value


def _then(first: Callable[..., T], second: Callable[[T], Any], *values: Any) -> Any:
    value = first(*values)
    return None if value is None else second(value)


def _pair(one: Any, two: Any, first: int, number: int, *results: Any) -> tuple[Any, Any]:
    return one(number, *results[:first]), two(number, *results[first:])


def _unweighed(number: int, held: _Weighed) -> Any:
    return held.value


def _merged(merge: Callable[[T, T], T], *results: T | None) -> T | None:
    found = [result for result in results if result is not None]
    # A merge may add in place, but a task that is run again must find its inputs as they were.
    return reduce(merge, found[1:], deepcopy(found[0])) if found else None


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
    from dask.callbacks import Callback
    from dask.optimization import cull

    counted = set(leaves)
    with Callback(posttask=lambda key, *_: advance(key in counted)):
        return get(cull(graph, last)[0], last, num_workers=threads)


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
