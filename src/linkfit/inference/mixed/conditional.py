"""How uncertain the random effects of each training row still are, given the data."""

from collections.abc import Callable
from functools import partial

import numpy as np

from linkfit.arrays import Floats
from linkfit.marginal.passes import row_covariances
from linkfit.marginal.structure import Structure
from linkfit.models.fitted import Fitted
from linkfit.solve.dataset import RowBlock


def row_variances(fitted: Fitted) -> Callable[[RowBlock], Floats]:
    """Return a function that gives the conditional variance of each row's first predictor."""
    random, factor = fitted.random, fitted.rows_for("check()").factor
    assert random is not None and factor is not None
    structure = random.structure
    covariance = structure.congruent(structure.selected_inverse(random.factored), factor.T)
    return partial(_of_block, structure, covariance)


def _of_block(structure: Structure, covariance: Floats, block: RowBlock) -> Floats:
    return np.maximum(row_covariances(structure, block, covariance)[0, 0], 0)
