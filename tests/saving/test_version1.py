"""Files of version 1 must load for good, with the meaning they had. Never rewrite `version1/`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import linkfit as lf

KEPT = Path(__file__).parent / "version1"


def answers(fit):
    found = {"prediction": fit.predict(pd.read_csv(KEPT / "rows.csv")), "se": fit.se}
    return {key: [repr(x) for x in np.ravel(values).tolist()] for key, values in found.items()}


@pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
@pytest.mark.parametrize("name", sorted(path.stem for path in (KEPT / "models").iterdir()))
def test_kept_models_give_the_answers_of_their_fits(name):
    expected = json.loads((KEPT / "expected.json").read_text())[name]
    for key, values in answers(lf.load(KEPT / "models" / f"{name}.json")).items():
        # Another machine's BLAS may sum in another order.
        np.testing.assert_allclose(np.array(values, float), np.array(expected[key], float), 1e-11)


@pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
@pytest.mark.parametrize("name", json.loads((KEPT / "inference.json").read_text()))
def test_kept_models_keep_their_tests_intervals_and_findings(name):
    """The release that wrote the files also wrote these answers."""
    expected = json.loads((KEPT / "inference.json").read_text())[name]
    fit, rows = lf.load(KEPT / "models" / f"{name}.json"), pd.read_csv(KEPT / "rows.csv")
    assert set(expected["findings"]) <= set(fit.check().codes)
    np.testing.assert_allclose(fit.table(), np.array(expected["table"], float), 1e-9)
    if "prediction" in expected:
        found = fit.interval(rows, "prediction")
        np.testing.assert_allclose(found, np.array(expected["prediction"], float), 1e-8)
