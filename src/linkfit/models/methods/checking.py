"""A fit's diagnostics and scores."""

from linkfit.models.methods.numbers import FitNumbers


class FitChecking(FitNumbers):
    pass
