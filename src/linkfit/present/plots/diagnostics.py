"""Residuals against predictions, their normal quantile plot, and the rows that bend the fit."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError
from linkfit.inference.diagnostics.influence import influence
from linkfit.inference.diagnostics.residuals import residuals
from linkfit.present.plots import style
from linkfit.present.plots.agreement import dots
from linkfit.present.plots.reduce import MOST_POINTS, along, binned, scatter
from linkfit.present.plots.subject import Subject, mean_name

_NAMES = {
    "quantile": "Quantile residual",
    "deviance": "Deviance residual",
    "pearson": "Pearson residual",
    "response": "Observed − predicted",
}
_MOST_COPIES = 200
_NAMED_ROWS = 3


class _Residuals(NamedTuple):
    rows: Ints  # among the subject's; a counted row comes several times if they are random
    values: Floats
    weights: Floats
    freq: Floats  # the independent rows behind each


def _has_distribution(subject: Subject) -> bool:
    """Say whether the model gives a distribution to each of these responses."""
    fitted, seen = subject.fitted, subject.seen
    if not fitted.has_discrete_distribution:
        return fitted.has_distribution
    if fitted.model.is_binomial:
        hits = seen.y * (1 if fitted.sampling else seen.weights / seen.freq)
        return bool(np.isin(seen.y, (0, 1)).all() or np.allclose(hits, np.rint(hits)))
    return bool((seen.y == np.rint(seen.y)).all())


def _is_randomised(subject: Subject) -> bool:
    """Say whether quantile residuals are spread at random over the mass of each response."""
    support = subject.fitted.model.support
    has_mass = subject.fitted.has_discrete_distribution or (support.closed and support.low == 0)
    return has_mass and _has_distribution(subject)


def _residuals(subject: Subject, kind: str) -> _Residuals:
    fitted, seen = subject.fitted, subject.seen
    weights = seen.weights if fitted.sampling else seen.freq
    every = np.arange(len(seen.y))
    if kind == "response":
        return _Residuals(every, seen.y - seen.mean[0], seen.weights, seen.freq)
    if not (kind == "quantile" and _is_randomised(subject)):
        values = residuals(fitted, kind, 0).to_numpy()[seen.rows]
        return _Residuals(every, values, weights, seen.freq)
    copies = np.minimum(np.ceil(seen.freq), np.clip(200_000 // len(every), 1, _MOST_COPIES))
    seeds = range(int(copies.max()))
    draws = np.array([residuals(fitted, kind, seed).to_numpy()[seen.rows] for seed in seeds])
    copy, rows = np.nonzero(np.arange(len(draws))[:, None] < copies)
    return _Residuals(rows, draws[copy, rows], (weights / copies)[rows], np.ones(len(rows)))


def residual_kind(subject: Subject) -> str:
    """Choose the kind of residual that should form a level cloud. "binned" shows only averages."""
    fitted = subject.fitted
    if subject.data is None and fitted.model.outcome != "class" and _is_randomised(subject):
        return "quantile"
    if fitted.model.is_classifier:
        return "binned"
    plain = fitted.model.is_gaussian and (subject.seen.weights == subject.seen.freq).all()
    return "response" if plain or subject.data is not None or fitted.sampling else "pearson"


def residual_plot(subject: Subject, ax: Axes) -> None:
    fitted, seen, kind = subject.fitted, subject.seen, residual_kind(subject)
    ax.axhline(0, **style.GUIDE)
    x_name = f"Predicted {mean_name(fitted)}"
    if kind == "binned":
        for k, (name, y, p) in enumerate(subject.outcomes):
            dots(ax, binned(p, y - p, seen.weights, seen.freq), k, name)
        if fitted.model.has_classes:
            style.legend(ax)
        style.percent_ticks(ax.xaxis)
        style.finish(ax, subject.titled("Binned residuals"), x_name, "Mean observed − predicted")
        return
    rows, values, weights, freq = _residuals(subject, kind)
    x = seen.mean[0, rows]
    if fitted.model.is_ordered:
        x, x_name = (np.arange(1, len(seen.mean) + 1) @ seen.mean)[rows], "Expected class number"
    elif fitted.model.is_classifier:
        style.percent_ticks(ax.xaxis)
    elif not fitted.model.is_least_squares and x.min() > 0 and x.max() > 8 * np.median(x):
        ax.set_xscale("log")  # Otherwise a few large predictions would push the rest into a corner.
    scatter(ax, x, values)
    if (finite := np.isfinite(values)).any() and freq.sum() >= 30:
        trend = binned(x[finite], values[finite], weights[finite], freq[finite])
        style.band(ax, trend.x, trend.lower, trend.upper, style.RED)
        ax.plot(trend.x, trend.y, color=style.RED, marker=".", markersize=3)
    style.finish(ax, "Residuals", x_name, _NAMES[kind])


def qq_plot(subject: Subject, ax: Axes) -> None:
    kind = "quantile" if _has_distribution(subject) else "deviance"
    _, values, weights, freq = _residuals(subject, kind)
    if kind == "deviance" and subject.fitted.statistics.dispersion > 0:
        values = values / np.sqrt(subject.fitted.statistics.dispersion)
    order = np.argsort(values)
    order = order[np.isfinite(values[order])]
    if not len(order):
        raise DataError(
            f"The model fits '{subject.fitted.response.name}' exactly, so its residuals have no "
            "spread to judge. Use fewer terms, or plot('residuals')."
        )
    shares = weights[order] / weights[order].sum()
    normal, values = special.ndtri(np.cumsum(shares) - shares / 2), values[order]
    kept = along(normal, values, MOST_POINTS // 2)
    scatter(ax, normal[kept], values[kept])
    _normal_band(ax, 1 / (shares**2 / freq[order]).sum())
    name = "Scaled deviance residual" if kind == "deviance" else _NAMES[kind]
    style.finish(ax, "Normal quantile plot", "Expected, if the model is right", name)


def _normal_band(ax: Axes, n: float) -> None:
    """Draw a pointwise 95% band. The k-th of n uniform values has a beta distribution."""
    reach = -special.ndtri(0.5 / n)
    x = np.linspace(-reach, reach, 61)
    rank = special.ndtr(x) * n + 0.5
    limits = special.ndtri(special.betaincinv(rank, n + 1 - rank, [[0.025], [0.975]]))
    style.band(ax, x, limits[0], limits[1], style.GREY)
    ax.plot(x[[0, -1]], x[[0, -1]], **style.GUIDE)


def influence_plot(subject: Subject, ax: Axes) -> None:
    table = influence(subject.fitted)
    leverage, cooks = table["leverage"].to_numpy(), table["cooks"].to_numpy()
    scatter(ax, leverage, cooks)
    judged = np.flatnonzero(np.isfinite(cooks))
    worst = judged[np.argsort(-cooks[judged])[:_NAMED_ROWS]]
    ax.plot(leverage[worst], cooks[worst], "o", color=style.RED, markersize=4.5)
    ax.margins(0.05, 0.08)
    _name_points(ax, subject, worst, leverage[worst], cooks[worst])
    style.finish(ax, "Influence", "Leverage (how unusual the predictors are)", "Cook's distance")


def _name_points(ax: Axes, subject: Subject, rows: Ints, x: Floats, y: Floats) -> None:
    """Label points from the top down, each a line below any label that it would touch."""
    across, up = np.interp(x, ax.get_xlim(), (0, 1)), np.interp(y, ax.get_ylim(), (0, 1))
    placed: list[tuple[float, float]] = []
    for row, point, left, height in zip(rows, zip(x, y, strict=True), across, up, strict=True):
        level = min([height, *(taken - 0.06 for at, taken in placed if abs(at - left) < 0.4)])
        placed.append((left, level))
        side = 1 if left < 0.6 else -1
        ax.annotate(
            style.label(subject.seen.frame.row_label(int(row)), 24),
            point,
            (left + 0.02 * side, max(level, 0.03)),
            textcoords="axes fraction",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize=style.SMALL - 1,
        )
