"""Tests of whole terms: each against all the others, or in the formula's order."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg

from linkfit.arrays import Floats, Ints
from linkfit.errors import ConvergenceError, DataError, listing, warn
from linkfit.inference import criteria, refits
from linkfit.inference.testing import negbin
from linkfit.inference.testing.hypotheses import functionals_of
from linkfit.models.encoding import ModelTerm
from linkfit.models.fitted import Fitted
from linkfit.solve.covariance import Covariance
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.results import Test

MOST_JOINT = 3000  # One Wald test takes at most this many coefficients.


def drop1(fitted: Fitted) -> pd.DataFrame:
    """Test each term that no interaction contains. An estimated theta is estimated anew."""
    terms = _droppable(fitted.encoding.terms)
    sets = [term.columns for term in terms]
    if _needs_refits(fitted):
        df, rise = _losses(fitted, "drop1()", sets, fitted.model.estimates("theta"))
        statistic = _scaled(fitted, rise)
    else:
        with numerics():
            df, statistic = np.reshape([_wald(fitted, columns) for columns in sets], (-1, 2)).T
        rise = _as_deviance(fitted, statistic)
    return _table(fitted, terms, df, fitted.statistics.deviance + rise, statistic)


def anova(fitted: Fitted) -> pd.DataFrame:
    covariance, terms = fitted.covariance, fitted.encoding.terms
    sets = [term.columns for term in terms]
    if _needs_refits(fitted):
        tails = [np.concatenate(sets[k:]) for k in range(len(sets))]
        df, fall = -np.diff(_losses(fitted, "anova()", tails, free_theta=False), append=0)
        return _table(fitted, terms, df, np.maximum(fall, 0), _scaled(fitted, fall))
    bread = covariance if _closed_form(fitted) else fitted.rows_for("anova()").solution.inverse
    with numerics():
        df, statistic = _in_sequence(fitted, bread, sets)
    return _table(fitted, terms, df, _as_deviance(fitted, statistic), statistic)


def overall(fitted: Fitted, quiet: bool = False) -> Test:
    """Test that every slope of a linear model is zero."""
    first = fitted.encoding.encoders[0].intercept
    with numerics():
        if fitted.wald.has_likelihood:
            fall = np.array(criteria.null_deviance(fitted) - fitted.statistics.deviance)
            df, statistic = fitted.statistics.rank - first, float(_scaled(fitted, fall))
        else:
            df, statistic = _wald(fitted, np.arange(int(first), len(fitted.coef)))
            if df and np.isnan(statistic) and not quiet:
                warn(f"The test is NaN: {_why_no_wald_test(fitted, df)}.")
    return fitted.wald.joint_test("All slopes are zero", statistic, df)


def _droppable(terms: Sequence[ModelTerm]) -> list[ModelTerm]:
    """List the terms that no interaction contains."""
    holders = defaultdict(list)
    for term in terms:
        for factor in term.factors:
            holders[term.part, factor].append(term.factors)
    return [
        term
        for term in terms
        if not any(term.factors < other for other in holders[term.part, min(term.factors)])
    ]


def _needs_refits(fitted: Fitted) -> bool:
    return fitted.wald.has_likelihood and not _closed_form(fitted)


def _closed_form(fitted: Fitted) -> bool:
    """Say whether Wald's statistic is exactly what refitting would give."""
    plain = not len(fitted.estimate.aliased) and len(fitted.coef) <= MOST_JOINT // 3
    least_squares = fitted.likelihood.quadratic and fitted.statistics.dispersion > 0
    return plain and least_squares and fitted.wald.has_likelihood


def _scaled(fitted: Fitted, deviance: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return deviance / fitted.statistics.dispersion


def _as_deviance(fitted: Fitted, statistic: Floats) -> Floats:
    return statistic * (fitted.statistics.dispersion if fitted.wald.has_likelihood else np.nan)


def _losses(fitted: Fitted, what: str, sets: Sequence[Ints], free_theta: bool) -> Floats:
    training = fitted.rows_for(what)
    drop = partial(refits.cost_without, refits.least_loss(fitted, training))
    if free_theta:
        drop = partial(negbin.cost_without, fitted)

    def attempt(columns: Ints) -> refits.Cost:
        try:
            return drop(training, columns)
        except ConvergenceError:
            return refits.Cost(np.nan, np.nan)

    return np.reshape(refits.each("Refitting", attempt, sets, training.problem), (-1, 2)).T


def _estimated(fitted: Fitted, columns: Ints) -> Ints:
    return columns[~np.isin(columns, fitted.estimate.aliased)]


def _why_no_wald_test(fitted: Fitted, count: int) -> str:
    if count > MOST_JOINT:
        return f"a Wald test takes at most {MOST_JOINT:,} coefficients. Use test() for some"
    if fitted.estimate.separation is not None:
        return "a Wald test needs finite coefficients. Use test() for some, or merge rare levels"
    return fitted.wald.why_no_test(count)


def _wald(fitted: Fitted, columns: Ints) -> tuple[int, float]:
    columns = _estimated(fitted, columns)
    if len(columns) > MOST_JOINT:
        return len(columns), np.nan
    functionals = functionals_of(fitted, columns)
    return len(columns), fitted.wald.joint_statistic(Quantities(fitted.coef[columns], functionals))


def _in_sequence(fitted: Fitted, bread: Covariance, sets: Sequence[Ints]) -> Floats:
    """Test each term's coefficients by Wald, less their regression on those of later terms."""
    sets = [_estimated(fitted, columns) for columns in sets]
    order = np.concatenate([np.zeros(0, int), *sets[::-1]])
    if len(order) > MOST_JOINT:
        raise DataError(
            f"anova() with robust errors takes up to {MOST_JOINT:,} coefficients, and the model "
            f"has {len(order):,}. Use drop1() or test()."
        )
    # From the last term back, nothing is finite once a coefficient has diverged.
    order = order[np.logical_and.accumulate(np.isfinite(fitted.coef[order]))]
    functionals = functionals_of(fitted, order)
    if len(order):
        upper = np.linalg.qr(bread.root_of(functionals).T, mode="r")
        functionals = linalg.solve_triangular(upper, functionals, trans="T")
    found, at = [], 0
    for columns in sets[::-1]:
        own, at = functionals[at : at + len(columns)], at + len(columns)
        statistic = fitted.wald.joint_statistic(Quantities(own @ fitted.estimate.coef, own))
        found.append((len(columns), statistic if at <= len(order) else np.nan))
    return np.reshape(found[::-1], (-1, 2)).T


def _table(
    fitted: Fitted, terms: Sequence[ModelTerm], df: Floats, deviance: Floats, statistic: Floats
) -> pd.DataFrame:
    index, counts = fitted.term_index(terms), np.nan_to_num(df).astype(int)
    pairs = zip(statistic, counts, strict=True)
    tests = [fitted.wald.joint_test("", value, count) for value, count in pairs]
    if (failed := np.isnan(statistic) & (df != 0)).any() and fitted.statistics.dispersion > 0:
        why = "the model has no optimum without it. Try the family's default link"
        if not fitted.wald.has_likelihood:
            why = _why_no_wald_test(fitted, int(counts[failed][0]))
        names = [key if isinstance(key, str) else ": ".join(key) for key in index[failed]]
        warn(f"{listing(names)} has no test: {why}.")
    columns = {"statistic": [test.statistic for test in tests], "p": [test.p for test in tests]}
    shown = df if np.isnan(df).any() else counts
    return pd.DataFrame({"df": shown, "deviance": deviance, **columns}, index)
