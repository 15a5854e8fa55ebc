"""The profile of a marginal likelihood in one standard deviation or correlation.

The Cholesky factor is taken anew with that effect, or that pair, first. A fixed standard deviation
then fixes one parameter, and a fixed correlation ties two together.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import linalg

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError
from linkfit.marginal.optimum import Optimum
from linkfit.marginal.parameters import Parameters, lower_root
from linkfit.marginal.search import minimise

_TOLERANCE = 1e-9  # Only the criterion's value is wanted, and its error is about this.
_OFF_ZERO = 0.1  # A search does not start a variance at zero, which is stationary.


class Profile:
    """The root of the likelihood-ratio statistic, as one quantity is moved from its estimate."""

    def __init__(self, optimum: Optimum, params: Floats) -> None:
        self.optimum, self.known = optimum, dict[float, Floats]()
        self.start = params

    def height(self, value: float, parameters: Parameters, fixed: dict[int, float]) -> float:
        """Minimise from the nearest value so far, or give NaN if there is no minimum."""
        near = min(self.known, key=lambda known: abs(known - value), default=None)
        params = (self.start if near is None else self.known[near]).copy()
        theta = params[-len(parameters.basis) :]
        theta[parameters.is_diagonal & (np.abs(theta) < _OFF_ZERO)] = _OFF_ZERO
        params[list(fixed)] = list(fixed.values())
        free = ~np.isin(np.arange(len(params)), list(fixed))
        point = self.optimum.point_at(parameters, params)
        try:
            point, step = minimise(point, free, _TOLERANCE)
        except ConvergenceError:
            return np.nan
        self.known[value] = point.params
        statistic = 2 * (point.value - self.optimum.loss) + float(point.gradient @ step)
        return max(statistic, 0.0) ** 0.5


def of_sigma(optimum: Optimum) -> Callable[[float], float]:
    profile = Profile(optimum, optimum.final.params)
    return lambda sigma: profile.height(sigma, optimum.final.parameters, {0: np.log(sigma)})


def of_deviation(optimum: Optimum, to_raw: Floats, column: int) -> Callable[[float], float]:
    parameters, root, params, at = _pivoted(optimum, to_raw, [column])
    profile = Profile(optimum, params)
    return lambda value: profile.height(value, parameters, {at: value / root[0, 0]})


def of_correlation(optimum: Optimum, to_raw: Floats, pair: list[int]) -> Callable[[float], float]:
    parameters, root, params, at = _pivoted(optimum, to_raw, pair)
    first = at - len(params) + len(parameters.basis)
    top, below, second = parameters.basis[[first, first + 1, first + len(root)]]
    # The pair's parameters become their two standard deviations.
    shear = root[1, 0] / root[1, 1]
    params[at + 1] = np.hypot(shear * params[at] + params[at + 1], params[at + len(root)])
    profile = Profile(optimum, np.delete(params, at + len(root)))

    def height(value: float) -> float:
        basis = np.delete(parameters.basis, first + len(root), axis=0)
        basis[first] = top - shear * below
        basis[first + 1] = value * below + np.sqrt(max(1 - value**2, 1e-14)) * second
        found = profile.height(value, replace(parameters, basis=basis), {})
        # With a standard deviation of the other sign, it is the height of the opposite correlation.
        if value in profile.known and profile.known[value][at : at + 2].prod() < 0:
            del profile.known[value]
            return np.inf
        return found

    return height


def _pivoted(
    optimum: Optimum, to_raw: Floats, leading: list[int]
) -> tuple[Parameters, Floats, Floats, int]:
    """Put the user's own `leading` effects first in their block.

    Return the parameters, the block's scale, the estimate, and the place of its first parameter.
    """
    old = optimum.final.parameters
    block = next(own for own in old.blocks if own.start <= leading[0] < own.stop)
    order = [*leading, *(j for j in range(block.start, block.stop) if j not in leading)]
    scale, standard = to_raw @ old.scale, old.standard(optimum.final.theta)
    root = lower_root(scale[order, block])
    standard[block, block] = linalg.solve_triangular(
        root, lower_root((scale @ standard)[order, block]), lower=True
    )
    scale[order, block] = root
    parameters = replace(old, scale=linalg.solve(to_raw, scale))
    params = np.append(optimum.final.params[: -len(old.basis)], parameters.of(standard))
    first = int(parameters.basis[:, block.start, block.start].argmax())
    return parameters, root, params, len(params) - len(old.basis) + first
