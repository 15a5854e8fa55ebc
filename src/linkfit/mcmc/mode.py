"""This module finds a posterior's modes and their Laplace approximations, where samplers start."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg

from linkfit.arrays import Floats, Mask
from linkfit.errors import ConvergenceError
from linkfit.mcmc.density import Density
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import InMemoryData
from linkfit.solve.optimum import Solution, solve
from linkfit.solve.penalty import Penalty
from linkfit.solve.problem import Problem

MOST_ROUNDS = 25  # A mode is only a start, so the ascent need not converge.
MOST_BIMODAL = 4  # Every combination of this many coefficients' two modes is tried.
HEAVY_DF = 30  # A t prior with fewer degrees of freedom can give way to the data.
NEGLIGIBLE = 18.0  # A mode is dropped if its log mass is this far below the largest.
EXACT_FIT = 55.0  # A log dispersion this far below its first guess measures only rounding.
_WEAKENING = 1e-6  # Each attempt multiplies the priors' precisions by this.


class Mode(NamedTuple):
    point: Floats
    root: Floats  # It is square, and root root' is the Laplace approximation's covariance.


class Modes(NamedTuple):
    """A conflict between the priors and the data can make several modes.

    A heavy tail lets the prior give way, and a large dispersion lets the data give way.
    """

    modes: list[Mode]  # The one with the most mass comes first.
    heavy_tailed: Mask  # These coefficients have a heavy-tailed prior that the data do not swamp.
    complete: bool = True  # It is false if there were too many modes to look for.


def find_modes(density: Density, dispersion: float) -> Modes:
    """Ascend from the priors' side and, if they conflict with the data, from the data's side too.

    `dispersion` is a first guess, which should not be too small.
    """
    priors, width, count = density.priors, density.width, density.model.n_auxiliary
    auxiliary = np.zeros(count)
    auxiliary[: int(density.model.dispersed)] = np.log(dispersion)
    tightest, heavy = priors.precision(priors.loc), priors.df < HEAVY_DF
    first = _ascend(density, tightest, auxiliary)
    if not (heavy.any() or count):
        return Modes([first], heavy)
    coef, auxiliary = first.point[:width], first.point[width:]
    unshrunk, variances = _unshrunk(density, heavy | (count > 0), auxiliary)
    heavy_tailed = heavy & (tightest * variances > 1)
    conflict = (np.abs(coef - priors.loc) / priors.scale).max()
    if conflict < 3 and _distance(first, np.append(unshrunk, auxiliary)) < 1:
        return Modes([first], heavy_tailed)
    modes = [first]
    if count and density.problem.rows.n > width:
        auxiliary = _auxiliary_mode(density, unshrunk, auxiliary, width).point
    _add_if_new(modes, _ascend(density, priors.precision(unshrunk), auxiliary))
    if count and np.isfinite(density(np.append(priors.loc, auxiliary)[None])[0]):
        at_prior = _auxiliary_mode(density, priors.loc, auxiliary, 0).point
        _add_if_new(modes, _ascend(density, tightest, at_prior))
    complete = _add_combinations(density, modes, auxiliary)
    return Modes(_by_mass(density, modes), heavy_tailed, complete)


def _unshrunk(density: Density, weakened: Mask, auxiliary: Floats) -> tuple[Floats, Floats]:
    """Weaken some priors until the data decide, and return the coefficients and their variances."""
    precision, least = density.priors.precision(density.priors.loc), np.inf
    for attempt in range(4):
        precision = np.where(weakened, _WEAKENING * precision, precision)
        try:
            coef, root = _ridge_mode(density, precision, auxiliary, None)
        except ConvergenceError:
            if not attempt:
                raise
            break
        variances = (root * root).sum(1)
        # Only priors ever determine aliased coefficients, so weakening those just adds noise.
        if (prior_df := float((precision * variances)[weakened].sum())) < least - 0.1:
            found, least = (coef, variances), prior_df
        if prior_df < 0.3:
            break
    return found


def _add_if_new(modes: list[Mode], mode: Mode) -> None:
    if all(_distance(known, mode.point) > 1 for known in modes):
        modes.append(mode)


def _add_combinations(density: Density, modes: list[Mode], auxiliary: Floats) -> bool:
    """Ascend with each bimodal coefficient at either mode. Return False if they are too many."""
    precisions = np.array([density.priors.precision(m.point[: density.width]) for m in modes])
    low, high = precisions.min(0), precisions.max(0)
    bimodal = np.flatnonzero(high > 3 * low)
    if not 1 < len(bimodal) <= MOST_BIMODAL:
        return len(bimodal) <= MOST_BIMODAL
    for sides in product((False, True), repeat=len(bimodal)):
        precision = low.copy()
        precision[bimodal] = np.where(sides, high[bimodal], low[bimodal])
        _add_if_new(modes, _ascend(density, precision, auxiliary))
    return True


def _by_mass(density: Density, modes: list[Mode]) -> list[Mode]:
    """Sort the modes by the Laplace approximation of their mass, and drop negligible ones."""
    masses = density(np.array([mode.point for mode in modes]))
    masses += [np.linalg.slogdet(mode.root)[1] for mode in modes]
    return [modes[k] for k in np.argsort(-masses) if masses[k] >= masses.max() - NEGLIGIBLE]


def _distance(mode: Mode, point: Floats) -> float:
    """Return the largest distance of any parameter from the mode, in standard deviations."""
    return float((np.abs(point - mode.point) / np.linalg.norm(mode.root, axis=1)).max())


def _ascend(density: Density, precision: Floats, auxiliary: Floats) -> Mode:
    """Find a mode by EM, which treats each t prior as a normal one of unknown `precision`.

    Each round updates the coefficients, then the auxiliary parameters, then the precisions.
    """
    mode: Mode | None = None
    coef, guess = None, auxiliary
    for _ in range(MOST_ROUNDS):
        coef, root = _ridge_mode(density, precision, auxiliary, coef)
        if len(auxiliary):
            effective_df = len(coef) - precision @ (root * root).sum(1)
            auxiliary, auxiliary_root = _auxiliary_mode(density, coef, auxiliary, effective_df)
            root = linalg.block_diag(root, auxiliary_root)
        if density.model.dispersed and not auxiliary[0] > guess[0] - EXACT_FIT:
            raise ConvergenceError(
                "The predictors reproduce the response exactly, so the dispersion has no "
                "posterior. Remove the term that gives the response away."
            )
        before, mode = mode, Mode(np.append(coef, auxiliary), root)
        if before is not None and _distance(mode, before.point) < 0.03:
            break
        precision = density.priors.precision(coef)
    assert mode is not None
    return mode


def _ridge_mode(
    density: Density, precision: Floats, auxiliary: Floats, start: Floats | None
) -> Mode:
    """Find the coefficients' mode under normal priors, given the auxiliary parameters.

    A ridge penalty is diagonal, so a prior on the raw intercept needs uncentred columns. The
    default prior is weak and nearly on the centred intercept, so it is only shifted, by `start`.
    """
    centring, location = density.centring, density.priors.loc
    problem = replace(density.problem, likelihood=density.model.conditional(auxiliary))
    dispersion = float(density.model.dispersion(auxiliary))
    if raw := np.array_equal(centring.centres[0], problem.centring.centres[0]):
        problem = problem.uncentred()
    elif start is not None:
        location = location + centring.to_centred(start) - start
        start = centring.to_centred(start)
    penalty = Penalty(precision * dispersion, location)
    found = _interior_optimum(replace(problem, penalty=penalty), start)
    coef, root = found.estimate.coef, _square_root(found.inverse.scaled(dispersion))
    return Mode(coef, root) if raw else Mode(centring.to_raw(coef), centring.to_raw(root))


def _interior_optimum(problem: Problem, start: Floats | None) -> Solution:
    """Find the optimum or, if that is on the edge of the link's range, a point well inside it."""
    likelihood, rows = problem.likelihood, problem.rows
    try:
        return solve(problem, start, tolerance=1e-6)
    except ConvergenceError:
        if not likelihood.bounded:
            raise
    # Responses that are shrunk towards their mean act as a barrier.
    mean = likelihood.mean(likelihood.start(rows.average)[:, None])[0, 0]
    rows = rows.map(partial(_shrink_response, min(0.1, 3 / np.sqrt(rows.n)), mean))
    return solve(replace(problem, rows=rows), tolerance=1e-6)


def _shrink_response(share: float, mean: float, table: InMemoryData) -> InMemoryData:
    return replace(table, y=table.y + share * (mean - table.y))


def _square_root(covariance: Covariance) -> Floats:
    """Return a root of the covariance that is a square matrix."""
    root = covariance.root
    if covariance.diagonal is not None:
        root = np.hstack([root, np.diag(np.sqrt(covariance.diagonal))])
    return root if root.shape[0] == root.shape[1] else np.transpose(np.linalg.qr(root.T, mode="r"))


def _auxiliary_mode(density: Density, coef: Floats, start: Floats, effective_df: float) -> Mode:
    """Find the auxiliary parameters' mode by Nelder-Mead, and its curvature by differences.

    As in REML, the dispersion is charged for the coefficients' `effective_df`.
    """
    from scipy import optimize

    def loss_at(auxiliary: Floats) -> Floats:
        return density.losses(np.append(coef, auxiliary)[None])

    constant_loss = None if density.model.ancillary else loss_at(start)

    def cost(auxiliary: Floats) -> float:
        loss = loss_at(auxiliary) if constant_loss is None else constant_loss
        value = density.given_losses(loss, auxiliary[None])[0]
        value += effective_df / 2 * auxiliary[0] if density.model.dispersed else 0.0
        return -value if np.isfinite(value) else np.inf

    simplex = start + np.eye(len(start) + 1, len(start), -1) / 2
    options = {"initial_simplex": simplex, "xatol": 1e-2, "fatol": 1e-4}
    best = optimize.minimize(cost, start, method="Nelder-Mead", options=options).x
    steps = 0.02 * np.eye(len(best))
    ahead = np.array([[cost(best + a + b) - cost(best + a - b) for a in steps] for b in steps])
    behind = np.array([[cost(best - a + b) - cost(best - a - b) for a in steps] for b in steps])
    curvatures, axes = np.linalg.eigh(np.nan_to_num((ahead - behind) / 0.04**2, posinf=0, neginf=0))
    return Mode(best, axes / np.sqrt(np.maximum(curvatures, 0.25)))
