"""Iterative refinement, for stiff problems: those where some rows outweigh others enormously.

The rounding in the heavy rows' scores then swamps the light rows' scores, and the loss cannot show
what the light rows gain. So the score is summed without rounding, and a step is judged by how far
it moves each row. What exact sums cannot save is refused.
"""

import math
from functools import partial

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.solve.dataset import RowBlock
from linkfit.solve.factorize import InverseRoot
from linkfit.solve.newton import EPSILON, Result
from linkfit.solve.problem import Problem

DOUBT = 1e-9  # A coefficient is refined if rounding may have reached this share of it.
ACCURACY = 1e-6  # Rounding may move no row's predictor by more than this share of its size.
REPRESENTABLE = 0.05  # Coefficients that cancel must still give a predictor to within this share.
MOST_STEPS = 200  # At the longest step allowed, this crosses forty orders of magnitude.
SMALL = 1.0  # A linear model's response below this may be zero but for the rounding in the data.
_CONVERGED = 1e-10  # The steps end once no row moves by this share of its size.
_LONGEST = 0.5  # No step moves a row by more than this share, since the loss cannot judge it.
_NULL = 1e-13  # The columns have full rank, so a weak direction is real until it is rounding.
_BITS = 26  # Sums of 2^15 such numbers, times whole numbers up to 2^11, are exact.


def is_in_doubt(problem: Problem, result: Result) -> bool:
    """Say whether rounding may show in the first nine digits of a coefficient or a small mean."""
    inflation = np.maximum.reduce(result.variances * result.diagonal, initial=1.0)
    noise = result.variances * (EPSILON**2 * inflation * problem.dispersion_near(result.sums.loss))
    if (noise > (DOUBT * result.coef) ** 2).any():
        return True
    if not problem.likelihood.quadratic:
        return False
    y = problem.rows.head.y
    y = np.abs(y[:: len(y) // 256 + 1])
    return bool(y.min(where=y > 0, initial=np.inf) < DOUBT * y.max())


def refine(problem: Problem, coef: Floats) -> Result | None:
    """Take Fisher-scoring steps until no row moves. Return None if they do not converge."""
    likelihood, before = problem.likelihood, np.inf
    largest = problem.rows.bare().sum(lambda block: float(np.abs(block.y).max()), max)
    for passes in range(MOST_STEPS):
        sums = problem.evaluate(coef, "expected", pearson=True)
        if not sums.valid or sums.hessian is None:
            return None
        factors = problem.factorize(sums.hessian, problem.curvatures(coef, "expected"), null=_NULL)
        if factors.singular:
            return None
        parts, noise = problem.rows.sum(partial(_score_parts, likelihood, coef))
        step = factors.inverse @ np.array([math.fsum(column) for column in np.transpose(parts)])
        noise = EPSILON * np.sqrt(noise) * np.random.default_rng(0).standard_normal(len(coef))
        steps = np.column_stack([step, factors.inverse @ noise])
        visit = partial(_moves, likelihood, coef, steps, largest)
        move, rounding, coarseness = problem.rows.sum(visit, lambda a, b: np.maximum(a, b))
        if (
            move < max(_CONVERGED, min(10 * rounding, _LONGEST))
            or before / 2 < move < ACCURACY / 100
        ):
            if rounding > ACCURACY or coarseness > REPRESENTABLE:
                raise too_far_apart()
            variances, diagonal = factors.inverse.variances(), sums.hessian.diagonal()
            found = sums, InverseRoot(factors.inverse), 3 * (passes + 1), variances, diagonal
            return Result("converged", coef + step, step, *found)
        coef, before = coef + step * (1 if likelihood.quadratic else min(_LONGEST / move, 1)), move
    return None


def too_far_apart() -> DataError:
    return DataError(
        "Some rows outweigh others so far, by their weights or their means, that the lighter rows' "
        "coefficients are lost in rounding. Look for a cell that is out of scale, fit the groups "
        "apart, or use family='gamma' with link='log'."
    )


def _score_parts(
    likelihood: Likelihood, coef: Floats, block: RowBlock
) -> tuple[list[Floats], Floats]:
    """Split the score into parts, of which the large ones are exact for columns of whole numbers.

    The second result is the sum of the squared terms that other cells round.
    """
    found = likelihood.derivatives(block.y, block.eta(coef), None, block.separated)
    rest, (design,), parts = block.weighted(found.score[0]), block.designs, []
    inexact = design.applied(lambda x: x * x * ((x != np.rint(x)) | (np.abs(x) > 2**11)))
    # A factor's cells of 1 are implied, so `applied` cannot clear them.
    noise = inexact.rmatvec(rest * rest) - design.applied(np.zeros_like).rmatvec(rest * rest)
    for _ in range(2):
        unit = math.ldexp(1.0, max(math.frexp(np.abs(rest).max())[1] - _BITS, -1000))
        coarse = np.rint(rest / unit) * unit
        parts.append(design.rmatvec(coarse))
        rest = rest - coarse
    return [*parts, design.rmatvec(rest)], noise + design.applied(np.square).rmatvec(rest * rest)


def _moves(
    likelihood: Likelihood, coef: Floats, steps: Floats, largest: float, block: RowBlock
) -> Floats:
    """Return the largest relative move of a row under each step, and by rounding its terms.

    A linear model's rows may lie at zero, which has no digits to keep. Such rows are measured
    against the `largest` response and their own terms instead.
    """
    size, offset = np.abs(block.eta(coef)[0]), block.offsets[0]
    terms = block.designs[0].applied(np.abs).matvec(np.abs(coef))
    terms = terms if offset is None else terms + np.abs(offset)
    if likelihood.quadratic:
        y = np.abs(block.y)
        size += np.where(y < SMALL, largest + terms + 1e-300, y)
    elif not likelihood.is_relative:
        size = 1 + size / 10
    moves, spacing = np.abs(block.matmul(steps)[0]), EPSILON * terms
    has_units = likelihood.is_relative or likelihood.quadratic
    found = np.vstack([moves[0] - 2 * spacing, moves[1], spacing * has_units]) / size
    return np.max(
        found if block.separated is None else found * ~block.separated[0], axis=1, initial=0
    )
