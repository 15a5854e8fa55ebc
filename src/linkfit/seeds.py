"""What `seed=` means, wherever it is taken."""

from numbers import Integral
from typing import Any

import numpy as np

from linkfit.errors import DataError


def generator(seed: Any) -> np.random.Generator:
    whole = isinstance(seed, Integral) and int(seed) >= 0
    if not (whole or seed is None or isinstance(seed, np.random.Generator)):
        raise DataError(f"seed={seed!r:.40} must be a whole number from 0 up, or a Generator.")
    return np.random.default_rng(seed)
