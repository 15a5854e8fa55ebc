"""This is version 2 of the saved model, as docs/saving.md describes it.

Its names are fixed for good. msgspec checks each type and range, and `reading` and `formulas` check
how the entries fit together.
"""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct, field

from linkfit.arrays import Floats
from linkfit.formula.term_columns import MAX_TERM_COLUMNS
from linkfit.models.types import MODEL_TYPES

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Level = str | int | float | bool

if TYPE_CHECKING:
    from linkfit.models.types.base import ModelRecord as AnyModelRecord
else:
    AnyModelRecord = reduce(or_, (model.Record for model in MODEL_TYPES.values()))


class ResponseRecord(Struct):
    name: str
    classes: Annotated[tuple[Level, ...], Meta(max_length=100)]
    fractional: bool
    summed: bool
    correlated: bool


class AncillaryRecord(Struct):
    name: Literal["theta", "power"]
    estimate: float
    se: float


class ExpressionRecord(Struct):
    expression: str


Variable = str | ExpressionRecord  # A string is the name of a column.
Language = Annotated[int, Meta(ge=1, le=2)]


class TermsRecord(Struct, kw_only=True):
    terms: list[Annotated[list[Variable], Meta(min_length=1)]]
    intercept: bool
    offsets: list[Variable]
    functions: list[str]
    language: Language
    beside_levels: bool = False
    interacted: tuple[Count, ...] = ()  # These number the terms that were calls of i().


class EncoderRecord(TermsRecord, kw_only=True):
    states: dict[str, Any]  # Each is a dataclass of `formula.transforms`, chosen by its function.
    factors: list[tuple[Variable, Annotated[tuple[Level, ...], Meta(min_length=1)]]]
    widths: list[tuple[Variable, Annotated[int, Meta(ge=1, le=MAX_TERM_COLUMNS)]]]
    kept: list[Count]
    categorical: list[str]
    base_positions: list[Count]  # Each factor's base had this place among its levels before `ref=`.


class ScopeRecord(Struct):
    functions: list[str]
    language: Language
    states: dict[str, Any]


class FormulaRecord(Struct):
    text: str
    response: Variable
    scope: ScopeRecord
    parts: list[TermsRecord]


class PartRecord(Struct):
    name: str
    terms: EncoderRecord


class RowColumns(Struct):
    offset: str | None
    exposure: str | None
    weights: str | None
    freq: str | None
    sampling_weights: str | None
    subset: str | None = None


class SparseRecord(Struct):
    shape: tuple[Annotated[int, Meta(ge=0, lt=2**24)], Annotated[int, Meta(ge=0, lt=2**24)]]
    rows: list[Count]
    columns: list[Count]
    values: Floats


class ConeRecord(Struct):
    directions: SparseRecord
    cone: SparseRecord


class CoefficientsRecord(Struct):
    names: list[str]
    groups: list[Level] | None
    estimates: Floats
    centres: Floats
    centred: Floats
    aliased: list[Count]
    aliasing: ConeRecord | None
    separation: ConeRecord | None


class CovarianceRecord(Struct, tag_field="type", tag="root"):
    root: Floats
    diagonal: Floats | None
    signs: Floats | None


class WaldRecord(Struct, tag_field="type", tag="wald"):
    covariance: CovarianceRecord
    df: float


class SandwichRecord(WaldRecord, tag="sandwich"):
    label: str
    clusters: Annotated[int, Meta(ge=2, le=2**63 - 1)] | None
    missed: CovarianceRecord | None
    noise: Floats | None
    hotelling: bool
    strata: Positive = 1


class PosteriorRecord(Struct, tag_field="type", tag="posterior"):
    sampler: str
    chains: Positive
    unbounded: tuple[Count, ...]
    ess: Floats
    draws: Floats
    extras: list[tuple[Literal["dispersion", "theta", "power"], Floats]]


class PenaltyRecord(Struct, tag_field="type", tag="unavailable", rename={"lam": "lambda"}):
    lam: Annotated[float, Meta(ge=0)]
    l1_ratio: Annotated[float, Meta(ge=0, le=1)]


class SatterthwaiteRecord(Struct, tag_field="type", tag="satterthwaite"):
    covariance: CovarianceRecord


UncertaintyRecord = (
    WaldRecord | SandwichRecord | PosteriorRecord | PenaltyRecord | SatterthwaiteRecord
)


class LevelsRecord(Struct):
    name: str
    variables: Annotated[tuple[str, ...], Meta(min_length=1)]
    levels: tuple[tuple[Level, ...], ...]
    combinations: list[list[Count]] | None


class FactorRecord(LevelsRecord):
    redundant: tuple[Count, list[str]]  # These are a count, and the names of the first few.
    singletons: tuple[Count, list[str]]


class AbsorbedRecord(Struct):
    factors: Annotated[list[FactorRecord], Meta(min_length=1)]
    is_exact: bool
    within_deviance: float | None


class GroupingRecord(LevelsRecord):
    part: Count
    terms: Annotated[list[EncoderRecord], Meta(min_length=1)]
    independent: tuple[bool, ...]
    columns: list[str]
    factor: Floats
    modes: Floats


class PrecisionRecord(Struct):
    groupings: tuple[Count, Count]
    levels: tuple[list[Count], list[Count]] | None
    values: Floats


class SensitivityRecord(Struct):
    modes: Floats
    factor: Floats
    log_sigma: Floats
    covariance: Floats
    between: Floats
    excess: Floats = field(default_factory=lambda: np.zeros(0))


class RandomRecord(Struct):
    reml: bool
    points: Positive | None
    groupings: Annotated[list[GroupingRecord], Meta(min_length=1)]
    precision: list[PrecisionRecord]
    sensitivity: SensitivityRecord


class SmoothsRecord(Struct):
    shares: Floats
    test_shares: Floats
    grams: list[Floats]
    edf: Annotated[float, Meta(ge=0, le=2**63)]
    corrected_edf: Annotated[float, Meta(ge=0, le=2**63)]
    criterion: float


class StatisticsRecord(Struct):
    nobs: Positive
    rows: Positive
    n_missing: Count
    missing: dict[str, Count]
    rank: Count
    df_pearson: float
    iterations: Count
    separated_rows: Count
    deviance: float
    null_deviance: float
    loglik: float
    pearson_chi2: float
    dispersion: float


class DiagnosticsRecord(Struct):
    outcomes: tuple[float, float, float] | None
    excess_spread: float | None
    inflation: dict[str, float] | None
    effective_clusters: dict[str, float] | None
    link_variances: tuple[float, float, float] | None = None
    information: dict[str, float] | None = None


class FindingRecord(Struct):
    code: str
    message: str
    remedy: str


class SavedModel(Struct):
    model: AnyModelRecord
    method: Literal["ml", "firth", "penalised", "bayes"]
    ancillary: AncillaryRecord | None
    response: ResponseRecord
    formula: FormulaRecord
    parts: list[PartRecord]
    row_columns: RowColumns
    coefficients: CoefficientsRecord
    uncertainty: UncertaintyRecord
    statistics: StatisticsRecord
    diagnostics: DiagnosticsRecord
    warnings: list[FindingRecord]
    random: RandomRecord | None = None
    smooths: SmoothsRecord | None = None
    absorbed: AbsorbedRecord | None = None
