"""Findings about the rows and columns that the model was given."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import listing
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.models.fitted import Finding, Fitted
from linkfit.models.training import Training
from linkfit.solve.dataset import RowBlock
from linkfit.solve.estimate import Estimate

MANY_DROPPED = 0.1
TOTALS_APART = 0.05
LEAST_ROWS = 10  # Fewer rows often have distinct values by chance.
LEVELS_PER_ROW = 0.9
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|idx|index|key|no|nr|row(names?|id)?|unnamed: ?\d+)$)|[a-z]I[Dd]$"
)
_TIME = re.compile(r"(?i)^t$|time|trend|date|day|week|month|quarter|year|period|age")


def dropped_rows(fitted: Fitted) -> Iterator[Finding]:
    dropped = fitted.statistics.n_missing
    if dropped > MANY_DROPPED * (total := dropped + fitted.statistics.rows):
        worst = sorted(fitted.missing.items(), key=lambda pair: -pair[1])
        counts = ", ".join(f"'{name}' {count:,}" for name, count in worst[:8])
        counts += f" and {len(worst) - 8:,} more columns" * (len(worst) > 8)
        yield Finding(
            "dropped_rows",
            f"{dropped:,} of {total:,.0f} rows ({dropped / total:.0%}) were left out for a missing "
            f"value{counts and f' ({counts})'}. If they differ from the rest, the fit is biased.",
            "Compare the two sets of rows, leave out a sparse column, or impute the values.",
        )


def identifiers(fitted: Fitted) -> Iterator[Finding]:
    """Find predictors that have another value in every row, and look like labels of the rows."""
    training, found = fitted.training, []
    assert training is not None
    if (n := training.problem.rows.n) < LEAST_ROWS:
        return
    numbers: dict[str, None] = {}
    for encoder in fitted.encoding.encoders:
        found += [
            name for name, levels in encoder.levels.items() if len(levels) > LEVELS_PER_ROW * n
        ]
        numbers |= {name: None for name, kind in encoder.variables.items() if kind == "number"}
    read = {name for term in fitted.encoding.terms for name in term.variables}
    names = [name for name in numbers if name in read]
    ranges = training.fold(partial(_ranges_if_distinct, names), lambda a, b: np.maximum(a, b))
    for name, (minus_low, high) in zip(names, ranges.tolist(), strict=True):
        consecutive = n <= (span := high + minus_low + 1) <= training.frame.n
        counts_rows = consecutive and n >= 3 * LEAST_ROWS and not _TIME.search(name)
        if counts_rows or (span >= n and _IDENTIFIER.search(name)):
            found.append(name)
    if found:
        yield Finding(
            "identifier",
            f"{listing(dict.fromkeys(found))} has another value in every row, or nearly so, and "
            "looks like a row identifier. As a predictor it fits noise, or the order of the file.",
            "Leave it out, as in 'y ~ . - id', unless it stands for time.",
        )


def _ranges_if_distinct(names: Sequence[str], piece: Training) -> Floats:
    """Return minus the least value and the greatest, of each column of distinct whole numbers."""
    ranges = np.full((len(names), 2), np.nan)
    for own, name in zip(ranges, names, strict=True):
        values = piece.kept(piece.frame.numbers(name))
        if all(_distinct_and_whole(some) for some in (values[:64], values)):
            own[:] = -values.min(), values.max()
    return ranges


def _distinct_and_whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all()) and len(np.unique(values)) == len(values)


def totals(fitted: Fitted) -> Iterator[Finding]:
    """Compare the response's total with that of its predictions. A canonical link equates them."""
    model, training = fitted.model, fitted.training
    assert training is not None
    if fitted.random is not None:  # Shrunken modes miss the total even where the model is right.
        return
    if model.has_classes or (model.support.low < 0 and not model.has_log_link):
        return
    actual, expected = training.problem.rows.sum(
        partial(_totals, fitted.likelihood, fitted.estimate)
    )
    if actual > 0 and abs(excess := expected / actual - 1) > TOTALS_APART:
        yield Finding(
            "totals",
            f"The predictions for the training rows add up to {abs(excess):.0%} "
            f"{'more' if excess > 0 else 'less'} than '{fitted.response.name}' does "
            f"({expected:,.6g} against {actual:,.6g}), so sums of them will be off.",
            "See actual_expected(by=) for where. Look for a missed curve or a wrong exposure; "
            "family='quasipoisson' always matches the total.",
        )


def _totals(likelihood: Likelihood, estimate: Estimate, block: RowBlock) -> Floats:
    return block.total(np.array([block.y, likelihood.mean(estimate.eta(likelihood, block))[0]]))
