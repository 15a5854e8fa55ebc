"""Polyhedral cones, each given by rays: the rows of a SciPy CSR array.

A vector is inside if it is a nonnegative combination of the rays. By Farkas's lemma it is otherwise
negative along some direction on which no ray is. Either proof usually serves many vectors at once.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints, Mask
from linkfit.errors import DataError
from linkfit.solve.rank import NEGLIGIBLE

MOST_CELLS = 2**27  # A connected part of the cone may have this many cells as a dense matrix.
# Pivoting stops after this many rounds, which only leaves more to the dense parts.
MOST_ROUNDS = 100
_PROBES = 128  # A proof is tried on this many vectors before it is tried on all.
_NEAREST = (2, 3, 4, 6, 8, 12)  # Broad proofs start from this many rays per axis.
_PIVOT = 0.1  # A pivot is at least this share of the largest cell that its row could offer.


class Cone:
    """It tests vectors for membership, and remembers the rays that earlier answers needed."""

    def __init__(self, rays: Any) -> None:
        self.rays, width = rays, rays.shape[1]
        single = rays[np.flatnonzero(np.diff(rays.indptr) == 1)]
        # By sign and axis: whether a ray lies along it, and whether any ray has a part along it.
        self.along, self.towards = (
            np.array([np.bincount(m.indices, sign * m.data > 0, width) > 0 for sign in (-1, 1)])
            for m in (single, rays)
        )
        self._dense: dict[int, _DenseCone] = {}

    def contains(self, vectors: Any, most_proofs: float = np.inf) -> Mask:
        """Say which rows of `vectors` lie in the cone. Most are decided by their signs alone.

        The others count as outside if they have more doubtful cells than `most_proofs`.
        """
        rows, signs = _rows_of_cells(vectors), (vectors.data > 0).astype(int)
        inside = np.ones(vectors.shape[0], bool)
        inside[rows[~self.towards[signs, vectors.indices]]] = False
        doubtful = inside[rows] & ~self.along[signs, vectors.indices]
        if not 0 < np.count_nonzero(doubtful) <= most_proofs:
            inside[rows[doubtful]] = False
            return inside
        cells = (doubtful[doubtful], (self._parts[vectors.indices[doubtful]], rows[doubtful]))
        by_part = sparse.csr_array(cells)
        for part in np.flatnonzero(np.diff(by_part.indptr)).tolist():
            asked = by_part.indices[by_part.indptr[part] : by_part.indptr[part + 1]]
            columns = np.flatnonzero(self._parts == part)
            if part not in self._dense:
                self._dense[part] = _DenseCone(_dense_part(self.rays, columns)[1])
            step = MOST_CELLS // 16 // len(columns) + 1
            for some in (asked[at : at + step] for at in range(0, len(asked), step)):
                inside[some] &= self._dense[part].contains(vectors[some][:, columns].toarray())
        return inside

    @cached_property
    def _parts(self) -> Ints:
        return connected(self.rays)


class _DenseCone:
    """It tests membership by nonnegative least squares on a growing working set of rays."""

    def __init__(self, rays: Floats) -> None:
        self.rays = rays / np.sqrt(np.einsum("ij,ij->i", rays, rays))[:, None]
        self.working_set = np.zeros(0, int)

    @cached_property
    def _keys(self) -> Any:
        return _keys(self.rays)

    def contains(self, vectors: Floats) -> Mask:
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        keys, first, which = np.unique(_keys(vectors), return_index=True, return_inverse=True)
        vectors, inside = vectors[first], np.isin(keys, self._keys)
        pending = np.flatnonzero(~inside)
        if len(pending) > _PROBES:
            for answer, proof in self._broad_proofs:
                alike = _proves(answer, proof, vectors[pending])
                inside[pending[alike]], pending = answer, pending[~alike]
        while len(pending):
            answer, proof = self.prove(vectors[pending[0]])
            inside[pending[0]], pending = answer, pending[1:]
            if _proves(answer, proof, vectors[pending[:_PROBES]]).any():
                alike = _proves(answer, proof, vectors[pending])
                inside[pending[alike]], pending = answer, pending[~alike]
        return inside[which]

    def pruned(self) -> Ints:
        """Return rays that span the same cone. Only those that are cheap to rule out go."""
        pending = np.arange(len(self.rays))
        for answer, proof in self._broad_proofs:
            if answer:
                pending = pending[~_proves(True, proof, self.rays[pending])]
        return np.union1d(pending, self.working_set)

    @cached_property
    def _broad_proofs(self) -> list[tuple[bool, Floats]]:
        """Find proofs that serve many vectors: a supporting plane, and the rays nearest to it."""
        middle = self.rays.mean(axis=0)
        inside, plane = self.prove(-middle / np.linalg.norm(middle))
        if inside:
            return []
        heights, found = self.rays @ plane, [(False, plane)]
        nearest, needed = np.argsort(heights), [self.working_set]
        for size in _NEAREST:
            self.working_set = nearest[: size * len(plane)]
            found.append(self.prove(middle / np.linalg.norm(middle)))
            needed.append(self.working_set)
        self.working_set = np.unique(np.concatenate(needed))
        return found

    def prove(self, vector: Floats) -> tuple[bool, Floats]:
        """Return True and rays that make the vector, or False and a direction that rules it out."""
        from scipy.optimize import nnls

        working_set = self.working_set  # Threads may share this object, so use a local copy.
        while True:
            rays, away = self.rays[working_set], -vector
            if len(working_set):
                amounts = nnls(rays.T, vector, maxiter=30 * max(rays.shape))[0]
                away, rays = amounts @ rays - vector, rays[amounts > 0]
            if (distance := np.linalg.norm(away)) <= 10 * NEGLIGIBLE:
                return True, rays
            if len(rays):  # Cancellation has left the residual only roughly orthogonal to them.
                away -= np.linalg.lstsq(rays.T, away)[0] @ rays
            slack = self.rays @ (away := away / distance)
            slack[working_set] = 0
            if not len(broken := np.flatnonzero(slack < -NEGLIGIBLE)):
                return False, away
            most = min(len(broken), len(vector))
            worst = broken[np.argpartition(slack[broken], most - 1)[:most]]
            self.working_set = working_set = np.append(working_set, worst)


def _proves(inside: bool, proof: Floats, vectors: Floats) -> Mask:
    """Say for which of the unit vectors the proof of another's answer holds too."""
    if not inside:
        return vectors @ proof < -10 * NEGLIGIBLE
    amounts = np.maximum(vectors @ np.linalg.pinv(proof), 0)
    missed = amounts @ proof - vectors
    return np.einsum("ij,ij->i", missed, missed) <= NEGLIGIBLE**2


def interior_of_dual(rays: Floats) -> Floats:
    """Return the direction whose least product with the unit rays is the largest."""
    lifted = _DenseCone(np.column_stack([rays, np.ones(len(rays))]))
    return lifted.prove(np.eye(rays.shape[1] + 1)[-1])[1][:-1]


def separating_directions(rays: Any) -> list[Floats]:
    """Find directions that between them make as many rays positive as can be, and none negative.

    Rays that one direction makes positive need not constrain the next, because more of the first
    direction always makes up for it.
    """
    found = []
    while rays.shape[0]:
        direction = _most_positive(rays)
        if not (moved := rays @ direction > 10 * NEGLIGIBLE).any():
            break
        found.append(direction)
        rays = rays[np.flatnonzero(~moved)]
    return found


def _most_positive(rays: Any) -> Floats:
    """Maximise the rays' total product with a direction, by an LP with constraint generation."""
    from scipy.optimize import linprog

    count, width = rays.shape
    block = max(8 * width, 100)
    active, gains = np.arange(0, count, max(count // block, 1)), rays.sum(axis=0)
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    while True:
        constraints = {"A_ub": -rays[active], "b_ub": np.zeros(len(active)), "bounds": (-1, 1)}
        answer = linprog(-gains, **constraints, method="highs", options=options)
        if answer.x is None:
            return np.zeros(width)
        slack = rays @ answer.x
        broken = np.setdiff1d(np.flatnonzero(slack < -1e-10), active)
        if not len(broken):
            return answer.x
        active = np.union1d(active, broken[np.argsort(slack[broken])[:block]])


def simplified(rays: Any) -> tuple[Any, Any]:
    """Change the basis so that rays become axes, and leave out those that are then redundant.

    Returns the matrix that takes new coordinates to old, and the new rays. Levels that an eventless
    base level tied together come apart, so that signs alone answer for them.
    """
    width = rays.shape[1]
    change, is_axis = sparse.eye_array(width, format="csr"), np.zeros(width, bool)
    for _ in range(MOST_ROUNDS):
        rows, columns = _pivots(rays, is_axis)
        if not len(rows):
            break
        step = _substitution(rays[rows], columns)
        # An axis that gives way to a better ray is implied by the new ones, so it need not stay.
        is_axis[columns] = True
        change, rays = change @ step, distinct_rays(rays @ step)
        open_cells = (rays.data < 0) | ~is_axis[rays.indices]
        rays = rays[np.flatnonzero(np.bincount(_rows_of_cells(rays)[open_cells]))]
    rays = sparse.vstack(
        [sparse.eye_array(width, format="csr")[np.flatnonzero(is_axis)], rays], "csr"
    )
    (parts, widths, counts), kept = sized_parts(rays), np.ones(rays.shape[0], bool)
    for part in np.flatnonzero((counts > _PROBES) & (widths < _PROBES)):
        rows, dense = _dense_part(rays, np.flatnonzero(parts == part))
        kept[np.delete(rows, _DenseCone(dense).pruned())] = False
    scales = sparse.diags_array(1 / abs(change).max(axis=0).toarray().ravel())
    return change @ scales, distinct_rays(rays[np.flatnonzero(kept)] @ scales)


def _pivots(rays: Any, is_axis: Mask) -> tuple[Ints, Ints]:
    """Choose rays to become axes in one round, by Markowitz's rule of the least fill."""
    if not rays.shape[0]:
        return np.zeros(0, int), np.zeros(0, int)
    rows, columns, starts = _rows_of_cells(rays), rays.indices, rays.indptr[:-1]
    size, sizes, free = np.abs(rays.data), np.diff(rays.indptr), ~is_axis[rays.indices]
    largest = np.maximum.reduceat(size * free, starts)[rows]
    # A ray that is positive on one axis and negative on the others makes that axis redundant.
    positives = np.add.reduceat(rays.data > 0, starts, dtype=int)[rows]
    allowed = np.where(
        largest > 0, free & (size >= _PIVOT * largest), (positives == 1) & (rays.data > 0)
    )
    # A part that is dense already, and more than a plane, has nothing to gain.
    parts, widths, counts = sized_parts(rays)
    cells = np.bincount(parts[columns], minlength=len(widths))
    allowed &= ~((widths > 2) & (counts > widths) & (cells > 0.9 * widths * counts))[parts[columns]]
    at = np.flatnonzero(allowed & (size > 1e3 * NEGLIGIBLE))
    uses = np.bincount(columns, minlength=len(is_axis))
    at = at[np.lexsort((np.where(free, -size, size)[at], uses[columns[at]], sizes[rows[at]]))]
    at = at[np.sort(np.unique(columns[at], return_index=True)[1])]
    # Of two pivots where one's row holds the other's column, the later waits for the next round.
    rank = np.full(len(is_axis), len(at))
    rank[columns[at]] = np.arange(len(at))
    chosen = rays[rows[at]]
    own, other = _rows_of_cells(chosen), rank[chosen.indices]
    clash = (other < len(at)) & (other != own)
    at = np.delete(at, np.maximum(own, other)[clash])
    return rows[at], columns[at]


def _substitution(pivots: Any, columns: Ints) -> Any:
    """Return the change of basis after which each pivot's row is its column's axis."""
    count, width = pivots.shape
    identity = sparse.eye_array(width, format="csr")
    cells = pivots[np.arange(count), columns]
    return identity + identity[columns].T @ sparse.diags_array(1 / cells) @ (
        identity[columns] - pivots
    )


def connected(rays: Any) -> Ints:
    """Number the parts of the cone, by column: sets of axes that no ray joins."""
    from scipy.sparse import csgraph

    firsts = np.repeat(rays.indices[rays.indptr[:-1]], np.diff(rays.indptr))
    links = sparse.coo_array(
        (np.ones(len(firsts), bool), (firsts, rays.indices)), (rays.shape[1],) * 2
    )
    return csgraph.connected_components(links, directed=False)[1]


def sized_parts(rays: Any) -> tuple[Ints, Ints, Ints]:
    """Number the `connected` parts, and count the axes and the rays of each."""
    widths = np.bincount(parts := connected(rays))
    return parts, widths, np.bincount(parts[rays.indices[rays.indptr[:-1]]], minlength=len(widths))


def _dense_part(rays: Any, columns: Ints) -> tuple[Ints, Floats]:
    rows = np.flatnonzero(np.isin(rays.indices[rays.indptr[:-1]], columns))
    return rows, as_dense(rays[rows][:, columns])


def as_dense(part: Any) -> Floats:
    count, width = part.shape
    if count * width > MOST_CELLS:
        raise DataError(
            f"Separation ties {width:,} coefficients together through {count:,} rows, "
            f"which is over the limit of {MOST_CELLS:,} cells. Merge rare levels, or add a penalty."
        )
    return part.toarray()


def _rows_of_cells(matrix: Any) -> Ints:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _keys(matrix: Any) -> Any:
    """Give rows that are equal, but for rounding, the same complex number."""
    keys = np.round(matrix @ np.random.default_rng(0).standard_normal((matrix.shape[1], 2)), 9)
    return keys[:, 0] + 1j * keys[:, 1]


def cleaned(matrix: Any) -> Any:
    """Return a CSR copy without the cells that are only rounding."""
    matrix = sparse.csr_array(matrix, copy=True)
    matrix.data[~(np.abs(matrix.data) > NEGLIGIBLE)] = 0
    matrix.eliminate_zeros()
    return matrix


def distinct_rays(matrix: Any) -> Any:
    """Keep one of each nonzero row, up to a positive factor."""
    matrix = cleaned(matrix)
    matrix = matrix[np.flatnonzero(np.diff(matrix.indptr))]
    if not matrix.shape[0]:
        return matrix
    largest = np.maximum.reduceat(np.abs(matrix.data), matrix.indptr[:-1])
    matrix.data /= np.repeat(largest, np.diff(matrix.indptr))
    return matrix[np.sort(np.unique(_keys(matrix), return_index=True)[1])]
