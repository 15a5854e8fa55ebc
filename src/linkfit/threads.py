"""One pool of threads for the blocks, and BLAS held to one thread while they run."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import repeat
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from linkfit.errors import DataError

A = TypeVar("A")
T = TypeVar("T")
MOST_THREADS = 1024
_asked: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def thread_count(threads: int | None) -> int:
    """What `threads=` asks for: by default, what the enclosing `using` says, or every core."""
    if threads is None:
        return _asked.get() or _cores()
    if not isinstance(threads, Integral) or not 1 <= threads <= MOST_THREADS:
        raise DataError(
            f"threads={threads!r} is not from 1 to {MOST_THREADS}. None uses every core."
        )
    return int(threads)


@contextmanager
def using(threads: int) -> Iterator[None]:
    """Set the default for code that has no `threads` of its own, such as the reading of a frame."""
    token = _asked.set(threads)
    try:
        yield
    finally:
        _asked.reset(token)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="linkfit", initializer=_start_worker)


@cache
def _blas() -> list[Any]:
    import scipy.linalg  # noqa: F401  (it brings a second BLAS, which must be found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Limit:
    """The limit is process-wide, so the first user sets it and the last restores it."""

    lock = threading.Lock()
    users = 0
    before: list[int]


def _set_blas(counts: Iterable[int]) -> None:
    for library, count in zip(_blas(), counts, strict=False):
        library.set_num_threads(count)
        # Newer threadpoolctl obeys only the first thread that sets a limit, until it lets go.
        if release := getattr(library, "clear_controlling_thread", None):
            release()


def _start_worker() -> None:
    with _Limit.lock:  # under OpenMP the limit is each thread's own
        if _Limit.users:
            _set_blas(repeat(1))


@contextmanager
def numerics() -> Iterator[None]:
    """Single-threaded BLAS, so that sums keep one order, and NumPy's warnings off.

    Overflow is routine in a line search; results are checked for finiteness instead.
    """
    with _Limit.lock:
        if not _Limit.users:
            _Limit.before = [library.get_num_threads() for library in _blas()]
            _set_blas(repeat(1))
        _Limit.users += 1
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with _Limit.lock:
            _Limit.users -= 1
            if not _Limit.users:
                _set_blas(_Limit.before)


def in_order(work: Callable[[A], T], items: Iterable[A], threads: int) -> Iterator[T]:
    """`map` on the pool, within `numerics`. Work already on the pool runs where it is."""
    if threads == 1 or threading.current_thread().name.startswith("linkfit"):
        yield from map(work, items)
        return
    pending: deque[Future[T]] = deque()
    try:
        for item in items:
            pending.append(_pool(threads).submit(np.errstate(all="ignore")(work), item))
            if len(pending) > 2 * threads:  # bounds the results held, and the wait after Ctrl-C
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def each(work: Callable[[A], None], items: Sequence[A], threads: int) -> None:
    """`in_order`, for work that fills its own part of a result."""
    deque(in_order(work, items, threads if len(items) > 1 else 1), maxlen=0)


def _after_fork() -> None:
    _pool.cache_clear()  # a child inherits the pool but not its threads
    _Limit.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
