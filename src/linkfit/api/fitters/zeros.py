"""Counts with too many zeros, or too few: zero-inflated and hurdle models."""

from typing import Any, Literal, Unpack

from linkfit.api.fits import ZeroFit
from linkfit.api.fitters.assemble import assemble, intercepts_of
from linkfit.errors import ConvergenceError, require_choice
from linkfit.likelihoods.zeros import Hurdle, ZeroInflated
from linkfit.models import ancillary, responses
from linkfit.models.encoding import Predictor
from linkfit.models.fitted import Labels
from linkfit.models.frame import Options, model_frame
from linkfit.solve.optimum import Solution
from linkfit.solve.problem import Problem
from linkfit.solve.restarts import solve_globally


def zeroinfl(
    formula: str, data: Any, family: str = "poisson", **options: Unpack[Options]
) -> ZeroFit:
    """Fit `y ~ count terms | zero terms`, where the zero part is the logit of an excess zero.

    `family` is "poisson" or "negbin". Without a bar, both parts have the whole right side. The
    keywords `offset` and `exposure` go to the count part. See `Options` for the others.
    """
    return _fit("zeroinfl", formula, data, family, options)


def hurdle(formula: str, data: Any, family: str = "poisson", **options: Unpack[Options]) -> ZeroFit:
    """Fit `y ~ count terms | zero terms`, where the zero part is the logit of a count above zero.

    The count part is a truncated "poisson" or "negbin". Otherwise as `zeroinfl`.
    """
    return _fit("hurdle", formula, data, family, options)


def _fit(
    kind: Literal["zeroinfl", "hurdle"], formula: str, data: Any, family: str, options: Options
) -> ZeroFit:
    require_choice("family", family, ("poisson", "negbin"))
    inputs = model_frame(formula, data, options, parts=2)
    coded = responses.counts_with_zeros(inputs)
    encoders = [inputs.learn(0), inputs.learn(1)]
    predictors, intercepts = [Predictor(0), Predictor(1)], intercepts_of(encoders)
    encoding = inputs.encoding(encoders, predictors)
    rows = inputs.posed(encoding, coded, [bool(intercept.columns) for intercept in intercepts])
    count, zero = encoding.names(0), encoding.names(1)
    model = ZeroInflated if kind == "zeroinfl" else Hurdle
    problem = Problem(
        model(negbin=False),
        rows,
        intercepts,
        names=[f"count: {name}" for name in count] + [f"zero: {name}" for name in zero],
    )
    solution, shape = solve_globally(problem), None
    if family == "negbin":
        joint = ancillary.with_constants(problem, model(negbin=True), 1)
        found = _with_theta(joint, solution)
        shape = ancillary.theta_of(found)
        if found is not None:
            encoding = inputs.encoding(encoders, [*predictors, Predictor(None)])
            problem, solution = joint, found
    labels = Labels(count + zero, ["count"] * len(count) + ["zero"] * len(zero))
    return ZeroFit(assemble(kind, inputs, encoding, coded, labels, problem, solution, shape=shape))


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
