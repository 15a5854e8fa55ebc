"""Linear combinations of coefficients: their estimates, and Wald tests of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError, listing, warn
from linkfit.inference.testing import expressions
from linkfit.models.fitted import Fitted
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.results import Test, exponentiated


def functionals_of(fitted: Fitted, columns: Ints) -> Floats:
    """Express raw coefficients as combinations of the centred ones, one per row."""
    centring = fitted.estimate.centring
    return centring.functional(1.0 * (columns[:, None] == np.arange(centring.width)))


def _evaluate(fitted: Fitted, found: expressions.Combinations) -> tuple[Floats, Floats]:
    """Return the combinations as functionals of the centred coefficients, and their values."""
    estimate = fitted.estimate
    weights = np.pad(found.weights, ((0, 0), (0, estimate.centring.width - len(fitted.coef))))
    functionals = estimate.centring.functional(weights)
    values = functionals @ estimate.coef + found.constants
    if estimate.separation is not None:
        values += estimate.separation.divergence(functionals)
    if estimate.aliasing is not None:
        # A name means what the table shows: the coefficient in the fit without aliased columns.
        named = weights[:, estimate.aliased].any(axis=1)
        values += np.where(named, estimate.aliasing.divergence(functionals), 0.0)
    return functionals, values


def estimate(fitted: Fitted, text: str | Sequence[str], level: float, exp: bool) -> pd.DataFrame:
    if exp:
        require_ratios(fitted)
    found = expressions.parse(text, fitted.labels, equations=False)
    index = pd.Index(found.texts, dtype=object)
    with numerics():
        functionals, values = _evaluate(fitted, found)
        quantities = fitted.uncertainty.linear(values, functionals, found.constants)
        table = fitted.uncertainty.table(quantities, level, index)
    fitted.uncertainty.warn_of_missing_errors(values, table["se"].to_numpy())
    return exponentiated(table) if exp else table


def test(fitted: Fitted, text: str | Sequence[str]) -> Test:
    found = expressions.parse(text, fitted.labels, equations=True)
    with numerics():
        functionals, values = _evaluate(fitted, found)
        if len(unknown := np.flatnonzero(~np.isfinite(values))):
            raise DataError(
                f"{listing([found.texts[k] for k in unknown])} has no finite estimate, because a "
                "coefficient is aliased or diverges, so it has no Wald test. Use drop1(), "
                "table(ci='profile') or method='firth'."
            )
        named = found.weights[:, found.weights.any(axis=0)]
        named = named / np.abs(named).max(axis=0)
        if np.linalg.matrix_rank(named / np.abs(named).max(axis=1)[:, None]) < len(named):
            raise DataError(
                "One of the hypotheses repeats or contradicts the others. Leave it out."
            )
        statistic = fitted.wald.joint_statistic(Quantities(values, functionals))
    if np.isnan(statistic):
        warn(f"The test is NaN: {fitted.wald.why_no_test(len(values))}.")
    return fitted.wald.joint_test("Wald test", statistic, len(values))


def require_ratios(fitted: Fitted) -> None:
    if fitted.model.ratio is None and not (fitted.log_response and fitted.log_response.unit == 1):
        raise DataError(
            "exp=True needs a log, logit or cloglog link, or the response log(y): otherwise "
            "exp(coefficient) is no ratio. Use effects() for effects on the response's own scale."
        )
