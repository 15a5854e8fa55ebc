"""Marginal means: the mean response at each level, over the data or over a balanced grid."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.choices import MeansOver
from linkfit.errors import DataError, listing, require_choice
from linkfit.formula.syntax import Expr
from linkfit.frames import Level
from linkfit.frames.convert import is_scalar
from linkfit.inference.effects.balanced import BalancedGrid, require_balanceable
from linkfit.inference.effects.margins import MeanResponse, mean_rows, require_cells, with_limits
from linkfit.inference.effects.population import Population
from linkfit.inference.effects.reference_grid import Group, ReferenceGrid
from linkfit.inference.effects.settings import (
    names_of,
    read_at,
    read_by,
    require_settings,
    settings,
)
from linkfit.inference.effects.tables import by_class, explain, index_of, stacked
from linkfit.inference.effects.variables import Variable, Variables
from linkfit.inference.predictions import draws
from linkfit.inference.predictions.intervals import COLUMNS, mean_bounds
from linkfit.models.fitted import Fitted
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.results import critical_value, require_level

_FEW_VALUES = 20  # a numeric column with no more is listed value by value


class Means(NamedTuple):
    """One group's means, as (level, output). A nested factor has only the group's own levels."""

    levels: list[Level]
    found: Quantities


def means(
    fitted: Fitted,
    reference: ReferenceGrid,
    names: Any,
    at: Any,
    over: str,
    level: float,
    by: Any = None,
) -> pd.DataFrame:
    require_level(level)
    asked = MarginalMeans(fitted, reference, names_of("variable", names), by, at, over)
    with numerics():
        tables = {
            key: _table(fitted, found, index_of(fitted, levels, asked.focus.name), level)
            for key, (levels, found) in asked.at_levels(asked.levels_of(asked.focus)).items()
        }
    return explain(fitted, stacked(tables, asked.keys))


class MarginalMeans:
    """The means of the last of some variables, in each group of `by` and at each setting."""

    def __init__(
        self,
        fitted: Fitted,
        reference: ReferenceGrid,
        names: list[str],
        by: Any,
        at: Any,
        over: str,
    ) -> None:
        require_choice("over", over, MeansOver)
        self.fitted, self.reference, self.balanced = fitted, reference, over == "balanced"
        self.known = known = Variables(fitted.encoding)
        self.at, self.focus = read_at(at, known, reference.levels), known.named(names[-1])
        # A balanced grid has no rows to group, so its groups are set, as any other variable is.
        self.by = read_by(by, () if self.balanced else self.at)
        self.focus.require_periods([*self.by, *self.at])
        if self.balanced:
            require_balanceable(fitted.encoding, self.by)
        if twice := [name for name in self.by if name in names]:
            raise DataError(
                f"{listing(twice)} is both the variable and in by=. Leave it out there."
            )
        others = [name for name in self.at if name not in (*names, *self.by)]
        self.keys = [*self.by, *(name for name in others if not is_scalar(at[name])), *names[:-1]]
        chosen = [*(self.by if self.balanced else ()), *others, *names[:-1]]
        self.values = {name: self.levels_of(known.named(name)) for name in chosen}
        require_settings(prod(map(len, self.values.values())), listing(self.values))

    def levels_of(self, variable: Variable) -> list[Level]:
        if variable.name in self.at:
            return self.at[variable.name]
        levels = self.reference.levels(variable)
        if variable.numeric and levels in ([0], [1]):  # Other rows may all be treated, or none.
            return [0, 1]
        if variable.numeric and len(levels) > _FEW_VALUES:
            raise DataError(
                f"'{variable.name}' is a number with {len(levels):,} values. Choose some, as in "
                f"at={{'{variable.name}': [{levels[0]:g}, {levels[-1]:g}]}}."
            )
        return levels

    def at_levels(self, levels: list[Level], link: bool = False) -> dict[Group, Means]:
        """Find the means, by the values of `keys`.

        With `link` they are the mean linear predictors, as finite values of the working
        coefficients: a difference may be determined where they themselves are not.
        """
        require_cells(self.fitted, self.focus, len(levels))
        chosen = list(settings(self.values))
        fixed = [{self.known.named(name).key: v for name, v in one.items()} for one in chosen]
        found = {}
        over = self._over_grid if self.balanced else self._over_data
        for group, averages in over(fixed, levels, link):
            for setting, one in zip(chosen, averages, strict=True):
                if one is not None:
                    found[(*group, *(setting[name] for name in self.keys[len(group) :]))] = one
            require_settings(len(found), "by= with at=")
        if not found:
            raise DataError("The factors are nested, and no row has those levels. Change at=.")
        return found

    def _over_data(
        self, fixed: Sequence[dict[Expr, Level]], levels: list[Level], link: bool
    ) -> Iterator[tuple[Group, Sequence[Means | None]]]:
        fitted, finish = self.fitted, _predictors if link else with_limits
        compute = partial(_averages, fitted.without_rows, fixed, self.focus, levels, link)
        for group, averages in self.reference.averaged(compute, self.by).items():
            yield group, [Means(levels, finish(fitted, one)) for one in averages]

    def _over_grid(
        self, fixed: Sequence[dict[Expr, Level]], levels: list[Level], link: bool
    ) -> Iterator[tuple[Group, Sequence[Means | None]]]:
        grid = BalancedGrid.of(self.fitted, self.known, self.reference)
        yield (), [self._in_grid(grid, one, levels, link) for one in fixed]

    def _in_grid(
        self, whole: BalancedGrid, fixed: dict[Expr, Level], levels: list[Level], link: bool
    ) -> Means | None:
        """Each level of a factor in the nest has cells of its own. Other levels share theirs."""
        focus, parts = self.focus, [(fixed, levels)]
        if focus.key in whole.nested:
            parts = [({**fixed, focus.key: level}, [level]) for level in levels]
        grids = [(whole.where(setting, focus), own) for setting, own in parts]
        if not (grids := [(grid, own) for grid, own in grids if len(grid.nest)]):
            return None
        found = [_balanced(self.fitted, grid, focus, own, link) for grid, own in grids]
        return Means([level for _, own in grids for level in own], Quantities.joined(found))


def _averages(
    fitted: Fitted,
    fixed: Sequence[dict[Expr, Level]],
    focus: Variable,
    levels: list[Level],
    link: bool,
    population: Population,
) -> list[Quantities]:
    if link:
        return [mean_rows(population.where(one), focus, levels) for one in fixed]
    return [MeanResponse(fitted, population.where(one)).at_levels(focus, levels) for one in fixed]


def _balanced(
    fitted: Fitted, grid: BalancedGrid, focus: Variable, levels: list[Level], link: bool
) -> Quantities:
    """Average a GLM on its link's scale. Any other model has several, so average its means."""
    if link:
        return _predictors(fitted, grid.mean_rows(focus, levels))
    if (glm := fitted.glm) is None:
        return with_limits(fitted, MeanResponse(fitted, grid.rows()).at_levels(focus, levels))
    offset, row = grid.mean_rows(focus, levels)
    if fitted.posterior is not None:
        return Quantities.of_draws(draws.mean_draws(glm, row @ fitted.posterior.draws.T + offset))
    eta = fitted.estimate.combine(row) + offset.T
    slope = np.where(np.isinf(eta), np.nan, glm.link.slope(eta))
    return Quantities(glm.mean(eta).T, (slope.T * row)[:, None])


def _predictors(fitted: Fitted, averages: Quantities) -> Quantities:
    """Turn mean offsets and design rows into the model's linear predictors."""
    (offsets, rows), estimate = averages, fitted.estimate
    readouts = fitted.model.link_readouts(offsets.shape[1])
    readouts = np.pad(readouts, ((0, 0), (0, offsets.shape[1] - readouts.shape[1])))  # loadings
    functionals = rows[:, None] * readouts[:, estimate.centring.predictor_of]
    return Quantities(functionals @ estimate.coef + offsets @ readouts.T, functionals)


def determined(fitted: Fitted, gaps: Quantities) -> Quantities:
    """Give differences of mean predictors their limits or, under a posterior, their draws."""
    (values, functionals), estimate = gaps, fitted.estimate
    constants = values - functionals @ estimate.coef
    values = estimate.combine(functionals) + constants
    return fitted.uncertainty.linear(values, functionals, constants)


def _table(fitted: Fitted, found: Quantities, index: pd.Index, level: float) -> pd.DataFrame:
    table = fitted.uncertainty.table(found, level, index, averages=True)[COLUMNS]
    if fitted.posterior is None:  # A Wald interval is symmetric on the link's scale.
        critical = critical_value(level, fitted.uncertainty.df_of(found.flat().detail))
        mean, se = table["estimate"].to_numpy(), table["se"].to_numpy()
        table["lower"], table["upper"] = mean_bounds(fitted.model, mean, se, critical)
    return by_class(fitted, table)
