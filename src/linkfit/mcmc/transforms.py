"""These nonlinear changes of variable bring a posterior closer to a normal distribution."""

from typing import NamedTuple, Protocol

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.mcmc.mode import Mode
from linkfit.mcmc.priors import Priors


class Transform(Protocol):
    def forward(self, u: Floats) -> tuple[Floats, Floats]:
        """Return the density's points, along the last axis, and their log Jacobians."""

    def inverse(self, point: Floats) -> Floats:
        """Return the u that `forward` takes to one point."""

    def pull_back(self, u: Floats, gradient: Floats) -> Floats:
        """Turn a gradient at `forward(u)` into one at u, and add the log Jacobian's."""


class Sinh(NamedTuple):
    """The coefficients in `columns` are loc + scale sinh(u), with their priors' loc and scale.

    That turns tails that fall as a power into tails that fall exponentially.
    """

    columns: Ints
    loc: Floats
    scale: Floats

    def forward(self, u: Floats) -> tuple[Floats, Floats]:
        out = u.copy()
        out[..., self.columns] = self.loc + self.scale * np.sinh(u[..., self.columns])
        return out, np.log(self.slope(u)).sum(-1)

    def inverse(self, point: Floats) -> Floats:
        out = point.copy()
        out[self.columns] = np.arcsinh((point[self.columns] - self.loc) / self.scale)
        return out

    def pull_back(self, u: Floats, gradient: Floats) -> Floats:
        out = gradient.copy()
        out[self.columns] = gradient[self.columns] * self.slope(u) + np.tanh(u[self.columns])
        return out

    def slope(self, u: Floats) -> Floats:
        return self.scale * np.cosh(u[..., self.columns])


class NonCentred(NamedTuple):
    """The non-centred parameterization standardizes the coefficients given the dispersion.

    With about as many coefficients as rows the posterior is a funnel, whose neck no sampler
    enters. Along the `axes` both the priors and the data are independent, and only the data's
    share of the precision depends on the dispersion. For least squares with normal priors this
    removes the funnel exactly.
    """

    mode: Floats
    axes: Floats
    inverse_axes: Floats
    data_share: Floats
    prior_slope: Floats  # At the mode, the likelihood's slope balances it.

    @staticmethod
    def at(mode: Mode, priors: Priors) -> "NonCentred":
        width = len(priors.loc)
        coef, root = mode.point[:width], mode.root[:width, :width]
        prior_share, rotation = np.linalg.eigh(root.T * priors.precision(coef) @ root)
        axes, data_share = root @ rotation, np.clip(1 - prior_share, 0, 1)
        return NonCentred(
            mode.point, axes, np.linalg.inv(axes), data_share, priors.slope(coef) @ axes
        )

    def forward(self, u: Floats) -> tuple[Floats, Floats]:
        width, (standard, gain, precision) = len(self.axes), self._on_axes(u)
        out = u.copy()
        moved = standard / np.sqrt(precision) - self.prior_slope * gain / precision
        out[..., :width] = self.mode[:width] + moved @ self.axes.T
        return out, -np.log(precision).sum(-1) / 2

    def inverse(self, point: Floats) -> Floats:
        width, (moved, gain, precision) = len(self.axes), self._on_axes(point)
        standard = (moved + self.prior_slope * gain / precision) * np.sqrt(precision)
        return np.append(self.mode[:width] + self.axes @ standard, point[width:])

    def pull_back(self, u: Floats, gradient: Floats) -> Floats:
        width, (standard, gain, precision) = len(self.axes), self._on_axes(u)
        on_axes, out = gradient[:width] @ self.axes, gradient.copy()
        out[:width] = on_axes / np.sqrt(precision) @ self.inverse_axes
        # These are the slopes of the conditional log sd and mean in the log dispersion.
        log_sd_slope = self.data_share * (1 + gain) / (2 * precision)
        mean_slope = self.prior_slope * (1 + gain) / precision**2
        out[width] += on_axes @ (standard / np.sqrt(precision) * log_sd_slope + mean_slope)
        out[width] += log_sd_slope.sum()
        return out

    def _on_axes(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the coordinates, the data's relative gain in weight, and the precisions.

        All three are measured from the mode.
        """
        width = len(self.axes)
        gain = np.expm1(self.mode[width] - u[..., width : width + 1])
        return (u - self.mode)[..., :width] @ self.inverse_axes.T, gain, 1 + self.data_share * gain
