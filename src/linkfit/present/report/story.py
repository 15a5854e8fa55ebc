"""What the model says: which variables the page tells of, and in which way each is told."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from linkfit.inference.effects.population import Population
from linkfit.inference.effects.variables import Variable, Variables
from linkfit.inference.term_levels import coefficients_of
from linkfit.present import evidence
from linkfit.present.plots import forest
from linkfit.present.plots.event import EventTerm, event_terms
from linkfit.present.plots.subject import Subject
from linkfit.present.report import averages, shapes, statements
from linkfit.present.report.averages import AverageEffect
from linkfit.present.report.interactions import Interaction, interactions
from linkfit.present.report.readings import Reading, readings
from linkfit.present.report.smooths import describe_smooths
from linkfit.present.report.statements import MOST_LEVELS, Statement
from linkfit.present.smooths import tested_curves

_MOST_TOLD, _MOST_AVERAGED = 8, 12  # variables
_MOST_READINGS = 12
_MOST_CLASSES = 6
_ROWS_PER_DRAW = 5000  # A posterior's effects are averaged over at most so many rows.


class Story:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.fitted = subject, subject.fitted
        self.known = Variables(subject.averaged.encoding)
        self.events = [own for own in event_terms(self.fitted) if len(own.term.factors) > 1]
        # An average over the periods before and after an event would mean nothing.
        of_events = {own.term.label for own in self.events}
        self.evidence = {  # The clearest comes first.
            name: found
            for name, found in evidence.by_variable(self.fitted).items()
            if name in self.known and any(t.label not in of_events for t in self.known[name].terms)
        }
        self.readings = readings(subject)
        self.readable = {reading.variable for reading in self.readings.values()}
        self._order, self._smooths = list(self.evidence), tested_curves(self.fitted)
        self.told = self._order[:_MOST_TOLD]
        self.can_average = (
            self.fitted.training is not None and len(self.fitted.response.classes) <= _MOST_CLASSES
        )
        self._curves: dict[str, shapes.Shape | None] = {}

    @cached_property
    def interactions(self) -> dict[str, Interaction]:
        return interactions(self.subject, self.known) if self.can_average else {}

    @cached_property
    def effects(self) -> list[AverageEffect]:
        """The leading variables' average effects, in the formula's order, less wide factors'."""
        leading = self._order[:_MOST_AVERAGED] if self.can_average else []
        chosen = [v for v in self.known.values() if v.name in leading and not self._wide(v)]
        straight = [variable for variable in chosen if not shapes.is_curved(variable)]
        found = averages.average_effects(self.subject, self._rows, straight) if straight else []
        for name in (variable.name for variable in chosen if shapes.is_curved(variable)):
            if (curve := self._curve(name)) is not None and not curve.is_flat:
                found += averages.of_curve(self.subject, name, curve)
        order = [variable.name for variable in chosen]
        return sorted(found, key=lambda effect: order.index(effect.variable))

    def statements(self, name: str) -> list[Statement]:
        """Tell of one variable. One that is clear as a whole never passes for unclear."""
        said = [
            statements.state(one.change.words, one.quantity, one.values, one.unit)
            for one in self._read_out
            if one.variable == name
        ]
        if name not in self.readable and self.can_average:
            said = list(self._from_averages(self.known[name]))
        whole, shown = self.evidence[name], self.subject.names(name)
        own = [one for one in self._smooths if name in one.subjects]
        # A smooth's test is told once, and not where the curve's sentence has quoted it.
        if not (said and whole.is_whole):
            first = [one for one in own if min(one.subjects, key=self._order.index) == name]
            said = [*describe_smooths(self.subject, first), *said]
        is_shared = any(len(one.subjects) > 1 for one in own)
        if whole.is_clear and not is_shared and not any(statement.clear for statement in said):
            change, p = f"Taking {shown} as a whole", statements.p_for(whole, "all its terms")
            said.append(Statement(change, "the data show a clear association", p, True))
        return said

    def of_event(self, own: EventTerm) -> Statement:
        names, first = self.subject.names, coefficients_of(self.fitted)[own.term.columns[0]]
        period, treated = map(names.variable, first.parts)
        whole = evidence.ranked(self.fitted, {period: own.term.columns})[period]
        result = f"the model gives {treated} an effect at each level, as the plot shows"
        if own.reference is not None:
            result += f", measured against {period} {own.levels[own.reference]}"
        doubt = statements.p_for(whole, "all of them together")
        return Statement(f"Across the levels of {period}", result, doubt, whole.is_clear)

    @cached_property
    def _read_out(self) -> list[Reading]:
        own = [j for j, reading in self.readings.items() if reading.variable in self.told]
        own = [j for j in own if abs(self.fitted.coef[j]) > 0]
        shown = evidence.clearest(self.fitted, np.array(own, int), _MOST_READINGS)
        return [self.readings[j] for j in shown.tolist()]

    def _from_averages(self, variable: Variable) -> Iterator[Statement]:
        subject, name = self.subject, variable.name
        if interaction := self.interactions.get(name):
            yield interaction.opening(subject, name)
        if factor := self._wide(variable):
            shown, whole = averages.factor_name(subject, factor), self.evidence[name]
            found = shapes.describe_levels(subject, self._curve_rows, factor, shown, whole)
            yield from filter(None, [found])
        elif interaction and interaction.values:
            for value in interaction.values:
                setting = {interaction.moderator.key: value}
                yield from self._in_group(variable, setting, interaction.where(subject, value))
            # Opposite effects may cancel, so their average is told only if it is clear.
            yield from (said for said in self._averaged(variable) if said.clear)
        elif not shapes.is_curved(variable):
            yield from self._averaged(variable)
        elif (curve := self._curve(name)) is not None:
            yield shapes.describe_curve(subject, subject.names(name), curve, self.evidence[name])

    def _averaged(self, variable: Variable) -> Iterator[Statement]:
        for effect in self.effects:
            if effect.variable == variable.name and not shapes.is_curved(variable):
                yield from averages.in_words(self.subject, effect)

    def _in_group(
        self, variable: Variable, setting: dict[Any, Any], where: str
    ) -> Iterator[Statement]:
        subject = self.subject
        if not shapes.is_curved(variable):
            for effect in averages.average_effects(subject, self._rows.where(setting), [variable]):
                yield from averages.in_words(subject, effect, where)
        elif (
            curve := shapes.curve(subject, self._curve_rows.where(setting), variable)
        ) is not None:
            yield shapes.describe_curve(subject, subject.names(variable.name), curve, None, where)

    def _wide(self, variable: Variable) -> Variable | None:
        """Find the factor of many levels that stands for a variable, if one does."""
        factors = [] if shapes.is_curved(variable) else averages.factors_of(variable)
        levels = self.subject.population.levels
        return next((factor for factor in factors if len(levels(factor)) > MOST_LEVELS), None)

    def _curve(self, name: str) -> shapes.Shape | None:
        if name not in self._curves:
            self._curves[name] = shapes.curve(self.subject, self._curve_rows, self.known[name])
        return self._curves[name]

    @cached_property
    def _rows(self) -> Population:
        has_draws = self.fitted.posterior is not None
        return self.subject.typical(_ROWS_PER_DRAW) if has_draws else self.subject.population

    @cached_property
    def _curve_rows(self) -> Population:
        return self.subject.typical(self.subject.curve_size)

    def forest(self, ax: Axes) -> None:
        """Draw what the sentences say, in their units: the readings, or else average effects."""
        fitted = self.fitted
        # Under the identity link the two are in the same units, and average effects tell of more.
        is_linear = fitted.model.has_identity_link and not self.readable.issuperset(self.told)
        if self.readings and not (is_linear and self.effects):
            shown = evidence.clearest(fitted, np.array(list(self.readings)), forest.MOST_ROWS)
            chosen = {j: self.readings[j] for j in shown.tolist()}
            lines = [
                forest.Line(one.change.label, one.values, one.group, j in fitted.estimate.aliased)
                for j, one in chosen.items()
            ]
            ratio = forest.ratio_name(one.ratio for one in chosen.values())
            what = ratio or "Difference" + " in percentage points" * fitted.model.is_classifier
            forest.draw(fitted, ax, lines, what, bool(ratio), len(self.readings))
            return
        group = fitted.response.classes[-1] if fitted.model.has_classes else None
        order = self._order
        first = sorted(enumerate(self.effects), key=lambda pair: order.index(pair[1].variable))
        kept = [self.effects[k] for k in sorted(k for k, _ in first[: forest.MOST_ROWS])]
        lines = [forest.Line(one.change.label, one.values[-1], group) for one in kept]
        is_ratio = self.effects[0].unit is None
        what = "Average " + ("ratio" if is_ratio else "difference")
        what += " in points" * fitted.model.is_classifier
        forest.draw(fitted, ax, lines, what, is_ratio, len(self.effects))
