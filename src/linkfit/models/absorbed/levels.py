"""The effects of absorbed levels, and what a fit knows of their redundancy."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.absorbed.graph import LevelGraph
from linkfit.errors import and_more, listing
from linkfit.formula.absorbed import AbsorbedFactors
from linkfit.formula.grouping import Grouping
from linkfit.solve.absorbed.redundancy import null_part, redundant_levels
from linkfit.solve.estimate import Estimate
from linkfit.solve.optimum import Solution
from linkfit.solve.recession import RecessionCone

_NAMED = 3
_MOST_PROOFS = 300  # To prove which way more separated levels go could take minutes.


class SomeLevels(NamedTuple):
    """So many of a factor's levels are of some kind, and these are the first few."""

    count: int  # type: ignore[assignment]
    named: list[str]

    @staticmethod
    def of(factor: Grouping, places: Ints) -> "SomeLevels":
        return SomeLevels(len(places), factor.spelt(places[:_NAMED]))

    def __str__(self) -> str:
        return listing(self.named) + and_more(self.count - len(self.named))


class Absorption(NamedTuple):
    redundant: dict[str, SomeLevels]  # These can be made from the others, and are held at zero.
    is_exact: bool  # Otherwise there may be more, and the residual df are too few.
    has_errors: bool = True  # A saved model has no covariance of the levels.

    @staticmethod
    def of(factors: AbsorbedFactors, graph: LevelGraph) -> "Absorption":
        found, is_redundant = redundant_levels(graph), np.zeros(graph.width, bool)
        is_redundant[found.levels] = True
        return Absorption(levels_where(factors, is_redundant), found.is_complete)


def levels_where(factors: AbsorbedFactors, chosen: Mask) -> dict[str, SomeLevels]:
    """Count and name each factor's share of the chosen levels."""
    each = ((own, np.flatnonzero(chosen[factors.spans[own.name]])) for own in factors.factors)
    return {own.name: SomeLevels.of(own, places) for own, places in each}


def separated_levels(factors: AbsorbedFactors, estimate: Estimate) -> dict[str, SomeLevels]:
    """Find the levels that some diverging direction moves."""
    moved = np.zeros(factors.width, bool)
    if estimate.separation is not None:
        moved = np.diff(estimate.separation.directions.indptr)[-factors.width :] > 0
    return levels_where(factors, moved)


def identified(solution: Solution) -> Solution:
    """Hold each redundant level at zero, and let the estimate know which rows that would affect.

    No row is affected if the data connect all levels, as only a constant is then in doubt.
    """
    graph = solution.problem.rows.level_graph
    estimate = replace(solution.estimate, levels=graph.width)
    found, coef = redundant_levels(graph), estimate.coef.copy()
    first = len(coef) - graph.width
    if found.is_complete and len(found.levels) == len(graph.sizes) - 1:
        effects = coef[first:]
        for own in graph.spans[1:]:
            effects[graph.spans[0]] += effects[own.start]
            effects[own] -= effects[own.start]
        return replace(solution, estimate=replace(estimate, coef=coef))
    parts = [found.among(len(coef), first)]
    coef -= parts[0] @ coef[first + found.levels]
    if not found.is_complete:  # Random mixtures of the unknown directions flag the same rows.
        probes = np.random.default_rng(0).standard_normal((graph.width, 2))
        mixtures = null_part(graph, probes, np.ones(graph.width, bool))
        parts.append(sparse.csr_array(np.pad(mixtures, ((first, 0), (0, 0)))))
    if estimate.aliasing is not None:
        parts.append(estimate.aliasing.directions)
    directions = sparse.hstack(parts, "csr")
    aliasing = RecessionCone(directions, directions[:0])
    return replace(solution, estimate=replace(estimate, coef=coef, aliasing=aliasing))


def level_effects(factors: AbsorbedFactors, estimate: Estimate) -> dict[str, Floats]:
    """Return each factor's effects for the raw columns. The widest takes up the constant."""
    (centre,), first = estimate.centring.centres, len(estimate.coef) - factors.width
    centre, widest = centre[:first], factors.by_width[0].count
    effects = estimate.coef[first:].copy()
    effects[:widest] -= centre @ estimate.coef[:first]
    if (cone := estimate.separation) is not None:
        moving = sparse.csr_array(centre[None] * (np.diff(cone.directions[:first].indptr) > 0))
        takes = sparse.csr_array((np.arange(factors.width) < widest)[:, None] * -1.0)
        own = sparse.eye_array(factors.width, format="csr")
        effects += cone.divergence(sparse.hstack([takes @ moving, own], "csr"), _MOST_PROOFS)
    return {name: effects[factors.spans[name]] for name in factors.names}
