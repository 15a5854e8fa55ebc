"""Passes that evaluate many coefficient vectors at once, each of which is a row of `coefs`.

Reading the rows costs most, so eight points cost little more than one.
"""

from functools import partial

import numpy as np

from linkfit.arrays import Floats
from linkfit.likelihoods.likelihood import Curvature, Derivatives, Likelihood
from linkfit.solve.dataset import Dataset, RowBlock
from linkfit.threads import in_order

TILE_CELLS = 2**16  # The predictors that are held at once should fit the second-level cache.
LEAST_TILE = 16  # With fewer points at once, reading the design would dominate the product.
TASK_CELLS = 2**21  # This many rows times points are worth handing to a thread.
LEAST_TASK = 128  # This many points repay the gathering of a block's columns.
LARGE_RESULT = 2**18  # A pass that claims this many cells gets fewer chunks, with more work each.


def evaluate(rows: Dataset, likelihood: Likelihood, coefs: Floats) -> tuple[Floats, Floats]:
    """Return each point's total loss and score."""
    visit = partial(_evaluate, likelihood, coefs, rows.head.threads)
    total, scores = rows.sum(visit, size=max(coefs.size, LARGE_RESULT))
    return total, np.ascontiguousarray(scores.T)


def losses(rows: Dataset, likelihood: Likelihood, coefs: Floats) -> Floats:
    """Return each point's total loss. Threads share out the points if there are many."""
    size = max(TASK_CELLS // rows.n, LEAST_TASK)
    tasks = [coefs[at : at + size] for at in range(0, len(coefs), size)]

    def run(task: Floats) -> Floats:
        return rows.sum(partial(_losses, likelihood, task), size=len(task))

    return np.concatenate(list(in_order(run, tasks, rows.head.threads if len(tasks) > 1 else 1)))


def derivatives(
    likelihood: Likelihood, coefs: Floats, block: RowBlock, curvature: Curvature | None = None
) -> Derivatives:
    """Return the unweighted values on a block's rows, one point's after another's."""
    eta = _predictors(coefs, block, None if likelihood.allows_float32 else np.float64)
    y = np.concatenate([block.y] * len(coefs), dtype=eta.dtype)
    separated = None if block.separated is None else np.tile(block.separated, len(coefs))
    return likelihood.derivatives(y, eta.reshape(len(eta), -1), curvature, separated)


def _predictors(coefs: Floats, block: RowBlock, dtype: type[np.float64] | None) -> Floats:
    """Return the linear predictors as (predictor, point, row)."""
    eta = np.ascontiguousarray(block.matmul(coefs.T), dtype)
    for k, offset in enumerate(block.offsets):
        if offset is not None:
            eta[k] += offset
    return eta


def _losses(likelihood: Likelihood, coefs: Floats, block: RowBlock) -> Floats:
    if block.separated is not None:
        return block.total(derivatives(likelihood, coefs, block).loss.reshape(len(coefs), -1))
    size = max(TILE_CELLS // len(block.y), LEAST_TILE)
    tiles = (
        _predictors(coefs[k : k + size], block, np.float64) for k in range(0, len(coefs), size)
    )
    return np.concatenate([likelihood.total_losses(block.y, eta, block.weights) for eta in tiles])


def _evaluate(
    likelihood: Likelihood, coefs: Floats, threads: int, block: RowBlock
) -> tuple[Floats, Floats]:
    found = derivatives(likelihood, coefs, block)
    scores = found.score[0] if len(found.score) == 1 else np.array(found.score)
    scores = block.weighted(scores.reshape(len(found.score), len(coefs), -1))
    total = block.total(found.loss.reshape(len(coefs), -1))
    return total.astype(np.float64), block.rmatmul(scores, threads)
