"""Profile-likelihood limits, and the likelihood-ratio p-values that agree with them."""

from functools import partial

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError, DataError, listing, warn
from linkfit.inference import refits
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.solve.rank import column_scales
from linkfit.uncertainty.results import critical_value, wald_table

MOST_PROFILED = 2000
_FAR = 1e4  # A profile that has not crossed within so many standard errors is flat.
_MOST_STEPS = 40


def profiles(fitted: Fitted, level: float) -> Floats:
    """Return three rows: the p-values, the lower limits and the upper limits."""
    cutoff, coef = float(critical_value(level, np.inf)), fitted.coef
    is_least_squares = fitted.likelihood.quadratic and fitted.random is None
    if is_least_squares or not fitted.statistics.dispersion > 0:
        # The profile is a parabola, so its limits are those of Wald.
        table = wald_table(coef, fitted.se, np.inf, level, fitted.index)
        return table[["p", "lower", "upper"]].to_numpy().T
    if len(coef) > MOST_PROFILED:
        raise DataError(
            f"ci='profile' refits the model about ten times for each of {len(coef):,} "
            f"coefficients; the limit is {MOST_PROFILED:,}. Use ci='wald', and drop1() for tests."
        )
    training = fitted.rows_for("ci='profile'")
    if training.mixed is None:
        least = refits.least_loss(fitted, training)
    else:  # REML has no coefficients to profile, so such a fit is made again by maximum likelihood.
        mixed, solution = training.mixed
        least = -(mixed.fix({}).solve() if mixed.reml else solution).loglik
    work = partial(_row, fitted, training, least, cutoff)
    found = np.array(refits.each("Profiling", work, range(len(coef)), training.problem))
    found = found.reshape(-1, 3)
    failed = np.setdiff1d(np.flatnonzero(np.isnan(found).any(axis=1)), fitted.estimate.aliased)
    if len(failed):
        warn(
            f"The profile of {listing(fitted.describe(failed))} reaches values where the model has "
            "no optimum, so a limit or p-value is NaN. Use ci='wald' there, or the default link."
        )
    return found.T


def _row(fitted: Fitted, training: Training, least: float, cutoff: float, j: int) -> list[float]:
    """Return the p-value and the limits of coefficient j."""
    value = fitted.coef[j]
    if j in fitted.estimate.aliased:
        return [np.nan] * 3
    if np.isnan(value):  # it can diverge either way, so it can also stay anywhere, at no cost
        return [1.0, -np.inf, np.inf]
    profile = (_Profile if fitted.random is None else _MixedProfile)(fitted, training, least, j)
    if np.isfinite(value):
        limits = [profile.crossing(value, side * fitted.se[j], cutoff) for side in (-1, 1)]
    else:
        limits = [profile.one_sided(np.sign(value), cutoff), value][:: int(np.sign(value))]
    height = profile.height(0.0)
    if np.isinf(height) and not (limits[0] > 0 or limits[1] < 0):
        height = np.nan  # zero is not ruled out, so the search for a valid start fell short
    return [2 * special.ndtr(-height), *limits]


class _Profile:
    """The root of the likelihood-ratio statistic along one coefficient: nearly a straight line."""

    def __init__(self, fitted: Fitted, training: Training, least: float, j: int) -> None:
        self.j, self.least, self.dispersion = j, least, fitted.statistics.dispersion
        solution, value = training.solution, fitted.coef[j]
        self.heights: dict[float, float] = {}
        self.points: dict[float, Floats] = {}
        self.guess, self.follow = None, np.zeros(training.problem.width)
        if not np.isfinite(value):  # Fixing it brings the separated rows back.
            self.problem = training.problem.fix_centred(fitted.estimate.aliased).fix({j: 0.0})
            return
        self.problem = solution.problem.fix({j: value})
        self.points[value], inverse = refits.in_coordinates_of(self.problem, solution)
        self.heights[value] = 0.0
        if (known := refits.conditioned(inverse, np.array([j]))) is not None:
            self.guess, self.follow = known[0], known[1][:, 0]

    def height(self, value: float) -> float:
        """Return the root at one value: NaN if there is no optimum, inf if a row is impossible."""
        if value not in self.heights:
            start = None
            if self.points:
                near = min(self.points, key=lambda known: abs(known - value))
                start = self.points[near] + self.follow * (value - near)
            try:
                found = refits.refit(self.problem.fix_centred([self.j], value), start, self.guess)
            except ConvergenceError as error:
                no_start = error._coef is None
                return np.inf if no_start and self.problem.likelihood.bounded else np.nan
            if self.points:
                self.points[value] = found.estimate.coef
            self.heights[value] = np.sqrt(max(2 * (found.loss - self.least) / self.dispersion, 0))
        return self.heights[value]

    def crossing(self, origin: float, unit: float, cutoff: float) -> float:
        """Find where the height reaches the cut-off, from a point below it in steps of `unit`."""
        inside, distance, blocked = 0.0, cutoff, np.inf
        for _ in range(_MOST_STEPS):
            height = self.height(origin + unit * distance)
            if cutoff <= height < np.inf:
                return self._root(origin, unit, inside, distance, cutoff)
            if not np.isfinite(height):
                blocked = distance
            elif distance > _FAR:
                return unit * np.inf
            else:
                inside, distance = distance, distance * 1.02 * cutoff / max(height, cutoff / 4)
                distance = max(distance, 2 * inside) if inside > 2 * cutoff else distance
            if blocked - inside < 1e-2:
                break
            distance = distance if distance < blocked else (inside + blocked) / 2
        return np.nan

    def one_sided(self, sign: float, cutoff: float) -> float:
        """Find the finite limit of a coefficient that diverges with the given sign."""
        unit = sign / column_scales(self.problem)[self.j]
        for distance in (0.0, *2.0 ** np.arange(_MOST_STEPS)):
            height = self.height(unit * distance)
            if np.isnan(height):
                break
            if height < cutoff:
                return self.crossing(unit * distance, -unit * max(distance / 4, 1), cutoff)
        return np.nan

    def _root(self, origin: float, unit: float, low: float, high: float, cutoff: float) -> float:
        from scipy.optimize import brentq

        def excess(distance: float) -> float:
            return self.height(origin + unit * distance) - cutoff

        try:
            return origin + unit * brentq(excess, low, high, xtol=1e-8)
        except ValueError:  # it met a NaN
            return np.nan


class _MixedProfile(_Profile):
    """The variances are estimated anew, by maximum likelihood, at each value."""

    def __init__(self, fitted: Fitted, training: Training, least: float, j: int) -> None:
        assert training.mixed is not None
        self.j, self.least, self.heights = j, least, {}
        self.mixed, self.problem = training.mixed[0], training.mixed[0].problem
        # An aliased column would otherwise take the place of the one that is fixed.
        self.aliased = dict.fromkeys(fitted.estimate.aliased.tolist(), 0.0)

    def height(self, value: float) -> float:
        if value not in self.heights:
            try:
                loglik = self.mixed.fix({**self.aliased, self.j: value}).solve().loglik
            except ConvergenceError:
                return np.nan
            self.heights[value] = np.sqrt(max(-2 * (loglik + self.least), 0))
        return self.heights[value]
