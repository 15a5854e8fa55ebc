"""Pseudo-transient continuation, for a score whose slope is not the Hessian that comes with it.

Firth's adjustment can bend the score far more than the information says, or the other way. Steps on
the information alone then crawl or swing. Implicit steps along the same flow do neither, and become
Newton's own as they lengthen (Kelley and Keyes 1998).
"""

import numpy as np

from linkfit.arrays import Floats
from linkfit.solve.problem import Problem

MOST_COLUMNS = 500  # Each step takes a pass per column, so wider problems are left alone.
MOST_STEPS = 150
_SOLVED = 1e-22  # The score is zero once its squared length, in standard errors, is below this.
_PROBE = 1e-6  # A forward difference takes a step of this many standard errors.


def nearest_root(problem: Problem, coef: Floats) -> Floats:
    """Follow the score to a point where it vanishes, or as far as that goes."""
    time, sums = 1.0, problem.evaluate(coef, "expected")
    for _ in range(MOST_STEPS if problem.width <= MOST_COLUMNS else 0):
        assert sums.hessian is not None
        inverse = problem.factorize(sums.hessian, problem.curvatures(coef, "expected")).inverse
        axes = inverse.root_of(np.eye(problem.width))
        score, identity = sums.score @ axes, np.eye(axes.shape[1])
        if score @ score < _SOLVED:
            break
        probes = (problem.evaluate(coef + _PROBE * axis).score @ axes for axis in axes.T)
        slope = np.transpose([(score - probe) / _PROBE for probe in probes])
        if not np.isfinite(slope).all():
            break
        # A longer step would be drawn to a root that the flow leaves, such as a saddle.
        if (least := np.linalg.eigvals(slope).real.min()) < 0:
            time = min(time, -0.5 / least)
        while time > 1e-8:
            step = np.linalg.lstsq(identity / time + slope, score)[0]
            there = problem.evaluate(coef + axes @ step, "expected")
            missed = there.score @ axes - (score - slope @ step)
            if there.valid and missed @ missed <= score @ score / 4 + _SOLVED:
                coef, sums, time = coef + axes @ step, there, 4 * time
                break
            time = min(time, 1e3) / 4
        else:
            break
    return coef
