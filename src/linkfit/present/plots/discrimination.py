"""ROC and precision-recall curves."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from linkfit import metrics
from linkfit.arrays import Floats
from linkfit.present.plots import style
from linkfit.present.plots.reduce import along
from linkfit.present.plots.subject import Outcome, Subject

_RESAMPLES = 400
_GRID = np.linspace(0, 1, 101)


def roc(subject: Subject, ax: Axes) -> None:
    for outcome, colour in zip(subject.outcomes, style.COLOURS, strict=False):
        curve = metrics.roc_curve(*outcome.as_trials(subject.counts))
        fpr, tpr = curve["fpr"].to_numpy(), curve["tpr"].to_numpy()
        kept, area = along(fpr, tpr), np.trapezoid(tpr, fpr)
        ax.plot(fpr[kept], tpr[kept], color=colour, label=_named(outcome, f"AUC {area:.3f}"))
        again = _resampled(curve, outcome, subject.counts)
        heights = [np.interp(_GRID, fp / fp[-1], tp / tp[-1]) for tp, fp in again]
        _band(ax, _GRID, heights, colour)
    ax.plot([0, 1], [0, 1], **style.GUIDE)
    _unit_square(ax)
    style.legend(ax, "lower right")
    title = subject.titled("ROC curve")
    style.finish(ax, title, "False positive rate (1 − specificity)", "Sensitivity")


def pr(subject: Subject, ax: Axes) -> None:
    outcomes = subject.outcomes
    for outcome, colour in zip(outcomes, style.COLOURS, strict=False):
        scores = outcome.as_trials(subject.counts)
        curve = metrics.pr_curve(*scores)
        recall, precision = curve["recall"].to_numpy(), curve["precision"].to_numpy()
        name = _named(outcome, f"average precision {np.diff(recall, prepend=0) @ precision:.3f}")
        kept = along(recall, precision)
        x, y = np.append(0, recall[kept]), np.append(precision[0], precision[kept])
        ax.plot(x, y, color=colour, drawstyle="steps-pre", label=name)
        again = _resampled(metrics.roc_curve(*scores), outcome, subject.counts)
        heights = [_precision_at(_GRID[1:], tp, fp) for tp, fp in again]
        _band(ax, _GRID[1:], heights, colour)
        ax.axhline(precision[-1], **style.GUIDE)
    _unit_square(ax)
    style.legend(ax)
    style.finish(ax, subject.titled("Precision and recall"), "Recall (sensitivity)", "Precision")


def _band(ax: Axes, x: Floats, heights: list[Floats], colour: str) -> None:
    lower, upper = np.quantile(heights, [0.025, 0.975], axis=0)
    style.band(ax, x, lower, upper, colour)


def _precision_at(recall: Floats, tp: Floats, fp: Floats) -> Floats:
    first = np.searchsorted(tp, recall * tp[-1])
    return tp[first] / (tp[first] + fp[first])


def _resampled(
    curve: pd.DataFrame, outcome: Outcome, counts: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """Draw cumulative true and false positives, by a Bayesian bootstrap of the ROC curve."""
    fpr, tpr = curve["fpr"].to_numpy(), curve["tpr"].to_numpy()
    kept, rng = along(fpr, tpr), np.random.default_rng(0)
    sizes = [
        np.diff(rate[kept], prepend=0) * max(counts @ share, 1)
        for rate, share in ((tpr, outcome.y), (fpr, 1 - outcome.y))
    ]
    tp, fp = (rng.gamma(size, size=(_RESAMPLES, len(kept))).cumsum(axis=1) for size in sizes)
    return zip(tp, fp, strict=True)


def _named(outcome: Outcome, score: str) -> str:
    return f"{outcome.name}: {score}" if outcome.name else score[0].upper() + score[1:]


def _unit_square(ax: Axes) -> None:
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))
    style.percent_ticks(ax.xaxis)
    style.percent_ticks(ax.yaxis)
