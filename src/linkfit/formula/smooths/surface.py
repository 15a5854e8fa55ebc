"""The thin-plate regression spline of two variables (Wood 2003)."""

from dataclasses import dataclass

import numpy as np

from linkfit.arrays import Floats
from linkfit.formula.options import require
from linkfit.formula.smooths.eigen import diagonalising, largest_eigenvectors

_CELLS = 2**16  # So many distances stay in cache.
_THINNEST = 1e-7  # Of points in a thinner strip than this, squared distances lose the width.


@dataclass(frozen=True, eq=False)
class Surface:
    """Each column weighs 1, the two variables, and r^2 log r from each knot."""

    knots: Floats  # (variable, knot)
    weights: Floats  # (column, 3 + knot)

    def __post_init__(self) -> None:
        shapes = self.knots.shape, self.weights.shape
        require(shapes[0] == (2, shapes[1][-1] - 3) and len(shapes[1]) == 2, "shapes must agree.")

    @property
    def width(self) -> int:
        return len(self.weights)

    def write(self, points: Floats, out: Floats, slope: int | None = None) -> None:
        """Write the columns at the points or, with `slope`, their derivatives in that variable."""
        size = max(_CELLS // self.knots.shape[1], 1)
        for at in range(0, points.shape[1], size):
            terms = _terms(self.knots, points[:, at : at + size], slope)
            out[:, at : at + size] = self.weights @ terms


def _terms(knots: Floats, points: Floats, slope: int | None = None) -> Floats:
    gaps = points[:, None] - knots[:, :, None]
    squares = np.einsum("dki,dki->ki", gaps, gaps)
    logs = np.log(squares + np.finfo(float).tiny)
    if slope is None:
        return np.vstack([np.ones(points.shape[1]), gaps[:, 0], squares * logs / 2])
    return np.vstack(
        [np.tile(np.eye(3)[:, [1 + slope]], points.shape[1]), gaps[slope] * (logs + 1)]
    )


def surface(knots: Floats, size: int, labels: tuple[str, str]) -> tuple[Surface, Floats]:
    """Return the basis, whose first columns are the constant and the plane, and its penalty."""
    _require_area(knots, labels)
    terms = _terms(knots, knots)
    plane, radial = terms[:3], terms[3:]
    weights = np.zeros((size, len(terms)))
    weights[:3, :3] = np.eye(3)
    weights[3:, 3:] = largest_eigenvectors(lambda rows: rows @ radial, size, plane)
    sizes, axes = np.linalg.eigh(weights[:, 3:] @ radial @ weights[:, 3:].T)
    matrix, sizes = diagonalising(weights @ terms, axes * np.sqrt(np.abs(sizes)), 3)
    return Surface(knots, matrix @ weights), sizes


def _require_area(knots: Floats, labels: tuple[str, str]) -> None:
    moved = knots - np.median(knots, axis=1, keepdims=True)
    moved -= moved.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(moved, axis=1)
    (least, narrow), (most, wide) = sorted(zip(lengths, labels, strict=True))
    require(
        not 0 < least <= _THINNEST * most,
        f"'{wide}' spreads {most / (least or 1):.0e} times as far as '{narrow}', but s() takes "
        f"them to be in the same units. Use te({', '.join(labels)}).",
    )
    sizes = np.linalg.svd(moved, compute_uv=False)
    require(sizes[1] > _THINNEST * sizes[0], "the points lie on a line. Smooth one variable alone.")
