"""Where a smooth may stand in a formula. `s(x, by=z)` is the product of the call and of z."""

from collections import Counter
from collections.abc import Collection

from linkfit.errors import FormulaError
from linkfit.formula.algebra import Product
from linkfit.formula.calls import arguments, is_smooth, smoothed, walk
from linkfit.formula.syntax import Expr, Node, brief


def with_smooths_last(terms: tuple[Product, ...], own: Collection[str]) -> tuple[Product, ...]:
    """Attach each `by`. A smooth follows other terms, so its column is the one that is aliased."""
    if not any(isinstance(variable, Node) for term in terms for variable in term):
        return terms
    for term in terms:
        for variable in term:
            refuse_smooths(variable, own, may_be_one=len(term) == 1)
    found = [_with_by(term[0]) if is_smooth(term[0], own) else term for term in terms]
    _refuse_twins([term for term in found if is_smooth(term[0], own)])
    return tuple(sorted(found, key=lambda term: (len(term), is_smooth(term[0], own))))


def _with_by(call: Expr) -> Product:
    assert isinstance(call, Node)
    given = arguments(call).arguments
    # This comes before the data are read, since the groups are often text.
    if str(given.get("bs")).strip("'\"") in ("re", "fs"):
        raise FormulaError(
            f"'{brief(call)}' is not offered. For a random effect write (1 | g), and for a curve "
            "per level, g + s(x, by=g)."
        )
    return (call, given["by"]) if "by" in given else (call,)


def _refuse_twins(smooths: list[Product]) -> None:
    labels = Counter(
        (str(call).partition("(")[0], smoothed(call), tuple(by)) for call, *by in smooths
    )
    for (name, variables, _), count in labels.items():
        if count > 1:
            raise FormulaError(
                f"The formula has {name}({', '.join(map(brief, variables))}) more than once, with "
                "different options. Keep one."
            )


def refuse_smooths(whole: Expr, own: Collection[str], may_be_one: bool = False) -> None:
    for node in walk(whole):
        if is_smooth(node, own) and not (may_be_one and node is whole):
            raise FormulaError(
                f"'{brief(node)}' must be a term of its own. For a curve per level or one that "
                "multiplies a number, write s(x, by=z); for a surface, te(x, z); and for an "
                "unpenalised curve that may stand anywhere, ns(x, 4)."
            )
