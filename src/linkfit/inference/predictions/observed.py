"""Responses beside their predictions, for the training rows or for others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import DataError, listing
from linkfit.frames import Column, Frame
from linkfit.frames.frame import union
from linkfit.inference.predictions.predict import encoded, over_new_groups, with_offsets
from linkfit.likelihoods.averaged import Averaged
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.models.encoding import array_column, refuse_rows
from linkfit.models.fitted import Fitted
from linkfit.solve.dataset import Dataset, RowBlock
from linkfit.solve.estimate import Estimate
from linkfit.solve.weights import copies, row_exposure, row_weights
from linkfit.threads import numerics

_WEIGHTS = ("weights", "freq", "sampling_weights")


@dataclass(frozen=True)
class Observed:
    """The usable rows of a frame: complete, and of nonzero weight."""

    frame: Frame
    rows: Ints  # their positions in the frame
    y: Floats  # a class's number, a share of the trials, or the response itself
    weights: Floats  # all that multiplies a row, `freq` and trials included
    freq: Floats
    exposure: Floats | None  # without the keyword, exp(offset) under a log link
    eta: Floats  # (predictor, row), in the limit
    mean: Floats  # (output, row): one output, or a probability per class
    averaged: Averaged | None = None  # It is there if some groups are new, with loadings in `eta`.


def observed(fitted: Fitted, data: Any = None, arrays: Mapping[str, Any] | None = None) -> Observed:
    """Predict `data` or the training rows. `arrays` may give the per-row keywords for `data`."""
    given = {key: value for key, value in (arrays or {}).items() if value is not None}
    training = fitted.rows_for("Scoring without data") if data is None else None
    used: Mask | None
    predicting = fitted
    if training is None:
        frame = _with_weights(fitted, with_offsets(fitted, Frame.of(data), given), given)
        predicting, used, rows = _usable(fitted, frame)
    elif given:
        raise DataError(f"{next(iter(given))}= goes with other rows, so pass data= too.")
    elif fitted.whitened:
        frame = training.frame
        _, used, rows = _usable(fitted, frame, None if training.used is None else ~training.used)
    else:
        frame, used, rows = training.frame, training.used, training.problem.rows
    with numerics():
        columns = rows.collect(partial(_columns, predicting.estimate, predicting.likelihood))
        (y, weights, freq, offset), eta = columns[:4], columns[4:]
        mean = predicting.likelihood.mean(eta)
    positions = np.arange(frame.n) if used is None else np.flatnonzero(used)
    undetermined = np.zeros(frame.n, bool)
    undetermined[positions] = np.isnan(mean).any(axis=0)
    refuse_rows(frame, undetermined, None, "The fit gives no prediction", "See predict() for why.")
    exposure = exposure_of(fitted, frame, used, offset)
    return Observed(frame, positions, y, weights, freq, exposure, eta, mean, predicting.averaged)


def exposure_of(
    fitted: Fitted, frame: Frame, used: Mask | None, offset: Floats | None
) -> Floats | None:
    """Return the used rows' `exposure=` or, under a log link, the exponential of their `offset`."""
    rows = slice(None) if used is None else used
    if fitted.encoding.exposure is not None:
        return frame.numbers(fitted.encoding.exposure)[rows]
    if not fitted.model.has_log_link:
        return None
    if fitted.random is not None:  # The rows' offsets have the modes too, which are no exposure.
        own = fitted.encoding.encode(frame, used=used).offsets[0]
        offset = None if own is None else own[rows]
    return np.exp(offset) if offset is not None and offset.any() else None


def _columns(estimate: Estimate, likelihood: Likelihood, block: RowBlock) -> Floats:
    offset = np.zeros(len(block.y)) if block.offsets[0] is None else block.offsets[0]
    eta, units = estimate.eta(likelihood, block), row_exposure(block)
    if block.exposure is not None:
        eta = eta + np.log(units)
    return np.vstack([block.y * units, row_weights(block) / units, copies(block), offset, eta])


def _with_weights(fitted: Fitted, frame: Frame, given: Mapping[str, Any]) -> Frame:
    """Add the weights to the frame, under their keywords' names."""
    for keyword in _WEIGHTS:
        name = getattr(fitted.encoding, keyword)
        if (values := given.get(keyword, name)) is None:
            continue
        if keyword not in given and name not in frame:
            raise DataError(
                f"The fit has {keyword}, but these rows have no column '{name}'. Pass {keyword}= "
                f"with a column's name or an array, or {keyword}=1 to count all rows alike."
            )
        column = frame.column(values) if isinstance(values, str) else values
        frame = frame.assign({array_column(keyword): column})
    return frame


def _usable(
    fitted: Fitted, frame: Frame, left_out: Mask | None = None
) -> tuple[Fitted, Mask, Dataset]:
    """Return the usable rows, after the fit that predicts them: it averages over new groups."""
    formula = fitted.encoding.formula
    columns = {k: frame.numbers(array_column(k)) for k in _WEIGHTS if array_column(k) in frame}
    missing = union([formula.missing(frame, left_out), *map(np.isnan, columns.values())])
    used = np.ones(frame.n, bool) if missing is None else ~missing
    weights = np.ones(frame.n)
    for keyword, values in columns.items():
        bad = (values < 0) | np.isinf(values)
        refuse_rows(frame, bad, used, f"{keyword} is negative or infinite")
        weights = weights * values
    used &= weights > 0
    y, trials = _coded(fitted, frame, formula.response(frame, used), used)
    used &= trials > 0
    fitted, found = over_new_groups(fitted, encoded(fitted, frame, "average", used))
    if found.missing is not None:
        used &= ~found.missing
    if not used.any():
        raise DataError("No usable rows: each has a missing value or no weight. Check the data.")
    table = replace(found.table, y=y, weights=weights * trials, freq=columns.get("freq"))
    return fitted, used, table if used.all() else table.take(np.flatnonzero(used))


def _coded(
    fitted: Fitted, frame: Frame, sides: tuple[Column, ...], used: Mask
) -> tuple[Floats, Floats]:
    """Return the response as the fit coded it, and each row's trials."""
    name, classes = fitted.response.name, fitted.response.classes
    y, trials = fitted.response.code(sides, frame.row_label)
    if classes:
        what = f"'{name}' is none of the fit's classes ({listing(classes, 10)})"
        refuse_rows(frame, y < 0, used, what)
    elif trials is not None:
        negative = (trials < 0) | (y < 0) | (y > 1)
        refuse_rows(frame, negative, used, f"'{name}' has a negative count")
    support = fitted.model.support
    refuse_rows(frame, ~support.contains(y), used, f"'{name}' is not {support}")
    return y, np.ones(frame.n) if trials is None else trials
