"""Each smooth by itself, on the link's scale: a curve with its band, or a surface's contours."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from scipy import ndimage

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import DataError, require_choice
from linkfit.formula.smooths.cubic import wrapped
from linkfit.inference.smooth.values import values
from linkfit.models.fitted import Fitted
from linkfit.models.smooth.curves import Curve
from linkfit.present.plots import style
from linkfit.present.plots.reduce import covering
from linkfit.present.plots.subject import Subject
from linkfit.present.smooths import TestedCurve, tested_curves

Panel = Sequence[TestedCurve]
_MOST_PANELS, _MOST_TOGETHER = 12, 4
_FAR = 0.125  # A surface is left blank this far from every row, as a share of the panel's side.
_FLAT = 0.005  # With fewer degrees of freedom, a smooth's own scale would show only rounding.
_SHADES = LinearSegmentedColormap.from_list("", ["#5aa5d2", "#f3f3f1", "#eb9455"])
_LINES = 9  # A panel is as tall as so many lines of text.


def panels(subject: Subject, ax: Axes | None, variable: Any = None, labels: Any = None) -> Figure:
    """Draw every smooth, or those that a column, a term or a curve's label stands for."""
    subject, curves = subject.with_labels(labels), tested_curves(subject.fitted)
    if variable is not None:
        require_choice("variable", variable, list({n: n for own in curves for n in _names(own)}))
        curves = [own for own in curves if variable in _names(own)]
    if not (found := panels_of(curves)):
        raise DataError(
            f"'{curves[0].curve.term.label}' has more variables than a plot can show. Use "
            "plot('effect') for each one, or smooth() with data= for a slice."
        )
    if len(found) > (_MOST_PANELS if ax is None else 1):
        room = f"a figure holds {_MOST_PANELS}" if ax is None else "ax= holds one"
        raise DataError(
            f"That is {len(found)} panels to draw, and {room}. Choose with variable=, which takes "
            f"a column or a label such as {curves[0].curve.label!r}."
        )
    axes = style.new_axes(len(found)) if ax is None else [style.axes_for(ax)]
    for panel, own in zip(found, axes, strict=True):
        draw(subject, own, panel)
    return style.figure_of(axes[0])


def _names(own: TestedCurve) -> tuple[str, ...]:
    return *own.curve.term.variables, own.curve.term.label, own.curve.label


def panels_of(curves: Sequence[TestedCurve]) -> list[Panel]:
    """Put a few levels' curves together. A smooth of over two variables has no panel."""
    found: list[Panel] = []
    for _, members in groupby(curves, _heading):
        levels = list(members)
        if is_curve(levels) and len(levels) <= _MOST_TOGETHER:
            found.append(levels)
        elif len(levels[0].curve.variables) <= 2:
            found += [[own] for own in levels]
    return found


def is_curve(panel: Panel) -> bool:
    return len(panel[0].curve.variables) == 1


def _heading(own: TestedCurve) -> str:
    """Name the term in one class or part, without the level."""
    level = own.curve.level
    return own.curve.label.removesuffix("" if level is None else f"[{level}]")


def draw(subject: Subject, ax: Axes, panel: Panel) -> None:
    first, names = panel[0], subject.names
    tables = [values(subject.fitted, own.curve, None, 0.95) for own in panel]
    axes, rows = first.curve.variables, [_rows(subject.fitted, own.curve) for own in panel]
    what = "Coefficient" if first.multiplies else "Partial effect"
    what += "" if subject.fitted.model.has_identity_link else ", link scale"
    sizes = (f"{own.edf:z.1f} edf" if own.is_determined else "undetermined" for own in panel)
    notes = [", ".join(sizes)]
    if is_curve(panel):
        _curves(ax, panel, tables, rows)
        side = what
    else:
        _surface(ax, first, tables[0], rows[0])
        side, notes = style.label(names(axes[1])), [*notes, f"contours of {what.lower()}"]
    style.make_room(ax, _LINES + 2 * (len(panel) > 1))
    title = names(_heading(first) if len(panel) > 1 else first.curve.label)
    style.finish(ax, style.label(title, 36), style.label(names(axes[0]), 30), side)
    style.add_note(ax, "; ".join(notes))


def _curves(ax: Axes, panel: Panel, tables: list[pd.DataFrame], rows: list[Floats | None]) -> None:
    ax.axhline(0, **style.GUIDE)
    for k, (own, table, x) in enumerate(zip(panel, tables, rows, strict=True)):
        grid, colour = table.iloc[:, 0].to_numpy(), style.COLOURS[k]
        middle, lower, upper = table.iloc[:, -4:][["estimate", "lower", "upper"]].to_numpy().T
        if x is not None and x.size:
            style.rug(ax, x[0], colour if len(panel) > 1 else style.GREY, k)
            if own.curve.level is not None:  # A level's curve stops where its rows do.
                kept = covering(grid, x)
                grid, middle, lower, upper = grid[kept], middle[kept], lower[kept], upper[kept]
        style.band(ax, grid, lower, upper, colour)
        label = (style.label(own.curve.level, 20) or "(blank)") if len(panel) > 1 else None
        ax.plot(grid, middle, color=colour, linestyle=style.DASHES[k], label=label)
    ax.margins(y=0.05 + 0.04 * len(panel))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:z,.9g}"))  # An offset would hide the note.
    if all(own.edf < _FLAT for own in panel):
        ax.set(ylim=(-1, 1), yticks=[0])
    if len(panel) > 1:
        style.legend(ax)


def _surface(ax: Axes, own: TestedCurve, table: pd.DataFrame, rows: Floats | None) -> None:
    (x, across), (y, up) = (np.unique(table.iloc[:, k], return_inverse=True) for k in (0, 1))
    heights, is_near = np.full((len(y), len(x)), np.nan), np.ones((len(y), len(x)), bool)
    heights[up, across] = table.iloc[:, -4]
    # Without the rows, a thin-plate spline's knots show where they lay.
    points = rows if rows is not None or not (basis := own.curve.basis.surface) else basis.knots
    if points is not None and points.size:
        cells = np.searchsorted((y[1:] + y[:-1]) / 2, points[1]) * len(x)
        cells += np.searchsorted((x[1:] + x[:-1]) / 2, points[0])
        cells, first = np.unique(cells, return_index=True)
        is_near = _near(cells, heights.shape)
        if rows is not None:
            ax.plot(*rows[:, first], ".", color="#1d2733", markersize=2.5, alpha=0.5, mew=0)
    shown = np.ma.masked_invalid(np.where(is_near, heights, np.nan))
    if own.edf < _FLAT or not shown.count() or not np.ptp(shown.compressed()):
        note = "The surface is flat." if shown.count() else "The fit does not determine it."
        ax.text(0.5, 0.5, note, transform=ax.transAxes, ha="center", fontsize=style.SMALL)
        return
    levels = MaxNLocator(9, steps=[1, 2, 5, 10]).tick_values(shown.min(), shown.max())
    ax.contourf(x, y, shown, levels, cmap=_SHADES, norm=CenteredNorm())
    lines = ax.contour(x, y, shown, levels, colors="#3c4654", linewidths=0.6)
    ax.clabel(lines, fontsize=style.SMALL - 1.5, fmt=lambda level: f"{level:z.6g}")


def _near(cells: Ints, shape: tuple[int, ...]) -> Mask:
    """Mark the cells of a grid that lie near those that hold a row."""
    is_empty = np.ones(shape, bool)
    is_empty.flat[cells] = False
    return ndimage.distance_transform_edt(is_empty, 1 / (np.array(shape) - 1)) <= _FAR


def _rows(fitted: Fitted, curve: Curve) -> Floats | None:
    """Return the values on each axis of the rows that a curve is fitted to, if they are at hand."""
    if fitted.training is None or not fitted.training.in_memory:
        return None
    training = fitted.rows_for("The rug")
    scope, frame = fitted.encoding.encoders[curve.term.part].learned.scope, training.frame
    points = np.array([training.kept(scope.numbers(x, frame)) for x in curve.variables])
    for k, margin in enumerate(curve.basis.margins):
        if margin.cyclic:
            points[k] = wrapped(points[k], margin.knots[0], margin.knots[-1])
    if curve.by is None or curve.level is None:
        return points
    factor = scope.factor(curve.by, frame)
    return points[:, training.kept(factor.codes) == list(factor.levels).index(curve.level)]
