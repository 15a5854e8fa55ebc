"""Microaggregation: a smaller cone whose rays are averages of rows, so that it gives none away.

Averages lie inside the exact cone, so whatever the smaller one contains is truly contained.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints
from linkfit.solve.cone import as_dense, cleaned, interior_of_dual, sized_parts

GROUP = 5  # This many rows make an average. Larger groups lie further from the cone's boundary.
MOST_GROUPS = 128  # More would cover more new rows, and make each slower to predict.
_CANDIDATES = 4096  # Groups are drawn from this many of the outermost rays.
MOST_RAYS = 256  # A part with this many rays, beyond a few for each axis, is averaged.
_RAYS_PER_AXIS = 4


def large_parts(simple: Any) -> list[Ints]:
    """List the columns of each part of a simplified cone that has a ray for very many rows."""
    parts, widths, counts = sized_parts(simple)
    is_large = (widths > 2) & (counts > MOST_RAYS + _RAYS_PER_AXIS * widths)
    return [np.flatnonzero(parts == part) for part in np.flatnonzero(is_large)]


def averaged(rays: Any, moved: Any, parts: list[Ints]) -> Any:
    """Replace the rays that touch the parts by averages. `moved` has them in the parts' basis."""
    by_column, untouched, groups = cleaned(moved).tocsc(), np.ones(rays.shape[0], bool), []
    cells = np.bincount(by_column.indices, minlength=rays.shape[0])
    for columns in parts:
        own = by_column[:, columns]
        rows, places, counts = np.unique(own.indices, return_inverse=True, return_counts=True)
        dense = as_dense(sparse.csc_array((own.data, places, own.indptr)))
        untouched[rows] = False
        within = counts == cells[rows]  # A ray that spans parts is a sum of others.
        groups += [rows[within][group] for group in _outer_groups(dense[within])]
    members, ends = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
    sums = sparse.csr_array((np.ones(len(members)), members, ends), (len(groups), len(untouched)))
    return sparse.vstack([rays[np.flatnonzero(untouched)], sums @ rays], "csr")


def _outer_groups(rays: Floats) -> Iterator[Ints]:
    """Yield the rays that lie furthest out in each of many directions.

    No ray is in two groups, since the difference of their averages could then reveal it.
    """
    if len(rays) < 2 * GROUP:
        yield np.arange(len(rays))
        return
    values, axes = np.linalg.eigh(rays.T @ rays)
    whitened = rays @ (axes / np.sqrt(np.maximum(values, 1e-14 * values[-1])))
    whitened /= np.linalg.norm(whitened, axis=1, keepdims=True)
    heights = np.maximum(whitened @ interior_of_dual(whitened), 1e-12)
    left = np.argsort(heights)[:_CANDIDATES]
    points, rng = whitened[left] / heights[left, None], np.random.default_rng(0)
    count, is_free = min(len(left) // GROUP, MOST_GROUPS), np.ones(len(left), bool)
    for reach in rng.standard_normal((count, rays.shape[1])) @ points.T:
        group = np.argpartition(np.where(is_free, -reach, np.inf), GROUP - 1)[:GROUP]
        is_free[group] = False
        yield left[group]
