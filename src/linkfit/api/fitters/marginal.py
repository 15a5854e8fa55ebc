"""Which fit a formula with variances to estimate gets: of smooths, or of random effects alone."""

from typing import Any, Literal

from linkfit.api.fitters.mixed import mixed_fit
from linkfit.api.fitters.smooth import smooth_fit
from linkfit.likelihoods.dispersion import FamilyModel, TweedieModel
from linkfit.models.fitted import Fitted
from linkfit.models.frame import CodedResponse, ModelFrame
from linkfit.models.types.base import ModelType


def has_variances(inputs: ModelFrame) -> bool:
    return bool(inputs.formula.random) or inputs.formula.has_smooths


def marginal_fit(
    inputs: ModelFrame,
    model: ModelType,
    coded: CodedResponse,
    *,
    reml: bool | None = None,
    quadrature: Any = None,
    estimates: Literal["theta", "power"] | None = None,
) -> Fitted:
    """Fit a model with random effects or smooths, and whatever else it `estimates`.

    To estimate theta, pass the Poisson `model`. To estimate the power, pass any Tweedie one.
    """
    with_theta = model.with_free_theta()[1] if estimates == "theta" else None
    family = None
    if model.glm is not None and model.glm.family.estimates_dispersion:
        family = TweedieModel(model.glm) if estimates == "power" else FamilyModel(model.glm)
    fit = smooth_fit if inputs.formula.has_smooths else mixed_fit
    return fit(inputs, model, coded, reml, quadrature, with_theta, family)
