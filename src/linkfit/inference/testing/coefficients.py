"""The coefficient table, and the base levels and counts that make it a table of relativities."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints
from linkfit.choices import IntervalMethod
from linkfit.errors import DataError, require_choice, warn
from linkfit.inference import model_matrix
from linkfit.inference.predictions.observed import exposure_of
from linkfit.inference.term_levels import coefficients_of
from linkfit.inference.testing.hypotheses import require_ratios
from linkfit.inference.testing.profile import profiles
from linkfit.models.encoding import ModelTerm
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.solve.dataset import InMemoryData
from linkfit.threads import numerics
from linkfit.uncertainty.results import exponentiated

MOST_CELLS = 2**28  # This limits a covariance matrix that is built whole.
COUNTS = ["rows", "events", "exposure"]


def table(
    fitted: Fitted,
    level: float = 0.95,
    exp: bool = False,
    ci: str = "wald",
    reference: bool = False,
) -> pd.DataFrame:
    require_choice("ci", ci, IntervalMethod)
    if exp:
        require_ratios(fitted)
    found = fitted.uncertainty.coefficient_table(fitted.estimate, fitted.se, level, fitted.index)
    if ci == "profile":
        p, lower, upper = profiles(fitted.require("ci='profile'"), level)
        found = found.assign(p=p, lower=lower, upper=upper)
    found = exponentiated(found) if exp else found
    if reference:
        return _with_references(fitted, found, float(exp))
    return found if fitted.smooths is None else found.take(fitted.shown)


def vcov(fitted: Fitted) -> pd.DataFrame:
    """Return the covariance of the raw coefficients, with NaN for those that have no error."""
    count = len(fitted.coef)
    if count**2 > MOST_CELLS:
        raise DataError(
            f"The covariance matrix of {count:,} coefficients would take {count**2 * 8e-9:.1f} GB. "
            "Use se, test() or estimate(), which do without it."
        )
    matrix = fitted.covariance.to_raw(fitted.estimate.centring).leading(count).dense()
    unknown = np.isnan(fitted.se)
    matrix[unknown], matrix[:, unknown] = np.nan, np.nan
    found = pd.DataFrame(matrix, fitted.index, fitted.index)
    return found if fitted.smooths is None else found.take(fitted.shown).take(fitted.shown, axis=1)


def _with_references(fitted: Fitted, found: pd.DataFrame, neutral: float) -> pd.DataFrame:
    known = coefficients_of(fitted)
    cells = np.hstack([found.to_numpy(), np.full((len(found), len(COUNTS)), np.nan)])
    counts = slice(found.shape[1], None)
    places, keys, bases, rows = [], [], [], []
    if fitted.training is None:
        warn("A saved model holds no rows, so the levels' counts are NaN. Fit again for them.")
    tallies: dict[tuple[int, Any], tuple[Floats, Floats]] = {}
    for term, own, columns in _factor_blocks(fitted):
        first, encoder = known[columns[0]], fitted.encoding.encoders[term.part]
        group, base = first.group, np.full(cells.shape[1], np.nan)
        if fitted.training is not None:
            if (term.part, group) not in tallies:
                visit = partial(_tally, fitted.without_rows, term.part, group)
                tallies[term.part, group] = fitted.rows_for("reference=True").fold(visit)
            by_column, total = tallies[term.part, group]
            cells[columns, counts] = by_column[own]
            base[counts] = np.maximum(total - by_column[own].sum(axis=0), 0)
        if (factor := first.parts[0]).base is not None:
            name = f"{first.cut and first.cut + ':'}{term.label}[T.{factor.base}]"
            base[0] = neutral
            places.append(columns[0] + encoder.learned.codings[factor.expr].base_position - 0.5)
            keys.append(name if fitted.labels.groups is None else (group, name))
            bases.append(base)
            rows.append(first._replace(parts=(factor._replace(level=factor.base),)))
    order = np.argsort([*places, *range(len(found))], kind="stable")
    order = order[(order < len(places)) | np.isin(order - len(places), fitted.shown)]
    labels, rows = [*keys, *found.index], [*rows, *known]
    index = pd.Index([labels[k] for k in order], dtype=object)
    found = pd.DataFrame(np.vstack([*bases, cells])[order], index, [*found.columns, *COUNTS])
    found.insert(
        0, "term", [":".join(filter(None, [rows[k].cut, rows[k].term_name])) for k in order]
    )
    found.insert(1, "level", [rows[k].level for k in order])
    return found.assign(**{name: _whole(found[name]) for name in COUNTS})


def _whole(counts: pd.Series) -> pd.Series:
    """Turn counts into integers, if they are whole but for rounding."""
    known = counts.dropna()
    whole = len(known) and known.max() < 2**53 and np.allclose(known, known.round(), 1e-12, 0)
    return counts.round().astype("Int64") if whole else counts


def _factor_blocks(fitted: Fitted) -> Iterator[tuple[ModelTerm, range, Ints]]:
    """Yield main effects with a column per level, their encoder's columns and a predictor's."""
    encoders = fitted.encoding.encoders
    spans = [{term.label: term.columns for term in encoder.terms} for encoder in encoders]
    for term in fitted.encoding.terms:
        encoder, own = encoders[term.part], spans[term.part][term.label]
        if term.label not in encoder.levels:
            continue
        every_level = len(own) == len(encoder.levels[term.label])
        if every_level or encoder.contrasts[term.label] == "treatment":
            for columns in term.columns.reshape(-1, len(own)):
                yield term, own, columns


def _tally(fitted: Fitted, part: int, group: Any, training: Training) -> tuple[Floats, Floats]:
    """Sum the rows, events and exposure over each of a part's columns, and in all."""
    rows, design = training.data, model_matrix.design_of(fitted, training, part)
    with numerics():
        repeats = np.ones(rows.n) if rows.freq is None else rows.freq
        sizes = repeats if rows.trials is None else repeats * rows.trials
        # Survey weights are left out, as for `rows`.
        if not fitted.sampling and rows.weights is not None:
            sizes = rows.weights if rows.exposure is None else rows.weights / rows.exposure
        own = exposure_of(fitted, training.frame, training.used, rows.offsets[0])
        exposure = sizes if own is None else own * sizes
        values = np.array([repeats, _events(fitted, rows, group, sizes), exposure])
        columns = InMemoryData((design,), rows.y, (None,), threads=rows.threads)
        by_column = columns.sum(lambda block: block.rmatmul(values[None, :, block.rows]))
    return by_column, values.sum(axis=1)


def _events(fitted: Fitted, rows: InMemoryData, group: Any, weights: Floats) -> Floats:
    """Return each row's successes, its count, or its weight if it is of the class."""
    if fitted.model.outcome == "class":
        return weights * (rows.y == fitted.response.classes.index(group))
    counted = fitted.model.has_counts or fitted.model.is_binomial
    return weights * rows.y if counted else np.full(rows.n, np.nan)
