"""Passes that evaluate many coefficient vectors at once, each of which is a row of `coefs`.

Reading the rows costs most, so eight points cost little more than one.
"""

from functools import partial

import numpy as np

from linkfit.arrays import Floats
from linkfit.likelihoods.likelihood import Curvature, Derivatives, Likelihood
from linkfit.solve.dataset import Dataset, RowBlock

LARGE_RESULT = 2**18  # A pass that claims this many cells gets fewer chunks, with more work each.


def evaluate(rows: Dataset, likelihood: Likelihood, coefs: Floats) -> tuple[Floats, Floats]:
    """Return each point's total loss and score."""
    visit = partial(_evaluate, likelihood, coefs, rows.head.threads)
    total, scores = rows.sum(visit, size=max(coefs.size, LARGE_RESULT))
    return total, np.ascontiguousarray(scores.T)


def losses(rows: Dataset, likelihood: Likelihood, coefs: Floats) -> Floats:
    """Return each point's total loss."""
    return rows.sum(partial(_losses, likelihood, coefs))


def derivatives(
    likelihood: Likelihood, coefs: Floats, block: RowBlock, curvature: Curvature | None = None
) -> Derivatives:
    """Return the unweighted values on a block's rows, one point's after another's."""
    product = block.matmul(coefs.T)
    eta = np.ascontiguousarray(product, None if likelihood.allows_float32 else np.float64)
    for k, offset in enumerate(block.offsets):
        if offset is not None:
            eta[k] += offset
    y = np.concatenate([block.y] * len(coefs), dtype=eta.dtype)
    separated = None if block.separated is None else np.tile(block.separated, len(coefs))
    return likelihood.derivatives(y, eta.reshape(len(eta), -1), curvature, separated)


def _losses(likelihood: Likelihood, coefs: Floats, block: RowBlock) -> Floats:
    return block.total(derivatives(likelihood, coefs, block).loss.reshape(len(coefs), -1))


def _evaluate(
    likelihood: Likelihood, coefs: Floats, threads: int, block: RowBlock
) -> tuple[Floats, Floats]:
    found = derivatives(likelihood, coefs, block)
    scores = found.score[0] if len(found.score) == 1 else np.array(found.score)
    scores = block.weighted(scores.reshape(len(found.score), len(coefs), -1))
    total = block.total(found.loss.reshape(len(coefs), -1))
    return total.astype(np.float64), block.rmatmul(scores, threads)
