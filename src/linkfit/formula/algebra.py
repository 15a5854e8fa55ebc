"""R's algebra of terms expands the right side of a formula into products of variables."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from linkfit.errors import FormulaError
from linkfit.formula.syntax import Expr, Node, brief, is_call

MAX_TERMS = 1_000_000
MAX_WORK = 1_000_000  # So many variables may be multiplied. `.^2` on 700 columns fits.

Product = tuple[Expr, ...]
# This is an ordered set of products, each given by the sorted numbers of its variables.
_Terms = dict[tuple[int, ...], None]


class Expansion(NamedTuple):
    terms: tuple[Product, ...]
    intercept: bool
    offsets: tuple[Expr, ...]
    mentioned: tuple[Expr, ...]  # It has removed variables too, so that a misspelt one is caught.
    bars: tuple[Node, ...]  # These are the insides of random terms, such as 1 | g.


def expand(tree: Expr, dot: Sequence[str]) -> Expansion:
    """List the terms by degree, each with its variables in order of first appearance."""
    expander = _Expander(dot)
    found = sorted(expander.terms(tree, True), key=len)
    if len(found) > MAX_TERMS:
        raise FormulaError(f"The formula has {len(found):,} terms; the limit is {MAX_TERMS:,}.")
    variables = tuple(expander.numbers)
    terms = [
        (variables[term[0]],) if len(term) == 1 else tuple([variables[i] for i in term])
        for term in found
    ]
    offsets: list[Expr] = []
    if expander.offsets:
        for term in terms:
            if offset := expander.offsets.intersection(term):
                if len(term) > 1:
                    raise FormulaError(
                        f"'{brief(offset.pop())}' is part of an interaction. Add it with '+'."
                    )
                offsets.append(term[0])
        terms = [term for term in terms if term[0] not in expander.offsets]
    return Expansion(
        tuple(terms), expander.intercept, tuple(offsets), variables, tuple(expander.bars)
    )


class _Expander:
    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.numbers: dict[Expr, int] = {}
        self.offsets: set[Expr] = set()
        self.bars: dict[Node, None] = {}
        self.intercept = True
        self.work = -len(dot)  # The first dot does not count towards the limit.

    def terms(self, expr: Expr, adding: bool) -> _Terms:
        if isinstance(expr, str) or expr.kind == "call":
            if is_call(expr, "offset"):
                if not adding:  # R would add it all the same.
                    raise FormulaError(
                        f"'{brief(expr)}' cannot be taken away. For a coefficient of -1, put the "
                        "sign inside, as in + offset(-x)."
                    )
                self.offsets.add(expr)
            return self.variables((expr,))
        if expr.kind == "dot":
            self.spend(len(self.dot))
            return self.variables(self.dot)
        if expr.kind == "group" and (bar := _as_bar(expr.args[0])):
            if not adding:
                raise FormulaError(f"'{brief(expr)}' cannot be taken away. Leave it out.")
            self.bars[bar] = None
            return {}
        if expr.kind == "group" or (expr.kind == "unary" and expr.value == "+"):
            return self.terms(expr.args[0], adding)
        if expr.kind == "unary" and expr.value == "-":
            self.terms(expr.args[0], not adding)
            return {}
        if expr.kind == "literal" and expr.text in ("0", "1"):
            self.intercept = adding == (expr.text == "1")
            return {}
        if expr.kind == "chain":
            if expr.words[0] in ("+", "-"):
                return self.sum(expr, adding)
            if expr.words[0] in ("^", "**"):
                return self.power(expr, adding)
            if {"*", "/", ":", "%in%"}.issuperset(expr.words):
                return self.product(expr, adding)
        raise _not_a_term(expr)

    def variables(self, exprs: Iterable[Expr]) -> _Terms:
        numbers = self.numbers
        return {(numbers.setdefault(expr, len(numbers)),): None for expr in exprs}

    def sum(self, node: Node, adding: bool) -> _Terms:
        total: _Terms = {}
        numbers = self.numbers
        for sign, arg in zip(("+", *node.words), node.args, strict=True):
            if sign == "-":
                for term in self.terms(arg, not adding):
                    total.pop(term, None)
            elif isinstance(arg, str):
                total[numbers.setdefault(arg, len(numbers)),] = None
            else:
                total.update(self.terms(arg, adding))
        return total

    def product(self, node: Node, adding: bool) -> _Terms:
        left = self.factor(node.args[0], node, adding)
        for operator, arg in zip(node.words, node.args[1:], strict=True):
            right = self.factor(arg, node, adding)
            match operator:
                case ":":
                    left = self.cross(left, right)
                case "*":
                    left = left | right | self.cross(left, right)
                case "/":
                    left = left | self.cross(self.merged(left), right)
                case _:
                    left = self.cross(left, self.merged(right))
        return left

    def factor(self, expr: Expr, whole: Node, adding: bool) -> _Terms:
        before, self.bars = self.bars, {}
        terms = self.terms(expr, adding)
        if self.bars:
            raise FormulaError(
                f"'{brief(whole)}' multiplies a random term. Add that with '+', and put its "
                "slopes before the bar, as in (1 + x | g)."
            )
        if not terms:
            raise _not_a_term(whole)
        self.bars = before
        return terms

    def power(self, node: Node, adding: bool) -> _Terms:
        base, exponent = self.factor(node.args[0], node, adding), node.args[1]
        order = exponent.value if isinstance(exponent, Node) else None
        # R reads x^2 as x, which nobody who writes it means.
        alone = len(base) == 1 and str(node.args[0]) != "."
        if type(order) is not int or order < 1 or alone:
            raise FormulaError(
                f"Outside a call, '^' crosses terms, as in (a + b)^2, so '{brief(node)}' has no "
                f"meaning. For a power write I({brief(node)})."
            )
        result = base
        for _ in range(order - 1):
            previous, result = result, self.cross(base, result)
            if list(result) == list(previous):
                break
        return result

    def merged(self, terms: _Terms) -> _Terms:
        self.spend(sum(map(len, terms)))
        return {tuple(sorted(set(chain.from_iterable(terms)))): None}

    def cross(self, left: _Terms, right: _Terms) -> _Terms:
        self.spend(sum(map(len, left)) * len(right) + sum(map(len, right)) * len(left))
        return {tuple(sorted({*a, *b})): None for a in left for b in right}

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > MAX_WORK:
            raise FormulaError(
                f"The formula expands to too many terms: the limit is {MAX_WORK:,} variables "
                "multiplied out. Lower the power after '^', or cross fewer terms."
            )


def _as_bar(expr: Expr) -> Node | None:
    is_bar = isinstance(expr, Node) and expr.kind == "chain" and expr.words[0] in ("|", "||")
    return expr if is_bar and isinstance(expr, Node) else None


def _not_a_term(node: Node) -> FormulaError:
    text = brief(node)
    if node.kind == "literal" and isinstance(node.value, str):
        remedy = f"A column's name goes in backquotes: `{brief(node.value)}`."
    elif node.kind == "literal":
        remedy = f"Only 0 and 1 may stand alone; if it is a column, write `{text}`."
    elif _as_bar(node):
        remedy = "A random term needs brackets, as in (1 | g); for 'or', wrap it in I()."
    else:
        remedy = f"For arithmetic or a comparison write I({text})."
    return FormulaError(f"'{text}' is not a term. {remedy}")
