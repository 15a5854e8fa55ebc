"""The rows' loss at many coefficient vectors at once, less whatever does not depend on them."""

from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.families.family import Binomial, Family, NegativeBinomial, Poisson, Tweedie
from linkfit.families.links import Log, Logit
from linkfit.likelihoods.glm import GLM
from linkfit.solve import passes
from linkfit.solve.dataset import Dataset, RowBlock
from linkfit.solve.problem import Problem
from linkfit.threads import in_order

TILE_CELLS = 2**16  # predictors held at once: they should stay in the second-level cache
GROUP_CELLS = 2**21  # a thread's share of the work
_FACTORS = 8  # multiplied together to share one logarithm


class AncillaryParameter(ABC):
    """A family with a parameter of its own, `s`, which may be any real number."""

    name: str

    @abstractmethod
    def value(self, s: Floats) -> Floats:
        """The parameter as users know it."""

    @abstractmethod
    def family(self, value: float) -> Family: ...

    @abstractmethod
    def loss(self, y: Floats, log_mean: Floats, s: Floats) -> Floats:
        """Half the unit deviance, less a function of y and s. Zero at y = 0 if the mean is."""

    @abstractmethod
    def slopes(self, y: Floats, log_mean: Floats, s: Floats) -> tuple[Floats, Floats]:
        """The loss's derivatives in the log mean and in s."""


class ThetaParameter(AncillaryParameter):
    """s is log theta."""

    name = "theta"

    def value(self, s: Floats) -> Floats:
        return np.exp(s)

    def family(self, value: float) -> Family:
        return NegativeBinomial(value)

    def loss(self, y: Floats, log_mean: Floats, s: Floats) -> Floats:
        return (y + np.exp(s)) * np.log1p(np.exp(log_mean - s)) - y * log_mean

    def slopes(self, y: Floats, log_mean: Floats, s: Floats) -> tuple[Floats, Floats]:
        theta, ratio = np.exp(s), np.exp(log_mean - s)
        expected = (y + theta) * ratio / (1 + ratio)
        return expected - y, theta * np.log1p(ratio) - expected


class PowerParameter(AncillaryParameter):
    """s is the logit of a Tweedie power's place between 1.01 and 1.99.

    At 1 itself the density of whole or rounded numbers grows without bound.
    """

    name = "power"
    LOW, HIGH = 1.01, 1.99

    def value(self, s: Floats) -> Floats:
        return self.LOW + (self.HIGH - self.LOW) * special.expit(s)

    def family(self, value: float) -> Family:
        return Tweedie(value)

    def loss(self, y: Floats, log_mean: Floats, s: Floats) -> Floats:
        return np.add(*self._terms(y, log_mean, self.value(s) - 1))

    def slopes(self, y: Floats, log_mean: Floats, s: Floats) -> tuple[Floats, Floats]:
        u = self.value(s) - 1
        actual, expected = self._terms(y, log_mean, u)
        in_u = expected * (1 / (1 - u) - log_mean) - actual * (1 / u + log_mean)
        stretch = (self.HIGH - self.LOW) * special.expit(s) * special.expit(-s)
        return (1 - u) * expected - u * actual, in_u * stretch

    @staticmethod
    def _terms(y: Floats, log_mean: Floats, u: Floats) -> tuple[Floats, Floats]:
        actual = y * np.exp(np.minimum(-u * log_mean, 600))
        return actual / u, np.exp((1 - u) * log_mean) / (1 - u)


class Squares(NamedTuple):
    """A least-squares loss, which two passes give for all coefficients, whatever the rows.

    It is expanded at the mode and along whitened directions, where nothing cancels.
    """

    centre: Floats
    directions: Floats
    loss: float
    score: Floats
    hessian: Floats

    @staticmethod
    def of(problem: Problem, centre: Floats, directions: Floats) -> "Squares":
        sums, weigh = problem.evaluate(centre), problem.curvatures(centre, "expected")
        _, hessian = passes.project(problem.rows, weigh, directions)
        return Squares(centre, directions, sums.loss, sums.score @ directions, hessian)

    def at(self, points: Floats) -> Floats:
        z = np.linalg.solve(self.directions, (points - self.centre).T).T
        return self.loss + ((z @ self.hessian / 2 - self.score) * z).sum(1)


def losses(rows: Dataset, glm: GLM, shape: AncillaryParameter | None, points: Floats) -> Floats:
    """A loss for each row of `points`: working coefficients, then s if there is a shape."""
    size = max(GROUP_CELLS // rows.n, 128)
    groups = (points[at : at + size] for at in range(0, len(points), size))

    def of_group(group: Floats) -> Floats:
        return rows.sum(partial(_of_block, glm, shape, group), size=len(group))

    return np.concatenate(list(in_order(of_group, groups, rows.head.threads)))


def loss_and_slope(
    glm: GLM, shape: AncillaryParameter | None, point: Floats, block: RowBlock
) -> Floats:
    """The loss at one point, then its gradient."""
    eta = block.eta(point if shape is None else point[:-1])
    if shape is None:
        found = glm.derivatives(block.y, eta, None)
        score = block.rmatvec([block.weighted(found.score[0])])
        return np.concatenate([[block.total(found.loss)], -score])
    log_mean = _log_mean(glm, eta[0])
    in_mean, in_shape = shape.slopes(block.y, log_mean, point[-1])
    if type(glm.link) is not Log:
        in_mean *= glm.link.slope(eta[0]) / np.exp(log_mean)
    loss = block.total(shape.loss(block.y, log_mean, point[-1]))
    slope = block.rmatvec([block.weighted(in_mean)])
    return np.concatenate([[loss], slope, [block.total(in_shape)]])


def _of_block(
    glm: GLM, shape: AncillaryParameter | None, points: Floats, block: RowBlock
) -> Floats:
    out, width = np.empty(len(points)), points.shape[1] - (shape is not None)
    size = max(TILE_CELLS // len(block.y), 16)
    for at in range(0, len(points), size):
        tile = points[at : at + size]
        eta = block.matmul(tile[:, :width].T)[0]
        if block.offsets[0] is not None:
            eta += block.offsets[0]
        if shape is None:
            out[at : at + size] = _total(glm, eta, block)
        else:
            out[at : at + size] = block.total(
                shape.loss(block.y, _log_mean(glm, eta), tile[:, -1:])
            )
    return out


def _total(glm: GLM, eta: Floats, block: RowBlock) -> Floats:
    """The commonest pairs skip the score, and work in place: this is where sampling's time goes."""
    pair = type(glm.family), type(glm.link)
    if pair == (Binomial, Logit):
        hits = eta @ block.weighted(block.y)
        return _softplus_total(eta, block) - hits
    if pair == (Poisson, Log):
        total = eta @ block.weighted(block.y)
        return block.total(np.exp(eta, out=eta)) - total
    found = glm.derivatives(np.tile(block.y, len(eta)), eta.reshape(1, -1), None)
    return block.total(found.loss.reshape(eta.shape))


def _softplus_total(eta: Floats, block: RowBlock) -> Floats:
    """Of log(1 + exp(eta)), which is overwritten."""
    if eta.max() * _FACTORS > 700:
        return block.total(np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))))
    np.exp(eta, out=eta)
    eta += 1
    if block.weights is not None:
        return np.log(eta, out=eta) @ block.weights
    whole = eta.shape[1] // _FACTORS * _FACTORS
    products = eta[:, :whole].reshape(len(eta), _FACTORS, -1).prod(1)
    return np.log(products).sum(1) + np.log(eta[:, whole:].prod(1))


def _log_mean(glm: GLM, eta: Floats) -> Floats:
    if type(glm.link) is Log:
        return eta
    return np.log(glm.mean(eta.reshape(1, -1))).reshape(eta.shape)
