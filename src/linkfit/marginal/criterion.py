"""What the criteria of linear and of other mixed models share.

Both work with the spherical effects u, whose precision is H = factor' Z'WZ factor + I. Both find
the criterion's derivative for a relative change of the factor, from which the rest follows.
"""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from linkfit.arrays import Floats
from linkfit.marginal.parameters import Parameters
from linkfit.marginal.search import SearchPoint
from linkfit.marginal.structure import Structure
from linkfit.solve.sparse.cholesky import SparseCholesky

_MANY_LEVELS = 200  # With so many for each of an effect's correlations, their errors do not matter.


class MixedPoint(SearchPoint):
    """Its `params` end with the variance parameters."""

    structure: Structure
    parameters: Parameters
    gram: Floats  # the entries of H - I
    factored: SparseCholesky  # H

    @property
    @abstractmethod
    def modes(self) -> Floats:
        """The conditional modes of u."""

    @property
    @abstractmethod
    def regression(self) -> Floats:
        """How the modes fall as each coefficient rises: H^-1 factor' Z'WX."""

    @property
    @abstractmethod
    def relative_gradient(self) -> Floats:
        """The derivative in D, where the factor is multiplied by I + D. It is symmetric."""

    @property
    def theta(self) -> Floats:
        return self.params[-len(self.parameters.basis) :]

    @cached_property
    def relative(self) -> Floats:
        return self.parameters.relative(self.theta)

    @cached_property
    def squares(self) -> Floats:
        return self.structure.outer_sums(self.modes, self.modes)

    @cached_property
    def selected_inverse(self) -> Floats:
        return self.structure.selected_inverse(self.factored)

    @property
    def logdet_gradient(self) -> Floats:
        """The relative gradient of half of log det H, at fixed weights."""
        return self.structure.product_sums(self.gram, self.selected_inverse)

    @property
    def theta_gradient(self) -> Floats:
        return (self.relative * self.relative_gradient).sum(axis=(1, 2))

    @cached_property
    def working_effects(self) -> Floats:
        """The working variates of the average information, as effects: a column per parameter."""
        symmetric = self.relative + self.relative.transpose(0, 2, 1)
        return np.column_stack([self.structure.times(one, self.modes) for one in symmetric])

    @cached_property
    def mode_slopes(self) -> Floats:
        """The derivative of b in each variance parameter, as the spherical effects that make it."""
        return self.factored.solve(self.working_effects)

    @property
    def average_information(self) -> Floats:
        """The variance parameters' information (Gilmour, Thompson and Cullis 1995)."""
        return self.mode_slopes.T @ self.structure.product(self.gram, self.working_effects) / 2

    @property
    def factor_curvature(self) -> Floats:
        """The part of the Hessian that comes from the covariance being the factor's square.

        It is zero at an inner optimum, and is all that remains at a variance of zero.
        """
        flat = self.relative.reshape(len(self.relative), -1)
        return flat @ (self.relative_gradient @ self.relative).reshape(flat.shape).T

    def information_slopes(self, root: Floats) -> Floats:
        """Return how root' X'V^-1 X root falls as each variance parameter rises."""
        structure, whitened = self.structure, self.regression @ root
        halves = np.array([whitened.T @ structure.times(one, whitened) for one in self.relative])
        return halves + halves.transpose(0, 2, 1)

    def excess(self, root: Floats, of_theta: Floats) -> Floats:
        """Return what the variances' errors add to the coefficients' covariance, relative to it.

        This is the term of Kackar and Harville (1984), given roots of the two covariances.
        """
        structure, whitened = self.structure, self.regression @ root
        if (structure.levels >= _MANY_LEVELS * structure.correlations).all():
            return np.zeros((0, 0))
        out = np.zeros((root.shape[1],) * 2)
        for one in np.tensordot(of_theta.T, self.relative, 1):
            working = structure.times(one + one.T, whitened)
            profiled = whitened.T @ working
            out += self.factored.solve(working).T @ structure.product(self.gram, working)
            out -= profiled.T @ profiled
        return out

    @property
    def start_squares(self) -> Floats:
        """The part of the relative gradient that pulls the variances up. The rest is definite."""
        return self.squares

    def start_step(self) -> Floats:
        """Return a step that finds the variances' order of size, from however far away."""
        step, squares = np.zeros(len(self.params)), self.start_squares
        new = self.parameters.updated(self.theta, squares, self.relative_gradient + squares)
        step[-len(new) :] = new - self.theta
        return step

    @property
    def theta_radius(self) -> Floats:
        """A parameter may move by twice its effect's standard deviation, or at least by 2."""
        deviations = np.linalg.norm(self.parameters.standard(self.theta), axis=1)
        return 2 * np.maximum(np.abs(self.parameters.basis).sum(axis=2) @ deviations, 1)
