"""The estimated coefficients, with the directions that the data leave undetermined."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.solve.centring import Centring
from linkfit.solve.dataset import RowBlock
from linkfit.solve.recession import RecessionCone


@dataclass(frozen=True)
class Estimate:
    """An estimate is finite centred coefficients, plus any aliased or diverging directions."""

    centring: Centring
    coef: Floats
    aliased: Ints  # left out, because earlier columns make them
    aliasing: RecessionCone | None = None  # the directions that this leaves undetermined
    separation: RecessionCone | None = None
    # So many last coefficients are absorbed, and `raw` leaves them finite.
    levels: int = field(default=0, kw_only=True)

    @cached_property
    def raw(self) -> Floats:
        """Return the user's coefficients: NaN where aliased, and infinite where they diverge."""
        raw = self.centring.to_raw(self.coef)
        if self.separation is not None and (shown := len(raw) - self.levels):
            raw[:shown] += self.separation.divergence(self.centring.raw_functionals()[:shown])
        if len(self.aliased):
            raw[self.aliased] = np.nan
        return raw

    @property
    def without_rows(self) -> "Estimate":
        """Return the estimate as it is saved, without the separated rows' own directions."""
        return replace(self, separation=self.separation and self.separation.without_rows)

    def resized(self, centring: Centring, coef: Floats) -> "Estimate":
        """Return the estimate at `coef`, which may have more or fewer last, finite coefficients."""
        if not self.cones:
            return Estimate(centring, coef, self.aliased)
        places = sparse.eye_array(len(coef), len(self.coef), format="csr")
        cones = (cone and cone.embedded(places) for cone in (self.aliasing, self.separation))
        return Estimate(centring, coef, self.aliased, *cones)

    def combine(self, functionals: Floats) -> Floats:
        """Evaluate combinations of centred coefficients. Undetermined ones are infinite or NaN."""
        return functionals @ self.coef + sum(cone.divergence(functionals) for cone in self.cones)

    def limits(self, functionals: Floats) -> Floats:
        """Do as `combine`, but with any aliased coefficients held at zero."""
        values = functionals @ self.coef
        if self.separation is not None and len(values):
            values += self.separation.divergence(functionals)
        return values

    def divergence(self, block: RowBlock, readouts: Floats) -> Floats | None:
        """Say where combinations of each row's predictors diverge, or return None if none can."""
        if not self.cones:
            return None
        return np.sum([cone.row_divergence(block, readouts) for cone in self.cones], axis=0)

    def eta(self, likelihood: Likelihood, block: RowBlock) -> Floats:
        """Return each row's predictors for the likelihood's `mean`, with divergence applied."""
        return self.eta_and_divergence(likelihood, block)[0]

    def eta_and_divergence(
        self, likelihood: Likelihood, block: RowBlock
    ) -> tuple[Floats, Floats | None]:
        eta = block.eta(self.coef)
        divergence = self.divergence(block, likelihood.readouts(len(eta))) if self.cones else None
        return eta if divergence is None else likelihood.in_limit(eta, divergence), divergence

    @property
    def cones(self) -> list[RecessionCone]:
        return [cone for cone in (self.aliasing, self.separation) if cone is not None]
