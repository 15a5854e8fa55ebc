"""Log-likelihoods, the null model and what follows from them. Each waits until it is asked for."""

from functools import partial

import numpy as np

from linkfit.errors import ConvergenceError, DataError
from linkfit.models.ancillary import saturated_loglik
from linkfit.models.fitted import Fitted
from linkfit.solve.optimum import solve
from linkfit.threads import numerics


def null_deviance(fitted: Fitted) -> float:
    """Return the deviance with only the offsets and intercepts, or NaN if that has no optimum."""
    if fitted.deferred.null_deviance is None:
        fitted.deferred.null_deviance = _null_deviance(fitted)
    return fitted.deferred.null_deviance


def _null_deviance(fitted: Fitted) -> float:
    assert fitted.training is not None
    encoding = fitted.encoding
    intercepts = [
        part is None or (encoding.encoders[part].intercept and (columns is None or 0 in columns))
        for part, columns, _ in encoding.predictors
    ]
    intercepts[0] = intercepts[0] or fitted.absorbed is not None
    try:
        null = fitted.training.problem.null(intercepts)
        return 2 * float(solve(null, information=False, complete=True).loss)
    except ConvergenceError:
        return np.nan


def loglik(fitted: Fitted) -> float:
    """Return the log-likelihood, which is NaN for a quasi family or a pseudo-likelihood."""
    if fitted.has_pseudo_likelihood:
        fitted.deferred.loglik = np.nan
    elif fitted.deferred.loglik is None:
        with numerics():
            fitted.deferred.loglik = float(loglik_at(fitted, fitted.statistics.deviance))
    return fitted.deferred.loglik


def loglik_at(fitted: Fitted, deviance: float) -> float:
    """Return the log-likelihood of any model of these rows and this family, from its deviance."""
    assert fitted.training is not None
    if fitted.glm is None:
        return -deviance / 2
    dispersion = deviance / fitted.statistics.nobs if fitted.model.estimates_dispersion else 1.0
    if dispersion <= 0:
        return np.inf
    saturated = partial(saturated_loglik, fitted.glm, dispersion)
    return fitted.training.problem.rows.bare().sum(saturated) - deviance / (2 * dispersion)


def parameters(fitted: Fitted) -> float:
    """Count the parameters: coefficients, a dispersion, theta or the power, and any variances.

    With smooths, the coefficients and any random effects count by their corrected edf.
    """
    others = fitted.model.estimates_dispersion + (fitted.model.ancillary is not None)
    if fitted.smooths is not None:
        return fitted.smooths.corrected_edf + others
    return fitted.statistics.rank + others + fitted.variance_parameters


def aic(fitted: Fitted) -> float:
    return _criterion(fitted, 2.0)


def bic(fitted: Fitted) -> float:
    return _criterion(fitted, float(np.log(fitted.statistics.nobs)))


def _criterion(fitted: Fitted, per_parameter: float) -> float:
    """Return an information criterion, which a penalised or Bayesian fit does not have."""
    if fitted.uncertainty.is_shrunken:
        return np.nan
    return -2 * loglik(fitted) + per_parameter * parameters(fitted)


def r2(fitted: Fitted) -> float:
    """Return a linear model's R-squared, which without an intercept is taken about zero."""
    if fitted.random is not None:
        raise DataError(
            "A fit with random effects has two R-squareds, with and without them. Use pseudo_r2()."
        )
    null = null_deviance(fitted)
    return 1 - fitted.statistics.deviance / null if null > 0 else np.nan


def adj_r2(fitted: Fitted) -> float:
    null_df = fitted.statistics.nobs - fitted.has_intercept
    return 1 - (1 - r2(fitted)) * null_df / fitted.df_resid if fitted.df_resid > 0 else np.nan
