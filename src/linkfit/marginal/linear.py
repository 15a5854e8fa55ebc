"""The likelihood of a linear mixed model, restricted (REML) or not, from cross-products alone.

One pass gathers them, and the search never sees a row again. The response is the residual of least
squares and the columns are orthonormal, so that neither offsets nor collinearity cost digits.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from linkfit.arrays import Floats
from linkfit.marginal import passes
from linkfit.marginal.criterion import MixedPoint
from linkfit.marginal.parameters import Parameters
from linkfit.marginal.structure import Structure
from linkfit.solve.dataset import Dataset, InMemoryData
from linkfit.solve.weights import copies, own_weights, row_weights

_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class CrossProducts:
    """The sums of a model whose coefficients are `origin + root @ free ones`."""

    structure: Structure
    gram: Floats  # Z'WZ
    border: Floats  # Z'W[X root, residual]
    corner: Floats  # The same for [X root, residual] with itself.
    nobs: float
    log_weights: float

    @staticmethod
    def of(structure: Structure, rows: Dataset, origin: Floats, root: Floats) -> "CrossProducts":
        """Gather them, given the estimate of least squares and a root of the inverse of X'WX."""
        size = structure.effects * (len(origin) + 1) + structure.n_entries
        gram, border, scores, rss, nobs, log_weights = rows.fold(
            partial(_sums, structure, origin), size=size
        )
        corner = np.diag(np.append(np.ones(root.shape[1]), rss))
        border = np.column_stack([border @ root, scores])
        return CrossProducts(structure, gram, border, corner, nobs, log_weights)


def _sums(structure: Structure, origin: Floats, rows: InMemoryData) -> tuple[Any, ...]:
    gram, scores = np.zeros(structure.n_entries), np.zeros(structure.effects)
    border = passes.Border(structure, rows)
    rss = nobs = log_weights = 0.0
    for block in rows.blocks():
        residual, weights = block.y - block.eta(origin)[0], {(0, 0): row_weights(block)}
        border.add(block, weights)
        passes.add_gram(structure, block, weights, gram)
        passes.add_scores(structure, block, [block.weighted(residual)], scores)
        rss, nobs = rss + block.total(residual**2), nobs + copies(block).sum()
        if block.weights is not None:
            log_weights += float(np.log(own_weights(block)) @ copies(block))
    return gram, border.total(), scores, rss, nobs, log_weights


class LinearPoint(MixedPoint):
    """The parameters are log sigma and then the variance parameters. Coefficients are profiled."""

    def __init__(
        self, sums: CrossProducts, parameters: Parameters, reml: bool, params: Floats
    ) -> None:
        self.sums, self.structure, self.parameters = sums, sums.structure, parameters
        self.reml, self.params, self.sigma = reml, params, float(np.exp(params[0]))
        self.df = sums.nobs - reml * (len(sums.corner) - 1)
        factor = parameters.factor(self.theta) / self.sigma
        self.gram = self.structure.congruent(sums.gram, factor)
        self.is_valid = False
        if (factored := self.structure.factorize(self.gram)) is None:
            return
        border = self.structure.times(factor.T / self.sigma, sums.border)
        self.factored, self.solved = factored, factored.solve(border)
        upper, failed = lapack.dpotrf(sums.corner / self.sigma**2 - border.T @ self.solved)
        if not failed:
            self.is_valid = True
            self.pivots, self.inverse = upper.diagonal(), lapack.dtrtri(upper)[0]

    def moved(self, step: Floats, tolerance: float = 0.0) -> Self:
        return type(self)(self.sums, self.parameters, self.reml, self.params + step)

    @property
    def root(self) -> Floats:
        """A root of the coefficients' covariance."""
        return self.inverse[:-1, :-1]

    @property
    def coef(self) -> Floats:
        return -self.inverse[:-1, -1] * self.pivots[-1]

    @property
    def rss(self) -> float:
        """The penalised residual sum of squares, in units of the residual variance."""
        return float(self.pivots[-1] ** 2)

    @cached_property
    def modes(self) -> Floats:
        return self.solved @ np.append(-self.coef, 1)

    @property
    def regression(self) -> Floats:
        return self.solved[:, :-1]

    @cached_property
    def value(self) -> float:
        """Minus the log-likelihood. For REML it is that of the orthonormal columns."""
        if not self.is_valid:
            return np.inf
        logdet = self.factored.logdet() + 2 * self.reml * np.log(self.pivots[:-1]).sum()
        constant = self.df * np.log(2 * np.pi) - self.sums.log_weights
        return float(logdet + self.rss + constant) / 2 + self.sums.nobs * self.params[0]

    @property
    def cancelled(self) -> Floats:
        """How many times larger each sum of squares was before the random effects took theirs."""
        return self.sums.corner.diagonal() / (self.sigma * self.pivots) ** 2

    @property
    def noise(self) -> float:
        cancelled = self.cancelled
        return super().noise + 10 * _EPSILON * (cancelled[-1] * self.rss + cancelled.sum())

    @cached_property
    def relative_gradient(self) -> Floats:
        out = self.logdet_gradient - self.squares
        if self.reml:
            whitened = self.solved @ self.inverse[:, :-1]
            out -= self.structure.outer_sums(whitened, whitened)
        return out

    @cached_property
    def gradient(self) -> Floats:
        if not self.is_valid:
            return np.full(len(self.params), np.nan)
        of_sigma = self.df - self.rss - np.trace(self.relative_gradient)
        return np.append(of_sigma, self.theta_gradient)

    @property
    def _from_scale(self) -> Floats:
        """To change sigma alone is to scale everything, and then to scale the factor back."""
        out = np.eye(len(self.params))
        out[1:, 0] = -self.theta
        return out

    @cached_property
    def curvature(self) -> Floats:
        out, working = np.empty((len(self.params),) * 2), self.working_effects
        profiled = working.T @ self.solved @ self.inverse[:, :-1]
        out[1:, 1:] = self.average_information - profiled @ profiled.T / 2
        out[0, 1:] = out[1:, 0] = self.modes @ working
        out[0, 0] = 2 * self.rss
        out = self._from_scale.T @ out @ self._from_scale
        out[1:, 1:] += self.factor_curvature
        out[0, 0] += 2 * self.gradient[0]
        return out

    @property
    def radius(self) -> Floats:
        return np.append(1.0, self.theta_radius)

    def start_step(self) -> Floats:
        step, residual = super().start_step(), self.rss - np.trace(self.squares)
        step[0] = np.log(np.clip(residual / (residual + self.gradient[0]), 1e-4, 1e2)) / 2
        return np.nan_to_num(step)

    def covariance_slopes(self) -> Floats:
        """Differentiate the coefficients' covariance in each parameter, relative to `root`."""
        of_scale = 2 * np.eye(len(self.root))[None]
        slopes = np.concatenate([of_scale, self.information_slopes(self.root)])
        return np.tensordot(self._from_scale.T, slopes, 1)
