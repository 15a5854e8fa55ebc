"""Predictions and slopes averaged over rows, under each draw from a posterior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.families.links import Log
from linkfit.inference.effects.averages import factorises, split, without
from linkfit.inference.predictions.draws import eta_draws, in_pieces, mean_draws
from linkfit.likelihoods.glm import GLM
from linkfit.solve.dataset import InMemoryData, RowBlock
from linkfit.uncertainty.base import Quantities


@dataclass(frozen=True)
class AtDraws:
    """Averages under each posterior draw. The methods are those of `AtEstimate`."""

    glm: GLM
    draws: Floats

    def mean(self, table: InMemoryData) -> Quantities:
        return Quantities.of_draws(self._means(table, self.draws, np.zeros((1, len(self.draws)))))

    def levels(
        self, table: InMemoryData, columns: Ints, coded: Floats, divergence: Floats
    ) -> Quantities:
        rest, shifts = without(columns, self.draws), coded @ self.draws.T
        if not factorises(self.glm):
            return Quantities.of_draws(self._means(table, rest, shifts))
        first, moves = self._means(table, rest, shifts[:1]), shifts - shifts[:1]
        log = isinstance(self.glm.link, Log)
        return Quantities.of_draws(first * np.exp(moves) if log else first + moves)

    def linear_slopes(self, table: InMemoryData, columns: Sequence[Ints]) -> Quantities:
        slope = self._total(table, lambda block: block.total(self._slopes(block)))
        return Quantities.of_draws(slope * self.draws[:, np.concatenate(columns)].T)

    def slope(self, table: InMemoryData, masks: Sequence[Mask]) -> Quantities:
        shares = [self.draws * mask for mask in masks]
        return Quantities.of_draws(self._total(table, partial(self._slope, shares))[None])

    def _means(self, table: InMemoryData, draws: Floats, shifts: Floats) -> Floats:
        def visit(block: RowBlock) -> Floats:
            eta = eta_draws(draws, block)
            return np.array([block.total(mean_draws(self.glm, eta + s[:, None])) for s in shifts])

        return self._total(table, visit)

    def _slopes(self, block: RowBlock) -> Floats:
        return self.glm.link.slope(eta_draws(self.draws, block))

    def _slope(self, shares: Sequence[Floats], both: RowBlock) -> Floats:
        block, *derivatives = split(both, 1)
        return block.total(self._slopes(block) * sum(map(eta_draws, shares, derivatives)))

    def _total(self, table: InMemoryData, visit: Callable[[RowBlock], Floats]) -> Floats:
        count = len(self.draws)
        return np.asarray(table.sum(lambda block: sum(map(visit, in_pieces(block, count)))))
