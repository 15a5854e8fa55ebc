"""Dense products over a block's rows, in forms that let other threads run meanwhile."""

import numpy as np

from linkfit.arrays import Floats

# NumPy's matmul keeps the GIL, however long the sum, unless it returns this many cells.
_RELEASE = 512
_LONG = 40_000  # Keeping the GIL matters from this many multiplications.
_SYRK_WIDTH = 12  # Below this width the square root costs more than the symmetric product saves.


def over_rows(left: Floats, right: Floats) -> Floats:
    """Return left right', as a sum of shorter products if that lets NumPy release the GIL."""
    cells, n = len(left) * len(right), left.shape[1]
    if not cells * n >= _LONG or cells >= _RELEASE or n < 4 * _RELEASE // cells:
        return left @ right.T
    count = -(-_RELEASE // cells)
    end = n // count * count
    a, b = (side[:, :end].reshape(len(side), count, -1) for side in (left, right))
    total = np.add.reduce(a.transpose(1, 0, 2) @ b.transpose(1, 2, 0))
    return total if end == n else total + left[:, end:] @ right[:, end:].T


def dense_product(left: Floats, right: Floats, w: Floats, float32: bool = False) -> Floats:
    """Return left W right'. `float32` allows single precision, which is enough for a step."""
    if left is right and len(left) >= _SYRK_WIDTH:
        low, high = w.min(), w.max()
        if low == high == 1 and not float32:
            return over_rows(left, left)
        if low >= 0 or high <= 0:
            scaled = np.empty_like(left, np.float32 if float32 else np.float64)
            np.multiply(left, np.sqrt(np.abs(w)), out=scaled, casting="same_kind")
            product = np.dot(scaled, scaled.T)
            return product if low >= 0 else -product
    return over_rows(left * w, right) if len(left) < len(right) else over_rows(left, right * w)
