"""A Cholesky factor that gains and loses columns, as an active set does."""

from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs

from linkfit.arrays import Floats, Ints, Mask


class Cholesky:
    """It keeps the upper factor among `members`. A column joins or leaves in O(k^2), not O(k^3)."""

    def __init__(self, dtype: Any) -> None:
        self.members: Ints = np.zeros(0, int)
        self.upper = np.empty((0, 0), dtype)  # the factor is its leading square; the rest is room
        self._potrf, self._trtrs = get_lapack_funcs(("potrf", "trtrs"), dtype=dtype)

    def append(self, new: Ints, rows: Floats) -> bool:
        """Add the matrix's `rows`, whose columns are the members and then `new`.

        Return False, and change nothing, if the result would not be positive definite.
        """
        size, end = len(self.members), len(self.members) + len(new)
        border = self.substitute(rows[:, :size].T)
        corner, failed = self._potrf((rows[:, size:] - border.T @ border).T, lower=1, clean=0)
        if failed:
            return False
        if end > len(self.upper):
            old, self.upper = self.upper, np.empty((end + end // 2,) * 2, self.upper.dtype)
            self.upper[:size, :size] = old[:size, :size]
        self.upper[:size, size:end], self.upper[size:end, size:end] = border, corner.T
        self.members = np.append(self.members, new)
        return True

    def keep(self, kept: Mask) -> None:
        """Remove the other members. Those at the end cost nothing."""
        size = int(kept.nonzero()[0].max(initial=-1)) + 1
        if len(gone := (~kept[:size]).nonzero()[0]):
            from linkfit.paths.kernels import delete_columns

            delete_columns(self.upper, size, gone)
        self.members = self.members[kept]

    def solve(self, right: Floats) -> Floats:
        """Return the matrix's inverse times `right`."""
        return self.substitute(self.substitute(right), transposed=True)

    def pivots(self) -> Floats:
        """Return what is left of each member's diagonal once the earlier ones are eliminated."""
        return self.upper.diagonal()[: len(self.members)] ** 2

    def substitute(self, right: Floats, *, transposed: bool = False) -> Floats:
        """Solve with the lower factor, or with its transpose."""
        if not len(self.members):
            return right
        lower = self.upper[: len(self.members)].T
        return self._trtrs(lower, right, lower=1, trans=transposed, lda=len(self.upper))[0]
