"""Exact quantiles come from histograms: each pass narrows the ranges that hold the ranks."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.formula.in_memory import Values

CELLS = 2**16  # One pass shares this many bins among its ranges.
FEWEST_BINS = 64
Ask = Callable[[Callable[[Values], Any], Callable[[Any, Any], Any]], Any]


class Histogram(NamedTuple):
    """Each bin of each range has a count of its values, and the least and greatest of them."""

    counts: Floats
    lows: Floats
    highs: Floats


def quantiles(ask: Ask, shares: Floats, low: float, high: float) -> Floats | None:
    """Return R's default quantiles of the values from `low` to `high`, if there are any."""
    found = ask(partial(_histogram, np.array([[low, high]])), _merged)
    if not (total := found.counts.sum()):
        return None
    rank, fraction = np.divmod((total - 1) * shares, 1)
    ranks = np.minimum(np.concatenate([rank, rank + 1]), total - 1)
    which = np.zeros(len(ranks), int)  # Each rank lies in this range, and counts from its start.
    ranges = np.empty((len(ranks), 2))
    pending = np.arange(len(ranks))
    while True:
        ends = found.counts.cumsum(axis=1)
        for j, k in zip(pending, which, strict=True):
            at = np.searchsorted(ends[k], ranks[j], side="right")
            ranks[j] -= ends[k, at] - found.counts[k, at]
            ranges[j] = found.lows[k, at], found.highs[k, at]
            if ranks[j] in (0, found.counts[k, at] - 1):  # It is the bin's least or greatest.
                ranges[j] = ranges[j, int(ranks[j] > 0)]
        pending = np.flatnonzero(ranges[:, 0] < ranges[:, 1])
        if not len(pending):
            below, above = ranges[:, 0].reshape(2, -1)
            return below + fraction * (above - below)
        distinct, which = np.unique(ranges[pending], axis=0, return_inverse=True)
        which, found = which.ravel(), ask(partial(_histogram, distinct), _merged)


def _histogram(ranges: Floats, sample: Values) -> Histogram:
    """Bin the values within ranges that are closed, sorted and disjoint."""
    bins = max(CELLS // len(ranges), FEWEST_BINS)
    values, (low, high) = sample.values, ranges.T
    which = np.searchsorted(low, values, side="right") - 1
    inside = (which >= 0) & (values <= high[which])
    values, which = values[inside], which[inside]
    along = (values / 2 - low[which] / 2) / (high / 2 - low / 2)[which]  # Halves cannot overflow.
    along = np.where(values == high[which], 1, np.nan_to_num(along))
    cells = which * bins + np.minimum((along * bins).astype(int), bins - 1)
    freq = None if sample.freq is None else sample.freq[inside]
    counts = np.bincount(cells, freq, len(ranges) * bins).astype(float)
    lows, highs = np.full(len(counts), np.inf), np.full(len(counts), -np.inf)
    np.minimum.at(lows, cells, values)
    np.maximum.at(highs, cells, values)
    return Histogram(*(part.reshape(-1, bins) for part in (counts, lows, highs)))


def _merged(a: Histogram, b: Histogram) -> Histogram:
    return Histogram(a.counts + b.counts, np.minimum(a.lows, b.lows), np.maximum(a.highs, b.highs))
