"""Newton's method, which keeps a Hessian for as long as gradients alone are the cheaper way."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.gram import ArrowheadMatrix
from linkfit.likelihoods.likelihood import Curvature
from linkfit.solve.covariance import Covariance
from linkfit.solve.factorize import INFLATION, Eliminated, cholesky, is_indefinite, whole
from linkfit.solve.passes import Sums
from linkfit.solve.problem import Problem

TOLERANCE = 1e-15  # on a step's squared length in standard errors; that last step is still taken
NEAR = 1e-9  # steps this short may be mere rounding
EPSILON = float(np.finfo(float).eps)
FLOAT32_INFLATION = 1e3  # what a single-precision Hessian can resolve
STRICT_INFLATION = 1e2  # on small data, where a second look at weak directions is free
EXPENSIVE_PASS = 5  # what a dear pass costs, in passes over rows in memory

_Pass = Literal["gradient", "hessian", "final"]
Outcome = Literal["converged", "slow", "singular", "stalled", "blocked", "invalid"]


@dataclass
class Result:
    """Where Newton's method ended. Only a "converged" one is an optimum.

    "slow": out of patience. "singular": a direction has no curvature. "stalled": no step lowers
    the loss. "blocked": the edge of the predictor's range is in the way. "invalid": at the start.
    """

    outcome: Outcome
    coef: Floats
    step: Floats  # the last one proposed
    sums: Sums
    factored: Covariance | Eliminated | None
    passes: int
    variances: Floats  # the diagonal of `factored`
    diagonal: Floats  # of the last Hessian

    @property
    def inverse(self) -> Covariance:
        """Of the information, if converged."""
        assert self.factored is not None
        return whole(self.factored)

    @property
    def decrement(self) -> float:
        return float(self.step @ self.sums.score)


class Newton:
    """One run. `guess` is an approximate inverse Hessian to begin with."""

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
        self.inverse: Covariance | Eliminated | None = guess
        self.variances = None if guess is None else guess.variances()
        self.secants: list[tuple[Floats, Floats, float]] = []
        self.diagonal = np.zeros(len(start))  # of the last Hessian
        self.coef, self.step = start, np.zeros(len(start))
        self.kind: _Pass = self._upgrade_pass("gradient" if guess is not None else "hessian")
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
            if not self._search(decrement, kind, trusted=size <= NEAR):
                if fresh:
                    return self._result("blocked" if self.blocked else "stalled")
                self.kind, self.sums = "hessian", self._evaluate(self.coef, "hessian")
            if self.blocked >= 6:
                return self._result("blocked")

    def _result(self, outcome: Outcome) -> Result:
        variances = self.diagonal if self.variances is None else self.variances
        found = self.sums, self.inverse, self.passes, variances, self.diagonal
        return Result(outcome, self.coef, self.step, *found)

    def _curvature(self, kind: _Pass) -> Curvature:
        return self.likelihood.information if kind == "final" else "observed"

    def _rough(self, kind: _Pass) -> bool:
        designs = self.problem.rows.head.designs
        wide = self.problem.hessian_cost and max(len(d.storage.dense) for d in designs) >= 24
        return kind == "hessian" and bool(wide) and not self.likelihood.quadratic

    def _is_final(self) -> bool:
        """Whether the inverse in hand is that of the exact information, at this very point."""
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
        curvature, float32 = self._curvature(kind), self._rough(kind)
        return self.problem.evaluate(coef, curvature, float32=float32, pearson=kind == "final")

    def _invert(self) -> bool:
        problem, hessian = self.problem, self.sums.hessian
        assert hessian is not None
        self.hessians += 1
        self.secants.clear()
        limit = FLOAT32_INFLATION if self._rough(self.kind) else INFLATION
        if self._is_final() and not problem.hessian_cost:
            limit = STRICT_INFLATION
        inverse = cholesky(hessian, problem.free, limit, problem.rows.head.threads)
        inverse = inverse or self._invert_with_care(limit)
        if inverse is None:
            return False
        self.inverse, self.variances = inverse, inverse.variances()
        self.diagonal = np.abs(hessian.diagonal())
        return True

    def _invert_with_care(self, limit: float) -> Covariance | Eliminated | None:
        problem, hessian, kind = self.problem, self.sums.hessian, self._curvature(self.kind)
        if self._rough(self.kind):
            hessian, limit = problem.evaluate(self.coef, kind).hessian, INFLATION
        assert hessian is not None
        is_semidefinite = kind == "expected" or self.likelihood.canonical
        if is_semidefinite or not is_indefinite(hessian, problem.free):
            inverse = self._orthogonalized(hessian, kind, limit)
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
        self, hessian: ArrowheadMatrix, kind: Curvature, limit: float
    ) -> Covariance | None:
        if not np.isfinite(hessian.body).all():
            return None
        factors = self.problem.factorize(hessian, self.problem.curvatures(self.coef, kind), limit)
        return None if factors.singular else factors.inverse

    def _direction(self) -> Floats:
        """The inverse Hessian, corrected by the secants since (L-BFGS), times the score."""
        assert self.inverse is not None
        score, amounts = self.sums.score, []
        for moved, change, overlap in reversed(self.secants):
            amounts.append(moved @ score / overlap)
            score = score - amounts[-1] * change
        step = self.inverse @ score
        for moved, change, overlap in self.secants:
            step += (amounts.pop() - change @ step / overlap) * moved
        return step

    def _size(self, decrement: float) -> float:
        """The step's squared length in standard errors, whatever the units and weights.

        The mean loss stands in for the dispersion; the floor is the rounding in the predictors.
        """
        assert self.variances is not None
        squares = self.step * self.step / (self.variances + 1e-300)
        length = max(decrement / max(len(squares), 1), np.maximum.reduce(squares, initial=0.0))
        floor = 10 * EPSILON**2 * self.magnitude / TOLERANCE + 1e-300
        return float(length / (self.problem.dispersion_near(self.sums.loss) + floor))

    def _plan(self, size: float, previous: float, decrement: float) -> _Pass:
        """What the next pass should compute."""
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
        """Where a pass is dear whatever it computes, each one computes all that may be of use."""
        if not self.problem.rows.pass_is_expensive or self.likelihood.quadratic:
            return kind
        if self.problem.hessian_cost > EXPENSIVE_PASS:
            return kind
        same = self.likelihood.canonical or self.likelihood.information == "observed"
        return "final" if kind == "final" or (same and self.information) else "hessian"

    def _search(self, decrement: float, kind: _Pass, trusted: bool) -> bool:
        """Move along the step, backing off until the loss falls.

        A `trusted` step is too short for its gain to show above rounding.
        """
        here, fraction, blocked = self.sums, 1.0, False
        noise = 1e-6 * abs(here.loss) + 100 * EPSILON * self.magnitude
        for attempt in range(60):
            coef = self.coef + fraction * self.step
            there = self._evaluate(coef, kind)
            gain = here.loss - there.loss
            if not there.valid:
                blocked = blocked or self.likelihood.bounded
                shrink = 0.5 if blocked and attempt < 8 else 0.1
            elif there.worst - here.worst > abs(here.worst) + 10 and not self.likelihood.quadratic:
                shrink = 0.3  # a few rows would pay for the rest, stranded where the loss is flat
            elif gain >= 1e-4 * fraction * decrement or (
                gain >= -noise and (trusted or self.step @ there.score >= -0.9 * decrement)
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
