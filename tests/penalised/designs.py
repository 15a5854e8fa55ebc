"""Simulated designs on which small KKT residuals can hide large errors in the coefficients."""

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline


def equicorrelated(rng, n, p, rho):
    return rho**0.5 * rng.normal(size=(n, 1)) + (1 - rho) ** 0.5 * rng.normal(size=(n, p))


def chain(rng, n, p, rho):
    x = rng.normal(size=(p, n))
    for j in range(1, p):
        x[j] = rho * x[j - 1] + (1 - rho**2) ** 0.5 * x[j]
    return x.T


def twins(rng, n, p, gap):
    """The last five columns nearly repeat the first five."""
    x = rng.normal(size=(n, p))
    x[:, -5:] = x[:, :5] + gap * x[:, -5:]
    return x


def powers(rng, n, p, degree):
    """Raw polynomials."""
    x = rng.uniform(0, 2, (n, -(-p // degree), 1))
    return (x ** np.arange(1, degree + 1)).reshape(n, -1)[:, :p]


def splines(rng, n, p, rho):
    """Cubic B-splines of two correlated variables."""
    x, size = chain(rng, n, 2, rho).argsort(axis=0).argsort(axis=0) / n, p // 2 + 1
    knots = np.r_[[0] * 3, np.linspace(0, 1, size - 2), [1] * 3]
    return np.hstack([BSpline.design_matrix(v, knots, 3).toarray()[:, 1:] for v in x.T])


def odd_units(rng, n, p, rho):
    return (chain(rng, n, p, rho) + rng.uniform(-30, 30, p)) * 10 ** rng.uniform(-3, 3, p)


def factors(rng, n, p, agreement):
    """Two factors that mostly agree, and a number that they nearly determine."""
    levels = p // 2
    one = rng.permutation(n) % levels
    two = np.where(rng.random(n) < agreement, one, rng.integers(levels, size=n))
    number = rng.normal(size=levels)[one] + (1 - agreement) * rng.normal(size=n)
    return pd.DataFrame({"x": number, "f": pd.Categorical(one), "g": pd.Categorical(two)})


def sparse_twins(rng, n, p, gap):
    x = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.05)
    x[:, -5:] = x[:, :5] * (1 + gap * rng.normal(size=(n, 5)))
    return x


def simulate(design, n, p, parameter, family, seed=0):
    """The frame, with its response as `y`, and its model matrix."""
    rng = np.random.default_rng(seed)
    data = design(rng, n, p, parameter)
    if not isinstance(data, pd.DataFrame):
        data = pd.DataFrame(data).add_prefix("x")
    x = pd.get_dummies(data, drop_first=True).to_numpy(float)
    eta = (x[:, :8] / x[:, :8].std(axis=0)) @ rng.normal(0.5, 1, 8)
    eta = (eta - eta.mean()) / eta.std()
    mean = np.exp(eta.clip(-4, 4) / 2)
    y = {
        "gaussian": lambda: eta + rng.normal(size=n),
        "binomial": lambda: 1.0 * (1.5 * eta + rng.logistic(size=n) > 0.5),
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(2, 50 * mean),
        "tweedie": lambda: rng.gamma(rng.poisson(mean), 1.0),
        "multinomial": lambda: (np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(n, 3))).argmax(axis=1),
    }[family]()
    return data.assign(y=y), x
