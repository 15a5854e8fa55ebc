"""The variance of each row's predictors: diag(X V X'), with no n x n matrix."""

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.gram import QuadraticForm
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import InMemoryData, RowBlock

ALONE = 1e-9  # Where 1 - leverage is below this, the rows alone decide some coefficient.


class RowVariance:
    """It computes diag(X V X') for one predictor. Make one per pass, and call it on each block."""

    def __init__(self, covariance: Covariance, head: InMemoryData) -> None:
        self.covariance, self.form = covariance, None
        design = head.designs[0]
        if design.is_dense or design.levels or not design.n:
            return
        # With factors, the matrix itself is far cheaper than its root, but it squares the
        # condition number. A few rows show whether that matters.
        form = QuadraticForm(design, covariance.arrowhead(design.eliminated))
        few = next(head.sample(128).blocks())
        exact = self(few)
        if (np.abs(form(few.designs[0]) - exact) <= 1e-9 * exact + 1e-300).all():
            self.form = form

    def __call__(self, block: RowBlock) -> Floats:
        if self.form is not None:
            return self.form(block.designs[0])
        return combination_variance(self.covariance, block, None)[0]


def combination_variance(covariance: Covariance, block: RowBlock, slopes: Floats | None) -> Floats:
    """Return each row's variance of sum_k slopes[j, k] eta_k for each j, or else of each eta_k."""
    out = np.zeros((len(block.designs if slopes is None else slopes), len(block.y)))
    width = max(2**20 // (len(block.y) * len(block.designs) + 1), 8)
    for start in range(0, covariance.root.shape[1], width):
        moved = block.matmul(covariance.root[:, start : start + width])
        if slopes is not None:
            moved = np.einsum("jki,kdi->jdi", slopes, moved)
        signs = covariance.signs
        signed = moved if signs is None else moved * signs[start : start + width, None]
        out += np.einsum("jdi,jdi->ji", moved, signed)
    if covariance.diagonal is not None:  # which belongs to the first predictor
        own = covariance.beyond_root(block.designs[0])
        out += own * (np.eye(len(out), 1) if slopes is None else slopes[:, 0] ** 2)
    return out


def predictor_covariance(inverse: Covariance, block: RowBlock) -> Floats:
    """Return the covariance of each row's predictors: (row, predictor, predictor)."""
    rows, size = len(block.y), len(block.designs)
    out, width = np.zeros((rows, size, size)), max(2**20 // (rows * size + 1), 8)
    for start in range(0, inverse.root.shape[1], width):
        moved = block.matmul(inverse.root[:, start : start + width])
        out += np.einsum("adi,bdi->iab", moved, moved)
    if inverse.diagonal is not None:  # which belongs to the first predictor
        out[:, 0, 0] += inverse.beyond_root(block.designs[0])
    return out


def stacked(weights: dict[tuple[int, int], Floats], predictors: int) -> Floats:
    """Return each row's curvatures as a symmetric matrix: (row, predictor, predictor)."""
    out = np.zeros((len(weights[0, 0]), predictors, predictors))
    for (a, b), values in weights.items():
        out[:, a, b] = out[:, b, a] = values
    return out
