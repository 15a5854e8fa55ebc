"""Gather a fit's words, tables and pictures, and fill in the page."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import metadata
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes

from linkfit.errors import DataError, LinkfitWarning
from linkfit.inference.diagnostics.findings import findings
from linkfit.io.atomic import require_suffix, write_text
from linkfit.models.fitted import Fitted
from linkfit.present.digits import printable
from linkfit.present.facts import model_name
from linkfit.present.names import Names
from linkfit.present.plots import caterpillar, effect, event, smooth
from linkfit.present.plots.kinds import KINDS
from linkfit.present.plots.subject import Subject
from linkfit.present.report import advice, averages, groups, overview, pictures
from linkfit.present.report.story import Story
from linkfit.present.smooths import tested_curves
from linkfit.present.summary import summarise

_MOST_CURVES, _MOST_SMOOTHS = 4, 6
_RARE = 0.1  # below this share of events, a ROC curve flatters


def write_report(fitted: Fitted, path: str | os.PathLike[str], title: Any, labels: Any) -> None:
    if not isinstance(title, str | None):
        raise DataError(f"title= takes text, not a {type(title).__name__}.")
    names = Names.of(labels, [fitted])
    if (training := fitted.training) is not None:  # Row labels may be personal data.
        fitted = replace(fitted, training=replace(training, frame=training.frame.without_labels()))
    require_suffix(path, ".html")
    with warnings.catch_warnings():
        # The page's findings say what these would.
        warnings.simplefilter("ignore", LinkfitWarning)
        contents = _Page(_with_response_named(fitted, names), names).contents(title)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("linkfit.present.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
    )
    write_text(path, environment.get_template("page.html").render(contents) + "\n")


def _with_response_named(fitted: Fitted, names: Names) -> Fitted:
    """Give the response its label, so that every title, sentence and axis has it."""
    name = names(fitted.response.name)
    if name == fitted.response.name and (log := fitted.log_response):
        name = name.replace(f"({log.inner})", f"({names(log.inner)})")
    return replace(
        fitted, model=replace(fitted.model, response=replace(fitted.response, name=name))
    )


class _Page:
    def __init__(self, fitted: Fitted, names: Names) -> None:
        self.fitted, self.subject = fitted, Subject(fitted, names=names, natural=True)
        self.story = Story(self.subject)
        self.omissions: list[str] = []
        self.drawn = 0

    def contents(self, title: str | None) -> dict[str, Any]:
        fitted, subject, story = self.fitted, self.subject, self.story
        said, tables, summary = [], [], summarise(fitted)
        with self._optional("The table of average effects"):
            tables = [averages.table(subject, story.effects)] if story.effects else []
        for name in story.told:
            with self._optional(f"The sentence on {subject.names(name)}"):
                said += story.statements(name)
        said += map(story.of_event, story.events[:_MOST_CURVES])
        found = groups.without_levels(fitted, findings(fitted))
        return {
            "title": title or model_name(fitted),
            "summary": summary,
            # Its notes name levels, which are often people.
            "absorbed": summary.absorbed and replace(summary.absorbed, notes=()),
            "lead": overview.lead(subject),
            "tiles": list(overview.tiles(subject)),
            "findings": list(map(advice.in_plain_words, found)),
            "reading": _reading(subject),
            "statements": said,
            "forest": list(self._picture("forest", story.forest))
            if story.readings or tables
            else [],
            "events": list(self._events()),
            "averages": tables,
            "averaged": averages.explanation(subject),
            "curves": list(self._curves()),
            "smooths": list(self._smooths()),
            "groups": list(groups.differences(subject)),
            "caterpillars": list(self._caterpillars()),
            "intervals": fitted.shrinkage is None,
            "checks": self._plots(_checks(subject)),
            "omissions": self.omissions,
            "version": metadata.version("linkfit"),
        }

    @property
    def _plotted(self) -> list[str]:
        """The clearest variables, first those that no one coefficient describes."""
        told = [] if self.fitted.training is None else self.story.told
        return sorted(told, key=self.story.readable.__contains__)[:_MOST_CURVES]

    def _smooths(self) -> Iterator[pictures.Picture]:
        """Draw the clearest smooths, but for those that a curve of predictions already shows."""
        drawn = [(name,) for name in self._plotted]
        curves = [
            own for own in tested_curves(self.fitted) if own.curve.term.variables not in drawn
        ]
        curves = [own for own in curves if own.is_determined]
        panels = sorted(smooth.panels_of(curves), key=lambda panel: min(own.p for own in panel))
        for panel in panels[:_MOST_SMOOTHS]:
            draw = partial(smooth.draw, self.subject, panel=panel)
            yield from self._picture("smooth" if smooth.is_curve(panel) else "surface", draw)

    def _events(self) -> Iterator[pictures.Picture]:
        for own in self.story.events[:_MOST_CURVES]:
            yield from self._picture("event", partial(event.draw, self.subject, own=own))

    def _curves(self) -> Iterator[pictures.Picture]:
        for name in self._plotted:
            by = self._moderator(name)
            draw = partial(effect.effect, self.subject, name=name, by=by)
            yield from self._picture("effect" if by is None else "effect groups", draw)

    def _caterpillars(self) -> Iterator[pictures.Picture]:
        """Draw the effects that vary. Levels go unnamed, since they are often people."""
        if (random := self.fitted.random) is not None:
            varying = [own for own in groups.told(self.subject) if random.deviations[own.place]]
            for own in varying[:_MOST_CURVES]:
                draw = partial(caterpillar.caterpillar, self.subject, own=own, named=False)
                yield from self._picture("random", draw)

    def _moderator(self, name: str) -> str | None:
        """Choose the factor that the sentences go through, so that the plot does the same."""
        found = self.story.interactions.get(name)
        if found and found.values and not (found.moderator.numeric or self.subject.per):
            return None if self.fitted.model.has_classes else found.moderator.name
        return None

    def _plots(self, kinds: list[str]) -> list[pictures.Picture]:
        return [p for k in kinds for p in self._picture(k, partial(KINDS[k].draw, self.subject))]

    def _picture(self, kind: str, draw: Callable[[Axes], None]) -> Iterator[pictures.Picture]:
        self.drawn += 1
        with self._optional(f"A plot ({kind})"):
            yield pictures.picture(kind, draw, pictures.caption(self.subject, kind), self.drawn)

    @contextmanager
    def _optional(self, what: str) -> Iterator[None]:
        """A part that these data cannot give is named, and the page goes on without it."""
        try:
            yield
        except DataError as error:
            reason = str(error).partition(". ")[0].rstrip(".")  # The rest is for a programmer.
            self.omissions.append(f"{what} is left out. {reason}.")


def _checks(subject: Subject) -> list[str]:
    """Choose the diagnostic plots that say most about this model."""
    fitted = subject.fitted
    if fitted.training is None:
        return []
    if fitted.model.is_classifier:
        rare = (
            fitted.model.is_binomial and np.average(subject.seen.y, weights=subject.counts) < _RARE
        )
        kinds = ["calibration", "roc", "pr" if rare else "residuals", "influence"]
    elif fitted.has_count_distribution:
        kinds = ["rootogram", "lift", "residuals", "influence"]
    elif fitted.model.support.low >= 0:
        kinds = ["lift", "residuals", "qq", "influence"]
    else:
        kinds = ["residuals", "qq", "calibration", "influence"]
    return [kind for kind in kinds if KINDS[kind].suits(fitted)]


def _reading(subject: Subject) -> str:
    fitted = subject.fitted
    words = "Each effect compares rows that are alike in the model's other variables. It is an "
    words += "association, which need not be a cause. Of many effects, the clearest are shown. "
    if fitted.absorbed is not None:
        words += "Differences between the levels of an absorbed factor play no part in an effect. "
    if fitted.smooths is not None:
        words += "The data chose how much each smooth curve bends. "
    if fitted.model.has_zero_part:
        words += "The model has one part for the zeros and one for the size of the counts. Average "
        words += "effects and curves combine the two. "
    if fitted.random is not None and not fitted.model.has_identity_link:
        words += "Ratios compare rows within one group, while average effects and curves are "
        words += "averaged over the groups. "
    if subject.log_response:
        words += f"“Typical” is the geometric mean, since the model is of {fitted.response.name}. "
    if fitted.shrinkage is not None:
        return words + "The penalty pulls effects towards zero, so they have no intervals."
    return words + f"Ranges are 95% {'credible' if fitted.posterior else 'confidence'} intervals."
