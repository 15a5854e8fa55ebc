"""Findings about how often the outcomes happen."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.errors import counted, listing
from linkfit.inference.wald import ratio_name
from linkfit.inference.weights import copies, row_trials, row_weights
from linkfit.models.encoding import ModelTerm
from linkfit.models.fitted import Finding, Fitted, Training
from linkfit.solve.dataset import RowBlock

EVENTS_PER_SLOPE = 10
RARE = 0.1
OVERSTATED = 1.4  # an odds ratio of about 2, when half of the outcomes are events


class _Totals(NamedTuple):
    """How many there are of the rarest outcome, of the commonest, and in all."""

    rarest: float
    commonest: float
    total: float


def _totals(fitted: Fitted) -> _Totals | None:
    """Remembered, so that a saved fit has them. For counts the rarest is the sum of the counts."""
    keys = [f"{name}_outcomes" for name in _Totals._fields]
    if keys[0] not in fitted.known and fitted.training is not None:
        rows = fitted.training.problem.rows.bare()
        if fitted.has_classes:
            counts = rows.sum(partial(_by_class, len(fitted.response.classes), fitted.sampling))
        elif fitted.has_zero_part or fitted.is_binomial:
            counts = rows.sum(partial(_events_and_others, fitted.has_zero_part, fitted.sampling))
        elif fitted.glm is not None and fitted.glm.family.counts:
            counts = rows.sum(partial(_events_and_others, False, fitted.sampling))[:1]
        else:
            return None
        totals = counts.min(), counts.max(), counts.sum()
        fitted.known.update(zip(keys, map(float, totals), strict=True))
    return _Totals(*(fitted.known[key] for key in keys)) if keys[0] in fitted.known else None


def _sizes(sampling: bool, block: RowBlock) -> Floats:
    """Survey weights add no observations."""
    return copies(block) * row_trials(block) if sampling else row_weights(block)


def _by_class(classes: int, sampling: bool, block: RowBlock) -> Floats:
    return np.bincount(block.y.astype(np.intp), _sizes(sampling, block), classes).astype(float)


def _events_and_others(above_zero: bool, sampling: bool, block: RowBlock) -> Floats:
    sizes = _sizes(sampling, block)
    events = sizes @ (block.y > 0 if above_zero else block.y)
    return np.array([events, sizes.sum() - events])


def _are_events(fitted: Fitted) -> bool:
    """A quasibinomial response may be a share of anything."""
    return not fitted.estimates_dispersion or bool(fitted.response.classes)


def few_events(fitted: Fitted) -> Iterator[Finding]:
    """Peduzzi et al. (1996). Firth's method, a penalty and a prior are the remedies."""
    if fitted.method != "ml" or not _are_events(fitted) or (seen := _totals(fitted)) is None:
        return
    encoder, what = fitted.encoding.encoders[-1], "of the rarer outcome"
    columns = np.arange(encoder.intercept, len(encoder.names))
    events, remedy = seen.rarest, "Use fewer terms"
    if fitted.kind == "ordinal":
        events, what = seen.total - seen.commonest, "outside the commonest class"
        columns = columns - 1
    elif fitted.kind == "multinomial":
        what, remedy = "of the rarest class", "Merge rare classes, or use fewer terms"
    elif fitted.glm is None:
        what, remedy = "on the rarer side of zero", "Use fewer terms after the '|'"
        columns = columns + len(fitted.encoding.names(0))
    elif fitted.glm.family.name in ("binomial", "poisson"):
        remedy = "Use fewer terms, method='firth' or ridge="
    if fitted.glm is not None and fitted.glm.family.counts:
        what = "counted in all"
    slopes = len(np.setdiff1d(columns, fitted.estimate.aliased))
    if events < EVENTS_PER_SLOPE * slopes:
        yield Finding(
            "few_events",
            f"Few events: {events:,.0f} {what} for {counted(slopes, 'slope')}, or "
            f"{events / slopes:.1f} each. Below {EVENTS_PER_SLOPE}, estimates tend to be too large "
            "and Wald tests poor.",
            f"{remedy}; use table(ci='profile'), and measure the overfitting with validate().",
        )


def imbalance(fitted: Fitted) -> Iterator[Finding]:
    if not fitted.response.classes or fitted.sampling or (seen := _totals(fitted)) is None:
        return
    if 1 - RARE < (share := seen.commonest / seen.total) < 1:
        digits = max(int(-np.log10(1 - share)), 1)
        of_two = " or plot('pr'), and choose a cut-off with linkfit.metrics.best_threshold"
        yield Finding(
            "imbalance",
            f"Imbalance: always predicting the commonest outcome is right {share:.{digits}%} of "
            "the time, so accuracy misleads. The model itself is unharmed: do not resample.",
            f"Judge it with score(){'' if fitted.has_classes else of_two}.",
        )


def odds_not_risk(fitted: Fitted) -> Iterator[Finding]:
    """For clear differences between groups, which are what readers take for risk ratios."""
    if not fitted.is_binomial or ratio_name(fitted) != "odds ratio" or not _are_events(fitted):
        return
    assert fitted.training is not None
    risk = float(fitted.training.problem.rows.average(np.asarray)[0])
    # Odds ratio over risk ratio is the risk ratio of not having the event. Allow for chance.
    overstated = _risk_ratio(1 - risk, np.abs(fitted.coef) - fitted.se)
    clear = (np.abs(fitted.coef) > 2 * fitted.se) & (overstated > OVERSTATED)
    terms = [t for t in fitted.encoding.terms if clear[t.columns].any() and _is_groups(fitted, t)]
    if risk > RARE and terms and fitted.encoding.encoders[0].intercept:
        j = max((j for t in terms for j in t.columns[clear[t.columns]]), key=overstated.__getitem__)
        yield Finding(
            "odds_not_risk",
            f"The outcome is common ({risk:.0%}), so odds ratios are not risk ratios: "
            f"{listing([fitted.labels.names[j]])} has an odds ratio of "
            f"{np.exp(fitted.coef[j]):.3g}, but a risk ratio of roughly "
            f"{_risk_ratio(risk, fitted.coef)[j]:.2g}.",
            "Report risk ratios from effects(kind='ratio'), or risk differences from effects().",
        )


def _risk_ratio(risk: float, log_odds_ratio: Floats) -> Floats:
    """Of two groups whose log odds lie either side of the overall ones."""
    middle, half = special.logit(risk), log_odds_ratio / 2
    return special.expit(middle + half) / special.expit(middle - half)


def _is_groups(fitted: Fitted, term: ModelTerm) -> bool:
    """Whether a term is a factor with a base level, or a column of zeros and ones."""
    encoder, training = fitted.encoding.encoders[0], fitted.training
    if term.label in encoder.contrasts:
        return encoder.contrasts[term.label] == "treatment"
    if training is None or term.variables != (term.label,):
        return False
    return not training.fold(partial(_not_zero_or_one, term.label))


def _not_zero_or_one(name: str, piece: Training) -> int:
    values = piece.frame.numbers(name)
    return int(np.count_nonzero((values != 0) & (values != 1) & ~np.isnan(values)))
