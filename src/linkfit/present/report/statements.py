"""An effect as a sentence, with its numbers rounded as a reader would round them."""

import math
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.present.evidence import Evidence
from linkfit.present.plots.subject import Subject

MOST_LEVELS = 12  # The clearest of more levels would be picked by chance, so none is singled out.


class Statement(NamedTuple):
    change: str
    result: str
    doubt: str
    clear: bool  # the interval leaves out "no effect"


class Change(NamedTuple):
    """What is done to a variable, in a sentence's words and in a label's."""

    words: str
    label: str
    step: float = 1.0  # It is so many units of the coefficient or slope.


def between(name: str, level: object, base: object) -> Change:
    return Change(f"Where {name} is {level} rather than {base}", f"{name}: {level} vs {base}")


def rise(subject: Subject, column: str) -> Change:
    """Choose a round step of a size that the data show: one year of age, but 10,000 of income."""
    name, values, step = subject.names(column), values_of(subject, column), 1.0
    if values is not None and np.isin(values, (0, 1)).all():
        return between(name, 1, 0)
    if values is not None and (spread := values.std()) > 0:
        step = 10.0 ** math.floor(math.log10(2 * spread))
        step = max(step, 1.0) if (values == np.rint(values)).all() else step
    return Change(f"For each rise of {step:,.10g} in {name}", f"{name}, per {step:,.10g}", step)


def values_of(subject: Subject, column: str) -> Floats | None:
    training = subject.fitted.training
    return None if training is None else training.kept(training.frame.numbers(column))


def mean_phrase(subject: Subject) -> str:
    """Name the mean that sentences are about. Of several classes, the last is described."""
    response = subject.fitted.response
    if subject.fitted.model.has_classes:
        return f"the probability of {response.name} = {response.classes[-1]}"
    return f"the {subject.mean_words}"


def differences(subject: Subject, values: Floats) -> tuple[Floats, str | None]:
    """Put differences of means in the units that `state` takes, and give the unit."""
    if subject.fitted.model.is_classifier:
        return 100 * values, " percentage points"
    return subject.differences(values), None if subject.log_response else ""


def state(change: str, quantity: str, values: Floats, unit: str | None) -> Statement:
    """Word an estimate and its limits, which are differences in `unit` or else logs of ratios."""
    estimate, lower, upper = values.tolist()
    if math.isinf(estimate):
        result = f"{quantity} {_direction(estimate)}"
        return Statement(change, result, "the data set no limit to how much", False)
    clear = lower > 0 or upper < 0
    if unit is None and (estimate >= math.log(2) or (estimate > 0 and upper >= math.log(3))):
        size, low, high = map(times, values.tolist())
        result, reach = f"{size} times as high", f"{low} to {high}"
    else:
        size, low, high = map(percent, values.tolist()) if unit is None else sizes(values)
        result = f"{size}{unit or ''} {_direction(estimate)}"
        reach = f"{high} to {low}" if upper < 0 else f"{low} to {high}"
        reach = reach if clear else f"{low} lower to {high} higher"
    doubt = f"{'plausibly' if clear else 'unclear:'} {reach}" if math.isfinite(upper) else ""
    return Statement(change, f"{quantity} {result}", doubt, clear)


def p_for(evidence: Evidence, what: str) -> str:
    """Quote a joint test, if there is one to quote."""
    p = "p < 0.001" if evidence.p < 0.001 else f"p = {evidence.p:.{2 if evidence.p > 0.06 else 3}f}"
    doubt = "" if evidence.is_clear else "unclear: "
    return f"{doubt}{p} for {what}" if evidence.is_whole else ""


def _direction(value: float) -> str:
    return "lower" if value < 0 else "higher"


def times(log_ratio: float) -> str:
    return "over a million" if log_ratio > math.log(1e6) else rounded(math.exp(log_ratio), 3)


def percent(log_ratio: float) -> str:
    size = abs(100 * math.expm1(min(log_ratio, math.log(1e6))))
    if log_ratio < 0 and size > 99:
        return "over 99%"
    return f"{size:,.0f}%" if size >= 10 else f"{rounded(size, 2)}%"


def sizes(values: Floats) -> list[str]:
    """Format an estimate and its limits without signs, to two digits of the margin of error."""
    estimate, lower, upper = values.tolist()
    spread = (upper - lower) / 2 if upper > lower else abs(estimate) / 10
    if not 1e-6 < spread < 1e12:
        return [rounded(abs(value), 3) for value in (estimate, lower, upper)]
    decimals = max(1 - math.floor(math.log10(spread)), 0)
    return [f"{abs(value):,.{decimals}f}" for value in (estimate, lower, upper)]


def heights(subject: Subject, means: Floats) -> list[str]:
    """Format some means, with enough digits to tell the highest from the lowest."""
    is_share = subject.fitted.model.is_classifier
    values = 100 * means if is_share else subject.means(means)
    digits = significant_digits(values, 2 if is_share else 3)
    return [rounded(value, digits).replace("-", "−") + "%" * is_share for value in values.tolist()]


def significant_digits(values: Floats, least: int) -> int:
    """Count the digits that show two of the values' range."""
    largest, spread = np.abs(values).max(), np.ptp(values)
    if not 0 < spread < math.inf:
        return least
    return min(max(math.floor(math.log10(largest)) - math.floor(math.log10(spread)) + 2, least), 12)


def rounded(value: float, digits: int) -> str:
    is_whole = 10 ** (digits - 1) <= abs(value) + 0.5 < 1e15
    return f"{value:,.0f}" if is_whole else f"{value:#.{digits}g}".rstrip(".")
