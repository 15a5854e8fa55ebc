"""The working model: a loss expanded to second order, after which the search needs no rows.

A *position* lists the coefficients and then any random effects. The last coefficient may be an
ancillary parameter, which is estimated as the smoothing parameters are and is not integrated out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.gram import ArrowheadMatrix
from linkfit.likelihoods.likelihood import Curvature, Likelihood
from linkfit.marginal import passes
from linkfit.marginal.laplace import TaylorExpansion
from linkfit.marginal.parameters import Parameters
from linkfit.marginal.structure import Structure
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import InMemoryData, RowBlock
from linkfit.solve.leverage import RowVariance, predictor_covariance
from linkfit.solve.passes import Weights
from linkfit.solve.problem import Problem


class WorkingModel(NamedTuple):
    position: Floats
    auxiliary: Floats  # any ancillary parameter, and then any log dispersion
    loss: float
    score: Floats
    hessian: ArrowheadMatrix  # of the coefficients
    pearson: float
    normaliser: TaylorExpansion  # in `auxiliary`
    gram: Floats  # Z'WZ
    border: Floats  # Z'WX
    drift: Floats  # the gradient of half the log determinant, through the rows' weights
    drift_at: tuple[Floats, Floats] | None = None  # the position and parameters where it is exact

    def gram_among(self, columns: Ints) -> Floats:
        return self.hessian.body[columns][:, self.hessian.place(columns)]


@dataclass(frozen=True)
class Smoothing:
    """A problem with diagonal penalties, on the scale of the loss whatever the dispersion."""

    problem: Problem  # It has no penalty of its own.
    penalties: Floats  # (penalty, coefficient), each as strong as leaves little of its curve
    has_ancillary: bool = False
    # It takes the auxiliary parameters, and is there if the dispersion is one of them.
    normaliser: Callable[[Floats], TaylorExpansion] | None = None
    structure: Structure | None = None
    parameters: Parameters | None = None
    # A mixture's likelihood does not fall to zero as its second component vanishes, so a flat prior
    # there has no integral. That component's unpenalised coefficients are maximised instead.
    profiles_mixture: bool = False

    @property
    def n_auxiliary(self) -> int:
        return self.has_ancillary + (self.normaliser is not None)

    @cached_property
    def penalised(self) -> Ints:
        return np.flatnonzero(self.penalties.any(axis=0))

    @cached_property
    def diagonals(self) -> Floats:
        return self.penalties[:, self.penalised]

    @cached_property
    def integrated(self) -> Mask | None:
        if not self.has_ancillary:
            return self.problem.free
        first = np.arange(self.problem.width) < self.problem.width - 1
        return first if self.problem.free is None else first & self.problem.free

    @cached_property
    def in_determinant(self) -> Mask:
        kept = (self.problem.centring.predictor_of != 1) | self.penalties.any(axis=0)
        return kept if self.integrated is None else kept & self.integrated

    @cached_property
    def unpenalised(self) -> int:
        """Count the coefficients that have a flat prior."""
        count = self.problem.width if self.integrated is None else int(self.integrated.sum())
        return count - len(self.penalised)

    def given(self, position: Floats) -> Problem:
        """Pose the problem with the position's random effects as offsets."""
        problem = self.problem
        if self.structure is None:
            return problem
        rows = passes.with_effects(self.structure, position[problem.width :], problem.rows)
        return Problem(
            problem.likelihood, rows, problem.intercepts, problem.fixed, None, problem.names
        )

    def expand(
        self, position: Floats, auxiliary: Floats, curvature: Curvature = "observed"
    ) -> WorkingModel | None:
        """Make the working model, or return None outside the likelihood's range."""
        problem, width = self.given(position), self.problem.width
        position = position.copy()
        position[width - self.has_ancillary : width] = auxiliary[: self.has_ancillary]
        sums = problem.evaluate(position[:width], curvature, pearson=True)
        if not sums.valid or sums.hessian is None:
            return None
        score, gram, border = sums.score, np.zeros(0), np.zeros((0, width))
        if (structure := self.structure) is not None:
            visit = partial(
                _effect_sums, structure, problem.likelihood, position[:width], curvature
            )
            own, gram, border = problem.rows.fold(visit, size=structure.effects * width)
            score = np.append(score, own)
        count = len(auxiliary)
        normaliser = TaylorExpansion(0.0, np.zeros(count), np.zeros((count, count)))
        return WorkingModel(
            *(position, auxiliary, sums.loss, score, sums.hessian, sums.pearson),
            normaliser if self.normaliser is None else self.normaliser(auxiliary),
            *(gram, border, np.zeros(len(position))),
        )

    def drift(self, position: Floats, inverse: Covariance, effects: "Spread | None") -> Floats:
        """Differentiate half the log determinant through the weights, given the inverse Hessian."""
        problem = self.given(position)
        head, count = problem.rows.head, len(problem.intercepts) - self.has_ancillary
        fast = RowVariance(inverse, head) if len(head.designs) == 1 and effects is None else None
        spread = partial(_row_covariances, inverse, fast, effects, self.structure)
        at = problem.likelihood, position[: problem.width], count, spread
        return problem.rows.fold(partial(_drift, self.structure, *at), size=len(position))


def quasi_normaliser(rows: float, auxiliary: Floats) -> TaylorExpansion:
    """It is exact for the Gaussian, and the extended quasi-likelihood's for any other family."""
    return TaylorExpansion(rows * auxiliary[0] / 2, np.array([rows / 2]), np.zeros((1, 1)))


class Spread(NamedTuple):
    """The covariance of the random effects, in two independent pieces."""

    follow: Floats  # how they move along each column of the coefficients' root
    conditional: Floats  # the entries of their covariance given the coefficients


def _effect_sums(
    structure: Structure,
    likelihood: Likelihood,
    coef: Floats,
    curvature: Curvature,
    rows: InMemoryData,
) -> tuple[Any, ...]:
    scores, gram = np.zeros(structure.effects), np.zeros(structure.n_entries)
    border = passes.Border(structure, rows)
    for block in rows.blocks():
        found = likelihood.derivatives(block.y, block.eta(coef), curvature, block.separated)
        weights = {pair: block.weighted(w) for pair, w in found.curvature.items()}
        passes.add_scores(structure, block, list(map(block.weighted, found.score)), scores)
        passes.add_gram(structure, block, weights, gram)
        border.add(block, weights)
    return scores, gram, border.total()


def _row_covariances(
    inverse: Covariance,
    fast: RowVariance | None,
    effects: Spread | None,
    structure: Structure | None,
    block: RowBlock,
) -> Weights:
    if fast is not None:
        return {(0, 0): fast(block)}
    pairs = list(combinations_with_replacement(range(len(block.designs)), 2))
    if effects is None or structure is None:
        whole = predictor_covariance(inverse, block)
        return {(a, b): whole[:, a, b] for a, b in pairs}
    moved = block.matmul(inverse.root)
    for k, column in enumerate(np.ascontiguousarray(effects.follow.T)):
        passes.add_effects(structure, block, column, moved[:, k])
    given = passes.row_covariances(structure, block, effects.conditional)
    return {
        (a, b): np.einsum("di,di->i", moved[a], moved[b]) + given.get((a, b), 0.0) for a, b in pairs
    }


def _drift(
    structure: Structure | None,
    likelihood: Likelihood,
    coef: Floats,
    integrated: int,
    covariances: Callable[[RowBlock], Weights],
    rows: InMemoryData,
) -> Floats:
    out = np.zeros(len(coef) + (structure.effects if structure else 0))
    for block in rows.blocks():
        eta = block.eta(coef)
        found = likelihood.derivatives(block.y, eta, "observed", block.separated)
        own = {pair: v for pair, v in covariances(block).items() if max(pair) < integrated}
        slopes = passes.logdet_slopes(likelihood, block, eta, found, own)
        out[: len(coef)] += block.rmatvec(slopes)
        if structure is not None:
            passes.add_scores(structure, block, slopes, out[len(coef) :])
    return out
