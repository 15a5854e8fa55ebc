"""Solving with the absorbed levels' block of a Hessian, which is singular but always consistent.

The widest factor is eliminated, and the other levels are found by iteration. Well connected data
take a few steps. Where steps gain little, a sparse Cholesky factor becomes the preconditioner.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.design.absorbed.graph import LevelGraph
from linkfit.design.absorbed.tables import as_table, new_table
from linkfit.errors import ConvergenceError
from linkfit.solve.absorbed.direct import LevelPattern
from linkfit.solve.absorbed.preconditioners import by_diagonal, by_factor
from linkfit.solve.absorbed.residuals import ConjugateResiduals, Preconditioner

TOLERANCE = 1e-12  # The residual may be this share of the right side.
ROUGH_TOLERANCE = 1e-3  # This will do for a Newton step that is not the last.
# A weak link between levels hides a large error behind a small residual. It also holds up a random
# right side, or probe, which must have fallen this far by the time that the others have fallen so.
_PROBE_FALL, _FALL = 1e-5, 1e-7
# With no weak link, this residual is enough for large data that reach it in a few steps.
QUICK_TOLERANCE, _QUICK_STEPS, _MANY_CELLS = 1e-8, 16, 2**17
MOST_STEPS = 20_000
_FIRST_REVIEW = 4  # After this many steps, and each doubling, the rate is weighed against a factor.
_FEW_STEPS = 30  # So many cost less than finding the factor's pattern.
_TRUST = 10  # The steps to come are put at no more than this many times those taken.
_STEP_FLOPS = 3  # A step costs each cell as much as so many of a sparse factor's flops.
_LEAST_BUDGET = 1e8  # These flops take under 0.1 s.
_UNEVEN = 1e-8  # A cell with this share of the largest weight may be a link that no step can see.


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
            out[first:] = self._solve_reduced(reduced, sizes)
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

    def _solve_reduced(self, residual: Floats, scales: Floats) -> Floats:
        """Solve with the Schur complement. `scales` are the right sides' squared sizes."""
        if self._pattern is None and not self.is_rough and self._is_uneven:
            self._look_for_factor(_TRUST * _FEW_STEPS)
        found = np.zeros(residual.shape)
        if self._pattern is None:
            found = self._iterate(self._by_diagonal, residual, scales)
        if self._pattern is not None:
            found += self._iterate(self._by_factor, residual, scales)
        return found

    def _iterate(self, preconditioner: Preconditioner, residual: Floats, scales: Floats) -> Floats:
        """Return the solution, or an early one once a factor is found to be worth having."""
        has_factor = self._pattern is not None
        has_probe = not (self.is_rough or has_factor or scales[-1])
        if has_probe:  # The last column is spare, so this costs nothing.
            residual[:, -1] = self._random_right_side()
        is_wanted = np.arange(len(scales)) < len(scales) - has_probe
        search, distances = ConjugateResiduals(self._schur, preconditioner, residual), []
        targets = (ROUGH_TOLERANCE if self.is_rough else TOLERANCE) ** 2 * scales + 1e-300
        quick = np.minimum(QUICK_TOLERANCE**2 * scales, _FALL**2 * search.sizes)
        probe_target, review = _PROBE_FALL**2 * search.sizes[-1], _FIRST_REVIEW
        for step in range(MOST_STEPS):
            excess = search.sizes / targets
            if has_probe and step and ((search.sizes <= quick) | (excess <= 1))[is_wanted].all():
                has_probe = False  # Later, it would get past a weak link that the others have not.
                if not search.sizes[-1] <= probe_target:
                    if self._look_for_factor(_TRUST * _FEW_STEPS):
                        break
                elif len(self.weights) > _MANY_CELLS and step <= _QUICK_STEPS:
                    break
            if not (excess[is_wanted] > 1).any():
                break
            if not (moved := search.step(excess > 1) & is_wanted).any():
                break
            # The search ends when either the residual or its curvature has fallen far enough.
            distances.append(np.log([excess[moved].max(), search.steepness[moved].max()]))
            if step == review and not has_factor:
                review *= 2
                if self._look_for_factor(_steps_to_come(distances)):
                    break
        else:
            raise ConvergenceError(
                "The absorbed factors are too weakly connected to solve for, and too large to "
                "factorise. Keep the largest set of levels that many rows connect, or absorb fewer."
            )
        is_sound = np.isfinite(search.sizes[is_wanted]).all()
        residual[:, ~is_wanted] = search.solution[:, ~is_wanted] = 0
        return search.solution if is_sound else search.solution * np.nan

    def _random_right_side(self) -> Floats:
        """Make one that is consistent if all levels are connected: each factor's sum is zero."""
        sizes = self.diagonal * self.free
        values = np.zeros(len(sizes))
        for own in self.graph.spans[1:]:
            noise = np.random.default_rng(own.start).standard_normal(own.stop - own.start)
            values[own] = noise * np.sqrt(np.abs(sizes[own]))
            values[own] -= values[own].sum() / sizes[own].sum() * sizes[own]
        return np.nan_to_num(values[self.graph.sizes[0] :])

    @property
    def _is_uneven(self) -> bool:
        weights = self.weights
        if weights is self.graph.counts or weights.min() >= (least := _UNEVEN * weights.max()):
            return False
        return bool(((weights > 0) & (weights < least)).any())

    @cached_property
    def _holds_widest(self) -> bool:
        """Say whether a level of the widest factor is held, and so does not fit its own cells."""
        first = self.graph.sizes[0]
        return not self.free[:first].all(where=self.diagonal[:first] > 0)

    @cached_property
    def _by_diagonal(self) -> Preconditioner:
        first, (total, shared) = self.graph.sizes[0], self._diagonals
        return by_diagonal(total[first:], 0.0 if self._holds_widest else shared, self.free[first:])

    @property
    def _needs_stayers(self) -> bool:
        """Levels of the widest factor that have one cell drop out, unless held or penalised."""
        return self._holds_widest or self.ridge is not None

    @property
    def _pattern(self) -> LevelPattern | None:
        """Return the factor's pattern, if any system of this graph has found it worth having."""
        return self.graph.memo.get((LevelSystem, self._needs_stayers))

    def _look_for_factor(self, steps: float) -> bool:
        """Look for a factor that costs less than so many more steps."""
        if steps > _FEW_STEPS:
            graph = self.graph if self._needs_stayers else self.graph.movers[0]
            budget = max(_STEP_FLOPS * steps * len(self.weights), _LEAST_BUDGET)
            # Threads share the memo, so a failed search must not erase what another one found.
            if (pattern := LevelPattern.of(graph, budget)) is not None:
                self.graph.memo[LevelSystem, self._needs_stayers] = pattern
        return self._pattern is not None

    @cached_property
    def _by_factor(self) -> Preconditioner:
        assert self._pattern is not None
        if self._needs_stayers:
            return by_factor(self.graph, self._pattern, self.weights, self.free, self.ridge)
        graph, cells = self.graph.movers
        free = np.append(np.ones(graph.sizes[0], bool), self.free[self.graph.sizes[0] :])
        return by_factor(graph, self._pattern, self.weights[cells], free, None)


def _steps_to_come(distances: list[Floats]) -> float:
    """Extrapolate the later half of the steps' logarithmic distances from each way to end."""
    taken = len(distances) - 1
    gains = (distances[taken // 2] - distances[-1]) / (taken - taken // 2)
    return min((distances[-1] / np.maximum(gains, 1e-3)).min(), _TRUST * taken)
