"""Seeded simulated data, and a plain dense Newton's method to check the engine against."""

import numpy as np
import pandas as pd
from scipy import stats

import linkfit as lf

FORMULA = "y ~ x + z + g"
# Each link as (mean, slope), written without the package.
LINKS = {
    "identity": (lambda e: e, np.ones_like),
    "log": (np.exp, np.exp),
    "logit": (stats.logistic.cdf, stats.logistic.pdf),
    "probit": (stats.norm.cdf, stats.norm.pdf),
    "cloglog": (stats.gumbel_l.cdf, stats.gumbel_l.pdf),
    "cauchit": (stats.cauchy.cdf, stats.cauchy.pdf),
    "inverse": (lambda e: 1 / e, lambda e: -1 / e**2),
    "inverse_squared": (lambda e: e**-0.5, lambda e: -0.5 * e**-1.5),
    "sqrt": (lambda e: e**2, lambda e: 2 * e),
}
FAMILIES = {
    "gaussian": ("gaussian", np.ones_like),
    "binomial": ("binomial", lambda m: m * (1 - m)),
    "quasibinomial": ("quasibinomial", lambda m: m * (1 - m)),
    "poisson": ("poisson", lambda m: m),
    "quasipoisson": ("quasipoisson", lambda m: m),
    "gamma": ("gamma", lambda m: m**2),
    "inverse_gaussian": ("inverse_gaussian", lambda m: m**3),
    "negbin": (lf.NegativeBinomial(2), lambda m: m + m**2 / 2),
    "tweedie": (lf.Tweedie(1.4), lambda m: m**1.4),
}
UNIT_LINKS = ["logit", "probit", "cloglog", "cauchit", "log", "identity"]
POSITIVE_LINKS = ["identity", "log", "inverse", "inverse_squared", "sqrt"]
PAIRS = [
    (family, link)
    for family in FAMILIES
    for link in (UNIT_LINKS if "binomial" in family else POSITIVE_LINKS)
]


def covariates(n, seed, levels=3):
    rng = np.random.default_rng(seed)
    g = pd.Categorical.from_codes(rng.permutation(n) % levels, [f"g{k:04}" for k in range(levels)])
    return pd.DataFrame({"x": rng.uniform(-1, 1, n), "z": rng.integers(0, 4, n), "g": g}), rng


def dataset(family, n=400, seed=0, levels=3):
    """Means stay well inside the family's range, so that every link has an interior optimum."""
    data, rng = covariates(n, seed, levels)
    signal = 0.25 * data["x"] - 0.05 * data["z"] + 0.1 * (data["g"].cat.codes % 3)
    mu = 4 * np.exp(signal.to_numpy())
    if "binomial" in family:
        y = rng.random(n) < mu / 10
    elif family == "tweedie":
        y = rng.gamma(1.5 * rng.poisson(mu / 2), 4 / 3)
    elif family == "negbin":
        y = rng.poisson(rng.gamma(2, mu / 2))
    elif family in ("zeroinfl", "hurdle"):
        y = rng.poisson(rng.gamma(3, mu / 3)) * (rng.logistic(size=n) > data["x"] - 0.7)
    elif family in ("multinomial", "ordinal"):
        y = np.digitize(4 * signal + rng.logistic(size=n), [-1, 0, 1.2])
    else:
        y = rng.poisson(mu) if "poisson" in family else rng.gamma(12, mu / 12)
    return data.assign(y=np.asarray(y, float))


def matrix(data):
    dummies = pd.get_dummies(data["g"], drop_first=True, dtype=float)
    return np.column_stack([np.ones(len(data)), data["x"], data["z"], dummies])


def plain_newton(x, y, family, link, start, weights=1.0, offset=0.0):
    """Fisher scoring by QR, with no safeguard. Returns coefficients and standard errors."""
    (mean, slope), variance = LINKS[link], FAMILIES[family][1]
    coef = np.array(start)
    for _ in range(500):
        eta = x @ coef + offset
        scale = np.sqrt(weights / variance(mean(eta)))
        q, r = np.linalg.qr(x * (scale * slope(eta))[:, None])
        residuals = scale * (y - mean(eta))
        coef = coef + np.linalg.solve(r, q.T @ residuals)
        if np.linalg.norm(q.T @ residuals) < 1e-12 * np.linalg.norm(residuals):
            break
    else:
        raise AssertionError("the plain method did not converge")
    fixed = family in ("binomial", "poisson", "negbin")
    dispersion = 1 if fixed else residuals @ residuals / (len(y) - len(coef))
    return coef, np.sqrt(dispersion) * np.linalg.norm(np.linalg.inv(r), axis=1)


# Every fitter, as the kind of data that it takes and a function of (formula, data, **options).
def _with(fitter, *arguments, **keywords):
    return lambda formula, data, **options: fitter(formula, data, *arguments, **keywords, **options)


MODELS = {
    "lm": ("gaussian", lf.lm),
    "logit": ("binomial", _with(lf.glm, "binomial")),
    "gamma": ("gamma", _with(lf.glm, "gamma", "log")),
    "firth": ("binomial", _with(lf.glm, "binomial", method="firth")),
    "firth_probit": ("binomial", _with(lf.glm, "binomial", "probit", method="firth")),
    "negbin": ("negbin", _with(lf.glm, "negbin")),
    "tweedie": ("tweedie", _with(lf.glm, "tweedie")),
    "multinomial": ("multinomial", lf.multinomial),
    "ordinal": ("ordinal", lf.ordinal),
    "nonparallel": ("ordinal", _with(lf.ordinal, "probit", nonparallel=["x"])),
    "zeroinfl": ("zeroinfl", lf.zeroinfl),
    "zinb": ("zeroinfl", _with(lf.zeroinfl, "negbin")),
    "hurdle": ("hurdle", _with(lf.hurdle, "negbin")),
}


def assert_same(fit, other, tolerance=1e-7):
    """Coefficients agree to `tolerance` standard errors, and standard errors to as many digits."""
    finite = np.isfinite(other.coef.to_numpy())
    np.testing.assert_array_equal(fit.coef.to_numpy()[~finite], other.coef.to_numpy()[~finite])
    gap = (fit.coef.to_numpy()[finite] - other.coef.to_numpy()[finite]) / other.se[finite]
    np.testing.assert_allclose(gap, 0, atol=tolerance)
    np.testing.assert_allclose(fit.se, other.se, rtol=tolerance)
    np.testing.assert_allclose(fit.deviance, other.deviance, rtol=tolerance)
