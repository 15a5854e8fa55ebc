"""Knots, scales and levels are learned from partitions, in passes that all the terms share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from linkfit.arrays import Floats
from linkfit.dask.partitions import Partitions
from linkfit.dask.quantiles import quantiles
from linkfit.formula.bases import MAX_DEGREE
from linkfit.formula.in_memory import FrameRows, Values, none_between
from linkfit.formula.learning import StatefulTransform
from linkfit.formula.smooths.points import distinct_points
from linkfit.frames import Factor, Frame, Level
from linkfit.frames.stacking import joined_levels
from linkfit.solve.dataset import add

_FIRST_ROWS = 1024


class _UnansweredError(Exception):
    """A stateful transform must wait for a pass. It then starts again, with one more answer."""

    def __init__(self, visit: Callable[[Values], Any], merge: Callable[[Any, Any], Any]) -> None:
        self.visit, self.merge = visit, merge


class _Summary(NamedTuple):
    weight: float
    total: float
    low: float
    high: float
    distinct: Floats  # It holds as many distinct values as a polynomial can need.


def _summarised(sample: Values) -> _Summary:
    distinct = np.unique(sample.values[:_FIRST_ROWS])
    if len(distinct) <= MAX_DEGREE:
        distinct = np.unique(sample.values)
    total, (low, high) = sample.total(np.asarray), sample.span()
    return _Summary(sample.count(), total, low, high, distinct[: MAX_DEGREE + 1])


def _both(a: _Summary, b: _Summary) -> _Summary:
    distinct = np.union1d(a.distinct, b.distinct)[: MAX_DEGREE + 1]
    low, high = min(a.low, b.low), max(a.high, b.high)
    return _Summary(a.weight + b.weight, a.total + b.total, low, high, distinct)


@dataclass
class _Replay:
    """This `ColumnSample` gives the answers so far, in the order in which they were asked for."""

    label: str
    answers: Iterator[Any]

    def _ask(self, visit: Callable[[Values], Any], merge: Callable[[Any, Any], Any]) -> Any:
        for answer in self.answers:
            return answer
        raise _UnansweredError(visit, merge)

    @cached_property
    def _summary(self) -> _Summary:
        return self._ask(_summarised, _both)

    def count(self) -> float:
        return self._summary.weight

    def mean(self) -> float:
        return self._summary.total / self._summary.weight

    def total(self, of: Callable[[Floats], Floats]) -> float:
        return self._ask(partial(Values.total, of=of), add)

    def span(self) -> tuple[float, float]:
        return self._summary.low, self._summary.high

    def quantiles(self, shares: Floats, low: float = -np.inf, high: float = np.inf) -> Floats:
        least, greatest = self.span()
        found = quantiles(self._ask, shares, max(low, least), min(high, greatest))
        if found is None:
            raise none_between(self.label, low, high)
        return found

    def has_distinct(self, count: int) -> bool:
        return len(self._summary.distinct) >= count

    def distinct(self, variables: slice) -> Floats:
        return self._ask(partial(Values.distinct, variables=variables), _more_points)

    def sums(self, of: Callable[[Floats, Floats | None], Floats]) -> Floats:
        return self._ask(partial(Values.sums, of=of), add)


def _more_points(first: Floats, second: Floats) -> Floats:
    return distinct_points(np.hstack([first, second]))


@dataclass(frozen=True)
class Learner:
    """These `TrainingRows` lie in partitions. `few` shows each level of the stateless factors."""

    few: FrameRows
    parts: Partitions[FrameRows]

    @property
    def head(self) -> Frame:
        return self.few.head

    def levels(self, read: Callable[[Frame], Factor], learned: bool) -> list[Level]:
        if not learned:
            return self.few.levels(read, learned)
        known, seen = self.parts.fold(partial(_levels, read), _more_levels)
        return [level for level in known if level in seen]

    def learn(self, stateful: Sequence[StatefulTransform]) -> list[Any]:
        answers: list[list[Any]] = [[] for _ in stateful]
        while True:
            states, questions = [], {}
            for k, (label, read, learn) in enumerate(stateful):
                try:
                    states.append(learn(_Replay(label, iter(answers[k]))))
                except _UnansweredError as question:
                    questions[k] = label, read, question.visit, question.merge
            if not questions:
                return states
            asked = list(questions.values())
            found = self.parts.fold(partial(_answers, asked), partial(_more_answers, asked))
            for k, answer in zip(questions, found, strict=True):
                answers[k].append(answer)


def _answers(asked: Sequence[Any], rows: FrameRows) -> list[Any]:
    return [visit(rows.sample(label, read)) for label, read, visit, _ in asked]


def _more_answers(asked: Sequence[Any], first: list[Any], second: list[Any]) -> list[Any]:
    return [merge(a, b) for (*_, merge), a, b in zip(asked, first, second, strict=True)]


class _Levels(NamedTuple):
    known: list[Level]
    seen: set[Level]

    def __deepcopy__(self, memo: Any) -> "_Levels":
        """No merge edits these, so the copy that guards against that would be wasted."""
        return self


def _levels(read: Callable[[Frame], Factor], rows: FrameRows) -> _Levels:
    return _Levels(list(read(rows.head).levels), set(rows.levels(read, True)))


def _more_levels(a: _Levels, b: _Levels) -> _Levels:
    return _Levels(joined_levels(a.known, b.known), a.seen | b.seen)
