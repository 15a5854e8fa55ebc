"""Where Newton's method begins."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.solve import passes
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import Dataset, InMemoryData, RowBlock
from linkfit.solve.newton import Newton
from linkfit.solve.penalty import Penalty
from linkfit.solve.problem import Problem

SAMPLE_SHARE = 16
SAMPLE_PER_COLUMN = 12
FEW_ROWS = 64  # least squares needs only the rough size of the response


def subsample(problem: Problem) -> Dataset:
    """The rows or, where a pass is dear, enough of them for a start."""
    if not problem.rows.pass_is_expensive:
        return problem.rows
    return problem.rows.sample(FEW_ROWS if problem.likelihood.quadratic else _sample_size(problem))


def _sample_size(problem: Problem) -> int:
    return min(max(problem.rows.n // SAMPLE_SHARE, SAMPLE_PER_COLUMN * problem.width), 2**18)


def _average(some: Dataset, every: Dataset, function: Callable[[Floats], Floats | Mask]) -> Floats:
    """An average of 0 or 1 may only mean that a rare outcome is not among `some` of the rows."""
    found = some.average(function)
    return every.average(function) if some is not every and np.isin(found, (0, 1)).any() else found


def constant_start(problem: Problem) -> Floats:
    """Coefficients that put each predictor near the likelihood's constant start."""
    rows = subsample(problem)
    target = problem.likelihood.start(partial(_average, rows, problem.rows))
    coef = np.zeros(problem.width) if problem.fixed is None else np.nan_to_num(problem.fixed)
    free, shifts, reachable = problem.free, _mean_offsets(rows), True
    for k, (part, intercept) in enumerate(
        zip(problem.centring.parts, problem.intercepts, strict=True)
    ):
        own = [j for j in intercept.columns if part.start <= j < part.stop]
        if own and (free is None or free[own].all()):
            coef[own] += target[k] - shifts[k]
        elif len(own) < len(intercept.columns):  # another predictor's intercepts take the offset
            coef[list(intercept.columns)] -= intercept.sign * shifts[k]
        else:
            reachable = False
    return coef if reachable else _closest(problem, coef, target)


def valid_start(problem: Problem, coef: Floats) -> Floats | None:
    """A point with every row in range, found by moving only the rows that are not."""
    target = problem.likelihood.start(problem.rows.average)
    for _ in range(60):
        coef = _closest(problem, coef, target, only_invalid=True)
        if problem.evaluate(coef).valid:
            return coef
    return None


def sample_start(problem: Problem, coef: Floats) -> tuple[Floats, Covariance | None, float]:
    """The optimum of a sample, its inverse Hessian where that is a good guess, and a bound.

    If the loss of all rows there is above the bound, the sample misled.
    """
    n, size = problem.rows.n, _sample_size(problem)
    if n < 16_000 or problem.likelihood.quadratic or not problem.hessian_cost or size > n // 4:
        return coef, None, np.inf
    if problem.factoring_cost > problem.hessian_cost / 2:  # which a sample does not lessen
        return coef, None, np.inf
    rows = problem.rows.sample(size)
    share = rows.n / n
    sample = Problem(problem.likelihood, rows, problem.intercepts, problem.fixed)
    first = sample.evaluate(coef)
    if not first.valid:
        return coef, None, np.inf
    # A few rows' worth of pull towards the start keeps levels that the sample lacks finite.
    diagonal = rows.sum(partial(_diagonal, sample.curvatures(coef, "expected")))
    precision = _per_row_curvature(rows, diagonal)
    if problem.penalty is not None:
        precision = precision + share * problem.penalty.precision
    penalised = replace(sample, penalty=Penalty(precision, coef))
    found = Newton(penalised, coef, tolerance=0.3, information=False).run(6)
    if found.outcome != "converged":
        return coef, None, np.inf
    guess = None
    if all(design.is_dense for design in rows.designs):  # rare levels need every row
        guess = found.inverse.scaled(share)
    return found.coef, guess, first.loss / share * (1 + 3 / np.sqrt(rows.n))


def _diagonal(weigh: Callable[[RowBlock], passes.Weights], block: RowBlock) -> Floats:
    """The Hessian's, without the rest of it."""
    weights, squares = weigh(block), (design.applied(np.square) for design in block.designs)
    return np.concatenate([design.rmatvec(weights[k, k]) for k, design in enumerate(squares)])


def _per_row_curvature(rows: InMemoryData, diagonal: Floats) -> Floats:
    out, at = np.abs(diagonal) / rows.n, 0
    for design in rows.designs:
        for columns in design.factors:
            out[at + columns] = 4 * out[at + columns].sum()
        at += design.width
    return np.where(out > 0, out, 1e30)


def _mean_offsets(rows: Dataset) -> Floats:
    if all(offset is None for offset in rows.head.offsets):
        return np.zeros(len(rows.head.offsets))
    return rows.bare().fold(_offset_sums) / rows.n


def _offset_sums(table: InMemoryData) -> Floats:
    return np.array([0.0 if offset is None else offset.sum() for offset in table.offsets])


def _closest(problem: Problem, coef: Floats, target: Floats, only_invalid: bool = False) -> Floats:
    """A least-squares step of the predictors towards constants."""
    pull = partial(_pull, problem.likelihood if only_invalid else None, coef)

    def weigh(block: RowBlock) -> passes.Weights:
        return {(k, k): pull(block) for k in range(len(target))}

    def residuals(block: RowBlock) -> Floats:
        return block.rmatvec(pull(block) * (target[:, None] - block.eta(coef)))

    plain = replace(problem, penalty=None)
    inverse = plain.factorize(passes.gram(problem.rows, weigh), weigh).inverse
    return coef + inverse @ problem.rows.sum(residuals)


def _pull(likelihood: Likelihood | None, coef: Floats, block: RowBlock) -> Floats:
    if likelihood is None:
        return np.ones(len(block.y))
    found = likelihood.derivatives(block.y, block.eta(coef), None, block.separated)
    return np.where(np.isfinite(found.loss + sum(found.score)), 1e-3, 1.0)
