"""One pool of threads for the blocks, and BLAS limited to one thread while they run."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from linkfit.errors import DataError

A = TypeVar("A")
T = TypeVar("T")
MOST_THREADS = 1024  # A larger count is surely a mistake, and is refused.
# NumPy copies rows that are far shorter than its buffer, which doubles the cost of centring them.
_BUFFER = 1024
_asked: ContextVar[int | None] = ContextVar("threads", default=None)

# glibc returns free memory to the system beyond twice the largest array freed so far, so each block
# could fault its pages in anew, which doubled the time of some fits. This array is never touched.
np.empty(2**24, np.uint8)


@cache
def _cores() -> int:
    """Count the cores that the process may use, given its affinity and any CPU quota."""
    from joblib import cpu_count

    return cpu_count()


def _default_threads() -> int:
    """Allow a thread per core, up to OMP_NUM_THREADS, which joblib and Dask set in workers."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(outermost) if outermost.isdecimal() else 0
    return min(_cores(), limit or MOST_THREADS)


def thread_count(threads: int | None) -> int:
    """Resolve `threads=` to a count. None defers to the enclosing `using`, then to the cores."""
    if threads is None:
        return _asked.get() or _default_threads()
    if not isinstance(threads, Integral) or not 1 <= threads <= MOST_THREADS:
        raise DataError(
            f"threads={threads!r} is not from 1 to {MOST_THREADS}. None uses every available core."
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
    return ThreadPoolExecutor(threads, thread_name_prefix="linkfit")


@cache
def _blas() -> list[Any]:
    import scipy.linalg  # noqa: F401  (it brings a second BLAS, which must be found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _is_per_thread(library: Any) -> bool:
    """Say whether a library's thread limit is each thread's own, and not the whole process's."""
    kind = library.internal_api
    return kind == "mkl" or (kind == "openblas" and library.threading_layer == "openmp")


def _set_limits(limits: dict[Any, int]) -> dict[Any, int]:
    """Set the thread limit of each library, and return the limits that they had."""
    before = {library: library.get_num_threads() for library in limits}
    for library, count in limits.items():
        library.set_num_threads(count)
        # Newer threadpoolctl obeys only the first thread that sets a limit, until it lets go.
        if release := getattr(library, "clear_controlling_thread", None):
            release()
    return before


class _SharedLimit:
    """A limit on the whole process is set by its first user and restored by its last."""

    lock = threading.Lock()
    users = 0
    before: dict[Any, int]


@contextmanager
def numerics() -> Iterator[None]:
    """Limit BLAS to one thread, so that sums keep one order, and turn NumPy's warnings off.

    Overflow is routine in a line search; results are checked for finiteness instead. Every thread
    that computes must enter this itself, because MKL's limit and NumPy's settings are per thread.
    """
    with _SharedLimit.lock:
        if not _SharedLimit.users:
            _SharedLimit.before = _set_limits({b: 1 for b in _blas() if not _is_per_thread(b)})
        _SharedLimit.users += 1
    own = _set_limits({b: 1 for b in _blas() if _is_per_thread(b)})
    try:
        with np.errstate(all="ignore"):
            np.setbufsize(_BUFFER)  # Leaving `errstate` restores it.
            yield
    finally:
        _set_limits(own)
        with _SharedLimit.lock:
            _SharedLimit.users -= 1
            if not _SharedLimit.users:
                _set_limits(_SharedLimit.before)


def in_order(work: Callable[[A], T], items: Iterable[A], threads: int) -> Iterator[T]:
    """Map `work` on the pool within `numerics`, in order. Nested calls run on their own thread."""
    if threads == 1 or threading.current_thread().name.startswith("linkfit"):
        yield from map(work, items)
        return
    pending: deque[Future[T]] = deque()
    try:
        for item in items:
            pending.append(_pool(threads).submit(numerics()(work), item))
            if len(pending) > 2 * threads:  # bounds the results held, and the wait after Ctrl-C
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def each(work: Callable[[A], None], items: Sequence[A], threads: int) -> None:
    """Run `work` on the pool for each item, where each call fills its own part of a result."""
    deque(in_order(work, items, threads if len(items) > 1 else 1), maxlen=0)


def _after_fork() -> None:
    _pool.cache_clear()  # a child inherits the pool but not its threads
    _SharedLimit.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
