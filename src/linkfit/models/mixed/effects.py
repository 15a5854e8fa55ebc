"""What a fitted model knows of its random effects, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.formula.random import GroupEncoder
from linkfit.lazy import Lazy
from linkfit.marginal.optimum import Slopes
from linkfit.marginal.structure import GroupingLayout, Structure
from linkfit.solve.covariance import Covariance
from linkfit.solve.sparse.cholesky import SparseCholesky
from linkfit.uncertainty.satterthwaite import Satterthwaite, Sensitivity, are_few


def groupings_of(encoders: Sequence[GroupEncoder]) -> list[GroupingLayout]:
    """Describe the groupings to the solver. A part's random effects go to its own predictor."""
    return [
        GroupingLayout(one.name, one.count, one.columns, one.blocks, one.part) for one in encoders
    ]


@dataclass(frozen=True)
class RandomEffects:
    """The effects of the user's own columns are b = factor @ u, laid out as `Structure` says."""

    structure: Structure
    factor: Floats  # A column of zeros makes the fit singular.
    modes: Floats  # the conditional modes of b
    gram: Floats  # The precision of u, given the data and the coefficients, is this plus I.
    slopes: Lazy[Slopes]
    points: int | None  # of the quadrature; None for a linear model, whose integral is exact
    reml: bool = False

    @property
    def covariance(self) -> Floats:
        return self.factor @ self.factor.T

    @property
    def is_linear(self) -> bool:
        return self.points is None

    @property
    def deviations(self) -> Floats:
        return np.linalg.norm(self.factor, axis=1)

    @property
    def correlation(self) -> Floats:
        """It is NaN beside a variance of zero, and exactly 1 or -1 where effects move as one."""
        with np.errstate(invalid="ignore"):
            directions = self.factor / self.deviations[:, None]
        out = np.clip(directions @ directions.T, -1, 1)
        np.fill_diagonal(out, out.diagonal().round())
        return out

    @cached_property
    def factored(self) -> SparseCholesky:
        if (factored := self.structure.factorize(self.gram)) is None:
            raise DataError("The saved model's 'precision' is damaged. Save the fit again.")
        return factored

    @cached_property
    def edf(self) -> float:
        """The effective number of parameters that the modes take from the rows."""
        inverse = self.structure.selected_inverse(self.factored)
        return float(self.structure.product_sums(self.gram, inverse).trace())

    @property
    def conditional_deviations(self) -> Floats:
        """The standard deviation of each effect, given the data and all parameters."""
        structure, out = self.structure, np.empty(len(self.modes))
        inverse = structure.selected_inverse(self.factored)
        blocks = structure.by_pair(structure.congruent(inverse, self.factor.T))
        for own, block in zip(structure.by_grouping(out), blocks, strict=False):
            own[:] = block.diagonal().T
        return np.sqrt(np.maximum(out, 0))

    def uncertainty(self, covariance: Covariance) -> Satterthwaite:
        """Give the coefficients' covariance the degrees of freedom of these variances."""
        sensitivity = Lazy(self.sensitivity)
        return Satterthwaite(
            covariance, sensitivity=sensitivity, is_linear=self.is_linear, reml=self.reml
        )

    def sensitivity(self) -> Sensitivity:
        slopes = self.slopes.value
        has_few = are_few(self._levels, slopes.between + self.structure.correlations)
        return Sensitivity(slopes.covariance, slopes.excess, has_few)

    @property
    def _levels(self) -> Floats:
        """Count for each column the levels in which it is not zero, as only they inform."""
        own = self.structure.by_pair(self.gram)[: len(self.structure.groupings)]
        return np.concatenate([np.count_nonzero(one.diagonal(), axis=0) for one in own]) * 1.0

    def df_of_variance(self, column: int) -> float:
        """Outside a linear model, few groups' variance is too low for a normal interval to hold."""
        levels, between = self._levels[column], self.slopes.value.between[column]
        if self.is_linear or not are_few(np.array(levels), np.array(between)):
            return np.inf
        return max(float(levels - between), 1.0)

    @property
    def parameters(self) -> int:
        """The number of variances and covariances, whether or not they are zero."""
        return self.structure.width + int(self.structure.correlations.sum()) // 2

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}
