"""Findings about the levels of absorbed factors."""

from collections.abc import Iterator

import numpy as np

from linkfit.errors import listing
from linkfit.inference.diagnostics.event_findings import are_events, outcome_counts
from linkfit.models.fitted import Finding, Fitted

# In simulated logits of 400,000 rows, with slopes of 0.5 or 1 and common or rare events, a slope
# was too large by 100% at 2 trials a level, 30% at 5, 11-16% at 10, 7-10% at 15 and 3-5% at 30,
# however the trials were shared among a level's rows. So below this many, the bias is over a tenth.
# A negative binomial's theta of 2 came out at 3.4 or more with 4 rows a level, and 2.2-3.2 with 20.
ENOUGH_PER_LEVEL = 12


def incidental_parameters(fitted: Fitted) -> Iterator[Finding]:
    """Find estimates that small groups bias, however many there are (Neyman and Scott 1948).

    Each level adds as much to the bias of the score, so what counts is the mean size of those that
    are not separated, and the biases of several factors add up.
    """
    factors, numbers, model = fitted.encoding.absorbed, fitted.statistics, fitted.model
    if factors is None or not (slopes := np.isfinite(fitted.coef).sum()):
        return
    rows = size = float(numbers.nobs - numbers.separated_rows)
    if model.is_binomial and are_events(fitted) and (seen := outcome_counts(fitted)):
        size *= seen.total / numbers.nobs
        harm = (
            "A binary model's coefficients are then too large, by about 10% at 12, 30% at 5 and "
            "100% at 2"
        )
        remedy = (
            "Make the factor a random effect (1 | g), with the groups' means of the predictors as "
            "terms, or use lm() for differences in probability."
        )
    elif model.estimates("theta") and fitted.sandwich is None:
        harm = "Theta is then too large, even infinite, and the standard errors too small"
        remedy = "Use family='poisson' with robust(cluster=), which small groups do not bias."
    else:
        return
    levels = rows - numbers.df_pearson - slopes
    if size < ENOUGH_PER_LEVEL * (levels - 1):  # Any model has an intercept.
        yield Finding(
            "incidental_parameters",
            f"Small groups: the fit has only {size / levels:.1f} "
            f"{'rows' if size == rows else 'trials'} for each level of {listing(factors.names)} "
            f"that it estimates. {harm}, and more groups do not help.",
            remedy,
        )
