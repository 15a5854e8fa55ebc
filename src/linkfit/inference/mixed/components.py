"""The variance components, with their Wald or profile intervals."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.choices import IntervalMethod
from linkfit.errors import DataError, listing, require_choice, warn
from linkfit.marginal import profile
from linkfit.models.fitted import Fitted
from linkfit.models.mixed.effects import RandomEffects
from linkfit.progress import progress
from linkfit.threads import numerics
from linkfit.uncertainty.results import critical_value

_MOST_DOUBLINGS = 40
_ENDLESS = 20.0  # A limit this far away on the scale of a log is no limit.
_Height = Callable[[float], float]


def random_of(fitted: Fitted, what: str) -> RandomEffects:
    if fitted.random is None:
        raise DataError(f"{what} needs random effects. Add a term such as (1 | group).")
    return fitted.random


def listed(random: RandomEffects) -> Iterator[tuple[str, list[int]]]:
    """Yield the label of each standard deviation and correlation, with its one or two columns."""
    for grouping, own in zip(random.structure.groupings, random.structure.columns, strict=True):
        name, columns = grouping.name, grouping.columns
        for j, column in enumerate(columns):
            yield f"sd({name}: {column})", [own.start + j]
        for i, j in (pair for block in grouping.blocks for pair in combinations(block, 2)):
            yield f"corr({name}: {columns[i]}, {columns[j]})", [own.start + i, own.start + j]


def components(fitted: Fitted, level: float, ci: str) -> pd.DataFrame:
    require_choice("ci", ci, IntervalMethod)
    random, cutoff = random_of(fitted, "components()"), float(critical_value(level, np.inf))
    with numerics():
        rows = {label: _wald(random, columns, level) for label, columns in listed(random)}
        if random.is_linear:
            half = cutoff * np.linalg.norm(random.slopes.value.log_sigma)
            sigma = np.sqrt(fitted.statistics.dispersion)
            rows["sigma"] = np.append(sigma, _limits_about(sigma, half))
        table = pd.DataFrame.from_dict(rows, "index", float, ["estimate", "lower", "upper"])
        return table if ci == "wald" else _profiled(fitted, table, cutoff)


def _wald(random: RandomEffects, columns: list[int], level: float) -> Floats:
    """Take limits on the scale of a log, or of Fisher's z. On the boundary there are none."""
    cutoff = float(critical_value(level, random.df_of_variance(columns[0])))
    rows, moves = random.factor[columns], random.slopes.value.factor[:, columns]
    deviations, sides = random.deviations[columns], np.array([-cutoff, cutoff])
    of_logs = np.vecdot(moves, rows) / deviations**2
    if len(columns) == 1:
        return np.append(deviations, _limits_about(deviations[0], cutoff * np.linalg.norm(of_logs)))
    value = random.correlation[*columns]
    of_value = np.vecdot(moves, rows[::-1]).sum(axis=1) / deviations.prod()
    se = np.linalg.norm(of_value - value * of_logs.sum(axis=1)) / (1 - value**2)
    limits = np.tanh(np.arctanh(value) + sides * se) if abs(value) < 1 else sides * np.nan
    return np.append(value, limits)


def _limits_about(deviation: float, half: np.floating) -> Floats:
    """Return the limits that are so far on each side of a standard deviation's log."""
    return deviation * np.exp(np.array([-1, 1]) * (np.inf if half > _ENDLESS else half))


def _profiled(fitted: Fitted, wald: pd.DataFrame, cutoff: float) -> pd.DataFrame:
    solved = fitted.require("ci='profile'").rows_for("ci='profile'").mixed
    assert solved is not None and fitted.random is not None
    problem, solution = solved
    optimum, to_raw = solution.optimum, problem.to_raw
    units = np.linalg.norm(to_raw @ optimum.final.parameters.scale, axis=1)
    table, can_vanish = wald.copy(), set()
    with progress("Profiling", len(table)) as advance:
        for label, columns in [*listed(fitted.random), ("sigma", [])][: len(table)]:
            value = float(table.loc[label, "estimate"])
            if not columns:
                height = profile.of_sigma(optimum)
                limits = [_outwards(height, value, value * k, k, cutoff) for k in (0.8, 1.25)]
            elif len(columns) == 1:
                height = profile.of_deviation(optimum, to_raw, columns[0])
                first = max(1.5 * value, units[columns[0]])
                lower = _between(height, value, 0.0, cutoff)
                limits = [lower, _outwards(height, value, first, 2.0, cutoff)]
                if lower == 0:
                    can_vanish.add(columns[0])
            elif can_vanish.intersection(columns):
                limits = [-1.0, 1.0]  # At a variance of zero, any correlation will do.
            else:
                height = profile.of_correlation(optimum, to_raw, columns)
                limits = [_between(height, value, end, cutoff) for end in (-1.0, 1.0)]
            table.loc[label, ["lower", "upper"]] = limits
            advance(1)
    if len(failed := table.index[table[["lower", "upper"]].isna().any(axis=1)]):
        warn(f"The profile of {listing(failed)} has no optimum in places, so a limit is NaN.")
    return table


def _between(height: _Height, estimate: float, end: float, cutoff: float) -> float:
    """Find the limit between the estimate and the end of its range, which may be the end itself."""
    inside = estimate
    for share in (0.3, 0.7, 1.0):  # Short strides keep each search near the one before.
        outside = estimate + share * (end - estimate)
        if not height(outside) < cutoff:
            return _crossing(height, inside, outside, cutoff)
        inside = outside
    return end


def _outwards(
    height: _Height, inside: float, outside: float, factor: float, cutoff: float
) -> float:
    for _ in range(_MOST_DOUBLINGS):
        if not height(outside) < cutoff:
            return _crossing(height, inside, outside, cutoff)
        inside, outside = outside, outside * factor
    return np.inf if factor > 1 else 0.0


def _crossing(height: _Height, inside: float, outside: float, cutoff: float) -> float:
    from scipy.optimize import brentq

    def excess(value: float) -> float:
        return float(np.minimum(height(value), 10 * cutoff)) - cutoff

    try:
        return float(brentq(excess, inside, outside, xtol=1e-7 * abs(outside - inside)))
    except ValueError:  # It met a NaN.
        return np.nan
