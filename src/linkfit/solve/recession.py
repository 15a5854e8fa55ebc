"""Recession cones: the directions in which the likelihood has no unique, finite maximum."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Mask
from linkfit.solve.cone import Cone, cleaned
from linkfit.solve.dataset import RowBlock
from linkfit.solve.rank import NEGLIGIBLE
from linkfit.threads import numerics

_SAME = 1e-10  # Keys this close are equal but for rounding. A false match costs only time.


@dataclass(frozen=True)
class RecessionCone:
    """The estimate is a finite point plus infinitely much of `directions @ z`.

    Any z with `cone @ z > 0` will do. A direction that no row of the cone touches is aliased, and
    may go either way. Both are SciPy CSR arrays.

    Where the rays would be very many training rows, `cone` has averages of them instead. Its
    infinite verdicts are right, but it may give NaN for one that the rows decide. `exact` then has
    the rows themselves, and must not outlive them. If it is too slow for every new row, `keys` tell
    the training rows, which alone consult it.
    """

    directions: Any
    cone: Any
    exact: "RecessionCone | None" = None
    keys: Floats | None = None

    @property
    def without_rows(self) -> "RecessionCone":
        return RecessionCone(self.directions, self.cone)

    def embedded(self, places: Any) -> "RecessionCone":
        """Return the same cone among more coefficients, given the matrix that places these."""
        exact = self.exact and self.exact.embedded(places)
        return replace(self, directions=(places @ self.directions).tocsr(), exact=exact)

    def divergence(self, functionals: Any, most_proofs: float = np.inf) -> Floats:
        """Say where combinations of centred coefficients go: 0, inf, -inf, or NaN for either.

        If more than `most_proofs` need more than their signs to tell, those are NaN.
        """
        used = self.exact or self
        return used._classify(moves_of(functionals, used.directions), most_proofs)

    def row_divergence(self, block: RowBlock, readouts: Floats) -> Floats:
        """Give the `divergence` of combinations of each row's predictors, as (readout, row)."""
        if self.exact is None or self.keys is None:
            used = self.exact or self
            return used._classify(used._moves(block, readouts)).reshape(len(readouts), -1)
        moves, found = self.exact._moves(block, readouts), np.empty(len(readouts) * len(block.y))
        is_known = _is_among(keys_of(moves), self.keys).reshape(len(readouts), -1).any(axis=0)
        known, new = (np.flatnonzero(np.tile(m, len(readouts))) for m in (is_known, ~is_known))
        found[known] = self.exact._classify(moves[known])
        found[new] = self._classify(self._moves(block, readouts)[new])
        return found.reshape(len(readouts), -1)

    def _moves(self, block: RowBlock, readouts: Floats) -> Any:
        moves = [design.times_sparse(share) for design, share in block.shares(self.directions)]
        combined = [sum(w * m for w, m in zip(form, moves, strict=True) if w) for form in readouts]
        return sparse.vstack(combined, "csr")

    @cached_property
    def _cone(self) -> Cone:
        return Cone(self.cone)

    def _classify(self, moves: Any, most_proofs: float = np.inf) -> Floats:
        """A move can be positive for some z unless its negative is in the cone; and the reverse."""
        moves = cleaned(moves)
        with numerics():
            both = sparse.vstack([-moves, moves], "csr")
            up, down = ~self._cone.contains(both, most_proofs).reshape(2, -1)
        return np.select([up & down, up, down], [np.nan, np.inf, -np.inf], 0.0)


def moves_of(functionals: Any, directions: Any) -> Any:
    """Return how the directions move each combination of coefficients, up to a positive factor."""
    functionals = sparse.csr_array(functionals)
    # A combination has no natural scale, so judge it by how far its terms cancel.
    moves, gross = functionals @ directions, abs(functionals) @ abs(directions)
    real = abs(moves) > NEGLIGIBLE * gross
    largest = abs(moves).max(axis=1).toarray().ravel()
    return sparse.diags_array(1 / (largest + 1e-300)) @ moves.multiply(real)


def keys_of(moves: Any) -> Floats:
    """Give each row a number that depends on its line alone, and not on its length or sign."""
    probe = np.random.default_rng(0).standard_normal(moves.shape[1])
    return np.abs(moves @ probe) / (abs(moves).sum(axis=1) + 1e-300)


def _is_among(values: Floats, keys: Floats) -> Mask:
    return np.searchsorted(keys, values + _SAME) > np.searchsorted(keys, values - _SAME)
