"""Log-likelihoods and the null model. They need only the responses, so they wait until asked."""

from collections.abc import Callable
from functools import partial, wraps

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError
from linkfit.families.family import Binomial, Family
from linkfit.inference.fitted import Fitted
from linkfit.solve.optimum import solve
from linkfit.solve.rows import Batch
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


def _saturated(family: Family, dispersion: float, batch: Batch) -> float:
    weights: Floats = np.ones(len(batch.y)) if batch.weights is None else batch.weights
    if isinstance(family, Binomial):
        trials = np.ones(len(batch.y)) if batch.trials is None else batch.trials
        return float(family.saturated_loglik(batch.y, trials, 1.0) @ (weights / trials))
    if batch.freq is None:
        return float(family.saturated_loglik(batch.y, weights, dispersion).sum())
    return float(family.saturated_loglik(batch.y, weights / batch.freq, dispersion) @ batch.freq)


def parameters(fitted: Fitted) -> int:
    """How many were estimated: coefficients, a dispersion, and theta or the power."""
    return fitted.numbers.rank + fitted.estimates_dispersion + (fitted.numbers.shape is not None)


def criterion(fitted: Fitted, per_parameter: float) -> float:
    """AIC at 2 per parameter, BIC at log(nobs). A penalised fit has neither."""
    if fitted.method in ("penalised", "bayes"):
        return np.nan
    return -2 * loglik(fitted) + per_parameter * parameters(fitted)
