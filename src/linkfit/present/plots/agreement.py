"""What was observed against what was predicted: calibration, lift and the rootogram."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from linkfit import metrics
from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.present.plots import actual_expected, style
from linkfit.present.plots.reduce import BinnedMeans, binned, bins_for, grouped
from linkfit.present.plots.subject import Subject, mean_name

_MOST_BARS = 40
_MOST_DISTRIBUTIONS = 20_000


def calibration(subject: Subject, ax: Axes, variable: str | None = None) -> None:
    if variable is not None:
        actual_expected.by_variable(subject, ax, variable)
        return
    seen, classifier = subject.seen, subject.fitted.model.is_classifier
    outcomes = subject.outcomes
    for k, outcome in enumerate(outcomes):
        if classifier and not subject.fitted.model.estimates_dispersion:
            y, p, weights = outcome.as_trials(subject.counts)
            table = metrics.calibration(y, p, bins_for(weights.sum()), weights=weights)
            means = BinnedMeans(*table[["predicted", "observed", "lower", "upper"]].to_numpy().T)
        else:
            means = binned(outcome.p, outcome.y, seen.weights, seen.freq)
        dots(ax, means, k, outcome.name)
    low = min(ax.get_xlim()[0], ax.get_ylim()[0])
    high = max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot([low, high], [low, high], **style.GUIDE)
    ax.set(xlim=(low, high), ylim=(low, high))
    if classifier:
        style.percent_ticks(ax.xaxis)
        style.percent_ticks(ax.yaxis)
    if outcomes[0].name:
        style.legend(ax)
    title, predicted = subject.titled("Calibration"), f"Predicted {mean_name(subject.fitted)}"
    style.finish(ax, title, predicted, "Observed share" if classifier else "Observed mean")


def dots(ax: Axes, means: BinnedMeans, series: int = 0, name: str = "") -> None:
    colour, marker = style.COLOURS[series], style.MARKERS[series]
    ax.vlines(means.x, means.lower, means.upper, color=colour, linewidth=1.3, alpha=0.5)
    ax.plot(means.x, means.y, marker, color=colour, markersize=4.5, label=name or None)


def lift(subject: Subject, ax: Axes) -> None:
    seen, fitted = subject.seen, subject.fitted
    y, p, exposure = seen.y, seen.mean[0], subject.exposure
    if y.min() < 0 or not y.any():
        raise DataError(
            f"A lift chart needs counts, amounts or events, but '{fitted.response.name}' is "
            f"{'negative in some rows' if y.any() else 'always 0'}. Use plot('calibration')."
        )
    table = metrics.lift(y, p, weights=seen.weights, exposure=exposure)
    size = np.ones(len(y)) if exposure is None else exposure
    means = grouped(table["min"].to_numpy(), p / size, y / size, seen.weights * size, seen.freq)
    places = table.index.to_numpy()
    ax.plot(places, table["predicted"], color=style.RED, marker=".", label="Predicted")
    limits = np.maximum(means.lower, 0), means.upper
    dots(ax, BinnedMeans(places, table["observed"].to_numpy(), *limits), name="Observed")
    ax.axhline(np.average(table["observed"], weights=table["exposure"]), **style.GUIDE)
    ax.set_xticks(places)
    if fitted.model.is_classifier:
        style.percent_ticks(ax.yaxis)
    style.legend(ax, "upper left")
    style.finish(ax, "Lift", "Groups, by rising prediction", subject.observed_name)


def rootogram(subject: Subject, ax: Axes) -> None:
    if subject.seen.averaged is not None:
        raise DataError(
            "A rootogram needs each group's own effects, and data= has groups that the fit did not "
            "see. Leave those out, or use plot('calibration')."
        )
    y, counts = subject.seen.y, subject.counts
    starts = _bar_starts(y, counts)
    found = np.bincount(np.searchsorted(starts[1:], y, side="right"), counts, len(starts))
    eta, weights = _merged(subject.seen.eta, counts)
    distribution = subject.fitted.model.distribution(eta)
    beyond = [weights @ distribution.sf(start - 1) for start in starts[1:]]
    expected = np.sqrt(np.abs(np.diff([weights.sum(), *beyond, 0])))
    step = starts[-1] - starts[-2]
    middles, heights = starts + (step - 1) / 2, np.sqrt(found)
    apart = int(starts[1] - starts[0] < step)  # The zeros' bar stands clear of the wider ones.
    middles[:apart] = -1.5 * step
    ax.axhspan(-1, 1, color=style.GREY, alpha=0.16, linewidth=0)  # a root count's sd is 1/2
    ax.bar(middles, heights, 0.82 * step, expected - heights, color=style.BLUE, alpha=0.55)
    ax.plot(middles[apart:], expected[apart:], color=style.RED, marker=".", label="Expected")
    ax.plot(middles[:apart], expected[:apart], ".", color=style.RED)
    ax.plot([], [], "s", color=style.BLUE, alpha=0.55, label="Observed")
    ax.axhline(0, color=style.GREY, linewidth=0.9)
    ax.use_sticky_edges = False
    ax.autoscale_view()
    ax.xaxis.set_major_locator(locator := MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
    if apart:
        ticks = [tick for tick in locator.tick_values(0, middles[-1]) if 0 < tick <= middles[-1]]
        ax.set_xticks([middles[0], *ticks], ["0", *(f"{tick:.0f}" for tick in ticks)])
    style.legend(ax)
    room, last = (16, f"bars of {step:,.0f}; last") if step > 1 else (28, "last bar")
    name = f"{style.label(subject.fitted.response.name, room)} ({last}: {starts[-1]:,.0f} or more)"
    style.finish(ax, "Rootogram", name, "Square root of the frequency")


def _bar_starts(y: Floats, counts: Floats) -> Floats:
    """Lay bars over nearly all the counts. Zero has its own, and the outer two hold the tails."""
    top = max(np.quantile(y, 0.995, weights=counts, method="inverted_cdf") + 1, 3)
    bottom = np.floor(y.min()) if y.min() > top / 2 else 0.0
    step = np.ceil((top - bottom + 1) / _MOST_BARS)
    return np.arange(bottom, top + 1, step) if bottom else np.append(0, np.arange(1, top + 1, step))


def _merged(eta: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Bin many rows by their linear predictors, to 0.01, and return the means and weights."""
    if len(counts) <= _MOST_DISTRIBUTIONS:
        return eta, counts
    eta = np.clip(eta, -700, 700)
    sums = pd.DataFrame((np.vstack([eta, np.ones(len(counts))]) * counts).T)
    *totals, weights = sums.groupby(list(np.round(eta * 100).astype(int))).sum().to_numpy().T
    return np.array(totals) / weights, weights
