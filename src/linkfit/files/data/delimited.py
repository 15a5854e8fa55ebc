"""CSV and its relatives. pandas' C reader takes a long, regular file; the csv module any other."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import DataError
from linkfit.files.data.cells import Row, markers
from linkfit.files.data.columns import are_codes
from linkfit.files.data.layout import (
    Layout,
    as_frame,
    body,
    find_header,
    footer_length,
    head_length,
    is_blank,
)
from linkfit.files.data.numerals import Marks, is_number, marks_shown, numeral
from linkfit.files.data.options import Options
from linkfit.files.data.table import Sheet, file_marks

_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "cp932", "gb18030"]
_MOST_CHAOS = 0.2  # charset_normalizer's own limit for what is text
_HINT = re.compile(rb'"?sep=([^"\r\n])"?[^\w\n]*\n', re.I)
# Before 3.1, pandas' default float parser is off in the last digits.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT_FLOATS = {"float_precision": "round_trip"} if _OLD_PANDAS else {}


def open_delimited(raw: bytes, options: Options) -> Sheet:
    """The table in a text file's bytes."""
    notes: list[str] = []
    data = _as_utf8(raw, options.encoding, notes).replace(b"\0", b"")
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
    if following and (sheet := _regular(text, head, layout, options, notes)) is not None:
        return sheet
    rows = [*head, *following, *reader]
    text.check_quotes(len(rows))
    kept = body(rows, layout, options, notes)
    _check_widths(kept, layout.header, options.fill)
    return Sheet(layout.header, as_frame(kept, len(layout.header)), options, notes, text.sep)


class _Text:
    """UTF-8 bytes, and the two parsers set up to split them alike."""

    def __init__(self, data: bytes, sep: str) -> None:
        self.data, self.sep = data, sep
        # Spaces belong to a cell, unless they stand between a separator and a quote.
        self.spaced = sep == " " or f'{sep} "'.encode() in data[:100_000]

    def rows(self, strict: bool = False) -> Iterator[Row]:
        lines = io.TextIOWrapper(io.BytesIO(self.data), "utf-8", "replace", newline="")
        reader = csv.reader(lines, delimiter=self.sep, skipinitialspace=self.spaced, strict=strict)
        done = 0
        try:
            for row in reader:
                done += 1
                yield row
        except csv.Error as error:
            raise DataError(
                f"Row {done + 1} cannot be split into cells ({error}). Look there for a quotation "
                "mark that is never closed. Cells hold at most 131,072 characters."
            ) from None

    def check_quotes(self, n_rows: int) -> None:
        """Where a cell spans lines, make sure that a stray quote has not swallowed rows."""
        if b'"' in self.data and n_rows < self.data.count(b"\n") + (self.data[-1:] != b"\n"):
            for _ in self.rows(strict=True):
                pass

    def parsed(self, layout: Layout, **settings: Any) -> pd.DataFrame:
        frame = pd.read_csv(
            io.BytesIO(self.data),
            sep=self.sep,
            skipinitialspace=self.spaced,
            names=range(len(layout.header)),
            skiprows=layout.row,
            skip_blank_lines=False,
            keep_default_na=False,
            low_memory=False,  # each column's type comes from all its rows
            **settings,
        )
        return frame.set_axis(pd.RangeIndex(len(frame)) + layout.row + 1)

    def written(self, layout: Layout, places: list[int]) -> pd.DataFrame:
        return self.parsed(layout, usecols=places, dtype=object, na_filter=False)


def _as_utf8(raw: bytes, encoding: str | None, notes: list[str]) -> bytes:
    if encoding is not None:
        try:
            return raw.decode(encoding).encode()
        except (LookupError, UnicodeError) as error:
            raise DataError(f"The file cannot be read with this encoding: {error}.") from None
    from charset_normalizer import from_bytes

    # Bytes are not valid UTF-8 by chance, so that reading is kept however odd its letters look.
    matches = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=float("inf"))
    if any(match.encoding in ("ascii", "utf_8") for match in matches):
        return raw
    if (match := matches.best()) is None or (match.chaos > _MOST_CHAOS and not match.bom):
        raise DataError(
            "The file is not text in UTF-8, UTF-16, cp1252, Shift-JIS or GB18030, nor of another "
            "known format. If it is text, set encoding to its encoding."
        )
    notes.append(f"encoding {match.encoding}")
    return str(match).encode()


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


def _regular(
    text: _Text, head: list[Row], layout: Layout, options: Options, notes: list[str]
) -> Sheet | None:
    """The table by pandas' C reader; None if rows are blank, ragged or followed by a footer."""
    width = len(layout.header)
    rows = dict(enumerate(head[layout.row :][: head_length(width)], layout.row + 1))
    if not rows or options.skip or options.footer or not text.sep.isascii():
        return None
    if any(len(row) != width or is_blank(row) for row in rows.values()):
        return None
    marks = file_marks(list(rows.values()), text.sep)
    mark = options.decimal or marks.shared
    if mark == text.sep:
        return None
    absent = markers(options, among_numbers=True)
    samples = [
        [c.strip() for c in column if c.strip() not in absent]
        for column in zip(*rows.values(), strict=True)
    ]
    plain = [at for at, sample in enumerate(samples) if _is_plain(sample, mark, marks)]
    # Forcing text is slow, so it is kept for what pandas might convert: 007, 1.234, True.
    dressed = {at for at, sample in enumerate(samples) if all(map(_convertible, sample))} - set(
        plain
    )
    if text.data.endswith((b"\n\n", b"\n\r\n")):
        text = _Text(text.data.rstrip(b"\r\n"), text.sep)
    try:
        frame = text.parsed(
            layout,
            dtype=dict.fromkeys(dressed, str),
            na_values=dict.fromkeys(plain, sorted(absent)),
            decimal=mark or ".",
            **_EXACT_FLOATS,
        )
    except (pd.errors.ParserError, OverflowError):
        return None
    text.check_quotes(layout.row + len(frame))
    if doubtful := [at for at in plain if _needs_text(frame[at], samples[at])]:
        frame[doubtful] = text.written(layout, doubtful)
    last = ["" if pd.isna(cell) else str(cell) for cell in frame.iloc[-1]]
    if footer_length(rows | {max(rows) + 1: last}) or _has_gaps(text, frame, head[: layout.row]):
        return None
    return Sheet(
        layout.header, frame, options, notes, text.sep, marks, partial(text.written, layout)
    )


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
    padded = shortest > 1 and 0 <= column.min() < 10.0 ** (shortest - 1)
    marked = column.dtype.kind == "f" and (column > np.floor(column)).any()
    return bool(padded or marked)


def _has_gaps(text: _Text, frame: pd.DataFrame, above: list[Row]) -> bool:
    """Whether some row is blank or short. pandas pads both, which leaves the last cell empty."""
    last = frame.iloc[:, -1]
    if not last.hasnans and (
        last.dtype.kind in "if" or not any(is_blank([c]) for c in last.unique().tolist())
    ):
        return False
    sep = text.sep.encode()
    start = sum(max(len(row) - 1, 0) + "".join(row).count(text.sep) for row in above)
    quoted = sum(
        "".join(column.dropna().tolist()).count(text.sep)
        for _, column in frame.items()
        if b'"' in text.data and column.dtype.kind not in "if"
    )
    if text.data.count(sep) != start + quoted + len(frame) * (frame.shape[1] - 1):
        return True
    blank = re.compile(rb'\n(?!\Z)[ \t"%b]*\r?$' % re.escape(sep), re.M)
    return len(blank.findall(text.data)) > sum(map(is_blank, above[1:]))
