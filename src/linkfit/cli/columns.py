"""Without a formula, `linkfit fit` lists a file's columns, so that one can be written."""

from collections.abc import Iterator

import pandas as pd

from linkfit.cli.console import in_flags, tell
from linkfit.errors import DataError
from linkfit.io.data.file import DataFile
from linkfit.present.digits import printable, width

_MOST_LEVELS = 4
_LONGEST_LEVEL = 20


def describe_columns(source: DataFile) -> str:
    rows = [("column", "type", "missing", "values"), *_rows(source)]
    rows = [tuple(map(printable, row)) for row in rows]  # type: ignore[misc]
    room = [max(width(row[k]) for row in rows) for k in range(3)]
    return "\n".join(
        f"{name}{' ' * (room[0] - width(name))}  {kind:{room[1]}}  {missing:>{room[2]}}  {values}"
        for name, kind, missing, values in rows
    )


def _rows(source: DataFile) -> Iterator[tuple[str, str, str, str]]:
    try:
        whole = source.frame()
    except DataError:  # One doubtful column must not hide the others.
        whole = None
    for name in source.names:
        try:
            column = (source.frame([name]) if whole is None else whole)[name]
        except DataError as error:
            tell(f"warning: {in_flags(str(error))}")
            yield name, "unclear", "", "see the warning"
        else:
            kind, values = _contents(column.dropna())
            yield name, kind, f"{column.isna().sum():,}", values


def _contents(known: pd.Series) -> tuple[str, str]:
    if known.empty:
        return "empty", ""
    if known.dtype.kind == "M":
        return "date", f"{known.min():%Y-%m-%d} to {known.max():%Y-%m-%d}"
    if known.dtype.kind in "iuf":
        if len(values := known.unique()) <= _MOST_LEVELS:
            return "number", ", ".join(f"{value:.6g}" for value in sorted(values))
        return "number", f"{known.min():.6g} to {known.max():.6g}, {len(values):,} distinct"
    levels = known.astype(str).value_counts().index
    shown = [
        f"{x[: _LONGEST_LEVEL - 3]}..." if len(x) > _LONGEST_LEVEL else x
        for x in levels[:_MOST_LEVELS]
    ]
    more = f" and {len(levels) - _MOST_LEVELS:,} more" * (len(levels) > _MOST_LEVELS)
    return "factor", ", ".join(shown) + more
