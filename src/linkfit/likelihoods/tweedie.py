"""The exact Tweedie likelihood, with its dispersion and its power as predictors."""

import numpy as np
from scipy import special

from linkfit.arrays import Floats, Mask
from linkfit.families.family import Tweedie
from linkfit.families.links import Link
from linkfit.families.tweedie import series
from linkfit.likelihoods.ancillary import LogDensity, WithAncillary
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Curvature, Derivatives


def power_of(log_shape: float) -> float:
    return float(1 + special.expit(-log_shape))


class TweedieLikelihood(WithAncillary):
    """Predictors: eta, the log dispersion, and the log of a claim's gamma shape.

    That shape, (2 - power) / (power - 1), must be the same on all rows. A row's precision weight
    enters as an offset to its log dispersion.
    """

    is_deviance = False

    def __init__(self, link: Link) -> None:
        super().__init__(GLM(Tweedie(1.5), link), (0.0, 0.0))

    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature | None, separated: Mask | None = None
    ) -> Derivatives:
        log_mean, shape = self.log_mean(eta[0]), np.exp(eta[2, 0])
        density = _exponent(y, log_mean, eta[1], shape)
        positive = np.flatnonzero(y > 0)
        _add_series(density, positive, y[positive], eta[1, positive], shape)
        return self.through_link(density, eta[0], curvature, separated)


def _exponent(y: Floats, log_mean: Floats, log_dispersion: Floats, shape: float) -> LogDensity:
    """-(y mu^(1-p) / (p-1) + mu^(2-p) / (2-p)) / dispersion: two terms of the same form."""
    u = 1 / (1 + shape)  # p - 1
    du = -u * (1 - u)
    value, first = np.zeros(len(y)), np.zeros((3, len(y)))
    second = {(a, b): np.zeros(len(y)) for a in range(3) for b in range(a, 3)}
    for factor, exponent in ((y, -u), (1.0, 1 - u)):
        term = factor * np.exp(exponent * log_mean - log_dispersion) / abs(exponent)
        in_u = 1 / exponent - log_mean
        slopes: list[Floats | float] = [exponent, -1.0, in_u * du]  # of the term's log
        bends: dict[tuple[int, int], Floats | float] = {
            (0, 2): -du,
            (2, 2): (du / exponent) ** 2 - in_u * du * (1 - 2 * u),
        }
        value -= term
        for a, slope in enumerate(slopes):
            first[a] -= term * slope
        for (a, b), cell in second.items():
            cell -= term * (slopes[a] * slopes[b] + bends.get((a, b), 0.0))
    return LogDensity(value, list(first), second)


def _add_series(
    density: LogDensity, rows: np.ndarray, y: Floats, log_dispersion: Floats, shape: float
) -> None:
    """The log of the series. Its derivatives are moments of j and g = j digamma(j shape)."""

    def features(j: Floats) -> list[Floats]:
        g = j * special.digamma(j * shape)
        return [j, g, j * j, j * g, g * g - j * j * special.zeta(2, j * shape)]

    log_y, share = np.log(y), shape / (1 + shape)
    claims = np.exp(share * log_y - log_dispersion) / share
    if not (1e-8 < shape < 1e4 and (claims < 1e9).all() and (claims > 0).all()):
        density.value[:] = np.nan
        return
    log_sum, (j, g, jj, jg, gg) = series(claims, shape, features)
    var_j, cov = jj - j * j, jg - j * g
    in_shape = log_y + np.log1p(shape) + 1 - 1 / shape - log_dispersion  # d log z / d shape
    slope = in_shape * j - g
    bend = j * (1 / (1 + shape) + shape**-2) + in_shape * (in_shape * var_j - 2 * cov) + gg - g * g
    density.value[rows] += log_sum - log_y
    density.first[1][rows] -= (1 + shape) * j
    density.first[2][rows] += shape * slope
    density.second[1, 1][rows] += (1 + shape) ** 2 * var_j
    density.second[1, 2][rows] -= shape * (j + (1 + shape) * (in_shape * var_j - cov))
    density.second[2, 2][rows] += shape * (slope + shape * bend)
