"""Leaving a term out of a negative binomial model, with theta estimated anew."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from linkfit.arrays import Ints
from linkfit.errors import ConvergenceError
from linkfit.families.family import FAMILIES
from linkfit.inference import criteria, refits
from linkfit.inference.testing.terms import Loss
from linkfit.likelihoods.counts import NegativeBinomialLikelihood
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.zeros import TwoPart
from linkfit.models import ancillary
from linkfit.models.fitted import Fitted, Training
from linkfit.solve.dataset import InMemoryData
from linkfit.solve.problem import Problem
from linkfit.solve.restarts import solve_globally


def cost_with_new_theta(fitted: Fitted, training: Training, columns: Ints) -> Loss:
    poisson, joint = _poisson_and_joint(training.problem)
    joint, theta, found = joint.drop(columns), fitted.numbers.shape_value, None
    if np.isfinite(theta):  # leaving a term out seldom removes the overdispersion
        with suppress(ConvergenceError):
            if fitted.glm is None:
                found = refits.without(training, columns)
            else:
                start = refits.seen_from(joint, training.solution)[0]
                found = refits.refit(joint, np.append(start, np.log(theta)))
    if found is None:
        first = solve_globally(poisson.drop(columns))
        if (found := ancillary.solve_for_theta(joint, first)) is None:
            as_poisson = replace(fitted, likelihood=poisson.likelihood)
            return _loss(fitted, first.rank, criteria.loglik_at(as_poisson, 2 * first.loss))
    return _loss(fitted, found.rank - 1, -found.loss)


def _poisson_and_joint(problem: Problem) -> tuple[Problem, Problem]:
    """The problem with theta infinite, and with its log as a last coefficient."""
    likelihood = problem.likelihood
    if isinstance(likelihood, GLM):
        link = likelihood.link
        poisson = replace(problem, likelihood=GLM(FAMILIES["poisson"], link))
        return poisson, ancillary.with_constants(poisson, NegativeBinomialLikelihood(link), 1)
    assert isinstance(likelihood, TwoPart)
    model = type(likelihood)
    poisson = Problem(model(negbin=False), problem.rows.map(_two_parts), problem.intercepts[:2])
    return poisson, ancillary.with_constants(poisson, model(negbin=True), 1)


def _two_parts(table: InMemoryData) -> InMemoryData:
    return replace(table, designs=table.designs[:2], offsets=table.offsets[:2])


def _loss(fitted: Fitted, rank: int, loglik: float) -> Loss:
    return Loss(fitted.numbers.rank - rank, 2 * max(criteria.loglik(fitted) - loglik, 0.0))
