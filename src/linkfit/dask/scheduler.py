"""Tasks run on the current Dask scheduler, which is a cluster's or a local one."""

import pickle
import sys
from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

from linkfit.threads import numerics

Advance = Callable[[float], None]


def current_client() -> Any:
    """Return the client that `dask.compute` would use, or None if it would run locally."""
    import dask

    if (distributed := sys.modules.get("distributed")) is None:
        return None
    chosen = dask.config.get("scheduler", None)
    if chosen not in (None, "distributed", "dask.distributed"):
        owner = getattr(chosen, "__self__", chosen)  # The setting may be a client or its `get`.
        return owner if isinstance(owner, distributed.Client) else None
    try:
        return distributed.get_client()
    except ValueError:
        return None


def free_memory(client: Any) -> float:
    """Return how many more bytes the cluster's workers can hold."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    limit = sum(worker["memory_limit"] or float("inf") for worker in workers)
    return limit - sum(worker["metrics"]["managed_bytes"] for worker in workers)


def tasks(label: str, function: Callable[..., Any], inputs: Sequence[Sequence[Any]]) -> list[Any]:
    """Make one delayed call of the function for each list of arguments."""
    import dask

    call = dask.delayed(_TaskFunction(function), pure=False, traverse=False)
    return [call(*given, dask_key_name=f"linkfit-{label}-{uuid4().hex}") for given in inputs]


def compute(root: Any, leaves: Sequence[Any], threads: int, advance: Advance) -> Any:
    """Compute the root of a tree of tasks, and call `advance` as each leaf finishes."""
    if (client := current_client()) is None:
        keys = {leaf.key for leaf in leaves}
        # A `Callback` used as a context would also be told of other threads' tasks.
        after_each_task = (None, None, None, lambda key, *_: advance(key in keys), None)
        return root.compute(num_workers=threads, callbacks=[after_each_task])

    from distributed import as_completed

    result, *futures = client.compute([root, *leaves], optimize_graph=False)
    finished = as_completed(futures, loop=client.loop)
    del futures  # A leaf's result can then be freed once it has been merged.
    for future in finished:
        if future.status == "error":
            result.cancel()
            future.result()
        advance(1)
    return result.result()


class _TaskFunction:
    """The function runs within `numerics`, and is pickled once however many tasks call it."""

    def __init__(self, function: Callable[..., Any] | None, pickled: bytes = b"") -> None:
        self._function, self._pickled = function, pickled

    def __call__(self, *values: Any) -> Any:
        function = self._function or pickle.loads(self._pickled)
        with numerics():
            return function(*values)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        self._pickled = self._pickled or cloudpickle.dumps(self._function)
        return _TaskFunction, (None, self._pickled)
