"""A quadratic held as its Gram matrix, so that the inner problem never visits the rows."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from linkfit.arrays import Floats, Ints
from linkfit.solve.elastic.net import Net
from linkfit.solve.elastic.quadratic import Quadratic, conjugate_gradients

_QUICK_SOLVE = 300  # a ridge problem is one linear system, and up to this size a cheap one


class GramQuadratic(Quadratic):
    """A wide factor's coefficients come last, and only their diagonal is kept among them."""

    shared_by = 8

    def __init__(self, columns: Ints, body: Any, diagonal: Floats, cost: float, small: int) -> None:
        """Up to the size `small`, linear systems do all the work and numba is not loaded."""
        self.columns, self.body, self.diagonal = columns, body, diagonal
        self.cost, self.small = cost, small

    def times(self, vector: Floats) -> Floats:
        rows, given = len(self.body), vector.astype(self.body.dtype, copy=False)
        out = (given[:rows] @ self.body).astype(np.float64, copy=False)
        if rows < len(vector):
            out[:rows] += self.body[:, rows:] @ given[rows:]
            out[rows:] += self.diagonal[rows:] * vector[rows:]
        return out

    def descend(self, coef: Floats, score: Floats, net: Net, allowed: Floats) -> bool:
        if len(coef) <= self.small or (len(self.body) <= _QUICK_SOLVE and not net.l1.any()):
            return False
        sweeps = 20 + len(self.body) // 4  # about the price of a factorisation
        if not net.l1.any():
            return self._descend_ridge(coef, score, net, allowed, sweeps)
        from linkfit.solve.elastic.kernels import descend_gram

        own = score.astype(self.body.dtype)
        done = descend_gram(self.body, self.diagonal, coef, own, *net, allowed, sweeps)
        score[:] = own
        return done

    def _descend_ridge(
        self, coef: Floats, score: Floats, net: Net, allowed: Floats, steps: int
    ) -> bool:
        """With no signs to find, conjugate gradients do better: correlation barely slows them."""
        free = allowed < np.inf
        target = free * net.kkt_residual(coef, score)
        step = conjugate_gradients(
            lambda vector: free * self.times(vector), self.diagonal, net.l2, target, allowed, steps
        )
        coef += step
        score -= self.times(step)
        return bool((np.abs(net.kkt_residual(coef, score)) <= allowed).all())

    def solve(self, active: Ints, ridge: Floats, target: Floats, allowed: Floats) -> Floats:
        # Where columns are dependent, a little damping gives a long step that ends at a zero.
        damping, split = 20 * np.finfo(self.body.dtype).eps, np.searchsorted(active, len(self.body))
        block = self.body[active[:split]].take(active, axis=1).astype(np.float64, copy=False)
        own, cross = self.diagonal[active] + ridge, block[:, split:]
        while damping < 1:
            diagonal = np.where(own > 0, own * (1 + damping), 1.0)
            matrix, right = block[:, :split].copy(), target[:split]
            matrix.flat[:: split + 1] = diagonal[:split]
            if split < len(active):
                scaled = cross / diagonal[split:]
                matrix -= scaled @ cross.T
                right = right - scaled @ target[split:]
            _, head, failed = lapack.dposv(matrix.T, right, 1, 1) if split else (None, right, 0)
            if not failed:
                if split == len(active):
                    return head
                return np.append(head, (target[split:] - head @ cross) / diagonal[split:])
            damping *= 100
        return np.zeros(len(active))
