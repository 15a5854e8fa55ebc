"""The factors after the bar in `y ~ x | a + b:c`, whose levels are fitted but get no errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkfit.arrays import Mask, spans_of
from linkfit.design.pieces import Absorbed
from linkfit.errors import DataError, FormulaError, nearest
from linkfit.formula.algebra import expand
from linkfit.formula.encoder import Encoded
from linkfit.formula.grouping import UNSEEN, Grouping, grouping_names
from linkfit.formula.needs import gaps
from linkfit.formula.syntax import Expr, Node, brief, operands
from linkfit.frames.frame import Frame, union

MOST_FACTORS = 20
_MOST_SUGGESTED = 10_000  # Looking for a misspelling among more levels would be slow.


def absorbed_factors(terms: Expr, side: Expr) -> tuple[tuple[str, ...], ...]:
    """Read the columns of each factor. `terms` stand before the bar, and `side` after it."""
    if _adds_one(terms):
        raise FormulaError(
            f"'{brief(terms)} | {brief(side)}' looks like a random effect without its brackets. "
            f"For one, write (1 | {brief(side)}); to absorb the factor, leave out the 1."
        )
    is_odd = _has(side, "-") or any(_has(one, "^") for one in operands(side, "+"))
    if is_odd or (found := grouping_names(expand(side, ()))) is None:
        raise FormulaError(
            f"'{brief(side)}' must be columns to absorb, as in y ~ x | a + b, or b:c for their "
            "combinations. Make a column of anything else, and for 'or' write I(a | b)."
        )
    if len(found) > MOST_FACTORS:
        raise FormulaError(
            f"The formula absorbs {len(found):,} factors; the limit is {MOST_FACTORS}."
        )
    # Expanding sorts the terms and their columns, but a factor goes by its name as written.
    each = (grouping_names(expand(one, ())) or [] for one in operands(side, "+"))
    return tuple({frozenset(names): names for own in each for names in own}.values())


def _has(expr: Expr, operator: str) -> bool:
    return isinstance(expr, Node) and expr.kind == "chain" and operator in expr.words


def _adds_one(terms: Expr) -> bool:
    if not isinstance(terms, Node) or not _has(terms, "+"):
        return False
    signed = zip(("+", *terms.words), terms.args, strict=True)
    return any(sign == "+" and isinstance(one, Node) and one.text == "1" for sign, one in signed)


@dataclass(frozen=True)
class AbsorbedFactors:
    """The factors are in the formula's order, and their columns in order of width."""

    factors: tuple[Grouping, ...]

    @cached_property
    def by_width(self) -> list[Grouping]:
        return sorted(self.factors, key=lambda factor: -factor.count)

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Find each factor's levels among those of all."""
        spans = spans_of([factor.count for factor in self.by_width])
        return {factor.name: span for factor, span in zip(self.by_width, spans, strict=True)}

    @property
    def width(self) -> int:
        return sum(factor.count for factor in self.factors)

    @property
    def names(self) -> list[str]:
        return [factor.name for factor in self.factors]

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for factor in self.factors for name in factor.variables))

    def encode(self, frame: Frame, unseen: str, used: Mask | None) -> Encoded:
        """Encode a frame's rows. Only a used row with an unseen level can raise an error."""
        pieces, new = [factor.indicators(frame) for factor in self.by_width], {}
        for factor, piece in zip(self.by_width, pieces, strict=True):
            is_new = piece.column_of == UNSEEN
            if is_new.any() and (rows := is_new[piece.codes]).any():
                new[factor.name] = rows
                if unseen != "nan" and (rows := rows if used is None else rows & used).any():
                    raise _unseen_error(factor, frame, int(np.argmax(rows)))
        missing = union([gaps(frame, self.variables), *new.values()])
        return Encoded((Absorbed(tuple(pieces)),), None, missing, new)


def _unseen_error(factor: Grouping, frame: Frame, row: int) -> DataError:
    level, known = factor.label(frame, row), list[str]()
    if factor.combinations is None and factor.count <= _MOST_SUGGESTED:
        known = list(map(str, factor.levels[0]))
    return DataError(
        f"'{factor.name}' has level '{level}' in {frame.row_label(row)}, which the fit did not "
        f"see.{nearest(level, known)} An absorbed factor has no base level, so correct the level "
        "or pass unseen='nan'."
    )
