"""Tests and intervals that hold for a whole family of comparisons at once."""

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.uncertainty import studentized_range
from linkfit.uncertainty.results import critical_value

# This is what a table's note says of each adjustment.
ADJUSTMENTS = {
    "tukey": "p and the limits are adjusted by Tukey's method",
    "holm": "p is adjusted by Holm's method and the limits by Bonferroni's",
    "bonferroni": "p and the limits are adjusted by Bonferroni's method",
    "none": "Nothing is adjusted for multiple comparisons",
}


def adjusted(
    table: pd.DataFrame, method: str, level: float, df: Floats, means: int
) -> pd.DataFrame:
    """Adjust a Wald table of comparisons among so many `means`. Only rows with a test count."""
    estimate, se, statistic, p = table[["estimate", "se", "statistic", "p"]].to_numpy().T
    count = int(np.count_nonzero(~np.isnan(p)))
    if method == "none" or count < 2:
        return table
    if method == "tukey":
        p = studentized_range.survival(np.sqrt(2) * np.abs(statistic), means, df)
        critical = studentized_range.quantile(level, means, df) / np.sqrt(2)
    else:
        p = np.minimum(_step_down(p, count) if method == "holm" else count * p, 1)
        critical = critical_value(1 - (1 - level) / count, df)
    return table.assign(p=p, lower=estimate - critical * se, upper=estimate + critical * se)


def _step_down(p: Floats, count: int) -> Floats:
    order, found = np.argsort(p)[:count], p.copy()  # NaN sorts last.
    found[order] = np.maximum.accumulate(p[order] * np.arange(count, 0, -1))
    return found
