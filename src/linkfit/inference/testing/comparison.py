"""Models against each other: a test for nested ones, and information criteria for any."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from linkfit.errors import DataError
from linkfit.families.family import FAMILIES
from linkfit.inference import criteria, refits
from linkfit.inference.mixed.comparison import added_variances, comparable_logliks, without_modes
from linkfit.inference.testing import nesting
from linkfit.inference.testing.hypotheses import MOST_JOINT, wald_test
from linkfit.models.fitted import Deferred, Fitted
from linkfit.threads import numerics
from linkfit.uncertainty.results import Test, chi_square_test

_NAME = "Likelihood-ratio test"


def compare(small: Fitted, big: Fitted) -> Test:
    small, big = without_modes(small), without_modes(big)
    with numerics():
        found = nesting.require_same_rows(small, big, "compare", "The two models")
        _require_same_kind(small, big)
        nesting.require_nested(small, big, found)
        frees_theta = big.model.estimates("theta") and small.model.ancillary is None
        variances = added_variances(small, big)
        coefficients = big.statistics.rank - small.statistics.rank
        df = coefficients + frees_theta + big.variance_parameters - small.variance_parameters
        if df <= 0:
            raise DataError(
                "The two models are the same model, so there is nothing to test. Give the second "
                "a term that the first lacks."
            )
        if not big.wald.has_likelihood:
            return _wald(small, big, df, frees_theta)
        if not small.wald.has_likelihood:
            raise DataError(
                "The first model has robust errors and the second has not. For a Wald test, call "
                "robust() on the second; for a likelihood ratio, on neither."
            )
        statistic = np.divide(_gain(small, big, found), big.deviance_scale)
        if variances:
            return _at_boundary(float(statistic), df, "a variance")
        if frees_theta and (small.glm is None or small.glm.family == FAMILIES["poisson"]):
            return _at_boundary(float(statistic), df, "theta")
        test = chi_square_test(_NAME, statistic, df, big.uncertainty.df)
        if big.random is None or df != coefficients:
            return test
        return big.wald.for_few_groups(test, nesting.restrictions(small, big).detail)


def _wald(small: Fitted, big: Fitted, df: int, frees_theta: bool) -> Test:
    """Test by the larger fit's covariance, which does not trust the likelihood."""
    if frees_theta:
        raise DataError(
            "The second model estimates theta and the first does not, which a Wald test of the "
            "coefficients cannot judge. Give both the same family, or compare without robust()."
        )
    if len({frozenset(map(frozenset, f.encoding.formula.absorbed)) for f in (small, big)}) > 1:
        raise DataError(
            "Absorbed levels have no robust errors, so a Wald test needs both models to absorb the "
            "same factors. Give each the same, or compare without robust()."
        )
    if df > MOST_JOINT:
        raise DataError(
            f"A Wald test takes up to {MOST_JOINT:,} coefficients, and the models differ by "
            f"{df:,}. Compare closer models."
        )
    return wald_test(big, nesting.restrictions(small, big))


def _gain(small: Fitted, big: Fitted, found: nesting.Differences) -> float:
    """Return the fall in deviance: at a fixed dispersion, twice the rise in log-likelihood."""
    assert small.training is not None and big.training is not None
    if big.random is not None:
        return 2 * float(np.diff(comparable_logliks([small, big], "compare"))[0])
    if big.method == "firth":
        return _penalised_gain(small, big, found)
    if big.model.estimates("theta"):
        return 2 * (criteria.loglik(big) - criteria.loglik(small))
    if big.model.estimates("power"):  # deviances compare only at one power
        problem = replace(small.training.problem, likelihood=big.likelihood)
        return 2 * refits.refit(problem, small.estimate.coef).loss - big.statistics.deviance
    return small.statistics.deviance - big.statistics.deviance


def _penalised_gain(small: Fitted, big: Fitted, found: nesting.Differences) -> float:
    """Compare Firth fits under the larger model's penalty, since their own would not cancel."""
    assert small.training is not None and big.training is not None
    extra = np.flatnonzero(~big.index.isin(small.index))
    least = refits.least_loss(big, big.training)
    df, gain = refits.cost_without(least, big.training, extra) if len(extra) else (0, 0.0)
    alike = small.index.isin(big.index).all() and not found.offsets[0]
    if not alike or df != big.statistics.rank - small.statistics.rank:
        raise DataError(
            "Firth fits are compared under the larger model's penalty, so it must have the "
            "smaller one's offset and its columns by name. Add terms to that formula."
        )
    return gain


def _at_boundary(statistic: float, df: int, what: str) -> Test:
    """Test by an even chi-square mixture, since the smaller model lies on a boundary.

    Where it lies on several, the mixture errs towards larger p-values.
    """
    statistic = statistic if statistic > 1e-9 else 0.0
    fewer = special.chdtrc(df - 1, statistic) if df > 1 else float(statistic == 0)
    p = float(fewer + special.chdtrc(df, statistic)) / 2
    return Test(f"{_NAME} (chi-square mixture, {what} at its boundary)", statistic, df, p)


def describe(fitted: Fitted) -> str:
    """Describe the model and its method in a few words."""
    methods = {"ml": "", "firth": ", Firth", "bayes": ", Bayesian", "penalised": ", penalised"}
    return fitted.model.description + methods[fitted.method]


def _require_same_kind(small: Fitted, big: Fitted) -> None:
    if small.method != big.method or not big.model.contains(small.model):
        raise DataError(
            f"The models are not nested: the first ({describe(small)}) is no special case of the "
            f"second ({describe(big)}). Give the simpler model first, with the same family and "
            "link, or compare them with linkfit.rank."
        )


def rank(models: Mapping[str, Fitted]) -> pd.DataFrame:
    (first, baseline), *others = models.items()
    for name, fitted in others:
        nesting.require_same_rows(baseline, fitted, "rank", f"The models '{first}' and '{name}'")
    fits = list(models.values())
    if len({fitted.has_marginal_likelihood for fitted in fits if fitted.random}) > 1:
        raise DataError(
            "With a smooth, the likelihood is taken at the random effects' modes, and without one "
            "it is averaged over them, so the two cannot be ranked. Give each model with random "
            "effects a smooth, or use drop1() on the larger."
        )
    if any(fitted.random for fitted in fits):
        pairs = zip(fits, comparable_logliks(fits, "rank"), strict=True)
        fits = [replace(fitted, deferred=Deferred(loglik)) for fitted, loglik in pairs]
    measures = criteria.parameters, criteria.loglik, criteria.aic, criteria.bic
    rows = [[measure(fitted) for measure in measures] for fitted in fits]
    table = pd.DataFrame(rows, list(models), ["df", "loglik", "aic", "bic"])
    if table["aic"].isna().all():
        raise DataError(
            "No model has an AIC to rank by, as quasi families, sampling weights, penalties and "
            "priors give none. Use score() on rows that the fits have not seen."
        )
    with numerics():
        for criterion in ("aic", "bic"):
            table[f"delta_{criterion}"] = table[criterion] - table[criterion].min()
        odds = np.exp(-table["delta_aic"] / 2)
        return table.assign(weight=odds / odds.sum()).sort_values("aic", kind="stable")
