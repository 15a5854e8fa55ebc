"""Wald's approximation with a robust covariance, which knows what the residuals cannot tell."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.errors import counted, warn
from linkfit.operations import AllowList, also, because
from linkfit.solve.absorbed.covariance import LevelCovariance
from linkfit.solve.covariance import Covariance
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.results import Test, chi_square_test
from linkfit.uncertainty.wald import VALID, Wald

MISSED_OF_COEFFICIENT = 1e-9  # Anything less is rounding.
MISSED_OF_AVERAGE = 0.05  # Missing this share makes a standard error 2.5% too small.
LARGEST_SIZE = 0.09  # A test at 5% that rejects more true nulls than this does not hold its size.


@dataclass(frozen=True, kw_only=True)
class Sandwich(Wald):
    label: str
    has_likelihood: bool = False
    clusters: int | None = None  # the fewest, of all the ways of clustering
    strata: int = 1
    # A direction that one row or cluster decides leaves no residual, so the sandwich misses its
    # variance. This is the model's own covariance in those directions.
    missed: Covariance | None = None
    noise: Floats | None = None  # By coefficient, this much variance is no more than rounding.
    hotelling: bool = False  # Joint tests may leave `df`, which was not the user's choice.

    @cached_property
    def allow_list(self) -> AllowList:
        reason = (
            f"{{}} trusts the likelihood, and this fit has robust errors ({self.label}), from "
            "robust(), sampling weights or counts that are not whole. Use the Wald tests of "
            "table(), test() or drop1()."
        )
        reasons = because(reason, "ci='profile'", "brant()")
        return AllowList("a fit with robust errors", VALID - also("ci='profile'"), reasons)

    @property
    def unit(self) -> str:
        return "cluster" if self.clusters else "row"

    @property
    def most_tested(self) -> float:
        """The most coefficients that one test can take, since each stratum costs a cluster."""
        return np.inf if self.clusters is None else self.clusters - self.strata

    @property
    def capacity(self) -> str:
        """Say how many coefficients the clusters can test."""
        within = f" in {self.strata:,} strata" * (self.strata > 1)
        most = counted(self.most_tested, "coefficient")
        return f"{self.clusters:,} clusters{within} can test at most {most} at once"

    def variances(self, of: Callable[[Covariance], Floats], averages: bool = False) -> Floats:
        """Give NaN for a coefficient if one row or cluster decides any part of it.

        Predictions and `averages` nearly always depend a little on such a row, so they may miss a
        small share.
        """
        found = of(self.covariance)
        if averages and isinstance(self.covariance, LevelCovariance):
            of_levels = found - of(self.covariance.rooted)  # It is the model's own, not robust.
            found = np.where(of_levels > MISSED_OF_AVERAGE * found, np.nan, found)
        if self.missed is not None:
            share = MISSED_OF_AVERAGE if averages else MISSED_OF_COEFFICIENT
            found = np.where(of(self.missed) > share * found, np.nan, found)
        if self.noise is not None and not averages:
            noise = of(Covariance(self.covariance.root[:, :0], self.noise))
            found = np.where(found > noise, found, np.nan)
        return found

    def joint_statistic(self, quantities: Quantities) -> float:
        too_many = len(quantities.value) > self.most_tested
        if too_many or np.isnan(self.standard_errors(quantities)).any():
            return np.nan
        return super().joint_statistic(quantities)

    def joint_test(self, name: str, quantities: Quantities) -> Test:
        """An F test ignores the noise in a covariance of few clusters, which grows with `count`.

        Where the test would not hold its size, Hotelling's T-squared distribution is used instead.
        """
        count = len(quantities.value)
        if self.hotelling and self.clusters and 1 < count <= self.most_tested:
            df = self.most_tested - count + 1
            shrink, cutoff = df / self.most_tested, special.fdtri(count, self.df, 0.95)
            if special.fdtrc(count, df, shrink * cutoff) > LARGEST_SIZE:
                name = f"{name}, by Hotelling's T-squared"
                return chi_square_test(name, shrink * self.joint_statistic(quantities), count, df)
        return super().joint_test(name, quantities)

    def why_no_test(self, count: int) -> str:
        if count <= self.most_tested:
            return super().why_no_test(count)
        return f"{self.capacity}, not {count:,}. Test fewer"

    def warn_of_missing_errors(self, values: Floats, se: Floats) -> None:
        lost = int(np.count_nonzero(np.isfinite(values) & np.isnan(se)))
        if lost and self.df > 0:
            cause = f"one {self.unit} decides part of it"
            if isinstance(self.covariance, LevelCovariance):
                cause = f"it rests partly on absorbed levels, which have none; or {cause}"
            warn(
                f"{counted(lost, 'result has', 'results have')} no robust standard error: "
                f"{cause}, or the residuals give it no positive variance. See check()."
            )
