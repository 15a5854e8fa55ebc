"""A vector of coefficients for every cluster, and its products with the rows of that cluster.

The vectors lie end to end in one flat array. Each holds every dense column, but only those factor
levels that its cluster has, so memory grows with the rows and not with clusters times levels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.block import DesignBlock
from linkfit.design.sparse_rows import SparseRows, kernels
from linkfit.errors import DataError
from linkfit.inference.robust.clusters import Clustering, adding
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import Dataset, InMemoryData, RowBlock

MOST_CELLS = 2**27

# Given a block and its rows' products with their clusters' vectors, a value per predictor and row.
RowValues = Callable[[RowBlock, Floats | None], Sequence[Floats] | Floats]


@dataclass(frozen=True)
class ClusterSpace:
    """Where each cell of the flat array belongs. Build one with `ClusterSpace.of`."""

    count: int
    width: int
    dense: Ints  # the coefficient of each dense column, predictor after predictor
    slots: Ints  # the coefficient of each slot likewise, or `width` for a base level's
    bounds: Ints  # Cluster g holds the slots `held[bounds[g] : bounds[g + 1]]`.
    held: Ints

    @staticmethod
    def of(clustering: Clustering) -> "ClusterSpace":
        rows, count = clustering.rows, clustering.count
        storages = [design.storage for design in rows.head.designs]
        *firsts, width = accumulate((storage.width for storage in storages), initial=0)
        dense, slots = [], [np.zeros(0, int)]
        for first, storage in zip(firsts, storages, strict=True):
            dense.append(first + storage.dense)
            if storage.slots is not None:
                column = storage.slots.column
                slots.append(np.where(column < storage.width, first + column, width))
        columns = np.concatenate(dense), np.concatenate(slots)
        pattern = _pattern(rows, count, len(columns[1]))
        space = ClusterSpace(count, width, *columns, *pattern)
        if space.size > MOST_CELLS:
            raise DataError(
                f"The sums of {count:,} clusters over {width:,} coefficients are over the limit of "
                f"{MOST_CELLS:,} cells for a Dask frame. Cluster by something coarser."
            )
        return space

    @property
    def size(self) -> int:
        return self.count * len(self.dense) + len(self.held)

    def split(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return views of the dense cells, a row per cluster, and of the slots' cells."""
        end = self.count * len(self.dense)
        return vectors[:end].reshape(self.count, len(self.dense)), vectors[end:]

    @cached_property
    def owner(self) -> Ints:
        """The cluster of each held slot."""
        return np.repeat(np.arange(self.count), np.diff(self.bounds))

    def dots(self, first: Floats, second: Floats) -> Floats:
        """Return the dot product of each cluster's two vectors."""
        (a, a_slots), (b, b_slots) = self.split(first), self.split(second)
        return np.einsum("gj,gj->g", a, b) + np.bincount(self.owner, a_slots * b_slots, self.count)

    def scaled(self, vectors: Floats, factors: Floats) -> Floats:
        """Multiply each cluster's vector by its own factor."""
        out = np.empty(self.size)
        (dense, slots), (to_dense, to_slots) = self.split(vectors), self.split(out)
        np.multiply(dense, factors[:, None], out=to_dense)
        np.multiply(slots, factors[self.owner], out=to_slots)
        return out

    def spread(self, coef: Floats) -> Floats:
        """Give every cluster the same vector."""
        by_slot = np.append(coef, 0.0)[self.slots]
        return np.concatenate([np.tile(coef[self.dense], self.count), by_slot[self.held]])

    def matrix(self, vectors: Floats) -> Any:
        """Return the vectors as the rows of an array, which is sparse if there are factors."""
        dense, slots = self.split(vectors)
        if not len(self.slots):
            return dense
        columns = np.concatenate([self.dense, self.slots])
        placed = sparse.eye_array(self.width + 1, self.width, format="csr")[columns]
        by_slot = sparse.csr_array((slots, self.held, self.bounds), (self.count, len(self.slots)))
        return sparse.hstack([sparse.csr_array(dense), by_slot], "csr") @ placed

    def times(self, covariance: Covariance, vectors: Floats) -> Floats:
        """Multiply each vector by a covariance, and keep the cells that its cluster holds."""
        root, out = covariance.root, np.empty(self.size)
        (dense, slots), (to_dense, to_slots) = self.split(vectors), self.split(out)
        whitened = dense @ root[self.dense]
        if len(slots):
            columns, real = self._held_columns
            root, slots = np.ascontiguousarray(root), slots * real
            kernels().gather_rows(self.bounds, columns, slots, root, whitened)
            kernels().sampled(self.bounds, columns, whitened, root, to_slots)
            if covariance.diagonal is not None:  # Only factor levels have one.
                to_slots += covariance.diagonal[columns] * slots
            to_slots *= real
        np.matmul(whitened, root[self.dense].T, out=to_dense)
        return out

    @cached_property
    def _held_columns(self) -> tuple[Ints, Mask]:
        """The coefficient of each held slot, and whether it has one: a base level has none."""
        columns = self.slots[self.held]
        return columns % self.width, columns < self.width

    def sums(
        self, rows: Dataset, values: RowValues, vectors: Floats | None = None, squared: bool = False
    ) -> Floats:
        """Add up X' values within each cluster, in one pass. `squared` squares the cells of X."""
        return rows.fold(partial(self._chunk_sums, values, vectors, squared), size=self.size)

    def _chunk_sums(
        self, values: RowValues, vectors: Floats | None, squared: bool, table: InMemoryData
    ) -> Floats:
        out = np.zeros(self.size)
        dense, slots = self.split(out)
        for block in table.blocks():
            assert block.clusters is not None
            blocks = [b.applied(np.square) if squared else b for b in block.designs]
            placed = self._placed(blocks, block.clusters)
            products = None if vectors is None else self._products(placed, block.clusters, vectors)
            weights = np.ascontiguousarray(values(block, products))
            present = slice(low := block.clusters.min(), high := block.clusters.max() + 1)
            local, count = block.clusters - low, high - low
            if count > len(local):  # Adding to every cluster in between would cost too much.
                local, present = pd.factorize(block.clusters)
                count = len(present)
            for (columns, cells, entries), weight in zip(placed, weights, strict=True):
                if entries is not None:
                    kernels().scatter(*entries, weight, slots)
                dense[present, columns] += adding(local, count, weight) @ cells.T
        return out

    def _products(
        self, placed: list[tuple[slice, Floats, SparseRows | None]], clusters: Ints, vectors: Floats
    ) -> Floats:
        """Multiply each row by its cluster's vector: (predictor, row)."""
        (dense, slots), out = self.split(vectors), np.empty((len(placed), len(clusters)))
        for (columns, cells, entries), product in zip(placed, out, strict=True):
            np.einsum("ji,ij->i", cells, dense[:, columns].take(clusters, axis=0), out=product)
            if entries is not None:
                kernels().gather(*entries, slots, product)
        return out

    def _placed(
        self, blocks: Sequence[DesignBlock], clusters: Ints
    ) -> list[tuple[slice, Floats, SparseRows | None]]:
        """For each block, say where its dense columns and its entries lie in the flat array."""
        found, first = [], 0
        ends = pairwise(accumulate((len(block.dense) for block in blocks), initial=0))
        for block, (start, stop) in zip(blocks, ends, strict=True):
            if (entries := block.entries) is not None and block.storage.slots is not None:
                low, high = int(entries.starts[0]), int(entries.starts[-1])
                places = np.empty(high - low, np.uint32)
                kernels().locate(*entries[:2], first, clusters, self.bounds, self.held, places)
                values = None if entries.values is None else entries.values[low:high]
                entries = SparseRows(entries.starts - entries.starts[0], places, values)
                first += len(block.storage.slots)
            found.append((slice(start, stop), block.dense, entries))
        return found


def _pattern(rows: Dataset, count: int, slots: int) -> tuple[Ints, Ints]:
    """List the slots that each cluster holds. Where that is cheap, it simply holds them all."""
    if count * slots <= rows.n:
        return np.arange(count + 1) * slots, np.tile(np.arange(slots, dtype=np.int32), count)
    found = rows.fold(partial(_slots_of_clusters, count), size=rows.n)
    found.sort_indices()
    return found.indptr.astype(np.int64), found.indices.astype(np.int32)


def _slots_of_clusters(count: int, table: InMemoryData) -> Any:
    assert table.clusters is not None
    parts = [
        design.entries._replace(values=None).to_csr(len(design.storage.slots))
        for design in table.designs
        if design.entries is not None and design.storage.slots is not None
    ]
    adder = adding(table.clusters, count, np.ones(table.n)).tocsr()
    return adder @ (parts[0] if len(parts) == 1 else sparse.hstack(parts, "csr"))
