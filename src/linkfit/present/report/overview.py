"""The model and its data in a sentence, and a few headline numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from linkfit.errors import counted
from linkfit.inference.diagnostics.scores import scores
from linkfit.present.digits import number
from linkfit.present.facts import Fact
from linkfit.present.plots.effect import variables
from linkfit.present.plots.subject import Subject, event_name
from linkfit.present.random import level_counts

_MOST_NAMES = 8
_SCORES = {
    "auc": ("AUC (guessing: 0.5)", "{:.2f}"),
    "concordance": ("concordance (guessing: 0.5)", "{:.2f}"),
    "accuracy": ("classed correctly", "{:.0%}"),
    "r2": ("of the variation explained", "{:.1%}"),
    "deviance_explained": ("of the deviance explained", "{:.1%}"),
}


def lead(subject: Subject) -> str:
    numbers, names = subject.fitted.statistics, list(map(subject.names, variables(subject.fitted)))
    how = f"relates {_target(subject)} to {_joined(names)}"
    text = f"This model {how if names else 'estimates ' + _target(subject)}, "
    text += f"from {counted(numbers.rows, 'row')} of data"
    text += f" that stand for {numbers.nobs:,} cases." if numbers.nobs != numbers.rows else "."
    if counts := level_counts(subject.fitted, subject.names):
        levels = _joined([f"the {count:,} levels of {name}" for name, count in counts.items()])
        text += f" It allows for differences among {levels}."
    if numbers.n_missing:
        text += f" It leaves out {numbers.n_missing:,} more with a missing value."
    return text


def _target(subject: Subject) -> str:
    response = subject.fitted.response
    if subject.fitted.model.has_classes:
        return (
            f"the probability of each of the {len(response.classes):,} classes of {response.name}"
        )
    return f"the {subject.mean_words}"


def _joined(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES + 1:
        names = [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES:,} other variables"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def tiles(subject: Subject) -> Iterator[Fact]:
    fitted = subject.fitted
    yield Fact("rows used", f"{fitted.statistics.rows:,}")
    if fitted.smooths is not None:
        yield Fact("effective degrees of freedom", f"{fitted.edf:,.1f}")
    elif fitted.shrinkage is None:
        what = "coefficients" + " and levels" * (fitted.absorbed is not None)
        yield Fact(f"{what} estimated", f"{fitted.statistics.rank:,}")
    else:
        kept = np.count_nonzero(fitted.coef)
        yield Fact("coefficients kept by the penalty", f"{kept:,} of {len(fitted.coef):,}")
    if fitted.training is None:
        return
    seen, mean = subject.seen, subject.observed_mean
    if fitted.model.is_binomial:
        yield Fact(f"share of {subject.names(event_name(fitted))}", f"{100 * mean:.3g}%")
    elif not fitted.model.has_classes:
        yield Fact(subject.mean_words, number(mean))
    found = scores(fitted, seen)
    if fitted.model.has_zero_part:
        yield Fact("of rows are zero", f"{np.average(seen.y == 0, weights=seen.weights):.1%}")
    for name, (words, form) in _SCORES.items():
        if np.isfinite(found.get(name, np.nan)):
            on_logs = ", on the log scale" * bool(subject.log_response)
            groups = ", with the groups' own effects" * bool(level_counts(fitted))
            yield Fact(words + on_logs + groups, form.format(found[name]).replace("-0.0%", "0.0%"))
