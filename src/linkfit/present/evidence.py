"""How clearly the data show each term, so that a display with little room can choose among them."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.inference.term_levels import terms_of
from linkfit.inference.testing import coefficients
from linkfit.inference.testing.hypotheses import functionals_of
from linkfit.models.fitted import Fitted
from linkfit.present.smooths import TestedCurve, tested_curves
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.results import chi_square_of, chi_square_test
from linkfit.uncertainty.wald import Wald

K = TypeVar("K")
_MOST_JOINT = 500  # A wider term is tested on an evenly spaced choice of its coefficients.
_MOST_TESTS = 100


class Evidence(NamedTuple):
    p: float  # of a test that all the coefficients are zero; 1 where there is none
    z: float  # It orders terms whose p-values are equal, or too small to hold.
    is_whole: bool = False  # It is one test of every coefficient, so it can be quoted.

    @property
    def is_clear(self) -> bool:
        return self.p < 0.05


def absolute_z(fitted: Fitted) -> Floats:
    """Return each coefficient's absolute z statistic or, under a penalty, its absolute value."""
    with np.errstate(all="ignore"):
        size = np.abs(fitted.coef if fitted.shrinkage is not None else fitted.coef / fitted.se)
    return np.nan_to_num(size, nan=0, posinf=1e150)


def ranked(fitted: Fitted, sets: Mapping[K, Ints]) -> dict[K, Evidence]:
    """Test each set of coefficients as a whole, and put the clearest first."""
    curves = tested_curves(fitted)
    ordinary = {
        key: own[np.isin(own, fitted.shown)] if curves else own for key, own in sets.items()
    }
    found = _of_coefficients(fitted, ordinary)
    for key, own in sets.items():
        if tests := [_of_smooth(one) for one in curves if one.curve.columns[0] in own]:
            found[key] = _combined(tests + [found[key]] * bool(len(ordinary[key])))
    return dict(sorted(found.items(), key=lambda pair: (pair[1].p, -pair[1].z)))


def _of_smooth(own: TestedCurve) -> Evidence:
    """Take Wood's test, since Wald's would count degrees of freedom that the penalty has taken."""
    if not own.is_determined:
        return Evidence(1.0, 0.0)
    return Evidence(own.p, float(np.sqrt(own.statistic)), True)


def _combined(tests: list[Evidence]) -> Evidence:
    """Take the clearest of several tests, with Bonferroni's correction."""
    best = min(tests, key=lambda test: (test.p, -test.z))
    return Evidence(min(best.p * len(tests), 1.0), best.z, best.is_whole and len(tests) == 1)


def _of_coefficients(fitted: Fitted, sets: Mapping[K, Ints]) -> dict[K, Evidence]:
    sizes, firsts = absolute_z(fitted), _first_levels(fitted)
    sizes[list(firsts)] = 0
    df = np.full(len(sizes), fitted.uncertainty.df, float)
    if fitted.random is not None:  # Each coefficient may have degrees of freedom of its own.
        df[fitted.shown] = coefficients.table(fitted).get("df", df[fitted.shown])
    found = {key: _by_largest(fitted, sizes[own], df[own]) for key, own in sets.items()}
    if fitted.shrinkage is None:
        several = sorted((k for k in sets if len(sets[k]) > 1), key=lambda k: -len(sets[k]))
        with numerics():
            for key in several[:_MOST_TESTS]:
                found[key] = _joint(fitted, sets[key], firsts) or found[key]
    return found


def by_variable(fitted: Fitted) -> dict[str, Evidence]:
    """Rank the data's columns, each by all the terms that read it."""
    columns: dict[str, list[Ints]] = {}
    for term in fitted.encoding.terms:
        for name in term.variables:
            columns.setdefault(name, []).append(term.columns)
    sets, shared = {name: np.concatenate(own) for name, own in columns.items()}, set[str]()
    for own in tested_curves(fitted):
        # Curves that are not flat do not show that the levels of their `by` differ.
        for name in set(own.curve.term.variables).difference(own.subjects):
            sets[name] = np.setdiff1d(sets[name], own.curve.columns)
        shared.update(own.curve.term.variables if len(own.curve.term.variables) > 1 else ())
    return {
        name: found._replace(is_whole=False) if name in shared else found
        for name, found in ranked(fitted, sets).items()
    }


def clearest(fitted: Fitted, slopes: Ints, most: int) -> Ints:
    """Keep `most` slopes. Clear terms take turns, so that no wide factor crowds out the others."""
    if len(slopes) <= most:
        return slopes
    size, is_slope = absolute_z(fitted), np.isin(np.arange(len(fitted.coef)), slopes)
    terms = dict(enumerate(term.columns[is_slope[term.columns]] for term in fitted.encoding.terms))
    turn, rank, unclear = np.zeros((3, len(size)))
    for place, (k, evidence) in enumerate(ranked(fitted, terms).items()):
        own = terms[k][np.argsort(-size[terms[k]], kind="stable")]
        turn[own], rank[own], unclear[own] = np.arange(len(own)), place, not evidence.is_clear
    keys = np.array([rank, turn, unclear, turn >= most // 3, size == 0])
    return np.sort(slopes[np.lexsort(keys[:, slopes])[:most]])


def _by_largest(fitted: Fitted, sizes: Floats, df: Floats) -> Evidence:
    """Test by the largest z, with Bonferroni's correction."""
    z = float(sizes.max(initial=0))
    if fitted.shrinkage is not None or not z:
        return Evidence(1.0, z)
    p = float(np.fmin(chi_square_test("", z**2, 1, df[sizes.argmax()]).p * len(sizes), 1))
    return Evidence(p, z, len(sizes) == 1 and fitted.posterior is None and p < 1)


def _first_levels(fitted: Fitted) -> dict[int, int]:
    """Pair the columns that stand in for an intercept with their first, to test the differences."""
    found: dict[int, int] = {}
    for term, own, variables in terms_of(fitted.encoding):
        encoder = fitted.encoding.encoders[term.part]
        has_constant = encoder.intercept or fitted.absorbed is not None
        if not has_constant and all(encoder.has_every_level(variables)):
            for columns in term.columns.reshape(-1, len(own)).tolist():
                found |= dict.fromkeys(columns, columns[0])
    return {} if fitted.shrinkage is not None else found


def _joint(fitted: Fitted, columns: Ints, firsts: dict[int, int]) -> Evidence | None:
    estimated = np.setdiff1d(columns, np.array([*fitted.estimate.aliased, *firsts.values()], int))
    finite = estimated[np.isfinite(fitted.se[estimated])]
    tested = finite[:: max(-(-len(finite) // _MOST_JOINT), 1)]
    values, functionals = fitted.coef[tested], functionals_of(fitted, tested)
    if (paired := np.isin(tested, list(firsts))).any():
        bases = np.array([firsts[j] for j in tested[paired].tolist()])
        values[paired] -= fitted.coef[bases]
        functionals[paired] -= functionals_of(fitted, bases)
    # A posterior's terms are ranked as if it were normal.
    wald = fitted.wald if fitted.posterior is None else Wald(fitted.covariance)
    test, count = wald.joint_test("", Quantities(values, functionals)), len(tested)
    if not test.statistic > 0 or np.isnan(p := test.p):
        return None
    statistic = chi_square_of(test)
    # This root of the chi-square's deviance is about the z that has the same tail.
    z = np.sqrt(max(statistic - count - count * np.log(max(statistic / count, 1)), 0))
    return Evidence(p, float(z), count == len(estimated) and fitted.posterior is None)
