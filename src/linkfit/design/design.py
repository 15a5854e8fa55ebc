"""A model matrix that is never built: pieces of the user's data, served a block at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats, Ints
from linkfit.design.block import DesignBlock, Storage, ViewBlock
from linkfit.design.pieces import DenseColumns, Indicators, Intercept, Piece, Sparse
from linkfit.design.sparse_rows import SparseRows, pack

SMALL_CELLS = 2**20  # up to here a design is built once, whole
SMALL_WORK = 5e7  # rows x columns^2 up to which factors are expanded, so as not to load numba
BLOCK_CELLS = 2**19  # a block should stay in cache, yet keep each call long beside a GIL handover
BLOCK_ROWS = 2048  # with fewer rows than this, BLAS cannot reach its speed
CENTRE_SAMPLE = 16

# Dense columns: their place among the dense ones, and their data (None for the intercept).
_Source = tuple[slice, NDArray[Any] | None]


@dataclass(frozen=True)
class Design:
    """Columns less their `centre`. Build one with `Design.of`."""

    storage: Storage
    n: int
    centre: Floats  # by column; zero for all but dense ones
    sources: tuple[_Source, ...]
    entries: SparseRows | None
    rows: Ints | None = None  # which rows of the sources are ours, if not all
    whole: Floats | None = None  # the centred dense columns, in place of sources
    viewable: bool = False  # BLAS can read the sources, and their centres would cost no accuracy

    @staticmethod
    def of(
        pieces: Sequence[Piece],
        n: int,
        *,
        rows: Ints | None = None,
        centre: Floats | bool = False,
        expand: bool | None = None,
    ) -> "Design":
        """Join pieces of `n` rows, keeping only `rows`.

        `centre=True` picks a centre for each dense column. `expand` says whether factors become
        dense columns; by default they do in small designs.
        """
        width = sum(piece.width for piece in pieces)
        n = n if rows is None else len(rows)
        if expand is None:
            expand = n * width <= SMALL_CELLS and n * width**2 <= SMALL_WORK
        if expand:
            return _expanded(pieces, n, width, rows, centre)

        sources: list[_Source] = []
        scattered: list[tuple[int, Indicators | Sparse]] = []
        is_dense, at, n_dense = np.zeros(width, bool), 0, 0
        middle = np.zeros(width) if isinstance(centre, bool) else centre
        for piece in pieces:
            if isinstance(piece, Intercept | DenseColumns):
                values = piece.values if isinstance(piece, DenseColumns) else None
                sources.append((slice(n_dense, n_dense + piece.width), values))
                is_dense[at : at + piece.width] = True
                n_dense += piece.width
                if centre is True and values is not None:
                    middle[at : at + piece.width] = _middle(values, rows)
            elif piece.width:
                scattered.append((at, piece if rows is None else _rows_of(piece, rows)))
            at += piece.width
        slots, entries = pack(scattered, width) if scattered else (None, None)
        storage = Storage(width, np.flatnonzero(is_dense), slots)
        design = Design(storage, n, middle, tuple(sources), entries, rows)
        if n * n_dense <= SMALL_CELLS:
            return design.loaded()
        return replace(design, viewable=rows is None and _viewable(sources, middle[is_dense]))

    @staticmethod
    def of_dense(columns: Floats, centre: Floats) -> "Design":
        """A design of columns from which `centre` has been taken already."""
        width, n = columns.shape
        return Design(Storage(width, np.arange(width)), n, centre, (), None, None, columns)

    @property
    def width(self) -> int:
        return self.storage.width

    @property
    def block_rows(self) -> int:
        return min(max(BLOCK_CELLS // (len(self.storage.dense) + 1), BLOCK_ROWS), 32768) // 64 * 64

    def block(self, start: int, stop: int) -> DesignBlock:
        entries = None if self.entries is None else self.entries.between(start, stop)
        if self.whole is not None:
            return DesignBlock(self.storage, self.whole[:, start:stop], entries)
        by_row = entries is None and self.rows is None and _stored_by_row(self.sources)
        dense = np.empty((len(self.storage.dense), stop - start), order="F" if by_row else "C")
        centre = self.centre[self.storage.dense, None]
        rows = slice(start, stop) if self.rows is None else self.rows[start:stop]
        for place, values in self.sources:
            if values is None:
                dense[place] = 1.0
            else:
                np.subtract(_gather(values, rows), centre[place], out=dense[place])
        return DesignBlock(self.storage, dense, entries)

    def view(self, start: int, stop: int) -> DesignBlock:
        """`block`, for matrix-vector products only: it may not have copied the dense columns."""
        if not self.viewable or self.rows is not None or self.whole is not None:
            return self.block(start, stop)
        centre, views = self.centre[self.storage.dense], []
        for place, values in self.sources:
            if values is None:
                centre[place] = -1.0
            else:
                views.append((place, values[:, start:stop]))
        entries = None if self.entries is None else self.entries.between(start, stop)
        return ViewBlock(self.storage, views, centre, entries)

    def between(self, start: int, stop: int) -> "Design":
        """A run of rows, without a copy."""
        entries = None if self.entries is None else self.entries.between(start, stop)
        whole = None if self.whole is None else self.whole[:, start:stop]
        rows, sources = self.rows, self.sources
        if rows is None:
            sources = tuple((at, v if v is None else v[:, start:stop]) for at, v in sources)
        else:
            rows = rows[start:stop]
        return replace(
            self, n=stop - start, sources=sources, entries=entries, rows=rows, whole=whole
        )

    def take(self, rows: Ints) -> "Design":
        """The given rows. Large dense columns stay where they are."""
        entries = None if self.entries is None else self.entries.take(rows)
        whole = None if self.whole is None else self.whole.take(rows, axis=1)
        ours = rows if self.rows is None else self.rows[rows]
        return Design(self.storage, len(rows), self.centre, self.sources, entries, ours, whole)

    def loaded(self) -> "Design":
        """The same design with its dense columns gathered and centred once."""
        whole = np.ascontiguousarray(self.block(0, self.n).dense)
        return Design(self.storage, self.n, self.centre, (), self.entries, None, whole)

    def uncentred(self) -> "Design":
        whole = None if self.whole is None else self.whole + self.centre[self.storage.dense, None]
        centre = np.zeros(self.width)
        return Design(self.storage, self.n, centre, self.sources, self.entries, self.rows, whole)


def _stored_by_row(sources: Sequence[_Source]) -> bool:
    """Whether the columns are one wide array in C order, which is cheaper to copy as it lies."""
    panels = [values for _, values in sources if values is not None]
    return len(panels) == 1 and len(panels[0]) >= 16 and panels[0].strides[0] == panels[0].itemsize


def _gather(values: NDArray[Any], rows: slice | Ints) -> NDArray[Any]:
    if isinstance(rows, slice) or not len(rows) or abs(values.strides[0]) < abs(values.strides[1]):
        return values[:, rows]
    # Fancy indexing would walk across the columns, missing the cache at every cell.
    out = np.empty((len(values), len(rows)), values.dtype)
    for column, target in zip(values, out, strict=True):
        if column.flags.c_contiguous:
            column.take(rows, out=target, mode="clip")
        else:
            target[:] = column[rows]
    return out


def _viewable(sources: Sequence[_Source], centre: Floats) -> bool:
    panels = [(place, values) for place, values in sources if values is not None]
    for place, values in panels:
        # Transposed, so that NumPy does not loop over thousands of short rows.
        sample = values[:, :: max(values.shape[1] // 8, 1)].T.copy()
        if values.dtype != np.float64 or 8 not in values.strides or min(values.strides) < 0:
            return False
        if not (np.abs(centre[place]) <= 16 * np.ptp(sample, axis=0)).all():
            return False
    return 0 < len(panels) <= max(len(centre) // 4, 1)


def _middle(values: NDArray[Any], rows: Ints | None) -> Floats:
    """The median of a sample of each column.

    Any central point removes the cancellation. This one subtracts exactly from whole numbers and
    constants, and leaves the zeros of a rare dummy alone.
    """
    n = values.shape[1] if rows is None else len(rows)
    every = slice(None, None, max(n // CENTRE_SAMPLE, 1))
    sample = np.sort(values[:, every if rows is None else rows[every]])
    return sample[:, sample.shape[1] // 2]


def _rows_of(piece: Indicators | Sparse, rows: Ints) -> Indicators | Sparse:
    if isinstance(piece, Sparse):
        return Sparse(piece.matrix[rows])
    values = None if piece.values is None else piece.values[rows]
    return Indicators(piece.codes[rows], piece.column_of, piece.width, values)


def _expanded(
    pieces: Sequence[Piece], n: int, width: int, rows: Ints | None, centre: Floats | bool
) -> Design:
    whole, at = np.empty((width, n)), 0
    middle = np.zeros(width) if isinstance(centre, bool) else centre
    for piece in pieces:
        place = slice(at, at + piece.width)
        at += piece.width
        if isinstance(piece, Intercept):
            whole[place] = 1.0
        elif isinstance(piece, DenseColumns):
            values = piece.values if rows is None else _gather(piece.values, rows)
            if centre is True:
                middle[place] = _middle(values, None)
            np.subtract(values, middle[place, None], out=whole[place])
        else:
            _expand(piece if rows is None else _rows_of(piece, rows), whole[place])
    return Design.of_dense(whole, middle)


def _expand(piece: Indicators | Sparse, out: Floats) -> None:
    if isinstance(piece, Sparse):
        out[:] = piece.matrix.toarray().T
        return
    np.equal(piece.column_of.take(piece.codes), np.arange(piece.width)[:, None], out=out)
    if piece.values is not None:
        out *= piece.values
