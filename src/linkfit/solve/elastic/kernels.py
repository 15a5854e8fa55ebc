"""Coordinate descent. `pull` is minus the gradient of the quadratic, without the penalty."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats
from linkfit.design.jit import kernel

Array = NDArray[Any]


@kernel
def _best(coef: float, pull: float, curvature: float, l1: float, l2: float) -> float:
    """The optimum along one coordinate."""
    reach = pull + curvature * coef
    if abs(reach) <= l1:
        return 0.0
    return np.copysign(abs(reach) - l1, reach) / (curvature + l2) if curvature + l2 > 0 else coef


@kernel
def _slack(coef: float, pull: float, l1: float, l2: float) -> float:
    return abs(pull) - l1 if coef == 0 else abs(pull - l2 * coef - np.copysign(l1, coef))


@kernel
def descend_gram(
    body: Array,
    diagonal: Floats,
    coef: Floats,
    pull: Array,
    l1: Floats,
    l2: Floats,
    allowed: Floats,
    sweeps: int,
) -> bool:
    """`body` has the matrix's first rows; it is diagonal among the other coordinates.

    A coordinate that is well within its allowance is passed over, which saves its whole row.
    """
    rows, size = body.shape
    change = np.zeros(1, body.dtype)
    for _ in range(sweeps):
        for j in range(size):
            if _slack(coef[j], pull[j], l1[j], l2[j]) <= 0.5 * allowed[j]:
                continue
            best = _best(coef[j], pull[j], diagonal[j], l1[j], l2[j])
            change[0], coef[j] = best - coef[j], best
            step = change[0]
            if j < rows:
                row = body[j]
                for k in range(size):
                    pull[k] -= step * row[k]
            else:
                pull[j] -= step * diagonal[j]
                for k in range(rows):
                    pull[k] -= step * body[k, j]
        worst = 0.0
        for j in range(size):
            worst = max(worst, _slack(coef[j], pull[j], l1[j], l2[j]) - allowed[j])
        if worst <= 0:
            return True
    return False


# Stored columns: (dense, starts, rows, values). Column c is dense[c] if there is such a row, and
# otherwise the compressed column c - len(dense).


@kernel
def _dot(stored: Any, c: int, vector: Floats) -> float:
    dense, starts, rows, values = stored
    total = 0.0
    if c < len(dense):
        column = dense[c]
        for i in range(len(vector)):
            total += column[i] * vector[i]
    else:
        e, stop = starts[c - len(dense)], starts[c - len(dense) + 1]
        while e < stop:
            total += values[e] * vector[rows[e]]
            e += np.uint64(1)
    return total


@kernel
def _add(stored: Any, c: int, amount: float, weights: Floats, out: Floats) -> None:
    dense, starts, rows, values = stored
    if c < len(dense):
        column = dense[c]
        for i in range(len(out)):
            out[i] += amount * weights[i] * column[i]
    else:
        for e in range(starts[c - len(dense)], starts[c - len(dense) + 1]):
            out[rows[e]] += amount * weights[rows[e]] * values[e]


@kernel
def squares(stored: Any, column: Array, predictor: Array, weights: Floats) -> Floats:
    """The diagonal of X'WX. `weights` is (predictor, predictor, row)."""
    dense, starts, rows, values = stored
    out = np.zeros(len(column))
    for j, c in enumerate(column):
        own, total = weights[predictor[j], predictor[j]], 0.0
        if c < len(dense):
            for i in range(len(own)):
                total += own[i] * dense[c, i] * dense[c, i]
        else:
            for e in range(starts[c - len(dense)], starts[c - len(dense) + 1]):
                total += own[rows[e]] * values[e] * values[e]
        out[j] = total
    return out


@kernel
def product(stored: Any, column: Array, predictor: Array, weights: Floats, coef: Floats) -> Floats:
    """X'WX coef"""
    moved, out = np.zeros(weights.shape[1:]), np.empty(len(column))
    for j, c in enumerate(column):
        if coef[j] != 0:
            for k in range(len(moved)):
                _add(stored, c, coef[j], weights[predictor[j], k], moved[k])
    for j, c in enumerate(column):
        out[j] = _dot(stored, c, moved[predictor[j]])
    return out


@kernel
def descend_columns(
    stored: Any,
    column: Array,
    predictor: Array,
    weights: Floats,
    diagonal: Floats,
    coef: Floats,
    pull: Floats,
    l1: Floats,
    l2: Floats,
    allowed: Floats,
    sweeps: int,
) -> bool:
    """Without a Gram matrix: what has moved is kept by row."""
    moved, settled = np.zeros(weights.shape[1:]), False
    for _ in range(sweeps):
        settled = True
        for j, c in enumerate(column):
            now = pull[j] - _dot(stored, c, moved[predictor[j]])
            slack = _slack(coef[j], now, l1[j], l2[j])
            if slack <= 0.5 * allowed[j]:
                continue
            settled = settled and slack <= allowed[j]
            best = _best(coef[j], now, diagonal[j], l1[j], l2[j])
            for k in range(len(moved)):
                _add(stored, c, best - coef[j], weights[predictor[j], k], moved[k])
            coef[j] = best
        if settled:
            break
    for j, c in enumerate(column):
        pull[j] -= _dot(stored, c, moved[predictor[j]])
    return settled
