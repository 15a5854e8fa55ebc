"""Which rows lack a value that their expressions need.

As in R, ifelse(smoker, packs, 0) has a value for a non-smoker whose packs are missing.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Mask
from linkfit.errors import DataError
from linkfit.formula.calls import builtin, columns_in, operands_of
from linkfit.formula.evaluate import Evaluator, Scope
from linkfit.formula.syntax import Expr, Node, brief
from linkfit.frames.columns import Column, Factor
from linkfit.frames.frame import Frame, union


class Needs(NamedTuple):
    """What some expressions read."""

    columns: tuple[str, ...]
    required: tuple[str, ...]  # those that every row needs
    conditionals: tuple[Node, ...]  # the parts that may have a value where a column has none

    @staticmethod
    def of(exprs: Iterable[Expr], evaluator: type[Evaluator]) -> "Needs":
        split = columns_in if evaluator.needs_every_column else _parts
        parts = dict.fromkeys(part for expr in exprs for part in split(expr))
        conditionals = tuple([part for part in parts if isinstance(part, Node)])
        required = tuple([part for part in parts if isinstance(part, str)])
        if not conditionals:
            return Needs(required, required, ())
        columns = dict.fromkeys(name for part in parts for name in columns_in(part))
        return Needs(tuple(columns), required, conditionals)

    def missing(self, frame: Frame, scope: Scope, used: Mask | None = None) -> Mask | None:
        """The rows on which some expression has no value for want of data. Do not write to it."""
        missing = gaps(frame, self.required)
        for node in self.conditionals:
            if (lacking := gaps(frame, tuple(columns_in(node)))) is None:
                continue
            if unlearned := [n for n in scope.learners([node]) if n.text not in scope.states]:
                settled = union([missing, None if used is None else ~used])
                doubtful = lacking if settled is None else lacking & ~settled
                _refuse_doubt(frame, node, unlearned[0], doubtful)
            else:
                lacking = lacking & _is_undefined(scope.column(node, frame))
            missing = union([missing, lacking if lacking.any() else None])
        return missing


def gaps(frame: Frame, columns: tuple[str, ...]) -> Mask | None:
    """The rows that lack a value in any of these columns."""
    return union([run.missing for run in frame.runs(columns)])


def _is_undefined(value: Column) -> Mask:
    return value.codes < 0 if isinstance(value, Factor) else np.isnan(value)


def _refuse_doubt(frame: Frame, node: Node, learner: Node, rows: Mask) -> None:
    """Which rows are used would depend on what is learned from the rows that are used."""
    if rows.any():
        raise DataError(
            f"'{brief(node)}' reads a missing value in {frame.row_label(int(rows.argmax()))}, "
            f"which it may not need, but '{brief(learner)}' must know which rows are used. "
            "Drop such rows, or compute it as a column first."
        )


def _parts(expr: Expr) -> Iterator[Expr]:
    """The outermost conditionals, and the columns outside them."""
    if isinstance(expr, str) or _is_conditional(expr):
        yield expr
    else:
        for operand in operands_of(expr):
            yield from _parts(operand)


def _is_conditional(node: Node) -> bool:
    if node.kind == "call":
        return builtin(node) in ("ifelse", "where")
    if node.kind != "chain":
        return False
    if node.words[0] in ("^", "**"):  # a missing value to the power 0 is 1
        return all(map(columns_in, node.args))
    return not {"&", "|", "%in%"}.isdisjoint(node.words)
