"""The fit of any model whose formula has random terms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from linkfit.api.fitters import mixed_checks as checks
from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError, DataError
from linkfit.families.family import NegativeBinomial
from linkfit.lazy import Lazy
from linkfit.likelihoods.dispersion import FamilyModel
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.marginal.linear import LinearPoint
from linkfit.marginal.optimum import Slopes
from linkfit.marginal.passes import with_effects
from linkfit.marginal.structure import Structure
from linkfit.models.ancillary import estimated_power, first_predictors, with_constants
from linkfit.models.caveats import caveats, warn_of
from linkfit.models.encoding import Encoding
from linkfit.models.fitted import Deferred, Finding, Fitted
from linkfit.models.frame import CodedResponse, ModelFrame
from linkfit.models.mixed.effects import RandomEffects, groupings_of
from linkfit.models.mixed.problem import MixedProblem, MixedSolution
from linkfit.models.problem import build_problem, statistics_of
from linkfit.models.types.base import Ancillary, ModelType
from linkfit.solve.covariance import Covariance
from linkfit.solve.dataset import Dataset, InMemoryData
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem
from linkfit.threads import numerics


def mixed_fit(
    inputs: ModelFrame,
    model: ModelType,
    coded: CodedResponse,
    reml: bool | None,
    quadrature: Any,
    with_theta: Likelihood | None,
    family: FamilyModel | None,
) -> Fitted:
    """Fit by marginal likelihood."""
    checks.require_points(quadrature)
    checks.require_likelihood(inputs, model, coded)
    is_linear = model.likelihood.quadratic
    if reml and not is_linear:
        raise DataError("reml=True is for linear models. Leave it out for maximum likelihood.")
    encoding, problem = build_problem(inputs, model, coded)
    checks.require_estimable(model, encoding, problem, inputs.nobs)
    points = None if is_linear else checks.quadrature_points(inputs, encoding, quadrature)
    problem, structure, to_raw = with_groupings(encoding, problem)
    reml = is_linear and reml is not False
    mixed = MixedProblem(problem, structure, to_raw, reml, points, with_theta, family)
    mixed, found, warned = _solved(mixed)
    model = _with_ancillary(model, mixed, found)
    encoding = replace(encoding, predictors=tuple(model.predictors(encoding.encoders)))
    problem, solution = _given_modes(mixed, found, model, len(encoding.predictors))

    optimum = found.optimum
    slopes = Lazy(lambda: for_raw_columns(optimum.slopes(), to_raw))
    factor = to_raw @ optimum.factor
    random = RandomEffects(
        *(structure, factor, structure.times(factor, optimum.final.modes), optimum.final.gram),
        slopes=slopes,
        points=None if is_linear else optimum.points,
        reml=mixed.reml,
    )
    uncertainty = random.uncertainty(Covariance(found.root[: problem.width]))
    rank = solution.rank - (problem.width - len(model.labels(encoding).names))
    statistics = statistics_of(inputs, model, solution, rank, rank - solution.diverging)
    fitted = Fitted(
        *(model, encoding, solution.estimate, uncertainty),
        statistics._replace(deviance=-2 * found.loglik, dispersion=found.dispersion),
        warned=(*coded.warned, *warned, *_confounded(optimum.final.parameters.confounded)),
        missing=inputs.missing_by_column,
        training=replace(
            inputs.training(problem, solution), mixed=(mixed, found), factor=optimum.factor
        ),
        deferred=Deferred(found.loglik, null_deviance=np.nan),
        random=random,
    )
    warn_of(caveats(fitted))
    return fitted


def _solved(mixed: MixedProblem) -> tuple[MixedProblem, MixedSolution, list[Finding]]:
    """Solve, falling back on Laplace's approximation if the link's range defeats quadrature."""
    try:
        return mixed, mixed.solve(), []
    except ConvergenceError:
        if mixed.is_linear or mixed.points or not mixed.problem.likelihood.bounded:
            raise
    finding = Finding(
        "laplace_instead",
        "A normal random effect can take the mean out of this link's range, so quadrature does "
        "not converge, and this fit is by Laplace's approximation.",
        "Pass quadrature=1 to accept that. Or use the logit link for a proportion, and else the "
        "log link.",
    )
    mixed = replace(mixed, points=1)
    return mixed, mixed.solve(), [finding]


def _confounded(cause: str) -> Iterator[Finding]:
    if cause:
        yield Finding(
            "confounded_variances",
            f"{cause} Other values of them, and of the modes, fit exactly as well.",
            "The coefficients and the likelihood hold. Leave out a random term to learn the rest.",
        )


def with_groupings(encoding: Encoding, problem: Problem) -> tuple[Problem, Structure, Floats]:
    """Prepare the rows for random effects. Also return their structure, and `to_raw`."""
    structure, rows = Structure.of(groupings_of(encoding.groupings), problem.rows)
    rows, to_raw = _centred_slopes(encoding, structure, rows)
    return replace(problem, rows=rows), structure, to_raw


def _centred_slopes(
    encoding: Encoding, structure: Structure, rows: Dataset
) -> tuple[Dataset, Floats]:
    """Centre each slope that is correlated with an intercept, if its offset would cost digits.

    Also return the matrix that turns the effects of the centred columns into the user's.
    """
    to_raw, centres = np.eye(structure.width), np.zeros((structure.width, 1))
    for grouping, own in zip(encoding.groupings, structure.columns, strict=True):
        for block in grouping.blocks:
            if block.start == grouping.intercept and len(block) > 1:
                slopes = slice(own.start + block.start + 1, own.start + block.stop)
                values = rows.head.sample(128).covariates
                assert values is not None
                middle = values[slopes].mean(axis=1)
                centres[slopes, 0] = middle * (np.abs(middle) > 4 * values[slopes].std(axis=1))
                to_raw[slopes.start - 1, slopes] = -centres[slopes, 0]
    return rows.map(partial(_subtract_centres, centres)) if centres.any() else rows, to_raw


def _subtract_centres(centres: Floats, rows: InMemoryData) -> InMemoryData:
    assert rows.covariates is not None
    return replace(rows, covariates=rows.covariates - centres)


def for_raw_columns(slopes: Slopes, to_raw: Floats) -> Slopes:
    return slopes._replace(factor=to_raw @ slopes.factor)


def _with_ancillary(model: ModelType, mixed: MixedProblem, found: MixedSolution) -> ModelType:
    """Give the model its estimated theta or power."""
    errors = np.linalg.norm(found.root, axis=1)
    if (family := mixed.family) is not None and family.ancillary == "power":
        auxiliary = found.coef[[-1, -2]]  # A family takes the dispersion first.
        ancillary = estimated_power(family, auxiliary, float(errors[-2]))
        return replace(model, likelihood=family.conditional(auxiliary), ancillary=ancillary)
    if mixed.with_theta is None:
        return model
    if len(found.coef) == mixed.problem.width:
        return replace(model, ancillary=Ancillary("theta", np.inf))
    theta, likelihood = float(np.exp(found.coef[-1])), mixed.with_theta
    if model.glm is not None:
        likelihood = GLM(NegativeBinomial(theta), model.glm.link)
    ancillary = Ancillary("theta", theta, theta * float(errors[-1]))
    return replace(model, likelihood=likelihood, ancillary=ancillary)


def _given_modes(
    mixed: MixedProblem, found: MixedSolution, model: ModelType, predictors: int
) -> tuple[Problem, Solution]:
    """Pose the model with its modes as offsets, from which residuals and plots follow as usual."""
    optimum, fixed, effects = found.optimum, found.fixed, found.optimum.effects

    def given(problem: Problem) -> Problem:
        if len(problem.intercepts) < predictors:
            problem = with_constants(problem, model.likelihood, 1)
        rows = with_effects(mixed.structure, effects, problem.rows)
        rows = rows.map(partial(first_predictors, predictors))
        return Problem(model.likelihood, rows, problem.intercepts[:predictors], names=problem.names)

    finite = given(fixed.problem)
    width = finite.width
    estimate = fixed.estimate.resized(finite.centring, found.coef[:width])
    if isinstance(final := optimum.final, LinearPoint):
        pearson = float(final.rss - final.modes @ final.modes) * found.dispersion
        loss = pearson / 2
    else:
        with numerics():
            sums = finite.evaluate(estimate.coef, pearson=True)
        loss, pearson = sums.loss, sums.pearson
    solution = replace(
        fixed,
        estimate=estimate,
        inverse=Covariance(found.root[:width] / np.sqrt(found.dispersion)),
        loss=loss,
        pearson=pearson,
        rank=fixed.rank - (len(found.coef) - width),
        problem=finite,
        last_step=0.0,
    )
    return finite if estimate.separation is None else given(mixed.problem), solution
