"""One class per model, which answers all that depends on the kind of model."""

from linkfit.models.types.base import ModelType
from linkfit.models.types.beta import BetaModel
from linkfit.models.types.classes import MultinomialModel, OrdinalModel
from linkfit.models.types.generalized import GeneralizedLinearModel, LinearModel
from linkfit.models.types.zeros import HurdleModel, ZeroInflatedModel

# Saved models and the command line know a model by the name of its fitter.
MODEL_TYPES: dict[str, type[ModelType]] = {
    model.name: model
    for model in (
        LinearModel,
        GeneralizedLinearModel,
        MultinomialModel,
        OrdinalModel,
        ZeroInflatedModel,
        HurdleModel,
        BetaModel,
    )
}
