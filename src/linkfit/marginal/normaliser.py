"""The part of a log-likelihood that no coefficient changes, in its auxiliary parameters."""

from functools import partial

import numpy as np

from linkfit.arrays import Floats
from linkfit.likelihoods.likelihood import DispersionModel
from linkfit.marginal.laplace import TaylorExpansion
from linkfit.solve.dataset import Dataset, RowBlock
from linkfit.solve.weights import copies, own_weights

_STENCIL = 2e-3  # At this step, a five-point difference has ten digits or more.


def expanded_normaliser(family: DispersionModel, rows: Dataset, coef: Floats) -> TaylorExpansion:
    """Differentiate the log normalizer numerically, since a user's family has only its value."""
    count = family.n_auxiliary
    # The last axis, if there are two parameters, is their diagonal.
    axes = _STENCIL * np.vstack([np.eye(count), np.ones((count - 1, count))])
    steps = [0 * axes[0], *(k * axis for axis in axes for k in (-2, -1, 1, 2))]
    # The coefficients end with the dispersion, and a family's auxiliary parameters begin with it.
    points = (coef[-count:] + np.array(steps))[:, ::-1]
    middle, *rest = -rows.sum(partial(_log_normalizers, family, points))
    sides = np.reshape(rest, (-1, 4)) - middle
    gradient, hessian = np.zeros(len(coef)), np.zeros((len(coef), len(coef)))
    gradient[-count:] = sides[:count] @ [1, -8, 8, -1] / (12 * _STENCIL)
    bends = sides @ [-1, 16, 16, -1] / (12 * _STENCIL**2)
    hessian[-count:, -count:] = (bends[-1] - bends[:count].sum()) / 2
    np.fill_diagonal(hessian[-count:, -count:], bends[:count])
    return TaylorExpansion(middle, gradient, hessian)


def _log_normalizers(family: DispersionModel, points: Floats, block: RowBlock) -> Floats:
    weights, repeats = own_weights(block), copies(block)
    return np.array([family.log_normalizer(block.y, weights, at) @ repeats for at in points])
