"""A quadratic kept as columns and row weights, for working sets too large for a Gram matrix."""

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.design.by_column import ColumnArrays
from linkfit.paths import kernels
from linkfit.paths.elastic_net import ElasticNet
from linkfit.paths.quadratic import Quadratic, conjugate_gradients
from linkfit.solve.passes import Weights

_SWEEPS = 40  # After this many sweeps in a turn, conjugate gradients take over.
_RELAX = 1.25  # Going a little past each optimum speeds up the slow directions.
_NEARLY = 2.0  # After a sweep whose worst error was this, a check is likely to pass.
# One linear system gets this many steps, and the next turn goes on from there.
_CONJUGATE_STEPS = 500
# The stored columns, and then each coefficient's place among them and its predictor.
Among = tuple[ColumnArrays, Ints, Ints]


class DirectQuadratic(Quadratic):
    """Products with the Hessian visit the stored columns, and systems are solved iteratively."""

    cost, shared_by, is_iterative = 0.5, 1, True
    resolution = 1e-6  # each further digit adds about a fifth to the time of a sparse path

    def __init__(self, columns: Ints, among: Among, weights: Weights, weight: float) -> None:
        self.columns, self.among, (dense, *_) = columns, among, among[0]
        count, self.dtype = 1 + max(b for _, b in weights), dense.dtype
        self.weights = np.zeros((count, count, dense.shape[1]))
        for (a, b), values in weights.items():
            self.weights[a, b] = self.weights[b, a] = values / weight
        self.diagonal = kernels.squares(*among, self.weights)

    def _times(self, among: Among, vector: Floats) -> Floats:
        moved = kernels.product(*among, len(self.weights), vector)
        return kernels.transposed(*among, np.einsum("abi,bi->ai", self.weights, moved))

    def times(self, vector: Floats) -> Floats:
        return self._times(self.among, vector)

    def descend(self, coef: Floats, score: Floats, net: ElasticNet, allowed: Floats) -> bool:
        """Run over-relaxed coordinate descent.

        Unpenalised coefficients go last, since every other move disturbs them.
        """
        if not net.l1.any():
            return False
        among, moved = self.among, np.zeros(self.weights.shape[1:])
        state = *among, self.weights, self.diagonal, coef, score, *net, allowed
        now, left = score, _SWEEPS
        while (violated := np.abs(net.kkt_residual(coef, now)) > allowed).any() and left > 0:
            chosen = np.flatnonzero(((coef != 0) | (np.abs(now) > 0.95 * net.l1)) & (net.l1 > 0))
            chosen = np.append(chosen, np.flatnonzero(net.l1 == 0)).astype(np.uint64)
            while (left := left - 1) > 0 and kernels.sweep(*state, chosen, moved, _RELAX) > _NEARLY:
                pass
            now = score - kernels.transposed(*among, moved)
        score[:] = now
        return not violated.any()

    def solve(self, active: Ints, ridge: Floats, target: Floats, allowed: Floats) -> Floats:
        arrays, place, predictor = self.among
        among = arrays, place[active], predictor[active]
        own = self.diagonal[active] + ridge[active]
        own, damped = np.where(own > 0, own, 1.0), ridge[active] + 1e-12 * own
        out = np.zeros(len(target))
        out[active], _ = conjugate_gradients(
            lambda vector: self._times(among, vector) + damped * vector,
            lambda vector: vector / own,
            *(target[active], allowed[active], _CONJUGATE_STEPS),
        )
        return out
