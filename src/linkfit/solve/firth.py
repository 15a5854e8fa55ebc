"""Firth's mean bias reduction, as a problem whose score is adjusted by the leverages."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import ConvergenceError, SeparationError
from linkfit.likelihoods.likelihood import Curvature, Likelihood
from linkfit.solve import rank
from linkfit.solve.dataset import RowBlock
from linkfit.solve.factorize import InverseRoot, cholesky
from linkfit.solve.leverage import RowVariance
from linkfit.solve.optimum import Solution, solve
from linkfit.solve.passes import Sums
from linkfit.solve.problem import Problem
from linkfit.solve.restarts import best_of
from linkfit.threads import numerics

FEW_ROWS = 5000  # Beyond this many rows the penalty is too small to make another peak the higher.


@dataclass(frozen=True)
class FirthProblem(Problem):
    """Under a canonical link the loss is penalised by half the information's log determinant.

    Under any other no loss has the adjusted score as its gradient; the loss is then reported as
    zero, and steps are judged by the score alone. Fixing a coefficient leaves the adjustment
    that of the whole model, as profile intervals need.
    """

    counted: Mask | None = None  # the columns of that whole model, if some are aliased

    @staticmethod
    def of(problem: Problem, aliased: Ints | None = None) -> "FirthProblem":
        """Add Firth's adjustment to a problem. Giving its `aliased` columns spares a pass."""
        firth = FirthProblem(
            **{field.name: getattr(problem, field.name) for field in fields(Problem)}
        )
        if aliased is None:
            aliased = rank.null_space(firth._whole, rank.nothing).last
        counted = ~np.isin(np.arange(problem.width), aliased) if len(aliased) else None
        return replace(firth, counted=counted)

    def reweight(self, counts: Floats) -> "FirthProblem":
        return FirthProblem.of(super().reweight(counts))  # a level may have lost all its rows

    @property
    def can_diverge(self) -> bool:
        return False

    @property
    def is_adjusted(self) -> bool:
        return True

    @cached_property
    def hessian_cost(self) -> float:
        return 1.5  # the information lacks the adjustment's curvature, which secants can learn

    def dispersion_near(self, loss: float) -> float:
        return 1.0

    @cached_property
    def _whole(self) -> Problem:
        fixed = None if self.counted is None else np.where(self.counted, np.nan, 0.0)
        return Problem(self.likelihood, self.rows, self.intercepts, fixed, names=self.names)

    def evaluate(
        self,
        coef: Floats,
        curvature: Curvature | None = None,
        *,
        float32: bool = False,
        pearson: bool = False,
    ) -> Sums:
        whole = self._whole
        sums = whole.evaluate(coef, "expected", pearson=pearson)
        assert sums.hessian is not None
        if not sums.valid:
            return sums
        if (factored := cholesky(sums.hessian, whole.free)) is None:
            factors = whole.factorize(sums.hessian, whole.curvatures(coef, "expected"))
            if factors.singular:  # the penalty is infinite here
                return replace(sums, loss=np.inf)
            factored = InverseRoot(factors.inverse)
        variance = RowVariance(factored.inverse(), self.rows.head)
        visit = partial(_adjustment, self.likelihood, coef, variance)
        # The leverages cost as much as the Hessian, so threads share the rows as they do for that.
        score = sums.score + self.rows.sum(visit, size=sums.hessian.body.size)
        loss = sums.loss - factored.logdet() / 2 if self.likelihood.canonical else 0.0
        return replace(sums, loss=loss, score=score)


def solve_firth(plain: Problem) -> tuple[Problem, Solution]:
    """Return Firth's adjusted problem and its solution, whose loss is the unpenalised one.

    A row of high leverage can give the penalised likelihood a second peak, with a slope near
    zero. So the search starts from the maximum likelihood estimate wherever there is one.
    """
    with numerics():
        starts, aliased, separated = list[Floats | None](), None, False
        try:
            estimate = solve(plain, information=False, tolerance=1e-8).estimate
            starts.append(estimate.coef)
            aliased, separated = estimate.aliased, bool(estimate.separation)
        except (SeparationError, ConvergenceError) as error:
            separated = isinstance(error, SeparationError)
        problem = FirthProblem.of(plain, aliased)
        both = plain.likelihood.canonical and plain.rows.n <= FEW_ROWS
        try:
            solution = best_of(problem, [*starts, None], first=not both)
        except ConvergenceError:
            if not separated or plain.likelihood.concave:
                raise
            raise SeparationError(
                "The predictors separate the response, and this link's tails are too heavy for "
                "Firth's adjustment to keep the estimates finite. Use the logit or probit link."
            ) from None
        return problem, replace(solution, loss=plain.evaluate(solution.estimate.coef).loss)


def _adjustment(
    likelihood: Likelihood, coef: Floats, variance: RowVariance, block: RowBlock
) -> Floats:
    per_variance = block.weighted(likelihood.bias_adjustment(block.y, block.eta(coef)))
    return block.rmatvec([per_variance * variance(block)])
