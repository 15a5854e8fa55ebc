"""Minimising a quadratic with the penalty: the inner problem of each Newton step.

Coordinate descent finds the nonzero coefficients and their signs cheaply, but crawls when columns
are correlated. With the signs known the problem is a linear system, so the two take turns.
"""

from abc import ABC, abstractmethod

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.solve.elastic.net import Net

_TURNS = 60
_FACES = 8  # linear systems in a turn, each with fewer coefficients than the last


class Quadratic(ABC):
    """The mean loss's Hessian among a working set of coefficients."""

    columns: Ints  # the working set, in the order of every vector here
    diagonal: Floats
    cost: float  # of making it anew, in evaluations of the loss
    shared_by: int  # how many lambdas are best solved at once

    @abstractmethod
    def times(self, vector: Floats) -> Floats: ...

    @abstractmethod
    def descend(self, coef: Floats, pull: Floats, net: Net, allowed: Floats) -> bool:
        """Coordinate descent in place, for as long as it pays. Whether it reached the optimum."""

    @abstractmethod
    def solve(self, face: Ints, ridge: Floats, target: Floats, allowed: Floats) -> Floats:
        """(H + ridge)^-1 target among `face`, with a residual within `allowed` if it can."""

    def minimise(self, coef: Floats, pull: Floats, net: Net, allowed: Floats) -> None:
        """Move `coef` towards the optimum in place. `pull`, minus the gradient, follows it."""
        for _ in range(_TURNS):
            if self.descend(coef, pull, net, allowed):
                return
            slack = net.slack(coef, pull)
            if not (violated := np.abs(slack) > allowed).any():
                return
            face: Ints = np.flatnonzero(violated | (coef != 0))
            for _ in range(_FACES):
                if not len(face := self._step(face, coef, pull, net, allowed)):
                    break

    def _step(self, face: Ints, coef: Floats, pull: Floats, net: Net, allowed: Floats) -> Ints:
        """Newton's step with the signs held. If one would change, the face that is left."""
        slack, start = net.slack(coef, pull)[face], coef[face]
        signs = np.sign(np.where(start == 0, slack, start)) * (net.l1[face] > 0)
        step = self.solve(face, net.l2[face], slack, allowed[face])
        if (wrong := (start == 0) & (step * signs < 0)).any():
            return face[~wrong]
        crossing = (start + step) * signs < 0
        reach = np.where(crossing, -start / step, np.inf)
        length, first = 1.0, min(reach.min(), 1.0)
        while True:  # going on past the first zero, with those crossed set to zero, may be better
            length = max(length, first)
            change = np.zeros(len(coef))
            change[face] = np.where(reach <= length, -start, length * step)
            bent = self.times(change)
            if length <= first or self._gain(coef, pull, net, change, bent) > 0:
                break
            length = length / 4 if length > 1e-3 else first
        coef += change
        pull -= bent
        return face[reach > length] if crossing.any() else face[:0]

    @staticmethod
    def _gain(coef: Floats, pull: Floats, net: Net, change: Floats, bent: Floats) -> float:
        smooth = change @ (pull - bent / 2 - net.l2 * (coef + change / 2))
        return float(smooth - net.l1 @ (np.abs(coef + change) - np.abs(coef)))
