"""Newton's method, which keeps a Hessian for as long as gradients alone are the cheaper way."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.gram import ArrowheadMatrix
from linkfit.likelihoods.likelihood import Curvature
from linkfit.solve.covariance import Covariance
from linkfit.solve.factorize import INFLATION, Factorization, InverseRoot, cholesky, is_indefinite
from linkfit.solve.passes import Sums
from linkfit.solve.problem import Problem

# This bounds the last step's squared length in standard errors. It is still taken.
TOLERANCE = 1e-15
NEAR = 1e-9  # Steps this short may be mere rounding.
EPSILON = float(np.finfo(float).eps)
FLOAT32_INFLATION = 1e3  # A single-precision Hessian can resolve this much variance inflation.
STRICT_INFLATION = 1e2  # Small data get this stricter bound, since orthogonalising them is free.
EXPENSIVE_PASS = 5  # A pass on Dask costs about as much as this many over rows in memory.
_FLOAT32_COLUMNS = 24  # With fewer dense columns, single precision saves too little to use.
_ARMIJO = 1e-4  # A step must gain this share of what its slope promises, the customary value.
_WOLFE = 0.9  # If rounding hides the gain, the slope may reverse to this share of its first size.
_MOST_BACKTRACKS = 60  # Each at least halves the step, so this many leave only rounding.
_MOST_BLOCKED = 6  # This many steps in a row cut short by the link's range show a jam at its edge.

_Pass = Literal["gradient", "hessian", "final"]
Outcome = Literal["converged", "slow", "singular", "stalled", "blocked", "invalid"]


@dataclass
class Result:
    """It says where Newton's method ended. Only a "converged" result is an optimum.

    A "slow" run used up its Hessians, and a "singular" one met a direction without curvature. In a
    "stalled" run no step lowers the loss, and in a "blocked" one the edge of the predictor's range
    is in the way. An "invalid" run had no finite loss at its start.
    """

    outcome: Outcome
    coef: Floats
    step: Floats  # the last one proposed
    sums: Sums
    factored: Factorization | None
    passes: int
    variances: Floats  # the diagonal of `factored`
    diagonal: Floats  # of the last Hessian

    @property
    def inverse(self) -> Covariance:
        """Return the inverse of the last Hessian, which on convergence is the information."""
        assert self.factored is not None
        return self.factored.inverse()

    @property
    def decrement(self) -> float:
        return float(self.step @ self.sums.score)


class Newton:
    """It runs Newton's method with a line search, from an approximate inverse Hessian if given."""

    def __init__(
        self,
        problem: Problem,
        start: Floats,
        guess: Covariance | None = None,
        *,
        tolerance: float = TOLERANCE,
        information: bool = True,
    ) -> None:
        """Without `information` it stops at a small enough step, sparing the last exact Hessian."""
        self.problem, self.likelihood = problem, problem.likelihood
        self.tolerance, self.information = tolerance, information
        self.passes = self.hessians = self.blocked = 0
        self.factored: Factorization | None = None if guess is None else InverseRoot(guess)
        self.variances = None if guess is None else guess.variances()
        self.secants: list[tuple[Floats, Floats, float]] = []
        self.diagonal = np.zeros(len(start))  # of the last Hessian
        self.coef, self.step = start, np.zeros(len(start))
        # A start from absorbed factors is the optimum already, so one Hessian may be the last.
        first: _Pass = "final" if information and problem.starts_absorbed else "hessian"
        self.kind: _Pass = self._upgrade_pass("gradient" if guess is not None else first)
        self.sums = self._evaluate(start, self.kind)

    def run(self, patience: int) -> Result:
        """Iterate until converged or until `patience` Hessians are spent. May be called again."""
        if not self.sums.valid:
            return self._result("invalid")
        previous = last_exact = math.inf
        self.blocked, stuck = 0, False
        while True:
            fresh = self.kind != "gradient"
            if fresh and not self._invert():
                return self._result("singular")
            self.step = self._direction()
            decrement = float(self.step @ self.sums.score)
            self.magnitude = float(self.diagonal @ (self.coef * self.coef))
            size = self._size(decrement)
            # Rounding can keep steps above the tolerance; they then stop shrinking.
            stuck = size <= NEAR and (stuck or (fresh and size > last_exact / 2))
            done = size <= self.tolerance or stuck
            if self._is_final() and self._solved_at_once(decrement):
                self.sums.loss -= decrement / 2
                done = True
            if done and (self._is_final() or not self.information):
                self.coef = self.coef + self.step
                return self._result("converged")
            if (
                self.hessians > patience
                or self.passes > (5 + self.problem.hessian_cost / 5) * patience
            ):
                return self._result("slow")
            if fresh:
                last_exact = size
            kind = "final" if done else self._upgrade_pass(self._plan(size, previous, decrement))
            previous = size
            if not self._line_search(decrement, kind, trusted=size <= NEAR):
                if fresh:
                    return self._result("blocked" if self.blocked else "stalled")
                self.kind, self.sums = "hessian", self._evaluate(self.coef, "hessian")
            if self.blocked >= _MOST_BLOCKED:
                return self._result("blocked")

    def _result(self, outcome: Outcome) -> Result:
        variances = self.diagonal if self.variances is None else self.variances
        found = self.sums, self.factored, self.passes, variances, self.diagonal
        return Result(outcome, self.coef, self.step, *found)

    def _curvature(self, kind: _Pass) -> Curvature:
        return self.likelihood.information if kind == "final" else "observed"

    def _is_float32(self, kind: _Pass) -> bool:
        """Say whether this pass makes its Hessian in single precision."""
        designs = self.problem.rows.head.designs
        if kind != "hessian" or self.likelihood.quadratic or not self.problem.hessian_cost:
            return False
        is_wide = sum(len(design.dense_columns) for design in designs) >= _FLOAT32_COLUMNS
        return is_wide or designs[0].levels is not None  # Those are solved for to fewer digits.

    def _is_final(self) -> bool:
        """Say whether the factorization is that of the exact information at the current point."""
        return self.kind == "final" or (self.likelihood.quadratic and self.hessians > 0)

    def _solved_at_once(self, decrement: float) -> bool:
        """Least squares needs no second pass if the first step lost few digits."""
        if not self.likelihood.quadratic or self.sums.hessian is None or self.variances is None:
            return False
        inflation = (self.variances * self.diagonal).max(initial=1.0)
        left = self.sums.loss - decrement / 2
        return self.problem.rows.n > 10_000 and inflation * self.sums.loss < 1e4 * left

    def _evaluate(self, coef: Floats, kind: _Pass) -> Sums:
        self.passes += 1
        if kind == "gradient":
            return self.problem.evaluate(coef)
        curvature, float32 = self._curvature(kind), self._is_float32(kind)
        return self.problem.evaluate(coef, curvature, float32=float32, pearson=kind == "final")

    def _invert(self) -> bool:
        """Factorise the new Hessian, and say whether it could be made positive definite."""
        problem, hessian = self.problem, self.sums.hessian
        assert hessian is not None
        self.hessians += 1
        self.secants.clear()
        inflation = FLOAT32_INFLATION if self._is_float32(self.kind) else INFLATION
        if self._is_final() and not problem.hessian_cost:
            inflation = STRICT_INFLATION
        inverse = cholesky(hessian, problem.free, inflation, problem.rows.head.threads)
        inverse = inverse or self._invert_ill_conditioned(inflation)
        if inverse is None:
            return False
        self.factored, self.variances = inverse, inverse.variances()
        self.diagonal = np.abs(hessian.diagonal())
        return True

    def _invert_ill_conditioned(self, inflation: float) -> Factorization | None:
        """Invert a Hessian that Cholesky refused: orthogonalise it, or else blend or damp it."""
        problem, hessian, kind = self.problem, self.sums.hessian, self._curvature(self.kind)
        if self._is_float32(self.kind):
            hessian, inflation = problem.evaluate(self.coef, kind).hessian, INFLATION
        assert hessian is not None
        is_semidefinite = kind == "expected" or self.likelihood.canonical
        if is_semidefinite or not is_indefinite(hessian, problem.free):
            inverse = self._orthogonalized(hessian, kind, inflation)
            if inverse is not None or is_semidefinite:
                return inverse
        # The observed curvature is not definite here. Lean on the expected one, if need be.
        self.kind, expected = "hessian", problem.evaluate(self.coef, "expected").hessian
        assert expected is not None
        for share in (0.1, 0.5):
            if blend := cholesky(hessian * (1 - share) + expected * share, problem.free):
                return blend
        # Or damp it; but not the first Hessian, which must be left to reveal aliased columns.
        for share in (1e-2, 1.0) if self.hessians > 1 else ():
            hessian.add_to_diagonal(share * expected.diagonal())
            if blend := cholesky(hessian, problem.free):
                return blend
        return self._orthogonalized(expected, "expected", INFLATION)

    def _orthogonalized(
        self, hessian: ArrowheadMatrix, kind: Curvature, inflation: float
    ) -> Factorization | None:
        if not np.isfinite(hessian.body).all():
            return None
        factors = self.problem.factorize(
            hessian, self.problem.curvatures(self.coef, kind), inflation
        )
        return None if factors.singular else InverseRoot(factors.inverse)

    def _direction(self) -> Floats:
        """Return the L-BFGS step, which corrects the last Hessian by the secants since."""
        assert self.factored is not None
        score, amounts = self.sums.score, []
        for moved, change, overlap in reversed(self.secants):
            amounts.append(moved @ score / overlap)
            score = score - amounts[-1] * change
        step = self.factored.solve(score)
        for moved, change, overlap in self.secants:
            step += (amounts.pop() - change @ step / overlap) * moved
        return step

    def _size(self, decrement: float) -> float:
        """Return the step's squared length in standard errors, whatever the units and weights.

        The mean loss stands in for the dispersion; the floor is the rounding in the predictors.
        """
        assert self.variances is not None
        squares = self.step * self.step / (self.variances + 1e-300)
        length = max(decrement / max(len(squares), 1), np.maximum.reduce(squares, initial=0.0))
        floor = 10 * EPSILON**2 * self.magnitude / TOLERANCE + 1e-300
        return float(length / (self.problem.dispersion_near(self.sums.loss) + floor))

    def _plan(self, size: float, previous: float, decrement: float) -> _Pass:
        """Choose what the next pass computes, by weighing a Hessian's cost against its gain."""
        if self.likelihood.quadratic:
            return "gradient" if self.hessians else "hessian"
        if self.kind != "gradient":  # convergence is quadratic: the rate is the relative error
            loss = self.problem.dispersion_near(self.sums.loss) * self.problem.rows.n / 2
            rate = decrement / (loss + decrement)
        else:
            rate = size / previous if previous < math.inf else 1e-3
        if size * rate <= self.tolerance:
            return "final" if self.information else "gradient"
        cost = self.problem.hessian_cost
        needed = math.log(self.tolerance / size) / math.log(rate) if rate < 0.9 else math.inf
        # Secants speed up as they gather, so a costly Hessian is given time to prove itself.
        young = self.kind == "gradient" and len(self.secants) < cost / 3 and previous > size
        return "gradient" if cost and (young or needed < cost + 4) else "hessian"

    def _upgrade_pass(self, kind: _Pass) -> _Pass:
        """Where a gradient costs nearly as much as a Hessian, compute both in every pass."""
        if not self.problem.gradient_is_expensive or self.likelihood.quadratic:
            return kind
        if self.problem.hessian_cost > EXPENSIVE_PASS:
            return kind
        same = self.likelihood.canonical or self.likelihood.information == "observed"
        same = same and self.problem.rows.head.levels is None
        return "final" if kind == "final" or (same and self.information) else "hessian"

    def _line_search(self, decrement: float, kind: _Pass, trusted: bool) -> bool:
        """Run a backtracking line search, and say whether it found a step that lowers the loss.

        A `trusted` step is too short for its gain to show above rounding.
        """
        here, fraction, blocked = self.sums, 1.0, False
        noise = 1e-6 * abs(here.loss) + 100 * EPSILON * self.magnitude
        for attempt in range(_MOST_BACKTRACKS):
            coef = self.coef + fraction * self.step
            there = self._evaluate(coef, kind)
            gain = here.loss - there.loss
            if not there.valid:
                blocked = blocked or self.likelihood.bounded
                shrink = 0.5 if blocked and attempt < 8 else 0.1
            elif (
                there.max_loss - here.max_loss > abs(here.max_loss) + 10
                and not self.likelihood.quadratic
            ):
                shrink = 0.3  # a few rows would pay for the rest, stranded where the loss is flat
            elif gain >= _ARMIJO * fraction * decrement or (
                gain >= -noise and (trusted or self.step @ there.score >= -_WOLFE * decrement)
            ):
                self._accept(coef, there, kind if attempt == 0 else "hessian")
                self.blocked = self.blocked + 1 if blocked else 0
                return True
            else:
                hoped = fraction * decrement
                shrink = min(max(hoped / (2 * (hoped - gain)), 0.1), 0.5)
            fraction, kind = fraction * shrink, "gradient"
        self.blocked += blocked
        return False

    def _accept(self, coef: Floats, there: Sums, kind: _Pass) -> None:
        if kind == "gradient":
            moved, change = coef - self.coef, self.sums.score - there.score
            if (overlap := float(moved @ change)) > 0 and not self.likelihood.quadratic:
                self.secants.append((moved, change, overlap))
        elif there.hessian is None:
            there = self._evaluate(coef, kind)
        self.coef, self.sums, self.kind = coef, there, kind
