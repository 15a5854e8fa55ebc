"""A summary as plain text, aligned for a terminal."""

import re
import textwrap
from typing import TYPE_CHECKING

from linkfit.models.fitted import Finding
from linkfit.present.digits import printable, width
from linkfit.present.facts import Fact
from linkfit.present.sections import Section

if TYPE_CHECKING:
    from linkfit.present.summary import Summary

LINE = 100
_LONGEST_LABEL = 44  # a longer one gets a line to itself
_MOST_FACT_LINES = 6
_WHOLE_PART = re.compile(r"-?[\d,]+")


def render(summary: "Summary") -> str:
    blocks = [
        [printable(summary.title), *_facts(summary.facts, "  ")],
        *_sections(summary.sections),
        _facts(summary.statistics, ""),
        _findings(summary.findings),
    ]
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks if block)


def _wrapped(text: str, lead: str, most: int | None = None) -> list[str]:
    return textwrap.wrap(
        printable(text),
        LINE,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
        max_lines=most,
    )


def _facts(facts: list[Fact], indent: str) -> list[str]:
    room = max((len(fact.label) for fact in facts), default=0) + 2
    return [
        line
        for label, text in facts
        for line in _wrapped(text, indent + label.ljust(room), _MOST_FACT_LINES)
    ]


def _findings(findings: list[Finding]) -> list[str]:
    lines = [line for f in findings for line in _wrapped(f"{f.message} {f.remedy}", "  - ")]
    return ["Look out", *lines] if lines else []


def _sections(sections: list[Section]) -> list[list[str]]:
    labels = [printable(row.label) for section in sections for row in section.rows if row.cells]
    room = max((w for w in map(width, labels) if w <= _LONGEST_LABEL), default=0)
    return [_section(section, room) for section in sections]


def _section(section: Section, room: int) -> list[str]:
    filled = [row.cells + ("",) * len(section.columns) for row in section.rows if row.cells]
    columns = [
        _aligned(printable(name), [cells[k] for cells in filled])
        for k, name in enumerate(section.columns)
    ]
    bodies = map("  ".join, zip(*columns, strict=True))
    lines = [printable(section.heading)] if section.heading else []
    lines.append(" " * (room + 2) + next(bodies))
    for row in section.rows:
        label = printable(row.label)
        if not row.cells:
            lines.append(label)
        elif width(label) > room:
            lines += [label, " " * (room + 2) + next(bodies)]
        else:
            lines.append(label + " " * (room + 2 - width(label)) + next(bodies))
    return lines


def _aligned(name: str, cells: list[str]) -> list[str]:
    """A column and its heading, with the decimal points in line."""
    tails = [len(c) - found.end() if (found := _WHOLE_PART.match(c)) else None for c in cells]
    longest = max((tail for tail in tails if tail is not None), default=0)
    pairs = zip(cells, tails, strict=True)
    padded = [cell if tail is None else cell + " " * (longest - tail) for cell, tail in pairs]
    room = max(map(width, [name, *padded]))
    return [" " * (room - width(cell)) + cell for cell in [name, *padded]]
