"""What the data say of directions in which the likelihood has no maximum."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.solve.rank import NEGLIGIBLE
from linkfit.solve.rows import Batch


@dataclass(frozen=True)
class Limit:
    """The estimate is a finite point plus infinitely much of `directions @ z`.

    Any z with `cone @ z > 0` will do. A direction that no row of the cone touches is aliased, and
    may go either way. Both are SciPy CSR arrays.
    """

    directions: Any
    cone: Any

    def drift(self, functionals: Any) -> Floats:
        """Where combinations of working coefficients go: 0, inf, -inf, or NaN for either way."""
        from scipy import sparse

        functionals = sparse.csr_array(functionals)
        # A combination has no natural scale, so judge it by how far its terms cancel.
        moves, gross = functionals @ self.directions, abs(functionals) @ abs(self.directions)
        real = abs(moves) > NEGLIGIBLE * gross
        largest = abs(moves).max(axis=1).toarray().ravel()
        return self._classify(sparse.diags_array(1 / (largest + 1e-300)) @ moves.multiply(real))

    def row_drift(self, batch: Batch, readouts: Floats) -> Floats:
        """The same for combinations of each row's predictors: (readout, row)."""
        moves = [block.times_sparse(share) for block, share in batch.shares(self.directions)]
        combined = (sum(w * m for w, m in zip(form, moves, strict=True) if w) for form in readouts)
        return np.array([self._classify(one) for one in combined])

    @cached_property
    def _groups(self) -> list[tuple[Ints, Floats]]:
        """Directions that the cone ties together, each group with its generators."""
        return tied_groups(self.cone) if (np.diff(self.cone.indptr) > 1).any() else []

    def _classify(self, moves: Any) -> Floats:
        from scipy import sparse

        moves = cleaned(moves)
        signs = np.sign(self.cone.sum(axis=0))
        alone = np.ones(len(signs))
        up, down = np.zeros(moves.shape[0], bool), np.zeros(moves.shape[0], bool)
        for columns, generators in self._groups:
            alone[columns] = 0
            part = moves[:, columns]
            rows = np.flatnonzero(np.diff(part.indptr))
            distinct, which = np.unique(part[rows].toarray(), axis=0, return_inverse=True)
            for sign, possible in ((-1, up), (1, down)):
                inside = np.array([in_cone(generators, sign * row) for row in distinct], bool)
                possible[rows] |= ~inside[which.ravel()]
        signed = moves @ sparse.diags_array(signs * alone)
        either = abs(moves) @ ((signs == 0) * alone) > 0
        up |= either | ((signed > 0).sum(axis=1) > 0)
        down |= either | ((signed < 0).sum(axis=1) > 0)
        return np.select([up & down, up, down], [np.nan, np.inf, -np.inf], 0.0)


def cleaned(matrix: Any) -> Any:
    """A CSR copy without the cells that are only rounding."""
    from scipy import sparse

    matrix = sparse.csr_array(matrix, copy=True)
    matrix.data[~(np.abs(matrix.data) > NEGLIGIBLE)] = 0
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


def distinct_rays(matrix: Any) -> Any:
    """One of each nonzero row, up to a positive factor."""
    from scipy import sparse

    matrix = cleaned(matrix)
    matrix = matrix[np.flatnonzero(np.diff(matrix.indptr))]
    if not matrix.shape[0]:
        return matrix
    largest = np.maximum.reduceat(np.abs(matrix.data), matrix.indptr[:-1])
    matrix = sparse.csr_array(sparse.diags_array(1 / largest) @ matrix)
    keys = np.round(matrix @ np.random.default_rng(0).standard_normal((matrix.shape[1], 2)), 9)
    return matrix[np.sort(np.unique(keys[:, 0] + 1j * keys[:, 1], return_index=True)[1])]


def tied_groups(cone: Any) -> list[tuple[Ints, Floats]]:
    """The cone split into independent parts: their columns, and their rows as a dense matrix."""
    from scipy.sparse import csgraph

    _, group = csgraph.connected_components(abs(cone).T @ abs(cone), directed=False)
    row_group = group[cone.indices[cone.indptr[:-1]]]
    found: list[tuple[Ints, Floats]] = []
    for label in np.flatnonzero(np.bincount(group) > 1):
        columns = np.flatnonzero(group == label)
        found.append((columns, cone[np.flatnonzero(row_group == label)][:, columns].toarray()))
    return found


def in_cone(generators: Floats, vector: Floats) -> bool:
    """Whether the vector is a nonnegative combination of the rows."""
    from scipy.optimize import nnls

    residual = nnls(generators.T, vector, maxiter=30 * max(generators.shape))[1]
    return bool(residual <= 10 * NEGLIGIBLE * np.linalg.norm(vector))


def simplified(directions: Any, cone: Any) -> Limit:
    """The same limit in a basis of the cone's own edges, where most rows turn out redundant."""
    from scipy import linalg, sparse

    if (np.diff(cone.indptr) == 1).all():
        return Limit(directions, cone)
    change = sparse.lil_array(sparse.eye_array(cone.shape[1]))
    rows = [cone[np.flatnonzero(np.diff(cone.indptr) == 1)]]
    untied = np.ones(cone.shape[1])
    for columns, generators in tied_groups(cone):
        untied[columns] = 0
        sparsest_first = 0.1 ** np.minimum(np.count_nonzero(generators, axis=1), 6)
        chosen = linalg.qr(generators.T * sparsest_first, mode="r", pivoting=True)[1]
        basis = np.linalg.pinv(generators[chosen[: len(columns)]])
        basis /= np.abs(basis).max(axis=0)
        change[np.ix_(columns, columns)] = np.where(np.abs(basis) > 1e-12, basis, 0)
        rows.append(sparse.csr_array(_edges(generators @ basis)) @ _placed(columns, cone.shape[1]))
    rows[0] = rows[0] @ sparse.diags_array(untied)
    return Limit(sparse.csr_array(directions @ change), distinct_rays(sparse.vstack(rows)))


def _placed(columns: Ints, width: int) -> Any:
    from scipy import sparse

    return sparse.eye_array(width, format="csr")[columns]


def _edges(generators: Floats) -> Floats:
    """Few rows that span the same cone as the generators, among which are the unit vectors."""
    kept = np.eye(generators.shape[1])
    generators = generators / np.abs(generators).max(axis=1, keepdims=True)
    outside = generators[generators.min(axis=1) < -NEGLIGIBLE]
    for row in outside[np.argsort(outside.min(axis=1) / np.abs(outside).sum(axis=1))]:
        if not in_cone(kept, row):
            kept = np.vstack([kept, row])
    return kept
