"""This module evaluates the log posterior density of a dispersion model, up to a constant."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.likelihoods.likelihood import DispersionModel
from linkfit.mcmc.interpolation import PiecewiseChebyshev
from linkfit.mcmc.priors import Priors
from linkfit.solve import many, passes
from linkfit.solve.centring import Centring
from linkfit.solve.dataset import RowBlock
from linkfit.solve.problem import Problem
from linkfit.solve.weights import copies, own_weights

# Expanding a least-squares loss makes a fit of 3,000 x 10 2.3 times as fast. At 500 x 50 it gains
# under 1.2 times, and with many columns it costs as much as a pass.
QUADRATIC_LEAST_ROWS, QUADRATIC_MOST_WIDTH = 2000, 400
LARGEST_ANCILLARY = 40.0  # The priors leave next to no mass beyond this log or logit.
_STEP = 1e-4  # Central differences in the auxiliary parameters take this step.


class QuadraticLoss(NamedTuple):
    """A least-squares loss equals its second-order expansion, so later calls need no rows.

    Nothing cancels if the `centre` is near the optimum and the `directions` whiten the Hessian.
    """

    centre: Floats
    directions: Floats
    loss: float
    score: Floats
    hessian: Floats

    @staticmethod
    def of(problem: Problem, centre: Floats, directions: Floats) -> "QuadraticLoss":
        sums, weigh = problem.evaluate(centre), problem.curvatures(centre, "expected")
        _, hessian = passes.project(problem.rows, weigh, directions)
        return QuadraticLoss(centre, directions, sums.loss, sums.score @ directions, hessian)

    def __call__(self, coefs: Floats) -> Floats:
        """Return the loss at each row of `coefs`."""
        z = np.linalg.solve(self.directions, (coefs - self.centre).T).T
        return self.loss + ((z @ self.hessian / 2 - self.score) * z).sum(1)


@dataclass(frozen=True)
class Density:
    """A point holds the coefficients that the priors are on, then the auxiliary parameters."""

    model: DispersionModel
    problem: Problem  # Its coefficients are the regression's alone.
    joint: Problem  # This has the model's kernel, and any ancillary parameter as a last intercept.
    priors: Priors
    centring: Centring  # Its raw coefficients are the ones that the priors are on.
    spread_prior: Priors  # It is cut off at zero.
    quadratic: QuadraticLoss | None = None

    @property
    def width(self) -> int:
        return self.problem.width

    @property
    def bounded(self) -> bool:
        """Tell whether the link can leave the family's range, so that the support has an edge."""
        return self.model.kernel.bounded

    def __call__(self, points: Floats) -> Floats:
        """Evaluate each row of `points`. Outside the support the result is minus infinity."""
        coefs, auxiliary = points[:, : self.width], points[:, self.width :]
        out = self.given_losses(self.losses(points), auxiliary) + self.priors.log_density(coefs)
        return np.where(np.isfinite(out), out, -np.inf)

    def losses(self, points: Floats) -> Floats:
        coefs = self._joint_coefs(points.T).T
        if self.quadratic is not None:
            return self.quadratic(coefs)
        return many.losses(self.joint.rows, self.joint.likelihood, coefs)

    def given_losses(self, losses: Floats, auxiliary: Floats) -> Floats:
        """Return the log density without the coefficients' prior, from the kernel's losses."""
        scaled = losses / self.model.dispersion(auxiliary)
        return self._auxiliary_term(auxiliary) - scaled if self.model.n_auxiliary else -scaled

    def expanded_at(self, point: Floats, root: Floats) -> "Density":
        """Replace a least-squares loss by its expansion about a mode with this covariance root."""
        pays = self.joint.rows.n >= QUADRATIC_LEAST_ROWS and self.width <= QUADRATIC_MOST_WIDTH
        if not (self.joint.likelihood.quadratic and pays):
            return self
        centre, directions = self._joint_coefs(point), self._joint_coefs(root[:, : self.width])
        return replace(self, quadratic=QuadraticLoss.of(self.joint, centre, directions))

    def with_gradient(self, point: Floats) -> tuple[float, Floats]:
        """Return the log density at one point, and its gradient."""
        width, count = self.width, self.model.n_auxiliary
        coef, auxiliary = point[:width], point[width:]
        sums = self.joint.evaluate(self._joint_coefs(point))
        score, gradient = sums.score / self.model.dispersion(auxiliary), np.zeros(len(point))
        through_intercept = score[self._intercept_columns].sum() * self.centring.centres[0]
        gradient[:width] = score[:width] + through_intercept + self.priors.slope(coef)
        value = -sums.loss
        if count:
            value, *near = self._auxiliary_term(auxiliary + self._stencil)
            gradient[width:] = np.subtract(near[:count], near[count:]) / (2 * _STEP)
            scaled_loss = float(sums.loss / self.model.dispersion(auxiliary))
            value -= scaled_loss
            gradient[width] += scaled_loss if self.model.dispersed else 0.0
            gradient[-1] += score[-1] if self.model.ancillary else 0.0
        return float(value + self.priors.log_density(coef)), gradient

    def named_auxiliary(self, points: Floats) -> dict[str, Floats]:
        """Return the auxiliary parameters of each row of `points`, as users know them."""
        return self.model.named(points[:, self.width :])

    def _joint_coefs(self, points: Floats) -> Floats:
        """Convert a point, or each column of `points`, to the joint problem's coefficients."""
        centred = self.centring.to_centred(points[: self.width])
        return np.concatenate([centred, points[-1:]]) if self.model.ancillary else centred

    @cached_property
    def _intercept_columns(self) -> list[int]:
        return self.centring.intercept_columns

    @cached_property
    def _stencil(self) -> Floats:
        steps = _STEP * np.eye(self.model.n_auxiliary)
        return np.vstack([np.zeros(len(steps)), steps, -steps])

    @cached_property
    def _auxiliary_term(self) -> PiecewiseChebyshev:
        return PiecewiseChebyshev(self._exact_auxiliary_term)

    def _exact_auxiliary_term(self, auxiliary: Floats) -> float:
        """Add the log normalizer, which costs a pass, to the auxiliary parameters' log prior."""
        if self.model.ancillary and not abs(auxiliary[-1]) < LARGEST_ANCILLARY:
            return -np.inf
        spread, log_jacobian = self.model.spread(auxiliary)
        normalizer = self.problem.rows.bare().sum(partial(_log_normalizer, self.model, auxiliary))
        return float(normalizer + self.spread_prior.log_density(spread) + log_jacobian)


def _log_normalizer(model: DispersionModel, auxiliary: Floats, block: RowBlock) -> float:
    return float(model.log_normalizer(block.y, own_weights(block), auxiliary) @ copies(block))
