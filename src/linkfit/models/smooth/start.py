"""Where the search for the smoothness begins: the penalties' scale, and the first working model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError, DataError
from linkfit.families.family import Gaussian
from linkfit.likelihoods.glm import GLM
from linkfit.marginal.identifiability import require_identified
from linkfit.marginal.parameters import Parameters
from linkfit.marginal.smoothing.criterion import MixedWorkingPoint, WorkingPoint, working_point
from linkfit.marginal.smoothing.working import Smoothing
from linkfit.marginal.start import require_apart_from_fixed
from linkfit.models.smooth.curves import Curve
from linkfit.solve.dataset import RowBlock
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem
from linkfit.solve.start import constant_start

_ROUNDING = 1e-26  # Residuals with this share of the response's squares are rounding.


def scaled_penalties(problem: Problem, curves: Sequence[Curve]) -> Floats:
    """Make each penalty as strong as halves its least penalised column."""
    hessian = problem.evaluate(constant_start(problem), "expected").hessian
    assert hessian is not None
    information, rows = hessian.diagonal(), []
    for curve in curves:
        own = np.nan_to_num(information[curve.columns], posinf=0).mean() or 1.0
        for penalty in curve.basis.penalties:
            rows.append(row := np.zeros(problem.width))
            row[curve.columns] = own * penalty / penalty[penalty > 0].min()
    return np.array(rows)


def start_dispersion(start: Solution, unpenalised: int, nobs: float) -> float:
    """Return Pearson's estimate, unless there are no residuals."""
    problem, rows = start.problem, nobs - start.separated_rows
    assert isinstance(problem.likelihood, GLM)
    pearson = problem.evaluate(start.estimate.coef, pearson=True).pearson
    in_units = isinstance(problem.likelihood.family, Gaussian)
    size = problem.rows.bare().sum(_squares) if in_units else problem.rows.n
    if rows <= unpenalised or not pearson > _ROUNDING * size:
        raise DataError(
            "Straight lines fit the response exactly, so there is no noise by which to choose how "
            "smooth a curve is. Use ordinary terms, or fewer of them."
        )
    return pearson / rows


def _squares(block: RowBlock) -> float:
    return float(block.total(block.y**2))


def first_point(smoothing: Smoothing, coef: Floats, params: Floats, nobs: float) -> WorkingPoint:
    """Make the first working model. Any random effects start at zero, and add their parameters."""
    structure, likelihood = smoothing.structure, smoothing.problem.likelihood
    position = np.append(coef, np.zeros(structure.effects if structure else 0))
    expand = partial(smoothing.expand, position, params[: smoothing.n_auxiliary])
    if (model := expand()) is None:
        raise ConvergenceError("No start was found. Use the family's default link.")
    expected = cache(lambda: model if likelihood.canonical else expand("expected") or model)
    if structure is not None:
        gram = expected().gram
        parameters = Parameters.standardised(structure, structure.diagonal_sums(gram))
        require_identified(structure, parameters, gram, nobs if likelihood.quadratic else None)
        smoothing = replace(smoothing, parameters=parameters)
        params = np.append(params, 1.0 * parameters.is_diagonal)
    point = working_point(smoothing, model, params)
    point = point if point.is_valid else working_point(smoothing, expected(), params)
    if isinstance(point, MixedWorkingPoint) and point.is_valid:
        require_apart_from_fixed(point, point.shares)
    return point
