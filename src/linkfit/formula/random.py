"""Random terms such as (1 + x | g): their columns, and the levels of their groupings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from linkfit.arrays import Floats, Mask
from linkfit.design.design import Design
from linkfit.errors import DataError, FormulaError, listing
from linkfit.formula.algebra import Expansion, expand
from linkfit.formula.calls import walk
from linkfit.formula.encoder import Encoder
from linkfit.formula.grouping import Grouping, as_terms, grouping_names
from linkfit.formula.learning import TrainingRows
from linkfit.formula.part import Part
from linkfit.formula.syntax import Expr, Node, brief
from linkfit.frames.frame import Frame, union

MOST_COLUMNS = 30  # So many correlated effects have 465 variance parameters.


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
    if (groupings := grouping_names(right)) is None:
        raise FormulaError(
            f"'({brief(bar)})' must have columns after its bar, as in (1 | g), (1 | a:b) or "
            "(1 | a/b). Make a column of anything else, and for 'or' write I(a | b)."
        )
    independent = bar.words[0] == "||"
    return [RandomTerm(columns, names, independent, part) for names in groupings]


def _has_dot(expr: Expr) -> bool:
    return any(isinstance(node, Node) and node.kind == "dot" for node in walk(expr))


class Covariates(NamedTuple):
    """These are a grouping's columns on all of a frame's rows."""

    values: Floats
    missing: Mask | None
    unseen: dict[str, Mask]


@dataclass(frozen=True)
class GroupEncoder(Grouping):
    """The random terms of one grouping, with what they learned from the training rows."""

    part: int
    encoders: tuple[Encoder, ...]
    independent: tuple[bool, ...]  # by encoder

    @staticmethod
    def learn(
        name: str, terms: Sequence[RandomTerm], rows_of: Callable[[Part], TrainingRows]
    ) -> "GroupEncoder":
        own = Grouping.of(name, terms[0].grouping, rows_of(as_terms(terms[0].grouping)))
        encoders = tuple(term.columns.learn_from(rows_of(term.columns)) for term in terms)
        independent = tuple(term.independent for term in terms)
        found = GroupEncoder(
            **vars(own), part=terms[0].part, encoders=encoders, independent=independent
        )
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

    def covariates(self, frame: Frame, unseen: str, used: Mask | None) -> Covariates:
        parts = [encoder.encode(frame, unseen=unseen, used=used) for encoder in self.encoders]
        pieces = [piece for part in parts for piece in part.pieces]
        values = Design.of(pieces, frame.n, expand=True).to_array().T
        new_levels = {label: rows for part in parts for label, rows in part.unseen.items()}
        return Covariates(values, union(part.missing for part in parts), new_levels)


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
