"""What a population's mean response does as one variable changes, by the cheapest exact route."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Mask
from linkfit.errors import DataError, warn
from linkfit.formula.syntax import Expr, brief
from linkfit.frames import Level
from linkfit.inference.effects.averages import AtEstimate
from linkfit.inference.effects.derivatives import Derivative
from linkfit.inference.effects.draw_averages import AtDraws
from linkfit.inference.effects.population import Population
from linkfit.inference.effects.settings import MOST_SETTINGS
from linkfit.inference.effects.variables import Variable
from linkfit.models.fitted import Fitted
from linkfit.progress import progress
from linkfit.solve.dataset import InMemoryData, RowBlock, add
from linkfit.solve.recession import RecessionCone
from linkfit.uncertainty.base import Quantities

MOST_CELLS = 2**26  # levels x outputs x coefficients
_PROBE_ROWS = 200
# Splitting the rows into cells costs about so many passes, and each cell as much as so many rows.
_SPLITTING_PASSES, _ROWS_PER_CELL = 8, 50_000


def design_rows(table: InMemoryData) -> Any:
    """Join all predictors' centred columns side by side, as a SciPy CSR array."""
    return sparse.hstack([design.to_csr() for design in table.designs], format="csr")


def offsets_of(rows: InMemoryData | RowBlock) -> Floats:
    """Return the offsets as (predictor, row), with zeros where there are none."""
    return np.array([np.zeros(len(rows.y)) if one is None else one for one in rows.offsets])


def mean_rows(population: Population, variable: Variable, levels: Sequence[Level]) -> Quantities:
    """Average the offsets, as the value, and the design's rows, with each level given in turn."""
    if cells := _cells(population, variable, levels):
        return _pooled(cells, partial(_shifted_rows, variable, levels))
    if not variable.additive:
        tables = (population.where({variable.key: level}).table for level in levels)
        return Quantities.joined([Quantities(*table.sum(_mean_row)) for table in tables])
    return _shifted_rows(variable, levels, population)


def _cells(population: Population, variable: Variable, levels: Sequence[Level]) -> list[Population]:
    """Split the rows by the factors that a variable interacts with, if that saves passes.

    In each cell it shifts all rows alike, so one pass serves every level.
    """
    partners = {name for term in variable.terms for name in term.variables} - {variable.name}
    encoders = population.encoding.encoders
    counts = [max(len(encoder.levels.get(name, ())) for encoder in encoders) for name in partners]
    is_simple = isinstance(variable.key, str) and not variable.in_offset and not population.pinned
    work = len(population.weights) * (len(levels) - _SPLITTING_PASSES)
    if not (
        is_simple and partners and 0 < prod(counts) < min(work / _ROWS_PER_CELL, MOST_SETTINGS)
    ):
        return []
    return [cell for _, cell in population.groups(sorted(partners))]


def _pooled(cells: Sequence[Population], average: Callable[[Population], Quantities]) -> Quantities:
    mass = sum(cell.mass for cell in cells)
    shares = (tuple(part * (cell.mass / mass) for part in average(cell)) for cell in cells)
    return Quantities(*reduce(add, shares))


def _shifted_rows(
    variable: Variable, levels: Sequence[Level], population: Population
) -> Quantities:
    offsets, rows = (part.repeat(len(levels), axis=0) for part in population.table.sum(_mean_row))
    coded = _dense(population.grid({variable.key: levels}).table)
    rows[:, variable.columns] = coded[:, variable.columns]
    return Quantities(offsets, rows)


def _mean_row(block: RowBlock) -> tuple[Floats, Floats]:
    weights = [block.weighted(np.ones(len(block.y)))] * len(block.designs)
    return block.total(offsets_of(block))[None], block.rmatvec(weights)[None]


@dataclass(frozen=True)
class MeanResponse:
    """A fit's prediction averaged over a population, as variables are set or moved."""

    fitted: Fitted
    population: Population

    @cached_property
    def averages(self) -> AtEstimate | AtDraws:
        fitted = self.fitted
        if fitted.posterior is None or fitted.glm is None:
            return AtEstimate(fitted.likelihood, fitted.estimate)
        return AtDraws(fitted.glm, fitted.posterior.draws)

    def mean(self, values: dict[Expr, Any]) -> Quantities:
        return self.averages.mean(self.population.where(values).table)

    def at_levels(self, variable: Variable, levels: Sequence[Level]) -> Quantities:
        """Average the response with every row given each level in turn."""
        require_cells(self.fitted, variable, len(levels))
        if not self.fitted.estimate.cones and (cells := _cells(self.population, variable, levels)):
            return _pooled(cells, partial(self._in_cell, variable, levels))
        found = self._by_shifting(variable, levels) if variable.additive else None
        return found or Quantities.joined(self._one_by_one(variable, levels))

    def _in_cell(self, variable: Variable, levels: Sequence[Level], cell: Population) -> Quantities:
        found = MeanResponse(self.fitted, cell)._by_shifting(variable, levels)
        assert found is not None  # Only a coefficient without a finite estimate prevents it.
        return found

    def _one_by_one(self, variable: Variable, levels: Sequence[Level]) -> list[Quantities]:
        found, n = [], len(self.population.weights)
        # One undetermined row makes a mean NaN, and a few rows show that far sooner than all.
        doubt = self.fitted.estimate.aliasing is not None and n > 10 * _PROBE_ROWS
        few = self.population.take(np.arange(0, n, n // _PROBE_ROWS)) if doubt else self.population
        with progress(f"Levels of {variable.name}", len(levels)) as advance:
            for level in levels:
                one = MeanResponse(self.fitted, few).mean({variable.key: level})
                if doubt and not np.isnan(one.value).all():
                    one = self.mean({variable.key: level})
                found.append(one)
                advance(1)
        return found

    def _by_shifting(self, variable: Variable, levels: Sequence[Level]) -> Quantities | None:
        estimate, columns = self.fitted.estimate, variable.columns
        rows = self.population.grid({variable.key: levels}).table
        coded = _dense(rows)
        coded[:, np.setdiff1d(np.arange(estimate.centring.width), columns)] = 0
        divergence = np.zeros((len(levels), len(rows.designs)))
        limits = estimate.cones
        touched = [limit for limit in limits if limit.directions[columns].count_nonzero()]
        if not touched:
            return self.averages.levels(self.population.table, columns, coded, divergence)
        if len(rows.designs) > 1:
            return None
        # Rows and levels diverge independently, so measure both from an ordinary level.
        options = {j: _divergence(touched, coded - coded[j]) for j in (0, len(levels) // 2, -1)}
        usual = min(options, key=lambda j: np.count_nonzero(options[j]))
        table = self.population.where({variable.key: levels[usual]}).table
        found = self.averages.levels(table, columns, coded, options[usual][:, None])
        doubtful = np.flatnonzero(np.isnan(found.value[:, 0]) & (options[usual] != 0)).tolist()
        exact = self._one_by_one(variable, [levels[j] for j in doubtful])
        for j, one in zip(doubtful, exact, strict=True):
            found.value[j], found.detail[j] = one.value[0], one.detail[0]
        return found

    def raised(self, variables: Sequence[Variable]) -> dict[str, Quantities]:
        """Average the response as it is, and with each variable raised by one."""
        if not variables:
            return {}
        estimate, frame = self.fitted.estimate, self.population.frame
        is_point = not estimate.cones
        linear = [variable for variable in variables if variable.linear and is_point]
        steps = np.zeros((1 + len(linear), estimate.centring.width))
        for step, variable in zip(steps[1:], linear, strict=True):
            step[variable.columns] = 1
        table = self.population.table
        divergence = np.zeros((len(steps), len(table.designs)))
        shifted = self.averages.levels(table, np.arange(0), steps, divergence)
        found = {v.name: shifted.take([0, j]) for j, v in enumerate(linear, 1)}
        for name in (variable.name for variable in variables if variable.name not in found):
            more = self.mean({name: frame.numbers(name) + 1})
            found[name] = Quantities.joined([shifted.take([0]), more])
        return found

    def slopes(self, variables: Sequence[Variable]) -> dict[str, Quantities]:
        """Average the slope in each variable. Those that enter linearly share one pass."""
        found = {v.name: self._slope(v) for v in variables if not v.linear}
        if linear := [variable for variable in variables if variable.linear]:
            columns = [variable.columns for variable in linear]
            together = self.averages.linear_slopes(self.population.table, columns)
            found |= {variable.name: together.take([j]) for j, variable in enumerate(linear)}
        return found

    def _slope(self, variable: Variable) -> Quantities:
        """Average the slope in a variable that enters through functions or interactions.

        A term is linear in each thing that it multiplies, so that thing's derivative replaces it.
        """
        population, table = self.population, self.population.table
        uncentred = [np.zeros_like(centre) for centre in population.centres]
        designs, masks = table.designs, list[Mask]()
        # A variable that only an offset reads still needs a table to carry the offset's slope.
        for expr, terms in (variable.smooth or {variable.name: []}).items():
            masks.append(np.zeros(self.fitted.estimate.centring.width, bool))
            for term in terms:
                masks[-1][term.columns] = True
            pinned = {}
            if terms:
                slope = self._derivative(variable, terms[0].part, expr)
                if not np.isfinite(population.kept(slope)).all():
                    warn(
                        f"'{brief(expr)}' has no finite slope in '{variable.name}' on some rows, "
                        "so the mean slope is NaN. Use at= to choose where to take it."
                    )
                    return Quantities(*(part * np.nan for part in self.mean({})))
                pinned[expr] = slope
            designs += population.encoded(pinned, uncentred).designs
        offsets = table.offsets + self._offset_slopes(variable)
        offsets += (None,) * (len(designs) - len(offsets))
        return self.averages.slope(replace(table, designs=designs, offsets=offsets), masks)

    def _derivative(self, variable: Variable, part: int, expr: Expr) -> Floats:
        frame, scope = self.population.frame, self.fitted.encoding.encoders[part].learned.scope
        slope = Derivative(scope, frame, variable.name).of(expr)
        return np.broadcast_to(slope, np.broadcast_shapes(np.shape(slope), (frame.n,)))

    def _offset_slopes(self, variable: Variable) -> tuple[Floats | None, ...]:
        if not variable.in_offset:
            return ()
        encoding, frame = self.fitted.encoding, self.population.frame
        slopes = np.zeros((len(encoding.encoders), frame.n))
        for part, encoder in enumerate(encoding.encoders):
            for offset in encoder.learned.terms.offsets:
                slopes[part] += self._derivative(variable, part, offset)
        slopes[0] += encoding.offset == variable.name
        if encoding.exposure == variable.name:
            slopes[0] += 1 / frame.numbers(variable.name)
        return encoding.by_predictor([self.population.kept(slope) for slope in slopes])


def _dense(table: InMemoryData) -> Floats:
    return np.hstack([design.to_array() for design in table.designs])


def _divergence(limits: Sequence[RecessionCone], functionals: Floats) -> Floats:
    return np.sum([limit.divergence(functionals) for limit in limits], axis=0)


def with_limits(fitted: Fitted, means: Quantities) -> Quantities:
    """Take the standard error from any mean that is a limit under separation."""
    if fitted.estimate.separation is not None:
        means.detail[~means.detail.any(axis=-1)] = np.nan
    return means


def logs_of(fitted: Fitted, name: str, means: Quantities) -> Quantities:
    """Take the logs of means, whose differences are those of ratios."""
    if (means.value < 0).any():
        raise DataError(
            f"A mean response is negative as '{name}' changes, so a ratio means nothing. "
            "Use kind='difference'."
        )
    return fitted.uncertainty.log(means)


def cells_per_level(fitted: Fitted) -> int:
    """Count the cells in the gradients of one level's means."""
    outputs = len(fitted.response.classes) if fitted.model.has_classes else 1
    return outputs * fitted.estimate.centring.width


def require_cells(fitted: Fitted, variable: Variable, levels: int) -> None:
    if levels * cells_per_level(fitted) > MOST_CELLS:
        raise DataError(
            f"'{variable.name}' has {levels:,} levels, too many to give each a standard error in "
            f"a model this wide (the limit is {MOST_CELLS:,} levels x coefficients). Name the "
            "other variables, or choose levels with means(at=)."
        )
