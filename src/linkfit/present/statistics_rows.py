"""The rows under the coefficients of `linkfit.table`, by the names that `stats=` takes."""

import math
from collections.abc import Callable, Sequence

from linkfit.inference import criteria
from linkfit.inference.absorbed import within_r2
from linkfit.inference.mixed.components import listed
from linkfit.inference.testing import comparison
from linkfit.models.fitted import Fitted
from linkfit.present import random
from linkfit.present.digits import number
from linkfit.present.names import Names

# Each gives a model's rows as {label: text}. It may give none, one or several.
Statistic = Callable[[Fitted, Names], dict[str, str]]
RESTRICTED, CONDITIONAL = " (REML)", " (conditional)"
# A table of several models says what these labels' endings mean.
ENDINGS = {
    RESTRICTED: "REML criteria compare only models with the same fixed terms.",
    CONDITIONAL: "Conditional criteria are at the fitted random effects, and compare only with "
    "each other.",
}


def _rounded(label: str, of: Callable[[Fitted], float], places: int) -> Statistic:
    def rows(fitted: Fitted, _: Names) -> dict[str, str]:
        value = of(fitted)
        return {} if math.isnan(value) else {label: f"{value:z.{places}f}"}

    return rows


def _of_least_squares(statistic: Statistic) -> Statistic:
    return lambda fitted, names: statistic(fitted, names) if fitted.model.is_least_squares else {}


def _of_likelihood(label: str, of: Callable[[Fitted], float]) -> Statistic:
    """Each kind of likelihood gets rows of its own, since it does not compare with another."""

    def rows(fitted: Fitted, names: Names) -> dict[str, str]:
        ending = RESTRICTED if random.is_restricted(fitted) else ""
        if fitted.random is not None and fitted.smooths is not None:
            ending = CONDITIONAL
        return _rounded(label + ending, of, 1)(fitted, names)

    return rows


def _unless_mixed(statistic: Statistic) -> Statistic:
    return lambda fitted, names: statistic(fitted, names) if fitted.random is None else {}


def _r2(fitted: Fitted, names: Names) -> dict[str, str]:
    if fitted.random is None:
        return _of_least_squares(_rounded("R-squared", criteria.r2, 3))(fitted, names)
    shares = random.mixed_r2(fitted)._asdict().items()
    return {f"{kind.title()} R-squared": f"{x:.3f}" for kind, x in shares if not math.isnan(x)}


def _within_r2(fitted: Fitted) -> float:
    return math.nan if fitted.absorbed is None else within_r2(fitted)


def _model(fitted: Fitted, _: Names) -> dict[str, str]:
    is_plain = fitted.model.is_least_squares and fitted.method == "ml"
    words = "linear" if is_plain else comparison.describe(fitted)
    if fitted.smooths is not None:
        words = "additive" if is_plain else words + ", additive"
    if fitted.random is not None:
        words += ", mixed" + (" (REML)" if fitted.random.reml else "")
    return {"Model": words}


def _groups(fitted: Fitted, names: Names) -> dict[str, str]:
    return {f"Groups: {name}": f"{n:,}" for name, n in random.level_counts(fitted, names).items()}


def _random(fitted: Fitted, names: Names) -> dict[str, str]:
    """Give the standard deviations and correlations, labelled as `components` labels them."""
    if (effects := fitted.random) is None:
        return {}
    columns, rows = random.random_columns(fitted), {}
    for _, (first, *second) in listed(effects):
        label = columns[first].label(names)
        if not second:
            rows[f"sd({label})"] = number(effects.deviations[first])
        elif not math.isnan(value := effects.correlation[first, second[0]]):
            rows[f"corr({label}, {names(columns[second[0]].name)})"] = f"{value:z.3f}"
    return rows


def _icc(fitted: Fitted, names: Names) -> dict[str, str]:
    icc = random.plain_icc(fitted)
    own = (grouping for grouping in fitted.encoding.groupings if grouping.name in icc)
    return {f"ICC: {random.grouping_name(one, names)}": f"{icc[one.name]:.3f}" for one in own}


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
    "groups": _groups,
    "random": _random,
    "icc": _icc,
    "r2": _r2,
    "adj_r2": _unless_mixed(_of_least_squares(_rounded("Adjusted R-squared", criteria.adj_r2, 3))),
    "within_r2": _of_least_squares(_rounded("Within R-squared", _within_r2, 3)),
    "sigma": _of_least_squares(_sigma),
    "deviance": _unless_mixed(_rounded("Deviance", lambda fitted: fitted.statistics.deviance, 1)),
    "loglik": _of_likelihood("Log-likelihood", criteria.loglik),
    "aic": _of_likelihood("AIC", criteria.aic),
    "bic": _of_likelihood("BIC", criteria.bic),
}
# These describe the model and its rows, so they hold for fits that are pooled too.
DESCRIPTIVE = ("response", "model", "errors", "nobs", "clusters", "groups")


def usual(fits: Sequence[Fitted]) -> list[str]:
    """Choose the default rows. The sds of random effects are read against the residual one."""
    of_groups = ["groups", "random", "sigma"] * any(fitted.random is not None for fitted in fits)
    return ["response", "model", "errors", "nobs", *of_groups, "r2", "within_r2", "aic", "bic"]
