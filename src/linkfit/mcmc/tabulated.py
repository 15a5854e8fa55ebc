"""A costly, smooth function of one or two numbers, interpolated where it is asked for often."""

from collections import Counter
from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.polynomial import chebyshev

from linkfit.arrays import Floats

TOLERANCE = 1e-4  # on the last Chebyshev coefficients, which bound the error of a log density
MOST_HALVINGS = 5
_ORDERS = np.arange(12)
_NODES = chebyshev.chebpts1(len(_ORDERS))
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_ORDERS) - 1))

_Key = tuple[int, tuple[float, ...]]  # how often a unit tile was halved, and which one it is


class Tabulated:
    """Space is cut into tiles. One gets a Chebyshev series once that is cheaper than going without.

    A tile whose series is not accurate is halved, and in the end the function is simply called.
    """

    def __init__(self, function: Callable[[Floats], float]) -> None:
        self._function = function
        self._series: dict[_Key, Floats | None] = {}
        self._asked = Counter[_Key]()

    def __call__(self, points: Floats, halvings: int = 0) -> Floats:
        """The function at each row of `points`."""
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
        axes = (corner[:, None] + (_NODES + 1) / 2) / 2.0**halvings
        values = np.array([self._function(np.array(point)) for point in product(*axes)])
        series = values.reshape((len(_NODES),) * len(corner))
        for _ in corner:
            series = (_TO_SERIES @ series).T
        error = np.abs(series[-1]).sum() + np.abs(series.T[-1]).sum()
        return series if error < TOLERANCE + 1e-13 * np.abs(values).max() < np.inf else None
