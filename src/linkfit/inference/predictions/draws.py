"""What a Bayesian fit's draws say of each row. Such a fit has one predictor."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.families.distributions.base import Distribution
from linkfit.likelihoods.glm import GLM
from linkfit.solve.dataset import RowBlock
from linkfit.uncertainty.posterior import Posterior

_CELLS = 2**18  # draws x rows at a time


def in_pieces(block: RowBlock, draws: int) -> Iterator[RowBlock]:
    """Split a block into runs of rows that are short enough to hold every draw."""
    size, n = max(_CELLS // draws, 1), len(block.y)
    for start in range(0, max(n, 1), size):
        stop = min(start + size, n)
        rows = slice(start, stop)
        blocks = [design.between(start, stop) for design in block.designs]
        offsets = [None if offset is None else offset[rows] for offset in block.offsets]
        vectors = (block.weights, block.freq, block.trials)
        weights, freq, trials = (None if v is None else v[rows] for v in vectors)
        place = slice(block.rows.start + start, block.rows.start + stop)
        yield RowBlock(blocks, block.y[rows], offsets, weights, freq, trials, None, place)


def eta_draws(draws: Floats, block: RowBlock) -> Floats:
    """Return the linear predictor, by draw and row."""
    eta, offset = block.designs[0].matmul(draws.T), block.offsets[0]
    return eta if offset is None else eta + offset


def mean_draws(glm: GLM, eta: Floats) -> Floats:
    """Return the mean at linear predictors of any shape."""
    return glm.mean(eta[None])[0]


def means_in_pieces(glm: GLM, draws: Floats, block: RowBlock) -> Iterator[Floats]:
    """Yield the means by draw and row, for one run of rows after another."""
    return (mean_draws(glm, eta_draws(draws, piece)) for piece in in_pieces(block, len(draws)))


def posterior_mean(glm: GLM, draws: Floats, block: RowBlock) -> Floats:
    return np.concatenate([means.mean(axis=0) for means in means_in_pieces(glm, draws, block)])


def distributions(
    glm: GLM, posterior: Posterior, dispersion: float, block: RowBlock
) -> Distribution:
    """Return every row's distribution under the first draw, then under the second, and so on.

    The block's weights are precisions.
    """
    mu = mean_draws(glm, eta_draws(posterior.draws, block))
    count, n = mu.shape
    extras: dict[str, Any] = {k: np.repeat(v, n) for k, v in posterior.extras.items()}
    phi = extras.pop("dispersion", dispersion)
    if block.weights is not None:
        phi = phi / np.tile(block.weights, count)
    trials = 1.0 if block.trials is None else np.tile(block.trials, count)
    return replace(glm.family.distribution(*np.broadcast_arrays(mu.ravel(), phi, trials)), **extras)
