"""The average prediction as one variable moves and the others stay as they are."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linkfit.arrays import Floats
from linkfit.errors import require_choice
from linkfit.inference.effects.means import means
from linkfit.inference.effects.reference_grid import ReferenceGrid
from linkfit.inference.effects.variables import Variable, Variables
from linkfit.models.fitted import Fitted
from linkfit.present.evidence import by_variable
from linkfit.present.plots import style
from linkfit.present.plots.subject import Subject

_MOST_PANELS = 6
_MOST_LEVELS, _MOST_NAMED, _MOST_BY_CLASS = 300, 20, 8
_GRID_POINTS = 21
_MARKERS_PER_CURVE = 5
_ROWS, _ROWS_PER_DRAW = 20_000, 600  # A curve is averaged over at most so many rows.
_LINES = 8  # a panel is as tall as so many lines of text
_Series = dict[str, Floats]  # Each class has estimates, lower limits and upper limits.


def variables(fitted: Fitted) -> list[str]:
    """List the data's columns that the terms read."""
    return list(dict.fromkeys(name for term in fitted.encoding.terms for name in term.variables))


def leading(fitted: Fitted, names: list[str], most: int) -> list[str]:
    """Keep the `most` clearest variables, in the order given."""
    return sorted([name for name in by_variable(fitted) if name in names][:most], key=names.index)


def panels(subject: Subject, ax: Axes | None, variable: str | None) -> Figure:
    """Draw the effect of one variable or, without one, of as many leading ones as fit."""
    names = variables(subject.fitted)
    if variable is not None:
        require_choice("variable", variable, names)
        names = [variable]
    names = leading(subject.fitted, names, _MOST_PANELS if ax is None else 1)
    axes = style.new_axes(len(names)) if ax is None else [style.axes_for(ax)]
    for name, panel in zip(names, axes, strict=True):
        effect(subject, panel, name)
    return style.figure_of(axes[0])


def effect(subject: Subject, ax: Axes, name: str) -> None:
    variable, population = Variables(subject.fitted.encoding)[name], subject.population
    title = style.label(subject.names(name), 30)
    if not variable.numeric:
        _by_level(subject, ax, title, *commonest(subject, variable))
        return
    x = population.kept(population.frame.numbers(name))
    grid = _grid(x)
    if len(grid) <= 2:
        _by_level(subject, ax, title, name, grid.tolist(), len(grid))
        return
    series = _series(subject, name, grid.tolist())
    marked = np.searchsorted(grid, np.linspace(grid[0], grid[-1], _MARKERS_PER_CURVE)).tolist()
    for k, (label, (middle, lower, upper)) in enumerate(series.items()):
        style.band(ax, grid, lower, upper, style.COLOURS[k])
        # By index: matplotlib cannot space markers by length along a curve that is all NaN.
        marks: dict[str, Any] = {"marker": style.MARKERS[k], "markevery": marked} if label else {}
        ax.plot(grid, middle, color=style.COLOURS[k], label=label or None, markersize=4, **marks)
    rug = np.unique(np.quantile(x, np.linspace(0.005, 0.995, 100), method="nearest"))
    edge = ax.get_xaxis_transform()
    ax.plot(rug, np.full(len(rug), 0.015), "|", color=style.GREY, alpha=0.6, transform=edge)
    style.make_room(ax, _LINES + 2 * (len(series) > 1))
    _finish(subject, ax, title, series, title)


def _grid(x: Floats) -> Floats:
    """Space values evenly, and closer where the rows are. Of many rows, drop the outermost."""
    distinct = pd.unique(x)
    if len(distinct) <= 2:
        return np.sort(distinct)
    tail = 0.001 if len(x) > 2000 else 0
    dense = np.quantile(x, np.linspace(tail, 1 - tail, _GRID_POINTS // 2), method="nearest")
    low, high = dense[[0, -1]] if dense[0] < dense[-1] else (x.min(), x.max())
    return np.union1d(dense, np.linspace(low, high, _GRID_POINTS))


def commonest(subject: Subject, variable: Variable) -> tuple[str, list[Any], int]:
    """Return a factor's name, its commonest levels, and how many it has."""
    population = subject.population
    levels = population.levels(variable)
    most = _MOST_BY_CLASS if subject.fitted.model.has_classes else _MOST_LEVELS
    if len(levels) <= most:
        return variable.name, levels, len(levels)
    factor = population.frame.factor(variable.name)
    sizes = np.bincount(population.kept(factor.codes), population.weights)
    kept = np.sort(np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))])
    return variable.name, [factor.levels[code] for code in kept], len(levels)


def _by_level(
    subject: Subject, ax: Axes, title: str, name: str, levels: list[Any], total: int
) -> None:
    series, rows = _series(subject, name, levels), np.arange(len(levels))
    texts = (f"{v:.12g}" if isinstance(v, float) else v for v in levels)
    labels = [style.label(subject.names.level(name, text), 22) for text in texts]
    if len(levels) > _MOST_NAMED:
        _ranked(ax, series[""], labels)
    else:
        for k, (label, (middle, lower, upper)) in enumerate(series.items()):
            at, colour = rows + 0.7 * ((k + 0.5) / len(series) - 0.5), style.COLOURS[k]
            ax.hlines(at, lower, upper, color=colour, linewidth=1.6, alpha=0.6)
            ax.plot(middle, at, style.MARKERS[k], color=colour, markersize=4.5, label=label or None)
        style.name_rows(ax, labels)
        lines = max(len(levels) * (1 + len(series)) / 2, _LINES)
        style.make_room(ax, lines + 2 * (len(series) > 1))
    if total > _MOST_NAMED or len(levels) < total:
        some = f"{len(levels)} commonest of " if len(levels) < total else ""
        title = (
            f"{style.label(subject.names(name), 16)} ({some}{total:,}{'' if some else ' levels'})"
        )
    _finish(subject, ax, title, series)


def _ranked(ax: Axes, values: Floats, labels: list[str]) -> None:
    """Draw levels that are too many to name, from the highest down, and name a few."""
    order = np.argsort(-values[0])
    middle, lower, upper = values[:, order]
    rows = np.arange(len(order))
    ax.hlines(rows, lower, upper, color=style.BLUE, linewidth=0.8, alpha=0.3)
    ax.plot(middle, rows, "o", color=style.BLUE, markersize=2.2)
    named = np.linspace(0, len(rows) - 1, 11).round().astype(int)
    ax.set_yticks(named, [labels[j] for j in order[named]], parse_math=False)
    ax.invert_yaxis()


def _series(subject: Subject, name: str, values: list[Any]) -> _Series:
    """Return the marginal means at these values, for the likeliest classes if there are many."""
    rows = subject.typical(_ROWS if subject.fitted.posterior is None else _ROWS_PER_DRAW)
    table = means(subject.fitted, ReferenceGrid(rows), name, {name: values}, "data", 0.95)
    cells = table[["estimate", "lower", "upper"]].to_numpy().reshape(-1, len(values), 3)
    cells = subject.means(np.where(np.isinf(cells), np.nan, cells))
    if not subject.fitted.model.has_classes:
        return {"": cells[0].T}
    shown = np.sort(np.argsort(-np.nansum(cells[..., 0], axis=1))[: len(style.COLOURS)])
    return dict(zip(subject.class_labels(shown.tolist()), cells[shown].swapaxes(1, 2), strict=True))


def _finish(subject: Subject, ax: Axes, title: str, series: _Series, across: str = "") -> None:
    """The prediction runs up the side if a variable runs `across`, and otherwise across."""
    if subject.fitted.model.is_classifier:
        style.percent_ticks(ax.yaxis if across else ax.xaxis)
    if all(np.isfinite(values[0]).sum() < min(values.shape[1], 2) for values in series.values()):
        note = "The fit does not determine this effect."
        (ax.yaxis if across else ax.xaxis).set_ticks([])
        ax.text(0.5, 0.5, note, transform=ax.transAxes, ha="center", fontsize=style.SMALL)
    if len(series) > 1:
        style.legend(ax)
    predicted = subject.axis_name
    style.finish(ax, title, across or predicted, predicted if across else "")
