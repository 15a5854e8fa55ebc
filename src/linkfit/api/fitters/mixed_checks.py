"""Mixed models that make no sense, or that the data cannot give, refused before the work begins."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError, SeparationError
from linkfit.families.consistency import has_density
from linkfit.marginal.optimum import MOST_POINTS
from linkfit.models.encoding import Encoding
from linkfit.models.frame import CodedResponse, ModelFrame
from linkfit.models.types.base import ModelType
from linkfit.solve.dataset import InMemoryData
from linkfit.solve.problem import Problem

MOST_CELLS = 2**28  # This limits effects times coefficients. A few copies of 2 GB are made.
_SAMPLE = 4096


def require_likelihood(inputs: ModelFrame, model: ModelType, coded: CodedResponse) -> None:
    name = inputs.formula.random[0].grouping[0]
    instead = f"leave out the random terms and use robust(cluster='{name}')"
    if "sampling_weights" in inputs.names:
        raise DataError(
            "Random effects would need sampling weights for the groups as well as for the rows. "
            f"For a survey, {instead}."
        )
    if coded.fractional:
        raise DataError(
            f"'{coded.response.name}' is not all whole numbers, so it has no likelihood for random "
            f"effects. Model the counts, with exposure= or cbind(), or {instead}."
        )
    if model.glm is not None and not has_density(model.glm.family):
        nearest = {
            "count": "Use family='negbin'",
            "binomial": "Use family='binomial', with a random effect for each row",
        }.get(model.outcome, "Give the family a saturated_loglik")
        raise DataError(
            f"The {model.glm.family!r} family has no likelihood, which random effects need. "
            f"{nearest}, or {instead}."
        )


def quadrature_points(inputs: ModelFrame, encoding: Encoding, asked: Any) -> int | None:
    """Check `quadrature=`. None stands for as many points as it takes."""
    is_scalar = sum(len(grouping.columns) for grouping in encoding.groupings) == 1
    if asked == 1 or (asked is None and not is_scalar):
        return 1
    if not is_scalar:
        raise DataError(
            f"quadrature={asked} needs one scalar random effect, such as (1 | g) alone. Leave it "
            "out for Laplace's approximation."
        )
    if not inputs.in_memory:
        raise DataError(
            "Quadrature needs each group's rows together, which a Dask frame does not promise. "
            "Pass quadrature=1 for Laplace's approximation, or fit data.compute()."
        )
    return asked


def require_points(asked: Any) -> None:
    is_whole = isinstance(asked, Integral) and not isinstance(asked, bool)
    if asked is not None and not (is_whole and 1 <= asked <= MOST_POINTS):
        raise DataError(
            f"quadrature={asked!r} is not a number of points from 1 to {MOST_POINTS:,}. Leave it "
            "out for as many as it takes."
        )


def require_estimable(model: ModelType, encoding: Encoding, problem: Problem, nobs: int) -> None:
    effects = sum(grouping.count * len(grouping.columns) for grouping in encoding.groupings)
    if effects * problem.width > MOST_CELLS:
        raise DataError(
            f"This model has {effects:,} random effects and {problem.width:,} coefficients, and "
            f"the limit on their product is {MOST_CELLS:,}. Make its widest factor a random "
            "effect too, or merge levels."
        )
    is_categorical = model.has_classes or (model.glm is not None and model.glm.binary)
    is_linear = model.likelihood.quadratic
    for k, grouping in enumerate(encoding.groupings):
        if grouping.count >= nobs and (is_categorical or is_linear):
            raise DataError(
                f"'{grouping.name}' has a level for each of the {nobs:,} rows, so its variance "
                "cannot be told from that of the rows themselves. Leave out its random term, or "
                "group by a column that repeats."
            )
        could_decide = grouping.intercept is not None and is_categorical
        if could_decide and _is_constant_within(problem, k, grouping.count):
            raise SeparationError(
                f"'{model.response.name}' is the same on all the rows of each level of "
                f"'{grouping.name}', so the variance between levels is infinite. Fit one row per "
                f"level, or leave out the random term and use robust(cluster='{grouping.name}')."
            )


def _is_constant_within(problem: Problem, k: int, count: int) -> bool:
    """Say whether no level of grouping k has two responses. A sample usually shows one that has."""
    visit = partial(_extremes, k, count)
    for rows in (problem.rows.sample(_SAMPLE), problem.rows):
        highest, minus_lowest = rows.fold(visit, lambda a, b: np.maximum(a, b), count)
        if (highest + minus_lowest > 0).any():
            return False
    return True


def _extremes(k: int, count: int, rows: InMemoryData) -> Floats:
    assert rows.groups is not None
    out = np.full((2, count), -np.inf)
    np.maximum.at(out[0], rows.groups[k], rows.y)
    np.maximum.at(out[1], rows.groups[k], -rows.y)
    return out
