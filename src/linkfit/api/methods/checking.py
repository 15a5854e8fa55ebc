"""A fit's diagnostics and scores."""

from typing import Any

import pandas as pd

from linkfit.api.methods.numbers import FitNumbers
from linkfit.choices import FitTestKind, ResidualKind
from linkfit.dask.rowwise import per_row, require_in_memory
from linkfit.inference.diagnostics import collinearity, goodness_of_fit, residuals
from linkfit.inference.diagnostics.findings import Findings, findings
from linkfit.inference.diagnostics.influence import influence
from linkfit.uncertainty.results import Test


class FitChecking(FitNumbers):
    def check(self) -> Findings:
        """What a statistician would point out: a list, each with `code`, `message` and `remedy`."""
        return findings(self._fitted.require("check()"))

    @per_row
    def residuals(
        self, kind: ResidualKind | None = None, seed: Any = None
    ) -> pd.Series | pd.DataFrame:
        """A residual per input row, NaN for the rows that were left out.

        `kind` is "response", "pearson", "deviance", "working", "studentized" or "quantile", which
        is random (see `seed`) for a discrete response. The default is R's: "response" for a linear
        model, "pearson" for a zero model, else "deviance". Where there are classes, "response"
        and "pearson" give a column per class.
        """
        fitted = self._fitted.require("residuals()")
        chosen = fitted.model.residual_kinds[0] if kind is None else kind
        residuals.require_kind(fitted, chosen)
        if chosen == "studentized":
            return influence(fitted)[chosen]
        return residuals.residuals(fitted, chosen, seed)

    @property
    @per_row
    def working_weights(self) -> pd.Series:
        """A GLM's weights in iteratively reweighted least squares, at the estimate."""
        return residuals.working_weights(self._fitted.require("working_weights"))

    @per_row
    def influence(self) -> pd.DataFrame:
        """Columns `leverage standardized studentized cooks`, with a row per input row."""
        return influence(self._fitted)

    def vif(self) -> pd.DataFrame:
        """By term: `gvif`, `df`, and `se_factor`, by which overlap widens its standard errors."""
        return collinearity.vif(self._fitted.require("vif()"))

    def pseudo_r2(self) -> goodness_of_fit.PseudoR2:
        """`mcfadden`, `cox_snell` and `nagelkerke`. A continuous response has only `cox_snell`."""
        return goodness_of_fit.pseudo_r2(self._fitted.require("pseudo_r2()"))

    def gof(self, kind: FitTestKind | None = None) -> Test:
        """A test of fit: "deviance", "pearson" or "hosmer_lemeshow".

        The default is the last where each row is one yes, no or class, and otherwise the first.
        """
        return goodness_of_fit.gof(self._fitted.require("gof()"), kind)

    def overdispersion(self) -> Test:
        """Cameron and Trivedi's one-sided test that counts vary more than Poisson ones do."""
        return goodness_of_fit.overdispersion(self._fitted.require("overdispersion()"))

    def score(
        self,
        data: Any = None,
        *,
        weights: Any = None,
        freq: Any = None,
        sampling_weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> pd.Series:
        """The family's usual scores on the complete rows of `data`, or on the training rows.

        Weights, offsets and exposures are read from the fit's own columns unless given here.
        """
        from linkfit.inference.diagnostics.scores import score

        require_in_memory(self._fitted, "score()", data)
        arrays = _keywords(weights, freq, sampling_weights, offset, exposure)
        return score(self._fitted.require("score()"), data, arrays)

    def actual_expected(
        self,
        data: Any = None,
        by: Any = None,
        *,
        weights: Any = None,
        freq: Any = None,
        sampling_weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> pd.DataFrame:
        """The totals of the response and of its predictions, and their `ratio`, by group.

        `by` is a column, a list of columns or an array, and need not be in the model. Numbers with
        more than 30 values are cut into ten bins. The keywords are as in `score`.
        """
        from linkfit.inference.diagnostics.scores import actual_expected

        require_in_memory(self._fitted, "actual_expected()", data)
        arrays = _keywords(weights, freq, sampling_weights, offset, exposure)
        return actual_expected(self._fitted.require("actual_expected()"), data, by, arrays)

    def validate(self, boot: int = 200, cluster: Any = None, seed: Any = None) -> pd.DataFrame:
        """The scores and calibration slope to expect on new rows, from `boot` bootstrap refits.

        Read the column `corrected`. With `cluster`, a column or an array, whole clusters are
        resampled. Resamples that separate or do not converge are counted, with a warning.
        """
        from linkfit.inference.diagnostics.validation import validate

        require_in_memory(self._fitted, "validate()")
        return validate(self._fitted.require("validate()"), boot, cluster, seed)


def _keywords(*values: Any) -> dict[str, Any]:
    names = ("weights", "freq", "sampling_weights", "offset", "exposure")
    return dict(zip(names, values, strict=True))
