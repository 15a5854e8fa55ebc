"""Predictions from points that have been evaluated, which cost no pass over the rows.

The score is nearly linear in the coefficients, so an affine combination of points has a known score
too. Taking the quadratic model about the best such combination is Anderson acceleration.

It saves about 15% of the CPU time of a logistic lasso path on 100,000 x 100, and 40% on
5,000 x 2,000. The line in `extrapolate` saves about 10% of a Gaussian one on 500 x 20,000.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from linkfit.arrays import Floats, Ints
from linkfit.paths.elastic_net import ElasticNet
from linkfit.paths.objective import Point

_LARGEST_SHARE = 10.0  # A larger share would magnify the points' errors more than it gains.
_DAMPING = 1e-3  # Points on a smooth path are nearly in line, and this keeps their system solvable.
_FARTHEST = 3.0  # A line is followed for at most this many times the gap between its points.


class AffineCombination(NamedTuple):
    """It combines points with shares that sum to one."""

    points: Sequence[Point]
    shares: Sequence[float] = ()  # of all but the first point, which has the rest

    def coef(self, columns: Ints | slice) -> Floats:
        return self._combined([point.coef[columns] for point in self.points])

    def score(self, columns: Ints | slice) -> Floats:
        return self._combined([point.score[columns] for point in self.points])

    def _combined(self, vectors: list[Floats]) -> Floats:
        total = vectors[0]
        for vector, share in zip(vectors[1:], self.shares, strict=True):
            total = total + share * (vector - vectors[0])
        return total


def best_combination(points: Sequence[Point], net: ElasticNet, columns: Ints) -> AffineCombination:
    """Return the combination with the least objective, by the secant estimate of its curvature.

    The last points are left out for as long as that estimate is not to be trusted.
    """
    if len(points) > 1:
        coefs = np.array([point.coef[columns] for point in points])
        scores = np.array([point.score[columns] for point in points])
        moves = coefs[1:] - coefs[0]
        slopes = moves @ net.kkt_residual(coefs[0], scores[0])
        matrix = moves @ (scores[0] - scores[1:] + moves * net.l2).T
        matrix = (matrix + matrix.T) / 2
        matrix.flat[:: len(matrix) + 1] *= 1 + _DAMPING
        for count in range(len(moves), 0, -1):
            _, shares, failed = lapack.dposv(matrix[:count, :count], slopes[:count])
            if not failed and np.abs(shares).max() < _LARGEST_SHARE:
                return AffineCombination(points[: count + 1], shares.tolist())
    return AffineCombination(points[:1])


def extrapolate(trail: Sequence[tuple[float, Floats]], lam: float) -> Floats:
    """Follow the line through two lambdas' coefficients to `lam`, stopping each one at zero."""
    (before, older), (last, coef) = trail[0], trail[-1]
    if not 0 < last - lam <= _FARTHEST * (before - last):
        return coef.copy()
    moved = coef + (coef - older) * ((last - lam) / (before - last))
    return np.where(moved * coef > 0, moved, 0.0)
