"""Stateful transforms remember something about the training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.formula.bases import MAX_DF, Polynomial, Spline, bs, ns, poly
from linkfit.formula.learning import ColumnSample
from linkfit.formula.options import flag, number, numbers, require, whole
from linkfit.formula.smooths.smooth import Smooth, s, te, ti
from linkfit.frames.columns import Factor


@dataclass(frozen=True)
class Scale:
    centre: float
    spread: float

    def __post_init__(self) -> None:
        number("center", self.centre)
        require(number("scale", self.spread) != 0, "scale must not be 0.")

    def __call__(self, x: Floats) -> Floats:
        return (x - self.centre) / self.spread


@dataclass(frozen=True)
class Aggregate:
    """An aggregate holds constants such as a mean, which new rows do not change."""

    values: list[float]

    def __post_init__(self) -> None:
        require(len(numbers("its values", self.values)) > 0, "it needs a value.")

    def __call__(self, x: Floats) -> float | tuple[float, ...]:
        return self.values[0] if len(self.values) == 1 else tuple(self.values)


@dataclass(frozen=True)
class Bins:
    breaks: list[str]  # They are text, because JSON has no infinity.
    labels: list[str]
    right: bool
    include_lowest: bool

    def __post_init__(self) -> None:
        edges = [float(edge) for edge in self.breaks]
        require(all(a < b for a, b in pairwise(edges)), "breaks must all differ.")
        require(
            0 < len(set(self.labels)) == len(self.labels) == len(edges) - 1,
            "give at least two breaks, and a different label for each interval.",
        )

    def __call__(self, x: Floats) -> Factor:
        edges, count = [float(edge) for edge in self.breaks], len(self.labels)
        codes = np.searchsorted(edges, x, side="left" if self.right else "right") - 1
        if self.include_lowest:
            codes[x == edges[0]], codes[x == edges[-1]] = 0, count - 1
        codes[codes == count] = -1
        return Factor(codes, tuple(self.labels), declared=True)


def _spread(x: ColumnSample, centre: float) -> float:
    low, high = x.span()
    unit, count = max(high - centre, centre - low), x.count()
    if low == high or count <= 1:
        raise DataError(f"'{x.label}' is always {low}, so it cannot be scaled. Drop the term.")
    return unit * (x.total(lambda v: ((v - centre) / unit) ** 2) / (count - 1)) ** 0.5


def _scale(x: ColumnSample, center: Any = True, scale: Any = True) -> Scale:
    centre = x.mean() if center is True else number("center", center or 0)
    spread = _spread(x, centre) if scale is True else 1 if scale is False else scale
    return Scale(centre, number("scale", spread))


def _quantile(x: ColumnSample, probs: Any = (0, 0.25, 0.5, 0.75, 1)) -> Aggregate:
    shares = np.array(numbers("probs", probs))
    require(bool(((shares >= 0) & (shares <= 1)).all()), "probs must lie between 0 and 1.")
    return Aggregate(x.quantiles(shares).tolist())


def _cut(
    x: ColumnSample, breaks: Any, labels: Any = None, include_lowest: Any = False, right: Any = True
) -> Bins:
    right, include_lowest = flag("right", right), flag("include.lowest", include_lowest)
    if isinstance(breaks, tuple):
        require(all(type(edge) in (int, float) for edge in breaks), "breaks must be numbers.")
        edges = sorted(map(float, breaks))
    else:
        low, high = x.span()
        edges = np.linspace(low, high, whole("breaks", breaks, 2, MAX_DF) + 1).tolist()
        edges[0], edges[-1] = low - (high - low) / 1000, high + (high - low) / 1000
    if labels is None:
        labels = _interval_labels(edges, right, include_lowest)
    require(isinstance(labels, tuple | list), "labels must be a list, such as c('low', 'high').")
    return Bins(list(map(repr, edges)), list(map(str, labels)), right, include_lowest)


def _interval_labels(edges: list[float], right: bool, include_lowest: bool) -> list[str]:
    for digits in range(6, 18):
        ends = [f"{edge:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if include_lowest and labels:
        at = 0 if right else -1
        labels[at] = f"[{labels[at][1:-1]}]"
    return labels


Transform = Polynomial | Spline | Scale | Aggregate | Bins | Smooth
SMOOTHS = {"s": s, "te": te, "ti": ti}

# Each function has a type of state, and a way to learn it from a sample and options.
LEARNED: dict[str, tuple[type[Transform], Callable[..., Transform]]] = {
    "poly": (Polynomial, poly),
    "bs": (Spline, bs),
    "ns": (Spline, ns),
    "scale": (Scale, _scale),
    "center": (Scale, lambda x: _scale(x, scale=False)),
    "cut": (Bins, _cut),
    "mean": (Aggregate, lambda x: Aggregate([x.mean()])),
    "sd": (Aggregate, lambda x: Aggregate([_spread(x, x.mean())])),
    "min": (Aggregate, lambda x: Aggregate([x.span()[0]])),
    "max": (Aggregate, lambda x: Aggregate([x.span()[1]])),
    "median": (Aggregate, lambda x: _quantile(x, 0.5)),
    "quantile": (Aggregate, _quantile),
    **{name: (Smooth, learn) for name, learn in SMOOTHS.items()},
}
