"""Linear combinations of coefficients: their estimates, and Wald tests of them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import permutations, product

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints
from linkfit.errors import DataError, listing, warn
from linkfit.inference.smooth.tests import curve_test
from linkfit.inference.testing import expressions
from linkfit.models.fitted import Fitted
from linkfit.models.smooth.curves import curves_named
from linkfit.models.types.base import Labels
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.results import Test, exponentiated

MOST_JOINT = 3000  # One Wald test takes at most this many coefficients.
_EQUALS_ZERO = re.compile(r"==?\s*0\s*$")


def functionals_of(fitted: Fitted, columns: Ints) -> Floats:
    """Express raw coefficients as combinations of the centred ones, one per row."""
    centring = fitted.estimate.centring
    out = np.zeros((len(columns), centring.width))
    out[np.arange(len(columns)), columns] = 1
    intercepts = np.isin(columns, centring.intercept_columns)  # Centring changes no other.
    out[intercepts] = centring.functional(out[intercepts])
    return out


def parsed(fitted: Fitted, text: str | Sequence[str], equations: bool) -> expressions.Combinations:
    """Read expressions in the coefficients that users see. Only equations may name whole terms."""
    terms = _terms(fitted) if equations else None
    if fitted.smooths is None:
        return expressions.parse(text, fitted.labels, equations=equations, terms=terms)
    shown, (names, groups) = fitted.shown, fitted.labels
    labels = Labels([names[j] for j in shown], groups and [groups[j] for j in shown])
    try:
        found = expressions.parse(text, labels, equations=equations, terms=terms)
    except DataError:
        written = "".join(str(text).split())
        calls = (curve.term.label.split(":")[0] for curve in fitted.curves)
        if not (named := [call for call in calls if "".join(call.split()) in written]):
            raise
        raise DataError(
            f"'{named[0]}' is a smooth, so it has no coefficients to name. One fit's test() takes "
            "it alone, and smooth() or contrasts() gives its values."
        ) from None
    weights = np.zeros((len(found.weights), len(names)))
    weights[:, shown] = found.weights
    return found._replace(weights=weights)


def evaluated(fitted: Fitted, found: expressions.Combinations) -> Quantities:
    """Return the combinations' values, with their functionals of the centred coefficients."""
    estimate = fitted.estimate
    weights = np.pad(found.weights, ((0, 0), (0, estimate.centring.width - len(fitted.coef))))
    functionals = estimate.centring.functional(weights)
    values = fitted.estimate.limits(functionals) + found.constants
    if estimate.aliasing is not None:
        # A name means what the table shows: the coefficient in the fit without aliased columns.
        named = weights[:, estimate.aliased].any(axis=1)
        values += np.where(named, estimate.aliasing.divergence(functionals), 0.0)
    return Quantities(values, functionals)


def estimate(fitted: Fitted, text: str | Sequence[str], level: float, exp: bool) -> pd.DataFrame:
    if exp:
        require_ratios(fitted)
    found = parsed(fitted, text, equations=False)
    index = pd.Index(found.texts, dtype=object)
    with numerics():
        values, functionals = evaluated(fitted, found)
        quantities = fitted.uncertainty.linear(values, functionals, found.constants)
        table = fitted.uncertainty.table(quantities, level, index)
    fitted.uncertainty.warn_of_missing_errors(values, table["se"].to_numpy())
    return exponentiated(table) if exp else table


def tested(fitted: Fitted, text: str | Sequence[str]) -> Quantities:
    """Evaluate hypotheses, which must be finite and independent."""
    found = parsed(fitted, text, equations=True)
    with numerics():
        values, functionals = evaluated(fitted, found)
        if len(unknown := np.flatnonzero(~np.isfinite(values))):
            raise DataError(
                f"{listing([found.texts[k] for k in unknown])} has no finite estimate, because a "
                "coefficient is aliased or diverges, so it has no Wald test. "
                f"Use {_other_tests(fitted)}."
            )
        named = found.weights[:, found.weights.any(axis=0)]
        named = named / np.abs(named).max(axis=0)
        if np.linalg.matrix_rank(named / np.abs(named).max(axis=1)[:, None]) < len(named):
            raise DataError(
                "One of the hypotheses repeats or contradicts the others. Leave it out."
            )
    return Quantities(values, functionals)


def _other_tests(fitted: Fitted) -> str:
    """Name the ways that this fit has to test a coefficient with no finite estimate."""
    ways = ["drop1()"]
    if fitted.allows("ci='profile'"):
        ways.append("table(ci='profile')")
    if fitted.model.has_firth and fitted.has_only_ordinary_terms:
        ways.append("method='firth'")
    return " or ".join(ways)


def test(fitted: Fitted, text: str | Sequence[str]) -> Test:
    each = [text] if isinstance(text, str) or not np.iterable(text) else list(text)
    found = [curves_named(fitted.curves, _EQUALS_ZERO.sub("", str(one))) for one in each]
    if found and all(found):
        result = curve_test(fitted, list({c.label: c for own in found for c in own}.values()))
        if np.isnan(result.statistic):
            warn("The test is NaN: the smooth diverges, or other terms make all of it.")
        return result
    with numerics():
        return wald_test(fitted, tested(fitted, text))


def _terms(fitted: Fitted) -> dict[str, list[int]]:
    """List each ordinary term's estimated coefficients under its label: in all parts, and in each.

    They are numbered among those that users see.
    """
    found, parts = defaultdict[str, list[int]](list), fitted.model.parts
    aliased = set(fitted.estimate.aliased.tolist())
    states = [encoder.learned for encoder in fitted.encoding.encoders]
    # The label of C(race) is race, and either will do.
    calls = {s.terms.label(v): v.text for s in states for v in s.codings if not isinstance(v, str)}
    for term in (term for term in fitted.encoding.terms if not fitted.curves_in(term)):
        estimated = [j for j in term.columns.tolist() if j not in aliased]
        columns = np.searchsorted(fitted.shown, estimated).tolist()
        prefixes = [""] if len(parts) == 1 else ["", *(parts[term.part] + c for c in (":", ": "))]
        orders = list(permutations(term.factors)) if len(term.factors) <= 3 else [(term.label,)]
        texts = {":".join(own.get(f, f) for f in order) for order in orders for own in ({}, calls)}
        labels = texts | {text.replace(", ", ",") for text in texts}
        for prefix, label in product(prefixes, labels):
            found[prefix + label] += columns
    return found


def wald_test(fitted: Fitted, quantities: Quantities) -> Test:
    """Test that all the quantities are zero, and say why if that cannot be done."""
    test = fitted.wald.joint_test("Wald test", quantities)
    if np.isnan(test.statistic):
        finite = bool(np.isfinite(quantities.value).all())
        why = fitted.wald.why_no_test if finite else partial(why_no_wald_test, fitted)
        warn(f"The test is NaN: {why(len(quantities.value))}.")
    return test


def why_no_wald_test(fitted: Fitted, count: int) -> str:
    if count > MOST_JOINT:
        return f"a Wald test takes at most {MOST_JOINT:,} coefficients. Use test() for some"
    if fitted.estimate.separation is not None:
        return "a Wald test needs finite coefficients. Use test() for some, or merge rare levels"
    return fitted.wald.why_no_test(count)


def require_ratios(fitted: Fitted) -> None:
    if fitted.model.ratio is None and not (fitted.log_response and fitted.log_response.unit == 1):
        raise DataError(
            "exp=True needs a log, logit or cloglog link, or the response log(y): otherwise "
            "exp(coefficient) is no ratio. Use effects() for effects on the response's own scale."
        )
