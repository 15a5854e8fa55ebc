"""Which variables are better told group by group, because their effects depend on another."""

from typing import NamedTuple

import numpy as np

from linkfit.frames import Level
from linkfit.inference.effects.variables import Variable, Variables
from linkfit.models.encoding import ModelTerm
from linkfit.present.evidence import Evidence, ranked
from linkfit.present.plots.subject import Subject
from linkfit.present.report import shapes, statements
from linkfit.present.report.statements import Statement

_MOST_SENTENCES = 6


class Interaction(NamedTuple):
    moderator: Variable
    values: list[Level]  # of the moderator; none if they are too many to go through
    evidence: Evidence
    is_smooth: bool = False  # The test is then of the curves' being flat, not of their differing.

    def opening(self, subject: Subject, name: str) -> Statement:
        if self.is_smooth:
            words = f"the model lets the effect of {subject.names(name)} differ"
            return Statement(f"Depending on {subject.names(self.moderator.name)}", words, "", False)
        return Statement(
            f"Depending on {subject.names(self.moderator.name)}",
            f"the model gives {subject.names(name)} a different effect",
            statements.p_for(self.evidence, "the interaction"),
            self.evidence.is_clear,
        )

    def where(self, subject: Subject, value: Level) -> str:
        name = self.moderator.name
        text = shapes.number_text(value) if self.moderator.numeric else value
        return f", when {subject.names(name)} is {subject.names.level(name, text)}"


def interactions(subject: Subject, known: Variables) -> dict[str, Interaction]:
    """Give the variable that is simpler to tell, of each clear pair, its clearest moderator."""
    terms = subject.fitted.encoding.terms
    smooths = {curve.term.label for curve in subject.fitted.curves}
    pairs = [term for term in terms if len(term.factors) == 2 or term.label in smooths]
    pairs = [term for term in pairs if len(term.variables) == 2]
    pairs = [term for term in pairs if all(name in known for name in term.variables)]
    found: dict[str, Interaction] = {}
    for k, evidence in ranked(subject.fitted, dict(enumerate(t.columns for t in pairs))).items():
        if not evidence.is_clear:
            break
        options = [(known[name], *_values(subject, known[name])) for name in pairs[k].variables]
        options.sort(key=lambda option: (option[2], len(option[1]) if option[2] else 0))
        (focus, own, is_factor), (moderator, values, _) = options
        sentences = len(values) * (len(own) - 1 if is_factor else 1)
        # Without its main effects, a product's test is not one of interaction.
        evidence = evidence if _has_margins(pairs[k], terms) else evidence._replace(is_whole=False)
        told = values if sentences <= _MOST_SENTENCES else []
        is_smooth = pairs[k].label in smooths
        found.setdefault(focus.name, Interaction(moderator, told, evidence, is_smooth))
    return found


def _values(subject: Subject, variable: Variable) -> tuple[list[Level], bool]:
    """Return a factor's levels or a number's quartiles, and whether they are all that it has."""
    if not variable.numeric:
        return subject.population.levels(variable), True
    x = statements.values_of(subject, variable.name)
    assert x is not None
    values = shapes.round_quantiles(x, np.array([0.25, 0.75]))
    return values.tolist(), bool(np.isin(x, values).all())


def _has_margins(pair: ModelTerm, terms: list[ModelTerm]) -> bool:
    return sum(term.part == pair.part and term.factors < pair.factors for term in terms) == 2
