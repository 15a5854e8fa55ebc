"""Exact elastic-net solutions by an active-set Newton method that shares no code with linkfit.

An answer is returned only once the KKT conditions hold to rounding, so the start cannot bias it.
"""

import numpy as np
from scipy.special import expit, logsumexp, softmax

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}  # of the variance; the link is the log


def derivatives(family, y, eta):
    """Each row's loss, and its first and second derivatives in `eta`, which is (row, class)."""
    if family == "multinomial":
        p, hit = softmax(eta, axis=1), np.eye(eta.shape[1])[y]
        second = p[:, :, None] * (np.eye(eta.shape[1]) - p[:, None])
        return logsumexp(eta, axis=1) - (hit * eta).sum(axis=1), p - hit, second
    eta = eta[:, 0]
    if family == "gaussian":
        loss, first, second = (eta - y) ** 2 / 2, eta - y, np.ones(len(y))
    elif family == "binomial":
        sign = 1 - 2 * y
        loss, first = np.logaddexp(0, sign * eta), sign * expit(sign * eta)
        second = expit(eta) * expit(-eta)
    else:
        a, b = 2 - POWERS[family], 1 - POWERS[family]
        up, down = np.exp(a * eta), y * np.exp(b * eta)
        loss = (up / a if a else eta) - (down / b if b else y * eta)
        first, second = up - down, a * up - b * down
    return loss, first[:, None], second[:, None, None]


class Oracle:
    """Coefficients come and go as (class, column), in the columns' units, the intercept first."""

    def __init__(self, x, y, family, l1_ratio=1, weights=None, standardize=True):
        self.y, self.family, self.l1_ratio = y, family, l1_ratio
        self.w = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        self.mean = self.w @ x
        self.sd = np.r_[1, np.sqrt(self.w @ (x - self.mean) ** 2)]
        self.x = np.c_[np.ones(len(y)), x - self.mean] / self.sd
        self.unit = np.r_[0, self.sd[1:] ** (0 if standardize else -1)]

    def solve(self, lam, start):
        l1 = lam * self.l1_ratio * self.unit + 0 * start
        l2 = lam * (1 - self.l1_ratio) * self.unit**2 + 0 * start
        b = start * self.sd
        b[:, 0] += start[:, 1:] @ self.mean
        for _ in range(20_000):
            loss, first, second = derivatives(self.family, self.y, self.x @ b.T)
            gradient = (first.T * self.w) @ self.x + l2 * b
            rounding = 1e-14 * (self.w @ abs(first).sum(1) + second.mean(0).trace() * abs(b).sum())
            signs, active = np.sign(b), (b != 0) | (l1 == 0)
            if (abs(gradient + l1 * signs)[active] <= rounding).all():
                excess = np.where(active, 0, abs(gradient) - l1)
                if excess.max() <= 3 * rounding:
                    b = b / self.sd
                    b[:, 0] -= b[:, 1:] @ self.mean
                    return b
                worst = np.unravel_index(excess.argmax(), b.shape)
                signs[worst], active[worst] = -np.sign(gradient[worst]), True
            step = np.zeros(b.shape)
            step[active] = -self._newton(second, active, l2, gradient + l1 * signs)
            b = self._line_search(b, step, l1, l2, self.w @ loss)
        raise AssertionError("The oracle did not converge.")

    def _newton(self, second, active, l2, gradient):
        classes, columns = np.nonzero(active)
        x = self.x[:, columns]
        hessian = np.vstack(
            [
                (x[:, classes == k].T * self.w) @ (second[:, k, classes] * x)
                for k in range(len(active))
            ]
        )
        # The damping sends a step among dependent columns to the nearest zero.
        hessian += np.diag(l2[active] + 1e-14 * hessian.diagonal())
        return np.linalg.solve(hessian, gradient[active])

    def _line_search(self, b, step, l1, l2, loss):
        """Go no further than the first coefficient to reach zero, and never uphill."""
        with np.errstate(all="ignore"):
            reach = np.where((b * step < 0) & (l1 > 0), -b / step, np.inf)
            length = min(reach.min(), 1)
            before = loss + (l1 * abs(b) + l2 * b**2 / 2).sum()
            while True:
                new = np.where(reach <= length, 0, b + length * step)
                after = self.w @ derivatives(self.family, self.y, self.x @ new.T)[0]
                after += (l1 * abs(new) + l2 * new**2 / 2).sum()
                if after <= before + 1e-11 * (abs(before) + 1):
                    return new
                length /= 2

    def error(self, lam, row):
        """A row's error as a share of the largest exact coefficient, at its least favourable.

        Slopes are compared with the largest slope, raw and standardised. Where all are zero
        there is no scale, and a millionth of a standard deviation stands in.
        """
        got = row.reshape(-1, len(self.sd))
        exact = self.solve(lam, got)
        if len(exact) > 1:
            exact[:, 0] -= exact[:, 0].mean()
        miss, errors = abs(got - exact), []
        for unit in (np.ones(len(self.sd)), self.sd):
            largest = max((abs(exact) * unit)[:, 1:].max(), 1e-6 * (unit / self.sd)[1:].min())
            errors.append((miss * unit)[:, 1:].max() / largest)
        return max(*errors, miss.max() / max(abs(exact).max(), 1e-6))
