"""`i(year, treated, ref=-1)` is `treated` times each level of `year` but `ref`, as in fixest."""

from collections.abc import Collection

from linkfit.errors import FormulaError
from linkfit.formula.algebra import Expansion, Product
from linkfit.formula.calls import arguments, walk
from linkfit.formula.syntax import Expr, Node, brief, is_call


def with_interactions(
    expansion: Expansion, own: Collection[str]
) -> tuple[Expansion, frozenset[Product]]:
    """Write each call as the product that it stands for, and also return those products.

    They keep their reference level whatever margins the formula has. `own` functions win.
    """
    calls = [v for v in expansion.mentioned if isinstance(v, Node) and "i" not in own]
    calls = [v for v in calls if any(is_call(node, "i") for node in walk(v))]
    if not calls:
        return expansion, frozenset()
    crossed = {variable for term in expansion.terms if len(term) > 1 for variable in term}
    for call in calls:
        if call in crossed or [node for node in walk(call) if is_call(node, "i")] != [call]:
            raise FormulaError(
                f"i() must be a term of its own, unlike in '{brief(call)}'. To multiply it by "
                "more, put them in its second argument, as in i(year, I(treated * dose), ref=-1)."
            )
    products: dict[Expr, Product] = {call: _product(call) for call in calls}
    terms = dict.fromkeys(products.get(term[0], term) for term in expansion.terms)
    mentioned = (v for one in expansion.mentioned for v in products.get(one, (one,)))
    found = expansion._replace(terms=tuple(sorted(terms, key=len)), mentioned=tuple(mentioned))
    return found, frozenset(term for term in products.values() if len(term) > 1 and term in terms)


def _product(call: Node) -> Product:
    given = arguments(call).arguments
    if isinstance(ref := given.get("ref"), Node) and (ref.kind == "list" or is_call(ref, "c")):
        raise FormulaError(
            f"'{brief(call)}' has several reference levels, and i() takes one. Give the rows of "
            "the others that level, or a 0 in its second argument, as in i(time, treated, ref=-1)."
        )
    options = {"": given["factor"]} | ({"ref": given["ref"]} if "ref" in given else {})
    factor = Node("call", "C", tuple(options.values()), tuple(options))
    return (factor, given["var"]) if "var" in given else (factor,)
