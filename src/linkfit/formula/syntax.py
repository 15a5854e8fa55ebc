"""A formula is parsed into a tree. One grammar, with R's precedence, serves terms and calls."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NoReturn

from linkfit.errors import FormulaError

MAX_LENGTH = 2_000_000
MAX_DEPTH = 100

CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(("TRUE", "True", "T"), True),
    **dict.fromkeys(("FALSE", "False", "F"), False),
    **dict.fromkeys(("NULL", "None")),
    **dict.fromkeys(("Inf", "np.inf"), math.inf),
    **dict.fromkeys(("pi", "np.pi"), math.pi),
}

# This is not \w, which leaves out the vowel signs of many scripts.
_LETTER = r"[^\s\x00-\x2d/:-@\[-^`{-\x7f]"
_NAME = re.compile(rf"(?!\.?[0-9]|\.\Z){_LETTER}+")
NUMBER = re.compile(r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_QUOTED = "|".join(rf"{mark}(?:[^{mark}\\]++|\\.)*+{mark}?" for mark in "`'\"")
_TOKEN = re.compile(
    rf"{NUMBER.pattern}{_LETTER}*+|{_LETTER}++|{_QUOTED}|\*\*|\|\||[<>=!]=|%in%|%/%|%%|\S",
    re.DOTALL,
)
_CLOSED = re.compile(_QUOTED.replace("?|", "|").removesuffix("?"), re.DOTALL)
_ESCAPE = re.compile(r"\\([\\`'\"])")

_NOT, _COMPARE, _SIGN, _POWER = 4, 5, 10, 11
_BINDING = {
    "~": 1, "|": 2, "||": 2, "&": 3,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), _COMPARE),
    "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, "%%": 8, "%/%": 8, ":": 9, "^": _POWER, "**": _POWER,
}  # fmt: skip


class Node:
    """A node is any expression but a column's name, which is a `str`. Equal texts are equal nodes.

    kind      value                   words
    literal   the constant            its spelling
    call      the function's name     each argument's keyword, or ""
    chain                             the operators between the arguments, all of one precedence
    unary     the operator
    group, list, dot
    """

    def __init__(
        self,
        kind: str,
        value: Any = None,
        args: tuple["Node | str", ...] = (),
        words: tuple[str, ...] = (),
    ) -> None:
        self.kind, self.value, self.args, self.words = kind, value, args, words
        self.depth: int = 1 + max((a.depth for a in args if isinstance(a, Node)), default=0)
        if self.depth > MAX_DEPTH:
            _too_deep()

    @cached_property
    def text(self) -> str:
        """Return a canonical spelling, which parses back to the same tree."""
        args = [spell(arg) for arg in self.args]
        match self.kind:
            case "call":
                pairs = (f"{k}={a}" if k else a for k, a in zip(self.words, args, strict=True))
                return f"{self.value}({', '.join(pairs)})"
            case "chain":
                signs = (word if word in ("^", ":") else f" {word} " for word in self.words)
                return args[0] + "".join(s + a for s, a in zip(signs, args[1:], strict=True))
            case "unary":
                return f"{self.value}{args[0]}"
            case "group":
                return f"({args[0]})"
            case "list":
                return f"[{', '.join(args)}]"
        return self.words[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __str__(self) -> str:
        return self.text


Expr = Node | str


def spell(expr: Expr) -> str:
    """Write an expression as it is written in a formula."""
    if isinstance(expr, Node):
        return expr.text
    if _NAME.fullmatch(expr) and expr not in CONSTANTS:
        return expr
    return "`" + expr.replace("\\", "\\\\").replace("`", "\\`") + "`"


def dot_without(text: str, columns: Iterable[str]) -> str:
    """Rewrite each '.' of a formula to leave these columns out."""
    taken = "".join(f" - {spell(name)}" for name in columns)
    if not taken:
        return text
    return _TOKEN.sub(lambda token: f"(.{taken})" if token[0] == "." else token[0], text)


def brief(expr: Expr) -> str:
    """Shorten an expression for a message."""
    text = str(expr)
    return text if len(text) <= 80 else text[:77] + "..."


def is_call(expr: Expr, *names: str) -> bool:
    return isinstance(expr, Node) and expr.kind == "call" and expr.value in names


def operands(expr: Expr, operator: str) -> tuple[Expr, ...]:
    """Return the sides of `a | b` or `a ~ b`, or the expression alone."""
    if isinstance(expr, Node) and expr.kind == "chain" and expr.words[0] == operator:
        return expr.args
    return (expr,)


def read(text: str, columns: frozenset[str] = frozenset()) -> Expr:
    """Parse text. `columns` are the names that mean a column although they spell a constant."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. "
            "Write 'y ~ .' for all the columns."
        )
    return _Parser(text, columns).whole()


def _too_deep() -> NoReturn:
    raise FormulaError(
        f"The formula is nested more than {MAX_DEPTH} deep, which is the limit. "
        "Compute the expression as a column first."
    )


class _Parser:
    """This parses by precedence climbing. Chains are flat, so that a long sum never recurses."""

    def __init__(self, text: str, columns: frozenset[str]) -> None:
        self.tokens: list[str] = [*_TOKEN.findall(text), "", ""]
        self.at = 0
        self.constants = CONSTANTS.keys() - columns

    def whole(self) -> Expr:
        tree = self.expression(0, 0)
        if self.tokens[self.at]:
            raise self.error("an operator such as '+'")
        return tree

    def expression(self, floor: int, depth: int) -> Expr:
        if depth > MAX_DEPTH:
            _too_deep()
        tokens, left = self.tokens, self.operand(depth)
        while (binding := _BINDING.get(tokens[self.at], 0)) > floor:
            args = [left]
            words: list[str] = []
            while _BINDING.get(tokens[self.at]) == binding:
                if words and binding == _COMPARE:
                    raise self.error("'&' or '|' between two comparisons")
                words.append(tokens[self.at])
                self.at += 1
                # A power groups from the right.
                args.append(self.expression(binding - (binding == _POWER), depth + 1))
            left = Node("chain", None, tuple(args), tuple(words))
        return left

    def operand(self, depth: int) -> Expr:
        token = self.tokens[self.at]
        self.at += 1
        if _NAME.fullmatch(token):
            if self.tokens[self.at] == "(":
                self.at += 1
                return self.call(token, depth)
            if token in self.constants:
                return Node("literal", CONSTANTS[token], words=(token,))
            return token
        if token in ("-", "+", "!"):
            binding = _NOT if token == "!" else _SIGN
            return Node("unary", token, (self.expression(binding, depth + 1),))
        if token == "(":
            inner = self.expression(0, depth + 1)
            if self.tokens[self.at] == ",":  # A tuple is a list.
                self.at += 1
                others = (self.expression(1, depth + 1) for _ in self.items(")"))
                return Node("list", None, (inner, *others))
            self.expect(")")
            return Node("group", None, (inner,))
        if token == "[":
            return Node("list", None, tuple(self.expression(1, depth + 1) for _ in self.items("]")))
        return self.atom(token)

    def atom(self, token: str) -> Expr:
        if token == ".":
            return Node("dot", words=(token,))
        if NUMBER.fullmatch(token):
            whole = token.isdigit() and len(token) < 40  # A level may be an integer of 128 bits.
            return Node("literal", int(token) if whole else float(token), words=(token,))
        if _CLOSED.fullmatch(token):
            content = _ESCAPE.sub(r"\1", token[1:-1])
            return content if token[0] == "`" else Node("literal", content, words=(token,))
        self.at -= 1
        raise self.error(
            f"a closing {token[0]}" if token[:1] in ("`", "'", '"') else "a column or term"
        )

    def call(self, name: str, depth: int) -> Node:
        args, keywords = [], []
        for _ in self.items(")"):
            keyword = ""
            if self.tokens[self.at + 1] == "=" and _NAME.fullmatch(self.tokens[self.at]):
                keyword = self.tokens[self.at]
                self.at += 2
            keywords.append(keyword)
            args.append(self.expression(1, depth + 1))
        return Node("call", name, tuple(args), tuple(keywords))

    def items(self, closer: str) -> Iterator[None]:
        """Pause at the start of each item of a list, and step over its end."""
        while self.tokens[self.at] != closer:
            yield
            if self.tokens[self.at] != ",":
                break
            self.at += 1
        self.expect(closer)

    def expect(self, token: str) -> None:
        if self.tokens[self.at] != token:
            raise self.error(f"'{token}'")
        self.at += 1

    def error(self, wanted: str) -> FormulaError:
        token = self.tokens[self.at]
        before = " ".join(self.tokens[max(0, self.at - 6) : self.at])[-60:]
        return FormulaError(
            f"The formula does not parse: expected {wanted} "
            + (f"after '{before}'" if before else "at the start")
            + (f", found '{brief(token)}'." if token else ", found the end.")
            + " A formula looks like 'y ~ x + log(z)'; a name with spaces or symbols goes in "
            "backquotes, as in `body (kg)`."
        )
