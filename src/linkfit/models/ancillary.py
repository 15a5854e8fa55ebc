"""Estimating a family's own parameter: theta of a negative binomial, or a Tweedie's power.

It is found jointly with the coefficients. A GLM is then reported at that value, held fixed, which
costs little because the two are orthogonal.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.design import Design
from linkfit.design.pieces import Intercept
from linkfit.errors import ConvergenceError
from linkfit.families.family import Family, NegativeBinomial, Tweedie, as_family
from linkfit.likelihoods.counts import NegativeBinomialLikelihood
from linkfit.likelihoods.dispersion import FamilyModel
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.likelihoods.tweedie import TweedieLikelihood, power_of
from linkfit.models.types.base import Ancillary
from linkfit.solve.centring import InterceptIndex
from linkfit.solve.dataset import Dataset, InMemoryData, RowBlock
from linkfit.solve.newton import Newton
from linkfit.solve.optimum import Solution, solve
from linkfit.solve.problem import Problem
from linkfit.solve.restarts import solve_globally
from linkfit.solve.weights import copies, log_jacobian, own_weights, row_trials
from linkfit.threads import numerics


class Estimated(NamedTuple):
    """A GLM's problem at the estimate of its ancillary parameter, and its solution there."""

    problem: Problem
    solution: Solution
    ancillary: Ancillary
    loglik: float | None = None  # if the search computed it


Estimator = Callable[[Problem], Estimated]
_START_TOLERANCE = 1e-2
_LOG_THETAS = np.log([0.03, 0.3, 3, 30, 300])
_NEARLY_POISSON = 1e7  # a theta this large, and large beside the mean, stands for infinity
_FEW_ROWS = 2000
_AT_TWO = Ancillary("power", 2.0)
_FLAT = 1e-3  # A log-likelihood that changes less than this from power 1 to 2 cannot tell them.
_CONSTANT = 1e-10  # Below this squared coefficient of variation, rounding would choose the power.
_LEAST_POWER = 1.01  # Below this the density is a comb, whose teeth give any data false peaks.
# Below this squared coefficient of variation, the saddlepoint errs by about its square.
_STEADY = 0.02
_NEARLY_GAMMA = np.log(1e-4)  # This is a claim's log shape at a power of 1.9999.


def stand_in(family: str | Family) -> tuple[Family, Estimator | None]:
    """Return the family, and None. For "negbin" or "tweedie", return a start and an estimator."""
    if family == "negbin":
        return as_family("poisson"), with_theta
    return (Tweedie(1.5), with_power) if family == "tweedie" else (as_family(family), None)


def large_theta(rows: Dataset) -> float:
    """Return a theta at which these counts are all but Poisson."""
    return max(1e5, 1e3 * float(rows.average(np.abs)[0]))


def estimated_power(family: FamilyModel, auxiliary: Floats, error: float) -> Ancillary:
    """Give a Tweedie power by the delta method, from the error of its own auxiliary parameter."""
    step = 1e-6
    power, more = (float(family.named(auxiliary + change)["power"]) for change in (0, step))
    return Ancillary("power", power, error * (more - power) / step)


def with_constants(problem: Problem, likelihood: Likelihood, count: int) -> Problem:
    """Give a problem a likelihood that has `count` more predictors, each only an intercept."""
    intercepts = tuple(InterceptIndex((problem.width + k,)) for k in range(count))
    rows = problem.rows.map(partial(_with_intercepts, count))
    fixed = None if problem.fixed is None else np.append(problem.fixed, [np.nan] * count)
    names = [*problem.names, *(["theta"] if count == 1 else ["dispersion", "power"])]
    return Problem(
        likelihood,
        rows,
        problem.intercepts + intercepts,
        fixed,
        names=names if problem.names else (),
    )


def _with_intercepts(count: int, table: InMemoryData) -> InMemoryData:
    ones = Design.of([Intercept()], table.n, expand=False)
    designs, offsets = table.designs + (ones,) * count, table.offsets + (None,) * count
    separated = None if table.separated is None else np.pad(table.separated, ((0, count), (0, 0)))
    return replace(table, designs=designs, offsets=offsets, separated=separated)


def first_predictors(count: int, rows: InMemoryData) -> InMemoryData:
    """Undo `with_constants`."""
    return replace(rows, designs=rows.designs[:count], offsets=rows.offsets[:count])


def solve_for_theta(joint: Problem, poisson: Solution) -> Solution | None:
    """Solve a problem whose last coefficient is log theta, or return None if that is infinite."""
    # Separated rows have no say in theta, and only the finite part has usable coefficients.
    finite = with_constants(poisson.problem, joint.likelihood, 1)
    coef = poisson.estimate.coef
    with numerics():
        mean = float(joint.rows.average(np.abs)[0])
        log_thetas = np.append(_LOG_THETAS, np.log(max(mean / 30, 3e4)))
        limit = finite.evaluate(np.append(coef, np.log(max(_NEARLY_POISSON, 30 * mean))))
        sample = replace(finite, rows=finite.rows.sample(4 * _FEW_ROWS))
        start = _theta_start(sample, coef, log_thetas) if limit.score[-1] < 0 else None
    found, failure = None, None
    try:
        if start is not None:
            found = solve(replace(joint, rows=finite.rows), start, resume=True)
        elif joint.rows.n <= _FEW_ROWS and joint.likelihood.concave:
            found = _far_from_poisson(joint, coef, limit.loss)
    except ConvergenceError as error:
        failure = error
    if not joint.likelihood.concave and (found or failure or joint.rows.n <= _FEW_ROWS):
        with suppress(ConvergenceError):  # a start that heads for the Poisson limit never ends
            found = solve_globally(joint, found)
    if found is not None and found.loss <= limit.loss:
        return found
    if failure is not None:
        raise failure
    return None


def _theta_start(sample: Problem, coef: Floats, log_thetas: Floats) -> Floats:
    """Take the best theta of a coarse grid, and refine it on the sample unless it diverges."""
    losses = [sample.evaluate(np.append(coef, value)).loss for value in log_thetas]
    start = np.append(coef, log_thetas[np.nanargmin(losses)])
    alone = sample.fix_centred(np.arange(len(coef)), coef)
    found = Newton(alone, start, tolerance=0.1, information=False).run(4)
    near = found.outcome == "converged" and abs(found.coef[-1] - start[-1]) < 2
    return found.coef if near else start


def _far_from_poisson(joint: Problem, coef: Floats, to_beat: float) -> Solution | None:
    """Search small thetas too, since in a small sample Poisson can be a local optimum."""
    for value in _LOG_THETAS[:3]:
        with suppress(ConvergenceError):
            there = solve(joint.fix_centred([joint.width - 1], value), np.append(coef, value))
            if there.loss < to_beat:
                return solve(joint, there.estimate.coef)
    return None


def saturated_loglik(glm: GLM, dispersion: float, block: RowBlock) -> float:
    """Add up the log-likelihood of a perfect fit, from which a deviance is measured."""
    each = glm.saturated_loglik(block.y, own_weights(block), row_trials(block), dispersion)
    return float(each @ copies(block)) - log_jacobian(block)


def theta_of(solution: Solution | None) -> Ancillary:
    """Read theta from what `solve_for_theta` returned."""
    if solution is None:
        return Ancillary("theta", np.inf)
    theta = float(np.exp(solution.estimate.coef[-1]))
    return Ancillary("theta", theta, theta * float(np.linalg.norm(solution.inverse.root[-1])))


def with_theta(poisson: Problem) -> Estimated:
    assert isinstance(poisson.likelihood, GLM)
    joint = with_constants(poisson, NegativeBinomialLikelihood(poisson.likelihood.link), 1)
    first = solve(poisson)
    found = solve_for_theta(joint, first)
    theta = theta_of(found)
    if found is None:
        return Estimated(poisson, first, theta)
    return Estimated(*_refit(poisson, NegativeBinomial(theta.value), found), theta)


def with_power(problem: Problem) -> Estimated:
    assert isinstance(problem.likelihood, GLM)
    joint = with_constants(problem, TweedieLikelihood(problem.likelihood.link), 2)
    joint = replace(joint, rows=joint.rows.map(_weights_as_precisions))
    first = solve(problem, tolerance=_START_TOLERANCE)
    rows, zeros = problem.rows.bare().sum(_counts)
    if not zeros:  # a search that heads for 2 never arrives, so look there first
        variation = 2 * first.loss / problem.rows.bare().sum(_root_totals)
        if variation < _CONSTANT:
            raise _no_power(1.5)
        if variation < _STEADY:
            return _power_of_steady(problem, first, rows)
        with suppress(ConvergenceError):
            gamma = _refit(problem, Tweedie(2), first)
            if _rises_towards_two(joint, _joint_start(gamma[1], rows, _NEARLY_GAMMA)):
                return Estimated(*gamma, _AT_TWO)
    try:
        found = solve(joint, _joint_start(first, rows, 0.0))
    except ConvergenceError as error:
        ended = 1.5 if error._coef is None else power_of(error._coef[-1])
        if ended > 1.99 and not zeros:
            return Estimated(*_refit(problem, Tweedie(2), first), _AT_TWO)
        raise _no_power(ended) from None
    if (power := power_of(found.estimate.coef[-1])) < _LEAST_POWER:
        raise _no_power(power)
    se = (power - 1) * (2 - power) * float(np.linalg.norm(found.inverse.root[-1]))
    loglik = -found.loss - problem.rows.bare().sum(log_jacobian)
    return Estimated(*_refit(problem, Tweedie(power), found), Ancillary("power", power, se), loglik)


def _no_power(ended: float) -> ConvergenceError:
    return ConvergenceError(
        f"The Tweedie power has no estimate between 1 and 2; the search ended at {ended:.3f}. "
        "Near 1 the response is like a count, or too steady to show a power: use "
        "family='quasipoisson'. Otherwise fix the power with family=linkfit.Tweedie(1.5)."
    )


def _power_of_steady(problem: Problem, start: Solution, rows: float) -> Estimated:
    """Maximise the saddlepoint likelihood, which is all but exact where the response varies little.

    Each response then sums so many claims that the series' derivatives are mostly rounding.
    """
    assert isinstance(problem.likelihood, GLM)
    link = problem.likelihood.link

    @cache
    def loss(power: float) -> float:
        at = replace(problem, likelihood=GLM(Tweedie(power), link))
        dispersion = 2 * solve(at, start.estimate.coef, information=False).loss / rows
        return rows / 2 - problem.rows.bare().sum(partial(_saddlepoint, power, dispersion))

    if np.ptp([loss(1.0), loss(1.5), loss(2.0)]) < _FLAT or loss(1.0) <= loss(_LEAST_POWER):
        raise _no_power(1.0)
    if loss(2.0) <= loss(1.99):
        return Estimated(*_refit(problem, Tweedie(2), start), _AT_TWO)
    from scipy.optimize import minimize_scalar

    power = minimize_scalar(loss, bounds=(_LEAST_POWER, 1.99), options={"xatol": 1e-4}).x
    bend = (loss(power - 0.01) - 2 * loss(power) + loss(power + 0.01)) / 0.01**2
    found = Ancillary("power", float(power), bend**-0.5 if bend > 0 else np.nan)
    return Estimated(*_refit(problem, Tweedie(power), start), found)


def _saddlepoint(power: float, dispersion: float, block: RowBlock) -> float:
    """Add up the log densities at the mean, with the expansion's first correction."""
    variances = dispersion / own_weights(block) * block.y**power
    each = power * (power - 3) / 24 * variances / block.y**2 - np.log(2 * np.pi * variances) / 2
    return float(each @ copies(block))


def _counts(block: RowBlock) -> tuple[float, int]:
    """Count the rows, and those whose response is zero."""
    return copies(block).sum(), int(np.count_nonzero(block.y == 0))


def _root_totals(block: RowBlock) -> float:
    """At a power of 1.5, the deviance over this is the squared coefficient of variation."""
    return float(block.total(np.sqrt(block.y)))


def _joint_start(fixed: Solution, rows: float, log_shape: float) -> Floats:
    return np.append(fixed.estimate.coef, [np.log(max(2 * fixed.loss / rows, 1e-300)), log_shape])


def _rises_towards_two(joint: Problem, start: Floats) -> bool:
    there = solve(joint.fix_centred([joint.width - 1], start[-1]), start, information=False)
    with numerics():
        return bool(joint.evaluate(there.estimate.coef).score[-1] < 0)


def _weights_as_precisions(table: InMemoryData) -> InMemoryData:
    if table.weights is None:
        return table
    precision: Floats = table.weights if table.freq is None else table.weights / table.freq
    return replace(table, offsets=(table.offsets[0], -np.log(precision), None), weights=table.freq)


def _refit(problem: Problem, family: Family, joint: Solution) -> tuple[Problem, Solution]:
    assert isinstance(problem.likelihood, GLM)
    problem = replace(problem, likelihood=GLM(family, problem.likelihood.link))
    solution = solve(problem, joint.estimate.coef[: problem.width])
    return problem, replace(solution, passes=solution.passes + joint.passes)
