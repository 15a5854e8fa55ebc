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
from linkfit.present.plots import effect
from linkfit.present.plots.kinds import KINDS
from linkfit.present.plots.subject import Subject
from linkfit.present.report import averages, overview, pictures, statements
from linkfit.present.summary import summarise

_MOST_CURVES = 4
_RARE = 0.1  # below this share of events, a ROC curve flatters


def write_report(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    if (training := fitted.training) is not None:  # Row labels may be personal data.
        fitted = replace(fitted, training=replace(training, frame=training.frame.without_labels()))
    require_suffix(path, ".html")
    with warnings.catch_warnings():
        # The page's findings say what these would.
        warnings.simplefilter("ignore", LinkfitWarning)
        contents = _Page(fitted).contents()
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("linkfit.present.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
    )
    write_text(path, environment.get_template("page.html").render(contents) + "\n")


class _Page:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.subject = fitted, Subject(fitted)
        self.omissions: list[str] = []
        self.drawn = 0

    def contents(self) -> dict[str, Any]:
        fitted = self.fitted
        said, plain = statements.from_coefficients(fitted)
        names = [] if fitted.training is None else effect.variables(fitted)
        curved = [name for name in names if name not in plain]
        tables = []
        with self._optional("The table of average effects"):
            if found := averages.average_effects(self.subject, names):
                tables = [averages.table(fitted, found)]
                said += averages.in_words(fitted, found, curved)
        return {
            "summary": summarise(fitted),
            "lead": overview.lead(fitted),
            "tiles": list(overview.tiles(self.subject)),
            "findings": findings(fitted),
            "reading": _reading(fitted),
            "statements": said,
            "forest": self._plots(["forest"] if fitted.encoding.terms else []),
            "averages": tables,
            "averaged": averages.explanation(fitted),
            "curves": list(self._curves(names, curved)),
            "intervals": fitted.shrinkage is None,
            "checks": self._plots(_checks(self.subject)),
            "omissions": self.omissions,
            "version": metadata.version("linkfit"),
        }

    def _curves(self, names: list[str], curved: list[str]) -> Iterator[pictures.Picture]:
        """Draw effect plots, first of the variables that no one coefficient describes."""
        chosen = effect.leading(self.fitted, curved, _MOST_CURVES)
        others = [name for name in names if name not in curved]
        for name in chosen + effect.leading(self.fitted, others, _MOST_CURVES - len(chosen)):
            yield from self._picture("effect", partial(effect.effect, self.subject, name=name))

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
            self.omissions.append(f"{what} is left out. {error}")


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


def _reading(fitted: Fitted) -> str:
    words = "Each effect compares rows that are alike in the model's other variables. It is an "
    words += "association, which need not be a cause. Of many effects, the clearest are shown. "
    if fitted.shrinkage is not None:
        return words + "The penalty pulls effects towards zero, so they have no intervals."
    return words + f"Ranges are 95% {'credible' if fitted.posterior else 'confidence'} intervals."
