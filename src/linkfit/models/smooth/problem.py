"""A model's problem with penalised smooths, solved by REML.

A fit at a moderate penalty comes first. It shows any aliasing and separation, which only
unpenalised columns can have, and it gives a start. On large data a pilot fit to a sample takes its
place, since what a sample shows to be finite is so on all rows too.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError, DataError, SeparationError
from linkfit.families.family import NegativeBinomial
from linkfit.likelihoods.dispersion import FamilyModel
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.marginal.normaliser import expanded_normaliser
from linkfit.marginal.smoothing.criterion import WorkingPoint, working_point
from linkfit.marginal.smoothing.optimum import approached, maximise_reml
from linkfit.marginal.smoothing.working import Smoothing, quasi_normaliser
from linkfit.marginal.structure import Structure
from linkfit.models.ancillary import estimated_power, with_constants
from linkfit.models.mixed.limit import solve_to_limit
from linkfit.models.smooth.ancillary import (
    ancillary_error,
    estimated_theta,
    theta_start,
    with_ancillary,
    without_ancillary,
)
from linkfit.models.smooth.curves import Curve
from linkfit.models.smooth.start import first_point, scaled_penalties, start_dispersion
from linkfit.models.types.base import Ancillary
from linkfit.solve.dataset import Dataset
from linkfit.solve.optimum import Solution, solve
from linkfit.solve.penalty import Penalty
from linkfit.solve.problem import Problem
from linkfit.solve.restarts import solve_globally
from linkfit.threads import numerics

_SAMPLE_SHARE, _LEAST_SAMPLE = 32, 10_000
_START = 3.0  # At this t, a penalty is a hundredth of that which halves its smoothest column.
_LEAST_PILOT = 1.0  # All rows may bend a curve that a sample finds straight.
_PILOT_ROUNDS = 3
_SHARP = 0.25  # With this standard error of its log, theta is clearly finite.


class Stage(NamedTuple):
    """A stage of the search has a point, and a solution for its aliasing and separation."""

    start: Solution
    point: WorkingPoint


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
    structure: Structure | None
    has_density: bool  # The family's density, and not its variance alone, sets the scale.
    with_theta: Likelihood | None  # It is there if theta is estimated.
    family: FamilyModel | None  # It is there if the dispersion is, and perhaps a Tweedie power.

    def solve(self) -> SmoothSolution:
        rows = self.problem.rows
        size = max(rows.n // _SAMPLE_SHARE, _LEAST_SAMPLE, 30 * self.problem.width)
        with numerics():
            if rows.n > 2 * size:
                return self._solved(self._with_rows(rows.sample(size)))
            if rows.pass_is_expensive:  # So few rows are gathered once, and searched in memory.
                found = self._with_rows(rows.sample(2 * size))._solved()
                if found.final.smoothing.problem.rows.head.separated is None:
                    return found._replace(final=self._on_own_rows(found.final))
            return self._solved()

    def _with_rows(self, rows: Dataset) -> "SmoothProblem":
        nobs = self.nobs * (rows.n / self.problem.rows.n)
        return replace(self, problem=replace(self.problem, rows=rows), nobs=nobs)

    def _on_own_rows(self, point: WorkingPoint) -> WorkingPoint:
        """Move a point here from a copy of the same rows."""
        own, copy = self.problem, point.smoothing.problem
        own = with_constants(own, copy.likelihood, 1) if copy.width > own.width else own
        smoothing = replace(point.smoothing, problem=replace(copy, rows=own.rows))
        return working_point(smoothing, point.model, point.params)

    def _solved(self, sample: "SmoothProblem | None" = None) -> SmoothSolution:
        """Search from a pilot fit to any `sample`, or else from a moderate penalty."""
        measured = sample or self
        penalties = scaled_penalties(measured.problem, self.curves) * (self.nobs / measured.nobs)
        found = sample and self._search_from_pilot(sample, penalties)
        start, optimum = found or self._search(self._first_stage(penalties))
        ancillary = None
        if self.with_theta is not None:
            ancillary = estimated_theta(optimum)
        elif self._tweedie is not None:
            error = ancillary_error(optimum)
            ancillary = estimated_power(self._tweedie, optimum.params[1::-1], error)
        return SmoothSolution(start, optimum, self._final(optimum, ancillary), ancillary)

    def _first_stage(self, penalties: Floats, share: float = 1.0) -> Stage:
        """Fit at a moderate penalty. On a `share` of the rows, a rough fit will do."""
        precision = penalties.sum(axis=0) * share / np.sinh(_START) ** 2
        penalised = replace(self.problem, penalty=Penalty(precision))
        if share < 1 and penalised.likelihood.concave:
            start = solve(penalised, information=False, tolerance=1e-2)
        else:
            start = solve_globally(penalised)
        start = replace(start, problem=replace(start.problem, penalty=None))
        smoothing, coef = self._smoothing(start, penalties), start.estimate.coef
        params = np.full(len(penalties), _START)
        if smoothing.normaliser is not None:
            dispersion = start_dispersion(start, smoothing.unpenalised, self.nobs)
            params = np.append(np.log(dispersion), params)
        if self._tweedie is not None:
            coef, params = np.append(coef, 0), np.append(0, params)
        return Stage(start, first_point(smoothing, coef, params, self.nobs - start.separated_rows))

    def _smoothing(self, start: Solution, penalties: Floats) -> Smoothing:
        problem, likelihood = start.problem, self.problem.likelihood
        smoothing = Smoothing(
            problem, penalties, structure=self.structure, profiles_mixture=likelihood.is_mixture
        )
        if self.family is not None:
            normaliser = partial(quasi_normaliser, self.nobs - start.separated_rows)
            if self.has_density:
                normaliser = partial(expanded_normaliser, self.family, problem.rows.bare())
            smoothing = replace(smoothing, normaliser=normaliser)
        if self._tweedie is not None:
            return with_ancillary(smoothing, self._tweedie.kernel)
        return smoothing

    def _search_from_pilot(self, sample: "SmoothProblem", penalties: Floats) -> Stage | None:
        """Search all rows from a sample's optimum, or return None if that is no guide."""
        with suppress(ConvergenceError, DataError, SeparationError):
            if (pilot := self._pilot(sample, penalties)) is None:
                return None
            start, near = replace(pilot.start, problem=self.problem), pilot.point
            smoothing, params = self._smoothing(start, penalties), near.params.copy()
            params[near.own] = np.maximum(np.abs(near.t), _LEAST_PILOT)
            if self.with_theta is not None and near.smoothing.has_ancillary:
                smoothing = with_ancillary(smoothing, self.with_theta)
            first = first_point(smoothing, near.model.position, params, self.nobs)
            found = self._search(Stage(start, first))
            if (
                self.with_theta is None
                or not smoothing.has_ancillary
                or _is_clearly_finite(found.point)
            ):
                return found
        return None

    def _pilot(self, sample: "SmoothProblem", penalties: Floats) -> Stage | None:
        """Fit the sample without random effects, which theta or excess zeros would stand in for."""
        likelihood, is_plain = self.problem.likelihood, self.structure is None
        if likelihood.bounded or (likelihood.is_mixture and not is_plain):
            return None
        sample = replace(sample, structure=None)
        first = sample._first_stage(penalties, sample.nobs / self.nobs)
        if first.start.estimate.cones:
            return None
        if is_plain and (self.with_theta or self._tweedie or likelihood.is_mixture):
            found = sample._search(first)
            is_settled = self.with_theta is None or _is_clearly_finite(found.point)
            if is_settled and not found.start.estimate.cones:
                return found
            if likelihood.is_mixture:  # Near a limit, its loss is too flat to search from.
                return None
        return Stage(first.start, approached(first.point, _PILOT_ROUNDS))

    def _search(self, first: Stage) -> Stage:
        """Maximise. Theta is freed once the Poisson fit shows that it is finite."""
        if self.with_theta is None or first.point.smoothing.has_ancillary:
            return _maximised(first)
        failure = None
        try:
            poisson = _maximised(first)
        except ConvergenceError as error:  # Where theta is finite, that fit is only a start.
            poisson, failure = first._replace(point=approached(first.point)), error
        if (point := theta_start(poisson.point, self.with_theta)) is not None:
            return _maximised(poisson._replace(point=point))
        if failure is not None:
            raise failure
        return poisson

    @property
    def _tweedie(self) -> FamilyModel | None:
        """The family, if its power is estimated."""
        return self.family if self.family and self.family.ancillary == "power" else None

    def _final(self, optimum: WorkingPoint, ancillary: Ancillary | None) -> WorkingPoint:
        """Take the likelihood's own information, where that is not the observed one."""
        smoothing, params, position = self._reported(optimum, ancillary)
        likelihood, final = smoothing.problem.likelihood, optimum
        if not likelihood.canonical:
            if smoothing.normaliser is not None:  # This spares the passes that a density takes.
                smoothing = replace(smoothing, normaliser=partial(quasi_normaliser, self.nobs))
            auxiliary = params[: smoothing.n_auxiliary]
            model = smoothing.expand(position, auxiliary, likelihood.information)
            final = working_point(smoothing, model or optimum.model, params)
        if not final.is_valid:
            raise ConvergenceError(
                "The optimum is on the edge of the link's range. Use the family's default link."
            )
        return final

    def _reported(
        self, optimum: WorkingPoint, ancillary: Ancillary | None
    ) -> tuple[Smoothing, Floats, Floats]:
        """A GLM is reported at a fixed theta or power. A zero model's theta is a coefficient."""
        smoothing, glm = replace(optimum.smoothing, profiles_mixture=False), self.problem.likelihood
        if ancillary is None or not smoothing.has_ancillary:
            return smoothing, optimum.params, optimum.position
        if not isinstance(glm, GLM):
            return replace(smoothing, has_ancillary=False), optimum.params[1:], optimum.position
        family = NegativeBinomial if self._tweedie is None else self._tweedie.family
        smoothing = without_ancillary(smoothing, GLM(family(ancillary.value), glm.link))
        return smoothing, optimum.params[1:], np.delete(optimum.position, optimum.width - 1)


def _is_clearly_finite(optimum: WorkingPoint) -> bool:
    """Say whether theta is no limit that the search has stopped short of."""
    return not optimum.smoothing.has_ancillary or ancillary_error(optimum) < _SHARP


def _maximised(first: Stage) -> Stage:
    """Maximise. Curves, random effects or theta can explain the excess zeros, and bring a limit."""
    start, point = first
    try:
        found = Stage(start, maximise_reml(point))
    except ConvergenceError:  # On the way to a limit, the search may not end.
        if (limit := _moved_to_limit(first)) is None:
            raise
    else:
        if (limit := _moved_to_limit(found)) is None:
            return found
    return limit._replace(point=maximise_reml(limit.point))


def _moved_to_limit(stage: Stage) -> Stage | None:
    """Move to a limit, if more of a mixture's zero part vanishes at this point's parameters."""
    start, point = stage
    if not point.smoothing.profiles_mixture:
        return None
    smoothing, position, width = point.smoothing, point.position, point.width
    last = range(width - smoothing.has_ancillary, width)
    given = replace(smoothing.given(position), penalty=Penalty(point.precision))
    limit = solve_to_limit(given, position[:width], len(last))
    if limit.diverging <= start.diverging:
        return None
    assert limit.problem.fixed is not None
    fixed = limit.problem.fixed.copy()
    fixed[last] = np.nan
    problem = replace(smoothing, problem=limit.problem).given(-position)
    smoothing = replace(smoothing, problem=replace(problem, fixed=fixed, penalty=None))
    position = np.append(limit.estimate.coef, position[width:])
    model = smoothing.expand(position, point.params[: len(last)])
    assert model is not None
    point = working_point(smoothing, model, point.params)
    return Stage(replace(limit, rank=limit.rank + len(last)), point)
