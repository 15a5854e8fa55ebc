"""Wood's (2013) two tests that a penalised smooth is zero.

The usual one is Wald's test of the curve's values on the rows, under a pseudoinverse of their
Bayesian covariance. The rank is the curve's degrees of freedom, and need not be whole. A curve with
no unpenalised part, such as a cyclic one, is tested as a random effect is.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from linkfit.arrays import Floats, Ints
from linkfit.models.fitted import Fitted
from linkfit.models.smooth.curves import Curve
from linkfit.threads import numerics
from linkfit.uncertainty.base import Quantities
from linkfit.uncertainty.results import (
    Test,
    chi_square_of,
    chi_square_test,
    count_of,
    denominator_of,
)
from linkfit.uncertainty.weighted_squares import upper_tail

_NAME = "Wood's test"
_NODES = 40
_ROUNDING = 1e-14


def table(fitted: Fitted) -> pd.DataFrame:
    tests = [(curve, _remembered(fitted, curve)) for curve in fitted.curves]
    rows = [(fitted.edf_of(curve.columns), _shown(fitted, test), test.p) for curve, test in tests]
    index = pd.Index([curve.label for curve in fitted.curves], dtype=object)
    return pd.DataFrame(rows, index, ["edf", "statistic", "p"], float)


def _shown(fitted: Fitted, test: Test) -> float:
    """Give an F just if the dispersion is estimated, whatever df random effects give this curve."""
    return chi_square_of(test) / (count_of(test) if fitted.model.estimates_dispersion else 1)


def curve_test(fitted: Fitted, curves: Sequence[Curve]) -> Test:
    """Test that all these curves are zero, by the clearest of them and Bonferroni's factor.

    A joint statistic adds up the bias of each curve's chosen rank, and rejects twice too often.
    """
    tests = [_remembered(fitted, curve) for curve in curves]
    best = tests[int(np.argmin([test.p for test in tests]))]  # A NaN comes first.
    if len(tests) == 1:
        return best
    name = f"{best.name} of the clearest of {len(tests)} curves, by Bonferroni"
    return replace(best, name=name, p=float(np.minimum(best.p * len(tests), 1)))


def _remembered(fitted: Fitted, curve: Curve) -> Test:
    if curve.label not in fitted.curve_tests:
        fitted.curve_tests[curve.label] = _of_curve(fitted, curve)
    return fitted.curve_tests[curve.label]


def _of_curve(fitted: Fitted, curve: Curve) -> Test:
    smooths, estimate = fitted.smooths, fitted.estimate
    assert smooths is not None
    gram = smooths.grams[[own.label for own in fitted.curves].index(curve.label)]
    kept = ~np.isin(curve.columns, estimate.aliased)
    columns, wald = curve.columns[kept], fitted.wald
    rank = float(np.clip(smooths.test_shares[columns].sum(), 1, len(columns)))
    if not len(columns) or not np.isfinite(fitted.coef[columns]).all():
        return chi_square_test(_NAME, np.nan, rank, wald.df)
    with numerics():
        if curve.basis.penalties[:, kept].sum(axis=0).all():
            return _as_random_effect(fitted, columns, smooths.shares[columns])
        root = _root(gram[kept][:, kept])
        axes, sizes, _ = np.linalg.svd(root @ wald.covariance.root[columns], full_matrices=False)
        count = int(np.ceil(rank))
        leading = np.zeros((count, len(estimate.coef)))
        leading[:, columns] = (axes[:, :count] / sizes[:count]).T @ root
        z = leading @ estimate.coef
        # With random effects, the denominator is that of the directions which count in full.
        denominator = _denominator(fitted, leading[: int(rank)])
        return _of_scores(np.append(z, 0), rank, denominator)


def _as_random_effect(fitted: Fitted, columns: Ints, shares: Floats) -> Test:
    """Weigh each independent score by the square of the share of it that the penalty leaves."""
    root, coef = fitted.covariance.root[columns], fitted.estimate.coef
    # In these units the prior's covariance is the identity.
    units = np.sqrt(1 - shares) / np.linalg.norm(root, axis=1)
    shrunk, axes = np.linalg.eigh(units[:, None] * (root @ root.T) * units)
    left, scaled = np.maximum(1 - shrunk, 0), units * coef[columns] @ axes
    weights = left**2
    statistic = float(left @ (scaled**2 / np.maximum(shrunk, _ROUNDING)))
    leading = np.zeros((1, len(coef)))
    leading[0, columns] = units * axes[:, 0]
    denominator = _denominator(fitted, leading)
    if not left.max() > _ROUNDING:
        return chi_square_test(_NAME, 0.0, 1, denominator)
    rank = float(weights.sum() ** 2 / (weights @ weights))
    test = chi_square_test(_NAME, statistic * rank / weights.sum(), rank, denominator)
    return replace(test, p=upper_tail(statistic, weights, denominator))


def _denominator(fitted: Fitted, directions: Floats) -> float:
    """Return the denominator df of Wald's test of these combinations of the coefficients."""
    tested = Quantities(directions @ fitted.estimate.coef, directions)
    return denominator_of(fitted.wald.joint_test("", tested))


def _root(gram: Floats) -> Floats:
    """Return R with R'R = `gram`, which may be singular."""
    scale = np.sqrt(np.maximum(gram.diagonal(), np.finfo(float).tiny))
    sizes, axes = np.linalg.eigh(gram / scale / scale[:, None])
    return np.asarray((axes * np.sqrt(np.maximum(sizes, 0))).T * scale)


def _of_scores(z: Floats, rank: float, denominator: float) -> Test:
    """Test independent normal scores at a rank that need not be whole.

    The last two have a cross term of arbitrary sign, so p is the mean over both signs.
    """
    whole, part = int(rank), rank % 1
    middle = float(z[:whole] @ z[:whole] + part * z[whole] ** 2)
    cross = z[whole - 1] * z[whole] * np.sqrt(2 * part * (1 - part))
    p = np.mean([tail(max(middle + sign * cross, 0), rank, denominator) for sign in (-1, 1)])
    return replace(chi_square_test(_NAME, middle, rank, denominator), p=float(p))


def tail(statistic: float, rank: float, denominator: float) -> float:
    """Return the upper tail of a sum of squared normals, of which the last two are weighted.

    The sum is a chi-square times a factor that depends only on the normals' direction. Averaging
    over directions adds positive terms, so the smallest p-values keep their digits.
    """
    whole, part = int(rank), rank % 1
    larger = (1 + part + np.sqrt(1 - part**2)) / 2
    nodes, weights = special.roots_sh_legendre(_NODES)
    of_two = larger * np.cos(nodes * np.pi / 2) ** 2
    of_two += (1 + part - larger) * np.sin(nodes * np.pi / 2) ** 2
    # The other squares' share is a beta variable. Its quantiles are smooth in the cubes of nodes.
    others = nodes[:, None] ** (6 / (whole - 1)) if whole > 1 else np.zeros((_NODES, 1))
    scaled, df = statistic / (others + (1 - others) * of_two), whole + 1
    if np.isinf(denominator):
        tails = special.chdtrc(df, scaled)
    else:
        tails = special.fdtrc(df, denominator, scaled / df)
    return min(float(3 * nodes**2 * weights @ tails @ weights), 1.0)
