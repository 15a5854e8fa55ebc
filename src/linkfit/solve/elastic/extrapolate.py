"""Guesses from points that are known.

The score is nearly linear in the coefficients, so any mixture of points whose shares sum to one is
nearly a point too. The quadratic is then taken about the mixture, and no pass is spent on it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.solve.elastic.net import Net
from linkfit.solve.elastic.objective import Point

_FARTHEST = 3.0  # a larger share would magnify errors more than it gains


class Mixture(NamedTuple):
    points: Sequence[Point]
    shares: Sequence[float] = ()  # of all but the first point, which has the rest

    def coef(self, columns: Ints | slice) -> Floats:
        return self._mixed([point.coef[columns] for point in self.points])

    def score(self, columns: Ints | slice) -> Floats:
        return self._mixed([point.score[columns] for point in self.points])

    def _mixed(self, vectors: list[Floats]) -> Floats:
        total = vectors[0]
        for vector, share in zip(vectors[1:], self.shares, strict=True):
            total = total + share * (vector - vectors[0])
        return total


def ahead(done: Sequence[tuple[float, Point]], lam: float) -> Mixture | None:
    """A parabola through three points of the path, spread about as far as it must reach."""
    if len(done) < 3 or not (gap := math.log(done[-2][0] / done[-1][0])):
        return None
    stride = min(max(round(math.log(done[-1][0] / lam) / gap / 2), 1), (len(done) - 1) // 2)
    places, points = zip(*(done[-1 - k * stride] for k in range(3)), strict=True)
    if len(set(places)) < 3:
        return None
    shares = [math.prod((lam - b) / (a - b) for b in places if b != a) for a in places[1:]]
    return Mixture(points, shares) if max(map(abs, shares)) < _FARTHEST**3 else None


def onward(trail: Sequence[tuple[float, Floats]], lam: float) -> Floats:
    """A line through the last two coefficient vectors, stopped where it meets zero."""
    (before, older), (last, coef) = trail[0], trail[-1]
    if not 0 < last - lam <= _FARTHEST * (before - last):
        return coef.copy()
    moved = coef + (coef - older) * ((last - lam) / (before - last))
    return np.where(moved * coef > 0, moved, 0.0)


def between(points: Sequence[Point], net: Net, columns: Ints) -> Mixture:
    """The best mixture of the points tried at one lambda, as conjugate gradients would find it."""
    if len(points) > 1:
        coefs = np.array([point.coef[columns] for point in points])
        scores = np.array([point.score[columns] for point in points])
        moves = coefs[1:] - coefs[0]
        matrix = (moves @ (scores[0] - scores[1:] + moves * net.l2).T).tolist()
        score = (moves @ net.kkt_residual(coefs[0], scores[0])).tolist()
        for shares in _solutions(matrix, score):
            if max(map(abs, shares)) < _FARTHEST:
                return Mixture(points[: len(shares) + 1], shares)
    return Mixture(points[:1])


def _solutions(matrix: list[list[float]], score: list[float]) -> list[list[float]]:
    """Of a system in one or two unknowns, and of its first equation, where they are definite."""
    first = matrix[0][0]
    if not first > 0:
        return []
    alone = [score[0] / first]
    if len(score) > 1:
        slope = (matrix[0][1] + matrix[1][0]) / (2 * first)
        if (rest := matrix[1][1] - slope * slope * first) > 1e-4 * abs(matrix[1][1]):
            second = (score[1] - slope * score[0]) / rest
            return [[alone[0] - slope * second, second], alone]
    return [alone]
