"""Marginal means: the mean response at each level, over the data or over a balanced grid."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from linkfit.arrays import Floats
from linkfit.errors import DataError, listing, require_choice
from linkfit.formula.calls import columns_in
from linkfit.formula.syntax import Expr
from linkfit.frames import Level
from linkfit.frames.convert import is_scalar
from linkfit.inference.effects.margins import MeanResponse, design_rows, require_cells, with_limits
from linkfit.inference.effects.population import Population
from linkfit.inference.effects.reference_grid import ReferenceGrid
from linkfit.inference.effects.settings import names_of, read_at, require_settings, settings
from linkfit.inference.effects.tables import by_class, explain, index_of, stacked
from linkfit.inference.effects.variables import Variable, Variables
from linkfit.inference.predictions import draws
from linkfit.inference.predictions.intervals import COLUMNS, mean_bounds
from linkfit.models.fitted import Fitted
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.results import critical_value, require_level

MOST_GRID_ROWS = 2_000_000
_FEW_VALUES = 20  # a numeric column with no more is listed value by value


def means(
    fitted: Fitted, reference: ReferenceGrid, names: Any, at: Any, over: str, level: float
) -> pd.DataFrame:
    require_choice("over", over, ("data", "balanced"))
    require_level(level)
    known = Variables(fitted.encoding)
    values, names = read_at(at, known, reference.levels), names_of("variable", names)
    shown = [n for n in values if n not in names and not is_scalar(at[n])]
    for name in names:
        values[name] = values.pop(name, []) or _levels(known.named(name), reference)
    focus, levels = known.named(names[-1]), values.pop(names[-1])
    require_settings(prod(map(len, values.values())), listing(values))
    require_cells(fitted, focus, len(levels))
    shown, tables, chosen = shown + names[:-1], {}, list(settings(values))
    fixed = [{known.named(name).key: value for name, value in one.items()} for one in chosen]
    with numerics():
        if over == "data":
            compute = partial(_over_data, fitted.without_rows, fixed, focus, levels)
            averages = [with_limits(fitted, one) for one in reference.averaged(compute)[()]]
        else:
            averages = list(_balanced(fitted, reference, known, fixed, focus, levels))
        index = index_of(fitted, levels, focus.name)
        for setting, found in zip(chosen, averages, strict=True):
            tables[tuple(setting[name] for name in shown)] = _table(fitted, found, index, level)
    return explain(fitted, stacked(tables, shown))


def _levels(variable: Variable, reference: ReferenceGrid) -> list[Level]:
    levels = reference.levels(variable)
    if variable.numeric and len(levels) > _FEW_VALUES:
        raise DataError(
            f"'{variable.name}' is a number with {len(levels):,} values. Choose some, as in "
            f"at={{'{variable.name}': [{levels[0]:g}, {levels[-1]:g}]}}."
        )
    return levels


_Grid = Mapping[Expr, list[Level]]


def _over_data(
    fitted: Fitted,
    fixed: Sequence[dict[Expr, Level]],
    focus: Variable,
    levels: list[Level],
    population: Population,
) -> list[Quantities]:
    return [MeanResponse(fitted, population.where(one)).at_levels(focus, levels) for one in fixed]


def _balanced(
    fitted: Fitted,
    reference: ReferenceGrid,
    known: Variables,
    fixed: Sequence[dict[Expr, Level]],
    focus: Variable,
    levels: list[Level],
) -> Iterator[Quantities]:
    base = _reference(known, reference)
    for one in fixed:
        grid = {**base, **{key: [value] for key, value in one.items()}}
        for step in _bands(known, fixed={*one, focus.key}):
            grid[step.key] = reference.levels(step)
        grid.pop(focus.key, None)
        if fitted.glm is not None:
            yield _on_link_scale(fitted, reference, known, grid, focus, levels)
        else:  # a model with several predictors has no one link scale, so its means are averaged
            found = MeanResponse(fitted, _rows(reference, grid)).at_levels(focus, levels)
            yield with_limits(fitted, found)


def _reference(known: Variables, reference: ReferenceGrid) -> _Grid:
    """Build emmeans' grid: a factor's levels, both values of a number with two, else its mean."""
    numeric = [name for name, variable in known.items() if variable.numeric]
    extents = dict(zip(numeric, reference.extents(numeric), strict=True))
    grid: dict[Expr, list[Level]] = {}
    for name, variable in known.items():
        if (x := extents.get(name)) is None:
            grid[name] = reference.levels(variable)
        else:
            two = x.only_ends and x.low < x.high and variable.terms
            grid[name] = [x.low, x.high] if two else [x.mean]
    return grid


def _bands(known: Variables, fixed: set[Expr]) -> Iterator[Variable]:
    """Yield the factors such as cut(age, 3) that are made of numbers, none of which is `fixed`.

    A comparison is not among them: as in emmeans, it follows its numbers to their means.
    """
    for step in known.made.values():
        is_comparison = all(isinstance(level, bool) for level in step.levels or ())
        if not is_comparison and fixed.isdisjoint([step.key, *columns_in(step.key)]):
            yield step


def _rows(reference: ReferenceGrid, grid: _Grid) -> Population:
    if (size := prod(map(len, grid.values()))) > MOST_GRID_ROWS:
        raise DataError(
            f"The balanced grid has {size:,} cells; the limit is {MOST_GRID_ROWS:,}. "
            "Fix some factors with at=, or use over='data'."
        )
    return reference.grid(grid)


def _on_link_scale(
    fitted: Fitted,
    reference: ReferenceGrid,
    known: Variables,
    grid: _Grid,
    focus: Variable,
    levels: list[Level],
) -> Quantities:
    glm = fitted.glm
    assert glm is not None
    row, offset = _mean_rows(fitted, reference, known, grid, focus, levels)
    if fitted.posterior is not None:
        eta = row @ fitted.posterior.draws.T + offset[:, None]
        return Quantities.of_draws(draws.mean_draws(glm, eta))
    eta = (fitted.estimate.combine(row) + offset)[None]
    slope = np.where(np.isinf(eta), np.nan, glm.link.slope(eta))
    return Quantities(glm.mean(eta).T, (slope.T * row)[:, None])


def _mean_rows(
    fitted: Fitted,
    reference: ReferenceGrid,
    known: Variables,
    grid: _Grid,
    focus: Variable,
    levels: list[Level],
) -> tuple[Floats, Floats]:
    """Average each level's design row and offset. A term needs only the grid of its variables."""

    def varying(names: Any) -> frozenset[Expr]:
        return frozenset(name for name in names if len(grid.get(name, ())) > 1)

    of_offset = varying(name for name, variable in known.items() if variable.in_offset)
    columns: dict[tuple[frozenset[Expr], bool], list[int]] = defaultdict(list)
    columns[of_offset, True] = [0] if fitted.encoding.encoders[0].intercept else []
    focal = {term.label for term in focus.terms}
    for term in fitted.encoding.terms:
        made = [known.made[label].key for label in term.factors if label in known.made]
        read = varying([*term.variables, *made])
        columns[read, term.label in focal or read == of_offset].extend(term.columns)
    row, offset = np.zeros((len(levels), fitted.estimate.centring.width)), np.zeros(len(levels))
    for (read, moves), own in columns.items():
        small = {key: values if key in read else values[:1] for key, values in grid.items()}
        shown = levels if moves else levels[:1]
        table = _rows(reference, {focus.key: shown, **small}).table
        cells = table.n // len(shown)
        average = sparse.kron(sparse.eye_array(len(shown)), np.full((1, cells), 1 / cells))
        row[:, own] = (average @ design_rows(table)[:, own]).toarray()
        if read == of_offset and table.offsets[0] is not None:
            offset = average @ table.offsets[0]
    return row, offset


def _table(fitted: Fitted, found: Quantities, index: pd.Index, level: float) -> pd.DataFrame:
    table = fitted.uncertainty.table(found, level, index, averages=True)[COLUMNS]
    if fitted.posterior is None:  # A Wald interval is symmetric on the link's scale.
        critical = critical_value(level, fitted.uncertainty.df_of(found.flat().detail))
        mean, se = table["estimate"].to_numpy(), table["se"].to_numpy()
        table["lower"], table["upper"] = mean_bounds(fitted.model, mean, se, critical)
    return by_class(fitted, table)
