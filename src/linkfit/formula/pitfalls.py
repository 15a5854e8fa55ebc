"""R reads some calls otherwise than they look, so a new formula may not make them.

A saved model is not checked here: it goes on computing what it was fitted with.
"""

from linkfit.errors import FormulaError
from linkfit.formula.calls import (
    FACTOR_CALLS,
    FactorCall,
    arguments,
    builtin,
    factor_call,
    is_smooth,
    smoothed,
)
from linkfit.formula.syntax import Expr, Node, brief, is_call

_TESTS_OF_LEVELS = frozenset(("==", "!=", "%in%"))


def refuse_pitfalls(whole: Expr, own: frozenset[str], is_term: bool) -> None:
    """Check a response or one variable of a term. `own` names the user's functions."""
    if is_term and isinstance(whole, Node) and is_call(whole, "ordered"):
        raise FormulaError(
            f"In R, '{brief(whole)}' has polynomial contrasts. For those write C(x, contr.poly), "
            "and for differences from the first level, factor(x). Both take levels=."
        )
    while isinstance(whole, Node) and is_call(whole, *FACTOR_CALLS):
        given = arguments(whole).arguments
        _refuse_position(given.get("contr", given.get("contrasts")))
        whole = given["x"]
    _refuse_inner_factors(whole, own, as_numbers=False)


def _refuse_position(contrast: Expr | None) -> None:
    if isinstance(contrast, Node) and is_call(contrast, "contr.treatment"):
        for arg in contrast.args:
            if isinstance(arg, Node) and not isinstance(arg.value, str):
                raise FormulaError(
                    f"In R, the number in '{brief(contrast)}' counts levels and does not name one. "
                    "Name the base level with C(x, ref=...)."
                )


def _refuse_inner_factors(expr: Expr, own: frozenset[str], as_numbers: bool) -> None:
    """Refuse a factor where R would take its codes, or where its options would be lost."""
    if isinstance(expr, str):
        return
    if is_call(expr, *FACTOR_CALLS):
        call = factor_call(expr)
        if as_numbers:
            raise FormulaError(
                f"'{brief(expr)}' is used as a number, for which R takes a level's position and "
                f"not its value. For the values write {brief(call.inner)} alone; for the "
                "positions, make a column of them."
            )
        if call != FactorCall(call.inner):
            raise FormulaError(
                f"The options of '{brief(expr)}' would be lost inside another expression. "
                "Make it the outermost call."
            )
        _refuse_inner_factors(call.inner, own, as_numbers=False)
        return
    if expr.kind == "chain":
        as_numbers = not _TESTS_OF_LEVELS.issuperset(expr.words)
    elif not (expr.kind == "group" or (expr.kind == "call" and builtin(expr) == "I")):
        as_numbers = expr.value not in own
    for arg in smoothed(expr) if is_smooth(expr, own) else expr.args:
        _refuse_inner_factors(arg, own, as_numbers)
