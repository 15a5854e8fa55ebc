"""The share of the variance that a linear model explains."""

import numpy as np

from linkfit.inference.fitted import Fitted
from linkfit.inference.goodness import null_deviance


def r2(fitted: Fitted) -> float:
    """Without an intercept, against predicting zero."""
    null = null_deviance(fitted)
    return 1 - fitted.numbers.deviance / null if null > 0 else np.nan


def adj_r2(fitted: Fitted) -> float:
    null_df = fitted.numbers.nobs - fitted.encoding.encoders[0].intercept
    return 1 - (1 - r2(fitted)) * null_df / fitted.df_resid if fitted.df_resid > 0 else np.nan
