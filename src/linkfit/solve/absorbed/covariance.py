"""The covariance of a fit with absorbed levels, whose own block is never formed."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.design.absorbed.block import AbsorbedBlock
from linkfit.design.block import DesignBlock
from linkfit.errors import DataError
from linkfit.solve.absorbed.direct import LevelPattern
from linkfit.solve.absorbed.redundancy import null_space
from linkfit.solve.absorbed.system import LevelSystem
from linkfit.solve.covariance import Covariance
from linkfit.solve.sparse.cholesky import SparseCholesky

LEVERAGE_BUDGET = 1e9  # These flops allow 4,400 freely crossed levels, and take some 3 s.


@dataclass(eq=False)
class LevelInverse:
    """It is the inverse of the levels' block of a Hessian, which lies in these `columns`."""

    system: LevelSystem
    columns: slice

    @cached_property
    def factor(self) -> tuple[SparseCholesky, Mask] | None:
        """Return an exact factor and the levels that it has, unless that would cost too much."""
        system, graph, free = self.system, self.system.graph, self.system.inverses > 0
        if (pattern := LevelPattern.of(graph, LEVERAGE_BUDGET)) is None:
            return None
        redundant = null_space(graph.where(system.weights != 0), free)
        free[redundant.levels] = False
        found = pattern.factorize(system.weights, system.diagonal, free)
        return (found, free) if found is not None and redundant.is_complete else None

    @property
    def has_row_variances(self) -> bool:
        return not self.system.graph.rest or self.factor is not None

    def row_variances(self, block: DesignBlock) -> Floats:
        """Return d' A^-1 d for each row's indicators d."""
        assert isinstance(block, AbsorbedBlock)
        codes = block.levels.codes
        if len(codes) == 1:
            return self.system.inverses[codes[0]]
        if self.factor is None:
            raise DataError(
                "The absorbed factors cross too freely to give each row a standard error or a "
                "leverage. Use predict() and residuals(), or absorb fewer or coarser factors."
            )
        (factor, free), out = self.factor, np.zeros(codes.shape[1])
        for j, k in combinations_with_replacement(range(len(codes)), 2):
            both = free[codes[j]] & free[codes[k]]
            out[both] += (2 - (j == k)) * factor.inverse_entries(codes[j, both], codes[k, both])
        return out

    def rough_leverages(self, block: DesignBlock, weights: Floats) -> Floats:
        """Take the factors as balanced, which they nearly are where they cross freely."""
        assert isinstance(block, AbsorbedBlock)
        return 1 - np.prod(1 - weights * self.system.inverses[block.levels.codes], axis=0)


@dataclass(frozen=True, kw_only=True)
class LevelCovariance(Covariance):
    """The covariance is `scale` times the `levels`' inverse, plus the part that `root` has.

    The `diagonal`, and so `variances`, have only lower bounds for the levels themselves.
    """

    levels: LevelInverse
    scale: float = 1.0

    @property
    def rooted(self) -> Covariance:
        return Covariance(self.root, None, self.signs)

    def _solved(self, right: Floats) -> Floats:
        if not right.any():
            return np.zeros(right.shape)
        return self.levels.system.solve(right) * self.scale

    def _own(self, functionals: Floats) -> tuple[Floats, Floats]:
        own = functionals[:, self.levels.columns].T
        own = np.where(np.isfinite(own), own, 0.0)  # The root's part will be NaN already.
        return own, self._solved(own)

    def __matmul__(self, other: Floats) -> Floats:
        out = self.rooted @ other
        out[self.levels.columns] += self._solved(other[self.levels.columns])
        return out

    def scaled(self, factor: float) -> "LevelCovariance":
        found = Covariance.scaled(self, factor)
        return replace(self, root=found.root, diagonal=found.diagonal, scale=self.scale * factor)

    def variances(self) -> Floats:
        assert self.diagonal is not None
        out, own = self.diagonal.copy(), self.levels.columns
        for rest in (slice(own.start), slice(own.stop, None)):
            out[rest] = Covariance(self.root[rest], None, self.signs).variances()
        return out

    def variances_of(self, functionals: Floats) -> Floats:
        return self.rooted.variances_of(functionals) + np.einsum(
            "ij,ij->j", *self._own(functionals)
        )

    def of(self, functionals: Floats) -> Floats:
        own, solved = self._own(functionals)
        return self.rooted.of(functionals) + own.T @ solved

    def root_of(self, functionals: Floats) -> Floats:
        own, solved = self._own(functionals)
        sizes, axes = np.linalg.eigh(own.T @ solved)
        return np.hstack([functionals @ self.root, axes[:, sizes > 0] * np.sqrt(sizes[sizes > 0])])

    def beyond_root(self, block: DesignBlock) -> Floats:
        return self.levels.row_variances(block) * self.scale
