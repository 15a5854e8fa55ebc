"""Separation: finding the margins that some direction sends to infinity at no cost to any other.

A margin is *settled* only with such a direction in hand. That none was missed is proved at the
end, by `mle_exists`, so the guesses that narrow the search cannot make an answer wrong.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Mask
from linkfit.design.sparse_rows import kernels
from linkfit.likelihoods.likelihood import Likelihood, Margins
from linkfit.solve import rank
from linkfit.solve.cone import distinct_rays, escapes, simplified
from linkfit.solve.dataset import InMemoryData, RowBlock
from linkfit.solve.microaggregation import MOST_RAYS, averaged, large_parts
from linkfit.solve.newton import Result
from linkfit.solve.problem import Problem
from linkfit.solve.rank import NEGLIGIBLE, Chooser
from linkfit.solve.recession import RecessionCone, keys_of, moves_of
from linkfit.solve.start import subsample

FEW_ROWS = 5000  # up to here the linear program takes every open margin
FAR = 2.0  # a margin beyond this may be on its way to infinity
MOVING = 1e-4  # and so may one that Newton's step moves by this much
# As large a share of new rows needs a proof of its own as pruning leaves of the training rows.
UNPRUNED = 0.05  # Beyond this share, new rows are judged by the smaller cone.


def mle_exists(problem: Problem, result: Result) -> bool:
    """Whether a converged point is a true optimum, not one on a plateau or diverging direction.

    Along such a direction Newton's step moves some margin by about one, however little it gains.
    A step moves a row by at most sqrt(decrement / curvature), which usually settles it for free.
    """
    likelihood = problem.likelihood
    kept_finite = likelihood.has_limits and not problem.can_diverge  # by Firth's adjustment
    if likelihood.quadratic or kept_finite:
        return True
    bound_holds = len(problem.intercepts) == 1 and not likelihood.is_relative
    if bound_holds and result.sums.flattest * MOVING**2 > abs(result.decrement):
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
    """The margins of predictors (predictor, row), or of several sets (predictor, set, row)."""
    return np.einsum("mki,k...i->m...i", margins.forms, eta)


def settle_levels(problem: Problem) -> Problem | None:
    """Settle the rows of factor levels whose responses all lean one way. This only counts."""
    designs = problem.rows.head.designs
    if not problem.can_diverge or all(d.entries is None for d in designs):
        return None
    visit = partial(_obstacles, problem.likelihood)
    if (
        some := subsample(problem)
    ) is not problem.rows:  # an obstacle among some rows is one in all
        tallies = some.fold(visit).items()
        if all((up * down)[_movable(problem, k)].all() for k, (up, down) in tallies):
            return None
    leaning = {}
    for k, (up, down) in problem.rows.fold(visit).items():
        sign = _movable(problem, k) * ((up == 0).astype(float) - (down == 0))
        if sign.any():
            leaning[k] = sign
    return _settle(problem, partial(_in_levels, leaning)) if leaning else None


def _movable(problem: Problem, k: int) -> Mask:
    """The slots of predictor k that are levels which the coefficients can move on their own."""
    movable = np.ones(problem.width, bool) if problem.free is None else problem.free
    if problem.penalty is not None:
        movable = movable & (problem.penalty.precision == 0)
    slots, intercept = problem.rows.head.designs[k].storage.slots, problem.intercepts[k]
    assert slots is not None
    can = np.append(movable[problem.centring.parts[k]], False)[slots.column]
    allowed = np.zeros(len(slots), bool)
    for factor in slots.factors:  # a base level moves against the intercept and all the others
        allowed[factor] = can[factor]
        base = (
            can[factor][:-1].all() and intercept.columns and movable[list(intercept.columns)].all()
        )
        allowed[factor.stop - 1] = bool(base)
    return allowed


def _obstacles(likelihood: Likelihood, table: InMemoryData) -> dict[int, tuple[Floats, Floats]]:
    """For each predictor and slot, the rows that forbid moving it up, and down."""
    tallies = {
        k: (np.zeros(len(slots)), np.zeros(len(slots)))
        for k, design in enumerate(table.designs)
        if (slots := design.storage.slots) is not None
    }
    for block in table.with_designs(()).blocks():
        forms, is_open = likelihood.margins(block.y)
        start, stop = block.rows.start - table.first, block.rows.stop - table.first
        for k, (up, down) in tallies.items():
            entries, form = table.designs[k].entries, forms[:, k]
            assert entries is not None
            pinned = (form != 0) & ~is_open
            for against, out in ((form < 0, up), (form > 0, down)):
                count = (pinned | against).any(axis=0).astype(float)
                kernels().scatter(entries.starts[start : stop + 1], entries.slots, None, count, out)
    return tallies


def _in_levels(leaning: dict[int, Floats], block: RowBlock, margins: Margins) -> Mask:
    found = np.zeros(margins.open.shape, bool)
    for k, sign in leaning.items():
        entries, hits = block.designs[k].entries, np.zeros(len(block.y))
        assert entries is not None
        kernels().gather(entries.starts, entries.slots, None, np.abs(sign), hits)
        found |= (hits > 0) & (margins.forms[:, k] != 0)
    return found


def settle_directions(problem: Problem, result: Result) -> Problem | None:
    """Settle what any combination of columns separates, or return None if nothing new is."""
    if not problem.can_diverge:
        return None
    if problem.penalty is None and _separates_all(problem, result.coef):
        return _settle(problem, _open)
    return _settle_among(
        problem, _open if problem.rows.n <= FEW_ROWS else partial(_suspects, result)
    )


def settle_along(problem: Problem, directions: Any) -> Problem | None:
    """Settle what is separated in the given directions, such as those of a sample."""
    mixed = _mixed(directions)

    def suspects(block: RowBlock, margins: Margins) -> Mask:
        found = margins.open & _moved(mixed, block, margins)
        return found if block.separated is None else found | block.separated

    return _settle_among(problem, suspects)


def _mixed(directions: Any) -> Floats:
    """Two random mixtures move whatever any of the directions does."""
    return directions @ np.random.default_rng(0).uniform(1, 2, (directions.shape[1], 2))


def _moved(directions: Floats, block: RowBlock, margins: Margins) -> Mask:
    return np.asarray((np.abs(_along(margins, block.matmul(directions))) > NEGLIGIBLE).any(axis=1))


def _settle_among(problem: Problem, suspects: Chooser) -> Problem | None:
    """Search the directions that move no margin but the suspects."""
    directions = rank.null_space(problem, suspects).directions
    if not directions.shape[1]:
        return None

    def unsettled(block: RowBlock, margins: Margins) -> Mask | None:
        chosen = suspects(block, margins)
        return chosen if block.separated is None or chosen is None else chosen & ~block.separated

    if not (found := escapes(_rays(problem, directions, unsettled))):
        return None
    return _settle(problem, partial(_moved_by, directions @ np.transpose(found)))


def settle_recoded(problem: Problem, result: Result) -> Problem | None:
    """The same for a divergence that only the likelihood can tell (see `Likelihood.recoded`)."""
    likelihood = problem.likelihood
    if type(likelihood).recoded is Likelihood.recoded:
        return None

    def recode(table: InMemoryData) -> InMemoryData:
        # `trials` is free in such a model, and carries the true responses meanwhile.
        y = table.collect(lambda block: likelihood.recoded(block.y, block.eta(result.coef)))
        if table.separated is not None:  # a settled row's predictors mean nothing
            y = np.where(table.separated.any(axis=0), table.y, y)
        return replace(table, y=y, trials=table.y)

    def keep_if_separated(table: InMemoryData) -> InMemoryData:
        assert table.separated is not None and table.trials is not None
        y = np.where(table.separated.any(axis=0), table.y, table.trials)
        return replace(table, y=y, trials=None)

    found = settle_directions(replace(problem, rows=problem.rows.map(recode)), result)
    return found and replace(found, rows=found.rows.map(keep_if_separated))


def confirmed(problem: Problem, directions: Any) -> Problem:
    """The problem with only those margins settled that the diverging directions do move.

    Beside a row that is 1e12 times as far out, all others look as if they lay on a boundary.
    """
    likelihood, mixed = problem.likelihood, _mixed(directions)

    def moved(block: RowBlock) -> Mask:
        assert block.separated is not None
        return block.separated & _moved(mixed, block, likelihood.margins(block.y))

    rows = problem.rows.map(lambda table: replace(table, separated=table.collect(moved)))
    return replace(problem, rows=rows)


def limit_of(problem: Problem, directions: Any) -> RecessionCone:
    """Return the limit whose directions move only the separated margins.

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
    """How many rows have a settled margin, and whether any margin is left."""
    rows, left = problem.rows.bare().sum(partial(_tally, problem.likelihood))
    return int(rows), bool(left)


def _tally(likelihood: Likelihood, block: RowBlock) -> tuple[int, int]:
    assert block.separated is not None
    present = likelihood.margins(block.y).forms.any(axis=1)
    rows = block.separated.any(axis=0)
    count = rows.sum() if block.freq is None else block.freq @ rows
    return round(float(count)), int((present & ~block.separated).sum())


def _separates_all(problem: Problem, coef: Floats) -> bool:
    direction = coef if problem.free is None else coef * problem.free

    def behind(block: RowBlock) -> int:
        margins = problem.likelihood.margins(block.y)
        ahead = margins.open & (_along(margins, block.product(direction)) > 1e-3)
        return int((margins.forms.any(axis=1) & ~ahead).sum())

    return not problem.rows.sum(behind)


def _open(block: RowBlock, margins: Margins) -> Mask:
    return margins.open


def _suspects(result: Result, block: RowBlock, margins: Margins) -> Mask:
    far = _along(margins, block.eta(result.coef)) > FAR
    found = margins.open & (far | (_along(margins, block.product(result.step)) > MOVING))
    return found if block.separated is None else found | block.separated


def _moved_by(escapes: Floats, block: RowBlock, margins: Margins) -> Mask:
    moves = _along(margins, block.matmul(escapes))
    return margins.open & (moves > NEGLIGIBLE).any(axis=1)


def _settle(problem: Problem, choose: Chooser) -> Problem:
    likelihood = problem.likelihood

    def separated(block: RowBlock) -> Mask:
        found = choose(block, likelihood.margins(block.y))
        assert found is not None
        return found if block.separated is None else found | block.separated

    def marked(table: InMemoryData) -> InMemoryData:
        found = table.collect(separated)
        return replace(table, separated=found, y=likelihood.without_moot(table.y, found))

    return replace(problem, rows=problem.rows.map(marked))


def _rays(problem: Problem, directions: Any, choose: Chooser) -> Any:
    """How the directions move the chosen margins: a row for each distinct way."""
    likelihood = problem.likelihood

    def visit(block: RowBlock) -> list[Any]:
        margins, n = likelihood.margins(block.y), len(block.y)
        margin, row = np.nonzero(np.asarray(choose(block, margins)))
        found = sparse.csr_array((len(row), directions.shape[1]))
        for k, (design, share) in enumerate(block.shares(directions)):
            if share.nnz and len(row):
                picked = margins.forms[margin, k, row], row, np.arange(len(row) + 1)
                found += sparse.csr_array(picked, (len(row), n)) @ design.times_sparse(share)
        return [distinct_rays(found)]

    return distinct_rays(sparse.vstack(problem.rows.sum(visit)))
