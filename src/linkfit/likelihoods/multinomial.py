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
        utility, chosen = self._utilities(eta), is_class(self.classes, y)
        if separated is not None:
            utility[separated] = -np.inf
        utility -= utility.max(axis=0)
        odds, top = np.exp(utility), utility == 0
        # The other classes' odds are summed apart from the top one's, where they would be lost.
        others = (odds - top).sum(axis=0) + (top.sum(axis=0) - 1)
        loss = np.log1p(others) - utility[y.astype(np.intp), np.arange(len(y))]
        scale = 1 / (1 + others)
        odds, chosen = odds[self.modelled], chosen[self.modelled]
        p, rest = odds * scale, (others + (1 - odds)) * scale
        weights = {}
        if curvature:
            weights = {(a, a): p[a] * rest[a] for a in range(len(p))}
            weights |= {(a, b): -p[a] * p[b] for a, b in combinations(range(len(p)), 2)}
        return Derivatives(loss, list(chosen * rest - ~chosen * p), weights)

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
