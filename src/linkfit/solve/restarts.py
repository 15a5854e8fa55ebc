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
SCATTERED = 4


def solve_globally(problem: Problem, hints: Sequence[Floats] = ()) -> Solution:
    """The best of the optima reached from the usual start, from `hints` and from scattered points.

    A scattered start counts only if it ends at a finite optimum: from far enough away, some
    direction nearly always fits a few extreme rows perfectly.
    """
    if problem.likelihood.concave:
        return solve(problem)
    with numerics():
        peaks = _peaks(problem, hints)
    best, failure = None, None
    for start in peaks:
        try:
            found = solve(problem, start)
        except ConvergenceError as error:
            failure = failure or error
            continue
        if best is None or found.loss < best.loss - 1e-9 * abs(best.loss):
            best = found
    if best is None:
        assert failure is not None
        raise failure
    return best


def _peaks(problem: Problem, hints: Sequence[Floats]) -> list[Floats | None]:
    """Distinct points worth finishing from; None stands for the usual start."""
    sample = replace(problem, rows=problem.rows.sample(max(SAMPLE, 30 * problem.width)))
    plain, scales = constant_start(sample), column_scales(sample)
    # A faint ridge makes aliased and separated columns harmless while the peaks are counted.
    weight = sample.rows.sum(lambda batch: batch.total(np.ones(len(batch.y)))) / sample.rows.n
    sample = replace(sample, penalty=Penalty(1e-3 * weight * scales**2, plain))
    moves = np.random.default_rng(0).standard_normal((SCATTERED // 2, problem.width))
    moves *= 2 / scales / np.sqrt(problem.width) * (True if problem.free is None else problem.free)
    peaks: dict[float, Floats] = {}
    for k, start in enumerate([plain, *hints, *(plain + moves), *(plain - moves)]):
        found = Newton(sample, start, tolerance=1e-6, information=False).run(3 * PATIENCE)
        modest = k <= len(hints) or np.abs((found.coef - plain) * scales).max() < 15
        is_new = all(abs(found.sums.loss - loss) > 1e-3 * weight for loss in peaks)
        if found.outcome == "converged" and modest and is_new:
            peaks[found.sums.loss] = found.coef
    if len(peaks) < 2 and sample.rows.n < problem.rows.n:
        return [None]  # whose own, larger sample is the better start
    return [*(peaks[loss] for loss in sorted(peaks)[:3]), *([None] * (len(peaks) != 1))]
