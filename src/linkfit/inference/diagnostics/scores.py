"""A model's usual scores on any rows, and its responses against its predictions by group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from linkfit import metrics
from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError
from linkfit.frames import Factor, Frame
from linkfit.inference.predictions.observed import Observed, observed
from linkfit.inference.predictions.outcomes import sum_precisions
from linkfit.likelihoods.likelihood import is_class
from linkfit.metrics.groups import TIED, equal_bins, midranks, tally
from linkfit.models.fitted import Fitted
from linkfit.threads import numerics

MOST_VALUES = 30  # a numeric column with more is grouped into bins
_BINS = 10


def score(fitted: Fitted, data: Any, arrays: Mapping[str, Any]) -> pd.Series:
    rows = observed(fitted, data, arrays)
    return pd.Series({**scores(fitted, rows), "nobs": rows.freq.sum()}, name="score")


def scores(fitted: Fitted, rows: Observed) -> dict[str, float]:
    """Score the predictions by weighted means. A score that these rows do not define is NaN."""
    with numerics():
        if fitted.model.has_classes:
            return _of_classes(rows, ranked=fitted.model.is_ordered)
        return _of_events(rows) if fitted.model.is_binomial else _of_amounts(fitted, rows)


def _mean(rows: Observed, values: Floats) -> float:
    return float(values @ rows.weights / rows.weights.sum())


def _of_events(rows: Observed) -> dict[str, float]:
    """Score each trial as a row. Shares need not be whole here, unlike in `metrics`."""
    y, p = rows.y, rows.mean[0]
    _, events, others = tally(p, rows.weights * y, rows.weights * (1 - y), rtol=TIED)
    return {
        "auc": float(midranks(others) @ events / events.sum()),
        "brier": _mean(rows, y * (1 - p) ** 2 + (1 - y) * p**2),
        "log_loss": abs(_mean(rows, special.xlogy(y, p) + special.xlog1py(1 - y, -p))),
    }


def _of_classes(rows: Observed, ranked: bool) -> dict[str, float]:
    p, seen = rows.mean, is_class(len(rows.mean), rows.y)
    found = {
        "accuracy": _mean(rows, 1.0 * (p.argmax(axis=0) == rows.y)),
        "brier": _mean(rows, ((seen - p) ** 2).sum(axis=0)),
        "log_loss": abs(_mean(rows, np.log((p * seen).sum(axis=0)))),
    }
    if ranked:
        found["rps"] = _mean(rows, (np.cumsum(seen - p, axis=0)[:-1] ** 2).mean(axis=0))
        found["concordance"] = _concordance(np.arange(len(p)) @ p, seen * rows.weights)
    return found


def _concordance(ranking: Floats, by_class: Floats) -> float:
    """Return the AUC over all pairs of rows from different classes."""
    classes = np.array(tally(ranking, *by_class, rtol=TIED)[1:])
    lower, higher = np.cumsum(classes, axis=0)[:-1], classes[1:]
    beaten = np.cumsum(lower, axis=1) - lower / 2
    return float((beaten * higher).sum() / (lower.sum(axis=1) @ higher.sum(axis=1)))


def _of_amounts(fitted: Fitted, rows: Observed) -> dict[str, float]:
    y, mean = rows.y, rows.mean[0]
    squares = _mean(rows, (y - mean) ** 2)
    found = {"rmse": squares**0.5, "mae": _mean(rows, np.abs(y - mean))}
    if fitted.glm is None:
        found["log_loss"] = 0.0 - _mean(rows, _log_density(fitted, rows))
    elif fitted.model.is_gaussian:
        found["r2"] = float(1 - np.divide(squares, _mean(rows, (y - _mean(rows, y)) ** 2)))
    else:
        found |= _deviances(fitted, rows)
    if fitted.model.support.low >= 0:
        found["actual_expected"] = float(np.divide(_mean(rows, y), _mean(rows, mean)))
        found["gini"] = _gini(rows)
    return found


def _log_density(fitted: Fitted, rows: Observed) -> Floats:
    """A row of a new group has the density averaged over that group's effects."""
    y, distribution, averaged = rows.y, fitted.model.distribution, rows.averaged
    if averaged is None:
        return distribution(rows.eta).log_density(y)
    eta = rows.eta[: averaged.predictors]
    # A response tells its predictor to about one over the root of its count, or of the curvature.
    curvature = averaged.model.derivatives(y, eta, "expected").curvature[0, 0]
    spacing = 0.5 / np.sqrt(1 + max(y.max(), np.nanmax(curvature, initial=0)))
    found = averaged.average(lambda at: np.exp(distribution(at).log_density(y)), rows.eta, spacing)
    return np.where(found > 0, np.log(found), distribution(eta).log_density(y))  # It can underflow.


def _deviances(fitted: Fitted, rows: Observed) -> dict[str, float]:
    """Score by deviance, against a null model of one mean or one rate for these very rows."""
    assert fitted.glm is not None
    y, deviance = rows.y, fitted.glm.family.unit_deviance
    size = np.ones(len(y)) if rows.exposure is None else rows.exposure
    precision = sum_precisions(fitted, size) if fitted.encoding.summed else 1.0

    def weighted(mean: Floats) -> Floats:
        return precision * np.where(y == mean, 0, np.where(mean == 0, np.inf, deviance(y, mean)))

    own, null = (
        _mean(rows, weighted(mean))
        for mean in (rows.mean[0], size * _mean(rows, y) / _mean(rows, size))
    )
    return {"mean_deviance": own, "deviance_explained": float(1 - np.divide(own, null))}


def _gini(rows: Observed) -> float:
    try:
        return metrics.gini(rows.y, rows.mean[0], weights=rows.weights, exposure=rows.exposure)
    except DataError:  # the responses have no ranking to get right
        return np.nan


def actual_expected(fitted: Fitted, data: Any, by: Any, arrays: Mapping[str, Any]) -> pd.DataFrame:
    rows = observed(fitted, data, arrays)
    codes, index = groups_of(rows, by)

    def total(values: Floats) -> Floats:
        return np.bincount(codes, values, len(index)).astype(float)

    sizes = {"rows": total(rows.freq).round().astype(int)}
    if (rows.weights != rows.freq).any():
        sizes["weight"] = total(rows.weights)
    if rows.exposure is not None:
        sizes["exposure"] = total(rows.exposure * rows.weights)
    seen = is_class(len(rows.mean), rows.y) if fitted.model.has_classes else rows.y[None]
    actual, expected = (np.array([total(v * rows.weights) for v in m]) for m in (seen, rows.mean))
    table = pd.DataFrame(sizes, index)
    if fitted.model.has_classes:
        table = table.iloc[np.repeat(np.arange(len(index)), len(seen))]
        labels = pd.Index(fitted.response.classes * len(index), name=fitted.response.name)
        table = table.set_index(labels, append=True)
    with numerics():
        ratio = actual / expected
    return table.assign(actual=actual.T.ravel(), expected=expected.T.ravel(), ratio=ratio.T.ravel())


def groups_of(rows: Observed, by: Any) -> tuple[Ints, pd.Index]:
    """Return each row's group, and a label for each group that has rows."""
    if by is None:
        return np.zeros(len(rows.y), int), pd.Index(["all"])
    frame, names = rows.frame, [by] if isinstance(by, str) else by
    listed = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if not (listed and names and (len(names) != frame.n or names[0] in frame)):
        frame, names = frame.assign({"by": by}), ["by"]
    found = [_levels(frame.take(rows.rows), name) for name in names]
    codes = found[0][0]
    for more, labels in found[1:]:
        codes = np.unique(codes, return_inverse=True)[1] * len(labels) + more
    _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
    columns = [labels[own[first]] for own, labels in found]
    index = pd.MultiIndex.from_arrays(columns, names=names)
    return codes, index if len(names) > 1 else index.get_level_values(0)


def _levels(frame: Frame, name: str) -> tuple[Ints, Any]:
    """Code a column as a factor or in bins. The last label is for missing values."""
    if not isinstance(column := frame.column(name), Factor):
        known = ~np.isnan(column)
        values, counts = np.unique(column[known], return_counts=True)
        if len(values) > MOST_VALUES:
            starts = equal_bins(counts.astype(float), _BINS)
            ends = values[np.append(starts[1:], len(values)) - 1]
            names = tuple(map(_span, values[starts], ends))
            column = Factor(np.where(known, np.searchsorted(ends, column), -1), names)
    factor = column if isinstance(column, Factor) else frame.factor(name)
    labels = np.array([*factor.levels, "(missing)"], object)
    return factor.codes.astype(np.intp) % len(labels), labels


def _span(low: float, high: float) -> str:
    return f"{low:.10g}" if low == high else f"{low:.10g} to {high:.10g}"
