"""A fit with robust errors: which sandwich it gets, and on how many degrees of freedom."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError, require_choice
from linkfit.inference.robust import meat
from linkfit.inference.robust.clusters import RUN_CELLS, ClusterColumns, Clustering, clusterings
from linkfit.inference.robust.jackknife import Jackknife
from linkfit.inference.robust.lone_rows import halves_have_full_rank, lone_curvatures
from linkfit.likelihoods.likelihood import Likelihood, outer_products
from linkfit.models.caveats import sandwich_caveats, warn_of
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.solve import passes
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import RowBlock
from linkfit.solve.leverage import ALONE, RowVariance
from linkfit.solve.optimum import Solution
from linkfit.solve.weights import copies, own_weights
from linkfit.threads import numerics
from linkfit.uncertainty.sandwich import Sandwich

# Each kind divides a squared score by this power of 1 - leverage.
KINDS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
NOISE = 1e-14  # A robust variance this far below the model's own is rounding.


class _Spread(NamedTuple):
    covariance: Covariance
    missed: Covariance | None  # at dispersion one
    counts: tuple[int, ...] = ()  # the clusters of each way


def robust(fitted: Fitted, kind: str | None, cluster: ClusterColumns, df: float | None) -> Fitted:
    """Return the fit with a sandwich covariance, and warn of any error that it cannot give."""
    if df is not None and (isinstance(df, bool) or not isinstance(df, Real) or not df > 0):
        raise DataError(f"df={df!r} must be a number above 0, or float('inf') for z tests.")
    if df is not None and kind is None and not cluster and fitted.sandwich is not None:
        return replace(fitted, uncertainty=replace(fitted.sandwich, df=df, hotelling=False))
    kind = _checked_kind(fitted, kind, bool(cluster))
    training = fitted.rows_for("robust()")
    with numerics():
        if cluster:
            spread = _of_clusters(training, cluster, KINDS[kind])
            ways = (f"{name} ({n:,})" for name, n in zip(cluster, spread.counts, strict=True))
            label = f"{kind}, clustered by {' and '.join(ways)}"
        else:
            spread, label = _of_rows(training.solution, KINDS[kind]), kind
        nobs = fitted.statistics.nobs
        factor = np.divide(nobs - bool(cluster), fitted.df_resid) if kind == "HC1" else 1.0
        fitted = replace(fitted, training=replace(training, clusters=cluster))
        fitted = _with_spread(fitted, spread, factor, label, df)
    warn_of(sandwich_caveats(fitted))
    return fitted


def with_sampling_errors(fitted: Fitted) -> Fitted:
    """Return the errors of a sample in which each row was drawn on its own, with replacement."""
    assert fitted.training is not None
    nobs = fitted.statistics.nobs
    with numerics():
        spread = _of_rows(fitted.training.solution, 0)
        return _with_spread(fitted, spread, np.divide(nobs, nobs - 1), "sampling weights")


def with_row_errors(fitted: Fitted) -> Fitted:
    """Return HC3 errors, for a response whose family gives its mean but not its variance."""
    assert fitted.training is not None
    with numerics():
        return _with_spread(fitted, _of_rows(fitted.training.solution, KINDS["HC3"]), 1.0, "HC3")


def _checked_kind(fitted: Fitted, kind: str | None, clustered: bool) -> str:
    if kind is None:
        return "HC0" if (fitted.sampling if clustered else fitted.glm is None) else "HC3"
    require_choice("kind", kind, KINDS)
    if KINDS[kind] and fitted.glm is None and not clustered:
        raise DataError(
            f"{kind} needs one leverage per row, and a row of this model ({fitted.model.name}) "
            "has several predictors. Use kind='HC0', the default here, or 'HC1'."
        )
    return kind


def _with_spread(
    fitted: Fitted, spread: _Spread, factor: float, label: str, df: float | None = None
) -> Fitted:
    assert fitted.training is not None
    numbers, clusters = fitted.statistics, min(spread.counts, default=None)
    hotelling = df is None
    if df is None and fitted.sampling:  # As in svyglm, each coefficient costs a sampling unit.
        df = (clusters or numbers.nobs) - numbers.rank
        df = df if df > 0 else np.nan
    elif df is None and clusters:
        df = clusters - 1
    if fitted.df_dispersion <= 0 or not np.isfinite(factor):
        factor = np.nan  # Every residual is zero.
    # An overdispersed fit's own covariance is too small a yardstick.
    scale = np.nanmax([numbers.dispersion, numbers.pearson / max(numbers.df_pearson, 1), 0.0])
    noise = NOISE * scale * fitted.training.solution.inverse.variances()
    missed = spread.missed and spread.missed.scaled(scale)
    sandwich = Sandwich(
        spread.covariance.scaled(factor),
        fitted.df_dispersion if df is None else df,
        label=label,
        clusters=clusters,
        missed=missed,
        noise=noise,
        hotelling=hotelling,
    )
    deferred = replace(fitted.deferred, effective_clusters=None)
    return replace(fitted, uncertainty=sandwich, deferred=deferred)


def _of_clusters(training: Training, columns: ClusterColumns, power: int) -> _Spread:
    solution, missed, counts = training.solution, list[Covariance](), []
    problem, curvatures = solution.problem, solution.curvatures

    def parts() -> Iterator[tuple[float, meat.ClusterMeat]]:
        for clustering in clusterings(training, columns):
            ways, count = len(clustering.names), clustering.count
            if ways == 1:
                counts.append(_informative(solution, clustering))
            # The crossings of two ways are counted twice, so they are taken away; and so on.
            weight = (-1) ** (ways + 1) * (1 if power else count / (count - 1))
            full_rank = halves_have_full_rank(problem, clustering.rows, curvatures)
            work = partial(_of_run, solution, full_rank, power)
            # Sorting the rows pays only for several passes, or for sums too large for the cache.
            once = full_rank and not power and count * problem.width < RUN_CELLS
            for part, unseen in [work(clustering)] if once else clustering.map(work):
                missed.extend([unseen] if unseen and ways == 1 else [])
                yield weight, part

    found = meat.of_clusters(solution.inverse.root, parts())
    return _Spread(meat.between(solution.inverse.root, found), _total(missed), tuple(counts))


def _informative(solution: Solution, clustering: Clustering) -> int:
    """Count the clusters, leaving out those whose rows are all separated and so say nothing."""
    if solution.estimate.separation is None:
        return clustering.count
    visit = partial(_curvature_by_cluster, solution.curvatures, clustering.count)
    return max(int(np.count_nonzero(clustering.rows.sum(visit, size=clustering.count))), 2)


def _curvature_by_cluster(weigh: passes.Weigher, count: int, block: RowBlock) -> Floats:
    assert block.clusters is not None
    sizes = np.abs(list(weigh(block).values())).sum(axis=0)
    return np.bincount(block.clusters, sizes, count).astype(float)


def _of_run(
    solution: Solution, full_rank: bool, power: int, run: Clustering
) -> tuple[meat.ClusterMeat, Covariance | None]:
    jackknife = Jackknife(solution, run, full_rank)
    return meat.ClusterMeat.of(jackknife.scores(power), jackknife.inverse), jackknife.missed()


def _total(parts: list[Covariance]) -> Covariance | None:
    if not parts:
        return None
    diagonals = [part.diagonal for part in parts if part.diagonal is not None]
    root = np.hstack([part.root for part in parts])
    return Covariance(root, np.sum(diagonals, axis=0) if diagonals else None)


def _of_rows(solution: Solution, power: int) -> _Spread:
    problem, bread, coef = solution.problem, solution.inverse, solution.estimate.coef
    rows, curvatures = problem.rows, solution.curvatures
    healthy = halves_have_full_rank(problem, rows, curvatures)
    wanted = len(problem.intercepts) == 1 and (power or not healthy)
    variance = RowVariance(bread, rows.head) if wanted else None
    squares = partial(_squared_scores, problem.likelihood, coef, curvatures, variance, power)
    covariance = meat.between(bread.root, meat.of_rows(rows, bread, squares))
    if healthy:
        return _Spread(covariance, None)
    lone = meat.of_rows(rows, bread, partial(lone_curvatures, bread, variance, curvatures))
    found = lone.inner.any() or (lone.own is not None and lone.own.variances().any())
    return _Spread(covariance, meat.between(bread.root, lone) if found else None)


def _squared_scores(
    likelihood: Likelihood,
    coef: Floats,
    curvatures: passes.Weigher,
    variance: RowVariance | None,
    power: int,
    block: RowBlock,
) -> passes.Weights:
    """Weigh each row by its squared score. One of leverage 1 is left out."""
    found = likelihood.derivatives(block.y, block.eta(coef), None, block.separated)
    each = own_weights(block)
    scale = block.weighted(each)
    if power:
        assert variance is not None
        rest = 1 - curvatures(block)[0, 0] / copies(block) * variance(block)
        scale = np.where(rest > ALONE, scale / rest**power, 0.0)
    return {pair: square * scale for pair, square in outer_products(found.score).items()}
