"""Quantiles of many distributions at once, from their distribution functions."""

from collections.abc import Callable

import numpy as np
from scipy import special

from linkfit.arrays import Floats, Ints

Cdf = Callable[[Floats, Ints], Floats]  # P(Y <= y) on some of the rows
_MOST_STEPS = 400  # Every other step soon bisects, so this many are ample for double precision.
_MOST_WHOLE = 2.0**53  # Beyond this, double precision cannot tell neighbouring counts apart.


def whole_quantile(cdf: Cdf, q: Floats | float, mean: Floats, variance: Floats) -> Floats:
    """Find quantiles of counts by bracketing them from a normal guess, and then bisecting."""
    q, known = np.broadcast_to(q, mean.shape), np.isfinite(mean + variance + q)
    low, high = np.full(len(mean), -1.0), np.full(len(mean), np.inf)  # low < answer <= high
    probe = np.clip(np.round(mean + np.sqrt(variance) * special.ndtri(q)), 0, _MOST_WHOLE)
    step, rows = np.ceil(np.sqrt(variance) / 16 + 1e-9), np.flatnonzero(known)
    while len(rows):
        at = probe[rows]
        enough = cdf(at, rows) >= q[rows]
        high[rows[enough]], low[rows[~enough]] = at[enough], at[~enough]
        middle = np.floor((low[rows] + high[rows]) / 2)
        down, up = np.maximum(at - step[rows], middle), np.minimum(at + step[rows], middle)
        probe[rows] = np.minimum(np.where(enough, down, up), _MOST_WHOLE)
        step[rows] *= 2
        rows = rows[(high[rows] - low[rows] > 1) & (low[rows] < _MOST_WHOLE)]
    return np.where(known, high, np.nan)


def continuous_quantile(
    cdf: Cdf, q: Floats | float, mean: Floats, variance: Floats, positive: bool = True
) -> Floats:
    """Find quantiles by the secant method.

    A `positive` response may have a mass at zero, and is searched on the log scale.
    """
    q, spread = np.broadcast_to(q, mean.shape), np.sqrt(variance)
    out, rows = mean + 0 * spread, np.flatnonzero(np.isfinite(mean + q) & (spread > 0))
    if positive:
        at_zero = cdf(np.full(len(rows), 1e-300), rows) >= q[rows]
        out[rows[at_zero]], rows = 0.0, rows[~at_zero]
        spread = np.sqrt(np.log1p((spread / mean) ** 2))
    centre = np.log(mean) - spread**2 / 2 if positive else mean

    def value(z: Floats, rows: Ints) -> Floats:
        y = centre[rows] + spread[rows] * z
        return np.exp(y) if positive else y

    def gap(z: Floats, rows: Ints) -> Floats:
        """Return the miss in normal scores, which is nearly linear in z."""
        share = np.clip(cdf(value(z, rows), rows), 1e-300, 1 - 1e-16)
        return special.ndtri(share) - special.ndtri(q[rows])

    out[rows] = value(_increasing_root(gap, special.ndtri(q[rows]), rows), rows)
    return out


def _increasing_root(gap: Cdf, z: Floats, rows: Ints) -> Floats:
    """Find the root of an increasing function by the secant method, safeguarded by bisection."""
    out, open_ = z.copy(), np.arange(len(z))
    low, high, slope = np.full(len(z), -np.inf), np.full(len(z), np.inf), np.ones(len(z))
    miss = gap(z, rows)
    for count in range(_MOST_STEPS):
        low, high = np.where(miss < 0, z, low), np.where(miss < 0, high, z)
        reach = 1 + np.abs(z)
        guess = z - np.clip(miss / np.maximum(slope, 1e-300), -reach, reach)
        stray = (guess <= low) | (guess >= high) | (count > 8 and count % 2 == 1)
        guess = np.where(stray & np.isfinite(high - low), (low + high) / 2, guess)
        out[open_] = z
        go = (np.abs(miss) > 1e-10) & (high - low > 1e-12 * reach)
        if not go.any():
            break
        open_, z, guess, miss, low, high = (v[go] for v in (open_, z, guess, miss, low, high))
        new = gap(guess, rows[open_])
        z, miss, slope = guess, new, np.nan_to_num((new - miss) / (guess - z))
    return out
