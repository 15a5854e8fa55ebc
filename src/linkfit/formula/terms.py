"""The terms of one side of a formula are known before any data have been seen."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple

from linkfit.errors import FormulaError, nearest
from linkfit.formula.algebra import Product
from linkfit.formula.calls import factor_call, is_smooth, smoothed
from linkfit.formula.evaluate import Evaluator, Functions, Scope
from linkfit.formula.needs import Needs
from linkfit.formula.syntax import Expr, Node


class Stretch(NamedTuple):
    """A stretch is a run of terms that are bare columns, handled in bulk, or any one other term."""

    names: tuple[str, ...]
    term: Product = ()


@dataclass(frozen=True, eq=False)
class Terms:
    products: tuple[Product, ...]
    intercept: bool
    offsets: tuple[Expr, ...]
    functions: Functions
    evaluator: type[Evaluator] = Evaluator
    _: KW_ONLY
    beside_levels: bool = False  # Absorbed factors take the intercept's place.
    interacted: frozenset[Product] = frozenset()  # These terms are calls of i().

    def new_scope(self) -> Scope:
        """Return a scope in which nothing has been learned yet."""
        return Scope(self.functions, evaluator=self.evaluator)

    @cached_property
    def variables(self) -> tuple[Expr, ...]:
        """List the columns and calls that the terms multiply."""
        return tuple(dict.fromkeys(chain.from_iterable(self.products)))

    @cached_property
    def calls(self) -> tuple[Node, ...]:
        return tuple([variable for variable in self.variables if isinstance(variable, Node)])

    @cached_property
    def smooths(self) -> tuple[Node, ...]:
        return tuple([call for call in self.calls if is_smooth(call, self.functions)])

    @cached_property
    def bare(self) -> tuple[str, ...]:
        return tuple([variable for variable in self.variables if isinstance(variable, str)])

    @cached_property
    def needs(self) -> Needs:
        """Find the columns that the terms and offsets read."""
        if not (self.calls or self.offsets):
            return Needs(self.bare, self.bare, ())
        return Needs.of(self.variables + self.offsets, self.evaluator)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.needs.columns

    @cached_property
    def stretches(self) -> tuple[Stretch, ...]:
        found: list[Stretch] = []
        for bare, group in groupby(self.products, lambda t: len(t) == 1 and type(t[0]) is str):
            if bare:
                found.append(Stretch(tuple([str(term[0]) for term in group])))
            else:
                found += [Stretch((), term) for term in group]
        return tuple(found)

    @cached_property
    def only_in_i(self) -> set[Expr]:
        """Find the factors that calls of i() have made, and that no other term has."""
        elsewhere = (v for term in self.products if term not in self.interacted for v in term)
        return {term[0] for term in self.interacted}.difference(elsewhere)

    @cached_property
    def _call_labels(self) -> dict[Expr, str]:
        """`C(race)` goes by 'race', unless another variable does too. A smooth has no options."""
        if not self.calls:
            return {}
        short = {call: str(factor_call(call).inner) for call in self.calls}
        uses = Counter(chain((short[c] for c in short if c not in self.only_in_i), self.bare))
        bare = {
            call: f"{call.value}({', '.join(map(str, smoothed(call)))})" for call in self.smooths
        }
        clear = {c for c, label in short.items() if uses[label] == 1} | self.only_in_i
        return {c: bare.get(c, label if c in clear else c.text) for c, label in short.items()}

    def label(self, variable: Expr) -> str:
        return variable if isinstance(variable, str) else self._call_labels[variable]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Label each term."""
        return tuple([":".join(map(self.label, term)) for term in self.products])

    def named(self, labels: Iterable[str]) -> tuple[Product, ...]:
        """Return the terms with these labels, or these spellings, in the formula's order."""
        wanted = [labels] if isinstance(labels, str) else list(labels)
        if not wanted:
            return ()
        known = {":".join(map(str, term)): term for term in self.products}
        known.update(zip(self.labels, self.products, strict=True))
        for label in wanted:
            if label not in known:
                raise FormulaError(f"The formula has no term '{label}'.{nearest(label, known)}")
        chosen = {known[label] for label in wanted}
        return tuple([term for term in self.products if term in chosen])
