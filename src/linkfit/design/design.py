"""A model matrix that is never built: pieces of the user's data, served a block at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints, spans_of
from linkfit.design.absorbed.block import AbsorbedBlock
from linkfit.design.absorbed.codes import LevelCodes
from linkfit.design.block import DesignBlock, Storage, ViewBlock
from linkfit.design.dense_columns import (
    Source,
    gather,
    is_stored_by_row,
    is_viewable,
    sample_median,
    select_sources,
    tiles,
    write_centred,
)
from linkfit.design.pieces import Absorbed, DenseColumns, Indicators, Intercept, Piece, Sparse
from linkfit.design.sparse_rows import ELIMINATED_LEVELS, SparseRows, kernels, pack, select_slots

SMALL_CELLS = 2**20  # Up to this size a design is built once, whole.
SMALL_WORK = 5e7  # Up to this many rows x columns^2, factors are expanded so as not to load numba.
BLOCK_CELLS = 2**19  # A block should stay in cache, yet keep each call long beside a GIL handover.
BLOCK_ROWS = 2048  # With fewer rows than this, BLAS cannot reach its speed.
_TINY = 1e-280  # This stands in for a sum of squares that underflowed.


@dataclass(frozen=True)
class Design:
    """A design is a model's columns less their `centre`. Build one with `Design.of`.

    Of its fields, only `n`, `centre` and `levels` are for use outside this package.
    """

    storage: Storage
    n: int
    centre: Floats  # by column; zero for all but dense ones
    sources: tuple[Source, ...]
    entries: SparseRows | None
    rows: Ints | None = None  # which rows of the sources are ours, if not all
    whole: Floats | None = None  # the centred dense columns, in place of sources
    viewable: bool = False  # BLAS can read the sources, and their centres would cost no accuracy
    levels: LevelCodes | None = None  # of absorbed factors, whose columns follow `storage`'s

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
        if pieces and isinstance(last := pieces[-1], Absorbed):
            own = centre if isinstance(centre, bool) else centre[: -last.width]
            design = Design.of(pieces[:-1], n, rows=rows, centre=own, expand=expand)
            centre = np.append(design.centre, np.zeros(last.width))
            return replace(design, centre=centre, levels=LevelCodes.of(last, rows))
        width = sum(piece.width for piece in pieces)
        n = n if rows is None else len(rows)
        if expand is None:
            expand = n * width <= SMALL_CELLS and n * width**2 <= SMALL_WORK
        if expand:
            return _expanded(pieces, n, width, rows, centre)

        sources: list[Source] = []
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
                    middle[at : at + piece.width] = sample_median(values, rows)
            elif isinstance(piece, Indicators | Sparse) and piece.width:
                scattered.append((at, piece if rows is None else _rows_of(piece, rows)))
            at += piece.width
        slots, entries = pack(scattered, width) if scattered else (None, None)
        storage = Storage(width, np.flatnonzero(is_dense), slots)
        design = Design(storage, n, middle, tuple(sources), entries, rows)
        if n * n_dense <= SMALL_CELLS:
            return design.loaded()
        return replace(design, viewable=rows is None and is_viewable(sources, middle[is_dense]))

    @staticmethod
    def of_dense(columns: Floats, centre: Floats) -> "Design":
        """Make a design of dense columns from which `centre` has been subtracted already."""
        width, n = columns.shape
        return Design(Storage(width, np.arange(width)), n, centre, (), None, None, columns)

    @staticmethod
    def stacked(designs: Sequence["Design"]) -> "Design":
        """Put loaded designs of the same columns one under another."""
        parts = [design.entries for design in designs if design.entries is not None]
        whole = np.hstack([design._ordinary(0, design.n).dense for design in designs])
        entries = SparseRows.stacked(parts) if parts else None
        levels = designs[0].levels and LevelCodes.stacked([d.levels for d in designs if d.levels])
        return replace(designs[0], n=whole.shape[1], entries=entries, whole=whole, levels=levels)

    @property
    def width(self) -> int:
        return len(self.centre)

    @property
    def is_dense(self) -> bool:
        """Say whether every column is dense, with none kept as codes or as a sparse matrix."""
        return self.entries is None and self.levels is None

    @property
    def is_loaded(self) -> bool:
        """Say whether the dense columns are gathered and centred, so that blocks are views."""
        return self.whole is not None

    @property
    def dense_columns(self) -> Ints:
        """List the columns that cost a cell in every row. Only they are ever centred."""
        return self.storage.dense

    @property
    def eliminated(self) -> slice:
        """Return the absorbed columns, or those of a wide factor, whose X'WX is diagonal."""
        return slice(self.storage.width, self.width) if self.levels else self.storage.eliminated

    @property
    def factors(self) -> list[Ints]:
        """List the columns of each factor that is kept as codes and not multiplied by a number."""
        slots = self.storage.slots
        found = [] if slots is None else [slots.column[own][:-1] for own in slots.factors]
        if self.levels is not None:
            columns = np.arange(self.storage.width, self.width)
            found += [columns[own] for own in spans_of(self.levels.sizes)]
        return found

    @property
    def cells_per_row(self) -> int:
        """Estimate how many numbers a row takes once it is loaded."""
        cells = len(self.storage.dense) + (len(self.levels.sizes) if self.levels else 0)
        if self.entries is None:
            return cells
        stored = int(self.entries.starts[-1] - self.entries.starts[0])
        return cells + 1 + stored // max(self.n, 1)

    @property
    def block_rows(self) -> int:
        # Sums by absorbed level take every column as a dense one, and in a second copy.
        cells = 3 * self.storage.width if self.levels else len(self.storage.dense)
        return min(max(BLOCK_CELLS // (cells + 1), BLOCK_ROWS), 32768) // 64 * 64

    def block(self, start: int, stop: int) -> DesignBlock:
        """Return the rows from `start` to `stop`, with their dense columns gathered and centred."""
        return self._with_levels(self._ordinary(start, stop), start, stop)

    def _with_levels(self, block: DesignBlock, start: int, stop: int) -> DesignBlock:
        return block if self.levels is None else AbsorbedBlock(block, self.levels[start:stop])

    def _ordinary(self, start: int, stop: int) -> DesignBlock:
        entries = None if self.entries is None else self.entries.between(start, stop)
        if self.whole is not None:
            return DesignBlock(self.storage, self.whole[:, start:stop], entries)
        by_row = entries is None and self.rows is None and is_stored_by_row(self.sources)
        dense = np.empty((len(self.storage.dense), stop - start), order="F" if by_row else "C")
        centre = self.centre[self.storage.dense, None]
        rows = slice(start, stop) if self.rows is None else self.rows[start:stop]
        for place, values in self.sources:
            if values is None:
                dense[place] = 1.0
            else:
                write_centred(values, rows, centre[place], dense[place])
        return DesignBlock(self.storage, dense, entries)

    def view(self, start: int, stop: int) -> DesignBlock:
        """Return a block for matrix-vector products only, without a copy where that is safe."""
        if not self.viewable or self.rows is not None or self.whole is not None:
            return self.block(start, stop)
        centre, views = self.centre[self.storage.dense], []
        for place, values in self.sources:
            if values is None:
                centre[place] = -1.0
            else:
                views.append((place, values[:, start:stop]))
        entries = None if self.entries is None else self.entries.between(start, stop)
        return self._with_levels(ViewBlock(self.storage, views, centre, entries), start, stop)

    def between(self, start: int, stop: int) -> "Design":
        """Return the design of a run of rows, without a copy."""
        entries = None if self.entries is None else self.entries.between(start, stop)
        whole = None if self.whole is None else self.whole[:, start:stop]
        rows, sources = self.rows, self.sources
        if rows is None:
            sources = tuple((at, v if v is None else v[:, start:stop]) for at, v in sources)
        else:
            rows = rows[start:stop]
        own = stop - start, self.centre, sources, entries, rows, whole, self.viewable
        return Design(self.storage, *own, self.levels and self.levels[start:stop])

    def take(self, rows: Ints) -> "Design":
        """Return the design of the given rows. Large dense columns stay where they are."""
        entries = None if self.entries is None else self.entries.take(rows)
        whole = None if self.whole is None else self.whole.take(rows, axis=1)
        ours = rows if self.rows is None else self.rows[rows]
        own = len(rows), self.centre, self.sources, entries, ours, whole
        return Design(self.storage, *own, levels=self.levels and self.levels[rows])

    def loaded(self) -> "Design":
        """Return the same design with its dense columns gathered and centred once."""
        return self._holding(np.ascontiguousarray(self._ordinary(0, self.n).dense))

    def _holding(self, whole: Floats) -> "Design":
        own = self.n, self.centre, (), self.entries, None, whole
        return Design(self.storage, *own, levels=self.levels)

    def astype(self, dtype: type, order: Literal["K", "F"] = "K") -> "Design":
        """Load the dense columns at this precision. In order "F" each row's cells lie together."""
        if self.whole is not None:
            return replace(self, whole=self.whole.astype(dtype, order, copy=False))
        whole: Any = np.empty(
            (len(self.storage.dense), self.n), dtype, "F" if order == "F" else "C"
        )
        for columns, span, values, middle in self._tiles(self.centre):
            np.subtract(values, middle, out=whole[columns, span], casting="same_kind")
        return self._holding(whole)

    def centred_on(self, centre: Floats) -> "Design":
        shift = (centre - self.centre)[self.storage.dense, None]
        whole = None if self.whole is None else self.whole - shift
        return replace(self, centre=centre, whole=whole)

    def uncentred(self) -> "Design":
        return self.centred_on(np.zeros(self.width))

    def select(self, columns: Ints) -> "Design":
        """Keep just these columns, which must be sorted. None may be absorbed."""
        place = np.full(self.width + 1, len(columns))
        place[columns] = np.arange(len(columns))
        kept = place[self.storage.dense] < len(columns)
        slots, entries = self.storage.slots, self.entries
        if slots is not None and entries is not None:
            slots, entries = select_slots(slots, entries, place)
        storage = Storage(len(columns), place[self.storage.dense[kept]], slots)
        whole = None if self.whole is None else self.whole[kept]
        sources = select_sources(self.sources, kept)
        return Design(storage, self.n, self.centre[columns], sources, entries, self.rows, whole)

    @property
    def absorbable(self) -> list[int]:
        """Count each factor's levels, the widest first, if all other columns are dense."""
        slots = self.storage.slots
        if self.levels is not None or slots is None or len(slots.levels) < len(slots):
            return []
        return [own.stop - own.start for own in slots.factors]

    def absorbed(self) -> "Design":
        """Absorb the `absorbable` factors. The dense columns come first, and then `factors`.

        Each factor gains a last column, for its base level.
        """
        assert self.entries is not None
        (starts, slots, _), sizes, dense = self.entries, tuple(self.absorbable), self.storage.dense
        codes = slots[int(starts[0]) : int(starts[-1])].reshape(self.n, len(sizes)).T
        return replace(
            self,
            storage=Storage(len(dense), np.arange(len(dense))),
            centre=np.append(self.centre[dense], np.zeros(sum(sizes))),
            entries=None,
            levels=LevelCodes(codes.astype(np.uint32, order="C"), sizes),
        )

    def moments(self, weights: Floats | None, centre: Floats) -> tuple[Floats, Floats]:
        """Return each column's weighted sum and sum of squares about `centre`."""
        w = np.ones(self.n) if weights is None else weights
        dense, slots = self.storage.dense, self.storage.slots
        sums, own = np.zeros((2, self.width)), np.zeros((2, len(dense)))
        for columns, span, values, middle in self._tiles(centre):
            tile = values - middle
            own[0, columns] += tile @ w[span]
            squares = np.vecdot(tile, tile if weights is None else tile * w[span])
            if not squares.all():  # A column that underflows must not pass for a constant.
                squares[(squares == 0) & (values != middle).any(axis=1)] = _TINY
            own[1, columns] += squares
        if slots is not None:
            storage = Storage(self.storage.width, dense[:0], slots)
            rest = DesignBlock(storage, np.zeros((0, self.n)), self.entries)
            sums[:, : storage.width] = rest.rmatvec(w), rest.applied(np.square).rmatvec(w)
        if self.levels is not None:
            sums[:, self.eliminated] = self.levels.sums(w)
        sums[:, dense] = own
        return sums[0], sums[1]

    def level_sums(self, values: Floats, start: int) -> Floats:
        """Add up the values of the rows from `start` by level: each of `factors`, then its base."""
        slots, entries, found = self.storage.slots, self.entries, []
        if slots is not None and entries is not None:
            out, starts = np.zeros(len(slots)), entries.starts[start : start + len(values) + 1]
            kernels().scatter(starts, entries.slots, None, values, out)
            found.append(out[slots.levels])
        if self.levels is not None:  # An absorbed factor has no row in a base level.
            out = self.levels[start : start + len(values)].sums(values)
            found.append(np.insert(out, np.cumsum(self.levels.sizes), 0))
        return np.concatenate(found)

    def to_array(self) -> Floats:
        """Build the centred model matrix as a dense array."""
        return self.block(0, self.n).dense.T if self.is_dense else self.to_csr().toarray()

    def to_csr(self) -> Any:
        return self.block(0, self.n).times_sparse(sparse.eye_array(self.width, format="csr"))

    def _tiles(self, centre: Floats) -> Iterator[tuple[slice, slice, Any, Floats]]:
        """Yield tiles of the dense columns, each with what to subtract to reach `centre`."""
        sources, rows, middle = self.sources, self.rows, centre[self.storage.dense, None]
        if self.whole is not None:
            sources, rows = ((slice(0, len(middle)), self.whole),), None
            middle = middle - self.centre[self.storage.dense, None]
        for columns, span, values in tiles(sources, rows, self.n):
            yield columns, span, values, middle[columns]


def eliminated_width(pieces: Sequence[Piece]) -> int:
    """Return how many columns a large design of these pieces would eliminate."""
    if pieces and isinstance(pieces[-1], Absorbed):
        return pieces[-1].width
    widest = max((piece.width for piece in pieces if isinstance(piece, Indicators)), default=0)
    return widest if widest >= ELIMINATED_LEVELS else 0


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
            values = piece.values if rows is None else gather(piece.values, rows)
            if centre is True:
                middle[place] = sample_median(values, None)
            write_centred(values, slice(None), middle[place, None], whole[place])
        elif isinstance(piece, Indicators | Sparse):
            _expand(piece if rows is None else _rows_of(piece, rows), whole[place])
    return Design.of_dense(whole, middle)


def _expand(piece: Indicators | Sparse, out: Floats) -> None:
    if isinstance(piece, Sparse):
        out[:] = piece.matrix.toarray().T
        return
    np.equal(piece.column_of.take(piece.codes), np.arange(piece.width)[:, None], out=out)
    if piece.values is not None:
        out *= piece.values
