"""Laplace's approximation to the marginal likelihood, and its exact gradient.

An inner Newton search finds the modes of the effects. The determinant then depends on the
parameters through the rows' curvatures, which brings in the likelihood's third derivatives, and
through the modes, which one more solve accounts for (the adjoint method).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError
from linkfit.likelihoods.likelihood import Curvature, Likelihood
from linkfit.marginal import passes
from linkfit.marginal.criterion import MixedPoint
from linkfit.marginal.parameters import Parameters
from linkfit.marginal.search import BreakdownError, inverted
from linkfit.marginal.structure import Structure
from linkfit.solve.dataset import Dataset, InMemoryData, add
from linkfit.solve.passes import Grams, add_grams, assemble

OUT_OF_RANGE = (
    "The random effects take some rows' means to the edge of the family's range, where standard "
    "errors mean nothing. Use the logit link for a proportion, and else the log link."
)
_MOST_PASSES = 120
_MOST_DIFFERENCED = 1500
_FLATTEST = 25.0  # A log-concave likelihood leaves no spherical effect a variance above 1.
_EXACT = 1e-20  # The modes are exact once the Newton decrement of each is this small.


class TaylorExpansion(NamedTuple):
    """A function of the coefficients to second order."""

    value: float
    gradient: Floats
    hessian: Floats


@dataclass
class Tally:
    passes: int = 0


@dataclass(frozen=True)
class Integrand:
    """A likelihood with random effects. Its coefficients are `origin + root @ params`."""

    likelihood: Likelihood
    rows: Dataset
    structure: Structure
    origin: Floats
    root: Floats
    radius: Floats  # how far each of those parameters may move in one step
    normaliser: Callable[[Floats], TaylorExpansion] | None = None  # the loss that no effect changes
    noise: float = 0.0  # how much of the loss may be lost to cancellation within its rows
    tally: Tally = field(default_factory=Tally)  # of the passes over its rows

    def coef(self, params: Floats) -> Floats:
        return self.origin + self.root @ params[: self.root.shape[1]]

    def with_normaliser(self, coef: Floats, own: TaylorExpansion) -> TaylorExpansion:
        """Add the normaliser, and turn derivatives in the coefficients into those in `params`."""
        if self.normaliser is not None:
            own = TaylorExpansion(*add(own, self.normaliser(coef)))
        used = np.flatnonzero(own.hessian.any(axis=0))  # Where no Hessian was asked for, few are.
        hessian = self.root[used].T @ own.hessian[used][:, used] @ self.root[used]
        return TaylorExpansion(own.value, own.gradient @ self.root, hessian)

    def sums(self, coef: Floats, effects: Floats, curvature: Curvature) -> "EffectSums":
        visit = partial(_sums, self.structure, self.likelihood, coef, effects, curvature)
        return EffectSums(*self.fold(visit, self.structure.n_entries))

    def fold(self, visit: Callable[[InMemoryData], Any], size: int) -> Any:
        self.tally.passes += 1
        return self.rows.fold(visit, size=size)


class EffectSums(NamedTuple):
    loss: float
    scores: Floats  # Z'r
    gram: Floats  # Z'WZ


class LaplacePoint(MixedPoint):
    """The parameters are those of the coefficients, and then the variance parameters."""

    def __init__(
        self,
        integrand: Integrand,
        parameters: Parameters,
        params: Floats,
        start: Floats,
        tolerance: float,
        needs_curvature: bool = True,
    ) -> None:
        """Find the modes from `start`, until the Newton decrement is within the tolerance."""
        self.integrand, self.structure, self.parameters = integrand, integrand.structure, parameters
        self.params, self.needs_curvature = params, needs_curvature
        self.coef, self.factor = integrand.coef(params), parameters.factor(self.theta)
        self.is_precise = integrand.likelihood.has_exact_slopes and integrand.normaliser is None
        tolerance = max(tolerance, _EXACT * len(start))
        self.is_valid = any(self._find_modes(u, tolerance) for u in (start, 0 * start))

    def _find_modes(self, u: Floats, tolerance: float) -> bool:
        """Run Newton's method with step halving, and say whether it converged."""
        sums, previous, budget = self._sums_at(u), np.inf, iter(range(_MOST_PASSES))
        while True:
            if not np.isfinite(joint := sums.loss + u @ u / 2):
                return False
            is_definite = self._factorize(sums.gram)
            if not is_definite and not self._factorize(self._sums_at(u, "expected").gram):
                return False
            score = self.structure.times(self.factor.T, sums.scores) - u
            step = self.factored.solve(score)
            decrement = float(score @ step)
            noise = 1e-10 + 1e-13 * abs(joint) + self.integrand.noise
            if is_definite and (decrement <= tolerance or previous / 2 < decrement < noise):
                self.u, self.last_step, self.sums, self.decrement = u, step, sums, decrement
                return True
            for _ in budget:  # All the steps share it.
                sums = self._sums_at(trial := u + step)
                if sums.loss + trial @ trial / 2 <= joint + noise:
                    break
                step /= 2 if np.isfinite(sums.loss) else 8
            else:
                return False
            u, previous = trial, decrement

    def _sums_at(self, u: Floats, curvature: Curvature = "observed") -> EffectSums:
        return self.integrand.sums(self.coef, self.structure.times(self.factor, u), curvature)

    def _factorize(self, gram: Floats) -> bool:
        self.gram = self.structure.congruent(gram, self.factor)
        if (factored := self.structure.factorize(self.gram)) is not None:
            self.factored = factored
        return factored is not None

    def moved(self, step: Floats, tolerance: float = 0.0) -> Self:
        """Start from the modes that the new parameters would have, were the loss quadratic."""
        structure, params, start = self.structure, self.params + step, self.modes
        if step.any():
            factor = self.parameters.factor(params[-len(self.theta) :])
            effects = structure.times(self.factor, self.u)[:, None]
            scores = self.sums.scores + structure.product(self.sums.gram, effects)[:, 0]
            scores -= self._slopes.border @ (self.integrand.coef(params) - self.coef)
            factored = structure.factorize(structure.congruent(self.sums.gram, factor))
            start = start if factored is None else factored.solve(structure.times(factor.T, scores))
        return type(self)(self.integrand, self.parameters, params, start, tolerance)

    def nudged(self, step: Floats) -> Self:
        """Take a step so short that the modes follow it to first order."""
        return self._followed(self.modes, step)

    def probed(self, step: Floats) -> Floats:
        """The modes keep the error that they have here, so that it cancels in a difference."""
        return self._followed(self.u, step).gradient

    def _followed(self, u: Floats, step: Floats) -> Self:
        of_coef, of_theta = np.split(step, [-len(self.theta)])
        start = u - self.regression @ of_coef + self.mode_slopes @ of_theta
        start -= self.structure.times(np.tensordot(of_theta, self.relative, 1), self.modes)
        return type(self)(self.integrand, self.parameters, self.params + step, start, np.inf, False)

    @property
    def trusted(self) -> int:  # type: ignore[override]
        """Differences would cost a gradient for each of many coefficients, for a small change."""
        count = int(np.isinf(self.integrand.radius).sum())
        return count if count > _MOST_DIFFERENCED else 0

    @property
    def noise(self) -> float:
        return super().noise + self.integrand.noise

    @property
    def is_sound(self) -> bool:
        """Where a mode is about to split, the determinant vanishes and the criterion has a pole."""
        return self.is_valid and self.selected_inverse.max() < _FLATTEST

    def failure(self) -> ConvergenceError:
        likelihood = self.integrand.likelihood
        if likelihood.bounded and (likelihood.has_limits or not self.is_valid):
            return BreakdownError(OUT_OF_RANGE)
        if self.is_valid and self.selected_inverse.max() <= 1 + 1e-6:
            return super().failure()
        return BreakdownError(
            "Laplace's approximation breaks down, because some group's data allow two quite "
            "different values of its random effects. That happens in zero-inflated models, and "
            "with unusual links. Leave out a random term, or use hurdle() or the default link."
        )

    @property
    def error(self) -> float:
        return self.decrement

    @cached_property
    def modes(self) -> Floats:
        return self.u + self.last_step

    @cached_property
    def _slopes(self) -> "_Slopes":
        structure, integrand = self.structure, self.integrand
        covariance = structure.congruent(self.selected_inverse, self.factor.T)
        at = self.coef, structure.times(self.factor, self.u), covariance
        visit = partial(_slopes, structure, integrand.likelihood, *at, self.needs_curvature)
        gradient, drift, border, grams = integrand.fold(visit, structure.effects * len(self.coef))
        hessian = np.zeros((len(self.coef),) * 2)
        if self.needs_curvature:
            hessian = assemble(integrand.rows.head.widths, grams).dense()
        fixed = integrand.with_normaliser(
            self.coef, TaylorExpansion(self.sums.loss, gradient, hessian)
        )
        return _Slopes(fixed, structure.times(self.factor.T, drift), border)

    @cached_property
    def _adjoint(self) -> Floats:
        return self.factored.solve(self._slopes.of_modes)

    @cached_property
    def _border(self) -> Floats:
        return self.structure.times(self.factor.T, self._slopes.border @ self.integrand.root)

    @cached_property
    def regression(self) -> Floats:
        return self.factored.solve(self._border)

    @cached_property
    def value(self) -> float:
        """Minus the log-likelihood, carried through the modes' last step to first order."""
        if not self.is_valid:
            return np.inf
        twice = self.u @ self.u - self.decrement + self.factored.logdet()
        return float(self._slopes.fixed.value + twice / 2 + self._slopes.of_modes @ self.last_step)

    @cached_property
    def relative_gradient(self) -> Floats:
        mixed = self.structure.outer_sums(self._adjoint, self.modes)
        return self.logdet_gradient - self.squares + mixed + mixed.T

    @cached_property
    def gradient(self) -> Floats:
        if not self.is_valid:
            return np.full(len(self.params), np.nan)
        follow = self.structure.times(self.factor, self.last_step - self._adjoint)
        of_coef = self._slopes.fixed.gradient + follow @ self._slopes.border @ self.integrand.root
        return np.append(of_coef, self.theta_gradient)

    @cached_property
    def information(self) -> Floats:
        """The coefficients' information were the variances known and the weights fixed."""
        return self._slopes.fixed.hessian - self._border.T @ self.regression

    @cached_property
    def curvature(self) -> Floats:
        out, count = np.zeros((len(self.params),) * 2), len(self.information)
        out[:count, :count] = self.information
        out[count:, count:] = self.average_information + self.factor_curvature
        return out

    @property
    def radius(self) -> Floats:
        return np.append(self.integrand.radius, self.theta_radius)

    @property
    def start_squares(self) -> Floats:
        """The determinant moves each effect's mean from its mode, by about the adjoint.

        That matters to a coarse grouping beside a fine one, whose determinant it shares.
        """
        if len(self.structure.groupings) == 1:
            return self.squares
        means = self.modes - self._adjoint
        return self.structure.outer_sums(means, means)

    def start_step(self) -> Floats:
        of_coef = np.arange(len(self.params)) < len(self.information)
        step = np.nan_to_num(inverted(self.curvature, of_coef).step(self))
        return super().start_step() + step / max(np.abs(step / self.radius).max(), 1)


class _Slopes(NamedTuple):
    """The derivatives of the loss and of half the log determinant, at fixed effects."""

    fixed: TaylorExpansion  # in the coefficients' parameters; the Hessian is the loss's alone
    of_modes: Floats  # of the determinant, in u
    border: Floats  # Z'WX


def _sums(
    structure: Structure,
    likelihood: Likelihood,
    coef: Floats,
    effects: Floats,
    curvature: Curvature,
    rows: InMemoryData,
) -> tuple[float, Floats, Floats]:
    loss, scores, gram = 0.0, np.zeros(structure.effects), np.zeros(structure.n_entries)
    for block in rows.blocks(views=True):
        eta = passes.add_effects(structure, block, effects, block.eta(coef))
        found = likelihood.derivatives(block.y, eta, curvature, block.separated)
        weights = {pair: block.weighted(w) for pair, w in found.curvature.items()}
        passes.add_scores(structure, block, list(map(block.weighted, found.score)), scores)
        passes.add_gram(structure, block, weights, gram)
        loss += block.total(found.loss)
    return loss, scores, gram


def _slopes(
    structure: Structure,
    likelihood: Likelihood,
    coef: Floats,
    effects: Floats,
    covariance: Floats,
    needs_curvature: bool,
    rows: InMemoryData,
) -> tuple[Any, ...]:
    gradient, drift, grams = np.zeros(len(coef)), np.zeros(len(effects)), Grams()
    border = passes.Border(structure, rows)
    for block in rows.blocks():
        eta = passes.add_effects(structure, block, effects, block.eta(coef))
        found = likelihood.derivatives(block.y, eta, "observed", block.separated)
        weights = {pair: block.weighted(w) for pair, w in found.curvature.items()}
        covariances = passes.row_covariances(structure, block, covariance)
        of_logdet = passes.logdet_slopes(likelihood, block, eta, found, covariances)
        gradient += block.rmatvec(of_logdet - block.weighted(np.asarray(found.score)))
        passes.add_scores(structure, block, of_logdet, drift)
        border.add(block, weights)
        if needs_curvature:
            add_grams(grams, block.designs, weights)
    return gradient, drift, border.total(), grams
