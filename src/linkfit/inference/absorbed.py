"""Statistics of absorbed factors that cost a pass or a fit. Each waits until it is asked for."""

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.models.absorbed.levels import SomeLevels, levels_where
from linkfit.models.fitted import Fitted
from linkfit.solve.dataset import InMemoryData
from linkfit.solve.optimum import solve


def singletons(fitted: Fitted) -> dict[str, SomeLevels]:
    """Find each factor's levels that have one row, where a row counts `freq` times."""
    known, factors = fitted.deferred, fitted.encoding.absorbed
    if factors is not None and known.singletons is None:
        assert fitted.training is not None
        sizes = fitted.training.problem.rows.fold(_rows_by_level, size=8 * factors.width)
        known.singletons = levels_where(factors, sizes == 1)
    return known.singletons or {}


def _rows_by_level(data: InMemoryData) -> Floats:
    assert data.levels is not None
    return data.levels.sums(np.ones(data.n) if data.freq is None else data.freq)


def within_r2(fitted: Fitted) -> float:
    """Return the share of what the factors leave that the coefficients explain."""
    if fitted.absorbed is None:
        raise DataError("within_r2 is for absorbed factors, as in 'y ~ x | firm'. Use r2.")
    if fitted.deferred.within_deviance is None:
        assert fitted.training is not None
        problem = fitted.training.problem.drop(range(len(fitted.coef)))
        fitted.deferred.within_deviance = 2 * solve(problem, information=False).loss
    within = fitted.deferred.within_deviance
    return max(1 - fitted.statistics.deviance / within, 0.0) if within > 0 else np.nan
