"""Starting values for Newton's method."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.design.design import Design
from linkfit.errors import ConvergenceError
from linkfit.likelihoods.likelihood import Curvature, Derivatives, Likelihood
from linkfit.solve import passes
from linkfit.solve.centring import InterceptIndex
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import SAMPLE_RUN, Dataset, InMemoryData, RowBlock
from linkfit.solve.factorize import cholesky
from linkfit.solve.newton import Newton
from linkfit.solve.penalty import Penalty
from linkfit.solve.problem import Problem
from linkfit.solve.rank import column_scales
from linkfit.solve.weights import count_rows

SAMPLE_SHARE = 16  # A sample of one row in this many costs less than a pass to solve.
SAMPLE_PER_COLUMN = 12  # It needs this many rows per column for its Hessian to be of use.
FEW_ROWS = 64  # Least squares needs only the approximate size of the response.
_SAMPLED_FROM = 16_000  # With fewer rows, solving a sample first saves too little.
_ABSORBED_PATIENCE = 12  # Healthy data need about half as many Hessians.


def subsample(problem: Problem) -> Dataset:
    """Return all rows or, where a pass is expensive, a sample that is enough for a start."""
    if not problem.rows.pass_is_expensive or problem.rows.head.levels:
        return problem.rows
    return problem.rows.sample(FEW_ROWS if problem.likelihood.quadratic else _sample_size(problem))


def _sample_size(problem: Problem) -> int:
    """A wide factor's levels are not counted, since no small sample could tell their Hessian."""
    wide = problem.rows.head.designs[0].eliminated
    columns = problem.width - (wide.stop - wide.start)
    return min(max(problem.rows.n // SAMPLE_SHARE, SAMPLE_PER_COLUMN * columns), 2**18)


def _average(some: Dataset, every: Dataset, function: Callable[[Floats], Floats | Mask]) -> Floats:
    """Average over `some` rows, or over all if a 0 or 1 hints that they lack a rare outcome."""
    found = some.average(function)
    return every.average(function) if some is not every and np.isin(found, (0, 1)).any() else found


def constant_start(problem: Problem) -> Floats:
    """Return coefficients that put each predictor near the likelihood's constant start."""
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
        elif not k and (levels := rows.head.levels):
            coef[part][-levels.width :][: levels.sizes[0]] += target[k] - shifts[k]
        elif len(own) < len(intercept.columns):  # another predictor's intercepts take the offset
            coef[list(intercept.columns)] -= intercept.sign * shifts[k]
        else:
            reachable = False
    return coef if reachable else _closest(problem, coef, target)


def null_dispersion(problem: Problem) -> float:
    """Return the mean deviance about a constant: more than the dispersion, and in its units."""
    loss = problem.evaluate(constant_start(problem)).loss
    return float(2 * loss / count_rows(problem.rows)) if 0 < loss < np.inf else 1.0


def unitless_scales(problem: Problem) -> Floats:
    """Return how far each coefficient typically moves its predictor, free of any units."""
    return column_scales(problem) / problem.likelihood.unit(problem.rows.average)


def valid_start(problem: Problem, coef: Floats) -> Floats | None:
    """Find a point with every row in the link's range, by moving the rows that are outside."""
    target = problem.likelihood.start(problem.rows.average)
    for _ in range(60):
        coef = _closest(problem, coef, target, only_invalid=True)
        if problem.evaluate(coef).valid:
            return coef
    return None


def sample_start(problem: Problem, coef: Floats) -> tuple[Floats, Covariance | None, float]:
    """Return a sample's optimum, its inverse Hessian if that is a good guess, and a loss bound.

    If the loss of all rows there is above the bound, the sample misled.
    """
    if problem.rows.head.levels is not None:
        return _working_start(problem, coef), None, np.inf
    if problem.starts_absorbed:
        return _absorbed_start(problem, coef), None, np.inf
    n, size = problem.rows.n, _sample_size(problem)
    if (
        n < _SAMPLED_FROM
        or problem.likelihood.quadratic
        or not problem.hessian_cost
        or size > n // 4
    ):
        return coef, None, np.inf
    if problem.factoring_cost > problem.hessian_cost / 2:  # which a sample does not lessen
        return coef, None, np.inf
    rows, share = _informative_sample(problem.rows, size)
    sample = Problem(problem.likelihood, rows, problem.intercepts, problem.fixed)
    first = sample.evaluate(coef)
    if not first.valid:
        return coef, None, np.inf
    # A ridge worth a few rows, centred on the start, keeps levels that the sample lacks finite.
    diagonal = rows.sum(partial(_diagonal, sample.curvatures(coef, "expected")))
    precision = _per_row_curvature(rows, diagonal, problem.can_diverge)
    if problem.penalty is not None:
        precision = precision + share * problem.penalty.precision
    penalised = replace(sample, penalty=Penalty(precision, coef))
    found = Newton(penalised, coef, tolerance=0.3, information=False).run(6)
    if found.outcome != "converged":
        return coef, None, np.inf
    guess = None
    if all(design.is_dense for design in rows.designs):  # Rare levels need every row.
        guess = found.inverse.scaled(share)
    return found.coef, guess, first.loss / share * (1 + 3 / np.sqrt(rows.n))


def _absorbed_start(problem: Problem, coef: Floats) -> Floats:
    """Find the optimum with the factors absorbed, which needs no dense factorization.

    Under separation it gives a point far along the way. If it fails otherwise, it gives `coef`.
    """
    design, (intercept, _) = problem.rows.head.designs[0], problem.intercepts[0]
    base = problem.width  # It stands for every base level, whose coefficient is zero.
    columns = np.concatenate([design.dense_columns, *(np.append(f, base) for f in design.factors)])
    fixed = np.full(base, np.nan) if problem.fixed is None else problem.fixed
    held, start = np.append(fixed, 0.0)[columns], np.append(coef, 0.0)[columns]
    # Levels are solved for fastest if none is held, so base levels stand in for a free intercept.
    freed = []
    if len(intercept) == 1 and np.isnan(fixed[intercept]):
        bases = zip(design.factors, np.flatnonzero(columns == base), strict=True)
        freed = [(own, at) for own, at in bases if np.isnan(fixed[own]).all()]
    for _, at in freed:
        held[at], held[columns == intercept[0]] = np.nan, coef[intercept]
    rows = problem.rows.each_design(Design.absorbed)
    absorbed = Problem(problem.likelihood, rows, (InterceptIndex(()),), held)
    try:
        newton = Newton(absorbed, _working_start(absorbed, start), information=False)
        found = newton.run(_ABSORBED_PATIENCE)
    except ConvergenceError:
        return coef
    if found.outcome not in ("converged", "slow"):
        return coef
    out = np.empty(base + 1)
    out[columns] = found.coef
    for own, at in freed:
        out[own] -= found.coef[at]
        out[intercept] += found.coef[at]
    return out[:-1]


def _working_start(problem: Problem, coef: Floats) -> Floats:
    """Take the first step of iteratively reweighted least squares, which starts at the responses.

    It suits absorbed levels whose means are far apart, where a constant start needs many steps.
    """
    if problem.likelihood.quadratic or len(problem.intercepts) > 1:
        return coef
    working = _Linearised(problem.likelihood, float(problem.rows.average(np.abs)[0]))
    sums = passes.evaluate(problem.rows, cast(Likelihood, working), coef, "expected", float32=True)
    assert sums.hessian is not None
    factored = cholesky(sums.hessian, problem.free, threads=problem.rows.head.threads)
    return coef if factored is None else coef + factored.solve(sums.score)


class _Linearised(NamedTuple):
    """A likelihood's quadratic expansion, about means that are partway from the responses' own."""

    likelihood: Likelihood
    mean: float
    quadratic: bool = False  # Its curvature varies from row to row.

    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature, separated: Mask | None
    ) -> Derivatives:
        about = self.likelihood.start(lambda of: (of(y) + self.mean) / 2)[None]
        found = self.likelihood.derivatives(y, about, curvature, separated)
        return replace(found, score=[found.score[0] + found.curvature[0, 0] * (about - eta)[0]])


def _informative_sample(rows: Dataset, size: int) -> tuple[InMemoryData, float]:
    """Return a sample, and the share of the rows' weight that it stands for.

    Rare events hold most of the information, so as in a case-control study they are all kept.
    """
    if isinstance(rows, InMemoryData):
        step, few = rows.n // size, np.sort(rows.y[:: rows.n // FEW_ROWS])
        is_event = rows.y != few[len(few) // 2]
        if np.count_nonzero(is_event) <= size:
            run = np.repeat([float(step), 0.0], [SAMPLE_RUN, SAMPLE_RUN * (step - 1)])
            counts = np.resize(run, rows.n)
            counts[is_event] = 1
            return rows.reweighted(counts).each_design(Design.loaded), 1.0
    sample = rows.sample(size)
    return sample, sample.n / rows.n


def _diagonal(weigh: Callable[[RowBlock], passes.Weights], block: RowBlock) -> Floats:
    """Return the Hessian's diagonal, without computing the rest of it."""
    weights, squares = weigh(block), (design.applied(np.square) for design in block.designs)
    return np.concatenate([design.rmatvec(weights[k, k]) for k, design in enumerate(squares)])


def _per_row_curvature(rows: InMemoryData, diagonal: Floats, has_events: bool) -> Floats:
    """Where events are rare, a level's ridge is worth a few events and not a few rows."""
    out, at = np.abs(diagonal) / rows.n, 0
    least = has_events * (1.0 if rows.weights is None else rows.weights.mean())
    for design in rows.designs:
        for columns in design.factors:
            out[at + columns] = 4 * max(out[at + columns].sum(), least)
        at += design.width
    return np.where(out > 0, out, 1e30)


def _mean_offsets(rows: Dataset) -> Floats:
    if all(offset is None for offset in rows.head.offsets):
        return np.zeros(len(rows.head.offsets))
    return rows.bare().fold(_offset_sums) / rows.n


def _offset_sums(data: InMemoryData) -> Floats:
    return np.array([0.0 if offset is None else offset.sum() for offset in data.offsets])


def _closest(problem: Problem, coef: Floats, target: Floats, only_invalid: bool = False) -> Floats:
    """Take a least-squares step that moves the predictors towards the constants in `target`."""
    weights_of = partial(_step_weights, problem.likelihood if only_invalid else None, coef)

    def weigh(block: RowBlock) -> passes.Weights:
        return {(k, k): weights_of(block) for k in range(len(target))}

    def residuals(block: RowBlock) -> Floats:
        return block.rmatvec(weights_of(block) * (target[:, None] - block.eta(coef)))

    plain = replace(problem, penalty=None)
    inverse = plain.factorize(passes.gram(problem.rows, weigh), weigh).inverse
    return coef + inverse @ problem.rows.sum(residuals)


def _step_weights(likelihood: Likelihood | None, coef: Floats, block: RowBlock) -> Floats:
    """Weigh all rows alike or, given a likelihood, mainly those that are out of range."""
    if likelihood is None:
        return np.ones(len(block.y))
    found = likelihood.derivatives(block.y, block.eta(coef), None, block.separated)
    return np.where(np.isfinite(found.loss + sum(found.score)), 1e-3, 1.0)
