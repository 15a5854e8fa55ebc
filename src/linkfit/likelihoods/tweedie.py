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
        kernel = tweedie_kernel((2.0, 1.0), y, log_mean, eta[2, 0], 2)
        density = _over_dispersion(kernel, eta[1])
        positive = np.flatnonzero(y > 0)
        _add_series(density, positive, y[positive], eta[1, positive], shape)
        return self.through_link(density, eta[0], curvature, separated)


def tweedie_kernel(
    limits: tuple[float, float], y: Floats, log_mean: Floats, logit: Floats, order: int
) -> LogDensity:
    """Return -y mu^(1-p) / (p-1) - mu^(2-p) / (2-p), and its derivatives up to `order`.

    The power p moves from one of its `limits` to the other as `logit` rises.
    """
    (first_limit, last_limit), share, rest = limits, special.expit(logit), special.expit(-logit)
    # Each exponent is a weighted mean of its limits, which keeps its digits where it is near zero.
    falling, rising = ((k - first_limit) * rest + (k - last_limit) * share for k in (1, 2))
    actual = y * np.exp(np.minimum(falling * log_mean, 600)) / falling
    expected = np.exp(rising * log_mean) / -rising
    density = LogDensity(actual + expected, [], {})
    if order == 0:
        return density
    # Both terms have the form factor * mu^exponent / exponent, so they share their derivatives.
    terms = (actual, falling), (expected, rising)
    stretch = (first_limit - last_limit) * share * rest
    in_logit = [term * (log_mean - 1 / exponent) * stretch for term, exponent in terms]
    density.first.extend([actual * falling + expected * rising, in_logit[0] + in_logit[1]])
    if order > 1:
        density.second[0, 0] = actual * falling**2 + expected * rising**2
        density.second[0, 1] = density.first[0] * log_mean * stretch
        twice = sum(term * ((log_mean - 1 / e) ** 2 + 1 / e**2) for term, e in terms)
        density.second[1, 1] = twice * stretch**2 + density.first[1] * (rest - share)
    return density


def _over_dispersion(kernel: LogDensity, log_dispersion: Floats) -> LogDensity:
    """Divide the kernel by the dispersion, whose log becomes the middle of three parameters."""
    precision = np.exp(-log_dispersion)
    value, in_mean, in_shape = (part * precision for part in (kernel.value, *kernel.first))
    second = {(2 * a, 2 * b): part * precision for (a, b), part in kernel.second.items()}
    second |= {(0, 1): -in_mean, (1, 1): value.copy(), (1, 2): -in_shape}
    return LogDensity(value, [in_mean, -value, in_shape], second)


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
