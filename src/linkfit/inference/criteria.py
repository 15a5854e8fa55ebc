"""Log-likelihoods, the null model and what follows from them. Each waits until it is asked for."""

from collections.abc import Callable
from functools import partial, wraps

import numpy as np

from linkfit.errors import ConvergenceError
from linkfit.families.family import Binomial, Family
from linkfit.inference.weights import copies, own_weights, row_trials, row_weights
from linkfit.models.fitted import Fitted
from linkfit.solve.dataset import RowBlock
from linkfit.solve.optimum import solve
from linkfit.threads import numerics


def _remembered(compute: Callable[[Fitted], float]) -> Callable[[Fitted], float]:
    @wraps(compute)
    def lookup(fitted: Fitted) -> float:
        if compute.__name__ not in fitted.known:
            with numerics():
                fitted.known[compute.__name__] = float(compute(fitted))
        return fitted.known[compute.__name__]

    return lookup


@_remembered
def null_deviance(fitted: Fitted) -> float:
    """Of the model with only the offsets and intercepts. NaN if that has no optimum."""
    assert fitted.training is not None
    encoding = fitted.encoding
    intercepts = [
        part is None or (encoding.encoders[part].intercept and (columns is None or 0 in columns))
        for part, columns, _ in encoding.predictors
    ]
    try:
        null = fitted.training.problem.null(intercepts)
        return 2 * solve(null, information=False, complete=True).loss
    except ConvergenceError:
        return np.nan


@_remembered
def loglik(fitted: Fitted) -> float:
    """NaN for quasi families and under sampling weights, which have no likelihood."""
    return loglik_at(fitted, fitted.numbers.deviance)


def loglik_at(fitted: Fitted, deviance: float) -> float:
    """The log-likelihood of any model of these rows and this family, given its deviance."""
    assert fitted.training is not None
    if fitted.sampling:
        return np.nan
    if fitted.glm is None:
        return -deviance / 2
    dispersion = deviance / fitted.numbers.nobs if fitted.estimates_dispersion else 1.0
    if dispersion <= 0:
        return np.inf
    saturated = partial(_saturated, fitted.glm.family, dispersion)
    return fitted.training.problem.rows.bare().sum(saturated) - deviance / (2 * dispersion)


def _saturated(family: Family, dispersion: float, block: RowBlock) -> float:
    if isinstance(family, Binomial):
        trials = row_trials(block)
        return float(family.saturated_loglik(block.y, trials, 1.0) @ (row_weights(block) / trials))
    each = family.saturated_loglik(block.y, own_weights(block), dispersion)
    return float(each @ copies(block)) - log_jacobian(block)


def log_jacobian(block: RowBlock) -> float:
    """Return what the log density of a sum lacks beside that of its mean per unit of exposure."""
    if block.exposure is None:
        return 0.0
    return float(np.log(block.exposure) * (block.y != 0) @ copies(block))


def parameters(fitted: Fitted) -> int:
    """How many were estimated: coefficients, a dispersion, and theta or the power."""
    return fitted.numbers.rank + fitted.estimates_dispersion + (fitted.numbers.shape is not None)


def aic(fitted: Fitted) -> float:
    return _criterion(fitted, 2.0)


def bic(fitted: Fitted) -> float:
    return _criterion(fitted, float(np.log(fitted.numbers.nobs)))


def _criterion(fitted: Fitted, per_parameter: float) -> float:
    """A penalised or Bayesian fit has none."""
    if fitted.method in ("penalised", "bayes"):
        return np.nan
    return -2 * loglik(fitted) + per_parameter * parameters(fitted)


def r2(fitted: Fitted) -> float:
    """Of a linear model. Without an intercept, against predicting zero."""
    null = null_deviance(fitted)
    return 1 - fitted.numbers.deviance / null if null > 0 else np.nan


def adj_r2(fitted: Fitted) -> float:
    null_df = fitted.numbers.nobs - fitted.encoding.encoders[0].intercept
    return 1 - (1 - r2(fitted)) * null_df / fitted.df_resid if fitted.df_resid > 0 else np.nan
