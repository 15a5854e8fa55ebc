"""Distributions of amounts."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.families.distributions.base import Values, WithMean
from linkfit.families.distributions.discrete import PoissonDistribution


@dataclass(frozen=True)
class GaussianDistribution(WithMean):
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
class GammaDistribution(WithMean):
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
class InverseGaussianDistribution(WithMean):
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
class TweedieDistribution(WithMean):
    """The response is the sum of a Poisson number of gamma claims."""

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
        """Return the mean number of claims, and one claim's shape and scale."""
        p, phi = self.power, self.phi
        scale = np.maximum(phi * (p - 1) * self.mu ** (p - 1), 1e-300)
        return self.mu ** (2 - p) / (phi * (2 - p)), (2 - p) / (p - 1), scale

    def _over_claims(self, tail: np.ufunc, y: Values) -> Floats:
        """Sum a gamma tail over one claim or more. A wide, smooth peak is summed at a stride."""
        claims, shape, scale = self._parts()
        x, spread = np.maximum(y, 0) / scale, np.sqrt(claims)
        stride = np.where(claims < 100, 1, np.maximum(np.floor(spread / np.sqrt(1 + shape)), 1))
        j = np.maximum(np.floor(claims - 9 * spread), 1)
        steps = (claims + 9 * spread + 14 - j) / stride
        total = np.zeros(x.shape)
        for _ in range(int(steps.max(initial=0, where=np.isfinite(steps))) + 1):
            total += PoissonDistribution(claims).pmf(j) * tail(j * shape, x)
            j += stride
        return total * stride

    def _draw(self, rng: np.random.Generator) -> Floats:
        claims, shape, scale = self._parts()
        return rng.gamma(PoissonDistribution(claims).draw(rng) * shape, scale)
