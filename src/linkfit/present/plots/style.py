"""One look for every plot, set on the artists themselves so that rcParams stay the user's."""

import io
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.present.digits import printable, width

# Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, RED = COLOURS[:2]
GREY = "#7b8490"
MARKERS = "osD^vP"
DASHES = ("solid", (0, (5, 1.5)), (0, (1.5, 1.5)), (0, (5, 1.5, 1.5, 1.5)))
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": (0, (4, 3)), "zorder": 1.5}
WIDTH, HEIGHT = 4.5, 3.2  # These inches are narrow enough that the text survives a phone's screen.
SMALL = 9
_CJK = re.compile("[\u2e80-\U0003ffff]")
_UNNAMED = re.compile(r"_child\d+")  # This is what matplotlib calls a line with no label.
_LINE = 46  # So many narrow characters fit across a plot.
_CJK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans JP", "Noto Sans SC", "Source Han Sans"),
    *("Hiragino Sans", "PingFang SC", "Hiragino Sans GB", "Apple SD Gothic Neo"),
    *("Yu Gothic", "Meiryo", "Microsoft YaHei", "Microsoft JhengHei", "Malgun Gothic"),
    *("IPAexGothic", "IPAGothic", "WenQuanYi Zen Hei", "WenQuanYi Micro Hei"),
    *("Droid Sans Fallback", "Arial Unicode MS"),
)


class Chart(Figure):
    """A figure that pyplot does not hold, so that it is freed like any other object."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi="figure")
        return image.getvalue()

    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot, which opens it in a window."""
        from matplotlib import pyplot

        if self.canvas.manager is None:
            adopt: Any = lambda *_, **__: self  # noqa: E731
            pyplot.figure(FigureClass=adopt)
        pyplot.show()


def new_axes(count: int = 1) -> list[Axes]:
    """Make a new figure, and return its panels, which stand up to three abreast."""
    columns = 2 if count == 4 else min(count, 3)
    rows, scale = -(-count // columns), 1 if count == 1 else 0.9
    size = (WIDTH * columns * scale, HEIGHT * rows * scale)
    figure = Chart(figsize=size, dpi=120, layout="constrained")
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def axes_for(ax: object) -> Axes:
    if ax is None:
        return new_axes()[0]
    if not isinstance(ax, Axes):
        raise DataError(
            f"ax= takes one matplotlib Axes, not a {type(ax).__name__}. Pass rows as data=, and "
            "an effect's column as variable=."
        )
    return ax


def figure_of(ax: Axes) -> Figure:
    assert ax.figure is not None
    return ax.figure.figure


def label(text: object, most: int = 28) -> str:
    """Cut a user's text in the middle, down to `most` narrow characters."""
    whole = printable(str(text))
    if width(whole) <= most:
        return whole
    keep = most // 2
    while width(cut := f"{whole[: keep - 1]}…{whole[-keep:]}") > most:
        keep -= 1
    return cut


def name_rows(ax: Axes, labels: Sequence[str]) -> None:
    """List things down the side, the first on top."""
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def make_room(ax: Axes, lines: float) -> None:
    """Fit a figure of ours to so many lines of text. With several panels it only grows."""
    figure = figure_of(ax)
    if isinstance(figure, Chart):
        panels = ax.get_gridspec()
        rows = 1 if panels is None else panels.nrows
        least = 2.0 if len(figure.axes) == 1 else figure.get_figheight()
        figure.set_figheight(max(least, rows * (1.0 + 0.22 * lines)))


def band(ax: Axes, x: Floats, lower: Floats, upper: Floats, colour: str = BLUE) -> None:
    ax.fill_between(x, lower, upper, color=colour, alpha=0.16, linewidth=0)


def rug(ax: Axes, x: Floats, colour: str = GREY, tier: int = 0) -> None:
    """Mark along the foot where the rows lie, by their percentiles."""
    marks = np.unique(np.quantile(x, np.linspace(0.005, 0.995, 100), method="nearest"))
    heights, edge = np.full(len(marks), 0.015 + 0.035 * tier), ax.get_xaxis_transform()
    ax.plot(marks, heights, "|", color=colour, alpha=0.6, transform=edge)


def legend(ax: Axes, where: str | None = None, below: float = 3.6) -> None:
    """Put a legend inside the axes at `where`, or else some lines `below`, to hide nothing."""
    # Passed by hand, or a class whose name starts with an underscore would be dropped.
    lines = [line for line in ax.lines if not _UNNAMED.fullmatch(str(line.get_label()))]
    names = [str(line.get_label()) for line in lines]
    place: dict[str, Any] = {"loc": where}
    if where is None:
        abreast = max(1, _LINE // (max(map(width, names)) + 4))
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": abreast}
        place |= {"borderaxespad": below, "columnspacing": 1.2, "handletextpad": 0.4}
    box = ax.legend(lines, ["-"] * len(lines), frameon=False, fontsize=SMALL, **place)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)


def ratios_of(logs: Floats) -> Floats:
    """Exponentiate for a logarithmic axis, on which a log ratio beyond 40 is off the chart."""
    return np.exp(np.clip(logs, -40.0, 40.0))


def percent_ticks(axis: Axis) -> None:
    axis.set_major_formatter(ticker.FuncFormatter(lambda share, _: f"{100 * share:.6g}%"))


def _log_ticks(axis: Axis) -> None:
    """Put plain numbers on a logarithmic axis whose limits are set."""
    decades = np.ptp(np.log10(axis.get_view_interval()))
    if decades < 0.7:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        steps = (1, 2, 5) if decades < 2.2 else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=6))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:.10g}"))
    axis.set_minor_locator(ticker.NullLocator())


def finish(ax: Axes, title: str, x: str, y: str = "") -> None:
    """Name the plot and its axes, and make all its text plain text."""
    # Beside long names, a long title or label ends at the right edge rather than beyond it.
    room = _LINE - max((width(t.label1.get_text()) for t in ax.yaxis.majorTicks), default=0)
    fits = width(title) < 0.85 * room
    ax.set_title(title, loc="left" if fits else "right", size=10.5, weight="bold", pad=9)
    ax.set_xlabel(x, fontsize=9.5, loc="center" if width(x) < room else "right")
    ax.set_ylabel(y, fontsize=9.5)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set(color=GREY, linewidth=0.7)
    ax.tick_params(labelsize=SMALL, color=GREY, width=0.7)
    ax.grid(color=GREY, alpha=0.16, linewidth=0.6)
    ax.set_axisbelow(True)
    _plain_ticks(ax, room)
    for text in ax.findobj(Text):
        text.set(parse_math=False, usetex=False)
        if _CJK.search(text.get_text()):
            text.set_fontfamily([*text.get_fontfamily(), *_fallback_fonts()])


def add_note(ax: Axes, note: str) -> None:
    """Put a line of small print under the title of a finished plot."""
    side: Any = "left" if ax.get_title("left") else "right"
    ax.set_title(ax.get_title(side), loc=side, size=10.5, weight="bold", pad=18)
    place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": side}
    ax.annotate(note, (side == "right", 1), (0, 6), fontsize=SMALL - 1, color="#566170", **place)


def _plain_ticks(ax: Axes, room: int) -> None:
    """Use round ticks, few enough to stay apart, and typeset none as mathematics."""
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(formatter := axis.get_major_formatter(), ticker.ScalarFormatter):
            formatter.set_useMathText(False)
        if isinstance(locator := axis.get_major_locator(), ticker.AutoLocator):
            locator.set_params(nbins=6, steps=[1, 2, 5, 10])
            if axis is ax.xaxis and len("  ".join(formatter.format_ticks(list(locator())))) > room:
                locator.set_params(nbins=3)
        if axis.get_scale() == "log":
            _log_ticks(axis)


@cache
def _fallback_fonts() -> tuple[str, ...]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return tuple(name for name in _CJK_FONTS if name in installed)
