"""The derivative of a formula's expression in one column, row by row.

The chain rule is exact at any scale, where one step for finite differences cannot suit both
log(x) near zero and a spline far from it. A jump has no slope; a kink has the mean of its two.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.formula.bases import Polynomial, Spline
from linkfit.formula.calls import NUMERIC, arguments, builtin, smoothed
from linkfit.formula.evaluate import Scope
from linkfit.formula.smooths.smooth import Smooth
from linkfit.formula.syntax import Expr, Node
from linkfit.formula.transforms import Aggregate, Scale
from linkfit.frames import Factor, Frame

_STEPS = ("sign", "floor", "ceil", "ceiling", "trunc", "round")
_EXTREMES = ("pmin", "pmax", "minimum", "maximum", "clip")
_OF_ONE: dict[str, Callable[[Floats], Floats]] = {
    "log": np.reciprocal,
    "log2": lambda x: 1 / (x * np.log(2)),
    "log10": lambda x: 1 / (x * np.log(10)),
    "log1p": lambda x: 1 / (1 + x),
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "cbrt": lambda x: 1 / (3 * np.cbrt(x) ** 2),
    "square": lambda x: 2 * x,
    "abs": np.sign,
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    "tan": lambda x: np.cos(x) ** -2,
    "sinh": np.cosh,
    "cosh": np.sinh,
    "tanh": lambda x: np.cosh(x) ** -2,
    "qlogis": lambda p: 1 / (p * (1 - p)),
    "plogis": lambda x: 0.25 * np.cosh(x / 2) ** -2,
    **dict.fromkeys(("exp", "expm1"), np.exp),
    **dict.fromkeys(("asin", "arcsin"), lambda x: (1 - x * x) ** -0.5),
    **dict.fromkeys(("acos", "arccos"), lambda x: -((1 - x * x) ** -0.5)),
    **dict.fromkeys(("atan", "arctan"), lambda x: 1 / (1 + x * x)),
    **dict.fromkeys(("asinh", "arcsinh"), lambda x: 1 / np.hypot(1, x)),
    **dict.fromkeys(("I", "offset", "as.numeric"), np.ones_like),
}


def _times(slope: Any, factor: Any) -> Any:
    """Multiply a derivative by a factor. A zero stays zero, even if the factor is not finite."""
    return np.where(slope == 0, 0.0, slope * factor)


def _arithmetic(operator: str, x: Any, dx: Any, y: Any, dy: Any) -> tuple[Any, Any]:
    match operator:
        case "+":
            return x + y, dx + dy
        case "-":
            return x - y, dx - dy
        case "*":
            return x * y, _times(dx, y) + _times(dy, x)
        case "/":
            return x / y, (dx - _times(dy, x / y)) / y
        case "%%":
            return x % y, dx - _times(dy, x // y)
        case "%/%":
            return x // y, 0.0
    return x**y, _times(dx * y, x ** (y - 1)) + _times(dy * x**y, np.log(x))


@dataclass(frozen=True)
class Derivative:
    scope: Scope
    frame: Frame
    column: str

    def of(self, expr: Expr) -> Any:
        """Differentiate, giving a number, a value per row, or a row per column of a basis."""
        if isinstance(expr, str) or not self._moves(expr):
            return float(expr == self.column)
        if isinstance(state := self.scope.states.get(expr.text), Smooth):
            return self._smooth(state, smoothed(expr))
        if isinstance(self.scope.column(expr, self.frame), Factor):
            return 0.0
        if expr.kind == "call":
            return self._numerical(expr) if expr.value in self.scope.functions else self._call(expr)
        if expr.kind != "chain":
            return -self.of(expr.args[0]) if expr.value == "-" else self.of(expr.args[0])
        x, dx = self._pair(expr.args[0])
        for operator, arg in zip(expr.words, expr.args[1:], strict=True):
            x, dx = _arithmetic(operator, x, dx, *self._pair(arg))
        return dx

    def _moves(self, expr: Expr) -> bool:
        """Say whether the expression reads the column, other than by a constant like its mean."""
        if isinstance(expr, str):
            return expr == self.column
        constant = isinstance(self.scope.states.get(expr.text), Aggregate)
        return not constant and any(map(self._moves, expr.args))

    def _pair(self, expr: Expr) -> tuple[Floats, Any]:
        # offset() makes a column of a constant, and numbers of a test.
        value = self.scope.numbers(Node("call", "offset", (expr,), ("",)), self.frame)
        return value, self.of(expr)

    def _smooth(self, basis: Smooth, variables: tuple[Expr, ...]) -> Floats:
        values, slopes = zip(*map(self._pair, variables), strict=True)
        parts = []
        for k in (k for k, expr in enumerate(variables) if self._moves(expr)):
            basis.write(values, out := np.empty((basis.width, self.frame.n)), k)
            parts.append(np.multiply(out, slopes[k], out=out))
        return reduce(np.add, parts) if parts else np.zeros((basis.width, self.frame.n))

    def _call(self, node: Node) -> Any:
        name, args = builtin(node), arguments(node).args
        if (state := self.scope.states.get(node.text)) is not None:
            x, dx = self._pair(args[0])
            if isinstance(state, Scale):
                return dx / state.spread
            assert isinstance(state, Polynomial | Spline)
            return dx * _basis_slope(state, x)
        if name in _STEPS:
            return 0.0
        pairs = [self._pair(arg) for arg in args]
        if name in ("ifelse", "where"):
            return np.where(pairs[0][0] != 0, pairs[1][1], pairs[2][1])
        if name in _EXTREMES:
            chosen = NUMERIC[name](*(x for x, _ in pairs))
            ties = sum(x == chosen for x, _ in pairs)
            return sum(np.where(x == chosen, dx, 0.0) for x, dx in pairs) / ties
        if name == "power":
            return _arithmetic("^", *pairs[0], *pairs[1])[1]
        (x, dx), *base = pairs
        if base:
            ((b, db),) = base
            return _arithmetic("/", np.log(x), dx / x, np.log(b), db / b)[1]
        return _times(dx, _OF_ONE[name](x))

    def _numerical(self, node: Node) -> Floats:
        """Differentiate a user's function by Richardson extrapolation, at each row's best step."""
        x = self.frame.numbers(self.column)
        low, high = np.nanmin(x), np.nanmax(x)
        first = ((high - low) or abs(high) or 1.0) / 1e3

        def at(values: Floats) -> Any:
            return self.scope.column(node, self.frame.assign({self.column: values}))

        size = np.abs(self.scope.column(node, self.frame))
        best, least = np.full(size.shape, np.nan), np.full(size.shape, np.inf)
        for step in (first / 8.0**k for k in range(12)):
            fine, coarse = _central(at, x, step), _central(at, x, 2 * step)
            error = np.abs(fine - coarse) + 1e-14 * (size + np.abs(x * fine)) / step
            best = np.where(error < least, (4 * fine - coarse) / 3, best)
            least = np.fmin(error, least)
        return best


def _central(function: Callable[[Floats], Floats], x: Floats, step: Floats | float) -> Floats:
    up = x + step
    down = x - (up - x)
    return (function(up) - function(down)) / (up - down)


def _basis_slope(basis: Polynomial | Spline, x: Floats) -> Floats:
    """Differentiate a basis. A spline's knots set a step at which a difference has ten digits."""
    if isinstance(basis, Spline):
        knots = np.unique(basis.knots)
        gaps = np.pad(np.diff(knots), 2, mode="edge")
        nearby = np.minimum(np.minimum(gaps[:-2], gaps[2:]), gaps[1:-1])
        step = 1e-5 * np.maximum(nearby, 1e-2 * gaps[1:-1])[np.searchsorted(knots, x)]
        return _central(basis, x, np.maximum(step, np.spacing(np.abs(x))))
    if basis.raw:
        return np.array([power * x ** (power - 1) for power in range(1, basis.degree + 1)])
    z, columns = basis.standard(x), basis.columns(x)
    out = np.zeros_like(columns)
    for k, shift in enumerate(basis.shifts):  # This differentiates the recurrence.
        out[k + 1] = (columns[k] + basis.residual(z, out[: k + 1], shift)) / basis.norms[k + 1]
    return out[1:] / basis.spread
