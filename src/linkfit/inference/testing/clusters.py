"""Scores summed within clusters, one way or several (Cameron, Gelbach and Miller 2011)."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError
from linkfit.formula import grouping
from linkfit.inference.encoding import refuse_rows
from linkfit.inference.fitted import Training
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.solve.covariance import Covariance
from linkfit.solve.optimum import Solution
from linkfit.solve.rows import Batch, Table

MOST_WAYS = 5
MOST_CELLS = 2**26
ALONE = 1e-9  # 1 - leverage, below which rows alone fix some coefficient and have no residual


class Sums(NamedTuple):
    """What one way of clustering, or an intersection of ways, adds up within each cluster."""

    labels: tuple[Any, ...]  # each cluster's, by way
    scores: Any  # (cluster, coefficient), as a CSR array
    hats: Floats | None  # (cluster, direction, direction), for HC2 and HC3


def read(training: Training, columns: Mapping[str, Any]) -> dict[str, Ints]:
    """Each used row's cluster, numbered from 0. A column that is None is the frame's own."""
    found = {name: _coded(training, name, values) for name, values in columns.items()}
    for name, (_, distinct) in found.items():
        _require_several(name, len(distinct))
    return {name: codes for name, (codes, _) in found.items()}


def _coded(training: Training, name: str, values: Any) -> tuple[Ints, Any]:
    """The used rows' clusters, and the label of each."""
    frame = training.frame
    factor, remedy = grouping(frame, name, values), "Fill it in, or fit without those rows."
    refuse_rows(frame, factor.codes < 0, training.used, f"The cluster '{name}' is missing", remedy)
    codes, distinct = pd.factorize(training.kept(factor.codes))
    return codes, np.array(factor.levels, object)[distinct]


def _require_several(name: str, count: int) -> None:
    if count < 2:
        raise DataError(
            f"'{name}' puts every row in a single cluster, and a variance needs at least two. "
            "Cluster by something finer."
        )


def sums(training: Training, columns: Mapping[str, Any], power: int) -> list[Sums]:
    """For each way of clustering in turn, and then for each intersection. One pass."""
    if len(columns) > MOST_WAYS:
        raise DataError(f"cluster= has {len(columns):,} columns; the limit is {MOST_WAYS}.")
    found = training.fold(partial(_of_piece, columns, power), _merged, also=list(columns))
    for name, way in zip(columns, found, strict=False):
        _require_several(name, way.scores.shape[0])
    return found


def _of_piece(columns: Mapping[str, Any], power: int, piece: Training) -> list[Sums]:
    coded, found = [_coded(piece, name, values) for name, values in columns.items()], []
    for size in range(1, len(coded) + 1):
        for ways in combinations(coded, size):
            codes = reduce(_crossed, (own for own, _ in ways))
            rows = _a_row_of_each(codes)
            labels = tuple(distinct[own[rows]] for own, distinct in ways)
            hats = _hats(piece.solution, codes, len(rows)) if power else None
            found.append(Sums(labels, _score_sums(piece.solution, codes), hats))
    return found


def _a_row_of_each(codes: Ints) -> Ints:
    rows = np.empty(codes.max() + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def _merged(first: list[Sums], second: list[Sums]) -> list[Sums]:
    from scipy import sparse

    found = []
    for a, b in zip(first, second, strict=True):
        labels = list(map(np.concatenate, zip(a.labels, b.labels, strict=True)))
        codes = reduce(_crossed, (pd.factorize(way)[0] for way in labels))
        rows = _a_row_of_each(codes)
        adder, hats = _adder(codes, len(rows)).tocsr(), None
        scores = adder @ sparse.vstack([a.scores, b.scores], "csr")
        if a.hats is not None and b.hats is not None:
            both = np.concatenate([a.hats, b.hats])
            hats = (adder @ both.reshape(len(both), -1)).reshape(-1, *both.shape[1:])
        if max(scores.nnz, 0 if hats is None else hats.size) > MOST_CELLS:
            raise DataError(
                f"The sums of {len(rows):,} clusters or more are over the limit of "
                f"{MOST_CELLS:,} cells for a Dask frame. Cluster by something coarser."
            )
        found.append(Sums(tuple(way[rows] for way in labels), scores, hats))
    return found


def meat(
    inverse: Covariance, ways: Sequence[Sums], power: int, balanced: bool
) -> tuple[Floats, Floats | None, Covariance | None]:
    """The parts of a `sandwich.Meat`. `balanced` says that each column's scores sum to zero."""
    from scipy import sparse

    root, diagonal = inverse.root, inverse.diagonal
    inner, pulled = np.zeros((root.shape[1],) * 2), np.zeros(root.shape)
    own = []
    for labels, scores, hats in ways:
        sign, count = (-1) ** (len(labels) + 1), scores.shape[0]  # by inclusion and exclusion
        if hats is not None:
            adjusted = _left_out(hats, scores @ root, power)
            inner += sign * adjusted.T @ adjusted
            continue
        weight, step = sign * count / (count - 1), MOST_CELLS // 16 // max(root.shape[1], 1)
        for start in range(0, count, step):
            moved = (some := scores[start : start + step]) @ root
            inner += weight * moved.T @ moved
            if diagonal is not None:
                pulled += weight * (some.T @ moved)
        if diagonal is not None:
            shared = np.bincount(scores.indices, minlength=len(root)) > balanced
            own.append((weight, scores @ sparse.diags_array(diagonal * shared)))
    if diagonal is None:
        return inner, None, None
    return inner, diagonal[:, None] * pulled, _squares(own, len(root))


def _crossed(first: Ints, second: Ints) -> Ints:
    return pd.factorize(first * (second.max() + 1) + second)[0]


def _adder(codes: Ints, count: int, weights: Floats | None = None) -> Any:
    """The sparse matrix that adds up weighted rows by their code."""
    from scipy import sparse

    weights = np.ones(len(codes)) if weights is None else weights
    return sparse.csc_array((weights, codes, np.arange(len(codes) + 1)), (count, len(codes)))


def _score_sums(solution: Solution, codes: Ints) -> Any:
    """(cluster, coefficient), as a CSR array."""
    from scipy import sparse

    problem, count = solution.problem, int(codes.max()) + 1
    storages = [design.storage for design in problem.rows.head.designs]
    visit = partial(_chunk_sums, problem.likelihood, solution.estimate.coef, codes, count)
    size = count * sum(len(storage.dense) for storage in storages)
    dense, scattered = problem.rows.fold(visit, size=size)
    parts = []
    for k, storage in enumerate(storages):
        sums, columns = sparse.csr_array(dense[k]), storage.dense
        if storage.slots is not None:
            labels, pieces = zip(*scattered[k], strict=True)
            by_slot = _adder(np.concatenate(labels), count).tocsr() @ sparse.vstack(pieces, "csr")
            sums = sparse.hstack([sums, by_slot], "csr")
            columns = np.concatenate([columns, storage.slots.column])
        parts.append((sums @ _adder(columns, storage.width + 1).T)[:, :-1])
    return sparse.hstack(parts, "csr")


def _chunk_sums(
    likelihood: Likelihood, coef: Floats, codes: Ints, count: int, table: Table
) -> tuple[tuple[Floats, ...], tuple[list[Any], ...]]:
    """By predictor: the dense columns' sums, and each batch's clusters with their slots' sums."""
    dense = tuple(np.zeros((count, len(design.storage.dense))) for design in table.designs)
    scattered: tuple[list[Any], ...] = tuple([] for _ in dense)
    for batch in table.batches():
        local, present = pd.factorize(codes[batch.rows])
        scores = likelihood.derivatives(batch.y, batch.eta(coef), None, batch.settled).score
        for k, block in enumerate(batch.blocks):
            adder = _adder(local, len(present), batch.weighted(scores[k]))
            dense[k][present] += adder @ block.dense.T
            if block.entries is not None and block.storage.slots is not None:
                entries = block.entries.to_csr(len(block.storage.slots))
                scattered[k].append((present, adder.tocsr() @ entries))
    return dense, scattered


def _squares(parts: list[tuple[float, Any]], width: int) -> Covariance:
    """The sum of weight * S'S over sparse matrices S, as small as its pattern allows."""
    diagonal, roots, signs = np.zeros(width), [np.zeros((width, 0))], [np.zeros(0)]
    for weight, sums in parts:
        sums.eliminate_zeros()
        cells = np.diff(sums.indptr)  # a cluster within one level adds to the diagonal alone
        diagonal += weight * sums[np.flatnonzero(cells == 1)].power(2).sum(axis=0)
        sums = sums[np.flatnonzero(cells > 1)]
        if width * min(sums.shape) > MOST_CELLS:
            raise DataError(
                f"Clusters that cut across a factor of about {width:,} levels need a covariance "
                f"of over {MOST_CELLS:,} cells. Cluster by that factor, or by groups of its levels."
            )
        if sums.shape[0] > width:
            values, vectors = np.linalg.eigh((sums.T @ sums).toarray())
            root = vectors * np.sqrt(np.maximum(values, 0))
        else:
            root = sums.T.toarray()
        roots.append(root * np.sqrt(abs(weight)))
        signs.append(np.full(root.shape[1], np.sign(weight)))
    return Covariance(np.hstack(roots), diagonal, np.concatenate(signs))


def _hats(solution: Solution, codes: Ints, count: int) -> Floats:
    root = solution.inverse.root
    size = root.shape[1]
    if solution.inverse.diagonal is not None or count * size**2 > MOST_CELLS // 2:
        raise DataError(
            f"Clustered HC2 and HC3 need a matrix per cluster, and {count:,} clusters with "
            f"{len(root):,} coefficients are too many. Use kind='HC1', or leave kind out."
        )
    weigh = solution.problem.curvatures(solution.estimate.coef, "expected")

    def leverages(batch: Batch) -> Floats:
        moved = np.ascontiguousarray(batch.matmul(root)[0].T)
        weights, local = weigh(batch)[0, 0], codes[batch.rows]
        return np.array([_adder(local, count, weights * column) @ moved for column in moved.T])

    return solution.problem.rows.sum(leverages, size=count * size**2).transpose(1, 0, 2)


def _left_out(hats: Floats, sums: Floats, power: int) -> Floats:
    """Score sums over a power of 1 - their cluster's leverage (Bell and McCaffrey 2002)."""
    rest, vectors = np.linalg.eigh(np.eye(hats.shape[1]) - hats)
    along = np.einsum("gij,gi->gj", vectors, sums)
    return np.einsum("gij,gj->gi", vectors, np.where(rest > ALONE, along / rest ** (power / 2), 0))
