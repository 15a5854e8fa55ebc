"""What `linkfit fit` and `linkfit show` print and write about a model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import pandas as pd
from typer import Option

from linkfit.api.fits import Fit
from linkfit.choices import IntervalMethod
from linkfit.cli.as_json import as_json
from linkfit.cli.console import in_flags, require_writable, tell
from linkfit.cli.groups import chosen, refuse_without
from linkfit.errors import DataError
from linkfit.io.atomic import require_suffix, write_text
from linkfit.io.data.write import csv_lines
from linkfit.present.digits import printable
from linkfit.present.names import Names
from linkfit.present.summary import MOST_ROWS

_SUFFIXES = {"--save": ".json", "--table": ".csv", "--report": ".html"}


@dataclass(frozen=True)
class Output:
    exp: Annotated[
        bool | None,
        Option(
            "--exp/--no-exp",
            "--odds-ratios",
            help="Odds or rate ratios. By default, printed wherever they mean something.",
        ),
    ] = None
    level: Annotated[float, Option(help="Of the intervals.")] = 0.95
    json: Annotated[bool, Option("--json", help="Print one JSON object, not the summary.")] = False
    full: Annotated[bool, Option("--full", help="Print every coefficient, however many.")] = False
    table: Annotated[
        Path | None,
        Option(readable=False, help="Write a CSV of every term and level; with --exp, of ratios."),
    ] = None
    report: Annotated[Path | None, Option(readable=False, help="Write an HTML report.")] = None
    title: Annotated[str | None, Option(metavar="TEXT", help="The report's heading.")] = None
    label: Annotated[
        list[str] | None,
        Option(metavar="NAME=TEXT", help="The report's words for a column. Repeatable."),
    ] = None

    def require_writable(self, inputs: list[Path], save: Path | None = None) -> None:
        """Refuse, before any work, what could not be written at its end."""
        outputs = {"--save": save, "--table": self.table, "--report": self.report}
        for flag, path in outputs.items():
            if str(path) in ("-", "/dev/stdout"):
                raise DataError(f"The results go to standard output, so give {flag} a file.")
        require_writable(inputs, outputs)
        for flag, path in outputs.items():
            if path is not None:
                require_suffix(path, _SUFFIXES[flag])
        if self.report is None:
            refuse_without("--report", chosen(self, "title", "label"))
        if bad := [pair for pair in self.label or () if "=" not in pair]:
            raise DataError(f"--label '{bad[0]}' needs the form NAME=TEXT, such as 'lwt=Weight'.")

    def text(self, fit: Fit, ci: IntervalMethod, contrasts: dict[str, pd.DataFrame]) -> str:
        if self.json:
            return as_json(fit, self.level, bool(self.exp), ci, contrasts)
        summary = fit.summary(self.level, self.exp, ci, None if self.full else MOST_ROWS)
        findings = [one._replace(remedy=in_flags(one.remedy)) for one in summary.findings]
        tables = (self._contrasts(name, table) for name, table in contrasts.items())
        return "\n\n".join([str(replace(summary, findings=findings)), *tables])

    def _contrasts(self, name: str, table: pd.DataFrame) -> str:
        shown = table if self.full else table.head(MOST_ROWS)
        shown = shown.rename(index=lambda label: printable(str(label)))
        lines = [f"Contrasts of {name}", *shown.to_string(float_format="{:.4g}".format).split("\n")]
        if len(shown) < len(table):
            lines.append(f"... {len(table) - len(shown):,} more, which --full prints")
        return "\n".join(map(printable, [*lines, *table.attrs["note"].splitlines()]))

    def write(self, fit: Fit, ci: IntervalMethod) -> None:
        labels = dict(pair.split("=", 1) for pair in self.label) if self.label else None
        Names.of(labels, [fit._fitted])  # A bad label should leave no file half done.
        if self.table is not None:
            write_text(self.table, "".join(csv_lines(self._cells(fit, ci), {})))
            tell(f"Wrote the table to {self.table}.")
        if self.report is not None:
            fit.report(self.report, self.title, labels)
            tell(f"Wrote the report to {self.report}.")

    def _cells(self, fit: Fit, ci: IntervalMethod) -> pd.DataFrame:
        """Write the rating table as text, with every digit, and nothing where there is no value."""
        table = fit.table(self.level, bool(self.exp), ci, reference=True)
        group = "class" if fit._fitted.model.has_classes else "part"
        table = table.rename_axis([group, "coefficient"][-table.index.nlevels :]).reset_index()
        return table.astype(object).map(lambda value: "" if pd.isna(value) else str(value))
