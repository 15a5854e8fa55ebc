"""The distribution of each row's response, given its predictors."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.families.distributions import continuous, discrete
from linkfit.families.distributions.base import Distribution, MomentsOnly, Values
from linkfit.families.family import (
    Binomial,
    Family,
    NegativeBinomial,
    Poisson,
    PowerVariance,
    Tweedie,
)
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.likelihoods.zeros import Hurdle, TwoPart
from linkfit.solve.dataset import RowBlock
from linkfit.solve.estimate import Estimate


def response_distribution(
    likelihood: Likelihood, eta: Floats, dispersion: Values, trials: Floats | None = None
) -> Distribution:
    """A binomial response is a number of successes, and a class is its number.

    `dispersion`, already divided by any precision weights, matters only to the families that
    estimate one: as in R, weights leave the distribution of a count as it is.
    """
    with np.errstate(all="ignore"):
        if isinstance(likelihood, TwoPart):
            return _two_part(likelihood, eta)
        mean = likelihood.mean(eta)
    if not isinstance(likelihood, GLM):
        return discrete.Classes(mean)
    return of_family(likelihood.family, mean[0], dispersion, trials)


def of_family(
    family: Family, mu: Floats, dispersion: Values, trials: Floats | None = None
) -> Distribution:
    kind, phi = type(family), np.broadcast_to(dispersion, mu.shape)
    tries = np.broadcast_to(1.0 if trials is None else trials, mu.shape)
    if kind is Binomial:
        return discrete.BinomialDistribution(mu, tries)
    if kind is Poisson:
        return discrete.PoissonDistribution(mu)
    if isinstance(family, NegativeBinomial) and kind is NegativeBinomial:
        return discrete.NegativeBinomialDistribution(mu, np.broadcast_to(family.theta, mu.shape))
    if isinstance(family, PowerVariance) and kind.__module__ == Family.__module__:
        if 1 < family.power < 2:
            return continuous.TweedieDistribution(mu, phi, np.broadcast_to(family.power, mu.shape))
        by_power: dict[float, Callable[[Floats, Floats], Distribution]]
        by_power = {
            0: continuous.GaussianDistribution,
            2: continuous.GammaDistribution,
            3: continuous.InverseGaussianDistribution,
        }
        if family.power in by_power:
            return by_power[family.power](mu, phi)
    return MomentsOnly(mu * tries, family.variance(mu) * phi * tries, _refusal(family))


def _refusal(family: Family) -> str:
    if type(family) is Tweedie:
        return (
            f"This needs the distribution of {family!r}, which linkfit computes only for a power "
            "of 0, above 1 up to 2, or 3. Refit with such a power, or with 'poisson' for power 1; "
            "interval() for the mean works as it is."
        )
    instead = {"quasipoisson": "'negbin' for overdispersed counts", "quasibinomial": "'binomial'"}
    return (
        f"The {family!r} family gives a mean and a variance but no distribution, which this needs. "
        f"Fit a family that has one, such as {instead.get(family.name, 'a built-in one')}."
    )


def of_block(
    likelihood: Likelihood, estimate: Estimate, dispersion: float, sampling: bool, block: RowBlock
) -> Distribution:
    """Of training rows, whose responses on the same scale are `responses(batch)`.

    `sampling` says that the weights are survey weights, which make no row more precise.
    """
    phi: Values = dispersion
    if block.weights is not None and not sampling:
        phi = dispersion / block.weights
        for counted in (block.freq, block.trials):
            phi = phi if counted is None else phi * counted
    elif block.exposure is not None:
        phi = dispersion / block.exposure
    return response_distribution(likelihood, estimate.eta(likelihood, block), phi, block.trials)


def responses(block: RowBlock) -> Floats:
    """The responses, with proportions turned back into successes."""
    return block.y if block.trials is None else np.round(block.y * block.trials, 7)


def _two_part(likelihood: TwoPart, eta: Floats) -> Distribution:
    mu = np.exp(eta[0])
    count: discrete.PoissonDistribution | discrete.NegativeBinomialDistribution = (
        discrete.PoissonDistribution(mu)
    )
    if likelihood.negbin:
        count = discrete.NegativeBinomialDistribution(mu, np.exp(eta[2]))
    if isinstance(likelihood, Hurdle):
        # A truncated count tends to 1 as its mean tends to 0.
        count = replace(count, mu=np.maximum(mu, 1e-100))
        return discrete.ZeroModified(count, special.expit(eta[1]))
    return discrete.ZeroModified(count, likelihood.count_share(eta) * count.sf(0.0))
