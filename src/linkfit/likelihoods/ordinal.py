"""Cumulative link models: g(P(y <= j)) = cut_j - x'b - z'b_j. The response is a class's number."""

from functools import partial

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.families.links import Cauchit, Cumulative
from linkfit.likelihoods.likelihood import (
    Average,
    Curvature,
    Derivatives,
    Likelihood,
    Margins,
    is_class,
)


class Ordinal(Likelihood):
    """Predictors: x'b; then z'b_j for each cut, if some terms are `nonparallel`; then the cuts.

    A row lies between two bounds, the readouts of the cuts above and below its class. Its
    margins are the upper bound and minus the lower one.
    """

    def __init__(self, classes: int, link: Cumulative, nonparallel: bool = False) -> None:
        self.classes, self.link, self.nonparallel = classes, link, nonparallel
        self.concave = not isinstance(link, Cauchit)
        self.cuts = cuts = classes - 1
        own = [-np.eye(cuts)] * nonparallel + [np.eye(cuts)]
        self._readouts = np.hstack([-np.ones((cuts, 1)), *own])
        # By class: how each predictor enters the upper bound, and the lower.
        self._upper = np.pad(self._readouts, ((0, 1), (0, 0))).T.copy()
        self._lower = np.pad(self._readouts, ((1, 0), (0, 0))).T.copy()
        touches = np.abs(self._upper) + np.abs(self._lower)
        self._pairs = np.argwhere(np.triu(touches @ touches.T)).tolist()

    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature | None, separated: Mask | None = None
    ) -> Derivatives:
        link, code = self.link, y.astype(np.intp)
        in_upper, in_lower = self._upper.take(code, axis=1), self._lower.take(code, axis=1)
        upper, lower = np.einsum("ki,ki->i", in_upper, eta), np.einsum("ki,ki->i", in_lower, eta)
        has_upper, has_lower = code < self.cuts, code > 0
        if separated is not None:
            has_upper, has_lower = has_upper & ~separated[0], has_lower & ~separated[1]
        (below_upper, above_upper), (below_lower, above_lower) = map(link.log_tails, (upper, lower))
        # F(u) - F(l) = F(u) S(l) - F(l) S(u), which cancels in neither tail.
        log_p = below_upper * has_upper + above_lower * has_lower
        log_p += np.log1p(
            -np.exp(np.minimum(below_lower + above_upper - log_p, 1)) * (has_upper & has_lower)
        )
        up = np.exp((link.log_slope(upper) - log_p) * has_upper) * has_upper
        down = np.exp((link.log_slope(lower) - log_p) * has_lower) * has_lower
        score = in_upper * up - in_lower * down
        weights = {}
        if curvature:
            weights = {(a, b): score[a] * score[b] for a, b in self._pairs}
        if curvature == "observed":
            bend_up = in_upper * (up * link.relative_bend(upper))
            bend_down = in_lower * (down * link.relative_bend(lower))
            for (a, b), weight in weights.items():
                weight += in_lower[a] * bend_down[b] - in_upper[a] * bend_up[b]
        return Derivatives(-log_p, list(score), weights)

    def margins(self, y: Floats) -> Margins:
        code = y.astype(np.intp)
        forms = np.array([self._upper.take(code, axis=1), -self._lower.take(code, axis=1)])
        return Margins(forms, np.array([code < self.cuts, code > 0]))

    def start(self, average: Average) -> Floats:
        shares = average(partial(is_class, self.classes)) + 1e-8
        cuts = self.link.link(np.cumsum(shares / shares.sum())[:-1])
        return np.concatenate([np.zeros(self._readouts.shape[1] - self.cuts), cuts])

    def bounds(self, eta: Floats) -> Floats:
        """g(P(y <= j)) for each cut."""
        bounds = eta[-self.cuts :] - eta[0]
        return bounds - eta[1 : 1 + self.cuts] if self.nonparallel else bounds

    def mean(self, eta: Floats) -> Floats:
        """NaN where per-cut slopes make the cuts cross, so that there is no distribution."""
        below, above = np.exp(self.link.log_tails(self.bounds(eta)))
        inner = below[1:] * above[:-1] - below[:-1] * above[1:]
        p = np.concatenate([below[:1], inner, above[-1:]])
        return np.where((p < 0).any(axis=0), np.nan, p)

    def mean_slopes(self, eta: Floats) -> Floats:
        bounds = self.bounds(eta)
        density = np.where(np.isinf(bounds), 0.0, self.link.slope(bounds))
        of_cumulative = density[:, None] * self._readouts[:, :, None]
        return np.diff(of_cumulative, axis=0, prepend=0, append=0)

    def readouts(self, predictors: int) -> Floats:
        return self._readouts

    def in_limit(self, eta: Floats, divergence: Floats) -> Floats:
        return np.concatenate([eta[: -self.cuts], eta[-self.cuts :] + divergence])
