"""Posteriors on a grid, from SciPy's densities, and a check of draws against them."""

import numpy as np
from scipy import special


def marginals(log_density, **axes):
    """For each axis, its points and their cumulative probabilities. Axes may be uneven."""
    grids = np.meshgrid(*axes.values(), indexing="ij", sparse=True)
    with np.errstate(all="ignore"):
        height = np.nan_to_num(log_density(*grids), nan=-np.inf)
    widths = np.meshgrid(*map(np.gradient, axes.values()), indexing="ij", sparse=True)
    mass = special.softmax(height + sum(map(np.log, widths)))
    found = {}
    for k, (name, points) in enumerate(axes.items()):
        own = np.moveaxis(mass, k, 0).reshape(len(points), -1).sum(1)
        found[name] = points, np.cumsum(own) - own / 2
    return found


def assert_matches(fit, exact, levels=(0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)):
    """The share of draws below each exact quantile is right to four standard errors."""
    levels, draws = np.array(levels), fit.draws
    for name, (points, cumulative) in exact.items():
        shares = (draws[name].to_numpy()[:, None] < np.interp(levels, cumulative, points)).mean(0)
        errors = np.sqrt(levels * (1 - levels) / min(fit.ess[name], len(draws)))
        assert np.abs((shares - levels) / errors).max() < 4, (name, shares)


def over_rows(function, *columns):
    return sum(function(*row) for row in zip(*columns, strict=True))


def stretched(low, high, scale, count=400):
    """Points that are dense near zero and reach far."""
    return scale * np.sinh(np.linspace(np.arcsinh(low / scale), np.arcsinh(high / scale), count))
