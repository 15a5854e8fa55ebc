"""What every distribution offers.

Parameters and results have the rows on their last axis; `y` and `q` broadcast against them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError
from linkfit.families.distributions.quantiles import continuous_quantile, whole_quantile

Values = Floats | float


@dataclass(frozen=True)
class Distribution(ABC):
    discrete: ClassVar[bool] = False  # of whole numbers; a Tweedie is not, but has a mass at zero

    @property
    @abstractmethod
    def mean(self) -> Floats: ...

    @property
    @abstractmethod
    def variance(self) -> Floats: ...

    @abstractmethod
    def cdf(self, y: Values) -> Floats:
        """Return P(Y <= y)."""

    @abstractmethod
    def sf(self, y: Values) -> Floats:
        """Return P(Y > y), which stays accurate far into the tail."""

    def below(self, y: Values) -> Floats:
        """Return P(Y < y)."""
        return self.cdf(np.ceil(y) - 1 if self.discrete else y)

    def pmf(self, y: Values) -> Floats:
        """Return P(Y = y)."""
        return self.cdf(y) - self.below(y)

    def log_density(self, y: Values) -> Floats:
        """Return the log of the probability of `y`. A continuous distribution gives its density."""
        return np.log(self.pmf(y))

    def quantile(self, q: Values) -> Floats:
        """Return the least y with P(Y <= y) >= q, for one q between 0 and 1 or one per row."""
        search = whole_quantile if self.discrete else continuous_quantile
        with np.errstate(all="ignore"):
            return search(lambda y, rows: self.take(rows).cdf(y), q, self.mean, self.variance)

    def draw(self, rng: np.random.Generator) -> Floats:
        """Draw a response for each row, which is NaN where a parameter is."""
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
class WithMean(Distribution):
    mu: Floats

    @property
    def mean(self) -> Floats:
        return self.mu


@dataclass(frozen=True)
class MomentsOnly(WithMean):
    """Only the mean and the variance are known, so whatever needs more is refused."""

    spread: Floats
    refusal: str

    @property
    def variance(self) -> Floats:
        return self.spread

    def cdf(self, y: Any) -> Floats:
        raise DataError(self.refusal)

    sf = quantile = draw = cdf  # type: ignore[assignment]
