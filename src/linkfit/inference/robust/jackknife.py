"""The one-step cluster jackknife, and the directions that a single cluster decides.

Leaving out cluster g moves the coefficients by d = (H - H_g)^-1 s_g, where H is the information,
H_g the cluster's share of it and s_g its score. Conjugate gradients solve for all clusters at once,
with H^-1 as the preconditioner. A step is one pass over the rows, and a few steps are enough,
because most clusters hold a small share of H.

The result is the adjusted score H d, which has the same zeros as s_g and goes into the sandwich
in its place.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats
from linkfit.design.cluster_vectors import ClusterSpace, slots_of_clusters
from linkfit.errors import DataError
from linkfit.inference.robust.clusters import Clustering
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.solve import passes
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import InMemoryData, RowBlock
from linkfit.solve.leverage import ALONE
from linkfit.solve.optimum import Solution

SCORE_TOLERANCE = 1e-7  # The relative residual at which an adjusted score is final.
PROBE_TOLERANCE = 1e-11  # A null direction must be cleaner, or it would taint other coefficients.
ROUNDING = 1e-13  # A score this small beside the largest one is rounding.
MOST_CELLS = 2**27

# It maps a block, and its rows' products with their clusters' vectors, to values for the rows.
BlockValues = Callable[[RowBlock, Floats | None], Sequence[Floats] | Floats]


@dataclass(frozen=True)
class Jackknife:
    """One clustering of a solution's rows. Vectors are laid out as `space` says."""

    solution: Solution
    clustering: Clustering
    full_rank: bool = False  # It is known that no cluster decides any direction.

    @cached_property
    def space(self) -> ClusterSpace:
        count, rows = self.clustering.count, self.clustering.rows
        find_slots = partial(rows.fold, partial(_slots, count), size=rows.n)
        space = ClusterSpace.of(rows.head.designs, count, rows.n, find_slots)
        if space.size > MOST_CELLS:
            raise DataError(
                f"The sums of {count:,} clusters over {space.width:,} coefficients are over the "
                f"limit of {MOST_CELLS:,} cells for a Dask frame. Cluster by something coarser."
            )
        return space

    @cached_property
    def inverse(self) -> Covariance:
        """H^-1, without the levels of an eliminated factor that lie within one cluster."""
        inverse = self.solution.inverse
        if inverse.diagonal is None or self.full_rank:
            return inverse
        nested = np.zeros(len(inverse.diagonal), bool)
        shares = self.level_shares()
        nested[shares.indices[np.abs(1 - shares.data) < ALONE]] = True
        return replace(inverse, diagonal=np.where(nested, 0.0, inverse.diagonal))

    def level_shares(self) -> Any:
        """Return each cluster's share of each eliminated level's information, as a CSR array."""
        space, diagonal = self.space, self.solution.inverse.diagonal
        assert diagonal is not None
        sums = self._sums(partial(_own_curvatures, self.solution.curvatures), squared=True)
        return space.matrix(sums * space.spread(diagonal))

    def scores(self, power: int) -> Any:
        """Sum the scores by cluster, and apply 1 - H_g H^-1 to the power of -`power` / 2.

        The result has a row per cluster, and is sparse if the model has factors.
        """
        problem, space = self.solution.problem, self.space
        of_rows = partial(_scores, problem.likelihood, self.solution.estimate.coef)
        scores = self._sums(of_rows)
        if self.clustering.weights is not None:
            scores = space.scaled(scores, np.sqrt(self.clustering.weights))
        if power == 1:
            return self._bell_mccaffrey(space.matrix(scores))
        if not power:
            return space.matrix(scores)
        if self._decided is not None:  # Firth's scores, and rounding, have a part that is null.
            scores = scores - self._null_part(scores)
        return space.matrix(self._solve(scores, SCORE_TOLERANCE))

    def missed(self) -> Covariance | None:
        """Return the part of H^-1 that lies in directions which one cluster decides, if any.

        A cluster that decides several directions gets one random mixture of them, which depends
        on every coefficient that any of them does.
        """
        whole, root, diagonal = self.solution.inverse, np.zeros((self.space.width, 0)), None
        if whole.diagonal is not None and (whole.diagonal != self.inverse.diagonal).any():
            diagonal = whole.diagonal * (self.inverse.diagonal == 0)
        if self._decided is not None:
            found = self.space.matrix(self._decided)
            found = found[np.flatnonzero(abs(found).sum(axis=1))]
            root = self.inverse @ (found if isinstance(found, np.ndarray) else found.toarray()).T
        return Covariance(root, diagonal) if root.shape[1] or diagonal is not None else None

    @cached_property
    def _decided(self) -> Floats | None:
        """For each cluster, H times a unit null vector of H - H_g, or zero if it has none."""
        if self.full_rank:
            return None
        space = self.space
        found = self._null_part(self._sums(partial(_random_scores, self.solution.curvatures)))
        squares = space.dots(found, self._times_inverse(found))
        if not squares.any():
            return None
        return space.scaled(found, np.where(squares > 0, squares**-0.5, 0.0))

    def _sums(
        self, values: BlockValues, vectors: Floats | None = None, squared: bool = False
    ) -> Floats:
        """Add up X' values within each cluster, in one pass. `squared` squares the cells of X."""
        visit = partial(_chunk_sums, self.space, values, vectors, squared)
        return self.clustering.rows.fold(visit, size=self.space.size)

    def _times_inverse(self, vectors: Floats) -> Floats:
        return self.space.times(self.inverse.root, self.inverse.diagonal, vectors)

    def _held_out(self, scores: Floats, directions: Floats) -> Floats:
        """Return (H - H_g) d, given H d and d."""
        values = partial(_curved, self.solution.curvatures)
        return scores - self._sums(values, directions)

    def _null_part(self, scores: Floats) -> Floats:
        """Project onto the null space of H - H_g, by taking away what a solve can recover."""
        space, directions = self.space, self._times_inverse(scores)
        found = scores - self._solve(self._held_out(scores, directions), PROBE_TOLERANCE)
        before, directions = space.dots(scores, directions), self._times_inverse(found)
        squares = space.dots(found, directions)
        if not (null := squares > ALONE * before).any():
            return np.zeros(space.size)
        null &= np.abs(space.dots(self._held_out(found, directions), directions)) < ALONE * squares
        return space.scaled(found, null.astype(float))

    def _solve(self, scores: Floats, tolerance: float) -> Floats:
        """Find H d where (H - H_g) d = scores, by preconditioned conjugate gradients."""
        space, found, residual = self.space, np.zeros(self.space.size), scores.copy()
        direction, image = self._times_inverse(residual), scores  # The image is H direction.
        squares = space.dots(residual, direction)
        enough = tolerance**2 * squares + ROUNDING**2 * squares.max()
        active = squares > enough
        # In exact arithmetic it ends within a step per coefficient; rounding may double that.
        for _ in range(2 * space.width + 10):
            if not active.any():
                break
            change = self._held_out(image, direction)
            curvature = space.dots(direction, change)
            active &= np.abs(curvature) > ALONE * space.dots(direction, image)
            step = np.where(active, squares / curvature, 0.0)
            found += space.scaled(image, step)
            residual -= space.scaled(change, step)
            preconditioned = self._times_inverse(residual)
            before, squares = squares, space.dots(residual, preconditioned)
            if (active := active & (squares > enough)).any():
                kept = np.where(active, squares / before, 0.0)
                direction = preconditioned + space.scaled(direction, kept)
                image = residual + space.scaled(image, kept)
        return found + residual  # This last step needs no pass, and is nearly exact for most.

    def _bell_mccaffrey(self, scores: Any) -> Any:
        """Apply the inverse square root of 1 - H_g H^-1 (Bell and McCaffrey 2002)."""
        space, root = self.space, self.inverse.root
        crossing = self.inverse.diagonal is not None and self.inverse.diagonal.any()
        if crossing or space.count * root.shape[1] ** 2 > MOST_CELLS // 4:
            raise DataError(
                f"Clustered HC2 needs a matrix per cluster, and {space.count:,} clusters with "
                f"{len(root):,} coefficients are too many. Leave kind out, for the jackknife."
            )
        curved = partial(_curved, self.solution.curvatures)
        images = [space.matrix(self._sums(curved, space.spread(c))) for c in root.T]
        hats = np.stack([image @ root for image in images], axis=1)
        rest, axes = np.linalg.eigh(np.eye(root.shape[1]) - hats)
        along = np.einsum("gij,gi->gj", axes, scores @ root)
        # With r = 1 - h, the factor r^-1/2 is 1 + h / (r + r^1/2), which keeps the scores' zeros.
        along = np.where(rest > ALONE, along / (rest + np.sqrt(rest)), 0.0)
        amounts = np.einsum("gij,gj->ig", axes, along)
        return sum(map(lambda a, image: sparse.diags_array(a) @ image, amounts, images), scores)


def _scores(likelihood: Likelihood, coef: Floats, block: RowBlock, _: None) -> list[Floats]:
    found = likelihood.derivatives(block.y, block.eta(coef), None, block.separated)
    return [block.weighted(score) for score in found.score]


def _curved(weigh: passes.Weigher, block: RowBlock, moves: Floats) -> Floats:
    return passes.weighted_moves(weigh(block), moves)


def _own_curvatures(weigh: passes.Weigher, block: RowBlock, _: None) -> list[Floats]:
    weights = weigh(block)
    return [weights[k, k] for k in range(len(block.designs))]


def _random_scores(weigh: passes.Weigher, block: RowBlock, _: None) -> Floats:
    sizes = np.sqrt(np.abs(_own_curvatures(weigh, block, None)))
    return sizes * np.random.default_rng(block.rows.start).standard_normal(sizes.shape)


def _slots(count: int, data: InMemoryData) -> Any:
    assert data.clusters is not None
    return slots_of_clusters(data.designs, data.clusters, count)


def _chunk_sums(
    space: ClusterSpace,
    values: BlockValues,
    vectors: Floats | None,
    squared: bool,
    data: InMemoryData,
) -> Floats:
    out = np.zeros(space.size)
    for block in data.blocks():
        assert block.clusters is not None
        designs = [design.applied(np.square) if squared else design for design in block.designs]
        space.add_sums(out, designs, block.clusters, partial(values, block), vectors)
    return out
