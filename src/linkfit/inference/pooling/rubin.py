"""Rubin's rules: a variance is the mean of the fits' own, plus what lies between their estimates.

Each fit evaluates a combination of coefficients for itself, so its centring, its aliased columns
and its kind of errors all carry over.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.errors import warn
from linkfit.inference.testing import coefficients, hypotheses
from linkfit.models.fitted import Fitted
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.results import (
    Test,
    chi_square_of,
    chi_square_test,
    denominator_of,
    exponentiated,
    wald_table,
)
from linkfit.uncertainty.wald import quadratic_form


def table(fits: Sequence[Fitted], level: float, exp: bool) -> pd.DataFrame:
    rows = [(fitted.coef, fitted.se, _coefficient_df(fitted)) for fitted in fits]
    return _combined(fits[0], rows, level, exp, fits[0].index).take(fits[0].shown)


def estimate(
    fits: Sequence[Fitted], text: str | Sequence[str], level: float, exp: bool
) -> pd.DataFrame:
    found, rows = hypotheses.parsed(fits[0], text, equations=False), []
    with numerics():
        for fitted in fits:
            own = hypotheses.evaluated(fitted, found)
            rows.append((own.value, fitted.wald.standard_errors(own), _df(fitted, own.detail)))
    pooled = _combined(fits[0], rows, level, exp, pd.Index(found.texts, dtype=object))
    fits[0].uncertainty.warn_of_missing_errors(pooled["estimate"].values, pooled["se"].values)
    return pooled


def vcov(fits: Sequence[Fitted]) -> pd.DataFrame:
    within = sum(map(coefficients.vcov, fits[1:]), coefficients.vcov(fits[0])) / len(fits)
    deviations = _deviations(np.array([fitted.coef[fitted.shown] for fitted in fits]))
    return within + deviations.T @ deviations


def test(fits: Sequence[Fitted], text: str | Sequence[str]) -> Test:
    """Test hypotheses jointly by the D1 of Li, Raghunathan and Rubin (1991).

    A few imputations cannot estimate the matrix between them, so it is taken to be a multiple of
    the matrix within.
    """
    name, pairs = "Pooled Wald test", [(fit, hypotheses.tested(fit, text)) for fit in fits]
    values = np.array([own.value for _, own in pairs])
    m, count = values.shape
    with numerics():
        shrinks, dfs = np.transpose([_complete_data_test(*pair) for pair in pairs])
        if len(lost := np.flatnonzero(np.isnan(shrinks))):
            warn(f"The test is NaN: {fits[lost[0]].wald.why_no_test(count)}.")
            return chi_square_test(name, np.nan, count, dfs.min())
        within = sum(fitted.covariance.of(own.detail) for fitted, own in pairs) / m
        increase = sum(quadratic_form(row, within) for row in _deviations(values)) / count
        statistic = shrinks.min() * quadratic_form(values.mean(axis=0), within) / (1 + increase)
        df = float(_joint_df(increase, m, count, dfs.min()))
    return chi_square_test(name, statistic, count, df)


def _complete_data_test(fitted: Fitted, tested: Quantities) -> tuple[float, float]:
    """Return the factor on Wald's statistic in one fit's test, and its denominator's df.

    The factor is Hotelling's on few clusters, and the imputations add no clusters.
    """
    probe = tested._replace(value=fitted.wald.standard_errors(tested))  # These are never all zero.
    test, statistic = fitted.wald.joint_test("", probe), fitted.wald.joint_statistic(probe)
    df = denominator_of(test)
    return chi_square_of(test) / statistic, fitted.df_resid if np.isinf(df) else df


def _combined(
    first: Fitted,
    rows: Sequence[tuple[Floats, Floats, Floats]],
    level: float,
    exp: bool,
    index: pd.Index,
) -> pd.DataFrame:
    """Pool each fit's estimates, standard errors and degrees of freedom."""
    if exp:
        hypotheses.require_ratios(first)
    values, errors, own_df = np.swapaxes(rows, 0, 1)
    with numerics():
        between = np.square(_deviations(values)).sum(axis=0)
        total = np.square(errors).mean(axis=0) + between
        share = between / total
        df = _barnard_rubin(share, len(rows) - 1, own_df.min(axis=0))
    found = wald_table(values.mean(axis=0), np.sqrt(total), df, level, index)
    found = found.assign(df=df, fmi=share + (1 - share) * 2 / (df + 3))
    return exponentiated(found) if exp else found


def _deviations(values: Floats) -> Floats:
    """Return a root of (1 + 1/m) B, for the covariance B between the estimates of m fits."""
    m = len(values)
    return (values - values.mean(axis=0)) * np.sqrt((1 + 1 / m) / (m - 1))


def _df(fitted: Fitted, gradients: Floats) -> Floats:
    """Return the complete-data degrees of freedom, which are `df_resid` where a fit tests by z."""
    own = np.broadcast_to(fitted.uncertainty.df_of(gradients), len(gradients))
    return np.where(np.isinf(own), fitted.df_resid, own)


def _coefficient_df(fitted: Fitted) -> Floats:
    columns = np.arange(len(fitted.coef))
    first = hypotheses.functionals_of(fitted, columns[:1])
    if np.ndim(fitted.uncertainty.df_of(first)):
        return _df(fitted, hypotheses.functionals_of(fitted, columns))
    return _df(fitted, first).repeat(len(columns))  # A wide model's gradients would be too large.


def _barnard_rubin(share: Floats, between_df: float, df: Floats | float) -> Floats:
    """Apply Barnard and Rubin (1999), where imputation brings this `share` of the variance."""
    return 1 / (share**2 / between_df + (df + 3) / (df + 1) / df / (1 - share))


def _joint_df(increase: float, m: int, count: int, df: float) -> Floats:
    """Return the denominator's degrees of freedom of Reiter (2007), where his formula holds.

    Elsewhere they are Barnard and Rubin's for the mean share, so one hypothesis has its t test.
    """
    t, observed = count * (m - 1), df * (df + 1) / (df + 3)
    a = increase * t / max(t - 2, 1)
    c1, c2 = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if count == 1 or t <= 4 or not c2 > 0:
        return _barnard_rubin(np.divide(increase, 1 + increase), t, df)
    rest = c1 / (1 + a) ** 2 + 4 / (1 + a) + 4 / c1 + (8 * c1 / (1 + a) + 8 + 16 * c1 / c2) / c2
    return 4 + np.divide(c2, 1 + a**2 * rest / (t - 4))
