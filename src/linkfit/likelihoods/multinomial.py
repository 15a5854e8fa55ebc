"""Softmax regression. The response is a class's number; the base class has no predictor."""

from functools import partial
from itertools import combinations

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.likelihoods.likelihood import (
    Average,
    Curvature,
    Derivatives,
    Likelihood,
    Margins,
    is_class,
)

_CERTAIN = 750.0  # exp(-this) is zero


class Multinomial(Likelihood):
    """A row has a margin against each rival class, which separates if that class is ruled out."""

    canonical = True

    def __init__(self, classes: int, base: int | None) -> None:
        """With no `base` every class has a predictor, and only a penalty identifies them."""
        self.classes, self.base = classes, base
        self.modelled = np.flatnonzero(np.arange(classes) != base)
        self._spread = np.eye(classes)[:, self.modelled]  # predictors to all classes' utilities

    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature | None, separated: Mask | None = None
    ) -> Derivatives:
        utility = self._utilities(eta)
        if separated is not None:
            utility[separated] = -np.inf
        utility -= utility.max(axis=0)
        chosen = y.astype(np.intp) * len(y) + np.arange(len(y))  # in the flattened (class, row)
        own_utility, odds = utility.take(chosen), np.exp(utility, out=utility)
        own, cells = odds.take(chosen), odds.reshape(-1)
        # The rivals' odds are summed apart from the chosen class's, where they could be lost.
        cells[chosen] = 0
        rivals = odds.sum(axis=0)
        loss, scale = np.log1p(rivals + (own - 1)) - own_utility, 1 / (rivals + own)
        weights = {}
        if curvature:
            cells[chosen] = own
            weights = self._curvatures(odds * scale)
        cells[chosen] = -rivals
        odds *= -scale
        return Derivatives(loss, [odds[k] for k in self.modelled], weights)

    def _curvatures(self, probabilities: Floats) -> dict[tuple[int, int], Floats]:
        rest = (1 - self._spread.T) @ probabilities  # Unlike 1 - p, this cannot round to zero.
        p, weights = probabilities[self.modelled], {}
        for a in range(len(p)):
            weights[a, a] = p[a] * rest[a]
            weights |= {(a, b): w for b, w in enumerate(-p[a] * p[a + 1 :], a + 1)}
        return weights

    def margins(self, y: Floats) -> Margins:
        chosen = is_class(self.classes, y)
        return Margins(chosen[None, self.modelled] - self._spread[:, :, None], ~chosen)

    def start(self, average: Average) -> Floats:
        shares = np.maximum(average(partial(is_class, self.classes)), 1e-8)
        logs = np.log(shares)
        return logs[self.modelled] - (logs.mean() if self.base is None else logs[self.base])

    def mean(self, eta: Floats) -> Floats:
        utility = self._utilities(eta)
        odds = np.exp(utility - utility.max(axis=0))
        return odds / odds.sum(axis=0)

    def mean_slopes(self, eta: Floats) -> Floats:
        p = self.mean(eta)
        return p[:, None] * (self._spread[:, :, None] - p[None, self.modelled])

    def readouts(self, predictors: int) -> Floats:
        return np.array([self._spread[a] - self._spread[b] for a, b in self._pairs()])

    def in_limit(self, eta: Floats, divergence: Floats) -> Floats:
        beaten = np.zeros((self.classes, eta.shape[1]), bool)
        for (a, b), lead in zip(self._pairs(), divergence, strict=True):
            beaten[a] |= np.isneginf(lead)
            beaten[b] |= np.isposinf(lead)
        unknown = np.zeros(eta.shape[1], bool)
        for (a, b), lead in zip(self._pairs(), divergence, strict=True):
            unknown |= np.isnan(lead) & ~beaten[a] & ~beaten[b]
        out = np.where(beaten[self.modelled], -np.inf, eta)
        if self.base is not None:
            out += np.where(beaten[self.base], _CERTAIN - out.max(axis=0), 0.0)
        return np.where(unknown, np.nan, out)

    def _pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(self.classes), 2))

    def _utilities(self, eta: Floats) -> Floats:
        utility = np.zeros((self.classes, eta.shape[1]))
        utility[self.modelled] = eta
        return utility
