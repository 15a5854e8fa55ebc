"""A row is missing only if it lacks a value that its expressions need.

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
    """These are the columns that some expressions read."""

    columns: tuple[str, ...]
    required: tuple[str, ...]  # Every row needs these columns.
    conditionals: tuple[Node, ...]  # These may have a value where a column has none.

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
        """Mark the rows that lack the data for some expression. Do not write to the mask."""
        missing = gaps(frame, self.required)
        for node in self.conditionals:
            if (lacking := gaps(frame, tuple(columns_in(node)))) is None:
                continue
            if unlearned := [n for n in scope.stateful_calls([node]) if n.text not in scope.states]:
                left_out = union([missing, None if used is None else ~used])
                doubtful = lacking if left_out is None else lacking & ~left_out
                _refuse_doubt(frame, node, unlearned[0], doubtful)
            else:
                lacking = lacking & _is_undefined(scope.column(node, frame))
            missing = union([missing, lacking if lacking.any() else None])
        return missing


def gaps(frame: Frame, columns: tuple[str, ...]) -> Mask | None:
    """Mark the rows that lack a value in any of these columns."""
    return union([run.missing for run in frame.runs(columns)])


def _is_undefined(value: Column) -> Mask:
    return value.codes < 0 if isinstance(value, Factor) else np.isnan(value)


def _refuse_doubt(frame: Frame, node: Node, learner: Node, rows: Mask) -> None:
    """Refuse rows whose use would depend on what is learned from the rows that are used."""
    if rows.any():
        raise DataError(
            f"'{brief(node)}' reads a missing value in {frame.row_label(int(rows.argmax()))}, "
            f"which it may not need, but '{brief(learner)}' must know which rows are used. "
            "Drop such rows, or compute it as a column first."
        )


def _parts(expr: Expr) -> Iterator[Expr]:
    """Yield the outermost conditionals, and the columns outside them."""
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
    if node.words[0] in ("^", "**"):  # A missing value to the power 0 is 1.
        return all(map(columns_in, node.args))
    return not {"&", "|", "%in%"}.isdisjoint(node.words)
