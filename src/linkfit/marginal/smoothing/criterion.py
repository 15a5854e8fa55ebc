"""The REML criterion of a working model, with its derivatives.

The parameters are the auxiliary ones, a t for each penalty, and then any variance parameters. A
penalty is multiplied by 1 / sinh(t)^2. So t acts as a log where a curve is free, and a straight
line is an ordinary optimum at t = 0.
"""

from functools import cached_property
from typing import Self

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.gram import ArrowheadMatrix
from linkfit.marginal.criterion import MixedPoint
from linkfit.marginal.search import SearchPoint
from linkfit.marginal.smoothing.working import Smoothing, Spread, WorkingModel
from linkfit.solve.covariance import Covariance
from linkfit.solve.factorize import cholesky

STRAIGHT = 1e-5  # At this t a curve has 1e-10 df, and its derivatives still have six digits.
# This is the squared length of a last step, of coefficients or of parameters, in standard
# errors per row. The step is still taken, and the weights are then out by about 3e-5.
_LAST_STEP = 1e-9
_LEAST_DRIFT = 0.01  # A drift's squared length may be below this by chance, so it counts as this.
_RADIUS = 2.0


class WorkingPoint(SearchPoint):
    """The criterion at some parameters, with the coefficients at the working model's optimum."""

    is_exact = True

    def __init__(self, smoothing: Smoothing, model: WorkingModel, params: Floats) -> None:
        self.smoothing, self.model, self.params = smoothing, model, params
        first, penalised = smoothing.n_auxiliary, smoothing.penalised
        self.own = slice(first, first + len(smoothing.penalties))  # the penalties' parameters
        self.t = np.copysign(np.maximum(np.abs(params[self.own]), STRAIGHT), params[self.own])
        self.dispersion = 1.0 if smoothing.normaliser is None else float(np.exp(params[first - 1]))
        self.parts = smoothing.diagonals / np.sinh(self.t)[:, None] ** 2  # (penalty, coefficient)
        self.width = smoothing.problem.width
        self.precision = np.zeros(self.width)
        self.precision[penalised] = self.parts.sum(axis=0)
        self.is_valid = False
        if (hessian := self._reduced()) is None:
            return
        hessian.add_to_diagonal(self.precision)
        factored = determinant = cholesky(hessian, smoothing.integrated, np.inf)
        if smoothing.profiles_mixture:
            determinant = cholesky(hessian, smoothing.in_determinant, np.inf)
        if factored is not None and determinant is not None:
            self.is_valid, self.of_coef, self.determinant = True, factored, determinant

    def _reduced(self) -> ArrowheadMatrix | None:
        """Return a copy of the coefficients' Hessian, once any random effects are eliminated."""
        return self.model.hessian * 1.0

    def moved(self, step: Floats, tolerance: float = 0.0) -> Self:
        return type(self)(self.smoothing, self.model, self.params + step)

    def on(self, model: WorkingModel) -> Self:
        """Take the same parameters to another working model."""
        return type(self)(self.smoothing, model, self.params)

    def with_drift(self) -> Self:
        """Make the gradient exact, which takes a pass unless the last drift is still good."""
        model = self.model
        if self.smoothing.problem.likelihood.quadratic or self._drift_error <= self.tolerance:
            return self
        drift = self.smoothing.drift(model.position, self.inverse, self.spread)
        return self.on(model._replace(drift=drift, drift_at=(model.position, self.params)))

    @property
    def tolerance(self) -> float:
        """The squared length of a step, in standard errors, that ends the search."""
        return _LAST_STEP * self.smoothing.problem.rows.n

    @property
    def _drift_error(self) -> float:
        """Estimate the squared length of the drift's change since it was computed.

        Its relative change is that of the weights and the penalties. At worst one row bears a
        whole step, and then its weight changes by about the step's length in standard errors.
        """
        if (model := self.model).drift_at is None:
            return np.inf
        change, step = model.position - model.drift_at[0], self.params - model.drift_at[1]
        relative = abs(change @ self.times(change)) / self.dispersion + 4 * step @ step
        size = float(self.adjoint @ self.scaled(model.drift)) * self.dispersion
        return float(relative * max(size, _LEAST_DRIFT))

    # These treat any random effects as spherical ones, after the coefficients.

    def solve(self, right: Floats) -> Floats:
        return self.of_coef.solve(right)

    def unscaled(self, spherical: Floats) -> Floats:
        """Turn spherical effects into those of a position."""
        return spherical

    def scaled(self, score: Floats) -> Floats:
        """Turn a position's score into that of the spherical effects."""
        return score

    def times(self, change: Floats) -> Floats:
        """Multiply a change of position by the Hessian of the loss."""
        hessian = self.model.hessian
        return hessian @ change if len(hessian.eliminated_diagonal) else hessian.body @ change

    def penalty(self, position: Floats) -> float:
        return float(self.precision @ position[: self.width] ** 2) / 2

    @property
    def spread(self) -> Spread | None:
        return None

    @cached_property
    def inverse(self) -> Covariance:
        return self.determinant.inverse()

    @cached_property
    def optimum(self) -> Floats:
        """The working model's best position, with spherical effects."""
        model, width, count = self.model, self.width, self.smoothing.has_ancillary
        origin, right = model.position.copy(), model.score
        if count or len(origin) > width:
            origin[width - count : width], origin[width:] = self.params[:count], 0
            right = self.scaled(right - self.times(origin - model.position))
        prior = np.zeros(len(origin))
        prior[:width] = self.precision * origin[:width]
        return origin + self.solve(right - prior)

    @cached_property
    def position(self) -> Floats:
        return self.unscaled(self.optimum)

    @cached_property
    def step(self) -> Floats:
        """Newton's step, from where the model was made."""
        return self.position - self.model.position

    @cached_property
    def _score_fall(self) -> Floats:
        return self.times(self.step)

    @property
    def distance(self) -> float:
        """The squared length of the step, in standard errors."""
        return abs(float(self.step @ self._score_fall)) / self.dispersion

    @cached_property
    def loss(self) -> float:
        return self.model.loss + float(self.step @ (self._score_fall / 2 - self.model.score))

    @cached_property
    def penalised_loss(self) -> float:
        effects = self.optimum[self.width :]
        return self.loss + WorkingPoint.penalty(self, self.optimum) + float(effects @ effects) / 2

    @property
    def logdet(self) -> float:
        return self.determinant.logdet() - np.log(self.precision[self.smoothing.penalised]).sum()

    @cached_property
    def value(self) -> float:
        if not self.is_valid or not self.penalised_loss > self._least_loss:
            return np.inf
        model = self.model
        away = self.params[: self.own.start] - model.auxiliary
        value, slope, bend = model.normaliser
        value += float(away @ (slope + bend @ away / 2) + model.drift @ self.step)
        flat = self.smoothing.unpenalised * np.log(self.dispersion)
        return float(self.penalised_loss / self.dispersion + (self.logdet - flat) / 2 + value)

    @property
    def _least_loss(self) -> float:
        """Where the dispersion is free, a loss below zero would draw it to zero."""
        is_deviance = self.smoothing.problem.likelihood.is_deviance
        return 0.0 if is_deviance and self.smoothing.normaliser is not None else -np.inf

    @cached_property
    def noise(self) -> float:
        """Nearly collinear columns cost the log determinant as many digits as they inflate."""
        inflation = float(self.of_coef.variances() @ self.model.hessian.diagonal())
        return super().noise + 1e-15 * (abs(self.model.loss) / self.dispersion + inflation)

    @cached_property
    def adjoint(self) -> Floats:
        """The inverse Hessian times the drift, which carries the drift into every gradient."""
        drift = self.model.drift
        return self.solve(self.scaled(drift)) if drift.any() else drift

    @cached_property
    def covariance(self) -> Floats:
        """That of the penalised coefficients, at a dispersion of one."""
        root = self.inverse.root[self.smoothing.penalised]
        return root @ root.T

    @cached_property
    def _log_gradient(self) -> Floats:
        """The gradient in the log of each smoothing parameter."""
        penalised = self.smoothing.penalised
        coef, prior = self.optimum[penalised], 1 / self.precision[penalised]
        fit = coef * (coef / (2 * self.dispersion) - self.adjoint[penalised])
        return self.parts @ (fit + (self.covariance.diagonal() - prior) / 2)

    @cached_property
    def log_slopes(self) -> Floats:
        """The derivative of each log smoothing parameter in its t."""
        return -2 / np.tanh(self.t)

    @cached_property
    def _ancillary_column(self) -> Floats:
        """The ancillary parameter's column of the loss's Hessian."""
        return self.times(1.0 * (np.arange(len(self.position)) == self.width - 1))

    @cached_property
    def gradient(self) -> Floats:
        if not np.isfinite(self.value):
            return np.full(len(self.params), np.nan)
        model, first, last = self.model, self.own.start, self.width - 1
        out = np.zeros(len(self.params))
        out[self.own] = self._log_gradient * self.log_slopes
        if first:
            _, slope, bend = model.normaliser
            out[:first] = slope + bend @ (self.params[:first] - model.auxiliary)
        if self.smoothing.has_ancillary:
            out[0] += self._ancillary_slope + model.drift[last]
            out[0] -= self.adjoint @ self.scaled(self._ancillary_column)
        if self.smoothing.normaliser is not None:
            out[first - 1] -= self.penalised_loss / self.dispersion + self.smoothing.unpenalised / 2
        return out

    @property
    def _ancillary_slope(self) -> float:
        return float((self._score_fall - self.model.score)[self.width - 1]) / self.dispersion

    @cached_property
    def curvature(self) -> Floats:
        parts, penalised, first = self.parts, self.smoothing.penalised, self.own.start
        coef, shares = self.optimum[penalised], parts / self.precision[penalised]
        pulls, covariance, slopes = parts * coef, self.covariance, self.log_slopes
        of_logs = (shares @ shares.T - parts @ covariance**2 @ parts.T) / 2
        of_logs += np.diag(self._log_gradient) - pulls @ covariance @ pulls.T / self.dispersion
        drifts = parts * self.adjoint[penalised] @ covariance @ pulls.T
        of_logs += drifts + drifts.T
        out = np.zeros((len(self.params),) * 2)
        out[self.own, self.own] = of_logs * slopes * slopes[:, None]
        out[self.own, self.own] += np.diag(2 * self._log_gradient / np.sinh(self.t) ** 2)
        out[:first, :first] = self.model.normaliser.hessian
        fall = np.zeros(len(out))  # the gradient of the penalised loss over the dispersion
        fall[self.own] = pulls @ coef * slopes / (2 * self.dispersion)
        if self.smoothing.has_ancillary:
            column = self.scaled(self._ancillary_column)
            follow, fall[0] = self.solve(column), self._ancillary_slope
            out[0, 0] += (column[self.width - 1] - column @ follow) / self.dispersion
            across = -(pulls @ follow[penalised]) * slopes / self.dispersion
            out[0, self.own] = out[self.own, 0] = across
        if self.smoothing.normaliser is not None:
            out[first - 1] -= fall
            out[:, first - 1] -= fall
            out[first - 1, first - 1] += self.penalised_loss / self.dispersion
        return out

    @property
    def radius(self) -> Floats:
        return np.full(len(self.params), _RADIUS)

    def position_slopes(self) -> Floats:
        """Return how the optimum moves with each parameter that sets a prior, as rows."""
        rights = np.zeros((len(self.params), len(self.optimum)))
        pulls = self.parts * self.optimum[self.smoothing.penalised] * self.log_slopes[:, None]
        rights[self.own, self.smoothing.penalised] = -pulls
        return np.array([self.solve(right) for right in self._with_variance_rows(rights)])

    def _with_variance_rows(self, rights: Floats) -> Floats:
        return rights


class MixedWorkingPoint(WorkingPoint, MixedPoint):
    """The same with random effects, whose factor is relative to the root of the dispersion."""

    is_exact = False

    def _reduced(self) -> ArrowheadMatrix | None:
        smoothing, model = self.smoothing, self.model
        assert smoothing.structure is not None and smoothing.parameters is not None
        self.structure, self.parameters = smoothing.structure, smoothing.parameters
        self.factor = self.parameters.factor(self.theta)
        self.gram = self.structure.congruent(model.gram, self.factor)
        if (factored := self.structure.factorize(self.gram)) is None:
            return None
        border = self.structure.times(self.factor.T, model.border)
        self.factored, self.solved = factored, factored.solve(border)
        return ArrowheadMatrix(
            model.hessian.dense() - border.T @ self.solved, slice(0, 0), np.zeros(0)
        )

    def solve(self, right: Floats) -> Floats:
        of_coef, of_effects = np.split(right, [self.width])
        coef = self.of_coef.solve(of_coef - of_effects @ self.solved)
        return np.append(coef, self.factored.solve(of_effects) - self.solved @ coef)

    def _times_effects(self, small: Floats, vector: Floats) -> Floats:
        return np.append(vector[: self.width], self.structure.times(small, vector[self.width :]))

    def unscaled(self, spherical: Floats) -> Floats:
        return self._times_effects(self.factor, spherical)

    def scaled(self, score: Floats) -> Floats:
        return self._times_effects(self.factor.T, score)

    def times(self, change: Floats) -> Floats:
        (coef, effects), model = np.split(change, [self.width]), self.model
        own = self.structure.product(model.gram, effects[:, None])[:, 0] + model.border @ coef
        return np.append(super().times(coef) + effects @ model.border, own)

    def penalty(self, position: Floats) -> float:
        inverse = np.linalg.inv(self.factor).astype(float)
        effects = self.structure.times(inverse, position[self.width :])
        return super().penalty(position) + float(effects @ effects) / 2

    @cached_property
    def whitened(self) -> Floats:
        return self.solved @ self.inverse.root

    @property
    def spread(self) -> Spread:
        conditional = self.structure.congruent(self.selected_inverse, self.factor.T)
        return Spread(self.structure.times(-self.factor, self.whitened), conditional)

    @property
    def logdet(self) -> float:
        return super().logdet + self.factored.logdet()

    @cached_property
    def modes(self) -> Floats:
        return self.optimum[self.width :] / np.sqrt(self.dispersion)

    @property
    def regression(self) -> Floats:
        return self.solved / np.sqrt(self.dispersion)

    @cached_property
    def shares(self) -> Floats:
        """The data's share in the random effects, whose trace is their degrees of freedom."""
        return self.logdet_gradient - self.structure.outer_sums(self.whitened, self.whitened)

    @cached_property
    def relative_gradient(self) -> Floats:
        mixed = self.structure.outer_sums(self.adjoint[self.width :], self.optimum[self.width :])
        return self.shares - self.squares + mixed + mixed.T

    @cached_property
    def gradient(self) -> Floats:
        out = super().gradient
        if np.isfinite(self.value):
            out[self.own.stop :] = self.theta_gradient
        return out

    @cached_property
    def curvature(self) -> Floats:
        out, last = super().curvature, slice(self.own.stop, None)
        profiled = self.working_effects.T @ self.whitened
        out[last, last] = self.average_information - profiled @ profiled.T / 2
        out[last, last] += self.factor_curvature
        if self.smoothing.normaliser is not None:
            at = self.own.start - 1
            out[at, last] = out[last, at] = self.modes @ self.working_effects / 2
        return out

    @property
    def radius(self) -> Floats:
        return np.append(super().radius[: self.own.stop], self.theta_radius)

    def _with_variance_rows(self, rights: Floats) -> Floats:
        rights[self.own.stop :, self.width :] = self.working_effects.T * np.sqrt(self.dispersion)
        return rights


def working_point(smoothing: Smoothing, model: WorkingModel, params: Floats) -> WorkingPoint:
    kind = WorkingPoint if smoothing.structure is None else MixedWorkingPoint
    return kind(smoothing, model, params)
