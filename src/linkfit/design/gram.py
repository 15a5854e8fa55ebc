"""X'WZ, summed over blocks, and the symmetric matrices that it makes up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.design.block import DesignBlock, Storage
from linkfit.design.design import Design
from linkfit.design.products import dense_product, dense_products
from linkfit.design.sparse_rows import kernels
from linkfit.threads import in_order

_SHARED = 400  # A rectangle with this many columns is worth two threads.


@dataclass
class ArrowheadMatrix:
    """An arrowhead matrix is symmetric, and diagonal among its `eliminated` columns.

    `body` holds every row of the other columns. With none eliminated it is the whole matrix.
    """

    body: Floats
    eliminated: slice
    eliminated_diagonal: Floats

    may_be_singular = False  # It says whether the eliminated block's own solver allows for that.

    @staticmethod
    def zeros(width: int, eliminated: slice) -> "ArrowheadMatrix":
        size = eliminated.stop - eliminated.start
        return ArrowheadMatrix(np.zeros((width, width - size)), eliminated, np.zeros(size))

    @cached_property
    def rest(self) -> Ints:
        """List the columns that `body` holds."""
        return np.delete(np.arange(len(self.body)), self.eliminated)

    def place(self, columns: Ints) -> Ints:
        """Find where columns that are not eliminated are in `body`."""
        return np.where(
            columns < self.eliminated.start, columns, columns - len(self.eliminated_diagonal)
        )

    def diagonal(self) -> Floats:
        if not len(self.eliminated_diagonal):
            return self.body.diagonal()
        out = np.empty(len(self.body))
        out[self.eliminated] = self.eliminated_diagonal
        out[self.rest] = self.body[self.rest, np.arange(len(self.rest))]
        return out

    def dense(self) -> Floats:
        return self @ np.eye(len(self.body)) if len(self.eliminated_diagonal) else self.body

    def add_to_diagonal(self, values: Floats) -> None:
        self.eliminated_diagonal += values[self.eliminated]
        self.body[self.rest, np.arange(len(self.rest))] += values[self.rest]

    def __matmul__(self, other: Floats) -> Floats:
        out = self.body @ other[self.rest]
        out[self.rest] += self.body[self.eliminated].T @ other[self.eliminated]
        out[self.eliminated] += (self.eliminated_diagonal * other[self.eliminated].T).T
        return out

    def __add__(self, other: "ArrowheadMatrix") -> "ArrowheadMatrix":
        return ArrowheadMatrix(
            self.body + other.body,
            self.eliminated,
            self.eliminated_diagonal + other.eliminated_diagonal,
        )

    def __mul__(self, factor: float) -> "ArrowheadMatrix":
        return ArrowheadMatrix(
            self.body * factor, self.eliminated, self.eliminated_diagonal * factor
        )

    def add_block(self, rows: Ints, columns: Ints, values: Floats, mirror: bool) -> None:
        """Add a rectangle and, with `mirror`, its transpose. Index -1 marks cells to skip."""
        for at, across, cells in [(rows, columns, values), (columns, rows, values.T)][: 1 + mirror]:
            in_eliminated = (across >= self.eliminated.start) & (across < self.eliminated.stop)
            down, along = _runs(at), _runs(np.where(in_eliminated, -1, self.place(across)))
            for (source, target), (from_columns, to_columns) in product(down, along):
                self.body[target, to_columns] += cells[source, from_columns]


def _runs(index: Ints) -> list[tuple[slice, slice]]:
    """Split an index into consecutive runs, as slices of it and of its target. -1 is left out."""
    breaks = np.flatnonzero((np.diff(index, prepend=-3) != 1) | (index == 0))
    bounds = np.column_stack([breaks, np.append(breaks, len(index))[1:]])[index[breaks] >= 0]
    return [(slice(a, b), slice(index[a], index[a] + b - a)) for a, b in bounds.tolist()]


def dense_gram(block: DesignBlock, w: Floats, float32: bool) -> Floats:
    """Return X'WX for a block that is all dense, without the bookkeeping of a `Gram`."""
    return dense_product(block.dense, block.dense, w, float32).astype(np.float64, copy=False)


def dense_parts(
    blocks: Sequence[DesignBlock], weights: Mapping[tuple[int, int], Floats], float32: bool
) -> list[Floats]:
    """Return X'WZ among the dense columns, for each pair of blocks that has weights."""
    if all(block is blocks[0] for block in blocks):
        return dense_products(blocks[0].dense, weights.values(), float32)
    pairs = weights.items()
    return [dense_product(blocks[a].dense, blocks[b].dense, w, float32) for (a, b), w in pairs]


def dense_rectangle(
    block: DesignBlock, new: Ints, old: Ints, w: Floats | None, threads: int
) -> Floats:
    """Return the rows `new` of X'WX, in the columns `old` and `new`. No weight may be negative."""
    dense, left = block.dense, block.dense[new]
    if w is not None:
        w = w.astype(dense.dtype, copy=False)
        left *= w if len(old) else np.sqrt(w)
    if not len(old):
        return left @ left.T
    both = np.append(old, new)
    if len(both) < _SHARED:
        return left @ dense[both].T
    halves = in_order(lambda half: left @ dense[half].T, np.array_split(both, 2), threads)
    return np.hstack(list(halves))


class Gram:
    """It accumulates X'WZ over blocks, in the layout that the kernels fill fastest."""

    def __init__(self, x: DesignBlock, z: DesignBlock, *, square: bool, eliminated: bool) -> None:
        """`square` says that X is Z, and `eliminated` that its wide factor is to be eliminated."""
        left, right = x.storage, z.storage
        self.left, self.right, self.square = left, right, square
        a, b = (len(side.slots or ()) for side in (left, right))
        skipped = left.slots.eliminated if eliminated and left.slots else 0
        self.dense = np.zeros((len(left.dense), len(right.dense)))
        self.slots_by_dense = np.zeros((a, len(right.dense)))
        self.dense_by_slots = np.zeros((0 if square else b, len(left.dense)))
        self.slots = np.zeros((a, b - skipped))
        self.diagonal = np.zeros(a if square else 0)

    def add(self, left: DesignBlock, right: DesignBlock, w: Floats, of_dense: Floats) -> None:
        """Add a block's product, given that of its dense columns."""
        self.dense += of_dense
        if left.entries is not None:
            kernels().scatter_rows(*left.entries, w, right.dense, self.slots_by_dense)
        if right.entries is None:
            return
        if self.square:
            kernels().gram(*right.entries, w, self.diagonal, self.slots)
            return
        kernels().scatter_rows(*right.entries, w, left.dense, self.dense_by_slots)
        if left.entries is not None:
            kernels().cross(*left.entries, *right.entries, w, self.slots)

    def __add__(self, other: "Gram") -> "Gram":
        """Add in place, which reuses this one's arrays."""
        self.dense += other.dense
        self.slots_by_dense += other.slots_by_dense
        self.dense_by_slots += other.dense_by_slots
        self.slots += other.slots
        self.diagonal += other.diagonal
        return self

    @property
    def eliminated(self) -> slice:
        return self.left.eliminated

    def add_into(self, total: ArrowheadMatrix, row: int, column: int) -> None:
        """Add this to the symmetric `total`, with its corner at (row, column)."""
        mirror = row != column
        if not (self.left.slots or self.right.slots or len(total.eliminated_diagonal)):
            rows, columns = (
                slice(row, row + self.left.width),
                slice(column, column + self.right.width),
            )
            total.body[rows, columns] += self.dense
            if mirror:
                total.body[columns, rows] += self.dense.T
            return
        a, b = _slot_columns(self.left, row), _slot_columns(self.right, column)
        total.add_block(row + self.left.dense, column + self.right.dense, self.dense, mirror)
        total.add_block(a, column + self.right.dense, self.slots_by_dense, True)
        total.add_block(a, b[len(b) - self.slots.shape[1] :], self.slots, True)
        if self.square:
            diagonal = np.zeros(len(total.body) + 1)
            diagonal[a] = self.diagonal
            total.add_to_diagonal(diagonal[:-1])
        else:
            total.add_block(b, row + self.left.dense, self.dense_by_slots, True)


def _slot_columns(storage: Storage, first: int) -> Ints:
    if storage.slots is None:
        return np.zeros(0, int)
    return np.where(storage.slots.column < storage.width, first + storage.slots.column, -1)


class QuadraticForm:
    """It computes diag(X A X') for a design with factors, at a cost per row free of A's size."""

    def __init__(self, design: Design, matrix: ArrowheadMatrix) -> None:
        """`matrix` may lack cells between two eliminated columns, since no row has both."""
        storage = design.storage
        assert storage.slots is not None
        slots = storage.slots
        padded = np.pad(matrix.body, (0, 1))
        self.dense = matrix.body[np.ix_(storage.dense, matrix.place(storage.dense))]
        self.slots_by_dense = 2 * padded[np.ix_(slots.column, matrix.place(storage.dense))]
        self.slots = padded[np.ix_(slots.column, matrix.place(slots.column[slots.eliminated :]))]
        self.diagonal = slots.spread(matrix.diagonal())

    def __call__(self, block: DesignBlock) -> Floats:
        assert block.entries is not None
        inner = block.dense.T @ self.dense
        kernels().gather_rows(*block.entries, self.slots_by_dense, inner)
        out = np.einsum("ij,ji->i", inner, block.dense)
        kernels().quadratic(*block.entries, self.diagonal, self.slots, out)
        return out
