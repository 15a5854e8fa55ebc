"""Datasets hold a problem's rows. Wherever the rows are, a pass over them is a sum over blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import methodcaller
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.absorbed.codes import LevelCodes
from linkfit.design.absorbed.graph import LevelGraph
from linkfit.design.block import DesignBlock
from linkfit.design.design import Design
from linkfit.threads import in_order, numerics

T = TypeVar("T")
ROW_VECTORS = (
    *("y", "weights", "freq", "trials", "separated", "exposure", "clusters"),
    *("groups", "covariates"),
)
MOST_CHUNKS = 32  # This is enough to keep threads busy, and each chunk adds a result to merge.
SAMPLE_RUN = 16  # A sample takes runs of this many rows, because memory is read in runs anyway.
_CHUNKED_CELLS = 2**19  # A pass over fewer cells is too short to repay a thread.
_ALWAYS_SPLIT_CELLS = 2**21  # A pass over this many gets two chunks, however large its result.
_CHUNK_ROWS = 256  # A chunk has at least this many rows, so that its work outweighs its call.


def add(a: Any, b: Any) -> Any:
    """Add partial results: numbers, arrays, or tuples or dicts of them. Lists are joined."""
    if a is None:
        return b
    if isinstance(a, tuple):
        return tuple(map(add, a, b))
    if isinstance(a, dict):
        return {**a, **{key: add(a.get(key), value) for key, value in b.items()}}
    return a + b


@dataclass(slots=True)
class RowBlock:
    """A block of rows has a design block per predictor, and the rows' responses and weights."""

    designs: Sequence[DesignBlock]  # one per predictor
    y: Floats
    offsets: Sequence[Floats | None]
    weights: Floats | None
    freq: Floats | None
    trials: Floats | None
    separated: Mask | None
    rows: slice  # where they are in the dataset, or partition, that is being visited
    exposure: Floats | None = None
    clusters: Ints | None = None
    groups: NDArray[np.uint32] | None = None
    covariates: Floats | None = None

    def product(self, coef: Floats) -> Floats:
        """Multiply each design by its share of `coef`. The result is (predictor, row)."""
        if len(self.designs) == 1:
            return self.designs[0].matvec(coef)[None]
        out, at = np.empty((len(self.designs), len(self.y))), 0
        for k, block in enumerate(self.designs):
            out[k] = block.matvec(coef[at : at + block.width])
            at += block.width
        return out

    def eta(self, coef: Floats) -> Floats:
        """Return the linear predictors, offsets included, as (predictor, row)."""
        eta = self.product(coef)
        for k, offset in enumerate(self.offsets):
            if offset is not None:
                eta[k] += offset
        return eta

    def rmatvec(self, values: Sequence[Floats] | Floats) -> Floats:
        """Return X' values for all predictors, which is the transpose of `product`."""
        if len(self.designs) == 1:
            return self.designs[0].rmatvec(values[0])
        return np.concatenate([b.rmatvec(v) for b, v in zip(self.designs, values, strict=True)])

    def shares(self, coefs: Any) -> Iterator[tuple[DesignBlock, Any]]:
        """Yield each predictor's design block with its rows of `coefs`."""
        at = 0
        for block in self.designs:
            yield block, coefs[at : at + block.width]
            at += block.width

    def matmul(self, coefs: Floats) -> Floats:
        """Compute `product` for each column of `coefs`. The result is (predictor, column, row)."""
        if len(self.designs) == 1:
            return self.designs[0].matmul(coefs)[None]
        if self._shares_one_design:
            side_by_side = np.hstack(np.split(coefs, len(self.designs)))
            product = self.designs[0].matmul(side_by_side)
            return product.reshape(len(self.designs), coefs.shape[1], len(self.y))
        return np.stack([block.matmul(share) for block, share in self.shares(coefs)])

    def rmatmul(self, values: Floats, threads: int = 1) -> Floats:
        """Apply the transpose of `matmul`."""
        if self._shares_one_design:
            product = self.designs[0].rmatmul(
                values.reshape(len(values) * values.shape[1], len(self.y)), threads
            )
            return product if len(values) == 1 else np.vstack(np.hsplit(product, len(values)))
        return np.concatenate([b.rmatmul(v) for b, v in zip(self.designs, values, strict=True)])

    @property
    def _shares_one_design(self) -> bool:
        """Say whether one product can serve all predictors, as it can a multinomial's."""
        return all(design is self.designs[0] for design in self.designs)

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def total(self, values: Floats) -> Any:
        """Return the weighted sum of `values` over the rows."""
        return np.add.reduce(values, -1) if self.weights is None else values @ self.weights


class Dataset(ABC):
    """A dataset's rows may be in memory or elsewhere, so visitors must not share state."""

    # If set, reading the rows dominates a pass, as on Dask, and a second sample costs nothing.
    pass_is_expensive = False

    @property
    @abstractmethod
    def n(self) -> int: ...

    @property
    @abstractmethod
    def head(self) -> "InMemoryData":
        """Return in-memory data with the same columns, for their shapes. Its rows mean nothing."""

    @abstractmethod
    def fold(
        self, visit: Callable[["InMemoryData"], T], merge: Callable[[T, T], T] = add, size: int = 0
    ) -> T:
        """Map `visit` over the chunks and merge in order. One result has about `size` cells."""

    @abstractmethod
    def collect(self, visit: Callable[[RowBlock], NDArray[Any]]) -> Any:
        """Join per-row results along their last axis."""

    @abstractmethod
    def map(self, change: Callable[["InMemoryData"], "InMemoryData"]) -> "Dataset": ...

    @abstractmethod
    def sample(self, size: int) -> "InMemoryData":
        """Return about `size` evenly spread rows in memory, the same ones every time."""

    @property
    @abstractmethod
    def level_graph(self) -> LevelGraph:
        """Return the graph of the absorbed levels, whose rows are in the order of a `fold`."""

    def sum(
        self, visit: Callable[[RowBlock], T], merge: Callable[[T, T], T] = add, size: int = 0
    ) -> T:
        """Map `visit` over the blocks of every chunk, and merge the results as `fold` does."""
        return self.fold(partial(_over_blocks, visit, merge), merge, size)

    def each_design(self, change: Callable[[Design], Design]) -> "Dataset":
        return self.map(methodcaller("each_design", change))

    def bare(self) -> "Dataset":
        """Return the same rows with no columns, for passes that need only the response."""
        return self.map(_without_columns)

    def average(self, function: Callable[[Floats], Floats | Mask]) -> Floats:
        """Return the weighted mean of a function of the response."""
        total, weight = (self if self.n < 1000 else self.bare()).fold(
            partial(_weighted_sum, function)
        )
        return np.atleast_1d(total / weight)


def _over_blocks(
    visit: Callable[[RowBlock], T], merge: Callable[[T, T], T], data: "InMemoryData"
) -> T:
    return reduce(merge, map(visit, data.blocks()))


def _without_columns(data: "InMemoryData") -> "InMemoryData":
    return data.with_designs(())


def _weighted_sum(
    function: Callable[[Floats], Floats | Mask], data: "InMemoryData"
) -> tuple[Floats, float]:
    values, weights = function(data.y), data.weights
    return (values.sum(-1), data.n) if weights is None else (values @ weights, weights.sum())


@dataclass(frozen=True)
class InMemoryData(Dataset):
    """These rows are in memory, and a pass shares their chunks among threads."""

    designs: tuple[Design, ...]  # one per predictor; predictors may share one
    y: Floats
    offsets: tuple[Floats | None, ...]
    weights: Floats | None = None  # all that multiplies a row's loss, `freq` and `trials` included
    freq: Floats | None = None
    trials: Floats | None = None
    separated: Mask | None = None  # (margin, row): the margins that separation sends to infinity
    threads: int = 1
    first: int = 0  # where this chunk starts in the dataset that it was cut from
    exposure: Floats | None = None  # if `y` is a sum divided by it; `weights` includes it
    clusters: Ints | None = None  # each row's, numbered from 0
    groups: NDArray[np.uint32] | None = None  # (grouping, row): the levels of the random terms
    covariates: Floats | None = None  # (column, row): what their effects multiply

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def head(self) -> "InMemoryData":
        return self

    @property
    def widths(self) -> list[int]:
        return [design.width for design in self.designs]

    @property
    def levels(self) -> LevelCodes | None:
        """Return the rows' absorbed levels, which only the first predictor can have."""
        return self.designs[0].levels if self.designs else None

    @property
    def level_graph(self) -> LevelGraph:
        assert self.levels is not None
        return self.levels.graph

    @property
    def amortising_rows(self) -> int:
        """Count the rows that repay a block's result of a number for each absorbed level."""
        return self.levels.width // 2 if self.levels else 0

    @cached_property
    def _block_rows(self) -> int:
        by_predictors = max(2**20 // len(self.offsets) ** 2, 128)  # a curvature for every pair
        return min(by_predictors, 2**15, *(design.block_rows for design in self.designs))

    @cached_property
    def _work(self) -> int:
        """Estimate the number of cells that a pass touches."""
        entries = (len(d.factors) + 1 for d in self.designs if not d.is_dense)
        return self.n * (8 + sum(len(d.dense_columns) for d in self.designs) + 4 * sum(entries))

    @cached_property
    def _only_block(self) -> RowBlock:
        return self.block()

    def block(self) -> RowBlock:
        """Return all the rows as one block, however many they are."""
        return self._block(0, self.n, Design.block)

    def blocks(self, views: bool = False, least: int | None = None) -> Iterator[RowBlock]:
        """Yield the rows in blocks, which by default have at `least` the `amortising_rows`.

        With `views`, only `product`, `eta` and `rmatvec` are valid.
        """
        size = max(self._block_rows, self.amortising_rows if least is None else least)
        if self.n <= size and all(d.is_loaded for d in self.designs):
            yield self._only_block  # small fits make many passes over these very views
            return
        count = max(-(-self.n // size), 1)
        for start, stop in pairwise(self.n * k // count for k in range(count + 1)):
            yield self._block(start, stop, Design.view if views else Design.block)

    def fold(
        self, visit: Callable[["InMemoryData"], T], merge: Callable[[T, T], T] = add, size: int = 0
    ) -> T:
        # The cuts depend on the data's shape alone, so the sums do not depend on the threads.
        if self._work < _CHUNKED_CELLS:
            return visit(self)
        worth = min(self._work // (8 * size + 1), self.n // self._block_rows, MOST_CHUNKS)
        count = 1 << max(worth.bit_length() - 1, self._work >= _ALWAYS_SPLIT_CELLS or size > 400, 0)
        count = min(count, max(self.n // _CHUNK_ROWS, 1))
        if count == 1:
            return visit(self)
        cuts = pairwise(self.n * k // count for k in range(count + 1))
        with numerics():
            chunks = in_order(lambda cut: visit(self.between(*cut)), cuts, self.threads)
            return reduce(merge, chunks)

    def collect(self, visit: Callable[[RowBlock], NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate(self.sum(lambda block: [visit(block)]), axis=-1)

    def map(self, change: Callable[["InMemoryData"], "InMemoryData"]) -> "InMemoryData":
        return change(self)

    def sample(self, size: int) -> "InMemoryData":
        runs, total = max(size // SAMPLE_RUN, 1), self.n // SAMPLE_RUN
        if runs >= total:
            return self
        # One run from each of many equal stretches: even, yet blind to any period in the data.
        chosen = (np.arange(runs) + np.random.default_rng(0).random(runs)) * (total / runs)
        rows = (chosen.astype(int)[:, None] * SAMPLE_RUN + np.arange(SAMPLE_RUN)).ravel()
        return self.take(rows).each_design(Design.loaded)

    def with_designs(self, designs: tuple[Design, ...]) -> "InMemoryData":
        rest = self.weights, self.freq, self.trials, self.separated, self.threads, self.first
        last = self.exposure, self.clusters, self.groups, self.covariates
        return InMemoryData(designs, self.y, self.offsets, *rest, *last)

    def each_design(self, change: Callable[[Design], Design]) -> "InMemoryData":
        return self.with_designs(self._per_design(change))

    def take(self, rows: Ints) -> "InMemoryData":
        return self._select(rows, lambda design: design.take(rows), 0)

    def between(self, start: int, stop: int) -> "InMemoryData":
        cut = slice(start, stop)
        return self._select(cut, lambda design: design.between(start, stop), self.first + start)

    def reweighted(self, counts: Floats) -> "InMemoryData":
        """Count each row `counts` times as often, and leave out those with a count of zero."""
        weights = counts if self.weights is None else self.weights * counts
        freq = counts if self.freq is None else self.freq * counts
        data = replace(self, weights=weights, freq=freq)
        return data if counts.all() else data.take(np.flatnonzero(counts))

    def _per_design(self, make: Callable[[Design], T]) -> tuple[T, ...]:
        made: dict[int, T] = {}
        for design in self.designs:
            if id(design) not in made:
                made[id(design)] = make(design)
        return tuple(made[id(design)] for design in self.designs)

    def _vectors(self, rows: slice | Ints) -> dict[str, Any]:
        offsets = tuple(None if o is None else o[rows] for o in self.offsets)
        found: dict[str, Any] = {"offsets": offsets}
        for name in ROW_VECTORS:
            found[name] = None if (values := getattr(self, name)) is None else values[..., rows]
        return found

    def _select(
        self, rows: slice | Ints, pick: Callable[[Design], Design], first: int
    ) -> "InMemoryData":
        designs = self._per_design(pick)
        return InMemoryData(designs, threads=self.threads, first=first, **self._vectors(rows))

    def _block(
        self, start: int, stop: int, read: Callable[[Design, int, int], DesignBlock]
    ) -> RowBlock:
        blocks = self._per_design(lambda design: read(design, start, stop))
        rows = slice(self.first + start, self.first + stop)
        return RowBlock(blocks, rows=rows, **self._vectors(slice(start, stop)))
