"""Numbering the clusters of the training rows, one way or several."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkfit.arrays import Floats, Ints
from linkfit.design.cluster_vectors import adding
from linkfit.design.design import Design
from linkfit.errors import DataError
from linkfit.frames import grouping
from linkfit.models.encoding import refuse_rows
from linkfit.models.training import Training
from linkfit.solve.dataset import Dataset, InMemoryData
from linkfit.threads import in_order

T = TypeVar("T")
MOST_WAYS = 5
RUN_CELLS, LEAST_RUN = 2**20, 8192  # A run should stay in cache, yet outweigh Python's overhead.

# Each name has a label for every input row, or None where it is a column of the frame.
ClusterColumns = Mapping[str, Any]


class Clustering(NamedTuple):
    """One way of clustering, or the crossing of several."""

    names: tuple[str, ...]
    count: int  # type: ignore[assignment]
    rows: Dataset  # with their `clusters`
    outer: NDArray[Any]  # each cluster's label in the first column, which is any stratum's
    weights: Floats | None = None  # These multiply the clusters' squared scores.

    def map(self, work: Callable[["Clustering"], T]) -> Iterator[T]:
        """Apply `work` to runs of whole clusters, in order, each gathered so as to stay in cache.

        A Dask frame's clusters are spread over its partitions, so they all make one run.
        """
        table = self.rows
        if not isinstance(table, InMemoryData) or table.n <= LEAST_RUN:
            return iter([work(self)])
        assert table.clusters is not None
        # Transposing a sparse matrix sorts by counting, several times faster than argsort.
        by_cluster = adding(table.clusters, self.count, np.ones(table.n, bool)).tocsr()
        starts, order = by_cluster.indptr, by_cluster.indices
        size = RUN_CELLS // sum(len(design.dense_columns) + 8 for design in table.designs)
        cuts = np.searchsorted(starts, np.arange(0, table.n, max(size, LEAST_RUN)))

        def gathered(run: tuple[int, int]) -> T:
            some = table.take(order[starts[run[0]] : starts[run[1]]]).each_design(_row_by_row)
            assert some.clusters is not None
            some = replace(some, clusters=some.clusters - run[0], threads=1)
            weights = None if self.weights is None else self.weights[slice(*run)]
            outer = self.outer[slice(*run)]
            return work(Clustering(self.names, len(outer), some, outer, weights))

        return in_order(gathered, pairwise(np.union1d(cuts, self.count).tolist()), table.threads)


def _row_by_row(design: Design) -> Design:
    return design.loaded().astype(np.float64, "F")


def clusterings(
    training: Training, columns: ClusterColumns, strata: ClusterColumns | None = None
) -> Iterator[Clustering]:
    """Yield each way of clustering, then each crossing (Cameron, Gelbach and Miller 2011).

    The same label in two `strata` names two clusters.
    """
    if len(columns) > MOST_WAYS:
        raise DataError(f"cluster= has {len(columns):,} columns; the limit is {MOST_WAYS}.")
    for size in range(1, len(columns) + 1):
        for names in combinations(columns, size):
            found = crossing(training, {**(strata or {}), **{n: columns[n] for n in names}})
            if found.count < 2:
                raise DataError(
                    f"'{names[0]}' puts every row in a single cluster, and a variance needs at "
                    "least two. Cluster by something finer."
                )
            yield found._replace(names=names)


def crossing(training: Training, columns: ClusterColumns) -> Clustering:
    """Make a cluster of each combination of labels that the used rows have."""
    names, rows = tuple(columns), training.solution.problem.rows
    if isinstance(rows, InMemoryData):
        ways = _ways(columns, training)
        codes = reduce(_crossed, (own for own, _ in ways))
        first = np.empty(codes.max() + 1, np.intp)
        first[codes] = ways[0][0]
        return Clustering(names, len(first), replace(rows, clusters=codes), ways[0][1][first])
    # Partitions must agree on the numbers, so one pass first gathers the labels.
    labels = training.fold(partial(_distinct, columns), _joined, also=names)
    rows = training.map_rows(partial(_numbered, columns, labels), also=names)
    return Clustering(names, len(labels), rows, labels.get_level_values(0).to_numpy(object))


def _ways(columns: ClusterColumns, piece: Training) -> list[tuple[Ints, Any]]:
    return [_coded(piece, name, values) for name, values in columns.items()]


def _coded(training: Training, name: str, values: Any) -> tuple[Ints, Any]:
    """Return the number of each used row's cluster, and each cluster's label."""
    frame = training.frame
    factor, remedy = grouping(frame, name, values), "Fill it in, or fit without those rows."
    what = f"The cluster or stratum '{name}' is missing"
    refuse_rows(frame, factor.codes < 0, training.used, what, remedy)
    codes, distinct = pd.factorize(training.kept(factor.codes))
    return codes, np.array(factor.levels, object)[distinct]


def _crossed(first: Ints, second: Ints) -> Ints:
    return pd.factorize(first * (second.max() + 1) + second)[0]


def _labels(ways: Sequence[tuple[Ints, Any]]) -> pd.MultiIndex:
    return pd.MultiIndex([labels for _, labels in ways], [codes for codes, _ in ways])


def _distinct(columns: ClusterColumns, piece: Training) -> pd.MultiIndex:
    return _labels(_ways(columns, piece)).unique()


def _joined(first: pd.MultiIndex, second: pd.MultiIndex) -> pd.MultiIndex:
    return first.append(second).unique()


def _numbered(columns: ClusterColumns, labels: pd.MultiIndex, piece: Training) -> InMemoryData:
    table = piece.solution.problem.rows
    assert isinstance(table, InMemoryData)
    return replace(table, clusters=labels.get_indexer(_labels(_ways(columns, piece))))
