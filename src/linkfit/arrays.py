"""Names for the kinds of array that pass between modules, and two helpers for sequences."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def as_list(given: Any) -> list[Any]:
    """Take one name or value as a list of one."""
    return [given] if isinstance(given, str) or not np.iterable(given) else list(given)


def spans_of(sizes: Sequence[int]) -> list[slice]:
    """Lay runs of these sizes end to end."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
