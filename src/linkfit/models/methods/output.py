"""Printing, drawing and saving a fit."""

from linkfit.models.methods.numbers import FitNumbers


class FitOutput(FitNumbers):
    pass
