"""The model fitted again with some coefficients fixed, warm-started from the full fit."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.errors import ConvergenceError
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.progress import progress
from linkfit.solve.covariance import Covariance
from linkfit.solve.optimum import Solution, solve
from linkfit.solve.problem import Problem
from linkfit.solve.restarts import solve_globally
from linkfit.threads import in_order, numerics

A = TypeVar("A")
T = TypeVar("T")
TOLERANCE = 1e-12  # only the loss is wanted, and its error is of this size
_THREADED_CELLS = 200_000  # below this, Python's overhead leaves threads nothing to share


class Cost(NamedTuple):
    """What leaving some columns out costs, in coefficients and in deviance."""

    df: float
    deviance: float


def each(label: str, work: Callable[[A], T], items: Sequence[A], problem: Problem) -> list[T]:
    """Run independent refits, on several threads if the problem is large."""
    large = problem.rows.n * problem.width > _THREADED_CELLS
    threads, results = problem.rows.head.threads if large else 1, []
    with numerics(), progress(label, len(items)) as advance:
        for result in in_order(work, items, threads):
            results.append(result)
            advance(1)
    return results


def least_loss(fitted: Fitted, training: Training) -> float:
    """Return the loss that the fit minimised, which for Firth's method includes the penalty."""
    solution = training.solution
    if fitted.method != "firth":
        return solution.loss
    with numerics():
        return solution.problem.evaluate(solution.estimate.coef).loss


def in_coordinates_of(problem: Problem, solution: Solution) -> tuple[Floats, Covariance]:
    """Express a solution and its inverse information in the coordinates of another problem."""
    centring = solution.estimate.centring
    if any(centre.any() for centre in problem.centring.centres):
        return solution.estimate.coef, solution.inverse
    return centring.to_raw(solution.estimate.coef), solution.inverse.to_raw(centring)


def conditioned(inverse: Covariance, columns: Ints) -> tuple[Covariance, Floats] | None:
    """Condition the inverse information on some coefficients, and regress all on those.

    Return None for the levels of an eliminated factor, where a new Hessian is the cheaper way.
    """
    if inverse.diagonal is not None and inverse.diagonal[columns].any():
        return None
    basis, upper = np.linalg.qr(inverse.root[columns].T)
    along = inverse.root @ basis
    root = inverse.root - along @ basis.T
    root[columns] = 0
    return replace(inverse, root=root), np.linalg.solve(upper, along.T).T


def cost_without(least: float, training: Training, columns: Ints) -> Cost:
    """Leave columns out of a model whose own loss is `least`."""
    found = without(training, columns)
    return Cost(training.solution.rank - found.rank, 2 * max(found.loss - least, 0.0))


def marginal_cost_without(training: Training, columns: Ints) -> Cost:
    """Leave columns out of a mixed model, whose variances are estimated anew."""
    assert training.mixed is not None
    mixed, whole = training.mixed
    found = mixed.fix(dict.fromkeys(columns.tolist(), 0.0)).solve()
    return Cost(
        mixed.rank_of(whole) - mixed.rank_of(found), 2 * max(whole.loglik - found.loglik, 0)
    )


def without(training: Training, columns: Ints) -> Solution:
    """Find the optimum, or its limit, with some raw coefficients fixed at zero."""
    whole, problem = training.solution, training.problem.drop(columns)
    start, inverse = in_coordinates_of(problem, whole)
    guess = None
    # Columns that the full model fixes, as aliased or diverging, may have a part to play now.
    if whole.problem.fixed is None and (known := conditioned(inverse, columns)) is not None:
        guess, start = known[0], start - known[1] @ start[columns]
    if problem.likelihood.concave:
        return refit(problem, start, guess)
    found = []
    with suppress(ConvergenceError):
        found.append(solve_globally(problem))
    try:
        found.append(refit(problem, start, guess))
    except ConvergenceError:
        if not found:
            raise
    return min(found, key=lambda solution: solution.loss)


def refit(problem: Problem, start: Floats | None, guess: Covariance | None = None) -> Solution:
    """Solve from a warm start, or from a cold one if the loss is flat or infinite there."""
    with suppress(ConvergenceError):
        return solve(problem, start, guess, information=False, tolerance=TOLERANCE, complete=True)
    return solve(problem, complete=True)
