"""Turning a response column into the numbers that a likelihood takes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.errors import DataError, SeparationError, counted, listing
from linkfit.families.family import (
    FAMILIES,
    Binomial,
    Family,
    Gamma,
    InverseGaussian,
    QuasiBinomial,
    Support,
    Tweedie,
)
from linkfit.frames.columns import Column, Factor, as_factor, as_numbers, match_levels, plain
from linkfit.frames.events import event_indicators
from linkfit.models.fitted import Finding
from linkfit.models.frame import CodedResponse, ModelFrame
from linkfit.models.response import Response
from linkfit.solve.problem import Problem

MOST_CLASSES = 100
LARGEST = 1e100  # squares and products of larger numbers overflow
_ROUNDED_TO = range(2, 7)  # A share or a rate may have been written with so many decimals.
# The word may follow a number that sorts it ("2_no"), and lead a phrase ("not ill").
_NON_EVENT = re.compile(
    r"0$|n$|[\W\d_]*(no|not|non|none|never|false|controls?|ctrl|neg|negative|healthy|normal|benign"
    r"|absent|censored|unaffected|uninfected|non-?(case|event|responder|smoker)s?)(?![^\W\d_])"
)


def for_family(inputs: ModelFrame, family: Family, event: Any = None) -> CodedResponse:
    """Code the response of a GLM, and check it against the family's range."""
    if isinstance(family, QuasiBinomial):
        return _binomial(inputs, family, event)
    if event is not None:
        raise DataError(f"event= goes with a binomial family, not {family!r}. Leave it out.")
    name, y = inputs.formula.response_name, numbers(inputs, family.support, repr(family))
    summed = "exposure" in inputs.names and isinstance(family, Tweedie | Gamma | InverseGaussian)
    response = Response(name, fractional=family.counts and bool((y != np.rint(y)).any()))
    if response.fractional and "sampling_weights" not in inputs.names and not _are_rates(inputs, y):
        finding = Finding(
            "not_whole_numbers",
            f"'{name}' is not all whole numbers, so it has no {family.name} distribution. The "
            "estimates hold for its mean; any errors are robust ones, and there is no AIC.",
            "Model the counts themselves with exposure=, or use family='quasipoisson'.",
        )
        return CodedResponse(y, response, fractional=True, warned=(finding,))
    return CodedResponse(y, response, summed=summed)


def numbers(inputs: ModelFrame, support: Support, who: str, remedy: str | None = None) -> Floats:
    """Return a numeric response, checked against the range that `who` needs."""
    name, column = inputs.formula.response_name, _single(inputs)
    if isinstance(column, Factor) and column.is_text and len(column.levels) <= 20:
        raise DataError(
            f"The response '{name}' holds text ({listing(column.levels)}), but {who} needs "
            "numbers. For categories use family='binomial', multinomial() or ordinal()."
        )
    y = as_numbers(column, name, lambda i: inputs.frame.row_label(_position(inputs, i)))
    ends = np.array([y.min(), y.max()])
    if not support.contains(ends).all():
        zeros = "; Tweedie(1.5) allows zeros." if ends[0] == 0 else "."
        remedy = remedy or f"Correct the data or choose another family{zeros}"
        what = f"{who} needs a response {support}, but '{name}' is not"
        inputs.refuse(~support.contains(y), what, remedy)
    if not 1 / LARGEST < np.abs(ends).max() < LARGEST and ends.any():
        raise DataError(f"'{name}' is too far from 1 in size to compute with. Change its units.")
    return y


def _are_rates(inputs: ModelFrame, y: Floats) -> bool:
    """Say whether the weights turn the values back into counts."""
    return inputs.weights is not None and bool(are_whole(y, inputs.weights).all())


def are_whole(shares: Floats, sizes: Floats | float = 1.0) -> Mask:
    """Say which shares of these sizes are whole numbers, allowing for shares that were rounded."""
    gaps = np.abs(shares * sizes - np.rint(shares * sizes))
    whole = gaps <= 1e-3
    for digits in () if whole.all() else _ROUNDED_TO:
        is_rounded = np.isclose(shares, np.round(shares, digits), 1e-7, 0)
        whole |= is_rounded & (gaps <= 0.5001 * 10.0**-digits * sizes)
    return whole


def counts_with_zeros(inputs: ModelFrame) -> CodedResponse:
    """Code the response of a zero-inflated or hurdle model."""
    name, column = inputs.formula.response_name, _single(inputs)
    if not isinstance(column, Factor):
        remedy = "For amounts with zeros, use glm(family='tweedie')."
        inputs.refuse(column != np.rint(column), f"'{name}' is not a whole number", remedy)
    coded = for_family(inputs, FAMILIES["poisson"])
    if (y := coded.y).all() or not y.any():
        raise DataError(
            f"'{name}' has {'no' if y.all() else 'only'} zeros, so there is no zero part to "
            "estimate. Check the data, or use glm()."
        )
    return coded


def classes(
    inputs: ModelFrame, order: Sequence[Any] | None = None, ranked: bool = False
) -> CodedResponse:
    """Number the classes. `ranked` classes must have an order that is not the alphabet's."""
    name = inputs.formula.response_name
    factor = as_factor(_single(inputs))
    present = _present(factor)
    levels = [factor.levels[code] for code in present]
    if not 2 <= len(levels) <= MOST_CLASSES:
        raise DataError(
            f"The response '{name}' has {_counted(levels)}, and needs "
            f"from 2 to {MOST_CLASSES}. For a measured response, use lm() or glm()."
        )
    ranks: Sequence[float] = range(len(levels))
    if order is not None:
        ranks = match_levels(levels, [plain(level) for level in order])
        if isinstance(order, str) or -1 in ranks or len(set(order)) < len(order):
            raise DataError(f"order= must list each class of '{name}' once: {listing(levels, 20)}.")
    elif ranked and factor.is_text:
        ranks = _ranks(factor, levels, name)
    sequence = np.argsort(ranks)
    numbers = np.zeros(len(factor.levels))
    numbers[present[sequence]] = np.arange(len(levels))
    return CodedResponse(numbers[factor.codes], Response(name, tuple(levels[k] for k in sequence)))


def _counted(levels: list[Any]) -> str:
    if len(levels) > MOST_CLASSES:  # a Dask frame's are not counted further
        return f"over {MOST_CLASSES} classes ({listing(levels[:5])} and more)"
    return f"{counted(len(levels), 'class', 'classes')} ({listing(levels)})"


def _ranks(factor: Factor, levels: list[Any], name: str) -> Sequence[float]:
    # Categories that are merely sorted may have come from astype("category"), not from a choice.
    if factor.ordered or (
        factor.declared and list(factor.levels) != sorted(map(str, factor.levels))
    ):
        return range(len(levels))
    try:
        return [float(level) for level in levels]
    except ValueError:
        raise DataError(
            f"The classes of '{name}' ({listing(levels, 10)}) have no declared order. "
            "Give it from lowest to highest with order=[...], or use an ordered categorical."
        ) from None


def _single(inputs: ModelFrame) -> Column:
    if len(inputs.response) > 1:
        raise DataError(
            "cbind(successes, failures) goes with family='binomial' or 'quasibinomial'."
        )
    return inputs.response[0]


def _position(inputs: ModelFrame, i: int) -> int:
    return i if inputs.rows is None else int(inputs.rows[i])


def _present(factor: Factor) -> np.ndarray:
    return np.flatnonzero(np.bincount(factor.codes, minlength=len(factor.levels)))


def _no_variation(name: str, value: object) -> SeparationError:
    return SeparationError(
        f"The response '{name}' is constant: it is {value} on every usable row, so no coefficient "
        "has a finite estimate. Check the filter and the missing values; method='firth' or "
        "linkfit.bayes can still fit a numeric response."
    )


@contextmanager
def blaming_a_constant(problem: Problem, name: str) -> Iterator[None]:
    """Report separation as a constant response, if that is its cause."""
    try:
        yield
    except SeparationError:
        for value, share in enumerate(problem.rows.average(_not_zero_and_not_one)):
            if share == 0:
                raise _no_variation(name, value) from None
        raise


def _not_zero_and_not_one(y: Floats) -> Floats:
    return np.array([y != 0, y != 1], float)


def _binomial(inputs: ModelFrame, family: Family, event: Any) -> CodedResponse:
    name, column, trials = inputs.formula.response_name, inputs.response[0], None
    labels: tuple[Any, ...] = ()
    warned: list[Finding] = []
    if len(inputs.response) == 2:
        hits, misses = (as_numbers(side, name) for side in inputs.response)
        remedy = "It takes successes and failures, not successes and trials."
        inputs.refuse((hits < 0) | (misses < 0), f"'{name}' has a negative count", remedy)
        trials = hits + misses
        y = hits / trials
    elif isinstance(column, Factor) or event is not None:
        y, labels = _events(as_factor(column), name, event)
        warned += _doubtful_event(name, labels) if event is None else ()
    else:
        y = column
    binary = np.count_nonzero(y) == np.count_nonzero(y == 1)
    if not binary:
        remedy = "Use cbind(successes, failures) for counts, or event= for two other codes."
        inputs.refuse((y < 0) | (y > 1), f"The response '{name}' is not between 0 and 1", remedy)
    if not family.estimates_dispersion and "sampling_weights" not in inputs.names:
        warned += _doubtful_trials(inputs, y, trials, binary)
    response = Response(name, labels or ((0, 1) if binary and trials is None else ()))
    shares = isinstance(family, Binomial) and trials is None and not binary
    fractional = any(finding.code == "not_whole_numbers" for finding in warned)
    coded = CodedResponse(y, response, trials, binary, shares and "weights" in inputs.names)
    return coded._replace(fractional=fractional, warned=tuple(warned))


def _doubtful_trials(
    inputs: ModelFrame, y: Floats, trials: Floats | None, binary: bool
) -> Iterator[Finding]:
    sizes = inputs.weights if trials is None else trials
    if binary and sizes is None:
        return
    weighted_events = binary and trials is None
    remedy = "Give the trials as weights=, or use family='quasibinomial'."
    if weighted_events:
        remedy = "Use freq= if rows count identical cases, or sampling_weights= for survey weights."
    counts = are_whole(y) if sizes is None else are_whole(y * sizes)  # cbind() rounds nothing
    if sizes is not None and trials is None:
        counts = are_whole(sizes) if weighted_events else are_whole(y, sizes)
    if not counts.all():
        yield Finding(
            "not_whole_numbers",
            f"'{inputs.formula.response_name}' does not amount to whole numbers of successes, so "
            "it has no binomial distribution. The estimates hold for its mean; any errors are "
            "robust ones, and there is no AIC.",
            remedy,
        )
    elif weighted_events:
        message = "weights= on a 0/1 response treats each row as that many trials."
        yield Finding("weights_are_trials", message, remedy)


def _doubtful_event(name: str, labels: tuple[Any, ...]) -> Iterator[Finding]:
    other, event = labels
    of_other, of_event = (_NON_EVENT.match(str(label).strip().casefold()) for label in labels)
    if of_event and not of_other:
        yield Finding(
            "doubtful_event",
            f"The model is of {name} = {event!r}, the categorical's second level, which reads "
            "like the non-event.",
            f"Pass event={other!r} to model that instead, or event={event!r} to confirm.",
        )


def _events(factor: Factor, name: str, event: Any) -> tuple[Floats, tuple[Any, ...]]:
    """Code a labelled response as 0 and 1, and return its labels in that order."""
    codes = list(range(2)) if len(factor.levels) == 2 else _present(factor).tolist()
    levels = [factor.levels[code] for code in codes]
    if len(levels) == 1:
        raise _no_variation(name, repr(levels[0]))
    if len(levels) > 2:
        raise DataError(
            f"A binomial response has two values, but '{name}' has {_counted(levels)}. "
            "Correct the labels, or use multinomial() or ordinal()."
        )
    if event is not None:
        if (second := match_levels([plain(event)], levels)[0]) < 0:
            raise DataError(f"event={event!r} is not a value of '{name}': {listing(levels)}.")
    elif (indicators := event_indicators(levels, factor.declared)) and sum(indicators) == 1:
        second = indicators.index(1)
    else:
        raise DataError(
            f"Which value of '{name}' is the event: {listing(levels)}? Say so with "
            f"event={levels[1]!r} or event={levels[0]!r}."
        )
    return (factor.codes == codes[second]).astype(float), (levels[1 - second], levels[second])
