"""The Hessians of a path, which cover a working set only and are never indefinite."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.design.gram import ArrowheadMatrix, dense_rectangle
from linkfit.likelihoods.likelihood import Curvature, Derivatives, Likelihood
from linkfit.solve import many, passes
from linkfit.solve.dataset import Dataset, RowBlock
from linkfit.solve.passes import Weights


def among(
    rows: Dataset, likelihood: Likelihood, coef: Floats, columns: Sequence[Ints], float32: bool
) -> ArrowheadMatrix:
    """Return the Hessian among each predictor's `columns`, which lack only dense ones."""
    return passes.gram(rows, partial(_weights, likelihood, coef), columns, float32=float32)


def border(rows: Dataset, likelihood: Likelihood, coef: Floats, new: Ints, old: Ints) -> Floats:
    """Return one dense predictor's Hessian, in the rows `new` and the columns `old` and `new`."""
    visit = partial(_border, likelihood, coef, new, old, rows.head.threads)
    return rows.sum(visit, size=max(len(new) * (len(new) + len(old)), many.LARGE_RESULT))


def _border(
    likelihood: Likelihood, coef: Floats, new: Ints, old: Ints, threads: int, block: RowBlock
) -> Floats:
    is_unweighted = likelihood.quadratic and block.weights is None
    weights = None if is_unweighted else _weights(likelihood, coef, block)[0, 0]
    return dense_rectangle(block.designs[0], new, old, weights, threads)


def _weights(likelihood: Likelihood, coef: Floats, block: RowBlock) -> Weights:
    derivatives = partial(many.derivatives, likelihood, coef[None], block)
    return nonnegative_curvatures(likelihood, derivatives, block)


def nonnegative_curvatures(
    likelihood: Likelihood, derivatives: Callable[[Curvature], Derivatives], block: RowBlock
) -> Weights:
    """Return each row's weight in the Hessian, which is never negative."""
    found = derivatives("observed").curvature
    if not likelihood.canonical and found[0, 0].min() < 0:
        # Raising only the low rows errs on the side of short steps, which never overshoot.
        found = {(0, 0): np.maximum(found[0, 0], derivatives("expected").curvature[0, 0] / 10)}
    return {pair: block.weighted(values) for pair, values in found.items()}
