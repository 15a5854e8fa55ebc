"""Sandwiches beside absorbed factors are made of the columns with those factors partialled out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.design import Design
from linkfit.inference.robust.clusters import Clustering
from linkfit.likelihoods.likelihood import Margins
from linkfit.models.training import Training
from linkfit.solve import rank
from linkfit.solve.absorbed.covariance import LevelCovariance, LevelInverse
from linkfit.solve.absorbed.redundancy import redundant_levels
from linkfit.solve.centring import InterceptIndex
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import InMemoryData, RowBlock
from linkfit.solve.estimate import Estimate
from linkfit.solve.optimum import Solution
from linkfit.solve.passes import Weigher
from linkfit.solve.problem import Problem

_FEW_ROWS = 100_000  # With no more, exact leverages cost little even where they are not needed.


def partialled(training: Training, power: int | None) -> tuple[Training, bool]:
    """Pose the model in the partialled columns, scaled so that their information is the identity.

    The estimate becomes the offset. Unless `power` is None, as for clusters, the rows' covariates
    are what the levels add to their variances. Also say whether those are only approximate.
    """
    solution, inverse = training.solution, training.solution.inverse
    if not isinstance(inverse, LevelCovariance):
        return training, False
    rows, count = solution.problem.rows, inverse.root.shape[1]
    is_exact = (bool(power) or rows.n <= _FEW_ROWS) and inverse.levels.has_row_variances
    likelihood, levels = solution.problem.likelihood, None if power is None else inverse.levels
    weighers = (
        solution.curvatures,
        solution.problem.curvatures(solution.estimate.coef, likelihood.information),
    )
    columns = partial(_columns, inverse.root, solution.estimate.coef, *weighers, levels, is_exact)
    problem = Problem(
        likelihood, rows.map(partial(_with_columns, columns, count)), (InterceptIndex(()),)
    )
    estimate = Estimate(problem.centring, np.zeros(count), np.zeros(0, int))
    found = replace(solution, estimate=estimate, inverse=Covariance(np.eye(count)), problem=problem)
    return replace(training, solution=replace(found, last_step=0.0)), bool(power) and not is_exact


def _columns(
    root: Floats,
    coef: Floats,
    before: Weigher,
    after: Weigher,
    levels: LevelInverse | None,
    is_exact: bool,
    block: RowBlock,
) -> Floats:
    """Return the partialled columns, the predictor and the levels' variance."""
    design, (eta,) = block.designs[0], block.eta(coef)
    if levels is None:
        return np.vstack([design.matmul(root), eta])
    # The information is that before Newton's last step, and a leverage of 1 must stay exact.
    old, new = before(block)[0, 0], after(block)[0, 0]
    if is_exact:
        leverages = old * levels.row_variances(design)
    else:
        leverages = levels.rough_leverages(design, old)
    inverse = np.where(new > 0, 1 / new, 0.0)
    return np.vstack([design.matmul(root) * np.sqrt(old * inverse), eta, leverages * inverse])


def _with_columns(columns: partial[Floats], count: int, data: InMemoryData) -> InMemoryData:
    found = data.collect(columns)
    design, variances = Design.of_dense(found[:count], np.zeros(count)), found[count + 1 :]
    covariates = variances if len(variances) else None
    return replace(data, designs=(design,), offsets=(found[count],), covariates=covariates)


def row_variances(block: RowBlock) -> Floats:
    """Return the variance of each partialled row's predictor, the levels' part included."""
    assert block.covariates is not None
    return (
        block.designs[0].applied(np.square).matvec(np.ones(block.designs[0].width))
        + block.covariates[0]
    )


def nested_rank(clusterings: list[Clustering]) -> int:
    """Count the degrees of freedom that only factors nested in the clusters take."""
    graph = clusterings[0].rows.level_graph
    crossing = set(range(len(graph.sizes)))
    for clustering in clusterings:
        visit = partial(_extreme_clusters, graph.width)
        low, high = clustering.rows.fold(visit, lambda a, b: np.maximum(a, b), size=8 * graph.width)
        crossing -= {k for k, own in enumerate(graph.spans) if (-low[own] == high[own]).all()}
    whole, rest = graph, graph.of_factors(sorted(crossing)) if crossing else None
    ranks = [1 if g is None else g.width - len(redundant_levels(g).levels) for g in (whole, rest)]
    return ranks[0] - ranks[1]


def _extreme_clusters(width: int, data: InMemoryData) -> Ints:
    """Return minus the lowest cluster of each level, and the highest."""
    assert data.levels is not None and data.clusters is not None
    out = np.full((2, width), np.iinfo(np.int64).min)
    for codes in data.levels.codes:
        np.maximum.at(out[0], codes, -data.clusters)
        np.maximum.at(out[1], codes, data.clusters)
    return out


def decided_directions(solution: Solution, clustering: Clustering) -> Floats:
    """Find the directions that one cluster decides, as unit mixtures of the root's columns.

    Partialling out spreads such a direction over the other clusters, as when one unit is treated
    and years are absorbed, so only the columns themselves can show it.
    """
    root, problem = solution.inverse.root, replace(solution.problem, rows=clustering.rows)
    slopes = slice(problem.rows.head.designs[0].eliminated.start)
    found = [np.zeros((root.shape[1], 0))]
    for cluster in _suspects(solution, clustering):
        null = rank.null_space(problem, partial(_in_cluster, cluster))
        moves = null.directions[slopes][:, np.flatnonzero(null.last < slopes.stop)].toarray()
        scales = np.linalg.norm(root[slopes], axis=1, keepdims=True) + 1e-300
        mixtures = np.linalg.lstsq(root[slopes] / scales, moves / scales)[0]
        found.append(mixtures / np.linalg.norm(mixtures, axis=0))
    return np.hstack(found)


def _suspects(solution: Solution, clustering: Clustering) -> Iterator[int]:
    """Yield the clusters that hold much of the information in some direction.

    One that decides a direction holds all of it but about its own share of the weight, which
    partialling out passes to the others. So half of that is a safe bound.
    """
    root, weigh, count = solution.inverse.root, solution.curvatures, clustering.count
    weights, traces = clustering.rows.sum(partial(_traces, root, weigh, count), size=2 * count)
    least = np.maximum(1 - weights / weights.sum(), 0.02) / 2
    if len(large := np.flatnonzero(traces > least)):
        shares = clustering.rows.sum(partial(_shares, root, weigh, large))
        yield from large[np.linalg.eigvalsh(shares)[:, -1] > least[large]].tolist()


def _traces(root: Floats, weigh: Weigher, count: int, block: RowBlock) -> Floats:
    assert block.clusters is not None
    weights, squares = weigh(block)[0, 0], np.square(block.designs[0].matmul(root)).sum(axis=0)
    return np.array([np.bincount(block.clusters, w, count) for w in (weights, weights * squares)])


def _shares(root: Floats, weigh: Weigher, clusters: Ints, block: RowBlock) -> Floats:
    columns = block.designs[0].matmul(root) * np.sqrt(weigh(block)[0, 0])
    each = (columns[:, block.clusters == cluster] for cluster in clusters)
    return np.array([own @ own.T for own in each])


def _in_cluster(cluster: int, block: RowBlock, margins: Margins) -> Mask:
    found = np.asarray(block.clusters == cluster)[None]
    return found if block.separated is None else found | block.separated
