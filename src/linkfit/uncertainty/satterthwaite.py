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

_MOST_BIAS = 0.75  # An estimate is taken to miss at most this share of a variance.
# A test's size is judged at the estimated variances, which are too low just when it errs. So with
# few groups, the usual test is kept only up to this size.
_JUDGED_SIZE = LARGEST_SIZE - 0.01


class Sensitivity(NamedTuple):
    """How the coefficients' covariance depends on the estimated variances.

    Both arrays are relative to as many first columns of its root as they have.
    """

    slopes: Floats  # its derivatives along a root of the variances' own covariance
    excess: Floats  # what the variances' errors add to it, by moving the coefficients
    has_few_groups: bool


class VarianceParts(NamedTuple):
    """The estimated variances of some combinations, with their parts of the `Sensitivity`."""

    variances: Floats
    slopes: Floats
    excess: Floats


class _Errors(NamedTuple):
    """How far estimated variances can be trusted."""

    df: Floats  # Satterthwaite's
    bias: Floats  # the share by which REML and ML would differ
    excess: Floats  # as a share too

    def restricted(self, reml: bool) -> tuple[Floats, Floats]:
        """Return the df of an unbiased variance, and its ratio to that of maximum likelihood.

        An estimated correlation makes one effect a covariate of another. That takes the share
        `excess` of the df, and as much of the estimated variance.
        """
        inflation = 1 + self.bias if reml else 1 / (1 - np.minimum(self.bias, _MOST_BIAS))
        df, kept = np.minimum(self.df if reml else self.df / inflation, 1e6), 1 - self.excess
        return df * kept, inflation / kept


def are_few(levels: Floats, between: Floats) -> bool:
    """Say whether a z test between some grouping's levels would fail to hold its size.

    Each grouping has so many levels, and so many coefficients that are estimated between them.
    Those are rounded up, as a variance that is estimated too low counts each only in part.
    """
    df = np.maximum(levels - np.ceil(between - 0.1), 1)
    return bool((_size(1, np.inf, df, levels / df) > LARGEST_SIZE).any())


@dataclass(frozen=True, kw_only=True)
class Satterthwaite(Wald):
    """Each combination has the degrees of freedom of its own estimated variance.

    Outside a linear model, tests are z and chi-square. Where the groups are too few for the usual
    test to hold its size, it gets fewer degrees of freedom, which make up for the bias of maximum
    likelihood variances and for the errors of estimated correlations.
    """

    sensitivity: Lazy[Sensitivity]
    is_linear: bool
    reml: bool

    def df_of(self, details: Floats) -> Floats:
        return self.df_of_moments(self.moments(details @ self.covariance.root))

    def moments(self, along: Floats) -> VarianceParts:
        """Describe combinations of the root's columns."""
        slopes, excess, _ = self.sensitivity.value
        moves = np.reshape([_quadratic(one, along) for one in slopes], (len(slopes), len(along)))
        return VarianceParts(np.vecdot(along, along), moves, _quadratic(excess, along))

    def df_of_moments(self, moments: VarianceParts) -> Floats:
        return self._df(1, self._errors(moments))

    def _df(self, count: int, errors: _Errors) -> Floats:
        df, _, excess = errors
        if self.is_linear:
            if not excess.any():
                return df
            # Unlike the other models' errors, these take the variances as known.
            return _unless_usual(count, df, df * (1 - excess), (1 + excess) / (1 - excess))
        if not self.sensitivity.value.has_few_groups:
            return np.full(df.shape, np.inf)
        return _unless_usual(count, np.inf, *errors.restricted(self.reml))

    def _errors(self, moments: VarianceParts) -> _Errors:
        with np.errstate(all="ignore"):
            relative, excess = (
                np.where(moments.variances > 0, part / moments.variances, 0.0)
                for part in (moments.slopes, moments.excess)
            )
            bias = np.trace(self.sensitivity.value.slopes, axis1=1, axis2=2) @ relative / 2
            df = 2 / np.square(relative).sum(axis=0)
        return _Errors(df, np.maximum(bias, 0), np.clip(excess, 0, _MOST_BIAS))

    def coefficient_table(
        self, estimate: Estimate, se: Floats, level: float, index: pd.Index
    ) -> pd.DataFrame:
        along = self.covariance.to_raw(estimate.centring).root[: len(se)]
        df = np.where(np.isnan(se), np.nan, self.df_of_moments(self.moments(along)))
        table = wald_table(estimate.raw[: len(se)], se, df, level, index)
        return table.assign(df=df) if self.is_linear or np.isfinite(df).any() else table

    def joint_test(self, name: str, quantities: Quantities) -> Test:
        statistic, count = self.joint_statistic(quantities), len(quantities.value)
        if np.isnan(statistic):
            return chi_square_test(name, statistic, count, np.nan if self.is_linear else np.inf)
        df = self._df(count, self._joint_errors(quantities.detail))
        return chi_square_test(name, statistic, count, float(df))

    def for_few_groups(self, test: Test, gradients: Floats) -> Test:
        """Correct the p of a likelihood-ratio test of these combinations, if it must be.

        The statistic is then taken to be the function of an F that it is in a balanced design.
        """
        if not (test.statistic >= 0 and len(gradients) and self.sensitivity.value.has_few_groups):
            return test
        count, (df, inflation) = count_of(test), self._joint_errors(gradients).restricted(self.reml)

        def tail(statistic: float) -> float:
            f = np.expm1(np.minimum(statistic / (df * inflation), 700)) * df / count
            return float(special.fdtrc(count, df, f))

        if not tail(special.chdtri(count, 0.05)) > _JUDGED_SIZE:
            return test
        name = test.name.replace("(chi-square)", f"(as an F on {df:.3g} df, for few groups)")
        return replace(test, name=name, p=tail(test.statistic))

    def _joint_errors(self, gradients: Floats) -> _Errors:
        """Combine the df of the combinations' principal components (Fai and Cornelius 1996)."""
        axes = np.linalg.svd(gradients @ self.covariance.root, full_matrices=False)[2]
        each, bias, excess = self._errors(self.moments(axes))
        with np.errstate(divide="ignore"):
            df = 2 + 1 / np.mean(1 / (each - 2)) if (each > 2).all() else each.min()
        return _Errors(*map(np.asarray, (df, bias.mean(), excess.mean())))


def _quadratic(corner: Floats, along: Floats) -> Floats:
    first = along[:, : len(corner)]
    return np.vecdot(first @ corner, first)


def _size(count: int, usual: Floats | float, df: Floats, inflation: Floats) -> Floats:
    """Return the size of a 5% test on the usual df, of what is `inflation` times an F on `df`."""
    return special.fdtrc(count, df, special.fdtri(count, np.minimum(usual, 1e6), 0.95) / inflation)


def _unless_usual(count: int, usual: Floats | float, df: Floats, inflation: Floats) -> Floats:
    """Keep the usual df where their test holds its size, and else give those that make it."""
    size, cutoff = _size(count, usual, df, inflation), inflation * special.fdtri(count, df, 0.95)
    return np.where(size > _JUDGED_SIZE, special.fdtridfd(count, 0.95, cutoff), usual)
