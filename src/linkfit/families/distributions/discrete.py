"""Distributions of counts and classes."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.families.distributions.base import Distribution, Values, WithMean

_HUGE_COUNT = 1e15  # Beyond this mean a Poisson count is its mean, to eight digits.


def _count(y: Values) -> Floats:
    return np.floor(np.maximum(y, 0))


@dataclass(frozen=True)
class PoissonDistribution(WithMean):
    discrete = True

    @property
    def variance(self) -> Floats:
        return self.mu

    def cdf(self, y: Values) -> Floats:
        return special.gammaincc(_count(y) + 1, self.mu) * (y >= 0)

    def sf(self, y: Values) -> Floats:
        return np.where(y < 0, 1.0, special.gammainc(_count(y) + 1, self.mu))

    def pmf(self, y: Values) -> Floats:
        k = _count(y)
        return np.exp(special.xlogy(k, self.mu) - self.mu - special.gammaln(k + 1)) * (k == y)

    def _draw(self, rng: np.random.Generator) -> Floats:
        capped = np.minimum(self.mu, _HUGE_COUNT)
        return rng.poisson(capped) + (self.mu - capped)


def negbin_normalizer(y: Floats, theta: Values) -> Floats:
    """Return log(Gamma(y + theta) / (Gamma(theta) theta^y y!)), which does not involve the mean."""
    return -special.betaln(theta, y + 1) - np.log(y + theta) - y * np.log(theta)


def negbin_mean_terms(
    y: Floats, mu: Floats, log_mean: Floats, theta: Values
) -> tuple[Floats, Floats]:
    """Return the log density less its normalizer, and the log of the variance over the mean."""
    log_inflation = np.log1p(mu / theta)
    return y * log_mean - (y + theta) * log_inflation, log_inflation


def negbin_log_density(y: Floats, mu: Floats, theta: Values) -> Floats:
    """Return the negative binomial's log density. The counts need not be whole."""
    log_mean = special.xlogy(y > 0, mu)  # A count of zero may have a mean of zero.
    return negbin_normalizer(y, theta) + negbin_mean_terms(y, mu, log_mean, theta)[0]


@dataclass(frozen=True)
class NegativeBinomialDistribution(WithMean):
    theta: Floats
    discrete = True

    @property
    def variance(self) -> Floats:
        return self.mu + self.mu**2 / self.theta

    def cdf(self, y: Values) -> Floats:
        return special.betainc(self.theta, _count(y) + 1, 1 / (1 + self.mu / self.theta)) * (y >= 0)

    def sf(self, y: Values) -> Floats:
        share = self.mu / (self.mu + self.theta)
        return np.where(y < 0, 1.0, special.betainc(_count(y) + 1, self.theta, share))

    def pmf(self, y: Values) -> Floats:
        k = _count(y)
        return np.exp(negbin_log_density(k, self.mu, self.theta)) * (k == y)

    def _draw(self, rng: np.random.Generator) -> Floats:
        return PoissonDistribution(rng.gamma(self.theta, self.mu / self.theta)).draw(rng)


@dataclass(frozen=True)
class BinomialDistribution(Distribution):
    p: Floats
    trials: Floats
    discrete = True

    @property
    def mean(self) -> Floats:
        return self.p * self.trials

    @property
    def variance(self) -> Floats:
        return self.mean * (1 - self.p)

    def cdf(self, y: Values) -> Floats:
        k = _count(y)
        inner = 1 - self.p
        if (self.trials != 1).any():
            inner = special.betainc(np.maximum(self.trials - k, 1e-9), k + 1, inner)
        return np.where(k >= self.trials, 1 + 0 * self.p, inner) * (y >= 0)

    def sf(self, y: Values) -> Floats:
        k = _count(y)
        inner = special.betainc(k + 1, np.maximum(self.trials - k, 1e-9), self.p)
        return np.where(y < 0, 1.0, inner * (k < self.trials))

    def pmf(self, y: Values) -> Floats:
        k = np.minimum(_count(y), self.trials)
        misses = self.trials - k
        ways = -special.betaln(k + 1, misses + 1) - np.log1p(self.trials)
        return np.exp(ways + special.xlogy(k, self.p) + special.xlog1py(misses, -self.p)) * (k == y)

    def _draw(self, rng: np.random.Generator) -> Floats:
        if (self.trials != np.rint(self.trials)).any():
            raise DataError(
                "Some rows' numbers of trials are not whole, so no successes can be drawn. "
                "Model cbind(successes, failures), or give weights that count the trials."
            )
        return rng.binomial(self.trials.astype(np.int64), self.p).astype(float)


@dataclass(frozen=True)
class ZeroModified(Distribution):
    """The response is a zero-truncated count with probability `positive`, and otherwise zero."""

    count: Distribution
    positive: Floats
    discrete = True

    @property
    def _share(self) -> Floats:
        return self.positive / np.maximum(self.count.sf(0.0), 1e-300)

    @property
    def mean(self) -> Floats:
        return self._share * self.count.mean

    @property
    def variance(self) -> Floats:
        square = self._share * (self.count.variance + self.count.mean**2)
        return np.maximum(square - self.mean**2, 0)

    def cdf(self, y: Values) -> Floats:
        return np.maximum(1 - self.sf(y), 0)

    def sf(self, y: Values) -> Floats:
        return np.where(y < 0, 1.0, self._share * self.count.sf(y))

    def pmf(self, y: Values) -> Floats:
        return np.where(y == 0, 1 - self.positive, self._share * self.count.pmf(y))


@dataclass(frozen=True)
class Classes(Distribution):
    """The response is a class's number; `p` has a row per class."""

    p: Floats
    discrete = True

    @property
    def _numbers(self) -> Floats:
        return np.arange(len(self.p), dtype=float)

    @property
    def mean(self) -> Floats:
        return self._numbers @ self.p

    @property
    def variance(self) -> Floats:
        return np.maximum(self._numbers**2 @ self.p - self.mean**2, 0)

    def cdf(self, y: Values) -> Floats:
        return np.sum([p * (k <= y) for k, p in enumerate(self.p)], axis=0)

    def sf(self, y: Values) -> Floats:
        return np.sum([p * (k > y) for k, p in enumerate(self.p)], axis=0)

    def quantile(self, q: Values) -> Floats:
        return (np.cumsum(self.p[:-1], axis=0) < q).sum(axis=0) + 0 * self.p[0]
