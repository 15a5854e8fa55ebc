"""What a smooth's own test and degrees of freedom say, which needs no rows."""

from collections.abc import Iterator, Sequence

from linkfit.present.evidence import Evidence
from linkfit.present.plots.subject import Subject
from linkfit.present.report import statements
from linkfit.present.report.statements import Statement
from linkfit.present.smooths import TestedCurve

_MOST_TOLD = 6  # The clearest of more curves would be picked by chance.
_SLIGHT = 0.05  # So few degrees of freedom bend a curve by less than an eye can see.


def describe_smooths(subject: Subject, curves: Sequence[TestedCurve]) -> Iterator[Statement]:
    if len(curves) > _MOST_TOLD:
        names = " and ".join(map(subject.names, curves[0].subjects))
        result = f"the model fits {len(curves):,} smooths, which the summary lists"
        yield Statement(f"For {names}", result, "", False)
        return
    for own in curves:
        evidence = Evidence(own.p, 0.0, own.is_determined)
        doubt = statements.p_for(evidence, f"{own.curve.label} being zero")
        yield Statement(_opening(subject, own), _shape(subject, own), doubt, evidence.is_clear)


def _opening(subject: Subject, own: TestedCurve) -> str:
    words = " and ".join(map(subject.names, own.variables))
    words += " together" * (len(own.variables) > 1)
    if own.curve.level is not None:
        by = _by(subject, own)
        words += f", when {subject.names(by)} is {subject.names.level(by, own.curve.level)}"
    return ("Along " if own.multiplies else "For ") + words


def _by(subject: Subject, own: TestedCurve) -> str:
    assert own.curve.by is not None
    return subject.fitted.encoding.encoders[own.curve.term.part].learned.terms.label(own.curve.by)


def _shape(subject: Subject, own: TestedCurve) -> str:
    fitted, kind = subject.fitted, "curve" if len(own.variables) == 1 else "surface"
    if not own.is_determined:
        return f"the fit does not determine a {kind}"
    shape = f"a smooth {kind} with {own.edf:.1f} effective degrees of freedom"
    shape = f"a flat {kind}" if own.edf < _SLIGHT else shape
    if own.multiplies:
        return f"the effect of {subject.names(_by(subject, own))} is fitted as {shape}"
    if fitted.labels.groups is None:
        return f"the model fits {shape}"
    group = fitted.labels.groups[own.curve.columns[0]]
    if fitted.model.has_classes:
        return f"the model of {fitted.response.name} = {group} fits {shape}"
    return f"the {group} part fits {shape}"
