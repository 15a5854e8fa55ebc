"""`linkfit fit` fits a model to a file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from linkfit.api.fits import Fit
from linkfit.choices import IntervalMethod, SandwichKind
from linkfit.cli.as_json import as_json
from linkfit.cli.console import in_flags, require_writable, show, tell
from linkfit.cli.fitting import Method, Model, Weighting, fit_model
from linkfit.cli.groups import chosen
from linkfit.cli.reading import Reading, Scheduler, opened, read_columns, tell_read
from linkfit.dask.folders import dask_frame
from linkfit.dask.frames import refuse
from linkfit.errors import DataError
from linkfit.formula import columns_needed, dot_without
from linkfit.io.atomic import require_suffix
from linkfit.io.data.folder import Folder, files_of
from linkfit.io.data.table import Table
from linkfit.models.types import MODEL_TYPES
from linkfit.present.summary import MOST_ROWS

EXAMPLES = """\b
Examples:
  linkfit fit houses.csv "log(price) ~ area + district" --robust
  linkfit fit trial.xlsx "died ~ age + arm" --family binomial --event yes --profile
  linkfit fit policies.csv "claims ~ ns(age, 4) + region" --family poisson \\
      --exposure years --save model.json --report report.html
  linkfit fit survey.sav "rating ~ age" --model ordinal --order poor,fair,good
  linkfit fit visits.csv "visits ~ age | insured" --model hurdle --family negbin
  linkfit fit genes.parquet "case ~ ." --family binomial --l1-ratio 1 --cv 10 --json
  linkfit fit "claims/2024-*.parquet" "claims ~ age + region" --family poisson
"""


@dataclass(frozen=True)
class Inference:
    robust: Annotated[bool, Option("--robust", help="Sandwich errors: HC3 for lm and glm.")] = False
    hc: Annotated[
        int | None, Option(min=0, max=3, metavar="0-3", help="Sandwich errors of this kind.")
    ] = None
    cluster: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Clustered errors, by the jackknife. Repeatable."),
    ] = None
    df: Annotated[
        float | None, Option(help="The degrees of freedom of robust tests; inf for z.")
    ] = None
    exp: Annotated[
        bool | None,
        Option(
            "--exp/--no-exp",
            "--odds-ratios",
            help="Odds or rate ratios. By default, printed wherever they mean something.",
        ),
    ] = None
    profile: Annotated[
        bool, Option("--profile", help="Profile-likelihood intervals and p-values.")
    ] = False
    level: Annotated[float, Option(help="Of the intervals.")] = 0.95


@dataclass(frozen=True)
class Output:
    json: Annotated[bool, Option("--json", help="Print one JSON object, not the summary.")] = False
    full: Annotated[bool, Option("--full", help="Print every coefficient, however many.")] = False
    save: Annotated[
        Path | None, Option(readable=False, help="Write the model, for `linkfit predict`.")
    ] = None
    report: Annotated[Path | None, Option(readable=False, help="Write an HTML report.")] = None


def fit(
    file: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="CSV, TSV, Excel, Parquet, Stata, SPSS or SAS; or a folder or pattern of files.",
        ),
    ],
    formula: Annotated[str, Argument(metavar="FORMULA", help='Such as "y ~ age + C(region)".')],
    model: Model,
    weighting: Weighting,
    inference: Inference,
    method: Method,
    output: Output,
    reading: Reading,
    seed: Annotated[int, Option(min=0, metavar="N", help="For folds and posterior draws.")] = 0,
    threads: Annotated[int | None, Option(help="Default: one per core.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Fit a model to a file, and print its summary."""
    outputs = {"--save": output.save, "--report": output.report}
    if any(str(path) in ("-", "/dev/stdout") for path in outputs.values()):
        raise DataError("The results go to standard output, so give --save and --report a file.")
    require_writable(files_of(file), outputs)
    for path, suffix in ((output.save, ".json"), (output.report, ".html")):
        if path is not None:
            require_suffix(path, suffix)
    with opened(file, reading, scheduler, threads) as table:
        if isinstance(table, Folder) and output.report is not None:
            refuse("--report")
        per_row = chosen(weighting)
        others = [*per_row.values(), *(inference.cluster or ()), *method.fold_column]
        data = _data(table, formula, len(MODEL_TYPES[model.kind].parts), others)
        # The fitter would otherwise take the clusters for predictors.
        formula = dot_without(formula, inference.cluster or ())
        result = fit_model(formula, data, model, method, seed, per_row | {"threads": threads})
        if chosen(inference, "robust", "hc", "cluster", "df"):
            kind = None if inference.hc is None else cast(SandwichKind, f"HC{inference.hc}")
            result = result.robust(kind, inference.cluster or None, df=inference.df)
        tell_read(file, table, result.levels)
        text = _results(result, inference, output)
        if output.save is not None:
            result.save(output.save)
            tell(f"Saved the model to {output.save}.")
    if output.report is not None:
        result.report(output.report)
        tell(f"Wrote the report to {output.report}.")
    show(text)


def _data(table: Table | Folder, formula: str, parts: int, others: list[str]) -> Any:
    """Read only the columns in use: the formula's, and `others` such as weights and clusters."""
    needed = columns_needed(formula, table.names, reserved=others, parts=parts)
    if isinstance(table, Folder):
        return dask_frame(table, list(dict.fromkeys([*needed, *others])))
    frame = read_columns(table, [*needed, *others])
    # A column that the formula only takes away must still be there.
    return {name: frame.get(name, 0) for name in table.names}


def _results(result: Fit, inference: Inference, output: Output) -> str:
    ci: IntervalMethod = "profile" if inference.profile else "wald"
    if output.json:
        return as_json(result, inference.level, bool(inference.exp), ci)
    rows = None if output.full else MOST_ROWS
    summary = result.summary(inference.level, inference.exp, ci, rows)
    findings = [finding._replace(remedy=in_flags(finding.remedy)) for finding in summary.findings]
    return str(replace(summary, findings=findings))
