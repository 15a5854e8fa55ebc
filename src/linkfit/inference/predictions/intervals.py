"""Intervals for each row's mean, and for a new response."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError
from linkfit.families.distributions.base import Distribution
from linkfit.families.distributions.continuous import GaussianDistribution
from linkfit.families.distributions.quantiles import continuous_quantile, whole_quantile
from linkfit.families.links import Power
from linkfit.inference.predictions import draws
from linkfit.inference.predictions.errors import RowErrors, row_errors
from linkfit.inference.predictions.outcomes import Outcomes
from linkfit.inference.predictions.predict import (
    Targets,
    at_limit,
    explain_limits,
    over_new_groups,
    predict,
)
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.models.fitted import Fitted
from linkfit.models.types.base import ModelType
from linkfit.solve.dataset import RowBlock
from linkfit.solve.estimate import Estimate
from linkfit.solve.weights import row_trials
from linkfit.uncertainty.posterior import summarised
from linkfit.uncertainty.results import critical_value, require_level

COLUMNS = pd.Index(["estimate", "se", "lower", "upper"])


def confidence(fitted: Fitted, rows: Targets, level: float) -> pd.DataFrame:
    require_level(level)
    fitted, rows = over_new_groups(fitted, rows)
    if fitted.posterior is not None and fitted.glm is not None:
        visit = partial(_credible, fitted.glm, fitted.posterior.draws, level)
    elif fitted.glm is not None:
        visit = partial(_of_glm, fitted.glm, fitted.estimate, row_errors(fitted, rows), level)
    else:
        visit = partial(_of_outputs, fitted.without_rows, row_errors(fitted, rows), level)
    return _table(fitted, rows, rows.collect(visit))


def prediction(fitted: Fitted, rows: Targets, level: float) -> pd.DataFrame:
    require_level(level)
    outcomes, new = Outcomes.of(fitted), rows.random.new_predictors if rows.random else set()
    if new - {0}:
        raise DataError(
            f"A new group's effects in the {fitted.model.parts[max(new)]} part have no prediction "
            "interval. Take the quantiles of simulate() instead."
        )
    if fitted.posterior is None:
        visit = partial(_predictive, outcomes, row_errors(fitted, rows), level)
    else:
        visit = partial(_posterior_predictive, outcomes, fitted.posterior.draws, level)
    values = rows.collect(visit)
    if new:
        values[0] = predict(fitted, rows, "response")
    if rows.table.trials is not None:
        values[1:4] /= rows.table.trials
    return _table(fitted, rows, values)


def _table(fitted: Fitted, rows: Targets, values: Floats) -> pd.DataFrame:
    """Tabulate and warn. `values` has each column for every output, and then flags the limits."""
    outputs = len(values) // len(COLUMNS)
    explain_limits(fitted, rows, values[:outputs], values[-1] > 0)
    finite = np.where(values[-1] > 0, np.nan, values[0])
    fitted.uncertainty.warn_of_missing_errors(finite, values[outputs])
    columns = COLUMNS.view()
    if outputs > 1:
        columns = pd.MultiIndex.from_product([COLUMNS, fitted.response.classes])
    return pd.DataFrame(values[:-1].T, rows.frame.index, columns, copy=False)


def _link_bounds(glm: GLM, eta: Floats, half: Floats) -> tuple[Floats, Floats]:
    """Return the means at eta less and plus `half`, in order and inside the family's range."""
    low, high, support = eta - half, eta + half, glm.family.support
    if isinstance(glm.link, Power):  # past zero it has a pole, or turns back
        low, high = (np.where(end * eta < 0, 0 * eta, end) for end in (low, high))
    low, high = glm.link.mean(low), glm.link.mean(high)
    low, high = np.minimum(low, high), np.maximum(low, high)
    return np.maximum(low, support.low), np.minimum(high, support.high)


def mean_bounds(
    model: ModelType, mean: Floats, se: Floats, critical: Floats | float
) -> tuple[Floats, Floats]:
    """Give means an interval that is symmetric on the scale of the model's link."""
    link = model.mean_link
    eta = link.link(mean)
    half = np.where(np.isinf(eta), 0 * se, critical * se / np.abs(link.slope(eta)))
    if model.glm is not None:
        return _link_bounds(model.glm, eta, half)
    return link.mean(eta - half), link.mean(eta + half)


def _of_glm(
    glm: GLM, estimate: Estimate, errors: RowErrors, level: float, block: RowBlock
) -> Floats:
    eta, divergence = estimate.eta_and_divergence(glm, block)
    variance, df = errors.of_first(block)
    mean, se = glm.mean(eta)[0], np.sqrt(np.maximum(variance, 0))
    se[~np.isfinite(eta[0] + mean)] = np.nan
    bounds = _link_bounds(glm, eta[0], critical_value(level, df) * se)
    return np.array(
        [mean, se * np.abs(glm.link.slope(eta[0])), *bounds, at_limit(divergence, block)]
    )


def _of_outputs(fitted: Fitted, errors: RowErrors, level: float, block: RowBlock) -> Floats:
    likelihood = fitted.likelihood
    eta, divergence = fitted.estimate.eta_and_divergence(likelihood, block)
    mean, limits = likelihood.mean(eta), at_limit(divergence, block)
    variance, df = errors.of_outputs(block, likelihood.mean_slopes(eta))
    se, critical = np.sqrt(variance), critical_value(level, df)
    se[np.isnan(mean) | ((se == 0) & limits)] = np.nan
    return np.vstack([mean, se, *mean_bounds(fitted.model, mean, se, critical), limits])


def _credible(glm: GLM, coefs: Floats, level: float, block: RowBlock) -> Floats:
    found = [summarised(means, level) for means in draws.means_in_pieces(glm, coefs, block)]
    return np.vstack([np.hstack(found), at_limit(None, block)])


def _hermite(count: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def _even(count: int) -> tuple[Floats, Floats]:
    nodes = np.linspace(-5.5, 5.5, count)
    weights = np.exp(-nodes * nodes / 2)
    return nodes, weights / weights.sum()


# Rules to average over a normal predictor. The more its error matters beside the response's own
# spread, the more nodes are needed.
_RULE_ENDS = (0.05, 0.4, 3.0)
_RULES = ((_hermite, 3), (_hermite, 7), (_even, 41), (_even, 401))


def _predictive(outcomes: Outcomes, errors: RowErrors, level: float, block: RowBlock) -> Floats:
    """Find quantiles of the response's distribution, integrated over its predictor's error."""
    likelihood = outcomes.model.likelihood
    eta, divergence = outcomes.estimate.eta_and_divergence(likelihood, block)
    sizes = block.weights, block.trials
    own, mean = outcomes.at(eta, *sizes), likelihood.mean(eta)[0]
    slope = np.abs(likelihood.mean_slopes(eta)[0, 0]) * row_trials(block)
    variance, df = errors.of_new_response(block, own.variance / slope**2)
    se, critical = np.sqrt(np.maximum(variance, 0)), critical_value(level, df)
    se_mean, tails = se * slope, np.broadcast_to(special.ndtr(-critical), len(mean))
    total, limits = np.sqrt(own.variance + se_mean**2), at_limit(divergence, block)
    if outcomes.model.has_identity_link and isinstance(own, GaussianDistribution):
        return np.array([mean, total, mean - critical * total, mean + critical * total, limits])

    own.take(np.arange(0)).cdf(0.0)  # a family that has no distribution says so
    total[np.isinf(eta[0])] = np.nan
    matters = np.fmax(se_mean / np.sqrt(own.variance), se_mean / np.abs(own.mean))
    rules, ends = np.digitize(matters, _RULE_ENDS), np.full((2, len(mean)), np.nan)
    for k, (rule, count) in enumerate(_RULES):
        nodes, weights = rule(count)
        which = np.flatnonzero((rules == k) & np.isfinite(total))
        for rows in np.array_split(which, len(which) * count // 2**18 + 1):
            tiled = (None if size is None else np.tile(size[rows], count) for size in sizes)
            each = outcomes.at(_at_nodes(likelihood, eta[:, rows], se[rows], nodes), *tiled)
            centre, spread = _mixture_moments(each, weights)
            ends[:, rows] = _mixture_ends(each, weights, tails[rows], centre, spread)
            total[rows] = np.sqrt(spread) if errors.includes_new_groups else total[rows]
    return np.array([mean, total, *ends, limits])


def _at_nodes(likelihood: Likelihood, eta: Floats, se: Floats, nodes: Floats) -> Floats:
    """Put the predictors at each quadrature node, or the nearest one inside the link's range."""
    out = np.repeat(eta[:, None], len(nodes), axis=1)
    out[0] += nodes[:, None] * se
    if likelihood.bounded:
        inside = np.isfinite(likelihood.mean(out)[0])
        first, last = inside.argmax(axis=0), len(nodes) - 1 - inside[::-1].argmax(axis=0)
        out[0] = eta[0] + nodes[np.clip(np.arange(len(nodes))[:, None], first, last)] * se
    return out.reshape(len(eta), len(nodes) * len(se))


def _mixture_moments(each: Distribution, weights: Floats) -> tuple[Floats, Floats]:
    means, variances = (part.reshape(len(weights), -1) for part in (each.mean, each.variance))
    mean = weights @ means
    return mean, weights @ (variances + np.square(means - mean))


def _mixture_ends(
    each: Distribution, weights: Floats, tail: Floats | float, mean: Floats, variance: Floats
) -> list[Floats]:
    """Find a mixture's equal-tailed limits. `each` has all rows under one weight, then the next."""
    count = len(weights)
    starts = np.arange(count)[:, None] * len(mean)

    def cdf(y: Floats, rows: Ints) -> Floats:
        parts = each.take((starts + rows).ravel()).cdf(np.tile(y, count))
        return weights @ parts.reshape(count, len(rows))

    if each.discrete:
        return [whole_quantile(cdf, q, mean, variance) for q in (tail, 1 - tail)]
    positive = not isinstance(each, GaussianDistribution)
    return [continuous_quantile(cdf, q, mean, variance, positive) for q in (tail, 1 - tail)]


def _posterior_predictive(
    outcomes: Outcomes, coefs: Floats, level: float, block: RowBlock
) -> Floats:
    assert outcomes.posterior is not None
    assert outcomes.model.glm is not None
    count, found = len(outcomes.posterior.draws), []
    for piece in draws.in_pieces(block, count):
        each, even = outcomes.at_draws(piece), np.full(count, 1 / count)
        centre, variance = _mixture_moments(each, even)
        ends = _mixture_ends(each, even, (1 - level) / 2, centre, variance)
        found.append([np.sqrt(variance), *ends])
    mean = draws.posterior_mean(outcomes.model.glm, coefs, block)
    return np.vstack([mean, np.concatenate(found, axis=-1), at_limit(None, block)])
