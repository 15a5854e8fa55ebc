"""Coefficients that can be read out, because each means the same for every row."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.formula.calls import logarithm
from linkfit.inference.effects.variables import Variables
from linkfit.inference.term_levels import Coefficient, coefficients_of
from linkfit.models.types.base import Span
from linkfit.present.plots.subject import Subject, event_name
from linkfit.present.report import statements
from linkfit.present.report.statements import MOST_LEVELS, Change
from linkfit.present.smooths import intervals_by_position

_INVERSE_HAZARD = "inverse hazard ratio"
_WIDE_RANGE = 0.35  # With this sd of its log, a column's middle two thirds span a doubling.


class Reading(NamedTuple):
    variable: str
    group: Any
    change: Change
    quantity: str  # what the change moves, with its verb
    values: Floats  # the estimate and its limits, as `statements.state` takes them
    unit: str | None
    ratio: str | None


def readings(subject: Subject) -> dict[int, Reading]:
    """Read out the coefficients of each variable whose every coefficient can be."""
    fitted, known = subject.fitted, Variables(subject.fitted.encoding)
    uses = Counter((term.part, name) for term in fitted.encoding.terms for name in term.variables)
    table = intervals_by_position(fitted)
    spans = {j: span for span in fitted.model.spans(fitted.labels) for j in span.places}
    found, others = {}, set[str]()
    for j, coefficient in enumerate(coefficients_of(fitted)):
        if (term := coefficient.term) is None or not term.variables:
            continue
        name, *more = term.variables
        alone = not more and uses[term.part, name] == 1
        alone = alone and name in known and not known[name].in_offset
        readable = alone and (spans[j].ratio or fitted.model.has_identity_link)
        if readable and (change := _change(subject, coefficient)):
            found[j] = _reading(subject, name, coefficient.group, change, spans[j], table[j])
        else:
            others.update(term.variables)
    return {j: reading for j, reading in found.items() if reading.variable not in others}


def _change(subject: Subject, coefficient: Coefficient) -> Change | None:
    """Word a treatment contrast, a number or its logarithm. A slope per cut has no one effect."""
    assert coefficient.term is not None
    (part, *more), names = coefficient.parts, subject.names
    learned = subject.fitted.encoding.encoders[coefficient.term.part].learned
    if more or coefficient.cut:
        return None
    if part.is_factor:
        if part.base is None or len(learned.codings[part.expr].levels) > MOST_LEVELS:
            return None
        level, base = (names.level(part.label, text) for text in (part.level, part.base))
        return statements.between(names.variable(part), level, base)
    if isinstance(part.expr, str):
        return statements.rise(subject, part.expr)
    log = logarithm(part.expr, learned.terms.functions)
    if log is None or not isinstance(log.inner, str):
        return None
    name, values = names(log.inner), statements.values_of(subject, log.inner)
    if values is not None and np.log(values).std() < _WIDE_RANGE:
        step = math.log(1.1) / log.unit
        return Change(f"For each rise of 10% in {name}", f"{name}, per 10%", step)
    return Change(f"For each doubling of {name}", f"{name}, doubled", math.log(2) / log.unit)


def _reading(
    subject: Subject, name: str, group: Any, change: Change, span: Span, values: Floats
) -> Reading:
    values, unit, ratio = values * change.step, None, span.ratio
    if ratio == _INVERSE_HAZARD:
        values, ratio = -values[[0, 2, 1]], "hazard ratio"
    elif ratio is None:
        values, unit = statements.differences(subject, values)
        ratio = "ratio" if unit is None else None
    return Reading(name, group, change, quantity_of(subject, span), values, unit, ratio)


def quantity_of(subject: Subject, span: Span) -> str:
    """Say what the span's coefficients move, with its verb."""
    if span.quantity is not None:
        return span.quantity
    if subject.fitted.model.is_binomial and span.ratio in ("odds ratio", "hazard ratio"):
        measure = span.ratio.removesuffix(" ratio")
        event = subject.names(event_name(subject.fitted))
        return f"the {measure} of {event} {'are' if measure == 'odds' else 'is'}"
    return f"{statements.mean_phrase(subject)} is"
