"""These are the proposal distributions, and the importance samples that show how well they fit."""

from typing import NamedTuple

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.mcmc.reparameterize import Target

# This share of the proposals comes from a wide t, which searches the tails.
WIDE_SHARE, WIDE_DF, WIDE_SCALE = 0.04, 3.0, 1.5


def squared_lengths(z: Floats) -> Floats:
    return np.einsum("...j,...j->...", z, z)


class DefensiveT(NamedTuple):
    """This defensive mixture adds a little of a much wider t to a spherical multivariate t."""

    width: int
    df: float
    scale: float = 1.0

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        wide = rng.random(count) < WIDE_SHARE
        df = np.where(wide, WIDE_DF, self.df)
        radius = np.where(wide, WIDE_SCALE, self.scale) * np.sqrt(df / rng.chisquare(df))
        return rng.standard_normal((count, self.width)) * radius[:, None]

    def log_density(self, z: Floats) -> Floats:
        """Return the log density, less a constant that depends on the width alone."""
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
    """Each component is the distribution of mean + root z, where z follows the `base`.

    The arrays have the components on their first axis.
    """

    base: DefensiveT
    shares: Floats
    means: Floats
    roots: Floats

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        z, chosen = self.base.draw(rng, count), rng.choice(len(self.shares), count, p=self.shares)
        for component, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            z[chosen == component] = mean + z[chosen == component] @ root.T
        return z

    def log_density(self, z: Floats) -> Floats:
        return special.logsumexp(self.by_component(z)[0], axis=0)

    def by_component(self, z: Floats) -> tuple[Floats, Floats]:
        """Return the log joint densities and squared Mahalanobis distances, (component, point)."""
        own = (z - self.means[:, None]) @ np.linalg.inv(self.roots).transpose(0, 2, 1)
        heights = np.log(self.shares) - np.linalg.slogdet(self.roots)[1]
        return self.base.log_density(own) + heights[:, None], squared_lengths(own)


Proposal = DefensiveT | Mixture


class ImportanceSample(NamedTuple):
    """Each draw from the proposal is weighted by the target's density over the proposal's."""

    target: Target
    proposal: Proposal
    z: Floats
    log_weights: Floats

    @staticmethod
    def draw(
        target: Target, proposal: Proposal, rng: np.random.Generator, count: int
    ) -> "ImportanceSample":
        z = proposal.draw(rng, count)
        return ImportanceSample(
            target, proposal, z, target.log_density(z) - proposal.log_density(z)
        )

    @property
    def log_target(self) -> Floats:
        return self.log_weights + self.proposal.log_density(self.z)

    @property
    def weights(self) -> Floats:
        return np.nan_to_num(special.softmax(self.log_weights))

    def clipped_weights(self, count: int) -> Floats | None:
        """Make the `count` largest weights equal, which trades variance for bias.

        Return None if nearly all weights are zero.
        """
        finite = np.sort(self.log_weights[np.isfinite(self.log_weights)])
        if len(finite) < 3:
            return None
        return special.softmax(np.minimum(self.log_weights, finite[-count:][0]))

    @property
    def efficiency(self) -> float:
        """Return Kish's effective sample size as a share of the draws."""
        squares = self.weights @ self.weights
        return float(1 / (squares * len(self.z))) if squares else 0.0
