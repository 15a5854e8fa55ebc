"""A model's problem with penalised smooths, solved by REML.

A fit at a moderate penalty comes first. It shows any aliasing and separation, which only
unpenalised columns can have, and it gives a start.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError, DataError, SeparationError
from linkfit.families.family import Gaussian, NegativeBinomial
from linkfit.likelihoods.dispersion import FamilyModel, dispersion_model
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.marginal.identifiability import require_identified
from linkfit.marginal.laplace import Expansion
from linkfit.marginal.normaliser import expanded_normaliser
from linkfit.marginal.parameters import Parameters
from linkfit.marginal.search import inverted
from linkfit.marginal.smoothing.criterion import MixedWorkingPoint, WorkingPoint, working_point
from linkfit.marginal.smoothing.optimum import ExactPoint, approached, maximise_reml
from linkfit.marginal.smoothing.working import Smoothing
from linkfit.marginal.start import require_apart_from_fixed
from linkfit.marginal.structure import Structure
from linkfit.models.ancillary import estimated_power, first_predictors, large_theta, with_constants
from linkfit.models.smooth.curves import Curve
from linkfit.models.types.base import Ancillary
from linkfit.solve.dataset import RowBlock
from linkfit.solve.optimum import Solution, solve
from linkfit.solve.penalty import Penalty
from linkfit.solve.problem import Problem
from linkfit.solve.restarts import solve_globally
from linkfit.solve.start import constant_start
from linkfit.threads import numerics

_SAMPLE_SHARE, _LEAST_SAMPLE = 32, 10_000
_START = 3.0  # At this t, a penalty is a hundredth of that which halves its smoothest column.
_ROUNDING = 1e-26  # Residuals with this share of the response's squares are rounding.


class SmoothSolution(NamedTuple):
    start: Solution  # It has the aliasing and the separation.
    optimum: WorkingPoint
    final: WorkingPoint  # It has the weights and the dispersion that standard errors use.
    ancillary: Ancillary | None


@dataclass(frozen=True)
class SmoothProblem:
    problem: Problem  # A negative binomial's has the Poisson likelihood, and a Tweedie's any power.
    curves: Sequence[Curve]
    nobs: float
    structure: Structure | None = None
    has_density: bool = False  # The family's density, and not its variance alone, sets the scale.
    estimates: Literal["theta", "power"] | None = None
    with_theta: Likelihood | None = None

    def solve(self) -> SmoothSolution:
        with numerics():
            penalties, start, sample = self._started()
            is_mixture = self.problem.likelihood.is_mixture
            smoothing = Smoothing(start.problem, penalties, profiles_mixture=is_mixture)
            counted = replace(self, nobs=self.nobs - start.separated_rows)
            point = counted._first_point(smoothing, *self._piloted(penalties, start, sample))
            try:
                (start, optimum), ancillary = _maximised(start, point), None
            except ConvergenceError:  # Where theta is finite, the Poisson fit is only a start.
                optimum, ancillary = approached(point), None
                if self.with_theta is None or _with_theta(optimum, self.with_theta) is None:
                    raise
            if self.with_theta is not None:
                if (lifted := _with_theta(optimum, self.with_theta)) is not None:
                    start, optimum = _maximised(start, lifted)
                ancillary = _theta(optimum)
            elif self.estimates == "power":
                ancillary = estimated_power(
                    self._family, optimum.params[1::-1], _first_error(optimum)
                )
            return SmoothSolution(start, optimum, self._final(optimum, ancillary), ancillary)

    def _started(self) -> tuple[Floats, Solution, Problem | None]:
        """Scale the penalties, and fit. What a sample shows to be finite is so on all rows too."""
        problem = self.problem
        size = max(problem.rows.n // _SAMPLE_SHARE, _LEAST_SAMPLE, 30 * problem.width)
        is_large = problem.rows.n > 2 * size
        sample = replace(problem, rows=problem.rows.sample(size)) if is_large else problem
        share = sample.rows.n / problem.rows.n
        penalties = _scaled_penalties(sample, self.curves) / share
        precision = penalties.sum(axis=0) / np.sinh(_START) ** 2
        if is_large and problem.likelihood.concave and not problem.likelihood.bounded:
            with suppress(ConvergenceError, SeparationError):
                penalised = replace(sample, penalty=Penalty(precision * share))
                found = solve(penalised, information=False, tolerance=1e-2)
                if not found.estimate.cones:
                    return penalties, replace(found, problem=problem), sample
        found = solve_globally(replace(problem, penalty=Penalty(precision)))
        return penalties, replace(found, problem=replace(found.problem, penalty=None)), None

    def _piloted(
        self, penalties: Floats, start: Solution, sample: Problem | None
    ) -> tuple[Floats, Floats]:
        """Return coefficients and a t for each penalty, from the sample's optimum if it has one."""
        coef, t = start.estimate.coef, np.full(len(penalties), _START)
        if sample is not None and not sample.likelihood.quadratic:
            pilot = SmoothProblem(sample, self.curves, sample.rows.n)
            with suppress(ConvergenceError, DataError):
                near = approached(pilot._first_point(Smoothing(sample, penalties), coef, t))
                coef, t = near.model.position, np.maximum(np.abs(near.t), 1.0)
        return coef, t

    @property
    def _family(self) -> FamilyModel:
        assert isinstance(self.problem.likelihood, GLM)
        return dispersion_model(self.problem.likelihood, "tweedie" * (self.estimates == "power"))

    def _first_point(self, smoothing: Smoothing, coef: Floats, t: Floats) -> WorkingPoint:
        problem, structure, glm = smoothing.problem, self.structure, self.problem.likelihood
        position = np.append(coef, np.zeros(structure.effects if structure else 0))
        smoothing, auxiliary = replace(smoothing, structure=structure), np.zeros(0)
        if (model := smoothing.expand(position, auxiliary)) is None:
            raise ConvergenceError("No start was found. Use the family's default link.")
        if isinstance(glm, GLM) and glm.family.estimates_dispersion:
            rows = self.nobs
            _require_residuals(problem, model.pearson, rows - smoothing.unpenalised)
            auxiliary = np.log([model.pearson / rows])
            normaliser = partial(_quasi_normaliser, rows)
            if self.has_density:
                normaliser = partial(expanded_normaliser, self._family, problem.rows.bare())
            smoothing = replace(smoothing, normaliser=normaliser)
            if self.estimates == "power":
                smoothing, auxiliary = (
                    _lifted(smoothing, self._family.kernel),
                    np.append(0, auxiliary),
                )
                model = smoothing.expand(np.insert(position, problem.width, 0), auxiliary)
                assert model is not None
            model = model._replace(auxiliary=auxiliary, normaliser=normaliser(auxiliary))
        params = np.append(auxiliary, t)
        expected = partial(smoothing.expand, model.position, auxiliary, "expected")
        if structure is not None:
            gram = model.gram if getattr(glm, "canonical", False) else (expected() or model).gram
            parameters = Parameters.standardised(structure, structure.diagonal_sums(gram))
            require_identified(structure, parameters, gram, *[self.nobs] * glm.quadratic)
            smoothing = replace(smoothing, parameters=parameters)
            params = np.append(params, 1.0 * parameters.is_diagonal)
        point = working_point(smoothing, model, params)
        point = point if point.is_valid else working_point(smoothing, expected() or model, params)
        if isinstance(point, MixedWorkingPoint) and point.is_valid:
            require_apart_from_fixed(point, point.shares)
        return point

    def _final(self, optimum: WorkingPoint, ancillary: Ancillary | None) -> WorkingPoint:
        """Take the likelihood's own information, at a fixed theta or power, and mgcv's scale."""
        smoothing, params, position = optimum.smoothing, optimum.params, optimum.position
        glm, final = self.problem.likelihood, optimum
        if smoothing.has_ancillary and isinstance(glm, GLM) and ancillary is not None:
            family = self._family.family if self.estimates == "power" else NegativeBinomial
            problem = _without_last(smoothing.problem, GLM(family(ancillary.value), glm.link))
            normaliser = smoothing.normaliser and partial(_quasi_normaliser, self.nobs)
            penalties = smoothing.penalties[:, :-1]
            smoothing = Smoothing(
                problem, penalties, False, normaliser, smoothing.structure, smoothing.parameters
            )
            params, position = params[1:], np.delete(position, problem.width)
        elif smoothing.has_ancillary:  # A zero model has theta among its coefficients.
            smoothing, params = replace(smoothing, has_ancillary=False), params[1:]
        likelihood, smoothing = (
            smoothing.problem.likelihood,
            replace(smoothing, profiles_mixture=False),
        )
        if not likelihood.canonical:
            if smoothing.normaliser is not None:  # This spares the passes that a density takes.
                smoothing = replace(smoothing, normaliser=partial(_quasi_normaliser, self.nobs))
            model = smoothing.expand(
                position, params[: smoothing.n_auxiliary], likelihood.information
            )
            final = working_point(smoothing, model or optimum.model, params)
        if not final.is_valid:
            raise ConvergenceError(
                "The optimum is on the edge of the link's range. Use the family's default link."
            )
        return final


def _scaled_penalties(sample: Problem, curves: Sequence[Curve]) -> Floats:
    """Make each penalty as strong as halves its least penalised column."""
    hessian = sample.evaluate(constant_start(sample), "expected").hessian
    assert hessian is not None
    information, rows = hessian.diagonal(), []
    for curve in curves:
        own = np.nan_to_num(information[curve.columns], posinf=0).mean() or 1.0
        for penalty in curve.basis.penalties:
            rows.append(row := np.zeros(sample.width))
            row[curve.columns] = own * penalty / penalty[penalty > 0].min()
    return np.array(rows)


def _require_residuals(problem: Problem, pearson: float, df: float) -> None:
    in_units = isinstance(problem.likelihood, GLM) and isinstance(
        problem.likelihood.family, Gaussian
    )
    size = problem.rows.bare().sum(_squares) if in_units else problem.rows.n
    if df <= 0 or not pearson > _ROUNDING * size:
        raise DataError(
            "Straight lines fit the response exactly, so there is no noise by which to choose how "
            "smooth a curve is. Use ordinary terms, or fewer of them."
        )


def _squares(block: RowBlock) -> float:
    return float(block.total(block.y**2))


def _quasi_normaliser(rows: float, auxiliary: Floats) -> Expansion:
    """It is exact for the Gaussian, and the extended quasi-likelihood's for any other family."""
    return Expansion(rows * auxiliary[0] / 2, np.array([rows / 2]), np.zeros((1, 1)))


def _lifted(smoothing: Smoothing, likelihood: Likelihood) -> Smoothing:
    problem = with_constants(smoothing.problem, likelihood, 1)
    penalties = np.pad(smoothing.penalties, ((0, 0), (0, 1)))
    return replace(smoothing, problem=problem, penalties=penalties, has_ancillary=True)


def _without_last(problem: Problem, likelihood: Likelihood) -> Problem:
    rows = problem.rows.map(partial(first_predictors, len(problem.intercepts) - 1))
    fixed = None if problem.fixed is None else problem.fixed[:-1]
    return Problem(likelihood, rows, problem.intercepts[:-1], fixed, names=problem.names[:-1])


def _maximised(start: Solution, point: WorkingPoint) -> tuple[Solution, WorkingPoint]:
    """Maximise. Curves, random effects or theta can explain the excess zeros, and bring a limit."""
    if not point.smoothing.profiles_mixture:
        return start, maximise_reml(point)
    with suppress(ConvergenceError):  # On the way to a limit, the search may not end.
        point = maximise_reml(point)
    smoothing, position, width = point.smoothing, point.position, point.width
    last = range(width - smoothing.has_ancillary, width)
    given = replace(smoothing.given(position), fixed=None, penalty=Penalty(point.precision))
    limit = solve(given.fix_centred(last, position[last]), position[:width], resume=True)
    if limit.diverging > start.diverging:
        assert limit.problem.fixed is not None
        fixed = limit.problem.fixed.copy()
        fixed[last] = np.nan
        problem = replace(smoothing, problem=limit.problem).given(-position)
        smoothing = replace(smoothing, problem=replace(problem, fixed=fixed, penalty=None))
        position = np.append(limit.estimate.coef, position[width:])
        model = smoothing.expand(position, point.params[: len(last)])
        assert model is not None
        start, point = (
            replace(limit, rank=limit.rank + len(last)),
            working_point(smoothing, model, point.params),
        )
    return start, maximise_reml(point)


def _with_theta(poisson: WorkingPoint, likelihood: Likelihood) -> WorkingPoint | None:
    """Return a start with theta among the parameters, or None if that is best at infinity."""
    from scipy.optimize import minimize_scalar

    smoothing = _lifted(poisson.smoothing, likelihood)
    position = np.insert(poisson.position, poisson.width, 0)

    def at(theta: float) -> WorkingPoint:
        model = smoothing.expand(position, np.log([theta]))
        assert model is not None
        return working_point(smoothing, model, np.append(np.log(theta), poisson.params))

    if ExactPoint(at(large_theta(smoothing.problem.rows))).gradient[0] <= 0:
        return None
    problem = smoothing.given(position)
    sample = replace(problem, rows=problem.rows.sample(3 * _LEAST_SAMPLE))
    start = minimize_scalar(
        lambda log: sample.evaluate(np.append(position[: poisson.width], log)).loss,
        bounds=np.log([0.01, 300]),
        options={"xatol": 0.02},
    )
    return at(np.exp(start.x))


def _theta(optimum: WorkingPoint) -> Ancillary:
    if not optimum.smoothing.has_ancillary:
        return Ancillary("theta", np.inf)
    theta = float(np.exp(optimum.params[0]))
    return Ancillary("theta", theta, theta * _first_error(optimum))


def _first_error(optimum: WorkingPoint) -> float:
    root = inverted(optimum.curvature, np.ones(len(optimum.params), bool)).root
    return float(np.linalg.norm(root[0]))
