"""Findings about robust errors that rest on few clusters."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError, listing
from linkfit.inference.robust.clusters import Clustering, clusterings
from linkfit.inference.robust.jackknife import Jackknife
from linkfit.inference.testing.hypotheses import functionals_of
from linkfit.models.fitted import Finding, Fitted
from linkfit.solve import passes
from linkfit.solve.dataset import InMemoryData, RowBlock
from linkfit.solve.optimum import Solution

ENOUGH_CLUSTERS = 30
ENOUGH_FOR_ONE = 5
CHEAP_CELLS = 2e7  # With more rows times coefficients, the summary would wait for the pass.
_PANEL_CELLS = 2**24  # One pass takes at most this many clusters times coefficients.


def few_clusters(fitted: Fitted) -> Iterator[Finding]:
    if (sandwich := fitted.sandwich) is None or (count := sandwich.clusters) is None:
        return
    if sandwich.most_tested + 1 < ENOUGH_CLUSTERS:
        jackknife, stratified = sandwich.label.startswith("HC3"), sandwich.strata > 1
        less = f", less {sandwich.strata:,} for the strata" * stratified
        how = ", without strata= and with a label of its own for each cluster" * stratified
        yield Finding(
            "few_clusters",
            f"Few clusters: the robust errors rest on only {count:,}{less}. Below "
            f"{ENOUGH_CLUSTERS} they are noisy"
            f"{'' if jackknife else ', and this kind tends to be too small'}.",
            "Read intervals, which allow for that, and not the errors alone."
            if jackknife
            else f"Use kind='HC3', the cluster jackknife{how}.",
        )
    if (slopes := sum(len(t.columns) for t in fitted.encoding.terms)) > sandwich.most_tested:
        yield Finding(
            "no_joint_test",
            f"{sandwich.capacity}, and the model has {slopes:,} slopes. A joint test of more is "
            "NaN.",
            "Test fewer coefficients at a time.",
        )


def is_cheap(fitted: Fitted) -> bool:
    """Say whether `thin_support` costs so little that the summary can show it."""
    if fitted.training is None:
        return True
    rows = fitted.training.problem.rows
    return isinstance(rows, InMemoryData) and rows.n * len(fitted.coef) <= CHEAP_CELLS


def thin_support(fitted: Fitted) -> Iterator[Finding]:
    """Find coefficients with few effective clusters (Carter, Schnepel and Steigerwald 2017).

    The count is one over the sum of the clusters' squared shares of the coefficient's variance.
    It is remembered, so that a saved fit has it.
    """
    training = fitted.training
    if training is not None and training.clusters and fitted.deferred.effective_clusters is None:
        tested = np.flatnonzero(np.isfinite(fitted.se))
        tested = np.setdiff1d(tested, fitted.estimate.centring.intercept_columns)
        counts = np.full(len(tested), np.inf)
        with suppress(DataError):  # The user has changed the frame since.
            fitted.rows_for("check()")
            for name, column in training.clusters.items():
                (clustering,) = clusterings(training, {name: column}, training.strata)
                counts = np.fmin(counts, _effective(fitted, training.solution, clustering, tested))
        thin = counts < ENOUGH_FOR_ONE - 1e-9
        names = fitted.describe(tested[thin])
        fitted.deferred.effective_clusters = dict(zip(names, counts[thin].tolist(), strict=True))
    if known := fitted.deferred.effective_clusters:
        verb = "rests" if len(known) == 1 else "rest"
        yield Finding(
            "thin_support",
            f"{listing(sorted(known, key=known.__getitem__))} {verb} "
            f"on under {ENOUGH_FOR_ONE} clusters (in effect, as few as {min(known.values()):.1f}), "
            "as when few are treated or a few are very large. Such a test can reject too often.",
            "Treat its p-value as rough, merge rare levels, or find more clusters of that kind.",
        )


def _effective(fitted: Fitted, solution: Solution, clustering: Clustering, tested: Ints) -> Floats:
    problem, diagonal = solution.problem, solution.inverse.diagonal
    counts, wide = np.empty(len(tested)), np.zeros(len(tested), bool)
    if diagonal is not None and (wide := diagonal[tested] > 0).any():
        # A level of a wide factor is judged by its own rows alone.
        runs = clustering.map(lambda run: Jackknife(solution, run).level_shares())
        counts[wide] = 1 / sum(shares.power(2).sum(axis=0)[tested[wide]] for shares in runs)
    weigh = problem.curvatures(solution.estimate.coef, "expected")
    others, step = np.flatnonzero(~wide), max(min(_PANEL_CELLS // clustering.count, 256), 1)
    for places in (others[at : at + step] for at in range(0, len(others), step)):
        directions = solution.inverse @ functionals_of(fitted, tested[places]).T
        visit = partial(_variances_by_cluster, weigh, directions, clustering.count)
        shares = clustering.rows.sum(visit, size=clustering.count * len(places))
        counts[places] = shares.sum(axis=1) ** 2 / np.square(shares).sum(axis=1)
    return counts


def _variances_by_cluster(
    weigh: passes.Weigher, directions: Floats, count: int, block: RowBlock
) -> Floats:
    assert block.clusters is not None
    moves = block.matmul(directions)
    squares = (moves * passes.weighted_moves(weigh(block), moves)).sum(axis=0)
    return np.array([np.bincount(block.clusters, row, count) for row in squares])
