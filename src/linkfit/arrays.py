"""Names for the kinds of array that pass between modules, and the spans that divide one."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def spans_of(sizes: Sequence[int]) -> list[slice]:
    """Lay runs of these sizes end to end."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
