"""A fit and the rows to show it on, with what several plots share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.formula.calls import Logarithm, logarithm
from linkfit.inference.effects.population import Population
from linkfit.inference.mixed.averaged import for_averages
from linkfit.inference.predictions.observed import Observed, observed
from linkfit.inference.predictions.predict import predict, targets
from linkfit.models.encoding import array_column
from linkfit.models.fitted import Fitted
from linkfit.present.names import NO_NAMES, Names
from linkfit.present.plots.reduce import largest
from linkfit.present.plots.style import COLOURS, label
from linkfit.threads import numerics

# A plot of a mixed model says what stands for the random effects.
GROUP_NOTES = {
    "fitted": "with each known group's fitted effects",
    "average": "averaged over the random effects",
    "zero": "in a typical group, with random effects of zero",
}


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


class _Rate(NamedTuple):
    words: str = ""  # such as " per unit of years"
    factor: float = 1.0  # It turns a mean over the rows into a rate.
    observed: float = np.nan


@dataclass(frozen=True)
class Subject:
    fitted: Fitted
    data: Any = None
    names: Names = NO_NAMES
    natural: bool = False  # Means are shown per unit of exposure, and a logarithm is undone.
    random: str | None = None  # By default predictions take "fitted", and averages "average".

    def with_labels(self, labels: Any) -> "Subject":
        return self if labels is None else replace(self, names=Names.of(labels, [self.fitted]))

    @cached_property
    def averaged(self) -> Fitted:
        """The fit that effects and means are taken of."""
        return for_averages(self.fitted, self.random, "data", ())[0]

    @cached_property
    def conditional_deviations(self) -> Floats:
        assert self.fitted.random is not None
        with numerics():
            return self.fitted.random.conditional_deviations

    @cached_property
    def _rate(self) -> _Rate:
        column = exposure_column(self.fitted) if self.natural else None
        if column is None or any(column in term.variables for term in self.fitted.encoding.terms):
            return _Rate()
        name = "exposure" if column == array_column("exposure") else self.names(column)
        if self.fitted.training is None:
            return _Rate(f" per unit of {name}")
        rows, seen = self.population, self.seen
        exposure = rows.kept(rows.frame.numbers(column))
        rate = float(seen.y @ seen.weights / (seen.frame.numbers(column)[seen.rows] @ seen.weights))
        units = 1 if rate >= 0.01 else 1000 if rate >= 1e-4 else 100_000
        words = f" per {f'{units:,} units' if units > 1 else 'unit'} of {name}"
        return _Rate(words, units / float(exposure @ rows.weights), units * rate)

    @property
    def per(self) -> str:
        return self._rate.words

    @property
    def observed_mean(self) -> float:
        """The response's own mean, on the scale of `means`."""
        mean = np.average(self.seen.y, weights=self.seen.weights, keepdims=True)
        return self._rate.observed if self.per else float(self.means(mean)[0])

    @property
    def log_response(self) -> Logarithm | None:
        return self.fitted.log_response if self.natural else None

    def differences(self, values: Floats) -> Floats:
        """Rescale differences of means. Those of a log response become natural logs of ratios."""
        return values * (self.log_response.unit if self.log_response else self._rate.factor)

    def means(self, values: Floats) -> Floats:
        """Rescale means. Those of a log response become geometric means."""
        with np.errstate(over="ignore"):
            return (
                np.exp(self.differences(values)) if self.log_response else self.differences(values)
            )

    @property
    def mean_words(self) -> str:
        """Name what `means` gives, to follow "the"."""
        if self.fitted.model.is_binomial:
            return f"probability of {self.names(event_name(self.fitted))}"
        if self.log_response:
            return f"typical {self.names(self.log_response.inner)}"
        what = "rate of" if self.per and self.fitted.model.has_counts else "average"
        return f"{what} {self.fitted.response.name}{self.per}"

    @property
    def axis_name(self) -> str:
        """Name what `means` gives, briefly enough for an axis."""
        if self.fitted.model.is_classifier:
            return mean_name(self.fitted).replace("p", "P", 1)
        if self.log_response:
            return f"Typical {label(self.names(self.log_response.inner))}"
        return (
            label(mean_name(self.fitted) + self.per, 40)
            if self.per
            else f"Average {mean_name(self.fitted)}"
        )

    @cached_property
    def seen(self) -> Observed:
        fitted, data = self.fitted, self.data
        if data is None:
            fitted.rows_for("This plot")
        if fitted.random is None or self.random in (None, "fitted"):
            return observed(fitted, data)
        seen = observed(fitted if data is None else replace(fitted, random=None), data)
        mean = predict(fitted, targets(fitted, data, random=self.random), "response")
        return replace(seen, mean=np.atleast_2d(mean.T)[:, seen.rows])

    @property
    def exposure(self) -> Floats | None:
        """The exposure that multiplies each seen row's mean. Under cloglog it does not."""
        return None if self.fitted.model.is_classifier else self.seen.exposure

    @property
    def observed_name(self) -> str:
        """Name the response's mean in a group of rows, for the label of an axis."""
        if self.fitted.model.is_classifier:
            return "Share of events"
        name = label(self.fitted.response.name, 20)
        return f"Mean {name}" if self.exposure is None else f"{name} per exposure"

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
        return largest(sizes, len(COLOURS)).tolist()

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
        return population.systematic(size, order)

    @property
    def curve_size(self) -> int:
        """The most rows that a curve is averaged over. A posterior visits them for every draw."""
        return 20_000 if self.fitted.posterior is None else 600

    @cached_property
    def _ranked(self) -> tuple[Population, Ints]:
        fitted = self.fitted
        if self.data is None:
            return Population.of(self.averaged, "plot('effect')"), np.argsort(self.seen.mean[0])
        population = Population.over(self.averaged, self.data)
        rows = targets(fitted, self.data, random="zero")
        predicted = np.atleast_2d(predict(fitted, rows, "response").T)[0]
        return population, np.argsort(population.kept(predicted))

    def titled(self, title: str) -> str:
        """Add to a title a note of any classes that are left out."""
        total = len(self.fitted.response.classes)
        if self.fitted.model.has_classes and len(self.classes) < total:
            return f"{title} ({len(self.classes)} of {total} classes)"
        return title


def exposure_column(fitted: Fitted) -> str | None:
    """Name the column that multiplies the mean: `exposure=`, or x in a lone `offset(log(x))`."""
    encoding = fitted.encoding
    if fitted.model.is_classifier or not fitted.model.has_log_link:
        return None
    terms = encoding.encoders[0].learned.terms
    if encoding.exposure is not None or encoding.offset is not None or len(terms.offsets) != 1:
        return encoding.exposure
    (offset,) = terms.offsets
    found = None if isinstance(offset, str) else logarithm(offset.args[0], terms.functions)
    return found.inner if found and found.unit == 1 and isinstance(found.inner, str) else None


def event_name(fitted: Fitted) -> str:
    """Name the event whose probability a binomial model gives."""
    name, classes = fitted.response.name, fitted.response.classes
    if classes == (0, 1) and name != fitted.encoding.formula.response_name:
        return name  # The user's label says what 1 stands for.
    if len(classes) == 2:
        return f"{name} = {classes[1]}"
    return fitted.encoding.formula.response_labels[0]


def mean_name(fitted: Fitted) -> str:
    """Name what the model predicts, for the label of an axis."""
    if not fitted.model.is_classifier:
        return label(fitted.response.name)
    outcome = fitted.response.name if fitted.model.has_classes else event_name(fitted)
    return f"probability of {label(outcome, 18)}"
