"""A curve's values with their band, on a grid or at given rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.errors import DataError, listing, nearest
from linkfit.frames import Frame
from linkfit.models.encoding import refuse_rows
from linkfit.models.fitted import Fitted
from linkfit.models.smooth.curves import Curve, curves_named
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities

_GRID = {1: 100, 2: 40, 3: 12}  # A grid in so many variables has so many values of each.
_CELLS = 2**21


def curve_named(fitted: Fitted, label: Any) -> Curve:
    if not fitted.curves:
        raise DataError("smooth() needs a smooth term. Add one such as s(x), or use means().")
    found = curves_named(fitted.curves, label)
    if len(found) == 1:
        return found[0]
    known = [curve.label for curve in found or fitted.curves]
    what = f"{len(found)} curves for" if found else "no smooth"
    hint = "" if found else nearest(label, known)
    raise DataError(f"The model has {what} {label!r:.80}.{hint} Name one of {listing(known, 10)}.")


def values(fitted: Fitted, curve: Curve, data: Any, level: float) -> pd.DataFrame:
    index = None
    if data is None:
        points = _grid(curve.basis.knots)
    else:
        frame, scope = Frame.of(data), fitted.encoding.encoders[curve.term.part].learned.scope
        with np.errstate(all="ignore"):
            points = np.array([scope.numbers(expr, frame) for expr in curve.variables], float)
        for expr, own in zip(curve.variables, points, strict=True):
            refuse_rows(frame, np.isinf(own), None, f"'{expr}' is infinite")
        index = frame.index
    known = np.flatnonzero(~np.isnan(points).any(axis=0))
    cells, size = np.full((points.shape[1], 4), np.nan), _CELLS // len(fitted.estimate.coef) + 1
    with numerics():
        for at in range(0, max(len(known), 1), size):
            rows = known[at : at + size]
            cells[rows] = _band(fitted, curve, points[:, rows], level)
    names = [*map(str, curve.variables), "estimate", "se", "lower", "upper"]
    return pd.DataFrame(np.hstack([points.T, cells]), index, names)


def _grid(knots: Sequence[Floats]) -> Floats:
    sides = [np.linspace(own.min(), own.max(), _GRID.get(len(knots), 4)) for own in knots]
    return np.array(np.meshgrid(*sides, indexing="ij")).reshape(len(sides), -1)


def _band(fitted: Fitted, curve: Curve, points: Floats, level: float) -> Floats:
    functionals = np.zeros((points.shape[1], len(fitted.estimate.coef)))
    functionals[:, curve.columns] = np.transpose(curve.basis(*points))
    found = Quantities(fitted.estimate.limits(functionals), functionals)
    table = fitted.uncertainty.table(found, level, pd.RangeIndex(len(functionals)))
    return table[["estimate", "se", "lower", "upper"]].to_numpy()
