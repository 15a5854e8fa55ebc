"""Distributions to propose from, in a chart's coordinates, and how well they cover a posterior."""

from typing import NamedTuple

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.mcmc.reparameterize import Reparameterization

WIDE_SHARE, WIDE_DF, WIDE_SCALE = 0.04, 3.0, 1.5  # these proposals search the tails


def squared_lengths(z: Floats) -> Floats:
    return np.einsum("...j,...j->...", z, z)


class Spherical(NamedTuple):
    """A multivariate t, with a little of a much wider one."""

    width: int
    df: float
    scale: float = 1.0

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        wide = rng.random(count) < WIDE_SHARE
        df = np.where(wide, WIDE_DF, self.df)
        radius = np.where(wide, WIDE_SCALE, self.scale) * np.sqrt(df / rng.chisquare(df))
        return rng.standard_normal((count, self.width)) * radius[:, None]

    def log_density(self, z: Floats) -> Floats:
        """Up to a constant that depends on the width alone."""
        squares = squared_lengths(z)
        return np.logaddexp(
            np.log1p(-WIDE_SHARE) + self._log_t(squares, self.df, self.scale),
            np.log(WIDE_SHARE) + self._log_t(squares, WIDE_DF, WIDE_SCALE),
        )

    def _log_t(self, squares: Floats, df: float, scale: float) -> Floats:
        power, spread = (df + self.width) / 2, df * scale**2
        height = special.gammaln(power) - special.gammaln(df / 2) - self.width / 2 * np.log(spread)
        return height - power * np.log1p(squares / spread)


class Mixture(NamedTuple):
    """Copies of one distribution, each moved to shift + root z."""

    base: Spherical
    shares: Floats
    shifts: Floats  # (copy, coordinate)
    roots: Floats  # (copy, coordinate, coordinate)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        z, copies = self.base.draw(rng, count), rng.choice(len(self.shares), count, p=self.shares)
        for copy, (shift, root) in enumerate(zip(self.shifts, self.roots, strict=True)):
            z[copies == copy] = shift + z[copies == copy] @ root.T
        return z

    def log_density(self, z: Floats) -> Floats:
        return special.logsumexp(self.by_copy(z)[0], axis=0)

    def by_copy(self, z: Floats) -> tuple[Floats, Floats]:
        """(copy, point): each one's part of the density, as a log, and the squared distance."""
        own = (z - self.shifts[:, None]) @ np.linalg.inv(self.roots).transpose(0, 2, 1)
        heights = np.log(self.shares) - np.linalg.slogdet(self.roots)[1]
        return self.base.log_density(own) + heights[:, None], squared_lengths(own)


Proposal = Spherical | Mixture


class Trial(NamedTuple):
    """Proposals, with the log of the posterior's density over theirs."""

    reparameterization: Reparameterization
    proposal: Proposal
    z: Floats
    log_weights: Floats

    @staticmethod
    def of(
        reparameterization: Reparameterization,
        proposal: Proposal,
        rng: np.random.Generator,
        count: int,
    ) -> "Trial":
        return Trial.at(reparameterization, proposal, proposal.draw(rng, count))

    @staticmethod
    def at(reparameterization: Reparameterization, proposal: Proposal, z: Floats) -> "Trial":
        return Trial(
            reparameterization,
            proposal,
            z,
            reparameterization.log_density(z) - proposal.log_density(z),
        )

    @property
    def target(self) -> Floats:
        """The posterior's log density."""
        return self.log_weights + self.proposal.log_density(self.z)

    @property
    def weights(self) -> Floats:
        return np.nan_to_num(special.softmax(self.log_weights))

    def clipped_weights(self, count: int) -> Floats | None:
        """With the `count` largest made equal: biased, but steady. None if nearly all are zero."""
        finite = np.sort(self.log_weights[np.isfinite(self.log_weights)])
        if len(finite) < 3:
            return None
        return special.softmax(np.minimum(self.log_weights, finite[-count:][0]))

    @property
    def efficiency(self) -> float:
        """The share of the proposals that their weights leave effective."""
        squares = self.weights @ self.weights
        return float(1 / (squares * len(self.z))) if squares else 0.0
