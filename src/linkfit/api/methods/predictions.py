"""A fit's predictions and effects."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from linkfit.api.methods.numbers import FitNumbers
from linkfit.arrays import Floats
from linkfit.choices import EffectKind, IntervalKind, MeansOver, Scale, Unseen
from linkfit.dask.rowwise import per_row
from linkfit.errors import DataError, require_choice
from linkfit.inference.effects.marginal import effects
from linkfit.inference.effects.means import means
from linkfit.inference.effects.reference_grid import ReferenceGrid
from linkfit.inference.predictions import intervals, outcomes
from linkfit.inference.predictions.predict import predict, targets


class FitPredictions(FitNumbers):
    @per_row
    def predict(
        self,
        data: Any = None,
        scale: Scale = "response",
        unseen: Unseen = "error",
        *,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        upto: int | None = None,
    ) -> Floats:
        """A prediction per row of `data`, or of the training data; a column per class, if any.

        `scale` is "response" or "link"; for zero models also "count" and "zero". For counts,
        "pmf" gives the probability of 0, 1, ... `upto`, by default as far as any is left; a
        binomial's are successes in `trials`. A level that the fit never saw is an error, unless
        `unseen` is "nan" or "base". `offset` and `exposure` replace the fit's own. For the rows of
        a Dask frame this, like every result per row, is a lazy Dask series or frame.
        """
        fitted = self._fitted.require("predict()")
        require_choice("scale", scale, ("response", "link", "pmf", *fitted.model.scales))
        rows = targets(fitted, data, unseen, {"offset": offset, "exposure": exposure})
        if scale == "pmf":
            outcomes.require_counts(fitted)
            rows = outcomes.with_sizes(fitted, rows, data is not None, None, trials)
            return outcomes.probabilities(fitted, rows, upto)
        if trials is not None or upto is not None:
            raise DataError("trials= and upto= go with scale='pmf'. Leave them out.")
        return predict(fitted, rows, scale)

    @per_row
    def interval(
        self,
        data: Any = None,
        kind: IntervalKind = "confidence",
        level: float = 0.95,
        *,
        unseen: Unseen = "error",
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
        trials: Any = None,
    ) -> pd.DataFrame:
        """Each row's `estimate`, `se`, `lower` and `upper`; under each, a column per class.

        `kind="confidence"` bounds the mean. `"prediction"` bounds a new response, which has the
        precision `weights` or, as a share of successes, `trials`; each is a name, a number or an
        array. The other keywords are `predict`'s.
        """
        require_choice("kind", kind, IntervalKind)
        fitted = self._fitted.require("interval()")
        rows = targets(fitted, data, unseen, {"offset": offset, "exposure": exposure})
        if kind == "prediction":
            fitted.require("kind='prediction'")
            rows = outcomes.with_sizes(fitted, rows, data is not None, weights, trials)
            return intervals.prediction(fitted, rows, level)
        if weights is not None or trials is not None:
            raise DataError("weights= and trials= go with kind='prediction'. Leave them out.")
        return intervals.confidence(fitted, rows, level)

    @per_row
    def simulate(
        self,
        n: int = 1,
        seed: Any = None,
        *,
        data: Any = None,
        unseen: Unseen = "error",
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
        trials: Any = None,
    ) -> pd.DataFrame:
        """New responses from the fitted model, a column per draw, for the training rows or `data`.

        A binary response is drawn as 0 or 1, and `cbind` as its successes. A Bayesian fit takes
        new parameters from its posterior for each column. The keywords are `interval`'s.
        """
        fitted = self._fitted.require("simulate()")
        rows = targets(fitted, data, unseen, {"offset": offset, "exposure": exposure})
        rows = outcomes.with_sizes(fitted, rows, data is not None, weights, trials)
        return outcomes.simulate(fitted, rows, n, seed)

    def effects(
        self,
        variables: str | Sequence[str] | None = None,
        kind: EffectKind = "difference",
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Average marginal effects on the response, through every term that uses a variable.

        A number's is its mean slope; a level's is the mean change from the base level.
        `kind="ratio"` divides mean responses instead, for one unit more of a number. `by` averages
        within groups of rows, and `at` first sets variables to a value, or to each in a list.
        """
        fitted = self._fitted.require("effects()")
        return effects(
            fitted, ReferenceGrid.of(fitted, "effects()"), variables, kind, by, at, level
        )

    def means(
        self,
        variable: str | Sequence[str],
        at: Mapping[str, Any] | None = None,
        over: MeansOver = "data",
        *,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The mean response at each level of a variable, or each combination of several.

        `over="data"` gives every training row that level and averages the predictions.
        `"balanced"` weighs the other factors' levels equally and holds numbers at their means,
        as R's emmeans does. `at` sets variables to a value, or to each in a list.
        """
        fitted = self._fitted.require("means()")
        return means(fitted, ReferenceGrid.of(fitted, "means()"), variable, at, over, level)
