"""Findings about a fit's groupings, which are mostly those of random effects."""

from collections.abc import Iterator

import numpy as np

from linkfit.errors import listing
from linkfit.marginal.laplace import LaplacePoint
from linkfit.models.caveats import similar_levels
from linkfit.models.fitted import Finding, Fitted

LEAST_LEVELS = 5
LEAST_INFORMATION = 1.0  # Four even yes-or-no rows have this much, and so has one expected count.


def few_groups(fitted: Fitted) -> Iterator[Finding]:
    counts = {":".join(own.variables): own.count for own in fitted.encoding.groupings}
    if few := [f"'{name}' has {count}" for name, count in counts.items() if count < LEAST_LEVELS]:
        profile = ", or see components(ci='profile') for its range" * fitted.allows("ci='profile'")
        yield Finding(
            "few_groups",
            f"Few groups: {' and '.join(few)} levels. A variance between under {LEAST_LEVELS} is "
            "hardly known, and nor is any coefficient that compares those groups.",
            f"Make the grouping an ordinary factor{profile}.",
        )


def similar_groups(fitted: Fitted) -> Iterator[Finding]:
    """Find one group under two spellings. A variable that is also a term has been checked."""
    encoding = fitted.encoding
    terms = {name for encoder in encoding.encoders for name in encoder.levels}
    groupings = fitted.encoding.all_groupings
    pairs = (p for own in groupings for p in zip(own.variables, own.levels, strict=True))
    return similar_levels({name: levels for name, levels in pairs if name not in terms})


def poor_laplace(fitted: Fitted) -> Iterator[Finding]:
    """Find groupings whose typical level tells too little of its effect for that to be normal."""
    random, model, known = fitted.random, fitted.model, fitted.deferred
    is_curved = model.is_binomial or model.has_classes or (model.has_counts and model.has_log_link)
    if random is None or random.points != 1 or not is_curved:
        return
    if known.information is None and fitted.training is not None:
        known.information = dict(_typical_information(fitted))
    if thin := [name for name, own in (known.information or {}).items() if own < LEAST_INFORMATION]:
        exact = "Leave out quadrature=1"
        if random.structure.width > 1:
            exact = "Compare a fit with one random intercept alone"
        if fitted.smooths is not None:
            exact = "Compare a fit with one random intercept, and ns() in place of each smooth"
        yield Finding(
            "poor_laplace",
            f"Laplace's approximation is poor here: most levels of {listing(thin)} have very few "
            "rows or events. The variance between them can be off by a tenth or far more, and "
            "the coefficients with it.",
            f"{exact}, for an exact integral. That needs the rows in memory.",
        )


def _typical_information(fitted: Fitted) -> Iterator[tuple[str, float]]:
    """Yield the median information of a level about each random intercept that varies."""
    assert fitted.training and fitted.random
    structure = fitted.random.structure
    if fitted.training.mixed is None:  # A fit with smooths keeps it only in the effects' own units.
        inverse = np.asarray(np.linalg.pinv(fitted.random.factor), float)
        sums = structure.congruent(fitted.random.gram, inverse)
    else:
        final = fitted.training.mixed[1].optimum.final
        assert isinstance(final, LaplacePoint)
        sums = final.sums.gram
    blocks = structure.by_pair(sums)
    for own, columns, gram in zip(
        fitted.encoding.groupings, structure.columns, blocks, strict=False
    ):
        if (j := own.intercept) is not None and fitted.random.deviations[columns].any():
            yield own.name, float(np.median(gram[j, j]))
