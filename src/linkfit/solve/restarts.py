"""Several starts, for likelihoods that may have more than one peak."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError
from linkfit.solve.newton import Newton
from linkfit.solve.optimum import PATIENCE, Solution, solve
from linkfit.solve.problem import Penalty, Problem
from linkfit.solve.rank import column_scales
from linkfit.solve.start import constant_start
from linkfit.threads import numerics

SAMPLE = 4000  # starts are tried on this many rows, or on thirty a column
STARTS, STARTS_IF_RUGGED = 6, 40
FINISHED = 4  # the highest peaks are followed on all rows
SPIKE = 20  # a slope, per typical size of its column


def solve_globally(problem: Problem, known: Solution | None = None) -> Solution:
    """The best of the optima that many starts reach, and of one that is already `known`."""
    if problem.likelihood.concave:
        return known or solve(problem)
    with numerics():
        peaks: list[Floats | None] = [*_peaks(problem)[:FINISHED]]
    if len(peaks) < 2 and problem.rows.n > SAMPLE:  # the usual start uses a larger sample
        return known or solve(problem)
    return best_of(problem, peaks or [None], known)


def best_of(
    problem: Problem,
    starts: Sequence[Floats | None],
    best: Solution | None = None,
    *,
    first: bool = False,
) -> Solution:
    """The best optimum from these starts, or with `first` the first that is reached."""
    failure = None
    for start in starts:
        try:
            found = solve(problem, start)
        except ConvergenceError as error:
            failure = failure or error
            continue
        if best is None or found.loss < best.loss - 1e-9 * abs(best.loss):
            best = found
        if first:
            break
    if best is None:
        assert failure is not None
        raise failure
    return best


def _peaks(problem: Problem) -> list[Floats]:
    """Distinct peaks of a sample, the highest first. A second one makes the search go on longer.

    A peak with an enormous slope counts only if the usual start finds it: from far enough away,
    some direction nearly always fits a few extreme rows perfectly.
    """
    sample = replace(problem, rows=problem.rows.sample(max(SAMPLE, 30 * problem.width)))
    plain, scales = constant_start(sample), column_scales(sample)
    # A faint ridge makes aliased and separated columns harmless while the peaks are counted.
    weight = sample.rows.sum(lambda batch: batch.total(np.ones(len(batch.y)))) / sample.rows.n
    sample = replace(sample, penalty=Penalty(1e-3 * weight * scales**2, plain))
    reach = np.repeat(
        problem.likelihood.scatter(len(problem.anchors)), [*map(len, problem.layout.centres)]
    )
    reach = reach / scales * (True if problem.free is None else problem.free)
    rng, peaks = np.random.default_rng(0), dict[float, Floats]()
    rugged = sample.rows.n < 30 * problem.width
    for k in range(STARTS_IF_RUGGED):
        if k >= STARTS and len(peaks) < 2 and not rugged:
            break
        start = plain + reach * rng.standard_normal(problem.width) * (0 if k == 0 else 1 + k % 3)
        found = Newton(sample, start, tolerance=1e-6, information=False).run(3 * PATIENCE)
        modest = k == 0 or np.abs((found.coef - plain) * scales).max() < SPIKE
        is_new = all(abs(found.sums.loss - loss) > 1e-2 * weight for loss in peaks)
        if found.outcome == "converged" and modest and is_new:
            peaks[found.sums.loss] = found.coef
    return [peaks[loss] for loss in sorted(peaks)]
