"""Linear and generalised linear models: R's answers, fast, never silently wrong."""

from importlib import import_module
from typing import TYPE_CHECKING

from linkfit.errors import (
    ConvergenceError,
    DataError,
    FormulaError,
    LinkfitError,
    LinkfitWarning,
    SeparationError,
)

__all__ = [
    "Cauchy",
    "ConvergenceError",
    "DataError",
    "Family",
    "Fit",
    "FormulaError",
    "Link",
    "LinkfitError",
    "LinkfitWarning",
    "NegativeBinomial",
    "Normal",
    "SeparationError",
    "StudentT",
    "Support",
    "Tweedie",
    "bayes",
    "compare",
    "glm",
    "hurdle",
    "lm",
    "load",
    "metrics",
    "multinomial",
    "ordinal",
    "path",
    "rank",
    "read",
    "table",
    "zeroinfl",
]

if TYPE_CHECKING:
    from linkfit import metrics
    from linkfit.families.family import Family, NegativeBinomial, Support, Tweedie
    from linkfit.families.links import Link
    from linkfit.files.data.read import read
    from linkfit.models.bayesian import bayes
    from linkfit.models.classes import multinomial, ordinal
    from linkfit.models.comparing import compare, rank, table
    from linkfit.models.fits import Fit
    from linkfit.models.generalized import glm
    from linkfit.models.linear import lm
    from linkfit.models.loading import load
    from linkfit.models.penalised import path
    from linkfit.models.zeros import hurdle, zeroinfl
    from linkfit.solve.sampling.priors import Cauchy, Normal, StudentT
else:
    # Each name is imported on first use, so that a first fit waits only for what it needs.
    _HOMES = {
        "families.family": ("Family", "NegativeBinomial", "Support", "Tweedie"),
        "families.links": ("Link",),
        "files.data.read": ("read",),
        "models.bayesian": ("bayes",),
        "solve.sampling.priors": ("Cauchy", "Normal", "StudentT"),
        "models.classes": ("multinomial", "ordinal"),
        "models.comparing": ("compare", "rank", "table"),
        "models.fits": ("Fit",),
        "models.generalized": ("glm",),
        "models.linear": ("lm",),
        "models.loading": ("load",),
        "models.penalised": ("path",),
        "models.zeros": ("hurdle", "zeroinfl"),
    }

    def __getattr__(name):
        if name == "metrics":
            return import_module("linkfit.metrics")
        for home, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"linkfit.{home}"), name))
        raise AttributeError(f"module 'linkfit' has no attribute '{name}'")

    def __dir__():
        return __all__
