"""How well scores put events above non-events. Only the order of the scores matters."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.errors import DataError, warn
from linkfit.metrics.columns import read_setting
from linkfit.metrics.groups import from_top, midranks, tally
from linkfit.metrics.samples import read_classified, require_both_classes


class AUCInterval(NamedTuple):
    """The limits of a confidence interval."""

    lower: float
    upper: float


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return -NormalDist().inv_cdf((1 - read_setting("level", level, 0, 1)) / 2)


def auc(y: Any, p: Any, weights: Any = None, *, event: object = None) -> float:
    """The chance that an event outscores a non-event, a tie counting half (Mann-Whitney's U)."""
    _, events, others = tally(*require_both_classes(read_classified(y, p, weights, event)))
    return float(np.average(midranks(others), weights=events))


def auc_interval(
    y: Any,
    p: Any,
    weights: Any = None,
    *,
    level: float = 0.95,
    sampling: bool = False,
    event: object = None,
) -> AUCInterval:
    """DeLong's confidence interval for the AUC, cut off at 0 and 1.

    Whole-number weights count rows. Other weights, or any with `sampling=True`, are survey
    weights, whose scale does not matter.
    """
    reach = normal_quantile(level)
    scores, *classes = require_both_classes(read_classified(y, p, weights, event))
    sampled = sampling or any((column % 1).any() for column in classes)
    loadings = [_variance_loadings(column, sampled) for column in classes]
    _, events, others, event_loadings, other_loadings = tally(scores, *classes, *loadings)
    beats, beaten_by = midranks(others), 1 - midranks(events)
    area = float(np.average(beats, weights=events))
    variance = event_loadings @ (beats - area) ** 2 + other_loadings @ (beaten_by - area) ** 2
    half = reach * math.sqrt(variance)
    if half < 1e-12:
        warn(
            f"The AUC is {area:.3g} with no spread among the rows, so DeLong's interval has no "
            "width, and its limits are NaN. Score more rows."
        )
        return AUCInterval(np.nan, np.nan)
    return AUCInterval(max(area - half, 0.0), min(area + half, 1.0))


def _variance_loadings(weights: Floats, sampled: bool) -> Floats:
    """What each row's squared deviation adds to the variance of its class's mean."""
    size = np.count_nonzero(weights) if sampled else weights.sum()
    if size < 2:
        raise DataError("auc_interval needs two events and two non-events in y. Score more rows.")
    shares = weights / weights.sum()
    return shares**2 * size / (size - 1) if sampled else shares / (size - 1)


def roc_curve(y: Any, p: Any, weights: Any = None, *, event: object = None) -> pd.DataFrame:
    """Columns `threshold fpr tpr`: calling nothing an event, then `p >= threshold` at each p."""
    scores, events, others = tally(*require_both_classes(read_classified(y, p, weights, event)))
    tp, fp = np.append(0, from_top(events)), np.append(0, from_top(others))
    thresholds = np.append(np.inf, scores[::-1])
    return pd.DataFrame({"threshold": thresholds, "fpr": fp / fp[-1], "tpr": tp / tp[-1]})


def pr_curve(y: Any, p: Any, weights: Any = None, *, event: object = None) -> pd.DataFrame:
    """Columns `threshold recall precision`, for `p >= threshold` at each p from the highest."""
    scores, events, others = tally(*require_both_classes(read_classified(y, p, weights, event)))
    tp, fp = from_top(events), from_top(others)
    return pd.DataFrame(
        {"threshold": scores[::-1], "recall": tp / tp[-1], "precision": tp / (tp + fp)}
    )


def average_precision(y: Any, p: Any, weights: Any = None, *, event: object = None) -> float:
    """The mean, over events, of the precision at the event's score; nothing is interpolated."""
    curve = pr_curve(y, p, weights, event=event)
    return float(np.diff(curve["recall"], prepend=0) @ curve["precision"].to_numpy())
