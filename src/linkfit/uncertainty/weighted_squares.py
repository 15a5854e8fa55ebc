"""The upper tail of a weighted sum of squared normals, by the saddlepoint (Kuonen 1999)."""

import numpy as np
from scipy import special

from linkfit.arrays import Floats

_LARGEST_DF = 1e7  # An estimate of a variance on so many degrees of freedom is as good as exact.
_NEAR_MEAN = 1e-2  # The formula is 0 / 0 at the mean, so the saddlepoint stays this far from it.


def upper_tail(statistic: float, weights: Floats, denominator: float = np.inf) -> float:
    """Return the chance that the sum, over a variance estimated on `denominator` df, is larger."""
    from scipy.optimize import brentq

    df, largest = min(denominator, _LARGEST_DF), weights.max()
    if statistic <= 1e-12 * largest:
        return 1.0
    # The ratio is larger just if this combination of chi-squares is positive.
    weights, counts = np.append(weights, -statistic / df) / largest, np.append(weights * 0 + 1, df)

    def slope(s: float) -> float:
        return float(counts @ (weights / (1 - 2 * s * weights)))

    s = brentq(slope, (1 - 1e-13) / (2 * weights[-1]), (1 - 1e-13) / 2, maxiter=400)
    s = np.copysign(max(abs(s), _NEAR_MEAN / np.sqrt(2 * counts @ weights**2)), s)
    signed_root = np.sign(s) * np.sqrt(2 * s * slope(s) + counts @ np.log1p(-2 * s * weights))
    score = s * np.sqrt(2 * counts @ (weights / (1 - 2 * s * weights)) ** 2)
    return float(special.ndtr(-signed_root - np.log(score / signed_root) / signed_root))
