"""Each coefficient's name taken apart: its term, and the level of each variable in that term."""

from collections import Counter
from collections.abc import Iterator
from itertools import cycle, product
from typing import Any, NamedTuple

from linkfit.formula import Encoder
from linkfit.formula.algebra import Product
from linkfit.formula.calls import factor_call
from linkfit.formula.syntax import Expr, Node, is_call
from linkfit.models.encoding import Encoding, ModelTerm
from linkfit.models.fitted import Fitted


class Multiplicand(NamedTuple):
    """One of the variables that a column multiplies."""

    expr: Expr
    label: str  # as in the coefficient's name
    name: str  # as a reader knows it: `cut(age, 3)` goes by "age"
    level: str | None = None  # or the contrast's suffix, or the number of a basis column
    base: str | None = None  # the level that it is compared with, under treatment contrasts
    is_factor: bool = False

    @property
    def is_basis(self) -> bool:
        return self.level is not None and not self.is_factor


class Coefficient(NamedTuple):
    name: str
    group: Any  # its class or part
    term: ModelTerm | None = None  # Intercepts and cuts have none.
    parts: tuple[Multiplicand, ...] = ()
    cut: str = ""  # An ordinal model may have a slope for each cut, such as "1|2".

    @property
    def term_name(self) -> str:
        return ":".join(part.name for part in self.parts) or self.name

    @property
    def level(self) -> str:
        return ":".join(part.level for part in self.parts if part.level is not None)


def coefficients_of(fitted: Fitted) -> list[Coefficient]:
    names, groups = fitted.labels
    found = list(map(Coefficient, names, groups or [None] * len(names)))
    shown = [factor_names(encoder) for encoder in fitted.encoding.encoders]
    for term, own, variables in terms_of(fitted.encoding):
        encoder = fitted.encoding.encoders[term.part]
        choices = [
            _multiplicands(encoder, expr, shown[term.part], full)
            for expr, full in zip(variables, encoder.has_every_level(variables), strict=True)
        ]
        # The first variable changes fastest, and the columns repeat in each predictor.
        columns = zip(own, (parts[::-1] for parts in product(*choices[::-1])), strict=True)
        for j, (k, parts) in zip(term.columns.tolist(), cycle(columns), strict=False):
            cut = names[j].removesuffix(encoder.names[k]).removesuffix(":")
            found[j] = Coefficient(names[j], found[j].group, term, parts, cut)
    return found


def basis_columns(fitted: Fitted) -> set[int]:
    """Find the coefficients of splines and polynomials, which mean nothing one by one."""
    encoders = fitted.encoding.encoders
    if not any(encoder.learned.widths for encoder in encoders):
        return set()
    return {
        j
        for term, _, variables in terms_of(fitted.encoding)
        if not encoders[term.part].learned.widths.keys().isdisjoint(variables)
        for j in term.columns.tolist()
    }


def factor_names(encoder: Encoder) -> dict[Expr, str]:
    """Name each factor. One that is cut from a number goes by that, unless another factor does."""
    label = encoder.learned.terms.label
    short = {expr: _uncut(expr) or label(expr) for expr in encoder.learned.codings}
    uses = Counter(short.values())
    return {expr: name if uses[name] == 1 else label(expr) for expr, name in short.items()}


def _uncut(expr: Expr) -> str | None:
    inner = factor_call(expr).inner
    if isinstance(inner, Node) and is_call(inner, "cut") and inner.args and not inner.words[0]:
        return str(inner.args[0])
    return None


def terms_of(encoding: Encoding) -> Iterator[tuple[ModelTerm, range, Product]]:
    """Yield each term with its columns in its own encoder, and the variables that it multiplies."""
    known = {
        (part, term.label): (term.columns, variables)
        for part, encoder in enumerate(encoding.encoders)
        for term, variables in zip(encoder.terms, encoder.learned.terms.products, strict=True)
    }
    return ((term, *known[term.part, term.label]) for term in encoding.terms)


def _multiplicands(
    encoder: Encoder, expr: Expr, names: dict[Expr, str], full: bool
) -> list[Multiplicand]:
    label = encoder.learned.terms.label(expr)
    if (coding := encoder.learned.codings.get(expr)) is None:
        numbers = [str(k + 1) for k in range(encoder.learned.widths.get(expr, 0))]
        whole = Multiplicand(expr, label, label)
        return [whole._replace(level=number) for number in numbers] or [whole]
    base, levels = None, coding.suffixes(full)
    if coding.contrast == "treatment" and not full:
        base, *levels = map(str, coding.levels)
    return [Multiplicand(expr, label, names[expr], level, base, True) for level in levels]
