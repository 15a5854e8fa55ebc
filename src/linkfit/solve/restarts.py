"""Several starts, for likelihoods that may have more than one peak."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError
from linkfit.solve.newton import Newton
from linkfit.solve.optimum import PATIENCE, Solution, solve
from linkfit.solve.penalty import Penalty
from linkfit.solve.problem import Problem
from linkfit.solve.start import constant_start, null_dispersion, unitless_scales
from linkfit.threads import numerics

SAMPLE = 4000  # Starts are tried on this many rows, or on thirty a column.
STARTS, STARTS_IF_RUGGED = 6, 40  # The search takes more random starts where peaks may be many.
FINISHED = 4  # This many of the sample's highest peaks are followed on all rows.
MANY_ROWS = 50_000  # Beyond this, a fit that gives no cause for doubt gets no further starts.
OUTLYING = 25  # A right model gives a row such a loss less than once in 1e10 rows.
# This ridge, in units of one row's curvature, keeps a search finite and barely moves it.
RIDGE = 1e-3
RUGGED = 30  # With fewer rows per coefficient than this, peaks are many.
SPIKE = 20  # A slope this large, per typical size of its column, fits only a few extreme rows.


def solve_globally(problem: Problem, known: Solution | None = None) -> Solution:
    """Return the best of the optima that many starts reach, and of one already `known`."""
    # No sample could tell the levels of absorbed factors.
    if problem.likelihood.concave or (problem.rows.head.levels and problem.rows.n > SAMPLE):
        return known or solve(problem)
    with numerics():
        peaks: list[Floats | None] = [*_local_optima(problem)[:FINISHED]]
        one_peak = len(peaks) < 2
        if one_peak and problem.rows.n > SAMPLE:
            peaks.clear()  # The usual start uses a larger sample.
        # Only the usual start copes with the edge of a link's range, and with means far apart.
        needs_usual = problem.likelihood.bounded or problem.likelihood.has_dispersion
        if not known and (not peaks or needs_usual):
            peaks.append(None)
        if not problem.likelihood.surrogates():
            found = best_of(problem, peaks, known)
        else:
            with suppress(ConvergenceError):
                known = best_of(problem, peaks, known)
            if known and one_peak and problem.rows.n > MANY_ROWS and _fits_well(known):
                return known
            starts = _promising_starts(problem, _surrogate_optima(problem), known)
            found = best_of(problem, starts, known)
        starts = _promising_starts(problem, _finite_starts(problem, found), found)
        return best_of(problem, starts, found)


def _promising_starts(
    problem: Problem, starts: Iterable[Floats], best: Solution | None
) -> list[Floats]:
    """On many rows, keep only the starts from which a loose search passes the best so far."""
    starts = list(starts)
    if not starts or best is None or problem.rows.n <= SAMPLE:
        return starts
    ridged = _with_faint_ridge(problem, RIDGE**2)
    runs = (Newton(ridged, start, tolerance=1e-4, information=False) for start in starts)
    ends = (newton.run(2 * PATIENCE).coef for newton in runs)
    return [end for end in ends if problem.evaluate(end).loss < best.loss]


def _fits_well(solution: Solution) -> bool:
    """Say whether there is neither separation nor an outlier, the causes of rival peaks."""
    max_loss = solution.problem.evaluate(solution.estimate.coef).max_loss
    return solution.estimate.separation is None and max_loss < OUTLYING


def _with_faint_ridge(problem: Problem, strength: float = RIDGE) -> Problem:
    """Make aliased and separated columns harmless, by shrinking towards the constant start."""
    precision = strength * _row_loss(problem) * unitless_scales(problem) ** 2
    return replace(problem, penalty=Penalty(precision, constant_start(problem)))


def _row_loss(problem: Problem) -> float:
    """Return the size of one row's loss, which under a dispersion has the response's units."""
    if problem.likelihood.has_dispersion:
        return null_dispersion(problem) / 2
    return problem.rows.sum(lambda block: block.total(np.ones(len(block.y)))) / problem.rows.n


def _within_range(problem: Problem, coef: Floats, move: Floats) -> Floats:
    """Shorten a move until the link allows it. Rival peaks often lie near that edge."""
    for _ in range(20 * problem.likelihood.bounded):
        if problem.evaluate(coef + move).valid:
            break
        move = 0.7 * move
    return move


def _surrogate_optima(problem: Problem) -> Iterator[Floats]:
    """Yield the optima of the likelihood's simpler surrogates, to serve as starts."""
    for likelihood in problem.likelihood.surrogates():
        simpler = _with_faint_ridge(replace(problem, likelihood=likelihood))
        newton = Newton(simpler, constant_start(simpler), tolerance=1e-2, information=False)
        yield newton.run(3 * PATIENCE).coef


def _finite_starts(problem: Problem, solution: Solution) -> Iterator[Floats]:
    """Yield finite starts near a separated solution, which may lie beside a higher peak."""
    if (cone := solution.estimate.separation) is not None:
        diverging = np.diff(cone.directions.indptr) > 0
        yield np.where(diverging, constant_start(problem), solution.estimate.coef)
        if problem.rows.n < RUGGED * problem.width:
            yield from _local_optima(problem, steep=True)[:FINISHED]


def best_of(
    problem: Problem,
    starts: Sequence[Floats | None],
    best: Solution | None = None,
    *,
    first: bool = False,
) -> Solution:
    """Return the best optimum from these starts or, with `first`, the first that is reached.

    A peak is refused if the usual start, None, ends higher on the edge of the link's range.
    """
    failure = of_usual = None
    for start in starts:
        try:
            found = solve(problem, start)
        except ConvergenceError as error:
            failure, of_usual = failure or error, error if start is None else of_usual
            continue
        if best is None or found.loss < best.loss - 1e-9 * abs(best.loss):
            best = found
        if first:
            break
    if best is None:
        assert failure is not None
        raise failure
    if of_usual and _ended_higher(problem, of_usual._coef, best):
        raise of_usual
    return best


def _ended_higher(problem: Problem, end: Floats | None, peak: Solution) -> bool:
    """Say whether a search that failed on the edge of the link's range had passed this peak."""
    if end is None or not problem.likelihood.bounded:
        return False
    return problem.evaluate(end).loss < peak.loss - 1e-6 * abs(peak.loss)


def _local_optima(problem: Problem, steep: bool = False) -> list[Floats]:
    """Find a sample's distinct local optima, the best first. A second one extends the search.

    Unless `steep`, a peak with an enormous slope counts only if the usual start finds it: from far
    enough away, some direction nearly always fits a few extreme rows perfectly.
    """
    sample = replace(problem, rows=problem.rows.sample(max(SAMPLE, RUGGED * problem.width)))
    plain, scales = constant_start(sample), unitless_scales(sample)
    row_loss, sample = _row_loss(sample), _with_faint_ridge(sample, RIDGE**2 if steep else RIDGE)
    reach = np.repeat(
        problem.likelihood.scatter(len(problem.intercepts)), [*map(len, problem.centring.centres)]
    )
    reach = reach / scales * (True if problem.free is None else problem.free)
    rng, peaks = np.random.default_rng(0), dict[float, Floats]()
    rugged = problem.rows.n < RUGGED * problem.width
    for k in range(STARTS_IF_RUGGED):
        if k >= STARTS and len(peaks) < 2 and not rugged:
            break
        move = reach * rng.standard_normal(problem.width) * (0 if k == 0 else 1 + k % 3)
        start = plain + _within_range(sample, plain, move)
        found = Newton(sample, start, tolerance=1e-6, information=False).run(3 * PATIENCE)
        modest = steep or k == 0 or np.abs((found.coef - plain) * scales).max() < SPIKE
        is_new = all(abs(found.sums.loss - loss) > 1e-2 * row_loss for loss in peaks)
        if found.outcome == "converged" and modest and is_new:
            peaks[found.sums.loss] = found.coef
    return [peaks[loss] for loss in sorted(peaks)]
