"""What a pass adds up for each absorbed level. A block costs only its rows, however many levels."""

from collections.abc import Mapping, Sequence

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.absorbed.block import AbsorbedBlock
from linkfit.design.absorbed.graph import kernels
from linkfit.design.absorbed.tables import new_table
from linkfit.design.block import DesignBlock


class LevelSums:
    """The levels' score and, for a Hessian, their weighted sums of every ordinary column."""

    def __init__(self, levels: int, columns: int, hessian: bool, unit_weights: bool) -> None:
        self.columns = columns
        # The score follows the columns, so that one visit to a level serves them all.
        self.table = new_table(levels, self.columns + 1) if hessian else np.zeros((levels, 1))
        self.has_columns = hessian
        self.weights: list[Floats] | None = None if unit_weights else []  # of the rows, in order

    @property
    def score(self) -> Floats:
        return self.table[:, self.columns * self.has_columns]

    def add(
        self,
        designs: Sequence[DesignBlock],
        score: Floats | None,
        weights: Mapping[tuple[int, int], Floats],
    ) -> list[DesignBlock]:
        """Add a block's rows, and return its designs without the levels."""
        first = designs[0]
        assert isinstance(first, AbsorbedBlock)
        designs = [first.ordinary, *designs[1:]]
        if not self.has_columns:
            assert score is not None
            first.levels.add_sums(score, self.table.ravel())
            return designs
        rows, at = new_table(len(weights[0, 0]), self.columns + 1), 0
        for k, design in enumerate(designs):
            if (0, k) in weights:
                cells = design.dense if design.is_dense else design.matmul(np.eye(design.width))
                kernels().interleave(cells, weights[0, k], rows, at)
            at += design.width
        if score is not None:
            rows[:, at] = score
        for codes in first.levels.codes:
            kernels().scatter(codes, rows, self.table)
        if self.weights is not None:
            self.weights.append(weights[0, 0])
        return designs

    def __add__(self, other: "LevelSums") -> "LevelSums":
        """Add in place, which reuses this one's table."""
        self.table += other.table
        if self.weights is not None:
            self.weights += other.weights or []
        return self
