"""Effects in words. A coefficient is stated only if it means the same for every row."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.inference.effects.variables import Variables
from linkfit.inference.testing import coefficients
from linkfit.models.encoding import ModelTerm
from linkfit.models.fitted import Fitted
from linkfit.models.types.base import Span
from linkfit.present.plots.forest import clearest
from linkfit.present.plots.subject import event_name

MOST_LEVELS = 12
_MOST_STATEMENTS = 8
_INVERSE_HAZARD = "inverse hazard ratio"


class Statement(NamedTuple):
    change: str
    result: str
    doubt: str
    clear: bool  # the interval leaves out "no effect"


class _Plain(NamedTuple):
    term: ModelTerm
    column: int  # among the term's own
    width: int


def from_coefficients(fitted: Fitted) -> tuple[list[Statement], set[str]]:
    """State the clearest coefficients in words, and name all variables that can be so read."""
    spans = {j: span for span in fitted.model.spans(fitted.labels) for j in span.places}
    ratios = {j: span.ratio for j, span in spans.items()}
    plain = {j: place for j, place in _plain(fitted) if fitted.model.has_identity_link or ratios[j]}
    # The clearest of a great many levels would be picked by chance.
    readable = [j for j, place in plain.items() if place.width < MOST_LEVELS]
    readable = [j for j in readable if not np.isnan(fitted.coef[j]) and fitted.coef[j] != 0]
    values = coefficients.table(fitted)[["estimate", "lower", "upper"]].to_numpy()
    found = []
    for j in clearest(fitted, np.array(readable, int), _MOST_STATEMENTS).tolist():
        change, step = _change(fitted, plain[j])
        scale, unit = (1, None) if ratios[j] else units(fitted)
        shown = -values[j, [0, 2, 1]] if ratios[j] == _INVERSE_HAZARD else values[j]
        found.append(state(change, _quantity(fitted, spans[j]), shown * step * scale, unit))
    return found, {place.term.label for place in plain.values()}


def _plain(fitted: Fitted) -> Iterator[tuple[int, _Plain]]:
    """Yield the coefficients of numbers and treatment contrasts in no other term or offset."""
    terms, encoders = fitted.encoding.terms, fitted.encoding.encoders
    uses = Counter((term.part, name) for term in terms for name in term.variables)
    known = Variables(fitted.encoding)
    for term in terms:
        alone = term.variables == (term.label,) and uses[term.part, term.label] == 1
        if not alone or known[term.label].in_offset:
            continue
        encoder, width = encoders[term.part], 1
        if term.label in encoder.levels:
            width = len(encoder.levels[term.label]) - 1
            coded = fitted.labels.names[term.columns[0]].startswith(f"{term.label}[T.")
            if not coded or encoder.contrasts[term.label] != "treatment":
                continue
        # A term with a slope per cut has no single effect.
        if fitted.model.outcome == "class" or len(term.columns) == width:
            for k, j in enumerate(term.columns.tolist()):
                yield j, _Plain(term, k % width, width)


def _change(fitted: Fitted, place: _Plain) -> tuple[str, float]:
    name = place.term.label
    levels = fitted.encoding.encoders[place.term.part].levels.get(name)
    if levels is not None:
        return f"Where {name} is {levels[place.column + 1]} rather than {levels[0]}", 1.0
    if fitted.training is not None and np.isin(_values(fitted, name), (0, 1)).all():
        return f"Where {name} is 1 rather than 0", 1.0
    step = step_of(fitted, name)
    return for_each(name, step), step


def for_each(name: str, step: float) -> str:
    return f"For each rise of {step:,.10g} in {name}"


def step_of(fitted: Fitted, name: str) -> float:
    """Choose a round step of a size that the data show: one year of age, but 10,000 of income."""
    if fitted.training is None or not (spread := (values := _values(fitted, name)).std()) > 0:
        return 1.0
    step = 10.0 ** math.floor(math.log10(2 * spread))
    return max(step, 1.0) if (values == np.rint(values)).all() else step


def _values(fitted: Fitted, name: str) -> Floats:
    training = fitted.training
    assert training is not None
    return training.kept(training.frame.numbers(name))


def _quantity(fitted: Fitted, span: Span) -> str:
    """Say what the span's coefficients move, with its verb."""
    if span.quantity is not None:
        return span.quantity
    ratio = span.ratio or ""
    if fitted.model.is_binomial and ratio in ("odds ratio", "hazard ratio"):
        measure = ratio.removesuffix(" ratio")
        return f"the {measure} of {event_name(fitted)} {'are' if measure == 'odds' else 'is'}"
    return mean_phrase(fitted)


def mean_phrase(fitted: Fitted) -> str:
    if fitted.model.is_binomial:
        return f"the probability of {event_name(fitted)} is"
    return f"the average {fitted.response.name} is"


def state(change: str, quantity: str, values: Floats, unit: str | None) -> Statement:
    """Word an estimate and its limits, which are differences in `unit` or else logs of ratios."""
    estimate, lower, upper = values.tolist()
    if math.isinf(estimate):
        result = f"{quantity} {_direction(estimate)}"
        return Statement(change, result, "the data set no limit to how much", False)
    clear = lower > 0 or upper < 0
    if unit is None and (estimate >= math.log(2) or (estimate > 0 and upper >= math.log(3))):
        size, low, high = map(_times, values.tolist())
        result, reach = f"{size} times as high", f"{low} to {high}"
    else:
        size, low, high = map(_percent, values.tolist()) if unit is None else sizes(values)
        result = f"{size}{unit or ''} {_direction(estimate)}"
        reach = f"{high} to {low}" if upper < 0 else f"{low} to {high}"
        reach = reach if clear else f"{low} lower to {high} higher"
    doubt = f"{'plausibly' if clear else 'unclear:'} {reach}" if math.isfinite(upper) else ""
    return Statement(change, f"{quantity} {result}", doubt, clear)


def units(fitted: Fitted) -> tuple[float, str]:
    """Return the factor and the unit with which a difference in the prediction is shown."""
    return (100, " percentage points") if fitted.model.is_classifier else (1, "")


def _direction(value: float) -> str:
    return "lower" if value < 0 else "higher"


def _times(log_ratio: float) -> str:
    return "over a million" if log_ratio > math.log(1e6) else _rounded(math.exp(log_ratio), 3)


def _percent(log_ratio: float) -> str:
    percent = abs(100 * math.expm1(min(log_ratio, math.log(1e6))))
    if log_ratio < 0 and percent > 99:
        return "over 99%"
    return f"{percent:,.0f}%" if percent >= 10 else f"{_rounded(percent, 2)}%"


def sizes(values: Floats) -> list[str]:
    """Format an estimate and its limits without signs, to two digits of the margin of error."""
    estimate, lower, upper = values.tolist()
    spread = (upper - lower) / 2 if upper > lower else abs(estimate) / 10
    if not 1e-6 < spread < 1e12:
        return [_rounded(abs(value), 3) for value in (estimate, lower, upper)]
    decimals = max(1 - math.floor(math.log10(spread)), 0)
    return [f"{abs(value):,.{decimals}f}" for value in (estimate, lower, upper)]


def _rounded(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e12 else f"{value:#.{digits}g}".rstrip(".")
