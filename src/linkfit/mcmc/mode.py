"""The peak of a posterior and the curvature there. Samplers only start from these."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg

from linkfit.arrays import Floats, Mask
from linkfit.errors import ConvergenceError
from linkfit.likelihoods.glm import GLM
from linkfit.mcmc.density import Density
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import InMemoryData
from linkfit.solve.optimum import Solution, solve
from linkfit.solve.penalty import Penalty
from linkfit.solve.problem import Problem

MOST_ROUNDS = 25
MOST_TORN = 4  # coefficients between two peaks, of which every combination is tried
HEAVY_DF = 30
NEGLIGIBLE = 18.0  # a peak's log mass, below the heaviest's
_FAINT = 1e-6


class Mode(NamedTuple):
    point: Floats
    root: Floats  # square; root root' is the covariance of the normal approximation


class Modes(NamedTuple):
    """Priors that disagree with the data can make several peaks.

    A heavy tail lets the prior give way, and a large dispersion lets the data.
    """

    peaks: list[Mode]  # the heaviest first
    loose: Mask  # the coefficients with a heavy-tailed prior that the data do not dominate
    complete: bool = True  # or there were too many to look for


def find_modes(density: Density, dispersion: float) -> Modes:
    """`dispersion` is a first guess, which should not be too small."""
    priors, width = density.priors, density.width
    extras = np.zeros(density.n_extras)
    extras[: int(density.dispersed)] = np.log(dispersion)
    tight, heavy = priors.precision(priors.loc), priors.df < HEAVY_DF
    first = _climb(density, tight, extras)
    if not (heavy.any() or density.n_extras):
        return Modes([first], heavy)
    coef, extras = first.point[:width], first.point[width:]
    free, variances = _unshrunk(density, heavy | (density.n_extras > 0), extras)
    loose = heavy & (tight * variances > 1)
    surprise = (np.abs(coef - priors.loc) / priors.scale).max()
    if surprise < 3 and _distance(first, np.append(free, extras)) < 1:
        return Modes([first], loose)
    peaks = [first]
    if density.n_extras and density.problem.rows.n > width:
        extras = _best_extras(density, free, extras, width)[0]
    _add(peaks, _climb(density, priors.precision(free), extras))
    if density.n_extras and np.isfinite(density(np.append(priors.loc, extras)[None])[0]):
        _add(peaks, _climb(density, tight, _best_extras(density, priors.loc, extras, 0)[0]))
    complete = _add_combinations(density, peaks, extras)
    return Modes(_heaviest(density, peaks), loose, complete)


def _unshrunk(density: Density, faded: Mask, extras: Floats) -> tuple[Floats, Floats]:
    """Coefficients and their variances with some priors faded until the data have their way."""
    precision, fewest = density.priors.precision(density.priors.loc), np.inf
    for attempt in range(4):
        precision = np.where(faded, _FAINT * precision, precision)
        try:
            coef, root = _normal_mode(density, precision, extras, None)
        except ConvergenceError:
            if not attempt:
                raise
            break
        variances = (root * root).sum(1)
        # Aliased coefficients are held by their priors for ever, and fading those only adds noise.
        if (fixed := float((precision * variances)[faded].sum())) < fewest - 0.1:
            found, fewest = (coef, variances), fixed
        if fixed < 0.3:
            break
    return found


def _add(peaks: list[Mode], peak: Mode) -> None:
    if all(_distance(known, peak.point) > 1 for known in peaks):
        peaks.append(peak)


def _add_combinations(density: Density, peaks: list[Mode], extras: Floats) -> bool:
    """Each coefficient that is torn between prior and data may side with either. False if many."""
    ends = np.array([density.priors.precision(peak.point[: density.width]) for peak in peaks])
    low, high = ends.min(0), ends.max(0)
    torn = np.flatnonzero(high > 3 * low)
    if not 1 < len(torn) <= MOST_TORN:
        return len(torn) <= MOST_TORN
    for sides in product((False, True), repeat=len(torn)):
        precision = low.copy()
        precision[torn] = np.where(sides, high[torn], low[torn])
        _add(peaks, _climb(density, precision, extras))
    return True


def _heaviest(density: Density, peaks: list[Mode]) -> list[Mode]:
    """In order of their mass, by the normal approximation, and without those of next to none."""
    masses = density(np.array([peak.point for peak in peaks]))
    masses += [np.linalg.slogdet(peak.root)[1] for peak in peaks]
    return [peaks[k] for k in np.argsort(-masses) if masses[k] >= masses.max() - NEGLIGIBLE]


def _distance(mode: Mode, point: Floats) -> float:
    """The largest, in standard deviations."""
    return float((np.abs(point - mode.point) / np.linalg.norm(mode.root, axis=1)).max())


def _climb(density: Density, precision: Floats, extras: Floats) -> Mode:
    """By turns: the coefficients under normal priors, then those priors and the extras."""
    mode: Mode | None = None
    coef, first = None, extras
    for _ in range(MOST_ROUNDS):
        coef, root = _normal_mode(density, precision, extras, coef)
        if density.n_extras:
            determined = len(coef) - precision @ (root * root).sum(1)
            extras, extras_root = _best_extras(density, coef, extras, determined)
            root = linalg.block_diag(root, extras_root)
        if density.dispersed and not extras[0] > first[0] - 55:
            raise ConvergenceError(
                "The predictors reproduce the response exactly, so the dispersion has no "
                "posterior. Remove the term that gives the response away."
            )
        before, mode = mode, Mode(np.append(coef, extras), root)
        if before is not None and _distance(mode, before.point) < 0.03:
            break
        precision = density.priors.precision(coef)
    assert mode is not None
    return mode


def _normal_mode(
    density: Density, precision: Floats, extras: Floats, start: Floats | None
) -> tuple[Floats, Floats]:
    """The coefficients' mode under normal priors, given the extras, and a root of their covariance.

    A penalty is diagonal. So raw intercepts are found on uncentred columns, while a default prior,
    which is weak and on nearly the working intercept, is moved to where `start` puts that.
    """
    centring, location = density.centring, density.priors.loc
    problem, dispersion = density.problem, np.exp(extras[0]) if density.dispersed else 1.0
    if density.shape is not None:
        problem = replace(problem, likelihood=GLM(density.family_at(extras), density.glm.link))
    if raw := np.array_equal(centring.centres[0], problem.centring.centres[0]):
        problem = problem.uncentred()
    elif start is not None:
        location = location + centring.to_centred(start) - start
        start = centring.to_centred(start)
    found = _inside(replace(problem, penalty=Penalty(precision * dispersion, location)), start)
    coef, root = found.estimate.coef, _square_root(found.inverse.scaled(dispersion))
    return (coef, root) if raw else (centring.to_raw(coef), centring.to_raw(root))


def _inside(problem: Problem, start: Floats | None) -> Solution:
    """The optimum or, where that is on the edge of the link's range, a point well inside it."""
    try:
        return solve(problem, start, tolerance=1e-6)
    except ConvergenceError:
        if not problem.likelihood.bounded:
            raise
    glm = problem.likelihood
    assert isinstance(glm, GLM)
    # Responses moved towards the middle of the range act as a barrier.
    middle = glm.link.mean(glm.start(problem.rows.average))[0]
    rows = problem.rows.map(partial(_moved, min(0.1, 3 / np.sqrt(problem.rows.n)), middle))
    return solve(replace(problem, likelihood=GLM(glm.family, glm.link), rows=rows), tolerance=1e-6)


def _moved(share: float, middle: float, table: InMemoryData) -> InMemoryData:
    return replace(table, y=table.y + share * (middle - table.y))


def _square_root(covariance: Covariance) -> Floats:
    root = covariance.root
    if covariance.diagonal is not None:
        root = np.hstack([root, np.diag(np.sqrt(covariance.diagonal))])
    return root if root.shape[0] == root.shape[1] else np.transpose(np.linalg.qr(root.T, mode="r"))


def _best_extras(
    density: Density, coef: Floats, start: Floats, determined: float
) -> tuple[Floats, Floats]:
    """Their mode, with the `determined` coefficients roughly integrated out, and a root."""
    from scipy import optimize

    def loss_at(extras: Floats) -> Floats:
        return density.losses(np.append(coef, extras)[None])

    loss = None if density.shape else loss_at(start)

    def cost(extras: Floats) -> float:
        value = density.given_losses(loss_at(extras) if loss is None else loss, extras[None])[0]
        value += determined / 2 * extras[0] if density.dispersed else 0.0
        return -value if np.isfinite(value) else np.inf

    simplex = start + np.eye(len(start) + 1, len(start), -1) / 2
    options = {"initial_simplex": simplex, "xatol": 1e-2, "fatol": 1e-4}
    best = optimize.minimize(cost, start, method="Nelder-Mead", options=options).x
    steps = 0.02 * np.eye(len(best))
    ahead = np.array([[cost(best + a + b) - cost(best + a - b) for a in steps] for b in steps])
    behind = np.array([[cost(best - a + b) - cost(best - a - b) for a in steps] for b in steps])
    curvatures, axes = np.linalg.eigh(np.nan_to_num((ahead - behind) / 0.04**2, posinf=0, neginf=0))
    return best, axes / np.sqrt(np.maximum(curvatures, 0.25))
