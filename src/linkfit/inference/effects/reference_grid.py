"""The reference grid: the rows that effects and means are averaged over, wherever they lie."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from linkfit.errors import DataError, listing
from linkfit.frames import Level
from linkfit.frames.stacking import joined_levels
from linkfit.inference.effects.population import Extent, Population
from linkfit.inference.effects.settings import MOST_SETTINGS, require_settings
from linkfit.inference.effects.variables import Variable
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.solve.dataset import add
from linkfit.uncertainty.base import Quantities

T = TypeVar("T")
Group = tuple[Level, ...]
Averager = Callable[[Population], list[Quantities]]


@dataclass(frozen=True)
class ReferenceGrid:
    """Each question is one pass over the partitions. `Population` answers it for one of them."""

    example: Population  # It has every level of every factor.
    fitted: Fitted | None = None  # It has the partitions, unless the example is all of the rows.

    @staticmethod
    def of(fitted: Fitted, what: str, data: Any = None) -> "ReferenceGrid":
        """Return `data`, or else the training rows, as a reference grid."""
        if data is not None:
            return ReferenceGrid(Population.over(fitted, data))
        training = fitted.rows_for(what)
        example = Population.on(fitted, training.example)
        return ReferenceGrid(example, None if training.in_memory else fitted)

    def _fold(
        self, visit: Callable[[Population], T], merge: Callable[[T, T], T], also: Sequence[str] = ()
    ) -> T:
        if self.fitted is None or (training := self.fitted.training) is None:
            return visit(self.example)
        return training.fold(partial(_visit, self.fitted.without_rows, visit), merge, also)

    def levels(self, variable: Variable) -> list[Level]:
        if variable.levels is not None:
            return variable.levels
        return self._fold(
            partial(Population.levels, variable=variable), partial(_more_levels, variable)
        )

    def extents(self, names: Sequence[str]) -> list[Extent]:
        if not names:
            return []
        return self._fold(partial(Population.extents, names=names), _wider)

    def indicators(self, names: Sequence[str]) -> list[str]:
        if not (names := self.example.indicators(names)):
            return []
        visit = partial(Population.indicators, names=names)
        return self._fold(visit, lambda a, b: [name for name in a if name in b])

    def combinations(self, sets: Sequence[Mapping[str, Sequence[Level]]]) -> list[pd.DataFrame]:
        if not sets:
            return []
        return self._fold(partial(Population.combinations, sets=sets), _more_combinations)

    def averaged(self, compute: Averager, by: Sequence[str] = ()) -> dict[Group, list[Quantities]]:
        orders, sums = self._fold(partial(_totals, compute, by), partial(_more_totals, by), by)
        if not sums:
            raise DataError(f"by={listing(by)} is missing on every row. Choose another column.")
        ranks = [{level: k for k, level in enumerate(order)} for order in orders]
        groups = sorted(sums, key=lambda group: list(map(dict.__getitem__, ranks, group)))
        return {
            group: [Quantities(*(part / sums[group][0] for part in one)) for one in sums[group][1]]
            for group in groups
        }


def _visit(fitted: Fitted, visit: Callable[[Population], T], training: Training) -> T:
    return visit(Population.on(fitted, training))


def _more_levels(variable: Variable, first: list[Level], second: list[Level]) -> list[Level]:
    if len(levels := joined_levels(first, second)) > MOST_SETTINGS:
        raise DataError(
            f"'{variable.name}' has over {MOST_SETTINGS:,} values. Choose some with at=."
        )
    return levels


def _more_combinations(first: list[pd.DataFrame], second: list[pd.DataFrame]) -> list[pd.DataFrame]:
    return [pd.concat(pair).drop_duplicates() for pair in zip(first, second, strict=True)]


def _wider(first: list[Extent], second: list[Extent]) -> list[Extent]:
    found = []
    for a, b in zip(first, second, strict=True):
        ends = sorted({a.low, a.high, b.low, b.high})
        mass, only_ends = a.mass + b.mass, a.only_ends and b.only_ends and len(ends) <= 2
        mean = a.mean + (b.mean - a.mean) * b.mass / mass
        found.append(Extent(ends[0], ends[-1], only_ends, mean, mass, a.whole and b.whole))
    return found


# Totals are each column's levels, and each group's sums.
_Totals = tuple[list[list[Level]], dict[Group, Any]]


def _totals(compute: Averager, by: Sequence[str], population: Population) -> _Totals:
    sums = {}
    for group, some in population.groups(by):
        totals = (tuple(np.multiply(part, some.mass) for part in one) for one in compute(some))
        sums[group] = some.mass, tuple(totals)
    return [list(population.frame.factor(name).levels) for name in by], sums


def _more_totals(by: Sequence[str], first: _Totals, second: _Totals) -> _Totals:
    sums = add(first[1], second[1])
    require_settings(len(sums), f"by={listing(by)}")
    return list(map(joined_levels, first[0], second[0])), sums
