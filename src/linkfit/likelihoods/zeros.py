"""Counts with a second process for zeros.

Predictors: the log mean of the count part, the logit of the zero part and, for a negative
binomial, log theta.
"""

from abc import abstractmethod

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.families.family import FAMILIES
from linkfit.families.links import LINKS, Logit
from linkfit.likelihoods.ancillary import LogDensity
from linkfit.likelihoods.counts import count_density
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import (
    Average,
    Curvature,
    Derivatives,
    Likelihood,
    Margins,
    outer_products,
)

_LOGIT = Logit()
_POISSON, _LOGISTIC, _GAUSSIAN = (
    GLM(FAMILIES[family], LINKS[link])
    for family, link in (("poisson", "log"), ("binomial", "logit"), ("gaussian", "identity"))
)
_PLACE = (0, 2)  # the predictor of each of a count density's parameters
_COUNTED_ZERO = -1.0  # a zero that is known to come from the count part
# A zero that one part makes certain, so that the other part's predictor no longer matters.
_CERTAIN_BY_COUNT, _CERTAIN_BY_EXCESS = -2.0, -3.0
_NO_INFLATION = -12.0  # log odds below this may be on their way to minus infinity


class TwoPart(Likelihood):
    def __init__(self, negbin: bool) -> None:
        self.negbin = negbin

    def count(self, y: Floats, eta: Floats) -> LogDensity:
        """The count part's own density."""
        return count_density(y, eta[0], eta[2] if self.negbin else None)

    def count_zero(self, eta: Floats) -> Floats:
        """The log of the count part's probability of zero, also where its mean is 0."""
        mu = np.exp(eta[0])
        return -np.exp(eta[2]) * np.log1p(mu * np.exp(-eta[2])) if self.negbin else -mu

    @abstractmethod
    def zero_probability(self, eta: Floats) -> Floats:
        """The probability of a zero from the zero part."""

    @abstractmethod
    def count_share(self, eta: Floats) -> Floats:
        """P(y) over the count part's own P(y), for any y above zero."""

    def _margins(self, count_form: Floats, count_open: Mask, zero_form: Floats) -> Margins:
        size, n = 2 + self.negbin, len(zero_form)
        forms, is_open = np.zeros((size, size, n)), np.zeros((size, n), bool)
        forms[0, 0], forms[1, 1], forms[2:, 2:] = count_form, zero_form, 1
        is_open[0], is_open[1] = count_open, True
        return Margins(forms, is_open)

    def _start(self, average: Average) -> tuple[float, Floats]:
        """The share of zeros, and a start whose zero part is left to fill in."""
        zeros, mean = average(_zeros_and_counts)
        return zeros, np.array([np.log(mean / (1 - zeros)), 0.0, 0.0][: 2 + self.negbin])


def _zeros_and_counts(y: Floats) -> Floats:
    return np.array([y <= 0, np.maximum(y, 0)])


class ZeroInflated(TwoPart):
    """The zero part is the chance of an excess zero."""

    concave, is_mixture = False, True

    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature | None, separated: Mask | None = None
    ) -> Derivatives:
        count, logit = self.count(np.maximum(y, 0), eta), eta[1]
        if separated is not None:
            logit = np.where(separated[1], -800.0, logit)
        log_excess, log_counted = _LOGIT.log_tails(logit)
        # For a zero, the odds that it is an excess one; any other count cannot be.
        log_from_excess, log_from_count = _LOGIT.log_tails(logit - count.value)
        is_zero = (y <= 0) & (y != _COUNTED_ZERO)
        log_from_count *= is_zero
        from_excess, from_count = np.exp(log_from_excess) * is_zero, np.exp(log_from_count)
        excess = np.exp(log_excess)
        loss = log_from_count - log_counted - count.value
        score = [from_count * slope for slope in count.first]
        score.insert(1, from_excess - excess)
        weights = outer_products(score) if curvature == "expected" else {}
        if curvature == "observed":
            doubt = from_excess * from_count
            weights[1, 1] = excess * np.exp(log_counted) - doubt
            for a, slope in enumerate(count.first):
                weights[min(_PLACE[a], 1), max(_PLACE[a], 1)] = doubt * slope
            for (a, b), bend in count.second.items():
                mixed = doubt * count.first[a] * count.first[b]
                weights[_PLACE[a], _PLACE[b]] = -from_count * bend - mixed
        found = Derivatives(loss, score, weights)
        return (
            found if separated is None else found.cleared(separated[0] | (separated[1] & is_zero))
        )

    def margins(self, y: Floats) -> Margins:
        count = (1.0 - 2.0 * (y <= 0)) * (y != _CERTAIN_BY_EXCESS)
        zero = (2.0 * ((y == 0) | (y == _CERTAIN_BY_EXCESS)) - 1.0) * (y != _CERTAIN_BY_COUNT)
        return self._margins(count, y <= 0, zero)

    def without_moot(self, y: Floats, separated: Mask) -> Floats:
        certain = np.where(separated[0], _CERTAIN_BY_COUNT, _CERTAIN_BY_EXCESS)
        return np.where((y == 0) & (separated[0] != separated[1]), certain, y)

    def scatter(self, predictors: int) -> Floats:
        return np.array([0.0, 1.0, 0.3][:predictors])  # peaks differ in which zeros are excess

    def surrogates(self) -> list[Likelihood]:
        return [_TwoGLMs(self.negbin, zeros_count=True), _TwoGLMs(self.negbin, zeros_count=False)]

    def recoded(self, y: Floats, eta: Floats) -> Floats:
        odds_of_excess = eta[1] - self.count_zero(eta)
        return np.where((y == 0) & (odds_of_excess < _NO_INFLATION), _COUNTED_ZERO, y)

    def start(self, average: Average) -> Floats:
        zeros, start = self._start(average)
        start[1] = np.log(zeros / (2 - zeros))  # half of the zeros are excess ones
        return start

    def zero_probability(self, eta: Floats) -> Floats:
        return _LOGIT.mean(eta[1])

    def count_share(self, eta: Floats) -> Floats:
        return _LOGIT.mean(-eta[1])

    def mean(self, eta: Floats) -> Floats:
        share, mu = self.count_share(eta), np.exp(eta[0])
        return np.where((share == 0) | (mu == 0), 0.0, share * mu)[None]

    def mean_slopes(self, eta: Floats) -> Floats:
        out, mean = np.zeros((1, *eta.shape)), self.mean(eta)[0]
        out[0, 0], out[0, 1] = mean, -mean * self.zero_probability(eta)
        return out


class _TwoGLMs(ZeroInflated):
    """A Poisson fit of the counts, with or without the zeros, beside a logistic fit of the zeros.

    The first is pscl's start. Theta is drawn to 1.
    """

    concave = canonical = True

    def __init__(self, negbin: bool, zeros_count: bool) -> None:
        self.negbin, self.zeros_count = negbin, zeros_count

    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature | None, separated: Mask | None = None
    ) -> Derivatives:
        count = _POISSON.derivatives(np.maximum(y, 0), eta[:1], curvature)
        count = count if self.zeros_count else count.cleared(y <= 0)
        parts = [count, _LOGISTIC.derivatives((y <= 0).astype(float), eta[1:2], curvature)]
        parts += [_GAUSSIAN.derivatives(0 * y, eta[2:], curvature)] if self.negbin else []
        weights = {(k, k): p.curvature[0, 0] for k, p in enumerate(parts)} if curvature else {}
        return Derivatives(np.sum([p.loss for p in parts], 0), [p.score[0] for p in parts], weights)


class Hurdle(TwoPart):
    """The zero part is the chance of a count above zero; the count part is truncated."""

    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature | None, separated: Mask | None = None
    ) -> Derivatives:
        above = y > 0
        count, zero = self.count(y, eta), self.count(np.zeros(len(y)), eta)
        odds = 1 / np.expm1(-zero.value)
        slopes = [c + odds * z for c, z in zip(count.first, zero.first, strict=True)]
        bends = outer_products(slopes) if curvature == "expected" else {}
        if curvature == "observed":
            for (a, b), bend in count.second.items():
                mixed = (odds * zero.first[a]) * ((1 + odds) * zero.first[b])
                bends[a, b] = -bend - odds * zero.second[a, b] - mixed
        truncated = Derivatives(np.log(-np.expm1(zero.value)) - count.value, slopes, bends)
        truncated = truncated.cleared(~above if separated is None else ~above | separated[0])

        sign = 2.0 * above - 1.0
        log_right, log_wrong = _LOGIT.log_tails(sign * eta[1])
        own = {(1, 1): np.exp(log_right + log_wrong)} if curvature else {}
        hurdle = Derivatives(-log_right, [sign * np.exp(log_wrong)], own)
        hurdle = hurdle if separated is None else hurdle.cleared(separated[1])

        score = [truncated.score[0], hurdle.score[0], *truncated.score[1:]]
        weights = {(_PLACE[a], _PLACE[b]): w for (a, b), w in truncated.curvature.items()}
        return Derivatives(truncated.loss + hurdle.loss, score, weights | hurdle.curvature)

    def margins(self, y: Floats) -> Margins:
        return self._margins((y > 1) - (y == 1).astype(float), y == 1, 2.0 * (y > 0) - 1.0)

    def start(self, average: Average) -> Floats:
        zeros, start = self._start(average)
        start[1] = np.log((1 - zeros) / zeros)
        return start

    def zero_probability(self, eta: Floats) -> Floats:
        return _LOGIT.mean(-eta[1])

    def count_share(self, eta: Floats) -> Floats:
        return _LOGIT.mean(eta[1]) / -np.expm1(self.count_zero(eta))

    def mean(self, eta: Floats) -> Floats:
        above, mu = _LOGIT.mean(eta[1]), np.exp(eta[0])
        return np.where((above == 0) | (mu == 0), above, mu * self.count_share(eta))[None]

    def mean_slopes(self, eta: Floats) -> Floats:
        out, mean = np.zeros((1, *eta.shape)), self.mean(eta)[0]
        zero = self.count(np.zeros(eta.shape[1]), eta)
        for a, slope in enumerate(zero.first):
            relative = (a == 0) + slope / np.expm1(-zero.value)
            out[0, _PLACE[a]] = np.where((mean == 0) | np.isneginf(eta[0]), 0.0, mean * relative)
        out[0, 1] = mean * self.zero_probability(eta)
        return out
