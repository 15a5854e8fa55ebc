"""A formula has a response, and the terms of each linear predictor."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import filterfalse
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.errors import FormulaError
from linkfit.formula.absorbed import absorbed_factors
from linkfit.formula.algebra import Expansion, expand
from linkfit.formula.calls import STRUCTURAL, FactorCall, check, columns_in, factor_call
from linkfit.formula.evaluate import Functions, Scope
from linkfit.formula.grouping import as_terms
from linkfit.formula.in_memory import FrameRows, MissingMask
from linkfit.formula.interacted import with_interactions
from linkfit.formula.learning import TrainingRows
from linkfit.formula.needs import Needs, gaps
from linkfit.formula.part import Part, arrange
from linkfit.formula.pitfalls import refuse_pitfalls
from linkfit.formula.random import RandomTerm, random_terms
from linkfit.formula.smooth_terms import refuse_smooths, with_smooths_last
from linkfit.formula.syntax import CONSTANTS, Expr, Node, brief, is_call, operands, read
from linkfit.frames.columns import Factor, dates_error, has_long_numbers
from linkfit.frames.frame import Frame, union, unknown_column

_LONE_DOT = re.compile(r"\.(?<![\w.]\.)(?![\w.])")


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    left: Expr
    parts: tuple[Part, ...]
    scope: Scope  # This is the response's scope. Each part has its own.
    random: tuple[RandomTerm, ...] = ()
    absorbed: tuple[tuple[str, ...], ...] = ()  # These are the columns of each absorbed factor.

    @cached_property
    def encoded_parts(self) -> tuple[Part, ...]:
        """List the parts, and then the columns of each random term."""
        return *self.parts, *(term.columns for term in self.random)

    @property
    def has_smooths(self) -> bool:
        return any(part.smooths for part in self.parts)

    @cached_property
    def _needed(self) -> tuple[Part, ...]:
        groupings = (*(term.grouping for term in self.random), *self.absorbed)
        return *self.encoded_parts, *map(as_terms, groupings)

    @cached_property
    def response_name(self) -> str:
        return str(factor_call(self.left).inner)

    @cached_property
    def response_needs(self) -> Needs:
        return Needs.of([self.left], self.scope.evaluator)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """List every column that the formula reads."""
        terms = (name for part in self._needed for name in part.columns)
        return tuple(dict.fromkeys((*self.response_needs.columns, *terms)))

    @cached_property
    def response_labels(self) -> tuple[str, ...]:
        """Label each array that `response` returns."""
        return tuple(str(factor_call(side).inner) for side in self._sides)

    @cached_property
    def _sides(self) -> tuple[Expr, ...]:
        left = self.left
        return left.args if isinstance(left, Node) and is_call(left, "cbind") else (left,)

    @cached_property
    def learns(self) -> bool:
        """Tell whether the response has a call, such as `scale(y)`, that learns from the rows."""
        return bool(self.scope.stateful_calls(self._sides))

    def missing(self, frame: Frame, left_out: Mask | None = None) -> Mask | None:
        """Mark the rows that lack a value that the formula needs. Do not write to the mask."""
        return _missing(frame, self._needed, self.response_needs, self.scope, left_out)

    def learn(self, frame: Frame, used: Mask | None, freq: Floats | None = None) -> "Formula":
        """Return the formula with a response such as `scale(y)` learned from these rows alone."""
        if not self.learns:
            return self
        return self.learn_from(FrameRows(frame, self.response_needs, self.scope, used, freq))

    def learn_from(self, rows: TrainingRows) -> "Formula":
        scope = replace(self.scope, states={})
        scope.learn(self._sides, rows)
        return replace(self, scope=scope)

    def with_plain_response(self) -> "Formula":
        """Return a formula with the same complete rows, whose response learns nothing."""
        as_term = Part(((self.left,),), False, (), self.scope.functions, self.scope.evaluator)
        return replace(self, left=read("offset(0)"), parts=(*self.parts, as_term))

    def response(
        self, frame: Frame, used: Mask | None = None, whole: bool = True
    ) -> tuple[Floats | Factor, ...]:
        """Return a new float64 array, two for `cbind`, or a factor, whose levels may be unused.

        A value that is infinite or undefined is refused on a used row (by default, a complete
        one) and NaN on any other. A frame that is not the `whole` data may lack a reference level,
        so its factor is left in its own order.
        """
        if used is None:
            has = frame.positions.__contains__
            present = [part for part in self._needed if all(map(has, part.columns))]
            missing = _missing(frame, present, self.response_needs, self.scope)
            used = None if missing is None else ~missing
        missing_mask = MissingMask(frame, self.response_needs, self.scope, used)
        return tuple([self._side(side, missing_mask, whole) for side in self._sides])

    def _side(self, side: Expr, missing_mask: MissingMask, whole: bool) -> Floats | Factor:
        value = self.scope.column(side, missing_mask.frame)
        if isinstance(value, Factor) and len(self._sides) == 1:
            if isinstance(side, Node):
                missing_mask.require_finite(brief(side), value)
            call = self.scope.evaluator.factor_call(side)
            return _arranged(value, side, call) if whole else value
        numbers = np.array(self.scope.numbers(side, missing_mask.frame))
        if side is self.left and isinstance(side, str) and has_long_numbers(numbers):
            exact = self.scope.factor(side, missing_mask.frame)  # Classes must not merge.
            if not exact.is_text and any(float(level) != level for level in exact.levels):
                return exact
        if isinstance(side, Node):
            missing_mask.require_finite(brief(side), numbers)
        if missing_mask.missing is not None:
            numbers[missing_mask.missing] = np.nan
        return numbers


def _missing(
    frame: Frame, parts: Iterable[Part], response: Needs, scope: Scope, left_out: Mask | None = None
) -> Mask | None:
    """Rows that are `left_out` already count as missing, so their values raise no error."""
    sides = [(response, scope), *((part.needs, part.new_scope()) for part in parts)]
    missing = union([left_out, *(gaps(frame, needs.required) for needs, _ in sides)])
    for needs, own in sides:
        if needs.conditionals:
            used = None if missing is None else ~missing
            missing = union([missing, needs.missing(frame, own, used)])
    return missing


def _arranged(factor: Factor, side: Expr, call: FactorCall) -> Factor:
    """Order a response's levels as `factor(y, levels=...)` or `relevel` asks."""
    if factor.dates and call.inner is side:
        raise dates_error(brief(side), may_be_factor=True)
    if call.levels is None and call.ref is None:
        return factor
    present = np.unique(factor.codes[factor.codes >= 0])
    levels = arrange([factor.levels[code] for code in present], call)
    rank = {level: i for i, level in enumerate(levels)}
    codes = factor.lookup([rank.get(level, -1) for level in factor.levels], -1, np.int32)
    return Factor(codes, tuple(levels), declared=True, ordered=call.levels is not None)


def parse_for(
    text: str,
    names: Collection[str],
    functions: Functions | None = None,
    reserved: Iterable[str] = (),
    parts: int = 1,
    repeat: bool = True,
) -> Formula:
    """Parse a formula from the columns' names alone, so that its response has learned nothing.

    '.' is every column but the response's and the `reserved`. A part that the text leaves out is
    a constant or, with `repeat`, the first part again.
    """
    own = {} if functions is None else _checked(functions)
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula must be text such as 'y ~ x', not {type(text).__name__}. "
            "It comes before the data."
        )
    dot = tuple(filterfalse(set(reserved).__contains__, names)) if _LONE_DOT.search(text) else ()
    shadowed = frozenset(filter(names.__contains__, CONSTANTS))
    formula, mentioned = _parse(text, dot, shadowed, frozenset(own), parts, repeat)
    for name in filterfalse(names.__contains__, mentioned):
        raise FormulaError(unknown_column(name, list(names)))
    if not own:
        return formula
    bound = tuple(replace(part, functions=own) for part in formula.parts)
    random = (t._replace(columns=replace(t.columns, functions=own)) for t in formula.random)
    return replace(formula, parts=bound, scope=Scope(own), random=tuple(random))


def _checked(functions: Any) -> Functions:
    if not hasattr(functions, "items") or not all(
        isinstance(name, str) and callable(function) for name, function in functions.items()
    ):
        raise FormulaError("functions must map names to functions, as in {'logit': logit}.")
    if taken := STRUCTURAL.intersection(functions):
        raise FormulaError(f"'{min(taken)}' is part of the formula language. Rename your function.")
    return dict(functions)


@lru_cache(maxsize=32)
def _parse(
    text: str,
    dot: tuple[str, ...],
    shadowed: frozenset[str],
    own: frozenset[str],
    count: int,
    repeat: bool,
) -> tuple[Formula, tuple[str, ...]]:
    """Return the formula, without the user's functions, and every column that it mentions."""
    left, sides = _split(text, shadowed, count)
    absorbed = absorbed_factors(*sides) if len(sides) > count else ()
    sides = sides[:count]
    check(left, own, "cbind")
    refuse_pitfalls(left, own, is_term=False)
    refuse_smooths(left, own)
    mentioned = columns_in(left)
    if not mentioned:
        raise FormulaError(f"The response '{brief(left)}' names no column. Write 'y ~ x'.")
    if any(names == (left,) for names in absorbed):
        raise FormulaError(f"'{brief(left)}' is on both sides of '~'. Remove it on the right.")
    others = list(filterfalse(set(mentioned).__contains__, dot))

    def part_of(expansion: Expansion) -> Part:
        (terms, intercept, offsets, variables, _), interacted = with_interactions(expansion, own)
        for call in [variable for variable in variables if isinstance(variable, Node)]:
            check(call, own, "offset")
            refuse_pitfalls(call, own, is_term=True)
            mentioned.extend(columns_in(call))
        mentioned.extend(variable for variable in variables if isinstance(variable, str))
        if (left,) in terms:
            raise FormulaError(f"'{brief(left)}' is on both sides of '~'. Remove it on the right.")
        for offset in offsets:
            refuse_smooths(offset, own)
        return Part(with_smooths_last(terms, own), intercept, offsets, {}, interacted=interacted)

    expansions, random = [expand(side, others) for side in sides], {}
    for k, bar in ((k, bar) for k, found in enumerate(expansions) for bar in found.bars):
        refuse_smooths(bar, own)
        for term in random_terms(bar, k, part_of):
            random[k, bar.args[0], term.independent, frozenset(term.grouping)] = term
    grouped = (*(term.grouping for term in random.values()), *absorbed)
    if groupings := [name for names in grouped for name in names]:
        mentioned += groupings
        expansions = [expand(side, [n for n in others if n not in groupings]) for side in sides]
    parts = list(map(part_of, expansions))
    parts += [parts[0] if repeat else Part((), True, (), {})] * (count - len(parts))
    if absorbed:
        parts = [replace(parts[0], intercept=False, beside_levels=True)]
    formula = Formula(text, left, tuple(parts), Scope({}), tuple(random.values()), absorbed)
    return formula, tuple(mentioned)


def _split(text: str, shadowed: frozenset[str], count: int) -> tuple[Expr, tuple[Expr, ...]]:
    halves = () if text.lstrip().startswith("~") else operands(read(text, shadowed), "~")
    if len(halves) != 2:
        raise FormulaError(
            f"'{brief(text)}' must have one '~', with the response on its left, as in 'y ~ x'."
            + " Instrumental variables are not offered." * (len(halves) > 2 and "|" in text)
        )
    sides = operands(halves[1], "|")
    if len(sides) > 2:
        second = "the second part's terms" if count == 2 else "factors to absorb, joined by +"
        raise FormulaError(
            f"'|' splits the formula into {len(sides)} parts, but it may have one bar, and then "
            f"{second}. A random term needs brackets, as in (1 | g); for 'or' write I(a | b)."
        )
    return halves[0], sides
