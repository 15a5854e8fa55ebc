"""The average prediction as one variable moves: in each group, or as a ratio to one value."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linkfit.arrays import Floats
from linkfit.errors import DataError, require_choice
from linkfit.inference.effects.variables import Variables
from linkfit.models.fitted import Fitted
from linkfit.present.evidence import by_variable
from linkfit.present.plots import style
from linkfit.present.plots.effect_values import MOST_NAMED, Effect, Series
from linkfit.present.plots.style import DASHES
from linkfit.present.plots.subject import GROUP_NOTES, Subject

_MOST_PANELS = 6
_MARKERS_PER_CURVE = 5
_LINES = 8  # a panel is as tall as so many lines of text
_MOST_ABREAST = 8  # An interaction plot has up to so many levels along its foot.


def variables(fitted: Fitted) -> list[str]:
    """List the data's columns that the terms read, less any that are absorbed and cannot be set."""
    absorbed = fitted.encoding.absorbed.variables if fitted.encoding.absorbed else ()
    read = (name for term in fitted.encoding.terms for name in term.variables)
    return [name for name in dict.fromkeys(read) if name not in absorbed]


def _without_events(fitted: Fitted) -> list[str]:
    """List the variables, less any of an event study, which has its own plot, if others remain."""
    known, names = Variables(fitted.encoding), variables(fitted)
    return [name for name in names if not known[name].periods] or names


def leading(fitted: Fitted, names: list[str], most: int) -> list[str]:
    """Keep the `most` clearest variables, in the order given."""
    if len(names) <= most:
        return names
    return sorted([name for name in by_variable(fitted) if name in names][:most], key=names.index)


def panels(
    subject: Subject,
    ax: Axes | None,
    variable: str | None = None,
    by: Any = None,
    versus: Any = None,
) -> Figure:
    """Draw the effect of one variable or, without one, of as many leading ones as fit."""
    fitted = subject.fitted
    if variable is not None:
        if fitted.encoding.absorbed and variable in fitted.encoding.absorbed.variables:
            Variables(fitted.encoding).named(variable)  # It says why there is no such effect.
        require_choice("variable", variable, variables(fitted))
    elif by is not None or versus is not None:
        raise DataError("by= and versus= need the variable whose effect to draw. Give variable=.")
    if by is not None and fitted.model.has_classes:
        return _panel_per_class(subject, ax, Effect(subject, str(variable), by, versus))
    names = [variable] if variable is not None else _without_events(fitted)
    names = leading(fitted, names, _MOST_PANELS if ax is None else 1)
    axes = style.new_axes(len(names)) if ax is None else [style.axes_for(ax)]
    for name, panel in zip(names, axes, strict=True):
        effect(subject, panel, name, by, versus)
    return style.figure_of(axes[0])


def effect(subject: Subject, ax: Axes, name: str, by: Any = None, versus: Any = None) -> None:
    found = Effect(subject, name, by, versus)
    if found.is_within_groups and subject.fitted.random is not None:
        found = replace(found, subject=replace(subject, random="zero"))
    lines = found.lines(found.classes)
    _draw(found, ax, found.title, lines)


def _panel_per_class(subject: Subject, ax: Axes | None, found: Effect) -> Figure:
    if ax is not None:
        raise DataError("With by=, each class has a panel of its own. Leave out ax=.")
    axes = style.new_axes(len(found.classes))
    for k, name, panel in zip(
        found.classes, subject.class_labels(found.classes), axes, strict=True
    ):
        _draw(
            found,
            panel,
            f"{style.label(subject.fitted.response.name, 14)} = {name}{found.against}",
            found.lines([k]),
        )
    return style.figure_of(axes[0])


def _draw(found: Effect, ax: Axes, title: str, lines: list[Series]) -> None:
    values = found.values[0]
    labels = [] if found.is_curve else [found.level(found.name, value, 22) for value in values]
    fits = len(labels) <= _MOST_ABREAST and len(labels) * max(map(len, labels), default=0) <= 40
    is_upright = found.is_curve or (found.by is not None and found.base is None and fits)
    if found.is_curve:
        _curves(ax, np.array(values), lines, found.x, found.by is not None, found.is_comparison)
    elif is_upright:
        _profiles(ax, labels, lines)
    elif len(labels) > MOST_NAMED:
        _ranked(ax, lines[0].cells, labels)
    else:
        _by_level(ax, labels, lines)
    axis = ax.yaxis if is_upright else ax.xaxis
    if found.base is not None:
        (ax.axhline if is_upright else ax.axvline)(float(found.is_ratio), **style.GUIDE)
    elif found.subject.fitted.model.is_classifier:
        style.percent_ticks(axis)
    if found.is_ratio:
        (ax.set_yscale if is_upright else ax.set_xscale)("log")
    if found.is_curve and found.base is not None:
        ax.plot(
            found.base, float(found.is_ratio), "o", color=style.GREY, markersize=4.5, mfc="white"
        )
    if all(np.isfinite(line.cells[0]).sum() < min(len(values), 2) for line in lines):
        note = "The fit does not determine this effect."
        axis.set_ticks([])
        ax.text(0.5, 0.5, note, transform=ax.transAxes, ha="center", fontsize=style.SMALL)
    if len(lines) > 1:
        style.legend(ax)
    name = style.label(found.subject.names(found.name), 30)
    style.finish(ax, title, *((name, found.quantity) if is_upright else (found.quantity, "")))
    if found.subject.fitted.random is not None:
        note = GROUP_NOTES[found.subject.random or "average"]
        style.add_note(
            ax, "within a group of the random effects" if found.is_within_groups else note
        )


def _curves(
    ax: Axes, grid: Floats, lines: list[Series], x: Floats, dashed: bool, tall: bool
) -> None:
    """Tell groups apart by their dashes, and classes by their markers."""
    marked = np.searchsorted(grid, np.linspace(grid[0], grid[-1], _MARKERS_PER_CURVE)).tolist()
    for k, (label, (middle, lower, upper)) in enumerate(lines):
        style.band(ax, grid, lower, upper, style.COLOURS[k])
        # By index: matplotlib cannot space markers by length along a curve that is all NaN.
        marks: dict[str, Any] = {"marker": style.MARKERS[k], "markevery": marked} if label else {}
        marks = {"linestyle": DASHES[k % len(DASHES)]} if dashed else marks
        ax.plot(grid, middle, color=style.COLOURS[k], label=label or None, markersize=4, **marks)
    style.rug(ax, x)
    style.make_room(ax, _LINES + 2 * (len(lines) > 1) + 2 * tall)


def _profiles(ax: Axes, labels: list[str], lines: list[Series]) -> None:
    """Draw an interaction plot: a line for each group, across the levels."""
    for k, (label, (middle, lower, upper)) in enumerate(lines):
        at, colour = np.arange(len(labels)) + 0.07 * (k - (len(lines) - 1) / 2), style.COLOURS[k]
        ax.vlines(at, lower, upper, color=colour, linewidth=1.6, alpha=0.6)
        marks: dict[str, Any] = {"marker": style.MARKERS[k], "linestyle": DASHES[k % len(DASHES)]}
        ax.plot(at, middle, color=colour, linewidth=1.1, markersize=4.5, label=label, **marks)
    ax.set_xticks(range(len(labels)), labels, parse_math=False)
    ax.set_xlim(-0.5, len(labels) - 0.5)
    style.make_room(ax, _LINES + 4)


def _by_level(ax: Axes, labels: list[str], lines: list[Series]) -> None:
    for k, (label, (middle, lower, upper)) in enumerate(lines):
        at, colour = np.arange(len(labels)) + 0.7 * ((k + 0.5) / len(lines) - 0.5), style.COLOURS[k]
        ax.hlines(at, lower, upper, color=colour, linewidth=1.6, alpha=0.6)
        ax.plot(middle, at, style.MARKERS[k], color=colour, markersize=4.5, label=label or None)
    style.name_rows(ax, labels)
    style.make_room(ax, max(len(labels) * (1 + len(lines)) / 2, _LINES) + 2 * (len(lines) > 1))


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
