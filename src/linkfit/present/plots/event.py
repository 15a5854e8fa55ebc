"""The event-study plot: a term's coefficients against the levels of its factor."""

from collections import defaultdict
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from linkfit.arrays import Floats
from linkfit.errors import DataError, require_choice
from linkfit.formula.calls import factor_call
from linkfit.frames import Level
from linkfit.inference.term_levels import coefficients_of, terms_of
from linkfit.models.encoding import ModelTerm
from linkfit.models.fitted import Fitted
from linkfit.present.plots import style
from linkfit.present.plots.effect_values import value_label
from linkfit.present.plots.subject import Subject
from linkfit.present.smooths import intervals_by_position

_ABREAST = 44  # So many characters of labels fit along the foot.
_MOST_GAPS = 3  # Periods stand at their values unless those spread over more steps each.


class EventTerm(NamedTuple):
    term: ModelTerm
    levels: list[Level]  # of its factor, in their own order
    reference: int | None  # The level in this place has no column.


def event_terms(fitted: Fitted) -> list[EventTerm]:
    """List the calls of i(), and then each lone factor with `ref=`, which is what i(x) makes."""
    found = []
    for term, _, product in terms_of(fitted.encoding):
        encoder = fitted.encoding.encoders[term.part]
        coding = encoder.learned.codings.get(product[0])
        is_lone = len(product) == 1 and factor_call(product[0]).ref is not None
        if coding is None or not (is_lone or product in encoder.learned.terms.interacted):
            continue
        base, *levels = coding.levels
        levels.insert(coding.base_position, base)
        is_full = encoder.has_every_level(product)[0]
        if is_full or coding.contrast == "treatment":
            found.append(EventTerm(term, levels, None if is_full else coding.base_position))
    return sorted(found, key=lambda own: len(own.term.factors) == 1)


def event_plot(subject: Subject, ax: Axes, variable: Any = None, labels: Any = None) -> None:
    """Draw the first term, or the first that has `variable` as its label or as a column."""
    terms = event_terms(subject.fitted)
    if variable is not None:
        known = [(name, own) for own in terms for name in (own.term.label, *own.term.variables)]
        require_choice("variable", variable, list(dict(known)))
        terms = [own for name, own in known if name == variable]
    draw(subject.with_labels(labels), ax, terms[0])


def draw(subject: Subject, ax: Axes, own: EventTerm) -> None:
    names, lines, x = subject.names, _lines(subject, own), _positions(own.levels)
    step = np.diff(np.sort(x)).min(initial=np.ptp(x) or 1)
    ax.axhline(0, **style.GUIDE)
    for k, (label, values) in enumerate(lines.items()):
        at, colour = x + 0.6 * step * ((k + 0.5) / len(lines) - 0.5), style.COLOURS[k]
        middle, lower, upper = np.where(np.isfinite(values), values, np.nan).T
        ax.vlines(at, lower, upper, color=colour, linewidth=1.6, alpha=0.6)
        ax.plot(at, middle, style.MARKERS[k], color=colour, markersize=4.5, label=label or None)
        for j in np.flatnonzero(np.isinf(values[:, 0])):
            arrow, height = ("↑", 0.95) if values[j, 0] > 0 else ("↓", 0.02)
            edge = ax.get_xaxis_transform()
            ax.text(at[j], height, arrow, transform=edge, ha="center", color=colour)
    if own.reference is not None:
        ax.plot(x[own.reference], 0, "o", color=style.GREY, markersize=4.5, mfc="white")
    _name_periods(ax, x, own)
    ax.set_xlim(x.min() - step / 2, x.max() + step / 2)
    if len(lines) > 1:
        style.legend(ax)
    first = coefficients_of(subject.fitted)[own.term.columns[0]]
    what = "Coefficient" + ", 95% interval" * (subject.fitted.shrinkage is None)
    period = style.label(names.variable(first.parts[0]), 30)
    style.finish(ax, style.label(names.term(first), 36), period, what)
    if notes := _notes(own, list(lines.values())):
        style.add_note(ax, "; ".join(notes))


def _lines(subject: Subject, own: EventTerm) -> dict[str, Floats]:
    """Give each class, part or level of the second variable its estimates and limits by period."""
    fitted, known = subject.fitted, coefficients_of(subject.fitted)
    table = intervals_by_position(fitted)
    places = {str(level): k for k, level in enumerate(own.levels)}
    lines: dict[str, Floats] = defaultdict(lambda: np.full((len(places), 3), np.nan))
    for j in own.term.columns.tolist():
        period, *others = known[j].parts
        levels = (subject.names.level(p.label, p.level) for p in others if p.level is not None)
        key = [known[j].group, known[j].cut or None, *levels]
        label = ": ".join(style.label(part, 20) for part in key if part is not None)
        lines[label][places[str(period.level)]] = table[j]
    if len(lines) > len(style.COLOURS):
        raise DataError(
            f"'{own.term.label}' has {len(lines):,} coefficients for each level, and a plot can "
            f"tell {len(style.COLOURS)} apart. Use plot('forest')."
        )
    return lines


def _positions(levels: list[Level]) -> Floats:
    """Place periods at their values, or evenly if a code such as -1000 would squeeze them."""
    if len(levels) > 1 and all(isinstance(level, Real) for level in levels):
        values = np.array(levels, float)
        if np.ptp(values) <= _MOST_GAPS * len(levels) * np.median(np.diff(np.sort(values))):
            return values
    return np.arange(len(levels), dtype=float)


def _name_periods(ax: Axes, x: Floats, own: EventTerm) -> None:
    """Name as many periods as fit, the reference among them."""
    labels = [value_label(level, 12) for level in own.levels]
    every = -(-len(labels) * (max(map(len, labels)) + 1) // _ABREAST)
    named = slice((own.reference or 0) % every, None, every)
    ax.set_xticks(x[named], labels[named], parse_math=False)


def _notes(own: EventTerm, lines: list[Floats]) -> list[str]:
    """Say why a period has no dot or no bar, so that neither passes for a result."""
    values, notes = np.array(lines), []
    if own.reference is not None:
        notes.append(f"against {value_label(own.levels[own.reference], 12)}")
        values = np.delete(values, own.reference, axis=1)
    estimates, lower = values[..., 0], values[..., 1]
    for words, where in (
        ("undetermined", np.isnan(estimates)),
        ("infinite", np.isinf(estimates)),
        ("with no interval", np.isfinite(estimates) & np.isnan(lower)),
    ):
        if where.any():
            notes.append(f"{where.sum():,} {words}")
    return notes
