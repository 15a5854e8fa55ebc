"""Findings about counts that vary more than their family allows."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.families.family import Poisson
from linkfit.inference.mixed.conditional import row_variances
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.zeros import TwoPart
from linkfit.models.fitted import Finding, Fitted
from linkfit.models.types import MODEL_TYPES
from linkfit.solve.dataset import RowBlock
from linkfit.solve.estimate import Estimate
from linkfit.solve.weights import copies, own_weights

DISPERSION = 1.2  # This much makes standard errors a tenth too small.
EXCESS_ZEROS = 0.02  # This is a share of the rows that should not be zero.
_RARELY = 0.001
_BEYOND_CHANCE = -float(special.ndtri(_RARELY))
_NODES, _WEIGHTS = np.sqrt(3) * np.array([[-1], [0], [1]]), np.array([1, 4, 1]) / 6  # Gauss-Hermite


def overdispersion(fitted: Fitted) -> Iterator[Finding]:
    """Find overdispersion by Pearson's statistic. Rows are needed only to confirm a large one."""
    glm, numbers, df = fitted.glm, fitted.statistics, fitted.statistics.df_pearson
    if glm is None or (remedy := _remedy(fitted)) is None:
        return
    if fitted.random is not None:
        df -= fitted.random.edf if fitted.has_marginal_likelihood else 0
        remedy = _mixed_remedy(fitted)
    if fitted.sandwich is not None or fitted.shrinkage is not None or df <= 0:
        return
    ratio = numbers.pearson / df
    large = ratio > DISPERSION and special.chdtrc(df, numbers.pearson) < _RARELY
    if large and _confirmed(fitted, glm, df):
        yield _overdispersed(ratio, glm.family.name, remedy)


def _remedy(fitted: Fitted) -> str | None:
    remedy = fitted.model.overdispersion_remedy
    if remedy is None or fitted.allows("robust()"):
        return remedy
    return remedy.replace(", or robust()", "")


def _mixed_remedy(fitted: Fitted) -> str:
    """Give a mixed model's remedy, which cannot be a quasi family or a sandwich."""
    per_row = "a random effect for each row: (1 | row), where that column numbers the rows."
    if fitted.model.is_binomial:
        return f"Add {per_row}"
    return f"Estimate theta with family='negbin', or add {per_row}"


def _overdispersed(ratio: float, family: str, remedy: str) -> Finding:
    return Finding(
        "overdispersion",
        f"Overdispersion: the response varies {ratio:,.2f} times as much as the {family} model "
        "allows (Pearson's statistic over its df), so standard errors and p-values are too small.",
        remedy,
    )


def _confirmed(fitted: Fitted, glm: GLM, df: float) -> bool:
    """Confirm by a score test, which one event where almost none was expected cannot swell."""
    if fitted.deferred.excess_spread is None:
        with suppress(DataError):  # without the rows, Pearson's statistic stands
            rows = fitted.rows_for("check()").problem.rows
            numbers = fitted.statistics
            scale = (numbers.nobs - numbers.separated_rows) / df
            total, variance = rows.sum(partial(_spread, glm, fitted.estimate, scale))
            fitted.deferred.excess_spread = float(total / np.sqrt(variance + 1e-300))
    z = fitted.deferred.excess_spread
    return z is None or z > _BEYOND_CHANCE


def _spread(likelihood: GLM, estimate: Estimate, scale: float, block: RowBlock) -> Floats:
    """Sum a score like Dean's (1992) and its variance. Rows that expect little count for less."""
    family, prior = likelihood.family, own_weights(block)
    mean = likelihood.mean(estimate.eta(likelihood, block))[0]
    variance, miss = prior * family.variance(mean), prior * (block.y - mean)
    excess = scale * miss**2 - variance - miss * family.variance_slope(mean)
    bend = np.diff(family.variance_slope(np.array([0.0, 1.0])))
    spread = variance**2 * np.maximum(2 + bend / prior, 0)
    return np.array([excess / (1 + variance), spread / (1 + variance) ** 2]) @ copies(block)


def two_part_overdispersion(fitted: Fitted) -> Iterator[Finding]:
    """Find overdispersion in a zero model's count part, from the counts above zero."""
    likelihood, training = fitted.likelihood, fitted.training
    if not isinstance(likelihood, TwoPart) or training is None:
        return
    if (remedy := _remedy(fitted)) is None or fitted.sandwich is not None:
        return
    visit = partial(_truncated_spread, likelihood, fitted.estimate)
    count, total, variance = training.problem.rows.sum(visit)
    df = count - fitted.edf_of(np.arange(len(fitted.encoding.names(0))))
    if df > 0 and total / df > DISPERSION and total - df > (_BEYOND_CHANCE + 1) * variance**0.5:
        yield _overdispersed(total / df, f"Poisson {fitted.model.name}", remedy)


def _truncated_spread(likelihood: TwoPart, estimate: Estimate, block: RowBlock) -> Floats:
    """Sum Pearson's terms and their variances, discounted where a count of 2 is unlikely."""
    mu = np.exp(estimate.eta(likelihood, block)[0])
    mean = mu / -np.expm1(-mu)
    variance = mean * (1 + mu - mean)
    kept = (block.y > 0) & (variance > 1e-8)
    share, variance = np.minimum(variance[kept], 1), variance[kept]
    squares = (block.y - mean)[kept] ** 2 / variance
    terms = [share, share * squares, share**2 * (2 + 1 / variance)]
    return np.array(terms) @ copies(block)[kept]


def zero_inflation(fitted: Fitted) -> Iterator[Finding]:
    glm, training = fitted.glm, fitted.training
    if glm is None or training is None or not fitted.has_count_distribution:
        return
    variances = None if fitted.random is None else row_variances(fitted)
    visit = partial(_zeros, glm, fitted.estimate, fitted.sampling, variances)
    rows, seen, expected, variance, fractions = training.problem.rows.sum(visit)
    excess = seen - expected
    beyond_chance = excess - 1 > _BEYOND_CHANCE * variance**0.5
    if beyond_chance and excess > EXCESS_ZEROS * (rows - expected) and not fractions:
        fitters = [name for name, model in MODEL_TYPES.items() if "zero" in model.parts]
        remedy = "Use " + " or ".join(f"linkfit.{name}" for name in fitters)
        if isinstance(glm.family, Poisson):
            remedy = f"Try family='negbin', which expects more, then linkfit.{' or '.join(fitters)}"
        if fitted.absorbed is not None:
            remedy += ", with the factors as ordinary or random terms"
        yield Finding(
            "zero_inflation",
            f"Excess zeros: '{fitted.response.name}' has {seen:,.0f} where the model expects "
            f"{expected:,.0f}.",
            f"{remedy}; compare them with linkfit.rank and plot('rootogram').",
        )


def _zeros(
    likelihood: GLM,
    estimate: Estimate,
    sampling: bool,
    variances: Callable[[RowBlock], Floats] | None,
    block: RowBlock,
) -> Floats:
    """Count the observed and the expected zeros.

    Weights may be exposures or importances, so a zero gets the larger of its two chances.
    """
    eta, prior = estimate.eta(likelihood, block), own_weights(block)
    mean = likelihood.mean(eta)[0]

    def of_zero(mu: Floats) -> Floats:
        return likelihood.family.distribution(mu, prior, prior).pmf(0.0)

    chance = of_zero(mean)
    if variances is not None:  # A mode's mean is about the mean over what its effect could be.
        means = likelihood.mean((eta + _NODES * np.sqrt(variances(block)))[None])[0]
        means *= mean / (_WEIGHTS @ means)
        chance = np.fmax(chance, _WEIGHTS @ list(map(of_zero, means)))
    if not sampling:
        chance, prior = chance ** np.minimum(prior, 1), np.ones(len(mean))
    counted = prior * np.array([np.ones(len(mean)), block.y == 0, chance])
    rest = [prior**2 * chance * (1 - chance), block.y != np.rint(block.y)]
    return np.vstack([counted, rest]) @ copies(block)
