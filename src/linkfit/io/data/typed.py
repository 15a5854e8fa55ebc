"""Read Parquet, Stata, SPSS and SAS files, which declare their columns' types."""

import re
from abc import abstractmethod
from collections import Counter
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from linkfit.errors import DataError, listing
from linkfit.extras import require
from linkfit.io.data.cells import as_text, as_utf8, tidy
from linkfit.io.data.columns import Column, finished
from linkfit.io.data.file import DataFile, Levels, unreadable
from linkfit.io.data.options import ReadOptions

PARQUET = (".parquet", ".pq", ".parq")
STATS = (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt")
_DATED = re.compile(r"(?i)%-?[td]|date|time|[ymd]{3}|8601|tod|hhmm")  # It matches their formats.


class Typed(DataFile):
    """A file's declared types stand, unless the options or value labels say otherwise."""

    @abstractmethod
    def _load(self, keys: list[str]) -> dict[str, pd.Series]:
        """Read only these columns, so that no other can block the file."""

    def _labels(self, key: str) -> dict[Any, str]:
        return {}

    def _converted(self, keys: dict[str, Any], levels: Levels) -> dict[str, Any]:
        loaded = self._load(list(keys.values()))
        return {name: self._column(name, loaded[key], levels) for name, key in keys.items()}

    def _written(self, keys: list[str]) -> pd.DataFrame:
        columns = self._load(keys)
        for key, column in columns.items():
            if (labels := self._labels(key)) and column.dropna().isin(list(labels)).all():
                columns[key] = column.map(labels)
        return pd.DataFrame({k: _as_text(columns[k]).fillna("") for k in keys}).set_axis(self.rows)

    def _column(self, name: str, column: pd.Series, levels: Levels) -> Any:
        options, kind = self._options.of(name), pd.api.types.infer_dtype(column)
        if name in options.numeric and kind == "string":
            return Column(name, column.fillna("").set_axis(self.rows), options).converted()
        if options.missing and (coded := _as_text(column).isin(options.missing)).any():
            column = (column.astype(object) if kind == "integer" else column).mask(coded)
        # Dates and times are matched to a fit's levels as they are.
        worded = name in options.text or (name in levels and not re.search("date|time", kind))
        if name not in options.numeric and (labels := self._labels(self._keys[name])):
            column = _labelled(name, column, labels, worded)
        if worded and column.dtype != "category":
            return _as_text(column).infer_objects().array
        if kind in ("integer", "boolean") and column.dtype == object:
            nullable = "Int64" if column.dropna().max() < 2**63 else "UInt64"
            return pd.array(column.tolist(), "boolean" if kind == "boolean" else nullable)
        if kind in ("date", "datetime") and column.dtype == object:
            return pd.to_datetime(column).array
        fits = kind == "decimal" and all(Decimal(str(float(x))) == x for x in set(column.dropna()))
        if fits or column.dtype == "float64":
            return finished(column.astype(float).to_numpy(copy=True), options)
        return column.array


class Parquet(Typed):
    """This may be only some row groups of a file, and have `keys`: columns of one value each."""

    def __init__(self, path: Path, options: ReadOptions, groups: Any = None, keys: Any = ()):
        self._path, self._constants = path, dict(keys)
        with unreadable(path):
            self.file = require("pyarrow.parquet", "parquet").ParquetFile(path)
        self._groups = range(self.file.num_row_groups) if groups is None else groups
        sizes = [self.file.metadata.row_group(k).num_rows for k in range(self._groups.stop)]
        rows = pd.RangeIndex(sum(sizes[: self._groups.start]), sum(sizes)) + 1
        about = self.file.schema_arrow.pandas_metadata or {"columns": (), "index_columns": ()}
        self.pandas_types = {column["name"]: column["pandas_type"] for column in about["columns"]}
        index = (
            each["name"] if isinstance(each, dict) else each for each in about["index_columns"]
        )
        names = map(str, [*filter(None, index), *self.file.schema_arrow.names, *self._constants])
        named = (name for name in names if not re.fullmatch(r"__\w*index\w*__", name))
        header = {name: name.strip() if tidy(name) else "V1" for name in named}
        super().__init__(header, rows, options)

    def _load(self, keys: list[str]) -> dict[str, pd.Series]:
        with unreadable(self._path):
            table = self.file.read_row_groups(self._groups, keys)
            for at, field in enumerate(table.schema):
                # A dictionary lists values as they were met, unless it is ordered or is pandas'.
                unordered = not getattr(field.type, "ordered", True)
                if unordered and self.pandas_types.get(field.name) != "categorical":
                    table = table.set_column(at, field.name, table[at].cast(field.type.value_type))
            frame = table.to_pandas(integer_object_nulls=True)
        if frame.columns.has_duplicates:
            raise DataError(f"'{self._path}' has two columns of one name. Rename one of them.")
        frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
        constants = {key: pd.Series(one.repeat(len(self))) for key, one in self._constants.items()}
        return constants | {str(key): column for key, column in frame.items()}


class StatsFile(Typed):
    """In a file of Stata, SPSS or SAS, empty text is missing and values may have labels."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options, suffix = path, options, path.suffix.lower()
        # Unless the file names its encoding, Latin-1 lets the bytes through for Python to decode.
        undeclared = suffix in (".dta", ".xpt") or (options.encoding and suffix != ".por")
        self._settings = {"encoding": "ISO-8859-1"} if undeclared else {}
        self._frame, self._meta = self._read(path, disable_datetime_conversion=True)
        catalogues = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
        if suffix == ".sas7bdat" and (found := next(filter(Path.exists, catalogues), None)):
            self._meta.value_labels = self._read(found)[1].value_labels
        header = {key: self._text(key, "A column's name") for key in self._frame}
        super().__init__(header, self._frame.index + 1, options)

    def _load(self, keys: list[str]) -> dict[str, pd.Series]:
        columns, forms = {key: self._frame[key] for key in keys}, self._meta.original_variable_types
        for key, column in columns.items():
            is_dated = _DATED.search(forms.get(key) or "")
            if pd.api.types.infer_dtype(column) == "string":
                cells = {c: self._text(c, f"Column '{key}'") or None for c in set(column.dropna())}
                columns[key] = column.map(cells)
            elif is_dated and self._header[key] not in self._options.numeric:
                columns[key] = self._read(self._path, usecols=[key])[0][key]
                if pd.api.types.infer_dtype(columns[key]) == "time":  # It may have lost whole days.
                    columns[key] = pd.to_timedelta(column, "ms" if forms[key][0] == "%" else "s")
        return columns

    def _labels(self, key: str) -> dict[Any, str]:
        labels = self._meta.value_labels.get(self._meta.variable_to_label.get(key), {})
        text = partial(self._text, place=f"A label of column '{key}'")
        return {text(code): text(label) for code, label in labels.items()}

    def _text(self, cell: Any, place: str) -> Any:
        if self._settings and isinstance(cell, str):
            return as_utf8(cell.encode("latin-1"), self._options.encoding, place).decode()
        return cell

    def _read(self, path: Path, **settings: Any) -> Any:
        kind = path.suffix.lower()[1:].replace("zsav", "sav").replace("xpt", "xport")
        read = getattr(require("pyreadstat", "stats-files"), f"read_{kind}")
        remedy = f"numeric to {settings['usecols']}" if "usecols" in settings else "encoding"
        with unreadable(path, f"Mend it, or set {remedy}."):
            return read(str(path), **self._settings, **settings)


def _as_text(column: pd.Series) -> pd.Series:
    return pd.Series(map(as_text, column.tolist()), column.index, dtype=object).mask(column.isna())


def _labelled(name: str, column: pd.Series, labels: dict[Any, str], as_levels: bool) -> pd.Series:
    """Make categories, in the order of their codes. Refuse numbers of which some are codes."""
    seen = sorted(column.dropna().unique().tolist())
    named = [f"{as_text(code)} = {labels[code]}" for code in seen if code in labels]
    if len(named) < len(seen) and not as_levels:
        if not named:
            return column
        raise DataError(
            f"Only some values of column '{name}' have labels: {listing(named)}. Set missing to "
            "those that mean no answer, numeric to the column to keep all as numbers, or text to "
            "it for categories."
        )
    shown, uses = [labels.get(code, as_text(code)) for code in seen], Counter(labels.values())
    shown = [f"{s} ({as_text(c)})" if uses[s] > 1 else s for c, s in zip(seen, shown, strict=True)]
    return pd.Series(pd.Categorical.from_codes(pd.Index(seen).get_indexer(column), shown))
