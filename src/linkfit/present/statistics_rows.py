"""The rows under the coefficients of `linkfit.table`, by the names that `stats=` takes."""

import math
from collections.abc import Callable

from linkfit.inference import criteria
from linkfit.inference.testing import comparison
from linkfit.models.fitted import Fitted
from linkfit.present.digits import number
from linkfit.present.names import Names

# Each gives a model's rows as {label: text}. It may give none, one or several.
Statistic = Callable[[Fitted, Names], dict[str, str]]


def _rounded(label: str, of: Callable[[Fitted], float], places: int) -> Statistic:
    def rows(fitted: Fitted, _: Names) -> dict[str, str]:
        value = of(fitted)
        return {} if math.isnan(value) else {label: f"{value:z.{places}f}"}

    return rows


def _of_least_squares(statistic: Statistic) -> Statistic:
    return lambda fitted, names: statistic(fitted, names) if fitted.model.is_least_squares else {}


def _model(fitted: Fitted, _: Names) -> dict[str, str]:
    is_plain = fitted.model.is_least_squares and fitted.method == "ml"
    return {"Model": "linear" if is_plain else comparison.describe(fitted)}


def _clusters(fitted: Fitted, _: Names) -> dict[str, str]:
    count = fitted.sandwich and fitted.sandwich.clusters
    return {"Clusters": f"{count:,}"} if count else {}


def _sigma(fitted: Fitted, _: Names) -> dict[str, str]:
    variance = fitted.statistics.dispersion
    return {"Residual sd": number(math.sqrt(variance))} if variance >= 0 else {}


STATISTICS: dict[str, Statistic] = {
    "response": lambda fitted, names: {"Response": names(fitted.response.name)},
    "model": _model,
    "errors": lambda fitted, _: {"Errors": fitted.sandwich.label} if fitted.sandwich else {},
    "nobs": lambda fitted, _: {"Observations": f"{fitted.statistics.nobs:,}"},
    "clusters": _clusters,
    "r2": _of_least_squares(_rounded("R-squared", criteria.r2, 3)),
    "adj_r2": _of_least_squares(_rounded("Adjusted R-squared", criteria.adj_r2, 3)),
    "sigma": _of_least_squares(_sigma),
    "deviance": _rounded("Deviance", lambda fitted: fitted.statistics.deviance, 1),
    "loglik": _rounded("Log-likelihood", criteria.loglik, 1),
    "aic": _rounded("AIC", criteria.aic, 1),
    "bic": _rounded("BIC", criteria.bic, 1),
}
# These describe the model and its rows, so they hold for fits that are pooled too.
DESCRIPTIVE = ("response", "model", "errors", "nobs", "clusters")
USUAL = ("response", "model", "errors", "nobs", "r2", "aic", "bic")
