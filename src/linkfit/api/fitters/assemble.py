"""The first and the last step of every fitter: reading its data, and making a fit of a solution."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linkfit import dask
from linkfit.errors import DataError, FormulaError
from linkfit.formula import Formula
from linkfit.inference.robust.sandwich import with_row_errors, with_sampling_errors
from linkfit.models.absorbed.levels import Absorption, identified
from linkfit.models.caveats import caveats, warn_of
from linkfit.models.encoding import Encoding
from linkfit.models.fitted import Deferred, Fitted, Method
from linkfit.models.frame import CodedResponse, ModelFrame, Options, Request, read_frame
from linkfit.models.problem import statistics_of
from linkfit.models.types.base import ModelType
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem
from linkfit.uncertainty.base import Uncertainty
from linkfit.uncertainty.wald import Wald


def model_frame(
    formula: str,
    data: Any,
    options: Options,
    model: type[ModelType] = ModelType,
    reserved: Sequence[str] = (),
    *,
    takes_random: bool = False,
    takes_smooths: bool | None = None,
    absorbs: bool = False,
) -> ModelFrame:
    """Read the response and the weights, and decide which rows are used.

    `reserved` columns are left out of '.', as the keywords' own are.
    """
    request = Request.of(formula, options, model, reserved)
    takes_smooths = takes_random if takes_smooths is None else takes_smooths
    if dask.is_dask(data):
        from linkfit.dask.scan import scan

        inputs: ModelFrame = scan(data, request)
    else:
        inputs = read_frame(data, request)
    if inputs.formula.absorbed:
        _require_absorbing(inputs.formula, absorbs)
    if inputs.formula.random and not takes_random:
        name = inputs.formula.random[0].grouping[0]
        raise DataError(
            "Random effects are for lm(), glm(), ordinal(), zeroinfl(), hurdle() and beta(), "
            "without a penalty, a prior, Firth's method or sigma=. Use one of those, or leave "
            f"out the random terms: make '{name}' a factor, or use robust(cluster='{name}')."
        )
    if inputs.formula.has_smooths and not takes_smooths:
        raise DataError(
            "Penalised smooths do not go with another penalty, a prior, Firth's method or sigma=. "
            "Use a spline of fixed size, such as ns(x, 4)."
        )
    return inputs


def _require_absorbing(formula: Formula, absorbs: bool) -> None:
    factors = " + ".join(":".join(f"C({name})" for name in own) for own in formula.absorbed)
    if not absorbs:
        raise FormulaError(
            "A bar absorbs factors only in lm() and glm(), without a penalty, a prior, Firth's "
            f"method or sigma=. Write them as ordinary terms, + {factors}; a random term needs "
            "brackets, as in (1 | g)."
        )
    if formula.random or formula.has_smooths:
        raise FormulaError(
            "Absorbed factors do not go with random effects or smooths. Write them as ordinary "
            f"terms, + {factors}, or in place of a smooth use a spline such as ns(x, 4)."
        )


def assemble(
    inputs: ModelFrame,
    model: ModelType,
    coded: CodedResponse,
    encoding: Encoding,
    problem: Problem,
    solution: Solution,
    *,
    method: Method = "ml",
    uncertainty: Uncertainty | None = None,
    whitened: bool = False,
    deferred: Deferred | None = None,
) -> Fitted:
    """Make the fitted model, by default with Wald's errors, and warn of its caveats."""
    absorbed, rank = None, solution.rank - (problem.width - len(model.labels(encoding).names))
    if encoding.absorbed is not None:
        absorbed = Absorption.of(encoding.absorbed, problem.rows.level_graph)
        solution, rank = identified(solution), solution.rank
    statistics = statistics_of(inputs, model, solution, rank, rank - solution.diverging)
    if uncertainty is None:
        covariance, df = solution.inverse, np.inf
        if model.estimates_dispersion:
            covariance, df = covariance.scaled(statistics.dispersion), statistics.df_pearson
        uncertainty = Wald(covariance, df, method != "firth" or model.likelihood.canonical)
    fitted = Fitted(
        *(model, encoding, solution.estimate, uncertainty, statistics, method, whitened),
        warned=coded.warned,
        missing=inputs.missing_by_column,
        training=inputs.training(problem, solution),
        deferred=deferred or Deferred(),
        absorbed=absorbed,
    )
    if fitted.has_pseudo_likelihood and model.ancillary is not None:  # No sandwich covers it.
        fitted = replace(
            fitted, model=replace(model, ancillary=model.ancillary._replace(se=np.nan))
        )
    if fitted.sampling:
        fitted = with_sampling_errors(fitted)
    elif coded.fractional:
        fitted = with_row_errors(fitted)
    warn_of(caveats(fitted))
    return fitted
