"""A fit's random effects as a summary shows them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linkfit.formula.grouping import Grouping
from linkfit.formula.random import GroupEncoder
from linkfit.inference.mixed import shares
from linkfit.inference.mixed.components import components
from linkfit.models.fitted import Fitted
from linkfit.models.mixed.effects import RandomEffects
from linkfit.models.types.base import Span
from linkfit.present.digits import limit_heads, number
from linkfit.present.names import NO_NAMES, Names
from linkfit.present.table import Row, Table

_MOST_CORRELATED = 7  # The correlations of more effects would not fit across a page.


class RandomColumn(NamedTuple):
    """One of a grouping's effects, such as the slope of x in (x | g)."""

    grouping: GroupEncoder
    position: int  # among the grouping's columns
    place: int  # among the columns of all groupings

    @property
    def name(self) -> str:
        return self.grouping.columns[self.position]

    @property
    def is_intercept(self) -> bool:
        return self.position == self.grouping.intercept

    @property
    def component(self) -> str:
        """The label of its row in `components`."""
        return f"sd({self.label()})"

    def label(self, names: Names = NO_NAMES) -> str:
        return f"{grouping_name(self.grouping, names)}: {names(self.name)}"


def random_columns(fitted: Fitted) -> list[RandomColumn]:
    pairs = ((own, j) for own in fitted.encoding.groupings for j in range(len(own.columns)))
    return [RandomColumn(own, j, place) for place, (own, j) in enumerate(pairs)]


def grouping_name(grouping: GroupEncoder, names: Names) -> str:
    """Name a grouping by its columns' labels, after its part if that is not the first."""
    return grouping.name.removesuffix(":".join(grouping.variables)) + levels_name(grouping, names)


def levels_name(grouping: Grouping, names: Names) -> str:
    return ":".join(map(names, grouping.variables))


def level_counts(fitted: Fitted, names: Names = NO_NAMES) -> dict[str, int]:
    """Count the levels of each grouping, random or absorbed, once though several parts have it."""
    return {levels_name(own, names): own.count for own in fitted.encoding.all_groupings}


def span_of(fitted: Fitted, grouping: GroupEncoder) -> Span:
    """Return the coefficients that a grouping's effects are added to, and so are read like."""
    spans = list(fitted.model.spans(fitted.labels))
    return (
        spans[grouping.part] if len(spans) >= len(fitted.model.parts) else Span(range(0), "", None)
    )


def is_restricted(fitted: Fitted) -> bool:
    """Say if `loglik` is REML's. With a smooth it is the plain one, at the penalised estimates."""
    return fitted.random is not None and fitted.random.reml and fitted.has_marginal_likelihood


def criterion(random: RandomEffects) -> str:
    """Say what was maximised, to follow "by"."""
    if random.is_linear:
        return "REML" if random.reml else "maximum likelihood"
    return "Laplace's approximation" if random.points == 1 else f"{random.points}-point quadrature"


def mixed_r2(fitted: Fitted) -> shares.MixedR2:
    """Return the two R-squareds, which are NaN for a model that has none."""
    return shares.r2(fitted) if _has_shares(fitted) else shares.MixedR2(np.nan, np.nan)


def plain_icc(fitted: Fitted) -> dict[str, float]:
    """Return the intraclass correlations, unless random slopes make them differ from row to row."""
    is_plain = _has_shares(fitted) and all(own.is_intercept for own in random_columns(fitted))
    return shares.icc(fitted).to_dict() if is_plain else {}


def _has_shares(fitted: Fitted) -> bool:
    return fitted.random is not None and not np.isnan(shares.link_variances(fitted).residual)


def random_table(fitted: Fitted, level: float, ci: str) -> Table | None:
    """Tabulate the standard deviations, with the lower triangle of each block's correlations."""
    if (random := fitted.random) is None:
        return None
    profiled = components(fitted, level, ci) if ci == "profile" else None

    def deviation(label: str, value: float) -> list[str]:
        limits = [] if profiled is None else profiled.loc[label, ["lower", "upper"]].tolist()
        return list(map(number, [value, *limits]))

    rows, widest = [], 0
    for own in random_columns(fitted):
        count = "" if own.position else f"{own.grouping.count:,}"
        correlations = list(_correlations(random, own))
        cells = (count, *deviation(own.component, random.deviations[own.place]), *correlations)
        rows.append(Row(own.label(), cells))
        widest = max(widest, len(correlations))
    if random.is_linear:
        sigma = np.sqrt(fitted.statistics.dispersion)
        rows.append(Row("Residual", ("", *deviation("sigma", sigma))))
    blocks = (block for grouping in fitted.encoding.groupings for block in grouping.blocks)
    if max(map(len, blocks)) > _MOST_CORRELATED:
        rows.append(Row(f"... correlations among over {_MOST_CORRELATED} effects are not shown"))
    ends = () if profiled is None else limit_heads(level)
    heads = ["corr"] if widest == 1 else [f"corr {k + 1}" for k in range(widest)]
    return Table(("levels", "sd", *ends, *heads), [rows], caption="Random effects")


def _correlations(random: RandomEffects, own: RandomColumn) -> Iterator[str]:
    """Yield an effect's correlations with the earlier ones of its block."""
    block = next(block for block in own.grouping.blocks if own.position in block)
    if len(block) <= _MOST_CORRELATED:
        first = own.place - (own.position - block.start)
        for value in random.correlation[own.place, first : own.place].tolist():
            yield "" if np.isnan(value) else f"{value:z.3f}"
