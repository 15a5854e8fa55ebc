"""A costly value that waits until it is asked for."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

from linkfit.threads import numerics

T = TypeVar("T")


class Lazy(Generic[T]):
    """A pickle holds the value, and nothing that it was computed from."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> T:
        with numerics():
            return self._compute()

    def __getstate__(self) -> dict[str, Any]:
        return {"value": self.value}
