"""Absorbed factors become a record, and are rebuilt. Entries that disagree raise a ValueError.

The levels' effects are the last of the centred coefficients. Their covariance is not saved, since
it would take the levels and the weight of nearly every row.
"""

from dataclasses import replace

from msgspec.structs import asdict

from linkfit.formula.absorbed import AbsorbedFactors
from linkfit.inference.absorbed import singletons, within_r2
from linkfit.io.saved import schema
from linkfit.io.saved.groupings import read_levels, write_levels
from linkfit.io.saved.values import ensure, require_whole_characters
from linkfit.models.absorbed.levels import Absorption, SomeLevels
from linkfit.models.fitted import Fitted


def write_absorbed(fitted: Fitted) -> schema.AbsorbedRecord | None:
    if (factors := fitted.encoding.absorbed) is None or (absorbed := fitted.absorbed) is None:
        return None
    if fitted.model.is_least_squares:
        within_r2(fitted)
    records = [
        schema.FactorRecord(
            **asdict(write_levels(own)),
            redundant=absorbed.redundant[own.name],
            singletons=singletons(fitted)[own.name],
        )
        for own in factors.factors
    ]
    return schema.AbsorbedRecord(records, absorbed.is_exact, fitted.deferred.within_deviance)


def read_factors(record: schema.AbsorbedRecord) -> AbsorbedFactors:
    ensure(len({own.name for own in record.factors}) == len(record.factors), "factors")
    return AbsorbedFactors(tuple(map(read_levels, record.factors)))


def with_absorbed(record: schema.AbsorbedRecord, fitted: Fitted) -> Fitted:
    is_plain = fitted.method == "ml" and not (fitted.whitened or fitted.smooths)
    ensure(is_plain and fitted.glm is not None and not fitted.encoding.groupings, "absorbed")
    ensure((record.within_deviance is None) != fitted.model.is_least_squares, "within_deviance")
    redundant = {own.name: _some(*own.redundant) for own in record.factors}
    lone = {own.name: _some(*own.singletons) for own in record.factors}
    deferred = replace(fitted.deferred, singletons=lone, within_deviance=record.within_deviance)
    absorbed = Absorption(redundant, record.is_exact, has_errors=False)
    return replace(fitted, absorbed=absorbed, deferred=deferred)


def _some(count: int, named: list[str]) -> SomeLevels:
    require_whole_characters(*named)
    ensure(len(named) <= count, "factors")
    return SomeLevels(count, named)
