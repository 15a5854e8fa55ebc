"""The distinct points of a smooth's variables, among which its knots are placed."""

import numpy as np

from linkfit.arrays import Floats

MOST_POINTS = 2**22
_ODD = np.uint64(0x9E3779B97F4A7C15)  # This is 2**64 over the golden ratio.


def distinct_points(values: Floats) -> Floats:
    """Sort the different columns of one row of values, or of two.

    Of very many, the ends and those with the least hashes are kept. Thinning each partition first
    then gives the same points.
    """
    keys = np.sort(values[0] if len(values) == 1 else values[0] + 1j * values[1])
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    points = keys[None] if len(values) == 1 else np.array([keys.real, keys.imag])
    if len(keys) <= MOST_POINTS:
        return points
    hashes = np.zeros(len(keys), np.uint64)
    for bits in (points + 0.0).view(np.uint64):
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * _ODD
    hashes[[0, -1]] = 0
    return points[:, np.sort(np.argpartition(hashes, MOST_POINTS)[:MOST_POINTS])]
