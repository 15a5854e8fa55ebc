"""What every kind of uncertainty answers about a function of the coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.operations import (
    DESCRIPTIVE,
    FIT_TESTS,
    INTERVALS,
    LIKELIHOOD_RATIOS,
    WALD_TESTS,
    AllowList,
    also,
    because,
)
from linkfit.solve.estimate import Estimate
from linkfit.uncertainty.results import wald_table

NO_INFLUENCE = (
    "Leverage, studentized residuals and Cook's distance need independent rows and no penalty or "
    "prior. Use residuals('pearson'), or ask a plain lm() or glm() fit."
)
NO_REFITS = (
    "validate() does not refit this penalty or prior. Use linkfit.path(cv=10), or score() on rows "
    "that the fit has not seen."
)
NO_FIT_TEST = (
    "{} has no known distribution under sampling weights or a penalty. Use actual_expected() to "
    "set the responses beside their predictions."
)


class Quantities(NamedTuple):
    """Functions of the coefficients, each with what shows how uncertain it is."""

    value: Floats
    # It has one more axis than `value`: the gradient in the centred coefficients or, under a
    # posterior, the value at each draw.
    detail: Floats

    @staticmethod
    def of_draws(values: Floats) -> "Quantities":
        """Make quantities of one output each from an array of (quantity, draw)."""
        return Quantities(values.mean(axis=1)[:, None], values[:, None])

    @staticmethod
    def joined(parts: Sequence["Quantities"]) -> "Quantities":
        return Quantities(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, positions: list[int]) -> "Quantities":
        return Quantities(self.value[positions], self.detail[positions])

    def flat(self) -> "Quantities":
        size, last = self.value.size, self.detail.shape[-1]
        return Quantities(self.value.ravel(), self.detail.reshape(size, last))


class Uncertainty(ABC):
    """Tables have the columns of `Fit.table`. A cell that has no meaning is NaN."""

    df = np.inf  # The degrees of freedom of a coefficient's test are infinite for z.
    is_shrunken = False  # Under a penalty or a prior, the parameters cannot simply be counted.

    @property
    @abstractmethod
    def allow_list(self) -> AllowList: ...

    @abstractmethod
    def coefficient_errors(self, estimate: Estimate) -> Floats:
        """Return the standard error of each raw coefficient."""

    @abstractmethod
    def table(
        self, quantities: Quantities, level: float, index: pd.Index, *, averages: bool = False
    ) -> pd.DataFrame:
        """Test the quantities and give their intervals. `averages` are means over many rows."""

    def df_of(self, details: Floats) -> Floats | float:
        """Return the degrees of freedom of each quantity, given its `detail`."""
        return self.df

    def coefficient_table(
        self, estimate: Estimate, se: Floats, level: float, index: pd.Index
    ) -> pd.DataFrame:
        """Do as `table` for the first coefficients, without forming their gradients."""
        return wald_table(estimate.raw[: len(se)], se, self.df, level, index)

    def linear(self, values: Floats, functionals: Floats, constants: Floats) -> Quantities:
        """Describe `functionals @ coef + constants`, which are `values` at the estimate."""
        return Quantities(values, functionals)

    def log(self, quantities: Quantities) -> Quantities:
        value, gradient = quantities
        return Quantities(np.log(value), gradient / value[..., None])

    def warn_of_missing_errors(self, values: Floats, se: Floats) -> None:  # noqa: B027
        """Say why finite results have no standard error, if that would be a surprise."""


@dataclass(frozen=True)
class Unavailable(Uncertainty):
    """The estimate of an elastic net is biased on purpose, so it has no standard errors."""

    is_shrunken = True

    lam: float
    l1_ratio: float

    @property
    def allow_list(self) -> AllowList:
        reason = (
            "{} needs standard errors, which a penalised fit does not have: its estimates are "
            "biased on purpose. Fit without a penalty, or use linkfit.bayes."
        )
        reasons = because(reason, *INTERVALS, *WALD_TESTS, *LIKELIHOOD_RATIOS, "robust()")
        reasons |= because(NO_FIT_TEST, *FIT_TESTS)
        reasons |= {"influence()": NO_INFLUENCE, "validate()": NO_REFITS}
        allowed = DESCRIPTIVE | also("working_weights")
        is_ridge = self.l1_ratio == 0 and self.lam > 0
        return AllowList(
            "a penalised fit", allowed | also("validate()") if is_ridge else allowed, reasons
        )

    def coefficient_errors(self, estimate: Estimate) -> Floats:
        return np.full(len(estimate.coef), np.nan)

    def table(
        self, quantities: Quantities, level: float, index: pd.Index, *, averages: bool = False
    ) -> pd.DataFrame:
        value = quantities.value.ravel()
        return wald_table(value, np.full(len(value), np.nan), self.df, level, index)
