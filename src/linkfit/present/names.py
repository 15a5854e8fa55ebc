"""What a reader sees in place of the model's names, and which coefficients a user has chosen."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from linkfit.arrays import as_list
from linkfit.errors import DataError, listing, nearest
from linkfit.formula.calls import columns_in
from linkfit.inference.term_levels import Coefficient, Multiplicand, coefficients_of
from linkfit.models.fitted import Fitted

_NAME = re.compile(r"[\w.]++(?![(=])")


@dataclass(frozen=True)
class Names:
    """The user's `labels=`, for columns, terms and coefficients."""

    labels: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def of(labels: Any, fits: Iterable[Fitted]) -> "Names":
        """Check the labels. One dict may serve many models, so only some keys need be known."""
        if labels is None:
            return NO_NAMES
        if not isinstance(labels, Mapping) or not all(
            isinstance(text, str) for pair in labels.items() for text in pair
        ):
            raise DataError("labels= takes a dict of text, such as {'lwt': 'Weight (lb)'}.")
        known = dict.fromkeys(key for fitted in fits for key in _keys(fitted))
        if labels and known.keys().isdisjoint(labels):
            raise DataError(
                f"labels= names nothing in the model: {listing(labels)}."
                f"{nearest(next(iter(labels)), known)} Name a column, a term or a coefficient."
            )
        return Names(labels)

    def __call__(self, name: object) -> str:
        return self.labels.get(str(name), str(name))

    def variable(self, part: Multiplicand) -> str:
        """Name what a term multiplies. In a call such as log(x), the column's label is put in."""
        for key in (part.label, str(part.expr), part.name):
            if key in self.labels:
                return self.labels[key]
        columns = self.labels.keys() & columns_in(part.expr) if self.labels else ()
        return _NAME.sub(lambda name: self(name[0]) if name[0] in columns else name[0], part.name)

    def level(self, factor: str, level: object) -> str:
        """Name a level, whose label goes under the name that its coefficient would have."""
        return self.labels.get(f"{factor}[T.{level}]", str(level))

    def term(self, coefficient: Coefficient) -> str:
        given = coefficient.term and self.labels.get(coefficient.term.label)
        return given or " × ".join(map(self.variable, coefficient.parts))

    def in_words(self, coefficient: Coefficient) -> str:
        """Name a coefficient as in "race: black", unless it has a label of its own."""
        if coefficient.name in self.labels or coefficient.term is None:
            return self(coefficient.name)
        if len(coefficient.parts) > 1 and coefficient.term.label in self.labels:
            words = ": ".join(filter(None, [self.term(coefficient), coefficient.level]))
        else:
            words = " × ".join(map(self._multiplicand, coefficient.parts))
        return f"{words} ({coefficient.cut})" if coefficient.cut else words

    def _multiplicand(self, part: Multiplicand) -> str:
        if part.level is None:
            return self.variable(part)
        own = self.labels.get(f"{part.label}[T.{part.level}]")
        return own or f"{self.variable(part)}: {part.level}"

    def coefficient(self, coefficient: Coefficient) -> str:
        """Put a coefficient in words if a label bears on it. Otherwise it keeps its name."""
        words = self.in_words(coefficient)
        is_labelled = coefficient.name in self.labels or words != NO_NAMES.in_words(coefficient)
        return words if is_labelled else coefficient.name


NO_NAMES = Names()


def _keys(fitted: Fitted) -> Iterator[str]:
    yield from (fitted.response.name, *fitted.encoding.formula.variables)
    yield from filter(None, [fitted.encoding.exposure])
    yield from map(":".join, fitted.encoding.formula.absorbed)
    yield from (curve.label for curve in fitted.curves)
    for coefficient in coefficients_of(fitted):
        yield from _spellings(coefficient)
        for part in coefficient.parts:
            yield from (part.label, f"{part.label}[T.{part.base}]")


def _spellings(coefficient: Coefficient) -> Iterator[str]:
    """Yield the names that stand for a coefficient: its own and its term's."""
    names = [coefficient.name]
    if coefficient.term is not None:
        names += [coefficient.term.label, ":".join(str(part.expr) for part in coefficient.parts)]
        # A column's name stands for a curve or a cut of it too.
        names += coefficient.term.variables if len(coefficient.parts) == 1 else ()
    yield from names
    if coefficient.group is not None:
        yield from (f"{coefficient.group}: {name}" for name in names)


def chosen(keyword: str, wanted: Any, coefficients: Sequence[Coefficient]) -> list[int]:
    """Find the coefficients that terms or coefficients' names stand for, in the order given."""
    wanted = as_list(wanted)
    if not all(isinstance(name, str) for name in wanted):
        raise DataError(f"{keyword}= takes a list of terms or coefficients, such as ['age'].")
    places: dict[str, list[int]] = defaultdict(list)
    for j, coefficient in enumerate(coefficients):
        for name in _spellings(coefficient):
            places[name].append(j)
    for name in wanted:
        if name not in places:
            terms = dict.fromkeys(c.term.label if c.term else c.name for c in coefficients)
            raise DataError(
                f"{keyword}= has {name!r}, which is no term or coefficient.{nearest(name, places)} "
                f"The terms are {listing(terms, 12)}."
            )
    return list(dict.fromkeys(j for name in wanted for j in _exact(name, places, coefficients)))


def _exact(name: str, places: dict[str, list[int]], known: Sequence[Coefficient]) -> list[int]:
    """Prefer the term of this very name, so that "x" leaves out `I(x^2)` where both are terms."""
    own = [j for j in places[name] if (term := known[j].term) and term.label == name]
    return own or places[name]
