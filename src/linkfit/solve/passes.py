"""The pass: a likelihood's per-row answers, carried through the designs and added up."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.gram import ArrowheadMatrix, Gram
from linkfit.design.products import dense_product
from linkfit.likelihoods.likelihood import Curvature, Likelihood
from linkfit.solve.dataset import Dataset, InMemoryData, RowBlock, add

# A weight per row for each pair (a <= b) of predictors.
Weights = dict[tuple[int, int], Floats]
Weigher = Callable[[RowBlock], Weights]
Grams = dict[tuple[int, int], Gram | Floats]  # of a lone dense design, simply the product
_NOTHING = np.zeros(0)


@dataclass(slots=True)
class Sums:
    """What a pass knows of the loss at one point."""

    loss: float
    score: Floats  # minus the gradient
    worst: float = 0.0  # the largest loss of any row
    flattest: float = np.inf  # the smallest curvature of any row
    pearson: float = 0.0
    hessian: ArrowheadMatrix | None = None

    def __add__(self, other: "Sums") -> "Sums":
        worst, flattest = max(self.worst, other.worst), min(self.flattest, other.flattest)
        loss, score = self.loss + other.loss, self.score + other.score
        return Sums(loss, score, worst, flattest, self.pearson + other.pearson)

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
    """One pass. A `float32` Hessian may be good to single precision only."""
    visit = partial(_evaluate_chunk, likelihood, coef, curvature, float32, pearson)
    sums, grams = rows.fold(visit, size=_cells(rows.head, len(coef)) if curvature else len(coef))
    if curvature:
        sums.hessian = _assemble(rows.head, grams)
    return sums


def gram(rows: Dataset, weigh: Weigher) -> ArrowheadMatrix:
    """X'WX over all predictors, for any weights. The rows' own weights are not applied."""
    size = _cells(rows.head, sum(design.width for design in rows.head.designs))
    return _assemble(rows.head, rows.fold(partial(_gram_chunk, weigh), size=size))


def project(
    rows: Dataset, weigh: Weigher, directions: Floats, felt: Floats | None = None
) -> tuple[Floats, Floats]:
    """X'WU and U'WU for U = X directions. Unlike X'WX, these are exact however small U is.

    `felt` projects out of U the moves of several predictors that cancel, as an ordinal model's do.
    """
    return rows.sum(partial(_project_block, weigh, directions, felt), size=directions.size)


def curvatures(likelihood: Likelihood, coef: Floats, kind: Curvature, block: RowBlock) -> Weights:
    """The Hessian's weights."""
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
    table: InMemoryData,
) -> tuple[Sums, Grams]:
    total, grams = None, Grams()
    for block in table.blocks(views=curvature is None):
        eta = block.eta(coef)
        found = likelihood.derivatives(block.y, eta, curvature, block.separated)
        score = found.score if block.weights is None else [s * block.weights for s in found.score]
        sums = Sums(block.total(found.loss), block.rmatvec(score), np.maximum.reduce(found.loss))
        if curvature:
            weights = {pair: block.weighted(w) for pair, w in found.curvature.items()}
            _accumulate(grams, block, weights, float32)
            sums.flattest = np.minimum.reduce(weights[0, 0])
        if pearson and (squares := likelihood.pearson(block.y, eta)) is not None:
            if block.separated is not None:
                squares[block.separated[0]] = 0
            sums.pearson = block.total(squares)
        total = add(total, sums)
    assert total is not None
    return total, grams


def _gram_chunk(weigh: Weigher, table: InMemoryData) -> Grams:
    grams = Grams()
    for block in table.blocks():
        _accumulate(grams, block, weigh(block), False)
    return grams


def _accumulate(grams: Grams, block: RowBlock, weights: Weights, float32: bool) -> None:
    for (a, b), w in weights.items():
        left, right = block.designs[a], block.designs[b]
        if len(block.designs) == 1 and left.entries is None:
            grams[a, b] = add(
                grams.get((a, b)),
                dense_product(left.dense, left.dense, w, float32).astype(np.float64, copy=False),
            )
            continue
        if not isinstance(running := grams.get((a, b)), Gram):
            running = grams[a, b] = Gram(
                left.storage, right.storage, square=a == b, eliminated=a == b == 0
            )
        running.add(left, right, w, float32)


def _assemble(head: InMemoryData, grams: Grams) -> ArrowheadMatrix:
    if isinstance(only := grams[0, 0], np.ndarray):
        return ArrowheadMatrix(only, slice(0, 0), _NOTHING)
    starts = list(accumulate((design.width for design in head.designs), initial=0))
    total = ArrowheadMatrix.zeros(starts[-1], head.designs[0].storage.eliminated)
    for (a, b), part in grams.items():
        assert isinstance(part, Gram)
        part.add_into(total, starts[a], starts[b])
    return total


def _cells(head: InMemoryData, width: int) -> int:
    eliminated = head.designs[0].storage.eliminated
    return width * (width - eliminated.stop + eliminated.start)


def _project_block(
    weigh: Weigher, directions: Floats, felt: Floats | None, block: RowBlock
) -> tuple[Floats, Floats]:
    moved = block.matmul(directions)
    moved = moved if felt is None else np.tensordot(felt, moved, 1)
    pulled = weighted_moves(weigh(block), moved)
    return block.rmatmul(pulled), np.matmul(moved, pulled.transpose(0, 2, 1)).sum(0)
