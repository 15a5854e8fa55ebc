"""How close predicted probabilities are to what happened."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlog1py, xlogy

from linkfit.arrays import Floats
from linkfit.metrics.groups import bin_table, equal_bins, tally
from linkfit.metrics.ranking import normal_quantile
from linkfit.metrics.samples import read_classified


def brier(y: Any, p: Any, weights: Any = None, *, event: object = None) -> float:
    """The mean squared difference between the 0/1 outcome and its probability."""
    chance, events, others = read_classified(y, p, weights, event, probabilities=True)
    return float((events @ (1 - chance) ** 2 + others @ chance**2) / (events + others).sum())


def log_loss(y: Any, p: Any, weights: Any = None, *, event: object = None) -> float:
    """Minus the mean log probability of what happened: `inf` if that was called impossible."""
    chance, events, others = read_classified(y, p, weights, event, probabilities=True)
    loglik = (xlogy(events, chance) + xlog1py(others, -chance)).sum()
    return abs(float(loglik / (events + others).sum()))


def calibration(
    y: Any,
    p: Any,
    bins: int = 10,
    *,
    weights: Any = None,
    level: float = 0.95,
    event: object = None,
) -> pd.DataFrame:
    """Observed against predicted shares of events, in bins of about equal weight.

    Columns: `min max` of p, `n` (the bin's weight), `predicted`, `observed`, and `lower upper`,
    Wilson's interval for `observed`. Tied rows share a bin, so there may be fewer than `bins`.
    """
    reach = normal_quantile(level)
    chance, events, others = tally(*read_classified(y, p, weights, event, probabilities=True))
    trials = events + others
    starts = equal_bins(trials, bins)
    n = np.add.reduceat(trials, starts)
    observed = np.add.reduceat(events, starts) / n
    return bin_table(
        chance,
        starts,
        n=n,
        predicted=np.add.reduceat(trials * chance, starts) / n,
        observed=observed,
        lower=_wilson_lower(observed, n, reach),
        upper=1 - _wilson_lower(1 - observed, n, reach),
    )


def _wilson_lower(share: Floats, n: Floats, reach: float) -> Floats:
    """In the form without a subtraction, which is exactly zero for a bin with no events."""
    count = share * n
    spread = reach * np.sqrt(count * (1 - share) + reach**2 / 4)
    return count * share / (count + reach**2 / 2 + spread)
