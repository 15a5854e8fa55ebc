"""Wald statistics, and the shapes in which tables and tests come back."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from linkfit.arrays import Floats
from linkfit.errors import DataError, counted, warn
from linkfit.likelihoods.ordinal import Ordinal
from linkfit.models.fitted import Fitted

COLUMNS = pd.Index(["estimate", "se", "statistic", "p", "lower", "upper"])
LARGEST_SIZE = 0.09  # A test at 5% that rejects more true nulls than this does not hold its size.
MOST_CELLS = 2**28  # in a covariance matrix that is built whole


@dataclass(frozen=True)
class Test:
    """`df` is one number, or for an F test the numerator's and the denominator's."""

    __test__ = False  # or pytest would collect it
    name: str
    statistic: float
    df: float | tuple[float, float]
    p: float

    def __repr__(self) -> str:
        df = " and ".join(f"{value:g}" for value in np.ravel(self.df))
        on = f" on {df} df" if np.isfinite(self.df).all() else ""
        return f"{self.name}: statistic {self.statistic:.5g}{on}, p = {self.p:.4g}"


def chi_square_test(name: str, statistic: float, df: float, denominator: float = np.inf) -> Test:
    """A chi-square statistic; as an F test if the dispersion was estimated on finite df."""
    statistic = max(float(statistic), 0.0) if df else np.nan
    if np.isinf(denominator):
        return Test(f"{name} (chi-square)", statistic, df, float(special.chdtrc(df, statistic)))
    f = statistic / max(df, 1)
    return Test(f"{name} (F)", f, (df, denominator), float(special.fdtrc(df, denominator, f)))


def joint_test(fitted: Fitted, name: str, statistic: float, count: int) -> Test:
    """Refer the chi-square of `count` coefficients to the fit's own distribution.

    An F test ignores the noise in a covariance made of few clusters, which grows with `count`.
    Where that would take its size past 9%, Hotelling's T-squared distribution is used instead.
    """
    sandwich = fitted.sandwich
    if sandwich is not None and sandwich.hotelling and 1 < count < (sandwich.clusters or 0):
        df = (sandwich.clusters or 0) - count
        shrink = df / (df + count - 1)
        if special.fdtrc(count, df, shrink * special.fdtri(count, fitted.df, 0.95)) > LARGEST_SIZE:
            return chi_square_test(
                f"{name}, by Hotelling's T-squared", shrink * statistic, count, df
            )
    return chi_square_test(name, statistic, count, fitted.df)


def require_level(level: float) -> None:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise DataError(f"level={level!r} must be between 0 and 1, such as 0.95.")


def critical_value(level: float, df: float) -> float:
    """Of a two-sided interval."""
    require_level(level)
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if np.isinf(df) else special.stdtrit(df, tail))


def wald_table(
    estimate: Floats, se: Floats, df: float, level: float, index: pd.Index, exp: bool = False
) -> pd.DataFrame:
    half = critical_value(level, df) * se
    with np.errstate(all="ignore"):
        statistic = estimate / se
        far = -np.abs(statistic)
        p = 2 * (special.ndtr(far) if np.isinf(df) else special.stdtr(df, far))
        shown = np.array([estimate, estimate - half, estimate + half])
        middle, lower, upper = np.exp(shown) if exp else shown
    return pd.DataFrame(np.array([middle, se, statistic, p, lower, upper]).T, index, COLUMNS)


def summarised(values: Floats, level: float) -> Floats:
    """The mean, standard deviation and equal-tailed interval of draws along the first axis."""
    ends = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return np.array([values.mean(axis=0), values.std(axis=0, ddof=1), *ends])


def posterior_table(draws: Floats, level: float, index: pd.Index, exp: bool) -> pd.DataFrame:
    """Means, standard deviations and central intervals of draws, which have a column each."""
    require_level(level)
    mean, sd, *limits = summarised(draws, level)
    table = wald_table(mean, sd, np.inf, level, index, exp)
    with np.errstate(over="ignore"):
        lower, upper = np.exp(limits) if exp else limits
    return table.assign(statistic=np.nan, p=np.nan, lower=lower, upper=upper)


def standard_errors(
    fitted: Fitted, values: Floats, functionals: Floats, averages: bool = False
) -> Floats:
    """Apply the delta method to combinations of working coefficients.

    The result is NaN without a finite value, under a penalty, and where a sandwich cannot tell.
    """
    if fitted.covariance is None:
        return np.full(len(values), np.nan)
    variances = fitted.variances(lambda covariance: covariance.variances_of(functionals), averages)
    return np.where(np.isfinite(values), np.sqrt(variances), np.nan)


def warn_of_missed(fitted: Fitted, values: Floats, se: Floats) -> None:
    """Say why some finite results have no robust standard error."""
    lost = int(np.count_nonzero(np.isfinite(values) & np.isnan(se)))
    if lost and fitted.sandwich is not None and fitted.df > 0:
        warn(
            f"{counted(lost, 'result has', 'results have')} no robust standard error: one "
            f"{'cluster' if fitted.sandwich.clusters else 'row'} decides part of it, or the "
            "residuals give it no positive variance. See check()."
        )


def joint_statistic(fitted: Fitted, values: Floats, functionals: Floats) -> float:
    """Return Wald's chi-square, or NaN where the combinations' covariance cannot give one."""
    covariance, sandwich = fitted.need_covariance("A Wald test"), fitted.sandwich
    if not len(values) or not np.isfinite(values).all():
        return np.nan
    if sandwich is not None:
        too_many = len(values) >= (sandwich.clusters or np.inf)
        if too_many or np.isnan(standard_errors(fitted, values, functionals)).any():
            return np.nan
    if covariance.signs is not None:
        return quadratic_form(values, covariance.of(functionals))
    root = covariance.root_of(functionals)  # which keeps twice the digits of its square
    scale = np.linalg.norm(root, axis=1)
    if not (scale > 0).all() or root.shape[1] < len(root):
        return np.nan
    axes, sizes, _ = np.linalg.svd(root / scale[:, None], full_matrices=False)
    along = (values / scale) @ axes / sizes
    return float(along @ along) if sizes[-1] > 1e-12 * sizes[0] else np.nan


def why_no_test(fitted: Fitted, count: int) -> str:
    """Explain a joint Wald test of `count` finite combinations that has no statistic."""
    clusters = fitted.sandwich and fitted.sandwich.clusters
    if clusters and count >= clusters:
        return (
            f"{clusters:,} clusters can test at most {counted(clusters - 1, 'coefficient')} at "
            f"once, not {count:,}. Test fewer"
        )
    return (
        "the covariance is not positive definite, or one row or cluster decides a coefficient. "
        "See check(), and test fewer coefficients"
    )


def quadratic_form(values: Floats, matrix: Floats) -> float:
    """values' matrix^-1 values, or NaN if the matrix is not positive definite."""
    if not len(values) or not (matrix.diagonal() > 0).all():
        return np.nan
    scale = np.sqrt(matrix.diagonal())
    sizes, axes = np.linalg.eigh(matrix / scale / scale[:, None])
    along = (values / scale) @ axes
    return float(along @ (along / sizes)) if sizes[0] > 1e-12 * sizes[-1] else np.nan


def ratio_name(fitted: Fitted) -> str | None:
    """What exp(coefficient) is, if anything."""
    likelihood = fitted.likelihood
    if isinstance(likelihood, Ordinal):
        ratio = likelihood.link.ratio
        # The slopes are subtracted. Odds can be read from the other side, but a hazard cannot.
        return ratio if ratio in (None, "odds ratio") else f"inverse {ratio}"
    if fitted.glm is None:
        return "relative risk ratio" if fitted.kind == "multinomial" else "rate or odds ratio"
    if (ratio := fitted.glm.link.ratio) != "ratio":
        return ratio
    if fitted.is_binomial:
        return "risk ratio"
    return "rate ratio" if fitted.has_counts else "mean ratio"


def require_ratios(fitted: Fitted) -> None:
    if ratio_name(fitted) is None:
        raise DataError(
            "exp=True needs a log, logit or cloglog link: under any other, exp(coefficient) is "
            "no ratio. Use effects() for the effect on the response's own scale."
        )


def vcov(fitted: Fitted) -> pd.DataFrame:
    """The covariance of the raw coefficients, NaN for those that are not finite."""
    count = len(fitted.coef)
    if count**2 > MOST_CELLS:
        raise DataError(
            f"The covariance matrix of {count:,} coefficients would take {count**2 * 8e-9:.1f} GB. "
            "Use se, test() or estimate(), which do without it."
        )
    matrix = fitted.need_covariance("vcov").to_raw(fitted.estimate.centring).dense()[:count, :count]
    unknown = np.isnan(fitted.se)
    matrix[unknown], matrix[:, unknown] = np.nan, np.nan
    return pd.DataFrame(matrix, fitted.index, fitted.index)
