"""Wald's approximation where variance components are estimated, with Satterthwaite's df."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from linkfit.arrays import Floats
from linkfit.lazy import Lazy
from linkfit.solve.estimate import Estimate
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.results import Test, chi_square_test, count_of, wald_table
from linkfit.uncertainty.sandwich import LARGEST_SIZE
from linkfit.uncertainty.wald import Wald

_MOST_BIAS = 0.75  # Maximum likelihood is taken to miss at most this share of a variance.


class Sensitivity(NamedTuple):
    """How the coefficients' covariance depends on the estimated variances."""

    # These are its derivatives along a root of the variances' own covariance, relative to the
    # first columns of its root.
    slopes: Floats
    has_few_groups: bool


def are_few(levels: Floats, between: Floats) -> bool:
    """Say whether a z test between some grouping's levels would fail to hold its size.

    Each grouping has so many levels, and so many coefficients that are estimated between them.
    """
    df = np.maximum(levels - between, 1)
    return bool(np.isfinite(_unless_usual(1, df, levels / df)).any())


@dataclass(frozen=True, kw_only=True)
class Satterthwaite(Wald):
    """Each combination has the degrees of freedom of its own estimated variance.

    Outside a linear model, tests are z and chi-square unless the groups are too few for those to
    hold their size. They are then t and F, on degrees of freedom that also make up for the bias of
    maximum likelihood variances.
    """

    sensitivity: Lazy[Sensitivity]
    is_linear: bool
    reml: bool

    def df_of(self, details: Floats) -> Floats:
        return self.df_of_variances(*self.variances_and_slopes(details @ self.covariance.root))

    def variances_and_slopes(self, along: Floats) -> tuple[Floats, Floats]:
        """Return the variances of combinations of the root's columns, and their derivatives."""
        slopes = self.sensitivity.value.slopes
        first = along[:, : slopes.shape[-1]]
        moves = [np.vecdot(first @ one, first) for one in slopes]
        return np.vecdot(along, along), np.reshape(moves, (len(slopes), len(along)))

    def df_of_variances(self, variances: Floats, slopes: Floats) -> Floats:
        df, bias = self._moments(variances, slopes)
        return self._df(1, df, bias)

    def _df(self, count: int, df: Floats, bias: Floats) -> Floats:
        if self.is_linear:
            return df
        if not self.sensitivity.value.has_few_groups:
            return np.full(df.shape, np.inf)
        return _unless_usual(count, *self._restricted(df, bias))

    def _moments(self, variances: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        """Return Satterthwaite's df, and the share by which REML and ML would differ."""
        with np.errstate(all="ignore"):
            relative = np.where(variances > 0, slopes / variances, 0.0)
            bias = np.trace(self.sensitivity.value.slopes, axis1=1, axis2=2) @ relative / 2
            return 2 / np.square(relative).sum(axis=0), np.maximum(bias, 0)

    def _restricted(self, df: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """Return the df of the REML variance, and its ratio to that of maximum likelihood."""
        inflation = 1 + bias if self.reml else 1 / (1 - np.minimum(bias, _MOST_BIAS))
        return np.minimum(df if self.reml else df / inflation, 1e6), inflation

    def coefficient_table(
        self, estimate: Estimate, se: Floats, level: float, index: pd.Index
    ) -> pd.DataFrame:
        along = self.covariance.to_raw(estimate.centring).root[: len(se)]
        df = np.where(np.isnan(se), np.nan, self.df_of_variances(*self.variances_and_slopes(along)))
        table = wald_table(estimate.raw[: len(se)], se, df, level, index)
        return table.assign(df=df) if self.is_linear or np.isfinite(df).any() else table

    def joint_test(self, name: str, quantities: Quantities) -> Test:
        statistic, count = self.joint_statistic(quantities), len(quantities.value)
        if np.isnan(statistic):
            return chi_square_test(name, statistic, count, np.nan if self.is_linear else np.inf)
        df = self._df(count, *self._joint_moments(quantities.detail))
        return chi_square_test(name, statistic, count, float(df))

    def for_few_groups(self, test: Test, gradients: Floats) -> Test:
        """Correct the p of a likelihood-ratio test of these combinations, if it must be.

        The statistic is then taken to be the function of an F that it is in a balanced design.
        """
        if not (test.statistic >= 0 and len(gradients) and self.sensitivity.value.has_few_groups):
            return test
        count, (df, inflation) = count_of(test), self._restricted(*self._joint_moments(gradients))

        def tail(statistic: float) -> float:
            f = np.expm1(np.minimum(statistic / (df * inflation), 700)) * df / count
            return float(special.fdtrc(count, df, f))

        if not tail(special.chdtri(count, 0.05)) > LARGEST_SIZE:
            return test
        name = test.name.replace("(chi-square)", f"(as an F on {df:.3g} df, for few groups)")
        return replace(test, name=name, p=tail(test.statistic))

    def _joint_moments(self, gradients: Floats) -> tuple[Floats, Floats]:
        """Combine the df of the combinations' principal components (Fai and Cornelius 1996)."""
        axes = np.linalg.svd(gradients @ self.covariance.root, full_matrices=False)[2]
        each, bias = self._moments(*self.variances_and_slopes(axes))
        with np.errstate(divide="ignore"):
            df = 2 + 1 / np.mean(1 / (each - 2)) if (each > 2).all() else each.min()
        return np.asarray(df), np.asarray(bias.mean())


def _unless_usual(count: int, df: Floats, inflation: Floats) -> Floats:
    """Give infinite df where the chi-square test holds its size, and else those that make it."""
    size = special.fdtrc(count, df, special.chdtri(count, 0.05) / count / inflation)
    cutoff = inflation * special.fdtri(count, df, 0.95)
    return np.where(size > LARGEST_SIZE, special.fdtridfd(count, 0.95, cutoff), np.inf)
