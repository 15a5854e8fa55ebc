"""Whether two fits can be compared: the same rows and, for a test, one model inside the other."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.design.design import Design
from linkfit.errors import DataError, listing
from linkfit.families.family import FAMILIES
from linkfit.families.links import LINKS
from linkfit.formula import Column, Factor
from linkfit.inference import parts
from linkfit.inference.fitted import Fitted, Training
from linkfit.likelihoods.glm import GLM
from linkfit.solve.layout import Anchor
from linkfit.solve.optimum import solve
from linkfit.solve.problem import Problem
from linkfit.solve.rank import column_scales
from linkfit.solve.rows import Table

_OUTSIDE = 1e-12  # the share of a sum of squares that rounding may leave outside a span
_LEAST_SQUARES = GLM(FAMILIES["gaussian"], LINKS["identity"])
_Span = tuple[Design, Floats | None]  # a predictor's columns and offset


def require_same_rows(first: Fitted, second: Fitted, what: str, who: str) -> None:
    """The same observations, counted as often. `who` names the two models in a message."""
    one, two = first.rows_for(what), second.rows_for(what)
    a, b = parts.table_of(one, what), parts.table_of(two, what)
    if a.n != b.n or (one.frame.n == two.frame.n and (_used(one) != _used(two)).any()):
        raise DataError(
            f"{who} were fitted to different rows ({a.n:,} and {b.n:,}), so their likelihoods "
            "cannot be compared. Missing values often do that: drop the rows that any model "
            "lacks, then fit each again."
        )
    coded_alike = not (one.whitened or two.whitened) and np.array_equal(a.y, b.y)
    if not (coded_alike or _same_responses(first, one, second, two)):
        raise DataError(
            f"{who} have different responses ('{first.response.name}' and "
            f"'{second.response.name}'), or different rows or another order of them. Fit each to "
            "the same response in the same frame."
        )
    # Precision weights are part of a model that has a dispersion; other weights count rows.
    precisions = first.estimates_dispersion and second.estimates_dispersion
    free = precisions or first.sampling or second.sampling  # the last have no likelihood to spoil
    if not same(a.freq, b.freq) or not (free or same(a.weights, b.weights)):
        raise DataError(f"{who} have different weights, freq or trials. Give each the same.")


def same(a: Floats | None, b: Floats | None, absent: float = 1.0) -> bool:
    """Whether two sets of weights, or of offsets, are equal. None stands for `absent`."""
    return bool(np.allclose(absent if a is None else a, absent if b is None else b, 1e-12, 0))


def _used(training: Training) -> Mask:
    return np.ones(training.frame.n, bool) if training.used is None else training.used


def _same_responses(first: Fitted, one: Training, second: Fitted, two: Training) -> bool:
    a, b = (
        [_values(column)[_used(rows)] for column in formula.response(rows.frame, rows.used)]
        for formula, rows in ((first.encoding.formula, one), (second.encoding.formula, two))
    )
    return len(a) == len(b) and all(map(np.array_equal, a, b))


def _values(column: Column) -> Any:
    return column.lookup(column.levels, None, object) if isinstance(column, Factor) else column


def require_nested(small: Fitted, big: Fitted) -> None:
    """Every predictor that the small model can make, the big one must make too."""
    a, b = (parts.table_of(fitted.rows_for("compare"), "compare") for fitted in (small, big))
    if not same(a.weights, b.weights):
        raise DataError("The two models have different weights. Give each the same.")
    if not np.array_equal(a.y, b.y):
        raise DataError(
            "The two models treat the response differently: they differ in sigma, event or "
            "order. Give each the same."
        )
    bases = {getattr(fitted.likelihood, "base", None) for fitted in (small, big)}
    if len(bases) > 1 and any(table.offsets[0] is not None for table in (a, b)):
        raise DataError("The two models add an offset against different bases. Give each the same.")
    for (inner, shift), (outer, offset) in zip(_spans(small), _spans(big), strict=True):
        if inner.width and not _within(_any_combination(inner), outer):
            _refuse(small, big)
        if shift is not None or offset is not None:
            ours, theirs = (np.zeros(a.n) if o is None else o for o in (shift, offset))
            if not np.allclose(ours, theirs, 1e-12, 1e-12) and not _within(ours - theirs, outer):
                raise DataError(
                    "The two models have different offsets or exposures, so they are not nested. "
                    "Give each the same, or compare them with linkfit.rank."
                )


def _spans(fitted: Fitted) -> Iterator[_Span]:
    training = fitted.rows_for("compare")
    table, predictors = parts.table_of(training, "compare"), fitted.encoding.predictors
    if fitted.kind != "ordinal":  # all of a multinomial's classes have the same columns
        yield from zip(table.designs[: len(fitted.encoding.encoders)], table.offsets, strict=False)
        return
    yield parts.design_of(fitted, training), table.offsets[0]
    yield parts.design_of(fitted, training, 0, (0, *(predictors[1].columns or ()))), None


def _least_squares(design: Design, y: Floats) -> Problem:
    return Problem(_LEAST_SQUARES, Table((design,), y, (None,)), (Anchor(()),))


def _any_combination(design: Design) -> Floats:
    """A random one, which leaves a span almost surely if any column does."""
    problem = _least_squares(design, np.zeros(design.n))
    coef = np.random.default_rng(0).uniform(1, 2, design.width) / column_scales(problem)
    return problem.rows.collect(lambda batch: batch.product(coef)[0])


def _within(values: Floats, design: Design) -> bool:
    total = float(values @ values)
    left = 2 * solve(_least_squares(design, values)).loss if design.width and total else total
    return left <= _OUTSIDE * total


def _refuse(small: Fitted, big: Fitted) -> NoReturn:
    known = {(term.part, term.label) for term in big.encoding.terms}
    extra = [term.label for term in small.encoding.terms if (term.part, term.label) not in known]
    lacks = f"the first has {listing(extra)}, which" if extra else "the first has columns that"
    remedy = "Compare them with linkfit.rank, or add the terms to the second."
    if small.numbers.rank > big.numbers.rank:
        remedy = "Give the smaller model first, or compare them with linkfit.rank."
    raise DataError(f"The models are not nested: {lacks} the second cannot make. {remedy}")
