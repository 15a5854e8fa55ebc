"""A summary's coefficient table: a section per class or part, with every cell as text."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from linkfit.inference.term_levels import basis_columns
from linkfit.models.fitted import Fitted
from linkfit.models.types.base import Span
from linkfit.present.digits import limit_heads, number, p_value, statistic_text
from linkfit.present.smooths import by_position
from linkfit.present.table import Row, Table

_PER_TERM = 8  # A shortened table keeps so many coefficients of one term.
_MOST_SECTIONS = 12
_OVERFLOW = 700  # The ratio of a larger estimate would print as if it had diverged.


def sections(
    fitted: Fitted, table: pd.DataFrame, level: float, exp: bool | None, most: int | None
) -> list[Table]:
    """Format the result of `Fit.table`, and shorten it if it has more than `most` rows."""
    spans, ordinary = shown_spans(fitted), set(fitted.shown.tolist())
    is_long = most is not None and len(table) > most
    shown = spans[:_MOST_SECTIONS] if is_long else spans
    room = max((most or 0) // len(shown), _PER_TERM) if shown else 0
    values, tables, basis = by_position(fitted, table), [], basis_columns(fitted)
    for span in shown:
        # The coefficients of a log response are often read as they are, so they stay unless asked.
        ratio = "ratio" if exp and fitted.log_response else span.ratio
        ratio = ratio if exp is None or exp else None
        places = [j for j in span.places if j in ordinary]
        rows = [
            Row(j) if isinstance(j, str) else _row(fitted, j, values[j], ratio, j in basis)
            for j in (_shortened(fitted, places, room) if is_long else places)
        ]
        if span is shown[-1] and len(shown) < len(spans):
            rows.append(Row(f"... and {len(spans) - len(shown)} more classes"))
        tables.append(
            Table(_columns(fitted, level, ratio, "df" in table), [rows], caption=span.heading)
        )
    return tables


def shown_spans(fitted: Fitted) -> list[Span]:
    """List the sections, less any that holds only smooths."""
    ordinary = set(fitted.shown.tolist())
    return [own for own in fitted.model.spans(fitted.labels) if not ordinary.isdisjoint(own.places)]


def _shortened(fitted: Fitted, places: Sequence[int], room: int) -> Iterator[int | str]:
    """Yield the position of each coefficient to show, and a remark where others are left out."""
    term_of = {j: term.label for term in fitted.encoding.terms for j in term.columns.tolist()}
    kept = [j for j in places if fitted.shrinkage is None or fitted.coef[j] != 0]
    sizes, seen, left = Counter(map(term_of.get, kept)), Counter[str | None](), len(kept)
    for j in kept:
        term = term_of.get(j)
        seen[term] += 1
        if term is None or sizes[term] <= _PER_TERM + 1 or seen[term] <= _PER_TERM:
            if not room:
                yield f"... {left:,} more coefficients"
                break
            room, left = room - 1, left - 1
            yield j
        elif seen[term] == _PER_TERM + 1:
            left -= sizes[term] - _PER_TERM
            yield f"... {sizes[term] - _PER_TERM:,} more of {term}"
    if len(kept) < len(places):
        yield f"... {len(places) - len(kept):,} coefficients are 0"


def _columns(fitted: Fitted, level: float, ratio: str | None, has_df: bool) -> tuple[str, ...]:
    named = (ratio,) if ratio else ()
    if fitted.shrinkage is not None:
        return ("estimate", *named)
    ends = limit_heads(level)
    if fitted.posterior is not None:
        return ("mean", "sd", "ESS", *named, *ends)
    test = ("df", "t") if has_df else ("z" if np.isinf(fitted.uncertainty.df) else "t",)
    return ("estimate", "se", *test, "p", *named, *ends)


def _row(fitted: Fitted, j: int, values: np.ndarray, ratio: str | None, is_basis: bool) -> Row:
    estimate, se, statistic, p, lower, upper, *own_df = values.tolist()
    name = fitted.labels.names[j]
    if np.isnan(estimate):
        return Row(name, ("aliased" if j in fitted.estimate.aliased else "undetermined",))
    cells = [number(estimate, se)]
    if fitted.posterior is not None:
        cells += [number(se), f"{fitted.posterior.ess[j]:,.0f}"]
    elif fitted.shrinkage is None:
        df = ["" if np.isnan(value) else f"{value:,.1f}" for value in own_df]
        cells += [number(se), *df, statistic_text(statistic), p_value(p)]
    ends = [] if fitted.shrinkage is not None else [lower, upper]
    if not ratio:
        cells += [number(end, se) for end in ends]
    elif name != "Intercept" and not is_basis and not _OVERFLOW < abs(estimate) < np.inf:
        with np.errstate(all="ignore"):
            relative = abs(estimate) if fitted.shrinkage is not None else se
            cells += [number(x, x * relative) for x in np.exp([estimate, *ends]).tolist()]
    return Row(name, tuple("" if cell == "NaN" else cell for cell in cells))
