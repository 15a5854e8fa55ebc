"""The effects of absorbed levels, and what a fit knows of their redundancy."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats
from linkfit.design.absorbed.graph import LevelGraph
from linkfit.formula.absorbed import AbsorbedFactors
from linkfit.solve.absorbed.redundancy import null_part, redundant_levels
from linkfit.solve.estimate import Estimate
from linkfit.solve.optimum import Solution
from linkfit.solve.recession import RecessionCone


class Absorption(NamedTuple):
    redundant: dict[str, int]  # So many levels of each factor can be made from the others.
    is_exact: bool  # Otherwise there may be more, and the residual df are too few.
    has_errors: bool = True  # A saved model has no covariance of the levels.

    @staticmethod
    def of(factors: AbsorbedFactors, graph: LevelGraph) -> "Absorption":
        found = redundant_levels(graph)
        ends = {name: factors.spans[name] for name in factors.names}
        counts = {
            name: int(np.count_nonzero((found.levels >= own.start) & (found.levels < own.stop)))
            for name, own in ends.items()
        }
        return Absorption(counts, found.is_complete)


class LevelSizes(NamedTuple):
    """How many rows a factor's levels have."""

    singletons: int
    named: list[str]  # These are the first few of those.
    harmonic_mean: float


def identified(solution: Solution) -> Solution:
    """Hold each redundant level at zero, and let the estimate know which rows that would affect.

    No row is affected if the data connect all levels, as only a constant is then in doubt.
    """
    estimate, graph = solution.estimate, solution.problem.rows.level_graph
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
        effects += cone.divergence(sparse.hstack([takes @ moving, own], "csr"))
    return {name: effects[factors.spans[name]] for name in factors.names}
