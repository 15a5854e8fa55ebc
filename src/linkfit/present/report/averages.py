"""Average effects on the response's own scale, which hold through splines and interactions."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.inference.effects.marginal import effects
from linkfit.inference.effects.population import Population
from linkfit.inference.effects.reference_grid import ReferenceGrid
from linkfit.inference.effects.variables import Variable
from linkfit.inference.term_levels import factor_names
from linkfit.present.plots.subject import Subject
from linkfit.present.report import statements
from linkfit.present.report.shapes import Shape
from linkfit.present.report.statements import MOST_LEVELS, Change, Statement
from linkfit.present.table import Row, Table


class AverageEffect(NamedTuple):
    variable: str
    change: Change
    values: Floats  # (class, estimate and limits), as `statements.state` takes them
    unit: str | None


def factors_of(variable: Variable) -> list[Variable]:
    """List the factors that stand for a variable: itself, or those that are cut from it."""
    return list(variable.steps.values()) if variable.numeric else [variable]


def factor_name(subject: Subject, factor: Variable) -> str:
    encoders = subject.fitted.encoding.encoders
    short = next(filter(None, (factor_names(one).get(factor.key) for one in encoders)), factor.name)
    return subject.names.labels.get(factor.name) or subject.names(short)


def average_effects(
    subject: Subject, rows: Population, variables: list[Variable]
) -> list[AverageEffect]:
    """Compute the slopes of numbers, and the contrasts of factors with their bases."""
    if not variables:
        return []
    names = [variable.name for variable in variables]
    found = effects(subject.averaged, ReferenceGrid(rows), names, "difference", None, None, 0.95)
    values, unit = statements.differences(subject, found[["estimate", "lower", "upper"]].to_numpy())
    labels = found.index.get_level_values(-1)
    return [
        AverageEffect(variable.name, change, values[labels == label] * change.step, unit)
        for variable in variables
        for label, change in _changes(subject, variable)
        if label in labels
    ]


def _changes(subject: Subject, variable: Variable) -> Iterator[tuple[str, Change]]:
    """Yield each label that `effects` may give, with its words."""
    if variable.numeric:
        yield variable.name, statements.rise(subject, variable.name)
    for factor in factors_of(variable):
        name, levels = factor_name(subject, factor), subject.population.levels(factor)[:MOST_LEVELS]
        base, *others = (subject.names.level(factor.name, level) for level in levels)
        for level, words in zip(levels[1:], others, strict=True):
            yield f"{factor.name}[T.{level}]", statements.between(name, words, base)


def of_curve(subject: Subject, name: str, curve: Shape) -> Iterator[AverageEffect]:
    """A curve's average slope may be nothing at all, so each of its legs is an effect."""
    for (start, end), values in zip(pairwise(curve.places), curve.legs, strict=True):
        label = f"{subject.names(name)}, from {start} to {end}"
        yield AverageEffect(name, Change(label, label), *statements.differences(subject, values))


def in_words(subject: Subject, effect: AverageEffect, where: str = "") -> Iterator[Statement]:
    """State an effect, if it has a value. Of several classes, the last is described."""
    scope = "" if where else "over all rows "
    quantity = f"{scope}{statements.mean_phrase(subject)} is"
    if np.isfinite(estimate := effect.values[-1, 0]) and estimate:
        yield statements.state(
            effect.change.words + where, quantity, effect.values[-1], effect.unit
        )


def explanation(subject: Subject) -> str:
    what = "probability of each class" if subject.fitted.model.has_classes else subject.mean_words
    what += ", in percentage points" * subject.fitted.model.is_classifier
    over = "the rows" + " and the differences between groups" * (subject.fitted.random is not None)
    return f"The change in the {what}, averaged over {over}. A change “per” step is a slope."


def table(subject: Subject, averages: list[AverageEffect]) -> Table:
    fitted = subject.fitted
    if fitted.model.has_classes:
        columns = tuple(map(str, fitted.response.classes))
        rows = [Row(a.change.label, tuple(map(_together, a.values))) for a in averages]
        return Table(columns, [rows])
    columns = ("change",) if fitted.shrinkage is not None else ("change", "95% interval")
    return Table(columns, [[Row(a.change.label, _cells(a.values[0], a.unit)) for a in averages]])


def _cells(values: Floats, unit: str | None = "") -> tuple[str, str]:
    if not np.isfinite(values[0]):
        return "undetermined", ""
    signs = ["−" if value < 0 else "+" if value else "" for value in values]
    texts = map(statements.percent, values.tolist()) if unit is None else statements.sizes(values)
    estimate, lower, upper = map(str.__add__, signs, texts)
    return estimate, f"{lower} to {upper}" if np.isfinite(values).all() else ""


def _together(values: Floats) -> str:
    estimate, interval = _cells(values)
    return " ".join([estimate, f"({interval})".replace(" ", "\xa0")]) if interval else estimate
