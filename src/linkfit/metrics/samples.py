"""The rows that a score is computed from: checked together, without those of weight zero."""

from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.metrics.columns import LARGEST, read_numbers, read_outcomes, refuse_rows


class Classified(NamedTuple):
    """Each row's score, and the weight of its events and of its non-events."""

    scores: Floats
    events: Floats
    others: Floats


class Rated(NamedTuple):
    """Each row's predicted rate, and its weighted exposure, outcome and prediction."""

    rates: Floats
    exposure: Floats
    observed: Floats
    predicted: Floats


def read_classified(
    y: Any, p: Any, weights: Any, event: object, *, probabilities: bool = False
) -> Classified:
    """Read a binary outcome and its scores, which must lie in [0, 1] if `probabilities`."""
    shares = read_outcomes(y, event)
    scores = read_numbers("p", p, len(shares))
    trials = _read_weights(weights, len(shares))
    if probabilities:
        refuse_rows(
            (scores < 0) | (scores > 1),
            "p is outside [0, 1]",
            "Pass probabilities, not percentages or linear predictors.",
        )
    events = _count_events(shares, trials)
    used = slice(None) if trials.all() else trials > 0
    return Classified(scores[used], events[used], (trials - events)[used])


def require_both_classes(sample: Classified) -> Classified:
    """Return the same sample, if it has events and non-events to tell apart."""
    if not (sample.events.any() and sample.others.any()):
        absent = "non-events" if sample.events.any() else "events"
        raise DataError(
            f"y has only one class: no {absent} carry any weight. "
            "Score rows that include both classes."
        )
    return sample


def read_rated(y: Any, p: Any, weights: Any, exposure: Any, event: object) -> Rated:
    """Read a non-negative outcome and its prediction, both totals over the row's exposure."""
    observed = read_outcomes(y, event)
    rows = len(observed)
    predicted = read_numbers("p", p, rows)
    counts = _read_weights(weights, rows)
    sizes = np.ones(rows) if exposure is None else read_numbers("exposure", exposure, rows)
    used = counts > 0
    refuse_rows(used & (observed < 0), "y is negative", "This score needs counts or amounts.")
    refuse_rows(used & (sizes < 1 / LARGEST), "exposure is zero or less", "Leave such rows out.")
    if not observed[used].any():
        raise DataError("y is zero in every row that carries weight. Score rows with some events.")
    observed, predicted, counts, sizes = observed[used], predicted[used], counts[used], sizes[used]
    return Rated(predicted / sizes, counts * sizes, counts * observed, counts * predicted)


def _read_weights(weights: Any, rows: int) -> Floats:
    if weights is None:
        return np.ones(rows)
    checked = read_numbers("weights", weights, rows)
    refuse_rows(checked < 0, "weights is negative", "Use zero to leave a row out.")
    if not checked.any():
        raise DataError("All weights are zero. Give some rows a positive weight.")
    return checked


def _count_events(shares: Floats, trials: Floats) -> Floats:
    """Turn shares into events. Requiring whole numbers also catches a swapped y and p."""
    events = shares * trials
    mixed = (shares != 0) & (shares != 1)
    if not mixed.any():
        return events
    whole = np.rint(events)
    refuse_rows(
        mixed & ((shares < 0) | (shares > 1) | ~np.isclose(events, whole, rtol=1e-6, atol=0)),
        "y is neither 0 nor 1",
        "Pass y before p. Two other values need event=, and shares need their trials as weights.",
    )
    return np.where(mixed, np.minimum(whole, trials), events)
