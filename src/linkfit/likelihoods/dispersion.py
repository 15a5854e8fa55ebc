"""These dispersion models give a GLM its full likelihood, in every unknown of its family."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from linkfit.arrays import Floats, Mask
from linkfit.families.family import Family, NegativeBinomial, Tweedie
from linkfit.likelihoods.ancillary import LogDensity, WithAncillary
from linkfit.likelihoods.counts import count_normalizer, negbin_kernel
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Curvature, Derivatives, DispersionModel, weighted_sum
from linkfit.likelihoods.tweedie import tweedie_kernel

# At a power of 1, the density of whole or rounded numbers grows without bound.
POWER_LIMITS = 1.01, 1.99


class FamilyModel(DispersionModel):
    """The family is known, except for its dispersion if it has one."""

    def __init__(self, glm: GLM) -> None:
        self.glm, self.kernel, self.dispersed = glm, glm, glm.family.estimates_dispersion

    def family(self, value: float) -> Family:
        """Return the family whose ancillary parameter, if there is one, has this value."""
        return self.glm.family

    def conditional(self, auxiliary: Floats) -> GLM:
        if self.ancillary is None:
            return self.glm
        return GLM(self.family(float(self.named(auxiliary)[self.ancillary])), self.glm.link)

    def log_normalizer(self, y: Floats, weights: Floats, auxiliary: Floats) -> Floats:
        return self.conditional(auxiliary).family.saturated_loglik(y, weights, np.exp(auxiliary[0]))


class NegativeBinomialModel(FamilyModel):
    """The only auxiliary parameter is log theta, and the spread is the root of 1 / theta."""

    ancillary = "theta"

    def __init__(self, glm: GLM) -> None:
        self.glm, self.kernel, self.dispersed = glm, Kernel(glm, negbin_kernel), False

    def family(self, value: float) -> Family:
        return NegativeBinomial(value)

    def named(self, auxiliary: Floats) -> dict[str, Floats]:
        return {"theta": np.exp(auxiliary[..., 0])}

    def log_normalizer(self, y: Floats, weights: Floats, auxiliary: Floats) -> Floats:
        return weights * count_normalizer(y, np.exp(auxiliary[0]))[0]

    def spread(self, auxiliary: Floats) -> tuple[Floats, float]:
        return super().spread(-auxiliary)


class TweedieModel(FamilyModel):
    """The second auxiliary parameter is the logit of the power's place between its limits."""

    ancillary = "power"

    def __init__(self, glm: GLM) -> None:
        self.log_kernel = partial(tweedie_kernel, POWER_LIMITS)
        self.glm, self.kernel, self.dispersed = glm, Kernel(glm, self.log_kernel), True

    def family(self, value: float) -> Family:
        return Tweedie(value)

    def named(self, auxiliary: Floats) -> dict[str, Floats]:
        low, high = POWER_LIMITS
        power = low + (high - low) * special.expit(auxiliary[..., 1])
        return super().named(auxiliary) | {"power": power}

    def log_normalizer(self, y: Floats, weights: Floats, auxiliary: Floats) -> Floats:
        # The kernel, unlike a deviance, is not zero where the mean equals the response.
        at_response = self.log_kernel(y, np.log(y), auxiliary[1], 0).value
        saturated = super().log_normalizer(y, weights, auxiliary)
        return saturated - weights * at_response * np.exp(-auxiliary[0])

    def spread(self, auxiliary: Floats) -> tuple[Floats, float]:
        spread, log_jacobian = super().spread(auxiliary)
        return spread, log_jacobian + special.log_expit([auxiliary[1], -auxiliary[1]]).sum()


class Kernel(WithAncillary):
    """This loss has only the terms of a log density that involve the mean, which are cheap.

    The second predictor is the ancillary parameter, and must be the same on all rows.
    """

    is_deviance = False

    def __init__(
        self, glm: GLM, log_kernel: Callable[[Floats, Floats, Floats, int], LogDensity]
    ) -> None:
        super().__init__(glm, (0.0,))
        self.log_kernel = log_kernel

    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature | None, separated: Mask | None = None
    ) -> Derivatives:
        density = self.log_kernel(y, self.log_mean(eta[0]), eta[1, 0], 2 if curvature else 1)
        return self.through_link(density, eta[0], curvature, separated)

    def total_losses(self, y: Floats, eta: Floats, weights: Floats | None) -> Floats:
        log_mean = self.log_mean(eta[0].ravel()).reshape(eta[0].shape)
        return -weighted_sum(self.log_kernel(y, log_mean, eta[1][:, :1], 0).value, weights)


class Dispersed(WithAncillary):
    """This loss is a kernel's over the dispersion, whose log is one more predictor."""

    is_deviance = False

    def __init__(self, model: FamilyModel) -> None:
        super().__init__(model.glm, (0.0,) * model.n_auxiliary)
        self.kernel = model.kernel

    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature | None, separated: Mask | None = None
    ) -> Derivatives:
        own, last = self.kernel.derivatives(y, eta[:-1], curvature, separated), len(eta) - 1
        precision = np.exp(-eta[last])
        loss, score = own.loss * precision, [part * precision for part in own.score]
        weights = {pair: part * precision for pair, part in own.curvature.items()}
        if curvature:
            weights |= {(a, last): part.copy() for a, part in enumerate([*score, loss])}
        return Derivatives(loss, [*score, loss.copy()], weights)


def dispersion_model(glm: GLM, family: str | Family) -> FamilyModel:
    """Choose the model for `family=`. Where that leaves a parameter open, `glm` has any value."""
    if family == "negbin":
        return NegativeBinomialModel(glm)
    return TweedieModel(glm) if family == "tweedie" else FamilyModel(glm)
