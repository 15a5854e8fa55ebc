"""What multiplies each row of a batch, as an array even where the batch holds None."""

import numpy as np

from linkfit.arrays import Floats
from linkfit.solve.dataset import Batch


def row_weights(batch: Batch) -> Floats:
    """All that multiplies a row, its copies and trials included."""
    return np.ones(len(batch.y)) if batch.weights is None else batch.weights


def row_exposure(batch: Batch) -> Floats:
    """The exposure that divides the response and multiplies the weight, if it is a sum."""
    return np.ones(len(batch.y)) if batch.exposure is None else batch.exposure


def copies(batch: Batch) -> Floats:
    """How many rows each one stands for."""
    return np.ones(len(batch.y)) if batch.freq is None else batch.freq


def row_trials(batch: Batch) -> Floats:
    return np.ones(len(batch.y)) if batch.trials is None else batch.trials


def own_weights(batch: Batch) -> Floats:
    """The weight of one of a row's copies."""
    return row_weights(batch) if batch.freq is None else row_weights(batch) / batch.freq
