"""Solving with the absorbed levels' block of a Hessian, which is singular but always consistent.

The widest factor is eliminated, and conjugate residuals solve for the others, all columns at once.
Unlike conjugate gradients they stay stable where rounding leaves a right side slightly outside the
range. Well connected data take a few steps. Where steps gain little, a sparse Cholesky factor
becomes the preconditioner.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.design.absorbed.graph import LevelGraph
from linkfit.design.absorbed.tables import as_table, new_table
from linkfit.errors import ConvergenceError
from linkfit.solve.absorbed.components import by_components
from linkfit.solve.absorbed.direct import LevelPattern

TOLERANCE = 1e-12  # The residual may be this share of the right side.
# Where a few steps over many cells reach this, the levels' error is as small and the coefficients'
# is its square.
QUICK_TOLERANCE, _QUICK_STEPS, _MANY_CELLS = 1e-8, 16, 2**17
ROUGH_TOLERANCE = 1e-3  # This will do for a Newton step that is not the last.
MOST_STEPS = 20_000
_FIRST_REVIEW = 4  # After this many steps, and each doubling, the rate is weighed against a factor.
_FEW_STEPS = 30  # So many cost less than finding the factor's pattern.
_TRUST = 10  # The steps to come are put at no more than this many times those taken.
_STEP_FLOPS = 3  # A step costs each cell as much as so many of a sparse factor's flops.
_LEAST_BUDGET = 1e8  # These flops take under 0.1 s.
# This share of the diagonal lets a singular matrix be factorised, and amplifies rounding little.
_RIDGE = 1e-7
# A residual is rounding if its curvature is this small beside the preconditioner's.
_FLAT, _FLAT_BESIDE_FACTOR = 1e-11, 1e-7


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->j", first, second)


@dataclass(eq=False)
class LevelSystem:
    """Levels that are not free are held at zero. Solutions are NaN if the block is indefinite."""

    graph: LevelGraph
    weights: Floats  # by cell
    free: Mask
    ridge: Floats | None = None  # It is added to the diagonal.
    is_rough: bool = False
    threads: int = 1
    diagonals: tuple[Floats, Floats] | None = field(default=None, repr=False)  # `graph`'s, if known

    @cached_property
    def diagonal(self) -> Floats:
        return self._diagonals[0]

    @cached_property
    def _diagonals(self) -> tuple[Floats, Floats]:
        return self.diagonals or self.graph.diagonals(self.weights, self.ridge)

    @cached_property
    def inverses(self) -> Floats:
        """Return one over the diagonal, and zero for a level that is held or has no weight."""
        out = np.zeros(len(self.free))
        return np.divide(1, self.diagonal, out=out, where=self.free & (self.diagonal > 0))

    def solve(self, right: Floats) -> Floats:
        """Solve for a vector, or for each column of a matrix."""
        found, _ = self.solve_table(as_table(right))
        return found[:, 0] if right.ndim == 1 else found[:, : right.shape[1]]

    def solve_table(self, right: Floats) -> tuple[Floats, Floats]:
        """Return the solution, and its residual for the levels after the widest factor's."""
        first, out, reduced = self.graph.sizes[0], new_table(*right.shape), right[:0]
        if self.graph.rest:
            reduced = self._sweep(right, None)
            np.subtract(right[first:], reduced, out=reduced)
            # The other levels' sums measure a right side well enough, and are far fewer.
            sizes = self.inverses[first:] @ (np.square(right[first:]) + np.square(reduced))
            out[first:] = self._iterate(reduced, sizes)
        self._sweep(right, out[first:], out)
        return out, reduced

    def _sweep(
        self, right: Floats | None, given: Floats | None, solved: Floats | None = None
    ) -> Floats:
        inverses = self.inverses[: self.graph.sizes[0]]
        return self.graph.sweep(self.weights, inverses, right, given, solved, self.threads)

    def _schur(self, vectors: Floats) -> Floats:
        """Multiply by the Schur complement of the widest factor."""
        out = self._sweep(None, vectors)
        if self.ridge is not None:
            out += self.ridge[self.graph.sizes[0] :, None] * vectors
        return out

    def _tolerance(self, step: int) -> float:
        if self.is_rough:
            return ROUGH_TOLERANCE
        is_quick = step <= _QUICK_STEPS and len(self.weights) > _MANY_CELLS
        return QUICK_TOLERANCE if is_quick else TOLERANCE

    def _iterate(self, residual: Floats, scales: Floats) -> Floats:
        """Run preconditioned conjugate residuals, and start again once a factor is worth having.

        The `residual` is updated in place. `scales` are the right sides' squared sizes.
        """
        found, review = np.zeros(residual.shape), _FIRST_REVIEW
        has_factor = self.graph.memo.get(LevelSystem) is not None
        precondition, flat = self._by_factor if has_factor else self._by_diagonal
        scaled = as_table(precondition(residual))
        direction, image, before = np.zeros(found.shape), np.zeros(found.shape), scales + np.inf
        excesses: list[float] = []
        for step in range(MOST_STEPS):
            sizes, target = _dots(residual, scaled), self._tolerance(step) ** 2 * scales
            if not (active := sizes > target).any():
                return found if np.isfinite(sizes).all() else found * np.nan
            product = self._schur(scaled)
            curvature = _dots(scaled, product)
            if (curvature < -1e3 * flat * sizes)[active].any():
                return found * np.nan
            if not (active := active & (curvature > flat * sizes)).any():
                return found
            excess = np.minimum(sizes / (target + 1e-300), curvature / (flat * sizes))
            excesses.append(float(np.log(excess[active]).max()))
            if step == review and not has_factor:
                gain, review = (excesses[step // 2] - excesses[-1]) / (step // 2), 2 * review
                if self._finds_factor(min(excesses[-1] / max(gain, 1e-3), _TRUST * step)):
                    return found + self._iterate(residual, scales)
            kept, before = (
                np.where(active, curvature / before, 0.0),
                np.where(active, curvature, np.inf),
            )
            direction, image = scaled + kept * direction, product + kept * image
            change = precondition(image)
            length = np.where(active, curvature / _dots(image, change), 0.0)
            found += length * direction
            residual -= length * image
            scaled -= length * change
        raise ConvergenceError(
            "The absorbed factors are too weakly connected to solve for, and too large to "
            "factorise. Keep the largest set of levels that many rows connect, or absorb fewer."
        )

    @cached_property
    def _by_diagonal(self) -> tuple[Callable[[Floats], Floats], float]:
        first, (total, shared) = self.graph.sizes[0], self._diagonals
        # Holding a level of the widest factor leaves the others all of its weight.
        own = total[first:] - (shared if self.free[:first].all(where=total[:first] > 0) else 0)
        usable = self.free[first:] & (own > 1e-13 * total[first:])
        return np.divide(1, own, out=np.zeros(len(own)), where=usable)[:, None].__mul__, _FLAT

    def _finds_factor(self, steps: float) -> bool:
        """Look for a factor that costs less than so many more steps."""
        budget = max(_STEP_FLOPS * steps * len(self.weights), _LEAST_BUDGET)
        if steps > _FEW_STEPS:
            self.graph.memo[LevelSystem] = LevelPattern.of(self.graph.movers[0], budget)
        return self.graph.memo.get(LevelSystem) is not None

    @cached_property
    def _by_factor(self) -> tuple[Callable[[Floats], Floats], float]:
        (graph, cells), pattern = self.graph.movers, self.graph.memo[LevelSystem]
        first, weights, is_regular = graph.sizes[0], self.weights[cells], False
        diagonal = graph.diagonals(weights)[0]
        free = np.append(diagonal[:first] > 0, self.inverses[-graph.rest :] > 0)
        if self.ridge is None:
            redundant = by_components(graph.where(weights != 0), free)
            free[redundant.levels], is_regular = False, redundant.is_complete
        else:
            diagonal[first:] += self.ridge[-graph.rest :]
        factor = pattern.factorize(weights, diagonal, free) if is_regular else None
        factor = factor or pattern.factorize(weights, diagonal * (1 + _RIDGE), free)

        def precondition(right: Floats) -> Floats:
            if factor is None:
                return right * np.nan
            whole = np.zeros((graph.width, right.shape[1]))
            np.multiply(right, free[first:, None], out=whole[first:])
            return factor.solve(whole)[first:]

        return precondition, _FLAT_BESIDE_FACTOR

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_by_")}
