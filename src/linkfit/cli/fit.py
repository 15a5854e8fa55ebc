"""`linkfit fit` fits a model to a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from linkfit.api.fits import Fit
from linkfit.choices import IntervalMethod, SandwichKind
from linkfit.cli.columns import describe_columns
from linkfit.cli.console import show, tell
from linkfit.cli.contrasts import Contrasts
from linkfit.cli.fitting import Method, Mixed, Model, Weighting, fit_model
from linkfit.cli.groups import chosen
from linkfit.cli.reading import (
    FileOptions,
    Scheduler,
    columns_or_numbers,
    opened,
    read_columns,
    tell_read,
)
from linkfit.cli.results import Output
from linkfit.dask.folders import dask_frame
from linkfit.dask.frames import refuse
from linkfit.errors import DataError
from linkfit.formula import dot_without, parse_for
from linkfit.io.data.file import DataFile
from linkfit.io.data.folder import Folder, files_of, is_many
from linkfit.io.data.read import open_file
from linkfit.models.types import MODEL_TYPES

EXAMPLES = """\b
Examples:
  linkfit fit houses.csv
  linkfit fit houses.csv "log(price) ~ area + district" --robust
  linkfit fit trial.xlsx "died ~ age + arm" --family binomial --event yes --profile
  linkfit fit policies.csv "claims ~ ns(age, 4) + region" --family poisson \\
      --exposure years --save model.json --report report.html
  linkfit fit plots.csv "crop ~ variety + block" --contrasts variety --table terms.csv
  linkfit fit nhanes.csv "ill ~ age" --family binomial --sampling-weights wt \\
      --cluster psu --strata stratum --subset adult
  linkfit fit sleep.csv "reaction ~ days + (days | subject)" --no-reml
  linkfit fit jobs.csv "log(pay) ~ tenure | worker + firm" --cluster firm
  linkfit fit air.csv "ozone ~ s(wind) + s(temp)" --family gamma --link log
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
    strata: Annotated[
        str | None, Option(metavar="COLUMN", help="A survey's strata; --cluster gives its units.")
    ] = None
    df: Annotated[
        float | None, Option(help="The degrees of freedom of robust tests; inf for z.")
    ] = None
    profile: Annotated[
        bool, Option("--profile", help="Profile-likelihood intervals and p-values.")
    ] = False

    @property
    def design_columns(self) -> list[str]:
        return [*(self.cluster or ()), *filter(None, [self.strata])]

    @property
    def _of_sandwich(self) -> list[str]:
        return list(chosen(self, "cluster", "robust", "hc", "strata", "df"))

    def require_suited(self, has_random: bool) -> None:
        if has_random and self._of_sandwich:
            raise DataError(
                f"--{self._of_sandwich[0]} is not for a model with random effects, whose errors "
                "already allow for the groups. Leave it out or, for errors that assume less, "
                "leave out the random terms and use --cluster."
            )

    def applied(self, fit: Fit) -> Fit:
        if not self._of_sandwich:
            return fit
        kind = None if self.hc is None else cast(SandwichKind, f"HC{self.hc}")
        return fit.robust(kind, self.cluster or None, strata=self.strata, df=self.df)


def fit(
    file: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="CSV, TSV, Excel, Parquet, Stata, SPSS or SAS; or a folder or pattern of files.",
        ),
    ],
    formula: Annotated[
        str | None,
        Argument(
            metavar="[FORMULA]",
            help='Such as "y ~ age + C(region)". Without one, the columns are listed.',
        ),
    ] = None,
    *,
    model: Model,
    mixed: Mixed,
    weighting: Weighting,
    inference: Inference,
    method: Method,
    contrasts: Contrasts,
    output: Output,
    save: Annotated[
        Path | None,
        Option(readable=False, help="Write the model, for `linkfit predict` and `linkfit show`."),
    ] = None,
    reading: FileOptions,
    seed: Annotated[int, Option(min=0, metavar="N", help="For folds and posterior draws.")] = 0,
    threads: Annotated[int | None, Option(help="Default: one per core.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Fit a model to a file, and print its summary."""
    if formula is None:
        given = set().union(*map(chosen, (model, weighting, inference, method, contrasts, output)))
        if save is not None or mixed != Mixed() or given - {"level"}:
            raise DataError(
                'These options need a FORMULA, such as "y ~ x1 + x2". Without them and '
                "without one, the file's columns are listed."
            )
        _list_columns(file, reading)
        return
    contrasts.require_variable()
    output.require_writable(files_of(file), save)
    ci: IntervalMethod = "profile" if inference.profile else "wald"
    with opened(file, reading, scheduler, threads) as source:
        if isinstance(source, Folder) and output.report is not None:
            refuse("--report")
        per_row = columns_or_numbers(chosen(weighting), source)
        named = [given for given in per_row.values() if isinstance(given, str)]
        others = [*named, *inference.design_columns, *method.fold_column]
        parts = len(MODEL_TYPES[model.kind].parts)
        read = parse_for(formula, dict.fromkeys(source.names), reserved=others, parts=parts)
        inference.require_suited(bool(read.random))
        options = per_row | mixed.keywords(model, method, bool(read.random)) | {"threads": threads}
        data = _data(source, [*read.variables, *others, *(contrasts.by or [])])
        # The fitter would otherwise take the clusters and strata for predictors.
        formula = dot_without(formula, inference.design_columns)
        result = fit_model(formula, data, model, method, seed, options)
        result = inference.applied(result)
        groups = {own.name: range(own.count) for own in result._fitted.encoding.all_groupings}
        tell_read(file, source, groups | result.levels)
        text = output.text(result, ci, contrasts.tables(result, output.level))
        if save is not None:
            result.save(save)
            tell(f"Saved the model to {save}.")
        output.write(result, ci)
    show(text)


def _list_columns(file: Path, reading: FileOptions) -> None:
    """List a file's columns or, of many files, those of the first."""
    first, *others = files_of(file) if is_many(file) else [file]
    source = open_file(first, reading.options)
    text = describe_columns(source)
    tell_read(first, source, None)
    if others:
        tell(f"That is the first of {len(others) + 1:,} files.")
    show(text)
    tell('Add a formula to fit a model: linkfit fit FILE "y ~ x1 + x2"')


def _data(source: DataFile | Folder, needed: list[str]) -> Any:
    """Read only the columns in use."""
    if isinstance(source, Folder):
        return dask_frame(source, list(dict.fromkeys(needed)))
    frame = read_columns(source, needed)
    # A column that the formula only takes away must still be there.
    return {name: frame.get(name, 0) for name in source.names}
