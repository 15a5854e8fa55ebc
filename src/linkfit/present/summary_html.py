"""A summary as HTML for a notebook, which lends it colours and fonts."""

import html
from typing import TYPE_CHECKING

from linkfit.models.fitted import Finding
from linkfit.present.digits import printable
from linkfit.present.facts import Fact
from linkfit.present.sections import Row, Section

if TYPE_CHECKING:
    from linkfit.present.summary import Summary

_LEFT, _RIGHT = 'style="text-align:left"', 'style="text-align:right"'
# The classes keep MathJax from reading the dollar signs in users' names.
_OPENING = (
    '<div class="linkfit-summary tex2jax_ignore mathjax_ignore" '
    'style="font-variant-numeric:tabular-nums">'
)


def render(summary: "Summary") -> str:
    parts = [
        f"<p><strong>{_text(summary.title)}</strong></p>",
        _facts(summary.facts),
        *map(_section, summary.sections),
        _facts(summary.statistics),
        _findings(summary.findings),
    ]
    return "\n".join([_OPENING, *filter(None, parts), "</div>"])


def _text(text: str) -> str:
    return html.escape(printable(text))


def _facts(facts: list[Fact]) -> str:
    rows = "".join(
        f'<tr><th scope="row" {_LEFT}>{_text(label)}</th><td {_LEFT}>{_text(text)}</td></tr>'
        for label, text in facts
    )
    return rows and f"<table>{rows}</table>"


def _section(section: Section) -> str:
    names = "".join(f'<th scope="col" {_RIGHT}>{_text(name)}</th>' for name in section.columns)
    caption = section.heading and f"<caption {_LEFT}>{_text(section.heading)}</caption>"
    rows = "\n".join(_row(row, len(section.columns)) for row in section.rows)
    return f"<table>{caption}<thead><tr><td></td>{names}</tr></thead><tbody>{rows}</tbody></table>"


def _row(row: Row, count: int) -> str:
    if not row.cells:
        return f'<tr><td colspan="{count + 1}" {_LEFT}><em>{_text(row.label)}</em></td></tr>'
    padded = row.cells + ("",) * (count - len(row.cells))
    cells = "".join(f"<td {_RIGHT}>{_text(cell)}</td>" for cell in padded)
    return f'<tr><th scope="row" {_LEFT}>{_text(row.label)}</th>{cells}</tr>'


def _findings(findings: list[Finding]) -> str:
    items = "".join(f"<li>{_text(f.message)} <em>{_text(f.remedy)}</em></li>" for f in findings)
    return items and f"<p><strong>Look out</strong></p><ul>{items}</ul>"
