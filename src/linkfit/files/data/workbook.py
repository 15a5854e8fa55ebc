"""Excel and OpenDocument workbooks."""

import io
from typing import Any

from linkfit.errors import DataError, listing, nearest
from linkfit.files.data.cells import Cell, Row, is_value, tidy
from linkfit.files.data.layout import as_frame, body, find_header, is_blank
from linkfit.files.data.options import Options
from linkfit.files.data.table import Sheet


def open_workbook(raw: bytes, options: Options) -> Sheet:
    """The table on the chosen sheet, or on the only sheet that holds data."""
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw))
        if options.sheet is not None:
            names = [_named(options.sheet, book.sheet_names)]
        else:
            wanted = (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible)
            names = [
                each.name for each in book.sheets_metadata if (each.typ, each.visible) == wanted
            ]
        merges = b"opendocument" not in raw[:200]  # calamine knows only Excel's
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in names}
        name = _holding_data(sheets)
        rows = _rows(sheets[name])
    except calamine.CalamineError as error:
        raise DataError(
            f"The workbook cannot be read ({error}). Save its table alone, with no password."
        ) from None
    if merges:
        _fill_down(rows, sheets[name].merged_cell_ranges)
    layout = find_header(rows, options)
    notes = [f"sheet '{name}'"] * (len(book.sheet_names) > 1) + layout.notes()
    frame = as_frame(body(rows, layout, options, notes), len(layout.header))
    return Sheet(layout.header, frame, options, notes)


def _named(sheet: str | int, names: list[str]) -> str:
    known = {str(number): name for number, name in enumerate(names, 1)}
    known |= {name: name for name in names if isinstance(sheet, str) or name not in known}
    if str(sheet) not in known:
        raise DataError(
            f"The workbook has no sheet '{sheet}'.{nearest(sheet, names)} "
            f"Set sheet to one of {listing(names, 20)}, or to its position, from 1."
        )
    return known[str(sheet)]


def _holding_data(sheets: dict[str, Any]) -> str:
    """Covers, notes and codebooks are told from data by how few numbers they hold."""
    numbers = {
        name: sum(is_value(tidy(cell)) for row in _rows(sheet, 200) for cell in row)
        for name, sheet in sheets.items()
        if sheet.height
    }
    if not numbers:
        raise DataError("The sheet is empty. Set sheet to the one with the data.")
    tables = [name for name, count in numbers.items() if 10 * count >= max(numbers.values())]
    if len(tables) > 1:
        raise DataError(f"Several sheets hold data: {listing(tables, 20)}. Set sheet to one.")
    return tables[0]


def _rows(sheet: Any, most: int | None = None) -> list[Row]:
    rows = sheet.to_python(skip_empty_area=most is not None, nrows=most)
    return [[cell if type(cell) in (float, str) else _plain(cell) for cell in row] for row in rows]


def _fill_down(rows: list[Row], merged: list[Any]) -> None:
    """A cell merged over several rows, such as a group's name, belongs to each of them."""
    places = [
        (top, below, at)
        for (top, at), (bottom, _) in merged
        for below in range(top + 1, min(bottom + 1, len(rows)))
        if at < len(rows[top]) and not is_blank(rows[below])
    ]
    for top, below, at in places:
        rows[below][at] = rows[top][at]


def _plain(cell: object) -> Cell:
    if isinstance(cell, bool):
        return str(cell).upper()
    return float(cell) if isinstance(cell, int) else str(cell)
