"""Add up rows by score and by bin. Tied rows stay together, so row order never matters."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError

_MOST_BINS = 1_000_000
# Equal predictions differ in the last digits, as when exposure is multiplied in and out.
TIED = 1e-13


def tally(scores: Floats, *columns: Floats, rtol: float = 0.0) -> tuple[Floats, ...]:
    """Return the distinct scores in rising order, then each column's total at each of them."""
    order = np.argsort(scores)
    ranked = scores[order]
    starts = run_starts(ranked, rtol)
    if len(starts) == len(ranked):
        return ranked, *(column[order] for column in columns)
    return ranked[starts], *(np.add.reduceat(column[order], starts) for column in columns)


def run_starts(ranked: Floats | Ints, rtol: float = 0.0) -> Ints:
    """Find where each run of equal values begins."""
    gap = rtol * np.abs(ranked[1:]) if rtol else 0
    return np.flatnonzero(np.concatenate(([True], np.diff(ranked) > gap)))


def midranks(weights: Floats) -> Floats:
    """Return, for each score, the share of the weight below it, with half of its own."""
    running = np.cumsum(weights)
    return (running - weights / 2) / running[-1]


def from_top(weights: Floats) -> Floats:
    """Return the weight at or above each score, from the highest score down."""
    return np.cumsum(weights[::-1])


def equal_bins(weights: Floats, bins: Any) -> Ints:
    """Find where each of at most `bins` runs of about equal weight begins."""
    if isinstance(bins, bool) or not isinstance(bins, Integral) or not 0 < int(bins) <= _MOST_BINS:
        raise DataError(f"bins must be a whole number from 1 to {_MOST_BINS:,}; got {bins!r:.40}.")
    # The nudge keeps a score that sits on a boundary in one bin whatever the weights' scale.
    numbers = np.floor(midranks(weights) * int(bins) + 1e-9)
    return run_starts(np.minimum(numbers, int(bins) - 1))


def bin_table(scores: Floats, starts: Ints, **columns: Floats) -> pd.DataFrame:
    """Tabulate the bins, numbered from 1, with their lowest and highest scores and the columns."""
    ends = np.append(starts[1:], len(scores)) - 1
    index = pd.RangeIndex(1, len(starts) + 1, name="bin")
    return pd.DataFrame({"min": scores[starts], "max": scores[ends], **columns}, index=index)
