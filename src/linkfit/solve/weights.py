"""What multiplies each row of a block, as an array even where the block holds None."""

import numpy as np

from linkfit.arrays import Floats
from linkfit.solve.dataset import Dataset, RowBlock


def row_weights(block: RowBlock) -> Floats:
    """Return each row's whole weight, its copies and trials included."""
    return np.ones(len(block.y)) if block.weights is None else block.weights


def row_exposure(block: RowBlock) -> Floats:
    """Return the exposure that divides a summed response and multiplies its weight."""
    return np.ones(len(block.y)) if block.exposure is None else block.exposure


def copies(block: RowBlock) -> Floats:
    """Return how many rows each one stands for, which is its frequency weight."""
    return np.ones(len(block.y)) if block.freq is None else block.freq


def count_rows(rows: Dataset) -> float:
    """Count the rows, each as many times as its frequency weight."""
    return float(rows.bare().sum(lambda block: copies(block).sum()))


def row_trials(block: RowBlock) -> Floats:
    return np.ones(len(block.y)) if block.trials is None else block.trials


def log_jacobian(block: RowBlock) -> float:
    """Return what the log density of a sum lacks beside that of its mean per unit of exposure."""
    if block.exposure is None:
        return 0.0
    return float(np.log(block.exposure) * (block.y != 0) @ copies(block))


def own_weights(block: RowBlock) -> Floats:
    """Return the weight of one of a row's copies."""
    return row_weights(block) if block.freq is None else row_weights(block) / block.freq
