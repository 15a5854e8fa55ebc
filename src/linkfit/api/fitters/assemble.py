"""The last step of every fitter: a solution becomes a fitted model, and its caveats are told."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linkfit.formula import Encoder
from linkfit.inference.robust.sandwich import with_row_errors, with_sampling_errors
from linkfit.likelihoods.glm import GLM
from linkfit.models.caveats import caveats, warn_of
from linkfit.models.encoding import Encoding
from linkfit.models.fitted import Fitted, Kind, Labels, Statistics
from linkfit.models.frame import CodedResponse, ModelFrame
from linkfit.solve.centring import InterceptIndex
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem


def intercepts_of(encoders: Sequence[Encoder | None]) -> tuple[InterceptIndex, ...]:
    """For predictors that each take all of an encoder's columns, or (None) a lone intercept."""
    intercepts, at = [], 0
    for encoder in encoders:
        constant = range(1) if encoder is None else encoder.constant
        # Only leading columns can anchor: one that comes later might itself be aliased.
        intercepts.append(
            InterceptIndex(tuple(at + j for j in constant) if constant.start == 0 else ())
        )
        at += 1 if encoder is None else len(encoder.names)
    return tuple(intercepts)


def assemble(
    kind: Kind,
    inputs: ModelFrame,
    encoding: Encoding,
    coded: CodedResponse,
    labels: Labels,
    problem: Problem,
    solution: Solution,
    *,
    shape: dict[str, Any] | None = None,
    **details: Any,
) -> Fitted:
    """`shape` holds the `Statistics` of an estimated theta or power; `details` go to `Fitted`."""
    likelihood, covariance, dispersion = problem.likelihood, solution.inverse, 1.0
    rank, nobs = solution.rank - (problem.width - len(labels.names)), inputs.nobs
    # Separated rows are fitted exactly, so they say nothing about the dispersion.
    df = nobs - solution.separated_rows - (rank - solution.diverging)
    if isinstance(likelihood, GLM) and likelihood.family.estimates_dispersion:
        dispersion = solution.pearson / df if df > 0 else np.nan
        covariance = covariance.scaled(dispersion)
    numbers = Statistics(
        nobs,
        inputs.n,
        inputs.n_missing,
        rank,
        max(2 * solution.loss, 0.0),
        solution.pearson if isinstance(likelihood, GLM) else np.nan,
        dispersion,
        solution.passes,
        df,
        solution.separated_rows,
        **(shape or {}),
    )
    fitted = Fitted(
        *(kind, encoding, coded.response, likelihood, labels, solution.estimate, covariance),
        numbers=numbers,
        sampling="sampling_weights" in inputs.names,
        warned=coded.warned,
        missing=inputs.missing_by_column,
        training=inputs.training(problem, solution),
        **details,
    )
    if fitted.sampling:
        fitted = with_sampling_errors(fitted)
    elif coded.fractional:
        fitted = with_row_errors(fitted)
        fitted.known["loglik"] = np.nan
    warn_of(caveats(fitted))
    return fitted
