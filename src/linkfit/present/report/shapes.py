"""The shape of a variable's average prediction in words: a curve's legs, or many levels' range."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.frames import Level
from linkfit.inference.effects.margins import MeanResponse, with_limits
from linkfit.inference.effects.population import Population
from linkfit.inference.effects.variables import Variable
from linkfit.present.evidence import Evidence
from linkfit.present.plots import effect_values
from linkfit.present.plots.subject import Subject
from linkfit.present.report import statements
from linkfit.present.report.statements import Statement
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities

_POINTS = 31
_TAIL = 0.025  # So much of the data lies beyond each end of what is described.
_SLIGHT = 0.1  # A leg under this share of the curve's height is passed over.
_MOST = 0.75
_FLAT = 1e-3  # A change under this share of its interval's width is what a penalty left of none.


class Shape(NamedTuple):
    grid: Floats
    means: Floats  # along the grid; of several classes, the last one's
    turns: list[int]  # the positions of its ends, peaks and troughs
    legs: Floats  # the change from each turn to the next, as (leg, class, estimate and limits)

    @property
    def places(self) -> list[str]:
        return [number_text(x) for x in self.grid[self.turns].tolist()]

    @property
    def is_flat(self) -> bool:
        change, lower, upper = self.legs[:, -1].T
        return bool((np.abs(change) < _FLAT * (upper - lower)).all() and np.isfinite(upper).all())


def is_curved(variable: Variable) -> bool:
    """Say whether a number enters through a function of it, so that it has no one slope."""
    is_plain = list(variable.smooth) == [variable.name] and not variable.steps
    return variable.numeric and bool(variable.smooth) and not is_plain


def number_text(value: Level) -> str:
    """Write a value of a variable. One that may be a year has no comma."""
    is_large = isinstance(value, float) and abs(value) >= 1e4
    return format(value, ",.12g" if is_large else ".12g").replace("-", "−")


def round_quantiles(x: Floats, shares: Floats) -> Floats:
    """Pick distinct values from the data, rounded to as few digits as keep them apart."""
    values = np.quantile(x, shares, method="nearest")
    values = values if np.ptp(values) else np.array([x.min(), x.max()])
    digits = statements.significant_digits(values, 3)
    if values.min() < 0 < values.max():  # Near zero, significant digits would be far too many.
        values = values.round(digits - 1 - int(np.floor(np.log10(np.abs(values).max())))) + 0.0
    return np.unique(np.clip([float(f"{value:.{digits}g}") for value in values], x.min(), x.max()))


def curve(subject: Subject, rows: Population, variable: Variable) -> Shape | None:
    """Trace the average prediction over the middle of the data, if the fit determines it."""
    fitted, x = subject.averaged, statements.values_of(subject, variable.name)
    assert x is not None
    grid = round_quantiles(x, np.linspace(_TAIL, 1 - _TAIL, _POINTS))
    found = _means(subject, rows, variable, grid.tolist())
    if not np.isfinite(means := found.value[:, -1]).all() or not np.ptp(means):
        return None
    turns = _turns(means)
    legs = Quantities(*(np.diff(part[turns], axis=0) for part in found))
    with numerics():
        table = fitted.uncertainty.table(legs, 0.95, pd.RangeIndex(legs.value.size), averages=True)
    values = table[["estimate", "lower", "upper"]].to_numpy().reshape(*legs.value.shape, 3)
    return Shape(grid, means, turns, values)


def _means(
    subject: Subject, rows: Population, variable: Variable, levels: Sequence[Level]
) -> Quantities:
    with numerics():
        found = MeanResponse(subject.averaged, rows).at_levels(variable, levels)
    return with_limits(subject.averaged, found)


def _turns(means: Floats) -> list[int]:
    steps = np.diff(means)
    moving = np.flatnonzero(np.abs(steps) > 1e-9 * np.ptp(means))
    turns = [0, *(int(b) for a, b in pairwise(moving) if steps[a] * steps[b] < 0), len(means) - 1]
    while len(turns) > 2:
        sizes = np.abs(np.diff(means[turns]))
        if sizes[k := int(sizes.argmin())] >= _SLIGHT * np.ptp(means):
            break
        turns = [at for i, at in enumerate(turns) if i not in (k, k + 1) or i in (0, len(sizes))]
    return turns


def describe_curve(
    subject: Subject, name: str, found: Shape, evidence: Evidence | None, where: str = ""
) -> Statement:
    """Word a curve. Without `evidence` for the whole of it, its legs' intervals are the judge."""
    places, heights = found.places, statements.heights(subject, found.means[found.turns])
    change = f"As {name} goes from {places[0]} to {places[-1]}{where}"
    if found.is_flat:
        level = f"{statements.mean_phrase(subject)} stays at "
        return Statement(change, level + statements.heights(subject, found.means[:1])[0], "", False)
    ways = ["rise" if step > 0 else "fall" for step in found.legs[:, -1, 0]]
    legs = []
    for k, way in enumerate(ways, 1):
        start = f" from {heights[0]}" if k == 1 else ""
        turn = f" at {places[k]}" if k < len(ways) else ""
        legs.append(f"{way}s{start} to {heights[k]}{turn}")
    shapes = {("fall", "rise"): "a U-shaped", ("rise", "fall"): "a hump-shaped"}
    result = f"follows {shapes.get(tuple(ways), 'a')} curve: it {', then '.join(legs)}"  # type: ignore[arg-type]
    result = result if len(ways) > 1 else legs[0] + _where_steepest(subject, name, found)
    _, lower, upper = found.legs[:, -1].T
    clear = (lower > 0) | (upper < 0)
    doubts = [statements.p_for(evidence, f"{name} as a whole")] if evidence else []
    is_clear = evidence.is_clear if evidence and evidence.is_whole else bool(clear.any())
    if np.isfinite(upper).all() and not clear.all() and (is_clear or not any(doubts)):
        unclear = [
            f"the {ways[k]} from {places[k]} to {places[k + 1]}" for k in np.flatnonzero(~clear)
        ]
        doubts.append(f"{' and '.join(unclear)} could be chance")
    doubt = "; ".join(filter(None, doubts))
    return Statement(change, f"{statements.mean_phrase(subject)} {result}", doubt, is_clear)


def _where_steepest(subject: Subject, name: str, found: Shape) -> str:
    """Say if most of a steady rise or fall happens in one half of the range."""
    grid, means = found.grid, subject.means(found.means)
    done, middle = (means - means[0]) / (means[-1] - means[0]), (grid[0] + grid[-1]) / 2
    if (early := float(grid[np.argmax(done >= _MOST)])) <= middle:
        return f", mostly before {name} passes {number_text(early)}"
    if (late := float(grid[np.flatnonzero(done <= 1 - _MOST)[-1]])) >= middle:
        return f", mostly after {name} passes {number_text(late)}"
    return ""


def describe_levels(
    subject: Subject, rows: Population, factor: Variable, name: str, evidence: Evidence
) -> Statement | None:
    """Give the range of a factor whose levels are too many to go through."""
    total = len(levels := subject.population.levels(factor))
    if isinstance(factor.key, str):  # A factor that is cut from a number has no column to count.
        levels, _ = effect_values.commonest(subject, factor, effect_values.MOST_LEVELS)
    means = _means(subject, rows, factor, levels).value[:, -1]
    known = np.flatnonzero(np.isfinite(means))
    if len(known) < 4 or not np.ptp(means[known]):
        return None
    ends = known[np.argsort(means[known])[[0, -1]]]
    quartiles = np.quantile(means[known], [0.25, 0.75])
    low, high, *middle = statements.heights(subject, np.append(means[ends], quartiles))
    lowest, highest = (subject.names.level(factor.name, levels[k]) for k in ends)
    half = f"half of them between {middle[0]} and {middle[1]}"
    half = half if middle[0] != middle[1] else f"half or more at {middle[0]}"
    some = f"{len(known):,} of " * (len(known) < total)
    return Statement(
        f"Across {some}the {total:,} levels of {name}",
        f"{statements.mean_phrase(subject)} is estimated to run from {low} ({lowest}) to {high} "
        f"({highest}), with {half}",
        statements.p_for(evidence, f"{name} as a whole"),
        evidence.is_clear,
    )
