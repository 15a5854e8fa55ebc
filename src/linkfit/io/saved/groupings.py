"""The levels of a grouping become a record, and are rebuilt. A faulty one raises a ValueError."""

from collections.abc import Sequence
from itertools import chain
from math import prod

import numpy as np

from linkfit.arrays import Ints
from linkfit.formula.grouping import Grouping
from linkfit.io.saved import schema
from linkfit.io.saved.values import ensure, require_whole_characters


def write_levels(own: Grouping) -> schema.LevelsRecord:
    combinations = None
    if own.combinations is not None:
        combinations = [of_variable.tolist() for of_variable in own.split(own.combinations)]
    return schema.LevelsRecord(own.name, own.variables, own.levels, combinations)


def read_levels(own: schema.LevelsRecord) -> Grouping:
    sizes = [len(levels) for levels in own.levels]
    require_whole_characters(own.name, *own.variables, *chain(*own.levels))
    ensure(len(set(own.variables)) == len(own.variables) == len(sizes), "variables")
    ensure([len(set(levels)) for levels in own.levels] == sizes and min(sizes), "levels")
    ensure((own.combinations is None) == (len(sizes) == 1), "combinations")
    combinations = None
    if own.combinations is not None:
        combinations = read_cells(own.combinations, sizes, "combinations")
    return Grouping(own.name, own.variables, own.levels, combinations)


def read_cells(places: Sequence[list[int]], sizes: Sequence[int], entry: str) -> Ints:
    """Number combinations of levels, which must be in order and leave no level out."""
    ensure(len(places) == len(sizes) and len(set(map(len, places))) == 1, entry)
    pairs = zip(places, sizes, strict=True)
    ensure(all(set(own) == set(range(size)) for own, size in pairs) and prod(sizes) < 2**62, entry)
    cells = np.asarray(np.ravel_multi_index(tuple(places), sizes))
    ensure((np.diff(cells) > 0).all(), entry)
    return cells
