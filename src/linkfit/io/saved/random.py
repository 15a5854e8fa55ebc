"""Random effects become records, and are rebuilt. Entries that disagree raise a ValueError."""

from collections.abc import Sequence
from math import comb, prod

import numpy as np
from msgspec.structs import asdict, astuple
from scipy import linalg

from linkfit.arrays import Floats
from linkfit.formula import Functions
from linkfit.formula.random import MOST_COLUMNS, GroupEncoder
from linkfit.io.saved import schema
from linkfit.io.saved.formulas import read_encoder, write_encoder
from linkfit.io.saved.groupings import read_cells, read_levels, write_levels
from linkfit.io.saved.values import LARGEST, ensure
from linkfit.lazy import Lazy
from linkfit.marginal.optimum import Slopes
from linkfit.marginal.structure import Structure
from linkfit.models.mixed.effects import RandomEffects, groupings_of


def write_random(encoders: Sequence[GroupEncoder], random: RandomEffects) -> schema.RandomRecord:
    structure, slopes = random.structure, random.slopes.value
    each = zip(encoders, structure.columns, structure.by_grouping(random.modes), strict=True)
    precision = [
        schema.PrecisionRecord((a, b), None if a == b else (left.tolist(), right.tolist()), values)
        for (a, b, left, right), values in zip(
            structure.pairs, structure.by_pair(random.gram), strict=True
        )
    ]
    return schema.RandomRecord(
        reml=random.reml,
        points=random.points,
        groupings=[_grouping(one, random.factor[own, own], modes) for one, own, modes in each],
        precision=precision,
        sensitivity=schema.SensitivityRecord(slopes.modes.T, *slopes[1:]),
    )


def _grouping(own: GroupEncoder, factor: Floats, modes: Floats) -> schema.GroupingRecord:
    return schema.GroupingRecord(
        **asdict(write_levels(own)),
        part=own.part,
        terms=list(map(write_encoder, own.encoders)),
        independent=own.independent,
        columns=own.columns,
        factor=factor,
        modes=modes,
    )


def read_groupings(
    record: schema.RandomRecord, parts: int, functions: Functions | None
) -> tuple[GroupEncoder, ...]:
    ensure(len({own.name for own in record.groupings}) == len(record.groupings), "groupings")
    return tuple(_encoder(own, parts, functions) for own in record.groupings)


def _encoder(own: schema.GroupingRecord, parts: int, functions: Functions | None) -> GroupEncoder:
    levels = read_levels(own)
    ensure(own.part < parts, "part")
    ensure(len(own.independent) == len(own.terms), "independent")
    encoders = tuple(read_encoder(terms, functions) for terms in own.terms)
    ensure(all(one.names and not one.learned.terms.offsets for one in encoders), "terms")
    found = GroupEncoder(
        **vars(levels), part=own.part, encoders=encoders, independent=own.independent
    )
    ensure(own.columns == found.columns and len(own.columns) <= MOST_COLUMNS, "columns")
    return found


def read_random(
    record: schema.RandomRecord, encoders: Sequence[GroupEncoder], root: Floats
) -> RandomEffects:
    """`root` is that of the coefficients' covariance."""
    structure = _structure(record.precision, encoders)
    modes, factors = [], []
    for own, grouping in zip(record.groupings, structure.groupings, strict=True):
        modes.append(_shaped(own.modes, (grouping.width, grouping.levels), "modes").ravel())
        factors.append(_shaped(own.factor, (grouping.width,) * 2, "factor"))
    views = structure.by_pair(gram := np.empty(structure.n_entries))
    for view, block in zip(views, record.precision, strict=True):
        view[:] = _shaped(block.values, view.shape, "precision")
    slopes = _slopes(record.sensitivity, structure, root.shape[1])
    return RandomEffects(
        *(structure, linalg.block_diag(*factors), np.concatenate(modes), gram),
        slopes=Lazy(lambda: slopes),
        points=record.points,
        reml=record.reml,
    )


def _structure(
    blocks: Sequence[schema.PrecisionRecord], encoders: Sequence[GroupEncoder]
) -> Structure:
    count, crossings = len(encoders), []
    ensure(len(blocks) == count + comb(count, 2), "precision")
    for block in blocks[count:]:
        ensure(max(block.groupings) < count, "precision")
        sizes = [encoders[k].count for k in block.groupings]
        crossings.append(read_cells(block.levels or (), sizes, "precision"))
    structure = Structure(groupings_of(encoders), crossings)
    pairs = [pair[:2] for pair in structure.pairs]
    ensure(pairs == [block.groupings for block in blocks], "precision")
    return structure


def _slopes(record: schema.SensitivityRecord, structure: Structure, columns: int) -> Slopes:
    """The first columns of the root move the coefficients alone, and the last the variances."""
    last, width = len(record.log_sigma), structure.width
    first = len(record.modes) - last
    ensure(0 <= first <= columns <= first + last, "sensitivity")
    shapes = (
        (first + last, structure.effects),
        (last, width, width),
        (last,),
        (last, first, first),
        (width,),
        (first if record.excess.size else 0,) * 2,
    )
    pairs = zip(astuple(record), shapes, strict=True)
    modes, *rest = (_shaped(values, shape, "sensitivity") for values, shape in pairs)
    return Slopes(np.ascontiguousarray(modes.T), *rest)


def _shaped(values: Floats, shape: tuple[int, ...], entry: str) -> Floats:
    """Check an array. As lists, an empty one has lost its later axes."""
    fits = values.shape == shape or values.size == prod(shape) == 0
    ensure(fits and (abs(values) < LARGEST).all(), entry)
    return values.reshape(shape)
