"""Files of version 1 must load for good. Add to `version1/`; never rewrite what is there.

`python tests/saving/test_version1.py`, with `tests` on the path, saves the fits that it lacks.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from every_fit import MAKERS, fit_of, rows

import linkfit as lf

KEPT = Path(__file__).parent / "version1"


def answers(fit):
    found = {"prediction": fit.predict(pd.read_csv(KEPT / "rows.csv")), "se": fit.se}
    return {key: [repr(x) for x in np.ravel(values).tolist()] for key, values in found.items()}


@pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
@pytest.mark.parametrize("name", MAKERS)
def test_kept_models_give_the_answers_of_their_fits(name):
    expected = json.loads((KEPT / "expected.json").read_text())[name]
    for key, values in answers(lf.load(KEPT / "models" / f"{name}.json")).items():
        # Another machine's BLAS may sum in another order.
        np.testing.assert_allclose(np.array(values, float), np.array(expected[key], float), 1e-11)


def add_missing():
    (KEPT / "models").mkdir(parents=True, exist_ok=True)
    if not (KEPT / "rows.csv").exists():
        rows(8, seed=2).round(3).assign(twice=lambda d: 2 * d.x).to_csv(
            KEPT / "rows.csv", index=False
        )
        (KEPT / "expected.json").write_text("{}")
    expected = json.loads((KEPT / "expected.json").read_text())
    for name in MAKERS.keys() - expected.keys():
        fit_of(name).save(KEPT / "models" / f"{name}.json")
        expected[name] = answers(fit_of(name))
    lines = (f"{json.dumps(name)}: {json.dumps(expected[name])}" for name in sorted(expected))
    (KEPT / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    add_missing()
