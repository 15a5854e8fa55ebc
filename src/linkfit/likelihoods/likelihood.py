"""The one question that solvers ask of the rows. A new model answers it and nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from linkfit.arrays import Floats, Mask

Curvature = Literal["observed", "expected"]
# The weighted mean over all rows of a function of the response, which may return several rows.
Average = Callable[[Callable[[Floats], Floats | Mask]], Floats]

# This step leaves an error of 1e-8, and is not drowned where a curvature is itself a difference.
_THIRD_STEP = 2e-4


@dataclass(slots=True)
class Derivatives:
    """Values per row, before weights. The caller may overwrite them."""

    loss: Floats  # not finite where a predictor is outside its range
    score: Sequence[Floats]  # minus the loss's derivative in each predictor
    curvature: dict[tuple[int, int], Floats]  # second derivatives (a <= b); absent pairs are zero

    def cleared(self, rows: Mask) -> "Derivatives":
        """With the given rows fitted perfectly."""
        for values in (self.loss, *self.score, *self.curvature.values()):
            np.copyto(values, 0.0, where=rows)
        return self


def outer_products(score: Sequence[Floats]) -> dict[tuple[int, int], Floats]:
    """A curvature that is never negative, and whose mean is the expected one."""
    return {(a, b): score[a] * score[b] for a in range(len(score)) for b in range(a, len(score))}


def weighted_sum(values: Floats, weights: Floats | None) -> Floats:
    """Add up the rows, which are on the last axis."""
    return values.sum(-1) if weights is None else values @ weights


def is_class(classes: int, y: Floats) -> Mask:
    """(class, row): whether a row's response is that class's number."""
    return y == np.arange(classes)[:, None]


class Margins(NamedTuple):
    """The combinations of predictors on which each row's loss depends.

    The loss falls for ever as an `open` margin grows, and has a minimum in any other. A margin
    that a row lacks has a form of zeros.
    """

    forms: Floats  # (margin, predictor, row)
    open: Mask  # (margin, row)


class Likelihood(ABC):
    """A loss in one or more linear predictors. `eta` has a row per predictor.

    A GLM's loss is half its deviance; any other model's is minus its log-likelihood.
    """

    information: Curvature = "observed"  # the curvature that gives standard errors
    canonical = False  # the two curvatures are the same
    quadratic = False  # and do not depend on the predictors
    concave = True  # the log-likelihood has one peak, so one start is enough
    is_mixture = False  # the second predictor's component can vanish, as `recoded` then shows
    is_deviance = True  # the loss is zero for a perfect fit
    has_dispersion = False  # the loss lacks a factor, which is estimated afterwards
    has_limits = True  # some response has an open margin, so estimates can diverge
    bounded = False  # some values of the predictors are out of range
    allows_float32 = False  # Most guard their logarithms with numbers that single precision lacks.
    has_exact_slopes = False  # `curvature_slopes` is a formula, and not a difference.

    @property
    def is_relative(self) -> bool:
        """Whether the predictor is positive and has units, so that only its ratios count."""
        return self.bounded and not self.has_limits

    @abstractmethod
    def derivatives(
        self, y: Floats, eta: Floats, curvature: Curvature | None, separated: Mask | None = None
    ) -> Derivatives:
        """`separated` (margin, row) marks the margins that are at infinity, whatever `eta` says.

        The expected curvature must be positive semidefinite: it is the one to step with where
        the observed one is not.
        """

    def total_losses(self, y: Floats, eta: Floats, weights: Floats | None) -> Floats:
        """Return the weighted sum of the rows' losses at each of many points.

        `eta` is (predictor, point, row), and may be overwritten. A subclass overrides this only to
        be faster.
        """
        found = self.derivatives(np.tile(y, eta.shape[1]), eta.reshape(len(eta), -1), None)
        return weighted_sum(found.loss.reshape(eta.shape[1:]), weights)

    @abstractmethod
    def margins(self, y: Floats) -> Margins: ...

    @abstractmethod
    def start(self, average: Average) -> Floats:
        """A valid value for each predictor, the same on all rows."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The prediction, (output, row): one output, or a probability per class."""

    @abstractmethod
    def mean_slopes(self, eta: Floats) -> Floats:
        """d mean / d eta, (output, predictor, row)."""

    def readouts(self, predictors: int) -> Floats:
        """The combinations of predictors, one per row, whose limits decide the prediction's."""
        return np.eye(predictors)

    def in_limit(self, eta: Floats, divergence: Floats) -> Floats:
        """Predictors to give `mean`, when each readout drifts by 0, an infinity or NaN."""
        return eta + divergence

    def scatter(self, predictors: int) -> Floats:
        """Where it is not concave: how far other starts should move each predictor's terms."""
        return np.where(np.arange(predictors) == 0, 0.7, 0.0)

    def unit(self, average: Average) -> float:
        """Return the unit of `scatter`. It is 1 unless the predictor has the response's units."""
        return 1.0

    def surrogates(self) -> list["Likelihood"]:
        """Where it is not concave: concave ones of the same predictors, whose optima are starts."""
        return []

    def recoded(self, y: Floats, eta: Floats) -> Floats:
        """Responses under which a divergence seen at `eta`, but not by the margins, is separation.

        A recoded row must have its former loss once it is marked as separated.
        """
        return y

    def without_moot(self, y: Floats, separated: Mask) -> Floats:
        """Return responses that lack the margins which a row's separated ones have made moot."""
        return y

    def pearson(self, y: Floats, eta: Floats) -> Floats | None:
        """Each row's squared Pearson residual, if the fit's dispersion is to be known."""
        return None

    def bias_adjustment(self, y: Floats, eta: Floats) -> Floats:
        """Return what Firth's method adds to a row's score, per unit variance of its predictor."""
        raise NotImplementedError

    def curvature_slopes(
        self,
        y: Floats,
        eta: Floats,
        pair: tuple[int, int],
        found: Derivatives,
        separated: Mask | None = None,
    ) -> Floats:
        """Differentiate one observed curvature in each predictor, giving (predictor, row).

        `found` has the derivatives at `eta`. Third derivatives are symmetric, so by default one
        central difference, in the pair's first predictor, gives them all.
        """
        a, b = pair
        step = np.zeros(eta.shape)
        step[a] = _THIRD_STEP * (np.abs(eta[a]) if self.bounded else 1.0)
        up, down = (self.derivatives(y, eta + s, "observed", separated) for s in (step, -step))
        out = np.zeros(eta.shape)
        for c in range(len(eta)):
            if (key := (min(b, c), max(b, c))) in up.curvature:
                out[c] = (up.curvature[key] - down.curvature[key]) / (2 * step[a])
        return out

    def edge_distance(self, y: Floats, eta: Floats) -> Floats:
        """For a bounded likelihood, how far each row is from an edge that attracts it."""
        return np.full(len(y), np.inf)


class DispersionModel(ABC):
    """A row's log density is its log normalizer, less the kernel's loss over the dispersion.

    The normalizer involves only the auxiliary parameters, which may be any real numbers: the log
    dispersion if the model is `dispersed`, then the `ancillary` parameter if there is one.
    """

    kernel: Likelihood  # An ancillary parameter is its second predictor.
    dispersed: bool
    ancillary: str | None = None

    @property
    def n_auxiliary(self) -> int:
        return self.dispersed + (self.ancillary is not None)

    @abstractmethod
    def conditional(self, auxiliary: Floats) -> Likelihood:
        """Return the likelihood of the mean's predictor alone, given the auxiliary parameters."""

    @abstractmethod
    def log_normalizer(self, y: Floats, weights: Floats, auxiliary: Floats) -> Floats:
        """Return each row's log normalizer. The `weights` are precisions, not frequencies."""

    def dispersion(self, auxiliary: Floats) -> Floats | float:
        """Return the dispersion of the auxiliary parameters on the last axis."""
        return np.exp(auxiliary[..., 0]) if self.dispersed else 1.0

    def named(self, auxiliary: Floats) -> dict[str, Floats]:
        """Return the auxiliary parameters on the last axis as users know them, by name."""
        return {"dispersion": np.exp(auxiliary[..., 0])} if self.dispersed else {}

    def spread(self, auxiliary: Floats) -> tuple[Floats, float]:
        """Return the scale parameter that takes a prior, by default the root of the dispersion.

        Also return the log Jacobian from the auxiliary parameters to it and to any other
        parameter, whose prior is then uniform.
        """
        return np.exp(auxiliary[:1] / 2), auxiliary[0] / 2
