"""Rows that alone decide a direction of the coefficients, such as the only row of a level.

Such a row has a leverage of 1 and no residual, so no sandwich sees the variance that it brings.
"""

from collections.abc import Callable

import numpy as np

from linkfit.arrays import Floats
from linkfit.solve import passes
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import Dataset, RowBlock
from linkfit.solve.factorize import cholesky
from linkfit.solve.leverage import ALONE, predictor_covariance, stacked
from linkfit.solve.problem import Problem

SAMPLE, SAMPLE_PER_COLUMN = 4000, 32
RowVariances = Callable[[RowBlock], Floats]


def halves_have_full_rank(problem: Problem, rows: Dataset, weigh: passes.Weigher) -> bool:
    """Try to prove cheaply that no row or cluster decides anything.

    That is so if two sets of rows, which share no cluster, each determine every coefficient.
    """
    sample = rows.sample(max(SAMPLE, SAMPLE_PER_COLUMN * problem.width))
    groups = np.arange(sample.n) if sample.clusters is None else sample.clusters
    for half in (groups % 2 == 0, groups % 2 == 1):
        if not half.any():
            return False
        if cholesky(passes.gram(sample.take(np.flatnonzero(half)), weigh), problem.free) is None:
            return False
    return True


def lone_curvatures(
    inverse: Covariance, variance: RowVariances | None, weigh: passes.Weigher, block: RowBlock
) -> passes.Weights:
    """Keep the part of each row's curvature that no other row shares.

    A model with one predictor gives its `variance`. With several, a row has a block of the hat
    matrix, whose high powers keep only the eigenvalues of 1.
    """
    weights, count = weigh(block), len(block.designs)
    if variance is not None:
        return {(0, 0): weights[0, 0] * (weights[0, 0] * variance(block) > 1 - ALONE)}
    curvature = stacked(weights, count)
    hats = curvature @ predictor_covariance(inverse, block)
    lone = np.abs(np.linalg.det(np.eye(count) - hats)) < ALONE
    curvature[~lone] = 0
    curvature[lone] = np.linalg.matrix_power(hats[lone], 2**12) @ curvature[lone]
    return {(a, b): curvature[:, a, b] for a in range(count) for b in range(a, count)}
