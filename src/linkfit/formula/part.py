"""A part of a formula learns its levels, knots and scales from the training rows."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.errors import DataError, listing, nearest
from linkfit.formula.calls import FactorCall, factor_call
from linkfit.formula.contrasts import Coding
from linkfit.formula.encoder import Encoder, Learned
from linkfit.formula.evaluate import Scope
from linkfit.formula.in_memory import FrameRows
from linkfit.formula.learning import TrainingRows
from linkfit.formula.products import require_cells
from linkfit.formula.syntax import Expr, brief
from linkfit.formula.terms import Terms
from linkfit.frames.columns import Factor, Level, match_levels, refuse_disguised
from linkfit.frames.frame import Frame


class Part(Terms):
    """A part has the terms of one linear predictor."""

    def with_intercept(self) -> "Part":
        return self if self.intercept else replace(self, intercept=True)

    def select(self, term_labels: Iterable[str]) -> "Part":
        """Keep only these terms, with the same intercept and offsets."""
        return replace(self, products=self.named(term_labels))

    def learn(
        self,
        frame: Frame,
        used: Mask | None = None,
        freq: Floats | None = None,
        *,
        keep_levels: Iterable[str] = (),
    ) -> Encoder:
        """Learn from the used rows, each counted `freq` times.

        In the terms named by `keep_levels`, factors have a column for every level, and a level
        that was not seen has none.
        """
        rows = FrameRows(frame, self.needs, self.new_scope(), used, freq)
        return self.learn_from(rows, keep_levels=keep_levels)

    def learn_from(self, rows: TrainingRows, *, keep_levels: Iterable[str] = ()) -> Encoder:
        """Learn from training rows that need not be in one frame."""
        head, scope = rows.head, self.new_scope()
        factors = {
            r.names[0]: r.values for r in head.runs(self.columns) if isinstance(r.values, Factor)
        }
        codings: dict[Expr, Coding] = {}
        widths: dict[Expr, int] = {}
        for name in filter(factors.__contains__, self.bare):
            refuse_disguised(factors[name], name, head.row_label)
            codings[name] = _coding(name, rows, scope)
        if self.calls or self.offsets:
            scope.learn((*self.calls, *self.offsets), rows)
        for call in self.calls:
            # One row shows how wide a basis is, before all of them are asked to fill it.
            state = scope.states.get(call.text)
            value = scope.column(call, head.take(slice(1)) if state else head)
            if isinstance(value, Factor):
                if factor_call(call).inner is call and value.dates:
                    refuse_disguised(value, brief(call), head.row_label)
                codings[call] = _coding(call, rows, scope)
            elif value.ndim == 2:
                require_cells(brief(call), len(value) * isinstance(value, np.ndarray), head.n)
                widths[call] = len(value)
        kept = frozenset(self.named(keep_levels))
        return Encoder(Learned(self, scope, codings, widths, kept, frozenset(factors)))


def _coding(variable: Expr, rows: TrainingRows, scope: Scope) -> Coding:
    call = factor_call(variable)
    found = rows.levels(partial(scope.factor, variable), bool(scope.stateful_calls([variable])))
    if not found or math.inf in found or -math.inf in found:
        raise DataError(
            f"'{brief(variable)}' is {'infinite on some' if found else 'undefined on all'} rows. "
            "Change the term, or drop the rows that it does not suit."
        )
    levels, own = arrange(found, call), arrange(found, call._replace(ref=None))
    coding = Coding(tuple(levels), call.contrast, own.index(levels[0]))
    return coding.stored_for(scope.factor(variable, rows.head))


def arrange(found: list[Level], call: FactorCall) -> list[Level]:
    """Order the levels as a call lists them, with the reference first."""
    name = brief(call.inner)
    if call.levels is not None:
        ranks = match_levels(found, call.levels)
        if stray := [level for level, rank in zip(found, ranks, strict=True) if rank < 0]:
            raise DataError(
                f"'{name}' has {listing(stray)}, which levels= omits. List every level."
            )
        found = [found[i] for i in sorted(range(len(found)), key=ranks.__getitem__)]
    if call.ref is None:
        return found
    (at,) = match_levels([call.ref], found)
    if at < 0:
        raise DataError(
            f"'{name}' has no level '{call.ref}' in the rows used, so that cannot be the reference."
            f"{nearest(call.ref, map(str, found))} Choose from {listing(found, 8)}."
        )
    is_position = call.ref_may_be_position and type(call.ref) is int and 1 <= call.ref <= len(found)
    if is_position and call.ref != at + 1:
        raise DataError(
            f"R's relevel() takes {call.ref} as a position, which among the levels of '{name}' is "
            f"not level {call.ref}. Put the level that you mean in quotes, as in ref='{call.ref}'."
        )
    return [found[at], *found[:at], *found[at + 1 :]]
