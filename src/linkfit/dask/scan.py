"""One pass scans a Dask frame to make its model frame, and later passes encode it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.arrays import Floats, Ints, Mask
from linkfit.dask import is_dask
from linkfit.dask.dataset import PartitionedData, row_bytes
from linkfit.dask.fingerprints import Fingerprint
from linkfit.dask.frames import Elsewhere, Partition, refuse
from linkfit.dask.learning import Learner
from linkfit.dask.representative_rows import refuse_whole_columns, representative_rows
from linkfit.dask.source import DaskSource, Fingerprinter
from linkfit.dask.training import Local, PartitionedTraining
from linkfit.design.design import Design
from linkfit.errors import DataError
from linkfit.formula import Formula, Part
from linkfit.formula.in_memory import FrameRows
from linkfit.formula.needs import Needs
from linkfit.frames import Frame
from linkfit.frames.stacking import stacked
from linkfit.models.encoding import Encoding, refuse_rows
from linkfit.models.frame import CodedResponse, ModelFrame, Request, choose, holes, no_rows, read
from linkfit.models.limits import refuse_too_large
from linkfit.models.training import Training
from linkfit.solve.dataset import Dataset, InMemoryData, add
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem

TYPICAL = 128  # This many rows from all over the data give the columns their centres.


@dataclass(frozen=True)
class Reader:
    """A reader makes a `ModelFrame` of a frame that holds some of the rows."""

    formula: Formula
    names: dict[str, str]
    mean_weight: float = 1.0  # This is the mean of the sampling weights.

    def __call__(self, frame: Frame, whole: bool = False) -> ModelFrame:
        """Make the model frame. A `whole` frame has every class of the response."""
        chosen = choose(frame, self.formula, self.names)
        inputs = read(frame, self.formula, self.names, chosen, 1, whole)
        if inputs.weights is None or self.mean_weight == 1:
            return inputs
        return replace(inputs, weights=inputs.weights / self.mean_weight)

    def for_learning(self, needs: Needs, frame: Frame) -> FrameRows | None:
        """Return the frame's used rows, if it has any."""
        inputs = self(frame)
        freq = frame.numbers(self.names["freq"]) if "freq" in self.names else None
        return FrameRows(frame, needs, self.formula.scope, inputs.used, freq) if inputs.n else None

    def learner(self, needs: Needs, few: Frame, source: DaskSource) -> Learner:
        head = self.for_learning(needs, few)
        assert head is not None
        return Learner(head, source.partitions().map(partial(self.for_learning, needs)))


class Scan(NamedTuple):
    """The first pass finds these totals and rows."""

    rows: int
    missing: int
    nobs: int
    weight: float
    holes: dict[str, int]
    used: int
    fingerprints: dict[int, Fingerprint]  # They are keyed by partition.
    typical: pd.DataFrame | None
    representative_rows: pd.DataFrame | None


@dataclass(frozen=True)
class ScannedFrame(ModelFrame):
    """The fields of `ModelFrame` describe `few`, which has the typical and representative rows."""

    in_memory = False

    few: Frame
    source: DaskSource
    reader: Reader
    scan: Scan

    @property
    def n(self) -> int:
        return self.scan.used

    @property
    def nobs(self) -> int:
        return self.scan.nobs

    @property
    def n_missing(self) -> int:
        return self.scan.missing

    @property
    def missing_by_column(self) -> dict[str, int]:
        return self.scan.holes

    def refuse(self, bad: Mask, what: str, remedy: str) -> None:
        if bad.any():  # A count of bad rows among so few would mislead, so only one is named.
            refuse_rows(self.few, np.arange(len(bad)) == bad.argmax(), None, what, remedy)

    def require_in_memory(self, what: str) -> None:
        refuse(what)

    def training_rows(self, terms: Part) -> Learner:
        return self.reader.learner(terms.needs, self.few, self.source)

    def dataset(
        self,
        encoding: Encoding,
        coded: CodedResponse,
        centred: Sequence[bool],
        *,
        limited: bool = True,
    ) -> Dataset:
        refuse_whole_columns(encoding, self.few)
        if limited:
            refuse_too_large(encoding, encoding.encode(self.few), self.n)
        typical = self.few.take(slice(min(self.n, TYPICAL)))
        head = Tabulator(self.reader, encoding, coded._replace(y=coded.y[:0], trials=None), centred)
        table = head.local(typical).table
        tabulator = replace(head, centres=[design.centre for design in table.designs])
        tables = self.source.partitions().map(tabulator.table)
        kept = tables.persist(self.n * row_bytes(table), locally=self.source.is_in_memory)
        return EncodedPartitions(
            kept, self.n, table.each_design(Design.loaded), local=tabulator.local
        )

    def training(self, problem: Problem, solution: Solution) -> Training:
        assert isinstance(problem.rows, EncodedPartitions)
        assert problem.rows.local is not None
        return PartitionedTraining(
            *(self.frame, None, None, problem, solution),
            source=self.source,
            few=self.few,
            local=problem.rows.local,
        )


@dataclass(frozen=True)
class EncodedPartitions(PartitionedData):
    local: Callable[[Frame], Local] | None = None  # This made each of the tables.


@dataclass(frozen=True)
class Tabulator:
    """A tabulator encodes a partition as its table."""

    reader: Reader
    encoding: Encoding
    coded: CodedResponse
    centres: Sequence[Floats | bool]

    def table(self, frame: Frame) -> InMemoryData | None:
        """Return the partition's table, or None if none of its rows is used."""
        table = self.local(frame).table
        return table if table.n else None

    def local(self, frame: Frame) -> Local:
        inputs = self.reader(frame)
        y, trials = self.coded.response.code(inputs.response, inputs.frame.row_label)
        table = inputs.table(
            self.encoding, y, self.centres, trials=trials, limited=False, expand=False
        )
        if self.coded.weights_are_trials:
            table = replace(table, trials=inputs.weights)
        return Local(inputs.complete, inputs.used, table)


def scan(data: Any, request: Request) -> ScannedFrame:
    """Make the model frame of a Dask frame, in one pass."""
    if data.ndim == 1:
        raise DataError("The data are a Dask series, not a frame. Pass series.to_frame().")
    parse, names, arrays, threads = request
    formula = parse(dict.fromkeys(map(str, data.columns)))
    for keyword, values in arrays.items():
        if not (is_dask(values) or isinstance(values, Real)):
            raise DataError(
                f"With a Dask frame, {keyword}= takes a column's name or a Dask series, not "
                f"{type(values).__name__}. Make it a column of the frame."
            )
    # A copy, because setting a column of the user's frame later must not change the fit's.
    data = data.assign(**{names[key]: v for key, v in arrays.items()}) if arrays else data.copy()
    source = DaskSource.of(
        data, tuple(dict.fromkeys([*formula.variables, *names.values()])), threads
    )
    reader = Reader(formula, names)
    if formula.learns:
        reader = _with_learned_response(source, reader)
    found = _scanned(source, reader)
    if "sampling_weights" in names:
        reader = replace(reader, mean_weight=found.weight / found.nobs)
    few = _few(found)
    inputs = replace(reader(few, whole=True), frame=Elsewhere(few, found.rows), threads=threads)
    source = replace(source, fingerprints=found.fingerprints or None)
    return ScannedFrame(**vars(inputs), few=few, source=source, reader=reader, scan=found)


def _with_learned_response(source: DaskSource, reader: Reader) -> Reader:
    """Learn a response such as `scale(y)`, whose complete rows are first found without it."""
    formula = reader.formula
    plain = replace(reader, formula=formula.with_plain_response())
    learner = plain.learner(formula.response_needs, _few(_scanned(source, plain)), source)
    return replace(reader, formula=formula.learn_from(learner))


def _scanned(source: DaskSource, reader: Reader) -> Scan:
    fingerprinter = None if source.is_in_memory else source.fingerprinter
    visit = partial(_visit, reader, source.columns, fingerprinter)
    found = source.partitions().fold(visit, partial(_merged, reader))
    if found is None:
        raise no_rows(0, False, {}, reader.formula, reader.names)
    if not found.used:
        raise no_rows(
            found.rows, found.missing < found.rows, found.holes, reader.formula, reader.names
        )
    return found


def _few(found: Scan) -> Frame:
    return Frame.of(stacked([found.typical, found.representative_rows]))


def _visit(
    reader: Reader, columns: tuple[str, ...], fingerprinter: Fingerprinter | None, frame: Partition
) -> Scan:
    inputs = reader(frame)
    freq = 1.0 if inputs.freq is None else inputs.freq
    weight = 0.0 if inputs.weights is None else float(np.sum(inputs.weights * freq))
    counts = frame.n, inputs.n_missing, inputs.nobs, weight
    fingerprints = {} if fingerprinter is None else {frame.number: fingerprinter(frame)}
    if not inputs.n:
        return Scan(
            *counts, holes(frame, reader.formula, reader.names), 0, fingerprints, None, None
        )
    spaced = _spaced(inputs.n, TYPICAL)
    typical = frame.labelled(spaced if inputs.rows is None else inputs.rows[spaced], columns)
    rare = frame.labelled(representative_rows(inputs), columns)
    return Scan(*counts, inputs.missing_by_column, inputs.n, fingerprints, typical, rare)


def _merged(reader: Reader, a: Scan, b: Scan) -> Scan:
    totals = Scan(*add(a[:-2], b[:-2]), *(a if a.used else b)[-2:])  # type: ignore[call-arg]
    if a.typical is None or b.typical is None:
        return totals
    share = round(TYPICAL * a.used / totals.used)
    shares = (a.typical, share), (b.typical, TYPICAL - share)
    typical = stacked([rows.iloc[_spaced(len(rows), count)] for rows, count in shares])
    both = stacked([a.representative_rows, b.representative_rows])
    return totals._replace(
        typical=typical, representative_rows=both.iloc[representative_rows(reader(Frame.of(both)))]
    )


def _spaced(n: int, count: int) -> Ints:
    count = min(count, n)
    return ((np.arange(count) + 0.5) * n // max(count, 1)).astype(int)
