"""Linear expressions in a model's coefficients, such as "2 * age - race[T.black] = 1".

A coefficient's name may hold any character, so the names are found first and put in backquotes.
The formula parser then reads each side of an equation. No text is ever evaluated as code.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError, FormulaError, listing, nearest
from linkfit.formula import syntax
from linkfit.models.types.base import Labels

MOST_CHARACTERS = 200_000
MOST_CELLS = 2**25  # This limits the expressions times the coefficients.
_CONSTANT = -1
_WORD_END = re.compile(r"[\s+\-*/=,)]|\Z")
_NUMBER_OR_PREFIX = re.compile(rf"{syntax.NUMBER.pattern}(?={_WORD_END.pattern})|[(+-]")
_AFTER_OPERAND = re.compile(r"(?P<closing>[\s)]*)(?P<operator>==|[-+*/=,]|\Z)?")
_LinearForm = dict[int, float]  # It has a weight by coefficient, and a term under `_CONSTANT`.


class Combinations(NamedTuple):
    """Each row of `weights @ coefficients + constants` is one linear combination."""

    texts: list[str]
    weights: Floats
    constants: Floats


def parse(
    text: str | Sequence[str],
    labels: Labels,
    *,
    equations: bool,
    terms: Mapping[str, list[int]] | None = None,
) -> Combinations:
    """Read expressions between commas. An equation becomes its left side less its right.

    One of the `terms`, alone or set to zero, stands for each of its coefficients.
    """
    if isinstance(text, list | tuple) and all(isinstance(item, str) for item in text):
        text = ", ".join(text)
    if not isinstance(text, str) or len(text) > MOST_CHARACTERS:
        raise DataError(
            f"Give text of up to {MOST_CHARACTERS:,} characters in the coefficients' names, such "
            f"as 'a - b', or a list of such texts; not {text!r:.60}."
        )
    names, found = _Names(labels, terms or {}), list[tuple[str, _LinearForm]]()
    for source, sides in _split(text, names, equations):
        if sides[1:] in ([], ["0 "]) and (term := _tree(sides[0], source)) in names.terms:
            if not (columns := names.terms[term]):
                raise DataError(f"'{source:.80}' is aliased with earlier terms. Leave it out.")
            found += [(names.listed[j], {j: 1.0}) for j in columns]
            continue
        forms = [_linear_form(_tree(side, source), names, source) for side in sides]
        gaps = [_add(dict(left), right, -1) for left, right in pairwise(forms)]
        found += [(source, form) for form in gaps or forms]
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


class _Names:
    """The position of each coefficient, under every spelling of its name."""

    def __init__(self, labels: Labels, terms: Mapping[str, list[int]]) -> None:
        self.listed = labels.qualified(":")
        self.places: dict[str, int] = {}
        # Messages put a space after the group. Where spellings collide, the last one wins.
        for quote, colon in (("`", ": "), ("`", ":"), ("", ": "), ("", ":")):
            self.places |= {quote + n + quote: j for j, n in enumerate(labels.qualified(colon))}
        self.terms: dict[Any, list[int]] = {
            n: own for n, own in terms.items() if n not in self.places
        }
        self.lengths = sorted(set(map(len, [*self.places, *self.terms])), reverse=True)

    def longest(self, text: str, at: int) -> str | None:
        """Return the longest name that starts at this position and ends where a word does."""
        for name in (text[at : at + length] for length in self.lengths):
            if (name in self.places or name in self.terms) and _WORD_END.match(
                text, at + len(name)
            ):
                return name
        return None


def _split(text: str, names: _Names, equations: bool) -> Iterator[tuple[str, list[str]]]:
    """Yield each expression or equation as it was written, and its sides in formula syntax."""
    start, at, sides = 0, 0, [list[str]()]
    while True:
        while text[at : at + 1].isspace():
            at += 1
        if (word := names.longest(text, at)) is not None:
            sides[-1].append(syntax.spell(word))
        elif found := _NUMBER_OR_PREFIX.match(text, at):
            sides[-1].append(word := found[0])
        else:
            raise _unknown(text, at, names)
        at += len(word)
        if sides[-1][-1] in ("(", "+", "-"):
            continue
        after = _AFTER_OPERAND.match(text, at)
        assert after is not None
        operator, end, at = after["operator"], after.end("closing"), after.end()
        sides[-1].append(after["closing"])
        if operator in ("+", "-", "*", "/"):
            sides[-1].append(operator)
        elif operator in ("=", "==") and equations:
            sides.append([])
        elif operator in (",", ""):
            yield text[start:end].strip(), [" ".join(side) for side in sides]
            if not operator:
                return
            start, sides = at, [[]]
        else:
            hint = "" if equations else "; equations go to test()"
            raise _unreadable(text, end, f"+, -, *, / or a comma{hint}")


def _tree(side: str, source: str) -> syntax.Expr:
    try:
        return syntax.read(side)
    except FormulaError:  # `_split` has checked all but the brackets.
        raise DataError(
            f"Cannot read '{source:.80}': its brackets must pair up, and it may nest at most "
            f"{syntax.MAX_DEPTH} deep."
        ) from None


def _linear_form(expr: syntax.Expr, names: _Names, source: str) -> _LinearForm:
    if isinstance(expr, str):
        if expr in names.terms:
            raise DataError(
                f"'{expr}' is a whole term, which can only be tested alone. In '{source:.80}', "
                f"name its coefficients: {listing([names.listed[j] for j in names.terms[expr]])}."
            )
        return {names.places[expr]: 1.0}
    if expr.kind == "literal":
        return {_CONSTANT: float(expr.value)}
    form, *others = (_linear_form(arg, names, source) for arg in expr.args)
    for operator, other in zip(expr.words, others, strict=True):
        if operator in "+-":
            _add(form, other, 1 if operator == "+" else -1)
            continue
        if operator == "*" and form.keys() == {_CONSTANT}:
            form, other = other, form
        if other.keys() != {_CONSTANT} or (operator == "/" and not other[_CONSTANT]):
            raise DataError(
                f"'{source:.80}' is not linear in the coefficients. Multiply them only by "
                "numbers, and divide only by numbers other than zero."
            )
        form = _add({}, form, other[_CONSTANT] if operator == "*" else 1 / other[_CONSTANT])
    return _add({}, form, -1) if expr.value == "-" else form


def _add(total: _LinearForm, form: _LinearForm, factor: float) -> _LinearForm:
    for key, value in form.items():
        total[key] = total.get(key, 0.0) + factor * value
    return total


def _unreadable(text: str, at: int, expected: str) -> DataError:
    where = f"at '{text[at:]:.40}'" if text[at:] else "at its end"
    return DataError(f"Cannot read '{text:.80}' {where}: expected {expected}.")


def _unknown(text: str, at: int, names: _Names) -> DataError:
    word = re.split(r"\s*(?:[=,*/+]|\s-)", text[at : at + 100])[0].strip("` ")
    if not word:
        return _unreadable(text, at, "a coefficient or a number")
    known = [*islice(names.listed, 2000), *islice(names.terms, 200)]
    return DataError(
        f"The model has no coefficient '{word}'.{nearest(word, known)} "
        f"They are {listing(names.listed, 10)}."
    )
