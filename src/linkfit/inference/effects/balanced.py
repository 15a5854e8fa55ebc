"""The balanced grid: all levels of each factor weigh alike, and numbers stand at their means."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import permutations
from math import prod

import numpy as np
import pandas as pd
from scipy import sparse

from linkfit.errors import DataError, listing
from linkfit.formula.calls import columns_in
from linkfit.formula.syntax import Expr
from linkfit.frames import Level, match_levels
from linkfit.inference.effects.margins import design_rows, offsets_of
from linkfit.inference.effects.population import Population, crossed
from linkfit.inference.effects.reference_grid import ReferenceGrid
from linkfit.inference.effects.variables import Variable, Variables
from linkfit.models.encoding import Encoding
from linkfit.models.fitted import Fitted
from linkfit.uncertainty.base import Quantities

MOST_GRID_ROWS = 2_000_000
_PROBE_ROWS = 5000
_Values = Mapping[Expr, list[Level]]


@dataclass(frozen=True)
class BalancedGrid:
    """All combinations of the variables' values, but of nested factors only those that occur."""

    fitted: Fitted
    known: Variables
    reference: ReferenceGrid
    values: _Values  # of every variable outside the nest
    nested: _Values  # of those in it
    nest: pd.Series  # It has each cell's weight, by the positions of its levels in `nested`.

    @staticmethod
    def of(fitted: Fitted, known: Variables, reference: ReferenceGrid) -> "BalancedGrid":
        values = _values(known, reference)
        # Nesting leaves cells empty, which shows as aliasing unless a penalty or a prior hides it.
        may_nest = fitted.estimate.aliasing is not None or fitted.uncertainty.is_shrunken
        parents = _parents(known, reference, values) if may_nest else {}
        nest = _nest(reference, values, parents) if parents else pd.Series([1.0])
        nested = {name: values.pop(name) for name in nest.index.names if parents}
        return BalancedGrid(fitted, known, reference, values, nested, nest)

    def where(self, fixed: Mapping[Expr, Level], focus: Variable) -> "BalancedGrid":
        """Fix some variables. No cell may be left, if the data never nest those levels."""
        values, nest = dict(self.values), self.nest
        for key, value in fixed.items():
            if key in self.nested:
                (place,) = match_levels([value], self.nested[key])
                nest = nest[nest.index.get_level_values(key) == place]
            else:
                values[key] = [value]
        # As in emmeans, a comparison follows its numbers to their means, and cut(age, 3) does not.
        for step in self.known.made.values():
            is_comparison = all(isinstance(level, bool) for level in step.levels or ())
            is_set = not {*fixed, focus.key}.isdisjoint([step.key, *columns_in(step.key)])
            if not is_comparison and not is_set:
                values[step.key] = self.reference.levels(step)
        values.pop(focus.key, None)
        return replace(self, values=values, nest=nest)

    def rows(self) -> Population:
        return self._cells(self.values, self.nest)

    def mean_rows(self, focus: Variable, levels: list[Level]) -> Quantities:
        """Do as `margins.mean_rows`. A term needs only the grid of its own variables."""
        known, encoding, grid = self.known, self.fitted.encoding, {**self.values, **self.nested}

        def varying(names: Iterable[Expr]) -> frozenset[Expr]:
            return frozenset(name for name in names if len(grid.get(name, ())) > 1)

        of_offset = varying(name for name, variable in known.items() if variable.in_offset)
        columns: dict[tuple[frozenset[Expr], bool], list[int]] = defaultdict(list)
        centring = self.fitted.estimate.centring
        in_terms = np.concatenate([np.zeros(0, int), *(term.columns for term in encoding.terms)])
        first = centring.width - (encoding.absorbed.width if encoding.absorbed else 0)
        columns[of_offset, True] = np.setdiff1d(range(first), in_terms).tolist()
        focal = {term.label for term in focus.terms}
        for term in encoding.terms:
            made = [known.made[label].key for label in term.factors if label in known.made]
            read = varying([*term.variables, *made])
            columns[read, term.label in focal or read == of_offset].extend(term.columns)
        rows = np.zeros((len(levels), centring.width))
        for (read, moves), own in columns.items():
            small = {key: v if key in read else v[:1] for key, v in self.values.items()}
            shown = levels if moves else levels[:1]
            nest = self.nest.iloc[:1] if read.isdisjoint(self.nested) else self.nest
            cells = self._cells({focus.key: shown, **small}, nest)
            shares = len(shown) * cells.weights[: len(cells.weights) // len(shown)]
            average = sparse.kron(sparse.eye_array(len(shown)), shares[None])
            rows[:, own] = (average @ design_rows(cells.table)[:, own]).toarray()
            if read == of_offset:
                offsets = average @ offsets_of(cells.table).T
        for span in encoding.absorbed.spans.values() if encoding.absorbed else ():
            rows[:, first:][:, span] = 1 / (span.stop - span.start)
        return Quantities(offsets, rows)

    def _cells(self, values: _Values, nest: pd.Series) -> Population:
        """Cross the values with each other and with the nest, which changes fastest."""
        sizes = [*map(len, values.values()), len(nest)]
        _require_size(prod(sizes))
        *places, cell = crossed(sizes)
        codes = dict(zip(values, places, strict=True))
        codes |= {key: nest.index.get_level_values(key).to_numpy()[cell] for key in self.nested}
        cells = self.reference.example.cells({**values, **self.nested}, codes, len(cell))
        weights = nest.to_numpy()[cell]
        return replace(cells, weights=weights / weights.sum())


def require_balanceable(encoding: Encoding, by: Iterable[str]) -> None:
    """Absorbed levels weigh alike without being in the grid, so nothing else may depend on them."""
    read = {*by, *encoding.encoders[0].variables, encoding.offset, encoding.exposure}
    if encoding.absorbed and (shared := [v for v in encoding.absorbed.variables if v in read]):
        raise DataError(
            f"A balanced grid cannot set {listing(shared)}, which is absorbed, and which a term or "
            "the groups need. Use over='data', or write it as an ordinary term."
        )


def _require_size(size: int) -> None:
    if size > MOST_GRID_ROWS:
        raise DataError(
            f"The balanced grid has {size:,} cells; the limit is {MOST_GRID_ROWS:,}. "
            "Fix some factors with at=, or use over='data'."
        )


def _values(known: Variables, reference: ReferenceGrid) -> dict[Expr, list[Level]]:
    """Build emmeans' grid: a factor's levels, both values of a number with two, else its mean."""
    numeric = [name for name, variable in known.items() if variable.numeric]
    extents = dict(zip(numeric, reference.extents(numeric), strict=True))
    grid: dict[Expr, list[Level]] = {}
    for name, variable in known.items():
        if (x := extents.get(name)) is None:
            grid[name] = reference.levels(variable)
        else:
            two = x.only_ends and x.low < x.high and variable.terms
            grid[name] = [x.low, x.high] if two else [x.mean]
    return grid


def _parents(known: Variables, reference: ReferenceGrid, values: _Values) -> dict[str, list[str]]:
    """Find what each factor is nested in: by the formula, as in a / b, or by its rows."""
    factors = [name for name in known if len(values[name]) > 1 and known[name].terms]
    terms = {name: {(term.part, term.label) for term in known[name].terms} for name in factors}
    pairs = list(permutations(factors, 2))
    nests = [(inner, outer) for inner, outer in pairs if terms[inner] < terms[outer]]
    finer = [(a, b) for a, b in pairs if len(values[a]) > len(values[b])]
    few = reference.example.take(np.arange(min(len(reference.example.weights), _PROBE_ROWS)))
    for rows in (few, reference):  # A few rows rule out most pairs.
        seen = rows.combinations([{name: values[name] for name in pair} for pair in finer])
        found = {pair: cells[pair[0]] for pair, cells in zip(finer, seen, strict=True)}
        finer = [pair for pair, inner in found.items() if inner.is_unique]
    nests += [pair for pair in finer if len(found[pair]) == len(values[pair[0]])]
    parents = defaultdict(list)
    for inner, outer in dict.fromkeys(nests):
        parents[inner].append(outer)
    return parents


def _nest(reference: ReferenceGrid, values: _Values, parents: dict[str, list[str]]) -> pd.Series:
    """Share each parent's weight equally among the levels that occur in it."""
    sets = [{name: values[name] for name in (inner, *outer)} for inner, outer in parents.items()]
    nest = pd.DataFrame({0: [1.0]})  # No variable's name is a number.
    seen = zip(parents.values(), reference.combinations(sets), strict=True)
    for k, (outer, cells) in enumerate(seen, 1):
        cells[k] = 1 / cells.groupby(outer).transform("size")
        shared = [name for name in cells if name in nest]
        _require_size(len(nest) * (1 if shared else len(cells)))
        nest = nest.merge(cells, on=shared) if shared else nest.merge(cells, how="cross")
    return nest.set_index([name for name in nest if isinstance(name, str)]).prod(axis=1)
