"""The rows of a CSV or its relatives are found and checked here, and pandas converts the cells."""

import csv
import io
import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import DataError
from linkfit.io.data.cells import Row, as_utf8, filled, markers
from linkfit.io.data.file import Sheet
from linkfit.io.data.layout import Layout
from linkfit.io.data.numerals import is_number, with_file_marks
from linkfit.io.data.options import ReadOptions
from linkfit.io.data.write import added_places, unescaped

# Plain numbers have no zeros in front, and no more digits than a float is written with.
_PLAIN = re.compile(r"[-+]?(?!0\d)(?=[.,]?\d)(?:0?[.,]0*)?[\d.,]{0,18}(?:[eE][-+]?\d+)?")
_LARGE = 1e15  # Floats hold any 15 digits, but may merge larger numbers that differ.
_CONVERTIBLE = re.compile(r"(?i)[-+]?(?:[\d.,]+(?:e[-+]?\d*)?|true|false|nan|inf\w*)")
_QUOTE, _LINE_END = b'"\n'
# With low_memory off, all the rows count towards a column's type.
_PARSING: Any = {"low_memory": False, "keep_default_na": False, "index_col": False}
if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # Its floats were off by a little.
    _PARSING["float_precision"] = "round_trip"


class Delimited(Sheet):
    """pandas converts the columns that begin with plain numbers, and the rest are taken as text."""

    def __init__(self, raw: bytes, options: ReadOptions) -> None:
        text = self._text = _Text(as_utf8(raw, options.encoding), options.sep)
        layout = self._layout = Layout(text.filled_rows(), text.row, options)
        layout.header = _fitted_header(text, layout, options)
        # R quotes all its text, so beside a quoted code a bare NA is no code.
        quoted_codes = any(re.search(rb'"[A-Z]{2}"', text.line(n)) for n in layout.body[:200])
        if quoted_codes and b'"NA"' not in text.data:
            options = options._replace(missing=options.missing | ({"NA"} - options.keep))
        places, absent = range(len(layout.header)), markers(options, among_numbers=True)
        first = [{*filled(r[k] for r in layout.sample if k < len(r))} - absent for k in places]
        # The predictions that linkfit adds to a file have decimal points, whatever the file has.
        added = added_places(layout.header) if text.sep == "," else range(0)
        self._escaped = bool(added) and b"'" in text.data
        own = {cell for k in places if k not in added for cell in first[k]}
        options = with_file_marks(options, own, text.sep)
        mark = options.decimal or options.usual_decimal or "." * (options.doubtful_marks == ",")
        plain = {k: absent for k in places if first[k] and all(map(_PLAIN.fullmatch, first[k]))}
        # Asking for text is slow, so it is kept for what pandas might convert: 007, 1.234 or True.
        words = {k for k in places if not all(map(_CONVERTIBLE.fullmatch, first[k]))}
        kinds: Any = {k: object for k in places if k not in words and k not in plain}
        kinds |= {k: "category" for k in words if len(first[k]) < 0.8 * len(layout.sample)}
        body = self._parsed(places, kinds, na_values=plain, decimal=mark.strip(text.sep) or ".")
        settled = mark not in ("", text.sep) or b"." not in text.data
        if unsure := [k for k in plain if not _are_sure(body[k], first[k], settled or k in added)]:
            body[unsure] = self._written(unsure)
        layout.header = list(map(unescaped, layout.header)) if self._escaped else layout.header
        super().__init__(layout, body, options)

    def _written(self, keys: list[int]) -> pd.DataFrame:
        return self._parsed(keys, dict.fromkeys(keys, object))

    def _parsed(self, keys: Any, kinds: dict[int, Any], **settings: Any) -> pd.DataFrame:
        frame = self._text.parse(self._layout, usecols=keys, dtype=kinds, **settings)
        if self._escaped:
            text = [key for key in keys if key not in settings.get("na_values", ())]
            frame[text] = frame[text].map(unescaped)
        return frame


def _are_sure(column: pd.Series, first: set[str], mark_is_settled: bool) -> bool:
    """Tell whether pandas' numbers stand: none came from a word, 007, 1.234 or too many digits."""
    if column.dtype.kind not in ("if" if mark_is_settled else "i"):
        return False
    least, width = column.min(), min(map(len, first)) * all(map(str.isdigit, first))
    return max(-least, column.max()) < _LARGE and not (width > 1 and 0 <= least < 10 ** (width - 1))


def _fitted_header(text: "_Text", layout: Layout, options: ReadOptions) -> list[str]:
    """Fit the header to the rows. Refuse one with more or fewer cells, as these may be shifted."""
    header, rows, widths = layout.header, layout.sample, text.widths[layout.body]
    named = header[:-1] if options.header is None and not header[-1].strip() else header
    one_more = bool(rows) and all(len(row) == len(named) + 1 and row[-1] for row in rows)
    may_be_names = one_more and len({row[0] for row in rows}) == len(rows)
    # R's write.table quotes its row names. Other extra cells may as well be the last ones.
    quoted = all(text.line(n).startswith(b'"') for n in layout.body[: len(rows)])
    header = named if may_be_names else header
    if options.row_names or (may_be_names and quoted):
        header = ["", *header]
    usual = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(header)
    if not filled([*header[usual:], *(cell for row in rows for cell in row[len(header) :])]):
        header = [*header, *[""] * usual][:usual]  # Only the header or the rows end in separators.
    for n in layout.body[widths > len(header) if options.fill else widths != len(header)]:
        if not options.fill or filled(text.row(n)[len(header) :]):
            raise DataError(
                f"Row {n} has {text.widths[n]} cells, but the header has {len(header)}. Put quotes "
                "around cells that hold the separator; or set fill if rows differ only in empty "
                f"last cells, {'row_names if they start with a name, ' * may_be_names}skip to {n} "
                "to leave the row out, or sep or header if those were mistaken."
            )
    return header


def _guess_sep(data: bytes) -> str:
    """Find the separator that splits the most rows into the same number of cells."""
    lines = data.decode(errors="replace").split("\n", 200)[:200]
    lines = [line[:100_000] for line in lines if line.strip() and not line.startswith("#")]
    # A tab counts as a space if it would leave two numbers in one cell, as in "3 9".
    cells = [cell.strip() for line in lines[-1:] for cell in line.split("\t") if cell.strip()]
    joined = any(all(map(is_number, cell.split())) and not is_number(cell) for cell in cells)
    if joined and len({len(line.split()) for line in lines}) == 1 and "\t" in lines[-1]:
        return " "
    scores: dict[str, float] = {}
    for sep in "\t;|, ":  # Ties go to the first, as commas and spaces also occur inside cells.
        source = [" ".join(line.split()) for line in lines] if sep == " " else lines
        rows = [next(csv.reader([line], delimiter=sep, skipinitialspace=True)) for line in source]
        for width, count in Counter(map(len, rows)).most_common(1):
            # Without numbers, spaces are more likely those of names in a single column.
            if width > 1 and (sep != " " or (not scores and any(map(is_number, rows[-1])))):
                scores[sep] = count / len(rows)
    return next((sep for sep, score in scores.items() if score >= 0.8 * max(scores.values())), ",")


class _Text:
    """A text is split into rows, of which row n has `widths[n]` cells and stops at `ends[n]`."""

    def __init__(self, data: bytes, sep: str | None) -> None:
        if b"\r" in data and re.search(b"\r(?!\n)", data):
            data = re.sub(b"\r\r?\n|\r", b"\n", data)
        if not data.endswith(b"\n"):
            data = data.removesuffix(b"\x1a") + b"\n"  # DOS ended its files with that byte.
        if hint := re.match(rb'(?i)"?sep=([^"\r\n])"?[^\w\n]*(?=\n)', data):
            data = data[hint.end() :]  # Its line stays, empty, so that rows keep their numbers.
        sep = sep or (hint[1].decode() if hint else _guess_sep(data[:1_000_000]))
        if sep == " " or not sep.isascii():  # The parsers need a single byte between cells.
            old, sep = ("\t", " ") if sep == " " else (sep, "\x1f")
            parts = data.split(b'"')
            between = b"\0".join(parts[::2]).replace(old.encode(), sep.encode()).replace(b"\r", b"")
            if sep == " " and b"  " in between:
                between = re.sub(b"  +", b" ", between)
            between = between.replace(b" \n", b"\n").replace(b"\n ", b"\n")
            parts[::2] = between.lstrip(b" ").split(b"\0")
            data = b'"'.join(parts)
        self.data, self.sep, self.codes = data, sep, np.frombuffer(data, np.uint8)
        # Spaces belong to a cell, unless they stand between a separator and a quote.
        spaced = sep == " " or f'{sep} "'.encode() in data[:100_000]
        self.dialect: Any = {"delimiter": sep, "skipinitialspace": spaced}
        lines, widths = self._count() or self._split(strict=False)
        self.ends = np.append(0, np.flatnonzero(self.codes == _LINE_END)[lines] + 1)
        self.widths = np.append(0, widths)

    def _count(self) -> tuple[Any, Any] | None:
        """Find each row's last line and width by counting, unless a quote stands inside a cell."""
        marks, lines = f'{self.sep}"\n'.encode(), np.s_[:]
        outline = np.frombuffer(self.data.translate(None, bytes({*range(256)} - {*marks})), "u1")
        if b'"' in self.data:
            quotes = np.flatnonzero(self.codes == _QUOTE)
            beside = self.codes[np.append(quotes[::2] - 1, quotes[1::2] + 1)]
            if len(quotes) % 2 or beside.tobytes().translate(None, marks + b"\r"):
                return None
            outside = ~(np.logical_xor.accumulate(outline == _QUOTE) | (outline == _QUOTE))
            lines, outline = outside[outline == _LINE_END], outline[outside]
        return lines, np.diff(np.flatnonzero(outline == _LINE_END), prepend=-1)

    def _split(self, strict: bool) -> Any:
        """Find the same with the csv module. Where a cell spans lines, its quotes must be right."""
        lines, rows = map(bytes.decode, io.BytesIO(self.data + b"\n")), list[tuple[int, int]]()
        reader = csv.reader(lines, strict=strict, **self.dialect)
        try:
            rows.extend((reader.line_num - 1, len(row)) for row in reader)
        except csv.Error as error:
            raise DataError(f"Row {len(rows) + 1} has a stray quotation mark ({error}).") from None
        spans_lines = len(rows) < reader.line_num
        return self._split(strict=True) if spans_lines and not strict else np.array(rows[:-1]).T

    def line(self, n: int) -> bytes:
        return self.data[self.ends[n - 1] : self.ends[n]]

    def row(self, n: int) -> Row:
        try:
            return next(csv.reader([self.line(n).decode()], **self.dialect))
        except csv.Error as error:
            raise DataError(f"Row {n} cannot be split into cells: {error}.") from None

    def filled_rows(self) -> Any:
        """Return the numbers of the rows that hold more than spaces, separators and quotes."""
        blank, starts = f'{self.sep}" \t\r\n\xa0\u3000', self.ends[:-1]
        first, second = (self.codes.take(starts + k, mode="clip") for k in (0, 1))
        like = np.isin(np.arange(256), list(blank.encode()))
        is_blank = (first == _LINE_END) | (like[first] & like[second])
        for k in np.flatnonzero(is_blank).tolist():
            is_blank[k] = not self.line(k + 1).decode().strip(blank)
        return np.flatnonzero(~is_blank) + 1

    def parse(self, layout: Layout, **settings: Any) -> pd.DataFrame:
        """Give pandas only the rows of data, since its own skipping can lose count."""
        rows, width, stream = layout.body, len(layout.header), io.BytesIO(self.data)
        if len(rows) and rows[-1] - rows[0] < len(rows) and self.widths[rows[0]] == width:
            stream.seek(self.ends[rows[0] - 1])  # Copying the usual file would take a tenth longer.
        else:
            runs = filter(len, np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1))
            pieces = (self.data[self.ends[run[0] - 1] : self.ends[run[-1]]] for run in runs)
            stream = io.BytesIO(b"".join([self.sep.join("x" * width).encode(), b"\n", *pieces]))
            settings["header"] = 0
        settings |= _PARSING | self.dialect | {"names": range(width), "nrows": len(rows)}
        return pd.read_csv(stream, skip_blank_lines=False, **settings).set_axis(rows)
