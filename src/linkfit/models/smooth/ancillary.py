"""Theta or a Tweedie power, as a last coefficient that REML estimates and does not integrate."""

from dataclasses import replace
from functools import partial

import numpy as np

from linkfit.likelihoods.likelihood import Likelihood
from linkfit.marginal.search import inverted
from linkfit.marginal.smoothing.criterion import WorkingPoint, working_point
from linkfit.marginal.smoothing.optimum import ExactPoint
from linkfit.marginal.smoothing.working import Smoothing
from linkfit.models.ancillary import first_predictors, large_theta, with_constants
from linkfit.models.types.base import Ancillary
from linkfit.solve.problem import Problem

_SAMPLE = 30_000


def with_ancillary(smoothing: Smoothing, likelihood: Likelihood) -> Smoothing:
    problem = with_constants(smoothing.problem, likelihood, 1)
    penalties = np.pad(smoothing.penalties, ((0, 0), (0, 1)))
    return replace(smoothing, problem=problem, penalties=penalties, has_ancillary=True)


def without_ancillary(smoothing: Smoothing, likelihood: Likelihood) -> Smoothing:
    """Undo `with_ancillary`, given a likelihood that holds the parameter fixed."""
    whole, penalties = smoothing.problem, smoothing.penalties[:, :-1]
    rows = whole.rows.map(partial(first_predictors, len(whole.intercepts) - 1))
    fixed = None if whole.fixed is None else whole.fixed[:-1]
    problem = Problem(likelihood, rows, whole.intercepts[:-1], fixed, names=whole.names[:-1])
    return replace(smoothing, problem=problem, penalties=penalties, has_ancillary=False)


def theta_start(poisson: WorkingPoint, likelihood: Likelihood) -> WorkingPoint | None:
    """Return a start with theta among the parameters, or None if that is best at infinity."""
    from scipy.optimize import minimize_scalar

    smoothing = with_ancillary(poisson.smoothing, likelihood)
    position = np.insert(poisson.position, poisson.width, 0)

    def at(theta: float) -> WorkingPoint:
        model = smoothing.expand(position, np.log([theta]))
        assert model is not None
        return working_point(smoothing, model, np.append(np.log(theta), poisson.params))

    if ExactPoint(at(large_theta(smoothing.problem.rows))).gradient[0] <= 0:
        return None
    problem = smoothing.given(position)
    sample = replace(problem, rows=problem.rows.sample(_SAMPLE))
    start = minimize_scalar(
        lambda log: sample.evaluate(np.append(position[: poisson.width], log)).loss,
        bounds=np.log([0.01, 300]),
        options={"xatol": 0.02},
    )
    return at(np.exp(start.x))


def estimated_theta(optimum: WorkingPoint) -> Ancillary:
    if not optimum.smoothing.has_ancillary:
        return Ancillary("theta", np.inf)
    theta = float(np.exp(optimum.params[0]))
    return Ancillary("theta", theta, theta * ancillary_error(optimum))


def ancillary_error(optimum: WorkingPoint) -> float:
    """Return the parameter's standard error, on the scale of the search."""
    root = inverted(optimum.curvature).root
    return float(np.linalg.norm(root[0]))
