"""The studentized range of `k` normal means, fast enough for all the pairs of a large factor.

SciPy's takes about 10 ms a value. Here the range's own tail is tabulated once for each `k`, and
averaged over the estimated scale by the trapezoidal rule, whose error falls geometrically.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.uncertainty.results import critical_value

_WIDEST = 24.0  # Beyond this range, Bonferroni's bound is exact to rounding.
_MOST_DF = 1e14  # This many degrees of freedom are as good as infinitely many.
_EXACT_QUANTILES = 64  # Between more degrees of freedom than this, quantiles are interpolated.
_CELLS = 2**16


def survival(q: Floats, k: int, df: Floats | float) -> Floats:
    """Return the chance that the studentized range exceeds each `q`, on its own `df`."""
    q, df = np.broadcast_arrays(q, np.minimum(df, _MOST_DF))
    found = np.where((q == np.inf) & (df > 0), 0.0, np.nan)
    valid = np.isfinite(q) & (df > 0)
    if valid.any():
        found[valid] = np.minimum(_over_scale(np.clip(q[valid], 1e-9, 1e150), k, df[valid]), 1)
    return found


def quantile(level: float, k: int, df: Floats | float) -> Floats:
    """Return the value that the studentized range stays below with chance `level`, by `df`."""
    from scipy.interpolate import make_interp_spline

    df = np.minimum(np.atleast_1d(df), _MOST_DF)
    found, valid = np.full(df.shape, np.nan), df > 0
    # Degrees of freedom that differ only by rounding would leave nothing to interpolate between.
    logs, which = np.unique(np.log(df[valid]).round(12), return_inverse=True)
    many = len(logs) > _EXACT_QUANTILES
    nodes = np.linspace(logs[0], logs[-1], _EXACT_QUANTILES) if many else logs
    exact = np.array([_log_quantile(level, k, float(np.exp(node))) for node in nodes])
    found[valid] = np.exp(make_interp_spline(nodes, exact, 7)(logs) if many else exact)[which]
    return found


@lru_cache(maxsize=256)
def _log_quantile(level: float, k: int, df: float) -> float:
    """Search between the cut-off of one pair and Bonferroni's for them all."""
    from scipy.optimize import brentq

    def excess(log_q: float) -> float:
        return float(survival(np.exp([log_q]), k, df)[0]) - (1 - level)

    levels = level, 1 - (1 - level) / (k * (k - 1) / 2)
    low, high = (np.log(np.sqrt(2) * critical_value(one, df)) for one in levels)
    return float(brentq(excess, low - 0.01, high + 0.01, xtol=1e-12))


def _over_scale(q: Floats, k: int, df: Floats) -> Floats:
    """Integrate over the log of the estimated scale, around the integrand's peak."""
    usual_range, spread = 2 * special.ndtri(1 - 0.6 / k), 1 / np.sqrt(2 * df)
    peak = np.log(np.maximum(np.sqrt(df / (df + q * q / 2)), np.minimum(usual_range / q, 1)))
    low, high = peak - 8 * spread - 24 / df, peak + np.minimum(10 * spread, 3)
    # The more means there are, the more abruptly their range's tail falls.
    count = int(((high - low) / np.minimum(0.5 * spread, 0.2 / np.log(2 * k))).max()) + 2
    half, step = df / 2, (high - low) / (count - 1)
    direct = half * np.log(half) - half - special.gammaln(half)
    stirling = np.log(half / (2 * np.pi)) / 2 - 1 / (12 * half)
    constant = np.where(half < 1e3, direct, stirling) + np.log(2 * step)
    found, size = np.empty(len(q)), max(_CELLS // count, 1)
    for rows in (slice(start, start + size) for start in range(0, len(q), size)):
        u = low[rows] + step[rows] * np.arange(count)[:, None]
        density = constant[rows] + half[rows] * (2 * u - np.expm1(2 * u))
        found[rows] = np.exp(density + _log_tail(k)(q[rows] * np.exp(u))).sum(axis=0)
    return found


@lru_cache(maxsize=64)
def _log_tail(k: int) -> Callable[[Floats], Floats]:
    """Return the log of the chance that the range of `k` standard normals exceeds a width."""
    from scipy.interpolate import CubicSpline

    widths, step = np.append(np.arange(0, 10, 0.01), np.linspace(10, _WIDEST, 200)), 0.08
    largest = widths[:, None] / 2 + np.arange(-8.5, 8.5, step)
    below = special.log_ndtr(largest)
    far = np.exp(special.log_ndtr(largest - widths[:, None]) - below)
    with np.errstate(divide="ignore"):
        any_far = -np.expm1((k - 1) * np.log1p(-far))
    density = k * np.exp((k - 1) * below - largest**2 / 2) / np.sqrt(2 * np.pi)
    tail = step * np.vecdot(density, any_far)

    def of_one_pair(width: Floats) -> Floats:
        return np.asarray(special.log_ndtr(-width / np.sqrt(2)))

    excess = CubicSpline(widths, np.log(tail) - of_one_pair(widths))
    return lambda width: excess(np.minimum(width, _WIDEST)) + of_one_pair(width)
