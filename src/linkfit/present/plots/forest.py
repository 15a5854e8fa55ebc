"""The coefficients with their intervals, as ratios where they are ratios."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError
from linkfit.inference.term_levels import basis_columns, coefficients_of
from linkfit.models.fitted import Fitted
from linkfit.present.digits import width
from linkfit.present.evidence import clearest
from linkfit.present.names import chosen
from linkfit.present.plots import style
from linkfit.present.plots.subject import Subject
from linkfit.present.smooths import intervals_by_position

MOST_ROWS, _MOST_KEPT = 24, 100
_LINE = 26  # A longer label takes two lines.


class Line(NamedTuple):
    label: str
    values: Floats  # the estimate and its limits; of a ratio, their logs
    group: Any = None  # the class or part
    is_aliased: bool = False


def forest(subject: Subject, ax: Axes, keep: Any = None, labels: Any = None) -> None:
    fitted, known = subject.fitted, coefficients_of(subject.fitted)
    names = subject.with_labels(labels).names
    basis = basis_columns(fitted)
    slopes = _slopes(fitted, basis) if keep is None else np.array(chosen("keep", keep, known), int)
    slopes = slopes[np.isin(slopes, fitted.shown)]
    if not len(slopes) and fitted.smooths is not None:
        raise DataError("A smooth has no coefficient to draw. Use plot('smooth').")
    if not len(slopes):
        raise DataError("There is no coefficient to draw. Add a term to the formula, or to keep=.")
    shown = clearest(fitted, slopes, MOST_ROWS if keep is None else _MOST_KEPT)
    if len(shown) < len(slopes) and fitted.coef[shown].any():
        shown = shown[fitted.coef[shown] != 0]  # of a lasso's many zeros, none stands out
    is_short = (
        labels is None and not names.labels and all(width(known[j].name) <= _LINE for j in shown)
    )
    values = intervals_by_position(fitted)
    lines = [
        Line(
            known[j].name if is_short else names.in_words(known[j]),
            values[j],
            known[j].group,
            j in fitted.estimate.aliased,
        )
        for j in shown.tolist()
    ]
    spans = fitted.model.spans(fitted.labels)
    ratios = {span.ratio for span in spans if any(j in span.places for j in shown)}
    ratio = ratio_name(ratios) if basis.isdisjoint(shown.tolist()) else ""
    draw(fitted, ax, lines, ratio or "Coefficient", bool(ratio), len(slopes))


def _slopes(fitted: Fitted, basis: set[int]) -> Ints:
    """Choose what to draw. A spline's columns, then intercepts, come only for want of others."""
    of_terms = [j for term in fitted.encoding.terms for j in term.columns.tolist()]
    slopes = np.intersect1d(np.array(of_terms, int), fitted.shown).tolist()
    return np.array([j for j in slopes if j not in basis] or slopes or range(len(fitted.coef)), int)


def ratio_name(ratios: Iterable[str | None]) -> str:
    """Name several kinds of ratio at once, or give no name if any coefficient is no ratio."""
    if None in (kinds := set(ratios)):
        return ""
    names = sorted(filter(None, kinds), reverse=True)
    return " or ".join(names).replace("ratio or", "or").capitalize()


def draw(
    fitted: Fitted, ax: Axes, lines: Sequence[Line], what: str, ratios: bool, total: int
) -> None:
    """Draw some lines out of `total`. `what` names their values."""
    groups = list(dict.fromkeys(line.group for line in lines))
    lines = sorted(lines, key=lambda line: groups.index(line.group))
    _intervals(ax, lines, _name_rows(ax, fitted, lines), ratios)
    title = what.partition(" in ")[0] + "s"
    if len(lines) < total:
        title = f"{'Largest' if fitted.shrinkage is not None else 'Clearest'} {len(lines)} of "
        title += f"{total:,}"
    style.finish(ax, title, what + ("" if fitted.shrinkage is not None else ", 95% interval"))


def _name_rows(ax: Axes, fitted: Fitted, lines: Sequence[Line]) -> Ints:
    """Label the rows, with a heading per class or part, and return each line's row."""
    labels: list[str] = []
    rows = []
    for group, members in groupby(lines, lambda line: line.group):
        if group is not None:
            has_classes = fitted.model.has_classes
            labels.append(f"{fitted.response.name} = {group}" if has_classes else f"{group} part")
        for line in members:
            rows.append(len(labels))
            labels.append(line.label)
    labels = list(map(_folded, labels))
    style.name_rows(ax, labels)
    for row, text in enumerate(ax.get_yticklabels()):
        text.set(fontweight="normal" if row in rows else "bold", linespacing=1.0)
    style.make_room(ax, len(labels) * (1.45 if any("\n" in label for label in labels) else 1))
    return np.array(rows)


def _folded(label: str) -> str:
    """Break a long label in two, and cut it in the middle only if that is not enough."""
    text = style.label(label, 2 * _LINE)
    room = _LINE * len(text) // max(width(text), 1)
    if width(text) <= _LINE:
        return text
    lines = textwrap.wrap(text, room)
    return "\n".join(lines if len(lines) <= 2 else [text[:room], text[room:]])


def _intervals(ax: Axes, lines: Sequence[Line], rows: Ints, ratios: bool) -> None:
    values = np.array([line.values for line in lines]).T
    estimate = values[0]
    drawn = style.ratios_of(values) if ratios else values.copy()
    drawn[:, ~np.isfinite(estimate)] = np.nan
    if ratios:
        ax.set_xscale("log")
    ax.axvline(float(ratios), **style.GUIDE)
    ax.hlines(rows, drawn[1], drawn[2], color=style.BLUE, linewidth=1.6, alpha=0.6)
    ax.plot(drawn[0], rows, "o", color=style.BLUE, markersize=4.5)
    edge = ax.get_yaxis_transform()
    for k in np.flatnonzero(~np.isfinite(estimate)).tolist():
        rises = estimate[k] > 0
        note = "diverges →" if rises else "← diverges"
        if np.isnan(estimate[k]):
            note = "aliased" if lines[k].is_aliased else "undetermined"
        place, side = (0.99, "right") if rises else (0.01, "left")
        text = ax.text(place, rows[k], note, transform=edge, ha=side, va="center")
        text.set(color=style.RED, fontsize=style.SMALL)
