"""Minimising a quadratic with the penalty: the inner problem of each Newton step.

Coordinate descent finds the nonzero coefficients and their signs cheaply, but crawls when columns
are correlated. With the signs known the problem is a linear system, so the two take turns.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.solve.elastic.net import Net

_TURNS = 100
_NEWTON_STEPS = 8  # linear systems in a turn, each with fewer coefficients than the last
_NEWTON_WORK = 10**7  # small systems may be many more: this over their size squared


class Quadratic(ABC):
    """The mean loss's Hessian among a working set of coefficients."""

    columns: Ints  # the working set, in the order of every vector here
    diagonal: Floats
    cost: float  # of making it anew, in evaluations of the loss
    shared_by: int  # how many lambdas are best solved at once

    @abstractmethod
    def times(self, vector: Floats) -> Floats: ...

    @abstractmethod
    def descend(self, coef: Floats, score: Floats, net: Net, allowed: Floats) -> bool:
        """Cheap steps in place, for as long as they pay. Whether they reached the optimum."""

    @abstractmethod
    def solve(self, active: Ints, ridge: Floats, target: Floats, allowed: Floats) -> Floats:
        """(H + ridge)^-1 target among `active`, with a residual within `allowed` if it can."""

    def minimise(self, coef: Floats, score: Floats, net: Net, allowed: Floats) -> None:
        """Move `coef` towards the optimum in place. `score`, minus the gradient, follows it.

        A coefficient that is allowed infinite residual is held where it is.
        """
        admitted, tangled = len(coef), False
        for _ in range(_TURNS):
            if not tangled and self.descend(coef, score, net, allowed):
                return
            errors = np.abs(net.kkt_residual(coef, score)) / allowed
            if not errors.max(initial=0.0) > 1:
                return
            inside = ((coef != 0) | (net.l1 == 0)) & (allowed < np.inf)
            joining = np.flatnonzero(~inside & (errors > 1))
            inside[joining[np.argsort(-errors[joining])[:admitted]]] = True
            active: Ints = np.flatnonzero(inside)
            steps, most = 0, max(_NEWTON_STEPS, _NEWTON_WORK // len(active) ** 2)
            while len(active) and steps < most:
                active, steps = self._step(active, coef, score, net, allowed), steps + 1
            # Among nearly dependent columns, most that join must leave again, one at a time.
            tangled = (tangled or steps > _NEWTON_STEPS) and not len(active)
            admitted = (
                max(min(admitted, len(joining)) // 4, 1)
                if steps > 3
                else min(2 * admitted, len(coef))
            )

    def _step(self, active: Ints, coef: Floats, score: Floats, net: Net, allowed: Floats) -> Ints:
        """Newton's step with the signs held. If one would change, the active that is left."""
        residual, start = net.kkt_residual(coef, score)[active], coef[active]
        signs = np.sign(np.where(start == 0, residual, start)) * (net.l1[active] > 0)
        step = self.solve(active, net.l2[active], residual, allowed[active])
        if (wrong := (start == 0) & (step * signs < 0)).any():
            return active[~wrong]
        crossing = (start + step) * signs < 0
        reach = np.where(crossing, -start / step, np.inf)
        length, first = 1.0, min(reach.min(), 1.0)
        while True:  # going on past the first zero, with those crossed set to zero, may be better
            length = max(length, first)
            change = np.zeros(len(coef))
            change[active] = np.where(reach <= length, -start, length * step)
            product = self.times(change)
            if length <= first or change @ (score - product / 2) > net.change(coef, coef + change):
                break
            length = length / 4 if length > 1e-3 else first
        coef += change
        score -= product
        return active[reach > length] if crossing.any() else active[:0]


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    diagonal: Floats,
    ridge: Floats,
    target: Floats,
    allowed: Floats,
    steps: int,
) -> Floats:
    """(H + ridge)^-1 target by conjugate gradients, scaled by the diagonal."""
    own = diagonal + ridge
    own, ridge = np.where(own > 0, own, 1.0), ridge + 1e-12 * own
    out, left = np.zeros(len(target)), target.copy()
    direction = left / own
    size = left @ direction
    for _ in range(steps):
        product = times(direction) + ridge * direction
        if not (curvature := direction @ product) > 0:
            break
        out += size / curvature * direction
        left -= size / curvature * product
        if (np.abs(left) <= 0.7 * allowed).all():
            break
        size, before = left @ (left / own), size
        direction = left / own + size / before * direction
    return out
