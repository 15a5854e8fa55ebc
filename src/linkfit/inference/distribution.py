"""The distribution of each row's response, given its predictors.

Parameters and results have the rows on their last axis; `y` and `q` broadcast against them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError
from linkfit.families import family as families
from linkfit.inference.quantiles import continuous_quantile, whole_quantile
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.likelihoods.zeros import Hurdle, TwoPart
from linkfit.solve.estimate import Estimate
from linkfit.solve.rows import Batch

Values = Floats | float
_HUGE_COUNT = 1e15  # beyond this mean a Poisson count is its mean, to eight digits


def response_distribution(
    likelihood: Likelihood, eta: Floats, dispersion: Values, trials: Floats | None = None
) -> "Distribution":
    """A binomial response is a number of successes, and a class is its number.

    `dispersion`, already divided by any precision weights, matters only to the families that
    estimate one: as in R, weights leave the distribution of a count as it is.
    """
    with np.errstate(all="ignore"):
        if isinstance(likelihood, TwoPart):
            return _two_part(likelihood, eta)
        mean = likelihood.mean(eta)
    if not isinstance(likelihood, GLM):
        return Classes(mean)
    return of_family(likelihood.family, mean[0], dispersion, trials)


def of_family(
    family: families.Family, mu: Floats, dispersion: Values, trials: Floats | None = None
) -> "Distribution":
    kind, phi = type(family), np.broadcast_to(dispersion, mu.shape)
    tries = np.broadcast_to(1.0 if trials is None else trials, mu.shape)
    if kind is families.Binomial:
        return Binomial(mu, tries)
    if kind is families.Poisson:
        return Poisson(mu)
    if isinstance(family, families.NegativeBinomial) and kind is families.NegativeBinomial:
        return NegativeBinomial(mu, np.broadcast_to(family.theta, mu.shape))
    if isinstance(family, families.PowerVariance) and kind.__module__ == families.__name__:
        if 1 < family.power < 2:
            return Tweedie(mu, phi, np.broadcast_to(family.power, mu.shape))
        by_power = {0.0: Gaussian, 2.0: Gamma, 3.0: InverseGaussian}
        if family.power in by_power:
            return by_power[family.power](mu, phi)
    return Moments(mu * tries, family.variance(mu) * phi * tries, repr(family))


def of_batch(
    likelihood: Likelihood, estimate: Estimate, dispersion: float, sampling: bool, batch: Batch
) -> "Distribution":
    """Of training rows, whose responses on the same scale are `observed(batch)`.

    `sampling` says that the weights are survey weights, which make no row more precise.
    """
    phi: Values = dispersion
    if batch.weights is not None and not sampling:
        phi = dispersion / batch.weights
        for counted in (batch.freq, batch.trials):
            phi = phi if counted is None else phi * counted
    return response_distribution(likelihood, estimate.eta(likelihood, batch), phi, batch.trials)


def observed(batch: Batch) -> Floats:
    """The responses, with proportions turned back into successes."""
    return batch.y if batch.trials is None else np.round(batch.y * batch.trials, 7)


def _two_part(likelihood: TwoPart, eta: Floats) -> "Distribution":
    mu = np.exp(eta[0])
    count = NegativeBinomial(mu, np.exp(eta[2])) if likelihood.negbin else Poisson(mu)
    if isinstance(likelihood, Hurdle):
        # A truncated count tends to 1 as its mean tends to 0.
        count = replace(count, mu=np.maximum(mu, 1e-100))
        return ZeroModified(count, special.expit(eta[1]))
    return ZeroModified(count, likelihood.count_share(eta) * count.sf(0.0))


@dataclass(frozen=True)
class Distribution(ABC):
    whole: ClassVar[bool] = False

    @property
    def discrete(self) -> bool:
        """Whether the response is a whole number. A Tweedie is not, but has a mass at zero."""
        return self.whole

    @property
    @abstractmethod
    def mean(self) -> Floats: ...

    @property
    @abstractmethod
    def variance(self) -> Floats: ...

    @abstractmethod
    def cdf(self, y: Values) -> Floats:
        """P(Y <= y)"""

    @abstractmethod
    def sf(self, y: Values) -> Floats:
        """P(Y > y), accurate far into the tail."""

    def below(self, y: Values) -> Floats:
        """P(Y < y)"""
        return self.cdf(np.ceil(y) - 1 if self.discrete else y)

    def pmf(self, y: Values) -> Floats:
        """P(Y = y)"""
        return self.cdf(y) - self.below(y)

    def quantile(self, q: Values) -> Floats:
        """The least y with P(Y <= y) >= q, for one q between 0 and 1 or one per row."""
        search = whole_quantile if self.discrete else continuous_quantile
        with np.errstate(all="ignore"):
            return search(lambda y, rows: self.take(rows).cdf(y), q, self.mean, self.variance)

    def draw(self, rng: np.random.Generator) -> Floats:
        """A response per row, NaN where a parameter is."""
        known = np.isfinite(self.mean + self.variance)
        if known.all():
            return self._draw(rng)
        out = np.full(len(known), np.nan)
        out[known] = self.take(np.flatnonzero(known))._draw(rng)
        return out

    def take(self, rows: Ints) -> Self:
        parts: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        taken: dict[str, Any] = {
            name: part.take(rows) if isinstance(part, Distribution) else part[..., rows]
            for name, part in parts.items()
            if isinstance(part, Distribution | np.ndarray)
        }
        return replace(self, **taken)

    def _draw(self, rng: np.random.Generator) -> Floats:
        return self.quantile(rng.random(len(self.mean)))


@dataclass(frozen=True)
class _WithMean(Distribution):
    mu: Floats

    @property
    def mean(self) -> Floats:
        return self.mu


@dataclass(frozen=True)
class Moments(_WithMean):
    """A family that has a mean and a variance, and no distribution."""

    spread: Floats
    family: str

    @property
    def variance(self) -> Floats:
        return self.spread

    def cdf(self, y: Any) -> Floats:
        raise DataError(
            f"The {self.family} family gives a mean and a variance but no distribution, which "
            "this needs. Fit a family that has one, such as 'negbin' for overdispersed counts."
        )

    sf = quantile = draw = cdf  # type: ignore[assignment]


@dataclass(frozen=True)
class Gaussian(_WithMean):
    phi: Floats

    @property
    def variance(self) -> Floats:
        return self.phi

    def cdf(self, y: Values) -> Floats:
        return special.ndtr((y - self.mu) / np.sqrt(self.phi))

    def sf(self, y: Values) -> Floats:
        return special.ndtr((self.mu - y) / np.sqrt(self.phi))

    def quantile(self, q: Values) -> Floats:
        return self.mu + np.sqrt(self.phi) * special.ndtri(q)


@dataclass(frozen=True)
class Gamma(_WithMean):
    phi: Floats

    @property
    def variance(self) -> Floats:
        return self.phi * self.mu**2

    def cdf(self, y: Values) -> Floats:
        return special.gammainc(1 / self.phi, np.maximum(y, 0) / (self.mu * self.phi))

    def sf(self, y: Values) -> Floats:
        return special.gammaincc(1 / self.phi, np.maximum(y, 0) / (self.mu * self.phi))

    def quantile(self, q: Values) -> Floats:
        return special.gammaincinv(1 / self.phi, q) * self.mu * self.phi

    def _draw(self, rng: np.random.Generator) -> Floats:
        return rng.gamma(1 / self.phi, self.mu * self.phi)


@dataclass(frozen=True)
class InverseGaussian(_WithMean):
    phi: Floats

    @property
    def variance(self) -> Floats:
        return self.phi * self.mu**3

    def cdf(self, y: Values) -> Floats:
        z, extra = self._terms(y)
        return special.ndtr(z) + extra

    def sf(self, y: Values) -> Floats:
        z, extra = self._terms(y)
        return np.maximum(special.ndtr(-z) - extra, 0)

    def _terms(self, y: Values) -> tuple[Floats, Floats]:
        y = np.clip(y, 1e-200, 1e200)
        root = np.sqrt(self.phi * y)
        z = (y / self.mu - 1) / root
        return z, 0.5 * np.exp(-z * z / 2) * special.erfcx((y / self.mu + 1) / root / np.sqrt(2))

    def _draw(self, rng: np.random.Generator) -> Floats:
        return rng.wald(self.mu, 1 / self.phi)


@dataclass(frozen=True)
class Tweedie(_WithMean):
    """A Poisson number of gamma claims."""

    phi: Floats
    power: Floats

    @property
    def variance(self) -> Floats:
        return self.phi * self.mu**self.power

    def cdf(self, y: Values) -> Floats:
        return (np.exp(-self._parts()[0]) + self._over_claims(special.gammainc, y)) * (y >= 0)

    def sf(self, y: Values) -> Floats:
        return np.where(y < 0, 1.0, self._over_claims(special.gammaincc, y))

    def below(self, y: Values) -> Floats:
        return self.cdf(y) * (y > 0)

    def _parts(self) -> tuple[Floats, Floats, Floats]:
        """The mean number of claims, and one claim's shape and scale."""
        p, phi = self.power, self.phi
        scale = np.maximum(phi * (p - 1) * self.mu ** (p - 1), 1e-300)
        return self.mu ** (2 - p) / (phi * (2 - p)), (2 - p) / (p - 1), scale

    def _over_claims(self, tail: np.ufunc, y: Values) -> Floats:
        """The sum over one claim or more. A wide, smooth peak is summed at a stride."""
        claims, shape, scale = self._parts()
        x, spread = np.maximum(y, 0) / scale, np.sqrt(claims)
        stride = np.where(claims < 100, 1, np.maximum(np.floor(spread / np.sqrt(1 + shape)), 1))
        j = np.maximum(np.floor(claims - 9 * spread), 1)
        steps = (claims + 9 * spread + 14 - j) / stride
        total = np.zeros(x.shape)
        for _ in range(int(steps.max(initial=0, where=np.isfinite(steps))) + 1):
            total += Poisson(claims).pmf(j) * tail(j * shape, x)
            j += stride
        return total * stride

    def _draw(self, rng: np.random.Generator) -> Floats:
        claims, shape, scale = self._parts()
        return rng.gamma(Poisson(claims).draw(rng) * shape, scale)


def _count(y: Values) -> Floats:
    return np.floor(np.maximum(y, 0))


@dataclass(frozen=True)
class Poisson(_WithMean):
    whole = True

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


@dataclass(frozen=True)
class NegativeBinomial(_WithMean):
    theta: Floats
    whole = True

    @property
    def variance(self) -> Floats:
        return self.mu + self.mu**2 / self.theta

    def cdf(self, y: Values) -> Floats:
        return special.betainc(self.theta, _count(y) + 1, 1 / (1 + self.mu / self.theta)) * (y >= 0)

    def sf(self, y: Values) -> Floats:
        share = self.mu / (self.mu + self.theta)
        return np.where(y < 0, 1.0, special.betainc(_count(y) + 1, self.theta, share))

    def pmf(self, y: Values) -> Floats:
        k, mu, theta = _count(y), self.mu, self.theta
        ways = -special.betaln(theta, k + 1) - np.log(k + theta)
        log = ways + special.xlogy(k, mu / (mu + theta)) - theta * np.log1p(mu / theta)
        return np.exp(log) * (k == y)

    def _draw(self, rng: np.random.Generator) -> Floats:
        return Poisson(rng.gamma(self.theta, self.mu / self.theta)).draw(rng)


@dataclass(frozen=True)
class Binomial(Distribution):
    p: Floats
    trials: Floats
    whole = True

    @property
    def mean(self) -> Floats:
        return self.p * self.trials

    @property
    def variance(self) -> Floats:
        return self.mean * (1 - self.p)

    def cdf(self, y: Values) -> Floats:
        k = _count(y)
        inner = special.betainc(np.maximum(self.trials - k, 1e-9), k + 1, 1 - self.p)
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
    """With probability `positive` a count that is truncated at zero, and otherwise zero."""

    count: Distribution
    positive: Floats
    whole = True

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
    whole = True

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
