"""Findings about how often the outcomes happen."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.errors import counted, listing
from linkfit.models.encoding import ModelTerm
from linkfit.models.fitted import Finding, Fitted
from linkfit.models.training import Training
from linkfit.models.types.base import ModelType, OutcomeCounts
from linkfit.solve.dataset import RowBlock
from linkfit.solve.weights import copies, row_trials, row_weights

EVENTS_PER_SLOPE = 10
RARE = 0.1
OVERSTATED = 1.4  # This is an odds ratio of about 2, when half of the outcomes are events.


def outcome_counts(fitted: Fitted) -> OutcomeCounts | None:
    """Count the model's discrete outcomes, if it has any. A saved fit remembers them."""
    model, training = fitted.model, fitted.training
    if fitted.deferred.outcomes is None and training and model.outcomes(np.zeros(0)) is not None:
        counts = training.problem.rows.bare().sum(partial(_counts, model, fitted.sampling))
        totals = counts.min(), counts.max(), counts.sum()
        fitted.deferred.outcomes = OutcomeCounts(*map(float, totals))
    return fitted.deferred.outcomes


def _counts(model: ModelType, sampling: bool, block: RowBlock) -> Floats:
    """Add up each outcome. Survey weights add no observations."""
    sizes = copies(block) * row_trials(block) if sampling else row_weights(block)
    return np.asarray(model.outcomes(block.y)) @ sizes


def are_events(fitted: Fitted) -> bool:
    """Say whether the response counts events. A quasibinomial one may be a share of anything."""
    return not fitted.model.estimates_dispersion or bool(fitted.response.classes)


def few_events(fitted: Fitted) -> Iterator[Finding]:
    """Count events per slope (Peduzzi et al. 1996), unless the estimate is already shrunken."""
    if fitted.method != "ml" or not are_events(fitted) or (seen := outcome_counts(fitted)) is None:
        return
    # The last part models the outcomes that were counted. A term counts once, in all classes.
    (events, what, remedy), encoding = fitted.model.events(seen), fitted.encoding
    part, slopes = len(encoding.encoders) - 1, 0.0
    shared = (term for term in encoding.terms if term.part == part)
    for term, own in zip(shared, encoding.encoders[part].terms, strict=True):
        slopes += fitted.edf_of(term.columns[: len(own.columns)])
    slopes = round(slopes)
    if fitted.smooths is not None:
        remedy = "Use fewer terms, or a lower k, and score() rows that the fit has not seen."
    elif fitted.has_only_ordinary_terms:
        profile = "use table(ci='profile'), and " * fitted.allows("ci='profile'")
        remedy += f"; {profile}measure the overfitting with validate()."
    else:
        profile = ", and table(ci='profile')" * fitted.allows("ci='profile'")
        remedy = f"Use fewer terms{profile}."
    if events < EVENTS_PER_SLOPE * slopes:
        yield Finding(
            "few_events",
            f"Few events: {events:,.0f} {what} for {counted(slopes, 'slope')}, or "
            f"{events / slopes:.1f} each. Below {EVENTS_PER_SLOPE}, estimates tend to be too large "
            "and Wald tests poor.",
            remedy,
        )


def imbalance(fitted: Fitted) -> Iterator[Finding]:
    if not fitted.response.classes or fitted.sampling or (seen := outcome_counts(fitted)) is None:
        return
    if 1 - RARE < (share := seen.commonest / seen.total) < 1:
        digits = max(int(-np.log10(1 - share)), 1)
        of_two = " or plot('pr'), and choose a cut-off with linkfit.metrics.best_threshold"
        yield Finding(
            "imbalance",
            f"Imbalance: always predicting the commonest outcome is right {share:.{digits}%} of "
            "the time, so accuracy misleads. The model itself is unharmed: do not resample.",
            f"Judge it with score(){'' if fitted.model.has_classes else of_two}.",
        )


def odds_not_risk(fitted: Fitted) -> Iterator[Finding]:
    """Find a clear odds ratio between groups, which readers would take for a risk ratio."""
    if not fitted.model.is_binomial or fitted.model.ratio != "odds ratio" or not are_events(fitted):
        return
    assert fitted.training is not None
    risk = float(fitted.training.problem.rows.average(np.asarray)[0])
    # Odds ratio over risk ratio is the risk ratio of not having the event. Allow for chance.
    overstated = _risk_ratio(1 - risk, np.abs(fitted.coef) - fitted.se)
    clear = (np.abs(fitted.coef) > 2 * fitted.se) & (overstated > OVERSTATED)
    terms = [t for t in fitted.encoding.terms if clear[t.columns].any() and _is_groups(fitted, t)]
    if risk > RARE and terms and fitted.has_intercept:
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
    """Return the risk ratio of two groups whose log odds lie either side of the overall ones."""
    middle, half = special.logit(risk), log_odds_ratio / 2
    return special.expit(middle + half) / special.expit(middle - half)


def _is_groups(fitted: Fitted, term: ModelTerm) -> bool:
    """Say whether a term is a factor with a base level, or a column of zeros and ones."""
    encoder, training = fitted.encoding.encoders[0], fitted.training
    if term.label in encoder.contrasts:
        return encoder.contrasts[term.label] == "treatment"
    if training is None or term.variables != (term.label,):
        return False
    return not training.fold(partial(_not_zero_or_one, term.label))


def _not_zero_or_one(name: str, piece: Training) -> int:
    values = piece.frame.numbers(name)
    return int(np.count_nonzero((values != 0) & (values != 1) & ~np.isnan(values)))
