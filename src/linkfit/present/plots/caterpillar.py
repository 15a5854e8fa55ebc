"""The caterpillar plot: each level's conditional mode with its interval, from the highest down."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from linkfit.arrays import as_list
from linkfit.errors import DataError, require_choice
from linkfit.present.plots import style
from linkfit.present.plots.reduce import along
from linkfit.present.plots.subject import Subject
from linkfit.present.random import RandomColumn, grouping_name, random_columns, span_of
from linkfit.uncertainty.results import critical_value

_MOST_PANELS, _MOST_NAMED, _MOST_BARS = 12, 40, 200


def panels(
    subject: Subject, ax: Axes | None, variable: Any = None, keep: Any = None, labels: Any = None
) -> Figure:
    """Draw a panel for each random effect, or for those of one grouping or some terms."""
    subject, columns = subject.with_labels(labels), random_columns(subject.fitted)
    if variable is not None:
        require_choice(
            "variable", variable, [own.name for own in subject.fitted.encoding.groupings]
        )
        columns = [own for own in columns if own.grouping.name == variable]
    if keep is not None:
        for name in (wanted := as_list(keep)):
            require_choice("keep", name, list(dict.fromkeys(own.name for own in columns)))
        columns = [own for name in wanted for own in columns if own.name == name]
    if not 0 < len(columns) <= (_MOST_PANELS if ax is None else 1):
        room = f"a figure holds 1 to {_MOST_PANELS}" if ax is None else "ax= holds one"
        raise DataError(
            f"That is {len(columns)} random effects to draw, and {room}. Choose a grouping with "
            "variable=, and terms with keep=."
        )
    axes = style.new_axes(len(columns)) if ax is None else [style.axes_for(ax)]
    for own, panel in zip(columns, axes, strict=True):
        caterpillar(subject, panel, own)
    return style.figure_of(axes[0])


def caterpillar(subject: Subject, ax: Axes, own: RandomColumn, named: bool = True) -> None:
    """Draw one effect. Of many levels, the curve has all, and bars stand at even steps of rank."""
    fitted, count = subject.fitted, own.grouping.count
    assert fitted.random is not None
    k = [grouping.name for grouping in fitted.encoding.groupings].index(own.grouping.name)
    modes, errors = (
        fitted.random.structure.by_grouping(values)[k][own.position]
        for values in (fitted.random.modes, subject.conditional_deviations)
    )
    order = np.argsort(-modes, kind="stable")
    values = modes[order] + np.outer([0, -1, 1], critical_value(0.95, np.inf) * errors[order])
    ratio = span_of(fitted, own.grouping).ratio if subject.natural else None
    if ratio:
        values = style.ratios_of(values)
        ax.set_xscale("log")
    ax.axvline(float(bool(ratio)), **style.GUIDE)
    is_few, ranks, side = count <= _MOST_NAMED, np.arange(count), ""
    bars = np.linspace(0, count - 1, min(count, _MOST_BARS)).round().astype(int)
    dots = along(values[0], ranks.astype(float))
    rows = ranks if is_few and named else ranks + 1
    width, alpha, size = (1.6, 0.6, 4.5) if is_few else (0.8, 0.35, 2.2)
    ax.hlines(rows[bars], *values[1:, bars], color=style.BLUE, linewidth=width, alpha=alpha)
    ax.plot(values[0, dots], rows[dots], "o", color=style.BLUE, markersize=size)
    if is_few and named:
        style.name_rows(ax, [_level(level) for level in own.grouping.index[order]])
        style.make_room(ax, max(0.75 * count, 6))
    else:
        ax.set_yticks(np.unique(np.linspace(0, count, 5).round().clip(1)))
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        ax.invert_yaxis()
        side = "Rank" + f" (bars for {len(bars)} levels)" * (len(bars) < count)
    what = f"{ratio.capitalize()} to typical" if ratio else "Difference from typical"
    what += ", 95% interval"
    if not fitted.random.deviations[own.place]:
        what = "The variance is estimated at zero"
        ax.set_xlim((0.5, 2) if ratio else (-1, 1))
    names = grouping_name(own.grouping, subject.names), subject.names(own.name)
    style.finish(ax, ": ".join(style.label(name, 17) for name in names), what, side)


def _level(level: Any) -> str:
    parts = level if isinstance(level, tuple) else (level,)
    return style.label(":".join(map(str, parts)), 20)
