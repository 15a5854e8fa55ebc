"""The sampling error of each row's prediction, and its degrees of freedom."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from linkfit.arrays import Floats
from linkfit.inference.mixed.rows import RandomRows
from linkfit.inference.predictions.predict import Targets
from linkfit.models.fitted import Fitted
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import RowBlock
from linkfit.solve.leverage import RowVariance, combination_variance
from linkfit.uncertainty.satterthwaite import Satterthwaite, VarianceParts

Spread = tuple[Floats, Floats | float]  # a variance, and its degrees of freedom


class RowErrors(ABC):
    includes_new_groups = False  # Their variance is too large for the delta method.

    @abstractmethod
    def of_first(self, block: RowBlock) -> Spread:
        """Give the error of the first predictor."""

    @abstractmethod
    def of_outputs(self, block: RowBlock, slopes: Floats) -> Spread:
        """Give the error of each output, given its slopes in the predictors."""

    @abstractmethod
    def of_new_response(self, block: RowBlock, noise: Floats) -> Spread:
        """Give all that is unknown of the first predictor, on the df that it has with the noise."""


def row_errors(fitted: Fitted, rows: Targets) -> RowErrors:
    if isinstance(fitted.uncertainty, Satterthwaite):
        return _MixedErrors(fitted, fitted.uncertainty, rows.random)
    return _FixedErrors(fitted, rows)


class _FixedErrors(RowErrors):
    def __init__(self, fitted: Fitted, rows: Targets) -> None:
        self.wald, self.df_dispersion = fitted.wald, fitted.df_dispersion
        with np.errstate(all="ignore"):
            self.fast = None if fitted.glm is None else RowVariance(fitted.covariance, rows.table)

    def of_first(self, block: RowBlock) -> Spread:
        def of(some: Covariance) -> Floats:
            if self.fast is not None and some is self.wald.covariance:
                return self.fast(block)
            return combination_variance(some, block, None)[0]

        return self.wald.variances(of, averages=True), self.wald.df

    def of_outputs(self, block: RowBlock, slopes: Floats) -> Spread:
        of = partial(combination_variance, block=block, slopes=slopes)
        return self.wald.variances(of, averages=True), self.wald.df

    def of_new_response(self, block: RowBlock, noise: Floats) -> Spread:
        # With an estimated dispersion the tails are those of t, which is exact for a linear model.
        return self.of_first(block)[0], self.df_dispersion


class _MixedErrors(RowErrors):
    """A fitted group's error is that of predicting its effects, the variances' own included.

    It is Henderson's prediction error variance, with the term of Kackar and Harville (1984).
    """

    def __init__(self, fitted: Fitted, wald: Satterthwaite, rows: RandomRows | None) -> None:
        assert fitted.random is not None
        self.wald, self.rows, self.slopes = wald, rows, fitted.random.slopes.value
        self.includes_new_groups = rows is not None and bool(rows.new_predictors)

    def of_first(self, block: RowBlock) -> Spread:
        return self._spread(self._moments(block, np.eye(len(block.designs), 1)))

    def of_outputs(self, block: RowBlock, slopes: Floats) -> Spread:
        variances, df = zip(*(self._spread(self._moments(block, s)) for s in slopes), strict=True)
        return np.array(variances), np.array(df)

    def of_new_response(self, block: RowBlock, noise: Floats) -> Spread:
        variance, slopes, excess = self._moments(block, np.eye(len(block.designs), 1))
        if self.rows is not None:
            more, more_slopes = self.rows.new_variance(block)
            variance, slopes = variance + more, slopes + more_slopes
        slopes = slopes + 2 * np.outer(self.slopes.log_sigma, noise)
        return variance, self.wald.df_of_moments(VarianceParts(variance + noise, slopes, excess))

    def _spread(self, moments: VarianceParts) -> Spread:
        return moments.variances, self.wald.df_of_moments(moments)

    def _moments(self, block: RowBlock, weights: Floats) -> VarianceParts:
        """Return the variance of a weighted sum of each row's predictors, and its derivatives."""
        along = (weights[:, None] * block.matmul(self.wald.covariance.root)).sum(axis=0).T
        if self.rows is None:
            return self.wald.moments(along)
        moves, conditional = self.rows.errors(block, weights)
        moves[:, : along.shape[1]] += along
        variance, slopes, excess = self.wald.moments(moves)
        slopes = slopes + 2 * np.outer(self.slopes.log_sigma, conditional)
        return VarianceParts(variance + conditional, slopes, excess)
