"""Preconditioned conjugate residuals, for many right sides at once.

Unlike conjugate gradients, they stay stable on a singular matrix where rounding leaves a right side
slightly outside its range.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.design.absorbed.tables import as_table


class Preconditioner(NamedTuple):
    solve: Callable[[Floats], Floats]
    flat: float  # A residual whose curvature is this small beside its own is only rounding.


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->j", first, second)


class ConjugateResiduals:
    """Each column is a system of its own. The `residual` is updated in place."""

    def __init__(
        self, multiply: Callable[[Floats], Floats], preconditioner: Preconditioner, residual: Floats
    ) -> None:
        self.multiply, self.preconditioner, self.residual = multiply, preconditioner, residual
        self.scaled = as_table(preconditioner.solve(residual))
        self.solution, self.direction, self.image = np.zeros((3, *residual.shape))
        self.sizes = _dots(residual, self.scaled)  # the residuals' squared, preconditioned lengths
        self.curvatures = np.full(residual.shape[1], np.inf)
        self.steepness = self.curvatures  # how many times `flat` the last curvatures were

    def step(self, active: Mask) -> Mask:
        """Improve the active columns, and say which of them could be improved."""
        product = self.multiply(self.scaled)
        curvatures = _dots(self.scaled, product)
        self.steepness = curvatures / (self.preconditioner.flat * self.sizes)
        if (self.steepness[active] < -1e3).any():  # The matrix is indefinite.
            self.solution *= np.nan
            return np.zeros_like(active)
        active = active & (self.steepness > 1)
        kept = np.where(active, curvatures / self.curvatures, 0.0)
        self.curvatures = np.where(active, curvatures, np.inf)
        self.direction = self.scaled + kept * self.direction
        self.image = product + kept * self.image
        change = self.preconditioner.solve(self.image)
        length = np.where(active, curvatures / _dots(self.image, change), 0.0)
        self.solution += length * self.direction
        self.residual -= length * self.image
        self.scaled -= length * change
        self.sizes = _dots(self.residual, self.scaled)
        return active
