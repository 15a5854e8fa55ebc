"""The smooths of one variable, which are all cubic splines: thin-plate, natural and cyclic."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.formula.options import require
from linkfit.formula.smooths.eigen import Rotation, diagonalising, largest_eigenvectors
from linkfit.formula.smooths.gaps import closed, is_cut


@cache
def kernels() -> ModuleType:
    """Load numba only when a smooth is evaluated."""
    return import_module("linkfit.formula.smooths.kernels")


_LEAST_EIGENVALUE = 1e-14  # per knot; it leaves a thin-plate basis about four digits


@dataclass(frozen=True, eq=False)
class CubicBasis:
    """Each column is a cubic spline, given by its values and second derivatives at the knots.

    Derivatives are per span of the knots. Beyond them a column goes on as a line, or wraps.
    """

    knots: Floats
    values: Floats  # (column, knot)
    curvatures: Floats
    cyclic: bool
    # The knots lie as if these were made.
    cuts: Floats = field(default_factory=partial(np.zeros, 0))

    def __post_init__(self) -> None:
        knots, shape = self.knots, self.values.shape
        rising = knots.ndim == 1 and len(knots) > 1 and bool((knots[1:] > knots[:-1]).all())
        require(rising, "its knots must differ. Lower k.")
        require(shape[1:] == knots.shape and shape == self.curvatures.shape, "shapes must agree.")
        require(self.cuts.shape == (self.cuts.size // 2 * 2,), "its cuts must be pairs.")

    @property
    def width(self) -> int:
        return len(self.values)

    @property
    def span(self) -> float:
        return float(self.knots[-1] - self.knots[0])

    @cached_property
    def table(self) -> Floats:
        """The polynomial of each column on each piece, and on the two lines beyond."""
        gaps, y, bend = np.diff(self.knots) / self.span, self.values, self.curvatures
        table = np.zeros((self.width, len(gaps) + 2, 4))
        slopes = np.diff(y) / gaps - gaps * (2 * bend[:, :-1] + bend[:, 1:]) / 6
        table[:, 1:, 0], table[:, 0, 0], table[:, 1:-1, 1] = y, y[:, 0], slopes
        table[:, 1:-1, 2], table[:, 1:-1, 3] = bend[:, :-1] / 2, np.diff(bend) / (6 * gaps)
        # An end piece may be too short to show its slope, so that is carried from the widest.
        widest, turns = gaps.argmax(), gaps * (bend[:, :-1] + bend[:, 1:]) / 2
        table[:, 0, 1] = slopes[:, widest] - turns[:, :widest].sum(axis=1)
        table[:, -1, 1] = slopes[:, widest] + turns[:, widest:].sum(axis=1)
        return table

    def write(self, x: Floats, out: Floats, slope: bool = False) -> None:
        """Write the columns at x or, with `slope`, their derivatives."""
        table = np.roll(self.table * np.arange(4), -1, axis=2) / self.span if slope else self.table
        kernels().evaluate(table, *self._located(x), out)
        if slope:
            out[:, is_cut(x, self.cuts)] = 0

    def __call__(self, x: Floats, slope: bool = False) -> Floats:
        self.write(x, out := np.empty((self.width, len(x))), slope)
        return out

    def sums(self, x: Floats, weights: Floats | None) -> Floats:
        powers = np.zeros(self.table.shape[1:])
        kernels().add_powers(*self._located(x), weights, powers)
        return self.table.reshape(self.width, -1) @ powers.ravel()

    def _located(self, x: Floats) -> tuple[Any, Floats]:
        x = wrapped(x, self.knots[0], self.knots[-1]) if self.cyclic else closed(x, self.cuts)
        found = np.empty(len(x), np.uint32), np.empty(len(x))
        kernels().locate(self.knots, np.ascontiguousarray(x), *found)
        return found

    def combined(self, rotation: Floats) -> "CubicBasis":
        return replace(self, values=rotation @ self.values, curvatures=rotation @ self.curvatures)

    def diagonalising(self) -> Rotation:
        """Find the columns that are orthonormal at the knots, and orthogonal in squared curvature.

        The first is the constant, and the next is the line unless the basis is cyclic.
        """
        gaps, left, right = np.diff(self.knots), self.curvatures[:, :-1], self.curvatures[:, 1:]
        root = np.hstack([np.sqrt(3 * gaps) * (left + right), np.sqrt(gaps) * (left - right)])
        return diagonalising(self.values[:, self.cyclic :], root, 2 - self.cyclic)


def wrapped(x: Floats, low: float, high: float) -> Floats:
    return np.where((x < low) | (x > high), low + (x - low) % (high - low), x)


def interpolating(knots: Floats, cyclic: bool) -> CubicBasis:
    """Make the natural or cyclic splines through these knots (Wood 2017, 5.3.1 and 5.3.2)."""
    t, size = (knots - knots[0]) / (knots[-1] - knots[0]), len(knots)
    gaps, values = np.diff(t), np.eye(size - cyclic, size)
    values[0] = 1
    if not cyclic:
        values[1] = t
    # The first derivative is continuous at each inner knot, and where a cycle closes.
    inner = np.arange(not cyclic, size - 1)
    before, slopes = (inner - 1) % (size - 1), np.diff(values) / gaps
    system = np.zeros((size - 1, size))
    system[inner, inner] = (gaps[before] + gaps[inner]) / 3
    system[inner, before] += gaps[before] / 6
    system[inner, (inner + 1) % (size - cyclic)] += gaps[inner] / 6
    curvatures, jumps = np.zeros(values.shape), slopes[:, inner] - slopes[:, before]
    curvatures[:, inner] = np.linalg.solve(system[inner][:, inner], jumps.T).T
    curvatures[:, -1] = curvatures[:, 0]
    return CubicBasis(knots, values, curvatures, cyclic)


def thin_plate(knots: Floats, size: int) -> CubicBasis | None:
    """Make Wood's (2003) thin-plate regression spline, from the eigenvectors of |x - x'|^3.

    Return None if they are lost in rounding, as they are beside one very far value.
    """
    t = (knots - knots[0]) / (knots[-1] - knots[0]) - 0.5
    lines = np.array([np.ones(len(t)), t])
    weights = largest_eigenvectors(partial(_cubed_distances, t), size, lines)
    values = _cubed_distances(t, weights)
    if np.linalg.eigvalsh(values @ weights.T)[0] < _LEAST_EIGENVALUE * len(t):
        return None
    zeroth, first, *_ = _signed_moments(t, weights)
    curvatures = np.vstack([0 * lines, 6 * (t * zeroth - first)])
    return CubicBasis(knots, np.vstack([lines, values]), curvatures, False)


def _signed_moments(t: Floats, weights: Floats) -> list[Floats]:
    """Sum the weights times each power of t, over the knots before each less those after."""
    sums = (np.cumsum(weights * power, axis=-1) for power in (1, t, t * t, t * t * t))
    return [2 * running - running[..., -1:] for running in sums]


def _cubed_distances(t: Floats, weights: Floats) -> Floats:
    """Multiply rows of weights by the matrix of |t - t'|^3, without building it."""
    zeroth, first, second, third = _signed_moments(t, weights)
    return ((zeroth * t - 3 * first) * t + 3 * second) * t - third
