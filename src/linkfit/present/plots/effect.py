"""The average prediction as one variable moves and the others stay as they are."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from linkfit.arrays import Floats
from linkfit.errors import require_choice
from linkfit.inference.fitted import Fitted
from linkfit.inference.observed import has_classes
from linkfit.present.plots import style
from linkfit.present.plots.subject import Subject, is_classifier, mean_name

_MOST_PANELS = 6
_MOST_LEVELS = 20
_GRID_POINTS = 33


def variables(fitted: Fitted) -> list[str]:
    """The data's columns that the terms read."""
    return list(dict.fromkeys(name for term in fitted.encoding.terms for name in term.variables))
