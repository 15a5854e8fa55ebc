"""Generalised linear models, and the linear model among them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from linkfit.arrays import Floats
from linkfit.families.distributions.base import Distribution, Values
from linkfit.families.family import (
    FAMILIES,
    Binomial,
    NegativeBinomial,
    Poisson,
    QuasiBinomial,
    QuasiPoisson,
    Support,
    Tweedie,
)
from linkfit.families.links import LINKS, Link
from linkfit.families.records import FamilyRecord, LinkRecord, OwnCode
from linkfit.likelihoods.counts import NegativeBinomialLikelihood
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.models.encoding import Encoding
from linkfit.models.response import Response
from linkfit.models.types.base import (
    Ancillary,
    Events,
    Labels,
    ModelRecord,
    ModelType,
    Outcome,
    OutcomeCounts,
    Span,
)
from linkfit.operations import OF_A_LIKELIHOOD, Operations, also

_FAMILY_NAMES = {
    "gaussian": "Gaussian",
    "poisson": "Poisson",
    "quasipoisson": "quasi-Poisson",
    "quasibinomial": "quasi-binomial",
    "inverse_gaussian": "inverse Gaussian",
    "negbin": "negative binomial",
    "tweedie": "Tweedie",
}
_FAMILIAR = {
    ("gaussian", "identity"): "linear",
    ("binomial", "logit"): "logistic",
    ("binomial", "probit"): "probit",
}
_OPERATIONS = OF_A_LIKELIHOOD | also("gof()", "kind='prediction'", "working_weights")


class GLMRecord(ModelRecord, tag="glm"):
    family: FamilyRecord
    link: LinkRecord


class LinearRecord(ModelRecord, tag="lm"):
    pass


@dataclass(frozen=True)
class GeneralizedLinearModel(ModelType):
    name = "glm"
    Record = GLMRecord

    likelihood: GLM

    @cached_property
    def outcome(self) -> Outcome:
        family = self.likelihood.family
        if isinstance(family, QuasiBinomial):
            return "binomial"
        return "count" if family.counts or isinstance(family, QuasiPoisson) else "amount"

    @property
    def support(self) -> Support:
        return self.likelihood.family.support

    @property
    def mean_link(self) -> Link:
        return self.likelihood.link

    def distribution(
        self, eta: Floats, dispersion: Values = 1.0, trials: Floats | None = None
    ) -> Distribution:
        """As in R, weights change only the distributions that have a dispersion."""
        with np.errstate(all="ignore"):
            mean = self.likelihood.mean(eta)[0]
        sizes = np.broadcast_arrays(mean, dispersion, 1.0 if trials is None else trials)
        return self.likelihood.family.distribution(*sizes)

    @property
    def is_gaussian(self) -> bool:
        return self.likelihood.family.name == "gaussian"

    @property
    def fixed_parameter(self) -> Ancillary | None:
        match self.likelihood.family:
            case NegativeBinomial(theta=theta) if self.ancillary is None:
                return Ancillary("theta", theta)
            case Tweedie(power=power) if self.ancillary is None:
                return Ancillary("power", power)
        return None

    @property
    def title(self) -> str:
        family, link = self.likelihood.family.name, self.mean_link.name
        if (family, link) in _FAMILIAR:
            return f"{_FAMILIAR[family, link]} regression of {self.response.name}"
        name = _FAMILY_NAMES.get(family, family)
        return f"{name} regression of {self.response.name}, with the {link} link"

    @property
    def description(self) -> str:
        family = repr(self.likelihood.family)
        if self.ancillary is not None:
            family = {"theta": "negbin", "power": "tweedie"}[self.ancillary.name]
        return f"{family}, {self.mean_link.name} link"

    @property
    def ratio(self) -> str | None:
        if (ratio := self.mean_link.ratio) != "ratio":
            return ratio
        return {"binomial": "risk ratio", "count": "rate ratio"}.get(self.outcome, "mean ratio")

    def spans(self, labels: Labels) -> Iterator[Span]:
        return (Span(places, "", self.ratio) for _, places in labels.runs())

    def response_facts(self, encoding: Encoding) -> Iterator[tuple[str, str]]:
        if classes := self.response.classes:
            yield "Event", f"{self.response.name} = {classes[1]}, against {classes[0]}"
        elif self.is_binomial:
            hits, *misses = encoding.formula.response_labels
            yield "Event", f"{hits}, against {misses[0]}" if misses else f"the proportion {hits}"

    @property
    def has_firth(self) -> bool:
        return self.likelihood.family.name in ("binomial", "poisson")

    @property
    def separation_remedy(self) -> str:
        firth = "method='firth', " * self.has_firth
        return (
            f"For finite estimates, merge rare levels, or refit with {firth}ridge= or "
            "linkfit.bayes."
        )

    @property
    def overdispersion_remedy(self) -> str | None:
        match self.likelihood.family:
            case Binomial() if not self.response.classes:  # One yes or no cannot be overdispersed.
                return "Use family='quasibinomial', or robust()."
            case Poisson() if self.ancillary is None:
                return "Use family='negbin' or 'quasipoisson', or robust()."
            case NegativeBinomial() if self.ancillary is None:
                return "Estimate theta with family='negbin', or use robust()."
        return None

    @property
    def operations(self) -> Operations:
        is_poisson = isinstance(self.likelihood.family, QuasiPoisson)
        return _OPERATIONS | also("overdispersion()") if is_poisson else _OPERATIONS

    @property
    def residual_kinds(self) -> tuple[str, ...]:
        return "deviance", "response", "pearson", "working", "studentized", "quantile"

    def outcomes(self, y: Floats) -> Floats | None:
        if self.is_binomial:
            return np.array([y, 1 - y])
        return y[None] if self.likelihood.family.counts else None

    def events(self, counts: OutcomeCounts) -> Events:
        events = super().events(counts)
        if self.has_firth:
            events = events._replace(remedy="Use fewer terms, method='firth' or ridge=")
        return events if self.is_binomial else events._replace(words="counted in all")

    def contains(self, small: ModelType) -> bool:
        if small.glm is None or small.mean_link != self.mean_link:
            return False
        family = small.glm.family
        if self.estimates("theta"):
            return family == FAMILIES["poisson"] or isinstance(family, NegativeBinomial)
        if self.estimates("power"):
            return isinstance(family, Tweedie) and small.estimates("power")
        return family == self.likelihood.family and small.ancillary is None

    def with_free_theta(self) -> tuple[Likelihood, Likelihood]:
        return GLM(FAMILIES["poisson"], self.mean_link), NegativeBinomialLikelihood(self.mean_link)

    def record(self) -> ModelRecord:
        return GLMRecord(FamilyRecord.of(self.likelihood.family), LinkRecord.of(self.mean_link))

    @classmethod
    def from_record(cls, record: GLMRecord, response: Response, code: OwnCode) -> Self:
        family, link = record.family.family(code), record.link.link(code)
        return cls(response, GLM(family, link, binary=bool(response.classes)))


@dataclass(frozen=True)
class LinearModel(GeneralizedLinearModel):
    name = "lm"
    Record = LinearRecord  # type: ignore[assignment]
    is_least_squares = True

    likelihood: GLM = GLM(FAMILIES["gaussian"], LINKS["identity"])  # noqa: RUF009

    @property
    def operations(self) -> Operations:
        return _OPERATIONS | also("f_test()")

    @property
    def residual_kinds(self) -> tuple[str, ...]:
        return "response", "pearson", "deviance", "working", "studentized", "quantile"

    def record(self) -> ModelRecord:
        return LinearRecord()

    @classmethod
    def from_record(cls, record: ModelRecord, response: Response, code: OwnCode) -> Self:
        return cls(response)
