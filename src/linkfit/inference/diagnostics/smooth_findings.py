"""Findings about penalised smooths."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil, prod

import numpy as np
from scipy import special

from linkfit.arrays import Floats, Ints
from linkfit.errors import listing
from linkfit.formula.smooths.cubic import wrapped
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.models.fitted import Finding, Fitted
from linkfit.models.smooth.curves import Curve
from linkfit.models.training import Training
from linkfit.solve.dataset import RowBlock
from linkfit.solve.leverage import stacked
from linkfit.solve.passes import Weigher
from linkfit.solve.weights import copies, own_weights

MISSED = 0.005  # A missed pattern matters if it has this share of the residuals' variance.
_CELLS_PER_COLUMN = 4
_RARELY = 0.001
_SATURATED = 0.8  # With this share of its columns as its edf, a basis limits its curve.


def concurvity(inflated: Sequence[tuple[float, str]]) -> Iterator[Finding]:
    """Describe the smooths whose variance is much inflated, which come worst first."""
    if inflated:
        worst, names = inflated[0][0], listing([label for _, label in inflated])
        yield Finding(
            "concurvity",
            f"Concurvity: other terms can mimic {names}, which widens a band up to "
            f"{worst**0.5:,.1f} times (variance inflation {worst:,.0f}). Each curve's shape and "
            "test are unstable. Predictions are unharmed.",
            "Drop one of the variables that follow each other, or read their curves only together.",
        )


def overlaps(fitted: Fitted) -> Iterator[Finding]:
    """Find a curve that has left its straight part to another smooth of the same variable."""
    lines = {term.label for term in fitted.encoding.terms}
    for curve in fitted.curves:
        has_own_line = lines.issuperset(map(str, curve.variables))  # as in x + s(x)
        if has_own_line or not np.isin(curve.columns, fitted.estimate.aliased).any():
            continue
        others = {
            other.term.label: None
            for other in fitted.curves
            if other.term.part == curve.term.part
            and other.term.label != curve.term.label
            and set(other.variables) & set(curve.variables)
        }
        if others:
            yield Finding(
                "concurvity",
                f"Concurvity: '{curve.term.label}' overlaps {listing(others)}. How they share the "
                "effect is a convention, so one's shape and test alone mean little. Predictions "
                "are unharmed.",
                "Keep one of them, or write an interaction as s(x) + s(z) + ti(x, z).",
            )
            return


def basis_too_small(fitted: Fitted) -> Iterator[Finding]:
    """Find curves whose residuals have a pattern, among cells that are finer than the basis.

    The variance of a cell's total score is taken to be the larger of the model's and the sum of
    its squares. The first is too small under overdispersion, and the second where events are rare.
    That hides a pattern wherever a linear model's noise is low, so once such a model has used most
    of a basis, the squares alone are taken.
    """
    if not fitted.curves or fitted.training is None:
        return
    sums = fitted.training.fold(partial(_cell_sums, fitted.without_rows))
    for curve, (count, total, squares, information) in zip(fitted.curves, sums, strict=True):
        edf, variance = fitted.edf_of(curve.columns), squares
        if not (fitted.model.likelihood.quadratic and edf > _SATURATED * curve.basis.width):
            variance = np.maximum(squares, information * fitted.statistics.dispersion)
        filled = variance > 0
        if np.count_nonzero(filled) <= curve.basis.width + 1:  # The data allow no larger basis.
            continue
        statistic = float(np.sum(total[filled] ** 2 / variance[filled]))
        df = np.count_nonzero(filled) - edf
        if special.chdtrc(df, statistic) < _RARELY and statistic - df > MISSED * count.sum():
            yield Finding(
                "basis_too_small",
                f"The residuals have a pattern in {listing(curve.variables)} that "
                f"'{curve.label}' does not follow, with {edf:.1f} of at "
                f"most {curve.basis.width} degrees of freedom. Its basis may be too small.",
                "Double its k and fit again. If the edf hardly rises, look for a jump, a missing "
                "term, or neighbouring rows that are correlated.",
            )


def _cell_sums(fitted: Fitted, piece: Training) -> tuple[Floats, ...]:
    """For each curve and cell, add up the rows, and their scores, squares and curvatures."""
    solution, predictors = piece.solution, fitted.estimate.centring.predictor_of
    visit = partial(_terms, solution.problem.likelihood, fitted.estimate.coef, solution.curvatures)
    by_row = solution.problem.rows.collect(visit)
    found: list[Floats] = []
    for curve in fitted.curves:
        terms, by = by_row[:, predictors[curve.columns[0]]], None
        scope = fitted.encoding.encoders[curve.term.part].learned.scope
        if curve.multiplier is not None:
            by = piece.kept(scope.numbers(curve.multiplier, piece.frame))
        elif curve.by is not None:
            factor = scope.factor(curve.by, piece.frame)
            own = np.array([level == curve.level for level in factor.levels], float)
            by = own[piece.kept(factor.codes)]
        terms = terms if by is None else terms * np.array([by != 0, by, by**2, by**2])
        points = [piece.kept(scope.numbers(expr, piece.frame)) for expr in curve.variables]
        cells, count = _cells(curve, points)
        found.append(np.array([np.bincount(cells, term, count) for term in terms], float))
    return tuple(found)


def _terms(likelihood: Likelihood, coef: Floats, weigh: Weigher, block: RowBlock) -> Floats:
    """Return what `_cell_sums` adds up, as (term, predictor, row)."""
    own = likelihood.derivatives(block.y, block.eta(coef), None, block.separated).score
    scores = own_weights(block) * np.array(own)
    curvatures = np.einsum("ikk->ki", stacked(weigh(block), len(scores)))
    return np.array([*(copies(block) * scores**power for power in range(3)), curvatures])


def _cells(curve: Curve, points: Sequence[Floats]) -> tuple[Ints, int]:
    """Number the rows' cells, and count the cells. They follow the knots, and so the rows."""
    basis, places, sizes = curve.basis, [], []
    widths = [margin.width for margin in basis.margins] or [basis.width**0.5] * 2
    for k, (x, knots, width) in enumerate(zip(points, basis.knots, widths, strict=True)):
        if basis.margins and basis.margins[k].cyclic:
            x = wrapped(x, knots[0], knots[-1])
        sizes.append(size := ceil(width * _CELLS_PER_COLUMN ** (1 / len(points))))
        places.append(np.searchsorted(np.quantile(knots, np.arange(1, size) / size), x))
    return np.asarray(np.ravel_multi_index(tuple(places), sizes)), prod(sizes)
