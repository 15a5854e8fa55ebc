"""The tables of effects and means: their index, their order and their warnings."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import counted, warn
from linkfit.frames import Level
from linkfit.models.caveats import limits_note
from linkfit.models.fitted import Fitted


class NotedFrame(pd.DataFrame):  # type: ignore[misc]
    """A frame that prints `attrs["note"]` under its rows, to say what they are."""

    @staticmethod
    def of(table: pd.DataFrame, note: str) -> "NotedFrame":
        found = NotedFrame(table)
        found.attrs["note"] = note
        return found

    @property
    def _constructor(self) -> type["NotedFrame"]:  # This is how pandas asks to be subclassed.
        return NotedFrame

    @property
    def _lines(self) -> list[str]:
        return str(self.attrs.get("note", "")).splitlines()

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self._lines])

    def _repr_html_(self) -> str | None:
        page = super()._repr_html_()
        return page and f"{page}<p>{'<br>'.join(map(html.escape, self._lines))}</p>"


def noted(table: pd.DataFrame, line: str) -> pd.DataFrame:
    """Add a line, unless it is empty, to what a table prints under its rows."""
    lines = [*str(table.attrs.get("note", "")).splitlines(), line]
    return NotedFrame.of(table, "\n".join(lines)) if line else table


def class_index(fitted: Fitted) -> pd.Index:
    """Index the classes by categories, which keep their order in unstack() and sort_index()."""
    classes, ordered = fitted.response.classes, fitted.model.is_ordered
    return pd.CategoricalIndex(classes, classes, ordered=ordered, name=fitted.response.name)


def index_of(fitted: Fitted, labels: Sequence[Any], name: str | None = None) -> pd.Index:
    """Index a table that has a row per label and, within that, per class."""
    index = pd.Index(labels, name=name)
    if not fitted.model.has_classes:
        return index
    return pd.MultiIndex.from_product([index, class_index(fitted)])


def by_class(fitted: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """Order a table's rows class by class, as the coefficients are."""
    if not fitted.model.has_classes:
        return table
    order = np.arange(len(table)).reshape(-1, len(fitted.response.classes)).T.ravel()
    return table.iloc[order].swaplevel()


def stacked(tables: Mapping[tuple[Level, ...], pd.DataFrame], names: list[str]) -> pd.DataFrame:
    """Stack the tables, with their keys as the outer levels of the index."""
    return pd.concat(tables, names=names) if names else tables[()]


def explain(fitted: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """Warn of rows that are limits, or that the fit does not determine."""
    if len(unknown := table.index[table["estimate"].isna()]):
        first = repr(unknown[:1].tolist()[0])
        which = counted(len(unknown), f"result, {first}, is", f"results, first {first}, are")
        message = (
            f"{which} NaN for want of predictions that the fit does not determine, such as for an "
            "empty cell of an interaction, for aliased columns moved apart, or outside the link's "
            "range. Simplify the model, or restrict the rows with by= or at=. For nested factors, "
            "means() and contrasts() take over='balanced'."
        )
        if fitted.estimate.separation is not None:
            message += (
                " A ratio is NaN too if separation makes both its means zero, as one level with no "
                "events does to balanced means. Use over='data', or contrasts(kind='link')."
            )
        warn(message)
    estimates, se = table["estimate"].to_numpy(), table["se"].to_numpy()
    # Separated levels are routine beside absorbed factors, and matter only to a result at a limit.
    only_levels = fitted.absorbed is not None and not len(fitted.diverging)
    # A result that separation has taken to the end of its range has no error to miss.
    is_limit = np.isin(estimates, (-1, 0, 1)) & (fitted.estimate.separation is not None)
    fitted.uncertainty.warn_of_missing_errors(estimates[~is_limit], se[~is_limit])
    is_moot = only_levels and np.isfinite([estimates, se]).all()
    if fitted.estimate.separation is not None and not is_moot:
        rows = counted(fitted.statistics.separated_rows, "row is", "rows are")
        warn(
            f"These results come from a fit in which {rows} at a limit under separation. "
            f"{limits_note(fitted)}"
        )
    return table
