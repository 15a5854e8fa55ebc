"""The products of Z, the random effects' columns, over a block of rows.

Z is never built. A block has each row's `groups` and `covariates`, and the sums are added in place.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.groups import GroupSums, add_to_groups, add_to_rows
from linkfit.likelihoods.likelihood import Derivatives, Likelihood
from linkfit.marginal.structure import Structure
from linkfit.solve.dataset import Dataset, InMemoryData, RowBlock
from linkfit.solve.passes import Weights


def _columns(structure: Structure, block: RowBlock) -> Iterator[tuple[int, Any, Floats]]:
    """Yield each column's predictor, and its rows' levels and values."""
    assert block.groups is not None and block.covariates is not None
    for k, (grouping, own) in enumerate(zip(structure.groupings, structure.columns, strict=True)):
        for values in block.covariates[own]:
            yield grouping.predictor, block.groups[k], values


def _by_column(structure: Structure, effects: Floats) -> list[Floats]:
    return [column for grouping in structure.by_grouping(effects) for column in grouping]


def _products(
    structure: Structure, block: RowBlock, entries: Floats
) -> Iterator[tuple[tuple[int, int], bool, Any, Floats, Floats]]:
    """Yield for every two columns: their predictors, whether they are of different groupings,
    the rows' cells, the product of their values, and their entries.
    """
    assert block.groups is not None and block.covariates is not None
    for pair, cells, own in zip(
        structure.pairs, block.groups, structure.by_pair(entries), strict=True
    ):
        a, b = sorted(structure.groupings[k].predictor for k in pair[:2])
        left, right = (block.covariates[structure.columns[k]] for k in pair[:2])
        for i, j in np.ndindex(own.shape[:2]):
            yield (a, b), pair.first != pair.second, cells, left[i] * right[j], own[i, j]


def add_effects(structure: Structure, block: RowBlock, effects: Floats, eta: Any) -> Any:
    """Add Z b to the predictors, and return them."""
    by_column = _by_column(structure, effects)
    for (k, levels, values), own in zip(_columns(structure, block), by_column, strict=True):
        add_to_rows(levels, own, values, eta[k])
    return eta


def with_effects(structure: Structure, effects: Floats, rows: Dataset) -> Dataset:
    """Add Z b to the offsets, which makes the model a plain one given those effects."""
    return rows.map(partial(_with_effects, structure, effects))


def _with_effects(structure: Structure, effects: Floats, rows: InMemoryData) -> InMemoryData:
    offsets = list(rows.offsets)
    for k in {grouping.predictor for grouping in structure.groupings}:
        offsets[k] = np.zeros(rows.n) if (own := offsets[k]) is None else own.copy()
    add_effects(structure, rows.with_designs(()).block(), effects, offsets)
    return replace(rows, offsets=tuple(offsets))


def add_scores(
    structure: Structure, block: RowBlock, scores: Sequence[Floats] | Floats, out: Floats
) -> None:
    """Add Z'r, given r for each predictor."""
    by_column = _by_column(structure, out)
    for (k, levels, values), own in zip(_columns(structure, block), by_column, strict=True):
        add_to_groups(levels, scores[k], values, own)


def add_gram(structure: Structure, block: RowBlock, weights: Weights, out: Floats) -> None:
    """Add the entries of Z'WZ."""
    for predictors, _, cells, values, own in _products(structure, block, out):
        if predictors in weights:
            add_to_groups(cells, weights[predictors], values, own)


def row_covariances(structure: Structure, block: RowBlock, covariance: Floats) -> Weights:
    """Return the covariance of each row's Z b, by pair of predictors, given the entries of b's."""
    out: Weights = {}
    for (a, b), crossed, cells, values, own in _products(structure, block, covariance):
        if (a, b) not in out:
            out[a, b] = np.zeros(len(block.y))
        add_to_rows(cells, own, 2 * values if crossed and a == b else values, out[a, b])
    return out


def logdet_slopes(
    likelihood: Likelihood, block: RowBlock, eta: Floats, found: Derivatives, covariances: Weights
) -> Floats:
    """Differentiate half of log det H in each row's predictors, given their covariances."""
    out = np.zeros(eta.shape)
    for (a, b), variance in covariances.items():
        slopes = likelihood.curvature_slopes(block.y, eta, (a, b), found, block.separated)
        out += slopes * block.weighted(variance / (1 + (a == b)))
    return out


class Border:
    """The running Z'WX, which joins the random effects to the coefficients of all predictors."""

    def __init__(self, structure: Structure, rows: InMemoryData) -> None:
        self.structure = structure
        self.sums = [
            [GroupSums(design, grouping.levels) for design in rows.designs]
            for grouping in structure.groupings
            for _ in grouping.columns
        ]

    def add(self, block: RowBlock, weights: Weights) -> None:
        for (a, levels, values), own in zip(
            _columns(self.structure, block), self.sums, strict=True
        ):
            for b, (design, sums) in enumerate(zip(block.designs, own, strict=True)):
                if (w := weights.get((min(a, b), max(a, b)))) is not None:
                    sums.add(design, levels, w * values)

    def total(self) -> Floats:
        return np.block([[sums.total() for sums in own] for own in self.sums])
