"""The likelihood of a family with a link: a general formula, and faster ones for common pairs."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import get_args

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.families.consistency import means_in, require_consistent
from linkfit.families.family import Binomial, Family, PowerVariance, QuasiBinomial
from linkfit.families.links import LINKS, Cumulative, Identity, Link, Log, Logit, Power
from linkfit.likelihoods.likelihood import (
    Average,
    Curvature,
    Derivatives,
    Likelihood,
    Margins,
    weighted_sum,
)

# Loss, score and curvature, given the likelihood, y, eta and the curvature wanted.
_Values = tuple[Floats, Floats, Floats | None]
_Kernel = Callable[["GLM", Floats, Floats, Curvature | None], _Values]
_TINY = float(np.finfo(float).tiny)
# This many factors share one logarithm, which saves a tenth in sampling a logistic model.
_FACTORS = 8
_FAR = 1000.0  # A response this many times its mean is as far out as data go.


class GLM(Likelihood):
    information = "expected"

    def __init__(self, family: Family, link: Link, *, binary: bool = False) -> None:
        """`binary` promises that every response is 0 or 1, which saves two logarithms."""
        self.family, self.link, self.binary = family, link, binary
        if not _built_in(family, link):
            require_consistent(family, link)
        self.kernel = _fastest(family, link)
        self.canonical = LINKS.get(family.canonical_link or "") == link
        self.has_dispersion = family.estimates_dispersion
        self.quadratic = self.kernel is _least_squares
        self.has_exact_slopes = self.kernel in (_logistic, _log_poisson)
        self.allows_float32 = binary and self.canonical
        reach = _reach_of_built_in if _built_in(family, link) else _reach
        self.has_limits, self.bounded = reach(family, link)

    @cached_property
    def concave(self) -> bool:  # type: ignore[override]
        """Look for a negative curvature. It is linear in the response, so far ones suffice."""
        # Where means of either sign are allowed, rival peaks put the link's pole among the rows.
        if self.canonical or (self.link == LINKS["inverse"] and not self.bounded):
            return True
        low, high, _ = self.family.support
        with np.errstate(all="ignore"):
            mu = np.tile(means_in(self.family.support), 2)
            y = np.clip(mu * np.repeat([-_FAR, _FAR], len(mu) // 2), low + 1e-9, high - 1e-9)
            observed, expected = (
                self.derivatives(y, self.link.link(mu)[None], kind).curvature[0, 0]
                for kind in get_args(Curvature)
            )
        return not (observed < -1e-3 * expected).any()

    def unit(self, average: Average) -> float:
        has_units = isinstance(self.link, Power | Identity)
        return abs(float(self.start(average)[0])) / 2 if has_units else 1.0

    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature | None, separated: Mask | None = None
    ) -> Derivatives:
        loss, score, weight = self.kernel(self, y, eta[0], curvature)
        found = Derivatives(loss, (score,), {} if weight is None else {(0, 0): weight})
        return found if separated is None else found.cleared(separated[0])

    def total_losses(self, y: Floats, eta: Floats, weights: Floats | None) -> Floats:
        """Add up a logistic or a Poisson loss in place, and skip the score.

        That samples a logistic or a Poisson model of 10,000 x 20 about ten times as fast.
        """
        if self.kernel not in (_logistic, _log_poisson):
            return super().total_losses(y, eta, weights)
        linear = eta[0] @ (y if weights is None else y * weights)
        if self.kernel is _log_poisson:
            saturated = weighted_sum(y * np.log(y + _TINY) - y, weights)
            return weighted_sum(np.exp(eta[0], out=eta[0]), weights) - linear + saturated
        entropy = 0.0 if self.binary else weighted_sum(_entropy(y), weights)
        return _total_softplus(eta[0], weights) - linear - entropy

    def curvature_slopes(
        self,
        y: Floats,
        eta: Floats,
        pair: tuple[int, int],
        found: Derivatives,
        separated: Mask | None = None,
    ) -> Floats:
        if not self.has_exact_slopes:
            return super().curvature_slopes(y, eta, pair, found, separated)
        weight = found.curvature[0, 0][None]
        return weight * (1 - 2 * (y - found.score[0])) if self.kernel is _logistic else weight

    def margins(self, y: Floats) -> Margins:
        # A row's loss falls for ever when its response is the mean's limit.
        down, up = self.link.mean(np.array([-np.inf, np.inf]))
        rises = y == up
        falls = (y == down) & ~rises
        return Margins((1.0 - 2.0 * falls)[None, None], (falls | rises)[None])

    def start(self, average: Average) -> Floats:
        eta = self.link.link(average(np.asarray))
        if not np.isfinite(eta).all():  # the mean is outside the link's range
            eta = self.link.link(average(np.abs))
        return np.where(np.isfinite(eta), eta, self.link.link(np.array([0.5])))

    def mean(self, eta: Floats) -> Floats:
        mu = self.link.mean(eta[0])
        return (np.where(self.valid(eta[0], mu), mu, np.nan) if self.bounded else mu)[None]

    def mean_slopes(self, eta: Floats) -> Floats:
        return self.link.slope(eta[0])[None, None]

    def valid(self, eta: Floats, mu: Floats) -> Mask:
        """Where a predictor gives a mean that the family can have."""
        inside = (mu >= self.family.support.low) & (mu <= self.family.support.high)
        return inside & (eta > 0) if self.link.positive else inside

    def pearson(self, y: Floats, eta: Floats) -> Floats:
        if self.binary and self.kernel is _logistic:  # the odds against what happened
            return np.exp((1 - 2 * y) * eta[0])
        if isinstance(self.link, Cumulative) and isinstance(self.family, QuasiBinomial):
            mu, rest = np.exp(self.link.log_tails(eta[0]))
            residual, variance = y * rest - (1 - y) * mu, mu * rest
        else:
            mu = self.link.mean(eta[0])
            residual, variance = y - mu, self.family.variance(mu)
        return residual * residual / np.maximum(variance, _TINY)

    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats, dispersion: float
    ) -> Floats:
        """Return the log-likelihood at mean `y` of a row, whose weight includes its trials."""
        if isinstance(self.family, Binomial):
            return self.family.saturated_loglik(y, trials, 1.0) * (weights / trials)
        return self.family.saturated_loglik(y, weights, dispersion)

    def bias_adjustment(self, y: Floats, eta: Floats) -> Floats:
        link, weight = self.link, self.derivatives(y, eta, "expected").curvature[0, 0]
        if isinstance(link, Cumulative):
            return 0.5 * weight * link.relative_bend(eta[0])
        return np.where(weight > 0, 0.5 * weight * link.bend(eta[0]) / link.slope(eta[0]), 0.0)

    def edge_distance(self, y: Floats, eta: Floats) -> Floats:
        support = self.family.support
        on_edge = (y == support.low) | (y == support.high)
        return np.where(on_edge, np.abs(eta[0] - self.link.link(y)), np.inf)


def chain_rule(model: GLM, y: Floats, eta: Floats, curvature: Curvature | None) -> _Values:
    """Any family with any link. The other kernels are tested against this one."""
    family, link = model.family, model.link
    mu, slope = link.mean(eta), link.slope(eta)
    loss, variance, residual = family.unit_deviance(y, mu) / 2, family.variance(mu), y - mu
    if not variance.all():  # far rows, whose mean has rounded to their response, add nothing
        variance = np.where((variance == 0) & (residual == 0) & (np.abs(slope) < 1e-8), 1, variance)
    if model.bounded:
        loss = np.where(model.valid(eta, mu), loss, np.inf)
    ratio = slope / variance
    weight = None if curvature is None else ratio * slope
    if weight is not None and curvature == "observed" and not model.canonical:
        change = link.bend(eta) / variance - ratio * ratio * family.variance_slope(mu)
        weight = weight - np.where(residual == 0, 0.0, residual * change)
    return loss, residual * ratio, weight


def _least_squares(model: GLM, y: Floats, eta: Floats, curvature: Curvature | None) -> _Values:
    residual = y - eta
    return 0.5 * residual * residual, residual, None if curvature is None else np.ones(len(y))


def _entropy(y: Floats) -> Floats:
    return -y * np.log(y + _TINY) - (1 - y) * np.log(1 - y + _TINY)


def _logistic(model: GLM, y: Floats, eta: Floats, curvature: Curvature | None) -> _Values:
    # All in terms of the smaller of the two probabilities, which never rounds to 0 or 1.
    odds = np.exp(-np.abs(eta))
    large = 1.0 / (1.0 + odds)
    small = odds * large
    miss = y - (eta > 0)
    loss = np.log1p(odds)
    loss -= miss * eta
    if not model.binary:
        loss -= _entropy(y)
    miss -= np.copysign(small, 0.0 - eta)
    return loss, miss, None if curvature is None else small * large


def _total_softplus(eta: Floats, weights: Floats | None) -> Floats:
    """Add up log(1 + exp(eta)) over the rows, and overwrite `eta`."""
    if eta.max() * _FACTORS > 700:  # The products would overflow.
        return weighted_sum(np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))), weights)
    np.exp(eta, out=eta)
    eta += 1
    if weights is not None:
        return np.log(eta, out=eta) @ weights
    whole = eta.shape[1] // _FACTORS * _FACTORS
    products = eta[:, :whole].reshape(len(eta), _FACTORS, -1).prod(1)
    return np.log(products).sum(1) + np.log(eta[:, whole:].prod(1))


def _binomial_tails(model: GLM, y: Floats, eta: Floats, curvature: Curvature | None) -> _Values:
    link = model.link
    assert isinstance(link, Cumulative)
    (log_hit, log_miss), log_slope = link.log_tails(eta), link.log_slope(eta)
    up, down, misses = np.exp(log_slope - log_hit), np.exp(log_slope - log_miss), 1 - y
    loss = -(y * log_hit + misses * log_miss)
    if not model.binary:
        loss -= _entropy(y)
    weight = up * down if curvature == "expected" else None
    if curvature == "observed":
        bend = link.relative_bend(eta)
        weight = y * up * (up - bend) + misses * down * (down + bend)
    return loss, y * up - misses * down, weight


def _log_poisson(model: GLM, y: Floats, eta: Floats, curvature: Curvature | None) -> _Values:
    mu = np.exp(eta)
    score = y - mu
    loss = np.log(y + _TINY)
    loss -= eta
    loss *= y
    loss -= score
    return loss, score, None if curvature is None else mu


def _log_gamma(model: GLM, y: Floats, eta: Floats, curvature: Curvature | None) -> _Values:
    ratio = y * np.exp(-eta)
    score = ratio - 1
    weight = np.ones(len(y)) if curvature == "expected" else ratio
    return score - np.log(ratio), score, None if curvature is None else weight


def _log_tweedie(model: GLM, y: Floats, eta: Floats, curvature: Curvature | None) -> _Values:
    assert isinstance(model.family, PowerVariance)
    p = model.family.power
    expected = np.exp((2 - p) * eta)
    actual = y * np.exp(np.minimum((1 - p) * eta, 700))
    loss = np.exp((2 - p) * np.log(y + _TINY)) * (y > 0) / ((1 - p) * (2 - p))
    loss += expected / (2 - p) - actual / (1 - p)
    weight = (2 - p) * expected + (p - 1) * actual if curvature == "observed" else expected
    return loss, actual - expected, None if curvature is None else weight


def _built_in(family: Family, link: Link) -> bool:
    return type(family).__module__ == Family.__module__ and link == LINKS.get(link.name)


def _fastest(family: Family, link: Link) -> _Kernel:
    """A user's subclass may change any formula, so only linkfit's own classes are fused."""
    if not _built_in(family, link):
        return chain_rule
    if isinstance(family, QuasiBinomial) and isinstance(link, Cumulative):
        return _logistic if isinstance(link, Logit) else _binomial_tails
    if isinstance(family, PowerVariance) and isinstance(link, Identity) and family.power == 0:
        return _least_squares
    if isinstance(family, PowerVariance) and isinstance(link, Log):
        if 1.001 < family.power < 1.999:
            return _log_tweedie
        fused: dict[float, _Kernel] = {1: _log_poisson, 2: _log_gamma}
        return fused.get(family.power, chain_rule)
    return chain_rule


def _reach(family: Family, link: Link) -> tuple[bool, bool]:
    """Whether the link has a limit that a response can take, and whether it can leave the range."""
    with np.errstate(all="ignore"):
        limits = link.mean(np.array([-np.inf, np.inf]))
        probes = link.mean(np.array([-1e3, -30.0, -1.0, 1.0, 30.0, 1e3]))
    has_limits = (np.isfinite(limits) & family.support.contains(limits)).any()
    inside = (probes >= family.support.low) & (probes <= family.support.high)
    return bool(has_limits), link.positive or not inside.all()


_reach_of_built_in = lru_cache(maxsize=64)(_reach)  # a user's own may be unhashable, or change
