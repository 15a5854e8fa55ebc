"""A progress bar that shows only on a terminal or in a notebook, and only once work is slow."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

DELAY = 1.0  # seconds


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances the bar. Call it from one thread."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    due, done = time.monotonic() + DELAY, 0.0
    show: Callable[[float], None] | None = None

    def advance(amount: float) -> None:
        nonlocal done, show
        done += amount
        if show is None and watched and time.monotonic() > due:
            show = _start(stack, label, total)
        if show is not None:
            show(done)

    with ExitStack() as stack:
        yield advance


def _start(stack: ExitStack, label: str, total: float | None) -> Callable[[float], None]:
    from rich.console import Console
    from rich.progress import Progress

    bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
    task = bar.add_task(label, total=total)
    return lambda done: bar.update(task, completed=done)
