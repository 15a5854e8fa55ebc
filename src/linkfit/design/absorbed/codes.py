"""Each row's level of every absorbed factor, and the products of those indicator columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Ints, spans_of
from linkfit.design.absorbed.graph import LevelGraph
from linkfit.design.groups import Codes, add_to_groups, add_to_rows
from linkfit.design.pieces import Absorbed
from linkfit.design.sparse_rows import kernels


@dataclass(frozen=True, eq=False)
class LevelCodes:
    codes: Codes  # (factor, row), with the levels of all factors numbered together
    sizes: tuple[int, ...]

    @staticmethod
    def of(piece: Absorbed, rows: Ints | None) -> "LevelCodes":
        """Read the chosen rows. One without a level, which is never used, gets the first."""
        sizes = tuple(factor.width for factor in piece.factors)
        n = len(piece.factors[0].codes if rows is None else rows)
        codes = np.empty((len(sizes), n), np.uint32)
        for factor, span, out in zip(piece.factors, spans_of(sizes), codes, strict=True):
            columns = (np.maximum(factor.column_of, 0) + span.start).astype(np.uint32)
            kernels().translate(factor.codes if rows is None else factor.codes[rows], columns, out)
        return LevelCodes(codes, sizes)

    @staticmethod
    def stacked(parts: Sequence["LevelCodes"]) -> "LevelCodes":
        return LevelCodes(np.hstack([part.codes for part in parts]), parts[0].sizes)

    def __getitem__(self, rows: slice | Ints) -> "LevelCodes":
        """Select rows. A slice of them all is this object, so that its graph is built once."""
        if not isinstance(rows, slice):
            return LevelCodes(self.codes.take(rows, axis=1), self.sizes)
        codes = self.codes[:, rows]
        return self if codes.shape == self.codes.shape else LevelCodes(codes, self.sizes)

    @property
    def width(self) -> int:
        return sum(self.sizes)

    @cached_property
    def graph(self) -> LevelGraph:
        return LevelGraph.of(self.codes, self.sizes)

    def add_product(self, effects: Floats, out: Floats) -> None:
        """Add each row's levels' effects to `out`."""
        for codes in self.codes:
            add_to_rows(codes, effects, None, out)

    def add_sums(self, values: Floats, out: Floats) -> None:
        """Add each level's sum of the values to `out`."""
        for codes in self.codes:
            add_to_groups(codes, values, None, out)

    def sums(self, values: Floats) -> Floats:
        self.add_sums(np.ascontiguousarray(values), out := np.zeros(self.width))
        return out

    def times(self, matrix: Any) -> Any:
        """Add up the rows of a dense or sparse matrix that belong to each row's levels."""
        return sum(matrix[codes] for codes in self.codes)
