"""The columns' means and standard deviations, by which a path centres and standardises them."""

from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.solve.dataset import Dataset, InMemoryData

_CANCELLED = 1e-5  # A variance this far below the mean square has lost digits.
_CONSTANT = 1e-13  # A variance this far below it is only rounding.


class Moments(NamedTuple):
    weight: float  # of all rows
    mean: Floats  # of the centred columns
    usable: Mask  # Squares and products of the column neither overflow nor vanish.
    spread: Floats  # the standard deviation, with the total weight as divisor; 0 if constant


def centred(rows: Dataset, intercept: bool) -> tuple[Dataset, Moments]:
    """Measure the columns, and centre the dense ones if an intercept can take the shift."""
    design = rows.head.designs[0]
    dense, centre = design.dense_columns, design.centre
    weight, sums, squares = rows.fold(partial(_power_sums, centre))
    mean, square = sums / weight, squares / weight
    usable = (squares == 0) | ((square > 1e-200) & (square < 1e200))
    variance, middle = square - mean**2, centre.copy()
    middle[dense[intercept:]] += mean[dense[intercept:]]
    if (variance < _CANCELLED * square)[dense[intercept:]].any():
        _, sums, squares = rows.fold(partial(_power_sums, middle))
        square = squares / weight
        variance = square - (sums / weight) ** 2
    spread = np.sqrt(np.where(variance > _CONSTANT * square, variance, 0.0))
    # A column that has no centre may be a dummy, and a larger design could not give it one.
    middle[centre == 0] = 0
    if not intercept:
        return rows, Moments(weight, mean, usable, spread)
    moments = Moments(weight, mean - (middle - centre), usable, spread)
    return rows.each_design(methodcaller("centred_on", middle)), moments


def _power_sums(centre: Floats, data: InMemoryData) -> tuple[float, Floats, Floats]:
    weight = data.n if data.weights is None else data.weights.sum()
    return float(weight), *data.designs[0].moments(data.weights, centre)
