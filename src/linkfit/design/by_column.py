"""A copy of a design in column order, for coordinate descent."""

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints
from linkfit.design.design import Design

# The dense columns, and then the starts, rows and values of all, of which the dense ones are empty.
ColumnArrays = tuple[Floats, Ints, Ints, Floats]
_PACKED_SHARE = 0.9  # A larger share of the columns is close enough together as it lies.


class ByColumn:
    """It holds the dense columns, and then the others as compressed sparse columns.

    Those go from the shortest to the longest, so that the processor can predict where the loop
    over each one ends. `order` lists the design's columns as they lie in `arrays`.
    """

    def __init__(self, design: Design) -> None:
        storage, self.width = design.storage, design.width
        self._dense = np.ascontiguousarray(design.block(0, design.n).dense)
        matrix, self.order = sparse.csc_array((design.n, 0)), storage.dense
        if storage.slots is not None and design.entries is not None:
            matrix = design.entries.to_csr(len(storage.slots)).tocsc()
            slots = np.flatnonzero(storage.slots.column < design.width)
            slots = slots[np.argsort(np.diff(matrix.indptr)[slots], kind="stable")]
            matrix, self.order = matrix[:, slots], np.r_[self.order, storage.slots.column[slots]]
        index = sparse.get_index_dtype(maxval=max(matrix.nnz, design.n))
        starts = np.pad(matrix.indptr, (len(self._dense), 0)).astype(index)
        parts = matrix.data, matrix.indices.astype(index), starts
        self._matrix = sparse.csc_array(parts, (design.n, len(self.order)))
        self.arrays = self._arrays(self._matrix)

    def packed(self, places: Ints) -> tuple[ColumnArrays, Ints]:
        """Return arrays in which the columns at `places` lie end to end, and their places there.

        A sweep is much faster if it need not jump over the columns outside its working set.
        """
        kept = np.zeros(len(self.order), bool)
        kept[places] = kept[: len(self._dense)] = True
        if kept.mean() > _PACKED_SHARE:
            return self.arrays, places
        chosen, renumbered = np.flatnonzero(kept), np.zeros(len(kept), np.uint64)
        renumbered[chosen] = np.arange(len(chosen))
        return self._arrays(self._matrix[:, chosen]), renumbered[places]

    def _arrays(self, matrix: sparse.csc_array) -> ColumnArrays:
        rows = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        return self._dense, matrix.indptr.astype(np.uint64), rows, matrix.data
