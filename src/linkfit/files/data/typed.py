"""Parquet, Stata, SPSS and SAS files, which declare their columns' types."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from linkfit.errors import DataError, listing, warn
from linkfit.extras import require
from linkfit.files.data.cells import as_text
from linkfit.files.data.columns import Column, finished
from linkfit.files.data.numerals import Marks
from linkfit.files.data.options import Options
from linkfit.files.data.table import Table

STATS_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


class Typed(Table):
    """A table whose types stand, unless the options or value labels say otherwise."""

    def __init__(
        self, frame: pd.DataFrame, labels: dict[str, Any], options: Options, first: int = 0
    ) -> None:
        """`first` rows of the file come before the frame's."""
        rows = range(first + 1, first + len(frame) + 1)
        body = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(rows)
        super().__init__(list(map(str, frame.columns)), body, options, [])
        self._labels = labels

    def _column(self, name: str, levels: Collection[object] | None) -> Any:
        column, options = self._body[self._places[name]], self._options
        kind = pd.api.types.infer_dtype(column)
        if name in options.numeric and kind == "string":
            return Column(name, column, options).converted(Marks(None, point_is_usual=True))
        if options.missing:
            column = column.mask(_as_text(column).isin(options.missing))
        if name in self._labels and name not in options.numeric:
            column = _labelled(name, column, self._labels[name], levels is not None)
        # Categories and dates are matched to a fit's levels as they are.
        worded = levels is not None and column.dtype != "category" and "date" not in kind
        if kind == "string" or name in options.text or worded:
            return (
                column.array
                if column.dtype == "category"
                else _as_text(column).replace("", None).array
            )
        if kind in ("date", "datetime"):
            return pd.to_datetime(column).array
        if kind == "decimal" or column.dtype == "float64":
            return finished(column.astype("float64").to_numpy(copy=True), options)
        return (
            column.astype("boolean").array if kind == "boolean" and column.hasnans else column.array
        )

    def _written(self, places: list[int]) -> pd.DataFrame:
        written = {at: _as_text(self._body[at]) for at in places}
        for name, labels in self._labels.items():
            if (at := self._places.get(name)) in written:
                named = self._body[at].map(labels).astype(object).fillna("")
                if (named.ne("") | written[at].eq("")).all():
                    written[at] = named
        return pd.DataFrame(written)


def open_parquet(path: Path, options: Options) -> Typed:
    arrow = require("pyarrow", "parquet")
    try:
        frame = pd.read_parquet(path, engine="pyarrow")
    except (arrow.ArrowException, OSError) as error:
        raise DataError(f"'{path}' cannot be read as Parquet: {error}") from None
    return Typed(
        frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True), {}, options
    )


def open_stats(path: Path, options: Options) -> Typed:
    readstat = require("pyreadstat", "stats-files")
    suffix = path.suffix.lower()
    settings = {"encoding": options.encoding} if options.encoding and suffix != ".por" else {}
    try:
        frame, meta = getattr(readstat, STATS_READERS[suffix])(str(path), **settings)
        labels = meta.variable_value_labels
        # SAS keeps value labels in a catalogue beside the data.
        catalogues = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
        if suffix == ".sas7bdat" and (found := next(filter(Path.exists, catalogues), None)):
            formats = readstat.read_sas7bcat(str(found), **settings)[1].value_labels
            labels = {
                name: formats[key] for name, key in meta.variable_to_label.items() if key in formats
            }
    except Exception as error:  # its errors share no base, and differ between versions
        raise DataError(
            f"'{path}' cannot be read as a {suffix} file ({error}). "
            "Export it again, or set encoding."
        ) from None
    return Typed(frame, labels, options)


def _as_text(column: pd.Series) -> pd.Series:
    shown = (as_text(cell) if type(cell) is float else str(cell) for cell in column.tolist())
    return pd.Series(shown, index=column.index, dtype=object).mask(column.isna(), "")


def _labelled(name: str, column: pd.Series, labels: dict[Any, str], forced: bool) -> pd.Series:
    """Categories in the order of their codes, if every value has a label."""
    seen = sorted(set(column.dropna().tolist()) - {""})
    named = [f"{as_text(code)} = {labels[code]}" for code in seen if code in labels]
    if len(named) < len(seen) and not forced:
        if named:
            warn(
                f"Column '{name}' keeps its codes, as only some have labels: {listing(named)}. "
                "Set missing to any that mean no answer, or numeric to the column if none does."
            )
        return column
    uses = Counter(labels.values())
    shown = {
        code: f"{label} ({as_text(code)})" if uses[label] > 1 else label
        for code, label in labels.items()
    }
    levels = [shown.get(code, as_text(code)) for code in seen]
    codes = pd.Index(seen).get_indexer(column)
    return pd.Series(pd.Categorical.from_codes(codes, levels), index=column.index)
