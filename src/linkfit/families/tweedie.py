"""The density of the families whose variance is a power of the mean."""

from collections.abc import Callable

import numpy as np
from scipy import special

from linkfit.arrays import Floats, Ints

_SADDLEPOINT_CLAIMS = 1e7  # From here the saddlepoint form is closer than the series' rounding.


def log_density_at_mean(y: Floats, dispersion: Floats, power: float) -> Floats:
    """Return log f(y; mu = y). Elsewhere the log density is this less deviance / (2 phi)."""
    if power == 2:
        return _stirling_gap(1 / dispersion) - np.log(y)
    saddlepoint = -0.5 * (np.log(2 * np.pi * dispersion) + special.xlogy(power, y))
    if power in (0, 3):
        return saddlepoint
    if power > 2:  # the series alternates and cancels; no number is better than a wrong one
        return np.full_like(y, np.nan)
    claims, shape = y ** (2 - power) / (dispersion * (2 - power)), (2 - power) / (power - 1)
    out = np.where(y == 0, 0.0, saddlepoint)
    summed = (y > 0) & (claims < _SADDLEPOINT_CLAIMS)
    log_sum, _ = series(claims[summed], shape)
    out[summed] = log_sum - claims[summed] * (1 + shape) - np.log(y[summed])
    return out


def _stirling_gap(x: Floats) -> Floats:
    """Compute x log x - x - log Gamma(x), by Stirling's series where that would cancel."""
    asymptotic = 0.5 * np.log(x / (2 * np.pi)) - 1 / (12 * x) + 1 / (360 * x**3)
    return np.where(x > 1e3, asymptotic, x * np.log(x) - x - special.gammaln(x))


def series(
    claims: Floats, shape: float, features: Callable[[Floats], list[Floats]] = lambda j: []
) -> tuple[Floats, Floats]:
    """Sum the compound Poisson series over the number j >= 1 of gamma claims of a given shape.

    Returns the log of the sum of z^j / (j! Gamma(j shape)), with z = claims (claims shape)^shape,
    and the mean of each feature of j under those terms.

    The terms are log-concave and peak near `claims`. A wide peak is summed at a stride of half
    its standard deviation, where the trapezoid rule's error is below rounding.
    """
    stride = np.maximum(np.floor(np.sqrt(claims / (1 + shape)) / 2), 1)
    stride[claims < 100] = 1
    peak = np.maximum(np.round(claims), 1)
    log_z = np.log(claims) + shape * np.log(claims * shape)

    def of_j(j: Floats) -> Floats:
        return np.array([special.gammaln(j + 1) + special.gammaln(j * shape), *features(j)])

    reach = 2 * peak.max(initial=1) + 200
    table = of_j(np.maximum(np.arange(reach), 1)) if reach < len(claims) else None

    def log_terms(j: Floats, rows: Ints) -> tuple[Floats, Floats]:
        listed = table is not None and j.max(initial=0) < reach
        values = table.take(j.astype(int), axis=1) if table is not None and listed else of_j(j)
        return j * log_z[rows] - values[0], values[1:]

    top, sums = log_terms(peak, np.arange(len(claims)))
    total = np.ones_like(claims)
    for direction in (1, -1):
        rows, j = np.arange(len(claims)), peak + direction * stride
        while len(rows := rows[j >= 1]):
            log_term, values = log_terms(j := j[j >= 1], rows)
            term = np.exp(log_term - top[rows])
            total[rows] += term
            sums[:, rows] += term * values
            rows, j = rows[term > 1e-17], j[term > 1e-17]
            j += direction * stride[rows]
    return top + np.log(total * stride), sums / total
