"""Generalised linear models."""

from dataclasses import replace
from typing import Any, Unpack

from linkfit.api.fits import GLMFit
from linkfit.api.fitters.assemble import assemble, model_frame
from linkfit.choices import FamilyName, GLMMethod, LinkName
from linkfit.errors import DataError, require_choice
from linkfit.families.family import Binomial, Family, Poisson
from linkfit.families.links import Link
from linkfit.models import ancillary
from linkfit.models.fitted import Deferred
from linkfit.models.frame import Options
from linkfit.models.penalised.model import ridge_fit
from linkfit.models.problem import build_problem, glm_of
from linkfit.models.responses import blaming_a_constant
from linkfit.solve.firth import solve_firth
from linkfit.solve.restarts import solve_globally


def glm(
    formula: str,
    data: Any,
    family: FamilyName | Family = "gaussian",
    link: LinkName | Link | None = None,
    method: GLMMethod = "ml",
    ridge: float = 0,
    *,
    event: Any = None,
    **options: Unpack[Options],
) -> GLMFit:
    """Fit a generalised linear model.

    `family` is "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "quasipoisson",
    "quasibinomial", "negbin" or "tweedie" (these two estimate their parameter), or a `Family`.
    `link` defaults to the family's usual one. `method="firth"` reduces the bias of a binomial or
    Poisson fit and keeps it finite under separation. `ridge` is `path`'s lambda at `l1_ratio=0`.
    `event` names the value that a binary response models. See `Options` for the keywords that
    every fitter takes.
    """
    require_choice("method", method, GLMMethod)
    if ridge != 0:
        if method != "ml":
            raise DataError("ridge= and method='firth' are two remedies for one ill. Choose one.")
        return GLMFit(ridge_fit(model_frame(formula, data, options), family, link, event, ridge))
    family, estimate = ancillary.stand_in(family)
    if method == "firth" and (estimate or not isinstance(family, Binomial | Poisson)):
        raise DataError("method='firth' is for family='binomial' or 'poisson'. Try ridge= instead.")
    inputs = model_frame(formula, data, options)
    model, coded = glm_of(inputs, family, link, event)
    encoding, problem = build_problem(inputs, model, coded)
    deferred = Deferred()
    with blaming_a_constant(problem, coded.response.name):
        if estimate:
            problem, solution, found, deferred.loglik = estimate(problem)
            model = replace(model, likelihood=problem.likelihood, ancillary=found)  # type: ignore[arg-type]
        elif method == "firth":
            problem, solution = solve_firth(problem)
        else:
            solution = solve_globally(problem)
    parts = inputs, model, coded, encoding, problem, solution
    return GLMFit(assemble(*parts, method=method, deferred=deferred))
