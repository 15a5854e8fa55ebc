"""Wald's approximation: the estimate is normal, and the delta method carries that to functions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.design.gram import ArrowheadMatrix
from linkfit.operations import (
    FIT_TESTS,
    LIKELIHOOD_RATIOS,
    OF_A_LIKELIHOOD,
    AllowList,
    also,
    because,
)
from linkfit.solve.covariance import Covariance
from linkfit.solve.estimate import Estimate
from linkfit.solve.factorize import cholesky
from linkfit.uncertainty.base import Quantities, Uncertainty
from linkfit.uncertainty.results import Test, chi_square_test, wald_table

_SINGULAR = 1e-12  # A matrix whose extreme singular values have a smaller ratio has no inverse.
VALID = OF_A_LIKELIHOOD | FIT_TESTS | also("f_test()", "kind='prediction'", "working_weights")


@dataclass(frozen=True)
class Wald(Uncertainty):
    """The inverse information of a model that is taken to be right."""

    covariance: Covariance  # of the centred coefficients
    df: float = np.inf
    # Firth's estimate maximises a penalised likelihood only under a canonical link.
    has_likelihood: bool = True

    @cached_property
    def allow_list(self) -> AllowList:
        reason = (
            "{} needs a penalised likelihood, which Firth's method has only under the logit link, "
            "or the log link for counts. Use the Wald tests of table(), test() or drop1()."
        )
        allowed = VALID | also("brant()") if self.has_likelihood else VALID - LIKELIHOOD_RATIOS
        return AllowList("this fit", allowed, because(reason, *LIKELIHOOD_RATIOS))

    def variances(self, of: Callable[[Covariance], Floats], averages: bool = False) -> Floats:
        """Return the variances that `of` reads from a covariance, NaN for any not to be trusted."""
        return of(self.covariance)

    def coefficient_errors(self, estimate: Estimate) -> Floats:
        variances = self.variances(lambda found: found.to_raw(estimate.centring).variances())
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(estimate.raw), np.sqrt(variances), np.nan)

    def standard_errors(self, quantities: Quantities, averages: bool = False) -> Floats:
        """Apply the delta method. A value that is not finite has no error."""
        values, gradients = quantities.flat()
        variances = self.variances(lambda found: _variances_of(found, gradients), averages)
        return np.where(np.isfinite(values), np.sqrt(variances), np.nan)

    def table(
        self, quantities: Quantities, level: float, index: pd.Index, *, averages: bool = False
    ) -> pd.DataFrame:
        values, gradients = quantities.flat()
        se = self.standard_errors(quantities, averages)
        return wald_table(values, se, self.df_of(gradients), level, index)

    def joint_statistic(self, quantities: Quantities) -> float:
        """Return Wald's chi-square, or NaN where the quantities' covariance cannot give one."""
        values, gradients = quantities
        if not len(values) or not np.isfinite(values).all():
            return np.nan
        matrix = _covariance_of(self.covariance, gradients)
        if self.covariance.signs is not None:
            return quadratic_form(values, matrix)
        if (statistic := _by_cholesky(values, matrix)) is not None:
            return statistic
        root = self.covariance.root_of(gradients)  # A root keeps twice the digits of its square.
        scale = np.linalg.norm(root, axis=1)
        if not (scale > 0).all() or root.shape[1] < len(root):
            return np.nan
        axes, sizes, _ = np.linalg.svd(root / scale[:, None], full_matrices=False)
        along = (values / scale) @ axes / sizes
        return float(along @ along) if sizes[-1] > _SINGULAR * sizes[0] else np.nan

    def joint_test(self, name: str, quantities: Quantities) -> Test:
        """Test that all the quantities are zero. Every joint Wald test is made here."""
        statistic = self.joint_statistic(quantities)
        return chi_square_test(name, statistic, len(quantities.value), self.df)

    def for_few_groups(self, test: Test, gradients: Floats) -> Test:
        """Correct a likelihood-ratio test of these combinations for estimated variances, if any."""
        return test

    def why_no_test(self, count: int) -> str:
        """Explain why `count` finite combinations have no joint statistic."""
        return (
            "the covariance is not positive definite, or one row or cluster decides a coefficient. "
            "See check(), and test fewer coefficients"
        )


def quadratic_form(values: Floats, matrix: Floats) -> float:
    """Return values' matrix^-1 values, or NaN if the matrix is not positive definite."""
    if not len(values) or not (matrix.diagonal() > 0).all():
        return np.nan
    if (statistic := _by_cholesky(values, matrix)) is not None:
        return statistic
    scale = np.sqrt(matrix.diagonal())
    sizes, axes = np.linalg.eigh(matrix / scale / scale[:, None])
    along = (values / scale) @ axes
    return float(along @ (along / sizes)) if sizes[0] > _SINGULAR * sizes[-1] else np.nan


def _by_cholesky(values: Floats, matrix: Floats) -> float | None:
    """Return the quadratic form at a tenth of the cost, if the matrix is well conditioned."""
    found = cholesky(ArrowheadMatrix(matrix, slice(0, 0), np.zeros(0)), None)
    return None if found is None else float(values @ found.solve(values))


def _covariance_of(covariance: Covariance, gradients: Floats) -> Floats:
    own = _of_coefficients(covariance, gradients)
    return covariance.of(gradients) if own is None else own.dense()


def _variances_of(covariance: Covariance, gradients: Floats) -> Floats:
    own = _of_coefficients(covariance, gradients)
    return covariance.variances_of(gradients) if own is None else own.variances()


def _of_coefficients(covariance: Covariance, gradients: Floats) -> Covariance | None:
    """If the gradients only pick coefficients in order, as a term's do, no product is needed."""
    if not 0 < np.count_nonzero(gradients) == len(gradients):
        return None
    picked = gradients.argmax(axis=1)
    if (gradients[np.arange(len(picked)), picked] != 1).any() or (np.diff(picked) <= 0).any():
        return None
    diagonal = None if covariance.diagonal is None else covariance.diagonal[picked]
    return Covariance(covariance.root[picked], diagonal, covariance.signs)
