"""Average marginal effects: differences and ratios on the response's own scale."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import pandas as pd

from linkfit.choices import EffectKind
from linkfit.errors import DataError, require_choice
from linkfit.frames import Level
from linkfit.frames.convert import is_scalar
from linkfit.inference.effects.margins import (
    MeanResponse,
    cells_per_level,
    logs_of,
    require_cells,
    with_limits,
)
from linkfit.inference.effects.population import Population
from linkfit.inference.effects.reference_grid import ReferenceGrid
from linkfit.inference.effects.settings import (
    names_of,
    read_at,
    read_by,
    require_settings,
    settings,
)
from linkfit.inference.effects.tables import by_class, explain, index_of, stacked
from linkfit.inference.effects.variables import Variable, Variables
from linkfit.models.fitted import Fitted
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.results import exponentiated, require_level

_BATCH_CELLS = 2**23  # The gradients of a factor's levels are made this many cells at a time.


def effects(
    fitted: Fitted, reference: ReferenceGrid, names: Any, kind: str, by: Any, at: Any, level: float
) -> pd.DataFrame:
    require_choice("kind", kind, EffectKind)
    require_level(level)
    known = Variables(fitted.encoding)
    values = read_at(at, known, reference.levels)
    by = read_by(by, values)
    variables = _chosen(known, names, reference, {*by, *values})
    shown = [name for name in values if not is_scalar(at[name])]
    ratio, chosen = kind == "ratio", list(settings(values))
    stepped = _steps(variables, reference)
    tables: dict[tuple[Level, ...], list[pd.DataFrame]] = defaultdict(list)
    with numerics():
        for some, steps in _batches(fitted, variables, stepped):
            compute = partial(_averages, fitted.without_rows, chosen, some, steps, ratio)
            for group, averages in reference.averaged(compute, by).items():
                found = iter(averages)
                for setting in chosen:
                    own = tables[*group, *(setting[name] for name in shown)]
                    require_settings(len(tables), "by= with at=")
                    parts = [_effect(fitted, v, next(found), v.name in steps, ratio) for v in some]
                    own.append(_table(fitted, parts, level, ratio))
    whole = {key: by_class(fitted, pd.concat(own)) for key, own in tables.items()}
    return explain(fitted, stacked(whole, by + shown))


def _batches(
    fitted: Fitted, variables: Sequence[Variable], steps: dict[str, list[Level]]
) -> Iterator[tuple[list[Variable], dict[str, list[Level]]]]:
    """Yield the variables in order with their steps, and split a factor whose gradients are large.

    Each part of such a factor starts with the base, from which its effects are measured.
    """
    size = max(_BATCH_CELLS // cells_per_level(fitted), 1)
    for is_large, group in groupby(variables, lambda v: len(v.levels or ()) > size):
        if not is_large:
            yield list(group), steps
            continue
        for variable in group:
            base, *others = steps[variable.name]
            require_cells(fitted, variable, len(others) + 1)
            for at in range(0, len(others), size):
                levels = [base, *others[at : at + size]]
                yield [replace(variable, levels=levels)], {variable.name: levels}


def _chosen(
    known: Variables, names: Any, reference: ReferenceGrid, given: set[Any]
) -> list[Variable]:
    """List the chosen variables, each followed by the factors that the formula makes of it."""
    if names is None:
        asked = [variable for variable in known.values() if variable.terms]
        asked = [variable for variable in asked if given.issuperset(variable.periods)] or asked
    else:
        asked = [known.named(name) for name in names_of("variables", names)]
    if not asked:
        raise DataError("The model has no predictor, so there is no effect. Use predict().")
    chosen = {}
    for variable in asked:
        variable.require_periods(given)
        if not variable.numeric:  # Every group of by= gets the same levels.
            variable.levels = reference.levels(variable)
        if variable.smooth or not variable.steps:
            chosen[variable.name] = variable
        chosen.update(variable.steps)
    return list(chosen.values())


def _steps(variables: Sequence[Variable], reference: ReferenceGrid) -> dict[str, list[Level]]:
    """List the levels of each factor, and of each number that is only ever 0 or 1."""
    steps = {v.name: v.levels for v in variables if v.levels is not None}
    names = [variable.name for variable in variables if variable.numeric]
    return steps | {name: [0, 1] for name in reference.indicators(names)}


def _averages(
    fitted: Fitted,
    chosen: Sequence[dict[Any, Level]],
    variables: Sequence[Variable],
    steps: dict[str, list[Level]],
    ratio: bool,
    population: Population,
) -> list[Quantities]:
    """For each setting and variable, return its mean slope or the means to be compared."""
    averages, others = [], [v for v in variables if v.name not in steps]
    for setting in chosen:
        found = MeanResponse(fitted, population.where(setting))
        known = found.raised(others) if ratio else found.slopes(others)
        averages += [known.get(v.name) or found.at_levels(v, steps[v.name]) for v in variables]
    return averages


_Rows = tuple[list[str], Quantities]


def _effect(
    fitted: Fitted, variable: Variable, found: Quantities, steps: bool, ratio: bool
) -> _Rows:
    """Label a variable's effects, and contrast its means: for a ratio, on the log scale."""
    labels = [variable.name] if variable.numeric else _labels(variable)
    means = with_limits(fitted, found) if steps else found
    if not ratio:
        return labels, _from_first(means) if steps else found
    return labels, _from_first(logs_of(fitted, variable.name, means))


def _labels(factor: Variable) -> list[str]:
    return [f"{factor.name}[T.{level}]" for level in (factor.levels or [])[1:]]


def _from_first(means: Quantities) -> Quantities:
    return Quantities(*(part[1:] - part[:1] for part in means))


def _table(fitted: Fitted, parts: Sequence[_Rows], level: float, exp: bool) -> pd.DataFrame:
    index = index_of(fitted, [label for labels, _ in parts for label in labels])
    found = Quantities.joined([quantities for _, quantities in parts])
    table = fitted.uncertainty.table(found, level, index, averages=True)
    return exponentiated(table) if exp else table
