"""`linkfit demo` fits a model to simulated data."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from typer import Option

from linkfit.api.fitters.generalized import glm
from linkfit.cli.console import show

REPORT = "linkfit-demo.html"
_POLICIES = 20_000
_REGIONS = {"city": 1.0, "coast": 0.8, "country": 0.6, "suburb": 0.9}
_PER_YEAR_OF_AGE, _SPORTS_CAR = 0.985, 1.5
_FORMULA = "claims ~ age + region + car"


def demo(seed: Annotated[int, Option(min=0, help="Of the simulation.")] = 0) -> None:
    """Fit simulated insurance claims, and write a report."""
    regions = ", ".join(f"{name} {ratio:g}" for name, ratio in _REGIONS.items() if ratio != 1)
    show(
        f"{_POLICIES:,} simulated motor policies. The true rate ratios are {_PER_YEAR_OF_AGE} per "
        f"year of age,\n{regions}, and {_SPORTS_CAR} for a sports car.\n\n"
        f'>>> fit = lf.glm("{_FORMULA}", policies, family="poisson", exposure="years")\n'
        ">>> print(fit)\n"
    )
    fit = glm(_FORMULA, _policies(seed), family="poisson", exposure="years")
    show(str(fit))
    folder = Path() if os.access(".", os.W_OK) else Path(tempfile.mkdtemp(prefix="linkfit-"))
    fit.report(folder / REPORT)
    show(f"\nThe report, with checks and plots, is in {(folder / REPORT).resolve()}")
    show('Next, a file of your own: linkfit fit FILE "y ~ x1 + x2"')


def _policies(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    policies = pd.DataFrame(
        {
            "age": rng.integers(18, 80, _POLICIES),
            "region": rng.choice(list(_REGIONS), _POLICIES),
            "car": rng.choice(["family", "sports"], _POLICIES, p=[0.85, 0.15]),
            "years": rng.uniform(0.25, 3, _POLICIES).round(2),
        }
    )
    rate = 0.3 * _PER_YEAR_OF_AGE**policies.age * policies.region.map(_REGIONS)
    rate *= np.where(policies.car == "sports", _SPORTS_CAR, 1)
    return policies.assign(claims=rng.poisson(rate * policies.years))
