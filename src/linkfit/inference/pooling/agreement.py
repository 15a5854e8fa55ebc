"""Which fits can be pooled: those whose coefficients are finite and mean the same in each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from math import isclose
from typing import Any, NamedTuple

from msgspec import to_builtins

from linkfit.errors import DataError, listing
from linkfit.formula.smooths.smooth import Smooth
from linkfit.models.fitted import Fitted

_SAME_CALL = "Make the same call on each imputed data set."
_FIXED_VALUES = (
    "Give its numbers in the formula, as in ns(x, knots=c(40, 60), Boundary.knots=c(20, 80)), "
    "scale(x, center=50, scale=10), cut(x, c(0, 40, 100)) or poly(x, 2, raw=TRUE)."
)
_SAME_LEVELS = "Merge rare levels, so that each imputed data set has them all, in one order."


class _Trait(NamedTuple):
    """Something that all the fits must share."""

    what: str
    value: Any
    remedy: str = _SAME_CALL


def require_poolable(fits: Sequence[Fitted]) -> None:
    if len(fits) < 2:
        raise DataError(
            f"pool() needs a fit to each of at least two imputed data sets, and got {len(fits)}. "
            "Pass a list of them."
        )
    for k, fitted in enumerate(fits, 1):
        _require_errors(fitted, k)
    first = list(_traits(fits[0]))
    for k, fitted in enumerate(fits[1:], 2):
        for ours, theirs in zip(first, _traits(fitted), strict=True):
            if ours.what != theirs.what or not _same(ours.value, theirs.value):
                raise DataError(
                    f"Fits 1 and {k} differ in {ours.what}, so they cannot be pooled. {ours.remedy}"
                )


def _require_errors(fitted: Fitted, k: int) -> None:
    if fitted.posterior is not None:
        raise DataError(
            f"Fit {k} is Bayesian, and Rubin's rules are not for posteriors. Put the fits' draws "
            "together instead, with pandas.concat."
        )
    if fitted.shrinkage is not None:
        raise DataError(
            f"Fit {k} is penalised, so it has no standard errors to pool. Fit without a penalty."
        )
    if len(columns := fitted.diverging):
        raise DataError(
            f"Fit {k} has separation, which leaves {listing(fitted.describe(columns))} with no "
            f"finite estimate to pool. {fitted.separation_remedy}"
        )


def _traits(fitted: Fitted) -> Iterator[_Trait]:
    """Yield causes before their consequences, so that the first difference is the telling one."""
    encoding, sandwich, model = fitted.encoding, fitted.sandwich, to_builtins(fitted.model.record())
    # Each fit estimates its own theta or power, and at a limit has the name of another family.
    if (ancillary := fitted.model.ancillary) is not None:
        model |= dict.fromkeys(model.keys() & {"family", "counts"}, ancillary.name)
    terms = [term.label for term in encoding.terms]
    offsets = [list(map(str, part.offsets)) for part in encoding.formula.parts]
    yield _Trait("their formula", [str(encoding.formula.left), terms, offsets])
    yield _Trait("the response's classes", fitted.response.classes, _SAME_LEVELS)
    yield _Trait("their model, family or link", model)
    yield _Trait("their method", [fitted.method, fitted.whitened])
    effects = [(own.name, own.columns, own.blocks) for own in encoding.groupings]
    yield _Trait("their random effects", effects)
    yield _Trait("their absorbed factors", frozenset(map(frozenset, encoding.formula.absorbed)))
    yield _Trait("reml=", fitted.random and fitted.random.reml)
    yield _Trait("quadrature=", fitted.random and fitted.random.points == 1)
    for keyword in ("offset", "exposure", "subset", "weights", "freq", "sampling_weights"):
        yield _Trait(f"{keyword}=", getattr(encoding, keyword))
    errors = sandwich and re.sub(r"\([\d,]+\)", "", sandwich.label)  # The counts may differ.
    yield _Trait("their kind of errors", errors, "Call robust() in the same way on each.")
    for scope in (encoding.formula.scope, *(e.learned.scope for e in encoding.all_encoders)):
        for call, state in sorted(scope.states.items()):
            what = f"the knots, breaks or scale that '{call}' learned from the rows"
            if not isinstance(state, Smooth):  # Its coefficients are not pooled.
                yield _Trait(what, astuple(state), _FIXED_VALUES)
    for encoder in encoding.encoders:
        for label, levels in encoder.levels.items():
            yield _Trait(f"the levels of '{label}'", tuple(map(repr, levels)), _SAME_LEVELS)
        yield _Trait("their contrasts", encoder.contrasts)
    yield _Trait("their coefficients' names", tuple(fitted.labels))
    remedy = "Remove the redundant term, or merge its levels."
    yield _Trait("which coefficients are aliased", fitted.estimate.aliased.tolist(), remedy)


def _same(a: Any, b: Any) -> bool:
    """Allow for rounding, since the rows of each data set may come in another order."""
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, float) and isinstance(b, float):
        return isclose(a, b, rel_tol=1e-12, abs_tol=1e-14)
    return bool(a == b)
