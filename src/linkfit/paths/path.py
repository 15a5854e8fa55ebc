"""The solver's entry points: a whole path, one exact fit, and a selection of columns."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.errors import LinkfitError
from linkfit.paths.descent import Descent
from linkfit.paths.objective import Point
from linkfit.paths.problem import PathProblem
from linkfit.paths.tolerance import Tolerance

EXACT_CELLS = 500_000  # Up to this many rows x coefficients, a path is solved to rounding error.
_SINGLE_RANGE = 1e7  # Products of a few numbers of this size fit in single precision.
_WIDE = 256  # From this many dense columns, a block of rows no longer fits the cache.
_FEW_DF = 0.002  # So few coefficients for each row barely move a dispersion, however they count.
_PATIENCE = 50  # Selection ends this many columns after doubling its best set.


def is_small(elastic: PathProblem) -> bool:
    """Return whether the problem is cheap enough to solve exactly at every lambda."""
    return elastic.problem.rows.n * elastic.problem.width <= EXACT_CELLS


def follow(
    elastic: PathProblem, lambdas: Floats, start: Floats | None = None, *, exact: bool
) -> Iterator[Point]:
    """Yield the solution at each of the positive, decreasing lambdas, within `numerics`.

    `start` is the solution at a larger lambda.
    """
    objective = elastic.objective(copy=True)
    if not exact and objective.allows_float32:
        sizes = np.append(elastic.size[elastic.free], [elastic.noise, elastic.curvature])
        if sizes.min() > 1 / _SINGLE_RANGE and sizes.max() < _SINGLE_RANGE:
            objective.use(np.float32)
    descent = Descent(elastic, objective, Tolerance(elastic, exact=exact))
    return descent.follow(lambdas, start)


def solve_at(
    elastic: PathProblem, lam: float, start: Floats | None, *, with_df: bool
) -> tuple[Point, int, float]:
    """Return the exact solution at a positive lambda, its passes, and its degrees of freedom.

    Those are the number of active coefficients, less what the ridge takes away if `with_df`.
    """
    objective = elastic.objective(copy=len(elastic.rows.head.designs[0].dense_columns) > _WIDE)
    descent = Descent(elastic, objective, Tolerance(elastic, exact=True))
    (point,) = descent.follow(np.array([lam]), start)
    active, passes = elastic.active(point.coef), objective.passes
    if not (with_df and elastic.net.l2[active].any() and active.sum() > _FEW_DF * elastic.rows.n):
        return point, passes, float(active.sum())
    model = objective.quadratic(point.coef, active)
    ridge = lam * elastic.net.l2[model.columns]
    return point, passes, model.effective_df(np.flatnonzero(active[model.columns]), ridge)


def select(elastic: PathProblem, most: float) -> Ints:
    """Return the unpenalised columns and those that a lasso selects, up to `most` in all.

    The lambda is chosen by the extended BIC, in a form that needs no dispersion.
    """
    lasso, n = replace(elastic, l1_ratio=1.0), elastic.rows.n
    chosen, least = elastic.unpenalised, np.inf
    with suppress(LinkfitError):  # whatever keeps it from a path is reported by the fit itself
        for point in follow(lasso, lasso.grid()[::3], exact=False):
            columns = np.union1d(point.support, elastic.unpenalised)
            if len(columns) > min(most, 2 * len(chosen) + _PATIENCE):
                break
            bic = n * np.log(point.loss) + len(columns) * np.log(n * elastic.problem.width)
            chosen, least = (columns, bic) if bic < least else (chosen, least)
    return chosen
