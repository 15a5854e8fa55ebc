"""A vector of coefficients for every cluster, and its products with the rows of that cluster.

The vectors lie end to end in one flat array. Each holds every dense column, but only those factor
levels that its cluster has, so memory grows with the rows and not with clusters times levels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from linkfit.arrays import Floats, Ints, Mask, spans_of
from linkfit.design.block import DesignBlock
from linkfit.design.design import Design
from linkfit.design.sparse_rows import SparseRows, kernels

# It maps the rows' products with their clusters' vectors, if any, to a value per predictor and row.
RowValues = Callable[[Floats | None], Sequence[Floats] | Floats]


def adding(clusters: Ints, count: int, weights: Any) -> Any:
    """Return the sparse matrix that adds up weighted rows by cluster."""
    n = len(clusters)
    return sparse.csc_array((weights, clusters, np.arange(n + 1)), (count, n))


def slots_of_clusters(designs: Sequence[Design], clusters: Ints, count: int) -> Any:
    """Return a CSR array that marks the levels and sparse columns that each cluster has."""
    parts = [
        design.entries._replace(values=None).to_csr(len(design.storage.slots))
        for design in designs
        if design.entries is not None and design.storage.slots is not None
    ]
    adder = adding(clusters, count, np.ones(len(clusters))).tocsr()
    return adder @ (parts[0] if len(parts) == 1 else sparse.hstack(parts, "csr"))


@dataclass(frozen=True)
class ClusterSpace:
    """It says where each cell of the flat array belongs. Build one with `ClusterSpace.of`."""

    count: int
    width: int
    dense: Ints  # the coefficient of each dense column, predictor after predictor
    slots: Ints  # the coefficient of each slot likewise, or `width` for a base level's
    bounds: Ints  # Cluster g holds the slots `stored[bounds[g] : bounds[g + 1]]`.
    stored: Ints

    @staticmethod
    def of(
        designs: Sequence[Design], count: int, n: int, find_slots: Callable[[], Any]
    ) -> "ClusterSpace":
        """Lay out the vectors. `find_slots` sums `slots_of_clusters` over all `n` rows."""
        storages = [design.storage for design in designs]
        *firsts, width = accumulate((storage.width for storage in storages), initial=0)
        dense, slots = [], [np.zeros(0, int)]
        for first, storage in zip(firsts, storages, strict=True):
            dense.append(first + storage.dense)
            if storage.slots is not None:
                column = storage.slots.column
                slots.append(np.where(column < storage.width, first + column, width))
        columns = np.concatenate(dense), np.concatenate(slots)
        if count * (size := len(columns[1])) <= n:  # It is cheap to give each cluster every slot.
            every = np.tile(np.arange(size, dtype=np.int32), count)
            return ClusterSpace(count, width, *columns, np.arange(count + 1) * size, every)
        found = find_slots()
        found.sort_indices()
        pattern = found.indptr.astype(np.int64), found.indices.astype(np.int32)
        return ClusterSpace(count, width, *columns, *pattern)

    @property
    def size(self) -> int:
        return self.count * len(self.dense) + len(self.stored)

    def split(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return views of the dense cells, a row per cluster, and of the slots' cells."""
        end = self.count * len(self.dense)
        return vectors[:end].reshape(self.count, len(self.dense)), vectors[end:]

    @cached_property
    def owner(self) -> Ints:
        """Return the cluster of each stored slot."""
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
        return np.concatenate([np.tile(coef[self.dense], self.count), by_slot[self.stored]])

    def matrix(self, vectors: Floats) -> Any:
        """Return the vectors as the rows of an array, which is sparse if there are factors."""
        dense, slots = self.split(vectors)
        if not len(self.slots):
            return dense
        columns = np.concatenate([self.dense, self.slots])
        placed = sparse.eye_array(self.width + 1, self.width, format="csr")[columns]
        by_slot = sparse.csr_array((slots, self.stored, self.bounds), (self.count, len(self.slots)))
        return sparse.hstack([sparse.csr_array(dense), by_slot], "csr") @ placed

    def times(self, root: Floats, diagonal: Floats | None, vectors: Floats) -> Floats:
        """Multiply each vector by diagonal + root root', keeping the cells that its cluster has."""
        out = np.empty(self.size)
        (dense, slots), (to_dense, to_slots) = self.split(vectors), self.split(out)
        whitened = dense @ root[self.dense]
        if len(slots):
            columns, real = self._stored_columns
            root, slots = np.ascontiguousarray(root), slots * real
            kernels().gather_rows(self.bounds, columns, slots, root, whitened)
            kernels().sampled(self.bounds, columns, whitened, root, to_slots)
            if diagonal is not None:  # Only factor levels have one.
                to_slots += diagonal[columns] * slots
            to_slots *= real
        np.matmul(whitened, root[self.dense].T, out=to_dense)
        return out

    @cached_property
    def _stored_columns(self) -> tuple[Ints, Mask]:
        """Return each stored slot's coefficient, and whether it has one, unlike a base level."""
        columns = self.slots[self.stored]
        return columns % self.width, columns < self.width

    def add_sums(
        self,
        out: Floats,
        blocks: Sequence[DesignBlock],
        clusters: Ints,
        values: RowValues,
        vectors: Floats | None,
    ) -> None:
        """Add X' values, within each cluster, to the vectors in `out`."""
        (dense, slots), placed = self.split(out), self._placed(blocks, clusters)
        products = None if vectors is None else self._products(placed, clusters, vectors)
        weights = np.ascontiguousarray(values(products))
        present = slice(low := clusters.min(), high := clusters.max() + 1)
        local, count = clusters - low, high - low
        if count > len(local):  # Adding to every cluster in between would cost too much.
            local, present = pd.factorize(clusters)
            count = len(present)
        for (columns, cells, entries), weight in zip(placed, weights, strict=True):
            if entries is not None:
                kernels().scatter(*entries, weight, slots)
            dense[present, columns] += adding(local, count, weight) @ cells.T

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
        spans = spans_of([len(block.dense) for block in blocks])
        for block, span in zip(blocks, spans, strict=True):
            if (entries := block.entries) is not None and block.storage.slots is not None:
                low, high = int(entries.starts[0]), int(entries.starts[-1])
                places = np.empty(high - low, np.uint32)
                kernels().locate(*entries[:2], first, clusters, self.bounds, self.stored, places)
                values = None if entries.values is None else entries.values[low:high]
                entries = SparseRows(entries.starts - entries.starts[0], places, values)
                first += len(block.storage.slots)
            found.append((span, block.dense, entries))
        return found
