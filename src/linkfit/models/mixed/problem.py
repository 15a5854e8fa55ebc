"""A mixed model's problem. Tests and profiles are the same problem with coefficients fixed.

The model without its random effects is solved first. It has the same aliased columns and the same
separation, and it gives a start and a root in whose coordinates the coefficients are orthonormal.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError, DataError
from linkfit.likelihoods.dispersion import Dispersed, FamilyModel
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.marginal.laplace import Integrand, LaplacePoint
from linkfit.marginal.linear import CrossProducts
from linkfit.marginal.normaliser import expanded_normaliser
from linkfit.marginal.optimum import GeneralOptimum, Optimum, maximise, maximise_linear, with_rule
from linkfit.marginal.passes import with_effects
from linkfit.marginal.start import laplace_start, linear_start
from linkfit.marginal.structure import Structure
from linkfit.models.ancillary import large_theta, saturated_loglik, with_constants
from linkfit.models.mixed.limit import solve_to_limit
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import RowBlock
from linkfit.solve.factorize import InverseRoot
from linkfit.solve.optimum import Solution, solve
from linkfit.solve.problem import Problem
from linkfit.solve.restarts import solve_globally
from linkfit.solve.start import constant_start
from linkfit.solve.weights import log_jacobian
from linkfit.threads import numerics

_RADIUS = 2.0  # The log of an auxiliary parameter moves by at most this in one step.
_ROUNDING = 1e-29  # A sum of squares this small, beside the explained one, is only rounding.
_COUNT_NOISE = 4e-15  # A count's loss is a difference of terms some twenty times as large as it.
_THETAS = (0.3, 3.0, 30.0, 300.0)
_DIVERGING = 0.1  # A last Newton step that moves a predictor this far is on its way to infinity.


@dataclass(frozen=True)
class MixedSolution:
    """Its coefficients are the model's own, and then any auxiliary parameters."""

    optimum: Optimum
    fixed: Solution  # without the random effects, but with the same coefficients and all the passes
    coef: Floats
    root: Floats  # of the coefficients' covariance
    dispersion: float = 1.0
    constant: float = 0.0  # This is what the criterion lacks of the log-likelihood.

    @cached_property
    def loglik(self) -> float:
        likelihood, rows = self.fixed.problem.likelihood, self.fixed.problem.rows.bare()
        constant = self.constant
        if isinstance(likelihood, GLM) and not (likelihood.quadratic or likelihood.binary):
            with numerics():
                constant += rows.sum(partial(saturated_loglik, likelihood, 1.0))
        return constant - self.optimum.loss


@dataclass(frozen=True)
class MixedProblem:
    problem: Problem  # A negative binomial's has the Poisson likelihood, and a Tweedie's any power.
    structure: Structure
    to_raw: Floats  # It turns the effects of the rows' centred covariates into the user's.
    reml: bool
    points: int | None  # None asks for as many as it takes.
    with_theta: Likelihood | None  # It is there if theta is estimated.
    family: FamilyModel | None  # It is there if the dispersion is, and perhaps a Tweedie power.
    start: Floats | None = None  # of the model without its random effects

    @property
    def is_linear(self) -> bool:
        return self.problem.likelihood.quadratic

    def fix(self, values: Mapping[int, float]) -> "MixedProblem":
        """Fix raw coefficients. Only maximum likelihood can compare the result with the whole."""
        problem = self.problem.fix(values) if values else self.problem
        start, together = None, list(self.problem.intercepts[0].columns)
        if len(together) > 1 and (own := [j for j in together if j in values]):
            start = constant_start(self.problem)  # Ordinal cuts stay in order by moving together.
            start[together] += values[own[0]] - start[own[0]]
        return replace(self, problem=problem, reml=False, start=start)

    def rank_of(self, found: MixedSolution) -> int:
        """Count the coefficients that a solution estimates, without any auxiliary parameters."""
        return found.fixed.rank - (len(found.coef) - self.problem.width)

    def solve(self) -> MixedSolution:
        known = None if self.start is None else solve(self.problem, self.start)
        fixed = solve_globally(self.problem, known)
        with numerics():
            if self.is_linear:
                return self._linear(fixed)
            if self.family is not None:
                return self._dispersed(fixed, self.family)
            found = self._maximised(laplace_start(self._integrand(fixed)), fixed)
            return found if self.with_theta is None else self._with_theta(found, self.with_theta)

    def _linear(self, fixed: Solution) -> MixedSolution:
        origin, root = fixed.estimate.coef, _dense_root(fixed)
        sums = CrossProducts.of(self.structure, fixed.problem.rows, origin, root)
        lengths = np.linalg.norm(root, axis=1)
        explained = np.square(origin[lengths > 0] / lengths[lengths > 0]).sum()
        if sums.nobs <= root.shape[1] or not sums.corner[-1, -1] > _ROUNDING * explained:
            raise DataError(
                "The fixed terms fit the response exactly, so nothing is left to vary at random. "
                "Use fewer terms."
            )
        optimum = maximise_linear(linear_start(sums, self.reml))
        coef, variance = origin + root @ optimum.final.coef, optimum.final.sigma**2
        constant = -InverseRoot(fixed.inverse).logdet() / 2 if self.reml else 0.0
        fixed = replace(fixed, passes=fixed.passes + 1)
        return MixedSolution(optimum, fixed, coef, root @ optimum.coef_root, variance, constant)

    def _integrand(self, fixed: Solution, auxiliary: int = 0) -> Integrand:
        """Centre the search on a solution, which has not estimated its `auxiliary` coefficients."""
        root = _dense_root(fixed)
        radius = np.repeat([np.inf, _RADIUS], [root.shape[1], auxiliary])
        root = linalg.block_diag(root[: len(root) - auxiliary], np.eye(auxiliary))
        problem, origin = fixed.problem, fixed.estimate.coef
        same = problem.likelihood, problem.rows, self.structure, origin, root, radius
        if isinstance(problem.likelihood, Dispersed):
            return Integrand(*same)
        return Integrand(*same, noise=_COUNT_NOISE * problem.rows.bare().sum(_total_count))

    def _solution(self, optimum: GeneralOptimum, fixed: Solution) -> MixedSolution:
        final = optimum.final
        fixed = replace(fixed, passes=fixed.passes + final.integrand.tally.passes)
        return MixedSolution(optimum, fixed, final.coef, final.integrand.root @ optimum.coef_root)

    def _maximised(self, start: LaplacePoint, fixed: Solution, auxiliary: int = 0) -> MixedSolution:
        """Maximise. Random effects can explain the excess zeros, and so bring a new limit."""
        found = self._solution(maximise(start, self.points), fixed)
        if not fixed.problem.likelihood.is_mixture:
            return found
        if not ((diverges := _diverges(found, auxiliary)) or _has_vanished(found)):
            return found
        limit = self._limit_of(found, auxiliary)
        at_limit = maximise(laplace_start(self._integrand(limit, auxiliary)), self.points)
        best = self._solution(at_limit, limit)
        if at_limit.loss > found.optimum.loss + 1e-4 or _diverges(best, auxiliary):
            if not diverges:
                return found
            raise ConvergenceError(
                "Some coefficients have no finite estimate beside the random effects. Use fewer "
                "terms in the zero part, or a model without one."
            )
        return best

    def _limit_of(self, found: MixedSolution, auxiliary: int) -> Solution:
        """Find the separation that shows given the modes, and pose it without them."""
        fixed, effects = found.fixed, found.optimum.effects
        rows = with_effects(self.structure, effects, fixed.problem.rows)
        limit = solve_to_limit(replace(fixed.problem, rows=rows), found.coef, auxiliary)
        rows = with_effects(self.structure, -effects, limit.problem.rows)
        problem = replace(limit.problem, rows=rows)
        return replace(limit, problem=problem, rank=fixed.rank, passes=limit.passes + fixed.passes)

    def _with_theta(self, poisson: MixedSolution, likelihood: Likelihood) -> MixedSolution:
        """Estimate theta, or return the Poisson fit if that is infinite."""
        fixed = replace(poisson.fixed, estimate=replace(poisson.fixed.estimate, coef=poisson.coef))
        large = large_theta(self.problem.rows)
        fixed, final = _with_auxiliary(fixed, likelihood, np.log([large])), poisson.optimum.final
        integrand = self._integrand(fixed, 1)
        params = np.append(np.zeros(integrand.root.shape[1]), final.theta)
        base = LaplacePoint(integrand, final.parameters, params, final.modes, 0.0)
        towards = np.arange(len(params)) == integrand.root.shape[1] - 1
        trials = [base.moved(towards * np.log(theta / large), 1e-3) for theta in _THETAS]
        best = min(trials, key=lambda trial: trial.value)
        if best.value > base.value and with_rule(base, self.points).gradient[towards] <= 0:
            return poisson
        # A variance of zero would stay there, though it may not belong there beside theta.
        found = self._maximised(best if poisson.optimum.free.all() else _restarted(best), fixed, 1)
        is_finite = abs(_last_step(found)[-1]) < _DIVERGING and found.loglik > poisson.loglik
        return found if is_finite else poisson

    def _dispersed(self, fixed: Solution, family: FamilyModel) -> MixedSolution:
        """Estimate the dispersion, and any Tweedie power, together with the variances."""
        dispersion = fixed.pearson / self.problem.rows.n
        fixed = replace(fixed, inverse=fixed.inverse.scaled(dispersion))
        start = np.append(np.zeros(family.n_auxiliary - 1), np.log(dispersion))
        fixed, rows = _with_auxiliary(fixed, Dispersed(family), start), self.problem.rows.bare()
        normaliser = partial(expanded_normaliser, family, rows)
        integrand = replace(self._integrand(fixed, len(start)), normaliser=normaliser)
        found = self._solution(maximise(laplace_start(integrand), self.points), fixed)
        if np.abs(_last_step(found)[-len(start) :]).max() > _DIVERGING:
            raise ConvergenceError(
                "The dispersion, or the Tweedie power, has no estimate beside the random effects. "
                "Leave out a random term, or fix the power with family=linkfit.Tweedie(1.5)."
            )
        dispersion, constant = float(np.exp(found.coef[-1])), -rows.sum(log_jacobian)
        return replace(found, dispersion=dispersion, constant=constant)


def _total_count(block: RowBlock) -> float:
    return block.total(np.abs(block.y))


def _restarted(point: LaplacePoint) -> LaplacePoint:
    """Keep the coefficients, and start the variances afresh."""
    return laplace_start(replace(point.integrand, origin=point.coef))


def _dense_root(solution: Solution) -> Floats:
    return solution.inverse.root_of(np.eye(solution.problem.width))


def _with_auxiliary(solution: Solution, likelihood: Likelihood, values: Floats) -> Solution:
    """Add auxiliary parameters at these values, each as a predictor of its own."""
    problem = with_constants(solution.problem, likelihood, len(values))
    estimate = solution.estimate.resized(
        problem.centring, np.append(solution.estimate.coef, values)
    )
    inverse = Covariance(np.pad(_dense_root(solution), ((0, len(values)), (0, 0))))
    rank = solution.rank + len(values)
    return replace(solution, estimate=estimate, inverse=inverse, problem=problem, rank=rank)


def _last_step(found: MixedSolution) -> Floats:
    final = found.optimum.final
    assert isinstance(final, LaplacePoint)
    return final.coef - final.integrand.coef(found.optimum.point.params)


def _diverges(found: MixedSolution, auxiliary: int) -> bool:
    """Say whether the last Newton step still moved some row's predictor far."""
    step = _last_step(found)
    step[len(step) - auxiliary :] = 0
    return bool(found.fixed.problem.rows.sum(partial(_largest_move, step), max) > _DIVERGING)


def _largest_move(step: Floats, block: RowBlock) -> float:
    return float(np.abs(block.product(step)).max())


def _has_vanished(found: MixedSolution) -> bool:
    """Say whether some excess zeros are so unlikely that a step towards the limit is rounding."""
    problem = found.fixed.problem
    return bool(problem.rows.sum(partial(_count_vanished, problem.likelihood, found.coef)))


def _count_vanished(likelihood: Likelihood, coef: Floats, block: RowBlock) -> int:
    vanished = likelihood.recoded(block.y, block.eta(coef)) != block.y
    if block.separated is not None:
        vanished &= ~block.separated.any(axis=0)
    return int(vanished.sum())
