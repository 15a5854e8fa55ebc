"""Counts with too many zeros, or too few: zero-inflated and hurdle models."""

from dataclasses import replace
from typing import Any, Unpack

from linkfit.api.fits import ZeroFit
from linkfit.api.fitters.assemble import assemble, model_frame
from linkfit.choices import CountFamily
from linkfit.errors import ConvergenceError, require_choice
from linkfit.models import ancillary, responses
from linkfit.models.frame import Options
from linkfit.models.problem import build_problem
from linkfit.models.types.zeros import HurdleModel, ZeroInflatedModel, ZeroModel
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem
from linkfit.solve.restarts import solve_globally


def zeroinfl(
    formula: str, data: Any, family: CountFamily = "poisson", **options: Unpack[Options]
) -> ZeroFit:
    """Fit `y ~ count terms | zero terms`, where the zero part is the logit of an excess zero.

    `family` is "poisson" or "negbin". Without a bar, both parts have the whole right side. The
    keywords `offset` and `exposure` go to the count part. See `Options` for the others.
    """
    return _fit(ZeroInflatedModel, formula, data, family, options)


def hurdle(
    formula: str, data: Any, family: CountFamily = "poisson", **options: Unpack[Options]
) -> ZeroFit:
    """Fit `y ~ count terms | zero terms`, where the zero part is the logit of a count above zero.

    The count part is a truncated "poisson" or "negbin". Otherwise as `zeroinfl`.
    """
    return _fit(HurdleModel, formula, data, family, options)


def _fit(kind: type[ZeroModel], formula: str, data: Any, family: str, options: Options) -> ZeroFit:
    require_choice("family", family, CountFamily)
    inputs = model_frame(formula, data, options, kind)
    coded = responses.counts_with_zeros(inputs)
    model = kind(coded.response, kind.likelihood_type(negbin=False))
    encoding, problem = build_problem(inputs, model, coded)
    solution = solve_globally(problem)
    if family == "negbin":
        negbin = kind.likelihood_type(negbin=True)
        joint = ancillary.with_constants(problem, negbin, 1)
        found = _with_theta(joint, solution)
        model = replace(model, ancillary=ancillary.theta_of(found))
        if found is not None:
            model, problem, solution = replace(model, likelihood=negbin), joint, found
            encoding = inputs.encoding(encoding.encoders, model.predictors(encoding.encoders))
    return ZeroFit(assemble(inputs, model, coded, encoding, problem, solution))


def _with_theta(joint: Problem, poisson: Solution) -> Solution | None:
    try:
        return ancillary.solve_for_theta(joint, poisson)
    except ConvergenceError as error:
        if error._coef is not None and error._coef[-1] < -8:
            raise ConvergenceError(
                "theta falls to zero without reaching an optimum: the counts above zero have too "
                "long a tail for this model. Use glm(family='negbin'), or add count terms."
            ) from None
        raise
