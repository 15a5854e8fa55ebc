"""From a model and its model frame to a solver's problem, and from its solution to statistics."""

from dataclasses import replace
from typing import Any

import numpy as np

from linkfit.families.family import Family
from linkfit.families.links import Link, as_link
from linkfit.likelihoods.glm import GLM
from linkfit.models import responses
from linkfit.models.encoding import Encoding
from linkfit.models.fitted import Statistics
from linkfit.models.frame import CodedResponse, ModelFrame
from linkfit.models.types.base import ModelType
from linkfit.models.types.generalized import GeneralizedLinearModel
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem


def glm_of(
    inputs: ModelFrame, family: Family, link: str | Link | None, event: Any = None
) -> tuple[GeneralizedLinearModel, CodedResponse]:
    """Code the response for a family, and pair that with its link."""
    link = as_link(family.default_link if link is None else link)
    inputs.check_exposure(link.name)
    coded = responses.for_family(inputs, family, event)
    return GeneralizedLinearModel(coded.response, GLM(family, link, binary=coded.binary)), coded


def build_problem(
    inputs: ModelFrame, model: ModelType, coded: CodedResponse
) -> tuple[Encoding, Problem]:
    """Learn the columns of each part of the formula, and give them to the model's predictors."""
    parts = range(len(model.parts))
    encoders = [inputs.learn(part, intercept=model.implicit_intercept) for part in parts]
    encoding = inputs.encoding(encoders, model.predictors(encoders), coded.summed)
    if inputs.formula.random:
        encoding = replace(encoding, groupings=inputs.learn_groupings(model.parts))
    if inputs.formula.absorbed:
        encoding = replace(encoding, absorbed=inputs.learn_absorbed())
    intercepts = model.intercepts(encoding)
    centred = [bool(own.columns or encoding.absorbed) for own in intercepts]
    rows = inputs.dataset(encoding, coded, centred)
    names = model.labels(encoding).qualified()
    return encoding, Problem(model.likelihood, rows, intercepts, names=names)


def statistics_of(
    inputs: ModelFrame, model: ModelType, solution: Solution, rank: int, df_model: float
) -> Statistics:
    """Summarise a solution whose finite part has `df_model` effective degrees of freedom."""
    # Separated rows are fitted exactly, so they say nothing about the dispersion.
    df, dispersion = inputs.nobs - solution.separated_rows - df_model, 1.0
    if model.estimates_dispersion:
        dispersion = solution.pearson / df if df > 0 else np.nan
    deviance = 2 * solution.loss
    return Statistics(
        nobs=inputs.nobs,
        rows=inputs.n,
        n_missing=inputs.n_missing,
        rank=rank,
        deviance=max(deviance, 0.0) if model.likelihood.is_deviance else deviance,
        pearson=np.nan if model.glm is None else solution.pearson,
        dispersion=dispersion,
        iterations=solution.passes,
        df_pearson=df,
        separated_rows=solution.separated_rows,
    )
