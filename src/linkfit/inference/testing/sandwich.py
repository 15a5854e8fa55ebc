"""Sandwich covariances: B M B, with the inverse information B and the scores' spread M.

B is D + R R', where the diagonal D is an eliminated factor's. M is only ever needed as R'MR, as
M R and as D M D, so no matrix has a row and a column for every level of such a factor.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError, listing, require_choice, warn
from linkfit.inference.fitted import Fitted
from linkfit.inference.testing import clusters
from linkfit.inference.weights import own_weights
from linkfit.likelihoods.likelihood import Likelihood, outer_products
from linkfit.solve import passes
from linkfit.solve.covariance import Covariance
from linkfit.solve.factorize import INFLATION
from linkfit.solve.leverage import RowVariance
from linkfit.solve.optimum import Solution
from linkfit.solve.rows import Batch
from linkfit.threads import numerics

# Each kind's power of 1 - leverage, by which it divides a squared score.
KINDS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
FEWEST_CLUSTERS = "fewest_clusters"  # in `known`: of all the ways of clustering
_ROUNDING = 1e-13  # of the largest eigenvalue


class Meat(NamedTuple):
    inner: Floats  # R'MR
    cross: Floats | None = None  # D M R
    own: Covariance | None = None  # D M D


def robust(fitted: Fitted, kind: str | None, cluster: Mapping[str, Any]) -> Fitted:
    """`cluster` has under each name a label for every input row, or None for that column."""
    kind = _checked_kind(fitted, kind, bool(cluster))
    training = fitted.rows_for("robust()")
    if training.whitened:
        raise DataError(
            "robust() is not for a fit with sigma=, whose rows are mixed together. Fit without "
            "sigma, and use robust(cluster=) for the rows that are correlated."
        )
    solution, nobs, errors = training.solution, fitted.numbers.nobs, kind
    known = {key: value for key, value in fitted.known.items() if key != FEWEST_CLUSTERS}
    with numerics():
        if cluster:
            sums = clusters.sums(training, cluster, KINDS[kind])
            meat = Meat(*clusters.meat(solution.inverse, sums, KINDS[kind], fitted.method == "ml"))
            counts = [way.scores.shape[0] for way in sums[: len(cluster)]]
            known[FEWEST_CLUSTERS] = float(min(counts))
            ways = (f"{name} ({count:,})" for name, count in zip(cluster, counts, strict=True))
            errors += f", clustered by {' and '.join(ways)}"
        else:
            meat = _row_meat(solution, KINDS[kind])
        factor = np.divide(nobs - bool(cluster), fitted.df_resid) if kind == "HC1" else 1.0
        fitted = _with_meat(replace(fitted, known=known), meat, factor, errors)
        if len(cluster) > 1:
            _warn_of_negative_variances(fitted)
    return fitted


def with_sampling_errors(fitted: Fitted) -> Fitted:
    """The errors of a sample in which each row was drawn on its own, with replacement."""
    assert fitted.training is not None
    if fitted.method in ("penalised", "bayes"):
        return fitted
    nobs = fitted.numbers.nobs
    with numerics():
        meat = _row_meat(fitted.training.solution, 0)
        return _with_meat(fitted, meat, np.divide(nobs, nobs - 1), "sampling weights")


def _checked_kind(fitted: Fitted, kind: str | None, clustered: bool) -> str:
    fitted.need_covariance("robust()")
    if fitted.posterior is not None:
        raise DataError("robust() is not for a posterior. Fit with linkfit.glm, then call it.")
    if kind is None:
        if clustered:
            return "HC1" if fitted.kind == "lm" and not fitted.sampling else "HC0"
        return "HC0" if fitted.glm is None else "HC3"
    require_choice("kind", kind, KINDS)
    if KINDS[kind] and fitted.glm is None:
        raise DataError(
            f"{kind} needs one leverage per row, and a row of this model ({fitted.kind}) has "
            "several predictors. Use kind='HC0', the default here, or 'HC1'."
        )
    return kind


def _row_meat(solution: Solution, power: int) -> Meat:
    problem, bread = solution.problem, solution.inverse
    variance = RowVariance(bread, problem.rows.head) if power else None
    weigh = partial(_squared_scores, problem.likelihood, solution.estimate.coef, variance, power)
    meat = passes.gram(problem.rows, weigh)
    if power and np.isnan(meat.diagonal()).any():
        warn(
            "Some rows have a leverage of 1, as the only row of a level does, and so no residual. "
            "They add nothing to the sandwich, and the errors of the coefficients that they fix "
            "are too small. Merge rare levels, or drop those rows."
        )
        weigh = partial(weigh, alone=0.0)
        meat = passes.gram(problem.rows, weigh)
    pulled = meat @ bread.root
    inner = bread.root.T @ pulled
    # The sum of squares has lost digits if its terms cancel in the sandwich.
    if (meat.diagonal() @ bread.root**2 > INFLATION * inner.diagonal()).any():
        pulled, inner = passes.project(problem.rows, weigh, bread.root)
    if (diagonal := bread.diagonal) is None:
        return Meat(inner)
    own = Covariance(bread.root[:, :0], diagonal**2 * meat.diagonal())
    return Meat(inner, diagonal[:, None] * pulled, own)


def _squared_scores(
    likelihood: Likelihood,
    coef: Floats,
    variance: RowVariance | None,
    power: int,
    batch: Batch,
    alone: float = np.nan,
) -> passes.Weights:
    """`alone` is the value of a row whose leverage is 1."""
    curvature = None if variance is None else likelihood.information
    found = likelihood.derivatives(batch.y, batch.eta(coef), curvature, batch.settled)
    each = own_weights(batch)
    scale = batch.weighted(each)
    if variance is not None:
        rest = 1 - each * found.curvature[0, 0] * variance(batch)
        scale = np.where(rest > clusters.ALONE, scale / rest**power, alone)
    return {pair: square * scale for pair, square in outer_products(found.score).items()}


def _with_meat(fitted: Fitted, meat: Meat, factor: float, errors: str) -> Fitted:
    assert fitted.training is not None
    bread = fitted.training.solution.inverse
    if fitted.estimates_dispersion and fitted.df_resid <= 0:
        factor = np.nan  # every residual is zero
    covariance = _sandwich(bread.root, meat).scaled(factor if np.isfinite(factor) else np.nan)
    return replace(fitted, covariance=covariance, errors=errors)


def _sandwich(root: Floats, meat: Meat) -> Covariance:
    if meat.own is None or meat.cross is None:
        scale = np.sqrt(np.abs(meat.inner.diagonal()))
        scale[scale == 0] = 1
        values, vectors = np.linalg.eigh(meat.inner / scale / scale[:, None])
        values[np.abs(values) < _ROUNDING * np.abs(values).max(initial=0)] = 0
        root = (root * scale) @ (vectors * np.sqrt(np.abs(values)))
        return Covariance(root, None, np.where(values < 0, -1.0, 1.0) if any(values < 0) else None)
    # What is left is T R' + R T', a difference of two squares; `size` keeps both of them small.
    size = np.sqrt(np.abs(meat.inner.diagonal())) + 1e-100
    other, root = (meat.cross + root @ meat.inner / 2) / size / 2**0.5, root * size / 2**0.5
    ones, own = np.ones(len(size)), meat.own
    signs = np.concatenate([ones, -ones, ones[:0] if own.signs is None else own.signs])
    return Covariance(np.hstack([root + other, root - other, own.root]), own.diagonal, signs)


def _warn_of_negative_variances(fitted: Fitted) -> None:
    if len(columns := np.flatnonzero(np.isnan(fitted.se) & np.isfinite(fitted.coef))):
        warn(
            f"Multi-way clustering gives {listing(fitted.describe(columns))} a negative variance, "
            "so the standard error is NaN. That happens with few clusters, or with a factor of "
            "the model as a cluster; cluster one way instead."
        )
