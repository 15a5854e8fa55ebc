"""A path's passes: the loss at several points at once, and the Gram matrix of a working set.

Every predictor has the same columns. Their dense part may be in single precision.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.design.block import DesignBlock, Storage
from linkfit.design.gram import ArrowheadMatrix, Gram
from linkfit.design.sparse_rows import ColumnMap
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Curvature, Derivatives, Likelihood
from linkfit.solve.dataset import Dataset, InMemoryData, RowBlock
from linkfit.solve.passes import Weights
from linkfit.threads import in_order

_FEW = 4  # gathering the nonzero columns pays when they are under one in this many
_SINGLY = 3  # up to this many points, factors are quicker one point at a time
_SLAB = 4096  # so many columns at a time are shared among threads, when rows are too few to be
_SHARED = 400  # a working set of this many columns is worth two threads
_CHUNK_SIZE = 2**18  # makes for fewer chunks, each with more work in it


def evaluate(rows: Dataset, likelihood: Likelihood, coefs: Floats) -> tuple[Floats, Floats]:
    """Return the total loss and the score for each row of `coefs`."""
    visit = partial(_evaluate, likelihood, _Points(coefs, rows.head), rows.head.threads)
    losses, scores = rows.sum(visit, size=max(coefs.size, _CHUNK_SIZE))
    by_predictor = scores.reshape(-1, len(coefs), scores.shape[1])
    return losses, by_predictor.transpose(1, 0, 2).reshape(coefs.shape)


def losses(rows: Dataset, likelihood: Likelihood, coefs: Floats) -> Floats:
    """Return the total loss for each row of `coefs`."""
    return rows.sum(partial(_losses, likelihood, _Points(coefs, rows.head)))


class _Points:
    """Several points' coefficients, arranged so that one product gives all their predictors."""

    def __init__(self, coefs: Floats, head: InMemoryData) -> None:
        design, self.count = head.designs[0], len(coefs)
        by_point = coefs.reshape(self.count, -1, design.width)
        self.coefs = by_point.transpose(1, 0, 2).reshape(-1, design.width)
        self.nonzero: Ints | slice = slice(None)
        if design.entries is None:
            nonzero = np.flatnonzero(self.coefs.any(axis=0))
            if len(nonzero) * _FEW < design.width:
                self.nonzero = nonzero
            dtype = np.float64 if design.whole is None else design.whole.dtype
            self.coefs = np.ascontiguousarray(self.coefs[:, self.nonzero], dtype)

    def eta(self, block: RowBlock, float32: bool) -> Floats:
        """Return a row for each predictor, which holds one point's values after another's."""
        design = block.designs[0]
        if design.entries is None:
            product = self.coefs @ design.dense[self.nonzero]
            product = product if float32 else product.astype(np.float64, copy=False)
        elif len(self.coefs) > _SINGLY:
            product = np.ascontiguousarray(design.matmul(self.coefs.T))
        else:
            product = np.array([design.matvec(coef) for coef in self.coefs])
        eta = product.reshape(len(block.designs), self.count, -1)
        for k, offset in enumerate(block.offsets):
            if offset is not None:
                eta[k] += offset
        return eta.reshape(len(eta), -1)

    def derivatives(
        self, likelihood: Likelihood, block: RowBlock, curvature: Curvature | None = None
    ) -> Derivatives:
        # Other likelihoods guard their logarithms with numbers that single precision lacks.
        float32 = isinstance(likelihood, GLM) and likelihood.binary and likelihood.canonical
        eta = self.eta(block, float32)
        y = np.concatenate([block.y] * self.count, dtype=eta.dtype)
        separated = None if block.separated is None else np.tile(block.separated, self.count)
        return likelihood.derivatives(y, eta, curvature, separated)


def _losses(likelihood: Likelihood, points: _Points, block: RowBlock) -> Floats:
    return block.total(points.derivatives(likelihood, block).loss.reshape(points.count, -1))


def _evaluate(
    likelihood: Likelihood, points: _Points, threads: int, block: RowBlock
) -> tuple[Floats, Floats]:
    found, design = points.derivatives(likelihood, block), block.designs[0]
    scores = found.score[0] if len(found.score) == 1 else np.array(found.score)
    scores = block.weighted(scores.reshape(-1, len(block.y)))
    losses = block.total(found.loss.reshape(points.count, -1)).astype(np.float64)
    if design.entries is not None:
        few = len(scores) <= _SINGLY
        return losses, np.array(list(map(design.rmatvec, scores))) if few else design.rmatmul(
            scores
        ).T
    dense, scores = design.dense, scores.astype(design.dense.dtype, copy=False)
    if len(dense) < 2 * _SLAB:
        return losses, (scores @ dense.T).astype(np.float64, copy=False)
    slabs = np.array_split(dense, 2 * (len(dense) // (2 * _SLAB)))
    parts = in_order(lambda slab: scores @ slab.T, slabs, threads)
    return losses, np.concatenate(list(parts), axis=1, dtype=np.float64)


def curvature_weights(rows: Dataset, likelihood: Likelihood, coef: Floats) -> Weights:
    """Return every row's weight in a Hessian that is never indefinite."""
    points = _Points(coef[None], rows.head)
    parts = rows.sum(lambda block: [_weights(likelihood, points, block)])
    return {pair: np.concatenate([part[pair] for part in parts]) for pair in parts[0]}


def _weights(likelihood: Likelihood, points: _Points, block: RowBlock) -> Weights:
    found = points.derivatives(likelihood, block, "observed").curvature
    if not likelihood.canonical and found[0, 0].min() < 0:
        # Raising only the low rows errs on the side of short steps, which never overshoot.
        expected = points.derivatives(likelihood, block, "expected").curvature[0, 0]
        found = {(0, 0): np.maximum(found[0, 0], expected / 10)}
    return {pair: block.weighted(values) for pair, values in found.items()}


def gram(
    rows: Dataset, likelihood: Likelihood, coef: Floats, columns: Sequence[Ints], float32: bool
) -> ArrowheadMatrix:
    """Return the Hessian among each predictor's `columns`, which include all but dense ones."""
    storage = rows.head.designs[0].storage
    views = [_View(storage, own) for own in columns]
    starts = list(accumulate(map(len, columns), initial=0))
    total = ArrowheadMatrix.zeros(starts[-1], views[0].storage.eliminated)
    visit = partial(_gram, likelihood, _Points(coef[None], rows.head), views, float32)
    for (a, b), part in rows.fold(visit, size=total.body.size).items():
        part.add_into(total, starts[a], starts[b])
    return total


def dense_gram(rows: Dataset, likelihood: Likelihood, coef: Floats, new: Ints, old: Ints) -> Floats:
    """Return one dense predictor's Hessian, in the rows `new` and the columns `old` and `new`."""
    visit = partial(
        _dense_gram, likelihood, _Points(coef[None], rows.head), new, old, rows.head.threads
    )
    return rows.sum(visit, size=max(len(new) * (len(new) + len(old)), _CHUNK_SIZE))


def _dense_gram(
    likelihood: Likelihood, points: _Points, new: Ints, old: Ints, threads: int, block: RowBlock
) -> Floats:
    dense, left = block.designs[0].dense, block.designs[0].dense[new]
    if likelihood.quadratic and block.weights is None:
        weights = None
    else:
        weights = _weights(likelihood, points, block)[0, 0].astype(dense.dtype, copy=False)
    if not len(old):
        if weights is not None:
            left *= np.sqrt(weights)
        return left @ left.T
    if weights is not None:
        left *= weights
    both = np.append(old, new)
    if len(both) < _SHARED:
        return left @ dense[both].T
    halves = in_order(lambda half: left @ dense[half].T, np.array_split(both, 2), threads)
    return np.hstack(list(halves))


class _View:
    """Some of a design's dense columns, with all of its others."""

    def __init__(self, storage: Storage, columns: Ints) -> None:
        place = np.full(storage.width + 1, len(columns))
        place[columns] = np.arange(len(columns))
        kept = np.flatnonzero(place[storage.dense] < len(columns))
        self.kept = None if len(kept) == len(storage.dense) else kept
        slots = storage.slots
        if slots is not None:
            slots = ColumnMap(place[slots.column], slots.factors, slots.eliminated)
        self.storage = Storage(len(columns), place[storage.dense[kept]], slots)

    def of(self, block: DesignBlock) -> DesignBlock:
        return (
            block
            if self.kept is None
            else DesignBlock(self.storage, block.dense[self.kept], block.entries)
        )


def _gram(
    likelihood: Likelihood, points: _Points, views: list[_View], float32: bool, table: InMemoryData
) -> dict[tuple[int, int], Gram]:
    grams: dict[tuple[int, int], Gram] = {}
    for block in table.blocks():
        blocks = [view.of(block.designs[0]) for view in views]
        for (a, b), weights in _weights(likelihood, points, block).items():
            left, right = blocks[a], blocks[b]
            if (a, b) not in grams:
                grams[a, b] = Gram(
                    left.storage, right.storage, square=a == b, eliminated=a == b == 0
                )
            grams[a, b].add(left, right, weights.astype(left.dense.dtype, copy=False), float32)
    return grams
