"""A fit's tables and tests."""

import pandas as pd

from linkfit.inference import wald
from linkfit.models.methods.numbers import FitNumbers


class FitTests(FitNumbers):
    def table(self, level: float = 0.95, exp: bool = False) -> pd.DataFrame:
        """The coefficients with their tests and intervals."""
        fitted = self._fitted
        if exp:
            wald.require_ratios(fitted)
        return wald.wald_table(fitted.coef, fitted.se, fitted.df, level, fitted.index, exp)
