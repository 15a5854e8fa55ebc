"""Linear expressions in a model's coefficients, such as "2 * age - race[T.black] = 1".

Names may hold any character, so the reader looks for the longest known name first. No text is ever
evaluated as code.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple, NoReturn

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError, listing, nearest
from linkfit.models.types.base import Labels

MOST_CHARACTERS = 200_000
MOST_CELLS = 2**25  # expressions times coefficients
DEEPEST = 50
_CONSTANT = -1
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_WORD_END = re.compile(r"[\s+\-*/=,)]|\Z")
_SPACE = re.compile(r"\s*")
_Form = dict[int, float]  # a weight for each coefficient, and the constant


class Combinations(NamedTuple):
    """weights @ coefficients + constants, one per row."""

    texts: list[str]
    weights: Floats
    constants: Floats


def parse(text: str | Sequence[str], labels: Labels, *, equations: bool) -> Combinations:
    """Expressions separated by commas. An equation becomes its left side less its right."""
    if isinstance(text, list | tuple) and all(isinstance(item, str) for item in text):
        text = ", ".join(text)
    if not isinstance(text, str) or len(text) > MOST_CHARACTERS:
        raise DataError(
            f"Give text of up to {MOST_CHARACTERS:,} characters in the coefficients' names, such "
            f"as 'a - b', or a list of such texts; not {text!r:.60}."
        )
    found = _Reader(text, labels).all(equations)
    if len(found) * (len(labels.names) + len(found)) > MOST_CELLS:
        raise DataError(f"{len(found):,} expressions are too many at once. Give fewer.")
    table = np.zeros((len(found), len(labels.names) + 1))
    for row, (source, form) in zip(table, found, strict=True):
        row[list(form)] = list(form.values())
        if not all(abs(value) < 1e100 for value in form.values()):
            raise DataError(f"'{source:.80}' holds a number that is too large. Rescale it.")
        if not row[:_CONSTANT].any():
            raise DataError(f"'{source:.80}' depends on no coefficient. Name at least one.")
    return Combinations([source for source, _ in found], table[:, :_CONSTANT], table[:, _CONSTANT])


def _scaled(form: _Form, factor: float) -> _Form:
    return {key: value * factor for key, value in form.items()}


def _add(total: _Form, form: _Form, sign: float) -> _Form:
    for key, value in form.items():
        total[key] = total.get(key, 0.0) + sign * value
    return total


class _Reader:
    def __init__(self, text: str, labels: Labels) -> None:
        self.text, self.at, self.depth = text, 0, 0
        names, groups = labels
        if groups is not None:
            names = [f"{group}:{name}" for group, name in zip(groups, names, strict=True)]
        self.places = {name: j for j, name in enumerate(names)}
        for j, group in enumerate(groups or ()):  # as messages spell them
            self.places.setdefault(f"{group}: {labels.names[j]}", j)
        self.names, self.lengths = names, defaultdict[str, set[int]](set)
        for name in self.places:
            self.lengths[name[:1]].add(len(name))

    def all(self, equations: bool) -> list[tuple[str, _Form]]:
        found: list[tuple[str, _Form]] = []
        while not found or self.take(","):
            start, sides = self.at, [self.sum()]
            while equations and (self.take("==") or self.take("=")):
                sides.append(self.sum())
            gaps = [_add(dict(left), right, -1) for left, right in pairwise(sides)]
            source = self.text[start : self.at].strip()
            found += [(source, form) for form in gaps or sides]
        if self.at < len(self.text):
            self.fail("+, -, *, / or a comma" + ("" if equations else "; equations go to test()"))
        return found

    def sum(self) -> _Form:
        total = self.product()
        while (plus := self.take("+")) or self.take("-"):
            _add(total, self.product(), 1 if plus else -1)
        return total

    def product(self) -> _Form:
        form = self.factor()
        while (times := self.take("*")) or self.take("/"):
            other = self.factor()
            if times and form.keys() == {_CONSTANT}:
                form, other = other, form
            if other.keys() != {_CONSTANT} or not (times or other[_CONSTANT]):
                raise DataError(
                    f"'{self.text:.80}' is not linear in the coefficients. Multiply them only by "
                    "numbers, and divide only by numbers other than zero."
                )
            form = _scaled(form, other[_CONSTANT] if times else 1 / other[_CONSTANT])
        return form

    def factor(self) -> _Form:
        self.take("")
        if (place := self.name()) is not None:
            return {place: 1.0}
        if (number := _NUMBER.match(self.text, self.at)) and self.ends(number.end()):
            self.at = number.end()
            return {_CONSTANT: float(number[0])}
        self.depth += 1
        if self.depth > DEEPEST:
            raise DataError(f"The expression nests more than {DEEPEST} deep. Multiply it out.")
        if self.take("("):
            form = self.sum()
            if not self.take(")"):
                self.fail("')'")
        elif (minus := self.take("-")) or self.take("+"):
            form = _scaled(self.factor(), -1 if minus else 1)
        else:
            self.unknown()
        self.depth -= 1
        return form

    def name(self) -> int | None:
        text, at = self.text, self.at
        for length in sorted(self.lengths[text[at : at + 1]], reverse=True):
            if (name := text[at : at + length]) in self.places and self.ends(at + len(name)):
                self.at += len(name)
                return self.places[name]
        if text.startswith("`", at) and (end := text.find("`", at + 1)) > 0:
            self.at = end + 1 if text[at + 1 : end] in self.places else at
            return self.places.get(text[at + 1 : end])
        return None

    def ends(self, at: int) -> bool:
        return _WORD_END.match(self.text, at) is not None

    def take(self, symbol: str) -> bool:
        space = _SPACE.match(self.text, self.at)
        assert space is not None
        found = self.text.startswith(symbol, space.end())
        self.at = space.end() + found * len(symbol)
        return found

    def fail(self, expected: str) -> NoReturn:
        rest = self.text[self.at :]
        where = f"at '{rest:.40}'" if rest else "at its end"
        raise DataError(f"Cannot read '{self.text:.80}' {where}: expected {expected}.")

    def unknown(self) -> NoReturn:
        rest = self.text[self.at : self.at + 100]
        word = re.split(r"\s*(?:[=,*/+]|\s-)", rest)[0].strip("` ")
        if not word:
            self.fail("a coefficient or a number")
        raise DataError(
            f"The model has no coefficient '{word}'.{nearest(word, islice(self.names, 2000))} "
            f"They are {listing(self.names, 10)}."
        )
