"""A grouping is a factor of one column, or of the combinations of several, whatever their types."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from linkfit.arrays import Ints
from linkfit.design.pieces import Indicators
from linkfit.errors import DataError
from linkfit.formula.algebra import Expansion
from linkfit.formula.calls import factor_call
from linkfit.formula.learning import TrainingRows
from linkfit.formula.part import Part
from linkfit.frames.columns import Factor, KnownLevels, Level, as_factor
from linkfit.frames.frame import Frame

UNSEEN, MISSING = -1, -2


def grouping_names(side: Expansion) -> list[tuple[str, ...]] | None:
    """Read what follows a bar as the columns of each grouping, or give None if it is not that."""
    found = [[factor_call(variable).inner for variable in term] for term in side.terms]
    is_plain = all(isinstance(name, str) for names in found for name in names)
    if not found or not is_plain or side.offsets or side.bars:
        return None
    return [tuple(map(str, names)) for names in found]


def as_terms(names: Sequence[str]) -> Part:
    """Return terms that need just these columns."""
    return Part(tuple((name,) for name in names), False, (), {})


@dataclass(frozen=True)
class Grouping:
    name: str
    variables: tuple[str, ...]
    levels: tuple[tuple[Level, ...], ...]  # of each variable
    combinations: Ints | None  # those that occur, sorted, if there are several variables

    def __post_init__(self) -> None:
        if not all(isinstance(own, KnownLevels) for own in self.levels):
            object.__setattr__(self, "levels", tuple(map(KnownLevels.of, self.levels)))

    @staticmethod
    def of(name: str, variables: tuple[str, ...], rows: TrainingRows) -> "Grouping":
        """Learn the levels that the training rows have."""
        levels = tuple(tuple(rows.levels(partial(_factor, v), True)) for v in variables)
        found = Grouping(name, variables, levels, None)
        if len(variables) == 1:
            return found
        if prod(map(len, levels)) >= 2**62:
            raise DataError(f"'{name}' has too many combinations. Make one column of them.")
        keys = rows.levels(found._combined_factor, True)
        return replace(found, combinations=np.sort(np.array(keys, np.int64)))

    @property
    def count(self) -> int:
        return len(self.levels[0] if self.combinations is None else self.combinations)

    @property
    def index(self) -> pd.Index:
        """The levels, which for a:b are pairs."""
        if self.combinations is None:
            return pd.Index(self.levels[0], name=self.variables[0])
        return pd.MultiIndex(self.levels, self.split(self.combinations), names=self.variables)

    def split(self, combinations: Ints) -> Any:
        """Return each variable's levels in these combinations, by number."""
        return np.unravel_index(combinations, tuple(map(len, self.levels)))

    def spelt(self, places: Ints) -> list[str]:
        """Spell some levels."""
        codes = [places] if self.combinations is None else self.split(self.combinations[places])
        each = ([str(own[k]) for k in at] for own, at in zip(self.levels, codes, strict=True))
        return list(map(":".join, zip(*each, strict=True)))

    def codes(self, frame: Frame) -> Ints:
        """Number each row's level, or give `UNSEEN` or `MISSING`."""
        found = self.indicators(frame)
        return found.column_of[found.codes]

    def indicators(self, frame: Frame) -> Indicators:
        """Give each level a column. `column_of` may hold `UNSEEN` and `MISSING`."""
        if self.combinations is None:
            factor = frame.factor(self.variables[0])
            return Indicators(factor.codes, _places(factor, self.levels[0]), self.count)
        factor = self._combined_factor(frame)
        keys = np.array(factor.levels, np.int64)
        places = np.minimum(np.searchsorted(self.combinations, keys), self.count - 1)
        places = np.where(self.combinations[places] == keys, places, np.minimum(keys, UNSEEN))
        return Indicators(factor.codes, np.append(places, MISSING), self.count)

    def label(self, frame: Frame, row: int) -> str:
        """Spell a row's level, whether or not it is known."""
        factors = map(frame.factor, self.variables)
        return ":".join(str(factor.levels[factor.codes[row]]) for factor in factors)

    def _combined_factor(self, frame: Frame) -> Factor:
        """Number each row's combination among all that the variables' levels could make."""
        key = Grouping, self.variables
        if key in frame.memo and frame.memo[key][0] is self.levels:
            return frame.memo[key][1]
        keys = None
        for name, levels in zip(self.variables, self.levels, strict=True):
            factor = frame.factor(name)
            own = _places(factor, levels)[factor.codes]
            worst = own if keys is None else np.minimum(keys, own)
            keys = own if keys is None else np.where(worst < 0, worst, keys * len(levels) + own)
        assert keys is not None
        frame.memo[key] = self.levels, as_factor(keys)
        return frame.memo[key][1]


def _places(factor: Factor, levels: tuple[Level, ...]) -> Ints:
    return np.append(factor.places_among(levels), MISSING).astype(np.int64, copy=False)


def _factor(name: str, frame: Frame) -> Factor:
    return frame.factor(name)
