"""How well predictions sort rows from low to high rates of counts, amounts or events.

With `exposure`, y and p are both totals over the row's exposure, as a fit with `exposure=`
predicts them. Rows are ranked by `p / exposure` and take up room in proportion to exposure.
"""

from typing import Any

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.metrics.groups import bin_table, equal_bins, from_top, midranks, tally
from linkfit.metrics.samples import read_rated

# Rows with one predicted rate differ in the last digits once exposure is multiplied in and out.
_SAME_RATE = 1e-13


def gini(
    y: Any,
    p: Any,
    *,
    weights: Any = None,
    exposure: Any = None,
    normalize: bool = True,
    event: object = None,
) -> float:
    """Twice the area between the diagonal and `lorenz_curve`, as a share of a perfect ranking's.

    For a 0/1 outcome that is `2 * auc - 1`. `normalize=False` gives twice the area itself.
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
    _, sizes, observed = tally(rates, sizes, observed, rtol=_SAME_RATE)
    return 2 * float(np.average(midranks(sizes), weights=observed)) - 1


def lorenz_curve(
    y: Any, p: Any, *, weights: Any = None, exposure: Any = None, event: object = None
) -> pd.DataFrame:
    """Columns `exposure observed`: cumulative shares, from the lowest predicted rate up."""
    _, sizes, observed, _ = tally(*read_rated(y, p, weights, exposure, event), rtol=_SAME_RATE)
    sizes, observed = np.append(0, np.cumsum(sizes)), np.append(0, np.cumsum(observed))
    return pd.DataFrame({"exposure": sizes / sizes[-1], "observed": observed / observed[-1]})


def lift(
    y: Any,
    p: Any,
    bins: int = 10,
    *,
    weights: Any = None,
    exposure: Any = None,
    event: object = None,
) -> pd.DataFrame:
    """Observed against predicted rates, in bins of about equal exposure from the lowest rate up.

    Columns: `min max` of the predicted rate, `exposure`, `predicted`, `observed`, `lift` (observed
    over the overall rate) and `gain` (the share of y in this bin and those above).
    """
    rates, *totals = tally(*read_rated(y, p, weights, exposure, event), rtol=_SAME_RATE)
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
