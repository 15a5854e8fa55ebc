"""Separation: finding the margins that some direction sends to infinity at no cost to any other.

A margin is marked as separated only with such a direction in hand. `mle_exists` proves at the end
that none was missed, so the guesses that narrow the search cannot make an answer wrong.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Mask
from linkfit.likelihoods.likelihood import Likelihood, Margins
from linkfit.solve import rank
from linkfit.solve.cone import distinct_rays, separating_directions, simplified
from linkfit.solve.dataset import InMemoryData, RowBlock, add
from linkfit.solve.microaggregation import MOST_RAYS, averaged, large_parts
from linkfit.solve.newton import Result
from linkfit.solve.problem import Problem
from linkfit.solve.rank import NEGLIGIBLE, Chooser
from linkfit.solve.recession import RecessionCone, keys_of, moves_of
from linkfit.solve.start import SAMPLE_SHARE, subsample

FEW_ROWS = 5000  # Up to this many rows, the linear program takes every open margin.
FAR = 2.0  # A margin beyond this may be on its way to infinity.
MOVING = 1e-4  # So may a margin that Newton's step moves by this much.
# As large a share of new rows needs a proof of its own as pruning leaves of the training rows.
UNPRUNED = 0.05  # Beyond this share, new rows are judged by the smaller cone.


def mle_exists(problem: Problem, result: Result) -> bool:
    """Say whether a converged point is an optimum, and not on a plateau or diverging direction.

    Along such a direction Newton's step moves some margin by about one, however little it gains.
    A step moves a row by at most sqrt(decrement / curvature), which usually decides it for free.
    """
    likelihood = problem.likelihood
    kept_finite = likelihood.has_limits and not problem.can_diverge  # by Firth's adjustment
    if likelihood.quadratic or kept_finite:
        return True
    bound_holds = len(problem.intercepts) == 1 and not likelihood.is_relative
    if bound_holds and result.sums.min_curvature * MOVING**2 > abs(result.decrement):
        return True
    move = problem.rows.sum(partial(_largest_move, likelihood, result.coef, result.step), max)
    return bool(move < MOVING)


def _largest_move(likelihood: Likelihood, coef: Floats, step: Floats, block: RowBlock) -> float:
    margins = likelihood.margins(block.y)
    moves = np.abs(_along(margins, block.product(step)))
    size = np.abs(_along(margins, block.eta(coef)))
    moves /= size + 1e-300 if likelihood.is_relative else 1 + MOVING * size  # far rows round
    return float((moves if block.separated is None else moves * ~block.separated).max())


def _along(margins: Margins, eta: Floats) -> Floats:
    """Return the margins of predictors (predictor, row), or of sets (predictor, set, row)."""
    return np.einsum("mki,k...i->m...i", margins.forms, eta)


def mark_levels(problem: Problem) -> tuple[Problem, rank.NullSpace | None] | None:
    """Mark as separated the levels whose responses are all at one extreme, just by counting.

    Their diverging directions come too, where each is simply a column of an ordinary factor.
    """
    designs = problem.rows.head.designs
    if not problem.can_diverge or not any(design.factors for design in designs):
        return None
    visit = partial(_blocking_rows, problem.likelihood)
    # A row that blocks a level in the subsample does so in the whole, which spares a pass.
    some = subsample(problem)
    if some is problem.rows and some.n > SAMPLE_SHARE * FEW_ROWS and some.head.levels is None:
        some = some.sample(some.n // SAMPLE_SHARE)
    if some is not problem.rows and problem.rows.head.levels is None:
        tallies = some.fold(visit).items()
        if all((up * down)[_movable(problem, k)].all() for k, (up, down) in tallies):
            return None
    one_sided = {}
    for k, (up, down) in problem.rows.fold(visit).items():
        levels = _movable(problem, k) & ((up == 0) != (down == 0))
        if levels.any():
            one_sided[k] = levels
    if not one_sided:
        return None
    marked = _mark(problem, partial(_in_levels, one_sided))
    is_plain = len(designs) == 1 and problem.rows.head.levels is None
    return marked, _own_columns(problem, one_sided[0]) if is_plain else None


def _own_columns(problem: Problem, chosen: Mask) -> rank.NullSpace | None:
    """Return the directions of the chosen levels if each is a column, and all are of one factor.

    Such columns share no row, so none of them can be aliased with the others.
    """
    factors = problem.rows.head.designs[0].factors
    columns = np.concatenate([np.append(own, -1) for own in factors])[chosen]
    if not any(np.isin(columns, own).all() for own in factors):
        return None
    return rank.NullSpace(sparse.eye_array(problem.width, format="csr")[:, columns], columns)


def _movable(problem: Problem, k: int) -> Mask:
    """Say which levels of predictor k the coefficients can move on their own."""
    movable = np.ones(problem.width, bool) if problem.free is None else problem.free
    if problem.penalty is not None:
        movable = movable & problem.penalty.null_space
    intercepts, own = list(problem.intercepts[k].columns), movable[problem.centring.parts[k]]
    has_intercept = bool(intercepts) and movable[intercepts].all()
    # A base level moves against the intercept and all the other levels.
    factors = problem.rows.head.designs[k].factors
    return np.concatenate([np.append(own[f], has_intercept and own[f].all()) for f in factors])


def _blocking_rows(likelihood: Likelihood, data: InMemoryData) -> dict[int, tuple[Floats, Floats]]:
    """For each predictor and level, count the rows that forbid moving it up, and down."""
    tallies: dict[int, tuple[Floats, Floats]] = {}
    with_factors = {k: design for k, design in enumerate(data.designs) if design.factors}
    for block in data.with_designs(()).blocks(least=data.amortising_rows):
        forms, is_open = likelihood.margins(block.y)
        for k, design in with_factors.items():
            form, start = forms[:, k], block.rows.start - data.first
            closed = (form != 0) & ~is_open
            counts = ((closed | against).any(axis=0) * 1.0 for against in (form < 0, form > 0))
            tallies[k] = add(tallies.get(k), tuple(design.level_sums(c, start) for c in counts))
    return tallies


def _in_levels(one_sided: dict[int, Mask], block: RowBlock, margins: Margins) -> Mask:
    found = np.zeros(margins.open.shape, bool)
    for k, levels in one_sided.items():
        found |= block.designs[k].has_level(levels) & (margins.forms[:, k] != 0)
    return found


def mark_directions(problem: Problem, result: Result) -> Problem | None:
    """Mark what any combination of columns separates, or return None if nothing new is."""
    if not problem.can_diverge:
        return None
    if problem.penalty is None and _separates_all(problem, result.coef):
        return _mark(problem, _open)
    return _mark_among(
        problem, _open if problem.rows.n <= FEW_ROWS else partial(_candidates, result)
    )


def mark_along(problem: Problem, directions: Any) -> Problem | None:
    """Mark what is separated in the given directions, such as those of a sample."""
    combined = _random_combinations(directions)

    def candidates(block: RowBlock, margins: Margins) -> Mask:
        found = margins.open & _moved(combined, block, margins)
        return found if block.separated is None else found | block.separated

    return _mark_among(problem, candidates)


def _random_combinations(directions: Any) -> Floats:
    """Return two random combinations, which move whatever any of the directions does."""
    return directions @ np.random.default_rng(0).uniform(1, 2, (directions.shape[1], 2))


def _moved(directions: Floats, block: RowBlock, margins: Margins) -> Mask:
    return np.asarray((np.abs(_along(margins, block.matmul(directions))) > NEGLIGIBLE).any(axis=1))


def _mark_among(problem: Problem, candidates: Chooser) -> Problem | None:
    """Search for separation among the directions that move no margin but the candidates."""
    directions = rank.null_space(problem, candidates).directions
    if not directions.shape[1]:
        return None

    def unmarked(block: RowBlock, margins: Margins) -> Mask | None:
        chosen = candidates(block, margins)
        return chosen if block.separated is None or chosen is None else chosen & ~block.separated

    if not (found := separating_directions(_rays(problem, directions, unmarked))):
        return None
    return _mark(problem, partial(_moved_by, directions @ np.transpose(found)))


def mark_recoded(problem: Problem, result: Result) -> Problem | None:
    """Mark a divergence that only the likelihood can see (through `Likelihood.recoded`)."""
    likelihood = problem.likelihood
    if not likelihood.is_mixture:
        return None

    def recode(data: InMemoryData) -> InMemoryData:
        # `trials` is free in such a model, and carries the true responses meanwhile.
        y = data.collect(lambda block: likelihood.recoded(block.y, block.eta(result.coef)))
        if data.separated is not None:  # a separated row's predictors mean nothing
            y = np.where(data.separated.any(axis=0), data.y, y)
        return replace(data, y=y, trials=data.y)

    def keep_if_separated(data: InMemoryData) -> InMemoryData:
        assert data.separated is not None and data.trials is not None
        y = np.where(data.separated.any(axis=0), data.y, data.trials)
        return replace(data, y=y, trials=None)

    found = mark_directions(replace(problem, rows=problem.rows.map(recode)), result)
    return found and replace(found, rows=found.rows.map(keep_if_separated))


def confirmed(problem: Problem, directions: Any) -> Problem:
    """Keep marked as separated only those margins that the diverging directions do move.

    Beside a row that is 1e12 times as far out, all others look as if they lay on a boundary.
    """
    likelihood, combined = problem.likelihood, _random_combinations(directions)

    def moved(block: RowBlock) -> Mask:
        assert block.separated is not None
        return block.separated & _moved(combined, block, likelihood.margins(block.y))

    rows = problem.rows.map(lambda data: replace(data, separated=data.collect(moved)))
    return replace(problem, rows=rows)


def recession_cone(problem: Problem, directions: Any) -> RecessionCone:
    """Return the recession cone of directions that move only the separated margins.

    Where it would have a ray for very many rows, it has averages and the coefficients' signs.
    """
    rays = _rays(problem, directions, rank.separated)
    change, simple = simplified(rays)
    exact = RecessionCone(directions @ change, simple)
    if simple.shape[0] <= MOST_RAYS or not (parts := large_parts(simple)):
        return exact
    moved, functionals = rays @ change, problem.centring.raw_functionals()
    signs = np.nan_to_num(np.sign(exact.divergence(functionals)))
    signed = sparse.diags_array(signs) @ moves_of(functionals, directions)
    change, inner = simplified(distinct_rays(sparse.vstack([averaged(rays, moved, parts), signed])))
    lengths = np.diff(simple.tocsc().indptr)  # This counts the rays that touch each axis.
    is_slow = lengths.max() > UNPRUNED * rays.shape[0]
    keys = np.sort(keys_of(moved)) if is_slow else None
    return RecessionCone(directions @ change, inner, exact, keys)


def count_separated(problem: Problem) -> tuple[int, bool]:
    """Count the rows with a separated margin, and say whether any other margin is left."""
    rows, left = problem.rows.bare().sum(partial(_tally, problem.likelihood))
    return int(rows), bool(left)


def _tally(likelihood: Likelihood, block: RowBlock) -> tuple[int, int]:
    assert block.separated is not None
    present = likelihood.margins(block.y).forms.any(axis=1)
    rows = block.separated.any(axis=0)
    count = rows.sum() if block.freq is None else block.freq @ rows
    return round(float(count)), int((present & ~block.separated).sum())


def _separates_all(problem: Problem, coef: Floats) -> bool:
    """Say whether the coefficients themselves are a direction of complete separation."""
    direction = coef if problem.free is None else coef * problem.free

    def behind(block: RowBlock) -> int:
        margins = problem.likelihood.margins(block.y)
        ahead = margins.open & (_along(margins, block.product(direction)) > 1e-3)
        return int((margins.forms.any(axis=1) & ~ahead).sum())

    return not problem.rows.sum(behind)


def _open(block: RowBlock, margins: Margins) -> Mask:
    return margins.open


def _candidates(result: Result, block: RowBlock, margins: Margins) -> Mask:
    """Choose the open margins that are far out already, or that Newton's step still moves."""
    far = _along(margins, block.eta(result.coef)) > FAR
    found = margins.open & (far | (_along(margins, block.product(result.step)) > MOVING))
    return found if block.separated is None else found | block.separated


def _moved_by(directions: Floats, block: RowBlock, margins: Margins) -> Mask:
    moves = _along(margins, block.matmul(directions))
    return margins.open & (moves > NEGLIGIBLE).any(axis=1)


def _mark(problem: Problem, choose: Chooser) -> Problem:
    """Return the problem with the chosen margins added to its separated ones."""
    likelihood = problem.likelihood

    def separated(block: RowBlock) -> Mask:
        found = choose(block, likelihood.margins(block.y))
        assert found is not None
        return found if block.separated is None else found | block.separated

    def marked(data: InMemoryData) -> InMemoryData:
        found = data.collect(separated)
        return replace(data, separated=found, y=likelihood.without_moot(data.y, found))

    return replace(problem, rows=problem.rows.map(marked))


def _rays(problem: Problem, directions: Any, choose: Chooser) -> Any:
    """Return how the directions move the chosen margins, with a row for each distinct way."""
    likelihood = problem.likelihood

    def is_chosen(block: RowBlock) -> Mask:
        return np.asarray(np.any(np.asarray(choose(block, likelihood.margins(block.y))), axis=0))

    def visit(block: RowBlock) -> Any:
        margins, n = likelihood.margins(block.y), len(block.y)
        margin, row = np.nonzero(np.asarray(choose(block, margins)))
        found = sparse.csr_array((len(row), directions.shape[1]))
        for k, (design, share) in enumerate(block.shares(directions)):
            if share.nnz and len(row):
                picked = margins.forms[margin, k, row], row, np.arange(len(row) + 1)
                found += sparse.csr_array(picked, (len(row), n)) @ design.times_sparse(share)
        return distinct_rays(found)

    def of_chosen(data: InMemoryData) -> list[Any]:
        """The chosen rows are usually few, and a sparse product on all would cost a Hessian."""
        rows = np.flatnonzero(np.concatenate(list(map(is_chosen, data.blocks()))))
        return list(map(visit, data.take(rows).blocks())) if len(rows) else []

    none = sparse.csr_array((0, directions.shape[1]))
    return distinct_rays(sparse.vstack([none, *problem.rows.fold(of_chosen, size=problem.rows.n)]))
