"""The eigenvectors that truncate a basis, and those that make its penalty diagonal."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from linkfit.arrays import Floats

_DENSE = 100  # With up to so many knots, LAPACK is quicker than Lanczos' method.
_TIED = 1e-6


class Rotation(NamedTuple):
    matrix: Floats  # Each row combines the old columns into a new one.
    penalty: Floats  # of each new column; the first are exactly zero


def diagonalising(values: Floats, root: Floats, unpenalised: int) -> Rotation:
    """Make the rows of `values` orthonormal, keeping the span of the `unpenalised` first ones."""
    upper = np.triu(lapack.dgeqrf(values.T)[0][: len(values)])
    matrix = lapack.dtrtri(upper / np.sqrt(values.shape[1]))[0].T
    return rotated(matrix, root, unpenalised)


def rotated(matrix: Floats, root: Floats, unpenalised: int) -> Rotation:
    """Rotate the later rows of `matrix` among themselves, so that their penalty is diagonal.

    The penalty is given by a root, since on clustered values its eigenvalues span over 16 digits.
    """
    rest = matrix[unpenalised:]
    axes, sizes, _ = np.linalg.svd(rest @ root, full_matrices=False)
    axes, sizes = axes[:, ::-1], np.maximum(sizes[::-1] / sizes[0], np.finfo(float).eps) ** 2
    return Rotation(
        np.vstack([matrix[:unpenalised], axes.T @ rest]), np.append(np.zeros(unpenalised), sizes)
    )


def largest_eigenvectors(times: Callable[[Floats], Floats], count: int, lines: Floats) -> Floats:
    """Return rows that span what, of `count` leading eigenvectors, is orthogonal to `lines`.

    `times` multiplies rows by the symmetric matrix.
    """
    size = lines.shape[1]
    start = np.sin(np.arange(1.0, size + 1) ** 2)  # It has no symmetry.
    if size <= max(_DENSE, 4 * count):
        values, vectors = np.linalg.eigh(times(np.eye(size)))
    else:
        from scipy.sparse.linalg import LinearOperator, eigsh

        operator = LinearOperator((size, size), times, dtype=float)
        values, vectors = eigsh(operator, count + 1, v0=start)
    order = np.argsort(-np.abs(values))
    last, pair = values[order[count - 1 : count + 1]], vectors[:, order[count - 1 : count + 1]]
    vectors = vectors[:, order[:count]]
    # On a square grid the last may be one of an equal pair, and rounding must not choose which.
    if len(last) == 2 and abs(last[0] - last[1]) < _TIED * abs(last[0]):
        vectors[:, -1] = pair @ (start @ pair) / np.linalg.norm(start @ pair)
    return np.linalg.qr(vectors.T @ lines.T, mode="complete")[0][:, len(lines) :].T @ vectors.T
