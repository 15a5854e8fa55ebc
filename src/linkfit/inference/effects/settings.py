"""What `at=` and `by=` ask for, checked against the model's variables."""

from collections.abc import Callable, Container, Iterator, Mapping
from itertools import product
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from linkfit.arrays import as_list
from linkfit.errors import DataError, listing, nearest
from linkfit.frames import Level, match_levels
from linkfit.frames.columns import plain
from linkfit.inference.effects.variables import Variable, Variables

MOST_SETTINGS = 10_000  # This limits the combinations of `by` and `at`.


def require_settings(count: int, what: str) -> None:
    if count > MOST_SETTINGS:
        raise DataError(
            f"{what} makes {count:,} combinations; the limit is {MOST_SETTINGS:,}. "
            "Use fewer values, or cut a numeric column into bands."
        )


def names_of(keyword: str, given: Any) -> list[str]:
    """Turn one name or several into a list."""
    names = as_list(given)
    if not names or not all(isinstance(name, str) for name in names):
        raise DataError(f"{keyword} must be a column's name or a list of names.")
    return list(dict.fromkeys(names))


def read_by(by: Any, at: Container[str]) -> list[str]:
    names = [] if by is None else names_of("by=", by)
    if twice := [name for name in names if name in at]:
        raise DataError(f"{listing(twice)} is in both by= and at=. Keep one of them.")
    return names


def read_at(
    at: Any, variables: Variables, levels_of: Callable[[Variable], list[Level]]
) -> dict[str, list[Level]]:
    """Check the values of `at` against what each variable can be, and return them as lists."""
    if at is not None and not isinstance(at, Mapping):
        raise DataError("at= must map variables to values, such as at={'age': [30, 60]}.")
    found = {}
    for name, given in (at or {}).items():
        variable = variables.named(name, made=False)
        values = as_list(given)
        if not values:
            raise DataError(f"at= gives '{name}' no value. Give one, or a list.")
        require_settings(len(values), f"at= for '{name}'")
        levels = None if variable.numeric else levels_of(variable)
        found[name] = list(dict.fromkeys(checked_values("at=", name, values, levels)))
    require_settings(prod(map(len, found.values())), "at=")
    return found


def checked_values(
    keyword: str, name: str, values: list[Any], levels: list[Level] | None
) -> list[Level]:
    """Match values to a factor's levels or, if there are none, make sure that they are numbers."""
    if levels is None:
        for value in values:
            if not isinstance(value, Real) or not np.isfinite(float(value)):
                raise DataError(
                    f"{keyword} gives '{name}' {value!r}, but it needs a finite number."
                )
        return [plain(float(value)) for value in values]
    places = match_levels([plain(value) for value in values], levels)
    if -1 in places:
        stray = values[places.index(-1)]
        raise DataError(
            f"{keyword} gives '{name}' the level {stray!r}, which the fit did not see."
            f"{nearest(stray, map(str, levels))} It knows {listing(levels, 8)}."
        )
    return [levels[place] for place in places]


def settings(values: Mapping[str, list[Level]]) -> Iterator[dict[Any, Level]]:
    """Yield every combination of the values."""
    return (dict(zip(values, chosen, strict=True)) for chosen in product(*values.values()))
