"""A fit with robust errors: which sandwich it gets, and on how many degrees of freedom."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError, require_choice
from linkfit.inference.robust import absorbed, meat, survey
from linkfit.inference.robust.clusters import (
    RUN_CELLS,
    ClusterColumns,
    Clustering,
    clusterings,
    crossing,
)
from linkfit.inference.robust.jackknife import Jackknife
from linkfit.inference.robust.lone_rows import RowVariances, halves_have_full_rank, lone_curvatures
from linkfit.likelihoods.likelihood import Likelihood, outer_products
from linkfit.models.caveats import sandwich_caveats, warn_of
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.solve import passes
from linkfit.solve.absorbed.covariance import LevelCovariance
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
    """The meat of a sandwich, with what decides its degrees of freedom and its NaN errors."""

    meat: meat.Meat
    missed: Covariance | None  # at dispersion one
    counts: tuple[int, ...] = ()  # the clusters of each way
    strata: int = 1
    nested: int = 0  # Factors that are absorbed within the clusters take so many df.
    has_rough_leverages: bool = False  # Those of the absorbed levels are approximate.


def robust(
    fitted: Fitted,
    kind: str | None,
    cluster: ClusterColumns,
    df: float | None,
    strata: ClusterColumns,
) -> Fitted:
    """Return the fit with a sandwich covariance, and warn of any error that it cannot give."""
    if df is not None and (isinstance(df, bool) or not isinstance(df, Real) or not df > 0):
        raise DataError(f"df={df!r} must be a number above 0, or float('inf') for z tests.")
    if df is not None and kind is None and not (cluster or strata) and fitted.sandwich is not None:
        return replace(fitted, uncertainty=replace(fitted.sandwich, df=df, hotelling=False))
    kind = _checked_kind(fitted, kind, bool(cluster or strata))
    if strata:
        _check_design(fitted, kind, cluster, strata)
    training = replace(fitted.rows_for("robust()"), clusters=cluster, strata=strata)
    with numerics():
        if not (cluster or strata):
            spread = _of_independent_rows(training, KINDS[kind])
        else:
            own, _ = absorbed.partialled(training, None if cluster else 0)
            if strata:
                spread = _of_strata(own, fitted.encoding.freq)
            else:
                spread = _of_clusters(own, KINDS[kind], partial(_corrected, fitted, cluster))
        if fitted.absorbed is not None and cluster:
            spread = _beside_levels(spread, training, kind == "HC1" or fitted.sampling)
        ways = (f"{name} ({n:,})" for name, n in zip(cluster, spread.counts, strict=True))
        label = f"{kind}, clustered by {' and '.join(ways)}" if cluster else kind
        label += "".join(f", stratified by {name} ({spread.strata:,})" for name in strata)
        nobs = fitted.statistics.nobs
        factor = (
            np.divide(nobs - bool(cluster), fitted.df_resid + spread.nested)
            if kind == "HC1"
            else 1.0
        )
        fitted = _with_spread(replace(fitted, training=training), spread, factor, label, df)
    warn_of(sandwich_caveats(fitted))
    return fitted


def with_sampling_errors(fitted: Fitted) -> Fitted:
    """Return the errors of a sample in which each row was drawn on its own, with replacement."""
    assert fitted.training is not None
    drawn = survey.units_drawn(fitted.training, fitted.encoding.freq, {})
    with numerics():
        spread = _of_independent_rows(fitted.training, 0)
        return _with_spread(fitted, spread, np.divide(drawn, drawn - 1), "sampling weights")


def with_row_errors(fitted: Fitted) -> Fitted:
    """Return HC3 errors, for a response whose family gives its mean but not its variance."""
    assert fitted.training is not None
    with numerics():
        return _with_spread(fitted, _of_independent_rows(fitted.training, KINDS["HC3"]), 1.0, "HC3")


def _of_independent_rows(training: Training, power: int) -> _Spread:
    own, is_rough = absorbed.partialled(training, power)
    return _of_rows(own.solution, power)._replace(has_rough_leverages=is_rough)


def _beside_levels(spread: _Spread, training: Training, counts_nested: bool) -> _Spread:
    """Add what the partialled columns cannot show of how the levels lie in the clusters."""
    each = ({name: column} for name, column in training.clusters.items())
    ways = [next(clusterings(training, one, training.strata)) for one in each]
    decided = [Covariance(absorbed.decided_directions(training.solution, way)) for way in ways]
    missed = _total([own for own in (spread.missed, *decided) if own and own.root.size])
    return spread._replace(missed=missed, nested=absorbed.nested_rank(ways) if counts_nested else 0)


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


def _check_design(
    fitted: Fitted, kind: str, cluster: ClusterColumns, strata: ClusterColumns
) -> None:
    if not fitted.sampling:
        raise DataError(
            "strata= describes how a survey was drawn, so the fit needs sampling_weights=. If "
            "every row had the same chance, fit with sampling_weights=1."
        )
    if kind != "HC0":
        raise DataError(f"strata= has the survey's own errors, and no {kind}. Leave kind out.")
    if len(strata) > 1:
        raise DataError("strata= takes one column. Make one that has a label for each stratum.")
    if len(cluster) > 1:
        raise DataError(
            "With strata=, cluster= is one column: the primary sampling units. Leave out any "
            "later stages of sampling, whose variance those units include."
        )


def _with_spread(
    fitted: Fitted, spread: _Spread, factor: float, label: str, df: float | None = None
) -> Fitted:
    assert fitted.training is not None
    numbers, clusters = fitted.statistics, min(spread.counts, default=None)
    hotelling = df is None
    if df is None and fitted.sampling:  # As in svyglm, each coefficient costs a sampling unit.
        df = (clusters or numbers.nobs) - spread.strata - (numbers.rank - spread.nested - 1)
        df = df if df > 0 else np.nan
    elif df is None and clusters:
        df = clusters - 1
    if fitted.df_dispersion <= 0 or not np.isfinite(factor):
        factor = np.nan  # Every residual is zero.
    # An overdispersed fit's own covariance is too small a yardstick.
    scale = np.nanmax([numbers.dispersion, numbers.pearson / max(numbers.df_pearson, 1), 0.0])
    bread = fitted.training.solution.inverse
    noise = NOISE * scale * bread.variances()
    missed = spread.missed and spread.missed.scaled(scale)
    covariance = meat.between(bread.root, spread.meat).scaled(factor)
    if isinstance(bread, LevelCovariance):  # The spread is that of its root's columns.
        missed = missed and Covariance(bread.root @ missed.root)
        covariance = replace(bread.scaled(scale), root=covariance.root, signs=covariance.signs)
    sandwich = Sandwich(
        covariance,
        fitted.df_dispersion if df is None else df,
        label=label + ", with approximate leverages" * spread.has_rough_leverages,
        clusters=clusters,
        strata=spread.strata,
        missed=missed,
        noise=noise,
        hotelling=hotelling,
    )
    deferred = replace(fitted.deferred, effective_clusters=None)
    return replace(fitted, uncertainty=sandwich, deferred=deferred)


def _corrected(fitted: Fitted, columns: ClusterColumns, clustering: Clustering) -> Floats:
    """Give every cluster the factor G / (G - 1), where G counts all that a survey drew."""
    assert fitted.training is not None
    count: float = clustering.count
    if fitted.sampling:
        units = {name: columns[name] for name in clustering.names}
        count = survey.units_drawn(fitted.training, fitted.encoding.freq, units)
    return np.full(clustering.count, count / (count - 1))


def _of_strata(training: Training, freq: str | None) -> _Spread:
    """Centre the units' scores within their strata, as Binder (1983) does.

    A stratum of n units, whose scores s have the total t, adds (n sum(s s') - t t') / (n - 1).
    """
    solution, strata = training.solution, crossing(training, training.strata)
    by_label = survey.units_by_stratum(training, freq, training.clusters, strata)
    sizes, factors = by_label.to_numpy(float), by_label / (by_label - 1)
    runs = _runs(solution, strata._replace(weights=1 / (sizes - 1)), 0, full_rank=True)
    totals = ((-1.0, part) for part, _ in runs)
    if training.clusters:
        spread = _of_clusters(training, 0, lambda own: factors.reindex(own.outer).values, totals)
    else:
        spread = _of_rows(solution, 0, strata._replace(weights=factors.to_numpy(float)))
        between = meat.of_clusters(solution.inverse.root, totals)
        spread = spread._replace(meat=meat.joined(spread.meat, between))
    return spread._replace(strata=max(_informative(solution, strata), 1))


def _of_clusters(
    training: Training,
    power: int,
    correction: Callable[[Clustering], Floats],
    others: Iterable[tuple[float, meat.ClusterMeat]] = (),
) -> _Spread:
    """Make the meat of clusters. `correction` weighs them if no `power` adjusts their scores."""
    solution, missed, counts = training.solution, list[Covariance](), []
    problem, curvatures = solution.problem, solution.curvatures

    def parts() -> Iterator[tuple[float, meat.ClusterMeat]]:
        for clustering in clusterings(training, training.clusters, training.strata):
            if (ways := len(clustering.names)) == 1:
                counts.append(max(_informative(solution, clustering), 2))
            if not power:
                clustering = clustering._replace(weights=correction(clustering))
            full_rank = halves_have_full_rank(problem, clustering.rows, curvatures)
            for part, unseen in _runs(solution, clustering, power, full_rank):
                missed.extend([unseen] if unseen and ways == 1 else [])
                # The crossings of two ways are counted twice, so they are taken away; and so on.
                yield (-1) ** (ways + 1), part
        yield from others

    found = meat.of_clusters(solution.inverse.root, parts())
    return _Spread(found, _total(missed), tuple(counts))


def _runs(
    solution: Solution, clustering: Clustering, power: int, full_rank: bool
) -> Iterable[tuple[meat.ClusterMeat, Covariance | None]]:
    work = partial(_of_run, solution, full_rank, power)
    # Sorting the rows pays only for several passes, or for sums too large for the cache.
    once = full_rank and not power and clustering.count * solution.problem.width < RUN_CELLS
    return [work(clustering)] if once else clustering.map(work)


def _informative(solution: Solution, clustering: Clustering) -> int:
    """Count the clusters, leaving out those whose rows are all separated and so say nothing."""
    if solution.estimate.separation is None:
        return clustering.count
    visit = partial(_curvature_by_cluster, solution.curvatures, clustering.count)
    return int(np.count_nonzero(clustering.rows.sum(visit, size=clustering.count)))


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


def _of_rows(solution: Solution, power: int, strata: Clustering | None = None) -> _Spread:
    """Make the meat of independent rows, each with the weight of its stratum if it has one."""
    problem, bread, coef = solution.problem, solution.inverse, solution.estimate.coef
    rows, curvatures = problem.rows, solution.curvatures
    is_partialled = rows.head.covariates is not None
    healthy = not is_partialled and halves_have_full_rank(problem, rows, curvatures)
    variance: RowVariances | None = None
    if len(problem.intercepts) == 1 and (power or not healthy):
        variance = absorbed.row_variances if is_partialled else RowVariance(bread, rows.head)
    squares = partial(_squared_scores, problem.likelihood, coef, curvatures, variance, power)
    if strata is None:
        seen = meat.of_rows(rows, bread, squares)
    else:
        seen = meat.of_rows(strata.rows, bread, partial(_by_stratum, squares, strata.weights))
    if healthy:
        return _Spread(seen, None)
    lone = meat.of_rows(rows, bread, partial(lone_curvatures, bread, variance, curvatures))
    found = lone.inner.any() or (lone.own is not None and lone.own.variances().any())
    return _Spread(seen, meat.between(bread.root, lone) if found else None)


def _by_stratum(weigh: passes.Weigher, factors: Floats | None, block: RowBlock) -> passes.Weights:
    assert factors is not None
    return {pair: values * factors[block.clusters] for pair, values in weigh(block).items()}


def _squared_scores(
    likelihood: Likelihood,
    coef: Floats,
    curvatures: passes.Weigher,
    variance: RowVariances | None,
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
