"""The summary of fits to imputed data: one fit's description, with the pooled table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from linkfit.inference.pooling import rubin
from linkfit.inference.testing.hypotheses import require_ratios
from linkfit.models.caveats import caveats
from linkfit.models.fitted import Finding, Fitted
from linkfit.present import facts
from linkfit.present.facts import Fact
from linkfit.present.random import level_counts
from linkfit.present.sections import sections, shown_spans
from linkfit.present.summary import Summary, require_rows
from linkfit.present.table import Row, Table
from linkfit.uncertainty.results import COLUMNS

_AFTER_P = 4  # The pooled columns follow the estimate, its error, t and p.


def summarise(fits: Sequence[Fitted], level: float, exp: bool | None, rows: int | None) -> Summary:
    require_rows(rows)
    first, table = fits[0], rubin.table(fits, level, False)
    if exp:
        require_ratios(first)
    known = dict(facts.facts(first))
    if len(sizes := {fitted.statistics.nobs for fitted in fits}) > 1:
        known["Rows"] = f"{min(sizes):,} to {max(sizes):,} used"
    if first.sandwich is not None:
        known["Errors"] = f"robust; {first.sandwich.label}"
    if counts := level_counts(first):
        label = "Groups" if first.absorbed is None else "Absorbed"
        known[label] = ", ".join(f"{name} ({n:,} levels)" for name, n in counts.items())
    known["Pooled"] = f"{len(fits):,} imputations; fmi is the fraction of missing information"
    plain = sections(first, table[COLUMNS], level, exp, rows)
    if first.curves:
        labels = ", ".join(dict.fromkeys(curve.term.label for curve in first.curves))
        known["Smooths"] = f"{labels}; fitted to each imputation, and not pooled"
    extras = (table[np.isin(first.shown, span.places)] for span in shown_spans(first))
    findings = dict.fromkeys(finding for fitted in fits for finding in caveats(fitted))
    return Summary(
        facts.model_name(first),
        list(map(Fact._make, known.items())),
        list(map(_with_df, plain, extras)),
        [],
        [*findings, *_identical(fits)],
    )


def _with_df(section: Table, table: pd.DataFrame) -> Table:
    known = table.droplevel(list(range(table.index.nlevels - 1))).dropna(subset="df")
    extras = {
        name: (f"{df:,.1f}", f"{fmi:.2f}") for name, df, fmi in known[["df", "fmi"]].itertuples()
    }

    def widened(cells: tuple[str, ...], extra: tuple[str, ...]) -> tuple[str, ...]:
        return cells[:_AFTER_P] + extra + cells[_AFTER_P:]

    columns = tuple("t" if head == "z" else head for head in section.columns)
    rows = [
        Row(r.label, r.cells and widened(r.cells, extras.get(r.label, ("", ""))))
        for r in section.rows
    ]
    return replace(section, columns=widened(columns, ("df", "fmi")), bodies=[rows])


def _identical(fits: Sequence[Fitted]) -> list[Finding]:
    if len({fitted.coef.tobytes() for fitted in fits}) > 1:
        return []
    return [
        Finding(
            "identical_fits",
            "Every fit has the same estimates, so the imputations add nothing to the errors.",
            "If the model's columns had missing values, impute them with random draws.",
        )
    ]
