"""Coordinates in which a posterior is close to a standard normal."""

from dataclasses import dataclass, replace

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.solve.sampling.density import Density
from linkfit.solve.sampling.mode import Mode


@dataclass(frozen=True)
class Chart:
    """u = centre + root z is a point of the density, but for the `warped` coefficients.

    Those are loc + scale sinh(u), by their priors' loc and scale, which turns tails that fall as
    a power into ones that fall exponentially.
    """

    density: Density
    centre: Floats
    root: Floats
    warped: Ints

    @staticmethod
    def around(density: Density, mode: Mode, warp: Mask) -> "Chart":
        chart = Chart(density, mode.point, mode.root, np.flatnonzero(warp))
        centre, stretch = chart._unwarp(mode.point), np.ones(len(mode.point))
        stretch[chart.warped] = chart._stretch(centre)
        return replace(chart, centre=centre, root=mode.root / stretch[:, None])

    def __len__(self) -> int:
        return len(self.centre)

    def moved(self, shift: Floats, root: Floats) -> "Chart":
        """The chart whose z is this one's shift + root z."""
        return replace(self, centre=self.centre + self.root @ shift, root=self.root @ root)

    def points(self, z: Floats) -> Floats:
        """The density's points, along the last axis."""
        return self._warp(self.centre + z @ self.root.T)

    def locate(self, point: Floats) -> Floats:
        return np.linalg.solve(self.root, self._unwarp(point) - self.centre)

    def log_density(self, z: Floats) -> Floats:
        """At each row of z."""
        u = self.centre + z @ self.root.T
        out = self.density(self._warp(u)) + np.log(self._stretch(u)).sum(-1)
        return np.where(np.isfinite(out), out, -np.inf)

    def with_gradient(self, z: Floats) -> tuple[float, Floats]:
        u = self.centre + self.root @ z
        value, gradient = self.density.with_gradient(self._warp(u))
        if len(self.warped):
            stretch = self._stretch(u)
            value += np.log(stretch).sum()
            gradient[self.warped] = gradient[self.warped] * stretch + np.tanh(u[self.warped])
        return value, gradient @ self.root

    def _warp(self, u: Floats) -> Floats:
        if not len(at := self.warped):
            return u
        out, priors = u.copy(), self.density.priors
        out[..., at] = priors.loc[at] + priors.scale[at] * np.sinh(u[..., at])
        return out

    def _unwarp(self, point: Floats) -> Floats:
        out, priors, at = point.copy(), self.density.priors, self.warped
        out[at] = np.arcsinh((point[at] - priors.loc[at]) / priors.scale[at])
        return out

    def _stretch(self, u: Floats) -> Floats:
        return self.density.priors.scale[self.warped] * np.cosh(u[..., self.warped])


def moments(z: Floats, weights: Floats, size: float) -> tuple[Floats, Floats]:
    """The mean and a root of the covariance, from draws worth `size` independent ones.

    Whatever could be noise is shrunk away, towards a diagonal and that towards the identity.
    """
    mean, width = weights @ z, z.shape[1]
    covariance = (z - mean).T @ ((z - mean) * weights[:, None])
    sd = np.sqrt(np.maximum(covariance.diagonal(), 1e-6))
    excess = covariance / np.outer(sd, sd) * (1 - np.eye(width))
    correlation = np.eye(width) + 0.999 * _shrunk(excess, width * (width - 1) / size)
    sd = np.exp(_shrunk(np.log(sd), width / (2 * size)))
    return _shrunk(mean, sd @ sd / size), sd[:, None] * np.linalg.cholesky(correlation)


def _shrunk(values: Floats, noise: float) -> Floats:
    """James and Stein's estimate, given the sum of squares that noise alone would make."""
    squares = float((values * values).sum())
    return values * (1 - noise / squares if squares > noise else 0.0)
