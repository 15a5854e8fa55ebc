"""For rows in memory, this finds the usable ones and the statistics that transforms learn."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.errors import DataError
from linkfit.formula.evaluate import Scope
from linkfit.formula.learning import StatefulTransform
from linkfit.formula.needs import Needs
from linkfit.formula.smooths.points import distinct_points
from linkfit.frames.columns import Factor, Level
from linkfit.frames.frame import Frame, union

_FIRST_ROWS = 8192


class MissingMask:
    """This marks the rows that lack a value, and refuses used rows that are not finite."""

    def __init__(self, frame: Frame, needs: Needs, scope: Scope, used: Mask | None) -> None:
        self.frame, self.used = frame, used
        self.missing = needs.missing(frame, scope, used)
        for run in frame.runs(needs.columns):
            if run.infinite is not None and not isinstance(run.values, Factor):
                if (row := self.first_used(run.infinite)) is not None:
                    name = run.names[np.isinf(run.values[:, row]).argmax()]
                    raise DataError(
                        f"'{name}' is infinite in {frame.row_label(row)}. "
                        "Correct the value, or set it to NaN to leave the row out."
                    )
                self.leave_out(run.infinite)

    def first_used(self, faulty: Mask) -> int | None:
        if self.used is not None:
            faulty = faulty & self.used
        if self.missing is not None:
            faulty = faulty & ~self.missing
        return int(faulty.argmax()) if faulty.any() else None

    def leave_out(self, rows: Mask) -> None:
        self.missing = union((self.missing, rows))

    def require_finite(self, label: str, values: Floats | Factor) -> None:
        """Refuse an expression that has no value on a used row whose columns all have one."""
        good = values.codes >= 0 if isinstance(values, Factor) else np.isfinite(values)
        if good.all():
            return
        faulty = np.asarray(~np.atleast_2d(good).all(axis=0))
        if (row := self.first_used(faulty)) is not None:
            infinite = not isinstance(values, Factor) and np.isinf(values[..., row]).any()
            raise DataError(
                f"'{label}' is {'infinite' if infinite else 'undefined (NaN)'} in "
                f"{self.frame.row_label(row)}, though no value there is missing. "
                "Change the expression, or drop the rows that it does not suit."
            )
        self.leave_out(faulty)


class FrameRows:
    """These `TrainingRows` are the rows of one frame that are used and complete."""

    def __init__(
        self, frame: Frame, needs: Needs, scope: Scope, used: Mask | None, freq: Floats | None
    ) -> None:
        if freq is not None and not (freq > 0).all():
            used = freq > 0 if used is None else used & (freq > 0)
        self.head, self._freq = frame, freq
        self._missing_mask = MissingMask(frame, needs, scope, used)
        if (missing := self._missing_mask.missing) is not None:
            used = ~missing if used is None else used & ~missing
        if used is not None and not used.any():
            raise DataError(_no_rows_message(frame, needs.columns))
        self._used = used

    def levels(self, read: Callable[[Frame], Factor], learned: bool) -> list[Level]:
        factor = read(self.head)
        seen = np.zeros(len(factor.levels) + 1, bool)
        start, stop = 0, _FIRST_ROWS
        while start < len(factor):  # Usually every level shows early.
            codes = factor.codes[start:stop]
            seen[codes if self._used is None else codes[self._used[start:stop]]] = True
            if stop < len(factor) and seen[:-1].all():
                break
            start, stop = stop, 2 * stop
        return factor.occurring(seen[:-1])

    def learn(self, stateful: Sequence[StatefulTransform]) -> list[Any]:
        return [learn(self.sample(label, read)) for label, read, learn in stateful]

    def sample(self, label: str, read: Callable[[Frame], Floats]) -> "Values":
        values, freq = read(self.head), self._freq
        self._missing_mask.require_finite(label, values)
        if self._used is not None:
            values = values.compress(self._used, axis=-1)
            freq = None if freq is None else freq[self._used]
        return Values(label, values, freq)


def _no_rows_message(frame: Frame, columns: tuple[str, ...]) -> str:
    message = "There are no usable rows: each has a missing value or a weight of zero."
    for run in frame.runs(columns):
        if run.missing is not None:
            values = run.values
            gaps = run.missing[None] if isinstance(values, Factor) else np.isnan(values)
            counts = gaps.sum(axis=1)
            if counts.max() == frame.n:
                return f"{message} '{run.names[counts.argmax()]}' is always missing; leave it out."
    return f"{message} Leave out the columns that are missing most often."


def none_between(label: str, low: float, high: float) -> DataError:
    return DataError(f"No value of '{label}' lies in [{low}, {high}]. Widen the range.")


class Values:
    """This is a `ColumnSample` in memory."""

    def __init__(self, label: str, values: Floats, freq: Floats | None) -> None:
        self.label, self.values, self.freq = label, values, freq

    def count(self) -> float:
        return float(len(self.values) if self.freq is None else self.freq.sum())

    def mean(self) -> float:
        return self.total(np.asarray) / self.count()

    def total(self, of: Callable[[Floats], Floats]) -> float:
        terms = of(self.values)
        return float(np.sum(terms if self.freq is None else terms * self.freq))

    def span(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())

    def quantiles(self, shares: Floats, low: float = -np.inf, high: float = np.inf) -> Floats:
        inside = (self.values >= low) & (self.values <= high)
        values = self.values[inside]
        if not len(values):
            raise none_between(self.label, low, high)
        if self.freq is None:
            return np.quantile(values, shares)
        order = np.argsort(values)
        ends = np.cumsum(self.freq[inside][order])
        rank, fraction = np.divmod(max(ends[-1] - 1, 0) * shares, 1)
        below, above = (
            values[order[np.searchsorted(ends[:-1], at, side="right")]] for at in (rank, rank + 1)
        )
        return below + fraction * (above - below)

    def has_distinct(self, count: int) -> bool:
        return any(len(np.unique(x)) >= count for x in (self.values[:_FIRST_ROWS], self.values))

    def distinct(self, variables: slice) -> Floats:
        return distinct_points(self.values[variables])

    def sums(self, of: Callable[[Floats, Floats | None], Floats]) -> Floats:
        return of(self.values, self.freq)
