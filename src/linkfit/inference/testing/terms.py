"""Tests of whole terms: each against all the others, or in the formula's order."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from linkfit.arrays import Floats, Ints
from linkfit.errors import ConvergenceError, DataError, listing, warn
from linkfit.inference import criteria, refits, wald
from linkfit.inference.testing.hypotheses import functionals_of, has_likelihood, require_tests
from linkfit.models.encoding import ModelTerm
from linkfit.models.fitted import Fitted, Training
from linkfit.solve.covariance import Covariance
from linkfit.threads import numerics

MOST_JOINT = 3000  # coefficients in one Wald test


class Loss(NamedTuple):
    """What leaving some columns out costs: coefficients, and deviance."""

    df: float
    deviance: float


Dropper = Callable[[Training, Ints], Loss]


def drop1(fitted: Fitted, dropper: Dropper | None = None) -> pd.DataFrame:
    """`dropper` refits in another way than with everything else about the model as it is."""
    require_tests(fitted, "drop1()")
    terms = _droppable(fitted.encoding.terms)
    sets = [term.columns for term in terms]
    if _needs_refits(fitted):
        df, rise = _losses(fitted, "drop1()", sets, dropper)
        statistic = _scaled(fitted, rise)
    else:
        with numerics():
            df, statistic = np.reshape([_wald(fitted, columns) for columns in sets], (-1, 2)).T
        rise = _as_deviance(fitted, statistic)
    return _table(fitted, terms, df, fitted.numbers.deviance + rise, statistic)


def anova(fitted: Fitted) -> pd.DataFrame:
    covariance, terms = require_tests(fitted, "anova()"), fitted.encoding.terms
    sets = [term.columns for term in terms]
    if _needs_refits(fitted):
        tails = [np.concatenate(sets[k:]) for k in range(len(sets))]
        df, fall = -np.diff(_losses(fitted, "anova()", tails, None), append=0)
        return _table(fitted, terms, df, np.maximum(fall, 0), _scaled(fitted, fall))
    bread = covariance if _closed_form(fitted) else fitted.rows_for("anova()").solution.inverse
    with numerics():
        df, statistic = _in_sequence(fitted, bread, sets)
    return _table(fitted, terms, df, _as_deviance(fitted, statistic), statistic)


def overall(fitted: Fitted, quiet: bool = False) -> wald.Test:
    """The test that every slope of a linear model is zero."""
    require_tests(fitted, "f_test()")
    first = fitted.encoding.encoders[0].intercept
    with numerics():
        if has_likelihood(fitted):
            fall = np.array(criteria.null_deviance(fitted) - fitted.numbers.deviance)
            df, statistic = fitted.numbers.rank - first, float(_scaled(fitted, fall))
        else:
            df, statistic = _wald(fitted, np.arange(int(first), len(fitted.coef)))
            if df and np.isnan(statistic) and not quiet:
                warn(f"The test is NaN: {_why_no_wald_test(fitted, df)}.")
    return wald.joint_test(fitted, "All slopes are zero", statistic, df)


def _droppable(terms: Sequence[ModelTerm]) -> list[ModelTerm]:
    """Those that no interaction contains."""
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
    return has_likelihood(fitted) and not _closed_form(fitted)


def _closed_form(fitted: Fitted) -> bool:
    """Whether Wald's statistic is exactly what refitting would give."""
    plain = not len(fitted.estimate.aliased) and len(fitted.coef) <= MOST_JOINT // 3
    least_squares = fitted.likelihood.quadratic and fitted.numbers.dispersion > 0
    return plain and least_squares and has_likelihood(fitted)


def _scaled(fitted: Fitted, deviance: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return deviance / fitted.numbers.dispersion


def _as_deviance(fitted: Fitted, statistic: Floats) -> Floats:
    return statistic * (fitted.numbers.dispersion if has_likelihood(fitted) else np.nan)


def _losses(fitted: Fitted, what: str, sets: Sequence[Ints], dropper: Dropper | None) -> Floats:
    training = fitted.rows_for(what)
    drop = dropper or partial(dropped, refits.least_loss(fitted, training))

    def attempt(columns: Ints) -> Loss:
        try:
            return drop(training, columns)
        except ConvergenceError:
            return Loss(np.nan, np.nan)

    return np.reshape(refits.each("Refitting", attempt, sets, training.problem), (-1, 2)).T


def dropped(least: float, training: Training, columns: Ints) -> Loss:
    """The cost of leaving columns out of a model whose own loss is `least`."""
    found = refits.without(training, columns)
    return Loss(training.solution.rank - found.rank, 2 * max(found.loss - least, 0.0))


def _estimated(fitted: Fitted, columns: Ints) -> Ints:
    return columns[~np.isin(columns, fitted.estimate.aliased)]


def _why_no_wald_test(fitted: Fitted, count: int) -> str:
    if count > MOST_JOINT:
        return f"a Wald test takes at most {MOST_JOINT:,} coefficients. Use test() for some"
    if fitted.estimate.separation is not None:
        return "a Wald test needs finite coefficients. Use test() for some, or merge rare levels"
    return wald.why_no_test(fitted, count)


def _wald(fitted: Fitted, columns: Ints) -> tuple[int, float]:
    columns = _estimated(fitted, columns)
    if len(columns) > MOST_JOINT:
        return len(columns), np.nan
    functionals = functionals_of(fitted, columns)
    return len(columns), wald.joint_statistic(fitted, fitted.coef[columns], functionals)


def _in_sequence(fitted: Fitted, bread: Covariance, sets: Sequence[Ints]) -> Floats:
    """Wald tests of each term's coefficients, less their regression on the later terms'."""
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
        statistic = wald.joint_statistic(fitted, own @ fitted.estimate.coef, own)
        found.append((len(columns), statistic if at <= len(order) else np.nan))
    return np.reshape(found[::-1], (-1, 2)).T


def _table(
    fitted: Fitted, terms: Sequence[ModelTerm], df: Floats, deviance: Floats, statistic: Floats
) -> pd.DataFrame:
    index, counts = fitted.term_index(terms), np.nan_to_num(df).astype(int)
    pairs = zip(statistic, counts, strict=True)
    tests = [wald.joint_test(fitted, "", value, count) for value, count in pairs]
    if (failed := np.isnan(statistic) & (df != 0)).any() and fitted.numbers.dispersion > 0:
        why = "the model has no optimum without it. Try the family's default link"
        if not has_likelihood(fitted):
            why = _why_no_wald_test(fitted, int(counts[failed][0]))
        names = [key if isinstance(key, str) else ": ".join(key) for key in index[failed]]
        warn(f"{listing(names)} has no test: {why}.")
    columns = {"statistic": [test.statistic for test in tests], "p": [test.p for test in tests]}
    shown = df if np.isnan(df).any() else counts
    return pd.DataFrame({"df": shown, "deviance": deviance, **columns}, index)
