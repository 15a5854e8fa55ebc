"""A problem: what is to be minimised. Tests, profiles and resamples are all problems."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.absorbed.tables import LANES
from linkfit.design.design import SMALL_WORK, Design
from linkfit.design.gram import ArrowheadMatrix
from linkfit.design.pieces import Intercept
from linkfit.likelihoods.likelihood import Curvature, Likelihood
from linkfit.solve import passes
from linkfit.solve.centring import Centring, InterceptIndex
from linkfit.solve.dataset import Dataset, InMemoryData, RowBlock
from linkfit.solve.factorize import INFLATION, NULL_RESIDUAL, RankRevealing, orthogonalize
from linkfit.solve.passes import Sums, Weights
from linkfit.solve.penalty import Penalty

_WIDE_LEVELS = 1000  # A second factor with fewer levels takes under 30 ms to factorise.
_ABSORBED_FIT = 20  # Two factorizations of this cost take about as long as an absorbed fit.


@dataclass(frozen=True)
class Problem:
    """A problem minimises the weighted sum of a likelihood's loss, and perhaps a penalty."""

    likelihood: Likelihood
    rows: Dataset
    intercepts: tuple[InterceptIndex, ...]  # by predictor
    fixed: Floats | None = None  # each fixed coefficient's value, and NaN for the free ones
    penalty: Penalty | None = None
    names: Sequence[str] = ()  # of the first coefficients, for messages

    @cached_property
    def centring(self) -> Centring:
        return Centring(tuple(design.centre for design in self.rows.head.designs), self.intercepts)

    @cached_property
    def width(self) -> int:
        return self.centring.width

    @cached_property
    def free(self) -> Mask | None:
        return None if self.fixed is None else np.isnan(self.fixed)

    @cached_property
    def hessian_cost(self) -> float:
        """Estimate what a Hessian adds to a pass, in passes: zero if Python's overhead hides it."""
        designs = self.rows.head.designs
        if all(d.is_dense for d in designs) and self.rows.n * self.width**2 < SMALL_WORK / 20:
            return 0.0
        return 1 + sum(len(design.dense_columns) for design in designs) / 50 + self.factoring_cost

    @property
    def factoring_cost(self) -> float:
        """Estimate what factorising a Hessian costs, in passes."""
        head = self.rows.head
        rest = self.width - head.designs[0].eliminated.stop + head.designs[0].eliminated.start
        cells = sum(len(design.dense_columns) + 8 for design in head.designs) * self.rows.n
        return self.width * rest * (rest + 300) / (50 * cells)

    @property
    def starts_absorbed(self) -> bool:
        """Say whether a fit with the factors absorbed costs less than the Hessians it saves."""
        sizes = self.rows.head.designs[0].absorbable
        if len(sizes) < 2 or sizes[1] < _WIDE_LEVELS or self.factoring_cost < _ABSORBED_FIT:
            return False
        is_plain = len(self.intercepts) == 1 and self.penalty is None and not self.is_adjusted
        # Unless the likelihood is concave, another start could lead to another peak.
        iterates_to_one_peak = self.likelihood.concave and not self.likelihood.quadratic
        return is_plain and iterates_to_one_peak and not self.rows.pass_is_expensive

    @property
    def gradient_is_expensive(self) -> bool:
        """Say whether reading the rows, or solving for absorbed levels, dominates any step."""
        head = self.rows.head
        is_narrow = head.levels is not None and self.width - head.levels.width < 2 * LANES
        return self.rows.pass_is_expensive or is_narrow

    @property
    def can_diverge(self) -> bool:
        return self.likelihood.has_limits

    @property
    def is_adjusted(self) -> bool:
        """Say whether the score has a term whose curvature the Hessian leaves out."""
        return False

    def dispersion_near(self, loss: float) -> float:
        """Estimate the dispersion from the loss, as the scale on which to judge its changes."""
        return 2 * abs(loss) / self.rows.n if self.likelihood.is_deviance else 1.0

    def name(self, column: int) -> str:
        return f"'{self.names[column]}'" if column < len(self.names) else f"coefficient {column}"

    def evaluate(
        self,
        coef: Floats,
        curvature: Curvature | None = None,
        *,
        float32: bool = False,
        pearson: bool = False,
    ) -> Sums:
        """Return the loss and score at centred coefficients, and the named curvature's Hessian."""
        sums = passes.evaluate(
            self.rows, self.likelihood, coef, curvature, float32=float32, pearson=pearson
        )
        if self.penalty is not None:
            value, gradient = self.penalty.value_and_gradient(coef)
            sums.loss, sums.score = sums.loss + value, sums.score - gradient
            if sums.hessian is not None:
                self.penalty.add_to(sums.hessian)
        return sums

    def factorize(
        self,
        hessian: ArrowheadMatrix,
        weigh: Callable[[RowBlock], Weights],
        inflation: float = INFLATION,
        project_block: Callable[[Floats, RowBlock], tuple[Floats, Floats]] | None = None,
        null: float = NULL_RESIDUAL,
    ) -> RankRevealing:
        """Factorise by Cholesky QR a Hessian that has `weigh`'s weights and the penalty.

        `project_block` replaces the visit that `passes.project` makes to each block.
        """
        readouts = self.likelihood.readouts(len(self.intercepts))
        projector = np.linalg.pinv(readouts) @ readouts if len(self.intercepts) > 1 else None

        def project(directions: Floats) -> tuple[Floats, Floats]:
            if project_block is None:
                product, inner = passes.project(self.rows, weigh, directions, projector)
            else:
                product, inner = self.rows.sum(
                    partial(project_block, directions), size=directions.size
                )
            if self.penalty is None:
                return product, inner
            extra = self.penalty @ directions
            return product + extra, inner + directions.T @ extra

        diagonal, head = np.abs(hessian.diagonal()), self.rows.head
        weights = [diagonal[list(intercept.columns)].sum() for intercept in self.intercepts]
        if head.levels is not None:
            weights[0] = diagonal[hessian.eliminated][: head.levels.sizes[0]].sum()
        offsets = np.concatenate(list(map(np.multiply, self.centring.centres, np.sqrt(weights))))
        limits = inflation, null, head.threads
        return orthogonalize(hessian, self.free, project, np.abs(offsets), *limits)

    def curvatures(self, coef: Floats, kind: Curvature) -> Callable[[RowBlock], Weights]:
        return partial(passes.curvatures, self.likelihood, coef, kind)

    def fix_centred(self, columns: Sequence[int] | Ints, values: Floats | float = 0.0) -> "Problem":
        """Fix centred coefficients at given values. `fix` and `drop` do so for raw ones."""
        fixed = np.full(self.width, np.nan) if self.fixed is None else self.fixed.copy()
        fixed[np.asarray(columns, dtype=int)] = values
        return replace(self, fixed=fixed)

    def fix(self, values: Mapping[int, float]) -> "Problem":
        """Fix raw coefficients at given values. Fixing an intercept removes the centring."""
        problem = self.uncentred() if values.keys() & set(self.centring.intercept_columns) else self
        return problem.fix_centred(list(values), np.fromiter(values.values(), float))

    def drop(self, columns: Sequence[int] | Ints) -> "Problem":
        return self.fix(dict.fromkeys(map(int, columns), 0.0))

    def reweight(self, counts: Floats) -> "Problem":
        """Count each row `counts` times. The rows must be in memory."""
        assert isinstance(self.rows, InMemoryData)
        return replace(self, rows=self.rows.reweighted(counts))

    def uncentred(self) -> "Problem":
        """Return the same problem without centring, so that its coefficients are the raw ones."""
        return replace(self, rows=self.rows.each_design(Design.uncentred))

    def null(self, has_intercept: Sequence[bool]) -> "Problem":
        """Return the null model, which has the offsets and only the intercepts asked for."""
        places = np.cumsum(has_intercept) - 1
        intercepts = [
            InterceptIndex((int(j),) * has) for j, has in zip(places, has_intercept, strict=True)
        ]
        rows = self.rows.map(partial(_only_intercepts, has_intercept))
        return Problem(self.likelihood, rows, tuple(intercepts))


def _only_intercepts(intercepts: Sequence[bool], data: InMemoryData) -> InMemoryData:
    designs = tuple(Design.of([Intercept()] * has, data.n, expand=False) for has in intercepts)
    return replace(data, designs=designs, separated=None)
