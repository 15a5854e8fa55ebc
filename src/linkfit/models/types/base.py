"""The questions that the rest of linkfit asks of a model, in place of asking its kind.

Whatever has no safe default is abstract, so that a model which forgets it fails at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from msgspec import Struct

from linkfit.arrays import Floats, Ints
from linkfit.families.distributions.base import Distribution, Values
from linkfit.families.family import Support
from linkfit.families.links import Link
from linkfit.families.records import OwnCode
from linkfit.formula import Encoder
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.models.encoding import Encoding, Predictor
from linkfit.models.response import Response
from linkfit.operations import AllowList, Operation, Operations
from linkfit.solve.centring import InterceptIndex

Outcome = Literal["amount", "count", "binomial", "class", "ordered class"]
# These reasons hold for any model that does not list the operation.
_REASONS: dict[Operation, str] = {
    "gof()": "gof() needs classes, or a GLM whose dispersion is known: binomial, Poisson or "
    "negbin. Look at plot('residuals') and plot('qq'), or compare() with a larger model.",
    "overdispersion()": "overdispersion() tests a Poisson fit. For grouped binomial data use "
    "gof('pearson'); otherwise compare() the Poisson and negbin forms of the model.",
    "working_weights": "working_weights belong to GLMs with independent rows: no other model has "
    "one weight per row. See residuals() and vcov.",
    "kind='prediction'": "A class has no prediction interval. predict() gives each class's "
    "probability, and interval() its confidence interval.",
}


class Ancillary(NamedTuple):
    """A parameter of the family that was estimated along with the coefficients."""

    name: Literal["theta", "power"]
    value: float
    se: float = np.nan


class Labels(NamedTuple):
    """The coefficients that users see. Any beyond them, such as log theta, are a nuisance."""

    names: list[str]
    groups: list[Any] | None = None  # the class or part of each

    def qualified(self, separator: str = ": ") -> list[str]:
        """Return the names, each after its group if there are groups."""
        if self.groups is None:
            return self.names
        return [f"{g}{separator}{name}" for g, name in zip(self.groups, self.names, strict=True)]

    def to_index(self) -> pd.Index:
        if self.groups is None:
            return pd.Index(self.names, dtype=object)
        return pd.MultiIndex.from_arrays([self.groups, self.names])

    def runs(self) -> Iterator[tuple[Any, range]]:
        """Yield each group with the positions of its coefficients."""
        at = 0
        for group, members in groupby(self.groups or [None] * len(self.names)):
            yield group, range(at, at := at + len(list(members)))


class Span(NamedTuple):
    """A run of coefficients that are read in the same way."""

    places: range
    heading: str
    ratio: str | None  # what their exponentials are, if anything
    quantity: str | None = None  # what they move, with its verb, unless that is the mean


class Events(NamedTuple):
    """The limiting sample size of a model for discrete outcomes (Harrell 2015)."""

    size: float
    words: str  # They say what is counted.
    remedy: str = "Use fewer terms"


class OutcomeCounts(NamedTuple):
    """How many there are of the rarest outcome, of the commonest, and in all."""

    rarest: float
    commonest: float
    total: float


class ModelRecord(Struct, tag_field="type"):
    """What a saved model says of its type. Each model's own is tagged with its name."""


@dataclass(frozen=True)
class ModelType(ABC):
    """A likelihood, with the meaning of its response and of its predictors."""

    name: ClassVar[str]  # that of its fitter
    Record: ClassVar[type[ModelRecord]]
    parts: ClassVar[tuple[str, ...]] = ("mean",)  # The formula has a bar between each two.
    repeats_terms: ClassVar[bool] = False  # A part that is left out is the first, not a constant.
    implicit_intercept: ClassVar[bool] = False  # Other predictors stand in for the first one's.
    is_least_squares: ClassVar[bool] = False  # It is judged by R-squared and not by deviance.
    scales: ClassVar[tuple[str, ...]] = ()  # `predict` offers these beside "response" and "link".

    response: Response
    likelihood: Likelihood
    ancillary: Ancillary | None = field(default=None, kw_only=True)

    # The response.

    @property
    @abstractmethod
    def outcome(self) -> Outcome: ...

    @property
    @abstractmethod
    def support(self) -> Support:
        """The values that the coded response may take."""

    @property
    @abstractmethod
    def mean_link(self) -> Link:
        """The scale on which an interval for the mean is symmetric."""

    @abstractmethod
    def distribution(
        self, eta: Floats, dispersion: Values = 1.0, trials: Floats | None = None
    ) -> Distribution:
        """Return each row's distribution: of successes if binomial, and of a class's number.

        `dispersion` has been divided by any precision weights.
        """

    @property
    def glm(self) -> GLM | None:
        """The family and the link, if the model is a generalised linear one."""
        return self.likelihood if isinstance(self.likelihood, GLM) else None

    @property
    def estimates_dispersion(self) -> bool:
        return self.glm is not None and self.glm.family.estimates_dispersion

    @property
    def is_binomial(self) -> bool:
        return self.outcome == "binomial"

    @property
    def has_counts(self) -> bool:
        return self.outcome == "count"

    @property
    def is_ordered(self) -> bool:
        return self.outcome == "ordered class"

    @property
    def has_classes(self) -> bool:
        """Whether it predicts a probability for each class."""
        return self.outcome in ("class", "ordered class")

    @property
    def is_classifier(self) -> bool:
        return self.is_binomial or self.has_classes

    @property
    def has_log_link(self) -> bool:
        """Whether the exponential of an offset is an exposure."""
        return self.mean_link.name == "log"

    @property
    def has_identity_link(self) -> bool:
        """Whether a coefficient is a difference in the mean."""
        return self.mean_link.name == "identity"

    @property
    def is_gaussian(self) -> bool:
        return False

    @property
    def has_firth(self) -> bool:
        """Whether Firth's method is offered."""
        return False

    @property
    def has_zero_part(self) -> bool:
        """Whether zeros have a process of their own."""
        return "zero" in self.parts

    @property
    def base_class(self) -> int | None:
        """The number of the class that the others are compared with, if there is one."""
        return None

    @property
    def fixed_parameter(self) -> Ancillary | None:
        """The family's theta or power, if the user gave it."""
        return None

    def estimates(self, name: str) -> bool:
        """Say whether the ancillary parameter of this name was estimated."""
        return self.ancillary is not None and self.ancillary.name == name

    # The predictors. By default each part of the formula has one.

    def predictors(self, encoders: Sequence[Encoder]) -> list[Predictor]:
        return [Predictor(part) for part in range(len(self.parts))]

    def intercepts(self, encoding: Encoding) -> tuple[InterceptIndex, ...]:
        """Find, for each predictor, the coefficients that take up its columns' centres."""
        found, at = [], 0
        for k, predictor in enumerate(encoding.predictors):
            own = range(1) if predictor.part is None else encoding.encoders[predictor.part].constant
            # Only leading columns will do, since one that comes later might itself be aliased.
            found.append(InterceptIndex(tuple(at + j for j in own) if own.start == 0 else ()))
            at += len(encoding.names(k))
        return tuple(found)

    def labels(self, encoding: Encoding) -> Labels:
        if len(self.parts) == 1:
            return Labels(encoding.names(0))
        named = [(name, part) for k, part in enumerate(self.parts) for name in encoding.names(k)]
        return Labels([name for name, _ in named], [part for _, part in named])

    @property
    def link_predictors(self) -> int:
        """How many of the predictors `predict` gives on the link's scale."""
        return 1

    def link_readouts(self, predictors: int) -> Floats:
        """Return the combinations of predictors, one per row, that a contrast of links compares."""
        return np.eye(self.link_predictors, predictors)

    def link_names(self, labels: Labels) -> list[Any] | None:
        """Name those combinations, if they are not just the link of the mean."""
        if self.link_predictors == 1 and not self.has_classes:
            return None
        return labels.groups and list(dict.fromkeys(labels.groups))

    def on_scale(self, scale: str, eta: Floats) -> Floats:
        """Predict on one of the model's own `scales`."""
        raise NotImplementedError

    # The model in words.

    @property
    @abstractmethod
    def title(self) -> str:
        """The model in a sentence, such as "probit regression of ill"."""

    @property
    @abstractmethod
    def description(self) -> str:
        """The model in a few words, such as "poisson, log link"."""

    @property
    @abstractmethod
    def ratio(self) -> str | None:
        """What exp(coefficient) is, or None where it is no ratio."""

    @abstractmethod
    def spans(self, labels: Labels) -> Iterator[Span]:
        """Divide the coefficients into the sections of a summary."""

    def response_facts(self, encoding: Encoding) -> Iterator[tuple[str, str]]:
        """Yield the labelled lines that tell a reader how the response was coded."""
        return iter(())

    @property
    def separation_remedy(self) -> str:
        return "For finite estimates, merge rare levels or remove the term."

    @property
    def overdispersion_remedy(self) -> str | None:
        """What to do about overdispersion, or None if the model estimates its own spread."""
        return None

    def has_no_inflation(self, labels: Labels, coef: Floats, diverging: Ints) -> bool:
        """Say whether the coefficients diverge only because there are no excess zeros."""
        return False

    # Inference.

    @property
    @abstractmethod
    def operations(self) -> Operations:
        """The operations that are valid for this model. Any other is refused."""

    @property
    def allow_list(self) -> AllowList:
        return AllowList(f"a {self.name} model", self.operations, _REASONS)

    @property
    @abstractmethod
    def residual_kinds(self) -> tuple[str, ...]:
        """The kinds of residual that it has. The first is the default."""

    def outcomes(self, y: Floats) -> Floats | None:
        """Return how much of each discrete outcome a row has, as (outcome, row), if it has any."""
        return None

    def events(self, counts: OutcomeCounts) -> Events:
        return Events(counts.rarest, "of the rarer outcome")

    def risk_score(self, probabilities: Floats) -> Floats:
        """Rank rows by their classes' probabilities, as the Hosmer-Lemeshow test does."""
        return np.arange(len(probabilities)) @ probabilities

    def contains(self, small: "ModelType") -> bool:
        """Say whether `small`, given the same terms, would be a special case of this model."""
        return type(small) is type(self) and small.mean_link == self.mean_link

    def column_spaces(self, encoding: Encoding) -> Sequence[Predictor]:
        """List the sets of columns that a larger model must be able to make, each from its own."""
        return encoding.predictors[: len(self.parts)]

    def space_readouts(self, space: int, encoding: Encoding) -> Floats:
        """Return the combinations of predictors, one per row, that lie in that set of columns."""
        return np.eye(len(encoding.predictors))[[p.part == space for p in encoding.predictors]]

    def with_free_theta(self) -> tuple[Likelihood, Likelihood]:
        """Return a count model's Poisson likelihood, and the one with log theta as a predictor."""
        raise NotImplementedError

    # The saved model.

    @abstractmethod
    def record(self) -> ModelRecord: ...

    @classmethod
    @abstractmethod
    def from_record(cls, record: Any, response: Response, code: OwnCode) -> Self:
        """Rebuild the model. A record that cannot be one raises a ValueError or a KeyError."""
