"""A fit's smooths as a summary shows them: each by its degrees of freedom and its test."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.formula.calls import columns_in
from linkfit.inference.smooth import tests
from linkfit.inference.testing import coefficients
from linkfit.models.fitted import Fitted
from linkfit.models.smooth.curves import Curve
from linkfit.present.digits import p_value, statistic_text
from linkfit.present.table import Row, Table


class TestedCurve(NamedTuple):
    curve: Curve
    edf: float
    statistic: float
    p: float

    @property
    def variables(self) -> tuple[str, ...]:
        """The data's columns that are smoothed, without any `by`."""
        made_of = (name for expr in self.curve.variables for name in columns_in(expr))
        return tuple(dict.fromkeys(made_of))

    @property
    def is_determined(self) -> bool:
        """It is not if it diverges, or if other terms make all of it."""
        return not math.isnan(self.p)

    @property
    def multiplies(self) -> bool:
        """Whether it is the coefficient of a number, as in s(x, by=z)."""
        return self.curve.multiplier is not None

    @property
    def subjects(self) -> tuple[str, ...]:
        """The columns that it says have no effect, if it is zero."""
        by = self.curve.multiplier
        return self.variables if by is None else tuple(columns_in(by))


def tested_curves(fitted: Fitted) -> list[TestedCurve]:
    if fitted.smooths is None:
        return []
    pairs = zip(fitted.curves, tests.table(fitted).to_numpy().tolist(), strict=True)
    return [TestedCurve(curve, *test) for curve, test in pairs]


def by_position(fitted: Fitted, table: pd.DataFrame) -> Floats:
    """Put a coefficient table's rows at their positions in the fit, with NaN for the smooths'."""
    values = np.full((len(fitted.coef), table.shape[1]), np.nan)
    values[fitted.shown] = table.to_numpy()
    return values


def intervals_by_position(fitted: Fitted) -> Floats:
    """Return each coefficient's estimate and 95% limits, as `by_position` lays them out."""
    return by_position(fitted, coefficients.table(fitted)[["estimate", "lower", "upper"]])


def smooth_table(fitted: Fitted, most: int | None) -> Table | None:
    if not (curves := tested_curves(fitted)):
        return None
    rows = [Row(own.curve.label, _cells(own)) for own in curves[:most]]
    if len(rows) < len(curves):
        rows.append(Row(f"... {len(curves) - len(rows):,} more smooths"))
    statistic = "F" if fitted.model.estimates_dispersion else "chi-square"
    return Table(("edf", statistic, "p"), [rows], caption="Smooths")


def _cells(own: TestedCurve) -> tuple[str, ...]:
    if not own.is_determined:
        return ("undetermined",)
    return f"{own.edf:z.2f}", statistic_text(own.statistic), p_value(own.p)
