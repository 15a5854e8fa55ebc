"""Expressions are evaluated on the rows of a frame, and are never run as Python."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.computed import Computed
from linkfit.errors import DataError, FormulaError
from linkfit.formula.calls import (
    FACTOR_CALLS,
    NUMERIC,
    arguments,
    builtin,
    columns_in,
    factor_call,
    is_smooth,
    smoothed,
    walk,
)
from linkfit.formula.learning import ColumnSample, StatefulTransform, TrainingRows
from linkfit.formula.syntax import Expr, Node, brief
from linkfit.formula.transforms import LEARNED, Transform
from linkfit.frames.columns import (
    EXACT_INTEGERS,
    Factor,
    as_factor,
    as_numbers,
    dates_error,
    has_long_numbers,
    match_levels,
)
from linkfit.frames.convert import as_column, repeated
from linkfit.frames.frame import Frame

Functions = Mapping[str, Callable[..., Any]]

_ARITHMETIC: dict[str, np.ufunc] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide,
    "^": np.power, "**": np.power, "%%": np.mod, "%/%": np.floor_divide,
}  # fmt: skip
_TESTS: dict[str, np.ufunc] = {
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "==": np.equal, "!=": np.not_equal, "&": np.logical_and, "|": np.logical_or,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Scope:
    """A scope holds the user's functions, and the state that each call has learned."""

    functions: Functions
    states: dict[str, Transform] = field(default_factory=dict)
    evaluator: "type[Evaluator]" = field(default_factory=lambda: Evaluator, kw_only=True)

    def stateful_calls(self, exprs: Iterable[Expr]) -> list[Node]:
        """List the calls that keep a state, inner ones first."""
        calls = (n for e in exprs for n in walk(e) if isinstance(n, Node) and n.kind == "call")
        own = self.functions
        return [n for n in dict.fromkeys(calls) if n.value not in own and builtin(n) in LEARNED]

    def learn(self, exprs: Iterable[Expr], rows: TrainingRows) -> None:
        """Learn the states in rounds. The calls of a round are independent, and share passes."""
        waiting = self.stateful_calls(exprs)
        while waiting:
            ready = [
                node for node in waiting if set(waiting).isdisjoint(self.stateful_calls(node.args))
            ]
            with np.errstate(all="ignore"):
                states = rows.learn([self._transform(node, rows.head) for node in ready])
            self.states.update(zip([node.text for node in ready], states, strict=True))
            waiting = [node for node in waiting if node.text not in self.states]

    def _transform(self, node: Node, head: Frame) -> StatefulTransform:
        given = dict(arguments(node).arguments)
        subject, more, by = given.pop("x"), given.pop("more", ()), given.pop("by", None)
        read = partial(self.numbers, subject)
        if is_smooth(node, ()):
            read = partial(self._stacked, (subject, *more))

        def learn(sample: ColumnSample) -> Transform:
            options = {key: self._constant(arg, node, head) for key, arg in given.items()}
            if by is not None:
                options["by"] = not isinstance(self.column(by, head), Factor)
            try:
                return LEARNED[builtin(node)][1](sample, *map(brief, more), **options)
            except FormulaError as error:
                raise FormulaError(f"In '{brief(node)}', {error}") from None

        return StatefulTransform(brief(subject), read, learn)

    def _stacked(self, exprs: Iterable[Expr], frame: Frame) -> Floats:
        columns = [self.numbers(expr, frame) for expr in exprs]
        return columns[0][None] if len(columns) == 1 else np.array(columns)

    def column(self, expr: Expr, frame: Frame) -> Any:
        """Evaluate an expression to a factor, a column of numbers, or a matrix of such columns."""
        if isinstance(expr, str):
            return frame.column(expr)
        owner, value = frame.memo.get(expr, (None, None))
        if owner is not self:
            with np.errstate(all="ignore"):
                value = self.evaluator(self, frame).value(expr)
            if not isinstance(value, np.ndarray | Factor | Computed):
                raise FormulaError(f"'{brief(expr)}' is a constant, where a column is needed.")
            frame.memo[expr] = (self, value)
        return value

    def numbers(self, expr: Expr, frame: Frame) -> Floats:
        return self.evaluator(self, frame).as_numbers(self.column(expr, frame), expr)

    def factor(self, expr: Expr, frame: Frame) -> Factor:
        if isinstance(expr, str):
            return self.evaluator(self, frame).factor(expr)
        return self.evaluator(self, frame).as_factor(self.column(expr, frame), expr)

    def _constant(self, expr: Expr, call: Node, frame: Frame) -> Any:
        with np.errstate(all="ignore"):
            value = self.evaluator(self, frame).value(expr)
        if isinstance(value, np.ndarray | Factor):
            raise FormulaError(
                f"In '{brief(call)}', '{brief(expr)}' must be a constant: "
                f"{call.value}() takes one column."
            )
        return value


class Evaluator:
    """A value is a Python constant, a tuple of them, an array or a factor, which tests give too.

    Saved models rely on what an expression means, so a change of meaning needs a new `version`,
    and a subclass that keeps the old one.
    """

    version = 2
    needs_every_column = False  # A row may lack a value in a branch that it does not take.
    factor_call = staticmethod(factor_call)

    def __init__(self, scope: Scope, frame: Frame) -> None:
        self.scope, self.frame = scope, frame

    def value(self, expr: Expr) -> Any:
        if isinstance(expr, str):
            return self.frame.column(expr)
        match expr.kind:
            case "literal":
                return expr.value
            case "group":
                return self.value(expr.args[0])
            case "list":
                return self.constants(expr)
            case "unary":
                x = self.numbers(expr.args[0])
                if expr.value == "!":
                    return truth(x == 0, np.isnan(x))
                return _plain(-x if expr.value == "-" else x)
            case "chain":
                return self.chain(expr)
        return self.own_call(expr) if expr.value in self.scope.functions else self.call(expr)

    def numbers(self, expr: Expr) -> Any:
        return self.as_numbers(self.value(expr), expr)

    def as_numbers(self, value: Any, expr: Expr) -> Any:
        if isinstance(value, int | float):
            return np.float64(value)
        if _is_column(value):
            return as_numbers(value, brief(expr), self.frame.row_label)
        raise FormulaError(f"'{brief(expr)}' must be a number or one column of numbers here.")

    def factor(self, name: str) -> Factor:
        return self.frame.factor(name)

    def as_factor(self, value: Any, expr: Expr) -> Factor:
        if isinstance(value, str | int | float):
            value = repeated(value, self.frame.n, brief(expr))
        if isinstance(expr, str):
            return self.factor(expr)
        if _is_column(value):
            return as_factor(value)
        raise FormulaError(f"'{brief(expr)}' must be one value or one column here.")

    def constants(self, node: Node) -> tuple[Any, ...]:
        values = [self.value(arg) for arg in node.args]
        items = tuple(item for v in values for item in (v if isinstance(v, tuple) else (v,)))
        if not all(isinstance(item, str | int | float) for item in items):
            raise FormulaError(f"'{brief(node)}' may list only numbers and text in quotes.")
        return items

    def chain(self, node: Node) -> Any:
        left, source = self.value(node.args[0]), node.args[0]
        for operator, arg in zip(node.words, node.args[1:], strict=True):
            right = self.value(arg)
            if operator == "%in%":
                members = (
                    right
                    if isinstance(right, tuple)
                    else self.constants(Node("list", None, (arg,)))
                )
                left = self.among(self.as_factor(left, source), members)
            elif operator in ("==", "!=") and (self.is_label(left) or self.is_label(right)):
                a, b = self.as_factor(left, source), self.as_factor(right, arg)
                same = a.lookup(match_levels(a.levels, b.levels), -1, np.intp) == b.codes
                left = truth(same == (operator == "=="), (a.codes < 0) | (b.codes < 0))
            else:
                x, y = self.as_numbers(left, source), self.as_numbers(right, arg)
                if operator[0] in "<>" and (
                    self.is_out_of_order(left) or self.is_out_of_order(right)
                ):
                    raise DataError(
                        f"'{brief(node)}' compares an ordered categorical whose order is not that "
                        "of its numbers. List the levels that you mean with %in%."
                    )
                left = _combine(operator, x, y)
            source = node
        return left

    def call(self, node: Node) -> Any:
        name = builtin(node)
        if name == "c":
            return self.constants(node)
        if name in FACTOR_CALLS:
            inner = factor_call(node).inner
            return self.as_factor(self.value(inner), inner)
        given = arguments(node)
        if name in LEARNED:
            subjects = smoothed(node) if is_smooth(node, ()) else given.args[:1]
            columns = (self.scope.numbers(subject, self.frame) for subject in subjects)
            return self.scope.states[node.text](*columns)
        if name == "as.numeric":
            return _plain(self.as_numbers(self.without_codes(given.args[0]), given.args[0]))
        if name in NUMERIC:
            return _plain(self.function(node)(*map(self.numbers, given.args)))
        if name == "offset":
            return np.broadcast_to(self.numbers(given.args[0]), self.frame.n)
        return self.value(given.args[0]) if name == "I" else self.choose(*given.args)

    def function(self, node: Node) -> Callable[..., Any]:
        return NUMERIC.get(node.value, NUMERIC[builtin(node)])  # np.round is not R's round.

    def is_label(self, value: Any) -> bool:
        """Tell whether a value is text, or numbers so long that float64 would confuse them."""
        if isinstance(value, int):
            return abs(value) >= EXACT_INTEGERS
        return is_text(value) or (isinstance(value, np.ndarray) and has_long_numbers(value))

    def is_out_of_order(self, value: Any) -> bool:
        levels = list(value.levels) if isinstance(value, Factor) and value.ordered else []
        return levels != sorted(levels)

    def among(self, factor: Factor, members: tuple[Any, ...]) -> Any:
        """As in R, a missing value is simply not among the members."""
        inside = [at >= 0 for at in match_levels(factor.levels, members)]
        return truth(factor.lookup(inside, False, bool), False)

    def without_codes(self, expr: Expr) -> Any:
        """Evaluate an expression, but refuse dates and categoricals, whose codes R would take."""
        value = self.value(expr)
        if isinstance(value, Factor) and value.dates:
            raise dates_error(brief(expr))
        if isinstance(value, Factor) and value.declared and not value.is_text:
            raise DataError(
                f"'{brief(expr)}' is categorical, so R would take the positions of its levels here "
                "and not their values. Make a numeric column of whichever you mean."
            )
        return value

    def choose(self, test: Expr, yes: Expr, no: Expr) -> Any:
        holds, first, second = self.numbers(test), self.without_codes(yes), self.without_codes(no)
        if not (is_text(first) or is_text(second)):
            chosen = np.where(holds, self.as_numbers(first, yes), self.as_numbers(second, no))
            chosen = np.where(np.isnan(holds), np.nan, chosen)
            if _is_logical(first) and _is_logical(second):
                return truth(chosen == 1, np.isnan(chosen))
            return _plain(chosen)
        a, b = (_objects(self.as_factor(v, e)) for v, e in ((first, yes), (second, no)))
        labels = np.where(holds, a, b)
        labels[np.broadcast_to(np.isnan(holds), len(labels))] = None
        return as_column(labels, brief(test))

    def own_call(self, node: Node) -> Any:
        pairs = [(word, self.handed(arg)) for word, arg in zip(node.words, node.args, strict=True)]
        function, n = self.scope.functions[node.value], self.frame.n
        try:
            result = function(*(v for k, v in pairs if not k), **{k: v for k, v in pairs if k})
        except Exception as error:
            raise FormulaError(f"'{brief(node)}' raised {error!r}. Check the function.") from error
        if not columns_in(node) and np.isscalar(result):
            return _plain(np.asarray(result))
        if getattr(result, "ndim", 1) == 2 and len(result) == n and result.shape[1]:
            parts = (as_column(column, brief(node)) for column in np.asarray(result).T)
            return np.array([as_numbers(part, brief(node)) for part in parts])
        if (
            np.isscalar(result)
            or result is None
            or len(column := as_column(result, brief(node))) != n
        ):
            raise DataError(f"'{brief(node)}' must return one value, or one row, per row of data.")
        return column

    def handed(self, expr: Expr) -> Any:
        """Copy an argument for the user's function, which is free to change it."""
        value = self.value(expr)
        if isinstance(value, Factor):
            if value.dates:
                raise dates_error(brief(expr))
            return _objects(value) if value.is_text else self.as_numbers(value, expr)
        return np.array(value.T, np.float64) if isinstance(value, np.ndarray) else value


def _plain(value: Any) -> Any:
    return value.item() if value.ndim == 0 else value


def _objects(factor: Factor) -> Any:
    return factor.lookup(factor.levels, None, object)


def _is_column(value: Any) -> bool:
    return isinstance(value, Factor) or (isinstance(value, np.ndarray) and value.ndim == 1)


def is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Factor) and value.is_text)


def _is_logical(value: Any) -> bool:
    levels = value.levels if isinstance(value, Factor) else (value,)
    return all(isinstance(level, bool) for level in levels)


def truth(holds: Any, unknown: Any) -> bool | Factor:
    if holds.ndim == 0:
        return bool(holds)
    return Factor(np.where(unknown, np.int8(-1), holds.astype(np.int8)), (False, True))


def _combine(operator: str, x: Any, y: Any) -> Any:
    if operator in _ARITHMETIC:
        return _plain(_ARITHMETIC[operator](x, y))
    holds, unknown = _TESTS[operator](x, y), np.isnan(x) | np.isnan(y)
    # One side can settle the answer alone, as in x > 0 & log(x) < 1.
    if operator == "&":
        unknown = unknown & (x != 0) & (y != 0)
    elif operator == "|":
        unknown = unknown & ~(np.abs(x) > 0) & ~(np.abs(y) > 0)
    return truth(holds, unknown)
