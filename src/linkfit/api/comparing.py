"""Several fits at once: tested against each other, ranked, or shown side by side."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from linkfit.api.fits import Fit
from linkfit.errors import DataError
from linkfit.inference.testing import comparison
from linkfit.models.fitted import Fitted
from linkfit.operations import Operation
from linkfit.present.side_by_side import SideBySide, side_by_side
from linkfit.uncertainty.results import Test


def compare(small: Fit, big: Fit) -> Test:
    """Test a model against a larger one that contains it, on the same rows.

    The test is the likelihood ratio's, or F where the dispersion is estimated. Poisson against
    negbin allows for theta being at the edge of its range. Firth fits are compared by the larger
    model's penalised likelihood. Nesting is checked on the rows, so loaded fits are refused.
    """
    return comparison.compare(_fitted(small, "small", "compare"), _fitted(big, "big", "compare"))


def rank(models: Mapping[str, Fit]) -> pd.DataFrame:
    """Models of the same rows and response, best AIC first. They need not be nested.

    The columns are df, loglik, aic, bic, delta_aic, delta_bic and Akaike's weight. A fit without
    a likelihood (quasi, sampling-weighted), or a penalised or Bayesian one, has NaN and goes last.
    """
    return comparison.rank(_by_name(models, "rank"))


def table(
    models: Mapping[str, Fit], *, exp: bool = False, level: float | None = None
) -> SideBySide:
    """Models side by side: `print` it, or call `to_html()` or `to_latex()`.

    Under each estimate stands its standard error or, with `level` or `exp=True`, its interval.
    """
    return side_by_side(_by_name(models, "table()"), exp, level)


def _fitted(fit: Any, name: str, operation: Operation) -> Fitted:
    if not isinstance(fit, Fit):
        raise DataError(
            f"'{name}' is a {type(fit).__name__}, not a fit. Give what a fitter such as "
            "linkfit.glm returns."
        )
    return fit._fitted.require(operation)


def _by_name(models: Any, operation: Operation) -> dict[str, Fitted]:
    if not isinstance(models, Mapping) or not models:
        raise DataError("Give one or more fits by name, such as {'small': a, 'full': b}.")
    return {name: _fitted(fit, name, operation) for name, fit in models.items()}
