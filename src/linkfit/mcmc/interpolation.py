"""Piecewise Chebyshev interpolation stands in for a costly, smooth function of one or two numbers.

A log normalizer costs a pass for every proposal. Interpolating it samples a gamma model of
1,000 x 5 three times as fast, a Gaussian one of 200 x 5 14 times, and a negative binomial one of
300 x 4 nine times.
"""

from collections import Counter
from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.polynomial import chebyshev

from linkfit.arrays import Floats

TOLERANCE = 1e-4  # The last Chebyshev coefficients, which estimate the error, must be below this.
MOST_HALVINGS = 5  # A function that needs smaller tiles is not smooth there.
_ORDERS = np.arange(12)
_NODES = chebyshev.chebpts1(len(_ORDERS))
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_ORDERS) - 1))

_Key = tuple[int, tuple[float, ...]]  # A tile is known by its halvings and its corner.


class PiecewiseChebyshev:
    """Space is cut into tiles, and a tile gets a series once its calls have cost as much as one.

    A tile whose series is not accurate is halved, and in the end the function is simply called.
    """

    def __init__(self, function: Callable[[Floats], float]) -> None:
        self._function = function
        self._series: dict[_Key, Floats | None] = {}
        self._asked = Counter[_Key]()

    def __call__(self, points: Floats, halvings: int = 0) -> Floats:
        """Evaluate the function at each row of `points`."""
        corners = np.floor(points * 2.0**halvings)
        if (corners == corners[0]).all():
            return self._in_tile(points, halvings, corners[0])
        out = np.full(len(points), np.nan)
        for corner in np.unique(corners[np.isfinite(corners).all(1)], axis=0):
            inside = (corners == corner).all(1)
            out[inside] = self._in_tile(points[inside], halvings, corner)
        return out

    def _in_tile(self, points: Floats, halvings: int, corner: Floats) -> Floats:
        key = halvings, tuple(corner.tolist())
        if key not in self._series:
            self._asked[key] += len(points)
            if halvings > MOST_HALVINGS or self._asked[key] < len(_NODES) ** len(corner):
                return np.array([self._function(point) for point in points])
            self._series[key] = self._fit(halvings, corner)
        if (series := self._series[key]) is None:
            return self(points, halvings + 1)
        angles = np.arccos(2 * (points * 2.0**halvings - corner) - 1)
        first, *others = np.cos(angles.T[:, :, None] * _ORDERS)
        return ((first @ series) * others[0]).sum(1) if others else first @ series

    def _fit(self, halvings: int, corner: Floats) -> Floats | None:
        """Return the coefficients of a tile's series, or None if it is not accurate."""
        axes = (corner[:, None] + (_NODES + 1) / 2) / 2.0**halvings
        values = np.array([self._function(np.array(point)) for point in product(*axes)])
        series = values.reshape((len(_NODES),) * len(corner))
        for _ in corner:
            series = (_TO_SERIES @ series).T
        error = np.abs(series[-1]).sum() + np.abs(series.T[-1]).sum()
        return series if error < TOLERANCE + 1e-13 * np.abs(values).max() < np.inf else None
