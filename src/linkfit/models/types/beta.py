"""Beta regression: a share, with a predictor for its mean and one for its precision."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.families.distributions.base import Distribution, Values
from linkfit.families.family import Support
from linkfit.families.links import Cumulative, Link
from linkfit.families.records import LinkRecord, OwnCode
from linkfit.likelihoods.beta import Beta
from linkfit.models.response import Response
from linkfit.models.types.base import Labels, ModelRecord, ModelType, Outcome, Span
from linkfit.operations import OF_A_LIKELIHOOD, Operations, also

SUPPORT = Support(0, 1, closed=False)


class BetaRecord(ModelRecord, tag="beta"):
    link: LinkRecord


@dataclass(frozen=True)
class BetaDistribution(Distribution):
    a: Floats
    b: Floats

    @property
    def mean(self) -> Floats:
        return self.a / (self.a + self.b)

    @property
    def variance(self) -> Floats:
        return self.mean * self.b / ((self.a + self.b) * (self.a + self.b + 1))

    def cdf(self, y: Values) -> Floats:
        return special.betainc(self.a, self.b, np.clip(y, 0, 1))

    def sf(self, y: Values) -> Floats:
        return special.betaincc(self.a, self.b, np.clip(y, 0, 1))

    def log_density(self, y: Values) -> Floats:
        kernel = special.xlogy(self.a - 1, y) + special.xlog1py(self.b - 1, -y)
        return kernel - special.betaln(self.a, self.b)

    def _draw(self, rng: np.random.Generator) -> Floats:
        # A draw can round to 0 or 1, which the model could then not be fitted to.
        return np.clip(rng.beta(self.a, self.b), np.nextafter(0, 1), np.nextafter(1, 0))


@dataclass(frozen=True)
class BetaModel(ModelType):
    name = "beta"
    Record = BetaRecord
    parts = ("mean", "precision")

    likelihood: Beta

    @property
    def outcome(self) -> Outcome:
        return "amount"

    @property
    def support(self) -> Support:
        return SUPPORT

    @property
    def mean_link(self) -> Link:
        return self.likelihood.link

    def distribution(
        self, eta: Floats, dispersion: Values = 1.0, trials: Floats | None = None
    ) -> Distribution:
        with np.errstate(all="ignore"):
            return BetaDistribution(*self.likelihood.shapes(eta))

    @property
    def title(self) -> str:
        return f"beta regression of {self.response.name}, with the {self.mean_link.name} link"

    @property
    def description(self) -> str:
        return f"beta, {self.mean_link.name} link"

    @property
    def ratio(self) -> str | None:
        return "odds ratio" if self.mean_link.name == "logit" else None

    def spans(self, labels: Labels) -> Iterator[Span]:
        name, link = self.response.name, self.mean_link.name
        reading = {
            "mean": (f"Mean: its {link}", self.ratio, f"the odds of the average {name} are"),
            "precision": ("Precision: its log", "precision ratio", f"the precision of {name} is"),
        }
        return (Span(places, *reading[part]) for part, places in labels.runs())

    @property
    def operations(self) -> Operations:
        return OF_A_LIKELIHOOD | also("kind='prediction'")

    @property
    def residual_kinds(self) -> tuple[str, ...]:
        return "quantile", "response", "pearson"

    def record(self) -> ModelRecord:
        return BetaRecord(LinkRecord.of(self.mean_link))

    @classmethod
    def from_record(cls, record: BetaRecord, response: Response, code: OwnCode) -> Self:
        if not isinstance(link := record.link.link(code), Cumulative):
            raise ValueError("its link is not one for a share")
        return cls(response, Beta(link))
