"""Samplers work in coordinates z, in which the posterior is close to a standard normal."""

from dataclasses import dataclass, replace

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.mcmc.density import Density
from linkfit.mcmc.mode import Mode
from linkfit.mcmc.transforms import NonCentred, Sinh, Transform


@dataclass(frozen=True)
class Target:
    """This is the posterior of z. The `transform` takes centre + root z to the density's point."""

    density: Density
    centre: Floats
    root: Floats
    transform: Transform

    @staticmethod
    def around(density: Density, mode: Mode, heavy_tailed: Mask) -> "Target":
        """Whiten by the Laplace approximation, after a sinh transform of any heavy tails."""
        columns = np.flatnonzero(heavy_tailed)
        sinh = Sinh(columns, density.priors.loc[columns], density.priors.scale[columns])
        centre, slope = sinh.inverse(mode.point), np.ones(len(mode.point))
        slope[columns] = sinh.slope(centre)
        return Target(density, centre, mode.root / slope[:, None], sinh)

    @staticmethod
    def non_centred(density: Density, mode: Mode) -> "Target":
        return Target(density, *mode, NonCentred.at(mode, density.priors))

    @property
    def width(self) -> int:
        return len(self.centre)

    @property
    def n_rows(self) -> int:
        return self.density.problem.rows.n

    def whitened(self, mean: Floats, root: Floats) -> "Target":
        """Change coordinates so that this mean and covariance root become 0 and the identity."""
        return replace(self, centre=self.centre + self.root @ mean, root=self.root @ root)

    def to_points(self, z: Floats) -> Floats:
        """Convert z, along the last axis, to the density's points."""
        return self.transform.forward(self.centre + z @ self.root.T)[0]

    def from_point(self, point: Floats) -> Floats:
        return np.linalg.solve(self.root, self.transform.inverse(point) - self.centre).astype(float)

    def log_density(self, z: Floats) -> Floats:
        """Evaluate each row of z. Outside the support the result is minus infinity."""
        points, log_jacobian = self.transform.forward(self.centre + z @ self.root.T)
        out = self.density(points) + log_jacobian
        return np.where(np.isfinite(out), out, -np.inf)

    def with_gradient(self, z: Floats) -> tuple[float, Floats]:
        """Return the log density at one z, and its gradient."""
        u = self.centre + self.root @ z
        point, log_jacobian = self.transform.forward(u)
        value, gradient = self.density.with_gradient(point)
        return value + float(log_jacobian), self.transform.pull_back(u, gradient) @ self.root


def shrunk_moments(z: Floats, weights: Floats, ess: float) -> tuple[Floats, Floats]:
    """Estimate the mean and a root of the covariance from weighted draws of effective size `ess`.

    James-Stein shrinkage pulls whatever could be noise towards the standard normal.
    """
    mean, width = weights @ z, z.shape[1]
    covariance = (z - mean).T @ ((z - mean) * weights[:, None])
    sd = np.sqrt(np.maximum(covariance.diagonal(), 1e-6))
    off_diagonal = covariance / np.outer(sd, sd) * (1 - np.eye(width))
    correlation = np.eye(width) + 0.999 * _james_stein(off_diagonal, width * (width - 1) / ess)
    sd = np.exp(_james_stein(np.log(sd), width / (2 * ess)))
    return _james_stein(mean, sd @ sd / ess), sd[:, None] * np.linalg.cholesky(correlation)


def _james_stein(values: Floats, noise: float) -> Floats:
    """Shrink towards zero, given the sum of squares that noise alone would make."""
    squares = float((values * values).sum())
    return values * (1 - noise / squares if squares > noise else 0.0)
