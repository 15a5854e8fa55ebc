"""Plots of fits and of penalised paths. Importing this loads matplotlib."""

from linkfit.present.plots.kinds import plot
from linkfit.present.plots.paths import path_plot

__all__ = ["path_plot", "plot"]
