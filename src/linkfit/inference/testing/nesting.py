"""Whether two fits can be compared: the same rows and, for a test, one model inside the other."""

from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.design.design import Design
from linkfit.errors import DataError, listing
from linkfit.families.family import FAMILIES
from linkfit.families.links import LINKS
from linkfit.formula import Formula
from linkfit.frames import Column, Factor
from linkfit.inference import model_matrix
from linkfit.likelihoods.glm import GLM
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.solve.centring import InterceptIndex
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import Dataset, InMemoryData, RowBlock
from linkfit.solve.optimum import solve
from linkfit.solve.problem import Problem
from linkfit.solve.rank import column_scales
from linkfit.uncertainty.base import Quantities

_OUTSIDE = 1e-12  # Rounding may leave this share of a sum of squares outside a span.
_LEAST_SQUARES = GLM(FAMILIES["gaussian"], LINKS["identity"])
_Span = tuple[Design, Floats | None]  # These are a predictor's columns and offset.


class Differences(NamedTuple):
    """For each thing that two fits should share, in how many pieces of their rows it differs."""

    rows: int
    response: int
    coding: int
    freq: int
    weights: int
    offsets: tuple[int, ...]  # by part


def _compared(first: Fitted, second: Fitted, what: str) -> Differences:
    one, two = first.rows_for(what), second.rows_for(what)
    if one.problem.rows.n != two.problem.rows.n:
        return Differences(1, 1, 1, 1, 1, ())
    formulas = first.encoding.formula, second.encoding.formula
    transformed = any(fit.whitened or fit.encoding.summed for fit in (first, second))
    visit = partial(_differences, *formulas, transformed)
    return Differences(*one.fold_beside(two, visit))


def _differences(
    first: Formula, second: Formula, transformed: bool, one: Training, two: Training
) -> Differences:
    a, b = one.data, two.data
    moved = one.frame.n == two.frame.n and (_used(one) != _used(two)).any()
    coding = not np.array_equal(a.y, b.y)
    response = (coding or transformed) and not _same_responses(first, one, second, two)
    pairs = zip(a.offsets[: len(first.parts)], b.offsets, strict=False)
    offsets = tuple(int(not _same(ours, theirs, 0.0, 1e-12)) for ours, theirs in pairs)
    found = moved, response, coding, not _same(a.freq, b.freq), not _same(a.weights, b.weights)
    return Differences._make([*map(int, found), offsets])


def require_same_rows(first: Fitted, second: Fitted, what: str, who: str) -> Differences:
    """Refuse fits to different observations or weights. `who` names the two in a message."""
    found = _compared(first, second, what)
    if found.rows:
        a, b = (fitted.rows_for(what).problem.rows.n for fitted in (first, second))
        raise DataError(
            f"{who} were fitted to different rows ({a:,} and {b:,}), so their likelihoods "
            "cannot be compared. Missing values often do that: drop the rows that any model "
            "lacks, then fit each again."
        )
    if found.response:
        raise DataError(
            f"{who} have different responses ('{first.response.name}' and "
            f"'{second.response.name}'), or different rows or another order of them. Fit each to "
            "the same response in the same frame."
        )
    # Precision weights are part of a model that has a dispersion; other weights count rows.
    precisions = first.model.estimates_dispersion and second.model.estimates_dispersion
    free = precisions or first.sampling or second.sampling  # the last have no likelihood to spoil
    if found.freq or (found.weights and not free):
        raise DataError(f"{who} have different weights, freq or trials. Give each the same.")
    return found


def _same(a: Floats | None, b: Floats | None, absent: float = 1.0, atol: float = 0.0) -> bool:
    """Say whether two sets of weights, or of offsets, are equal. None stands for `absent`."""
    return bool(np.allclose(absent if a is None else a, absent if b is None else b, 1e-12, atol))


def _used(training: Training) -> Mask:
    return np.ones(training.frame.n, bool) if training.used is None else training.used


def _same_responses(first: Formula, one: Training, second: Formula, two: Training) -> bool:
    a, b = (
        [rows.kept(_values(column)) for column in formula.response(rows.frame, rows.used)]
        for formula, rows in ((first, one), (second, two))
    )
    return len(a) == len(b) and all(map(np.array_equal, a, b))


def _values(column: Column) -> Any:
    return column.lookup(column.levels, None, object) if isinstance(column, Factor) else column


def require_nested(small: Fitted, big: Fitted, found: Differences) -> None:
    """Refuse two models unless the big one can make every linear predictor of the small one."""
    one, two = small.rows_for("compare"), big.rows_for("compare")
    if found.weights:
        raise DataError("The two models have different weights. Give each the same.")
    if found.coding:
        raise DataError(
            "The two models treat the response differently: they differ in sigma, event or "
            "order. Give each the same."
        )
    bases = {fitted.model.base_class for fitted in (small, big)}
    if len(bases) > 1 and any(t.problem.rows.head.offsets[0] is not None for t in (one, two)):
        raise DataError("The two models add an offset against different bases. Give each the same.")
    for k in range(len(small.model.column_spaces(small.encoding))):
        rows = one.map_rows(partial(_side_by_side, small.without_rows, big.without_rows, k), two)
        if rows.head.designs[0].width and not _within(_any_combination(rows)):
            _refuse(small, big)
        if any(found.offsets[k : k + 1]) and not _within(rows.map(_gap_of_offsets)):
            raise DataError(
                "The two models have different offsets or exposures, so they are not nested. "
                "Give each the same, or compare them with linkfit.rank."
            )


def _span(fitted: Fitted, piece: Training, k: int) -> _Span:
    """Return the columns and the offset of the model's column space k."""
    table, space = piece.data, fitted.model.column_spaces(fitted.encoding)[k]
    offset = table.offsets[k] if space.offset else None
    if space == fitted.encoding.predictors[k]:
        return table.designs[k], offset
    return model_matrix.design_of(fitted, piece, space.part or 0, space.columns), offset


def _side_by_side(small: Fitted, big: Fitted, k: int, one: Training, two: Training) -> InMemoryData:
    (inner, ours), (outer, theirs) = _span(small, one, k), _span(big, two, k)
    return InMemoryData((inner, outer), np.zeros(inner.n), (ours, theirs))


def _least_squares(rows: Dataset) -> Problem:
    return Problem(_LEAST_SQUARES, rows, (InterceptIndex(()),))


def _any_combination(rows: Dataset) -> Dataset:
    """Make a random combination of the first design's columns the response of the second.

    It lies outside the second design's span if any of the columns does.
    """
    scales = column_scales(_least_squares(rows.map(partial(_only, 0))))
    coef = np.random.default_rng(0).uniform(1, 2, len(scales)) / scales
    return rows.map(partial(_combined, coef))


def _only(k: int, table: InMemoryData) -> InMemoryData:
    return InMemoryData(table.designs[k : k + 1], np.zeros(table.n), (None,))


def _combined(coef: Floats, table: InMemoryData) -> InMemoryData:
    y = _only(0, table).collect(lambda block: block.product(coef)[0])
    return InMemoryData(table.designs[1:], y, (None,))


def _gap_of_offsets(table: InMemoryData) -> InMemoryData:
    ours, theirs = (table.y if offset is None else offset for offset in table.offsets)
    return InMemoryData(table.designs[1:], ours - theirs, (None,))


def _within(rows: Dataset) -> bool:
    """Say whether the response lies in the span of the design."""
    total = rows.fold(lambda table: float(table.y @ table.y))
    left = 2 * solve(_least_squares(rows)).loss if rows.head.designs[0].width and total else total
    return bool(left <= _OUTSIDE * total)


def _refuse(small: Fitted, big: Fitted) -> NoReturn:
    known = {(term.part, term.label) for term in big.encoding.terms}
    extra = [term.label for term in small.encoding.terms if (term.part, term.label) not in known]
    lacks = f"the first has {listing(extra)}, which" if extra else "the first has columns that"
    remedy = "Compare them with linkfit.rank, or add the terms to the second."
    if small.statistics.rank > big.statistics.rank:
        remedy = "Give the smaller model first, or compare them with linkfit.rank."
    raise DataError(f"The models are not nested: {lacks} the second cannot make. {remedy}")


def restrictions(small: Fitted, big: Fitted) -> Quantities:
    """Return combinations of the big model's coefficients that are all zero just in the small one.

    Each is a predictor's product with a vector over the rows that the big model's columns can make,
    and that is orthogonal to the small one's. So the two need have no column in common.
    """
    one, two, found = small.rows_for("compare"), big.rows_for("compare"), []
    for k in range(len(small.model.column_spaces(small.encoding))):
        rows = one.map_rows(partial(_with_predictors, small.without_rows, big.without_rows, k), two)
        products, offsets = _products(rows)
        # A mixed model's rows have no column for its theta, which no restriction involves.
        functionals = np.pad(products, [(0, 0), (0, len(big.estimate.coef) - products.shape[1])])
        for readout in big.model.space_readouts(k, big.encoding):
            found.append(
                Quantities(offsets, functionals * readout[big.estimate.centring.predictor_of])
            )
    offsets, functionals = Quantities.joined(found)
    return Quantities(big.estimate.limits(functionals) + offsets, functionals)


def _with_predictors(
    small: Fitted, big: Fitted, k: int, one: Training, two: Training
) -> InMemoryData:
    """Follow the two spaces' designs with the big model's own. `y` is the gap between offsets."""
    pair = _side_by_side(small, big, k, one, two)
    designs = (*pair.designs, *two.data.designs)
    return InMemoryData(designs, -_gap_of_offsets(pair).y, (None,) * len(designs))


def _products(rows: Dataset) -> tuple[Floats, Floats]:
    """Multiply the big model's columns, and the gap, by the vectors that only its space has."""
    (inner, fewer), (outer, more) = (_inverse_gram(rows.map(partial(_only, k))) for k in (0, 1))
    noise = np.random.default_rng(0).standard_normal
    mix = outer.root @ noise((outer.root.shape[1], more - fewer))
    if outer.diagonal is not None:
        mix += np.sqrt(outer.diagonal)[:, None] * noise(mix.shape)
    fitted = np.zeros((len(inner.root), more - fewer))
    for _ in range(3):  # The second pass takes off what rounding left, and the third measures.
        left, products, gaps, squares = rows.sum(partial(_residual_products, mix, fitted))
        fitted = fitted + inner @ left
    # Columns that the two models share must not seem to take part, since they may diverge.
    sizes = np.sqrt(np.outer(rows.fold(_sums_of_squares), squares))
    return np.where(np.abs(products) > _OUTSIDE * sizes, products, 0.0).T, gaps


def _inverse_gram(rows: Dataset) -> tuple[Covariance, int]:
    if not rows.head.designs[0].width:
        return Covariance(np.zeros((0, 0))), 0
    solution = solve(_least_squares(rows))
    return solution.inverse, solution.rank


def _residual_products(mix: Floats, fitted: Floats, block: RowBlock) -> tuple[Floats, ...]:
    inner, outer, *own = block.designs
    left = np.ascontiguousarray(outer.matmul(mix) - inner.matmul(fitted))
    products = np.concatenate([design.rmatmul(left) for design in own])
    return inner.rmatmul(left), products, left @ block.y, np.vecdot(left, left)


def _sums_of_squares(table: InMemoryData) -> Floats:
    return np.concatenate([d.moments(None, d.centre)[1] for d in table.designs[2:]])
