"""How close predicted probabilities are to what happened."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlog1py, xlogy

from linkfit.arrays import Floats
from linkfit.docstrings import documented
from linkfit.metrics.groups import bin_table, equal_bins, tally
from linkfit.metrics.ranking import normal_quantile
from linkfit.metrics.samples import read_classified


@documented
def brier(y: Any, p: Any, weights: Any = None, *, event: object = None) -> float:
    """Compute the mean squared difference between the 0/1 outcome and its probability.

    Parameters
    ----------
    {outcomes}
    {probabilities}
    {row_weights}
    {event}

    Returns
    -------
    float
        The Brier score, which is 0 for perfect predictions.

    Examples
    --------
    >>> import linkfit as lf
    >>> round(lf.metrics.brier([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9]), 3)
    0.185
    """
    chance, events, others = read_classified(y, p, weights, event, probabilities=True)
    return float((events @ (1 - chance) ** 2 + others @ chance**2) / (events + others).sum())


@documented
def log_loss(y: Any, p: Any, weights: Any = None, *, event: object = None) -> float:
    """Compute minus the mean log probability of what happened.

    Parameters
    ----------
    {outcomes}
    {probabilities}
    {row_weights}
    {event}

    Returns
    -------
    float
        The loss, which is infinite if something happened that was called impossible.

    Examples
    --------
    >>> import linkfit as lf
    >>> round(lf.metrics.log_loss([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9]), 3)
    0.511
    """
    chance, events, others = read_classified(y, p, weights, event, probabilities=True)
    loglik = (xlogy(events, chance) + xlog1py(others, -chance)).sum()
    return abs(float(loglik / (events + others).sum()))


@documented
def calibration(
    y: Any,
    p: Any,
    bins: int = 10,
    *,
    weights: Any = None,
    level: float = 0.95,
    event: object = None,
) -> pd.DataFrame:
    """Compare observed with predicted shares of events, in bins of about equal weight.

    Parameters
    ----------
    {outcomes}
    {probabilities}
    {bins}
    {row_weights}
    {level}
    {event}

    Returns
    -------
    DataFrame
        By bin: the min and max of `p`, its weight n, the predicted and observed shares, and the
        lower and upper limits of Wilson's interval for the observed share.

    Examples
    --------
    >>> import linkfit as lf
    >>> y, p = [0, 0, 1, 0, 1, 1], [0.1, 0.2, 0.4, 0.6, 0.6, 0.9]
    >>> lf.metrics.calibration(y, p, bins=2).round(2)
         min  max    n  predicted  observed  lower  upper
    bin
    1    0.1  0.4  3.0       0.23      0.33   0.06   0.79
    2    0.6  0.9  3.0       0.70      0.67   0.21   0.94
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
    """Compute Wilson's lower limit without a subtraction, so that no events give exactly zero."""
    count = share * n
    spread = reach * np.sqrt(count * (1 - share) + reach**2 / 4)
    return count * share / (count + reach**2 / 2 + spread)
