"""How much the groups of a mixed model differ, in sentences that name no group."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.inference.diagnostics.group_findings import similar_groups
from linkfit.inference.mixed.components import components
from linkfit.models.fitted import Finding, Fitted
from linkfit.present import random
from linkfit.present.plots.subject import Subject
from linkfit.present.random import RandomColumn
from linkfit.present.report import statements
from linkfit.present.report.readings import quantity_of
from linkfit.present.report.statements import Statement

MOST_TOLD = 8
# Half of all pairs of normal values lie more than so many standard deviations apart.
_MEDIAN_GAP = np.sqrt(2) * special.ndtri(0.75)


def told(subject: Subject) -> list[RandomColumn]:
    """Choose the effects to tell of. Of too many, intercepts come first."""
    columns = random.random_columns(subject.fitted)
    first = sorted(columns, key=lambda own: not own.is_intercept)[:MOST_TOLD]
    return sorted(first, key=lambda own: own.place)


def without_levels(fitted: Fitted, found: list[Finding]) -> list[Finding]:
    """Reword the findings that quote a grouping's levels, which are often people's names."""
    private = set(similar_groups(fitted))
    message = "Some groups' names differ only in case or spacing. Each is fitted as its own group."
    return list(dict.fromkeys(f._replace(message=message) if f in private else f for f in found))


def differences(subject: Subject) -> Iterator[Statement]:
    fitted = subject.fitted
    if fitted.random is None:
        return
    table, icc = components(fitted, 0.95, "wald"), random.plain_icc(fitted)
    for own in told(subject):
        values, name = table.loc[own.component].to_numpy(), own.grouping.name
        shown = random.levels_name(own.grouping, subject.names)
        levels = f"the {own.grouping.count:,} levels of {shown}"
        levels += _where(subject, own, values[0] > 0)
        if not values[0]:
            what = "" if own.is_intercept else f" in the effect of {subject.names(own.name)}"
            result = f"the data show no more difference{what} than chance would give"
            yield Statement(f"Among {levels}", result, "the variance is estimated at zero", False)
        elif own.is_intercept:
            yield _intercept(subject, own, levels, values)
            if name in icc:
                yield _share(subject, own, icc[name])
        else:
            what = f"the effect of {subject.names(own.name)}"
            yield _spread(levels, what, values, _about(subject, own) + _scale(subject))


def _scale(subject: Subject) -> str:
    """Warn of numbers that are not in the response's units."""
    is_own = subject.fitted.model.has_identity_link and not subject.log_response
    return "" if is_own else ", on the scale of the coefficients"


def _where(subject: Subject, own: RandomColumn, varies: bool) -> str:
    """Say which part an effect is in and, beside random slopes, where an intercept holds."""
    parts, encoders = subject.fitted.model.parts, own.grouping.encoders
    is_said = own.is_intercept and varies  # The sentence then names the part's own quantity.
    words = f", in the {parts[own.grouping.part]} part" if len(parts) > 1 and not is_said else ""
    if own.is_intercept and len(own.grouping.columns) > 1:
        slopes = [name for e in encoders for name in e.names[e.intercept :]]
        named = " and ".join(map(subject.names, slopes)) if len(slopes) < 3 else "the slopes' terms"
        words += f", where {named} {'is' if len(slopes) == 1 else 'are'} 0"
    return words


def _intercept(subject: Subject, own: RandomColumn, levels: str, values: Floats) -> Statement:
    span = random.span_of(subject.fitted, own.grouping)
    if span.ratio is None and not subject.log_response:
        what = "the intercept" if _scale(subject) else statements.mean_phrase(subject)
        return _spread(levels, what, values, _scale(subject))
    logs = _MEDIAN_GAP * (values if span.ratio else subject.differences(values))
    size, low, high = map(statements.times, logs.tolist())
    doubt = f"the median of all pairs; {_range(values, low, high)}"
    result = f"{quantity_of(subject, span)} {size} times as high in one as in the other"
    return Statement(f"In a typical pair of {levels}", result, doubt, False)


def _spread(levels: str, what: str, values: Floats, more: str) -> Statement:
    size, low, high = (statements.rounded(value, 3) for value in values.tolist())
    result = f"{what} varies with a standard deviation of {size}{more}"
    return Statement(f"Among {levels}", result, _range(values, low, high), False)


def _range(values: Floats, low: str, high: str) -> str:
    """Near a variance of zero, limits that are symmetric in its log run off to both ends."""
    return f"plausibly {low} to {high}" if values[2] < 10 * values[0] else "very uncertain"


def _about(subject: Subject, own: RandomColumn) -> str:
    """Quote the coefficient that a random slope varies about, if the model has it."""
    fitted = subject.fitted
    for j in random.span_of(fitted, own.grouping).places:
        if fitted.labels.names[j] == own.name and np.isfinite(value := float(fitted.coef[j])):
            sign = "−" if value < 0 else ""
            return f" about its coefficient of {sign}{statements.rounded(abs(value), 3)}"
    return ""


def _share(subject: Subject, own: RandomColumn, icc: float) -> Statement:
    left = " that the variables leave unexplained" if subject.fitted.encoding.terms else ""
    share = "under 1%" if icc < 0.01 else "over 99%" if icc > 0.99 else f"{icc:.0%}"
    return Statement(
        f"Of the variation{left}",
        f"{share} lies between levels of {random.levels_name(own.grouping, subject.names)}",
        f"the intraclass correlation{_scale(subject)}",
        False,
    )
