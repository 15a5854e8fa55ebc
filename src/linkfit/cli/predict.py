"""`linkfit predict` applies a saved model to a file."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, cast

import numpy as np
from typer import Argument, Option

from linkfit.api.fits import Fit
from linkfit.choices import IntervalKind, RandomChoice, Scale, Unseen
from linkfit.cli.console import require_writable, tell
from linkfit.cli.groups import chosen, refuse_without
from linkfit.cli.reading import (
    FileOptions,
    Scheduler,
    columns_or_numbers,
    opened,
    read_columns,
    tell_read,
)
from linkfit.errors import DataError, counted, require_choice
from linkfit.io.atomic import replacing, require_suffix
from linkfit.io.data.file import DataFile
from linkfit.io.data.folder import Folder, files_of
from linkfit.io.data.write import csv_lines
from linkfit.models.encoding import array_column
from linkfit.models.fitted import Fitted

EXAMPLES = """\b
Examples:
  linkfit predict model.json renewals.csv --out predictions.csv
  linkfit predict model.json quotes.csv --exposure 1
  linkfit predict mixed.json patients.csv --unseen average
  linkfit predict model.json new.xlsx --interval prediction --unseen nan | head
"""


@dataclass(frozen=True)
class PredictOptions:
    unseen: Annotated[
        str,
        Option(
            metavar="error|nan|base|average",
            help="At a level that the fit never saw: stop, predict nothing, or use the base level; "
            "or, for a group of random effects, average over them.",
        ),
    ] = "error"
    random: Annotated[
        str | None,
        Option(
            metavar="fitted|zero|average",
            help="Random effects: each group's own (the default), none, or as for a new group.",
        ),
    ] = None
    scale: Annotated[
        str, Option(metavar="NAME", help="response or link; for zero models also count or zero.")
    ] = "response"
    interval: Annotated[
        str | None, Option(metavar="confidence|prediction", help="Add the columns lower and upper.")
    ] = None
    level: Annotated[float, Option(help="Of the interval.")] = 0.95
    offset: Annotated[
        str | None,
        Option(metavar="COLUMN|NUMBER", help="The offset, in place of the fit's column."),
    ] = None
    exposure: Annotated[
        str | None,
        Option(metavar="COLUMN|NUMBER", help="The exposure, in place of the fit's; 1 gives rates."),
    ] = None
    weights: Annotated[
        str | None,
        Option(metavar="COLUMN|NUMBER", help="A new response's precision, for its interval."),
    ] = None
    trials: Annotated[
        str | None,
        Option(metavar="COLUMN|NUMBER", help="The trials behind a new share, for its interval."),
    ] = None


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model that --save wrote.")],
    file: Annotated[
        Path, Argument(metavar="FILE", help="The rows to predict: a file, folder or pattern.")
    ],
    request: PredictOptions,
    reading: FileOptions,
    out: Annotated[
        Path | None, Option(readable=False, help="The CSV to write. Default: standard output.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a file's rows with their predictions, as CSV.

    The file's cells are copied as text, and `prediction` is added. For multinomial and ordinal
    models that is the likeliest class, and each class's probability follows it.
    """
    from linkfit.api.loading import load

    require_choice("scale", request.scale, ("response", "link", "count", "zero"))
    if request.interval != "prediction":
        refuse_without("--interval prediction", chosen(request, "weights", "trials"))
    require_writable([model, *files_of(file)], {"--out": out})
    require_suffix(out or "-", ".csv")
    fit = load(model)
    if request.random is not None:
        require_choice("random", request.random, RandomChoice)
        if fit._fitted.random is None:
            raise DataError("--random is for a model with random effects. Leave it out.")
    with opened(file, reading, scheduler) as source:
        if isinstance(source, Folder):
            empty = _write(out or "-", source.each(partial(_of_shard, fit, request)))
        else:
            empty = _write(out or "-", [_predicted(fit, request, source)])
    tell_read(file, source, None)
    if empty:
        tell(f"No prediction for {counted(empty, 'row')}, as where a needed value is missing.")
    if out is not None and str(out) != "-":
        tell(f"Wrote the predictions to {out}.")


class _Predicted(NamedTuple):
    header: str
    lines: Iterable[str]
    empty: int  # So many rows have no prediction.


def _predicted(fit: Fit, request: PredictOptions, source: DataFile) -> _Predicted:
    sizes = columns_or_numbers(chosen(request, "offset", "exposure", "weights", "trials"), source)
    added = _predictions(fit, _data(fit._fitted, source, request, sizes), request, sizes)
    lines = csv_lines(source.cells(), {name: np.asarray(column) for name, column in added.items()})
    return _Predicted(next(lines), lines, int(np.isnan(list(added.values())[-1]).sum()))


def _of_shard(fit: Fit, request: PredictOptions, source: DataFile) -> _Predicted | None:
    """Make a shard's text where the shard is read, which may be on a cluster."""
    if not len(source):
        return None
    predicted = _predicted(fit, request, source)
    return predicted._replace(lines=["".join(predicted.lines)])


def _write(out: Path | str, pieces: Iterable[_Predicted | None]) -> int:
    """Write the pieces under one header, and count the rows that have no prediction."""
    first, total = None, 0
    with replacing(out) as stream:
        for header, lines, empty in filter(None, pieces):
            if first is None:
                stream.write(first := header)
            if header != first:
                raise DataError(
                    "The files have their columns in different orders, so their rows cannot go "
                    "under one header. Predict each kind of file on its own."
                )
            stream.writelines(lines)
            total += empty
        if first is None:
            raise DataError("The files have no rows. Check how they were made.")
    return total


def _data(fitted: Fitted, source: DataFile, request: PredictOptions, sizes: dict[str, Any]) -> Any:
    encoding = fitted.encoding
    encoders = encoding.encoders_for(request.random)
    needed = [name for encoder in encoders for name in encoder.variables]
    for keyword in ("offset", "exposure"):
        column = None if keyword in sizes else getattr(encoding, keyword)
        if column == array_column(keyword):
            raise DataError(f"The fit's {keyword} was an array. Name its column with --{keyword}.")
        needed += [column] if column else []
    needed += [given for given in sizes.values() if isinstance(given, str)]
    is_sized = chosen(request, "weights", "trials")
    if request.interval == "prediction" and not is_sized and encoding.weights in source.names:
        needed.append(encoding.weights)
    levels = {name: found for encoder in encoders for name, found in encoder.levels.items()}
    for grouping in encoding.all_groupings if request.random in (None, "fitted") else ():
        # For a grouping column that the file lacks, the fit's own error has the better remedy.
        needed += [name for name in grouping.variables if name in source.names]
        levels |= zip(grouping.variables, map(list, grouping.levels), strict=True)
    frame = read_columns(source, needed, levels)
    return frame if needed else frame.assign(row=0)  # A frame needs a column to have rows.


def _predictions(
    fit: Fit, data: Any, request: PredictOptions, arrays: dict[str, Any]
) -> dict[str, Any]:
    fitted = fit._fitted
    unseen, arrays = cast(Unseen, request.unseen), arrays | chosen(request, "random")
    if request.interval is not None:
        if fitted.model.has_classes or request.scale != "response":
            raise DataError("--interval is for one prediction per row, on the response's scale.")
        require_choice("interval", request.interval, IntervalKind)
        kind = cast(IntervalKind, request.interval)
        found = fit.interval(data, kind, request.level, unseen=unseen, **arrays)
        return {"prediction": found.estimate, "lower": found.lower, "upper": found.upper}
    values = fit.predict(data, cast(Scale, request.scale), unseen, **arrays)
    if values.ndim == 1:
        return {"prediction": values}
    if request.scale == "link":
        groups = dict.fromkeys(fitted.labels.groups or ())
        return {f"link_{group}": column for group, column in zip(groups, values.T, strict=True)}
    likeliest = np.array([str(level) for level in fit.classes])[values.argmax(axis=1)]
    return {
        "prediction": np.where(np.isnan(values).any(axis=1), "", likeliest),
        **{f"p_{level}": column for level, column in zip(fit.classes, values.T, strict=True)},
    }
