"""The curves of a model's smooth terms, and their degrees of freedom, as plain data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.formula.calls import columns_in, smoothed
from linkfit.formula.smooths.smooth import Smooth
from linkfit.formula.syntax import Expr, Node
from linkfit.frames.columns import Level
from linkfit.models.encoding import Encoding, ModelTerm
from linkfit.models.types.base import Labels
from linkfit.solve.estimate import Estimate
from linkfit.solve.recession import RecessionCone


class Curve(NamedTuple):
    """A smooth term has a curve in each predictor that it enters, and for each level of a `by`."""

    label: str
    term: ModelTerm
    call: Node
    basis: Smooth
    by: Expr | None
    level: Level | None
    columns: Ints  # its coefficients

    @property
    def variables(self) -> tuple[Expr, ...]:
        """What it is a function of, which is not its `by`."""
        return smoothed(self.call)

    @property
    def multiplier(self) -> Expr | None:
        """The number whose coefficient it is, as z is in s(x, by=z)."""
        return self.by if self.level is None else None


def curves_of(encoding: Encoding, labels: Labels) -> Iterator[Curve]:
    products = {
        (part, term.label): variables
        for part, encoder in enumerate(encoding.encoders)
        for term, variables in zip(encoder.terms, encoder.learned.terms.products, strict=True)
        if variables[0] in encoder.learned.terms.smooths
    }
    for term in encoding.terms:
        if (variables := products.get((term.part, term.label))) is None:
            continue
        (call, by, *_), learned = (*variables, None), encoding.encoders[term.part].learned
        assert isinstance(call, Node)
        basis, coding = learned.scope.states[call.text], learned.codings.get(by or "")
        assert isinstance(basis, Smooth)
        levels = [None] if coding is None else coding.levels
        blocks = term.columns.reshape(-1, len(levels), basis.width)
        for own, (k, level) in product(blocks, enumerate(levels)):
            # The coefficient's name starts with any class, part or cut.
            name = labels.qualified()[own[k, 0]]
            label = name[: name.rindex(learned.terms.label(call) + "[1]")] + term.label
            label += "" if coding is None else f"[{level}]"
            yield Curve(label, term, call, basis, by, level, own[k])


def curves_named(curves: Sequence[Curve], text: object) -> list[Curve]:
    """Find a curve by its label, or all of a term's by the term's label or its call."""

    def names(curve: Curve) -> Iterator[str]:
        group = curve.label[: curve.label.rindex(curve.term.label)]
        for name in (curve.label[len(group) :], curve.term.label, curve.call.text):
            yield from ("".join(own.split()) for own in (name, group + name))

    exact, wanted = [curve for curve in curves if curve.label == text], "".join(str(text).split())
    return exact or [curve for curve in curves if wanted in names(curve)]


def without_shared_lines(
    estimate: Estimate, encoding: Encoding, curves: Sequence[Curve]
) -> Estimate:
    """Forget the aliasing of a curve's straight part with another term of the same variable.

    That holds on any rows, so no prediction is in doubt. Aliasing of any other kind stays.
    """
    if (aliasing := estimate.aliasing) is None:
        return estimate
    moved, kept = abs(aliasing.directions), np.ones(aliasing.directions.shape[1], bool)
    for curve in curves:
        read = [*curve.variables, curve.multiplier]
        names, shared = {name for expr in read if expr for name in columns_in(expr)}, 0
        for term in encoding.terms:
            if names.intersection(term.variables):
                shared += moved[np.setdiff1d(term.columns, curve.columns)].sum(axis=0)
        own = moved[np.intersect1d(curve.columns, estimate.aliased)].sum(axis=0)
        kept &= (own == 0) | (shared == 0)
    rest = RecessionCone(aliasing.directions[:, kept], aliasing.cone[:, kept])
    return replace(estimate, aliasing=rest if kept.any() else None)


@dataclass(frozen=True)
class Smooths:
    """A fit's degrees of freedom. F takes unpenalised estimates to the penalised ones."""

    shares: Floats  # by coefficient: the diagonal of F, which adds up to the edf
    test_shares: Floats  # that of 2F - F^2, which adds up to a test's rank
    grams: list[Floats]  # by curve: X'WX among its own columns
    edf: float  # with the random effects'
    corrected_edf: float  # It allows for the smoothing parameters' uncertainty, for the AIC.
    criterion: float  # minus the REML log-likelihood, up to a constant of the unpenalised columns
    columns: Ints  # the coefficients of all the curves

    @cached_property
    def coefficients(self) -> Ints:
        """The ordinary coefficients, which are the only ones that users see."""
        return np.setdiff1d(np.arange(len(self.shares)), self.columns)
