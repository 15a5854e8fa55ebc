"""Leverage and Cook's distance: one-step deletion diagnostics, with no n x n matrix."""

from functools import partial

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.inference.diagnostics.residuals import class_deviance, misfit
from linkfit.likelihoods.glm import GLM
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.models.types.base import ModelType
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import RowBlock
from linkfit.solve.estimate import Estimate
from linkfit.solve.leverage import (
    ALONE,
    RowVariance,
    combination_variance,
    predictor_covariance,
    stacked,
)
from linkfit.solve.passes import Weigher
from linkfit.solve.weights import copies, own_weights
from linkfit.threads import numerics

COLUMNS = pd.Index(["leverage", "standardized", "studentized", "cooks"])


def influence(fitted: Fitted) -> pd.DataFrame:
    training = fitted.require("influence()").rows_for("influence()")
    inverse, rows = training.solution.inverse, training.solution.problem.rows
    weigh = training.solution.curvatures
    with numerics():
        if fitted.glm is None:
            values = rows.collect(
                partial(_of_several, fitted.model, fitted.estimate, weigh, inverse)
            )
        else:
            numbers = fitted.statistics
            # R leaves the row out of the scale for every family but these two.
            unscaled = fitted.glm.family.name in ("binomial", "poisson")
            scale = numbers.dispersion, None if unscaled else numbers.deviance, numbers.df_pearson
            variance = RowVariance(inverse, rows.head)
            values = rows.collect(
                partial(_of_one, fitted.glm, fitted.estimate, weigh, variance, *scale)
            )
        values[3] /= fitted.edf
    return pd.DataFrame(training.spread(values).T, training.frame.index, COLUMNS, copy=False)


def share_of_slopes(training: Training, leverages: Floats) -> Floats:
    """Return the share of each row's leverage that is not due to absorbed levels."""
    solution = training.solution
    visit = partial(_partialled_leverages, solution.curvatures, Covariance(solution.inverse.root))
    return training.spread(solution.problem.rows.collect(visit)) / leverages


def _partialled_leverages(weigh: Weigher, rooted: Covariance, block: RowBlock) -> Floats:
    return weigh(block)[0, 0] / copies(block) * combination_variance(rooted, block, None)[0]


def _of_one(
    likelihood: GLM,
    estimate: Estimate,
    weigh: Weigher,
    variance: RowVariance,
    dispersion: float,
    deviance: float | None,
    df: float,
    block: RowBlock,
) -> Floats:
    residual, pearson, _ = misfit(likelihood, estimate, block)
    leverage = np.clip(weigh(block)[0, 0] / copies(block) * variance(block), 0, 1)
    rest = np.where(leverage < 1 - ALONE, 1 - leverage, np.nan)
    displacement, squares = leverage * pearson**2 / rest, residual**2
    studentized = np.copysign(np.sqrt(squares + displacement), residual)
    if deviance is not None:
        studentized /= np.sqrt(np.maximum(deviance - squares / rest, 0) / (df - 1))
        studentized *= 1 if df > 1 else np.nan
    standardized = residual / np.sqrt(dispersion * rest)
    return np.array([leverage, standardized, studentized, displacement / (rest * dispersion)])


def _of_several(
    model: ModelType, estimate: Estimate, weigh: Weigher, inverse: Covariance, block: RowBlock
) -> Floats:
    """Compute deletion diagnostics for several predictors (Lesaffre and Albert 1989).

    A row has a block of the hat matrix, curvature times variance, whose trace is its leverage.
    With one predictor these are the formulas of a GLM.
    """
    likelihood, eta, prior = model.likelihood, block.eta(estimate.coef), own_weights(block)
    found = likelihood.derivatives(block.y, eta, None, block.separated)
    variance = predictor_covariance(inverse, block)
    curvature = stacked(weigh(block), len(eta)) / copies(block)[:, None, None]
    hat, score = curvature @ variance, (prior * np.array(found.score)).T
    leverage, rest = np.einsum("iaa->i", hat), np.eye(len(eta)) - hat
    alone = np.linalg.det(rest) < ALONE  # the fit without the row has no optimum nearby
    rest[alone], score[alone] = np.eye(len(eta)), np.nan
    step = np.linalg.solve(rest, score[:, :, None])
    moved = (variance @ step)[:, :, 0]
    cooks = np.einsum("ia,ia->i", step[:, :, 0], moved)
    if not model.has_classes:
        leverage = _of_the_mean(model, estimate.eta(likelihood, block), variance, prior)
        return np.array([leverage, *np.full((2, len(cooks)), np.nan), cooks])
    residual = class_deviance(likelihood, estimate, block)
    displacement, free = np.einsum("ia,ia->i", score, moved), len(likelihood.mean(eta[:, :1])) - 1
    standardized = np.where(alone, np.nan, residual / np.sqrt(1 - leverage / free))
    studentized = np.copysign(np.sqrt(residual**2 + displacement), residual)
    return np.array([leverage, standardized, studentized, cooks])


def _of_the_mean(model: ModelType, eta: Floats, variance: Floats, prior: Floats) -> Floats:
    """Divide the variance of the fitted mean by the response's. In a GLM that is the hat value.

    The trace will not do for a zero model, as the curvature of a zero can be negative.
    """
    slopes = model.likelihood.mean_slopes(eta)[0]
    of_mean = np.einsum("ai,iab,bi->i", slopes, variance, slopes)
    of_response = model.distribution(eta).variance
    return np.where(of_response > 0, np.clip(prior * of_mean / of_response, 0, 1), 0.0)
