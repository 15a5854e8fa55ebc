"""The joint test that a variable's contrasts are the same in every group."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import warn
from linkfit.frames import Level
from linkfit.inference.effects.means import MarginalMeans, Means, determined
from linkfit.inference.effects.reference_grid import Group
from linkfit.inference.testing.hypotheses import MOST_JOINT
from linkfit.models.fitted import Fitted
from linkfit.uncertainty.base import Quantities

_REDUNDANT = 1e-7  # A combination of contrasts with less than this share of their error is none.


class InteractionTest(NamedTuple):
    p: float = np.nan
    on_link: bool = False  # The test is of the linear predictors.


def interactions(
    asked: MarginalMeans, levels: list[Level], found: Mapping[Group, Means], on_link: bool
) -> dict[Group, InteractionTest]:
    """Test across the groups of `by`, once for each setting of `at`.

    On the response's scale, the link's curvature keeps apart some contrasts that the coefficients
    do not, and a Wald test of them all rejects far too often. So curves are tested on the link's
    scale, and classes by as many principal components as the predictors have free contrasts. The
    same goes for groups outside the model.
    """
    fitted, alike, tests = asked.fitted, defaultdict(list), dict.fromkeys(found, InteractionTest())
    if not fitted.allows("test()"):
        return tests
    is_curve = asked.focus.numeric and len(levels) > 2
    in_doubt = is_curve or fitted.model.has_classes or not asked.known.keys() >= set(asked.by)
    links = asked.at_levels(levels, link=True) if in_doubt and not on_link else None
    for key in found:
        alike[key[len(asked.by) :]].append(key)
    for keys in alike.values():
        groups = [found[key] for key in keys]
        if len(groups) < 2 or any(group.levels != groups[0].levels for group in groups):
            continue
        own, most = _Gaps(fitted, groups, on_link), None
        if links is not None and own.is_testable:
            linear = _Gaps(fitted, [links[key] for key in keys], True)
            own, most = linear if is_curve else own, len(linear.components)
        tests |= dict.fromkeys(keys, InteractionTest(own.p(most), own.on_link))
    return tests


class _Gaps:
    """How each level's difference from the first changes from the first group to every other."""

    def __init__(self, fitted: Fitted, groups: Sequence[Means], on_link: bool) -> None:
        self.fitted, self.on_link = fitted, on_link
        both = map(np.array, zip(*(group.found for group in groups), strict=True))
        self.within = Quantities(*(part[:, 1:] - part[:, :1] for part in both))
        across = Quantities(*(part[1:] - part[:1] for part in self.within)).flat()
        self.across = determined(fitted, across) if on_link else across

    @cached_property
    def is_testable(self) -> bool:
        if min(self.across.detail.shape) > MOST_JOINT:
            warn(
                f"p_interaction is NaN: it takes up to {MOST_JOINT:,} contrasts. Use fewer groups."
            )
            return False
        return all(np.isfinite(part).all() for part in self.across)

    @cached_property
    def components(self) -> Floats:
        """The combinations of the gaps that the coefficients can move, the largest first."""
        scales = np.nan_to_num(np.sqrt(np.abs(self.fitted.covariance.variances())))
        errors = np.linalg.norm(self.within.detail * scales, axis=-1)
        errors = (errors[1:] + errors[:1]).ravel()
        weights = 1 / np.where(errors > 0, errors, np.inf)
        scaled = weights[:, None] * self.across.detail * scales
        axes, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
        return axes[:, sizes > _REDUNDANT].T * weights

    def p(self, most: int | None) -> float:
        """Test that the gaps are zero, by at most so many of their components."""
        if not self.is_testable:
            return np.nan
        gaps, wald, components = self.across, self.fitted.wald, self.components[:most]
        if len(components) < len(gaps.value):
            gaps = Quantities(*(components @ part for part in gaps))
        test = wald.joint_test("", gaps)
        if np.isnan(test.p) and len(gaps.value):
            warn(f"p_interaction is NaN: {wald.why_no_test(len(gaps.value))}.")
        return test.p
