"""How many units a survey drew from each stratum, which is more than a fit may use.

The rows that a fit leaves out were sampled all the same: those outside its subset, and those with a
missing value or a weight of zero. Their units stay in the design, with scores of zero.
"""

from functools import partial

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.errors import DataError, listing
from linkfit.frames import Frame, grouping
from linkfit.inference.robust.clusters import ClusterColumns, Clustering
from linkfit.models.training import Training


def units_drawn(training: Training, freq: str | None, units: ClusterColumns) -> float:
    """Count the units of a survey without strata. With no `units` they are the rows."""
    if units:
        return len(_census(training, freq, units))
    return training.frame.n if freq is None else training.fold_frames(partial(_rows, freq))


def units_by_stratum(
    training: Training, freq: str | None, units: ClusterColumns, strata: Clustering
) -> pd.Series:
    """Count the units in each of the fit's `strata`, by its label."""
    found = _census(training, freq, {**training.strata, **units})
    by_stratum = found.groupby(level=0, sort=False)
    sizes = (by_stratum.size() if units else by_stratum.sum()).reindex(strata.outer)
    if len(lonely := sizes.index[sizes < 2]):
        which = "Stratum {} of '{}' has" if len(lonely) == 1 else "Strata {} of '{}' each have"
        raise DataError(
            f"{which.format(listing(lonely), *strata.names)} only one sampling unit, and a "
            "variance needs two. Merge such a stratum with a similar one. If the data were "
            "filtered, fit to the whole survey with subset= instead."
        )
    return sizes


def _census(training: Training, freq: str | None, columns: ClusterColumns) -> pd.Series:
    """Count the rows that have each combination of labels."""
    return training.fold_frames(partial(_tally, freq, columns), _merged, also=tuple(columns))


def _copies(freq: str | None, frame: Frame) -> Floats:
    if freq is None:
        return np.ones(frame.n)
    counts = frame.numbers(freq)
    return np.where(np.isfinite(counts) & (counts > 0), counts, 0.0)


def _rows(freq: str, frame: Frame) -> float:
    return float(_copies(freq, frame).sum())


def _tally(freq: str | None, columns: ClusterColumns, frame: Frame) -> pd.Series:
    ways, copies = [grouping(frame, *column) for column in columns.items()], _copies(freq, frame)
    known = np.logical_and.reduce([copies > 0, *(way.codes >= 0 for way in ways)])
    levels = [pd.Index(way.levels, object) for way in ways]
    labels = pd.MultiIndex(levels, [way.codes[known] for way in ways])
    return _by_label(pd.Series(copies[known], labels))


def _merged(first: pd.Series, second: pd.Series) -> pd.Series:
    return _by_label(pd.concat([first, second]))


def _by_label(counts: pd.Series) -> pd.Series:
    return counts.groupby(level=list(range(counts.index.nlevels)), sort=False).sum()
