"""A posterior, as draws. Any function of the coefficients is summarised over them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints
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
from linkfit.solve.covariance import Covariance
from linkfit.solve.estimate import Estimate
from linkfit.uncertainty.base import NO_INFLUENCE, NO_REFITS, Quantities, Uncertainty
from linkfit.uncertainty.results import COLUMNS, require_level

_NO_TESTS = (
    "{} is not for a Bayesian fit, which has no tests. Use estimate() for a posterior interval, "
    "or the draws for a probability."
)
_ALLOW_LIST = AllowList(
    "a Bayesian fit",
    DESCRIPTIVE | INTERVALS | FIT_TESTS | also("kind='prediction'", "working_weights"),
    because(_NO_TESTS, *WALD_TESTS, *LIKELIHOOD_RATIOS)
    | because("robust() is not for a posterior. Fit with linkfit.glm, then call it.", "robust()")
    | {"influence()": NO_INFLUENCE, "validate()": NO_REFITS},
)


@dataclass(frozen=True)
class Posterior(Uncertainty):
    is_shrunken = True

    draws: Floats  # (draw, centred coefficient), chain after chain
    extras: dict[str, Floats]  # the draws of any "dispersion", "theta" or "power"
    ess: Floats  # the effective sample size of each raw coefficient, then of each extra
    chains: int
    sampler: str
    unbounded: tuple[int, ...] = ()  # These have no posterior variance; their estimate is a median.

    @property
    def allow_list(self) -> AllowList:
        return _ALLOW_LIST

    @cached_property
    def covariance(self) -> Covariance:
        upper = np.linalg.qr(self.draws - self.draws.mean(axis=0), mode="r")
        return Covariance(np.transpose(upper) / np.sqrt(len(self.draws) - 1))

    def take(self, which: Ints) -> "Posterior":
        extras = {name: values[which] for name, values in self.extras.items()}
        return replace(self, draws=self.draws[which], extras=extras)

    def thinned(self, most: int = 1000) -> "Posterior":
        """Keep enough draws to average distributions over, which is less noisy than sampling."""
        count = len(self.draws)
        return self.take(np.linspace(0, count - 1, min(count, most)).astype(int))

    def coefficient_errors(self, estimate: Estimate) -> Floats:
        errors = estimate.centring.to_raw(self.draws.T).std(axis=1, ddof=1)
        errors[list(self.unbounded)] = np.nan
        return errors

    def coefficient_table(
        self, estimate: Estimate, se: Floats, level: float, index: pd.Index
    ) -> pd.DataFrame:
        draws = Quantities(estimate.raw, estimate.centring.to_raw(self.draws.T))
        return self.table(draws, level, index).assign(estimate=estimate.raw, se=se)

    def linear(self, values: Floats, functionals: Floats, constants: Floats) -> Quantities:
        return Quantities(values, functionals @ self.draws.T + constants[:, None])

    def log(self, quantities: Quantities) -> Quantities:
        logs = np.log(quantities.detail)
        return Quantities(logs.mean(axis=-1), logs)

    def table(
        self, quantities: Quantities, level: float, index: pd.Index, *, averages: bool = False
    ) -> pd.DataFrame:
        mean, sd, lower, upper = summarised(quantities.flat().detail.T, level)
        columns = [mean, sd, *np.full((2, len(mean)), np.nan), lower, upper]
        return pd.DataFrame(np.array(columns).T, index.view(), COLUMNS.view())


def summarised(values: Floats, level: float) -> Floats:
    """Return the mean, standard deviation and equal-tailed limits of draws on the first axis."""
    require_level(level)
    ends = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return np.array([values.mean(axis=0), values.std(axis=0, ddof=1), *ends])
