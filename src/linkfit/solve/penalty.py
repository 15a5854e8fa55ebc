"""A quadratic penalty, which is also a Gaussian prior on the coefficients."""

from dataclasses import dataclass

from linkfit.arrays import Floats, Mask
from linkfit.design.gram import ArrowheadMatrix


@dataclass(frozen=True)
class Penalty:
    """The penalty is sum(precision * (coef - location) ** 2) / 2, on the centred coefficients."""

    precision: Floats
    location: Floats | float = 0.0

    def value_and_gradient(self, coef: Floats) -> tuple[float, Floats]:
        away = coef - self.location
        gradient = self.precision * away
        return float(gradient @ away) / 2, gradient

    def __matmul__(self, directions: Floats) -> Floats:
        """Multiply each column by the penalty's Hessian."""
        return self.precision[:, None] * directions

    def add_to(self, hessian: ArrowheadMatrix) -> None:
        hessian.add_to_diagonal(self.precision)

    @property
    def null_space(self) -> Mask:
        """Mark the coefficients that move at no cost. Only they can be aliased, or diverge."""
        return self.precision == 0
