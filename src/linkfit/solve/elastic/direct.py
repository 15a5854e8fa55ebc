"""A quadratic held as columns and row weights, for working sets too large for a Gram matrix."""

from typing import Any

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.design.design import Design
from linkfit.solve.elastic import kernels
from linkfit.solve.elastic.net import Net
from linkfit.solve.elastic.quadratic import Quadratic
from linkfit.solve.passes import Weights

_SWEEPS = 25
_CONJUGATE_STEPS = 500


class Stored:
    """A design by column, as the kernels take it. Sparse columns stay sparse."""

    def __init__(self, design: Design) -> None:
        storage, self.n, self.width = design.storage, design.n, design.width
        place = np.zeros(design.width + 1, np.int64)
        place[storage.dense] = np.arange(len(storage.dense))
        starts, rows, values = np.zeros(1), np.zeros(0), np.zeros(0)
        if storage.slots is not None and design.entries is not None:
            place[storage.slots.column] = len(storage.dense) + np.arange(len(storage.slots))
            matrix = design.entries.to_csr(len(storage.slots)).tocsc()
            starts, rows, values = matrix.indptr, matrix.indices, matrix.data
        dense = np.ascontiguousarray(design.block(0, design.n).dense)
        self.place = place[:-1]
        self.arrays = dense, starts.astype(np.uint64), rows.astype(np.uint32), values


class DirectQuadratic(Quadratic):
    cost = 0.0

    def __init__(self, stored: Stored, columns: Ints, weights: Weights, weight: float) -> None:
        count = 1 + max(b for _, b in weights)
        self.weights = np.zeros((count, count, stored.n))
        for (a, b), values in weights.items():
            self.weights[a, b] = self.weights[b, a] = values / weight
        self.columns, self.arrays = columns, stored.arrays
        self.predictor, self.place = columns // stored.width, stored.place[columns % stored.width]
        self.diagonal = kernels.squares(*self._among(slice(None)))

    def _among(self, face: Ints | slice) -> tuple[Any, Ints, Ints, Floats]:
        return self.arrays, self.place[face], self.predictor[face], self.weights

    def times(self, vector: Floats) -> Floats:
        return kernels.product(*self._among(slice(None)), vector)

    def descend(self, coef: Floats, pull: Floats, net: Net, allowed: Floats) -> bool:
        if not net.l1.any():
            return False
        among = self._among(slice(None))
        return kernels.descend_columns(*among, self.diagonal, coef, pull, *net, allowed, _SWEEPS)

    def solve(self, face: Ints, ridge: Floats, target: Floats, allowed: Floats) -> Floats:
        """By conjugate gradients, scaled by the diagonal."""
        among, own = self._among(face), self.diagonal[face] + ridge
        own, ridge = np.where(own > 0, own, 1.0), ridge + 1e-12 * own
        out, left = np.zeros(len(face)), target.copy()
        direction = left / own
        size = left @ direction
        for _ in range(_CONJUGATE_STEPS):
            bent = kernels.product(*among, direction) + ridge * direction
            if not (curvature := direction @ bent) > 0:
                break
            out += size / curvature * direction
            left -= size / curvature * bent
            if (np.abs(left) <= 0.7 * allowed).all():
                break
            size, before = left @ (left / own), size
            direction = left / own + size / before * direction
        return out
