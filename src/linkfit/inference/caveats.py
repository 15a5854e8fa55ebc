"""What the data could not answer. A fit warns of these, and its summary repeats them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linkfit.errors import listing
from linkfit.inference.fitted import Fitted


class Finding(NamedTuple):
    code: str
    message: str
    remedy: str


def caveats(fitted: Fitted) -> Iterator[Finding]:
    """These need no rows."""
    estimate, numbers = fitted.estimate, fitted.numbers
    if len(estimate.aliased):
        yield Finding(
            "aliased",
            f"Aliased: {listing(fitted.describe(estimate.aliased))} can be made from earlier "
            "columns, so the coefficient is NaN.",
            "The rest is the exact fit without it; remove the redundant term or merge its levels.",
        )
    if estimate.separation is not None:
        yield _separation(fitted)
    if numbers.shape == "theta" and np.isinf(numbers.shape_value):
        yield Finding(
            "no_overdispersion",
            f"'{fitted.response.name}' varies no more than Poisson counts do, so theta is inf and "
            "this is the Poisson fit.",
            "Use family='poisson'.",
        )
    if numbers.shape == "power" and numbers.shape_value == 2:
        yield Finding(
            "power_at_limit",
            "The likelihood rises all the way to power 2, the largest that is searched, so this "
            "is the gamma fit.",
            "Use family='gamma', or compare it with 'inverse_gaussian'.",
        )
    if fitted.estimates_dispersion and fitted.method == "ml" and fitted.df_resid <= 0:
        yield Finding(
            "saturated",
            f"The model has as many coefficients as rows ({numbers.nobs:,}), so it fits exactly "
            "and has no standard errors.",
            "Use fewer terms, or a penalty (linkfit.path).",
        )


def _separation(fitted: Fitted) -> Finding:
    columns = np.setdiff1d(np.flatnonzero(~np.isfinite(fitted.coef)), fitted.estimate.aliased)
    rows = f"{fitted.numbers.separated_rows:,} row(s)"
    names = listing(fitted.describe(columns))
    groups = fitted.labels.groups or []
    if fitted.kind == "zeroinfl" and all(groups[j] == "zero" for j in columns):
        zero_part = fitted.coef[[group == "zero" for group in groups]]
        if np.isneginf(zero_part[0]) and not np.isfinite(zero_part).any():
            return Finding(
                "no_inflation",
                f"There is no zero inflation to estimate in {rows}: the count part explains "
                f"their zeros, and {names} diverge(s).",
                "The count part is the exact limit. Use glm(), or hurdle() if zeros are too few.",
            )
    return Finding(
        "separation",
        f"Separation: {names} diverge(s), to the limit in which {rows} are fitted exactly in "
        "whole or in part (as by a level with no events).",
        "The other estimates are that exact limit. For finite ones, merge rare levels, or use "
        "method='firth', ridge= or linkfit.bayes.",
    )
