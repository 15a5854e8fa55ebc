"""CSV and its relatives. pandas' C reader converts a long file; the csv module finds odd rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.errors import DataError
from linkfit.files.data.cells import Row, markers
from linkfit.files.data.columns import are_codes
from linkfit.files.data.decoding import as_utf8
from linkfit.files.data.layout import (
    Layout,
    as_frame,
    body,
    find_header,
    footer_length,
    head_length,
    is_blank,
    padded,
)
from linkfit.files.data.numerals import Marks, is_number, marks_shown, numeral
from linkfit.files.data.options import Options
from linkfit.files.data.table import Sheet, file_marks

_HINT = re.compile(rb'"?sep=([^"\r\n])"?[^\w\n]*\n', re.I)
# Before 3.1, pandas' default float parser is off in the last digits.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT_FLOATS = {"float_precision": "round_trip"} if _OLD_PANDAS else {}


def open_delimited(raw: bytes, options: Options) -> Sheet:
    """The table in a text file's bytes."""
    notes: list[str] = []
    data = as_utf8(raw, options.encoding, notes).replace(b"\0", b"")
    if b"\r" in data:
        data = re.sub(rb"\r(?!\n)", b"\n", data.replace(b"\r\r\n", b"\n"))
    data = data.removeprefix("\ufeff".encode()).removesuffix(b"\x1a")  # DOS's end-of-file mark
    if hint := _HINT.match(data):
        data = data[hint.end() - 1 :]  # its line stays, empty, so that rows keep their numbers
    text = _Text(data, options.sep or (hint[1].decode() if hint else _guess_sep(data)))
    reader = text.rows()
    head = list(islice(reader, (options.header or 0) + 30))
    head += islice(reader, head_length(max(map(len, head), default=1)))
    layout = _with_row_names(find_header(head, options), head, text)
    notes += layout.notes()
    following = list(islice(reader, 1))
    found = _regular(text, head, layout, options) if following else None
    if found is None:
        rows = [*head, *following, *reader]
        text.check_quotes(len(rows))
        kept, width = body(rows, layout, options, notes), len(layout.header)
        _check_widths(kept, layout.header, options.fill)
        if following and max(map(len, kept.values()), default=0) == width:
            first = [padded(row, width) for row in islice(kept.values(), head_length(width))]
            found = _converted(text.only(layout, list(kept)), first, options)
        if found is None:
            return Sheet(layout.header, as_frame(kept, width), options, notes, text.sep)
    frame, marks, source = found
    return Sheet(layout.header, frame, options, notes, text.sep, marks, source.written)


class _Text:
    """UTF-8 bytes, and the two parsers set up to split them alike."""

    def __init__(self, data: bytes, sep: str) -> None:
        self.data, self.sep = data, sep
        self.ends = [0]  # the line on which each row that has been split ends
        # Spaces belong to a cell, unless they stand between a separator and a quote.
        self.spaced = sep == " " or f'{sep} "'.encode() in data[:100_000]

    def rows(self, strict: bool = False) -> Iterator[Row]:
        lines = io.TextIOWrapper(io.BytesIO(self.data), "utf-8", "replace", newline="")
        reader = csv.reader(lines, delimiter=self.sep, skipinitialspace=self.spaced, strict=strict)
        ends = self.ends = [0]
        try:
            for row in reader:
                ends.append(reader.line_num)
                yield row
        except csv.Error as error:
            raise DataError(
                f"Row {len(ends)} cannot be split into cells ({error}). Look there for a quotation "
                "mark that is never closed. Cells hold at most 131,072 characters."
            ) from None

    def check_quotes(self, n_rows: int) -> None:
        """Where a cell spans lines, make sure that a stray quote has not swallowed rows."""
        if b'"' in self.data and n_rows < self.data.count(b"\n") + (self.data[-1:] != b"\n"):
            for _ in self.rows(strict=True):
                pass

    def below(self, layout: Layout) -> "_Body":
        """All the rows after the header, but for empty last lines."""
        data = self.data.rstrip(b"\r\n") if self.data.endswith((b"\n\n", b"\n\r\n")) else self.data
        start = sum(map(len, islice(io.BytesIO(data), self.ends[layout.row])))
        return _Body(self, layout, data, start)

    def only(self, layout: Layout, numbers: list[int]) -> "_Body":
        """The rows with these numbers."""
        lines, ends = io.BytesIO(self.data).readlines(), self.ends
        data = b"".join(line for n in numbers for line in lines[ends[n - 1] : ends[n]])
        return _Body(self, layout, data, 0, numbers)


@dataclass(frozen=True)
class _Body:
    """The data rows, cut out here: pandas' own skipping can lose count at a quoted line break."""

    text: _Text
    layout: Layout
    data: bytes
    start: int
    numbers: list[int] | None = None  # of the rows, if some between them are left out

    def parsed(self, **settings: Any) -> pd.DataFrame:
        (stream := io.BytesIO(self.data)).seek(self.start)
        frame = pd.read_csv(
            stream,
            sep=self.text.sep,
            skipinitialspace=self.text.spaced,
            names=range(len(self.layout.header)),
            skip_blank_lines=False,
            keep_default_na=False,
            low_memory=False,  # each column's type comes from all its rows
            **settings,
        )
        return frame.set_axis(self.numbers or pd.RangeIndex(len(frame)) + self.layout.row + 1)

    def written(self, places: list[int]) -> pd.DataFrame:
        return self.parsed(usecols=places, dtype=object, na_filter=False)


def _guess_sep(data: bytes) -> str:
    """The separator that splits the most rows into the same number of cells."""
    lines = data[:1_000_000].decode(errors="replace").split("\n", 200)[:200]
    lines = [line[:100_000] for line in lines if line.strip() and line[0] != "#"]
    scores: dict[str, float] = {}
    for sep in "\t;|, ":  # ties go to the first: commas and spaces also occur inside cells
        try:
            rows = list(
                csv.reader(
                    map(str.strip, lines) if sep == " " else lines,
                    delimiter=sep,
                    skipinitialspace=True,
                )
            )
        except csv.Error:
            continue  # quotes make no sense with this separator
        for width, count in Counter(map(len, rows)).most_common(1):
            # Without numbers, spaces are more likely those of names in a single column.
            if width > 1 and (sep != " " or (not scores and any(map(is_number, rows[-1])))):
                scores[sep] = count / len(rows)
    best = max(scores.values(), default=0)
    return next((sep for sep, score in scores.items() if score >= 0.8 * best), ",")


def _with_row_names(layout: Layout, head: list[Row], text: _Text) -> Layout:
    """R's write.table starts each row with a quoted name, for which the header has no cell."""
    rows = [row for row in head[layout.row :] if row]
    if rows and all(len(row) == len(layout.header) + 1 and row[-1] for row in rows):
        starts = (f'\n"{row[0]}"{text.sep}'.encode() for row in rows[:5])
        if len({row[0] for row in rows}) == len(rows) and all(s in text.data for s in starts):
            return Layout(["", *layout.header], layout.row)
    return layout


def _check_widths(rows: dict[int, Row], header: list[str], fill: bool) -> None:
    """A row with a cell too many or too few may have all its later cells in the wrong columns."""
    named = max((at + 1 for at, name in enumerate(header) if name.strip()), default=len(header))
    for number, row in rows.items():
        if len(row) > len(header) and not is_blank(row[len(header) :]):
            remedy = "Put quotes around cells that contain the separator, or set sep or header"
        elif len(row) < named and not fill:
            remedy = "Set fill if short rows only lack their last cells"
        else:
            continue
        raise DataError(
            f"Row {number} has {len(row)} cells, but the header has {len(header)}. {remedy}; "
            f"or set skip to {number} to leave the row out."
        )


class _Converted(NamedTuple):
    frame: pd.DataFrame
    marks: Marks
    source: _Body


def _regular(text: _Text, head: list[Row], layout: Layout, options: Options) -> _Converted | None:
    """The table in one pass; None if rows are blank, ragged or followed by a footer."""
    width = len(layout.header)
    rows = dict(enumerate(head[layout.row :][: head_length(width)], layout.row + 1))
    if not rows or options.skip or options.footer:
        return None
    if any(len(row) != width or is_blank(row) for row in rows.values()):
        return None
    source = text.below(layout)
    ending = source.data[source.data.rfind(b"\n", 0, -1) :]
    if ending.count(text.sep.encode()) < width - 1:  # a footer, seen before any work is wasted
        return None
    if (found := _converted(source, list(rows.values()), options)) is None:
        return None
    last = ["" if pd.isna(cell) else str(cell) for cell in found.frame.iloc[-1]]
    if footer_length(rows | {max(rows) + 1: last}) or _has_gaps(source, found.frame):
        return None
    empty_last_lines = max(text.data.count(b"\n", len(source.data)) - 1, 0)
    text.check_quotes(layout.row + len(found.frame) + empty_last_lines)
    return found


def _converted(source: _Body, first: list[Row], options: Options) -> _Converted | None:
    """The cells, as numbers in the columns where the `first` rows show that this is safe."""
    sep = source.text.sep
    marks = file_marks(first, sep)
    mark = options.decimal or marks.shared
    if mark == sep or not sep.isascii():
        return None
    absent = markers(options, among_numbers=True)
    samples = [
        [c.strip() for c in column if c.strip() not in absent]
        for column in zip(*first, strict=True)
    ]
    plain = [at for at, sample in enumerate(samples) if _is_plain(sample, mark, marks)]
    # Forcing text is slow, so it is kept for what pandas might convert: 007, 1.234, True.
    dressed = {at for at, sample in enumerate(samples) if all(map(_convertible, sample))} - set(
        plain
    )
    try:
        frame = source.parsed(
            dtype=dict.fromkeys(dressed, str),
            na_values=dict.fromkeys(plain, sorted(absent)),
            decimal=mark or ".",
            **_EXACT_FLOATS,
        )
    except (pd.errors.ParserError, OverflowError):
        return None
    if doubtful := [at for at in plain if _needs_text(frame[at], samples[at])]:
        frame[doubtful] = source.written(doubtful)
    return _Converted(frame, marks, source)


def _convertible(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(?:[\d.,]+(?:e[-+]?\d*)?|true|false|nan|inf\w*)", cell, re.I))


def _is_plain(sample: list[str], mark: str | None, marks: Marks) -> bool:
    """Whether the C reader, if it takes all of such a column as numbers, is right to."""
    digits = re.compile(rf"[-+]?(?:[0-9]*[{mark or '.'}])?[0-9]+(?:[eE][-+]?[0-9]+)?")
    if not sample or are_codes(sample) or not all(map(digits.fullmatch, sample)):
        return False
    settled = mark or marks.point_is_usual or not any("." in cell for cell in sample)
    return bool(settled or marks_shown(map(numeral, sample)))


def _needs_text(column: pd.Series, sample: list[str]) -> bool:
    """Whether later rows may hold what the first did not: words, 007 or 1.234."""
    if column.dtype.kind not in "if":
        return True
    if not all(cell.lstrip("+-").isdigit() for cell in sample):
        return False
    shortest = min(map(len, sample))
    zero_led = shortest > 1 and 0 <= column.min() < 10.0 ** (shortest - 1)
    marked = column.dtype.kind == "f" and (column > np.floor(column)).any()
    return bool(zero_led or marked)


def _has_gaps(source: _Body, frame: pd.DataFrame) -> bool:
    """Whether some row is blank or short. pandas pads both, which leaves the last cell empty."""
    last = frame.iloc[:, -1]
    if not last.hasnans and (
        last.dtype.kind in "if" or not any(is_blank([c]) for c in last.unique().tolist())
    ):
        return False
    sep = source.text.sep
    quoted = sum(
        "".join(column.dropna().tolist()).count(sep)
        for _, column in frame.items()
        if b'"' in source.data and column.dtype.kind not in "if"
    )
    if source.data.count(sep.encode(), source.start) != quoted + len(frame) * (frame.shape[1] - 1):
        return True
    blank = re.compile(rb'\n(?!\Z)[ \t"%b]*\r?$' % re.escape(sep.encode()), re.M)
    return bool(blank.search(source.data, source.start))
