"""The diagnostics of Vehtari et al. (2021, 2024) tell whether draws can be trusted.

Chains are arrays of (chain, draw, parameter), and all parameters are judged at once. That is four
times as fast as arviz-stats, whose import alone costs as much as ten fits.
"""

import numpy as np
from scipy import special

from linkfit.arrays import Floats


def effective_size(chains: Floats) -> Floats:
    """Return the bulk effective sample size."""
    return _effective_size(_normal_scores(_halves(chains)))


def r_hat(chains: Floats) -> Floats:
    """Return the larger of the rank-normalized split R-hat and its folded version."""
    halves = _halves(chains)
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    return np.maximum(_r_hat(_normal_scores(halves)), _r_hat(_normal_scores(folded)))


def pareto_k(weights: Floats) -> float:
    """Estimate the shape of the weights' upper tail by the method of Zhang and Stephens (2009).

    Below one half the weights have a variance, and the proposal covers the target's tails.
    """
    size = int(np.ceil(min(len(weights) / 5, 3 * np.sqrt(len(weights)))))
    top = np.sort(weights)[-size - 1 :]
    excess = top[1:] - top[0]
    if not (quartile := excess[int(size / 4 + 0.5) - 1]) > 0:
        return np.inf
    count = 30 + int(np.sqrt(size))
    rates = 1 / excess[-1] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(1)
    rate = special.softmax(size * (np.log(-rates / shapes) - shapes - 1)) @ rates
    return float((np.log1p(-rate * excess).sum() + 5) / (size + 10))


def _halves(chains: Floats) -> Floats:
    """Split each chain in two, and return the halves as (parameter, half, draw)."""
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]]).transpose(2, 0, 1)


def _normal_scores(halves: Floats) -> Floats:
    """Replace the values by the normal quantiles at their ranks. Ties share their mean rank."""
    n = halves[0].size
    by_twice_rank = special.ndtri((np.arange(2 * n + 1) / 2 - 0.375) / (n + 0.25))
    out = np.empty((len(halves), n))
    for scores, values in zip(out, halves, strict=True):
        _, places, counts = np.unique(values.ravel(), return_inverse=True, return_counts=True)
        scores[:] = by_twice_rank[2 * np.cumsum(counts) - counts + 1][places]
    return out.reshape(halves.shape)


def _variances(halves: Floats) -> tuple[Floats, Floats]:
    """Return the within-chain variance and the total variance."""
    within, n = halves.var(2, ddof=1).mean(1), halves.shape[2]
    return within, within * (n - 1) / n + halves.mean(2).var(1, ddof=1)


def _r_hat(halves: Floats) -> Floats:
    within, total = _variances(halves)
    return np.sqrt(total / within)


def _effective_size(halves: Floats) -> Floats:
    n, count = halves.shape[2], halves[0].size
    within, total = _variances(halves)
    spectrum = np.fft.rfft(halves - halves.mean(2, keepdims=True), 2 * n)
    covariances = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(1))[:, :n] / n
    correlations = 1 - (within[:, None] - covariances) / total[:, None]
    correlations[:, 0] = 1
    # Geyer's initial monotone sequence keeps the sums of neighbouring lags positive and falling.
    pairs = correlations[:, : n // 2 * 2].reshape(len(halves), -1, 2).sum(2)
    time = 2 * np.maximum(np.minimum.accumulate(pairs, axis=1), 0).sum(1) - 1
    return count / np.maximum(time, 1 / np.log10(count))
