"""Undoing the way in which coefficients tighten as the dispersion falls.

With about as many coefficients as rows the posterior is a funnel, whose neck no sampler enters.
"""

from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.mcmc.density import Density
from linkfit.mcmc.mode import Mode


class Funnel(NamedTuple):
    """Moves coefficients from their place at the mode's dispersion to their place at their own.

    Along the `axes` the priors and the data are both independent, and only the data's share of
    the precision depends on the dispersion. For least squares with normal priors this is exact.
    """

    mode: Floats
    axes: Floats
    inverse: Floats
    data_share: Floats
    pull: Floats  # of the priors at the mode, which the data's balances

    @staticmethod
    def at(density: Density, mode: Mode) -> "Funnel":
        width = density.width
        coef, root = mode.point[:width], mode.root[:width, :width]
        prior_share, turn = np.linalg.eigh(root.T * density.priors.precision(coef) @ root)
        axes = root @ turn
        pull = density.priors.slope(coef) @ axes
        return Funnel(mode.point, axes, np.linalg.inv(axes), np.clip(1 - prior_share, 0, 1), pull)

    def apply(self, u: Floats) -> tuple[Floats, Floats]:
        """The points, along the last axis, and the log of the Jacobian."""
        width, (along, more, precision) = len(self.axes), self._parts(u)
        out = u.copy()
        moved = along / np.sqrt(precision) - self.pull * more / precision
        out[..., :width] = self.mode[:width] + moved @ self.axes.T
        return out, -np.log(precision).sum(-1) / 2

    def undo(self, point: Floats) -> Floats:
        width, (moved, more, precision) = len(self.axes), self._parts(point)
        along = (moved + self.pull * more / precision) * np.sqrt(precision)
        return np.append(self.mode[:width] + self.axes @ along, point[width:])

    def pulled_back(self, u: Floats, gradient: Floats) -> Floats:
        """A gradient at `apply(u)` as one at u, with the Jacobian's own added."""
        width, (along, more, precision) = len(self.axes), self._parts(u)
        on_axes, out = gradient[:width] @ self.axes, gradient.copy()
        out[:width] = on_axes / np.sqrt(precision) @ self.inverse
        widening = self.data_share * (1 + more) / (2 * precision)
        divergence = along / np.sqrt(precision) * widening + self.pull * (1 + more) / precision**2
        out[width] += on_axes @ divergence + widening.sum()
        return out

    def _parts(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        """The place on the axes, how much more the data weigh than at the mode, the precision."""
        width = len(self.axes)
        more = np.expm1(self.mode[width] - u[..., width : width + 1])
        return (u - self.mode)[..., :width] @ self.inverse.T, more, 1 + self.data_share * more
