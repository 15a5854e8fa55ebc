"""Beta regression (Ferrari and Cribari-Neto 2004), for a response strictly between 0 and 1."""

import numpy as np
from scipy import special

from linkfit.arrays import Floats, Mask
from linkfit.families.links import Cauchit, Cumulative
from linkfit.likelihoods.likelihood import Average, Curvature, Derivatives, Likelihood, Margins

_SHIFT = 6  # From here on, the asymptotic series of the trigamma function gives twelve digits.
_BERNOULLI = (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)


class Beta(Likelihood):
    """The predictors are the link of the mean and the log of the precision."""

    information = "expected"
    is_deviance = has_limits = False

    def __init__(self, link: Cumulative) -> None:
        self.link, self.concave = link, not isinstance(link, Cauchit)

    def shapes(self, eta: Floats) -> tuple[Floats, Floats]:
        """Return the distribution's two shapes. They add up to the precision."""
        below, above = self.link.log_tails(eta[0])
        return np.exp(below + eta[1]), np.exp(above + eta[1])

    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature | None, separated: Mask | None = None
    ) -> Derivatives:
        (a, b), log_y, log_rest = self.shapes(eta), np.log(y), np.log1p(-y)
        precision = a + b
        loss = special.betaln(a, b) - (a - 1) * log_y - (b - 1) * log_rest
        # The log-likelihood's slopes in the two shapes, and a shape's slope in the first predictor.
        shared = special.digamma(precision)
        in_a, in_b = log_y - special.digamma(a) + shared, log_rest - special.digamma(b) + shared
        slope = precision * self.link.slope(eta[0])
        score = [slope * (in_a - in_b), a * in_a + b * in_b]
        if curvature is None:
            return Derivatives(loss, score, {})
        of_a, of_b = _trigamma(a), _trigamma(b)
        weights = {
            (0, 0): slope**2 * (of_a + of_b),
            (0, 1): slope * (a * of_a - b * of_b),
            (1, 1): a**2 * of_a + b**2 * of_b - precision**2 * _trigamma(precision),
        }
        if curvature == "observed":
            weights[0, 0] -= score[0] * self.link.relative_bend(eta[0])
            weights[0, 1] -= score[0]
            weights[1, 1] -= score[1]
        return Derivatives(loss, score, weights)

    def margins(self, y: Floats) -> Margins:
        forms = np.broadcast_to(np.eye(2)[:, :, None], (2, 2, len(y)))
        return Margins(forms, np.zeros((2, len(y)), bool))

    def start(self, average: Average) -> Floats:
        mean, square = average(_first_two_powers)
        precision = mean * (1 - mean) / max(square - mean**2, 1e-16) - 1
        return np.append(self.link.link(np.array([mean])), np.log(max(precision, 0.1)))

    def mean(self, eta: Floats) -> Floats:
        return self.link.mean(eta[0])[None]

    def mean_slopes(self, eta: Floats) -> Floats:
        return np.array([[self.link.slope(eta[0]), np.zeros(eta.shape[1:])]])


def _first_two_powers(y: Floats) -> Floats:
    return np.array([y, y * y])


def _trigamma(x: Floats) -> Floats:
    """Compute it by recurrence and a series, which is ten times as fast as SciPy's zeta."""
    total = np.zeros(x.shape)
    for k in range(_SHIFT):
        total += 1 / (x + k) ** 2
    inverse = 1 / (x + _SHIFT)
    return total + inverse * (1 + inverse * (0.5 + inverse * np.polyval(_BERNOULLI, inverse**2)))
