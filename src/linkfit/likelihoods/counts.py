"""The Poisson and negative binomial log densities, and the likelihood that estimates theta."""

import numpy as np
from scipy import special

from linkfit.arrays import Floats, Mask
from linkfit.families.distributions.discrete import negbin_mean_terms, negbin_normalizer
from linkfit.families.family import Poisson
from linkfit.families.links import Link
from linkfit.likelihoods.ancillary import LogDensity, WithAncillary
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Curvature, Derivatives

_TABLE = 4096  # Smaller counts are looked up, which is fast, and exact however large theta is.


def count_density(y: Floats, log_mean: Floats, log_theta: Floats | None) -> LogDensity:
    """Return the Poisson density if there is no theta, which must be the same on all rows."""
    if log_theta is None:
        mu = np.exp(log_mean)
        value = y * log_mean - mu + count_normalizer(y, np.inf)[0]
        return LogDensity(value, [y - mu], {(0, 0): -mu})
    log_theta = np.clip(log_theta[0] if len(y) else 0.0, -300, 300)
    value, first, second = negbin_kernel(y, log_mean, log_theta, 2)
    normalizer = count_normalizer(y, np.exp(log_theta))
    first[1] += normalizer[1]
    second[1, 1] += normalizer[2]
    return LogDensity(value + normalizer[0], first, second)


def negbin_kernel(y: Floats, log_mean: Floats, log_theta: Floats, order: int) -> LogDensity:
    """Return the terms of the log density that involve the mean, and derivatives up to `order`."""
    mu, theta = np.exp(log_mean), np.exp(log_theta)
    value, log_inflation = negbin_mean_terms(y, mu, log_mean, theta)
    density = LogDensity(value, [], {})
    if order > 0:
        share, rest = mu / (theta + mu), theta / (theta + mu)
        in_mean, shared = (y - mu) * rest, theta * (share - log_inflation)
        density.first.extend([in_mean, shared + y * share])
    if order > 1:
        mixed = in_mean * share
        in_mean_twice = -(y + theta) * share * rest
        density.second.update({(0, 0): in_mean_twice, (0, 1): mixed, (1, 1): shared - mixed})
    return density


def count_normalizer(y: Floats, theta: float) -> Floats:
    """Return the negative binomial's log normalizer, and its two derivatives in log theta."""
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
            out[:, others] = negbin_normalizer(y, theta), slope - y, bend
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
