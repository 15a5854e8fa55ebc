"""Leaving a term out of a negative binomial model, with theta estimated anew."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from linkfit.arrays import Ints
from linkfit.errors import ConvergenceError
from linkfit.inference import criteria, refits
from linkfit.models import ancillary
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.models.types.base import ModelType
from linkfit.solve.problem import Problem
from linkfit.solve.restarts import solve_globally


def cost_without(fitted: Fitted, training: Training, columns: Ints) -> refits.Cost:
    assert fitted.model.ancillary is not None
    poisson, joint = _poisson_and_joint(fitted.model, training.problem)
    joint, theta, found = joint.drop(columns), fitted.model.ancillary.value, None
    if np.isfinite(theta):  # leaving a term out seldom removes the overdispersion
        with suppress(ConvergenceError):
            if fitted.glm is None:
                found = refits.without(training, columns)
            else:
                start = refits.in_coordinates_of(joint, training.solution)[0]
                found = refits.refit(joint, np.append(start, np.log(theta)))
    if found is None:
        first = solve_globally(poisson.drop(columns))
        if (found := ancillary.solve_for_theta(joint, first)) is None:
            as_poisson = replace(fitted, model=replace(fitted.model, likelihood=poisson.likelihood))
            return _cost(fitted, first.rank, criteria.loglik_at(as_poisson, 2 * first.loss))
    return _cost(fitted, found.rank - 1, -found.loss)


def _poisson_and_joint(model: ModelType, problem: Problem) -> tuple[Problem, Problem]:
    """Return the problem with theta infinite, and with its log as a last coefficient."""
    (limit, joint), count = model.with_free_theta(), len(model.parts)
    rows = problem.rows.map(partial(ancillary.first_predictors, count))
    poisson = Problem(limit, rows, problem.intercepts[:count])
    return poisson, ancillary.with_constants(poisson, joint, 1)


def _cost(fitted: Fitted, rank: int, loglik: float) -> refits.Cost:
    """Compare the fit with a smaller one of this rank and log-likelihood."""
    return refits.Cost(
        fitted.statistics.rank - rank, 2 * max(criteria.loglik(fitted) - loglik, 0.0)
    )
