"""Contrasts turn a factor's levels into columns."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.frames.columns import Factor, KnownLevels, Level, match_levels

# These contrasts are dense matrices, so each has a limit on its levels.
MAX_LEVELS = {"sum": 2000, "helmert": 2000, "poly": 95}
CONTRASTS = ("treatment", *MAX_LEVELS)
_SPARSE_LEVELS = 64  # From this many levels, sum contrasts are faster as a sparse matrix.
_SPARSE_SHARE = 1 / 30  # That holds while the last level, whose rows are full, has no more of them.
_ROWS_PER_LEVEL = 4  # Fewer rows may only be examples of the levels, as on Dask, and show no share.


@dataclass(frozen=True)
class Coding:
    """A coding has a factor's training levels. The first is the base of treatment contrasts."""

    levels: tuple[Level, ...]
    contrast: str = "treatment"
    base_position: int = 0  # where the base stood among the levels before `ref=` moved it
    is_sparse: bool = field(default=False, compare=False)  # It decides only how columns are kept.

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", KnownLevels.of(self.levels))

    def stored_for(self, factor: Factor) -> "Coding":
        """Choose the storage that suits the training rows. Every frame is then encoded alike."""
        most = len(factor) // _ROWS_PER_LEVEL
        if self.contrast != "sum" or not _SPARSE_LEVELS <= len(self.levels) <= most:
            return self
        (last,) = match_levels(self.levels[-1:], factor.levels)
        full_rows = int(np.count_nonzero(factor.codes == last))
        return replace(self, is_sparse=full_rows <= _SPARSE_SHARE * len(factor))

    def sparse_rows(self) -> Any:
        """Return `matrix()` transposed, as a SciPy CSR array with a row for each level."""
        from scipy.sparse import csr_array

        return csr_array(self.matrix().T)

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
