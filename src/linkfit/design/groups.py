"""Sums over groups of rows, and the reverse: the products of a grouping's indicator columns."""

from functools import lru_cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats
from linkfit.design.block import DesignBlock, Storage
from linkfit.design.sparse_rows import kernels

Codes = NDArray[np.uint32]  # each row's group, numbered from 0


@lru_cache(maxsize=4)
def _counting(size: int) -> Any:
    return np.arange(size, dtype=np.uint64)


def _one_each(codes: Codes) -> tuple[Any, Codes]:
    """Lay out the codes as sparse rows of one entry each."""
    return _counting(1 << len(codes).bit_length()), codes


def add_to_rows(codes: Codes, by_group: Floats, times: Floats | None, out: Floats) -> None:
    """Add `by_group[codes] * times` to `out`."""
    kernels().add_taken(codes, times, by_group, out)


def add_to_groups(codes: Codes, by_row: Floats, times: Floats | None, out: Floats) -> None:
    """Add each group's sum of `by_row * times` to `out`."""
    kernels().add_at(codes, times, by_row, out)


class _Stored(Protocol):
    """A design, or a block of its rows."""

    @property
    def storage(self) -> Storage: ...


class GroupSums:
    """The running sums, by group, of a design's weighted rows."""

    def __init__(self, design: _Stored, count: int) -> None:
        self.storage = design.storage
        self.dense = np.zeros((count, len(self.storage.dense)))
        self.slots = np.zeros((count, len(self.storage.slots or ())))

    def add(self, block: DesignBlock, codes: Codes, weights: Floats) -> None:
        kernels().scatter_rows(*_one_each(codes), None, weights, block.dense, self.dense)
        if block.entries is not None:
            kernels().cross(*_one_each(codes), None, *block.entries, weights, self.slots)

    def total(self) -> Floats:
        """Return the sums, with a row per group and the design's columns."""
        if self.storage.slots is None:
            return self.dense
        out = np.empty((len(self.dense), self.storage.width + 1))
        out[:, self.storage.slots.column] = self.slots
        out[:, self.storage.dense] = self.dense
        return out[:, :-1]
