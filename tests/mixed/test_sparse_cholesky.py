"""The factorization over several groupings, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from linkfit.marginal.structure import GroupingLayout, Structure, _two_of

ROWS = np.arange(1800)


def nested(rng):
    return [ROWS // 6, ROWS // 24, ROWS // 360]


def banded(rng):
    return [ROWS // 6, ROWS // 12 + rng.integers(3, size=len(ROWS))]


def crossed(rng):
    return [ROWS // 9, rng.integers(50, size=len(ROWS)), rng.integers(4, size=len(ROWS))]


def sparsely_crossed(rng):
    moved = rng.random(len(ROWS)) < 0.15
    return [ROWS // 4, np.where(moved, rng.integers(200, size=len(ROWS)), ROWS // 9)]


def hub(rng):
    return [ROWS // 3, np.where(ROWS % 3, ROWS // 12 + ROWS % 3, 0)]


def hub_and_leaves(rng):
    """A level meets the hub in some groups, and in others levels that never meet the hub."""
    own = 1 + ROWS // 8
    return [ROWS // 2, np.where(ROWS % 2, own, np.where(own % 3, own - own % 3, 0))]


PATTERNS = [nested, banded, crossed, sparsely_crossed, hub, hub_and_leaves]


def system(pattern, widths):
    """Return a structure, the entries of Z'Z, and Z'Z + I in full."""
    rng = np.random.default_rng(0)
    codes = [np.unique(own, return_inverse=True)[1] for own in pattern(rng)]
    groupings = [
        GroupingLayout(f"g{k}", own.max() + 1, "abc"[:width], [range(width)])
        for k, (own, width) in enumerate(zip(codes, widths, strict=False))
    ]
    cells = [np.unique(codes[a] * groupings[b].levels + codes[b]) for a, b in _two_of(groupings)]
    structure = Structure(groupings, cells)
    z = np.zeros((len(ROWS), structure.effects))
    for k, own in enumerate(codes):
        z[ROWS, structure.unknowns(k, own)] = rng.normal(size=(widths[k], len(ROWS)))
    gram = z.T @ z
    return structure, gram[structure._coordinates], gram + np.eye(len(gram))


@pytest.mark.parametrize("widths", [(1, 1, 1), (2, 1, 3), (1, 2, 1)])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_determinant_solves_and_inverse(pattern, widths):
    structure, entries, matrix = system(pattern, widths)
    rng, inverse = np.random.default_rng(1), np.linalg.inv(matrix)
    factored, right = structure.factorize(entries), rng.normal(size=(len(matrix), 3))
    assert factored.logdet() == pytest.approx(np.linalg.slogdet(matrix)[1], rel=1e-12)
    assert_allclose(factored.solve(right), inverse @ right, atol=1e-11)
    assert_allclose(structure.product(entries, right) + right, matrix @ right, atol=1e-10)
    selected = structure.selected_inverse(factored)
    assert_allclose(selected, inverse[structure._coordinates], atol=1e-12)
    anywhere = rng.integers(len(matrix), size=(2, 300))
    assert_allclose(factored.inverse_entries(*anywhere), inverse[*anywhere], atol=1e-12)


@pytest.mark.parametrize("pattern", [nested, banded, hub])
def test_the_ordering_leaves_little_fill_where_there_need_be_none(pattern):
    structure, entries, _ = system(pattern, (1, 1, 1))
    assert structure.factorize(entries).pattern.size < 2 * structure.n_entries


def test_free_crossings_are_left_to_dense_algebra():
    structure, entries, _ = system(crossed, (1, 1, 1))
    assert structure.factorize(entries).pattern.dense == 54


@pytest.mark.parametrize("place", [0, -1])
def test_a_matrix_that_is_not_definite_has_no_factor(place):
    structure, entries, _ = system(crossed, (1, 1, 1))
    entries[np.flatnonzero(np.equal(*structure._coordinates))[place]] = -2
    assert structure.factorize(entries) is None
