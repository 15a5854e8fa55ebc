"""The coefficients with their intervals, as ratios where they are ratios."""

from itertools import groupby

import numpy as np
from matplotlib.axes import Axes

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError
from linkfit.inference.testing import coefficients
from linkfit.models.fitted import Fitted
from linkfit.present.plots import style
from linkfit.present.plots.subject import Subject

_MOST_ROWS = 24
_WIDEST = 40.0  # A log ratio beyond this is off the chart.


def forest(subject: Subject, ax: Axes) -> None:
    fitted = subject.fitted
    table = coefficients.table(fitted)
    slopes = _slopes(fitted)
    shown = clearest(fitted, slopes, _MOST_ROWS)
    if len(shown) < len(slopes) and fitted.coef[shown].any():
        shown = shown[fitted.coef[shown] != 0]  # of a lasso's many zeros, none stands out
    values = table[["estimate", "lower", "upper"]].to_numpy()[shown].T
    spans = fitted.model.spans(fitted.labels)
    ratios = {span.ratio for span in spans if any(j in span.places for j in shown)}
    names = sorted(filter(None, ratios), reverse=True) if None not in ratios else []
    _intervals(ax, fitted, shown, _name_rows(ax, fitted, shown), values, bool(names))
    what = " or ".join(names).replace("ratio or", "or").capitalize() or "Coefficient"
    title = what + "s"
    if len(shown) < len(slopes):
        title = f"{'Largest' if fitted.shrinkage is not None else 'Clearest'} {len(shown)} of "
        title += f"{len(slopes):,}"
    style.finish(ax, title, what + ("" if fitted.shrinkage is not None else ", 95% interval"))


def _slopes(fitted: Fitted) -> Ints:
    """Choose the coefficients to draw. Intercepts and cuts come only if there is no other."""
    if not len(fitted.coef):
        raise DataError("The model has no coefficients to draw. Add a term to its formula.")
    columns = [term.columns for term in fitted.encoding.terms]
    return np.sort(np.concatenate(columns)) if columns else np.arange(len(fitted.coef))


def absolute_z(fitted: Fitted) -> Floats:
    """Return each coefficient's absolute z statistic or, under a penalty, its absolute value."""
    with np.errstate(all="ignore"):
        size = np.abs(fitted.coef if fitted.shrinkage is not None else fitted.coef / fitted.se)
    return np.nan_to_num(size, nan=0)


def clearest(fitted: Fitted, slopes: Ints, most: int) -> Ints:
    """Keep the `most` slopes with the largest z, but let no wide factor crowd out the others."""
    size = absolute_z(fitted)
    crowding = np.zeros(len(size), bool)
    for term in fitted.encoding.terms:
        crowding[term.columns[np.argsort(-size[term.columns])[most // 3 :]]] = True
    order = np.lexsort((-size[slopes], crowding[slopes], size[slopes] == 0))
    return np.sort(slopes[order[:most]])


def _name_rows(ax: Axes, fitted: Fitted, shown: Ints) -> Ints:
    """Label the rows, with a heading per class or part, and return each coefficient's row."""
    names, groups = fitted.labels
    labels: list[str] = []
    rows = []
    for group, members in groupby(shown.tolist(), lambda j: groups and groups[j]):
        if groups:
            heading = (
                f"{fitted.response.name} = {group}" if fitted.model.has_classes else f"{group} part"
            )
            labels.append(heading)
        for j in members:
            rows.append(len(labels))
            labels.append(names[j])
    style.name_rows(ax, [style.label(text, 26) for text in labels])
    for row, text in enumerate(ax.get_yticklabels()):
        text.set_fontweight("normal" if row in rows else "bold")
    style.make_room(ax, len(labels))
    return np.array(rows)


def _intervals(
    ax: Axes, fitted: Fitted, shown: Ints, rows: Ints, values: Floats, ratios: bool
) -> None:
    estimate = values[0]
    drawn = np.exp(np.clip(values, -_WIDEST, _WIDEST)) if ratios else values.copy()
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
            note = "aliased" if shown[k] in fitted.estimate.aliased else "undetermined"
        place, side = (0.99, "right") if rises else (0.01, "left")
        text = ax.text(place, rows[k], note, transform=edge, ha=side, va="center")
        text.set(color=style.RED, fontsize=style.SMALL)
