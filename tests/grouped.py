"""Simulated grouped data, and a dense linear mixed model to hold the fits against."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import expit


@cache
def _grouped(seed, groups):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), rng.integers(4, 14, groups))
    n, h = len(g), (g + rng.integers(3, size=len(g))) % 7
    data = pd.DataFrame({"g": g, "h": h, "x": rng.normal(size=n), "z": rng.normal(size=n)})
    first, second = rng.normal(size=(2, groups))[:, g]
    eta = data.x / 2 + 0.6 * first + (0.2 * first + 0.4 * second) * data.x
    eta += rng.normal(0, 0.5, 7)[h]
    mu, p = 3 * np.exp(eta), expit(eta)
    return data.assign(
        y=eta + rng.normal(0, 0.7, n),
        event=rng.binomial(1, p),
        count=rng.poisson(mu),
        spread=rng.poisson(rng.gamma(2, mu / 2)),
        inflated=rng.poisson(2 * mu) * (rng.random(n) > 0.3),
        amount=rng.gamma(6, mu / 6),
        cost=rng.gamma(rng.poisson(np.sqrt(mu)), np.sqrt(mu)),
        share=rng.beta(20 * p, 20 * (1 - p)),
        grade=np.digitize(2 * eta + rng.logistic(size=n), [-1, 1]),
        w=rng.uniform(0.5, 2, n),
        times=rng.integers(1, 4, n),
    )


def grouped(seed=0, groups=24):
    """Every response has intercepts and slopes of `x` by `g`, and intercepts by `h`."""
    return _grouped(seed, groups).copy()


def fixed_columns(data):
    return np.column_stack([np.ones(len(data)), data.x])


def random_columns(fit, data):
    """Return Z, and the covariance of the effects that it multiplies."""
    columns, blocks = [], []
    for name, own in fit.random.items():
        terms = np.column_stack([data.get(term, np.ones(len(data))) for term in own.cov])
        for level in own.modes.index:
            columns.append(terms * (data[name].astype(str) == str(level)).to_numpy()[:, None])
            blocks.append(own.cov.to_numpy())
    return np.hstack(columns), linalg.block_diag(*blocks)


def dense_loglik(x, y, covariance, reml):
    """Return the log-likelihood of generalised least squares, and its estimate."""
    root = np.linalg.cholesky(covariance)
    x, y = np.linalg.solve(root, x), np.linalg.solve(root, y)
    coef = np.linalg.lstsq(x, y)[0]
    twice = np.sum((y - x @ coef) ** 2) + 2 * np.log(root.diagonal()).sum()
    twice += (len(y) - reml * x.shape[1]) * np.log(2 * np.pi) + reml * np.linalg.slogdet(x.T @ x)[1]
    return -twice / 2, coef
