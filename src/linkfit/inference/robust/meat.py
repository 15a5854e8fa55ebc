"""The product B M B of a sandwich, with the inverse information B and the scores' spread M.

B is D + R R', where the diagonal D is an eliminated factor's. M is only ever needed as R'MR, as
M R and as D M D, so no matrix has a row and a column for every level of such a factor.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.solve import passes
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import Dataset, add
from linkfit.solve.factorize import INFLATION

MOST_CELLS = 2**26
_ROUNDING = 1e-13  # An eigenvalue this small beside the largest is zero.


class Meat(NamedTuple):
    inner: Floats  # R'MR
    cross: Floats | None = None  # D M R
    own: Covariance | None = None  # D M D


class ClusterMeat(NamedTuple):
    """What some clusters add to M, which is S'S for their scores S."""

    inner: Floats  # R'S'SR
    cross: Floats | float  # D S'S R
    levels: Any | None  # S D, as a sparse array

    @staticmethod
    def of(scores: Any, bread: Covariance) -> "ClusterMeat":
        moved = scores @ bread.root
        if bread.diagonal is None or not bread.diagonal.any():
            return ClusterMeat(moved.T @ moved, 0.0, None)
        levels = scores @ sparse.diags_array(bread.diagonal)
        levels.eliminate_zeros()
        if not levels.nnz:
            return ClusterMeat(moved.T @ moved, 0.0, None)
        return ClusterMeat(moved.T @ moved, levels.T @ moved, levels)


def of_rows(rows: Dataset, bread: Covariance, weigh: passes.Weigher) -> Meat:
    """Build M = X'WX, where `weigh` gives each row's squared scores."""
    meat = passes.gram(rows, weigh)
    pulled = meat @ bread.root
    inner = bread.root.T @ pulled
    # The sum of squares has lost digits if its terms cancel in the sandwich.
    if (meat.diagonal() @ bread.root**2 > INFLATION * inner.diagonal()).any():
        pulled, inner = passes.project(rows, weigh, bread.root)
    if (diagonal := bread.diagonal) is None:
        return Meat(inner)
    own = Covariance(bread.root[:, :0], diagonal**2 * meat.diagonal())
    return Meat(inner, diagonal[:, None] * pulled, own)


def of_clusters(root: Floats, parts: Iterable[tuple[float, ClusterMeat]]) -> Meat:
    """Add up weighted parts, as they come."""
    inner, cross = np.zeros((root.shape[1],) * 2), np.zeros(root.shape)
    levels = defaultdict(list)
    for weight, part in parts:
        inner += weight * part.inner
        if part.levels is not None:
            cross += weight * part.cross
            levels[weight].append(part.levels)
    own = [(weight, sparse.vstack(some, "csr")) for weight, some in levels.items()]
    return Meat(inner, cross, _squares(own, len(root))) if own else Meat(inner)


def joined(rows: Meat, clusters: Meat) -> Meat:
    """Add what `of_clusters` made to what `of_rows` made."""
    inner = rows.inner + clusters.inner
    if clusters.own is None:
        return rows._replace(inner=inner)
    assert rows.own is not None
    own = replace(clusters.own, diagonal=add(rows.own.diagonal, clusters.own.diagonal))
    return Meat(inner, add(rows.cross, clusters.cross), own)


def _squares(parts: list[tuple[float, Any]], width: int) -> Covariance:
    """Add up weight * S'S over sparse matrices S, in as small a form as their pattern allows."""
    diagonal, roots, signs = np.zeros(width), [np.zeros((width, 0))], [np.zeros(0)]
    for weight, sums in parts:
        cells = np.diff(sums.indptr)  # A cluster within one level adds to the diagonal alone.
        diagonal += weight * sums[np.flatnonzero(cells == 1)].power(2).sum(axis=0)
        sums = sums[np.flatnonzero(cells > 1)]
        if width * min(sums.shape) > MOST_CELLS:
            raise DataError(
                f"Clusters that cut across a factor of about {width:,} levels need a covariance "
                f"of over {MOST_CELLS:,} cells. Cluster by that factor, or by groups of its levels."
            )
        sums = sums * np.sqrt(abs(weight))
        root = _cholesky_root(sums) if sums.shape[0] > width else sums.T.toarray()
        roots.append(root)
        signs.append(np.full(root.shape[1], np.sign(weight)))
    return Covariance(np.hstack(roots), diagonal, np.concatenate(signs))


def _cholesky_root(sums: Any) -> Floats:
    """Return a root of S'S. Pivoting finds its rank, which scaling frees of the columns' units."""
    scale = np.sqrt(sums.power(2).sum(axis=0))
    scaled = sums @ sparse.diags_array(1 / np.where(scale > 0, scale, 1.0))
    upper, order, rank, _ = lapack.dpstrf((scaled.T @ scaled).toarray("F"), overwrite_a=True)
    root = np.tril(upper.T[:, :rank])[np.argsort(order)]
    root *= scale[:, None]
    return root


def between(root: Floats, meat: Meat) -> Covariance:
    """Return B M B as a root with signs."""
    if meat.own is None or meat.cross is None:
        scale = np.sqrt(np.abs(meat.inner.diagonal()))
        scale[scale == 0] = 1
        values, vectors = np.linalg.eigh(meat.inner / scale / scale[:, None])
        kept = ~(np.abs(values) <= _ROUNDING * np.abs(values).max(initial=0))
        values, vectors = values[kept], vectors[:, kept]
        root = (root * scale) @ (vectors * np.sqrt(np.abs(values)))
        return Covariance(root, None, np.where(values < 0, -1.0, 1.0) if any(values < 0) else None)
    # What is left is T R' + R T', a difference of two squares; `size` keeps both of them small.
    size = np.sqrt(np.abs(meat.inner.diagonal())) + 1e-100
    other, root = (meat.cross + root @ meat.inner / 2) / size / 2**0.5, root * size / 2**0.5
    ones, own = np.ones(len(size)), meat.own
    signs = np.concatenate([ones, -ones, ones[:0] if own.signs is None else own.signs])
    return Covariance(np.hstack([root + other, root - other, own.root]), own.diagonal, signs)
