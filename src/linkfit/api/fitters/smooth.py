"""The fit of any model whose formula has penalised smooths, and perhaps random terms too."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from linkfit.api.fitters import mixed_checks
from linkfit.api.fitters.mixed import for_raw_columns, with_groupings
from linkfit.arrays import Floats
from linkfit.errors import DataError
from linkfit.families.consistency import has_density
from linkfit.lazy import Lazy
from linkfit.likelihoods.dispersion import FamilyModel
from linkfit.likelihoods.glm import GLM
from linkfit.likelihoods.likelihood import Likelihood
from linkfit.marginal.smoothing import results
from linkfit.marginal.smoothing.criterion import MixedWorkingPoint
from linkfit.models.ancillary import with_constants
from linkfit.models.caveats import caveats, warn_of
from linkfit.models.fitted import Deferred, Fitted, Statistics
from linkfit.models.frame import CodedResponse, ModelFrame
from linkfit.models.mixed.effects import RandomEffects
from linkfit.models.problem import build_problem, statistics_of
from linkfit.models.responses import blaming_a_constant
from linkfit.models.smooth.curves import Curve, Smooths, curves_of, without_shared_lines
from linkfit.models.smooth.problem import SmoothProblem, SmoothSolution
from linkfit.models.types.base import ModelType
from linkfit.solve.dataset import RowBlock
from linkfit.solve.optimum import Solution
from linkfit.solve.penalty import Penalty
from linkfit.solve.weights import copies
from linkfit.threads import numerics
from linkfit.uncertainty.wald import Wald


def smooth_fit(
    inputs: ModelFrame,
    model: ModelType,
    coded: CodedResponse,
    reml: bool | None,
    quadrature: Any,
    with_theta: Likelihood | None,
    family: FamilyModel | None,
) -> Fitted:
    """Fit by REML."""
    _require_suitable(inputs, coded, reml, quadrature)
    encoding, problem = build_problem(inputs, model, coded)
    structure, to_raw = None, np.zeros((0, 0))
    if encoding.groupings:
        mixed_checks.require_estimable(model, encoding, problem, inputs.nobs)
        problem, structure, to_raw = with_groupings(encoding, problem)
    curves = list(curves_of(encoding, model.labels(encoding)))
    is_quasi = model.glm is not None and not has_density(model.glm.family)
    by_density = not (model.likelihood.quadratic or is_quasi)
    with blaming_a_constant(problem, coded.response.name):
        found = SmoothProblem(
            problem, curves, inputs.nobs, structure, by_density, with_theta, family
        ).solve()
    final, likelihood = found.final, found.final.smoothing.problem.likelihood
    model = replace(model, likelihood=likelihood, ancillary=found.ancillary)
    encoding = replace(encoding, predictors=tuple(model.predictors(encoding.encoders)))
    with numerics():
        solution = _solution(found)
        estimate = without_shared_lines(solution.estimate, encoding, curves)
        solution = replace(solution, estimate=estimate)
        statistics, smooths = _summarised(inputs, model, found, solution, curves, problem.width)
    covariance, random, factor = solution.inverse.scaled(statistics.dispersion), None, None
    uncertainty = Wald(covariance, statistics.df_pearson if model.estimates_dispersion else np.inf)
    if isinstance(final, MixedWorkingPoint):
        random = _random_effects(found, final, to_raw, statistics.dispersion)
        uncertainty = random.uncertainty(covariance)
        factor = np.asarray(np.linalg.solve(to_raw, random.factor), float)
    if problem.width < final.width:
        problem = with_constants(problem, likelihood, 1)
    whole = replace(final.smoothing, problem=replace(problem, likelihood=likelihood))
    problem = replace(whole.given(final.position), penalty=solution.problem.penalty)
    fitted = Fitted(
        *(model, encoding, solution.estimate, replace(uncertainty, has_likelihood=False)),
        statistics,
        warned=coded.warned,
        missing=inputs.missing_by_column,
        training=replace(inputs.training(problem, solution), factor=factor),
        deferred=Deferred(null_deviance=None if random is None else np.nan),
        random=random,
        smooths=smooths,
    )
    warn_of(caveats(fitted))
    return fitted


def _summarised(
    inputs: ModelFrame,
    model: ModelType,
    found: SmoothSolution,
    solution: Solution,
    curves: Sequence[Curve],
    count: int,
) -> tuple[Statistics, Smooths]:
    """Find the degrees of freedom and the dispersion. A coefficient past `count` is log theta."""
    final, hidden = found.final, found.final.width - count
    shares, test_shares, edf = results.degrees_of_freedom(final)
    statistics = statistics_of(inputs, model, solution, solution.rank - hidden, edf - hidden)
    if model.estimates_dispersion:
        statistics = statistics._replace(dispersion=_dispersion(found, statistics))
    more = solution.diverging - hidden
    return statistics, Smooths(
        *(shares[:count], test_shares[:count]),
        grams=[final.model.gram_among(curve.columns) for curve in curves],
        edf=edf + more,
        corrected_edf=results.corrected_edf(found.optimum, final, statistics.dispersion) + more,
        criterion=found.optimum.value,
        columns=np.sort(np.concatenate([curve.columns for curve in curves])),
    )


def _require_suitable(inputs: ModelFrame, coded: CodedResponse, reml: Any, quadrature: Any) -> None:
    instead = "use an unpenalised spline such as ns(x, 4)"
    if "sampling_weights" in inputs.names:
        raise DataError(
            f"Sampling weights give no likelihood to choose smoothness by, so {instead}."
        )
    if coded.fractional:
        raise DataError(
            f"'{coded.response.name}' is not all whole numbers, so it has no likelihood to choose "
            f"smoothness by. Use the quasi family, or {instead}."
        )
    if reml is False or quadrature not in (None, 1):
        raise DataError(
            "With a smooth, every variance is chosen by REML with Laplace's approximation. Leave "
            f"out reml= and quadrature=, or {instead}."
        )


def _solution(found: SmoothSolution) -> Solution:
    """Describe the optimum with any modes as offsets. Its loss is without the penalty."""
    start, final = found.start, found.final
    position = found.optimum.position
    if found.optimum.width > final.width:
        position = np.delete(position, final.width)
    problem = replace(final.smoothing.given(position), penalty=Penalty(final.precision))
    is_quadratic = problem.likelihood.quadratic
    return replace(
        start,
        estimate=start.estimate.resized(problem.centring, position[: final.width]),
        inverse=final.inverse,
        loss=final.loss,
        pearson=2 * final.loss if is_quadratic else final.model.pearson,
        rank=start.rank + final.width - len(start.estimate.coef),
        problem=problem,
        last_step=0.0,
    )


def _dispersion(found: SmoothSolution, statistics: Statistics) -> float:
    """Return Fletcher's (2012) dispersion or, beside an estimated power, REML's own."""
    final, pearson = found.final, statistics.dispersion
    problem = final.smoothing.given(final.position)
    if found.ancillary is not None:
        return found.optimum.dispersion
    if problem.likelihood.quadratic:
        return pearson
    assert isinstance(problem.likelihood, GLM)
    skew = problem.rows.sum(partial(_skew, problem.likelihood, final.position[: final.width]))
    return pearson / (1 + max(skew / (statistics.nobs - statistics.separated_rows), -0.9))


def _skew(glm: GLM, coef: Floats, block: RowBlock) -> float:
    """Add up the terms of Fletcher's correction to Pearson's estimate."""
    mean = glm.mean(block.eta(coef))[0]
    each = glm.family.variance_slope(mean) * (block.y - mean) / glm.family.variance(mean)
    if block.separated is not None:
        each[block.separated[0]] = 0
    return float(np.nan_to_num(each) @ copies(block))


def _random_effects(
    found: SmoothSolution, final: MixedWorkingPoint, to_raw: Floats, dispersion: float
) -> RandomEffects:
    scale, kept = np.sqrt(dispersion), results.nonzero_columns(final)
    slopes = Lazy(lambda: for_raw_columns(results.slopes(found.optimum, final, dispersion), to_raw))
    factor = to_raw @ final.factor * kept
    modes = final.structure.times(factor, final.optimum[final.width :])
    return RandomEffects(
        *(final.structure, factor * scale, modes, final.gram, slopes),
        points=None if final.smoothing.problem.likelihood.quadratic else 1,
        reml=True,
    )
