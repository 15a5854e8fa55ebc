"""An elastic-net problem: the penalty, the fit without the penalised columns, and the grid."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import DataError, SeparationError
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.paths.elastic_net import ElasticNet
from linkfit.paths.moments import Moments, centred
from linkfit.paths.objective import Objective, Point
from linkfit.solve.centring import InterceptIndex
from linkfit.solve.dataset import Dataset, InMemoryData, RowBlock
from linkfit.solve.estimate import Estimate
from linkfit.solve.optimum import Solution, solve
from linkfit.solve.problem import Problem
from linkfit.solve.recession import RecessionCone
from linkfit.solve.restarts import solve_globally
from linkfit.solve.weights import count_rows

GRID_SIZE = 100  # A default path has this many lambdas, as is customary.


@dataclass(frozen=True)
class PathProblem:
    """A path problem adds to a problem an elastic-net penalty, whose lambda is left open.

    Every predictor has the same columns, centred only if the first is an intercept. Several
    predictors are a softmax's classes, so adding to all of them changes nothing.
    """

    problem: Problem
    l1_ratio: float
    factors: Floats  # by column: what multiplies both penalties; zero for an intercept
    standardised: Mask  # by column
    moments: Moments

    @staticmethod
    def of(problem: Problem, l1_ratio: float, factors: Floats, standardised: Mask) -> "PathProblem":
        rows, moments = centred(problem.rows, bool(problem.intercepts[0].columns))
        if not moments.usable.all():
            raise DataError(
                f"{problem.name(int(moments.usable.argmin()))} is too far from 1 in size to "
                "compute with. Change its units."
            )
        return PathProblem(replace(problem, rows=rows), l1_ratio, factors, standardised, moments)

    @property
    def predictors(self) -> int:
        return len(self.problem.intercepts)

    @cached_property
    def size(self) -> Floats:
        """Return each column's standard deviation or, for a constant that counts, its value."""
        mean, spread = self.moments.mean, self.moments.spread
        matters = self.factors == 0 if self.problem.intercepts[0].columns else True
        return np.tile(np.where(spread > 0, spread, np.abs(mean) * matters), self.predictors)

    @cached_property
    def unit(self) -> Floats:
        """Return what multiplies each coefficient before it is penalised."""
        return np.where(np.tile(self.standardised, self.predictors), self.size, 1.0)

    @cached_property
    def net(self) -> ElasticNet:
        """Return the penalty at a lambda of one."""
        factors, unit = np.tile(self.factors, self.predictors), self.unit
        return ElasticNet(self.l1_ratio * factors * unit, (1 - self.l1_ratio) * factors * unit**2)

    @cached_property
    def unpenalised(self) -> Ints:
        return np.flatnonzero(np.tile(self.factors == 0, self.predictors))

    @cached_property
    def restricted(self) -> Problem:
        """Return the problem of the unpenalised columns. Only they can be aliased, or separate."""
        return self.restricted_to(np.flatnonzero(self.factors == 0))

    def restricted_to(self, columns: Ints) -> Problem:
        """Return the problem of these columns alone, with no penalty."""
        intercepts = tuple(
            InterceptIndex((k * len(columns),) * bool(intercept.columns))
            for k, intercept in enumerate(self.problem.intercepts)
        )
        rows = self.problem.rows.each_design(methodcaller("select", columns))
        names = self.problem.names
        names = [names[j] for j in columns] * self.predictors if names else ()
        return self._identified(Problem(self.problem.likelihood, rows, intercepts, names=names))

    @cached_property
    def null(self) -> Solution | None:
        """Fit the unpenalised columns alone, if there are any."""
        if not len(self.unpenalised):
            return None
        if self.problem.likelihood.concave:
            return solve(self.restricted, information=False)
        return solve_globally(self.restricted)

    def _identified(self, problem: Problem) -> Problem:
        """Fix a softmax's first class at zero, since no penalty identifies it."""
        if self.predictors == 1:
            return problem
        return problem.fix_centred(np.arange(problem.width // self.predictors))

    @cached_property
    def free(self) -> Mask:
        """Mark the coefficients that may move."""
        free = self.size > 0
        if self.null is not None and self.null.problem.free is not None:
            free[self.unpenalised] = self.null.problem.free
        return free

    @cached_property
    def penalised(self) -> Mask:
        """Mark the coefficients that may move and have a penalty."""
        return self.free & np.tile(self.factors > 0, self.predictors)

    @cached_property
    def free_intercepts(self) -> Ints:
        """Return the intercepts that may move, which in a softmax are all but the first."""
        columns = [j for intercept in self.problem.intercepts for j in intercept.columns]
        return np.array([j for j in columns if self.free[j]], int)

    @cached_property
    def rows(self) -> Dataset:
        """Return the rows, with any that the unpenalised columns separate marked as such."""
        rows, null = self.problem.rows, self.null
        if null is None or null.estimate.separation is None:
            return rows
        if not isinstance(rows, InMemoryData):
            raise SeparationError(
                "Unpenalised columns separate part of the response. Penalise them too, or merge "
                "their rare levels."
            )
        return replace(rows, separated=null.problem.rows.head.separated)

    def objective(self, *, copy: bool) -> Objective:
        return Objective(self.problem.likelihood, self.rows, self.moments.weight, copy=copy)

    @cached_property
    def origin(self) -> Point:
        """Return the solution at an infinite lambda, where the path begins."""
        coef = np.zeros(self.problem.width)
        if self.null is not None:
            coef[self.unpenalised] = self.null.estimate.coef
        sums, weight = replace(self.problem, rows=self.rows).evaluate(coef), self.moments.weight
        if not sums.valid:
            raise DataError(
                "With every penalised coefficient at zero, some row's mean is outside the "
                "family's range. Add an intercept, or use the family's default link."
            )
        return Point.of(coef, sums.loss / weight, sums.score / weight)

    @cached_property
    def curvature(self) -> float:
        """Return a row's mean curvature at the origin."""
        null = self.null
        if null is None:
            visit = partial(_curvature, self.problem.likelihood, self.origin.coef)
            return self.rows.sum(visit) / self.moments.weight
        visit = partial(_curvature, self.problem.likelihood, null.estimate.coef)
        return null.problem.rows.sum(visit) / self.moments.weight

    @cached_property
    def noise(self) -> float:
        """Estimate the size of a row's score at the origin."""
        return float(np.sqrt(2 * abs(self.origin.loss) * self.curvature))

    @cached_property
    def lambda_max(self) -> float:
        """Return the smallest lambda at which every penalised coefficient is zero."""
        score, l1 = np.abs(self.origin.score[self.penalised]), self.net.l1[self.penalised]
        return float((score / l1).max(initial=0.0)) if self.l1_ratio else np.inf

    def grid(self) -> Floats:
        """Return the default lambdas, from the one at which the first coefficient leaves zero."""
        chosen = self.penalised
        score, size = np.abs(self.origin.score[chosen]), self.size[chosen]
        level = self.curvature * np.abs(self.origin.coef) @ self.size
        if not (score > size * (1e-10 * self.noise + 1e-14 * level)).any():
            raise DataError(
                "No penalised column says anything about the response, so there is no path to "
                "follow. Check that the response varies, and that some column is penalised and "
                "is not constant."
            )
        depth = 1e-4 if count_rows(self.rows) > chosen.sum() / self.predictors else 1e-2
        # The lambda at which the ridge halves a coefficient, whatever the response's units.
        halving = self.curvature * size**2 / self.net.l2[chosen]
        top = self.lambda_max if self.l1_ratio else 1e3 * halving.max()
        bottom = min(top * depth, np.median(halving) * depth * (10 if self.l1_ratio else 1))
        return np.geomspace(top, bottom, GRID_SIZE)

    def active(self, coef: Floats) -> Mask:
        """Return the coefficients that are neither fixed nor kept at zero by the lasso."""
        return self.free & ((coef != 0) | (self.net.l1 == 0))

    def largest_gain(self, coef: Floats) -> float:
        """Return about how far the mean deviance could fall if one coefficient had no penalty."""
        (point,) = self.objective(copy=False).evaluate([coef])
        scores = (point.score / self.size)[self.penalised]
        return float((scores**2).max() / self.curvature)

    def unshrunk(self) -> Solution:
        """Return the solution at a lambda of zero."""
        solution = solve_globally(self._identified(self.problem))
        coef = self._sum_to_zero(solution.estimate.coef, slice(None))
        return replace(solution, estimate=replace(solution.estimate, coef=coef))

    def raw(self, coefs: Floats) -> Floats:
        """Return `estimate(coef).raw` for each row of `coefs`."""
        raw = self.problem.centring.to_raw(self._sum_to_zero(coefs, self.factors == 0).T).T
        if self.null is not None and not np.isfinite(self.null.estimate.raw).all():
            shared = self.estimate(self.origin.coef).raw
            raw[:, ~np.isfinite(shared)] = shared[~np.isfinite(shared)]
        return raw

    def estimate(self, coef: Floats) -> Estimate:
        """Join centred coefficients to whatever the unpenalised columns leave undetermined."""
        centring, coef = self.problem.centring, self._sum_to_zero(coef, self.factors == 0)
        if self.null is None:
            return Estimate(centring, coef, np.zeros(0, int))
        own = self.null.estimate
        cones = (self._widened(cone) for cone in (own.aliasing, own.separation))
        return Estimate(centring, coef, self.unpenalised[own.aliased], *cones)

    def _sum_to_zero(self, coef: Floats, columns: Mask | slice) -> Floats:
        """Make a softmax's coefficients of `columns` sum to zero over the classes."""
        if self.predictors == 1:
            return coef
        by_class = coef.reshape(-1, self.predictors, len(self.factors)).copy()
        by_class[..., columns] -= by_class[..., columns].mean(axis=1, keepdims=True)
        # It is the raw intercepts that users see. Without one, the centres are zero.
        by_class[..., 0] += (by_class @ self.problem.centring.centres[0]).mean(
            axis=1, keepdims=True
        )
        return by_class.reshape(coef.shape)

    def _widened(self, cone: RecessionCone | None) -> RecessionCone | None:
        """Express a recession cone of the unpenalised columns in terms of all columns."""
        if cone is None:
            return None
        from scipy import sparse

        places = sparse.eye_array(self.problem.width, format="csc")[:, self.unpenalised]
        return cone.embedded(places)


def _curvature(likelihood: Likelihood, coef: Floats, block: RowBlock) -> float:
    found = likelihood.derivatives(block.y, block.eta(coef), "expected", block.separated)
    return float(np.mean([block.total(w) for (a, b), w in found.curvature.items() if a == b]))
