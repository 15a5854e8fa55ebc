"""A response's coding. It is learned from the training rows once, and applied to any rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.frames import Column, Factor, as_factor, as_numbers, match_levels


@dataclass(frozen=True)
class Response:
    name: str
    classes: tuple[Any, ...] = ()  # by number; of a labelled binary response, the event is second
    fractional: bool = False  # The family is one of counts, and the values are not whole.

    def code(
        self, sides: Sequence[Column], row_label: Callable[[int], str]
    ) -> tuple[Floats, Floats | None]:
        """Return the numbers that the likelihood takes, and the trials of a `cbind()`.

        A class that the fit never saw is coded as -1.
        """
        if self.classes and (isinstance(sides[0], Factor) or self.classes != (0, 1)):
            factor = as_factor(sides[0])
            return factor.lookup(match_levels(factor.levels, self.classes), -1, float), None
        y, *misses = (as_numbers(side, self.name, row_label) for side in sides)
        if self.classes:
            return np.where((y == 0) | (y == 1), y, -1.0), None
        if not misses:
            return y, None
        trials = y + misses[0]
        return y / np.where(trials > 0, trials, 1), trials
