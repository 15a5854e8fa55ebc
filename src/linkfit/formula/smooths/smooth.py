"""What `s()`, `te()` and `ti()` learn: a basis with diagonal penalties, centred on the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.computed import Computed
from linkfit.errors import DataError, counted
from linkfit.formula.learning import ColumnSample
from linkfit.formula.options import numbers, require, whole
from linkfit.formula.smooths.cubic import CubicBasis, interpolating, kernels, thin_plate, wrapped
from linkfit.formula.smooths.eigen import diagonalising, rotated
from linkfit.formula.smooths.gaps import closed, far_cuts, opened
from linkfit.formula.smooths.surface import Surface, surface

MOST_COLUMNS = 2000
MOST_KNOTS = 2000  # A thin-plate spline has a knot at each of up to so many distinct points.
# Of more points it takes this many, or so many per column, evenly spaced in rank.
_SPARSE_KNOTS, _KNOTS_PER_COLUMN = 400, 15
_CELLS = 2**18
_MOST_CONDITION, _MOST_CENTRED_CONDITION = 1e10, 1e4
# A gap of so many widths of the other values leaves a curve, or a margin, about four digits.
_FAR = {"alone": 1e8, "cr": 300, "tp": 20}


@dataclass(frozen=True, eq=False)
class Smooth:
    """Its columns are those of a surface, or the products of its margins' columns.

    The last margin changes fastest. A centred smooth lacks the first column, which is the constant.
    """

    margins: list[CubicBasis]
    surface: Surface | None
    penalties: Floats  # (penalty, column): the diagonal of each
    means: Floats  # They are subtracted from the columns.

    def __post_init__(self) -> None:
        whole = self.surface.width if self.surface else prod(m.width for m in self.margins)
        fits = self.penalties.shape[1:] == self.means.shape and whole - self.width in (0, 1)
        require(fits and bool(self.margins) != bool(self.surface), "its parts must agree.")

    @property
    def width(self) -> int:
        return len(self.means)

    @property
    def knots(self) -> list[Floats]:
        """Each variable's values at the knots."""
        if self.surface:
            return list(self.surface.knots)
        return [opened(margin.knots, margin.cuts) for margin in self.margins]

    def __call__(self, *variables: Floats) -> Any:
        """A surface costs a logarithm per knot, so only it is computed at once."""
        columns = Computed.of(self.write, variables, self.width)
        return np.asarray(columns) if self.surface else columns

    def write(self, variables: Sequence[Floats], out: Floats, slope: int | None = None) -> None:
        """Write the columns or, with `slope`, their derivatives in that variable."""
        if self.surface:
            self.surface.write(np.array(variables), out, slope)
        elif len(self.margins) == 1:
            self.margins[0].write(variables[0], out, slope == 0)
        else:
            pairs = enumerate(zip(self.margins, variables, strict=True))
            *outer, inner = (margin(x, slope == k) for k, (margin, x) in pairs)
            kernels().cross(reduce(_crossed, outer), inner, self.means * (slope is None), out)

    def sums(self, variables: Floats, weights: Floats | None) -> Floats:
        """Add up each column over some rows."""
        if len(self.margins) == 1:
            return self.margins[0].sums(variables[0], weights)
        columns = Computed.of(self.write, list(variables), self.width)
        total, size = np.zeros(self.width), max(_CELLS // self.width, 1)
        for rows in (slice(at, at + size) for at in range(0, variables.shape[1], size)):
            block = np.asarray(columns[:, rows])
            total += block.sum(axis=1) if weights is None else block @ weights[rows]
        return total

    def centred(self, sample: ColumnSample) -> "Smooth":
        """Drop the constant, and make every other column sum to zero."""
        sums = sample.sums(self.sums)
        shares, penalties = sums[1:] / sums[0], self.penalties[:, 1:]
        if len(self.margins) > 1:
            constant = prod(margin.values[0, 0] for margin in self.margins)
            return replace(self, penalties=penalties, means=constant * shares)
        less = np.column_stack([-shares, np.eye(len(shares))])
        if self.surface:
            own = replace(self.surface, weights=less @ self.surface.weights)
            return Smooth([], own, penalties, 0 * shares)
        return Smooth([self.margins[0].combined(less)], None, penalties, 0 * shares)


def _crossed(slow: Floats, fast: Floats) -> Floats:
    return (slow[:, None] * fast).reshape(len(slow) * len(fast), fast.shape[1])


def s(
    x: ColumnSample,
    *more: str,
    k: Any = None,
    bs: Any = "tp",
    by: Any = False,
    period: Any = None,
) -> Smooth:
    """Learn a smooth. `more` labels its other variables, and `by` says if a number scales it."""
    if not more:
        return _tensor(x, (), 10 if k is None else k, bs, by, period, interaction=False)
    require(
        len(more) == 1 and bs == "tp" and period is None,
        "s() takes one variable, or two with bs='tp'. For anything else use te().",
    )
    size = whole("k", 30 if k is None else k, 4, MOST_COLUMNS)
    points = _enough(x.distinct(slice(None)), size, f"{x.label}' with '{more[0]}")
    basis, penalty = surface(_spread(points, size), size, (x.label, more[0]))
    found = Smooth([], basis, penalty[None], np.zeros(size))
    return found if by else found.centred(x)


def te(
    x: ColumnSample, *more: str, k: Any = 5, bs: Any = "cr", by: Any = False, period: Any = None
) -> Smooth:
    return _tensor(x, more, k, bs, by, period, interaction=False)


def ti(
    x: ColumnSample, *more: str, k: Any = 5, bs: Any = "cr", by: Any = False, period: Any = None
) -> Smooth:
    return _tensor(x, more, k, bs, by, period, interaction=True)


def _tensor(
    x: ColumnSample, more: Sequence[str], k: Any, bs: Any, by: bool, period: Any, interaction: bool
) -> Smooth:
    labels = x.label, *more
    kinds = _per_variable("bs", bs, len(labels))
    require(all(kind in ("tp", "cr", "cc") for kind in kinds), "bs must be 'tp', 'cr' or 'cc'.")
    sizes = [whole("k", size, 3, MOST_COLUMNS) for size in _per_variable("k", k, len(labels))]
    require(prod(sizes) <= MOST_COLUMNS, f"the limit is {MOST_COLUMNS:,} columns. Lower k.")
    ends = [] if period is None else numbers("period", period)
    require(
        len(ends) in (0, 2 * kinds.count("cc")) and bool((np.diff(ends)[::2] > 0).all()),
        "period= takes a start and a later end for each bs='cc', as in period=(0, 24).",
    )
    periods, margins, penalties = iter(zip(ends[::2], ends[1::2], strict=True)), [], []
    for j, (label, kind, size) in enumerate(zip(labels, kinds, sizes, strict=True)):
        (points,) = x.distinct(slice(j, j + 1))
        if kind == "cc" and (own := next(periods, None)):
            points = np.union1d(wrapped(points, *own), own)
        cuts = far_cuts(points, np.inf if kind == "cc" else _FAR[kind if more else "alone"])
        margin, penalty = _margin(
            _enough(closed(points, cuts), size, label), kind, size, bool(more)
        )
        margin = replace(margin, cuts=cuts) if len(cuts) else margin
        if interaction:
            margin, penalty = _without_mean(margin, penalty, x.sums(partial(_sums, margin, j)))
            if kind == "tp" and more:
                margin, penalty = _by_even_values(margin, penalty, _MOST_CENTRED_CONDITION)
        margins.append(margin)
        penalties.append(penalty)
    grids = np.array(np.meshgrid(*penalties, indexing="ij")).reshape(len(margins), -1)
    found = Smooth(margins, None, grids, np.zeros(grids.shape[1]))
    return found if by or interaction else found.centred(x)


def _per_variable(keyword: str, value: Any, count: int) -> tuple[Any, ...]:
    values = value if isinstance(value, tuple) else (value,) * count
    require(len(values) == count, f"{keyword} takes one value, or one for each variable.")
    return values


def _enough(points: Floats, size: int, label: str) -> Floats:
    if (count := points.shape[-1]) < size:
        remedy = f"Set k={count} or less, or make" if count > 2 else "Leave it out, or make"
        raise DataError(
            f"'{label}' has {counted(count, 'distinct value')}, too few for a smooth with "
            f"k={size}. {remedy} it an ordinary term."
        )
    return points


def _spread(points: Floats, size: int) -> Floats:
    if (count := points.shape[-1]) <= MOST_KNOTS:
        return points
    kept = min(max(_SPARSE_KNOTS, _KNOTS_PER_COLUMN * size), MOST_KNOTS)
    if points.ndim == 1:
        return points[np.linspace(0, count - 1, kept).round().astype(int)]
    # Even steps could keep time with the rows of a grid, and put every knot on a few lines.
    places = (np.arange(kept) + np.random.default_rng(0).random(kept)) * (count / kept)
    return points[:, np.unique(places.astype(int))]


def _margin(points: Floats, kind: str, size: int, is_crossed: bool) -> tuple[CubicBasis, Floats]:
    """A tensor product's penalties depend on the margins' coefficients, which are their values."""
    basis = thin_plate(_spread(points, size), size) if kind == "tp" else None
    is_thin_plate = basis is not None
    if basis is None:
        ranks, fractions = np.divmod(np.arange(size) * (len(points) - 1), size - 1)
        gaps = points[np.minimum(ranks + 1, len(points) - 1)] - points[ranks]
        basis = interpolating(points[ranks] + gaps * fractions / (size - 1), kind == "cc")
    matrix, penalty = basis.diagonalising()
    if is_thin_plate and is_crossed:
        return _by_even_values(basis.combined(matrix), penalty, _MOST_CONDITION)
    return basis.combined(matrix), penalty


def _sums(margin: CubicBasis, j: int, variables: Floats, weights: Floats | None) -> Floats:
    return margin.sums(variables[j], weights)


def _without_mean(margin: CubicBasis, penalty: Floats, sums: Floats) -> tuple[CubicBasis, Floats]:
    """Keep orthonormal combinations that sum to zero. The first is the line, if there is one."""
    line = np.append([sums[1], -sums[0]], np.zeros(len(sums) - 2))
    known = np.column_stack([sums] if margin.cyclic else [sums, line])
    kept = np.linalg.qr(known, mode="complete")[0][:, 1:].T
    matrix, penalty = rotated(kept, np.diag(np.sqrt(penalty)), 1 - margin.cyclic)
    return margin.combined(matrix), penalty


def _by_even_values(margin: CubicBasis, penalty: Floats, most: float) -> tuple[CubicBasis, Floats]:
    """Make a margin orthonormal at as many evenly spaced points as it has columns.

    It stays as it is if the condition number of those values is above `most`. That happens when
    several lie in one gap, or when the margin is centred, the data symmetric and k even.
    """
    even = np.linspace(margin.knots[0], margin.knots[-1], margin.width)
    values = margin(opened(even, margin.cuts))
    if np.linalg.cond(values) > most:
        return margin, penalty
    matrix, penalty = diagonalising(values, np.diag(np.sqrt(penalty)), int(np.sum(penalty == 0)))
    return margin.combined(matrix), penalty
