"""Random terms such as (1 + x | g): their columns, and the levels of their groupings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.design import Design
from linkfit.errors import DataError, FormulaError, listing
from linkfit.formula.algebra import Expansion, expand
from linkfit.formula.calls import factor_call, walk
from linkfit.formula.encoder import Encoder
from linkfit.formula.learning import TrainingRows
from linkfit.formula.part import Part
from linkfit.formula.syntax import Expr, Node, brief
from linkfit.frames.columns import Factor, Level, as_factor, match_levels
from linkfit.frames.frame import Frame, union

MOST_COLUMNS = 30  # So many correlated effects have 465 variance parameters.
UNSEEN, MISSING = -1, -2


class RandomTerm(NamedTuple):
    """The coefficients of some columns vary at random between the levels of a grouping."""

    columns: Part
    grouping: tuple[str, ...]  # It has a level for each combination of these variables.
    independent: bool  # The term has two bars.
    part: int  # of the formula


def random_terms(bar: Node, part: int, read: Callable[[Expansion], Part]) -> list[RandomTerm]:
    """Read `x | a/b` as a term for each grouping. `read` reads and checks the columns."""
    if len(bar.args) > 2:
        raise FormulaError(f"'({brief(bar)})' has more than one bar. Write (1 | a) + (1 | b).")
    left, right = (expand(side, ()) for side in bar.args)
    columns, has_dot = read(left), any(map(_has_dot, bar.args))
    if columns.offsets or left.bars or has_dot or not (columns.intercept or columns.products):
        raise FormulaError(
            f"'({brief(bar)})' needs 1 or some terms before its bar, as in (1 + x | g), and can "
            "hold no offset, no '.' and no other random term."
        )
    groupings = [[factor_call(variable).inner for variable in term] for term in right.terms]
    is_plain = groupings and not (right.offsets or right.bars)
    if not is_plain or not all(isinstance(name, str) for names in groupings for name in names):
        raise FormulaError(
            f"'({brief(bar)})' must have columns after its bar, as in (1 | g), (1 | a:b) or "
            "(1 | a/b). Make a column of anything else, and for 'or' write I(a | b)."
        )
    independent = bar.words[0] == "||"
    return [RandomTerm(columns, tuple(map(str, names)), independent, part) for names in groupings]


def _has_dot(expr: Expr) -> bool:
    return any(isinstance(node, Node) and node.kind == "dot" for node in walk(expr))


class Covariates(NamedTuple):
    """These are a grouping's columns on all of a frame's rows."""

    values: Floats
    missing: Mask | None
    unseen: dict[str, Mask]


@dataclass(frozen=True)
class GroupEncoder:
    """The random terms of one grouping, with what they learned from the training rows."""

    name: str
    part: int
    variables: tuple[str, ...]
    levels: tuple[tuple[Level, ...], ...]  # of each variable
    combinations: Ints | None  # those that occur, sorted, if there are several variables
    encoders: tuple[Encoder, ...]
    independent: tuple[bool, ...]  # by encoder

    @staticmethod
    def learn(
        name: str, terms: Sequence[RandomTerm], rows_of: Callable[[Part], TrainingRows]
    ) -> "GroupEncoder":
        variables = terms[0].grouping
        rows = rows_of(as_terms(variables))
        levels = tuple(tuple(rows.levels(partial(_factor, v), True)) for v in variables)
        encoders = tuple(term.columns.learn_from(rows_of(term.columns)) for term in terms)
        independent = tuple(term.independent for term in terms)
        found = GroupEncoder(name, terms[0].part, variables, levels, None, encoders, independent)
        if len(variables) > 1:
            if prod(map(len, levels)) >= 2**62:
                raise DataError(f"'{name}' has too many combinations. Make one column of them.")
            keys = rows.levels(found._combined_factor, True)
            found = replace(found, combinations=np.sort(np.array(keys, np.int64)))
        found._require_usable()
        return found

    def _require_usable(self) -> None:
        if self.count < 2:
            raise DataError(
                f"'{self.name}' has one level, so it cannot show how levels vary. Leave out its "
                "random term, or check that it is the column that you mean."
            )
        if twice := [name for k, name in enumerate(self.columns) if name in self.columns[:k]]:
            raise FormulaError(
                f"'{self.name}' has more than one random effect of {listing(twice)}. Each term "
                f"has an intercept unless it starts with 0, as in (0 + x | {self.name})."
            )
        if len(self.columns) > MOST_COLUMNS:
            raise DataError(
                f"'{self.name}' has random effects of {len(self.columns):,} columns, and the limit "
                f"is {MOST_COLUMNS}. For a factor f of many levels, write (1 | {self.name}/f)."
            )

    @property
    def count(self) -> int:
        return len(self.levels[0] if self.combinations is None else self.combinations)

    @cached_property
    def columns(self) -> list[str]:
        return [name for encoder in self.encoders for name in encoder.names]

    @cached_property
    def blocks(self) -> list[range]:
        """The runs of columns whose effects are correlated."""
        sizes: list[int] = []
        for encoder, independent in zip(self.encoders, self.independent, strict=True):
            sizes += [1] * len(encoder.names) if independent else [len(encoder.names)]
        return [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    @property
    def intercept(self) -> int | None:
        """The column of ones, if there is one."""
        starts = accumulate((len(encoder.names) for encoder in self.encoders), initial=0)
        return next((at for at, e in zip(starts, self.encoders, strict=False) if e.intercept), None)

    @property
    def index(self) -> pd.Index:
        """The levels, which for a:b are pairs."""
        if self.combinations is None:
            return pd.Index(self.levels[0], name=self.variables[0])
        codes = np.unravel_index(self.combinations, tuple(map(len, self.levels)))
        return pd.MultiIndex(self.levels, codes, names=self.variables)

    def codes(self, frame: Frame) -> Ints:
        """Number each row's level, or give `UNSEEN` or `MISSING`."""
        keys = self._keys(frame)
        if self.combinations is None:
            return keys
        found = pd.Index(self.combinations).get_indexer(keys)
        return np.where(keys < 0, keys, found)

    def covariates(self, frame: Frame, unseen: str, used: Mask | None) -> Covariates:
        parts = [encoder.encode(frame, unseen=unseen, used=used) for encoder in self.encoders]
        pieces = [piece for part in parts for piece in part.pieces]
        values = Design.of(pieces, frame.n, expand=True).to_array().T
        new_levels = {label: rows for part in parts for label, rows in part.unseen.items()}
        return Covariates(values, union(part.missing for part in parts), new_levels)

    def label(self, frame: Frame, row: int) -> str:
        """Spell a row's level, whether or not it is known."""
        factors = map(frame.factor, self.variables)
        return ":".join(str(factor.levels[factor.codes[row]]) for factor in factors)

    def _keys(self, frame: Frame) -> Ints:
        """Number each row's combination among all that the variables' levels could make."""
        keys = None
        for name, levels in zip(self.variables, self.levels, strict=True):
            factor = frame.factor(name)
            is_same = factor.levels == levels
            places = np.arange(len(levels)) if is_same else match_levels(factor.levels, levels)
            own = np.append(places, MISSING).astype(np.int64)[factor.codes]
            worst = own if keys is None else np.minimum(keys, own)
            keys = own if keys is None else np.where(worst < 0, worst, keys * len(levels) + own)
        assert keys is not None
        return keys

    def _combined_factor(self, frame: Frame) -> Factor:
        return as_factor(self._keys(frame))


def as_terms(names: Sequence[str]) -> Part:
    """Return terms that need just these columns."""
    return Part(tuple((name,) for name in names), False, (), {})


def _factor(name: str, frame: Frame) -> Factor:
    return frame.factor(name)


def by_grouping(terms: Sequence[RandomTerm], parts: Sequence[str]) -> dict[str, list[RandomTerm]]:
    """Join the terms that share a grouping. After the first part, names start with the part's."""
    joined: dict[tuple[int, frozenset[str]], list[RandomTerm]] = {}
    for term in terms:
        joined.setdefault((term.part, frozenset(term.grouping)), []).append(term)
    named: dict[str, list[RandomTerm]] = {}
    for (part, _), own in joined.items():
        if (name := f"{parts[part]}: " * (part > 0) + ":".join(own[0].grouping)) in named:
            raise FormulaError(f"Two groupings would be named '{name}'. Rename that column.")
        named[name] = own
    return named
