"""Findings about the levels of absorbed factors."""

from collections.abc import Iterator

import numpy as np

from linkfit.errors import listing
from linkfit.inference.diagnostics.event_findings import are_events, outcome_counts
from linkfit.models.fitted import Finding, Fitted

# In simulated logits of 400,000 rows, with slopes of 0.5 or 1 and common or rare events, a slope
# was too large by 100% at 2 trials a level, 30% at 5, 11-16% at 10, 7-10% at 15 and 3-5% at 30.
# It hardly mattered how the trials were shared among rows. So the bias is about 1.2 over the trials.
BIAS_AT_ONE_TRIAL = 1.2
LARGEST_BIAS = 0.1


def incidental_parameters(fitted: Fitted) -> Iterator[Finding]:
    """Find a binary model whose levels have too few trials each (Neyman and Scott 1948).

    Each level adds as much to the slopes' score, so the bias goes by the mean size of those that
    are not separated, and the biases of several factors add up.
    """
    factors, numbers = fitted.encoding.absorbed, fitted.statistics
    if factors is None or not (fitted.model.is_binomial and are_events(fitted)):
        return
    slopes, rows = np.isfinite(fitted.coef).sum(), numbers.nobs - numbers.separated_rows
    if not slopes or (seen := outcome_counts(fitted)) is None:
        return
    # One level's worth of bias is the intercept's, which any model has.
    levels, trials = rows - numbers.df_pearson - slopes, rows * seen.total / numbers.nobs
    if BIAS_AT_ONE_TRIAL * (levels - 1) > LARGEST_BIAS * trials:
        unit = "rows" if seen.total == numbers.nobs else "trials"
        yield Finding(
            "incidental_parameters",
            f"Small groups: the fit has only {trials / levels:.1f} {unit} for each level of "
            f"{listing(factors.names)} that it estimates. A binary model's coefficients are then "
            "too large, by about 10% at 12, 30% at 5 and 100% at 2, and more groups do not help.",
            "Make the factor a random effect (1 | g), with the groups' means of the predictors as "
            "terms, or use lm() for differences in probability.",
        )
