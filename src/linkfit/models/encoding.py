"""How any frame becomes a model's predictors: the same way for fitting and for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkfit.arrays import Floats, Ints, Mask
from linkfit.design.design import Design
from linkfit.design.pieces import Intercept, Piece, select
from linkfit.errors import DataError
from linkfit.formula import Encoded, Encoder, Formula
from linkfit.formula.absorbed import AbsorbedFactors
from linkfit.formula.grouping import Grouping
from linkfit.formula.random import GroupEncoder
from linkfit.frames import Frame
from linkfit.frames.frame import union


class Predictor(NamedTuple):
    """Where one linear predictor's columns come from."""

    part: int | None  # which encoder; None for a lone intercept
    columns: tuple[int, ...] | None = None  # some of the encoder's columns, if not all
    offset: bool = True  # whether the part's offsets are added to it


class ModelTerm(NamedTuple):
    """A term of the formula, with its coefficients in all predictors."""

    label: str
    part: int
    columns: Ints
    factors: frozenset[str]
    variables: tuple[str, ...]


class Columns(NamedTuple):
    """A frame, encoded but not yet centred."""

    pieces: tuple[Sequence[Piece], ...]  # by predictor
    offsets: tuple[Floats | None, ...]
    missing: Mask | None
    unseen: dict[str, Mask]


def array_column(keyword: str) -> str:
    """Name the column in which a keyword's array is kept beside the frame's own."""
    return f"({keyword})"


@dataclass(frozen=True)
class Encoding:
    formula: Formula
    encoders: tuple[Encoder, ...]  # by part of the formula
    predictors: tuple[Predictor, ...]
    summed: bool = False  # The response is a sum over the exposure, as a policy's cost is.
    offset: str | None = None  # columns that add to the first part
    exposure: str | None = None
    weights: str | None = None  # columns that scoring other rows reads again
    freq: str | None = None
    sampling_weights: str | None = None
    subset: str | None = None  # It chose the training rows, and says nothing of other rows.
    groupings: tuple[GroupEncoder, ...] = field(default=(), kw_only=True)  # of the random terms
    absorbed: AbsorbedFactors | None = field(default=None, kw_only=True)

    @property
    def all_encoders(self) -> tuple[Encoder, ...]:
        """The encoders of the parts, and then of the random terms."""
        return *self.encoders, *(own for grouping in self.groupings for own in grouping.encoders)

    @property
    def all_groupings(self) -> tuple[Grouping, ...]:
        """The groupings of the random terms, and the absorbed factors."""
        return *self.groupings, *(self.absorbed.factors if self.absorbed else ())

    def encoders_for(self, random: str | None) -> tuple[Encoder, ...]:
        """Return the encoders whose variables a prediction with this `random=` reads."""
        return self.encoders if random == "zero" else self.all_encoders

    def names(self, k: int) -> list[str]:
        """Name the columns of predictor k, but for any absorbed levels."""
        part, columns, _ = self.predictors[k]
        names = ["Intercept"] if part is None else self.encoders[part].names
        return names if columns is None else [names[j] for j in columns]

    @cached_property
    def terms(self) -> list[ModelTerm]:
        """The terms in the formula's order, part by part. Intercepts are not terms."""
        # By part and predictor, these are the coefficients of the columns.
        places: dict[int, list[Ints]] = {}
        at = 0
        for k, (part, columns, _) in enumerate(self.predictors):
            width = len(self.names(k))
            if part is not None:
                place = np.full(len(self.encoders[part].names), -1)
                place[slice(None) if columns is None else list(columns)] = at + np.arange(width)
                places.setdefault(part, []).append(place)
            at += width
        found = []
        for part, rows in places.items():
            table = np.array(rows)
            for term in self.encoders[part].terms:
                cells = table[:, term.columns.start : term.columns.stop]
                factors, variables = frozenset(term.factors), tuple(term.variables)
                found.append(ModelTerm(term.label, part, cells[cells >= 0], factors, variables))
        return found

    def encode(self, frame: Frame, unseen: str = "error", used: Mask | None = None) -> Columns:
        """Encode every row of the frame. Only `used` rows can raise an error."""
        parts = [encoder.encode(frame, unseen=unseen, used=used) for encoder in self.encoders]
        if self.absorbed is not None:
            parts[0] = _beside(parts[0], self.absorbed.encode(frame, unseen, used))
        offsets = [part.offset for part in parts]
        extra = self._keyword_offset(frame, used)
        if extra is not None:
            offsets[0] = extra if offsets[0] is None else offsets[0] + extra
        missing = union(part.missing for part in parts)
        if extra is not None and (holes := np.isnan(extra)).any():
            missing = union([missing, holes])
        made = {p[:2]: _pieces(p, parts) for p in dict.fromkeys(self.predictors)}
        pieces = tuple(made[p[:2]] for p in self.predictors)
        new_levels = {label: rows for part in parts for label, rows in part.unseen.items()}
        return Columns(pieces, self.by_predictor(offsets), missing, new_levels)

    def by_predictor(self, offsets: Sequence[Floats | None]) -> tuple[Floats | None, ...]:
        """Return each predictor's offset, given each part's."""
        parts = (p.part if p.offset else None for p in self.predictors)
        return tuple(None if part is None else offsets[part] for part in parts)

    def designs(
        self,
        columns: Columns,
        n: int,
        centres: Sequence[Floats | bool],
        rows: Ints | None = None,
        expand: bool | None = None,
    ) -> tuple[Design, ...]:
        """Build a design per predictor. Predictors with the same columns share one."""
        made: dict[int, Design] = {}
        for pieces, centre in zip(columns.pieces, centres, strict=True):
            if id(pieces) not in made:
                made[id(pieces)] = Design.of(pieces, n, rows=rows, centre=centre, expand=expand)
        return tuple(made[id(pieces)] for pieces in columns.pieces)

    def _keyword_offset(self, frame: Frame, used: Mask | None) -> Floats | None:
        total = None
        for keyword, name in (("offset", self.offset), ("exposure", self.exposure)):
            if name is None:
                continue
            if name == array_column(keyword) and name not in frame:
                raise DataError(
                    f"The fit's {keyword} was an array, so the new rows need their own: pass "
                    f"{keyword}= here too, or fit with a column's name."
                )
            values = frame.numbers(name)
            bad = np.isinf(values) | (values < 0) if keyword == "exposure" else np.isinf(values)
            refuse_rows(frame, bad, used, f"The {keyword} '{name}' is negative or infinite")
            with np.errstate(all="ignore"):
                values = np.log(values) if keyword == "exposure" else values.copy()
            total = values if total is None else total + values
        return total


def refuse_rows(
    frame: Frame, bad: Mask, used: Mask | None, what: str, remedy: str = "Correct or drop it."
) -> None:
    """Raise a DataError that names the first used row that is bad."""
    if bad.any() and len(rows := np.flatnonzero(bad if used is None else bad & used)):
        more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        raise DataError(f"{what} in {frame.row_label(int(rows[0]))}{more}. {remedy}")


def _beside(part: Encoded, levels: Encoded) -> Encoded:
    missing = union([part.missing, levels.missing])
    return Encoded(part.pieces + levels.pieces, part.offset, missing, part.unseen | levels.unseen)


def _pieces(predictor: Predictor, parts: Sequence[Encoded]) -> Sequence[Piece]:
    if predictor.part is None:
        return [Intercept()]
    pieces = parts[predictor.part].pieces
    return pieces if predictor.columns is None else select(pieces, predictor.columns)
