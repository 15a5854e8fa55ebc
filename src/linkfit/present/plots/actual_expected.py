"""What was observed and what was predicted in each group of one column, over bars of exposure."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.inference.diagnostics.scores import groups_of
from linkfit.present.digits import width
from linkfit.present.plots import style
from linkfit.present.plots.reduce import grouped, largest
from linkfit.present.plots.subject import Subject

_MOST_GROUPS, _MOST_NAMED = 60, 20
_BAR_SHARE = 0.28  # The tallest bar takes this much of the plot's height.


def by_variable(subject: Subject, ax: Axes, variable: str) -> None:
    if not isinstance(variable, str):
        raise DataError(f"variable= takes the name of one column, not a {type(variable).__name__}.")
    seen, model, exposure = subject.seen, subject.fitted.model, subject.exposure
    size = np.ones(len(seen.y)) if exposure is None else exposure
    codes, index = groups_of(seen, variable)
    totals = np.bincount(codes, seen.weights * size).astype(float)
    kept = largest(totals, _MOST_GROUPS)
    rows = np.isin(codes, kept) & (size > 0)
    codes, size, places = codes[rows], size[rows], np.arange(len(kept))
    weights = seen.weights[rows] * size
    for k, outcome in enumerate(subject.outcomes):
        actual, expected = (
            grouped(
                kept.astype(float), codes.astype(float), v[rows] / size, weights, seen.freq[rows]
            )
            for v in (outcome.y, outcome.p)
        )
        low, high = (0, 1) if model.is_classifier else (model.support.low, model.support.high)
        limits = np.clip([actual.lower, actual.upper], low, high)
        colour = style.COLOURS[k]
        line = {"color": colour} if outcome.name else {"color": style.RED, "label": "Predicted"}
        ax.plot(places, expected.y, marker=".", markersize=4, linewidth=1.2, **line)  # type: ignore[arg-type]
        ax.vlines(places, *limits, color=colour, linewidth=1.3, alpha=0.5)
        name = outcome.name or "Observed"
        ax.plot(places, actual.y, style.MARKERS[k], color=colour, markersize=4.5, label=name)
    slanted = _name_groups(ax, [style.label(level, 16) for level in index[kept]])
    counted = "Rows" if (seen.weights == seen.freq).all() else "Weight"
    _bars(ax, totals[kept], counted if exposure is None else "Exposure")
    if model.is_classifier:
        style.percent_ticks(ax.yaxis)
    style.legend(ax, below=3.6 + slanted)
    side = "Share (dots), predicted (lines)" if model.has_classes else subject.observed_name
    some = f" ({len(kept)} largest of {len(index):,})" * (len(index) > _MOST_GROUPS)
    title, name = subject.titled("Actual against expected"), style.label(subject.names(variable))
    style.finish(ax, title, name + some, side)


def _name_groups(ax: Axes, labels: list[str]) -> float:
    """Label the groups, on a slant if need be, and return the lines of text that the slant adds."""
    step = -(-len(labels) // _MOST_NAMED)
    named, longest = labels[::step], max(map(width, labels))
    ax.set_xticks(range(0, len(labels), step), named, parse_math=False)
    slanted = 0.0 if len(named) * (longest + 1) <= 44 else 0.42 * longest
    if slanted:
        for text in ax.get_xticklabels():
            text.set(rotation=55, horizontalalignment="right", rotation_mode="anchor")
    style.make_room(ax, 12 + 0.6 * slanted)
    return slanted


def _bars(ax: Axes, totals: Floats, name: str) -> None:
    """Stand the groups' sizes along the foot of the plot, and lift the points clear of them."""
    low, high = ax.get_ylim()
    ticks = [
        t for t in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high) if low <= t <= high
    ]
    ax.set_yticks(ticks)
    ax.set_ylim(high - (high - low) / (1 - _BAR_SHARE), high)
    side, top = ax.twinx(), totals.max()
    side.bar(range(len(totals)), totals, 0.8, color=style.GREY, alpha=0.35)
    ticks = [t for t in MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, top) if t <= top]
    side.set(ylim=(0, top / _BAR_SHARE), yticks=ticks)
    side.yaxis.set_major_formatter(EngFormatter(sep="") if top >= 1e4 else "{x:,.10g}")
    side.set_ylabel(name, fontsize=9.5, loc="bottom")
    side.tick_params(labelsize=style.SMALL, color=style.GREY, width=0.7)
    side.spines[:].set_visible(False)
