"""The Poisson and negative binomial log densities, and the likelihood that estimates theta."""

import numpy as np
from scipy import special

from linkfit.arrays import Floats, Mask
from linkfit.families.family import Poisson
from linkfit.families.links import Link
from linkfit.likelihoods.ancillary import LogDensity, WithAncillary
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Curvature, Derivatives

_TABLE = 4096  # counts below this are looked up, which is fast, and exact however large theta is


def count_density(y: Floats, log_mean: Floats, log_theta: Floats | None) -> LogDensity:
    """Poisson if there is no theta, which otherwise must be the same on all rows."""
    mu = np.exp(log_mean)
    if log_theta is None:
        value = y * log_mean - mu + _of_counts(y, np.inf)[0]
        return LogDensity(value, [y - mu], {(0, 0): -mu})
    theta = np.exp(np.clip(log_theta[0] if len(y) else 0.0, -300, 300))
    ways, ways_slope, ways_bend = _of_counts(y, theta)
    spread, rest = np.log1p(mu / theta), theta / (theta + mu)
    share = mu / (theta + mu)
    expected = (y + theta) * share
    bend = expected * rest
    return LogDensity(
        ways + y * log_mean - (y + theta) * spread,
        [(y - mu) * rest, ways_slope - theta * (spread - share) + y * share],
        {
            (0, 0): -bend,
            (0, 1): (y - mu) * share * rest,
            (1, 1): ways_bend - theta * (spread - share) - (y - mu) * share * rest,
        },
    )


def _of_counts(y: Floats, theta: float) -> Floats:
    """log(Gamma(y + theta) / (Gamma(theta) theta^y y!)), and two derivatives in log theta."""
    whole = np.minimum(y, _TABLE).astype(np.intp)
    j = np.arange(whole.max(initial=0))
    share = j / (theta + j)
    table = np.zeros((3, len(j) + 1))
    steps = [np.log1p(j / theta) - np.log1p(j), -share, share * (1 - share)]
    np.cumsum(steps, axis=1, out=table[:, 1:])
    out = table[: 1 if theta == np.inf else 3].take(whole, axis=1)
    if len(others := np.flatnonzero(whole != y)):
        y = y[others]
        if theta == np.inf:
            out[0, others] = -special.gammaln(y + 1)
        else:
            slope = theta * (special.digamma(y + theta) - special.digamma(theta))
            bend = slope + theta**2 * (special.zeta(2, y + theta) - special.zeta(2, theta))
            ways = -special.betaln(theta, y + 1) - np.log(y + theta) - y * np.log(theta)
            out[:, others] = ways, slope - y, bend
    return out


class NegativeBinomialLikelihood(WithAncillary):
    """Predictors: eta, and log theta."""

    def __init__(self, link: Link) -> None:
        super().__init__(GLM(Poisson(), link), (0.0,))

    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature | None, separated: Mask | None = None
    ) -> Derivatives:
        density = count_density(y, self.log_mean(eta[0]), eta[1])
        return self.through_link(density, eta[0], curvature, separated)
