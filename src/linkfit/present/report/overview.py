"""The model and its data in a sentence, and a few headline numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from linkfit.errors import counted
from linkfit.inference.diagnostics.scores import scores
from linkfit.models.encoding import array_column
from linkfit.models.fitted import Fitted
from linkfit.present.digits import number
from linkfit.present.facts import Fact
from linkfit.present.plots.effect import variables
from linkfit.present.plots.subject import Subject, event_name

_MOST_NAMES = 8
_SCORES = {
    "auc": ("AUC (guessing: 0.5)", "{:.2f}"),
    "concordance": ("concordance (guessing: 0.5)", "{:.2f}"),
    "accuracy": ("classed correctly", "{:.0%}"),
    "r2": ("of the variation explained", "{:.1%}"),
    "deviance_explained": ("of the deviance explained", "{:.1%}"),
}


def lead(fitted: Fitted) -> str:
    numbers, names = fitted.statistics, variables(fitted)
    how = f"relates {_target(fitted)} to {_joined(names)}"
    text = f"This model {how if names else 'estimates ' + _target(fitted)}, "
    text += f"from {counted(numbers.nobs, 'row')} of data."
    if numbers.n_missing:
        text += f" It leaves out {numbers.n_missing:,} more with a missing value."
    return text


def _target(fitted: Fitted) -> str:
    name = fitted.response.name
    if fitted.model.is_binomial:
        return f"the probability of {event_name(fitted)}"
    if fitted.model.has_classes:
        return f"the probability of each of the {len(fitted.response.classes):,} classes of {name}"
    exposure = fitted.encoding.exposure
    exposure = "exposure" if exposure == array_column("exposure") else exposure
    return f"the average of {name}" + (f" per unit of {exposure}" if exposure else "")


def _joined(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES + 1:
        names = [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES:,} other variables"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def tiles(subject: Subject) -> Iterator[Fact]:
    fitted = subject.fitted
    yield Fact("rows used", f"{fitted.statistics.nobs:,}")
    if fitted.shrinkage is None:
        yield Fact("coefficients estimated", f"{fitted.statistics.rank:,}")
    else:
        kept = np.count_nonzero(fitted.coef)
        yield Fact("coefficients kept by the penalty", f"{kept:,} of {len(fitted.coef):,}")
    if fitted.training is None:
        return
    seen = subject.seen
    mean = float(np.average(seen.y, weights=seen.weights))
    if fitted.model.is_binomial:
        yield Fact(f"share of {event_name(fitted)}", f"{100 * mean:.3g}%")
    elif not fitted.model.has_classes:
        yield Fact(f"average {fitted.response.name}", number(mean))
    found = scores(fitted, seen)
    if "zero" in fitted.model.parts:
        yield Fact("of rows are zero", f"{np.average(seen.y == 0, weights=seen.weights):.1%}")
    for name, (words, form) in _SCORES.items():
        if np.isfinite(found.get(name, np.nan)):
            yield Fact(words, form.format(found[name]).replace("-0.0%", "0.0%"))
