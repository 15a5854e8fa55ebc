"""The pass: a likelihood's per-row answers, carried through the designs and added up."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.design.absorbed.sums import LevelSums
from linkfit.design.block import DenseSubset, DesignBlock
from linkfit.design.gram import ArrowheadMatrix, Gram, dense_gram, dense_parts
from linkfit.likelihoods.likelihood import Curvature, Likelihood
from linkfit.solve.absorbed.hessian import AbsorbedHessian
from linkfit.solve.dataset import Dataset, InMemoryData, RowBlock, add

# A weight per row for each pair (a <= b) of predictors.
Weights = dict[tuple[int, int], Floats]
Weigher = Callable[[RowBlock], Weights]
Grams = dict[tuple[int, int], Gram | Floats]  # of a lone dense design, simply the product
_NOTHING = np.zeros(0)


@dataclass(slots=True)
class Sums:
    """One pass gives the loss at a point, its score and, if asked, its Hessian."""

    loss: float
    score: Floats  # minus the gradient
    max_loss: float = 0.0  # the largest loss of any row
    min_curvature: float = np.inf  # the smallest curvature of any row that is not separated
    pearson: float = 0.0
    hessian: ArrowheadMatrix | None = None

    def __add__(self, other: "Sums") -> "Sums":
        max_loss, min_curvature = (
            max(self.max_loss, other.max_loss),
            min(self.min_curvature, other.min_curvature),
        )
        loss, score = self.loss + other.loss, self.score + other.score
        return Sums(loss, score, max_loss, min_curvature, self.pearson + other.pearson)

    @property
    def valid(self) -> bool:
        return math.isfinite(self.loss + np.add.reduce(self.score))


def evaluate(
    rows: Dataset,
    likelihood: Likelihood,
    coef: Floats,
    curvature: Curvature | None = None,
    *,
    float32: bool = False,
    pearson: bool = False,
) -> Sums:
    """Sum the loss and its derivatives in one pass. `float32` allows a less precise Hessian."""
    visit = partial(_evaluate_chunk, likelihood, coef, curvature, float32, pearson)
    size = _cells(rows.head, len(coef)) if curvature else len(coef)
    sums, grams, levels = rows.fold(visit, size=size)
    if levels is not None:
        before, after = np.split(sums.score, [rows.head.designs[0].eliminated.start])
        sums.score = np.concatenate([before, levels.score, after])
    if curvature:
        sums.hessian = _hessian(rows, rows.head.widths, grams, levels, float32)
    return sums


def gram(
    rows: Dataset, weigh: Weigher, columns: Sequence[Ints] | None = None, *, float32: bool = False
) -> ArrowheadMatrix:
    """Return X'WX over all predictors, for any weights. The rows' own weights are not applied.

    `columns` lists those to keep of each predictor, and may leave out dense ones only.
    """
    widths = rows.head.widths if columns is None else list(map(len, columns))
    visit = partial(_gram_chunk, weigh, columns, float32)
    return _hessian(rows, widths, *rows.fold(visit, size=_cells(rows.head, sum(widths))), float32)


def _hessian(
    rows: Dataset, widths: Sequence[int], grams: Grams, levels: LevelSums | None, is_rough: bool
) -> ArrowheadMatrix:
    if levels is None:
        return assemble(widths, grams)
    columns = rows.head.designs[0].eliminated
    body = assemble([columns.start, *widths[1:]], grams).dense()
    return AbsorbedHessian.of(body, columns, rows.level_graph, levels, is_rough, rows.head.threads)


def project(
    rows: Dataset, weigh: Weigher, directions: Floats, projector: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return X'WU and U'WU for U = X directions, which stay accurate however small U is.

    `projector` removes from U the moves of several predictors that cancel, as in an ordinal model.
    """
    return rows.sum(partial(_project_block, weigh, directions, projector), size=directions.size)


def curvatures(likelihood: Likelihood, coef: Floats, kind: Curvature, block: RowBlock) -> Weights:
    """Return each row's weights in the Hessian."""
    found = likelihood.derivatives(block.y, block.eta(coef), kind, block.separated)
    return {pair: block.weighted(values) for pair, values in found.curvature.items()}


def weighted_moves(weights: Weights, moves: Floats) -> Floats:
    """Multiply each row's moves, with the predictors on the first axis, by its weight matrix."""
    out = np.zeros(moves.shape)
    for (a, b), w in weights.items():
        out[a] += w * moves[b]
        if a != b:
            out[b] += w * moves[a]
    return out


def _evaluate_chunk(
    likelihood: Likelihood,
    coef: Floats,
    curvature: Curvature | None,
    float32: bool,
    pearson: bool,
    data: InMemoryData,
) -> tuple[Sums, Grams, LevelSums | None]:
    total, grams = None, Grams()
    levels = _level_sums(data, bool(curvature), likelihood.quadratic and data.weights is None)
    for block in data.blocks(views=curvature is None, least=0):
        eta = block.eta(coef)
        found = likelihood.derivatives(block.y, eta, curvature, block.separated)
        score = found.score if block.weights is None else [s * block.weights for s in found.score]
        weights = {pair: block.weighted(w) for pair, w in found.curvature.items()}
        if levels is not None:
            block = replace(block, designs=levels.add(block.designs, score[0], weights))
        sums = Sums(block.total(found.loss), block.rmatvec(score), np.maximum.reduce(found.loss))
        if curvature:
            add_grams(grams, block.designs, weights, float32)
            counted = True if block.separated is None else ~block.separated[0]
            sums.min_curvature = np.minimum.reduce(weights[0, 0], initial=np.inf, where=counted)
        if pearson and (squares := likelihood.pearson(block.y, eta)) is not None:
            if block.separated is not None:
                squares[block.separated[0]] = 0
            sums.pearson = block.total(squares)
        total = add(total, sums)
    assert total is not None
    return total, grams, levels


def _gram_chunk(
    weigh: Weigher, columns: Sequence[Ints] | None, float32: bool, data: InMemoryData
) -> tuple[Grams, LevelSums | None]:
    grams, subsets, levels = Grams(), None, _level_sums(data, True)
    for block in data.blocks(least=0):
        designs, weights = block.designs, weigh(block)
        if levels is not None:
            designs = levels.add(designs, None, weights)
        if columns is not None:
            subsets = subsets or list(map(DenseSubset, designs, columns))
            designs = list(map(DenseSubset.of, subsets, designs))
        add_grams(grams, designs, weights, float32)
    return grams, levels


def _level_sums(data: InMemoryData, hessian: bool, unit_weights: bool = False) -> LevelSums | None:
    if (levels := data.levels) is None:
        return None
    return LevelSums(levels.width, sum(data.widths) - levels.width, hessian, unit_weights)


def add_grams(
    grams: Grams, designs: Sequence[DesignBlock], weights: Weights, float32: bool = False
) -> None:
    """Add a block's X'WX for each pair of predictors."""
    first = designs[0]
    if len(designs) == 1 and first.is_dense:
        grams[0, 0] = add(grams.get((0, 0)), dense_gram(first, weights[0, 0], float32))
        return
    weights = {pair: w.astype(first.dense.dtype, copy=False) for pair, w in weights.items()}
    parts = dense_parts(designs, weights, float32)
    for ((a, b), w), of_dense in zip(weights.items(), parts, strict=True):
        left, right = designs[a], designs[b]
        if not isinstance(running := grams.get((a, b)), Gram):
            running = grams[a, b] = Gram(left, right, square=a == b, eliminated=a == b == 0)
        running.add(left, right, w, of_dense)


def assemble(widths: Sequence[int], grams: Grams) -> ArrowheadMatrix:
    """Join the products of all pairs of predictors into one matrix."""
    if isinstance(first := grams[0, 0], np.ndarray):
        return ArrowheadMatrix(first, slice(0, 0), _NOTHING)
    starts = list(accumulate(widths, initial=0))
    total = ArrowheadMatrix.zeros(starts[-1], first.eliminated)
    for (a, b), part in grams.items():
        assert isinstance(part, Gram)
        part.add_into(total, starts[a], starts[b])
    return total


def _cells(head: InMemoryData, width: int) -> int:
    eliminated = head.designs[0].eliminated
    rest = width - eliminated.stop + eliminated.start
    # A table of absorbed levels outgrows the cache, so each further one costs more than its size.
    return width * (4 * (rest + 8) if head.levels else rest)


def _project_block(
    weigh: Weigher, directions: Floats, projector: Floats | None, block: RowBlock
) -> tuple[Floats, Floats]:
    moved = block.matmul(directions)
    moved = moved if projector is None else np.tensordot(projector, moved, 1)
    product = weighted_moves(weigh(block), moved)
    return block.rmatmul(product), np.matmul(moved, product.transpose(0, 2, 1)).sum(0)
