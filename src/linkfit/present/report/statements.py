"""Effects in words. A coefficient speaks only if it means the same for every row."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from linkfit.inference import coefficients
from linkfit.inference.encoding import ModelTerm
from linkfit.inference.fitted import Fitted
from linkfit.inference.observed import is_binomial
from linkfit.present.digits import number
from linkfit.present.plots.forest import clearest
from linkfit.present.plots.subject import event_name
from linkfit.present.sections import spans

MOST_STATEMENTS = 8
Wording = Callable[[float], str]


class Statement(NamedTuple):
    change: str
    result: str
    doubt: str
    clear: bool  # the interval leaves out "no effect"


class _Plain(NamedTuple):
    term: ModelTerm
    column: int  # among the term's own


def from_coefficients(fitted: Fitted) -> tuple[list[Statement], set[str]]:
    """The clearest few, and the variables whose coefficients can be read this way."""
    ratios = {j: span.ratio for span in spans(fitted) for j in span.places}
    additive = fitted.glm is not None and fitted.glm.link.name == "identity"
    plain = {j: place for j, place in _plain(fitted) if additive or ratios[j]}
    readable = [j for j in plain if not np.isnan(fitted.coef[j]) and fitted.coef[j] != 0]
    values = coefficients.table(fitted)[["estimate", "lower", "upper"]].to_numpy()
    found = []
    for j in clearest(fitted, np.array(readable, int), MOST_STATEMENTS).tolist():
        change, step = _change(fitted, plain[j])
        wording = _times if ratios[j] else difference(fitted)
        found.append(state(change, _quantity(fitted, j, ratios[j]), values[j] * step, wording))
    return found, {name for term, _ in plain.values() for name in term.variables}


def _plain(fitted: Fitted) -> Iterator[tuple[int, _Plain]]:
    """The coefficients of columns and treatment-coded factors that are in no other term."""
    terms, encoders = fitted.encoding.terms, fitted.encoding.encoders
    uses = Counter((term.part, name) for term in terms for name in term.variables)
    for term in terms:
        if term.variables != (term.label,) or uses[term.part, term.label] > 1:
            continue
        encoder, width = encoders[term.part], 1
        if term.label in encoder.levels:
            width = len(encoder.levels[term.label]) - 1
            coded = fitted.labels.names[term.columns[0]].startswith(f"{term.label}[T.")
            if not coded or encoder.contrasts[term.label] != "treatment":
                continue
        if fitted.kind == "multinomial" or len(term.columns) == width:  # not a slope per cut
            yield from ((j, _Plain(term, k % width)) for k, j in enumerate(term.columns.tolist()))


def _change(fitted: Fitted, place: _Plain) -> tuple[str, float]:
    name = place.term.label
    levels = fitted.encoding.encoders[place.term.part].levels.get(name)
    if levels is not None:
        return f"{name} is {levels[place.column + 1]} rather than {levels[0]}", 1.0
    return numeric_change(fitted, name)


def numeric_change(fitted: Fitted, name: str) -> tuple[str, float]:
    """A step of a size that the data show: one year of age, but 10,000 of income."""
    step = 1.0
    if (training := fitted.training) is not None:
        values = training.frame.numbers(name)
        values = values if training.used is None else values[training.used]
        if ((values == 0) | (values == 1)).all():
            return f"{name} is 1 rather than 0", step
        if (spread := float(values.std())) > 0:
            step = 10.0 ** math.floor(math.log10(spread))
            step = max(step, 1.0) if (values == np.rint(values)).all() else step
    return f"{name} is higher by {step:,.10g}", step


def _quantity(fitted: Fitted, j: int, ratio: str | None) -> str:
    """What coefficient j moves, with its verb."""
    name, group = fitted.response.name, fitted.labels.groups and fitted.labels.groups[j]
    if fitted.kind == "ordinal":
        return f"the odds of a higher {name} are"
    if fitted.kind == "multinomial":
        base = next(c for c in fitted.response.classes if c not in set(fitted.labels.groups or ()))
        return f"the odds of {name} = {group} against {base} are"
    if group == "zero":
        return f"the odds of {'an excess zero' if fitted.kind == 'zeroinfl' else name + ' > 0'} are"
    if group == "count":
        return f"the count part's average {name} is"
    if is_binomial(fitted) and ratio in ("odds ratio", "hazard ratio"):
        measure = ratio.removesuffix(" ratio")
        return f"the {measure} of {event_name(fitted)} {'are' if measure == 'odds' else 'is'}"
    return mean_phrase(fitted)


def mean_phrase(fitted: Fitted) -> str:
    if is_binomial(fitted):
        return f"the probability of {event_name(fitted)} is"
    return f"the average {fitted.response.name} is"


def state(change: str, quantity: str, values: np.ndarray, wording: Wording) -> Statement:
    """`values` are an estimate and its limits, on a scale where no effect is zero."""
    estimate, lower, upper = values.tolist()
    if math.isinf(estimate):
        result = f"{quantity} {'higher' if estimate > 0 else 'lower'}."
        return Statement(change, result, "The data set no limit to how much (separation).", False)
    clear, doubt = lower > 0 or upper < 0, ""
    if math.isfinite(lower) and math.isfinite(upper):
        near, far = (upper, lower) if upper < 0 else (lower, upper)
        doubt = f"{'Plausibly' if clear else 'Unclear: anywhere'} from {wording(near)} to "
        doubt += f"{wording(far)}."
    return Statement(change, f"{quantity} {wording(estimate)}.", doubt, clear)


def _times(log_ratio: float) -> str:
    if log_ratio >= math.log(2):
        if log_ratio > math.log(1e6):
            return "over a million times as high"
        return f"{rough(math.exp(log_ratio))} times as high"
    if log_ratio < math.log(0.001):
        return "over 99.9% lower"
    return _signed(100 * math.expm1(log_ratio), "%")


def difference(fitted: Fitted) -> Wording:
    if is_binomial(fitted) or fitted.response.classes:
        return lambda share: _signed(100 * share, " percentage points")
    return lambda amount: _signed(amount, "")


def _signed(amount: float, unit: str) -> str:
    return f"{rough(abs(amount))}{unit} {'lower' if amount < 0 else 'higher'}"


def rough(value: float) -> str:
    """Three significant digits, which is as many as a sentence can carry."""
    text = number(float(f"{value:.3g}"))
    return text.removesuffix("0").rstrip(".") if "." in text and "e" not in text else text
