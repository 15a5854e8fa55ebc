"""An encoder turns any frame into design pieces, with what it learned from the training rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.design.pieces import DenseColumns, Indicators, Intercept, Piece, Sparse
from linkfit.errors import DataError, listing, nearest, require_choice
from linkfit.formula.algebra import Product
from linkfit.formula.calls import columns_in, factor_call, smoothed
from linkfit.formula.contrasts import Coding
from linkfit.formula.evaluate import Scope
from linkfit.formula.in_memory import MissingMask
from linkfit.formula.products import multiply, require_cells
from linkfit.formula.syntax import Expr, Node, brief
from linkfit.formula.term_columns import TermColumns
from linkfit.formula.terms import Terms
from linkfit.frames.columns import Factor, Level, match_levels
from linkfit.frames.frame import Frame, union


class Learned(NamedTuple):
    """This is all that an encoder learned from the training rows."""

    terms: Terms
    scope: Scope
    codings: dict[Expr, Coding]  # Each variable that is a factor has one.
    widths: dict[Expr, int]  # Each variable that is a matrix has one.
    kept: frozenset[Product]  # In these terms, factors keep a column for every level.
    categorical: frozenset[str]  # These columns of the data were not numeric.


class Term(NamedTuple):
    label: str
    columns: range
    variables: tuple[str, ...]  # The term reads these columns of the data.
    factors: tuple[str, ...]  # These label the variables that it multiplies.


@dataclass(frozen=True)
class Encoded:
    """The pieces cover all of a frame's rows. A row in `missing` may hold anything."""

    pieces: tuple[Piece, ...]
    offset: Floats | None
    missing: Mask | None
    unseen: dict[str, Mask]


class Encoder:
    def __init__(self, learned: Learned) -> None:
        self.learned = learned
        self._layout = TermColumns(learned.terms, learned.codings, learned.widths, learned.kept)
        self.names = self._layout.names
        self.intercept = learned.terms.intercept

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """List the terms in column order. The intercept is not a term."""
        found, start = [], int(self.intercept)
        for product in self.learned.terms.products:
            block = self._layout.blocks.get(product)
            columns = block.columns if block else range(start, start + 1)
            labels = tuple(map(self.learned.terms.label, product))
            read = dict.fromkeys(n for v in product for n in columns_in(v)) if block else labels
            found.append(Term(":".join(labels), columns, tuple(read), labels))
            start = columns.stop
        return tuple(found)

    def has_every_level(self, product: Product) -> tuple[bool, ...]:
        """Say of each variable in a term whether it is a factor with a column for every level."""
        block = self._layout.blocks.get(product)
        return block.full if block else (False,)

    @cached_property
    def constant(self) -> range:
        """Return the columns that sum to one on every training row, if any do by construction."""
        if self.intercept:
            return range(1)
        dummies = [term for term, block in self._layout.blocks.items() if block.full == (True,)]
        dummies.sort(key=self.learned.kept.__contains__)
        return self._layout.blocks[dummies[0]].columns if dummies else range(0)

    @cached_property
    def levels(self) -> dict[str, list[Level]]:
        """List each factor's levels, the base first."""
        return {label: list(coding.levels) for label, coding in self._codings.items()}

    @cached_property
    def _codings(self) -> dict[str, Coding]:
        """A factor in i() shares its label with any other coding of it, which then has it."""
        terms, found = self.learned.terms, dict[str, Coding]()
        for variable, coding in self.learned.codings.items():
            if variable not in terms.only_in_i or terms.label(variable) not in found:
                found[terms.label(variable)] = coding
        return found

    @cached_property
    def base(self) -> dict[str, Level]:
        return {label: levels[0] for label, levels in self.levels.items()}

    @cached_property
    def contrasts(self) -> dict[str, str]:
        """Name each factor's contrast: "treatment", "sum", "helmert" or "poly"."""
        return {label: coding.contrast for label, coding in self._codings.items()}

    @cached_property
    def variables(self) -> dict[str, str]:
        """Tell whether each column that the terms or offsets read is a "number" or a "factor"."""
        terms = self.learned.terms
        numeric = set(terms.bare)
        for call in (*terms.calls, *terms.offsets):
            for inner in smoothed(call) if call in terms.smooths else [factor_call(call).inner]:
                is_factor = isinstance(inner, str) and call not in terms.smooths
                numeric.update(() if is_factor else columns_in(inner))
        numeric -= self.learned.categorical
        return {name: "number" if name in numeric else "factor" for name in terms.columns}

    def encode(self, frame: Frame, *, unseen: str = "error", used: Mask | None = None) -> Encoded:
        """Encode a frame's rows. A fault on a row outside `used` only makes that row missing."""
        require_choice("unseen", unseen, ("error", "nan", "base"))
        if self.learned.terms.calls:  # A test such as x == 5 would silently take text.
            for run in frame.runs(self.learned.terms.columns):
                if isinstance(run.values, Factor) and self.variables[run.names[0]] == "number":
                    frame.numbers(run.names[0])
        return _Encoding(self.learned, self._layout, frame, unseen, used).result()


class _Encoding:
    """This holds the state while one frame is encoded."""

    def __init__(
        self,
        learned: Learned,
        layout: TermColumns,
        frame: Frame,
        policy: str,
        used: Mask | None,
    ) -> None:
        self.terms: Terms = learned.terms
        self.scope: Scope = learned.scope
        self.codings: Mapping[Expr, Coding] = learned.codings
        self.widths, self.kept, self.blocks = learned.widths, learned.kept, layout.blocks
        self.frame, self.policy = frame, policy
        self.missing_mask = MissingMask(frame, self.terms.needs, self.scope, used)
        self.unseen: dict[str, Mask] = {}

    def result(self) -> Encoded:
        pieces: list[Piece] = [Intercept()] if self.terms.intercept else []
        for names, term in self.terms.stretches:
            pieces += self.product(term) if term else self.bare_columns(names)
        offset = self.offset() if self.terms.offsets else None
        missing = self.missing_mask.missing
        if self.policy != "base":
            missing = union((missing, *self.unseen.values()))
        return Encoded(tuple(pieces), offset, missing, self.unseen)

    def offset(self) -> Floats:
        total = np.zeros(self.frame.n)
        for call in self.terms.offsets:
            with np.errstate(all="ignore"):
                total += self.scope.numbers(call, self.frame)
            self.missing_mask.require_finite(brief(call), total)
        return total

    def bare_columns(self, names: tuple[str, ...]) -> Iterator[Piece]:
        for run in self.frame.runs(names):
            if not isinstance(run.values, Factor) and self.codings.keys().isdisjoint(run.names):
                dense = isinstance(run.values, np.ndarray)
                yield DenseColumns(run.values) if dense else Sparse(run.values.T)
                continue
            for name in run.names:
                if name not in self.codings:
                    yield self.numeric(name)
                    continue
                factor = run.values if isinstance(run.values, Factor) else self.frame.factor(name)
                yield self.coded(name, factor, (name,), self.blocks[name,].full[0])

    def product(self, term: Product) -> list[Piece]:
        parts = [
            self.coded(variable, self.scope.factor(variable, self.frame), term, full)
            if variable in self.codings
            else self.numeric(variable)
            for variable, full in zip(term, self.blocks[term].full, strict=True)
        ]
        label = brief(":".join(map(self.terms.label, term)))
        pieces = multiply(label, parts, self.frame.n)
        if sum(isinstance(part, DenseColumns) for part in parts) > 1:  # A product can overflow.
            for piece in pieces:
                if (
                    isinstance(piece, DenseColumns | Indicators)
                    and type(piece.values) is np.ndarray
                ):
                    self.missing_mask.require_finite(label, piece.values)
        return pieces

    def numeric(self, variable: Expr) -> DenseColumns:
        width = self.widths.get(variable, 1)
        if variable in self.terms.smooths:
            return self.smooth(variable)
        require_cells(brief(variable), width, self.frame.n)
        values = self.scope.column(variable, self.frame)
        if isinstance(values, Factor):
            values = self.scope.numbers(variable, self.frame)
        values = np.atleast_2d(values)
        if len(values) != width:
            raise DataError(
                f"'{brief(variable)}' gives {len(values)} columns here, but gave {width} in the "
                "fit. A function must return the same columns for any rows."
            )
        if isinstance(variable, Node):
            self.missing_mask.require_finite(brief(variable), values)
        return DenseColumns(values)

    def smooth(self, call: Any) -> DenseColumns:
        for inner in (expr for expr in smoothed(call) if isinstance(expr, Node)):
            self.missing_mask.require_finite(brief(inner), self.scope.numbers(inner, self.frame))
        return DenseColumns(self.scope.column(call, self.frame))

    def coded(
        self, variable: Expr, factor: Factor, term: Product, full: bool
    ) -> DenseColumns | Indicators | Sparse:
        coding = self.codings[variable]
        count = len(coding.levels)
        if isinstance(variable, Node):
            self.missing_mask.require_finite(brief(variable), factor)
        if factor.levels == coding.levels:
            position = np.arange(count + 1)
            position[-1] = -1
        else:
            position = np.array([*match_levels(factor.levels, coding.levels), -1])
            if term not in self.kept:
                self.place_unseen(variable, factor, position)
        if full:
            return Indicators(factor.codes, position, count)
        if coding.contrast == "treatment":
            return Indicators(factor.codes, np.maximum(position - 1, -1), count - 1)
        levels = position[factor.codes]
        if coding.is_sparse:
            require_cells(brief(variable), count - 1, int(np.count_nonzero(levels == count - 1)))
            return Sparse(coding.sparse_rows()[np.maximum(levels, 0)])
        require_cells(brief(variable), count - 1, self.frame.n)
        return DenseColumns(coding.matrix()[:, levels])

    def place_unseen(self, variable: Expr, factor: Factor, position: Any) -> None:
        """Apply the policy to the levels at position -1, and move them to the base."""
        strange = position < 0
        strange[-1] = False
        if not strange.any():
            return
        position[strange] = 0
        rows, label = strange[factor.codes], self.terms.label(variable)
        if not rows.any():
            return
        self.unseen[label] = rows
        if self.policy == "error" and (row := self.missing_mask.first_used(rows)) is not None:
            level, known = factor.levels[factor.codes[row]], self.codings[variable].levels
            raise DataError(
                f"'{brief(label)}' has level '{level}' in {self.frame.row_label(row)}, which the "
                f"fit did not see; it knows {listing(known, 8)}."
                f"{nearest(level, map(str, known))} "
                "Correct the level, or pass unseen='nan' or unseen='base'."
            )
