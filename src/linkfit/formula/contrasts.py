"""Contrasts turn a factor's levels into columns."""

from dataclasses import dataclass

import numpy as np

from linkfit.arrays import Floats
from linkfit.frames.columns import Level

# These contrasts are dense matrices, so each has a limit on its levels.
MAX_LEVELS = {"sum": 2000, "helmert": 2000, "poly": 95}
CONTRASTS = ("treatment", *MAX_LEVELS)


@dataclass(frozen=True)
class Coding:
    """A coding has a factor's training levels. The first is the base of treatment contrasts."""

    levels: tuple[Level, ...]
    contrast: str = "treatment"

    def suffixes(self, full: bool) -> list[str]:
        """Return what goes in brackets in the name of each column."""
        if full:
            return [str(level) for level in self.levels]
        match self.contrast:
            case "treatment":
                return [f"T.{level}" for level in self.levels[1:]]
            case "sum":
                return [f"S.{level}" for level in self.levels[:-1]]
            case "helmert":
                return [f"H.{level}" for level in self.levels[1:]]
        count = len(self.levels) - 1
        return [".L", ".Q", ".C", *(f"^{power}" for power in range(4, count + 1))][:count]

    def matrix(self) -> Floats:
        """Return the dense contrast matrix. Entry [j, i] is what level i has in column j."""
        k = len(self.levels)
        if self.contrast == "sum":
            return np.hstack([np.eye(k - 1), -np.ones((k - 1, 1))])
        if self.contrast == "helmert":
            return (np.diag(np.arange(k)) - np.tri(k, k, -1))[1:]
        scores, basis = np.arange(k) - (k - 1) / 2, np.full((k, k), k**-0.5)
        for j in range(1, k):
            column = scores * basis[j - 1]
            for _ in range(2):  # The second pass removes what rounding left.
                column -= (basis[:j] @ column) @ basis[:j]
            basis[j] = column / np.linalg.norm(column)
        return basis[1:]
