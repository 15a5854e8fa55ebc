"""A block of a design whose ordinary columns are followed by the levels of absorbed factors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.design.absorbed.codes import LevelCodes
from linkfit.design.block import DesignBlock


class AbsorbedBlock(DesignBlock):
    __slots__ = ("levels", "ordinary")

    def __init__(self, ordinary: DesignBlock, levels: LevelCodes) -> None:
        self.ordinary, self.levels = ordinary, levels

    @property
    def width(self) -> int:
        return self.ordinary.width + self.levels.width

    @property
    def is_dense(self) -> bool:
        return False

    def _split(self, coefs: Any) -> tuple[Any, Any]:
        return coefs[: self.ordinary.width], coefs[self.ordinary.width :]

    def matvec(self, coef: Floats) -> Floats:
        slopes, effects = self._split(coef)
        self.levels.add_product(effects, out := self.ordinary.matvec(slopes))
        return out

    def matmul(self, coefs: Floats) -> Floats:
        slopes, effects = self._split(coefs)
        return self.ordinary.matmul(slopes) + self.levels.times(effects).T

    def rmatvec(self, r: Floats) -> Floats:
        return np.concatenate([self.ordinary.rmatvec(r), self.levels.sums(r)])

    def rmatmul(self, rs: Floats, threads: int = 1) -> Floats:
        of_levels = np.reshape([self.levels.sums(r) for r in rs], (len(rs), self.levels.width))
        return np.vstack([self.ordinary.rmatmul(rs, threads), of_levels.T])

    def has_level(self, chosen: Mask) -> Mask:
        ordinary, absorbed = np.split(
            chosen, [len(chosen) - self.levels.width - len(self.levels.sizes)]
        )
        bases = np.cumsum(self.levels.sizes) + np.arange(len(self.levels.sizes))
        found = self.levels.times(np.delete(absorbed, bases)) > 0
        return found | self.ordinary.has_level(ordinary) if len(ordinary) else found

    def between(self, start: int, stop: int) -> DesignBlock:
        return AbsorbedBlock(self.ordinary.between(start, stop), self.levels[start:stop])

    def uncentred(self, centre: Floats) -> DesignBlock:
        return AbsorbedBlock(self.ordinary.uncentred(centre), self.levels)

    def applied(self, function: Callable[[Floats], Floats]) -> DesignBlock:
        return AbsorbedBlock(self.ordinary.applied(function), self.levels)

    def times_sparse(self, coefs: Any) -> Any:
        slopes, effects = self._split(coefs)
        return self.ordinary.times_sparse(slopes) + self.levels.times(effects)
