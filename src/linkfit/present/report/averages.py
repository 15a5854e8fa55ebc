"""Average effects on the response's own scale, which hold through splines and interactions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.inference.effects.marginal import effects
from linkfit.inference.effects.reference_grid import ReferenceGrid
from linkfit.inference.effects.variables import Variable, Variables
from linkfit.models.fitted import Fitted
from linkfit.present.plots.effect import leading
from linkfit.present.plots.subject import Subject, event_name
from linkfit.present.report import statements
from linkfit.present.report.statements import MOST_LEVELS, Statement
from linkfit.present.table import Row, Table

_MOST_VARIABLES = 12
_ROWS_PER_DRAW = 5000  # A posterior's effects are averaged over at most so many rows.
_MOST_CLASSES = 6
_MOST_STATEMENTS = 4


class Effect(NamedTuple):
    variable: str
    row: str
    change: str
    values: Floats  # (class, estimate and limits), in the units of `statements.units`


def average_effects(subject: Subject, names: list[str]) -> list[Effect]:
    """Compute the leading variables' effects. A factor of many levels is left to its plot."""
    fitted = subject.fitted
    known = Variables(fitted.encoding)
    narrow = [name for name in names if len(known[name].levels or ()) <= MOST_LEVELS]
    if not narrow or len(fitted.response.classes) > _MOST_CLASSES:
        return []
    chosen = leading(fitted, narrow, _MOST_VARIABLES)
    population = subject.population if fitted.posterior is None else subject.typical(_ROWS_PER_DRAW)
    found = effects(fitted, ReferenceGrid(population), chosen, "difference", None, None, 0.95)
    values = found[["estimate", "lower", "upper"]].to_numpy() * statements.units(fitted)[0]
    labels = found.index.get_level_values(-1)
    return [
        Effect(name, row, change, values[labels == label] * step)
        for name in chosen
        for label, row, change, step in _changes(subject, known[name])
        if label in labels
    ]


def _changes(subject: Subject, variable: Variable) -> Iterator[tuple[str, str, str, float]]:
    """Yield each label that `effects` may give, its words in a table and a sentence, and a step."""
    if variable.numeric:
        name, step = variable.name, statements.step_of(subject.fitted, variable.name)
        yield name, f"{name}, per {step:,.10g}", statements.for_each(name, step), step
    for factor in variable.steps.values() if variable.numeric else [variable]:
        base, *others = subject.population.levels(factor)
        for level in others[:MOST_LEVELS]:
            words = f"{factor.name} is {level} rather than {base}"
            yield f"{factor.name}[T.{level}]", words, f"Where {words}", 1.0


def explanation(fitted: Fitted) -> str:
    what = f"predicted {fitted.response.name}"
    if fitted.model.is_classifier:
        outcome = "each class" if fitted.model.has_classes else event_name(fitted)
        what = f"probability of {outcome}, in percentage points"
    return f"The change in the {what}, averaged over the rows. For a number it is a slope."


def table(fitted: Fitted, averages: list[Effect]) -> Table:
    if fitted.model.has_classes:
        columns = tuple(map(str, fitted.response.classes))
        rows = [Row(a.row, tuple(map(_together, a.values))) for a in averages]
        return Table(columns, [rows])
    columns = ("change",) if fitted.shrinkage is not None else ("change", "95% interval")
    return Table(columns, [[Row(a.row, _cells(a.values[0])) for a in averages]])


def _cells(values: Floats) -> tuple[str, str]:
    if not np.isfinite(values[0]):
        return "undetermined", ""
    signs = ["−" if value < 0 else "+" if value else "" for value in values]
    estimate, lower, upper = map(str.__add__, signs, statements.sizes(values))
    return estimate, f"{lower} to {upper}" if np.isfinite(values).all() else ""


def _together(values: Floats) -> str:
    estimate, interval = _cells(values)
    return " ".join([estimate, f"({interval})".replace(" ", "\xa0")]) if interval else estimate


def in_words(fitted: Fitted, averages: list[Effect], names: list[str]) -> list[Statement]:
    """State the effects of these variables. Of several classes, the last is described."""
    quantity, name, classes = (
        statements.mean_phrase(fitted),
        fitted.response.name,
        fitted.response.classes,
    )
    if fitted.model.has_classes:
        quantity = f"the probability of {name} = {classes[-1]} is"
    unit = statements.units(fitted)[1]
    said = [
        statements.state(change, f"over all rows {quantity}", values[-1], unit)
        for variable, _, change, values in averages
        if variable in names and np.isfinite(values[-1, 0]) and values[-1, 0]
    ]
    kept = sorted(said, key=lambda statement: not statement.clear)[:_MOST_STATEMENTS]
    return [statement for statement in said if statement in kept]
