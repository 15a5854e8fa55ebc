"""A quadratic kept as its Gram matrix, so that the inner problem never visits the rows."""

from typing import Any

import numpy as np

from linkfit.arrays import Floats, Ints
from linkfit.paths.cholesky import Cholesky
from linkfit.paths.elastic_net import ElasticNet
from linkfit.paths.quadratic import Quadratic, conjugate_gradients

_QUICK_SOLVE = 300  # A ridge problem is one linear system, and up to this size a cheap one.
_UPDATED_FROM = 64  # A smaller factor is as quickly made anew, which needs no numba.
_COLUMNS_PER_STEP = 50  # Factorising k columns costs about k / 50 conjugate-gradient steps.


class GramQuadratic(Quadratic):
    """A wide factor's coefficients come last, and only their diagonal is kept among them.

    Linear systems eliminate that diagonal, and use a Cholesky factor of the Schur complement.
    """

    shared_by = 8

    def __init__(self, columns: Ints, body: Any, diagonal: Floats, cost: float, small: int) -> None:
        """Up to the size `small`, linear systems do all the work and numba is not loaded."""
        self.columns, self.body, self.diagonal = columns, body, diagonal
        self.cost, self.small, self.dtype = cost, small, body.dtype
        # Single precision gives way to double before the curvature gets as low as this.
        self.resolution = 1e-5 if body.dtype == np.float32 else 1e-12
        # Where columns are dependent, a little damping gives a long step that ends at a zero.
        # With less, rounding alone would make long steps where the optimum is not unique.
        rounding = 20 * float(np.finfo(body.dtype).eps)
        self.least_damping = self.damping = max(rounding, self.resolution / 10)
        self.factor = Cholesky(body.dtype)
        self.ridge = np.zeros(len(columns))  # of each of the factor's members
        self.eliminated = np.zeros(len(columns) - len(body))  # the inverse diagonal that it used
        self.stale_steps = 0

    def inherit_factor(self, other: "GramQuadratic") -> None:
        """Take over the factor of the same Hessian on another working set."""
        place = np.full(max(self.columns.max(), other.columns.max()) + 1, -1)
        place[self.columns] = np.arange(len(self.columns))
        factor = self.factor = other.factor
        factor.keep(place[other.columns[factor.members]] >= 0)
        members = place[other.columns[factor.members]]
        self.ridge[members], factor.members = other.ridge[factor.members], members
        self.damping, self.stale_steps = other.damping, other.stale_steps

    def times(self, vector: Floats) -> Floats:
        rows, given = len(self.body), vector.astype(self.body.dtype, copy=False)
        out = (given[:rows] @ self.body).astype(np.float64, copy=False)
        if rows < len(vector):
            out[:rows] += self.body[:, rows:] @ given[rows:]
            out[rows:] += self.diagonal[rows:] * vector[rows:]
        return out

    def factorises(self, net: ElasticNet) -> bool:
        return len(self.body) <= _QUICK_SOLVE or bool(net.l1.any())

    def descend(self, coef: Floats, score: Floats, net: ElasticNet, allowed: Floats) -> bool:
        if len(coef) <= self.small or (len(self.body) <= _QUICK_SOLVE and not net.l1.any()):
            return False
        sweeps = 20 + len(self.body) // 4  # about the cost of a factorisation
        if not net.l1.any():
            return self._descend_ridge(coef, score, net, allowed, sweeps)
        from linkfit.paths.kernels import descend_gram

        own = score.astype(self.body.dtype)
        done = descend_gram(self.body, self.diagonal, coef, own, *net, allowed, sweeps)
        score[:] = own
        return done

    def _descend_ridge(
        self, coef: Floats, score: Floats, net: ElasticNet, allowed: Floats, steps: int
    ) -> bool:
        """With no signs to find, conjugate gradients do better: correlation barely slows them."""
        free, own = allowed < np.inf, self.diagonal + net.l2
        scale = np.where(free & (own > 0), 1 / own, 0.0)
        step, left = conjugate_gradients(
            lambda vector: self.times(vector) + net.l2 * vector,
            lambda vector: scale * vector,
            *(net.kkt_residual(coef, score), allowed, steps),
        )
        coef += step
        score -= self.times(step)
        return left > 0

    def solve(self, active: Ints, ridge: Floats, target: Floats, allowed: Floats) -> Floats:
        """A factor with an outdated ridge or Schur complement preconditions conjugate gradients.

        It is made anew once their steps have cost as much as that does.
        """
        inner, eliminated = active[active < len(self.body)], self._inverse_diagonal(active, ridge)
        if self._update_factor(inner, ridge):
            if (self.ridge[inner] == ridge[inner]).all() and (eliminated == self.eliminated).all():
                return self._eliminate(eliminated, target)
            if (steps := len(inner) // _COLUMNS_PER_STEP - self.stale_steps) > 1:
                loose = np.full(len(target), np.inf)
                loose[active] = allowed[active]
                step, left = conjugate_gradients(
                    lambda vector: self.times(vector) + ridge * vector,
                    lambda vector: self._eliminate(eliminated, vector),
                    *(target, loose, steps),
                )
                self.stale_steps += steps - left
                if left:
                    return step
        self.eliminated = eliminated
        self._factorise(inner, ridge)
        return self._eliminate(eliminated, target)

    def least_curvature(self, active: Ints, net: ElasticNet) -> Floats:
        """Pivots reveal two columns that are alike, and an arbitrary solve reveals many."""
        if not self.factorises(net) or not len(active):
            return net.l2
        if not self._update_factor(active, net.l2):
            self._factorise(active, net.l2)
        own, members = self.diagonal + net.l2, self.factor.members
        root = np.sqrt(own[members])
        grown = np.abs(root * self.factor.solve(root * np.cos(members**2))).max()
        share = min((self.factor.pivots() / own[members]).min(), 1 / grown)
        return np.maximum((share - 10 * self.damping) * own, net.l2)

    def effective_df(self, active: Ints, ridge: Floats) -> float:
        rows, inner = len(self.body), active[active < len(self.body)]
        self.eliminated = self._inverse_diagonal(active, ridge)
        self._factorise(inner, ridge)
        # The inverse's diagonal, by block elimination.
        cross = self.body[inner, rows:] * self.eliminated
        root = self.factor.substitute(np.hstack([np.eye(len(inner)), cross]))
        inverse = np.vecdot(root.T, root.T) + np.pad(self.eliminated, (len(inner), 0))
        return len(active) - float(np.append(ridge[inner], ridge[rows:]) @ inverse)

    def _inverse_diagonal(self, active: Ints, ridge: Floats) -> Floats:
        """Return the wide factor's inverse diagonal, with zeros for its inactive levels."""
        wide, inverse = active[active >= len(self.body)], np.zeros(len(self.eliminated))
        own = (self.diagonal[wide] + ridge[wide]) * (1 + self.least_damping)
        inverse[wide - len(self.body)] = np.where(own > 0, 1 / own, 1.0)
        return inverse

    def _eliminate(self, eliminated: Floats, target: Floats) -> Floats:
        """Solve by block elimination. `eliminated` is the wide factor's inverse diagonal."""
        rows, members, out = len(self.body), self.factor.members, np.zeros(len(target))
        if not len(eliminated):
            out[members] = self.factor.solve(target[members])
            return out
        cross = self.body[:, rows:]
        right = target[:rows] - cross @ (eliminated * target[rows:])
        out[members] = self.factor.solve(right[members])
        out[rows:] = eliminated * (target[rows:] - out[:rows] @ cross)
        return out

    def _update_factor(self, active: Ints, ridge: Floats) -> bool:
        """Make `active` the factor's members, unless a new factor would be cheaper or better."""
        new = np.zeros(len(self.body), bool)
        new[active] = True
        kept = new[self.factor.members]
        new[self.factor.members] = False
        if not kept.all():
            # A deletion costs the square of what follows it.
            after = np.cumsum(kept[::-1])[~kept[::-1]]
            if len(kept) < _UPDATED_FROM or after @ after > len(active) ** 3 / 20:
                return False
            self.factor.keep(kept)
        is_usable = bool(kept.any()) and self.damping == self.least_damping
        return is_usable and (not new.any() or self._append(new.nonzero()[0], ridge))

    def _factorise(self, active: Ints, ridge: Floats) -> None:
        """Make the factor anew, with as little damping as lets it exist."""
        self.factor.keep(np.zeros(len(self.factor.members), bool))
        self.damping, self.stale_steps = self.least_damping, 0
        while len(active) and not self._append(active, ridge) and self.damping < 1:
            self.damping *= 100

    def _append(self, new: Ints, ridge: Floats) -> bool:
        """Add columns of the Schur complement to the factor, and say if it stayed definite."""
        both, rows = np.append(self.factor.members, new), self.body[new]
        block = rows.take(both, axis=1)
        own = self.diagonal[new] + ridge[new]
        np.fill_diagonal(block[:, -len(new) :], np.where(own > 0, own * (1 + self.damping), 1.0))
        if self.eliminated.any():
            wide = slice(len(self.body), None)
            block -= ((rows[:, wide] * self.eliminated) @ self.body[:, wide].T)[:, both]
        self.ridge[new] = ridge[new]
        return self.factor.append(new, block)
