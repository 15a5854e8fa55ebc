"""The pass: a likelihood's per-row answers, carried through the designs and added up."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.gram import Arrow, Gram
from linkfit.design.products import dense_product
from linkfit.likelihoods.likelihood import Curvature, Likelihood
from linkfit.solve.dataset import Batch, Rows, Table, add

# A weight per row for each pair (a <= b) of predictors.
Weights = dict[tuple[int, int], Floats]
Weigher = Callable[[Batch], Weights]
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
    hessian: Arrow | None = None

    def __add__(self, other: "Sums") -> "Sums":
        worst, flattest = max(self.worst, other.worst), min(self.flattest, other.flattest)
        loss, score = self.loss + other.loss, self.score + other.score
        return Sums(loss, score, worst, flattest, self.pearson + other.pearson)

    @property
    def valid(self) -> bool:
        return math.isfinite(self.loss + np.add.reduce(self.score))


def evaluate(
    rows: Rows,
    likelihood: Likelihood,
    coef: Floats,
    curvature: Curvature | None = None,
    *,
    rough: bool = False,
    pearson: bool = False,
) -> Sums:
    """One pass. A `rough` Hessian may be good to single precision only."""
    visit = partial(_evaluate_chunk, likelihood, coef, curvature, rough, pearson)
    sums, grams = rows.fold(visit, size=_cells(rows.head, len(coef)) if curvature else len(coef))
    if curvature:
        sums.hessian = _assemble(rows.head, grams)
    return sums


def gram(rows: Rows, weigh: Weigher) -> Arrow:
    """X'WX over all predictors, for any weights. The rows' own weights are not applied."""
    size = _cells(rows.head, sum(design.width for design in rows.head.designs))
    return _assemble(rows.head, rows.fold(partial(_gram_chunk, weigh), size=size))


def project(
    rows: Rows, weigh: Weigher, directions: Floats, felt: Floats | None = None
) -> tuple[Floats, Floats]:
    """X'WU and U'WU for U = X directions. Unlike X'WX, these are exact however small U is.

    `felt` projects out of U the moves of several predictors that cancel, as an ordinal model's do.
    """
    return rows.sum(partial(_project_batch, weigh, directions, felt), size=directions.size)


def curvatures(likelihood: Likelihood, coef: Floats, kind: Curvature, batch: Batch) -> Weights:
    """The Hessian's weights."""
    found = likelihood.derivatives(batch.y, batch.eta(coef), kind, batch.settled)
    return {pair: batch.weighted(values) for pair, values in found.curvature.items()}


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
    rough: bool,
    pearson: bool,
    table: Table,
) -> tuple[Sums, Grams]:
    total, grams = None, Grams()
    for batch in table.batches(views=curvature is None):
        eta = batch.eta(coef)
        found = likelihood.derivatives(batch.y, eta, curvature, batch.settled)
        score = found.score if batch.weights is None else [s * batch.weights for s in found.score]
        sums = Sums(batch.total(found.loss), batch.rmatvec(score), np.maximum.reduce(found.loss))
        if curvature:
            weights = {pair: batch.weighted(w) for pair, w in found.curvature.items()}
            _accumulate(grams, batch, weights, rough)
            sums.flattest = np.minimum.reduce(weights[0, 0])
        if pearson and (squares := likelihood.pearson(batch.y, eta)) is not None:
            if batch.settled is not None:
                squares[batch.settled[0]] = 0
            sums.pearson = batch.total(squares)
        total = add(total, sums)
    assert total is not None
    return total, grams


def _gram_chunk(weigh: Weigher, table: Table) -> Grams:
    grams = Grams()
    for batch in table.batches():
        _accumulate(grams, batch, weigh(batch), False)
    return grams


def _accumulate(grams: Grams, batch: Batch, weights: Weights, rough: bool) -> None:
    for (a, b), w in weights.items():
        left, right = batch.blocks[a], batch.blocks[b]
        if len(batch.blocks) == 1 and left.entries is None:
            grams[a, b] = add(
                grams.get((a, b)),
                dense_product(left.dense, left.dense, w, rough).astype(np.float64, copy=False),
            )
            continue
        if not isinstance(running := grams.get((a, b)), Gram):
            running = grams[a, b] = Gram(
                left.storage, right.storage, square=a == b, lead=a == b == 0
            )
        running.add(left, right, w, rough)


def _assemble(head: Table, grams: Grams) -> Arrow:
    if isinstance(only := grams[0, 0], np.ndarray):
        return Arrow(only, slice(0, 0), _NOTHING)
    starts = list(accumulate((design.width for design in head.designs), initial=0))
    total = Arrow.zeros(starts[-1], head.designs[0].storage.lead)
    for (a, b), part in grams.items():
        assert isinstance(part, Gram)
        part.add_into(total, starts[a], starts[b])
    return total


def _cells(head: Table, width: int) -> int:
    lead = head.designs[0].storage.lead
    return width * (width - lead.stop + lead.start)


def _project_batch(
    weigh: Weigher, directions: Floats, felt: Floats | None, batch: Batch
) -> tuple[Floats, Floats]:
    moved = batch.matmul(directions)
    moved = moved if felt is None else np.tensordot(felt, moved, 1)
    pulled = weighted_moves(weigh(batch), moved)
    return batch.rmatmul(pulled), np.matmul(moved, pulled.transpose(0, 2, 1)).sum(0)
