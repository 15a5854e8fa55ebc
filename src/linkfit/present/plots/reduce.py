"""Bring any number of rows down to what an eye can take in."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from linkfit.arrays import Floats, Ints
from linkfit.metrics.groups import TIED, equal_bins, tally
from linkfit.present.plots.style import BLUE
from linkfit.uncertainty.results import critical_value

MOST_POINTS = 1500
_GRID = (72, 44)
_SHADES = (0.28, 0.45, 0.7, 1.0)


class BinnedMeans(NamedTuple):
    """Weighted means by group, with 95% limits for that of y."""

    x: Floats
    y: Floats
    lower: Floats
    upper: Floats


def scatter(ax: Axes, x: Floats, y: Floats) -> None:
    """Draw every point or, of many, one from each cell of a grid, darker where there are more."""
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[finite], y[finite]
    if len(x) <= MOST_POINTS:
        size, alpha = (4.2, 0.55) if len(x) < 400 else (3.2, 0.35)
        ax.plot(x, y, "o", color=BLUE, markersize=size, markeredgewidth=0, alpha=alpha)
        return
    across = np.log(x) if ax.get_xscale() == "log" else x
    cells = _cells(across, _GRID[0]) * _GRID[1] + _cells(y, _GRID[1])
    counts = np.bincount(cells)
    member = np.empty(len(counts), int)
    member[cells] = np.arange(len(x))
    extremes = [x.argmin(), x.argmax(), y.argmin(), y.argmax()]
    shown = np.union1d(member[counts > 0], extremes)
    depth = np.log(counts[cells[shown]]) / np.log(max(counts.max() + 1, 30))
    for shade, alpha in enumerate(_SHADES):
        rows = shown[(depth * len(_SHADES)).astype(int) == shade]
        ax.plot(x[rows], y[rows], "o", color=BLUE, markersize=3.6, markeredgewidth=0, alpha=alpha)


def _cells(values: Floats, count: int) -> Ints:
    span = np.ptp(values) or 1.0
    return np.minimum(((values - values.min()) / span * count).astype(int), count - 1)


def along(x: Floats, y: Floats, steps: int = 250) -> Ints:
    """Pick the points that keep a curve's shape: both ends of each equal stretch of its length."""
    if len(x) <= 2 * steps:
        return np.arange(len(x))
    moves = sum(np.abs(np.diff(v, prepend=v[0])) / (np.ptp(v) or 1.0) for v in (x, y))
    length = np.cumsum(moves)
    ends = np.searchsorted(length, np.linspace(0, length[-1], steps))
    return np.unique(np.concatenate([ends, np.maximum(ends - 1, 0), [len(x) - 1]]))


def covering(grid: Floats, x: Floats) -> slice:
    """Find the shortest stretch of a rising grid that spans the values."""
    first = max(np.searchsorted(grid, x.min(), "right") - 1, 0)
    return slice(first, np.searchsorted(grid, x.max()) + 1)


def largest(sizes: Floats | Ints, most: int) -> Ints:
    """Pick up to `most` of the largest groups that are not empty, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))])


def bins_for(rows: float) -> int:
    return int(np.clip(rows // 15, 3, 10)) if rows < 20_000 else 20


def binned(x: Floats, y: Floats, weights: Floats, freq: Floats) -> BinnedMeans:
    """Average y in bins of x that hold about equal weight."""
    values, sizes = tally(x, weights, rtol=TIED)
    starts = values[equal_bins(sizes, bins_for(freq.sum()))]
    return grouped(starts, x, y, weights, freq)


def grouped(starts: Floats, x: Floats, y: Floats, weights: Floats, freq: Floats) -> BinnedMeans:
    """Average y in the bins of x that begin at `starts`, with t intervals from each bin's rows."""
    groups = np.searchsorted(starts[1:], x, side="right")
    shares = weights / np.bincount(groups, weights)[groups]
    mean, rows = np.bincount(groups, shares * y), np.bincount(groups, freq)
    squares = np.bincount(groups, (shares * (y - mean[groups])) ** 2 / freq)
    spare = np.where(rows > 2, rows - 1, np.nan)
    half = np.sqrt(squares * rows / spare) * [critical_value(0.95, df) for df in spare]
    return BinnedMeans(*np.array([np.bincount(groups, shares * x), mean, mean - half, mean + half]))
