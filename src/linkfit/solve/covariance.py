"""A covariance matrix in a form that stays accurate and small."""

from dataclasses import dataclass, replace

import numpy as np

from linkfit.arrays import Floats
from linkfit.design.block import DesignBlock
from linkfit.design.gram import ArrowheadMatrix
from linkfit.solve.centring import Centring


@dataclass(frozen=True)
class Covariance:
    """The covariance is diag(diagonal) + root diag(signs) root'.

    The diagonal is what is left of an eliminated factor, so `root` has no columns for its levels.
    Keeping a root, not its square, halves the digits that ill-conditioned columns cost.
    """

    root: Floats
    diagonal: Floats | None = None
    signs: Floats | None = None  # of the root's columns; only some sandwiches have negative ones

    def signed(self, values: Floats) -> Floats:
        """Multiply values for the root's columns, on the last axis, by those columns' signs."""
        return values if self.signs is None else values * self.signs

    def __matmul__(self, other: Floats) -> Floats:
        out = self.root @ self.signed(other.T @ self.root).T
        return out if self.diagonal is None else out + (self.diagonal * other.T).T

    def scaled(self, factor: float) -> "Covariance":
        diagonal = None if self.diagonal is None else self.diagonal * factor
        return Covariance(self.root * np.sqrt(factor), diagonal, self.signs)

    def variances(self) -> Floats:
        out = np.vecdot(self.root, self.signed(self.root))
        return out if self.diagonal is None else out + self.diagonal

    def variances_of(self, functionals: Floats) -> Floats:
        """Return the variance of each linear combination, one per row of `functionals`."""
        out = self.signed(np.square(functionals @ self.root)).sum(axis=1)
        return out if self.diagonal is None else out + np.square(functionals) @ self.diagonal

    def of(self, functionals: Floats) -> Floats:
        """Return the covariance of linear combinations, one per row of `functionals`."""
        projected = functionals @ self.root
        out = self.signed(projected) @ projected.T
        return out if self.diagonal is None else out + (functionals * self.diagonal) @ functionals.T

    def root_of(self, functionals: Floats) -> Floats:
        """Return a root of the combinations' covariance, which must have no negative part."""
        root, diagonal = functionals @ self.root, self.diagonal
        if diagonal is None:
            return root
        used = np.flatnonzero(functionals.any(axis=0) & (diagonal > 0))
        return np.hstack([root, functionals[:, used] * np.sqrt(diagonal[used])])

    def beyond_root(self, block: DesignBlock) -> Floats:
        """Return what the diagonal adds to the variance of each row's first predictor."""
        assert self.diagonal is not None
        return block.applied(np.square).matvec(self.diagonal[: block.width])

    def leading(self, count: int) -> "Covariance":
        """Return the covariance of the first coefficients, among which no level is absorbed."""
        diagonal = None if self.diagonal is None else self.diagonal[:count]
        return Covariance(self.root[:count], diagonal, self.signs)

    def dense(self) -> Floats:
        out = self.signed(self.root) @ self.root.T
        if self.diagonal is not None:
            out[np.diag_indices_from(out)] += self.diagonal
        return out

    def arrowhead(self, eliminated: slice) -> ArrowheadMatrix:
        """Return the covariance without the cells between two different `eliminated` columns."""
        body = self.root @ self.signed(np.delete(self.root, eliminated, axis=0)).T
        out = ArrowheadMatrix(
            body, eliminated, Covariance(self.root[eliminated], None, self.signs).variances()
        )
        if self.diagonal is not None:
            out.add_to_diagonal(self.diagonal)
        return out

    def to_raw(self, centring: Centring) -> "Covariance":
        # Only factor levels have a diagonal, and centring adds nothing of those to the intercept.
        if not any(intercept.columns for intercept in centring.intercepts):
            return self
        return replace(self, root=centring.to_raw(self.root))
