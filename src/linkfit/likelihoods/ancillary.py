"""What GLMs with an estimated shape, the negative binomial and the Tweedie, have in common."""

from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.families.links import Log
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import (
    Average,
    Curvature,
    Derivatives,
    Likelihood,
    Margins,
    outer_products,
)


class LogDensity(NamedTuple):
    """A log density and its derivatives in the log of the mean, then in each shape parameter."""

    value: Floats
    first: list[Floats]
    second: dict[tuple[int, int], Floats]


class WithAncillary(Likelihood):
    """The first predictor is a GLM's; the others are the family's own parameters."""

    def __init__(self, glm: GLM, shape_start: tuple[float, ...]) -> None:
        """`glm` is any member of the family: it lends its link and its range."""
        self.glm, self.shape_start = glm, shape_start
        self.has_limits, self.bounded = glm.has_limits, glm.bounded

    def log_mean(self, eta: Floats) -> Floats:
        link = self.glm.link
        if type(link) is Log:
            return eta
        mu = link.mean(eta)
        return np.where(self.glm.valid(eta, mu), np.log(mu), np.nan)

    def through_link(
        self, density: LogDensity, eta: Floats, curvature: Curvature | None, separated: Mask | None
    ) -> Derivatives:
        link, score = self.glm.link, list(density.first)
        weights = {pair: -cell for pair, cell in density.second.items()} if curvature else {}
        if type(link) is not Log:
            mu = link.mean(eta)
            slope = link.slope(eta) / mu
            weights = {(a, b): w * slope ** ((a == 0) + (b == 0)) for (a, b), w in weights.items()}
            if weights:
                weights[0, 0] -= score[0] * (link.bend(eta) / mu - slope * slope)
            score[0] = score[0] * slope
        if curvature == "expected":
            weights = outer_products(score)
        found = Derivatives(-density.value, score, weights)
        return found if separated is None else found.cleared(separated[0])

    def margins(self, y: Floats) -> Margins:
        of_mean, count = self.glm.margins(y), 1 + len(self.shape_start)
        forms, is_open = np.zeros((count, count, len(y))), np.zeros((count, len(y)), bool)
        forms[range(count), range(count)] = 1
        forms[0, 0], is_open[0] = of_mean.forms[0, 0], of_mean.open[0]
        return Margins(forms, is_open)

    def start(self, average: Average) -> Floats:
        return np.append(self.glm.start(average), self.shape_start)

    def mean(self, eta: Floats) -> Floats:
        return self.glm.mean(eta)

    def mean_slopes(self, eta: Floats) -> Floats:
        out = np.zeros((1, *eta.shape))
        out[:, :1] = self.glm.mean_slopes(eta)
        return out

    def edge_distance(self, y: Floats, eta: Floats) -> Floats:
        return self.glm.edge_distance(y, eta)
