"""Tests of whole terms: each against the others, or in the formula's order."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import linalg

from linkfit.arrays import Floats, Ints
from linkfit.errors import ConvergenceError, DataError, listing, warn
from linkfit.inference import criteria, refits
from linkfit.inference.smooth.tests import curve_test
from linkfit.inference.testing import negbin
from linkfit.inference.testing.hypotheses import MOST_JOINT, functionals_of, why_no_wald_test
from linkfit.inference.testing.sum_coding import SumCoding
from linkfit.models.encoding import ModelTerm
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.results import (
    Test,
    chi_square_of,
    chi_square_test,
    count_of,
    denominator_of,
)

_NONE = np.zeros(0, int)


def drop1(fitted: Fitted) -> pd.DataFrame:
    """Test each term that no interaction contains. An estimated theta is estimated anew."""
    terms = fitted.encoding.terms
    terms = [term for term, above in zip(terms, _containing(fitted), strict=True) if not len(above)]
    sets = [term.columns for term in terms]
    if _needs_refits(fitted):
        costs = _costs(fitted, fitted.rows_for("drop1()"), sets, fitted.model.estimates("theta"))
        tests = _of_costs(fitted, costs, sets)
    else:
        tests = [_given_others(fitted, term) for term in terms]
    table = _table(fitted, terms, tests)
    return table.assign(deviance=fitted.statistics.deviance + table["deviance"])


def anova(fitted: Fitted, kind: object = 1) -> pd.DataFrame:
    if isinstance(kind, bool) or not isinstance(kind, Integral) or int(kind) not in _TYPES:
        raise DataError(f"type={kind!r:.60} is not known. Choose from the numbers 1, 2 and 3.")
    return _table(fitted, fitted.encoding.terms, _TYPES[int(kind)](fitted))


def overall(fitted: Fitted, quiet: bool = False) -> Test:
    """Test that every slope of a linear model is zero."""
    first, name = fitted.encoding.encoders[0].intercept, "All slopes are zero"
    if fitted.edf_of(np.arange(int(first), len(fitted.coef))) == 0 and not quiet:
        raise DataError("f_test() tests the slopes, and the model has none. Add a term.")
    if fitted.absorbed is not None:
        name += ", given the absorbed factors"
    elif fitted.wald.has_likelihood:
        with numerics():
            fall = criteria.null_deviance(fitted) - fitted.statistics.deviance
        return _of_deviance(fitted, fitted.statistics.rank - first, fall, name)[0]
    test, _ = _wald(fitted, np.arange(int(first), len(fitted.coef)), name)
    if count_of(test) and np.isnan(test.statistic) and not quiet:
        warn(f"The test is NaN: {why_no_wald_test(fitted, int(count_of(test)))}.")
    return test


_Row = tuple[Test, float]  # A term has a test, and the deviance that it takes off.


def _sequential(fitted: Fitted) -> list[_Row]:
    """Test each term given those before it."""
    if fitted.smooths is not None:
        raise DataError(
            "anova() has no sequential tests with smooths, as each term's smoothness depends on "
            "all the others. Use anova(type=2) or drop1()."
        )
    sets = [term.columns for term in fitted.encoding.terms]
    if not _needs_refits(fitted):
        return _in_sequence(fitted, sets)
    tails = [np.concatenate(sets[k:]) for k in range(len(sets))]
    costs = _costs(fitted, fitted.rows_for("anova()"), tails)
    return _of_costs(fitted, -np.diff(costs, axis=0, append=0), sets)


def _hierarchical(fitted: Fitted) -> list[_Row]:
    """Test each term given all that do not contain it."""
    terms = fitted.encoding.terms
    pairs = list(zip((term.columns for term in terms), _containing(fitted), strict=True))
    if not _needs_refits(fitted):
        return [
            _in_sequence(fitted, [own, above], 1)[0] if len(above) else _given_others(fitted, term)
            for term, (own, above) in zip(terms, pairs, strict=True)
        ]
    sets = [columns for own, above in pairs for columns in (np.union1d(own, above), above)]
    costs = _costs(fitted, fitted.rows_for("anova()"), sets)
    return _of_costs(fitted, costs[::2] - costs[1::2], [own for own, _ in pairs])


def _marginal(fitted: Fitted) -> list[_Row]:
    """Test each term given all the others, as they would be under sum contrasts."""
    terms, coding = fitted.encoding.terms, SumCoding.of(fitted)
    recoded = [k for k, term in enumerate(terms) if coding.changes(term)]
    plain = sorted(set(range(len(terms))) - set(recoded))
    rows: dict[int, _Row] = {}
    if _needs_refits(fitted):
        training = fitted.rows_for("anova()")
        sets = [terms[k].columns for k in plain]
        rows |= zip(plain, _of_costs(fitted, _costs(fitted, training, sets), sets), strict=True)
        # Least squares needs no refit, even with aliased columns. A mixed model's are Wald's.
        if recoded and not _has_exact_wald(fitted) and fitted.random is None:
            sets = [terms[k].columns for k in recoded]
            costs = _costs(fitted, coding.refitted(training), sets)
            rows |= zip(recoded, _of_costs(fitted, costs, sets), strict=True)
    else:
        rows |= {k: _given_others(fitted, terms[k]) for k in plain}
    rows |= {k: _joint(fitted, coding.hypothesis(terms[k])) for k in recoded if k not in rows}
    if empty := [terms[k].label for k in recoded if not count_of(rows[k][0])]:
        warn(f"{listing(empty)} has no type 3 test, as an interaction has empty cells. Use type=2.")
    return [rows[k] for k in range(len(terms))]


_TYPES = {1: _sequential, 2: _hierarchical, 3: _marginal}


def _containing(fitted: Fitted) -> list[Ints]:
    """For each term, list the coefficients of the interactions that contain it. No smooth does."""
    holders, terms = defaultdict(list), fitted.encoding.terms
    for term in (term for term in terms if not fitted.curves_in(term)):
        for factor in term.factors:
            holders[term.part, factor].append(term)
    return [
        np.concatenate([_NONE, *(other.columns for other in near if term.factors < other.factors)])
        for term in terms
        for near in [holders[term.part, min(term.factors)]]
    ]


def _given_others(fitted: Fitted, term: ModelTerm) -> _Row:
    """Test a term given all the others, without a refit."""
    if curves := fitted.curves_in(term):
        return curve_test(fitted, curves), np.nan
    return _wald(fitted, term.columns)


def _needs_refits(fitted: Fitted) -> bool:
    """Say whether terms are tested by refitting without them, and not by Wald or Wood."""
    if fitted.smooths is not None:
        return False
    if fitted.random is not None:  # A linear mixed model has F tests.
        return not fitted.random.is_linear
    # An aliased column may take the place of a term that is left out.
    is_plain = not len(fitted.estimate.aliased) and len(fitted.coef) <= MOST_JOINT // 3
    return fitted.wald.has_likelihood and not (is_plain and _has_exact_wald(fitted))


def _has_exact_wald(fitted: Fitted) -> bool:
    """Say whether Wald's statistic is what a refit would give, as it is in least squares."""
    return fitted.likelihood.quadratic and fitted.statistics.dispersion > 0


def _costs(
    fitted: Fitted, training: Training, sets: Sequence[Ints], free_theta: bool = False
) -> Floats:
    """Return the coefficients and the deviance that leaving out each set costs, a row for each."""
    drop: Callable[[Training, Ints], refits.Cost]
    if fitted.random is not None:
        drop = refits.marginal_cost_without
    elif free_theta:
        drop = partial(negbin.cost_without, fitted)
    else:
        drop = partial(refits.cost_without, refits.least_loss(fitted, training))

    def attempt(columns: Ints) -> refits.Cost:
        try:
            return drop(training, columns) if len(columns) else refits.Cost(0, 0.0)
        except ConvergenceError:
            return refits.Cost(np.nan, np.nan)

    return np.reshape(refits.each("Refitting", attempt, sets, training.problem), (-1, 2))


def _of_costs(fitted: Fitted, costs: Floats, sets: Sequence[Ints]) -> list[_Row]:
    """Make likelihood-ratio tests of the costs of leaving out these sets of coefficients."""
    rows = [_of_deviance(fitted, df, deviance) for df, deviance in costs]
    if fitted.random is None:
        return rows
    finite = (columns[np.isfinite(fitted.coef[columns])] for columns in sets)
    with numerics():
        return [
            (fitted.wald.for_few_groups(test, functionals_of(fitted, columns)), deviance)
            for (test, deviance), columns in zip(rows, finite, strict=True)
        ]


def _of_deviance(fitted: Fitted, df: float, deviance: float, name: str = "") -> _Row:
    with numerics():
        statistic = np.divide(deviance, fitted.deviance_scale)
    return chi_square_test(name, statistic, df, fitted.wald.df), np.maximum(deviance, 0.0)


def _joint(fitted: Fitted, quantities: Quantities, name: str = "") -> _Row:
    """Make a Wald test, with the deviance that it stands for if the likelihood is trusted."""
    with numerics():
        test = fitted.wald.joint_test(name, quantities)
    if not fitted.wald.has_likelihood or fitted.random is not None:
        return test, np.nan
    return test, chi_square_of(test) * fitted.statistics.dispersion if count_of(test) else 0.0


def _untested(fitted: Fitted, count: int, name: str = "") -> _Row:
    return _of_deviance(fitted, count, np.nan, name)


def _wald(fitted: Fitted, columns: Ints, name: str = "") -> _Row:
    columns = np.setdiff1d(columns, fitted.estimate.aliased)
    if len(columns) > MOST_JOINT:
        return _untested(fitted, len(columns), name)
    return _joint(fitted, Quantities(fitted.coef[columns], functionals_of(fitted, columns)), name)


def _in_sequence(fitted: Fitted, sets: Sequence[Ints], first: int | None = None) -> list[_Row]:
    """Test the `first` sets of coefficients by Wald, each less its regression on the later ones."""
    bread = (
        fitted.covariance
        if fitted.sandwich is None
        else fitted.rows_for("anova()").solution.inverse
    )
    sets = [np.setdiff1d(columns, fitted.estimate.aliased) for columns in sets]
    order = np.concatenate([_NONE, *sets[::-1]])
    if len(order) > MOST_JOINT:
        raise DataError(
            f"anova() with robust errors takes up to {MOST_JOINT:,} coefficients at once, and this "
            f"needs {len(order):,}. Use drop1() or test()."
        )
    ends = np.cumsum([len(columns) for columns in sets[::-1]], dtype=int)[::-1]
    # From the last term back, nothing is finite once a coefficient has diverged.
    order = order[np.logical_and.accumulate(np.isfinite(fitted.coef[order]))]
    functionals = functionals_of(fitted, order)
    if len(order):
        with numerics():
            upper = np.linalg.qr(bread.root_of(functionals).T, mode="r")
            functionals = linalg.solve_triangular(upper, functionals, trans="T")
    rows = []
    for columns, end in zip(sets[:first], ends, strict=False):
        own = functionals[end - len(columns) : end]
        if end > len(order):
            rows.append(_untested(fitted, len(columns)))
        else:
            rows.append(_joint(fitted, Quantities(own @ fitted.estimate.coef, own)))
    return rows


def _table(fitted: Fitted, terms: Sequence[ModelTerm], rows: Sequence[_Row]) -> pd.DataFrame:
    cells = [(count_of(test), deviance, test.statistic, test.p) for test, deviance in rows]
    index = fitted.term_index(terms)
    table = pd.DataFrame(cells, index, ["df", "deviance", "statistic", "p"], float)
    if fitted.random is not None and any(isinstance(test.df, tuple) for test, _ in rows):
        table.insert(1, "df_resid", [denominator_of(test) for test, _ in rows])
    failed = table["statistic"].isna() & (table["df"] != 0)
    if failed.any() and fitted.statistics.dispersion > 0:
        why = "the model has no optimum without it. Try the family's default link"
        if not _needs_refits(fitted):
            why = why_no_wald_test(fitted, int(table["df"][failed].iloc[0]))
        names = [key if isinstance(key, str) else ": ".join(key) for key in index[failed]]
        warn(f"{listing(names)} has no test: {why}.")
    return table if fitted.smooths or table["df"].isna().any() else table.astype({"df": int})
