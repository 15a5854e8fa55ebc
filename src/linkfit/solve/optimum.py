"""Solving a problem whatever the data: Newton's method, and what to do when it cannot finish."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError, SeparationError
from linkfit.solve import rank, refinement, separation
from linkfit.solve.absorbed.redundancy import redundant_levels
from linkfit.solve.continuation import nearest_root
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import InMemoryData, RowBlock
from linkfit.solve.estimate import Estimate
from linkfit.solve.newton import TOLERANCE, Newton, Result
from linkfit.solve.passes import Weigher
from linkfit.solve.problem import Problem
from linkfit.solve.recession import RecessionCone
from linkfit.solve.start import constant_start, sample_start, unitless_scales, valid_start
from linkfit.threads import numerics

PATIENCE = 14  # Separation is suspected after this many Hessians. Healthy data need about half.
EARLY_PATIENCE = 3  # A large healthy fit, started from a sample's optimum, seldom needs more.
MOST_HESSIANS = 250  # Patience stops doubling here, and the fit is refined or refused.
RUNAWAY = 1e15  # A term of this size leaves the others no digits.


@dataclass(frozen=True)
class Solution:
    estimate: Estimate
    inverse: Covariance  # of the information, in centred coordinates, at dispersion one
    loss: float  # the penalty included
    pearson: float
    rank: int  # the coefficients estimated, the infinite ones included
    passes: int
    # the one with a finite optimum: separated margins marked, redundant columns fixed
    problem: Problem
    separated_rows: int = 0  # each counted `freq` times
    last_step: Floats | float = 0.0  # It was taken after the information was computed.

    @property
    def curvatures(self) -> Weigher:
        """Return the row weights that `inverse` was made from, so that a leverage of 1 is exact."""
        at = self.estimate.coef - self.last_step
        return self.problem.curvatures(at, self.problem.likelihood.information)

    @property
    def diverging(self) -> int:
        """Count the independent directions in which the coefficients diverge."""
        cone = self.estimate.separation
        return 0 if cone is None else int(cone.directions.shape[1])


def solve(
    problem: Problem,
    start: Floats | None = None,
    guess: Covariance | None = None,
    *,
    information: bool = True,
    tolerance: float = TOLERANCE,
    complete: bool = False,
    resume: bool = False,
) -> Solution:
    """Return the optimum, or its limit under separation, and raise if neither is found.

    `start` (centred coefficients) and `guess` (an inverse Hessian, with zeros for fixed columns)
    make a refit warm. Without `information`, the solution's `inverse` is approximate and its
    `pearson` is not computed. `complete` returns complete separation as a limit like any other.
    `resume` accepts the margins that are already marked as separated, and finds their cone.
    """
    tiny = problem.rows.n * problem.width**2 < 100_000  # BLAS would use one thread anyway
    with np.errstate(all="ignore") if tiny else numerics():
        return _Solver(problem, information, tolerance, complete).solve(start, guess, resume)


class _Solver:
    """It alternates Newton's method with the searches for aliasing and separation."""

    def __init__(self, problem: Problem, information: bool, tolerance: float, complete: bool):
        self.problem = problem  # It gains separated margins, and its aliased columns are fixed.
        self.finite = problem  # This one has the diverging directions fixed as well.
        self.information, self.tolerance, self.complete = information, tolerance, complete
        self.aliases: rank.NullSpace | None = None
        self.diverging: rank.NullSpace | None = None
        self.separated_rows = self.passes = 0
        self.restart_point: Floats | None = None  # a better point, beyond a plateau

    def solve(self, start: Floats | None, guess: Covariance | None, resume: bool) -> Solution:
        separated, provisional = separation.mark_levels(self.problem) or (None, None)
        if separated is None and resume and self.problem.rows.head.separated is not None:
            separated = self.problem
        if separated is not None:
            if separated.rows.head.levels is not None:
                provisional = rank.diverging_levels(separated)
            self._fix_diverging(separated, provisional)
            start, guess = self._equivalent_point(start), None
        (newton, result), patience = self._first_run(start, guess), PATIENCE
        while True:
            converged = result.outcome == "converged"
            if converged and separation.mle_exists(self.finite, result):
                return self._solution(self._accepted(result))
            restart = self._complete() or self._find_aliases() or self._find_separation(result)
            if restart or self.restart_point is not None:
                self.passes += result.passes
                if self.restart_point is not None:
                    start, self.restart_point = self.restart_point, None
                elif not self.problem.likelihood.concave:  # stay on the slope of this peak
                    start = result.coef
                (newton, result), patience = (
                    self._first_run(self._equivalent_point(start), None),
                    PATIENCE,
                )
            elif patience < MOST_HESSIANS and (converged or self._is_promising(result)):
                patience *= 2
                if converged:  # a few far rows alone decide some coefficient, and they lag
                    newton = Newton(self.finite, result.coef, tolerance=newton.tolerance * 1e-30)
                result = newton.run(patience)
            else:
                return self._solution(self._last_resort(result, start))

    def _first_run(self, start: Floats | None, guess: Covariance | None) -> tuple[Newton, Result]:
        """Run Newton's method for as long as healthy data could need."""
        newton, result = self._begin(start, guess), None
        if start is None and self.finite.starts_absorbed:  # That start has had the patience.
            return newton, newton.run(1)
        if self._can_search_a_sample():
            result = newton.run(EARLY_PATIENCE)
            if result.outcome == "slow" and result.decrement < 1:  # Rare levels may only lag.
                result = newton.run(EARLY_PATIENCE + 2)
            if result.outcome == "slow" and self._find_separation_in_sample(result):
                self.passes += result.passes
                newton = self._begin(self._equivalent_point(start), None)
        if result is None or result.outcome == "slow":
            result = newton.run(PATIENCE)
        # Under an adjusted score, steps that stop shrinking may swing and not be rounding.
        unfinished = self.finite.is_adjusted and result.outcome not in ("singular", "blocked")
        if unfinished and result.decrement > self.tolerance * len(result.coef):
            newton = self._newton(nearest_root(self.finite, result.coef))
            result = newton.run(PATIENCE)
        return newton, result

    def _accepted(self, result: Result) -> Result:
        """Refuse an optimum on the edge, and refine one that rounding may have moved."""
        if self._on_edge(result):
            raise _edge_error(result.coef)
        if not (self.information and refinement.is_in_doubt(self.finite, result)):
            return result
        if not self._can_refine():
            return result
        if (refined := self._refined(result)) is None:
            raise refinement.too_far_apart()
        return refined

    def _last_resort(self, result: Result, start: Floats | None) -> Result:
        """Try iterative refinement, or a start inside the link's range, before giving up."""
        if self._can_refine() and not self._has_edge() and (refined := self._refined(result)):
            return refined
        if self.finite.likelihood.bounded:
            return self._from_inside(start)
        moving = int(np.argmax(np.abs(result.step) * rank.column_scales(self.finite)))
        raise ConvergenceError(
            "The fit did not converge: the likelihood is flat, or still rising, mostly along "
            f"{self.problem.name(moving)}. Look for outlying values, nearly redundant terms and "
            "groups whose means or weights are far apart, or try another link or ridge=.",
            result.coef,
        )

    def _is_promising(self, result: Result) -> bool:
        """More patience may help, unless a step has thrown a predictor far out on a plateau."""
        if result.outcome != "slow" or self.finite.likelihood.concave:
            return result.outcome == "slow"
        return bool(np.abs(result.coef * unitless_scales(self.finite)).max() < RUNAWAY)

    def _can_refine(self) -> bool:
        """Refinement is for a plain GLM, unless the edge of its link's range may be in the way."""
        problem, likelihood = self.finite, self.finite.likelihood
        plain = (
            type(problem) is Problem and problem.penalty is None and len(problem.intercepts) == 1
        )
        plain = plain and problem.rows.head.levels is None
        return plain and (likelihood.is_relative or not likelihood.bounded)

    def _refined(self, result: Result) -> Result | None:
        found = refinement.refine(self.finite, result.coef)
        return found and replace(found, passes=found.passes + result.passes)

    def _sample_size(self) -> int:
        return separation.FEW_ROWS + 20 * self.problem.width

    def _can_search_a_sample(self) -> bool:
        rows = self.problem.rows
        large = rows.n >= 3 * self._sample_size() and rows.head.levels is None
        return large and self.problem.can_diverge and self.problem.likelihood.concave

    def _find_separation_in_sample(self, result: Result) -> bool:
        """Let a sample show which directions may diverge, which on all rows takes many passes."""
        sample = replace(self.problem, rows=self.problem.rows.sample(self._sample_size()))
        try:
            found = solve(sample, information=False, tolerance=1e-8, complete=True).estimate
        except ConvergenceError:
            return False
        if found.separation is None:
            return False
        directions = sparse.hstack([cone.directions for cone in found.cones])
        return self._adopt(separation.mark_along(self.problem, directions), result)

    def _newton(self, start: Floats, guess: Covariance | None = None) -> Newton:
        return Newton(
            self.finite, start, guess, tolerance=self.tolerance, information=self.information
        )

    def _begin(self, start: Floats | None, guess: Covariance | None) -> Newton:
        """Set up Newton's method at `start` or, if that is missing or invalid, at a default one."""
        problem = self.finite
        if start is not None:
            if problem.fixed is not None:
                start = np.where(np.isnan(problem.fixed), start, problem.fixed)
            if (newton := self._newton(start, guess)).sums.valid:
                return newton
        plain = self._equivalent_point(constant_start(self.problem))
        assert plain is not None
        sampled, guess, bound = sample_start(problem, plain)
        newton = self._newton(sampled, guess)
        if sampled is not plain and not (newton.sums.valid and newton.sums.loss <= bound):
            newton = self._newton(plain)
        if newton.sums.valid:
            return newton
        rank.column_scales(problem)  # refuses a column that overflows
        if (inside := valid_start(problem, plain)) is None:
            raise ConvergenceError(
                "No coefficients were found that give every row a mean within the family's range. "
                "Check the offset and the size of the response, or add an intercept, or use "
                "the family's default link."
            )
        return self._newton(inside)

    def _equivalent_point(self, coef: Floats | None) -> Floats | None:
        """Move along the null directions to an equally good point whose fixed columns are zero."""
        for null in (self.aliases, self.diverging):
            if coef is not None and null is not None and len(null.last):
                amounts = coef[null.last] / null.directions[null.last].diagonal()
                coef = coef - null.directions @ amounts
                coef[null.last] = 0
        return coef

    def _complete(self) -> bool:
        """Replace provisional diverging directions by all, and say whether there are more."""
        if self.diverging is None or self.aliases is not None:
            return False
        before = self.finite.free
        self._fix_diverging(self.problem)
        return not np.array_equal(before, self.finite.free)  # type: ignore[arg-type]

    def _find_aliases(self) -> bool:
        """Fix the aliased columns at zero, once only, and say whether there were any."""
        if self.aliases is not None:
            return False
        self.aliases = rank.null_space(self.problem, rank.nothing)
        if len(self.aliases.last):
            self.problem = self.finite = self.problem.fix_centred(self.aliases.last)
        return bool(len(self.aliases.last))

    def _find_separation(self, result: Result) -> bool:
        separated = separation.mark_directions(self.problem, result)
        return self._adopt(separated or separation.mark_recoded(self.problem, result), result)

    def _adopt(self, separated: Problem | None, result: Result) -> bool:
        """Adopt newly separated margins, and say whether more directions diverge than before."""
        before = 0 if self.diverging is None else len(self.diverging.last)
        if separated is None:
            return False
        self._fix_diverging(separated)
        assert self.diverging is not None
        real = separation.confirmed(self.problem, self.diverging.directions)
        if (rows := separation.count_separated(real)[0]) < self.separated_rows:
            # The others are only very far out. They stall Newton's method, so restart without them.
            restart_point = self._begin(None, None).run(PATIENCE).coef
            self.problem, self.separated_rows = real, rows
            self.finite = real.fix_centred(self.diverging.last)
            if self.finite.evaluate(restart_point).loss < result.sums.loss * (1 - 1e-9):
                self.restart_point = restart_point
        return len(self.diverging.last) > before

    def _fix_diverging(self, separated: Problem, provisional: rank.NullSpace | None = None) -> None:
        """Fix the directions that these separated margins leave without a finite optimum.

        `provisional` ones are those of levels alone, which cost no Hessian. If there are others,
        Newton's method will meet a singular one.
        """
        self.problem = separated
        self.separated_rows, any_left = separation.count_separated(separated)
        if not any_left and not self.complete:
            raise SeparationError(
                "The predictors separate the response completely, so no coefficient has a finite "
                "estimate. Remove the term that gives the response away or, in a model of ordinary "
                "terms, use method='firth', ridge= or linkfit.bayes."
            )
        if provisional is not None:
            self.diverging = provisional
        else:
            self._find_aliases()
            self.diverging = rank.null_space(self.problem, rank.separated)
        self.finite = self.problem.fix_centred(self.diverging.last)

    def _from_inside(self, start: Floats | None) -> Result:
        """Approach the optimum by a barrier method, since steps can jam against the link's edge.

        Moving the responses towards their mean adds a barrier, which is then faded out.
        """
        problem, coef = self.finite, self._begin(self._equivalent_point(start), None).coef
        mean = problem.rows.average(np.asarray)[0]
        for share in (0.1, 1e-2, 1e-4, 1e-6):
            rows = problem.rows.map(partial(_shrunk_response, share, mean))
            barrier = Newton(replace(problem, rows=rows), coef, tolerance=1e-6, information=False)
            found = _run_near_edge(barrier)
            coef = found.coef if problem.evaluate(found.coef).valid else coef
        result = _run_near_edge(self._newton(coef))
        if result.outcome != "converged" or self._on_edge(result):
            raise _edge_error(result.coef)
        if not separation.mle_exists(problem, result):
            raise _edge_error(result.coef)
        return result

    def _has_edge(self) -> bool:
        """Say whether some row's response lies on an edge of the range, and so draws it there."""
        likelihood = self.finite.likelihood

        def count(block: RowBlock) -> int:
            zeros = np.zeros((len(block.offsets), len(block.y)))
            return int(np.isfinite(likelihood.edge_distance(block.y, zeros)).sum())

        return likelihood.bounded and bool(self.finite.rows.bare().sum(count))

    def _on_edge(self, result: Result) -> bool:
        """Say whether some row's predictor has reached the edge of the link's range."""
        likelihood = self.finite.likelihood
        if not likelihood.bounded:
            return False

        def extremes(block: RowBlock) -> Floats:
            eta = block.eta(result.coef)
            distance = likelihood.edge_distance(block.y, eta)
            if block.separated is not None:
                distance[block.separated[0]] = np.inf
            return np.array([-distance.min(), np.abs(eta).max()])

        nearest, farthest = self.finite.rows.sum(extremes, lambda a, b: np.maximum(a, b))
        return bool(-nearest <= 1e-9 * farthest)

    def _solution(self, result: Result) -> Solution:
        problem, sums, inverse = self.problem, result.sums, result.inverse
        if not np.maximum.reduce(inverse.variances(), initial=0.0) < 1e240:
            rank.column_scales(problem)  # refuses a column whose variance would overflow
        estimate = Estimate(problem.centring, result.coef, np.zeros(0, int))
        if self.aliases is not None and len(self.aliases.last):
            directions = self.aliases.directions
            aliasing = RecessionCone(directions, directions[:0])
            estimate = replace(estimate, aliased=np.sort(self.aliases.last), aliasing=aliasing)
        if self.diverging is not None and len(self.diverging.last):
            cone = separation.recession_cone(problem, self.diverging.directions)
            estimate = replace(estimate, separation=cone)
        rows = problem.rows
        redundant = len(redundant_levels(rows.level_graph).levels) if rows.head.levels else 0
        loss = max(sums.loss, 0.0) if problem.likelihood.quadratic else sums.loss
        return Solution(
            estimate,
            inverse,
            float(loss),
            float(2 * loss if problem.likelihood.quadratic else sums.pearson),
            (problem.width if problem.free is None else int(problem.free.sum())) - redundant,
            self.passes + result.passes,
            self.finite,
            self.separated_rows,
            result.step,
        )


def _run_near_edge(newton: Newton) -> Result:
    """Resume a blocked run, since an optimum near an edge takes many shortened steps."""
    for _ in range(8):
        if (result := newton.run(MOST_HESSIANS // 2)).outcome != "blocked":
            break
    return result


def _shrunk_response(share: float, mean: float, data: InMemoryData) -> InMemoryData:
    return replace(data, y=data.y + share * (mean - data.y))


def _edge_error(coef: Floats) -> ConvergenceError:
    return ConvergenceError(
        "The optimum is on the edge of the link's range: some row's mean would have to reach the "
        "end of what the family allows, where standard errors mean nothing. Use the family's "
        "default link; for risk ratios, family='poisson' with robust(), or effects(kind='ratio').",
        coef,
    )
