"""Models whose response is a class: unordered (multinomial) or ranked (ordinal)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError, listing, nearest
from linkfit.families.distributions.base import Distribution, Values
from linkfit.families.distributions.discrete import Classes
from linkfit.families.family import Support
from linkfit.families.links import LINKS, Cumulative, Link
from linkfit.families.records import LinkRecord, OwnCode
from linkfit.formula import Encoder
from linkfit.likelihoods.likelihood import is_class
from linkfit.likelihoods.multinomial import Multinomial
from linkfit.likelihoods.ordinal import Ordinal
from linkfit.models.encoding import Encoding, Predictor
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
from linkfit.solve.centring import InterceptIndex

_MOST_LISTED = 12


class MultinomialRecord(ModelRecord, tag="multinomial"):
    base: int | None


class OrdinalRecord(ModelRecord, tag="ordinal"):
    link: LinkRecord
    nonparallel: tuple[str, ...]


class _ClassModel(ModelType):
    @property
    def support(self) -> Support:
        return Support(0, len(self.response.classes) - 1)

    @property
    def mean_link(self) -> Link:
        return LINKS["logit"]

    def distribution(
        self, eta: Floats, dispersion: Values = 1.0, trials: Floats | None = None
    ) -> Distribution:
        with np.errstate(all="ignore"):
            return Classes(self.likelihood.mean(eta))

    @property
    def residual_kinds(self) -> tuple[str, ...]:
        return "deviance", "response", "pearson", "studentized", "quantile"

    def outcomes(self, y: Floats) -> Floats:
        return is_class(len(self.response.classes), y).astype(float)


@dataclass(frozen=True)
class MultinomialModel(_ClassModel):
    """Each class but the base has a predictor. Under a penalty there is no base."""

    name = "multinomial"
    Record = MultinomialRecord

    likelihood: Multinomial

    @property
    def outcome(self) -> Outcome:
        return "class"

    @property
    def base_class(self) -> int | None:
        return self.likelihood.base

    def predictors(self, encoders: Sequence[Encoder]) -> list[Predictor]:
        # An offset that all classes share would cancel, so without a base the first has none.
        has_base = self.likelihood.base is not None
        return [Predictor(0, offset=has_base or k > 0) for k in range(self.link_predictors)]

    def labels(self, encoding: Encoding) -> Labels:
        names, classes = encoding.names(0), self.response.classes
        groups = [classes[k] for k in self.likelihood.modelled for _ in names]
        return Labels(names * self.link_predictors, groups)

    @property
    def link_predictors(self) -> int:
        return len(self.likelihood.modelled)

    @property
    def title(self) -> str:
        return f"multinomial logistic regression of {self.response.name}"

    @property
    def description(self) -> str:
        return self.name

    @property
    def ratio(self) -> str:
        return "relative risk ratio"

    def spans(self, labels: Labels) -> Iterator[Span]:
        for group, places in labels.runs():
            event = f"{self.response.name} = {group}"
            if self.likelihood.base is None:
                yield Span(places, event, None)
            else:
                base = self.response.classes[self.likelihood.base]
                quantity = f"the odds of {event} against {base} are"
                yield Span(places, f"{event}, against {base}", self.ratio, quantity)

    def response_facts(self, encoding: Encoding) -> Iterator[tuple[str, str]]:
        classes, base = self.response.classes, self.likelihood.base
        which = "" if base is None else f"; the base is '{classes[base]}'"
        yield "Classes", listing(classes, _MOST_LISTED) + which

    @property
    def separation_remedy(self) -> str:
        return super().separation_remedy.replace(".", ", or refit with linkfit.path.")

    @property
    def operations(self) -> Operations:
        return OF_A_LIKELIHOOD | also("gof()")

    def events(self, counts: OutcomeCounts) -> Events:
        remedy = "Merge rare classes, or use fewer terms"
        return Events(counts.rarest, "of the rarest class", remedy)

    def risk_score(self, probabilities: Floats) -> Floats:
        return np.delete(probabilities, self.likelihood.base or 0, axis=0).sum(axis=0)

    def record(self) -> ModelRecord:
        return MultinomialRecord(self.likelihood.base)

    @classmethod
    def from_record(cls, record: MultinomialRecord, response: Response, code: OwnCode) -> Self:
        if len(response.classes) < 2 or record.base not in (None, *range(len(response.classes))):
            raise ValueError("its base is not one of several classes")
        return cls(response, Multinomial(len(response.classes), record.base))


@dataclass(frozen=True)
class OrdinalModel(_ClassModel):
    """The predictors are the shared slopes, any slopes of each cut, and then the cuts."""

    name = "ordinal"
    Record = OrdinalRecord
    implicit_intercept = True

    likelihood: Ordinal
    nonparallel: tuple[str, ...] = ()  # These terms have a slope for each cut.

    @classmethod
    def of(cls, response: Response, link: Cumulative, nonparallel: Sequence[str]) -> Self:
        likelihood = Ordinal(len(response.classes), link, bool(len(nonparallel)))
        return cls(response, likelihood, tuple(nonparallel))

    @property
    def outcome(self) -> Outcome:
        return "ordered class"

    def predictors(self, encoders: Sequence[Encoder]) -> list[Predictor]:
        free, cuts = self._columns_per_cut(encoders[0]), self.likelihood.cuts
        shared = tuple(sorted(set(range(1, len(encoders[0].names))) - set(free)))
        per_cut = [Predictor(0, free, offset=False)] * cuts if free else []
        return [Predictor(0, shared), *per_cut, *[Predictor(None)] * cuts]

    def _columns_per_cut(self, encoder: Encoder) -> tuple[int, ...]:
        terms = {term.label: term.columns for term in encoder.terms} if self.nonparallel else {}
        for label in self.nonparallel:
            if label not in terms:
                raise DataError(
                    f"nonparallel names '{label}', which is not a term.{nearest(label, terms)} "
                    f"The terms are {listing(terms, 20)}."
                )
        return tuple(sorted({j for label in self.nonparallel for j in terms[label]}))

    def intercepts(self, encoding: Encoding) -> tuple[InterceptIndex, ...]:
        width = sum(len(encoding.names(k)) for k in range(len(encoding.predictors)))
        cuts = range(width - self.likelihood.cuts, width)
        own = [InterceptIndex((j,), -1.0) for j in cuts] if self.nonparallel else []
        return InterceptIndex(tuple(cuts), -1.0), *own, *(InterceptIndex((j,)) for j in cuts)

    @property
    def _cuts(self) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(self.response.classes)]

    def link_readouts(self, predictors: int) -> Floats:
        """They are the links of being above each cut. Parallel ones all move alike."""
        return -self.likelihood.readouts(predictors)[: None if self.nonparallel else 1]

    def link_names(self, labels: Labels) -> list[str] | None:
        return self._cuts if self.nonparallel else None

    def labels(self, encoding: Encoding) -> Labels:
        cuts, free = self._cuts, encoding.names(1) if self.nonparallel else []
        return Labels(encoding.names(0) + [f"{cut}:{name}" for cut in cuts for name in free] + cuts)

    @property
    def title(self) -> str:
        link = self.likelihood.link.name
        return f"ordinal regression of {self.response.name}, with the {link} link"

    @property
    def description(self) -> str:
        return f"ordinal, {self.likelihood.link.name} link"

    @property
    def ratio(self) -> str | None:
        # The slopes are subtracted. Odds can be read from the other side, but a hazard cannot.
        ratio = self.likelihood.link.ratio
        return ratio if ratio in (None, "odds ratio") else f"inverse {ratio}"

    def spans(self, labels: Labels) -> Iterator[Span]:
        name, slopes = self.response.name, len(labels.names) - self.likelihood.cuts
        quantity = f"the odds of a higher {name} are"
        if self.ratio == "inverse hazard ratio":
            quantity = f"the hazard of {name} stopping at a class, rather than going higher, is"
        if slopes:
            yield Span(range(slopes), "Slopes", self.ratio, quantity)
        yield Span(range(slopes, len(labels.names)), "Cuts", None)

    def response_facts(self, encoding: Encoding) -> Iterator[tuple[str, str]]:
        classes = self.response.classes
        shown = classes if len(classes) <= _MOST_LISTED else (*classes[:6], "...", *classes[-3:])
        yield "Order", " < ".join(map(str, shown)) + "; a positive slope favours higher ones"

    @property
    def operations(self) -> Operations:
        return OF_A_LIKELIHOOD | also("gof()", "brant()")

    def events(self, counts: OutcomeCounts) -> Events:
        return Events(counts.total - counts.commonest, "outside the commonest class")

    def contains(self, small: ModelType) -> bool:
        return isinstance(small, OrdinalModel) and small.likelihood.link == self.likelihood.link

    def column_spaces(self, encoding: Encoding) -> Sequence[Predictor]:
        """They are the columns of all cuts together, and those that each cut has to itself."""
        own = encoding.predictors[1].columns or ()
        return Predictor(0), Predictor(0, (0, *own), offset=False)

    def space_readouts(self, space: int, encoding: Encoding) -> Floats:
        links = self.link_readouts(len(encoding.predictors))
        return np.diff(links, axis=0) if space else links[:1]

    def record(self) -> ModelRecord:
        return OrdinalRecord(LinkRecord.of(self.likelihood.link), self.nonparallel)

    @classmethod
    def from_record(cls, record: OrdinalRecord, response: Response, code: OwnCode) -> Self:
        if not isinstance(link := record.link.link(code), Cumulative) or len(response.classes) < 2:
            raise ValueError("it has no cumulative link or no classes")
        return cls.of(response, link, record.nonparallel)
