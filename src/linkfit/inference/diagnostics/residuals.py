"""Residuals of every kind. A row that counts `freq` times gets the residual of one copy."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from linkfit.arrays import Floats
from linkfit.errors import DataError, listing, require_choice
from linkfit.families.distributions.base import Distribution
from linkfit.families.distributions.continuous import GaussianDistribution
from linkfit.inference.predictions.observed import observed
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood, is_class
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.models.types.base import ModelType
from linkfit.seeds import generator
from linkfit.solve.dataset import RowBlock
from linkfit.solve.estimate import Estimate
from linkfit.solve.weights import own_weights, row_exposure, row_trials
from linkfit.threads import numerics

KINDS = ("response", "pearson", "deviance", "working", "studentized", "quantile")
_TINY = float(np.finfo(float).tiny)
_Visitor = Callable[[ModelType, Estimate, RowBlock], Floats]


class Misfit(NamedTuple):
    """A GLM's rows: two kinds of residual, and the working weights."""

    deviance: Floats
    pearson: Floats
    weight: Floats


def require_kind(fitted: Fitted, kind: str) -> None:
    require_choice("kind", kind, KINDS)
    if kind not in (model := fitted.model).residual_kinds:
        others = [other for other in KINDS if other in model.residual_kinds]
        raise DataError(f"The {model.name} model has no {kind} residuals. Use {listing(others)}.")


def residuals(fitted: Fitted, kind: str, seed: Any = None) -> pd.Series | pd.DataFrame:
    """Return residuals of any kind but "studentized", which `influence` gives."""
    require_kind(fitted, kind)
    training = fitted.rows_for("residuals()")
    if kind == "quantile":
        values = _quantile_residuals(fitted, training, generator(seed))
    elif fitted.whitened and kind in ("response", "working"):
        rows = observed(fitted)
        values = rows.y - rows.mean[0]
    else:
        values = _collect(fitted, training, _VISITORS[kind])
    if values.ndim == 1:
        return _series(training, values, kind)
    classes = list(fitted.response.classes)
    return pd.DataFrame(training.spread(values).T, training.frame.index, classes)


def working_weights(fitted: Fitted) -> pd.Series:
    training = fitted.rows_for("working_weights")
    return _series(training, _collect(fitted, training, _weight), "working_weights")


def _series(training: Training, values: Floats, name: str) -> pd.Series:
    return pd.Series(training.spread(values), training.frame.index, name=name, copy=False)


def misfit(likelihood: GLM, estimate: Estimate, block: RowBlock) -> Misfit:
    eta, prior = estimate.eta(likelihood, block), own_weights(block)
    exact = None if estimate.separation is None else np.isinf(eta)
    found = likelihood.derivatives(block.y, eta, "expected", exact)
    score, curvature = found.score[0], found.curvature[0, 0]
    # The score has the residual's sign, or the opposite under a falling link, and never rounds off.
    sign = np.sign(score) * np.sign(likelihood.link.slope(np.ones(1)))
    squares = likelihood.pearson(block.y, eta)
    if exact is not None:
        squares[exact[0]] = 0
    deviance = sign * np.sqrt(2 * prior * np.maximum(found.loss, 0))
    return Misfit(deviance, sign * np.sqrt(prior * squares), prior * curvature)


def class_deviance(likelihood: Likelihood, estimate: Estimate, block: RowBlock) -> Floats:
    """Return deviance residuals, positive where more probability lies before a row's class."""
    p = likelihood.mean(estimate.eta(likelihood, block))
    side = np.sign(block.y - np.arange(len(p))[:, None])
    own = np.minimum((p * (side == 0)).sum(axis=0), 1)
    size = np.sqrt(-2 * own_weights(block) * np.log(own))
    return np.copysign(size, (p * side).sum(axis=0))


def _collect(fitted: Fitted, training: Training, visit: _Visitor) -> Floats:
    with numerics():
        return training.problem.rows.collect(partial(visit, fitted.model, fitted.estimate))


def _response(model: ModelType, estimate: Estimate, block: RowBlock) -> Floats:
    mean = model.likelihood.mean(estimate.eta(model.likelihood, block))
    if model.has_classes:
        return is_class(len(mean), block.y) - mean
    return (block.y - mean[0]) * row_exposure(block)


def _pearson(model: ModelType, estimate: Estimate, block: RowBlock) -> Floats:
    if model.glm is not None:
        return misfit(model.glm, estimate, block).pearson
    eta, raw = estimate.eta(model.likelihood, block), _response(model, estimate, block)
    if model.has_classes:
        p = model.likelihood.mean(eta)
        variance = p * (1 - p)
    else:
        variance = model.distribution(eta).variance
    return raw * np.sqrt(own_weights(block)) / np.sqrt(np.maximum(variance, _TINY))


def _deviance(model: ModelType, estimate: Estimate, block: RowBlock) -> Floats:
    if model.has_classes:
        return class_deviance(model.likelihood, estimate, block)
    assert model.glm is not None
    return misfit(model.glm, estimate, block).deviance


def _working(model: ModelType, estimate: Estimate, block: RowBlock) -> Floats:
    likelihood = model.likelihood
    found = likelihood.derivatives(block.y, estimate.eta(likelihood, block), "expected")
    return found.score[0] / found.curvature[0, 0]


_VISITORS: dict[str, _Visitor] = {
    "response": _response,
    "pearson": _pearson,
    "deviance": _deviance,
    "working": _working,
}


def _weight(model: ModelType, estimate: Estimate, block: RowBlock) -> Floats:
    assert model.glm is not None
    return misfit(model.glm, estimate, block).weight


def _quantile_residuals(fitted: Fitted, training: Training, rng: np.random.Generator) -> Floats:
    """Draw randomised quantile residuals (Dunn and Smyth 1996)."""
    visit = partial(_block_tails, fitted.without_rows)
    with numerics():
        return _randomised(training.problem.rows.collect(visit), rng)


def _block_tails(fitted: Fitted, block: RowBlock) -> Floats:
    """Return each response's tail probabilities. Survey weights and trials are no precisions."""
    precision = row_exposure(block) if fitted.sampling else own_weights(block) / row_trials(block)
    eta = fitted.estimate.eta(fitted.likelihood, block)
    found = fitted.model.distribution(eta, fitted.statistics.dispersion / precision, block.trials)
    return _tails(found, block.y if block.trials is None else np.round(block.y * block.trials, 7))


def _tails(response: Distribution, y: Floats) -> Floats:
    """Return P(Y <= y), P(Y = y) and P(Y > y), or a normal's z score, which cannot underflow."""
    if isinstance(response, GaussianDistribution):
        return ((y - response.mean) / np.sqrt(response.variance))[None]
    if response.discrete and (y != np.rint(y)).any():
        raise DataError(
            "Quantile residuals of this family need whole counts, and the response has fractions. "
            "Use kind='deviance', or model the counts with exposure= or cbind()."
        )
    up_to = response.cdf(y)
    mass = response.pmf(y) if response.discrete else up_to * (y == 0)
    return np.array([up_to, mass, response.sf(y)])


def _randomised(tails: Floats, rng: np.random.Generator) -> Floats:
    if len(tails) == 1:
        return tails[0]
    up_to, mass, above = tails
    part = rng.random(len(mass)) * mass
    lower, upper = np.maximum([up_to - part, above + part], _TINY)
    return np.copysign(special.ndtri(np.minimum(lower, upper)), lower - upper)
