"""Where the search for the variances begins."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError, listing
from linkfit.marginal.criterion import MixedPoint
from linkfit.marginal.identifiability import confounding
from linkfit.marginal.laplace import Integrand, LaplacePoint
from linkfit.marginal.linear import CrossProducts, LinearPoint
from linkfit.marginal.parameters import Parameters

Mixed = TypeVar("Mixed", bound=MixedPoint)
_START = 1.5  # In standard errors of a level's effect, this shrinks it by about a third.
_MOST_STEPS = 6
_NO_INFORMATION = 1e-200
_NEAR = 0.5  # The start is near enough once no log standard deviation moves by more than this.


def linear_start(sums: CrossProducts, reml: bool) -> LinearPoint:
    structure, variance = sums.structure, sums.corner[-1, -1] / sums.nobs
    parameters = Parameters.standardised(structure, structure.diagonal_sums(sums.gram) / variance)
    confounded = confounding(structure, parameters, sums.gram, sums.nobs)
    parameters = replace(parameters, confounded=confounded)
    params = np.append(np.log(variance) / 2, _START * parameters.is_diagonal)
    point = LinearPoint(sums, parameters, reml, params)
    require_apart_from_fixed(point, point.relative_gradient + point.squares)
    return _approached(point)


def require_apart_from_fixed(point: MixedPoint, shares: Floats) -> None:
    """REML is flat in the variance of effects that the fixed terms leave no share of the data."""
    with np.errstate(invalid="ignore"):
        left = shares.diagonal() / point.logdet_gradient.diagonal()
    for grouping, own in zip(point.structure.groupings, point.structure.columns, strict=True):
        if lost := [c for c, kept in zip(grouping.columns, left[own], strict=True) if kept < 1e-9]:
            raise DataError(
                f"The fixed terms already give each level of '{grouping.name}' its own "
                f"{listing(lost)}, so nothing is left to vary at random. Keep one of the two."
            )


def laplace_start(integrand: Integrand) -> LaplacePoint:
    zeros = np.zeros(integrand.structure.effects)
    parameters = _laplace_parameters(integrand)
    theta = np.where(parameters.is_diagonal, _START, 0.0)
    if integrand.likelihood.has_limits:  # Rare events would start from huge effects.
        covariates = integrand.rows.sample(256).covariates
        assert covariates is not None
        deviations = _START * np.sqrt(np.square(parameters.scale.T @ covariates).mean(axis=1))
        theta = theta / np.maximum(deviations, 1)[parameters.column]
    for shrunk in (theta, theta / 10):  # Large effects can take a mean out of its range.
        params = np.append(np.zeros(integrand.root.shape[1]), shrunk)
        point = LaplacePoint(integrand, parameters, params, zeros, 1e-3 * len(zeros))
        if point.is_valid:
            return _approached(point)
    raise point.failure()


def _laplace_parameters(integrand: Integrand) -> Parameters:
    """Standardise by the information at the start, which a separated row does not add to."""
    structure, zeros = integrand.structure, np.zeros(integrand.structure.effects)
    gram = integrand.sums(integrand.origin, zeros, "expected").gram
    # A zero part that has vanished leaves its effects no information, and their variances zero.
    for grouping, own in zip(structure.groupings, structure.by_pair(gram), strict=False):
        if integrand.rows.head.separated is not None and np.abs(own).max() < _NO_INFORMATION:
            own[:] = np.eye(grouping.width)[:, :, None]
    parameters = Parameters.standardised(structure, structure.diagonal_sums(gram))
    return replace(parameters, confounded=confounding(structure, parameters, gram))


def _approached(point: Mixed) -> Mixed:
    """Take Fellner and Schall's steps until the variances have their order of size."""
    for _ in range(_MOST_STEPS):
        step = point.start_step()
        there = point.moved(step, abs(float(step @ point.gradient)) / 1e3)
        if not there.value < point.value:
            break
        diagonal = point.parameters.is_diagonal
        moved, point = np.log(np.abs(there.theta[diagonal] / point.theta[diagonal])), there
        if np.abs(moved).max() < _NEAR:
            break
    return point
