"""Counts with a second process for zeros: zero-inflated and hurdle models."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np
from scipy import special

from linkfit.arrays import Floats, Ints
from linkfit.families.distributions.base import Distribution, Values
from linkfit.families.distributions.discrete import (
    NegativeBinomialDistribution,
    PoissonDistribution,
    ZeroModified,
)
from linkfit.families.family import Support
from linkfit.families.links import LINKS, Link
from linkfit.families.records import OwnCode
from linkfit.formula import Encoder
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.likelihoods.zeros import Hurdle, TwoPart, ZeroInflated
from linkfit.models.encoding import Predictor
from linkfit.models.response import Response
from linkfit.models.types.base import (
    Events,
    Labels,
    ModelRecord,
    ModelType,
    Outcome,
    OutcomeCounts,
    Span,
)
from linkfit.operations import OF_A_LIKELIHOOD, Operations, also

_Count = PoissonDistribution | NegativeBinomialDistribution


class ZeroRecord(ModelRecord):
    counts: Literal["poisson", "negbin"]


class ZeroInflatedRecord(ZeroRecord, tag="zeroinfl"):
    pass


class HurdleRecord(ZeroRecord, tag="hurdle"):
    pass


@dataclass(frozen=True)
class ZeroModel(ModelType):
    """A negative binomial count part has log theta as a third predictor, which is not shown."""

    Record: ClassVar[type[ZeroRecord]]
    likelihood_type: ClassVar[type[ZeroInflated | Hurdle]]
    adjective: ClassVar[str]
    count_heading: ClassVar[str]
    zero_event: ClassVar[str]  # The zero part gives its odds; {} stands for the response.
    parts = ("count", "zero")
    repeats_terms = True
    scales = ("count", "zero")

    likelihood: TwoPart

    @property
    def outcome(self) -> Outcome:
        return "count"

    @property
    def support(self) -> Support:
        return Support(0)

    @property
    def mean_link(self) -> Link:
        return LINKS["log"]

    def distribution(
        self, eta: Floats, dispersion: Values = 1.0, trials: Floats | None = None
    ) -> Distribution:
        with np.errstate(all="ignore"):
            count: _Count = PoissonDistribution(np.exp(eta[0]))
            if self.likelihood.negbin:
                count = NegativeBinomialDistribution(count.mu, np.exp(eta[2]))
            return self._modified(count, eta)

    @abstractmethod
    def _modified(self, count: _Count, eta: Floats) -> Distribution:
        """Join the count part's own distribution to the zero part."""

    def predictors(self, encoders: Sequence[Encoder]) -> list[Predictor]:
        return super().predictors(encoders) + [Predictor(None)] * self.likelihood.negbin

    @property
    def link_predictors(self) -> int:
        return 2

    def on_scale(self, scale: str, eta: Floats) -> Floats:
        return np.exp(eta[0]) if scale == "count" else self.likelihood.zero_probability(eta)

    @property
    def title(self) -> str:
        counts = "negative binomial" if self.likelihood.negbin else "Poisson"
        return f"{self.adjective} {counts} regression of {self.response.name}"

    @property
    def description(self) -> str:
        return f"{self.name}, {'negbin' if self.ancillary else 'poisson'}"

    @property
    def ratio(self) -> str:
        return "rate or odds ratio"

    def spans(self, labels: Labels) -> Iterator[Span]:
        name, event = self.response.name, self.zero_event.format(self.response.name)
        reading = {
            "count": (self.count_heading, "rate ratio", f"the count part's average {name} is"),
            "zero": (f"Zero part: log odds of {event}", "odds ratio", f"the odds of {event} are"),
        }
        return (Span(places, *reading[part]) for part, places in labels.runs())

    @property
    def overdispersion_remedy(self) -> str | None:
        return "Add family='negbin'." if self.ancillary is None else None

    @property
    def operations(self) -> Operations:
        return OF_A_LIKELIHOOD | also("kind='prediction'")

    @property
    def residual_kinds(self) -> tuple[str, ...]:
        return "pearson", "response", "quantile"

    def outcomes(self, y: Floats) -> Floats:
        return np.array([y > 0, y <= 0], float)

    def events(self, counts: OutcomeCounts) -> Events:
        return Events(counts.rarest, "on the rarer side of zero", "Use fewer terms after the '|'")

    def contains(self, small: ModelType) -> bool:
        return super().contains(small) and (self.estimates("theta") or small.ancillary is None)

    def with_free_theta(self) -> tuple[Likelihood, Likelihood]:
        return self.likelihood_type(negbin=False), self.likelihood_type(negbin=True)

    def record(self) -> ModelRecord:
        return self.Record("negbin" if self.likelihood.negbin else "poisson")

    @classmethod
    def from_record(cls, record: ZeroRecord, response: Response, code: OwnCode) -> Self:
        return cls(response, cls.likelihood_type(negbin=record.counts == "negbin"))


class ZeroInflatedModel(ZeroModel):
    name, adjective = "zeroinfl", "zero-inflated"
    Record, likelihood_type = ZeroInflatedRecord, ZeroInflated
    count_heading, zero_event = "Count part: log of the mean", "an excess zero"

    def _modified(self, count: _Count, eta: Floats) -> Distribution:
        return ZeroModified(count, self.likelihood.count_share(eta) * count.sf(0.0))

    def has_no_inflation(self, labels: Labels, coef: Floats, diverging: Ints) -> bool:
        is_zero = np.array([group == "zero" for group in labels.groups or ()])
        falls = np.isneginf(coef[is_zero][:1]).any() and not np.isfinite(coef[is_zero]).any()
        return bool(falls and is_zero[diverging].all())


class HurdleModel(ZeroModel):
    name = adjective = "hurdle"
    Record, likelihood_type = HurdleRecord, Hurdle
    count_heading, zero_event = "Count part: log of the mean, untruncated", "{} > 0"

    def _modified(self, count: _Count, eta: Floats) -> Distribution:
        # A truncated count tends to 1 as its mean tends to 0.
        count = replace(count, mu=np.maximum(count.mu, 1e-100))
        return ZeroModified(count, special.expit(eta[1]))
