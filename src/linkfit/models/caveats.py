"""All that a fit warns of. `check()`, the summary and the report repeat these same findings."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.errors import counted, listing, warn
from linkfit.models.absorbed.levels import separated_levels
from linkfit.models.encoding import ModelTerm
from linkfit.models.fitted import Finding, Fitted
from linkfit.uncertainty.sandwich import MISSED_OF_COEFFICIENT


def warn_of(findings: Iterable[Finding]) -> None:
    for finding in findings:
        warn(f"{finding.message} {finding.remedy}")


def caveats(fitted: Fitted) -> Iterator[Finding]:
    """Yield the findings that are also warnings. They need no rows."""
    yield from fitted.warned
    factors: dict[str, Sequence[Any]] = {fitted.response.name: fitted.response.classes}
    for encoder in fitted.encoding.encoders:
        factors |= encoder.levels
    yield from similar_levels(factors)
    yield from _of_estimate(fitted)
    yield from sandwich_caveats(fitted)


def similar_levels(factors: Mapping[str, Sequence[Any]]) -> Iterator[Finding]:
    for name, levels in factors.items():
        if groups := _look_alikes([level for level in levels if isinstance(level, str)]):
            more = f", and {counted(len(groups) - 1, 'more such group')}" * (len(groups) > 1)
            yield Finding(
                "similar_levels",
                f"'{name}' has levels that differ only in case, spacing or character width: "
                f"{listing(groups[0])}{more}. Each is fitted as a level of its own.",
                "If they mean the same, give them one spelling and fit again.",
            )


def _look_alikes(levels: Sequence[str]) -> list[list[str]]:
    # One call on the joined text is far faster than one for each of thousands of levels.
    text = unicodedata.normalize("NFKC", "\0".join(levels)).casefold()
    keys = "".join(text.split()).split("\0")
    if len(keys) != len(levels) or len(set(keys)) == len(keys):
        return []
    groups = defaultdict(list)
    for key, level in zip(keys, levels, strict=True):
        groups[key].append(level)
    return [group for group in groups.values() if len(group) > 1]


def singular(fitted: Fitted) -> Iterator[Finding]:
    """Name the variances that are on the boundary. That is an answer, so the fit does not warn."""
    if (random := fitted.random) is None:
        return
    vanished, clauses = np.count_nonzero(random.factor, axis=0) == 0, []
    for grouping, own in zip(random.structure.groupings, random.structure.columns, strict=True):
        name, is_zero = grouping.name, random.deviations[own] == 0
        if zero := [column for column, none in zip(grouping.columns, is_zero, strict=True) if none]:
            clauses.append(f"the variance of {listing(zero)} between levels of '{name}' is zero")
        for block in grouping.blocks:
            if vanished[own][block].sum() > is_zero[block].sum():
                how = "a correlation of 1 or -1" if len(block) == 2 else "a singular covariance"
                columns = listing([grouping.columns[j] for j in block])
                clauses.append(f"the effects of {columns} by '{name}' have {how}")
    if clauses:
        yield Finding(
            "singular",
            f"Singular: {', and '.join(clauses)}. That is the exact optimum: the groups differ in "
            "no more ways than that, as far as these data can show.",
            "The other estimates hold. components(ci='profile') shows what else the data allow, "
            "and a simpler random term would fit as well."
            if fitted.allows("ci='profile'")
            else "The other estimates hold, and a simpler random term would fit as well.",
        )


def sandwich_caveats(fitted: Fitted) -> Iterator[Finding]:
    """Say why a finite coefficient has no robust standard error, or no test."""
    sandwich, centring = fitted.sandwich, fitted.estimate.centring
    if sandwich is None or fitted.df_dispersion <= 0:
        return
    unit = sandwich.unit
    if np.isnan(fitted.uncertainty.df):
        yield Finding(
            "no_design_df",
            f"The survey has too few sampling units ({unit}s) for the model's coefficients, so no "
            "degrees of freedom are left for tests and intervals.",
            "Use fewer terms, or give robust() a df= of the units less "
            f"{'one' if sandwich.strata == 1 else 'the strata'}.",
        )
    if not len(lost := np.flatnonzero(np.isnan(fitted.se) & np.isfinite(fitted.coef))):
        return
    variances = fitted.covariance.to_raw(centring).variances()[lost]
    decided = np.zeros(len(lost), bool)
    if sandwich.missed is not None:
        missed = sandwich.missed.to_raw(centring).variances()[lost]
        decided = missed > MISSED_OF_COEFFICIENT * np.abs(variances)
    negative = ~decided & (variances < (0 if sandwich.noise is None else -sandwich.noise[lost]))
    own = "The model's own errors are no substitute: they ignore the clustering."
    own = own if sandwich.clusters else "Or use the model's own errors."
    for columns, why, remedy in (
        (
            lost[decided],
            f"one {unit} decides it, and leaves no residual to show how it varies",
            f"The other errors hold. Merge rare levels, or find more such {unit}s. {own}",
        ),
        (
            lost[negative],
            "clustering several ways gives it a negative variance, as happens with few clusters",
            "Cluster one way instead.",
        ),
        (
            lost[~decided & ~negative],
            "the residuals that bear on it cancel, so its variance is only rounding",
            f"Leave out terms that fit each {unit} exactly. {own}",
        ),
    ):
        if len(columns):
            message = f"The robust standard error of {listing(fitted.describe(columns))} is NaN"
            yield Finding("no_robust_error", f"{message}: {why}.", remedy)


def _of_estimate(fitted: Fitted) -> Iterator[Finding]:
    """Find aliasing, separation, a theta or power at its limit, and a saturated model."""
    estimate, numbers, ancillary = fitted.estimate, fitted.statistics, fitted.model.ancillary
    aliased = estimate.aliased
    if len(aliased) and len(aliased := np.intersect1d(aliased, fitted.shown)):
        factors = fitted.encoding.absorbed
        others = "" if factors is None else f"the absorbed {listing(factors.names)} and any "
        yield Finding(
            "aliased",
            f"Aliased: {listing(fitted.describe(aliased))} can be made from {others}earlier "
            "columns, so the coefficient is NaN.",
            "The rest is the exact fit without it; remove the redundant term or merge its levels.",
        )
    if estimate.aliasing is not None and len(lines := np.setdiff1d(estimate.aliased, aliased)):
        in_doubt = lines[abs(estimate.aliasing.directions[lines]).sum(axis=1) > 0]
        if curves := fitted.describe(in_doubt):
            yield Finding(
                "aliased",
                f"Aliased: the straight part of {listing(curves)} can be made from other "
                "variables, so it is left out, and their terms stand for both.",
                "Remove the redundant term, or merge levels in which the variable is constant.",
            )
    if estimate.separation is not None:
        yield _separation(fitted)
    if ancillary and ancillary.name == "theta" and np.isinf(ancillary.value):
        beside = fitted.absorbed is not None
        yield Finding(
            "no_overdispersion",
            f"'{fitted.response.name}' varies no more than Poisson counts do"
            f"{', once each absorbed level is fitted' * beside}, so theta is inf and this is the "
            "Poisson fit.",
            f"Use family='poisson'{' with robust(cluster=), as small groups hide it' * beside}.",
        )
    if ancillary and ancillary.name == "power" and ancillary.value == 2:
        yield Finding(
            "power_at_limit",
            "The likelihood rises all the way to power 2, the largest that is searched, so this "
            "is the gamma fit.",
            "Use family='gamma', or compare it with 'inverse_gaussian'.",
        )
    if fitted.method == "ml" and fitted.df_dispersion <= 0:
        rows = numbers.nobs - numbers.separated_rows
        yield Finding(
            "saturated",
            f"The model has as many coefficients as rows ({rows:,}), so it fits exactly "
            "and has no standard errors.",
            "Use fewer terms, or a penalty (linkfit.path).",
        )


def limits_note(fitted: Fitted) -> str:
    """Give the cause and the remedy, to follow a sentence that says which results are limits."""
    names = fitted.describe(fitted.diverging)
    verb = "has" if len(names) == 1 else "have"
    cause = f"{listing(names)} {verb} no finite estimate, so take" if names else "Take"
    remedy = fitted.separation_remedy
    return f"{cause} a limit as the end of a range of likely values. {remedy}"


def _separation(fitted: Fitted) -> Finding:
    columns = fitted.diverging
    rows, ways = counted(fitted.statistics.separated_rows, "row"), _directions(fitted, columns)
    if fitted.model.has_no_inflation(fitted.labels, fitted.coef, columns):
        return Finding(
            "no_inflation",
            f"There is no zero inflation to estimate in {rows}: the count part explains the "
            f"zeros, so {ways}. The count part is the exact limit.",
            "Use glm(), or hurdle() if zeros are too few.",
        )
    if levels := _extreme_levels(fitted, columns):
        cause = f"{levels} ({rows})"
    elif fitted.glm is not None:
        cause = f"the predictors give away the response in {rows}"
    else:
        cause = f"the predictors rule out some outcomes in {rows}"
    return Finding(
        "separation",
        f"Separation: {cause}, so {ways}. The other estimates are exact at that limit.",
        fitted.separation_remedy,
    )


def _directions(fitted: Fitted, columns: Ints) -> str:
    """Say which way these coefficients diverge, and which levels and curves do."""
    of_curves, columns = np.setdiff1d(columns, fitted.shown), np.intersect1d(columns, fitted.shown)
    clauses = []
    for places, way in _ways(fitted.coef[columns]):
        names = fitted.describe(columns[places])
        clauses.append(f"{listing(names)} {way}")
    if (factors := fitted.encoding.absorbed) is not None:
        for name, own in separated_levels(factors, fitted.estimate).items():
            if own.count:
                some, verb = counted(own.count, "level"), "has" if own.count == 1 else "have"
                clauses.append(f"{some} of '{name}' ({own}) {verb} no finite effect")
    if curves := fitted.describe(of_curves):
        clauses.append(
            f"{listing(curves)} {'has' if len(curves) == 1 else 'have'} no finite values"
        )
    return ", and ".join(clauses) or "the fit is a limit"


def _ways(values: Floats) -> Iterator[tuple[Ints, str]]:
    """Yield the places of the values that diverge in each way, and that way with its verb."""
    for chosen, end in ((values == -np.inf, "-inf"), (values == np.inf, "+inf")):
        if len(places := np.flatnonzero(chosen)):
            yield places, f"{'goes' if len(places) == 1 else 'go'} to {end}"
    if len(places := np.flatnonzero(np.isnan(values))):
        yield places, "can go either way (NaN)"


def _extreme_levels(fitted: Fitted, columns: Ints) -> str:
    """Name the levels of a GLM that have no events or only events, where the signs prove it."""
    if (glm := fitted.glm) is None or glm.family.support.low < 0 or fitted.absorbed:
        return ""
    if fitted.model.is_binomial:
        with np.errstate(all="ignore"):
            falling = glm.link.slope(np.array([0.5]))[0] < 0
        words = {-np.inf: "no events", np.inf: "only events"}
        words = {-end: text for end, text in words.items()} if falling else words
    else:
        words = dict.fromkeys((-np.inf, np.inf), "no events" if glm.family.counts else "only zeros")
    grouped = defaultdict(list)
    for factor, level, end in _diverging_levels(fitted, columns):
        grouped[factor, words[end]].append(level)
    return ", and ".join(
        f"level {listing(levels)} of '{factor}' has {what}"
        if len(levels) == 1
        else f"levels {listing(levels)} of '{factor}' have {what}"
        for (factor, what), levels in grouped.items()
    )


def _diverging_levels(fitted: Fitted, columns: Ints) -> list[tuple[str, Any, float]]:
    """List each factor and level with the infinity that its rows go to, unless terms may cancel."""
    encoder, coef = fitted.encoding.encoders[0], fitted.coef
    terms = [term for term in fitted.encoding.terms if np.isin(term.columns, columns).any()]
    if not terms or any(encoder.contrasts.get(term.label) != "treatment" for term in terms):
        return []
    if encoder.intercept and columns[0] == 0:
        return _levels_beside_base(fitted, terms[0]) if len(terms) == 1 else []
    if len(terms) > 1 and not (coef[columns] == coef[columns[0]]).all():
        return []
    return [
        (term.label, level, coef[j])
        for term in terms
        for j, level in zip(term.columns[::-1], encoder.levels[term.label][::-1], strict=False)
        if np.isinf(coef[j])
    ][::-1]


def _levels_beside_base(fitted: Fitted, term: ModelTerm) -> list[tuple[str, Any, float]]:
    """Where the intercept diverges, a level goes the way of its coefficient and the intercept."""
    encoder, cone = fitted.encoding.encoders[0], fitted.estimate.separation
    assert cone is not None
    base, raw = encoder.base[term.label], fitted.estimate.centring.raw_functionals()
    others = [level for level in encoder.levels[term.label] if level != base]
    sums = raw[np.asarray(term.columns)] + raw[np.zeros(len(others), int)]
    ends = zip([base, *others], [fitted.coef[0], *cone.divergence(sums)], strict=True)
    return [(term.label, level, end) for level, end in ends if np.isinf(end)]
