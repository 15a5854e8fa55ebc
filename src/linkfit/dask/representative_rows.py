"""A few representative rows decide a model's columns and the coding of its response.

They show each level of each factor and each extreme of the response, so the checks written for
rows in memory reach on them the verdict that they would reach on all rows.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError
from linkfit.formula import Formula
from linkfit.formula.calls import columns_in, walk
from linkfit.formula.evaluate import Scope
from linkfit.formula.syntax import Expr, Node, brief
from linkfit.frames import Column, Factor, Frame, as_factor
from linkfit.models.encoding import Encoding
from linkfit.models.frame import ModelFrame
from linkfit.models.responses import MOST_CLASSES, are_whole

MOST_LEVELS = 2_000_000
_FIRST_ROWS = 4096


def representative_rows(inputs: ModelFrame) -> Ints:
    """Return the positions of the representative rows in the frame. All of them are used rows."""
    found = [np.zeros(1, int), *_of_response(inputs)]
    for label, factor in _factors(inputs.formula, inputs.frame):
        found.append(_of_levels(factor if inputs.rows is None else factor.take(inputs.rows)))
        if len(found[-1]) > MOST_LEVELS:
            raise DataError(
                f"'{label}' has over {MOST_LEVELS:,} levels, the limit for a Dask frame. Leave "
                "out an identifier, and convert numbers that are stored as text."
            )
    chosen = np.unique(np.concatenate(found))
    return chosen if inputs.rows is None else inputs.rows[chosen]


def _unlearned(formula: Formula, frame: Frame) -> Iterator[tuple[Expr, Scope]]:
    """Yield the columns that are factors, and the calls that need nothing from other rows."""
    for part in formula.encoded_parts:
        scope = part.new_scope()
        for run in frame.runs(part.bare):
            if isinstance(run.values, Factor):
                yield run.names[0], scope
        yield from ((call, scope) for call in part.calls if not scope.stateful_calls([call]))


def _factors(formula: Formula, frame: Frame) -> Iterator[tuple[str, Factor]]:
    for variable, scope in dict(_unlearned(formula, frame)).items():
        if isinstance(value := scope.column(variable, frame), Factor):
            yield brief(variable), value


def _of_levels(factor: Factor) -> Ints:
    """Find the first row of each level, and the first row that is missing."""
    first = np.full(len(factor.levels) + 1, -1)
    for stop in (min(_FIRST_ROWS, len(factor)), len(factor)):  # Usually every level shows early.
        first[factor.codes[:stop][::-1]] = np.arange(stop)[::-1]
        if (first[:-1] >= 0).all():
            break
    return first[first >= 0]


def _of_response(inputs: ModelFrame) -> Iterator[Ints]:
    numeric = []
    for side in inputs.response:
        if isinstance(side, Factor):
            yield _of_levels(side)[: MOST_CLASSES + 1]
        elif len(pd.unique(side[:_FIRST_ROWS])) > MOST_CLASSES:
            numeric.append(side)
            yield from (
                _of_levels(as_factor(side[:_FIRST_ROWS]))[: MOST_CLASSES + 1],
                _extremes(side),
            )
        else:
            numeric.append(side)
            each = _of_levels(as_factor(side))
            yield from (each[: MOST_CLASSES + 1], each[_extremes(side[each])])
    if len(numeric) == 2:  # Keep a row with both successes and failures.
        yield np.array([np.logical_and(*numeric).argmax()])
    # Keep a proportion that is not a whole number of successes.
    if numeric and inputs.weights is not None:
        yield np.array([are_whole(numeric[0], inputs.weights).argmin()])


def _extremes(values: Floats) -> Ints:
    """Find the least and greatest values, the nearest to zero, a proportion and the least whole."""
    between = (values > 0) & (values < 1)
    found = values.argmin(), values.argmax(), np.abs(values).argmin(), between.argmax()
    return np.array([*found, _fraction(values).argmax()])


def _fraction(values: Floats) -> Floats:
    return np.abs(values - np.rint(values))


def refuse_whole_columns(encoding: Encoding, few: Frame) -> None:
    """A user's function that looks at other rows would give each partition its own meaning."""
    half = slice(few.n // 2)
    scopes = [(encoding.formula.scope, [encoding.formula.left])]
    for learned in (encoder.learned for encoder in encoding.all_encoders):
        scopes.append((learned.scope, [*learned.terms.calls, *learned.terms.offsets]))
    for scope, exprs in scopes:
        nodes = (node for expr in exprs for node in walk(expr) if isinstance(node, Node))
        for call in (n for n in nodes if n.kind == "call" and n.value in scope.functions):
            if not columns_in(call):
                continue
            whole, part = (scope.column(call, frame) for frame in (few, few.take(half)))
            if isinstance(whole, Factor) or isinstance(part, Factor):
                alike = np.array_equal(_labels(whole)[half], _labels(part))
            else:
                alike = np.allclose(whole[..., half], part, 1e-10, 0, equal_nan=True)
            if not alike:
                raise DataError(
                    f"'{brief(call)}' gives a row a value that depends on the other rows, and it "
                    "would see one partition at a time. Compute it as a column of the Dask frame, "
                    "or use the formula's own scale(), center(), mean() or quantile()."
                )


def _labels(column: Column) -> Any:
    return column.lookup(column.levels, None, object) if isinstance(column, Factor) else column
