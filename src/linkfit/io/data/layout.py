"""Find the table among a sheet's rows: its header, its body and what surrounds them."""

import re
from collections.abc import Callable

import numpy as np

from linkfit.arrays import Ints
from linkfit.errors import DataError
from linkfit.io.data.cells import Row, as_text, filled, is_value, markers, tidy
from linkfit.io.data.options import ReadOptions

_PROSE = re.compile(r"[#*†©(`]|.*: |(?:\S+ ){3}")
_SEARCHED = 200  # The header is looked for in so many first rows, and notes in so many last ones.
_SAMPLED_CELLS = 10_000  # So many first cells are enough to show a file's habits.


class Layout:
    """A table has a `header` and a `body` of row numbers, whose first rows are its `sample`."""

    def __init__(self, numbers: Ints, row: Callable[[int], Row], options: ReadOptions) -> None:
        """Lay out a sheet, given the numbers of its filled rows and a way to get each."""
        numbers = numbers[~np.isin(numbers, list(options.skip - {options.header}))]
        top = [list(map(tidy, row(n))) for n in numbers[:_SEARCHED]]
        if not any(map(filled, top)):
            raise DataError("The file holds no table: it is empty, or its first rows are.")
        width = max(map(len, top))
        enough = min(max(_SAMPLED_CELLS // width, 40), 1000)
        if (first := options.header) is None:
            first = _guess_header(top[:enough], width, numbers, options)
        if first and first not in numbers:
            raise DataError(f"Row {first} is empty. Set header to the row of names.")
        self.header = [*map(as_text, row(first))] if first else [f"V{k + 1}" for k in range(width)]
        body, notes = numbers[numbers > first], [f"names from row {first}"] * (first > 1)
        # Dashes above numbers are a rule, or say that the columns have no units.
        dashes = len(body) > 1 and not "".join(map(str, row(body[0]))).strip("-–— ")
        if dashes and any(map(is_value, filled(row(body[1])))):
            body, notes = body[1:], [*notes, f"row {body[0]}, of dashes, left out"]
        count = _count_notes(body, row, options) if options.footer is None else options.footer
        self.body, footer = np.split(body, [max(len(body) - count, 0)])
        left = (f"row {n} ('{''.join(map(str, row(n))):.30}') left out as a footer" for n in footer)
        self.sample, self.notes = list(map(row, self.body[:enough])), [*notes, *left]


def _count_notes(body: Ints, row: Callable[[int], Row], options: ReadOptions) -> int:
    """Count the last rows that hold only a remark. The first must show two signs of being one."""
    count, absent = 0, markers(options, among_numbers=True)
    for back in range(1, min(len(body), _SEARCHED)):
        n, cells, model = body[-back], list(map(tidy, row(body[-back]))), row(body[0])
        label, *others = filled(cells) or [""]
        prose, short = bool(_PROSE.match(str(label))), len(cells) < len(model) and not options.fill
        is_word = not is_value(label) and label not in absent
        if not is_word or len(model) < 2 or (others and not (short and prose)):
            break
        set_apart = n - 1 > body[-back - 1] and n - 1 not in options.skip
        among_values = any(map(is_value, filled(model[cells.index(label) :][:1])))
        if prose + short + set_apart + among_values >= 2 + bool(others):
            count = back
    return count


def _guess_header(rows: list[Row], width: int, numbers: Ints, options: ReadOptions) -> int:
    """Find the first row that is about as full as the others, past titles and comments."""
    start = next((k for k, row in enumerate(rows) if not str(row[0]).startswith("#")), 0)
    absent = markers(options, among_numbers=True)
    # If the first row without "#" is plainly data, the last one with it may hold the names.
    start *= not any(is_value(cell) or cell in absent - {""} for cell in rows[start])
    comment, rows, numbers = rows[:start][-1:], rows[start:], numbers[start:]
    rows = [row + [""] * (width - len(row)) for row in rows]
    size = np.array([len(filled(row)) for row in rows])
    values = np.array([list(map(is_value, row)) for row in rows])
    words = np.array([[cell not in absent for cell in row] for row in rows]) & ~values
    numeric = values.sum(axis=0) >= np.maximum(words.sum(axis=0), 1)
    # A heading has no values, and has words where the other rows have numbers.
    headings = (words & numeric).sum(axis=1) * ~values.any(axis=1)
    typical = np.sort(size)[len(size) // 2]
    unnamed_first = np.array([row[0] == "" for row in rows]) & (size == typical - 1)
    at = np.argmax((size >= max(typical // 2 + 1, min(typical, 2))) | unnamed_first)
    for k in np.flatnonzero(headings):  # A fuller heading may follow, or one after a blank row.
        apart = numbers[k] - 1 > numbers[k - 1] and size[k] == size[at] and rows[k] != rows[at]
        no_data_between = (values[at + 1 : k] == numeric).all(axis=1).sum() <= apart
        if at < k <= at + 12 and (size[k] > size[at] or apart) and no_data_between:
            at = k
    if values[at].any() and not (words[at] & numeric).any() and not _counts_up(rows[at]):
        raise DataError(
            f"Row {numbers[at]} looks like data, not column names. Set header to the row of names "
            "(even if it is this one), or to False if the file has none."
        )
    recurs = any(c == own != "" for r in rows[at + 1 :] for c, own in zip(r, rows[at], strict=True))
    if comment and len(filled(*comment)) >= size[at] and (recurs or not headings[at]):
        raise DataError(
            f"The row of '#' above row {numbers[0]} may be a comment, or hold the column names. "
            "Set header to the row of names."
        )
    if at + 1 < len(rows) and headings[at + 1] > 1:
        raise DataError(
            f"Rows {numbers[at]} and {numbers[at + 1]} both look like headings. Set header to the "
            "second if it has the column names, or skip to it if it has units or labels."
        )
    return int(numbers[at])


def _counts_up(row: Row) -> bool:
    """Tell whether a row's numbers are names: evenly spaced years, or pandas' 0, 1, 2."""
    names = [as_text(cell) for cell in row if is_value(cell)]
    if all(re.fullmatch(r"(?:1[89]|20)\d\d", name) for name in names):
        return len(steps := set(np.diff(list(map(int, names))))) == 1 and steps != {0}
    return len(names) > 2 and names == [str(k) for k in range(len(names))]
