"""The variance parameters: the entries of the Cholesky factor of the effects' covariance.

They are free of sign, so a variance of zero or a correlation of 1 is an ordinary optimum, at which
a column of the factor vanishes. They belong to standardised effects, so units do not matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from linkfit.arrays import Floats, Mask
from linkfit.errors import DataError
from linkfit.marginal.structure import Structure

# Derivatives are taken relative to the factor, so a diagonal entry stops this far short of zero.
VANISHED = 1e-9
_COLLINEAR = 1e-6  # of a column's length, once the columns before it are projected out
_MOST_CHANGE = 1e4  # One update of the start multiplies or divides a variance by at most this.


def lower_root(root: Floats) -> Floats:
    """Return the lower triangular root of `root @ root.T`, with no negative diagonal."""
    upper = linalg.qr(root.T, mode="r", check_finite=False)[0]
    return upper.T * np.where(upper.diagonal() < 0, -1, 1)


@dataclass(frozen=True)
class Parameters:
    """The factor is `scale @ sum(theta[m] * basis[m])`."""

    scale: Floats
    basis: Floats
    blocks: Sequence[slice]
    confounded: str = ""  # This says why, if the data cannot tell some of them apart.

    @staticmethod
    def standardised(structure: Structure, information: Floats) -> "Parameters":
        """Make 1 the standard error of a typical level's effect, given the sum of its Z'WZ."""
        size = structure.width
        scale, blocks = np.zeros((size, size)), []
        for grouping, own in zip(structure.groupings, structure.columns, strict=True):
            for block in grouping.blocks:
                blocks.append(place := slice(own.start + block.start, own.start + block.stop))
                root, failed = linalg.lapack.dpotrf(information[place, place] / grouping.levels)
                lengths = np.linalg.norm(root, axis=0)
                weak = np.flatnonzero(~(root.diagonal() > _COLLINEAR * lengths))
                if failed or len(weak):
                    column = grouping.columns[block[failed - 1 if failed else weak[0]]]
                    raise DataError(
                        f"The random effect of '{column}' by '{grouping.name}' cannot be "
                        "estimated: its column is zero, or can be made from those before it. "
                        "Leave it out."
                    )
                scale[place, place] = linalg.lapack.dtrtri(root)[0]
        cells = [(i, j) for b in blocks for j in range(b.start, b.stop) for i in range(j, b.stop)]
        basis = np.zeros((len(cells), size, size))
        basis[range(len(cells)), *np.transpose(cells)] = 1
        return Parameters(scale, basis, blocks)

    @cached_property
    def is_diagonal(self) -> Mask:
        return np.trace(self.basis, axis1=1, axis2=2) != 0

    @cached_property
    def column(self) -> np.ndarray:
        """The column of the factor in which each parameter lies."""
        return np.abs(self.basis).sum(axis=1).argmax(axis=1)

    def standard(self, theta: Floats) -> Floats:
        """Return the factor of the standardised effects, which is triangular and invertible."""
        theta = np.where(self.is_diagonal & (np.abs(theta) < VANISHED), VANISHED, theta)
        return (theta @ self.basis.reshape(len(theta), -1)).reshape(self.scale.shape)

    def factor(self, theta: Floats) -> Floats:
        return self.scale @ self.standard(theta)

    def relative(self, theta: Floats) -> Floats:
        """Return D, such that a step in parameter m multiplies the factor by I + step * D[m]."""
        return linalg.lapack.dtrtri(self.standard(theta), lower=True)[0] @ self.basis

    def of(self, standard: Floats) -> Floats:
        """Return the parameters that come nearest to a triangular factor."""
        flat = self.basis.reshape(len(self.basis), -1)
        return flat @ standard.ravel() / np.square(flat).sum(axis=1)

    def updated(self, theta: Floats, squares: Floats, expected: Floats) -> Floats:
        """Take a step of Fellner and Schall's method, which finds the variances' order of size.

        At the optimum, the sum of squares of u is what the model expects it to be.
        """
        standard = self.standard(theta)
        for block in self.blocks:
            sizes, axes = np.linalg.eigh(expected[block, block])
            if sizes[0] <= 0:
                continue
            root = axes / np.sqrt(sizes) @ axes.T
            ratios, axes = np.linalg.eigh(root @ squares[block, block] @ root)
            ratios = np.clip(ratios, 1 / np.sqrt(_MOST_CHANGE), _MOST_CHANGE)
            new = standard[block, block] @ axes * np.sqrt(ratios)
            standard[block, block] = lower_root(new)
        return self.of(standard)
