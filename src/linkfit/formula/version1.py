"""The formulas in saved models of version 1 must go on meaning what they meant.

Version 1 departed from R in a few places. Its rules are kept here, and serve no new formula.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from linkfit.formula.calls import NUMERIC, FactorCall, builtin, factor_call
from linkfit.formula.evaluate import Evaluator, is_text, truth
from linkfit.formula.syntax import Expr, Node
from linkfit.frames.columns import Factor, as_factor

_NUMERIC: dict[str, Callable[..., Any]] = NUMERIC | {
    "round": NUMERIC["np.round"],
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
}


class Version1(Evaluator):
    version = 1
    needs_every_column = True

    @staticmethod
    def factor_call(expr: Expr) -> FactorCall:
        """The number in relevel() is always a level."""
        return factor_call(expr)._replace(ref_may_be_position=False)

    def value(self, expr: Expr) -> Any:
        """A constant of twenty digits or more is a float."""
        value = super().value(expr)
        return float(value) if type(value) is int and value >= 10**19 else value

    def factor(self, name: str) -> Factor:
        """Decimals, and long integers beside a null, are rounded to floats."""
        return as_factor(self.frame.column(name))

    def function(self, node: Node) -> Callable[..., Any]:
        return _NUMERIC[builtin(node)]

    def is_label(self, value: Any) -> bool:
        """Long integers are compared as floats."""
        return is_text(value)

    def is_out_of_order(self, value: Any) -> bool:
        """An ordered categorical is compared by its numbers."""
        return False

    def without_codes(self, expr: Expr) -> Any:
        """A categorical stands for its values."""
        return self.value(expr)

    def among(self, factor: Factor, members: tuple[Any, ...]) -> Any:
        """It is unknown whether a missing value is among the members."""
        return truth(super().among(factor, members).codes, factor.codes < 0)
