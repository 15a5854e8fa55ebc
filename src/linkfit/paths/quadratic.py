"""Minimising a quadratic with the penalty: the inner problem of each Newton step.

Coordinate descent finds the nonzero coefficients and their signs cheaply, but crawls when columns
are correlated. With the signs known the problem is a linear system, so the two take turns.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.paths.elastic_net import ElasticNet

_TURNS = 100  # The two methods take this many turns before the caller is told that they failed.
_DESCENT_GAIN = 300  # To shrink residuals further than this, a linear system is the quicker way.
# A turn has this many linear systems, each with fewer coefficients than the last.
_NEWTON_STEPS = 8
_NEWTON_WORK = 10**7  # Small systems may be many more: this over their size squared.


class Quadratic(ABC):
    """A quadratic model holds the mean loss's Hessian among a working set of coefficients."""

    columns: Ints  # the working set, in the order of every vector here
    diagonal: Floats
    cost: float  # of making it anew, in evaluations of the loss
    shared_by: int  # how many lambdas are best solved at once
    dtype: Any  # of the numbers that it was made from
    resolution: float  # the least curvature that is sought, as a share of the diagonal
    is_iterative = False  # Each digit of a solution then costs passes over the columns.

    @abstractmethod
    def times(self, vector: Floats) -> Floats:
        """Return the Hessian times the vector."""

    @abstractmethod
    def descend(self, coef: Floats, score: Floats, net: ElasticNet, allowed: Floats) -> bool:
        """Take cheap steps in place while they pay, and say whether they reached the optimum."""

    @abstractmethod
    def solve(self, active: Ints, ridge: Floats, target: Floats, allowed: Floats) -> Floats:
        """Solve (H + ridge) x = target among `active`, with x zero elsewhere.

        An iterative method aims for a residual within `allowed`.
        """

    def factorises(self, net: ElasticNet) -> bool:
        """Return whether `solve` is direct, and the best way to a precise answer."""
        return False

    def least_curvature(self, active: Ints, net: ElasticNet) -> Floats:
        """Return a low estimate of each coefficient's curvature when the `active` ones move too."""
        return net.l2

    def effective_df(self, active: Ints, ridge: Floats) -> float:
        """Return the trace of (H + ridge)^-1 H among `active`, or NaN if it is out of reach."""
        return np.nan

    def minimise(
        self, coef: Floats, score: Floats, net: ElasticNet, allowed: Floats, *, near: bool = False
    ) -> bool:
        """Move `coef` in place until its KKT residuals are within `allowed`, and say if they are.

        `score`, the negative gradient, follows it. A coefficient that is allowed an infinite
        residual is fixed. `near` promises that the active set is almost right already.
        """
        admitted, newton_only = len(coef), False
        if finishing := near and self.factorises(net):
            newton_only = (np.abs(net.kkt_residual(coef, score)) / allowed).max() > _DESCENT_GAIN
        free, smooth = allowed < np.inf, net.l1 == 0
        for _ in range(_TURNS):
            if not newton_only and self.descend(coef, score, net, allowed):
                return True
            residual = net.kkt_residual(coef, score)
            errors = np.abs(residual) / allowed
            if not errors.max(initial=0.0) > 1:
                return True
            inside = ((coef != 0) | smooth) & free
            joining = (~inside & (errors > 1)).nonzero()[0]
            if len(joining) > admitted:
                joining = joining[np.argsort(-errors[joining])[:admitted]]
            inside[joining] = True
            active: Ints = inside.nonzero()[0]
            steps, most = 0, max(_NEWTON_STEPS, _NEWTON_WORK // len(active) ** 2)
            while len(active) and steps < most:
                active, steps = self._step(active, coef, score, net, allowed), steps + 1
            # Among nearly dependent columns, most that join must leave again, one at a time.
            newton_only = (newton_only or finishing or steps > _NEWTON_STEPS) and not len(active)
            admitted = max(len(joining) // 4, 1) if steps > 3 else min(2 * admitted, len(coef))
        return False

    def _step(
        self, active: Ints, coef: Floats, score: Floats, net: ElasticNet, allowed: Floats
    ) -> Ints:
        """Take Newton's step with the signs fixed, as far as they allow.

        Return the smaller active set on which to go on, which is empty after a full step.
        """
        residual, start = net.kkt_residual(coef, score), coef[active]
        signs = np.sign(np.where(start == 0, residual[active], start)) * (net.l1[active] > 0)
        change = self.solve(active, net.l2, residual, allowed)
        step = change[active]
        if not (crossing := (start + step) * signs < 0).any():
            coef += change
            score -= self.times(change)
            return active[:0]
        if (wrong := crossing & (start == 0)).any():
            return active[~wrong]
        reach = np.where(crossing, -start / step, np.inf)
        length, first = 1.0, min(reach.min(), 1.0)
        while True:  # going on past the first zero, with those crossed set to zero, may be better
            length = max(length, first)
            change[active] = np.where(reach <= length, -start, length * step)
            product = self.times(change)
            if length <= first or change @ (score - product / 2) > net.change(coef, coef + change):
                break
            length = length / 4 if length > 1e-3 else first
        coef += change
        score -= product
        return active[reach > length]


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    target: Floats,
    allowed: Floats,
    steps: int,
) -> tuple[Floats, int]:
    """Solve a positive definite system to a residual within `allowed`.

    Also return how many of the steps were left, which is zero if it did not get there.
    """
    out, residual = np.zeros(len(target)), target.copy()
    direction, before = out, 1.0
    for left in range(steps, 0, -1):
        if (np.abs(residual) <= 0.7 * allowed).all():
            return out, left
        scaled = precondition(residual)
        size = float(residual @ scaled)
        direction, before = scaled + size / before * direction, size
        product = times(direction)
        if not (curvature := direction @ product) > 0:
            break
        out += size / curvature * direction
        residual -= size / curvature * product
    return out, 0
