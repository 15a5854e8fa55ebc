"""Guesses from points that are known.

The score is nearly linear in the coefficients, so any mixture of points whose shares sum to one is
nearly a point too. The quadratic is then taken about the mixture, and no pass is spent on it.
"""

import math
from collections.abc import Sequence

import numpy as np

from linkfit.arrays import Floats
from linkfit.solve.elastic.net import Net
from linkfit.solve.elastic.objective import Point

_FARTHEST = 3.0  # a larger share would magnify errors more than it gains


def ahead(done: Sequence[tuple[float, Point]], lam: float) -> Point | None:
    """A parabola in log lambda through three points of the path, spread as far as it must reach."""
    if len(done) < 3:
        return None
    reach, last = math.log(done[-1][0] / lam), math.log(done[-1][0])
    gap = math.log(done[-2][0]) - last
    stride = min(max(round(reach / gap), 1), (len(done) - 1) // 2) if gap > 0 else 1
    chosen = [done[-1 - k * stride] for k in range(3)]
    places = [math.log(known) - last for known, _ in chosen]
    if len(set(places)) < 3 or reach > 2 * places[1]:
        return None
    shares = [math.prod((-reach - b) / (a - b) for b in places if b != a) for a in places]
    return _mixture([point for _, point in chosen], shares)


def onward(trail: Sequence[tuple[float, Floats]], lam: float) -> Floats:
    """A line through the last two coefficient vectors, stopped where it meets zero."""
    (before, older), (last, coef) = trail[0], trail[-1]
    if not 0 < last - lam <= _FARTHEST * (before - last):
        return coef
    moved = coef + (coef - older) * ((last - lam) / (before - last))
    return np.where(moved * coef > 0, moved, 0.0)


def between(point: Point, earlier: Sequence[Point], net: Net) -> Point:
    """The best mixture of the points tried at one lambda, as conjugate gradients would find it."""
    if not earlier:
        return point
    moves = np.array([other.coef - point.coef for other in earlier])
    bends = np.array([point.score - other.score for other in earlier]) + moves * net.l2
    matrix, pull = moves @ bends.T, moves @ net.slack(point.coef, point.score)
    matrix = (matrix + matrix.T) / 2
    if matrix[0, 0] > 0 and np.linalg.det(matrix) > 1e-4 * abs(matrix.diagonal().prod()):
        shares = np.linalg.solve(matrix, pull)
        if np.abs(shares).max() < _FARTHEST:
            return _mixture([point, *earlier], [1 - shares.sum(), *shares])
    return between(point, earlier[:-1], net)


def _mixture(points: Sequence[Point], shares: Sequence[float]) -> Point:
    first = points[0]
    coef, score = first.coef.copy(), first.score.copy()
    for point, share in zip(points[1:], shares[1:], strict=True):
        coef += share * (point.coef - first.coef)
        score += share * (point.score - first.score)
    return Point(coef, np.nan, score)
