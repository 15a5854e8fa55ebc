"""A zero part that vanishes only once random effects or smooths explain the excess zeros."""

from dataclasses import replace

from linkfit.arrays import Floats
from linkfit.solve.optimum import Solution, solve
from linkfit.solve.problem import Problem


def solve_to_limit(given: Problem, coef: Floats, auxiliary: int) -> Solution:
    """Solve on from `coef`, with any random effects among the offsets, to see what diverges.

    The last coefficients are `auxiliary`, and only they keep their values.
    """
    last = range(len(coef) - auxiliary, len(coef))
    return solve(replace(given, fixed=None).fix_centred(last, coef[last]), coef, resume=True)
