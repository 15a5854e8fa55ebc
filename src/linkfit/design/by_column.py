"""A copy of a design in column order, for coordinate descent."""

import numpy as np

from linkfit.design.design import Design


class ByColumn:
    """It holds the dense columns, and then the others as compressed sparse columns.

    `arrays` holds the dense columns, and the starts, rows and values of all columns, of which the
    dense ones are empty. `place` says where each of the design's columns is among them.
    """

    def __init__(self, design: Design) -> None:
        storage, self.n, self.width = design.storage, design.n, design.width
        place = np.zeros(design.width + 1, np.uint64)
        place[storage.dense] = np.arange(len(storage.dense))
        starts, rows, values = np.zeros(1), np.zeros(0), np.zeros(0)
        if storage.slots is not None and design.entries is not None:
            place[storage.slots.column] = len(storage.dense) + np.arange(len(storage.slots))
            matrix = design.entries.to_csr(len(storage.slots)).tocsc()
            starts, rows, values = matrix.indptr, matrix.indices, matrix.data
        dense = np.ascontiguousarray(design.block(0, design.n).dense)
        self.place = place[:-1]
        self.arrays = (
            dense,
            np.pad(starts, (len(dense), 0)).astype(np.uint64),
            rows.astype(np.uint32),
            values,
        )
