"""The last step of every fitter: a solution becomes a fitted model, and its caveats are told."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linkfit.errors import warn
from linkfit.formula import Encoder
from linkfit.inference.caveats import caveats
from linkfit.inference.encoding import Encoding
from linkfit.inference.fitted import Fitted, Kind, Labels, Numbers, Response
from linkfit.inference.testing.sandwich import with_sampling_errors
from linkfit.likelihoods.glm import GLM
from linkfit.models.inputs.gather import Inputs
from linkfit.solve.layout import Anchor
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem


def anchors_of(encoders: Sequence[Encoder | None]) -> tuple[Anchor, ...]:
    """For predictors that each take all of an encoder's columns, or (None) a lone intercept."""
    anchors, at = [], 0
    for encoder in encoders:
        constant = range(1) if encoder is None else encoder.constant
        # Only leading columns can anchor: one that comes later might itself be aliased.
        anchors.append(Anchor(tuple(at + j for j in constant) if constant.start == 0 else ()))
        at += 1 if encoder is None else len(encoder.names)
    return tuple(anchors)


def assemble(
    kind: Kind,
    inputs: Inputs,
    encoding: Encoding,
    response: Response,
    labels: Labels,
    problem: Problem,
    solution: Solution,
    *,
    whitened: bool = False,
    shape: dict[str, Any] | None = None,
    **details: Any,
) -> Fitted:
    """`shape` holds the `Numbers` of an estimated theta or power; `details` go to `Fitted`."""
    likelihood, covariance, dispersion = problem.likelihood, solution.inverse, 1.0
    rank, nobs = solution.rank - (problem.width - len(labels.names)), inputs.nobs
    if isinstance(likelihood, GLM) and likelihood.family.estimates_dispersion:
        dispersion = solution.pearson / (nobs - rank) if nobs > rank else np.nan
        covariance = covariance.scaled(dispersion)
    numbers = Numbers(
        nobs,
        inputs.n_missing,
        rank,
        max(2 * solution.loss, 0.0),
        solution.pearson if isinstance(likelihood, GLM) else np.nan,
        dispersion,
        solution.passes,
        solution.separated_rows,
        **(shape or {}),
    )
    training = inputs.training(problem, solution, whitened)
    sampling = "sampling_weights" in inputs.names
    fitted = Fitted(
        *(kind, encoding, response, likelihood, labels, solution.estimate, covariance, numbers),
        sampling=sampling,
        training=training,
        **details,
    )
    for caveat in caveats(fitted):
        warn(f"{caveat.message} {caveat.remedy}")
    return with_sampling_errors(fitted) if sampling else fitted
