"""Rank detection: finding the directions of the coefficients that change no row's loss."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import DataError
from linkfit.likelihoods.likelihood import Likelihood, Margins
from linkfit.solve import passes
from linkfit.solve.absorbed.hessian import AbsorbedHessian
from linkfit.solve.absorbed.redundancy import lost_levels
from linkfit.solve.dataset import RowBlock
from linkfit.solve.penalty import Penalty
from linkfit.solve.problem import Problem

NEGLIGIBLE = 1e-8  # An effect below this share of a direction's largest counts as rounding.
Chooser = Callable[[RowBlock, Margins], Mask | None]


class NullSpace(NamedTuple):
    """It holds null directions, as columns of a CSR array, and each one's last coefficient.

    Without those coefficients the rest are identified. A direction moves a typical row's
    predictor by about one, if it moves it at all.
    """

    directions: Any
    last: Ints


def null_space(problem: Problem, ignored: Chooser, scales: Floats | None = None) -> NullSpace:
    """Find the directions that move no margin but the `ignored` ones, whatever the weights."""
    weigh = partial(_structure, problem.likelihood, ignored)
    project_block = partial(_project_margins, problem.likelihood, ignored)
    hessian = passes.gram(problem.rows, weigh)
    if problem.penalty is not None:  # a penalised coefficient is always identified
        pinned = Penalty(np.where(problem.penalty.null_space, 0.0, hessian.diagonal() + 1.0))
        problem = replace(problem, penalty=pinned)
        pinned.add_to(hessian)
    if not np.isfinite(hessian.body).all():
        column_scales(problem)  # which names the column
    of_levels = NullSpace(sparse.csr_array((problem.width, 0)), np.zeros(0, int))
    is_first = np.isin(np.arange(problem.width), problem.centring.intercept_columns)
    if isinstance(hessian, AbsorbedHessian):
        of_levels, is_first[hessian.eliminated] = _of_levels(problem, hessian.weights != 0), True
        problem = problem.fix_centred(of_levels.last)
    _, empty, null = problem.factorize(hessian, weigh, project_block=project_block)
    if not len(empty) + null.shape[1]:
        return of_levels
    scales = column_scales(problem) if scales is None else scales
    # Intercepts and absorbed levels count as the first columns, wherever they stand.
    null, last = _echelon(null * scales[:, None], np.argsort(~is_first, kind="stable"))
    units = sparse.coo_array(
        (1 / scales[empty], (empty, np.arange(len(empty)))), shape=(problem.width, len(empty))
    )
    parts = [of_levels.directions, units, sparse.coo_array(null / scales[:, None])]
    directions = sparse.csr_array(sparse.hstack(parts, format="csr"))
    return NullSpace(directions, np.concatenate([of_levels.last, empty, last]))


def diverging_levels(problem: Problem) -> NullSpace:
    """Find the directions of absorbed levels alone that move only separated rows."""
    rows = problem.rows
    return _of_levels(problem, rows.level_graph.by_cell(rows.bare().sum(_not_separated)) != 0)


def _not_separated(block: RowBlock) -> list[Floats]:
    assert block.separated is not None
    return [1.0 - block.separated[0]]


def _of_levels(problem: Problem, kept: Mask) -> NullSpace:
    """Find the directions of absorbed levels that move some cells, but none that is `kept`.

    Those that move no cell at all are left to the levels' solver, which is not troubled by them.
    """
    columns = problem.rows.head.designs[0].eliminated
    if kept.all():
        return NullSpace(sparse.csr_array((problem.width, 0)), np.zeros(0, int))
    free = np.ones(problem.width, bool) if problem.free is None else problem.free
    found = lost_levels(problem.rows.level_graph, kept, free[columns])
    return NullSpace(found.among(problem.width, columns.start), columns.start + found.levels)


def column_scales(problem: Problem) -> Floats:
    """Return the root mean square of each column's nonzero cells, and refuse extreme ones."""
    squares, counts = problem.rows.sum(_squares_and_counts)
    for column in np.flatnonzero((counts > 0) & ~((squares > 1e-240) & (squares < 1e240))):
        raise DataError(
            f"The values of {problem.name(int(column))} are too far from 1 in size to compute "
            "with. Change its units, or correct the cell that is out of scale."
        )
    return np.where(squares > 0, np.sqrt(squares / np.maximum(counts, 1)), 1.0)


def nothing(block: RowBlock, margins: Margins) -> None:
    """Choose no margin, so that `null_space` finds the aliased directions."""
    return


def separated(block: RowBlock, margins: Margins) -> Mask | None:
    """Choose the separated margins, so that `null_space` finds the diverging directions."""
    return block.separated


def _squares_and_counts(block: RowBlock) -> tuple[Floats, Floats]:
    def summed(function: Callable[[Floats], Floats]) -> Floats:
        ones = np.ones(len(block.y))
        return np.concatenate([design.applied(function).rmatvec(ones) for design in block.designs])

    return summed(np.square), summed(lambda cells: (cells != 0).astype(float))


def _forms(likelihood: Likelihood, ignored: Chooser, block: RowBlock) -> Floats:
    margins = likelihood.margins(block.y)
    skip = ignored(block, margins)
    return margins.forms if skip is None else margins.forms * ~skip[:, None]


def _structure(likelihood: Likelihood, ignored: Chooser, block: RowBlock) -> passes.Weights:
    """Return the row weights whose Gram matrix is that of the margins that are not ignored."""
    forms = _forms(likelihood, ignored, block)
    used = np.asarray(forms.any(axis=2))
    return {
        (a, b): np.einsum("mi,mi->i", forms[:, a], forms[:, b])
        for a in range(forms.shape[1])
        for b in range(a, forms.shape[1])
        if a == b or (used[:, a] & used[:, b]).any()
    }


def _project_margins(
    likelihood: Likelihood, ignored: Chooser, directions: Floats, block: RowBlock
) -> tuple[Floats, Floats]:
    """Project through the margins, so that predictors that move together cancel unsquared."""
    forms = _forms(likelihood, ignored, block)
    moves = np.einsum("mki,kdi->mdi", forms, block.matmul(directions))
    inner = np.matmul(moves, moves.transpose(0, 2, 1)).sum(0)
    return block.rmatmul(np.einsum("mki,mdi->kdi", forms, moves)), inner


def _echelon(null: Floats, order: Ints) -> tuple[Floats, Ints]:
    """Reduce a basis to echelon form, where each direction has its own pivot, late in `order`."""
    vectors = np.ascontiguousarray(null[order].T)
    vectors /= np.abs(vectors).max(axis=1, keepdims=True, initial=0)
    last = np.full(len(vectors), -1)
    for column in reversed(np.flatnonzero((np.abs(vectors) > NEGLIGIBLE).any(axis=0))):
        sizes = np.where(last < 0, np.abs(vectors[:, column]), 0)
        if sizes.max() <= NEGLIGIBLE:
            continue
        pivot = int(sizes.argmax())
        last[pivot] = column
        others = np.flatnonzero(vectors[:, column])
        others = others[others != pivot]
        vectors[others] -= np.outer(
            vectors[others, column] / vectors[pivot, column], vectors[pivot]
        )
        vectors[others] /= np.abs(vectors[others]).max(axis=1, keepdims=True)
        if (last >= 0).all():
            break
    vectors[np.abs(vectors) <= 1e-2 * NEGLIGIBLE] = 0
    return vectors.T[np.argsort(order)], order[last]
