"""The kinds of plot, and which of them suit a model."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linkfit.choices import RandomChoice
from linkfit.errors import DataError, listing, require_choice
from linkfit.models.fitted import Fitted
from linkfit.present.plots import (
    agreement,
    caterpillar,
    diagnostics,
    discrimination,
    effect,
    event,
    forest,
    smooth,
    style,
)
from linkfit.present.plots.subject import GROUP_NOTES, Subject


class Kind(NamedTuple):
    draw: Callable[..., Any]  # on a Subject and an Axes
    suits: Callable[[Fitted], bool] = lambda _: True
    needs: str = ""
    takes_data: bool = True
    options: tuple[str, ...] = ()  # the keywords of `plot` that go with it
    has_panels: bool = False  # It makes its own figure if it is given no Axes.
    needs_rows: bool = True  # Otherwise it is drawn from the estimates alone.


_EVENTS = "a binary response or classes"
_COUNTS = "a Poisson or negative binomial count"
_RANDOM = ("random",)
_PLAIN = "independent rows and no penalty or prior"
KINDS = {
    "residuals": Kind(diagnostics.residual_plot),
    "qq": Kind(diagnostics.qq_plot, takes_data=False),
    "influence": Kind(
        diagnostics.influence_plot,
        lambda fitted: fitted.allows("influence()"),
        _PLAIN,
        takes_data=False,
    ),
    "forest": Kind(forest.forest, takes_data=False, options=("keep", "labels"), needs_rows=False),
    "effect": Kind(
        effect.panels,
        lambda fitted: bool(effect.variables(fitted)),
        "a predictor",
        options=("variable", "by", "versus", *_RANDOM),
        has_panels=True,
    ),
    "roc": Kind(discrimination.roc, lambda f: f.model.is_classifier, _EVENTS, options=_RANDOM),
    "pr": Kind(discrimination.pr, lambda f: f.model.is_classifier, _EVENTS, options=_RANDOM),
    "calibration": Kind(agreement.calibration, options=("variable", *_RANDOM)),
    "rootogram": Kind(agreement.rootogram, lambda fitted: fitted.has_count_distribution, _COUNTS),
    "lift": Kind(
        agreement.lift,
        lambda fitted: not fitted.model.has_classes,
        "one prediction per row",
        options=_RANDOM,
    ),
    "random": Kind(
        caterpillar.panels,
        lambda fitted: fitted.random is not None,
        "a random term such as (1 | group)",
        takes_data=False,
        options=("variable", "keep", "labels"),
        needs_rows=False,
        has_panels=True,
    ),
    "smooth": Kind(
        smooth.panels,
        lambda fitted: fitted.smooths is not None,
        "a smooth term such as s(x)",
        takes_data=False,
        options=("variable", "labels"),
        needs_rows=False,
        has_panels=True,
    ),
    "event": Kind(
        event.event_plot,
        lambda fitted: bool(event.event_terms(fitted)),
        "a term such as i(year, treated, ref=-1)",
        takes_data=False,
        options=("variable", "labels"),
        needs_rows=False,
    ),
}


def plot(fitted: Fitted, kind: str, ax: Axes | None, data: Any, given: Mapping[str, Any]) -> Figure:
    """Draw one plot, of a kind that `chosen_kind` has checked, with the options that were given."""
    options = dict(given)
    subject = Subject(fitted, data, random=options.pop("random", None))
    if KINDS[kind].has_panels:
        return KINDS[kind].draw(subject, ax, **options)
    ax = style.axes_for(ax)
    KINDS[kind].draw(subject, ax, **options)
    if fitted.random is not None and KINDS[kind].needs_rows:
        style.add_note(ax, GROUP_NOTES[subject.random or "fitted"])
    return style.figure_of(ax)


def chosen_kind(fitted: Fitted, kind: str | None, data: Any, given: Mapping[str, Any]) -> str:
    """Check the kind of plot. Without one, choose what any model can make of these arguments."""
    if kind is None:
        own = "forest" if fitted.smooths is None or "keep" in given else "smooth"
        kind = "effect" if "variable" in given else own if data is None else "calibration"
    _require_suitable(fitted, kind, data, given)
    return kind


def _require_suitable(fitted: Fitted, kind: str, data: Any, given: Mapping[str, Any]) -> None:
    if isinstance(kind, str) and kind in ("path", "cv"):
        raise DataError(f"plot('{kind}') belongs to a whole path: call it on linkfit.path(...).")
    require_choice("kind", kind, KINDS)
    if not KINDS[kind].suits(fitted):
        others = [name for name, other in KINDS.items() if other.suits(fitted)]
        raise DataError(
            f"plot('{kind}') needs {KINDS[kind].needs}, which this model does not have. "
            f"Choose from {listing(others, len(others))}."
        )
    if data is not None and not KINDS[kind].takes_data:
        others = [name for name, other in KINDS.items() if other.suits(fitted) and other.takes_data]
        raise DataError(
            f"plot('{kind}') shows the fit itself, so leave out data=. For other rows, choose "
            f"from {listing(others, len(others))}."
        )
    if "random" in given:
        require_choice("random", given["random"], RandomChoice)
    for option in (option for option in given if option not in KINDS[kind].options):
        owners = [f"plot('{name}')" for name, other in KINDS.items() if option in other.options]
        raise DataError(
            f"{option}= goes with {' or '.join(owners)}, not plot('{kind}'). Leave it out."
        )
