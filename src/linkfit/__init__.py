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
    "beta",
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
    from linkfit.api.comparing import compare, rank, table
    from linkfit.api.fits import Fit
    from linkfit.api.fitters.bayesian import bayes
    from linkfit.api.fitters.beta import beta
    from linkfit.api.fitters.classes import multinomial, ordinal
    from linkfit.api.fitters.generalized import glm
    from linkfit.api.fitters.linear import lm
    from linkfit.api.fitters.penalised import path
    from linkfit.api.fitters.zeros import hurdle, zeroinfl
    from linkfit.api.loading import load
    from linkfit.families.family import Family, NegativeBinomial, Support, Tweedie
    from linkfit.families.links import Link
    from linkfit.io.data.read import read
    from linkfit.mcmc.priors import Cauchy, Normal, StudentT
else:
    # Each name is imported on first use, so that a first fit waits only for what it needs.
    _HOMES = {
        "families.family": ("Family", "NegativeBinomial", "Support", "Tweedie"),
        "families.links": ("Link",),
        "io.data.read": ("read",),
        "api.fitters.bayesian": ("bayes",),
        "api.fitters.beta": ("beta",),
        "mcmc.priors": ("Cauchy", "Normal", "StudentT"),
        "api.fitters.classes": ("multinomial", "ordinal"),
        "api.comparing": ("compare", "rank", "table"),
        "api.fits": ("Fit",),
        "api.fitters.generalized": ("glm",),
        "api.fitters.linear": ("lm",),
        "api.loading": ("load",),
        "api.fitters.penalised": ("path",),
        "api.fitters.zeros": ("hurdle", "zeroinfl"),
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
