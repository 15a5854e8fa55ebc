"""The answer to a problem, as far as the data determine it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.solve.centring import Centring
from linkfit.solve.dataset import RowBlock
from linkfit.solve.recession import RecessionCone


@dataclass(frozen=True)
class Estimate:
    """Working coefficients, always finite, and what must be added to them in the limit."""

    centring: Centring
    coef: Floats
    aliased: Ints  # left out, because earlier columns make them
    aliasing: RecessionCone | None = None  # the directions that this leaves undetermined
    separation: RecessionCone | None = None

    @cached_property
    def raw(self) -> Floats:
        """The user's coefficients: NaN where aliased, infinite where they diverge."""
        raw = self.centring.to_raw(self.coef)
        if self.separation is not None:
            raw = raw + self.separation.divergence(self.centring.raw_functionals())
        if len(self.aliased):
            raw[self.aliased] = np.nan
        return raw

    @property
    def without_rows(self) -> "Estimate":
        """The estimate as a saved model has it, without the separated rows' own directions."""
        return replace(self, separation=self.separation and self.separation.without_rows)

    def combine(self, functionals: Floats) -> Floats:
        """Combinations of working coefficients, one per row: infinite or NaN if not determined."""
        return functionals @ self.coef + sum(limit.divergence(functionals) for limit in self.cones)

    def divergence(self, block: RowBlock, readouts: Floats) -> Floats | None:
        """Where combinations of each row's predictors go, or None if this estimate is a point."""
        if not self.cones:
            return None
        return np.sum([limit.row_divergence(block, readouts) for limit in self.cones], axis=0)

    def eta(self, likelihood: Likelihood, block: RowBlock) -> Floats:
        """Each row's predictors in the limit, ready for the likelihood's `mean`."""
        return self.eta_and_divergence(likelihood, block)[0]

    def eta_and_divergence(
        self, likelihood: Likelihood, block: RowBlock
    ) -> tuple[Floats, Floats | None]:
        eta = block.eta(self.coef)
        divergence = self.divergence(block, likelihood.readouts(len(eta))) if self.cones else None
        return eta if divergence is None else likelihood.in_limit(eta, divergence), divergence

    @property
    def cones(self) -> list[RecessionCone]:
        return [limit for limit in (self.aliasing, self.separation) if limit is not None]
