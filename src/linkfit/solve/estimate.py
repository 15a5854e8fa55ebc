"""The answer to a problem, as far as the data determine it. It holds no rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.solve.centring import Layout
from linkfit.solve.dataset import Batch
from linkfit.solve.recession import Limit


@dataclass(frozen=True)
class Estimate:
    """Working coefficients, always finite, and what must be added to them in the limit."""

    layout: Layout
    coef: Floats
    aliased: Ints  # left out, because earlier columns make them
    aliasing: Limit | None = None  # the directions that this leaves undetermined
    separation: Limit | None = None

    @cached_property
    def raw(self) -> Floats:
        """The user's coefficients: NaN where aliased, infinite where they diverge."""
        raw = self.layout.to_raw(self.coef)
        if self.separation is not None:
            raw = raw + self.separation.drift(self._raw_functionals())
        if len(self.aliased):
            raw[self.aliased] = np.nan
        return raw

    def combine(self, functionals: Floats) -> Floats:
        """Combinations of working coefficients, one per row: infinite or NaN if not determined."""
        return functionals @ self.coef + sum(limit.drift(functionals) for limit in self.limits)

    def drift(self, batch: Batch, readouts: Floats) -> Floats | None:
        """Where combinations of each row's predictors go, or None if this estimate is a point."""
        if not self.limits:
            return None
        return np.sum([limit.row_drift(batch, readouts) for limit in self.limits], axis=0)

    def eta(self, likelihood: Likelihood, batch: Batch) -> Floats:
        """Each row's predictors in the limit, ready for the likelihood's `mean`."""
        return self.eta_and_drift(likelihood, batch)[0]

    def eta_and_drift(self, likelihood: Likelihood, batch: Batch) -> tuple[Floats, Floats | None]:
        eta = batch.eta(self.coef)
        drift = self.drift(batch, likelihood.readouts(len(eta))) if self.limits else None
        return eta if drift is None else likelihood.in_limit(eta, drift), drift

    @property
    def limits(self) -> list[Limit]:
        return [limit for limit in (self.aliasing, self.separation) if limit is not None]

    def _raw_functionals(self) -> Any:
        layout = self.layout
        out = sparse.eye_array(layout.width, format="csr")
        for part, centre, anchor in zip(layout.parts, layout.centres, layout.anchors, strict=True):
            takes, gives = np.zeros((layout.width, 1)), np.zeros((1, layout.width))
            takes[list(anchor.columns)], gives[0, part] = anchor.sign, centre
            out = out - sparse.csr_array(takes) @ sparse.csr_array(gives)
        return out
