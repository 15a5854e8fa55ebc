"""One pass over columns finds NaN and inf, and takes a fingerprint that shows later edits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats, Mask
from linkfit.threads import each, numerics, thread_count

_CHUNK = 2048
_CACHED_CELLS = 1 << 16
_TASK_CELLS = 1 << 21
# The weights differ so that order matters, and are small so that no finite sum overflows.
_WEIGHTS = (1 + np.arange(_CHUNK) ** 2 * 0.6180339887498949 % 1) / (4 * _CHUNK)
_ROUNDING = 32 * np.finfo(np.float64).eps


def fingerprint(matrix: NDArray[Any]) -> tuple[Floats, Mask]:
    """Return weighted sums over chunks of each column, and which columns hold NaN or inf."""
    with numerics():
        sums = _chunk_sums(matrix)
        nonfinite: Any = ~np.isfinite(sums).all(axis=1)
        for j in np.flatnonzero(nonfinite):
            sums[j] = _chunk_sums(_filled(matrix[j : j + 1]))[0]
            # The positions of such values are summed apart, since no stand-in suits every scale.
            sums[j] *= 1 + _chunk_sums(np.isfinite(matrix[j : j + 1]))[0]
    return sums, nonfinite


def first_edited(matrix: NDArray[Any], before: Floats) -> int | None:
    """Find the first column whose fingerprint has moved by more than BLAS's rounding."""
    now, _ = fingerprint(matrix)
    for j in np.flatnonzero((now != before).any(axis=1)):
        size = _chunk_sums(np.abs(_filled(matrix[j : j + 1]), dtype=np.float64))[0]
        if (np.abs(now[j] - before[j]) > _ROUNDING * size).any():
            return int(j)
    return None


def _filled(matrix: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.isfinite(matrix), matrix, 0)


def _chunk_sums(matrix: NDArray[Any]) -> Floats:
    width, n = matrix.shape
    if matrix.dtype == np.float64:
        return _float_sums(matrix)
    step = _CHUNK * max(1, _CACHED_CELLS // (_CHUNK * width))
    parts = (matrix[:, start : start + step] for start in range(0, n, step))
    group = _CACHED_CELLS // min(n, _CHUNK)
    return np.hstack(
        [
            np.vstack([_float_sums(p[j : j + group].astype(float)) for j in range(0, width, group)])
            for p in parts
        ]
    )


def _float_sums(matrix: Floats) -> Floats:
    width, n = matrix.shape
    chunks, rest = divmod(n, _CHUNK)
    sums = np.empty((width, chunks + (rest > 0)))
    by_row = width > 1 and abs(matrix.strides[0]) < abs(matrix.strides[1])

    def fill(first: int) -> None:
        last = min(first + step, chunks)
        body = matrix[:, first * _CHUNK : last * _CHUNK]
        if by_row:
            sums[:, first:last] = (_WEIGHTS @ body.T.reshape(-1, _CHUNK, width)).T
        else:
            sums[:, first:last] = body.reshape(width, -1, _CHUNK) @ _WEIGHTS

    step = max(_TASK_CELLS // (_CHUNK * width), 8)
    each(fill, range(0, chunks, step), thread_count(None))
    if rest:
        sums[:, -1] = matrix[:, n - rest :] @ _WEIGHTS[:rest]
    return sums
