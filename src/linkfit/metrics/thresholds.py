"""Decisions from scores: a row is called an event when `p >= threshold`."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from linkfit.docstrings import documented
from linkfit.errors import DataError
from linkfit.metrics.columns import read_setting
from linkfit.metrics.ranking import roc_curve
from linkfit.metrics.samples import read_classified, require_both_classes


@dataclass(frozen=True)
class Confusion:
    """The counts of right and wrong calls that `confusion` returns, and the rates that follow.

    Attributes
    ----------
    threshold : float
        The score from which a row is called an event.
    tp, fp, fn, tn : float
        The weighted counts of true and false positives and negatives.
    sensitivity, specificity : float
        The shares of events, and of non-events, that are called rightly.
    prevalence, precision, npv, accuracy, f1 : float
        A population's share of events, and the rates to expect in that population.

    Examples
    --------
    >>> import linkfit as lf
    >>> calls = lf.metrics.confusion([0, 0, 1, 1], [0.1, 0.6, 0.7, 0.9])
    >>> calls.sensitivity, calls.specificity
    (1.0, 0.5)
    """

    threshold: float
    tp: float
    fp: float
    fn: float
    tn: float
    prevalence: float
    sensitivity: float
    specificity: float
    precision: float
    npv: float
    accuracy: float
    f1: float

    def table(self) -> pd.DataFrame:
        """Tabulate the counts.

        Returns
        -------
        DataFrame
            A row per true class, and a column per call.

        Examples
        --------
        >>> import linkfit as lf
        >>> lf.metrics.confusion([0, 0, 1, 1], [0.1, 0.6, 0.7, 0.9]).table()
        called     event  non-event
        observed
        event        2.0        0.0
        non-event    1.0        1.0
        """
        classes = ["event", "non-event"]
        return pd.DataFrame(
            [[self.tp, self.fn], [self.fp, self.tn]],
            index=pd.Index(classes, name="observed"),
            columns=pd.Index(classes, name="called"),
        )

    def __str__(self) -> str:
        counts = self.table().to_string(float_format="{:,.10g}".format)
        names = ("prevalence", "sensitivity", "specificity", "precision", "npv", "accuracy", "f1")
        rates = "\n".join(f"{name:<12} {getattr(self, name):.4g}" for name in names)
        return f"Called an event where p >= {self.threshold:.6g}\n\n{counts}\n\n{rates}"


@documented
def confusion(
    y: Any,
    p: Any,
    threshold: float | None = None,
    prevalence: float | None = None,
    *,
    weights: Any = None,
    event: object = None,
) -> Confusion:
    """Count right and wrong calls, where `p >= threshold` is called an event.

    Parameters
    ----------
    {outcomes}
    {scores}
    threshold : float, optional
        Without it, `p` must be probabilities and is cut at 0.5.
    prevalence : float, optional
        The share of events where the rule will be used, by default the share in these rows.
    {row_weights}
    {event}

    Returns
    -------
    Confusion
        The counts, and the rates that follow from them.

    Examples
    --------
    >>> import linkfit as lf
    >>> lf.metrics.confusion([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], threshold=0.3).accuracy
    0.75
    """
    cut = 0.5 if threshold is None else threshold
    if not isinstance(cut, Real) or math.isnan(cut):
        raise DataError(f"threshold must be one number; got {cut!r:.40}.")
    sample = read_classified(y, p, weights, event, probabilities=threshold is None)
    scores, events, others = require_both_classes(sample)
    called = scores >= float(cut)
    tp, fn = float(events[called].sum()), float(events[~called].sum())
    fp, tn = float(others[called].sum()), float(others[~called].sum())
    return _with_rates(float(cut), tp, fp, fn, tn, prevalence)


def _with_rates(
    threshold: float, tp: float, fp: float, fn: float, tn: float, prevalence: float | None
) -> Confusion:
    events, others = tp + fn, fp + tn
    if prevalence is None:
        prevalence, per_event, per_other = events / (events + others), 1.0, 1.0
    else:
        prevalence = read_setting("prevalence", prevalence, 0, 1)
        per_event, per_other = prevalence / events, (1 - prevalence) / others
    hits, misses, alarms, passes = tp * per_event, fn * per_event, fp * per_other, tn * per_other
    return Confusion(
        *(threshold, tp, fp, fn, tn, prevalence),
        sensitivity=tp / events,
        specificity=tn / others,
        precision=_share(hits, alarms),
        npv=_share(passes, misses),
        accuracy=_share(hits + passes, misses + alarms),
        f1=_share(2 * hits, misses + alarms),
    )


def _share(right: float, wrong: float) -> float:
    return right / (right + wrong) if right + wrong else math.nan


@documented
def best_threshold(
    y: Any,
    p: Any,
    cost: float = 1,
    *,
    prevalence: float = 0.5,
    weights: Any = None,
    event: object = None,
) -> float:
    """Find the threshold of least expected loss, which by default maximises Youden's index.

    Parameters
    ----------
    {outcomes}
    {scores}
    cost : float
        The cost of a miss over that of a false alarm.
    prevalence : float
        The share of events where the rule will be used. At 0.5 the threshold maximises
        `cost * sensitivity + specificity`.
    {row_weights}
    {event}

    Returns
    -------
    float
        A threshold midway between two scores, and the highest of those that do equally well.

    Examples
    --------
    >>> import linkfit as lf
    >>> lf.metrics.best_threshold([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], cost=3)
    0.25
    """
    share = read_setting("prevalence", prevalence, 0, 1)
    per_miss = read_setting("cost", cost, 0, math.inf) * share
    curve = roc_curve(y, p, weights, event=event)
    loss = (per_miss * (1 - curve["tpr"]) + (1 - share) * curve["fpr"]).to_numpy()
    # Equal losses can differ by rounding, which must not pick the winner.
    best = int(np.argmax(loss <= loss.min() + 1e-12 * min(per_miss, 1 - share)))
    cuts = curve["threshold"].to_numpy()
    if best in (0, len(cuts) - 1):
        return float(cuts[best])
    middle = (cuts[best] + cuts[best + 1]) / 2
    return float(middle if middle > cuts[best + 1] else cuts[best])
