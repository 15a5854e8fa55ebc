"""A fit's estimates and statistics."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, Self

import pandas as pd

from linkfit.inference import criteria
from linkfit.inference.testing import coefficients
from linkfit.models.fitted import Fitted

# What other libraries call things, and our name for each.
_OURS = {
    "params": "coef",
    "coef_": "coef",
    "coefficients": "coef",
    "intercept_": "coef['Intercept']",
    "bse": "se",
    "pvalues": "table()['p']",
    "tvalues": "table()['statistic']",
    "conf_int": "table()[['lower', 'upper']]",
    "confint": "table()[['lower', 'upper']]",
    "cov_params": "vcov",
    "fittedvalues": "predict()",
    "predict_proba": "predict()",
    "get_prediction": "interval()",
    "get_margeff": "effects()",
    "resid": "residuals()",
    "llf": "loglik",
    "rsquared": "r2",
    "rsquared_adj": "adj_r2",
    "prsquared": "pseudo_r2()",
}


class FitNumbers:
    _fitted: Fitted

    def __init__(self, fitted: Fitted) -> None:
        object.__setattr__(self, "_fitted", fitted)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A fit is immutable, so '{name}' cannot be set.")

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name: str) -> Any:
            ours = _OURS.get(name, name)
            if ours in ("r2", "adj_r2") and not hasattr(type(self), ours):
                raise AttributeError("Only an lm() fit has an R-squared. Use fit.pseudo_r2().")
            if ours != name:
                raise AttributeError(f"A fit has no '{name}'. Use fit.{ours}.")
            return object.__getattribute__(self, name)  # raises Python's own error

    def __reduce__(self) -> tuple[Any, ...]:
        from linkfit.api.methods.pickling import for_pickle

        return type(self), (for_pickle(self._fitted),)

    def __deepcopy__(self, memo: Any = None) -> Self:
        """A fit is immutable, and a copy made as a pickle is would lose columns."""
        return self

    __copy__ = __deepcopy__

    @property
    def formula(self) -> str:
        return self._fitted.encoding.formula.text

    @cached_property
    def _series(self) -> tuple[pd.Series, pd.Series]:
        fitted = self._fitted
        coef = pd.Series(fitted.coef, fitted.index, copy=False)
        return coef, pd.Series(fitted.se, fitted.index, copy=False)

    @property
    def coef(self) -> pd.Series:
        """The coefficients: NaN where aliased, infinite where separation sends them."""
        return self._series[0].copy()

    @property
    def se(self) -> pd.Series:
        """The coefficients' standard errors."""
        return self._series[1].copy()

    @property
    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance matrix."""
        return coefficients.vcov(self._fitted.require("vcov"))

    @property
    def nobs(self) -> int:
        """The rows of nonzero weight, each counted `freq` times."""
        return self._fitted.statistics.nobs

    @property
    def n_missing(self) -> int:
        """The rows left out for a missing value."""
        return self._fitted.statistics.n_missing

    @property
    def df_resid(self) -> int:
        return self._fitted.df_resid

    @property
    def deviance(self) -> float:
        """For a model that is not a GLM, minus twice the log-likelihood."""
        return self._fitted.statistics.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with only the offset and the intercept."""
        return criteria.null_deviance(self._fitted)

    @property
    def dispersion(self) -> float:
        """Pearson's estimate, or 1 where the family fixes it."""
        return self._fitted.statistics.dispersion

    @property
    def loglik(self) -> float:
        return criteria.loglik(self._fitted)

    @property
    def aic(self) -> float:
        return criteria.aic(self._fitted)

    @property
    def bic(self) -> float:
        return criteria.bic(self._fitted)

    @property
    def iterations(self) -> int:
        """The solver's passes over the rows."""
        return self._fitted.statistics.iterations

    @property
    def levels(self) -> dict[str, list[Any]]:
        """Each factor's levels."""
        encoders = self._fitted.encoding.encoders
        return {name: list(levels) for e in encoders for name, levels in e.levels.items()}

    @property
    def classes(self) -> list[Any]:
        """The response's classes, in the order of `predict`. Of two, the event is the second."""
        return list(self._fitted.response.classes)

    @property
    def theta(self) -> float | None:
        """A negative binomial's theta; None for any other family."""
        return self._ancillary("theta")

    @property
    def theta_se(self) -> float | None:
        ancillary = self._fitted.model.ancillary
        return ancillary.se if ancillary and ancillary.name == "theta" else None

    def _ancillary(self, name: str) -> float | None:
        fitted = self._fitted
        if (ancillary := fitted.model.ancillary) and ancillary.name == name:
            return ancillary.value
        return getattr(fitted.glm.family, name, None) if fitted.glm else None
