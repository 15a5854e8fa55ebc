"""Linear and generalised linear models: R's answers, fast, never silently wrong."""

from linkfit.errors import (
    ConvergenceError,
    DataError,
    FormulaError,
    LinkfitError,
    LinkfitWarning,
    SeparationError,
)

__all__ = [
    "ConvergenceError",
    "DataError",
    "FormulaError",
    "LinkfitError",
    "LinkfitWarning",
    "SeparationError",
]
