"""Scores for any model's predictions `p` of outcomes `y`, paired by position.

A binary `y` is 0/1, False/True, "no"/"yes" or a categorical, whose second level is the event;
other labels need `event=`. With `weights` as numbers of trials, `y` may be the share of events.
A row of weight 2 scores as two rows, and a row of weight zero is left out.
"""

from linkfit.metrics.probabilities import brier, calibration, log_loss
from linkfit.metrics.ranking import (
    AUCInterval,
    auc,
    auc_interval,
    average_precision,
    pr_curve,
    roc_curve,
)
from linkfit.metrics.rates import gini, lift, lorenz_curve
from linkfit.metrics.thresholds import Confusion, best_threshold, confusion

__all__ = [
    "AUCInterval",
    "Confusion",
    "auc",
    "auc_interval",
    "average_precision",
    "best_threshold",
    "brier",
    "calibration",
    "confusion",
    "gini",
    "lift",
    "log_loss",
    "lorenz_curve",
    "pr_curve",
    "roc_curve",
]
