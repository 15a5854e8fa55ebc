"""Whom effects and means are averaged over: a `Population` in memory, or one per partition."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from linkfit.dask.frames import joined_levels
from linkfit.dask.training import PartitionedTraining
from linkfit.errors import DataError, listing
from linkfit.formula.syntax import Expr
from linkfit.frames import Level
from linkfit.inference.effects.averages import Average
from linkfit.inference.effects.population import Extent, Population
from linkfit.inference.effects.settings import MOST_SETTINGS, require_settings
from linkfit.inference.effects.variables import Variable
from linkfit.models.fitted import Fitted, Training
from linkfit.solve.dataset import add

T = TypeVar("T")
Group = tuple[Level, ...]
Averager = Callable[[Population], list[Average]]


class ReferenceGrid(Protocol):
    """See `Population` for what each method gives."""

    def levels(self, variable: Variable) -> list[Level]: ...

    def extents(self, names: Sequence[str]) -> list[Extent]: ...

    def indicators(self, names: Sequence[str]) -> list[str]: ...

    def grid(self, values: Mapping[Expr, Sequence[Level]]) -> Population: ...

    def averaged(self, compute: Averager, by: Sequence[str] = ()) -> dict[Group, list[Average]]: ...


def reference_grid(fitted: Fitted, what: str) -> ReferenceGrid:
    """Those of the training rows."""
    if isinstance(fitted.training, PartitionedTraining):
        return _Partitioned(fitted.without_rows, fitted.training)
    return Population.of(fitted, what)


@dataclass(frozen=True)
class _Partitioned:
    """Each question is one pass."""

    fitted: Fitted
    training: Training

    def _fold(
        self, visit: Callable[[Population], T], merge: Callable[[T, T], T], also: Sequence[str] = ()
    ) -> T:
        return self.training.fold(partial(_visit, self.fitted, visit), merge, also)

    def levels(self, variable: Variable) -> list[Level]:
        if variable.levels is not None:
            return variable.levels
        return self._fold(partial(_levels, variable), partial(_more_levels, variable))

    def extents(self, names: Sequence[str]) -> list[Extent]:
        if not names:
            return []
        return self._fold(partial(Population.extents, names=names), _wider)

    def indicators(self, names: Sequence[str]) -> list[str]:
        if not (names := Population.on(self.fitted, self.training.example).indicators(names)):
            return []
        visit = partial(Population.indicators, names=names)
        return self._fold(visit, lambda a, b: [name for name in a if name in b])

    def grid(self, values: Mapping[Expr, Sequence[Level]]) -> Population:
        return Population.on(self.fitted, self.training.example).grid(values)

    def averaged(self, compute: Averager, by: Sequence[str] = ()) -> dict[Group, list[Average]]:
        orders, sums = self._fold(partial(_totals, compute, by), partial(_more_totals, by), by)
        ranks = [{level: k for k, level in enumerate(order)} for order in orders]
        groups = sorted(sums, key=lambda group: list(map(dict.__getitem__, ranks, group)))
        return {
            group: [Average(*(part / sums[group][0] for part in one)) for one in sums[group][1]]
            for group in groups
        }


def _visit(fitted: Fitted, visit: Callable[[Population], T], training: Training) -> T:
    return visit(Population.on(fitted, training))


def _levels(variable: Variable, population: Population) -> list[Level]:
    return _more_levels(variable, population.levels(variable), [])


def _more_levels(variable: Variable, first: list[Level], second: list[Level]) -> list[Level]:
    if len(levels := joined_levels(first, second)) > MOST_SETTINGS:
        raise DataError(
            f"'{variable.name}' has over {MOST_SETTINGS:,} values. Choose some with at=."
        )
    return levels


def _wider(first: list[Extent], second: list[Extent]) -> list[Extent]:
    found = []
    for a, b in zip(first, second, strict=True):
        ends = sorted({a.low, a.high, b.low, b.high})
        mass, only_ends = a.mass + b.mass, a.only_ends and b.only_ends and len(ends) <= 2
        mean = a.mean + (b.mean - a.mean) * b.mass / mass
        found.append(Extent(ends[0], ends[-1], only_ends, mean, mass))
    return found


_Totals = tuple[list[list[Level]], dict[Group, Any]]  # each column's levels, and the groups' sums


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
