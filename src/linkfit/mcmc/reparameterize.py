"""Coordinates in which a posterior is close to a standard normal."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.mcmc.density import Density
from linkfit.mcmc.funnel import Funnel
from linkfit.mcmc.mode import Mode


class Warp(NamedTuple):
    """The coefficients `at` are loc + scale sinh(u), by their priors' loc and scale.

    That turns tails that fall as a power into ones that fall exponentially.
    """

    at: Ints
    loc: Floats
    scale: Floats

    def apply(self, u: Floats) -> tuple[Floats, Floats]:
        """The points, along the last axis, and the log of the Jacobian."""
        out = u.copy()
        out[..., self.at] = self.loc + self.scale * np.sinh(u[..., self.at])
        return out, np.log(self.stretch(u)).sum(-1)

    def undo(self, point: Floats) -> Floats:
        out = point.copy()
        out[self.at] = np.arcsinh((point[self.at] - self.loc) / self.scale)
        return out

    def pulled_back(self, u: Floats, gradient: Floats) -> Floats:
        """A gradient at `apply(u)` as one at u, with the Jacobian's own added."""
        out = gradient.copy()
        out[self.at] = gradient[self.at] * self.stretch(u) + np.tanh(u[self.at])
        return out

    def stretch(self, u: Floats) -> Floats:
        return self.scale * np.cosh(u[..., self.at])


@dataclass(frozen=True)
class Reparameterization:
    """`bend` takes u = centre + root z to a point of the density."""

    density: Density
    centre: Floats
    root: Floats
    bend: Warp | Funnel

    @staticmethod
    def around(density: Density, mode: Mode, warped: Mask) -> "Reparameterization":
        at = np.flatnonzero(warped)
        warp = Warp(at, density.priors.loc[at], density.priors.scale[at])
        centre, stretch = warp.undo(mode.point), np.ones(len(mode.point))
        stretch[at] = warp.stretch(centre)
        return Reparameterization(density, centre, mode.root / stretch[:, None], warp)

    @staticmethod
    def of_funnel(density: Density, mode: Mode) -> "Reparameterization":
        return Reparameterization(density, *mode, Funnel.at(density, mode))

    def __len__(self) -> int:
        return len(self.centre)

    def moved(self, shift: Floats, root: Floats) -> "Reparameterization":
        """The chart whose z is this one's shift + root z."""
        return replace(self, centre=self.centre + self.root @ shift, root=self.root @ root)

    def points(self, z: Floats) -> Floats:
        """The density's points, along the last axis."""
        return self.bend.apply(self.centre + z @ self.root.T)[0]

    def locate(self, point: Floats) -> Floats:
        return np.linalg.solve(self.root, self.bend.undo(point) - self.centre).astype(float)

    def log_density(self, z: Floats) -> Floats:
        """At each row of z."""
        points, log_jacobian = self.bend.apply(self.centre + z @ self.root.T)
        out = self.density(points) + log_jacobian
        return np.where(np.isfinite(out), out, -np.inf)

    def with_gradient(self, z: Floats) -> tuple[float, Floats]:
        u = self.centre + self.root @ z
        point, log_jacobian = self.bend.apply(u)
        value, gradient = self.density.with_gradient(point)
        return value + float(log_jacobian), self.bend.pulled_back(u, gradient) @ self.root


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
