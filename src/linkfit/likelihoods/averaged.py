"""A model's mean, averaged over normal random effects: the population-averaged model."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NoReturn

import numpy as np

from linkfit.arrays import Floats
from linkfit.families.links import Identity, Log
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood

# At this spacing, on the scale of a link and in standard deviations, and out to this reach, the
# trapezoidal rule has a logit or probit mean to 1e-11, a cloglog to 3e-8 and a cauchit to 1e-6.
_SPACING, _WIDEST_SPACING, _REACH = 0.5, 0.8, 6.5
_MOST_NODES = 2000


class Averaged(Likelihood):
    """The model's own predictors are followed by *loadings*, each that of a standard normal effect.

    A loading is linear in the Cholesky factor, so the delta method includes the variances with no
    more ado. This likelihood only predicts.
    """

    def __init__(self, model: Likelihood, predictors: int, targets: Sequence[int]) -> None:
        """`targets` has the predictor that each loading's effect is added to."""
        self.model, self.predictors, self.targets = model, predictors, np.array(targets)
        self.bounded, self.has_limits = model.bounded, model.has_limits
        self.is_lognormal = isinstance(model, GLM) and type(model.link) is Log

    def average(
        self, function: Callable[[Floats], Floats], eta: Floats, spacing: float = _SPACING
    ) -> Floats:
        """Average a function of the model's predictors, smooth in the first over `spacing`."""
        return sum(weight * function(at) for weight, _, at in self._nodes(eta, spacing))  # type: ignore[return-value]

    def mean(self, eta: Floats) -> Floats:
        if self.is_lognormal:
            return self.model.mean(eta[:1] + np.square(eta[1:]).sum(axis=0) / 2)
        if isinstance(self.model, GLM) and type(self.model.link) is Identity:
            return self.model.mean(eta[:1])
        return self.average(self.model.mean, eta)

    def mean_slopes(self, eta: Floats) -> Floats:
        loadings = eta[self.predictors :]
        if self.is_lognormal:
            return self.mean(eta)[:, None] * np.vstack([np.ones(eta.shape[1:])[None], loadings])
        own: Floats | float = 0.0
        of_deviations: Floats | float = 0.0
        for weight, u, at in self._nodes(eta, _SPACING):
            slopes = weight * self.model.mean_slopes(at)
            own, of_deviations = own + slopes, of_deviations + slopes * u[:, None]
        shares = loadings / (self._deviations(eta)[self.targets] + 1e-300)
        return np.concatenate([own, np.asarray(of_deviations)[:, self.targets] * shares], axis=1)

    def readouts(self, predictors: int) -> Floats:
        return np.pad(self.model.readouts(self.predictors), ((0, 0), (0, len(self.targets))))

    def in_limit(self, eta: Floats, divergence: Floats) -> Floats:
        own = self.model.in_limit(eta[: self.predictors], divergence)
        return np.concatenate([own, eta[self.predictors :]])

    def _deviations(self, eta: Floats) -> Floats:
        """Return the standard deviation of the effects in each of the model's predictors."""
        belongs = np.arange(self.predictors)[:, None] == self.targets
        return np.sqrt(belongs @ np.square(eta[self.predictors :]))

    def _nodes(self, eta: Floats, spacing: float) -> Iterator[tuple[float, Floats, Floats]]:
        """Yield each node's weight, its standard normal values, and the predictors there."""
        deviations = self._deviations(eta)
        largest = np.nan_to_num(deviations, posinf=0).max(axis=1, initial=0)
        rules = [self._rule(float(sd), _SPACING if a else spacing) for a, sd in enumerate(largest)]
        for node in product(*rules):
            u, weights = np.transpose(node)
            yield weights.prod(), u, eta[: self.predictors] + deviations * u[:, None]

    def _rule(self, deviation: float, spacing: float) -> Floats:
        if not deviation:
            return np.array([[0.0, 1.0]])
        # Rounding up keeps the rule the same for rows that differ by a small step.
        deviation = 2 ** (np.ceil(2 * np.log2(deviation)) / 2)
        reach = _REACH + min(deviation, _REACH)  # An exponential moves the mass by a deviation.
        step = max(min(spacing / deviation, _WIDEST_SPACING), 2 * reach / _MOST_NODES)
        u = step * np.arange(-(reach // step), reach // step + 1)
        weights = np.exp(-u * u / 2)
        return np.column_stack([u, weights / weights.sum()])

    def _unfitted(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("An averaged model is never fitted.")

    derivatives = margins = start = _unfitted
