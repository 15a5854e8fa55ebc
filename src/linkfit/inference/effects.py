"""Average marginal effects: differences and ratios on the response's own scale."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import DataError, listing, require_choice
from linkfit.formula import Level
from linkfit.formula.convert import is_scalar
from linkfit.inference import margins, wald
from linkfit.inference.averages import Average
from linkfit.inference.draws import summarised
from linkfit.inference.fitted import Fitted
from linkfit.inference.margins import Margins
from linkfit.inference.population import (
    Population,
    names_of,
    read_at,
    require_settings,
    settings,
    stacked,
)
from linkfit.inference.variables import Variable, Variables
from linkfit.solve.threads import numerics


def effects(
    fitted: Fitted, everyone: Population, names: Any, kind: str, by: Any, at: Any, level: float
) -> pd.DataFrame:
    require_choice("kind", kind, ("difference", "ratio"))
    wald.critical_value(level, fitted.df)
    known = Variables(fitted.encoding)
    variables, values = _chosen(known, names, everyone), read_at(at, known, everyone)
    by = [] if by is None else names_of("by=", by)
    if twice := [name for name in by if name in values]:
        raise DataError(f"{listing(twice)} is in both by= and at=. Keep one of them.")
    shown = [name for name in values if not is_scalar(at[name])]
    ratio = kind == "ratio"
    binary = {v.name for v in variables if ratio and _is_binary(v, everyone)}
    tables: dict[tuple[Level, ...], pd.DataFrame] = {}
    with numerics():
        for group, population in everyone.groups(by):
            for setting in settings(values):
                require_settings(len(tables) + 1, "by= with at=")
                found = Margins(fitted, population.where(setting))
                parts = (
                    _ratios(found, variables, binary) if ratio else _differences(found, variables)
                )
                key = (*group, *(setting[name] for name in shown))
                tables[key] = _table(fitted, list(parts), level, ratio)
    if not tables:
        raise DataError(f"by={listing(by)} is missing on every row. Choose another column.")
    return margins.explain(fitted, stacked(tables, by + shown))


def _chosen(known: Variables, names: Any, everyone: Population) -> list[Variable]:
    """Each variable, followed by the factors that the formula makes of it."""
    if names is None:
        asked = [variable for variable in known.values() if variable.terms]
    else:
        asked = [known.named(name) for name in names_of("variables", names)]
    if not asked:
        raise DataError("The model has no predictor, so there is no effect. Use predict().")
    chosen = {}
    for variable in asked:
        if not variable.numeric:  # the same levels in every group
            variable.levels = everyone.levels(variable)
        if variable.smooth or not variable.steps:
            chosen[variable.name] = variable
        chosen.update(variable.steps)
    return list(chosen.values())


def _is_binary(variable: Variable, everyone: Population) -> bool:
    if not variable.numeric:
        return False
    x = everyone.kept(everyone.frame.numbers(variable.name))
    return bool(x[0] in (0, 1) and ((x == 0) | (x == 1)).all())


_Rows = tuple[list[str], Average]


def _differences(found: Margins, variables: Sequence[Variable]) -> Iterator[_Rows]:
    slopes = found.slopes([variable for variable in variables if variable.numeric])
    for variable in variables:
        if variable.levels is None:
            yield [variable.name], slopes[variable.name]
        else:
            yield _labels(variable), _from_first(found.at_levels(variable, variable.levels))


def _ratios(found: Margins, variables: Sequence[Variable], binary: set[str]) -> Iterator[_Rows]:
    """As differences of logs. A number goes up by one, or from 0 to 1 if it is never else."""
    raised = found.raised([v for v in variables if v.numeric and v.name not in binary])
    for variable in variables:
        name = variable.name
        means = raised.get(name) or found.at_levels(variable, variable.levels or [0, 1])
        if (means.value < 0).any():
            raise DataError(
                f"A mean response is negative as '{name}' changes, so a ratio means nothing. "
                "Use kind='difference'."
            )
        if found.fitted.posterior is None:
            logs = Average(np.log(means.value), means.detail / means.value[..., None])
        else:
            logs = Average(np.log(means.detail).mean(axis=-1), np.log(means.detail))
        yield [name] if variable.numeric else _labels(variable), _from_first(logs)


def _labels(factor: Variable) -> list[str]:
    return [f"{factor.name}[T.{level}]" for level in (factor.levels or [])[1:]]


def _from_first(means: Average) -> Average:
    return Average(*(part[1:] - part[:1] for part in means))


def _table(fitted: Fitted, parts: Sequence[_Rows], level: float, exp: bool) -> pd.DataFrame:
    index = margins.index_of(fitted, [label for labels, _ in parts for label in labels])
    if fitted.posterior is None:
        value = np.concatenate([average.value.ravel() for _, average in parts])
        se = np.concatenate([margins.errors(fitted, average) for _, average in parts])
        return margins.by_class(fitted, wald.wald_table(value, se, fitted.df, level, index, exp))
    found = summarised(np.concatenate([average.detail[:, 0] for _, average in parts]).T, level)
    middle, lower, upper = np.exp(found[[0, 2, 3]]) if exp else found[[0, 2, 3]]
    columns = {"estimate": middle, "se": found[1], "lower": lower, "upper": upper}
    return pd.DataFrame(columns, index).reindex(columns=wald.COLUMNS)
