"""The log posterior density of a generalised linear model, up to a constant."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.families.family import Family
from linkfit.likelihoods.glm import GLM
from linkfit.mcmc.losses import (
    AncillaryParameter,
    PowerParameter,
    Squares,
    ThetaParameter,
    loss_and_slope,
    losses,
)
from linkfit.mcmc.priors import Priors
from linkfit.mcmc.tabulated import Tabulated
from linkfit.solve.centring import Centring
from linkfit.solve.dataset import RowBlock
from linkfit.solve.problem import Problem

_STEP = 1e-4
_FEW_ROWS, _MOST_SQUARES = 2000, 400  # outside these, visiting the rows is as fast
_LARGEST_SHAPE = 40.0  # of |s|; the priors leave next to nothing beyond


@dataclass(frozen=True)
class Density:
    """A point is the coefficients that the priors are on, then the extras.

    The extras are the log dispersion, if the family has one, and then the shape's s. The
    log-likelihood is -loss / dispersion plus a remainder in which the coefficients have no part.
    """

    problem: Problem
    priors: Priors
    centring: Centring  # its "raw" coefficients are the ones that the priors are on
    shape: AncillaryParameter | None
    spread_prior: Priors  # of the dispersion's square root, or of 1 / theta's; cut off at zero
    squares: Squares | None = None

    @cached_property
    def glm(self) -> GLM:
        assert isinstance(self.problem.likelihood, GLM)
        return self.problem.likelihood

    @cached_property
    def dispersed(self) -> bool:
        return self.glm.family.estimates_dispersion

    @cached_property
    def width(self) -> int:
        return self.problem.width

    @cached_property
    def n_extras(self) -> int:
        return self.dispersed + (self.shape is not None)

    def __call__(self, points: Floats) -> Floats:
        """At each row of `points`; minus infinity where the model is not defined."""
        coefs, extras = points[:, : self.width], points[:, self.width :]
        out = self.given_losses(self.losses(points), extras) + self.priors.log_density(coefs)
        return np.where(np.isfinite(out), out, -np.inf)

    def losses(self, points: Floats) -> Floats:
        working = self._working(points.T).T
        if self.squares is not None:
            return self.squares.at(working)
        return losses(self.problem.rows, self.glm, self.shape, working)

    def near(self, point: Floats, root: Floats) -> "Density":
        """The same density, made faster where its mode and covariance allow."""
        if not self.glm.quadratic or self.width > _MOST_SQUARES or self.problem.rows.n < _FEW_ROWS:
            return self
        directions = self._working(root[:, : self.width])
        return replace(self, squares=Squares.of(self.problem, self._working(point), directions))

    def given_losses(self, loss: Floats, extras: Floats) -> Floats:
        """All of the log density but the coefficients' prior."""
        scaled = loss * np.exp(-extras[:, 0]) if self.dispersed else loss
        return self._remainder(extras) - scaled if self.n_extras else -scaled

    def with_gradient(self, point: Floats) -> tuple[float, Floats]:
        """At one point. The constant that is left out need not be the one of `__call__`."""
        width, coef = self.width, point[: self.width]
        visit = partial(loss_and_slope, self.glm, self.shape, self._working(point))
        sums = self.problem.rows.sum(visit) * -(np.exp(-point[width]) if self.dispersed else 1.0)
        value, gradient = sums[0] + self.priors.log_density(coef), np.zeros(len(point))
        intercept_columns = sums[1:][self._anchored].sum()
        gradient[:width] = sums[1 : width + 1] + intercept_columns * self.centring.centres[0]
        gradient[:width] += self.priors.slope(coef)
        if count := self.n_extras:
            near = self._remainder(point[width:] + self._stencil)
            value += near[0]
            gradient[width:] = (near[1 : count + 1] - near[count + 1 :]) / (2 * _STEP)
            gradient[width] -= sums[0] if self.dispersed else 0.0
            gradient[-1] += sums[-1] if self.shape else 0.0
        return float(value), gradient

    def extras(self, points: Floats) -> dict[str, Floats]:
        """The extras of each row of `points`, by name, as users know them."""
        found = {"dispersion": np.exp(points[:, self.width])} if self.dispersed else {}
        return found | ({self.shape.name: self.shape.value(points[:, -1])} if self.shape else {})

    def family_at(self, extras: Floats) -> Family:
        if self.shape is None:
            return self.glm.family
        return self.shape.family(float(self.shape.value(extras[-1])))

    @cached_property
    def _anchored(self) -> list[int]:
        return self.centring.intercept_columns

    @cached_property
    def _stencil(self) -> Floats:
        steps = _STEP * np.eye(self.n_extras)
        return np.vstack([np.zeros(self.n_extras), steps, -steps])

    def _working(self, points: Floats) -> Floats:
        """What the loss takes, of a point or of each column."""
        working = self.centring.to_centred(points[: self.width])
        return working if self.shape is None else np.concatenate([working, points[-1:]])

    @cached_property
    def _remainder(self) -> Tabulated:
        return Tabulated(self._exact_remainder)

    def _exact_remainder(self, extras: Floats) -> float:
        """With the extras' prior. For a Tweedie it costs a series on every row."""
        if self.shape is not None and not abs(extras[-1]) < _LARGEST_SHAPE:
            return -np.inf
        log_spread = -extras[0] / 2 if isinstance(self.shape, ThetaParameter) else extras[0] / 2
        prior = self.spread_prior.log_density(np.exp([log_spread])) + log_spread
        if isinstance(self.shape, PowerParameter):  # uniform
            prior += special.log_expit(extras[-1]) + special.log_expit(-extras[-1])
        dispersion = np.exp(extras[0]) if self.dispersed else 1.0
        visit = partial(_saturated, self.family_at(extras), dispersion, self.shape, extras[-1])
        return float(prior + self.problem.rows.bare().sum(visit))


def _saturated(
    family: Family, dispersion: float, shape: AncillaryParameter | None, s: Floats, block: RowBlock
) -> float:
    """The log-likelihood at mu = y, and the loss there."""
    y, weights = block.y, block.weighted(np.ones(len(block.y)))
    freq = 1.0 if block.freq is None else block.freq
    total = (family.saturated_loglik(y, weights / freq, dispersion) * freq).sum()
    if shape is not None:
        total += block.total(np.where(y > 0, shape.loss(y, np.log(y), s), 0.0)) / dispersion
    return float(total)
