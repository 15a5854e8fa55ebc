"""A fit's absorbed factors as a summary shows them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linkfit.errors import counted, listing
from linkfit.inference.absorbed import singletons
from linkfit.models.absorbed.levels import separated_levels
from linkfit.models.fitted import Fitted
from linkfit.present.table import Row, Table

_MOST_NAMED = 3


class LevelCounts(NamedTuple):
    levels: int
    redundant: int
    singletons: int
    separated: int  # These have no finite effect.


def absorbed_counts(fitted: Fitted) -> dict[str, LevelCounts]:
    if (factors := fitted.encoding.absorbed) is None or fitted.absorbed is None:
        return {}
    kinds = (
        fitted.absorbed.redundant,
        singletons(fitted),
        separated_levels(factors, fitted.estimate),
    )
    return {
        own.name: LevelCounts(own.count, *(kind[own.name].count for kind in kinds))
        for own in factors.factors
    }


def explained_columns(fitted: Fitted) -> list[str]:
    """Name the columns that the factors explain with no help from another column."""
    if (aliasing := fitted.estimate.aliasing) is None:
        return []
    involved = (aliasing.directions[: len(fitted.coef)] != 0).tocsc()
    alone = involved.indices[involved.indptr[:-1][np.diff(involved.indptr) == 1]]
    return fitted.describe(np.intersect1d(alone, fitted.estimate.aliased))


def absorbed_table(fitted: Fitted) -> Table | None:
    if fitted.absorbed is None:
        return None
    counts = absorbed_counts(fitted)
    redundant = "redundant" if fitted.absorbed.is_exact else "redundant (at least)"
    separated = ["separated"] * any(own.separated for own in counts.values())
    heads = "levels", redundant, "singletons", *separated
    rows = [Row(name, tuple(f"{count:,}" for count in own)) for name, own in counts.items()]
    return Table(heads, [rows], "Absorbed factors", list(_notes(fitted)))


def _notes(fitted: Fitted) -> Iterator[str]:
    assert fitted.absorbed is not None
    kinds = {"Redundant in": fitted.absorbed.redundant, "Singletons of": singletons(fitted)}
    for kind, each in kinds.items():
        yield from (f"{kind} {name}: {levels}." for name, levels in each.items() if levels.count)
    if columns := explained_columns(fitted):
        yield f"They explain {counted(len(columns), 'column')}: {listing(columns, _MOST_NAMED)}."
