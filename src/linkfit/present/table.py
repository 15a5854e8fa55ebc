"""A table of text, and its layout for a terminal, for HTML and for LaTeX.

Every field holds plain text, which may be a user's. Each renderer escapes it for its own format.
"""

import html
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from linkfit.present.digits import printable, width

# A notebook has no style sheet of ours, so each cell carries its alignment.
LEFT, RIGHT = 'style="text-align:left"', 'style="text-align:right"'
_WHOLE_PART = re.compile(r"-?[\d,]+")
# This matches a cell's figures, and then their stars.
_FIGURES = re.compile(r"((?:edf )?[(\[]?-?(?:\d|inf)(?:[-+\d.,e )\]]|inf)*)(\**)")
# LaTeX does not break a cell's lines, so a note is wrapped at the table's width or at this.
_SHORTEST_NOTE = 44
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"×": r"$\times$"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # After a line's end these would start an argument.
)


class Row(NamedTuple):
    """A row may leave out its last cells. One with no cells is a remark, and spans the table."""

    label: str
    cells: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]  # The labels' own column has no head.
    bodies: Sequence[Sequence[Row]]
    caption: str = ""
    notes: Sequence[str] = ()

    @property
    def rows(self) -> list[Row]:
        return [row for body in self.bodies for row in body]

    def to_text(self, label_width: int, *, ruled: bool = False, decimal: bool = False) -> str:
        """Align the columns on the right or, with `decimal`, on their decimal points.

        A label wider than `label_width` gets a line to itself.
        """
        cells = [tuple(map(printable, self._filled(row))) for row in self.rows if row.cells]
        columns = [
            _aligned(printable(head), [row[k] for row in cells], decimal)
            for k, head in enumerate(self.columns)
        ]
        aligned = map("  ".join, zip(*columns, strict=True))
        indent = label_width + 2
        heads = " " * indent + next(aligned)
        rule = ["-" * width(heads)] if ruled else []
        lines = [printable(self.caption), heads, *rule] if self.caption else [heads, *rule]
        for body in self.bodies:
            for row in body:
                label = printable(row.label)
                if not row.cells:
                    lines.append(label)
                elif width(label) > label_width:
                    lines += [label, " " * indent + next(aligned)]
                else:
                    lines.append(label + " " * (indent - width(label)) + next(aligned))
            lines += rule
        lines += map(printable, self.notes)
        return "\n".join(line.rstrip() for line in lines)

    def to_html(self) -> str:
        spanning = f'<tr><td colspan="{len(self.columns) + 1}" {LEFT}>{{}}</td></tr>'.format

        def line(row: Row) -> str:
            if not row.cells:
                return spanning(f"<em>{escaped(row.label)}</em>")
            cells = "".join(f"<td {RIGHT}>{escaped(cell)}</td>" for cell in self._filled(row))
            return f'<tr><th scope="row" {LEFT}>{escaped(row.label)}</th>{cells}</tr>'

        caption = self.caption and f"<caption {LEFT}>{escaped(self.caption)}</caption>"
        heads = "".join(f'<th scope="col" {RIGHT}>{escaped(head)}</th>' for head in self.columns)
        bodies = "".join("<tbody>" + "\n".join(map(line, b)) + "</tbody>" for b in self.bodies)
        note = (text := " ".join(self.notes)) and f"<tfoot>{spanning(escaped(text))}</tfoot>"
        return f"<table>{caption}<thead><tr><td></td>{heads}</tr></thead>{bodies}{note}</table>"

    def to_latex(self) -> str:
        """Return a `tabular` with the rules of the package booktabs."""

        def remark(text: str, size: str = "") -> str:
            return rf"\multicolumn{{{len(self.columns) + 1}}}{{l}}{{{size}{_latex(text)}}} \\"

        def line(row: Row) -> str:
            if not row.cells:
                return remark(row.label)
            return " & ".join([_latex(row.label), *map(_latex_cell, self._filled(row))]) + r" \\"

        lines = [rf"\begin{{tabular}}{{l{'c' * len(self.columns)}}}"]
        lines += [remark(self.caption)] if self.caption else []
        lines += [r"\toprule", line(Row("", self.columns))]
        for body in self.bodies:
            lines += [r"\midrule", *map(line, body)]
        lines.append(r"\bottomrule")
        cells = [("", *self.columns), *((row.label, *self._filled(row)) for row in self.rows)]
        room = sum(max(map(width, column)) + 2 for column in zip(*cells, strict=True))
        for note in self.notes:
            wrapped = textwrap.wrap(printable(note), max(room, _SHORTEST_NOTE))
            lines += [remark(text, r"\footnotesize ") for text in wrapped]
        return "\n".join([*lines, r"\end{tabular}"])

    def to_frame(self) -> pd.DataFrame:
        labels = [row.label for row in self.rows]
        return pd.DataFrame(list(map(self._filled, self.rows)), labels, list(self.columns))

    def _filled(self, row: Row) -> tuple[str, ...]:
        return (row.cells + ("",) * len(self.columns))[: len(self.columns)]


def escaped(text: str) -> str:
    """Make any text safe to put in HTML."""
    return html.escape(printable(text))


def _latex(text: str) -> str:
    return printable(text).translate(_LATEX_ESCAPES)


def _latex_cell(cell: str) -> str:
    """Give numbers true minus signs and raised stars."""
    if not (found := _FIGURES.fullmatch(cell)):
        return _latex(cell)
    figures = re.sub(r"(?<!e)-", "$-$", _latex(found[1])).replace("inf", r"$\infty$")
    return figures + (found[2] and f"$^{{{found[2]}}}$")


def _aligned(head: str, cells: list[str], decimal: bool) -> list[str]:
    """Pad a column's head and cells to one width. Stars hang beyond the numbers."""
    stars = [len(c) - len(c.rstrip("*")) for c in cells]
    if most := max(stars, default=0):
        head += " " * most
        cells = [cell + " " * (most - own) for cell, own in zip(cells, stars, strict=True)]
    if decimal:
        tails = [len(c) - whole.end() if (whole := _WHOLE_PART.match(c)) else None for c in cells]
        longest = max((tail for tail in tails if tail is not None), default=0)
        pairs = zip(cells, tails, strict=True)
        cells = [cell if tail is None else cell + " " * (longest - tail) for cell, tail in pairs]
    room = max(map(width, [head, *cells]))
    return [" " * (room - width(cell)) + cell for cell in [head, *cells]]
