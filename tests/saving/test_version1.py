"""Files of version 1 must load for good, with the meaning they had. Never rewrite `version1/`."""

import json
import pickle
from decimal import Decimal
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


def language_rows():
    """Simulated rows with the values on which formulas have changed their meaning."""
    k = np.arange(36)
    dose = np.array([2, 3, 5])[k % 7 % 3]
    return pd.DataFrame(
        {
            "y": np.cos(k**2),
            "count": k * k % 7,
            "x": 2 * np.sin(k),
            "p": np.array([0.15, 0.35, 0.65, 1.05, 1.15, 1.45])[k % 6],
            "big": np.array([10, 150, 1000, 2000, 20_000])[k % 5],
            "gappy": np.array(["a", "b", "c", None])[k % 4],
            "packs": np.where(k % 5 == 0, np.nan, k % 8),
            "dose": pd.Categorical(dose),
            "rank": pd.Categorical(dose, [5, 3, 2], ordered=True),
            "id": 10**17 + np.array([0, 1, 64])[k % 3],
            "gappy_id": pd.array([10**17 + 1, 10**17 + 65, 7, None] * 9, "Int64"),
            "huge": np.where(k % 5 < 2, 123456789012345678901.0, 1),
            "account": [Decimal(10**17 + 65 * (i % 2) + 1) for i in range(36)],
        }
    )


def language_answers(fit):
    rows = language_rows()
    loss = fit.score(rows).filter(["rmse", "log_loss", "nobs"])
    found = {"prediction": fit.predict(rows), "score": loss}
    return {key: [repr(x) for x in np.ravel(values).tolist()] for key, values in found.items()}


@pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
@pytest.mark.parametrize("name", sorted(path.stem for path in (KEPT / "language").glob("*.json")))
def test_kept_formulas_keep_their_meaning_even_when_saved_again(name, tmp_path):
    """The release that wrote the files also wrote these answers."""
    expected = json.loads((KEPT / "language.json").read_text())[name]
    fit = lf.load(KEPT / "language" / f"{name}.json")
    fit.save(tmp_path / "again.json")
    for each in (fit, lf.load(tmp_path / "again.json"), pickle.loads(pickle.dumps(fit))):
        for key, values in language_answers(each).items():
            found, wanted = np.array(values, float), np.array(expected[key], float)
            np.testing.assert_allclose(found, wanted, 1e-9, 1e-12)
