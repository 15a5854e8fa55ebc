"""Compilation of kernels. Importing this module loads numba, so small fits never do."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile on first use, to code that releases the GIL and may reorder its sums."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return cast(F, numba.njit(**options)(function))
