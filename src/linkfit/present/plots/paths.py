"""A penalised path: its coefficients, and its cross-validated deviance."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from linkfit.arrays import Floats
from linkfit.models.penalised.cross_validation import Scores
from linkfit.present.plots import style

_MOST_LINES = 300


def path_plot(
    kind: str,
    lambdas: Floats,
    coefs: pd.DataFrame,
    scores: Scores | None,
    chosen: Mapping[str, float],
    ax: Axes | None,
) -> Figure:
    """Draw a path. `coefs` has a row per lambda, and a column per name or per (class, name)."""
    ax = style.axes_for(ax)
    _penalty_axis(ax, lambdas)
    if kind == "path":
        _coefficients(ax, lambdas, coefs)
    else:
        assert scores is not None
        style.band(ax, lambdas, scores.mean - scores.se, scores.mean + scores.se)
        ax.plot(lambdas, scores.mean, color=style.BLUE, marker=".", markersize=4)
    for name, dashes in (("lambda_1se", ":"), ("lambda_min", "--")):
        if name in chosen:
            ax.axvline(chosen[name], color=style.GREY, linewidth=1.1, linestyle=dashes, label=name)
    ax.invert_xaxis()
    if ax.get_legend_handles_labels()[0]:
        style.legend(ax)
    title, y = ("Coefficient path", "Coefficient")
    if kind == "cv":
        title, y = "Cross-validation", "Held-out deviance ± 1 se"
    style.finish(ax, title, "lambda (the penalty weakens to the right)", y)
    return style.figure_of(ax)


def _penalty_axis(ax: Axes, lambdas: Floats) -> None:
    if lambdas.min() > 0:
        ax.set_xscale("log")
    elif lambdas.max() > 0:
        ax.set_xscale("symlog", linthresh=lambdas[lambdas > 0].min())
        ax.xaxis.set_major_formatter("{x:g}")


def _coefficients(ax: Axes, lambdas: Floats, coefs: pd.DataFrame) -> None:
    """Draw the paths in grey, but name the first to enter and, among those, the largest."""
    values = np.nan_to_num(coefs.to_numpy(float), posinf=0, neginf=0).T
    sizes = np.abs(values).max(axis=1) * (coefs.columns.get_level_values(-1) != "Intercept")
    order = np.lexsort((-sizes, -np.count_nonzero(values, axis=1)))
    order = order[sizes[order] > 0]
    named, others = order[: len(style.COLOURS)], order[len(style.COLOURS) :]
    others = others[np.argsort(-sizes[others])[:_MOST_LINES]]
    lines = [np.column_stack([lambdas, values[j]]) for j in others]
    ax.add_collection(LineCollection(lines, colors=style.GREY, linewidths=0.7, alpha=0.4))
    ax.axhline(0, color=style.GREY, linewidth=0.7)
    for j, colour in zip(named, style.COLOURS, strict=False):
        name = coefs.columns[j]
        name = style.label(": ".join(map(str, name)) if isinstance(name, tuple) else name, 20)
        ax.plot(lambdas, values[j], color=colour, marker="o" * (len(lambdas) == 1), label=name)
