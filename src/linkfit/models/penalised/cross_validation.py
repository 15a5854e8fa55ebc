"""A path's held-out deviance, and whether its minimum can be trusted to choose a lambda."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError, counted, warn
from linkfit.models.penalised.folds import Folds, score_fold
from linkfit.models.penalised.model import Penalised
from linkfit.paths.path import is_small
from linkfit.threads import in_order

MOST_DECADES = 20  # So far past a grid's end suits a ridge on columns whose units differ by 1e8.
_NEGLIGIBLE = 0.1  # A fall of so many standard errors over a tenfold smaller lambda is no gain.
_NOISELESS = 1e-11  # a deviance that is this share of the first one is as good as zero


class Scores(NamedTuple):
    """The mean held-out deviance at each lambda, and its standard error over the folds."""

    mean: Floats
    se: Floats
    doubt: str | None = None  # why the minimum does not choose a lambda, and the remedy


class ValidationCurve:
    """The held-out deviance as R's cv.glmnet summarises it, at lambdas that may be added to.

    Use it within `numerics`.
    """

    def __init__(
        self, model: Penalised, folds: Folds, lambdas: Floats, advance: Callable[[float], None]
    ) -> None:
        self.model, self.folds, self.advance = model, folds, advance
        self.lambdas = self.mean = self.se = np.zeros(0)
        self.starts: list[Floats | None] = [None] * folds.size
        if skipped := self.extend(lambdas):
            warn(
                f"Cross-validation leaves out {counted(skipped, 'held-out row')} whose "
                "predictions diverge with an unpenalised column, whatever lambda is. Penalise "
                "that column too, or merge its rare levels."
            )

    def extend(self, lambdas: Floats) -> int:
        """Score smaller lambdas, and return the number of held-out rows that cannot be scored."""
        model, found = self.model, []
        threads = 1 if is_small(model.elastic) else model.inputs.threads
        tasks = zip(self.folds.each(), self.starts, strict=True)
        for score in in_order(lambda task: score_fold(model, lambdas, *task), tasks, threads):
            found.append(score)
            self.advance(len(lambdas))
        self.starts, scored = [fold.last for fold in found], [f for f in found if f.weight > 0]
        weights = np.array([fold.weight for fold in scored])
        means = np.array([fold.deviances / fold.weight for fold in scored])
        if len(scored) < 2 or not (len(self.mean) or np.isfinite(weights @ means).any()):
            raise ConvergenceError(
                "At every lambda, some fold has no optimum or predicts a held-out mean outside "
                "the family's range. Use larger lambdas, or the family's default link."
            )
        mean = np.average(means, 0, weights)
        se = np.sqrt(np.average((means - mean) ** 2, 0, weights) / (len(scored) - 1))
        self.lambdas = np.append(self.lambdas, lambdas)
        self.mean, self.se = np.append(self.mean, mean), np.append(self.se, se)
        return sum(fold.skipped for fold in found)

    @property
    def is_cut_short(self) -> bool:
        """Whether some fold has no held-out deviance at the last lambda."""
        return not np.isfinite(self.mean[-1])

    @property
    def least_gain(self) -> float:
        """The smallest fall in the mean that counts, usually the minimum's standard error.

        Separated classes and noiseless responses gain for ever, by more than their vanishing
        error. Under one unit of total deviance is no evidence about classes.
        """
        of_classes = self.model.coded.binary or self.model.elastic.predictors > 1
        floor = 1 / self.model.inputs.nobs if of_classes else _NOISELESS * self.mean[0]
        return float(max(self.se[self.mean.argmin()], floor))

    @property
    def is_falling(self) -> bool:
        """Whether a tenth of the last lambda would clearly beat the minimum, at the last slope."""
        finite = np.flatnonzero(np.isfinite(self.mean))
        larger = finite[self.lambdas[finite] > self.lambdas[finite[-1]]]
        if not len(larger):
            return self.is_cut_short
        before, last = larger[-1], finite[-1]
        decades = np.log10(self.lambdas[before] / self.lambdas[last])
        ahead = self.mean[last] - (self.mean[before] - self.mean[last]) / decades
        return bool(self.mean.min() - ahead > self.least_gain * _NEGLIGIBLE)

    def doubt_of_end(self) -> str | None:
        """Return why a curve that cannot be extended chooses no lambda, if it does not."""
        if not self.is_falling:
            return None
        cause = "the path can go no further. Look for outlying values, or give your own lambdas"
        if self.model.elastic.problem.likelihood.bounded:
            cause = (
                "beyond it some fit has no optimum or predicts a mean outside the family's range. "
                "Use a link that cannot leave the range, such as log for positive means or logit "
                "for probabilities"
            )
        last = self.lambdas[np.isfinite(self.mean)][-1]
        return f"The held-out deviance is still falling at lambda {last:.4g}, but {cause}."

    def doubt_from_beyond(self) -> str | None:
        """Extend a falling curve, and object if that clearly beats all of its lambdas so far."""
        last, to_beat = self.lambdas[-1], self.mean.min() - self.least_gain
        for _ in range(MOST_DECADES):
            if self.is_cut_short or not self.is_falling:
                break
            self.extend(self.lambdas[-1] * np.array([0.3, 0.1]))
            if self.mean.min() < to_beat:
                return (
                    f"The held-out deviance is still falling at the smallest lambda, {last:.4g}: "
                    f"at {self.lambdas[self.mean.argmin()]:.4g} it is lower by over a standard "
                    "error. Give smaller lambdas, or leave them to the default."
                )
        return None

    def scores(self, count: int, doubt: str | None) -> Scores:
        """Return the scores at the first `count` lambdas."""
        return Scores(self.mean[:count], self.se[:count], doubt)
