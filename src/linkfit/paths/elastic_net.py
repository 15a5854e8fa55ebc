"""The elastic-net penalty, and the optimality (KKT) conditions that it sets."""

from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints


class ElasticNet(NamedTuple):
    """The penalty is sum(l1 * abs(coef) + l2 * coef**2 / 2), with weights for each coefficient."""

    l1: Floats
    l2: Floats

    def times(self, lam: float) -> "ElasticNet":
        return ElasticNet(self.l1 * lam, self.l2 * lam)

    def take(self, columns: Ints) -> "ElasticNet":
        return ElasticNet(self.l1[columns], self.l2[columns])

    def change(self, before: Floats, after: Floats) -> float:
        """Return the rise in the penalty, without the cancellation of taking two totals."""
        ridge = (self.l2 * (after + before)) @ (after - before) / 2
        return float(self.l1 @ (np.abs(after) - np.abs(before)) + ridge)

    def kkt_residual(self, coef: Floats, score: Floats) -> Floats:
        """Return the part of the score that the penalty does not balance, zero at the optimum."""
        # The l1 part balances all that it can at zero, and elsewhere has the coefficient's sign.
        balanced = np.minimum(np.maximum(score + coef * 1e300, -self.l1), self.l1)
        return score - balanced - self.l2 * coef
