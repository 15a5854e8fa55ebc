"""The numbers and the words of an effect plot."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.inference.effects.contrasts import contrasts
from linkfit.inference.effects.means import means
from linkfit.inference.effects.population import Population
from linkfit.inference.effects.reference_grid import ReferenceGrid
from linkfit.inference.effects.settings import checked_values
from linkfit.inference.effects.variables import Variable, Variables
from linkfit.present.plots import style
from linkfit.present.plots.reduce import covering, largest
from linkfit.present.plots.subject import Subject, event_name, mean_name

MOST_LEVELS, MOST_NAMED, _MOST_BY_CLASS = 300, 20, 8
_GRID_POINTS = 21


class Series(NamedTuple):
    label: str
    cells: Floats  # At each value it has the estimate, the lower limit and the upper limit.


class _Part(NamedTuple):
    """A group of rows, with what is found for it at some of the variable's values."""

    label: str
    cells: Floats  # (class, 3, value), and NaN beyond the group's own range


@dataclass(frozen=True)
class Effect:
    """The numbers in one plot: means or, against `versus`, their ratios or differences."""

    subject: Subject
    name: str
    by: Any
    versus: Any

    @cached_property
    def variable(self) -> Variable:
        return Variables(self.subject.fitted.encoding)[self.name]

    @cached_property
    def x(self) -> Floats:
        population = self.subject.population
        return population.kept(population.frame.numbers(self.name))

    @cached_property
    def base(self) -> Any:
        if self.versus is None:
            return None
        levels = None if self.variable.numeric else self.subject.population.levels(self.variable)
        return checked_values("versus=", self.name, [self.versus], levels)[0]

    @cached_property
    def values(self) -> tuple[list[Any], int]:
        """The values to draw, and how many the variable has if they are levels."""
        base = [] if self.base is None else [self.base]
        if not self.variable.numeric:
            most = MOST_LEVELS
            if self.subject.fitted.model.has_classes or self.by is not None:
                most = _MOST_BY_CLASS if self.by is None else MOST_NAMED - 1
            levels, total = commonest(self.subject, self.variable, most)
            return levels + [level for level in base if level not in levels], total
        points = _GRID_POINTS * (3 if self.subject.fitted.smooths else 1 + self.is_comparison)
        grid = np.union1d(_grid(self.x, self.is_comparison, points), base).tolist()
        return grid, len(grid)

    @property
    def is_comparison(self) -> bool:
        return self.versus is not None or self.by is not None

    @property
    def is_curve(self) -> bool:
        return self.variable.numeric and self.values[1] > 2

    @property
    def kind(self) -> str:
        """The kind of contrast against `versus`. A mean that may be negative has no ratio."""
        model = self.subject.fitted.model
        if model.ratio == "odds ratio" and model.is_binomial:
            return "odds_ratio"
        return "difference" if model.is_gaussian and not model.has_log_link else "ratio"

    @property
    def is_within_groups(self) -> bool:
        """Random effects cancel from an odds ratio, so it is not averaged over them."""
        return self.versus is not None and self.kind == "odds_ratio"

    @property
    def is_ratio(self) -> bool:
        return self.base is not None and self.kind != "difference"

    @property
    def title(self) -> str:
        shown, total, names = len(self.values[0]), self.values[1], self.subject.names
        name = names(self.name)
        if not self.is_curve and (total > MOST_NAMED or shown < total):
            some = f"{shown} commonest of " if shown < total else ""
            return f"{style.label(name, 16)} ({some}{total:,}{'' if some else ' levels'})"
        more = self.against + ("" if self.by is None else f", by {style.label(names(self.by), 14)}")
        return style.label(name, 14 if more else 30) + more

    def level(self, name: str, value: Any, most: int) -> str:
        """Label a value of a column, by the user's words for it if there are any."""
        return value_label(self.subject.names.labels.get(f"{name}[T.{value}]", value), most)

    @property
    def against(self) -> str:
        return "" if self.base is None else f" against {value_label(self.base, 10)}"

    @property
    def quantity(self) -> str:
        """Name what is drawn, for the label of an axis."""
        fitted = self.subject.fitted
        predicted = mean_name(fitted)
        if self.base is None:
            return self.subject.axis_name
        return {
            "odds_ratio": f"Odds ratio of {style.label(event_name(fitted), 18)}",
            "ratio": f"Ratio of {predicted}"
            if fitted.model.is_classifier
            else f"Ratio of average {predicted}",
            "difference": f"Difference in {predicted}",
        }[self.kind]

    @cached_property
    def parts(self) -> list[_Part]:
        subject, size = self.subject, self.subject.curve_size
        if self.by is None:
            return [_Part("", self._cells(subject.typical(size), self.values[0]))]
        if not isinstance(self.by, str) or self.by == self.name:
            raise DataError(f"by= takes the name of one column other than '{self.name}'.")
        population = subject.population
        codes = population.kept(population.frame.factor(self.by).codes)
        if not 0 < (count := len(np.unique(codes[codes >= 0]))) <= len(style.COLOURS):
            raise DataError(
                f"by='{self.by}' has {count:,} values, and a plot can tell {len(style.COLOURS)} "
                "apart. Make a column of a few bands or groups, and pass that."
            )
        return [self._part(level, rows, size) for (level,), rows in population.groups([self.by])]

    def _part(self, level: Any, rows: Population, size: int) -> _Part:
        """Average over a group's own rows, and draw its curve only where it has some."""
        values = self.values[0]
        cells = self._cells(rows.systematic(size, np.arange(len(rows.weights))), values)
        if self.is_curve:
            kept = covering(np.array(values), rows.frame.numbers(self.name))
            cells[..., : kept.start] = cells[..., kept.stop :] = np.nan
        label = self.level(self.by, level, 20) or "(blank)"
        if self.subject.fitted.model.has_classes:  # The panel's title names a class instead.
            label = f"{style.label(self.by, 12)} = {label}"
        return _Part(label, cells)

    def _cells(self, rows: Population, values: list[Any]) -> Floats:
        fitted, reference, at = self.subject.averaged, ReferenceGrid(rows), {self.name: values}
        if self.base is None:
            table = means(fitted, reference, self.name, at, "data", 0.95)
        else:
            table = contrasts(fitted, reference, self.name, self.base, self.kind, at=at)
        cells = table[["estimate", "lower", "upper"]].to_numpy()
        cells = cells.reshape(-1, len(values) - (self.base is not None), 3).swapaxes(1, 2)
        if self.base is not None:
            cells = np.insert(cells, values.index(self.base), float(self.is_ratio), axis=2)
        cells = np.where(np.isinf(cells) | (self.is_ratio & (cells == 0)), np.nan, cells)
        return self.subject.means(cells) if self.base is None else cells

    @cached_property
    def classes(self) -> list[int]:
        """The classes to draw, which of many are the likeliest. Any other model has one output."""
        sizes = sum(np.nansum(part.cells[:, 0], axis=1) for part in self.parts)
        return sorted(np.argsort(-np.asarray(sizes))[: len(style.COLOURS)].tolist())

    def lines(self, classes: list[int]) -> list[Series]:
        if self.by is not None or not self.subject.fitted.model.has_classes:
            return [Series(part.label, part.cells[classes[0]]) for part in self.parts]
        names = self.subject.class_labels(classes)
        return [
            Series(name, self.parts[0].cells[k]) for k, name in zip(classes, names, strict=True)
        ]


def value_label(value: Any, most: int) -> str:
    return style.label(f"{value:.12g}" if isinstance(value, float) else value, most)


def _grid(x: Floats, is_comparison: bool, points: int) -> Floats:
    """Space values evenly, and closer where the rows are. Of many rows, drop the outermost."""
    distinct = pd.unique(x)
    if len(distinct) <= 2:
        return np.sort(distinct)
    # A comparison's interval grows fastest at the ends, where it would flatten the rest.
    tail = 0.01 if is_comparison and len(x) > 200 else 0.001 if len(x) > 2000 else 0
    dense = np.quantile(x, np.linspace(tail, 1 - tail, _GRID_POINTS // 2), method="nearest")
    low, high = dense[[0, -1]] if dense[0] < dense[-1] else (x.min(), x.max())
    return np.union1d(dense, np.linspace(low, high, points))


def commonest(subject: Subject, variable: Variable, most: int) -> tuple[list[Any], int]:
    """Return a factor's `most` commonest levels, and how many it has."""
    population = subject.population
    levels = population.levels(variable)
    if len(levels) <= most:
        return levels, len(levels)
    factor = population.frame.factor(variable.name)
    sizes = np.bincount(population.kept(factor.codes), population.weights)
    return [factor.levels[code] for code in largest(sizes, most)], len(levels)
