"""From a fitter's arguments to the rows of a problem: which rows count, and how much."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import DataError, nearest
from linkfit.formula import Column, Encoder, Factor, Formula, Frame, parse
from linkfit.formula.frame import union
from linkfit.inference.encoding import Encoding, Predictor, array_column, refuse_rows
from linkfit.models.limits import refuse_too_large
from linkfit.solve.rows import Table
from linkfit.solve.threads import thread_count

PER_ROW = ("weights", "freq", "sampling_weights", "offset", "exposure")


class Options(TypedDict, total=False):
    """What every fitter takes. The first five are each a column's name or an array.

    weights: precision (R's prior) weights; a row of weight zero is a deleted row.
    freq: each row counts that many times.
    sampling_weights: survey weights, which bring sandwich errors.
    offset, exposure: added to the linear predictor, the exposure as its log.
    threads: how many to use; by default, one per core. Answers do not depend on it.
    functions: your own functions, by the names that the formula calls them.
    """

    weights: Any
    freq: Any
    sampling_weights: Any
    offset: Any
    exposure: Any
    threads: int | None
    functions: Mapping[str, Callable[..., Any]] | None


@dataclass(frozen=True)
class Inputs:
    """`response`, `weights` and `freq` have an entry for each used row, and are ours to keep."""

    frame: Frame
    formula: Formula
    names: dict[str, str]  # the column of each per-row keyword that was given
    complete: Mask | None
    used: Mask | None
    rows: Ints | None  # `used`, as positions
    response: tuple[Column, ...]
    weights: Floats | None  # precision or sampling weights
    freq: Floats | None
    threads: int

    @property
    def n(self) -> int:
        return len(self.response[0])

    @property
    def nobs(self) -> int:
        return self.n if self.freq is None else round(self.freq.sum())

    @property
    def n_missing(self) -> int:
        return 0 if self.complete is None else self.frame.n - int(np.count_nonzero(self.complete))

    def refuse(self, bad: Mask, what: str, remedy: str) -> None:
        """Raise a DataError that names the first used row that is bad."""
        if bad.any():
            everywhere = np.zeros(self.frame.n, bool)
            everywhere[slice(None) if self.rows is None else self.rows] = bad
            refuse_rows(self.frame, everywhere, None, what, remedy)

    def check_exposure(self, link: str) -> None:
        if "exposure" in self.names and link not in ("log", "cloglog"):
            raise DataError(
                f"exposure= multiplies a rate, which needs a log or cloglog link, not {link}. "
                "Change the link, or use offset= to add to the predictor."
            )

    def learn(self, part: int = 0, *, intercept: bool = False, **options: Any) -> Encoder:
        """Levels, knots and scales, from the used rows."""
        terms = self.formula.parts[part]
        freq = None if self.freq is None else self.frame.numbers(self.names["freq"])
        return (terms.with_intercept() if intercept else terms).learn(
            self.frame, self.used, freq, **options
        )

    def encoding(self, encoders: Sequence[Encoder], predictors: Sequence[Predictor]) -> Encoding:
        return Encoding(self.formula, tuple(encoders), tuple(predictors), **self.names)

    def table(
        self,
        encoding: Encoding,
        y: Floats,
        centred: Sequence[bool],
        *,
        trials: Floats | None = None,
        limited: bool = True,
    ) -> Table:
        """The problem's rows. `trials` multiplies the weights; a path is not `limited` in width."""
        columns = encoding.encode(self.frame, "error", self.used)
        if limited:
            refuse_too_large(encoding, columns, self.n)
        designs = encoding.designs(columns, self.frame.n, centred, self.rows)
        offsets = tuple(o if o is None else _kept(o, self.rows) for o in columns.offsets)
        weights = None
        for factor in (self.weights, self.freq, trials):
            if factor is not None:
                weights = factor if weights is None else weights * factor
        return Table(designs, y, offsets, weights, self.freq, trials, None, self.threads)


def gather(
    formula: str, data: Any, options: Options, *, parts: int = 1, reserved: Sequence[str] = ()
) -> Inputs:
    """Read the response and the weights, and decide which rows are used.

    `reserved` columns are left out of '.', as the keywords' own are.
    """
    for keyword in options.keys() - Options.__annotations__.keys():
        hint = nearest(keyword, [*Options.__annotations__, "family", "link", "method"])
        raise TypeError(f"unexpected keyword argument '{keyword}'.{hint}")
    frame = Frame.of(data)
    given = {key: value for key, value in options.items() if key in PER_ROW and value is not None}
    if {"weights", "sampling_weights"} <= given.keys():
        raise DataError("Give weights or sampling_weights, not both: they mean different things.")
    names = {key: v if isinstance(v, str) else array_column(key) for key, v in given.items()}
    functions, reserved = options.get("functions"), (*reserved, *names.values())
    parsed = parse(formula, frame, functions=functions, reserved=reserved, parts=parts)
    if arrays := {
        names[k]: aligned(frame, k, v) for k, v in given.items() if not isinstance(v, str)
    }:
        frame = frame.assign(arrays)

    values = {keyword: frame.numbers(name) for keyword, name in names.items()}
    holes = (np.isnan(column) for column in values.values())
    missing = union([parsed.missing(frame), *(hole for hole in holes if hole.any())])
    complete = None if missing is None else ~missing
    used = _with_weight(frame, names, values, complete)
    parsed = parsed.learn(frame, used, values.get("freq"))
    response = parsed.response(frame, used)
    if len(response) == 2 and not any(isinstance(column, Factor) for column in response):
        tried = np.logical_or(response[0] != 0, response[1] != 0)
        used = used if tried.all() else tried if used is None else used & tried
    rows = None if used is None else np.flatnonzero(used)
    if not (frame.n if rows is None else len(rows)):
        raise DataError(_no_rows(frame, parsed, names, complete))

    if rows is not None:
        response = tuple(column.take(rows) for column in response)
    kept = {key: _kept(values[key], rows) for key in values.keys() - {"offset", "exposure"}}
    weights, freq = kept.get("weights"), kept.get("freq")
    if (sampling := kept.get("sampling_weights")) is not None:
        weights = sampling / np.average(sampling, weights=freq)
    threads = thread_count(options.get("threads"))
    return Inputs(frame, parsed, names, complete, used, rows, response, weights, freq, threads)


def _kept(values: Floats, rows: Ints | None) -> Floats:
    return values.copy() if rows is None else values[rows]


def aligned(frame: Frame, keyword: str, values: Any) -> Any:
    """A copy of an array that goes with the frame's rows by position."""
    if isinstance(values, pd.Series) and frame.index is not None:
        ours, theirs = frame.index, values.index
        if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
            raise DataError(
                f"The Series given as {keyword} has the data's row labels in another order, so "
                "it could be matched by label or by position. Pass .loc[data.index] for the "
                "first or .to_numpy() for the second."
            )
    return values.copy() if isinstance(values, np.ndarray | pd.Series) else values


def _with_weight(
    frame: Frame, names: dict[str, str], values: dict[str, Floats], complete: Mask | None
) -> Mask | None:
    """The complete rows whose weights are not zero."""
    used = complete
    for keyword in ("weights", "freq", "sampling_weights"):
        if (column := values.get(keyword)) is None:
            continue
        what = f"{keyword} '{names[keyword]}' is"
        refuse_rows(
            frame, (column < 0) | np.isinf(column), complete, f"{what} negative or infinite"
        )
        if keyword == "freq":
            remedy = "freq counts rows; for other weights use weights= or sampling_weights=."
            refuse_rows(frame, column != np.rint(column), complete, f"{what} fractional", remedy)
        if not column.all():
            used = column != 0 if used is None else used & (column != 0)
    if (exposure := values.get("exposure")) is not None:
        what = f"The exposure '{names['exposure']}' is not above zero"
        refuse_rows(frame, exposure <= 0, used, what, "Drop the rows that had no exposure.")
    return used


def _no_rows(frame: Frame, formula: Formula, names: dict[str, str], complete: Mask | None) -> str:
    if not frame.n:
        return "The data have no rows. Check the filter or the file that they came from."
    if complete is None or complete.any():
        return "No usable rows: every complete row has a weight of zero. Check the weights."
    variables = [*formula.variables, *names.values()]
    holes = {name: frame.runs((name,))[0].missing for name in variables}
    counts = {name: int(mask.sum()) for name, mask in holes.items() if mask is not None}
    worst = max(counts, key=counts.__getitem__, default=formula.response_name)
    return (
        f"No usable rows: every row has a missing value, most often in '{worst}'. "
        "Leave that column out of the model, or fill it in."
    )
