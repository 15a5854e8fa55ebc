"""Linear and generalised linear models: R's answers, fast, never silently wrong."""

from linkfit import metrics
from linkfit.errors import (
    ConvergenceError,
    DataError,
    FormulaError,
    LinkfitError,
    LinkfitWarning,
    SeparationError,
)
from linkfit.families.family import Family, NegativeBinomial, Support, Tweedie
from linkfit.families.links import Link
from linkfit.files.read import read
from linkfit.models.classes import multinomial, ordinal
from linkfit.models.fits import Fit
from linkfit.models.generalized import glm
from linkfit.models.linear import lm
from linkfit.models.zeros import hurdle, zeroinfl

__all__ = [
    "ConvergenceError",
    "DataError",
    "Family",
    "Fit",
    "FormulaError",
    "Link",
    "LinkfitError",
    "LinkfitWarning",
    "NegativeBinomial",
    "SeparationError",
    "Support",
    "Tweedie",
    "glm",
    "hurdle",
    "lm",
    "metrics",
    "multinomial",
    "ordinal",
    "read",
    "zeroinfl",
]

_LATER = {
    "bayes": "bayesian",
    "Normal": "bayesian",
    "StudentT": "bayesian",
    "Cauchy": "bayesian",
    "path": "penalised",
    "compare": "comparing",
    "rank": "comparing",
    "table": "comparing",
    "load": "loading",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _LATER:
        raise AttributeError(name)
    return getattr(import_module(f"linkfit.models.{_LATER[name]}"), name)
