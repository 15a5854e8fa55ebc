"""What a Bayesian fit's draws say of each row. Such a fit has one predictor."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.design.block import Block
from linkfit.families.distributions.base import Distribution
from linkfit.inference.predictions.distribution import of_family
from linkfit.likelihoods.glm import GLM
from linkfit.models.fitted import Posterior
from linkfit.solve.dataset import Batch

_CELLS = 2**18  # draws x rows at a time


def in_pieces(batch: Batch, draws: int) -> Iterator[Batch]:
    """The batch, in runs of rows that are short enough to hold every draw."""
    size, n = max(_CELLS // draws, 1), len(batch.y)
    for start in range(0, max(n, 1), size):
        stop = min(start + size, n)
        rows = slice(start, stop)
        blocks = [
            Block(b.storage, b.dense[:, rows], b.entries and b.entries.between(start, stop))
            for b in batch.blocks
        ]
        offsets = [None if offset is None else offset[rows] for offset in batch.offsets]
        vectors = (batch.weights, batch.freq, batch.trials)
        weights, freq, trials = (None if v is None else v[rows] for v in vectors)
        place = slice(batch.rows.start + start, batch.rows.start + stop)
        yield Batch(blocks, batch.y[rows], offsets, weights, freq, trials, None, place)


def eta_draws(draws: Floats, batch: Batch) -> Floats:
    """(draw, row)"""
    eta, offset = batch.blocks[0].matmul(draws.T), batch.offsets[0]
    return eta if offset is None else eta + offset


def mean_draws(glm: GLM, eta: Floats) -> Floats:
    """The mean at predictors of any shape."""
    return glm.mean(eta[None])[0]


def means_in_pieces(glm: GLM, draws: Floats, batch: Batch) -> Iterator[Floats]:
    """(draw, row), for one run of rows after another."""
    return (mean_draws(glm, eta_draws(draws, piece)) for piece in in_pieces(batch, len(draws)))


def posterior_mean(glm: GLM, draws: Floats, batch: Batch) -> Floats:
    return np.concatenate([means.mean(axis=0) for means in means_in_pieces(glm, draws, batch)])


def picked(posterior: Posterior, which: Ints) -> Posterior:
    extras = {name: values[which] for name, values in posterior.extras.items()}
    return posterior._replace(draws=posterior.draws[which], extras=extras)


def thinned(posterior: Posterior, most: int = 1000) -> Posterior:
    """Enough draws to average distributions over, which is far less noisy than sampling them."""
    count = len(posterior.draws)
    return picked(posterior, np.linspace(0, count - 1, min(count, most)).astype(int))


def distributions(glm: GLM, posterior: Posterior, dispersion: float, batch: Batch) -> Distribution:
    """Of every row under the first draw, then under the second, and so on.

    The batch's weights are precisions.
    """
    mu = mean_draws(glm, eta_draws(posterior.draws, batch))
    count, n = mu.shape
    extras: dict[str, Any] = {k: np.repeat(v, n) for k, v in posterior.extras.items()}
    phi = extras.pop("dispersion", dispersion)
    if batch.weights is not None:
        phi = phi / np.tile(batch.weights, count)
    trials = None if batch.trials is None else np.tile(batch.trials, count)
    return replace(of_family(glm.family, mu.ravel(), phi, trials), **extras)
