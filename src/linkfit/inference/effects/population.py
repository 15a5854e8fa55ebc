"""The rows that effects and means are averaged over, with some variables set to chosen values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import DataError, listing, warn
from linkfit.formula import Encoder
from linkfit.formula.calls import columns_in
from linkfit.formula.evaluate import Scope
from linkfit.formula.needs import gaps
from linkfit.formula.syntax import Expr, Node, brief
from linkfit.frames import Factor, Frame, Level, as_factor, match_levels
from linkfit.frames.convert import is_scalar, repeated
from linkfit.inference.effects.settings import require_settings
from linkfit.inference.effects.variables import Variable
from linkfit.inference.predictions.predict import targets
from linkfit.models.encoding import Encoding, refuse_rows
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.solve.dataset import InMemoryData, RowBlock
from linkfit.solve.weights import copies, row_exposure, row_trials, row_weights

S = TypeVar("S", bound=np.generic)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Pinned(Scope):
    """A scope that gives some expressions fixed columns, and evaluates others on its own frame."""

    scope: Scope
    frame: Frame
    pinned: Mapping[Expr, Any]

    def column(self, expr: Expr, frame: Frame) -> Any:
        return self.pinned[expr] if expr in self.pinned else self.scope.column(expr, self.frame)


class Extent(NamedTuple):
    """The range and mean of a numeric column, over rows of total weight `mass`."""

    low: float
    high: float
    only_ends: bool  # it takes no value between them
    mean: float
    mass: float
    whole: bool  # It takes only whole numbers.


@dataclass(frozen=True)
class Population:
    encoding: Encoding
    centres: tuple[Floats, ...]
    frame: Frame
    used: Mask | None  # the frame's rows that count, if not all
    weights: Floats  # of those; they sum to one
    threads: int
    pinned: Mapping[Expr, Any] = field(default_factory=dict)
    mass: float = 1.0  # The rows stand for this many cases.

    @staticmethod
    def of(fitted: Fitted, what: str) -> "Population":
        training = fitted.rows_for(what)
        training.require_in_memory(what)
        return Population.on(fitted, training)

    @staticmethod
    def on(fitted: Fitted, training: Training) -> "Population":
        rows, centres = training.problem.rows, fitted.estimate.centring.centres
        weights = rows.bare().collect(partial(_represented, fitted.sampling))
        frame, used, mass, threads = training.frame, training.used, weights.sum(), rows.head.threads
        _refuse_gaps(fitted.encoding, frame, used)
        return Population(fitted.encoding, centres, frame, used, weights / mass, threads, mass=mass)

    @staticmethod
    def over(fitted: Fitted, data: Any) -> "Population":
        """Make a population of the complete rows of other data, which need no response."""
        rows = targets(fitted, data, random="zero")  # An averaged fit has them as predictors.
        weights = _given_weights(fitted.encoding, rows.frame)
        used = weights > 0 if rows.missing is None else (weights > 0) & ~rows.missing
        if not used.any():
            raise DataError("No usable rows: each has a missing value. Check the data.")
        _refuse_gaps(fitted.encoding, rows.frame, used)
        centres, shares = fitted.estimate.centring.centres, weights[used] / weights[used].sum()
        return Population(fitted.encoding, centres, rows.frame, used, shares, rows.table.threads)

    @cached_property
    def rows(self) -> Ints | None:
        return None if self.used is None else np.flatnonzero(self.used)

    @cached_property
    def table(self) -> InMemoryData:
        """The encoded rows, whose `y` is a placeholder."""
        return self.encoded(self.pinned, self.centres)

    def encoded(self, pinned: Mapping[Expr, Any], centres: Sequence[Floats]) -> InMemoryData:
        """Encode the rows, with the `pinned` columns in place of some of what terms multiply."""
        encoding, frame = self.encoding, self.frame
        if pinned:
            encoders = tuple(self._pinning(encoder, pinned) for encoder in encoding.encoders)
            encoding = replace(encoding, encoders=encoders)
            frame = frame.assign({k: v for k, v in pinned.items() if isinstance(k, str)})
        columns = encoding.encode(frame, "error", self.used)
        designs = encoding.designs(columns, frame.n, centres, self.rows)
        offsets = tuple(None if offset is None else self.kept(offset) for offset in columns.offsets)
        y = np.broadcast_to(0.0, len(self.weights))
        return InMemoryData(designs, y, offsets, self.weights, threads=self.threads)

    def _pinning(self, encoder: Encoder, pinned: Mapping[Expr, Any]) -> Encoder:
        state = encoder.learned
        own = state.scope
        scope = _Pinned(own.functions, own.states, scope=own, frame=self.frame, pinned=pinned)
        return Encoder(state._replace(scope=scope))

    def kept(self, values: NDArray[S]) -> NDArray[S]:
        """Keep those of the values per row of the frame that belong to used rows."""
        return values if self.rows is None else values[..., self.rows]

    def where(self, values: Mapping[Expr, Any]) -> "Population":
        """Set columns, or factors made of them, to one value or to one per row."""
        if not values:
            return self
        columns = {key: value for key, value in values.items() if isinstance(key, str)}
        made: dict[Expr, Any] = {
            key: as_factor(repeated(value, self.frame.n, key.text)) if is_scalar(value) else value
            for key, value in values.items()
            if isinstance(key, Node)
        }
        return replace(self, frame=self.frame.assign(columns), pinned={**self.pinned, **made})

    def take(self, positions: Ints) -> "Population":
        frame = self.frame.take(positions if self.rows is None else self.rows[positions])
        weights = self.weights[positions]
        weights, mass = weights / weights.sum(), weights.sum() * self.mass
        return replace(self, frame=frame, used=None, weights=weights, pinned={}, mass=mass)

    def systematic(self, size: int, order: Ints) -> "Population":
        """Take a systematic sample of at most `size` rows, by their weights in this order."""
        if len(order) <= size:
            return self
        steps = np.searchsorted(np.cumsum(self.weights[order]), (np.arange(size) + 0.5) / size)
        return replace(self.take(order.take(steps, mode="clip")), weights=np.full(size, 1 / size))

    def grid(self, values: Mapping[Expr, Sequence[Level]]) -> "Population":
        """Cross the values, the last changing fastest. Other columns are as in the first row."""
        sizes = [len(levels) for levels in values.values()]
        return self.cells(values, dict(zip(values, crossed(sizes), strict=True)), prod(sizes))

    def cells(
        self, values: Mapping[Expr, Sequence[Level]], places: Mapping[Expr, Ints], n: int
    ) -> "Population":
        """Make `n` rows that have the values at these places, and are otherwise the first row."""
        columns: dict[Expr, Any] = {}
        for key, levels in values.items():
            codes = places[key]
            numbers = all(isinstance(v, int | float) and not isinstance(v, bool) for v in levels)
            columns[key] = Factor(codes, tuple(levels))
            if numbers and isinstance(key, str):
                columns[key] = np.array(levels)[codes]
        return self.take(np.zeros(n, int)).where(columns)

    def levels(self, variable: Variable) -> list[Level]:
        """List a factor's levels, the base first, or the values that another column takes."""
        if variable.levels is not None:
            return variable.levels
        factor = self.frame.factor(variable.name)
        sizes = np.bincount(self.kept(factor.codes))
        return [factor.levels[code] for code in np.flatnonzero(sizes)]

    def combinations(self, sets: Sequence[Mapping[str, Sequence[Level]]]) -> list[pd.DataFrame]:
        """For each set of columns, list the combinations that occur, as places among its levels."""
        codes = {}
        for name, levels in {name: v for one in sets for name, v in one.items()}.items():
            factor = self.frame.factor(name)
            codes[name] = np.array(match_levels(factor.levels, levels))[self.kept(factor.codes)]
        return [pd.DataFrame({name: codes[name] for name in one}).drop_duplicates() for one in sets]

    def extents(self, names: Sequence[str]) -> list[Extent]:
        found = []
        for x in (self.kept(self.frame.numbers(name)) for name in names):
            low, high = float(x.min()), float(x.max())
            only_ends = bool(((x == low) | (x == high)).all())
            whole = all((some == some.round()).all() for some in (x[:64], x))
            found.append(Extent(low, high, only_ends, float(x @ self.weights), self.mass, whole))
        return found

    def indicators(self, names: Sequence[str]) -> list[str]:
        """Pick the numeric columns that hold only 0 and 1. A few rows rule out most others."""
        columns = ((name, self.kept(self.frame.numbers(name))) for name in names)
        return [n for n, x in columns if all(np.isin(some, (0, 1)).all() for some in (x[:64], x))]

    def groups(self, by: Sequence[str]) -> Iterator[tuple[tuple[Level, ...], "Population"]]:
        """Group the rows by the columns' values, leaving out rows where one is missing."""
        if not by:
            yield (), self
            return
        factors = [self.frame.factor(name) for name in by]
        codes = pd.DataFrame({k: self.kept(f.codes) for k, f in enumerate(factors)})
        grouped = codes.groupby(list(codes.columns))
        require_settings(grouped.ngroups, f"by={listing(by)}")
        for key, positions in sorted(grouped.indices.items()):
            if np.min(key) >= 0:
                pairs = zip(factors, np.ravel(key), strict=True)
                yield tuple(factor.levels[code] for factor, code in pairs), self.take(positions)


def crossed(sizes: Sequence[int]) -> list[Ints]:
    """Give each of some factors its places in all their combinations. The last changes fastest."""
    cells = np.arange(prod(sizes))
    return [cells // prod(sizes[k + 1 :]) % size for k, size in enumerate(sizes)]


def _given_weights(encoding: Encoding, frame: Frame) -> Floats:
    """Count the cases that each of some new rows stands for, by the fit's columns of weights."""
    weights = np.ones(frame.n)
    for keyword in ("freq", "sampling_weights"):
        if (name := getattr(encoding, keyword)) is None:
            continue
        if name not in frame:
            warn(f"The fit has {keyword}, but data= has no column '{name}', so rows count alike.")
            continue
        values = frame.numbers(name)
        refuse_rows(
            frame, (values < 0) | np.isinf(values), None, f"'{name}' is negative or infinite"
        )
        weights *= values
    return weights


def _refuse_gaps(encoding: Encoding, frame: Frame, used: Mask | None) -> None:
    """Refuse a value that is missing in an untaken branch of ifelse(), which an effect may take."""
    for encoder in encoding.encoders:
        for node in encoder.learned.terms.needs.conditionals:
            for name in columns_in(node):
                if (missing := gaps(frame, (name,))) is not None:
                    what = f"Effects and means need every variable, but '{name}' is missing"
                    remedy = f"Fill it in, or make a column of {brief(node)} and fit again."
                    refuse_rows(frame, missing, used, what, remedy)


def _represented(sampling: bool, block: RowBlock) -> Floats:
    """Count the cases that each row stands for. Precision weights and trials do not count."""
    if not sampling:
        return copies(block)
    return row_weights(block) / (row_trials(block) * row_exposure(block))
