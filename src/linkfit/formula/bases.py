"""Polynomial and spline bases are defined as in R's `poly`, `bs` and `ns`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.formula.learning import ColumnSample
from linkfit.formula.options import flag, number, numbers, require, whole

MAX_DEGREE = 30
MAX_DF = 1000


@dataclass(frozen=True)
class Polynomial:
    """The basis is plain powers, or orthonormal polynomials in (x - centre) / spread."""

    degree: int
    raw: bool
    centre: float
    spread: float
    shifts: list[float]
    norms: list[float]

    def __post_init__(self) -> None:
        whole("degree", self.degree, 0, MAX_DEGREE)
        steps = 0 if self.raw else self.degree
        numbers("centre and shifts", [self.centre, *self.shifts])
        require(len(self.shifts) == steps == len(self.norms) - 1, "its state has the wrong size.")
        require(min(numbers("norms", [self.spread, *self.norms])) > 0, "its values are too close.")

    def __call__(self, x: Floats) -> Floats:
        if self.raw:
            return np.array([x**power for power in range(1, self.degree + 1)])
        return self.columns(x)[1:]

    def standard(self, x: Floats) -> Floats:
        return (x - self.centre) / self.spread

    def columns(self, x: Floats) -> Floats:
        """Evaluate the three-term recurrence, which gives a column for each degree from 0."""
        z, out = self.standard(x), np.empty((self.degree + 1, len(x)))
        out[0] = 1 / self.norms[0]
        for k, shift in enumerate(self.shifts):
            out[k + 1] = self.residual(z, out[: k + 1], shift) / self.norms[k + 1]
        return out

    def residual(self, z: Floats, lower: Floats, shift: float) -> Floats:
        """Return the polynomial that follows those in `lower`, before it is normalised."""
        k = len(lower) - 1
        return (z - shift) * lower[k] - (self.norms[k] * lower[k - 1] if k else 0)

    def raised(self, x: ColumnSample) -> "Polynomial":
        """Return the basis of the next degree."""
        shift = x.total(lambda v: self.standard(v) * self.columns(v)[-1] ** 2)
        square = x.total(lambda v: self.residual(self.standard(v), self.columns(v), shift) ** 2)
        shifts, norms = [*self.shifts, shift], [*self.norms, square**0.5]
        return Polynomial(self.degree + 1, False, self.centre, self.spread, shifts, norms)


def poly(x: ColumnSample, degree: Any = 1, *, raw: Any = False) -> Polynomial:
    degree = whole("degree", degree, 1, MAX_DEGREE)
    if flag("raw", raw):
        return Polynomial(degree, True, 0.0, 1.0, [], [1.0])
    if not x.has_distinct(degree + 1):
        raise DataError(
            f"poly() of degree {degree} needs at least {degree + 1} different values of "
            f"'{x.label}'. Lower the degree."
        )
    (low, high), count = x.span(), x.count()
    basis = Polynomial(0, False, x.mean(), high - low, [], [count**0.5])
    for _ in range(degree):
        basis = basis.raised(x)
    return basis


@dataclass(frozen=True)
class Spline:
    """Beyond the boundary, B-splines continue as polynomials and natural splines as lines."""

    degree: int
    natural: bool
    intercept: bool
    knots: list[float]  # The boundary knots are included, once each.

    def __post_init__(self) -> None:
        whole("degree", self.degree, 3 if self.natural else 1, MAX_DEGREE)
        knots = numbers("knots", self.knots)
        require(2 <= len(knots) <= MAX_DF + 2, f"it has more knots than the limit of {MAX_DF:,}.")
        require(
            knots == sorted(knots) and knots[0] < knots[1] and knots[-2] < knots[-1],
            f"knots must lie strictly between the boundary knots, {knots[0]} and {knots[-1]}.",
        )

    def __call__(self, x: Floats) -> Floats:
        from scipy.interpolate import BSpline

        ends = self.knots[0], self.knots[-1]
        knots = np.pad(np.array(self.knots, float), self.degree, mode="edge")
        weights = np.eye(len(knots) - self.degree - 1)[:, 0 if self.intercept else 1 :]
        spline = BSpline(knots, weights, self.degree)
        if not self.natural:
            return spline(x).T
        # Keep the combinations with no curvature at either end, rotated as by R's Householder QR.
        rotation, _ = np.linalg.qr(spline(ends, 2).T + 0.0, mode="complete")
        spline = BSpline(knots, weights @ rotation[:, 2:], self.degree)
        inside = np.clip(x, *ends)
        values = spline(inside)
        beyond = np.flatnonzero(x != inside)
        values[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], 1)
        return values.T


def bs(
    x: ColumnSample,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    boundary_knots: Any = None,
) -> Spline:
    degree, intercept = whole("degree", degree, 1, MAX_DEGREE), flag("intercept", intercept)
    placed = _knots(x, df, knots, boundary_knots, least_df=degree + intercept)
    return Spline(degree, False, intercept, placed)


def ns(
    x: ColumnSample,
    df: Any = None,
    knots: Any = None,
    intercept: Any = False,
    boundary_knots: Any = None,
) -> Spline:
    intercept = flag("intercept", intercept)
    return Spline(3, True, intercept, _knots(x, df, knots, boundary_knots, least_df=1 + intercept))


def _knots(x: ColumnSample, df: Any, knots: Any, boundary: Any, least_df: int) -> list[float]:
    if boundary is None:
        low, high = x.span()
        if low == high:
            raise DataError(f"A spline needs '{x.label}' to vary, but it is always {low}. Drop it.")
    else:
        require(isinstance(boundary, tuple) and len(boundary) == 2, "give two Boundary.knots.")
        low, high = sorted(number("a boundary knot", end) for end in boundary)
    if knots is not None or df is None:
        return [low, *sorted(numbers("knots", () if knots is None else knots)), high]
    shares = np.linspace(0, 1, whole("df", df, least_df, MAX_DF) - least_df + 2)[1:-1]
    # Ties can put a quantile on the boundary, where a knot would only add an aliased column.
    inner = [knot for knot in x.quantiles(shares, low, high).tolist() if low < knot < high]
    return [low, *inner, high]
