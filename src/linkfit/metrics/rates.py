"""How well predictions sort rows from low to high rates of counts, amounts or events.

With `exposure`, y and p are both totals over the row's exposure, as a fit with `exposure=`
predicts them. Rows are ranked by `p / exposure` and take up room in proportion to exposure.
"""

from typing import Any

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.docstrings import documented
from linkfit.errors import DataError
from linkfit.metrics.groups import TIED, bin_table, equal_bins, from_top, midranks, tally
from linkfit.metrics.samples import read_rated


@documented
def gini(
    y: Any,
    p: Any,
    *,
    weights: Any = None,
    exposure: Any = None,
    normalize: bool = True,
    event: object = None,
) -> float:
    """Measure how well the predictions sort the rows from low rates to high.

    Parameters
    ----------
    {totals}
    {row_weights}
    {row_exposure}
    normalize : bool
        Whether to divide by the index of a perfect ranking.
    {event}

    Returns
    -------
    float
        Twice the area between the diagonal and `lorenz_curve`. Normalised, it is `2 * auc - 1` for
        a 0/1 outcome without exposure.

    Examples
    --------
    >>> import linkfit as lf
    >>> round(lf.metrics.gini([0, 1, 0, 3], [0.2, 0.5, 1.0, 2.0]), 2)
    0.8
    """
    rates, sizes, observed, _ = read_rated(y, p, weights, exposure, event)
    index = _gini_index(rates, sizes, observed)
    if not normalize:
        return index
    perfect = _gini_index(observed / sizes, sizes, observed)
    if perfect < 1e-12:
        raise DataError(
            "y has the same rate in every row, so no ranking is better than another. "
            "Score rows whose outcomes differ."
        )
    return index / perfect


def _gini_index(rates: Floats, sizes: Floats, observed: Floats) -> float:
    _, sizes, observed = tally(rates, sizes, observed, rtol=TIED)
    return 2 * float(np.average(midranks(sizes), weights=observed)) - 1


@documented
def lorenz_curve(
    y: Any, p: Any, *, weights: Any = None, exposure: Any = None, event: object = None
) -> pd.DataFrame:
    """Accumulate the shares of exposure and of the outcome, from the lowest predicted rate up.

    Parameters
    ----------
    {totals}
    {row_weights}
    {row_exposure}
    {event}

    Returns
    -------
    DataFrame
        The columns exposure and observed, which both rise from 0 to 1.

    Examples
    --------
    >>> import linkfit as lf
    >>> lf.metrics.lorenz_curve([1, 3], [0.5, 2.0])
       exposure  observed
    0       0.0      0.00
    1       0.5      0.25
    2       1.0      1.00
    """
    _, sizes, observed, _ = tally(*read_rated(y, p, weights, exposure, event), rtol=TIED)
    sizes, observed = np.append(0, np.cumsum(sizes)), np.append(0, np.cumsum(observed))
    return pd.DataFrame({"exposure": sizes / sizes[-1], "observed": observed / observed[-1]})


@documented
def lift(
    y: Any,
    p: Any,
    bins: int = 10,
    *,
    weights: Any = None,
    exposure: Any = None,
    event: object = None,
) -> pd.DataFrame:
    """Compare observed with predicted rates, in bins of about equal exposure.

    Parameters
    ----------
    {totals}
    {bins}
    {row_weights}
    {row_exposure}
    {event}

    Returns
    -------
    DataFrame
        By bin, from the lowest predicted rate up: its min and max, the exposure, the predicted and
        observed rates, the lift over the overall rate, and the gain, or share of `y` from there up.

    Examples
    --------
    >>> import linkfit as lf
    >>> lf.metrics.lift([0, 1, 0, 3], [0.2, 0.5, 1.0, 2.0], bins=2)
         min  max  exposure  predicted  observed  lift  gain
    bin
    1    0.2  0.5       2.0       0.35       0.5   0.5  1.00
    2    1.0  2.0       2.0       1.50       1.5   1.5  0.75
    """
    rates, *totals = tally(*read_rated(y, p, weights, exposure, event), rtol=TIED)
    starts = equal_bins(totals[0], bins)
    sizes, observed, predicted = (np.add.reduceat(column, starts) for column in totals)
    captured = from_top(observed)[::-1]
    return bin_table(
        rates,
        starts,
        exposure=sizes,
        predicted=predicted / sizes,
        observed=observed / sizes,
        lift=(observed / captured[0]) / (sizes / sizes.sum()),
        gain=captured / captured[0],
    )
