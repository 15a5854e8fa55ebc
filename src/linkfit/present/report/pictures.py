"""Plots as inline SVG, each with a caption that says how to read it."""

import io
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib.style
from matplotlib.axes import Axes

from linkfit.present.plots import diagnostics, style
from linkfit.present.plots.subject import Subject

# Text stays text, so the reader's browser finds a font for any script.
_SETTINGS = {"svg.fonttype": "none", "text.color": "#1d2733", "axes.labelcolor": "#1d2733"}
_NO_METADATA = dict.fromkeys(["Date", "Creator", "Format", "Type"])
_MARKERS = re.compile(r'<use [^>]*( style="[^"]*")/>(?:<use [^>]*\1/>)+')
_DRAWING = threading.Lock()  # matplotlib's settings belong to the whole process
_CAPTIONS = {
    "forest": "Each dot is an estimate, and its bar is the 95% interval. The dashed line marks no "
    "effect.",
    "event": "Each dot is the effect at one level, on the scale of the coefficients, with any 95% "
    "interval. A hollow dot marks the level that the others are measured against.",
    "effect groups": "Each line is averaged over the rows of its own group.",
    "random": "Each dot is one level's estimate, pulled towards the typical level where it has "
    "little data. A bar that misses the dashed line marks a level that stands out.",
    "smooth": "What this curve adds to the model's other terms, on the scale of the coefficients. "
    "Its edf measure how much it bends: 1 is a straight line.",
    "surface": "What these two variables add to the model's other terms, on the scale of the "
    "coefficients: orange raises the prediction, and blue lowers it. Trust it only near the data.",
    "roc": "How well the predictions tell the outcomes apart. The nearer the curve comes to the "
    "top left corner, the better; the diagonal is guessing.",
    "pr": "Flag the rows from the likeliest down: recall is the share of events found, precision "
    "the share of flags that are right. The dashed line is guessing.",
    "calibration": "Rows are grouped by their prediction. If the predictions can be taken at face "
    "value, nearly every bar crosses the diagonal.",
    "lift": "Rows are grouped from the lowest prediction to the highest. A steeper rise is a "
    "better ranking, and the dots should follow the line.",
    "rootogram": "Bars for the observed counts hang from the model's curve. One that ends below "
    "the grey band is commoner than the model expects; above it, rarer.",
    "qq": "If the model has the right distribution, the points follow the line and mostly stay "
    "in the band.",
    "influence": "The higher a point, the more the estimates would move without its row. The "
    "three highest show their position in the data, from 0; a distance near 1 is large.",
    "residuals": "What the model missed. The points should form a level cloud of even depth; a "
    "bend in their average (orange) suggests a missing term.",
    "binned": "What the model missed, averaged over rows with like predictions. Nearly every bar "
    "should cross zero.",
}


class Picture(NamedTuple):
    kind: str
    title: str
    caption: str
    box: str  # the SVG's viewBox
    markup: str  # its content, in which matplotlib has escaped all text


def caption(subject: Subject, kind: str) -> str:
    if kind == "residuals" and diagnostics.residual_kind(subject) == "binned":
        return _CAPTIONS["binned"]
    if kind == "forest" and subject.fitted.shrinkage is not None:
        return "Each dot is an estimate. The dashed line marks no effect."
    return _CAPTIONS.get(kind, "")


def picture(kind: str, draw: Callable[[Axes], None], words: str, number: int) -> Picture:
    """Draw a plot as SVG. `number` keeps its identifiers apart from those of other pictures."""
    stream = io.StringIO()
    with _own_settings(number):
        (ax,) = style.new_axes()
        draw(ax)
        style.figure_of(ax).savefig(stream, format="svg", metadata=_NO_METADATA)
    parts = re.search(r'<svg [^>]*viewBox="([^"]*)"[^>]*>(.*)</svg>', stream.getvalue(), re.DOTALL)
    assert parts is not None
    markup = re.sub(r"<[^>]*>", _shortened, re.sub(r"(?<=>)\n *", "", parts[2]))
    markup = _MARKERS.sub(_grouped, markup)
    return Picture(kind, ax.get_title("left") or ax.get_title("right"), words, parts[1], markup)


@contextmanager
def _own_settings(number: int) -> Iterator[None]:
    settings = {**_SETTINGS, "svg.hashsalt": str(number)}
    with _DRAWING, matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _grouped(run: re.Match[str]) -> str:
    """Group markers of one style and give the style once, which halves a scatter plot's size."""
    return f"<g{run[1]}>{run[0].replace(run[1], '').replace('xlink:', '')}</g>"


def _shortened(tag: re.Match[str]) -> str:
    """Drop from a tag the names that every picture repeats, the fonts, and needless digits."""
    text = re.sub(r'^<g id="[^"]*"', "<g", tag[0])
    text = re.sub(r"font-family: [^;\"]*;? ?", "", text)
    return re.sub(r"(\.\d\d)\d+", r"\1", " ".join(text.split()))
