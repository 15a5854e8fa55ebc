"""Simulated data, and what make_tests.R found on them."""

import json
from pathlib import Path

import pandas as pd

import linkfit as lf

R = json.loads(Path(__file__).with_name("tests_from_r.json").read_text(encoding="utf-8"))
DATA = pd.DataFrame(R["data"])
MODELS = {
    "lm": (lf.lm, "y ~ {}", {}),
    "trials": (lf.glm, "cbind(wins, losses) ~ {}", {"family": "binomial"}),
    "gamma": (lf.glm, "cost ~ {}", {"family": "gamma", "link": "log"}),
    "negbin": (lf.glm, "count ~ {}", {"family": "negbin"}),
    "firth": (lf.glm, "hit ~ {}", {"family": "binomial", "method": "firth"}),
    "multinomial": (lf.multinomial, "grade ~ {}", {}),
    "ordinal": (lf.ordinal, "grade ~ {}", {}),
    "zeroinfl": (lf.zeroinfl, "count ~ {} | z", {}),
    "hurdle": (lf.hurdle, "count ~ {} | z", {}),
    "zinb": (lf.zeroinfl, "count ~ {} | z", {"family": "negbin"}),
}


def fit(name, terms="x + g", data=DATA, **options):
    fitter, formula, own = MODELS[name]
    return fitter(formula.format(terms), data, **own, **options)
