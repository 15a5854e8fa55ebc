"""A data frame is read from a file or a folder."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import pandas as pd

from linkfit.errors import DataError, warn
from linkfit.io.data.folder import Folder, is_many
from linkfit.io.data.options import Names, options_of
from linkfit.io.data.read import open_file

Missing = Names | float | Iterable[float]


def read(
    path: str | os.PathLike[str],
    *,
    columns: Names | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    thousands: Literal[",", ".", " ", "'"] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    footer: int | None = None,
    skip: int | Iterable[int] = (),
    fill: bool = False,
    row_names: bool = False,
    missing: Missing | Mapping[str, Missing] = (),
    keep: Names = (),
    text: Names = (),
    numeric: Names = (),
    dayfirst: bool | None = None,
    century: int | None = None,
) -> pd.DataFrame:
    r"""Read a CSV/TSV, Excel, Parquet, Stata, SPSS or SAS file, or a folder, as a pandas frame.

    The layout and the columns' types come from the file. Where it can be read two ways, a
    `DataError` names the cells and the keyword that settles it. Rows are numbered from 1.

    Parameters
    ----------
    path : str or path
        The file, or a folder or pattern of Parquet or CSV files.
    columns : str or list of str, optional
        The only columns to convert, check and return.
    sep : str, optional
        What separates the cells: one character, "tab" or "space".
    decimal : {".", ","}, optional
        The decimal mark.
    thousands : {",", ".", " ", "'"}, optional
        The mark between thousands. A comma or a point implies the other as `decimal`.
    encoding : str, optional
        Python's name for the text's encoding, if it is not UTF-8.
    sheet : str or int, optional
        A workbook's sheet, by name or position.
    header : int, optional
        The row of column names, or False if there is none.
    footer : int, optional
        How many last rows to leave out. Zero keeps all, even rows that look like totals.
    skip : int or list of int
        Other rows to leave out.
    fill : bool
        Whether short rows lack their last cells.
    row_names : bool
        Whether each row starts with a name, for which the header has no cell.
    missing : str, number, list or dict
        The cells that mean no value, besides the usual markers; or a dict of them by column.
    keep : str or list of str
        The usual markers that are real values here, such as "NA".
    text, numeric : str or list of str
        The columns to read as text, or as numbers.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February.
    century : int, optional
        The first of the hundred years in which two-digit years lie, such as 1950.

    Returns
    -------
    DataFrame
        The data.

    Examples
    --------
    >>> import linkfit as lf
    >>> import pathlib
    >>> _ = pathlib.Path("claims.csv").write_text("policy;cost\n007;1.200,50\n008;pending")
    >>> lf.read("claims.csv", missing="pending")
      policy    cost
    0    007  1200.5
    1    008     NaN
    """
    keywords = {key: value for key, value in locals().items() if key not in ("path", "columns")}
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"read needs the path of a file, not a {type(path).__name__}.")
    path, options = Path(path), options_of(**keywords)
    source = Folder(path, options) if is_many(path) else open_file(path, options)
    frame = source.frame(columns)
    for message in source.warnings:
        warn(message)
    return frame
