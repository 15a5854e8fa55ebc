"""Predictions and slopes averaged over rows, with their gradients for the delta method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints, Mask
from linkfit.families.links import Identity, Log
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.solve.dataset import InMemoryData, RowBlock
from linkfit.solve.estimate import Estimate
from linkfit.solve.rank import NEGLIGIBLE
from linkfit.uncertainty.base import Quantities

_STEP = 1e-5  # This step of a central difference is on the scale of a logit or a log.


def split(block: RowBlock, count: int) -> list[RowBlock]:
    """Split a block that has several sets of `count` predictors into a block for each set."""
    return [
        replace(block, designs=block.designs[k : k + count], offsets=block.offsets[k : k + count])
        for k in range(0, len(block.designs), count)
    ]


def factorises(glm: GLM) -> bool:
    """Say whether a shift scales or moves every mean alike, so that one pass serves all levels."""
    return not glm.bounded and type(glm.link) in (Log, Identity)


def without(columns: Ints, coef: Floats) -> Floats:
    out = coef.copy()
    out[..., columns] = 0
    return out


@dataclass(frozen=True)
class AtEstimate:
    """Averages at the estimate. Each method takes rows whose weights sum to one."""

    likelihood: Likelihood
    estimate: Estimate

    def mean(self, table: InMemoryData) -> Quantities:
        origin = np.zeros((1, len(table.designs)))
        value, _, gradient = table.sum(partial(self._shifted, origin))
        return Quantities(value, gradient)

    def levels(
        self, table: InMemoryData, columns: Ints, coded: Floats, divergence: Floats
    ) -> Quantities:
        """Average the means with `columns` cleared, and each row of `coded` added in turn.

        `divergence` (level, predictor) is what separation adds, beyond their part in those rows.
        """
        coef, parts = self.estimate.coef, self.estimate.centring.parts
        shifts = np.array([coded[:, part] @ coef[part] for part in parts]).T + divergence
        rest = replace(self, estimate=replace(self.estimate, coef=without(columns, coef)))
        value, slopes, gradient = rest._at_shifts(table, shifts)
        np.copyto(gradient, 0.0, where=np.isin(np.arange(len(coef)), columns))
        for k, part in enumerate(parts):
            gradient[..., part] += slopes[:, :, k, None] * coded[:, None, part]
        return Quantities(value, gradient)

    def linear_slopes(self, table: InMemoryData, columns: Sequence[Ints]) -> Quantities:
        """Average the slopes of variables that each have some coefficients to themselves."""
        slopes, gradients = table.sum(self._predictor_slopes)
        coef, predictor = self.estimate.coef, self.estimate.centring.predictor_of
        limit = coef + self._coefficient_divergence()
        value = np.array([slopes[:, predictor[own]] @ limit[own] for own in columns])
        detail = np.array([coef[own] @ gradients[:, predictor[own]] for own in columns])
        for gradient, own in zip(detail, columns, strict=True):
            gradient[:, own] += slopes[:, predictor[own]]
        return Quantities(value, detail)

    def slope(self, table: InMemoryData, masks: Sequence[Mask]) -> Quantities:
        """Average the slope in one variable, by the chain rule.

        `table` has the predictors' designs, then their derivatives for each mask of coefficients.
        The offsets are differentiated likewise.
        """
        value, gradient, moved, gross = table.sum(partial(self._slope, masks, self._direction()))
        return Quantities(np.where(moved > NEGLIGIBLE * gross, np.nan, value)[None], gradient[None])

    def _at_shifts(self, table: InMemoryData, shifts: Floats) -> list[Floats]:
        """Return the mean, its slopes and its gradient, with each shift added to every row."""

        def at(shifts: Floats) -> list[Floats]:
            return list(table.sum(partial(self._shifted, shifts)))

        model = self.likelihood
        if isinstance(model, GLM) and factorises(model):
            middle = np.median(np.append(shifts[np.isfinite(shifts)], 0.0), keepdims=True)
            found, moves = at(middle[None]), shifts[:, 0] - middle
            log = isinstance(model.link, Log)
            scales = np.exp(moves) if log else np.ones(len(moves))
            value, slopes, gradient = (np.multiply.outer(scales, part[0]) for part in found)
            return [value if log else value + moves[:, None], slopes, gradient]
        if model.bounded or np.count_nonzero(shifts.any(axis=0)) != 1:
            return at(shifts)
        return _interpolated(at, shifts)

    def _eta(self, block: RowBlock) -> Floats:
        return self.estimate.eta(self.likelihood, block)

    def _slopes(self, eta: Floats) -> Floats:
        return _flat_in_limit(self.likelihood.mean_slopes(eta), eta)

    def _bend(self, eta: Floats, k: int) -> Floats:
        """Differentiate `_slopes` with respect to predictor k."""
        if isinstance(self.likelihood, GLM):
            return _flat_in_limit(self.likelihood.link.bend(eta[0])[None, None], eta)
        step = _STEP * np.eye(len(eta))[k, :, None]
        return (self._slopes(eta + step) - self._slopes(eta - step)) / (2 * _STEP)

    def _shifted(self, shifts: Floats, block: RowBlock) -> tuple[Floats, Floats, Floats]:
        eta, found = self._eta(block), []
        for shift in shifts:
            moved = eta + shift[:, None]
            slopes = block.weighted(self._slopes(moved))
            gradient = [block.rmatvec(of_output) for of_output in slopes]
            found.append((block.total(self.likelihood.mean(moved)), slopes.sum(axis=-1), gradient))
        value, total, gradients = map(np.array, zip(*found, strict=True))
        return value, total, gradients

    def _predictor_slopes(self, block: RowBlock) -> tuple[Floats, Floats]:
        eta = self._eta(block)
        bends = (block.weighted(self._bend(eta, k)) for k in range(len(eta)))
        gradients = np.array([[block.rmatvec(of_output) for of_output in bend] for bend in bends])
        return block.total(self._slopes(eta)), gradients.swapaxes(0, 1)

    def _slope(
        self, masks: Sequence[Mask], direction: Floats | None, both: RowBlock
    ) -> tuple[Floats, Floats, Floats, Floats]:
        block, *derivatives = split(both, len(self.estimate.centring.centres))
        eta, pairs = self._eta(block), list(zip(derivatives, masks, strict=True))
        rate = np.sum([d.eta(self.estimate.coef * mask) for d, mask in pairs], axis=0)
        slopes = block.weighted(self._slopes(eta))
        turn = block.weighted(sum(self._bend(eta, k) * r for k, r in enumerate(rate)))  # type: ignore[arg-type]
        gradient = [
            block.rmatvec(turned) + sum(d.rmatvec(own) * mask for d, mask in pairs)
            for own, turned in zip(slopes, turn, strict=True)
        ]
        moved = gross = np.zeros(len(slopes))
        if direction is not None:
            ways = [(d, direction * mask) for d, mask in pairs]
            net = np.sum([d.product(way) for d, way in ways], axis=0)
            size = np.sum([_absolute(d).product(np.abs(way)) for d, way in ways], axis=0)
            moved = np.abs((slopes * net).sum(axis=1)).sum(axis=1)
            gross = (np.abs(slopes) * size).sum(axis=(1, 2))
        return (slopes * rate).sum(axis=(1, 2)), np.array(gradient), moved, gross

    def _direction(self) -> Floats | None:
        """Mix at random all the directions in which the estimate is not determined."""
        rng, cones = np.random.default_rng(0), self.estimate.cones
        ways = [cone.directions @ rng.uniform(1, 2, cone.directions.shape[1]) for cone in cones]
        return np.sum(ways, axis=0) if ways else None

    def _coefficient_divergence(self) -> Floats | float:
        if not (cones := self.estimate.cones):
            return 0.0
        each = sparse.eye_array(self.estimate.centring.width, format="csr")
        return np.sum([cone.divergence(each) for cone in cones], axis=0)


def _absolute(block: RowBlock) -> RowBlock:
    return replace(block, designs=[design.applied(np.abs) for design in block.designs])


def _flat_in_limit(values: Floats, eta: Floats) -> Floats:
    """A derivative that is 0 x infinity at an infinite predictor is zero."""
    if np.isfinite(eta).all():
        return values
    limit = np.isinf(eta).any(axis=0) & ~np.isnan(eta).any(axis=0)
    return np.where(limit & np.isnan(values), 0.0, values)


def _interpolated(at: Callable[[Floats], list[Floats]], shifts: Floats) -> list[Floats]:
    """Interpolate the averages at many shifts from their values at a few Chebyshev nodes.

    They are smooth in one shift. For a logistic model of 100,000 rows, this made `effects()` 1.8
    times as fast with a factor of 50 levels, 3.5 times with 100 and 13 times with 500.
    """
    chebyshev, k = np.polynomial.chebyshev, int(shifts.any(axis=0).argmax())
    finite = np.isfinite(shifts[:, k])
    low, high = np.quantile(np.append(shifts[finite, k], 0.0), [0, 1])
    count = 16 + 4 * int(high - low)
    while 2 * count < np.count_nonzero(finite) and low < high:
        nodes, points = chebyshev.chebpts1(count), np.zeros((count, shifts.shape[1]))
        points[:, k] = low + (high - low) * (nodes + 1) / 2
        known, to_series = at(points), np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
        if np.abs(to_series[-2:] @ known[0]).max() <= 1e-11 * np.abs(known[0]).min():
            places = 2 * (np.where(finite, shifts[:, k], low) - low) / (high - low) - 1
            weights = chebyshev.chebvander(places, count - 1) @ to_series
            found = [np.tensordot(weights, part, 1) for part in known]
            if not finite.all():
                ends, which = np.unique(shifts[~finite], axis=0, return_inverse=True)
                for part, exact in zip(found, at(ends), strict=True):
                    part[~finite] = exact[which.ravel()]
            return found
        count *= 2
    return at(shifts)
