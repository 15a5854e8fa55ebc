"""Linear combinations of coefficients: their estimates, and Wald tests of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError, listing, warn
from linkfit.inference import wald
from linkfit.inference.testing import expressions
from linkfit.models.fitted import Fitted
from linkfit.solve.covariance import Covariance
from linkfit.threads import numerics


def functionals_of(fitted: Fitted, columns: Ints) -> Floats:
    """Raw coefficients as combinations of the working ones, one per row."""
    centring = fitted.estimate.centring
    return centring.functional(1.0 * (columns[:, None] == np.arange(centring.width)))


def _evaluate(fitted: Fitted, found: expressions.Combinations) -> tuple[Floats, Floats]:
    """The combinations as functionals of working coefficients, and their values."""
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
        wald.require_ratios(fitted)
    found = expressions.parse(text, fitted.labels, equations=False)
    index = pd.Index(found.texts, dtype=object)
    with numerics():
        functionals, values = _evaluate(fitted, found)
        if fitted.posterior is not None:
            draws = fitted.posterior.draws @ functionals.T + found.constants
            return wald.posterior_table(draws, level, index, exp)
        se = wald.standard_errors(fitted, values, functionals)
    wald.warn_of_missed(fitted, values, se)
    return wald.wald_table(values, se, fitted.df, level, index, exp)


def test(fitted: Fitted, text: str | Sequence[str]) -> wald.Test:
    require_tests(fitted, "test()")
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
        statistic = wald.joint_statistic(fitted, values, functionals)
    if np.isnan(statistic):
        warn(f"The test is NaN: {wald.why_no_test(fitted, len(values))}.")
    return wald.joint_test(fitted, "Wald test", statistic, len(values))


def require_tests(fitted: Fitted, what: str) -> Covariance:
    """The covariance of a fit that has p-values."""
    if fitted.posterior is not None:
        raise DataError(
            f"{what} is not for a Bayesian fit, which has no tests. Use estimate() for a "
            "posterior interval, or the draws for a probability."
        )
    return fitted.need_covariance(what)


def require_likelihood(fitted: Fitted, what: str) -> None:
    """Refuse a fit for which a ratio of likelihoods is no test."""
    require_tests(fitted, what)
    if fitted.errors != "model":
        raise DataError(
            f"{what} trusts the likelihood, and this fit has robust errors ({fitted.errors}), from "
            "robust(), sampling weights or counts that are not whole. Use the Wald tests of "
            "table(), test() or drop1()."
        )
    if not has_likelihood(fitted):
        raise DataError(
            f"{what} needs a penalised likelihood, which Firth's method has only under the logit "
            "link, or the log link for counts. Use the Wald tests of table(), test() or drop1()."
        )


def has_likelihood(fitted: Fitted) -> bool:
    return fitted.errors == "model" and (fitted.method != "firth" or fitted.likelihood.canonical)
