"""Absorbed factors become a record, and are rebuilt. Entries that disagree raise a ValueError.

The levels' effects are the last of the centred coefficients. Their covariance is not saved, since
it would take the levels and the weight of nearly every row.
"""

from dataclasses import replace

import numpy as np
from msgspec.structs import asdict

from linkfit.formula.absorbed import AbsorbedFactors
from linkfit.inference.absorbed import level_sizes, within_r2
from linkfit.io.saved import schema
from linkfit.io.saved.groupings import read_levels, write_levels
from linkfit.io.saved.values import ensure, require_whole_characters
from linkfit.models.absorbed.levels import Absorption, LevelSizes
from linkfit.models.fitted import Fitted


def write_absorbed(fitted: Fitted) -> schema.AbsorbedRecord | None:
    if (factors := fitted.encoding.absorbed) is None or (absorbed := fitted.absorbed) is None:
        return None
    if fitted.model.is_least_squares:
        within_r2(fitted)
    sizes = level_sizes(fitted)
    records = [
        schema.FactorRecord(
            **asdict(write_levels(own)),
            redundant=absorbed.redundant[own.name],
            **sizes[own.name]._asdict(),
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
    sizes = {}
    for own in record.factors:
        require_whole_characters(*own.named)
        ensure(1 <= own.harmonic_mean < np.inf and len(own.named) <= own.singletons, "factors")
        sizes[own.name] = LevelSizes(own.singletons, own.named, own.harmonic_mean)
    redundant = {own.name: own.redundant for own in record.factors}
    deferred = replace(fitted.deferred, level_sizes=sizes, within_deviance=record.within_deviance)
    absorbed = Absorption(redundant, record.is_exact, has_errors=False)
    return replace(fitted, absorbed=absorbed, deferred=deferred)
