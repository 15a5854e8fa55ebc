"""A fit and the rows to show it on, with what several plots share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.inference.effects.population import Population
from linkfit.inference.predictions.observed import Observed, observed
from linkfit.inference.predictions.predict import predict, targets
from linkfit.models.fitted import Fitted
from linkfit.present.plots.style import COLOURS, label


class Outcome(NamedTuple):
    """The event, or one class against the rest."""

    name: str
    y: Floats
    p: Floats

    def as_trials(self, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """Return (y, p, weights), with each share split into a row of events and one of others."""
        if ((self.y == 0) | (self.y == 1)).all():
            return self.y, self.p, counts
        weights = np.concatenate([counts * self.y, counts * (1 - self.y)])
        return np.repeat([1.0, 0.0], len(counts)), np.tile(self.p, 2), weights


@dataclass(frozen=True)
class Subject:
    fitted: Fitted
    data: Any = None

    @cached_property
    def seen(self) -> Observed:
        if self.data is None:
            self.fitted.rows_for("This plot")
        return observed(self.fitted, self.data)

    @cached_property
    def counts(self) -> Floats:
        """The weights as numbers of rows. Survey weights add up to their effective number."""
        weights = self.seen.weights
        if not self.fitted.sampling:
            return weights
        shares = weights / weights.sum()
        return shares / (shares**2 / self.seen.freq).sum()

    @cached_property
    def classes(self) -> list[int]:
        """The classes to draw: those with rows, and of many only the commonest."""
        sizes = np.bincount(self.seen.y.astype(int), self.seen.weights)
        commonest = np.argsort(-sizes, kind="stable")[: len(COLOURS)]
        return sorted(commonest[sizes[commonest] > 0].tolist())

    @property
    def outcomes(self) -> list[Outcome]:
        seen = self.seen
        if not self.fitted.model.has_classes:
            return [Outcome("", seen.y, seen.mean[0])]
        return [
            Outcome(name, (seen.y == k).astype(float), seen.mean[k])
            for k, name in zip(self.classes, self.class_labels(self.classes), strict=True)
        ]

    def class_labels(self, numbers: list[int]) -> list[str]:
        """Give classes short labels, with their numbers if two are cut to the same text."""
        names = [label(self.fitted.response.classes[k], 20) or "(blank)" for k in numbers]
        if len(set(names)) == len(names):
            return names
        return [f"{k + 1}: {name}" for k, name in zip(numbers, names, strict=True)]

    @cached_property
    def population(self) -> Population:
        """The rows that effects are averaged over. Unlike `seen`, they need no response."""
        return self._ranked[0]

    def typical(self, size: int) -> Population:
        """Take a systematic sample of at most `size` rows, in the order of their predictions."""
        population, order = self._ranked
        if len(order) <= size:
            return population
        steps = np.searchsorted(
            np.cumsum(population.weights[order]), (np.arange(size) + 0.5) / size
        )
        return replace(population.take(order[steps]), weights=np.full(size, 1 / size))

    @cached_property
    def _ranked(self) -> tuple[Population, Ints]:
        fitted = self.fitted
        if self.data is None:
            return Population.of(fitted, "plot('effect')"), np.argsort(self.seen.mean[0])
        population = Population.over(fitted, self.data)
        predicted = np.atleast_2d(predict(fitted, targets(fitted, self.data), "response").T)[0]
        return population, np.argsort(population.kept(predicted))

    def titled(self, title: str) -> str:
        """Add to a title a note of any classes that are left out."""
        total = len(self.fitted.response.classes)
        if self.fitted.model.has_classes and len(self.classes) < total:
            return f"{title} ({len(self.classes)} of {total} classes)"
        return title


def event_name(fitted: Fitted) -> str:
    """Name the event whose probability a binomial model gives."""
    name, classes = fitted.response.name, fitted.response.classes
    if len(classes) == 2:
        return f"{name} = {classes[1]}"
    return fitted.encoding.formula.response_labels[0]


def mean_name(fitted: Fitted) -> str:
    """Name what the model predicts, for the label of an axis."""
    if not fitted.model.is_classifier:
        return label(fitted.response.name)
    outcome = fitted.response.name if fitted.model.has_classes else event_name(fitted)
    return f"probability of {label(outcome, 18)}"
