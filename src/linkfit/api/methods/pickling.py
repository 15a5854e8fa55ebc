"""What a pickle of a fit may hold: of the user's data, only the columns that the model uses."""

from dataclasses import replace

from linkfit.inference.absorbed import singletons, within_r2
from linkfit.inference.criteria import loglik, null_deviance
from linkfit.inference.diagnostics.findings import cheap_findings
from linkfit.inference.mixed.shares import link_variances
from linkfit.models.absorbed.levels import Absorption
from linkfit.models.fitted import Fitted
from linkfit.models.frame import PER_ROW
from linkfit.solve.covariance import Covariance


def for_pickle(fitted: Fitted) -> Fitted:
    training, encoding = fitted.training, fitted.encoding
    if training is None:
        return fitted
    if not training.in_memory:  # Any task of its graph may hold any data.
        return as_if_loaded(fitted)
    columns = {*encoding.formula.variables, *(getattr(encoding, keyword) for keyword in PER_ROW)}
    if training.clusters:
        cheap_findings(fitted)  # It remembers what it learns from the clusters.
    training = replace(training, frame=training.frame.only(columns), clusters={}, strata={})
    return replace(fitted, training=training)


def as_if_loaded(fitted: Fitted) -> Fitted:
    """Return the fit without its rows, but with all that a saved model keeps of them."""
    if fitted.training is not None:
        for remember in (loglik, null_deviance, cheap_findings):
            remember(fitted)
        if fitted.random is not None:
            link_variances(fitted)
        singletons(fitted)
        if fitted.absorbed is not None and fitted.model.is_least_squares:
            within_r2(fitted)
    if fitted.absorbed is not None:
        fitted = _without_level_errors(fitted, fitted.absorbed)
    return replace(fitted.without_rows, estimate=fitted.estimate.without_rows)


def _without_level_errors(fitted: Fitted, absorbed: Absorption) -> Fitted:
    """Drop the absorbed levels' covariance, which holds every row's levels and weight."""
    covariance = Covariance(fitted.covariance.root, None, fitted.covariance.signs)
    uncertainty = replace(fitted.wald, covariance=covariance)
    return replace(fitted, uncertainty=uncertainty, absorbed=absorbed._replace(has_errors=False))
