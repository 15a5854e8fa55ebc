"""Models against each other: a test for nested ones, and information criteria for any."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from linkfit.errors import DataError
from linkfit.families.family import FAMILIES, NegativeBinomial, Tweedie
from linkfit.inference import criteria, refits, wald
from linkfit.inference.testing import nesting, terms
from linkfit.inference.testing.hypotheses import require_likelihood
from linkfit.likelihoods.ordinal import Ordinal
from linkfit.models.fitted import Fitted
from linkfit.threads import numerics

_NAME = "Likelihood-ratio test"


def compare(small: Fitted, big: Fitted) -> wald.Test:
    for fitted in (small, big):
        require_likelihood(fitted, "compare")
    with numerics():
        found = nesting.require_same_rows(small, big, "compare", "The two models")
        _require_same_kind(small, big)
        nesting.require_nested(small, big, found)
        frees_theta = big.numbers.shape == "theta" and small.numbers.shape is None
        df = big.numbers.rank - small.numbers.rank + frees_theta
        if df <= 0:
            raise DataError(
                "The two models are the same model, so there is nothing to test. Give the second "
                "a term that the first lacks."
            )
        statistic = np.divide(_gain(small, big, found), big.numbers.dispersion)
    if frees_theta and (small.glm is None or small.glm.family == FAMILIES["poisson"]):
        return _at_boundary(float(statistic), df)
    return wald.chi_square_test(_NAME, statistic, df, big.df)


def _gain(small: Fitted, big: Fitted, found: nesting.Differences) -> float:
    """The fall in deviance, which for a fixed dispersion is twice the rise in log-likelihood."""
    assert small.training is not None and big.training is not None
    if big.method == "firth":
        return _penalised_gain(small, big, found)
    if big.numbers.shape == "theta":
        return 2 * (criteria.loglik(big) - criteria.loglik(small))
    if big.numbers.shape == "power":  # deviances compare only at one power
        problem = replace(small.training.problem, likelihood=big.likelihood)
        return 2 * refits.refit(problem, small.estimate.coef).loss - big.numbers.deviance
    return small.numbers.deviance - big.numbers.deviance


def _penalised_gain(small: Fitted, big: Fitted, found: nesting.Differences) -> float:
    """Both under the larger model's penalty: each model's own would not cancel."""
    assert small.training is not None and big.training is not None
    extra = np.flatnonzero(~big.index.isin(small.index))
    least = refits.least_loss(big, big.training)
    df, gain = terms.dropped(least, big.training, extra) if len(extra) else (0, 0.0)
    alike = small.index.isin(big.index).all() and not found.offsets[0]
    if not alike or df != big.numbers.rank - small.numbers.rank:
        raise DataError(
            "Firth fits are compared under the larger model's penalty, so it must have the "
            "smaller one's offset and its columns by name. Add terms to that formula."
        )
    return gain


def _at_boundary(statistic: float, df: int) -> wald.Test:
    """Poisson is the edge of theta's range, where the estimate lands half of the time."""
    statistic = statistic if statistic > 1e-9 else 0.0
    fewer = special.chdtrc(df - 1, statistic) if df > 1 else float(statistic == 0)
    p = float(fewer + special.chdtrc(df, statistic)) / 2
    return wald.Test(f"{_NAME} (chi-square mixture, theta at its boundary)", statistic, df, p)


def describe(fitted: Fitted) -> str:
    """The kind of model in a few words."""
    likelihood, shape = fitted.likelihood, fitted.numbers.shape
    if fitted.glm is not None:
        family = {"theta": "negbin", "power": "tweedie"}.get(shape or "", repr(fitted.glm.family))
        return f"{family}, {fitted.glm.link.name} link" + ", Firth" * (fitted.method == "firth")
    if isinstance(likelihood, Ordinal):
        return f"ordinal, {likelihood.link.name} link"
    if fitted.kind == "multinomial":
        return fitted.kind
    return f"{fitted.kind}, {'negbin' if shape else 'poisson'}"


def _require_same_kind(small: Fitted, big: Fitted) -> None:
    shape = big.numbers.shape
    alike = small.method == big.method and small.numbers.shape in (None, shape)
    if small.glm is not None and big.glm is not None:
        family, alike = small.glm.family, alike and small.glm.link == big.glm.link
        if shape == "theta":
            alike &= family == FAMILIES["poisson"] or isinstance(family, NegativeBinomial)
        elif shape == "power":
            alike &= isinstance(family, Tweedie) and small.numbers.shape == shape
        else:
            alike &= family == big.glm.family
    else:
        links = [getattr(fitted.likelihood, "link", None) for fitted in (small, big)]
        alike &= small.kind == big.kind and links[0] == links[1]
    if not alike:
        raise DataError(
            f"The models are not nested: the first ({describe(small)}) is no special case of the "
            f"second ({describe(big)}). Give the simpler model first, with the same family and "
            "link, or compare them with linkfit.rank."
        )


def rank(models: Mapping[str, Fitted]) -> pd.DataFrame:
    (first, anchor), *others = models.items()
    for name, fitted in others:
        nesting.require_same_rows(anchor, fitted, "rank", f"The models '{first}' and '{name}'")
    measures = criteria.parameters, criteria.loglik, criteria.aic, criteria.bic
    rows = [[measure(fitted) for measure in measures] for fitted in models.values()]
    table = pd.DataFrame(rows, list(models), ["df", "loglik", "aic", "bic"])
    with numerics():
        for criterion in ("aic", "bic"):
            table[f"delta_{criterion}"] = table[criterion] - table[criterion].min()
        odds = np.exp(-table["delta_aic"] / 2)
        return table.assign(weight=odds / odds.sum()).sort_values("aic", kind="stable")
