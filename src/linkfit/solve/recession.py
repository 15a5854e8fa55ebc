"""What the data say of directions in which the likelihood has no maximum."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats
from linkfit.solve.cone import Cone, cleaned
from linkfit.solve.dataset import RowBlock
from linkfit.solve.rank import NEGLIGIBLE
from linkfit.threads import numerics


@dataclass(frozen=True)
class RecessionCone:
    """The estimate is a finite point plus infinitely much of `directions @ z`.

    Any z with `cone @ z > 0` will do. A direction that no row of the cone touches is aliased, and
    may go either way. Both are SciPy CSR arrays.
    """

    directions: Any
    cone: Any

    def divergence(self, functionals: Any) -> Floats:
        """Where combinations of working coefficients go: 0, inf, -inf, or NaN for either way."""
        functionals = sparse.csr_array(functionals)
        # A combination has no natural scale, so judge it by how far its terms cancel.
        moves, gross = functionals @ self.directions, abs(functionals) @ abs(self.directions)
        real = abs(moves) > NEGLIGIBLE * gross
        largest = abs(moves).max(axis=1).toarray().ravel()
        return self._classify(sparse.diags_array(1 / (largest + 1e-300)) @ moves.multiply(real))

    def row_divergence(self, block: RowBlock, readouts: Floats) -> Floats:
        """The same for combinations of each row's predictors: (readout, row)."""
        moves = [design.times_sparse(share) for design, share in block.shares(self.directions)]
        combined = [sum(w * m for w, m in zip(form, moves, strict=True) if w) for form in readouts]
        return self._classify(sparse.vstack(combined, "csr")).reshape(len(readouts), -1)

    @cached_property
    def _cone(self) -> Cone:
        return Cone(self.cone)

    def _classify(self, moves: Any) -> Floats:
        """A move can be positive for some z unless its negative is in the cone; and the reverse."""
        moves = cleaned(moves)
        with numerics():
            up, down = ~self._cone.contains(sparse.vstack([-moves, moves], "csr")).reshape(2, -1)
        return np.select([up & down, up, down], [np.nan, np.inf, -np.inf], 0.0)
