"""Which fit a formula with variances to estimate gets: of smooths, or of random effects alone."""

from typing import Any

from linkfit.api.fitters.mixed import mixed_fit
from linkfit.api.fitters.smooth import smooth_fit
from linkfit.models.fitted import Fitted
from linkfit.models.frame import CodedResponse, ModelFrame
from linkfit.models.types.base import ModelType


def has_variances(inputs: ModelFrame) -> bool:
    return bool(inputs.formula.random) or inputs.formula.has_smooths


def marginal_fit(inputs: ModelFrame, model: ModelType, coded: CodedResponse, **how: Any) -> Fitted:
    return (smooth_fit if inputs.formula.has_smooths else mixed_fit)(inputs, model, coded, **how)
