"""The data columns that a model reads, and how each enters it."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linkfit.arrays import Ints
from linkfit.errors import DataError, listing, nearest
from linkfit.formula.calls import columns_in, factor_call, smoothed
from linkfit.formula.encoder import Learned
from linkfit.formula.syntax import Expr, Node
from linkfit.frames import Level
from linkfit.models.encoding import Encoding, ModelTerm


@dataclass
class Variable:
    """A data column, or a factor such as cut(age, 3) that the formula makes of numbers."""

    name: str
    key: Expr  # what is set to give it a value
    numeric: bool = False
    levels: list[Level] | None = None  # a factor's, the base first, if the formula codes it
    terms: list[ModelTerm] = field(default_factory=list)
    smooth: dict[Expr, list[ModelTerm]] = field(default_factory=dict)  # numbers made of it
    steps: dict[str, "Variable"] = field(default_factory=dict)  # factors made of it
    in_offset: bool = False
    periods: tuple[str, ...] = ()  # An event study knows its effect only against their reference.

    def require_periods(self, given: Collection[Any]) -> None:
        """Refuse an average over an event study's periods, which the reference would decide."""
        if lacking := [name for name in self.periods if name not in given]:
            raise DataError(
                f"The effect of '{self.name}' is known only against the reference level of "
                f"'{lacking[0]}', so its average over all levels means nothing. Use "
                f"by='{lacking[0]}' or plot('event'), or fit one term for before and after."
            )

    @property
    def columns(self) -> Ints:
        """The coefficients of its terms."""
        return np.concatenate([term.columns for term in self.terms])

    @property
    def additive(self) -> bool:
        """Whether a change in it shifts every row's predictors alike."""
        made = isinstance(self.key, Node)
        alone = (len(term.factors if made else term.variables) == 1 for term in self.terms)
        return bool(self.terms) and not self.in_offset and all(alone)

    @property
    def linear(self) -> bool:
        """Whether its coefficients are its predictors' slopes."""
        return self.additive and list(self.smooth) == [self.name] and not self.steps


class Variables(dict[str, Variable]):
    """A model's variables by name: those of its terms in order, then those of its offsets."""

    def __init__(self, encoding: Encoding) -> None:
        by_part = defaultdict(list)
        for term in encoding.terms:
            by_part[term.part].append(term)
        made: dict[Expr, Variable] = {}
        for encoder in encoding.encoders:
            for name, kind in encoder.variables.items():
                self.setdefault(name, Variable(name, name)).numeric |= kind == "number"
        for encoder in encoding.encoders:  # with C(x) in the model, x can only be one of its levels
            for inner in (factor_call(expr).inner for expr in encoder.learned.codings):
                if isinstance(inner, str):
                    self[inner].numeric = False
        for part, encoder in enumerate(encoding.encoders):
            state = encoder.learned
            for term, product in zip(by_part[part], state.terms.products, strict=True):
                for name in term.variables:
                    self[name].terms.append(term)
                for expr in product:
                    self._note(expr, term, state, made)
            for name in (name for offset in state.terms.offsets for name in columns_in(offset)):
                self[name].in_offset = True
        for name in filter(None, (encoding.offset, encoding.exposure)):
            self.setdefault(name, Variable(name, name, numeric=True)).in_offset = True
        # To set an absorbed variable would change the level too, whose effect has no error.
        self.absorbed = encoding.absorbed.variables if encoding.absorbed else ()
        for period, by in encoding.encoders[0].learned.terms.interacted if self.absorbed else ():
            for variable in (self[name] for name in columns_in(by)):
                if len(variable.terms) == 1 and factor_call(period).ref is not None:
                    variable.periods = tuple(columns_in(period))
        for name in self.absorbed:
            self.pop(name, None)
        self.made = {step.name: step for column in self.values() for step in column.steps.values()}

    def _note(
        self, expr: Expr, term: ModelTerm, state: Learned, made: dict[Expr, Variable]
    ) -> None:
        coding, label = state.codings.get(expr), state.terms.label(expr)
        if coding is not None:
            made.setdefault(expr, Variable(label, expr, levels=list(coding.levels)))
            made[expr].terms.append(term)
        # A smooth's `by` is another variable of its term.
        inner = smoothed(expr) if expr in state.terms.smooths else (expr,)
        for variable in {name: self[name] for one in inner for name in columns_in(one)}.values():
            if coding is None:
                variable.smooth.setdefault(expr, []).append(term)
            elif variable.numeric:
                variable.steps[label] = made[expr]
            elif variable.levels is None and factor_call(expr).inner == variable.name:
                variable.levels = list(coding.levels)

    def named(self, name: Any, made: bool = True) -> Variable:
        known: Mapping[str, Variable] = {**self.made, **self} if made and self.made else self
        if isinstance(name, str) and name in self.absorbed:
            raise DataError(
                f"'{name}' is absorbed, so its levels have no standard errors and cannot be set. "
                f"Use by='{name}', see `absorbed`, or write it as an ordinary term."
            )
        if not isinstance(name, str) or name not in known:
            raise DataError(
                f"The model reads no variable {name!r}.{nearest(name, known)} "
                f"It reads {listing(known, 10) or 'none that can be set'}."
            )
        return known[name]
