"""These are the functions that a formula may call. Their calls are checked without any data."""

import inspect
from collections.abc import Callable, Collection, Iterator
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from linkfit import counterparts
from linkfit.errors import FormulaError, listing, nearest
from linkfit.formula.contrasts import CONTRASTS
from linkfit.formula.syntax import Expr, Node, brief, is_call
from linkfit.formula.transforms import LEARNED, SMOOTHS
from linkfit.frames.columns import Level, plain


def _of_one(ufunc: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda x: ufunc(x)  # A ufunc would take a second argument as its output.


def _round(x: Any, digits: Any = 0) -> Any:
    """Round as R does: to the nearer neighbour in float64, and on a tie to the even one."""
    digits = np.floor(digits + 0.5)
    unit = 10.0**digits
    steps = np.floor(x * unit)
    below, above = steps / unit, np.ceil(x * unit) / unit
    up = (above - x < x - below) | ((above - x == x - below) & (steps % 2 == 1))
    is_beyond_precision = (digits > 0) & (digits + (np.frexp(x)[1] - 0.5) * np.log10(2) > 15)
    return np.where(is_beyond_precision, x, np.where(up, above, below))


def _numpy_round(x: Any, digits: Any = 0) -> Any:
    return np.rint(x * 10.0**digits) / 10.0**digits


def _log(x: Any, base: Any = None) -> Any:
    """As in R, bases 2 and 10 are exact at their powers, which floor() would otherwise miss."""
    if base is None:
        return np.log(x)
    return np.select([base == 10, base == 2], [np.log10(x), np.log2(x)], np.log(x) / np.log(base))


# These functions of numbers work row by row. Each is also known with 'np.' in front.
NUMERIC: dict[str, Callable[..., Any]] = {
    **{
        name: _of_one(getattr(np, name))
        for name in (
            "log2", "log10", "log1p", "exp", "expm1", "sqrt", "cbrt", "square", "abs", "sign",
            "floor", "ceil", "trunc", "sin", "cos", "tan", "asin", "acos", "atan", "arcsin",
            "arccos", "arctan", "sinh", "cosh", "tanh", "asinh", "arcsinh",
        )
    },
    "log": _log,
    "ceiling": _of_one(np.ceil),
    "round": _round,
    **dict.fromkeys(("np.round", "numpy.round"), _numpy_round),
    "power": lambda x, y: np.power(x, y),
    "clip": lambda x, low, high: np.clip(x, low, high),
    "qlogis": lambda p: np.log(p) - np.log1p(-p),
    "plogis": lambda x: np.exp(-np.logaddexp(0, -x)),
    "as.numeric": lambda x: x,
    **dict.fromkeys(("pmin", "minimum"), lambda x, *more: reduce(np.minimum, more, x)),
    **dict.fromkeys(("pmax", "maximum"), lambda x, *more: reduce(np.maximum, more, x)),
}  # fmt: skip

# The evaluator carries out these functions itself, so only their parameters are given here.
_FORMS: dict[str, Callable[..., None]] = {
    "I": lambda x: None,
    "offset": lambda x: None,
    "cbind": lambda successes, failures, /: None,
    "c": lambda *items: None,
    "ifelse": lambda test, yes, no: None,
    "where": lambda test, yes, no: None,
    "C": lambda x, contr=None, *, contrasts=None, ref=None, levels=None: None,
    "factor": lambda x, levels=None, *, ref=None: None,
    "as.factor": lambda x: None,
    "ordered": lambda x, levels=None: None,
    "relevel": lambda x, ref: None,
    "i": lambda factor, var=None, ref=None: None,
}
FACTOR_CALLS = ("C", "factor", "as.factor", "ordered", "relevel")
STRUCTURAL = frozenset(("I", "offset", "cbind", "c", *FACTOR_CALLS))
_KNOWN = {**NUMERIC, **_FORMS, **{name: learn for name, (_, learn) in LEARNED.items()}}


def builtin(node: Node) -> str:
    """Return the name of a built-in function, without the module that it may be spelt with."""
    return str(node.value).removeprefix("np.").removeprefix("numpy.")


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(_KNOWN[name])


def arguments(node: Node) -> inspect.BoundArguments:
    """Match a call's arguments to the function's parameters."""
    signature = _signature(builtin(node))
    pairs = list(zip(node.words, node.args, strict=True))
    named = {word.replace(".", "_").lower(): arg for word, arg in pairs if word}
    try:
        if len(named) < sum(map(bool, node.words)):
            raise TypeError("a keyword is given twice")
        return signature.bind(*(arg for word, arg in pairs if not word), **named)
    except TypeError as error:
        known = [
            name for name, own in signature.parameters.items() if own.kind != own.VAR_POSITIONAL
        ]
        hints = "".join(nearest(word, (), counterparts.ARGUMENTS) for word in named)
        raise FormulaError(
            f"'{brief(node)}' has the wrong arguments: {error}. "
            + (
                f"{node.value}() takes {listing(known, 9)}.{hints}"
                if known
                else "Name none of them."
            )
        ) from None


def is_smooth(expr: Expr, own: Collection[str]) -> bool:
    """Say whether this is a penalised smooth. `own` are the user's functions, which win."""
    return isinstance(expr, Node) and is_call(expr, *SMOOTHS) and expr.value not in own


def smoothed(call: Expr) -> tuple[Expr, ...]:
    """Return the variables of a smooth, without any `by`."""
    assert isinstance(call, Node)
    given = arguments(call).arguments
    return given["x"], *given.get("more", ())


class FactorCall(NamedTuple):
    """These are the arguments of `C()`, `factor()` or `relevel()`."""

    inner: Expr
    contrast: str = "treatment"
    ref: Level | None = None
    levels: tuple[Level, ...] | None = None
    ref_may_be_position: bool = False  # R's relevel() takes a number as a position.


def factor_call(expr: Expr) -> FactorCall:
    """Read the options of an expression that gives a factor. Outer calls overrule inner ones."""
    if not isinstance(expr, Node) or not is_call(expr, *FACTOR_CALLS):
        return FactorCall(expr)
    given = arguments(expr).arguments
    call = factor_call(given["x"])
    if (contrast := given.get("contr", given.get("contrasts"))) is not None:
        call = _with_contrast(call, contrast)
    if "levels" in given:
        call = call._replace(levels=_levels(given["levels"]))
    if "ref" in given:
        call = call._replace(ref=_level(given["ref"]), ref_may_be_position=expr.value == "relevel")
    if call.ref is not None and call.contrast != "treatment":
        raise FormulaError(
            f"'{brief(expr)}': only treatment contrasts have a reference. Order the levels "
            "with levels= instead."
        )
    return call


def _with_contrast(call: FactorCall, expr: Expr) -> FactorCall:
    spelling = str(expr.value) if isinstance(expr, Node) else expr
    name = spelling.lower().removeprefix("contr.")
    if name not in CONTRASTS:
        known = [f"contr.{contrast}" for contrast in CONTRASTS]
        raise FormulaError(
            f"'{brief(expr)}' is not a contrast.{nearest(spelling, known, counterparts.CONTRASTS)} "
            f"Choose from {listing(known)}, or set the base level with ref=."
        )
    if isinstance(expr, Node) and expr.args:
        if name != "treatment" or expr.words not in (("",), ("reference",), ("ref",), ("base",)):
            raise FormulaError(f"'{brief(expr)}' has the wrong arguments. Write contr.{name}.")
        call = call._replace(ref=_level(expr.args[0]))
    return call._replace(contrast=name)


def _level(expr: Expr) -> Level:
    if isinstance(expr, Node):
        if expr.kind == "literal" and expr.value is not None:
            return plain(expr.value)
        if expr.kind == "unary" and expr.value == "-":
            size = _level(expr.args[0])
            if not isinstance(size, str):
                return -size
    raise FormulaError(f'A level is a number or text in quotes, such as "{brief(expr)}".')


def _levels(expr: Expr) -> tuple[Level, ...]:
    if isinstance(expr, Node) and (expr.kind == "list" or is_call(expr, "c")):
        levels = tuple(map(_level, expr.args))
        if len(set(levels)) == len(levels):
            return levels
    raise FormulaError(f"levels={brief(expr)} must list each level once, as in c('low', 'high').")


class Logarithm(NamedTuple):
    inner: Expr
    unit: float  # One unit of it is so many of the natural logarithm.


def logarithm(expr: Expr, own: Collection[str]) -> Logarithm | None:
    """Say what an expression is the logarithm of, if it is one. `own` are the user's functions."""
    if isinstance(expr, Node) and expr.kind == "call" and expr.value not in own:
        base = {"log": np.e, "log2": 2, "log10": 10}.get(builtin(expr))
        if base and len(expr.args) == 1:
            return Logarithm(expr.args[0], float(np.log(base)))
    return None


def operands_of(node: Node) -> tuple[Expr, ...]:
    """Return the arguments that are evaluated, which a factor's options are not."""
    return (factor_call(node).inner,) if is_call(node, *FACTOR_CALLS) else node.args


def walk(expr: Expr) -> Iterator[Expr]:
    """Yield every part of an expression that is evaluated, inner ones first."""
    if isinstance(expr, Node):
        for arg in operands_of(expr):
            yield from walk(arg)
    yield expr


def columns_in(expr: Expr) -> list[str]:
    return [part for part in walk(expr) if isinstance(part, str)]


def check(whole: Expr, own: Collection[str], outermost: str) -> None:
    """Refuse what cannot be evaluated. `outermost` is 'offset' or 'cbind', whichever may be."""
    for node in walk(whole):
        if isinstance(node, str):
            continue
        if node.kind == "dot" or (node.kind == "chain" and node.words[0] in ("~", ":")):
            raise FormulaError(
                f"'{brief(node)}' has no meaning in '{brief(whole)}'. '.', ':' and '~' build "
                "terms; in a call, multiply with '*' and list values with c()."
            )
        if "||" in node.words:
            raise FormulaError(f"'||' has no meaning in '{brief(whole)}'. For 'or', write '|'.")
        if node.kind != "call" or node.value in own:
            continue
        name = builtin(node)
        if name not in _KNOWN or (name in (*STRUCTURAL, *SMOOTHS) and name != node.value):
            raise FormulaError(
                f"'{brief(node.value)}' is not a function that formulas know."
                f"{nearest(name, [*_KNOWN, *own], counterparts.FUNCTIONS)} "
                "Pass your own with functions={'name': function}."
            )
        if name in ("offset", "cbind", "i") and (node is not whole or name != outermost):
            place = "the whole left side" if name == "cbind" else "a term of its own"
            raise FormulaError(f"{name}() must be {place}, but is used in '{brief(whole)}'.")
        arguments(node)
