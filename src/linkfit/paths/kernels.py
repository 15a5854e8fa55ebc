"""Compiled loops. `score` is the negative gradient of the quadratic, without the penalty."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats
from linkfit.design.by_column import ColumnArrays
from linkfit.design.jit import kernel

Array = NDArray[Any]
ONE = np.uint64(1)  # Indices are unsigned, which spares numba its check for negative ones.


@kernel
def _soft_threshold(coef: float, score: float, curvature: float, l1: float, l2: float) -> float:
    """Return the optimum along one coordinate."""
    target = score + curvature * coef
    if abs(target) <= l1:
        return 0.0
    return (target - np.copysign(l1, target)) / (curvature + l2) if curvature + l2 > 0 else coef


@kernel
def _kkt_residual(coef: float, score: float, l1: float, l2: float) -> float:
    return abs(score) - l1 if coef == 0 else abs(score - l2 * coef - np.copysign(l1, coef))


@kernel
def descend_gram(
    body: Array,
    diagonal: Floats,
    coef: Floats,
    score: Array,
    l1: Floats,
    l2: Floats,
    allowed: Floats,
    sweeps: int,
) -> bool:
    """Run coordinate descent on a Gram matrix, and say whether it reached the optimum.

    `body` has the matrix's first rows, and it is diagonal among the other coordinates. One that
    is well within its allowance is passed over, which saves its whole row.
    """
    rows, size = body.shape
    change = np.zeros(1, body.dtype)
    for _ in range(sweeps):
        for j in range(size):
            if _kkt_residual(coef[j], score[j], l1[j], l2[j]) <= 0.5 * allowed[j]:
                continue
            best = _soft_threshold(coef[j], score[j], diagonal[j], l1[j], l2[j])
            change[0], coef[j] = best - coef[j], best
            step = change[0]
            if j < rows:
                row = body[j]
                for k in range(size):
                    score[k] -= step * row[k]
            else:
                score[j] -= step * diagonal[j]
                for k in range(rows):
                    score[k] -= step * body[k, j]
        worst = 0.0
        for j in range(size):
            worst = max(worst, _kkt_residual(coef[j], score[j], l1[j], l2[j]) - allowed[j])
        if worst <= 0:
            return True
    return False


@kernel
def delete_columns(upper: Array, size: int, gone: Array) -> None:
    """Remove columns from a Cholesky factor, and restore its triangle by Givens rotations."""
    for j in gone[::-1]:
        size -= 1
        spare = upper[j, j + 1 : size + 1].copy()
        for i in range(j):
            row = upper[i, j : size + 1]
            for k in range(size - j):
                row[k] = row[k + 1]
        for i in range(j, size):
            row, below, rest = upper[i, i:size], upper[i + 1, i + 1 : size + 1], spare[i - j :]
            length = np.hypot(below[0], rest[0])
            cos, sin = below[0] / length, rest[0] / length
            for k in range(size - i):
                row[k], rest[k] = cos * below[k] + sin * rest[k], cos * rest[k] - sin * below[k]


# Stored columns: (dense, starts, rows, values). Column c is dense[c] if there is such a row, and
# has the entries from starts[c] to starts[c + 1]. `weights` is (predictor, predictor, row). The
# loops over a column are written out, since a call would cost more than a sparse column does.


@kernel
def squares(stored: ColumnArrays, column: Array, predictor: Array, weights: Floats) -> Floats:
    """Return the diagonal of X'WX."""
    dense, starts, rows, values = stored
    out = np.empty(len(column))
    for j in range(len(column)):
        a, c, total = predictor[j], column[j], 0.0
        for i in range(dense.shape[1] if c < len(dense) else 0):
            total += weights[a, a, i] * dense[c, i] * dense[c, i]
        for e in range(starts[c], starts[c + ONE]):
            total += weights[a, a, rows[e]] * values[e] * values[e]
        out[j] = total
    return out


@kernel
def product(
    stored: ColumnArrays, column: Array, predictor: Array, count: int, coef: Floats
) -> Floats:
    """Return X coef, with a row for each predictor."""
    dense, starts, rows, values = stored
    out = np.zeros((count, dense.shape[1]))
    for j in range(len(column)):
        a, c, amount = predictor[j], column[j], coef[j]
        if amount != 0:
            for i in range(dense.shape[1] if c < len(dense) else 0):
                out[a, i] += amount * dense[c, i]
            for e in range(starts[c], starts[c + ONE]):
                out[a, rows[e]] += amount * values[e]
    return out


@kernel
def transposed(stored: ColumnArrays, column: Array, predictor: Array, by_row: Floats) -> Floats:
    """Return X' by_row."""
    dense, starts, rows, values = stored
    out = np.empty(len(column))
    for j in range(len(column)):
        a, c, total = predictor[j], column[j], 0.0
        for i in range(dense.shape[1] if c < len(dense) else 0):
            total += dense[c, i] * by_row[a, i]
        e, stop = starts[c], starts[c + ONE]
        while e < stop:  # a `for` would be vectorised, which is slower for a handful of entries
            total += values[e] * by_row[a, rows[e]]
            e += ONE
        out[j] = total
    return out


@kernel
def sweep(
    stored: ColumnArrays,
    column: Array,
    predictor: Array,
    weights: Floats,
    diagonal: Floats,
    coef: Floats,
    score: Floats,
    l1: Floats,
    l2: Floats,
    allowed: Floats,
    chosen: Array,
    moved: Floats,
    relax: float,
) -> float:
    """Descend once along the chosen coordinates, and return the worst residual over its allowance.

    `score` is as it was before any move, and `moved` is W X times the change since.
    """
    dense, starts, rows, values = stored
    worst = 0.0
    for j in chosen:
        a, c, now = predictor[j], column[j], score[j]
        length, first, stop = dense.shape[1] if c < len(dense) else 0, starts[c], starts[c + ONE]
        for i in range(length):
            now -= dense[c, i] * moved[a, i]
        e = first
        while e < stop:
            now -= values[e] * moved[a, rows[e]]
            e += ONE
        error = _kkt_residual(coef[j], now, l1[j], l2[j]) / allowed[j]
        if error <= 0.3:
            continue
        worst = max(worst, error if l1[j] > 0 else 0.0)
        best = _soft_threshold(coef[j], now, diagonal[j], l1[j], l2[j])
        further = coef[j] + relax * (best - coef[j])
        best = further if further * best > 0 and best * coef[j] > 0 and l1[j] > 0 else best
        step, coef[j] = best - coef[j], best
        for k in range(len(moved)):
            for i in range(length):
                moved[k, i] += step * weights[a, k, i] * dense[c, i]
            e = first
            while e < stop:
                moved[k, rows[e]] += step * weights[a, k, rows[e]] * values[e]
                e += ONE
    return worst
