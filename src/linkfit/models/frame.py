"""From a fitter's arguments to the rows of a problem: which rows count, and how much."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from linkfit import counterparts
from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import DataError, listing, refuse_keywords
from linkfit.formula import Encoder, Formula, Part, TrainingRows
from linkfit.formula.absorbed import AbsorbedFactors
from linkfit.formula.formula import parse_for
from linkfit.formula.grouping import Grouping, as_terms
from linkfit.formula.in_memory import FrameRows
from linkfit.formula.random import GroupEncoder, by_grouping
from linkfit.frames import Column, Factor, Frame
from linkfit.frames.frame import union
from linkfit.models.encoding import Encoding, Predictor, array_column, refuse_rows
from linkfit.models.fitted import Finding
from linkfit.models.limits import refuse_too_large
from linkfit.models.response import Response
from linkfit.models.training import Training
from linkfit.models.types.base import ModelType
from linkfit.solve.dataset import Dataset, InMemoryData
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem
from linkfit.threads import thread_count, using

_WEIGHTS = ("weights", "freq", "sampling_weights")
PER_ROW = (*_WEIGHTS, "offset", "exposure", "subset")


class Options(TypedDict, total=False):
    """What every fitter takes. The first six are each a column's name or an array.

    weights: precision (R's prior) weights; a row of weight zero is a deleted row.
    freq: each row counts that many times.
    sampling_weights: survey weights, which bring sandwich errors.
    offset, exposure: added to the linear predictor, the exposure as its log.
    subset: the rows to fit. A survey's design keeps the others.
    threads: how many to use; by default, one per available core. Answers do not depend on it.
    functions: your own functions, by the names that the formula calls them.
    """

    weights: Any
    freq: Any
    sampling_weights: Any
    offset: Any
    exposure: Any
    subset: Any
    threads: int | None
    functions: Mapping[str, Callable[..., Any]] | None


class CodedResponse(NamedTuple):
    """A response as the numbers that a likelihood takes."""

    y: Floats
    response: Response
    trials: Floats | None = None  # of a cbind() response
    binary: bool = False
    weights_are_trials: bool = False  # the response is a share of them
    summed: bool = False  # See `Encoding.summed`.
    fractional: bool = False  # The family is one of whole numbers, and the response is not.
    warned: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class ModelFrame:
    """A model's rows. `response`, `weights` and `freq` are our own, with an entry per used row."""

    in_memory: ClassVar[bool] = True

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
        if self.complete is None:
            return 0
        outside = _outside(self.frame, self.names)
        return int(
            np.count_nonzero(~self.complete if outside is None else ~self.complete & ~outside)
        )

    @property
    def missing_by_column(self) -> dict[str, int]:
        return holes(self.frame, self.formula, self.names) if self.n_missing else {}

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
                "Pass link='log', or use offset= to add to the predictor."
            )

    def learn(self, part: int = 0, *, intercept: bool = False, **options: Any) -> Encoder:
        """Learn a part's levels, knots and scales from the used rows."""
        terms = self.formula.parts[part]
        rows = self.training_rows(terms)
        return (terms.with_intercept() if intercept else terms).learn_from(rows, **options)

    def learn_groupings(self, parts: Sequence[str]) -> tuple[GroupEncoder, ...]:
        """Learn the levels and columns of the random terms, given the names of the parts."""
        joined = by_grouping(self.formula.random, parts).items()
        return tuple(GroupEncoder.learn(*one, self.training_rows) for one in joined)

    def learn_absorbed(self) -> AbsorbedFactors:
        each = ((names, self.training_rows(as_terms(names))) for names in self.formula.absorbed)
        return AbsorbedFactors(tuple(Grouping.of(":".join(v), v, rows) for v, rows in each))

    def training_rows(self, terms: Part) -> TrainingRows:
        """Return the used rows, for the terms to learn from."""
        freq = None if self.freq is None else self.frame.numbers(self.names["freq"])
        return FrameRows(self.frame, terms.needs, terms.new_scope(), self.used, freq)

    def encoding(
        self, encoders: Sequence[Encoder], predictors: Sequence[Predictor], summed: bool = False
    ) -> Encoding:
        names: dict[str, Any] = self.names
        return Encoding(self.formula, tuple(encoders), tuple(predictors), summed, **names)

    def table(
        self,
        encoding: Encoding,
        y: Floats,
        centres: Sequence[Floats | bool],
        *,
        trials: Floats | None = None,
        limited: bool = True,
        expand: bool | None = None,
        unseen: str = "error",
    ) -> InMemoryData:
        """Encode the used rows. `trials` multiply the weights; a path's width is not `limited`."""
        exposure = None
        if encoding.summed:  # The fit is that of the response per unit, weighted by the units.
            exposure = _kept(self.frame.numbers(self.names["exposure"]), self.rows)
            encoding, y = replace(encoding, exposure=None), y / exposure
        columns = encoding.encode(self.frame, unseen, self.used)
        if limited:
            refuse_too_large(encoding, columns, self.n)
        designs = encoding.designs(columns, self.frame.n, centres, self.rows, expand)
        offsets = tuple(o if o is None else _kept(o, self.rows) for o in columns.offsets)
        weights = None
        for factor in (self.weights, self.freq, trials, exposure):
            if factor is not None:
                weights = factor if weights is None else weights * factor
        vectors = offsets, weights, self.freq, trials
        table = InMemoryData(designs, y, *vectors, threads=self.threads, exposure=exposure)
        return self._with_groups(encoding, table) if encoding.groupings else table

    def _with_groups(self, encoding: Encoding, table: InMemoryData) -> InMemoryData:
        frame, groupings = self.frame, encoding.groupings
        groups = np.array([grouping.codes(frame) for grouping in groupings], np.uint32)
        columns = [grouping.covariates(frame, "error", self.used).values for grouping in groupings]
        covariates = columns[0] if len(columns) == 1 else np.vstack(columns)
        if self.rows is not None:
            groups, covariates = groups.take(self.rows, axis=1), covariates.take(self.rows, axis=1)
        return replace(table, groups=groups, covariates=covariates)

    def dataset(
        self,
        encoding: Encoding,
        coded: CodedResponse,
        centred: Sequence[bool],
        *,
        limited: bool = True,
    ) -> Dataset:
        """Encode the rows that the solver will see."""
        table = self.table(encoding, coded.y, centred, trials=coded.trials, limited=limited)
        return replace(table, trials=self.weights) if coded.weights_are_trials else table

    def training(self, problem: Problem, solution: Solution) -> Training:
        return Training(self.frame, self.complete, self.used, problem, solution)

    def require_in_memory(self, what: str) -> None:
        """Refuse what is not offered for a Dask frame."""


class Request(NamedTuple):
    """A fitter's arguments, checked as far as they can be without its data."""

    parse: Callable[[Collection[str]], Formula]  # given the names of the columns
    names: dict[str, str]  # the column of each per-row keyword that was given
    arrays: dict[str, Any]  # those keywords that were given values and not a column's name
    threads: int

    @staticmethod
    def of(
        formula: str, options: Options, model: type[ModelType], reserved: Sequence[str]
    ) -> "Request":
        own = Options.__annotations__.keys()
        known = [*own, "family", "link", "method"]
        refuse_keywords(options.keys() - own, known, counterparts.KEYWORDS)
        given = {key: v for key, v in options.items() if key in PER_ROW and v is not None}
        if {"weights", "sampling_weights"} <= given.keys():
            raise DataError(
                "Give weights or sampling_weights, not both: they mean different things."
            )
        names = {key: v if isinstance(v, str) else array_column(key) for key, v in given.items()}
        arrays = {key: value for key, value in given.items() if not isinstance(value, str)}
        functions, reserved = options.get("functions"), (*reserved, *names.values())

        def parse(columns: Collection[str]) -> Formula:
            parts = len(model.parts)
            return parse_for(formula, columns, functions, reserved, parts, model.repeats_terms)

        return Request(parse, names, arrays, thread_count(options.get("threads")))


def read_frame(data: Any, request: Request) -> ModelFrame:
    """Make the model frame of data in memory."""
    frame, (parse, names, arrays, threads) = Frame.of(data), request
    parsed = parse(frame.positions)
    if arrays:
        frame = frame.assign({names[key]: _own_copy(v) for key, v in arrays.items()})
    with using(threads):
        chosen = choose(frame, parsed, names)
    parsed = parsed.learn(frame, chosen.used, chosen.values.get("freq"))
    inputs = read(frame, parsed, names, chosen, threads)
    if not inputs.n:
        weightless = inputs.n_missing < frame.n
        raise no_rows(frame.n, weightless, holes(frame, parsed, names), parsed, names)
    if "sampling_weights" in names and (weights := inputs.weights) is not None:
        return replace(inputs, weights=weights / np.average(weights, weights=inputs.freq))
    return inputs


class UsableRows(NamedTuple):
    """The rows that can count, whatever their response."""

    complete: Mask | None
    used: Mask | None
    values: dict[str, Floats]  # of the per-row keywords


def choose(frame: Frame, formula: Formula, names: dict[str, str]) -> UsableRows:
    outside = _outside(frame, names)
    values = {keyword: frame.numbers(name) for keyword, name in names.items()}
    gaps = (np.isnan(column) for column in values.values())
    missing = union([formula.missing(frame, outside), *(gap for gap in gaps if gap.any())])
    complete = None if missing is None else ~missing
    return UsableRows(complete, _with_weight(frame, names, values, complete), values)


def _outside(frame: Frame, names: dict[str, str]) -> Mask | None:
    """Mark the rows that the subset leaves out. Where it has no value, the row is missing."""
    if (name := names.get("subset")) is None:
        return None
    if isinstance(column := frame.column(name), Factor):
        column = column.lookup([v if v in (0, 1) else -1 for v in column.levels], np.nan, float)
    what = f"The subset '{name}' is neither true nor false"
    remedy = "Give a comparison, such as subset=data['age'] >= 18, or the name of such a column."
    refuse_rows(frame, (column != 0) & (column != 1) & ~np.isnan(column), None, what, remedy)
    return column == 0


def read(
    frame: Frame,
    formula: Formula,
    names: dict[str, str],
    chosen: UsableRows,
    threads: int,
    whole: bool = True,
) -> ModelFrame:
    """Read the response and weights. No row need be used, and sampling weights stay unscaled."""
    complete, used, values = chosen
    response = formula.response(frame, used, whole)
    if len(response) == 2 and not any(isinstance(column, Factor) for column in response):
        tried = np.logical_or(response[0] != 0, response[1] != 0)
        used = used if tried.all() else tried if used is None else used & tried
    rows = None if used is None else np.flatnonzero(used)
    if rows is not None:
        response = tuple(column.take(rows) for column in response)
    kept = {key: _kept(values[key], rows) for key in values.keys() & _WEIGHTS}
    weights, freq = kept.get("weights", kept.get("sampling_weights")), kept.get("freq")
    return ModelFrame(frame, formula, names, complete, used, rows, response, weights, freq, threads)


def _kept(values: Floats, rows: Ints | None) -> Floats:
    return values.copy() if rows is None else values[rows]


def _own_copy(values: Any) -> Any:
    """Copy an array, so that the fit does not change when the caller later edits it."""
    return values.copy() if isinstance(values, np.ndarray | pd.Series) else values


def _with_weight(
    frame: Frame, names: dict[str, str], values: dict[str, Floats], complete: Mask | None
) -> Mask | None:
    """Check the weights, and mark the complete rows in which none is zero."""
    used = complete
    for keyword in _WEIGHTS:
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
        refuse_rows(
            frame, exposure == np.inf, used, f"The exposure '{names['exposure']}' is infinite"
        )
    return used


def holes(frame: Frame, formula: Formula, names: dict[str, str]) -> dict[str, int]:
    """Count the missing values in each of the model's columns that has any."""
    masks = {n: frame.runs((n,))[0].missing for n in (*formula.variables, *names.values())}
    outside = _outside(frame, names)
    inside = True if outside is None else ~outside
    counts = {name: int(np.sum(mask & inside)) for name, mask in masks.items() if mask is not None}
    return {name: count for name, count in counts.items() if count}


def no_rows(
    n: int, weightless: bool, gaps: dict[str, int], formula: Formula, names: dict[str, str]
) -> DataError:
    if not n:
        return DataError("The data have no rows. Check the filter or the file that they came from.")
    if weightless and "subset" in names:
        lacking = f", or each of its rows lacks a value in {listing(gaps)}" if gaps else ""
        return DataError(
            f"No usable rows: the subset '{names['subset']}' has no rows with weight{lacking}. "
            "Check its condition."
        )
    if weightless:
        return DataError(
            "No usable rows: every complete row has a weight of zero. Check the weights."
        )
    worst = max(gaps, key=gaps.__getitem__, default=formula.response_name)
    return DataError(
        f"No usable rows: every row has a missing value, most often in '{worst}'. "
        "Leave that column out of the model, or fill it in."
    )
