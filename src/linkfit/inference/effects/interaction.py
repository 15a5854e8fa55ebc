"""The joint test that a variable's contrasts are the same in every group."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import warn
from linkfit.inference.effects.means import Means
from linkfit.inference.effects.reference_grid import Group
from linkfit.inference.testing.hypotheses import MOST_JOINT
from linkfit.models.fitted import Fitted
from linkfit.uncertainty.base import Quantities

_REDUNDANT = 1e-7  # A combination of contrasts with less than this share of their error is none.


def interactions(
    fitted: Fitted,
    found: Mapping[Group, Means],
    by: int,
    determined: Callable[[Quantities], Quantities],
    links: Mapping[Group, Means] | None,
) -> dict[Group, float]:
    """Return a p-value for each key: `by` values of a group, then a setting with its own test.

    Points on a curve, or classes, outnumber the coefficients behind them. Only the link's curvature
    keeps them apart, and a Wald test of them all rejects nearly every true null. Given the same
    means as `links`, the test takes as many principal components as those have free contrasts.
    """
    alike, tests = defaultdict(list), {}
    for key in found:
        alike[key[by:]].append(key)
    for keys in alike.values():
        groups, p = [found[key] for key in keys], np.nan
        is_crossed = len(groups) > 1 and all(one.levels == groups[0].levels for one in groups)
        if is_crossed and fitted.allows("test()"):
            p = _test(fitted, groups, determined, [links[key] for key in keys] if links else None)
        tests |= dict.fromkeys(keys, p)
    return tests


def _test(
    fitted: Fitted,
    groups: Sequence[Means],
    determined: Callable[[Quantities], Quantities],
    links: Sequence[Means] | None,
) -> float:
    gaps = determined(_across(_within(groups)))
    if not all(np.isfinite(part).all() for part in gaps):
        return np.nan
    if min(gaps.detail.shape) > MOST_JOINT:
        warn(f"p_interaction is NaN: it takes up to {MOST_JOINT:,} contrasts. Use fewer groups.")
        return np.nan
    components = _components(fitted, groups)[: links and len(_components(fitted, links))]
    if len(components) < len(gaps.value):
        gaps = Quantities(*(components @ part for part in gaps))
    test = fitted.wald.joint_test("", gaps)
    if np.isnan(test.p) and len(gaps.value):
        warn(f"p_interaction is NaN: {fitted.wald.why_no_test(len(gaps.value))}.")
    return test.p


def _within(groups: Sequence[Means]) -> Quantities:
    """Compare each level with the first, as (group, level, output)."""
    both = map(np.array, zip(*(group.found for group in groups), strict=True))
    return Quantities(*(part[:, 1:] - part[:, :1] for part in both))


def _across(within: Quantities) -> Quantities:
    return Quantities(*(part[1:] - part[:1] for part in within)).flat()


def _components(fitted: Fitted, groups: Sequence[Means]) -> Floats:
    """Return the combinations of the gaps that the coefficients can move, the largest first."""
    within, scales = _within(groups), np.sqrt(np.abs(fitted.covariance.variances()))
    errors = np.linalg.norm(within.detail * scales, axis=-1)
    errors = (errors[1:] + errors[:1]).ravel()
    weights = 1 / np.where(errors > 0, errors, np.inf)
    scaled = weights[:, None] * _across(within).detail * scales
    axes, sizes, _ = np.linalg.svd(np.nan_to_num(scaled), full_matrices=False)
    return axes[:, sizes > _REDUNDANT].T * weights
