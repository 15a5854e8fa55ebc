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


def evaluated(fitted: Fitted, found: expressions.Combinations) -> Quantities:
    """Return the combinations' values, with their functionals of the centred coefficients."""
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
    return Quantities(values, functionals)


def estimate(fitted: Fitted, text: str | Sequence[str], level: float, exp: bool) -> pd.DataFrame:
    if exp:
        require_ratios(fitted)
    found = expressions.parse(text, fitted.labels, equations=False)
    index = pd.Index(found.texts, dtype=object)
    with numerics():
        values, functionals = evaluated(fitted, found)
        quantities = fitted.uncertainty.linear(values, functionals, found.constants)
        table = fitted.uncertainty.table(quantities, level, index)
    fitted.uncertainty.warn_of_missing_errors(values, table["se"].to_numpy())
    return exponentiated(table) if exp else table


def tested(fitted: Fitted, text: str | Sequence[str]) -> Quantities:
    """Evaluate hypotheses, which must be finite and independent."""
    found = expressions.parse(text, fitted.labels, equations=True)
    with numerics():
        values, functionals = evaluated(fitted, found)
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
    return Quantities(values, functionals)


def test(fitted: Fitted, text: str | Sequence[str]) -> Test:
    found = tested(fitted, text)
    with numerics():
        statistic, count = fitted.wald.joint_statistic(found), len(found.value)
    if np.isnan(statistic):
        warn(f"The test is NaN: {fitted.wald.why_no_test(count)}.")
    return fitted.wald.joint_test("Wald test", statistic, count)


def require_ratios(fitted: Fitted) -> None:
    if fitted.model.ratio is None:
        raise DataError(
            "exp=True needs a log, logit or cloglog link: under any other, exp(coefficient) is "
            "no ratio. Use effects() for the effect on the response's own scale."
        )
