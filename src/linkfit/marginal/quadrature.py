"""The marginal likelihood of one scalar random effect, by adaptive Gauss-Hermite quadrature.

Each group's nodes are centred on its mode and scaled by its curvature (Liu and Pierce 1994). The
gradient is exact for any number of nodes. The Hessian is from Louis's identity, which is exact
once the quadrature is.
"""

from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from linkfit.arrays import Floats, Ints
from linkfit.design.groups import GroupSums
from linkfit.errors import ConvergenceError
from linkfit.likelihoods.likelihood import Derivatives, Likelihood
from linkfit.marginal.laplace import OUT_OF_RANGE, Integrand, TaylorExpansion
from linkfit.marginal.parameters import Parameters
from linkfit.marginal.search import BreakdownError, SearchPoint
from linkfit.solve.dataset import InMemoryData, RowBlock, add
from linkfit.solve.passes import Grams, Weights, add_grams, assemble
from linkfit.threads import in_order

_CHUNK_CELLS = 2**16  # So many rows times nodes stay in cache.
_MOST_STEPS = 200
_MODE_TOLERANCE = 1e-9  # It is in units of the effect's conditional standard deviation.


@cache
def _rule(points: int) -> tuple[Floats, Floats]:
    """Return the nodes, and the logs of their weights over the normal density."""
    nodes, weights = special.roots_hermitenorm(points)
    nodes, weights = nodes[weights > 0], weights[weights > 0]
    return nodes[:, None], (np.log(weights / weights.sum()) + nodes**2 / 2)[:, None]


@dataclass(frozen=True)
class SortedRows:
    """The rows in order of their groups. Group g is `bounds[g]:bounds[g + 1]`."""

    rows: InMemoryData
    bounds: Ints

    @staticmethod
    def of(rows: InMemoryData) -> "SortedRows":
        assert rows.groups is not None
        groups = rows.groups[0]
        bounds = np.append(0, np.cumsum(np.bincount(groups)))
        small = groups.astype(np.min_scalar_type(len(bounds)))  # NumPy sorts small keys by radix.
        return SortedRows(rows.take(np.argsort(small, kind="stable")), bounds)

    def chunks(self, points: int) -> list[tuple[int, int]]:
        """Cut the groups into runs that fit in cache."""
        cuts = np.arange(0, self.rows.n, max(_CHUNK_CELLS // points, 1))
        firsts = np.unique(np.searchsorted(self.bounds, cuts, side="right") - 1)
        return list(pairwise([*firsts.tolist(), len(self.bounds) - 1]))


@dataclass(frozen=True)
class QuadraturePoint(SearchPoint):
    """The parameters are those of the coefficients, and then the variance parameter."""

    integrand: Integrand
    parameters: Parameters
    rows: SortedRows
    points: int
    params: Floats
    start: Floats  # of the modes
    is_exact: bool  # The rule is taken to be accurate enough for Louis's identity.

    def moved(self, step: Floats, tolerance: float = 0.0, points: int | None = None) -> Self:
        params = self.params + step
        start = self.modes * np.sign(params[-1] * self.params[-1])
        same = self.integrand, self.parameters, self.rows
        return type(self)(*same, points or self.points, params, start, self.is_exact)

    def failure(self) -> ConvergenceError:
        if not self.integrand.likelihood.bounded:
            return super().failure()
        return BreakdownError(f"{OUT_OF_RANGE} quadrature=1 needs only the modes to be in range.")

    @cached_property
    def _sums(self) -> "_Sums":
        coef, deviation = self.integrand.coef(self.params), self.parameters.factor(self.params[-1:])
        likelihood, bounds = self.integrand.likelihood, self.rows.bounds
        predictor = self.integrand.structure.groupings[0].predictor

        def visit(groups: tuple[int, int]) -> _Sums:
            first, last = groups
            block = self.rows.rows.between(bounds[first], bounds[last]).block()
            own = bounds[first : last + 1] - bounds[first]
            chunk = _Groups(likelihood, block, own, predictor, coef, float(deviation[0, 0]))
            return chunk.integrate(self.start[first:last], self.points, self.integrand.noise)

        self.integrand.tally.passes += 1
        chunks = self.rows.chunks(self.points)
        threads = self.rows.rows.threads if len(chunks) > 1 else 1
        return _Sums(*reduce(add, in_order(visit, chunks, threads)))

    @cached_property
    def _expansion(self) -> TaylorExpansion:
        sums, integrand, scale = self._sums, self.integrand, self.parameters.scale[0, 0]
        hessian = assemble(self.rows.rows.widths, sums.grams).dense() + sums.hessian[:-1, :-1]
        own = TaylorExpansion(sums.value, sums.gradient[:-1], hessian)
        value, gradient, hessian = integrand.with_normaliser(integrand.coef(self.params), own)
        last = np.append(sums.hessian[-1, :-1] @ integrand.root, sums.hessian[-1, -1] * scale)
        hessian = np.pad(hessian, (0, 1))
        hessian[-1] = hessian[:, -1] = last * scale
        return TaylorExpansion(value, np.append(gradient, sums.gradient[-1] * scale), hessian)

    @property
    def modes(self) -> Floats:
        return np.concatenate(self._sums.modes)

    @property
    def value(self) -> float:
        return float(self._expansion.value)

    @property
    def noise(self) -> float:
        return super().noise + self.integrand.noise

    @property
    def gradient(self) -> Floats:
        return self._expansion.gradient

    @property
    def curvature(self) -> Floats:
        return self._expansion.hessian

    @property
    def radius(self) -> Floats:
        return np.append(self.integrand.radius, 2 * max(abs(self.params[-1]), 1))


class _Sums(NamedTuple):
    """Derivatives are in the coefficients, and last in the effect's standard deviation."""

    value: float
    gradient: Floats
    hessian: Floats  # all but the part in `grams`
    grams: Grams
    modes: list[Floats]


class _Groups:
    """A run of whole groups. Arrays have the nodes, if any, before the rows or the groups."""

    def __init__(
        self,
        likelihood: Likelihood,
        block: RowBlock,
        bounds: Ints,
        predictor: int,
        coef: Floats,
        deviation: float,
    ) -> None:
        assert block.covariates is not None
        self.likelihood, self.block, self.predictor = likelihood, block, predictor
        self.starts, self.sizes = bounds[:-1], np.diff(bounds)
        self.eta, self.deviation, self.column = block.eta(coef), deviation, block.covariates[0]
        self.weighted_column = block.weighted(self.column)

    def total(self, by_row: Floats) -> Floats:
        return np.add.reduceat(by_row, self.starts, axis=-1)

    def to_rows(self, by_group: Floats) -> Floats:
        return np.repeat(by_group, self.sizes, axis=-1)

    def eta_at(self, u: Floats) -> Floats:
        """Return the predictors, with the rows under one node and then those under the next."""
        eta = np.tile(self.eta, u.size // len(self.sizes))
        eta[self.predictor] += (self.to_rows(self.deviation * u) * self.column).ravel()
        return eta

    def derivatives(self, u: Floats) -> Derivatives:
        count, separated = u.size // len(self.sizes), self.block.separated
        separated = None if separated is None else np.tile(separated, count)
        y, shape = np.tile(self.block.y, count), (*u.shape[:-1], -1)
        found = self.likelihood.derivatives(y, self.eta_at(u), "observed", separated)
        curvature = {pair: values.reshape(shape) for pair, values in found.curvature.items()}
        return Derivatives(
            found.loss.reshape(shape), [score.reshape(shape) for score in found.score], curvature
        )

    def joint(self, u: Floats, found: Derivatives) -> Floats:
        """Return minus the log of each group's integrand, which is infinite out of range."""
        loss = self.total(self.block.weighted(found.loss)) + u * u / 2
        return np.where(np.isnan(loss), np.inf, loss)

    def information(self, found: Derivatives) -> Floats:
        own = found.curvature[self.predictor, self.predictor]
        return self.total(own * self.weighted_column * self.column)

    def modes(self, u: Floats, noise: float) -> tuple[Floats, Derivatives]:
        """Run Newton's method in all groups at once, halving the steps that do not descend."""
        best, least, step = 0 * u, np.full(len(u), np.inf), u
        for _ in range(_MOST_STEPS):
            found = self.derivatives(u := best + step)
            joint = self.joint(u, found)
            is_lower = (joint <= least + 1e-12 * (1 + np.abs(least)) + noise) & np.isfinite(joint)
            score = self.deviation * self.total(found.score[self.predictor] * self.weighted_column)
            curvature = np.abs(1 + self.deviation**2 * self.information(found))
            step = np.where(is_lower, (score - u) / curvature, step / 2)
            best, least = np.where(is_lower, u, best), np.where(is_lower, joint, least)
            if (step * step * curvature < _MODE_TOLERANCE**2).all():
                break
        return u, found

    def integrate(self, start: Floats, points: int, noise: float) -> _Sums:
        mode, at_mode = self.modes(start, noise)
        precision = 1 + self.deviation**2 * self.information(at_mode)
        nodes, log_weights = _rule(points)
        # A flat mode, which only an integrand that is not log-concave has, would scatter the nodes.
        floored = np.maximum(precision, 1)
        u = mode + nodes / np.sqrt(floored)
        found = self.derivatives(u)
        logs = log_weights - self.joint(u, found)
        largest = logs.max(axis=0)
        posterior = np.exp(logs - largest)
        mass = posterior.sum(axis=0)
        posterior /= mass
        if not posterior.all():  # Derivatives may not be finite at a node that has no weight.
            found = found.cleared(self.to_rows(posterior) == 0)
        value = (np.log(floored) / 2 - largest - np.log(mass)).sum()

        pulls = self.total(found.score[self.predictor] * self.weighted_column)
        of_coef = self.group_sums([self.block.weighted(score) for score in found.score])
        scores = np.concatenate([*of_coef, (u * pulls)[..., None]], axis=-1)
        means = np.einsum("kg,kgp->gp", posterior, scores)
        grams, hessian, joined, information = self.mean_hessian(u, posterior, found)
        # Integration by parts gives the scores' covariance with the integrand's own slope. Only
        # what that slope leaves is summed over the nodes, whose weights lack digits at huge counts.
        own_slope, variance = u - self.deviation * pulls, 1 + self.deviation**2 * information
        slopes, inverse = posterior * own_slope, (variance > 0.5) / np.maximum(variance, 0.5)
        drift = slopes.sum(axis=0)
        joined[:, -1] -= (posterior * pulls).sum(0) + self.deviation * information * inverse * drift
        regression = joined * inverse[:, None]
        scores += (own_slope - drift)[..., None] * regression
        scores -= means
        scores *= np.sqrt(posterior)[..., None]
        spread = scores.reshape(u.size, -1)
        hessian -= spread.T @ spread + regression.T @ joined
        moving = drift, (1 - (slopes * (u - mode)).sum(axis=0)) * (precision >= 1)
        gradient = self.through_nodes(mode, at_mode, precision, *moving) - means.sum(axis=0)
        return _Sums(value, gradient, hessian, grams, [mode])

    def group_sums(self, by_row: Any) -> list[Floats]:
        """Turn each predictor's r, as (node, row), into X'r, as (node, group, coefficient)."""
        out, groups = [], len(self.sizes)
        numbers: Any = np.arange(len(by_row[0]) * groups, dtype=np.uint32)
        codes: Any = self.to_rows(numbers.reshape(-1, groups))
        for design, scores in zip(self.block.designs, by_row, strict=True):
            sums = GroupSums(design, len(codes) * groups)
            for own, score in zip(codes, scores, strict=True):
                sums.add(design, own, score)
            out.append(sums.total().reshape(len(codes), groups, design.width))
        return out

    def with_effect(self, weights: Weights) -> Floats:
        """Pick the curvatures between the effect's predictor and each predictor."""
        a, zeros = self.predictor, np.zeros(weights[0, 0].shape)
        return np.array([weights.get((min(a, b), max(a, b)), zeros) for b in range(len(self.eta))])

    def mean_hessian(
        self, u: Floats, posterior: Floats, found: Derivatives
    ) -> tuple[Grams, Floats, Floats, Floats]:
        """Average the Hessian of the loss over each group's posterior.

        Also return each group's part that joins u to every parameter, and its mean information.
        """
        block, grams, a = self.block, Grams(), self.predictor
        weights = {pair: w * self.to_rows(posterior) for pair, w in found.curvature.items()}
        means = {pair: w.sum(axis=0) for pair, w in weights.items()}
        add_grams(grams, block.designs, {pair: block.weighted(w) for pair, w in means.items()})
        mixed = self.with_effect(weights) * (by_row := self.to_rows(u))
        own = (mixed[a] * by_row).sum(axis=0) @ (self.weighted_column * self.column)
        mixed = mixed.sum(axis=1) * self.weighted_column
        last = np.append(block.rmatvec(mixed), own)
        hessian = np.zeros((len(last), len(last)))
        hessian[-1] = hessian[:, -1] = last

        joined = self.with_effect(means) * self.weighted_column
        of_coef = [sums[0] for sums in self.group_sums(joined[:, None])]
        by_group = self.deviation * np.column_stack([*of_coef, self.total(mixed[a] * self.column)])
        return grams, hessian, by_group, self.total(joined[a] * self.column)

    def through_nodes(
        self, mode: Floats, found: Derivatives, precision: Floats, of_mode: Floats, of_scale: Floats
    ) -> Floats:
        """Return the part of the gradient that comes from the nodes' moving with the parameters.

        `of_mode` is the criterion's derivative in the nodes' centre, and `of_scale` in the log of
        the root of their precision. Both tend to zero as the rule becomes exact.
        """
        block, a, z = self.block, self.predictor, self.deviation * self.column
        third = self.likelihood.curvature_slopes(
            block.y, self.eta_at(mode), (a, a), found, block.separated
        )
        of_eta = third * block.weighted(self.to_rows(of_scale / precision / 2) * z * z)
        adjoint = self.to_rows((of_mode + self.total(of_eta[a] * z)) / precision)
        of_eta -= self.with_effect(found.curvature) * block.weighted(adjoint * z)
        own = (
            of_eta[a] * self.to_rows(mode) + block.weighted(found.score[a]) * adjoint
        ) @ self.column
        own += self.deviation * (of_scale / precision) @ self.information(found)
        return np.append(block.rmatvec(of_eta), own)
