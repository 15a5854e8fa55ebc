"""Plots of fits and of penalised paths. Importing this loads matplotlib."""

from linkfit.present.plots.kinds import chosen_kind, plot
from linkfit.present.plots.paths import path_plot

__all__ = ["chosen_kind", "path_plot", "plot"]
