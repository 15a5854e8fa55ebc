"""Read the table on a sheet of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from linkfit.errors import DataError, listing, require_choice
from linkfit.io.data.cells import MERGED, NOT_CALCULATED, Row, as_text, filled, tidy
from linkfit.io.data.file import Sheet, unreadable
from linkfit.io.data.layout import Layout
from linkfit.io.data.numerals import is_number, with_file_marks
from linkfit.io.data.options import ReadOptions

ZIP = b"PK\x03\x04"
_SPARE_ROWS = 10  # A sheet of notes may have so many rows, besides one for each column of data.
# A formula whose stored value is empty text has the type "str".
_FORMULA = r'<c( r="\w+")?(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>{}</v>)?</c>'
# In an OpenDocument, a cell may be covered by a merged one, lack its result, or span several rows.
_OPEN_GAP = (
    r"<table:(?:covered-table-cell|table-cell(?![^>]*value-type)(?=[^>]*formula=))([^>]*)/>"
    r'|<table:table-cell[^>]*rows-spanned="(?!1")[^>]*(?<!/)>.*?</table:table-cell>'
)


class Workbook(Sheet):
    """The table is on the chosen sheet, or on the only sheet that holds data."""

    def __init__(self, raw: bytes, path: Path, options: ReadOptions) -> None:
        excel = b"opendocument" not in raw[:200]
        with unreadable(path, "Remove any password."):
            book = CalamineWorkbook.from_filelike(_with_gaps_marked(raw))
            names = _sheet_names(book, options.sheet)
            sheet = _holding_data(
                [book.get_sheet_by_name(n, load_merged_cells=excel) for n in names]
            )
        cells = np.array(_rows(sheet), dtype=object)
        rows = (
            np.flatnonzero([any(c != MERGED and tidy(c) != "" for c in row) for row in cells]) + 1
        )
        for (top, left), (bottom, right) in sheet.merged_cell_ranges if excel else ():
            # A cell merged over rows, as a group's name is, belongs to each. Over columns, to none.
            if first := filled(cells[top : top + 1, left : left + 1].flat):
                cells[top : bottom + 1, left : right + 1] = MERGED
                cells[top : bottom + 1, left] = first[0]
        layout = Layout(rows, lambda n: ["" if c == MERGED else c for c in cells[n - 1]], options)
        layout.notes[:0] = [f"sheet '{sheet.name}'"] * (len(book.sheet_names) > 1)
        self._cells = pd.DataFrame(cells[layout.body - 1], layout.body, dtype=object)
        options = with_file_marks(options, set(filled(chain(*layout.sample))), None)
        super().__init__(layout, self._cells.infer_objects(), options)

    def _written(self, keys: list[int]) -> pd.DataFrame:
        return self._cells[keys].map(as_text)


def _with_gaps_marked(raw: bytes) -> io.BytesIO:
    """Write words into the cells whose values are not in the file, which calamine leaves empty."""
    if not raw.startswith(ZIP):
        return io.BytesIO(raw)
    source = zipfile.ZipFile(io.BytesIO(raw))
    parts = {name: source.read(name) for name in source.namelist()}
    asks_to_calculate = b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")
    inline = rf'<c\1 t="inlineStr"><is><t>{NOT_CALCULATED}</t></is></c>'
    string = rf'<table:table-cell\1 office:value-type="string" office:string-value="{MERGED}"/>'
    with zipfile.ZipFile(marked := io.BytesIO(), "w") as target:
        for name, part in parts.items():
            if name == "content.xml":
                part = re.sub(_OPEN_GAP.encode(), string.encode(), part)
            elif name.startswith("xl/worksheets") and b"<f" in part:
                # XlsxWriter stores 0 for every formula, and asks for them to be calculated.
                zeros = asks_to_calculate and not re.search(b"</f><v>(?!0?<)", part)
                part = re.sub(_FORMULA.format("0?" * zeros).encode(), inline.encode(), part)
            target.writestr(name, part)
    return io.BytesIO(marked.getvalue())


def _sheet_names(book: Any, sheet: str | int | None) -> list[str]:
    """Name the sheet that has this name or position, or else all the visible ones."""
    if sheet is None:
        shown = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
        return [each.name for each in book.sheets_metadata if (each.typ, each.visible) == shown]
    known = {name: name for name in book.sheet_names}
    places = {str(number): name for number, name in enumerate(known, 1)}
    known |= {k: name for k, name in places.items() if k not in known or not isinstance(sheet, str)}
    require_choice("sheet", str(sheet), known)
    return [known[str(sheet)]]


def _holding_data(sheets: list[Any]) -> Any:
    """Choose the largest sheet, if the others are notes."""
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width, default=None)
    if largest is None or not largest.height:
        raise DataError("The sheet is empty. Set sheet to the one with the data.")
    tables = [own.name for own in sheets if own is largest or not _is_notes(own, largest)]
    if len(tables) > 1:
        raise DataError(f"Several sheets hold data: {listing(tables, 20)}. Set sheet to one.")
    return largest


def _is_notes(sheet: Any, data: Any) -> bool:
    """Notes are short, with one row of numbers at most and no row under the data's own names."""
    if sheet.height > data.width + _SPARE_ROWS:
        return False
    rows, tops = ([set(filled(row)) for row in each] for each in (_rows(sheet), _rows(data, 20)))
    continues = any(2 * len(row & top) > data.width for row in rows[:-1] for top in tops)
    return not continues and sum(any(map(is_number, row)) for row in rows) < 2


def _rows(sheet: Any, count: int | None = None) -> list[Row]:
    """Return a sheet's cells as floats and text, in which dates and durations lose nothing."""
    plain: dict[type, Any] = {float: float, int: float, bool: lambda cell: str(cell).upper()}
    rows = sheet.to_python(skip_empty_area=False, nrows=count)
    return [[plain.get(type(cell), str)(cell) for cell in row] for row in rows]
