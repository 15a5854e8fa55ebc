"""R's rules decide which columns each term gets, and their names."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import product
from typing import NamedTuple

from linkfit.errors import DataError, listing
from linkfit.formula.algebra import Product
from linkfit.formula.calls import factor_call
from linkfit.formula.contrasts import MAX_LEVELS, Coding
from linkfit.formula.syntax import Expr, brief
from linkfit.formula.terms import Terms

MAX_TERM_COLUMNS = 200_000
MAX_COLUMNS = 1_000_000


class TermBlock(NamedTuple):
    """A term has a range of columns. A `full` variable has a dummy for every level."""

    columns: range
    full: tuple[bool, ...]


class TermColumns:
    """`blocks` has every term but the bare numeric columns, which take one column each."""

    def __init__(
        self,
        terms: Terms,
        codings: Mapping[Expr, Coding],
        widths: Mapping[Expr, int],
        kept: Collection[Product],
    ) -> None:
        self._terms, self._codings, self._widths, self._kept = terms, codings, widths, kept
        self._spanned = terms.intercept or terms.beside_levels
        self._holders: dict[Expr, set[int]] | None = None
        self.names = ["Intercept"] if terms.intercept else []
        self.blocks: dict[Product, TermBlock] = {}
        for names, term in terms.stretches:
            if term:
                self._add(term)
            for name in names:
                if name in codings:
                    self._add((name,))
                else:
                    self.names.append(name)
        if len(set(self.names)) < len(self.names):
            twice = [name for name, count in Counter(self.names).items() if count > 1]
            raise DataError(
                f"Two columns of the model would be named {listing(twice)}. "
                "Rename the data's column or level."
            )

    def _add(self, term: Product) -> None:
        full = self._full(term)
        start = len(self.names)
        self._require_size(term, full)
        parts = [self._column_names(v, whole) for v, whole in zip(term, full, strict=True)]
        if term in self._terms.interacted and parts[1][0].endswith("[T.True]"):
            parts[1] = [self._terms.label(term[1])]  # It counts as the number 1.
        if len(parts) == 1:
            self.names += parts[0]
        else:  # The first variable changes fastest.
            self.names += [":".join(names[::-1]) for names in product(*parts[::-1])]
        self.blocks[term] = TermBlock(range(start, len(self.names)), full)

    def _full(self, term: Product) -> tuple[bool, ...]:
        codings = self._codings
        if term in self._kept or term[0] in self._terms.smooths:
            return tuple([variable in codings for variable in term])
        if term in self._terms.interacted:
            return factor_call(term[0]).ref is None, False
        full = [v in codings and len(term) > 1 and not self._has_margin(term, v) for v in term]
        if not self._spanned:  # Without an intercept, the first factor stands in for it.
            for i, variable in enumerate(term):
                if variable in codings:
                    self._spanned = full[i] = True
                    break
        return tuple(full)

    def _has_margin(self, term: Product, variable: Expr) -> bool:
        """Tell whether an earlier term holds all of this term's other variables."""
        if self._holders is None:
            self._holders = defaultdict(set)
            for i, other in enumerate(self._terms.products):
                for held in other:
                    self._holders[held].add(i)
        rest = [self._holders[other] for other in term if other != variable]
        common = set.intersection(*rest)
        # Terms come by degree, so the first that holds every variable is this one.
        return min(common) < min(common & self._holders[variable])

    def _require_size(self, term: Product, full: tuple[bool, ...]) -> None:
        sizes = []
        for variable, whole in zip(term, full, strict=True):
            coding = self._codings.get(variable)
            if coding is None:
                sizes.append(self._widths.get(variable, 1))
                continue
            sizes.append(len(coding.levels) - (not whole))
            if len(coding.levels) < 2 and term not in self._kept:
                raise DataError(
                    f"'{brief(self._terms.label(variable))}' has only one level, "
                    f"'{coding.levels[0]}', in the rows used, so it has no effect to estimate. "
                    "Drop it from the formula."
                )
            if not whole and len(coding.levels) > MAX_LEVELS.get(coding.contrast, math.inf):
                raise DataError(
                    f"'{brief(variable)}' has {len(coding.levels):,} levels; the limit for this "
                    f"contrast is {MAX_LEVELS[coding.contrast]:,}. Use treatment contrasts."
                )
        width = math.prod(sizes)
        if width > MAX_TERM_COLUMNS or len(self.names) + width > MAX_COLUMNS:
            raise DataError(
                f"'{brief(':'.join(map(self._terms.label, term)))}' expands to {width:,} columns; "
                f"the limit is {MAX_TERM_COLUMNS:,} for a term and {MAX_COLUMNS:,} in all. "
                "If a column identifies the rows, leave it out; otherwise merge rare levels, or "
                "absorb the factor after a bar, as in 'y ~ x | factor'."
            )

    def _column_names(self, variable: Expr, full: bool) -> list[str]:
        label = self._terms.label(variable)
        if variable in self._codings:
            return [f"{label}[{suffix}]" for suffix in self._codings[variable].suffixes(full)]
        if variable in self._widths:
            return [f"{label}[{j + 1}]" for j in range(self._widths[variable])]
        return [label]
